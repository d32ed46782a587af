/* Where the result of one input goes, and what would lose data there. */
#ifndef CLAES_SEAL_TARGET_H
#define CLAES_SEAL_TARGET_H

#include "seal/descriptor.h"
#include "seal/replacement.h"
#include "seal/stamp.h"

struct claes_target {
    char name[PATH_MAX]; /* For messages. */
    unsigned flags;
    struct claes_stamp input; /* Its `fd` is -1 where there is none. */
    struct claes_descriptor out;
    bool failed, finished;

    /* Unless `file.fd` is -1, `out` is that new file. */
    struct claes_replacement file;
    char hidden_path[PATH_MAX + 32];
    bool replaces, replaces_input;
    struct stat old_status;
    int old; /* The file to copy the result over if it cannot be renamed, or -1. */
    bool must_copy;
};

/* "cannot write NAME: " and the text of an errno value. */
CLAES_CHECKED enum claes_seal_status
claes_target_unwritable(struct claes_target *target, int failure, struct claes_seal_error *error);

#endif
