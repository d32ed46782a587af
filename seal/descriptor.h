/* Whole reads and writes on a descriptor of any kind. Each returns 0 or an errno value, which is
 * ECANCELED once the pulse has stopped. None is a cancellation point. */
#ifndef CLAES_SEAL_DESCRIPTOR_H
#define CLAES_SEAL_DESCRIPTOR_H

#include "engine_core/series.h"

#include <sys/stat.h>

struct claes_descriptor {
    int fd;
    mode_t type;               /* The S_IFMT bits. */
    struct claes_pulse *pulse; /* Optional: it beats while a pipe, socket or terminal stalls. */
    bool write_back;           /* What is written is sent on to the disk early. */
    size_t unsent_bytes;
};

#define CLAES_AT_POSITION UINT64_MAX

/* `*got` falls short only at the end. The parts are used up. */
CLAES_CHECKED int claes_descriptor_read(const struct claes_descriptor *from, uint64_t at,
                                        struct iovec *parts, size_t count, size_t *got);

/* At the descriptor's position, and by one thread at a time. The parts are used up. */
CLAES_CHECKED int claes_descriptor_write(struct claes_descriptor *to, struct iovec *parts,
                                         size_t count);

/* A name that leads to an open file, whatever has become of its own. */
struct claes_descriptor_path {
    char text[32];
};

struct claes_descriptor_path claes_descriptor_path(int fd);

/* A new file in `folder` that can be linked by that path, or -1. */
int claes_open_unnamed(const char *folder, mode_t mode);

#endif
