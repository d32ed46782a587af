/* The vector loops at 256 bits: AVX2, and VAES for the AES loop alone. */
#include <immintrin.h>
#include <stdbool.h>

typedef __m256i vector;

static inline vector spread(__m128i block)
{
    return _mm256_broadcastsi128_si256(block);
}

static inline vector add_halves(vector a, vector b)
{
    return _mm256_add_epi64(a, b);
}

static inline vector shuffle_bytes(vector bytes, vector order)
{
    return _mm256_shuffle_epi8(bytes, order);
}

static inline void store_streaming(void *to, vector value)
{
    _mm256_stream_si256(to, value);
}

static inline vector aes_round(bool decrypt, vector state, vector key)
{
    return decrypt ? _mm256_aesdec_epi128(state, key) : _mm256_aesenc_epi128(state, key);
}

static inline vector aes_last_round(bool decrypt, vector state, vector key)
{
    return decrypt ? _mm256_aesdeclast_epi128(state, key) : _mm256_aesenclast_epi128(state, key);
}

#include "engine_core/host/x86/aes_loop.h"
#include "engine_core/host/x86/short_runs.h"
#include "engine_core/host/x86/xor_loop.h"

const struct claes_routine claes_aes_vaes256 = {
    .name = "vaes256",
    .nominal_rate = 10e9,
    .expand = claes_aesni_expand,
    .run = {encrypt_any, decrypt_any, ctr_any},
    .run_uncached = {encrypt_uncached, decrypt_uncached, ctr_uncached},
};

const struct claes_movers claes_movers_256 = {xor_cached, xor_uncached, copy_uncached};
