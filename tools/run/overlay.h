/* The configuration in force plus claes: a file that includes the one in force, the base, and adds
 * what that lacks. It only adds lines and sections, under names that the base does not use. */
#ifndef CLAES_RUN_OVERLAY_H
#define CLAES_RUN_OVERLAY_H

#include "engine_core/base/status.h"

#include <stdbool.h>
#include <sys/stat.h>

struct claes_overlay {
    char *text;       /* The caller frees it. */
    bool adds;        /* False where the base has all of claes already, or claes stands aside. */
    bool copies_base; /* `text` holds the base's lines, which may be secret. */
    struct stat base; /* Zeros where no file is in force. */
};

/* Says on standard error why it fails, or why claes stands aside. */
CLAES_CHECKED bool claes_overlay_make(struct claes_overlay *overlay);

#endif
