/* `claes seal`, `unseal`, `reseal` and `verify` of a folder. Calls that fail have told the user
 * why.
 */
#ifndef CLAES_SEAL_FOLDER_COMMANDS_H
#define CLAES_SEAL_FOLDER_COMMANDS_H

#include "tools/seal/options.h"

/* Refuses flags that do not fit a folder, before a password is asked for. */
CLAES_CHECKED bool seal_folder_takes(const struct seal_options *options);

/* A signal that would end the command first has it remove what is unfinished. */
CLAES_CHECKED bool seal_folder(const struct seal_options *options, struct claes_sealer *sealer,
                               const struct claes_secret *secret,
                               const struct claes_secret *new_secret);

#endif
