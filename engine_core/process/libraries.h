/* Rewrites loaded libraries' tables of functions: their imports and their destructors. */
#ifndef CLAES_LIBRARIES_H
#define CLAES_LIBRARIES_H

#include <stddef.h>

struct claes_redirection {
    const char *function;
    void (*stand_in)(void);
    const char *library; /* Part of the path of those that it applies to, or NULL for all. */
};

/* A place in the process's list of libraries. */
struct claes_library_mark {
    size_t libraries;
    unsigned long long loads;
};

struct claes_library_mark claes_mark_libraries(void);

/* Rewrites the import tables of the libraries loaded since `mark`, for good. It is cheap if none
 * has been loaded since the last call. Only x86-64 and AArch64 libraries are changed. */
void claes_redirect_imports(struct claes_library_mark *mark, const struct claes_redirection *table,
                            size_t count);

/* The libraries that define `function` stay loaded, and run no ELF destructor in a forked child.
 * One thread calls this at a time. */
void claes_skip_destructors_in_children(const char *function);

#endif
