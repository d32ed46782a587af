/* The bytes that every contender must produce. AES comes from OpenSSL's default provider. OpenSSL
 * has no Magma, so that comes from the table-driven host routine, called directly and held against
 * the step-by-step one at the start of every piece. */
#ifndef CLAES_BENCH_ORACLE_H
#define CLAES_BENCH_ORACLE_H

#include "tools/bench/api.h"

/* Transforms the `bytes` that lie at `offset` of `key`'s stream; `in` and `out` point at them. Both
 * numbers are whole blocks. A data unit can be entered only at 0. Thread-safe. */
bool bench_oracle(const struct bench_key *key, uint64_t offset, const uint8_t *in, uint8_t *out,
                  size_t bytes);

/* The tag from encrypting `in` as one message. Thread-safe. */
bool bench_oracle_tag(const struct bench_key *key, const uint8_t *in, size_t bytes,
                      uint8_t tag[BENCH_TAG_BYTES]);

#endif
