/* Runs a driver's linker so that the program can neither see it end nor take its exit status. */
#ifndef CLAES_PRIVATE_CHILD_H
#define CLAES_PRIVATE_CHILD_H

#include <spawn.h>

/* As posix_spawn, but it returns once the command has ended. `*pid` is then a child with the
 * command's exit status, which has sent no SIGCHLD and which only a wait with __WALL finds. */
int claes_private_spawn(pid_t *pid, const char *path, const posix_spawn_file_actions_t *actions,
                        const posix_spawnattr_t *attributes, char *const arguments[],
                        char *const environment[]);

#endif
