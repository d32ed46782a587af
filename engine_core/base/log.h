#ifndef CLAES_LOG_H
#define CLAES_LOG_H

#include "engine_core/base/settings.h"
#include "engine_core/base/status.h"

/* Writes "claes: ..." as one line to standard error, if `level` is within the `log` setting. */
__attribute__((format(printf, 3, 4))) void
claes_log(enum claes_log_level setting, enum claes_log_level level, const char *format, ...);

#endif
