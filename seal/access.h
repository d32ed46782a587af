/* Who may read a file that claes has made. What cannot be carried over narrows access. */
#ifndef CLAES_SEAL_ACCESS_H
#define CLAES_SEAL_ACCESS_H

#include <stdbool.h>
#include <sys/stat.h>

/* The mode to create a file with in `folder`, so that it is no more open than the file `source`. */
mode_t claes_mode_within(int source, const char *folder);

/* Gives `fd` the owners, permissions and extended attributes of `old`. False unless it got all. */
bool claes_take_identity(int fd, int old);

#endif
