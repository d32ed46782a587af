/* What the files of this folder share. The rest of claes sees only host.h. */
#ifndef CLAES_HOST_ROUTINES_H
#define CLAES_HOST_ROUTINES_H

#include "engine_core/host/host.h"

/* For a body that must be compiled anew for each caller's constant arguments (the operation, the
 * number of blocks in flight), so that its branches vanish and its arrays live in registers.
 * Under AddressSanitizer they cannot, and GCC would take minutes over all the copies. */
#if defined(__SANITIZE_ADDRESS__)
#define SPECIALIZED static inline
#else
#define SPECIALIZED static inline __attribute__((always_inline))
#endif

/* For a loop whose length is constant once inlined. Given a count, clang would unroll it earlier.
 */
#if defined(__SANITIZE_ADDRESS__)
#define UNROLLED
#elif defined(__clang__)
#define UNROLLED _Pragma("clang loop unroll(full)")
#else
#define UNROLLED _Pragma("GCC unroll 16")
#endif

enum { AES_BLOCK = 16 };

extern const struct claes_routine claes_aes_reference;
extern const struct claes_routine claes_aes_ttable;
extern const struct claes_routine claes_aes_bitsliced, claes_aes_bitsliced_ssse3;
extern const struct claes_routine claes_aes_without_clmul;
extern const struct claes_routine claes_aes_armv8;
extern const struct claes_routine claes_aes_aesni;
extern const struct claes_routine claes_aes_vaes256;
extern const struct claes_routine claes_aes_vaes512;

extern const struct claes_gcm_routine claes_gcm_aesni, claes_gcm_vaes256, claes_gcm_vaes512;
extern const struct claes_gcm_routine claes_gcm_armv8;

/* `multiply` and `hash` of a claes_gcm_routine, for any CPU. */
void claes_multiply_portable(uint8_t *a, const uint8_t *b);
void claes_ghash_portable(const struct claes_hash_key *hash_key, uint8_t *hash, const uint8_t *data,
                          size_t bytes);

/* The key schedule of `ttable` and `reference`. It indexes the S-box by key bytes. */
void claes_aes_expand(struct claes_key *key, const uint8_t *raw, size_t raw_bytes, bool decrypt);

/* The key schedule of the three x86 routines. */
void claes_aesni_expand(struct claes_key *key, const uint8_t *raw, size_t raw_bytes, bool decrypt);

/* claes_xor for any CPU, and for the ragged ends of the vector forms. */
void claes_xor_portable(uint8_t *out, const uint8_t *in, const uint8_t *pad, size_t bytes);

/* claes_xor and claes_copy at one vector width, for 64 bytes or more. */
struct claes_movers {
    void (*xor_cached)(uint8_t *out, const uint8_t *in, const uint8_t *pad, size_t bytes);
    void (*xor_uncached)(uint8_t *out, const uint8_t *in, const uint8_t *pad, size_t bytes);
    void (*copy_uncached)(uint8_t *out, const uint8_t *in, size_t bytes);
};

extern const struct claes_movers claes_movers_128;
extern const struct claes_movers claes_movers_256;
extern const struct claes_movers claes_movers_512;

#endif
