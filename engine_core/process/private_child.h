/* Children that the program can neither see end nor take the exit status of. */
#ifndef CLAES_PRIVATE_CHILD_H
#define CLAES_PRIVATE_CHILD_H

#include <spawn.h>
#include <stdbool.h>

/* As posix_spawn, but it returns once the command has ended. `*pid` is then a child with the
 * command's exit status, which has sent no SIGCHLD and which only a wait with __WALL finds. */
int claes_private_spawn(pid_t *pid, const char *path, const posix_spawn_file_actions_t *actions,
                        const posix_spawnattr_t *attributes, char *const arguments[],
                        char *const environment[]);

/* Whether `call` returns in a child that has this thread's seccomp filters, which cannot be asked.
 * False if no child can be made. The child shares the memory, and has a copy of the descriptors.
 * Before Linux 5.16, its death would end the program too. */
bool claes_child_survives(void (*call)(void));

#endif
