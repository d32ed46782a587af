/* The vector loops at 256 bits: AVX2, with VAES for AES and VPCLMULQDQ for GHASH and XTS. */
#include "engine_core/host/x86/block_parts.h"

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

static inline vector low_halves(vector a, vector b)
{
    return _mm256_unpacklo_epi64(a, b);
}

static inline vector high_halves(vector a, vector b)
{
    return _mm256_unpackhi_epi64(a, b);
}

static inline vector interleave_lanes(vector first, vector second, size_t width)
{
    (void)width;
    return _mm256_blend_epi32(first, second, 0xf0);
}

SPECIALIZED vector load_bytes(const uint8_t *from, size_t bytes)
{
    if (bytes >= sizeof(vector))
        return _mm256_loadu_si256((const vector *)from);
    if (bytes <= AES_BLOCK)
        return widen(load_part(from, bytes));
    return _mm256_set_m128i(load_part(from + AES_BLOCK, bytes - AES_BLOCK),
                            load_part(from, AES_BLOCK));
}

SPECIALIZED vector store_bytes(uint8_t *to, vector value, size_t bytes)
{
    if (bytes >= sizeof(vector)) {
        _mm256_storeu_si256((vector *)to, value);
        return value;
    }
    if (bytes <= AES_BLOCK)
        return widen(store_part(to, first_lane(value), bytes));
    store_part(to, first_lane(value), AES_BLOCK);
    __m128i second = _mm256_extracti128_si256(value, 1);
    return _mm256_inserti128_si256(value, store_part(to + AES_BLOCK, second, bytes - AES_BLOCK), 1);
}

#include "engine_core/host/x86/aes_loop.h"
#include "engine_core/host/x86/gcm_loop.h"
#include "engine_core/host/x86/xor_loop.h"
#include "engine_core/host/x86/xts_loop.h"

#include "engine_core/host/x86/short_runs.h"

const struct claes_gcm_routine claes_gcm_vaes256 = {expand_hash_key,
                                                    multiply,
                                                    hash_data,
                                                    gcm_finish,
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
