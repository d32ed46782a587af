/* A copy of the environment for a background thread, since getenv can crash beside a setenv. */
#ifndef CLAES_ENVIRONMENT_COPY_H
#define CLAES_ENVIRONMENT_COPY_H

/* For one of the program's threads. NULL if memory is short. */
struct claes_environment *claes_environment_copy(void);

/* Wipes a copy, which may hold secrets, and frees it. Takes NULL. */
void claes_environment_free(struct claes_environment *copy);

/* From now on this thread reads `copy`, or for NULL the environment itself. */
void claes_environment_use(const struct claes_environment *copy);

/* As getenv. The value outlives any copy, as a driver may keep it. */
char *claes_getenv(const char *name);

#endif
