/* The vector loops at 128 bits: AES-NI, SSSE3 and, for GHASH and XTS, PCLMULQDQ, with no AVX
 * encoding. */
#include "engine_core/host/x86/block_parts.h"

typedef __m128i vector;

static inline vector spread(__m128i block)
{
    return block;
}

static inline vector add_halves(vector a, vector b)
{
    return _mm_add_epi64(a, b);
}

static inline vector shuffle_bytes(vector bytes, vector order)
{
    return _mm_shuffle_epi8(bytes, order);
}

static inline void store_streaming(void *to, vector value)
{
    _mm_stream_si128(to, value);
}

static inline vector aes_round(bool decrypt, vector state, vector key)
{
    return decrypt ? _mm_aesdec_si128(state, key) : _mm_aesenc_si128(state, key);
}

static inline vector aes_last_round(bool decrypt, vector state, vector key)
{
    return decrypt ? _mm_aesdeclast_si128(state, key) : _mm_aesenclast_si128(state, key);
}

#define BYTES_UP _mm_bslli_si128
#define BYTES_DOWN _mm_bsrli_si128
#define CLMUL _mm_clmulepi64_si128

static inline vector widen(__m128i block)
{
    return block;
}

static inline __m128i first_lane(vector value)
{
    return value;
}

static inline __m128i sum_of_lanes(vector value)
{
    return value;
}

static inline vector swap_halves(vector value)
{
    return _mm_shuffle_epi32(value, 0x4e);
}

static inline vector low_halves(vector a, vector b)
{
    return _mm_unpacklo_epi64(a, b);
}

static inline vector high_halves(vector a, vector b)
{
    return _mm_unpackhi_epi64(a, b);
}

static inline vector interleave_lanes(vector first, vector second, size_t width)
{
    (void)second;
    (void)width;
    return first;
}

SPECIALIZED vector load_bytes(const uint8_t *from, size_t bytes)
{
    return load_part(from, bytes);
}

SPECIALIZED vector store_bytes(uint8_t *to, vector value, size_t bytes)
{
    return store_part(to, value, bytes);
}

#include "engine_core/host/x86/aes_loop.h"
#include "engine_core/host/x86/gcm_loop.h"
#include "engine_core/host/x86/xor_loop.h"
#include "engine_core/host/x86/xts_loop.h"

const struct claes_gcm_routine claes_gcm_aesni = {expand_hash_key,
                                                  multiply,
                                                  hash_data,
                                                  gcm_finish,
                                                  {gcm_encrypt, gcm_decrypt},
                                                  {gcm_encrypt_uncached, gcm_decrypt_uncached}};

const struct claes_routine claes_aes_aesni = {
    .name = "aesni",
    .nominal_rate = 4e9,
    .expand = claes_aesni_expand,
    .run = {encrypt_blocks, decrypt_blocks, ctr_blocks, xts_encrypt, xts_decrypt},
    .run_uncached = {encrypt_uncached, decrypt_uncached, ctr_uncached, xts_encrypt_uncached,
                     xts_decrypt_uncached},
    .gcm = &claes_gcm_aesni,
};

const struct claes_movers claes_movers_128 = {xor_cached, xor_uncached, copy_uncached};
