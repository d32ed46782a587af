/* Messages on standard error, each one line that starts with "claes COMMAND: ". Control characters
 * in them become spaces. Those that end a command return its exit status. */
#ifndef CLAES_TOOLS_MESSAGES_H
#define CLAES_TOOLS_MESSAGES_H

#include "tools/commands.h"

/* Names the running subcommand. `name` must outlive all messages. */
void claes_set_command(const char *name);

__attribute__((format(printf, 1, 2))) void claes_warn(const char *format, ...);

/* Returns CLAES_EXIT_FAILED. */
__attribute__((format(printf, 1, 2))) int claes_complain(const char *format, ...);

/* Adds the reasons on OpenSSL's error stack, and empties it. Returns CLAES_EXIT_FAILED. */
__attribute__((format(printf, 1, 2))) int claes_openssl_error(const char *format, ...);

/* Adds a pointer to --help. Returns CLAES_EXIT_USAGE. */
__attribute__((format(printf, 1, 2))) int claes_usage_error(const char *format, ...);

/* The usage error for the '?' or ':' that getopt_long has just returned. Its option string must
 * start with ':', which also keeps it from printing a message of its own. */
int claes_option_error(int result, char *const *argv);

/* The reasons on OpenSSL's error stack, oldest first, as one line. Empties the stack. */
struct claes_reasons {
    char text[1024];
};
struct claes_reasons claes_take_reasons(void);

#endif
