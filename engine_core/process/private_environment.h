/* Environment variables that drivers set, kept apart from the program's. Thread-safe. */
#ifndef CLAES_PRIVATE_ENVIRONMENT_H
#define CLAES_PRIVATE_ENVIRONMENT_H

/* As getenv, with the private variables in front of the program's. */
char *claes_private_getenv(const char *name);

/* As putenv, but `entry` is copied. An entry without '=' unsets its variable. */
int claes_private_putenv(const char *entry);

/* As setenv. */
int claes_private_setenv(const char *name, const char *value, int overwrite);

#endif
