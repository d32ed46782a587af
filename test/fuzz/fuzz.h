/* What each fuzz target defines. It aborts, or fails a CHECK, on a wrong answer. */
#ifndef CLAES_TEST_FUZZ_H
#define CLAES_TEST_FUZZ_H

#include <stddef.h>
#include <stdint.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes);

#endif
