/* Puts the configuration of `claes run` in a file that outlasts the command. */
#ifndef CLAES_RUN_STORE_H
#define CLAES_RUN_STORE_H

#include "engine_core/base/status.h"

#include <stdbool.h>

/* Points OPENSSL_CONF at the configuration in force plus claes. Leaves it alone where there is
 * nothing to add. Says on standard error why it fails, or why claes stands aside. */
CLAES_CHECKED bool claes_export_config(void);

#endif
