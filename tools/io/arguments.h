/* Command lines that may hold secrets, which other users can read in /proc. */
#ifndef CLAES_IO_ARGUMENTS_H
#define CLAES_IO_ARGUMENTS_H

/* Wipes whatever may be a secret from `argv`, whether or not the command will use it, and then runs
 * the command on a private copy. Returns its exit status. */
int io_run_with_secrets(int (*command)(int argc, char **argv), int argc, char **argv);

#endif
