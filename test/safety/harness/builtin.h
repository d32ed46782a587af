/* For tests that link with the provider instead of loading claes.so, to reach its engine. */
#ifndef CLAES_TEST_BUILTIN_H
#define CLAES_TEST_BUILTIN_H

#include "engine_core/engine.h"
#include "test/support/support.h"

/* Takes the test device, and its other settings from override_setting or CLAES_* variables. A
 * refused load gives false and keeps the error stack. */
bool try_load_builtin(struct test_claes *claes);

struct claes_engine *engine_of(const struct test_claes *claes);

/* Holds for every later try_load_builtin. `value` is not copied. */
void override_setting(const char *key, const char *value);

#endif
