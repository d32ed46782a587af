/* A subcommand's command line, from a table. A flag has one dash or two, and may be shortened. */
#ifndef CLAES_TOOLS_FLAGS_H
#define CLAES_TOOLS_FLAGS_H

#include "engine_core/base/status.h"

#include <stdbool.h>

enum { CLAES_MOST_FLAGS = 11 };

struct claes_syntax {
    const char *help;
    /* Ends the error for a word that is no flag. With NULL, such a word ends the flags, and is left
     * at `optind`. */
    const char *stray;
    bool has_secrets; /* Instead it is refused unseen: it may be half of an unquoted password. */
    bool last_counts; /* Of a flag's values. Otherwise a second, different one is refused. */
    struct claes_flag {
        const char *name;
        const char **value; /* Starts as NULL. A flag has one of these three. */
        bool *set;
        const char *refusal;
        char letter; /* Optional: a short form that its value may follow at once. */
    } flags[CLAES_MOST_FLAGS];
};

/* False where the command is over, with `*status`: it has printed its help, or a usage error.
 * Otherwise `*status` is CLAES_EXIT_USAGE, for the caller's own checks. */
CLAES_CHECKED bool claes_parse_flags(const struct claes_syntax *syntax, int argc, char **argv,
                                     int *status);

/* Stores a flag's value in `slot`, which starts as NULL. A second, different value is refused,
 * and the user is told why. */
CLAES_CHECKED bool claes_store_once(const char *flag, const char **slot, const char *value);

/* These tell the user, and return false. The second does not show the argument. */
bool claes_refuse_repeat(const char *flag);
bool claes_refuse_stray(int index);

#endif
