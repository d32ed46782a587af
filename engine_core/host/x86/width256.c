/* The vector loops at 256 bits: AVX2, with VAES for AES and VPCLMULQDQ for GHASH and XTS. */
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

#define BYTES_UP _mm256_bslli_epi128
#define BYTES_DOWN _mm256_bsrli_epi128
#define CLMUL _mm256_clmulepi64_epi128

static inline vector widen(__m128i block)
{
    return _mm256_zextsi128_si256(block);
}

static inline __m128i first_lane(vector value)
{
    return _mm256_castsi256_si128(value);
}

static inline __m128i sum_of_lanes(vector value)
{
    return first_lane(value) ^ _mm256_extracti128_si256(value, 1);
}

static inline vector swap_halves(vector value)
{
    return _mm256_shuffle_epi32(value, 0x4e);
}

static inline vector interleave_lanes(vector first, vector second, size_t width)
{
    (void)width;
    return _mm256_blend_epi32(first, second, 0xf0);
}

static inline vector load_blocks(const void *from, size_t blocks)
{
    return blocks > 1 ? _mm256_loadu_si256(from) : widen(_mm_loadu_si128(from));
}

static inline vector store_blocks(void *to, vector value, size_t blocks)
{
    if (blocks > 1) {
        _mm256_storeu_si256(to, value);
        return value;
    }
    _mm_storeu_si128(to, first_lane(value));
    return widen(first_lane(value));
}

#include "engine_core/host/x86/aes_loop.h"
#include "engine_core/host/x86/gcm_loop.h"
#include "engine_core/host/x86/xor_loop.h"
#include "engine_core/host/x86/xts_loop.h"

#include "engine_core/host/x86/short_runs.h"

const struct claes_gcm_routine claes_gcm_vaes256 = {expand_hash_key,
                                                    multiply,
                                                    hash_data,
                                                    {gcm_encrypt, gcm_decrypt},
                                                    {gcm_encrypt_uncached, gcm_decrypt_uncached}};

const struct claes_routine claes_aes_vaes256 = {
    .name = "vaes256",
    .nominal_rate = 10e9,
    .expand = claes_aesni_expand,
    .run = {encrypt_any, decrypt_any, ctr_any, xts_encrypt_any, xts_decrypt_any},
    .run_uncached = {encrypt_uncached, decrypt_uncached, ctr_uncached, xts_encrypt_uncached,
                     xts_decrypt_uncached},
    .gcm = &claes_gcm_vaes256,
};

const struct claes_movers claes_movers_256 = {xor_cached, xor_uncached, copy_uncached};
