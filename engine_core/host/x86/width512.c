/* The vector loops at 512 bits: AVX-512, and VAES for the AES loop alone. */
#include <immintrin.h>
#include <stdbool.h>

typedef __m512i vector;

static inline vector spread(__m128i block)
{
    return _mm512_broadcast_i32x4(block);
}

static inline vector add_halves(vector a, vector b)
{
    return _mm512_add_epi64(a, b);
}

static inline vector shuffle_bytes(vector bytes, vector order)
{
    return _mm512_shuffle_epi8(bytes, order);
}

static inline void store_streaming(void *to, vector value)
{
    _mm512_stream_si512(to, value);
}

static inline vector aes_round(bool decrypt, vector state, vector key)
{
    return decrypt ? _mm512_aesdec_epi128(state, key) : _mm512_aesenc_epi128(state, key);
}

static inline vector aes_last_round(bool decrypt, vector state, vector key)
{
    return decrypt ? _mm512_aesdeclast_epi128(state, key) : _mm512_aesenclast_epi128(state, key);
}

#include "engine_core/host/x86/aes_loop.h"
#include "engine_core/host/x86/short_runs.h"
#include "engine_core/host/x86/xor_loop.h"

const struct claes_routine claes_aes_vaes512 = {
    .name = "vaes512",
    .nominal_rate = 12e9,
    .expand = claes_aesni_expand,
    .run = {encrypt_any, decrypt_any, ctr_any},
    .run_uncached = {encrypt_uncached, decrypt_uncached, ctr_uncached},
};

const struct claes_movers claes_movers_512 = {xor_cached, xor_uncached, copy_uncached};
