/* Keeps drivers from changing what belongs to the program.
 *
 * A library that is loaded while a shield is raised gets stand-ins for the C library's functions
 * that change signal handlers, the environment, the locale, inheritable descriptors and children.
 * They differ from the real ones only on claes's threads and on threads started from those, so the
 * program may use the same library itself. A library's constructors run before it gets them. */
#ifndef CLAES_SHIELD_H
#define CLAES_SHIELD_H

#include "engine_core/process/libraries.h"
#include "engine_core/process/signals.h"

#include <fenv.h>
#include <locale.h>

struct claes_shield {
    struct claes_shield *outer;
    struct claes_library_mark mark;
    struct claes_handlers handlers;
    fenv_t floating_point;
    locale_t locale;
};

/* Around driver calls that may load libraries or compile, on one thread. Shields nest. In between,
 * the thread has the default floating-point state, so the program's traps do not fire there. */
void claes_shield_raise(struct claes_shield *shield);
void claes_shield_lower(struct claes_shield *shield);

/* Covers the libraries loaded since this thread raised its shield, if it has. */
void claes_shield_extend(void);

#endif
