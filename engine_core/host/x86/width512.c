/* The vector loops at 512 bits: AVX-512, with VAES for AES and VPCLMULQDQ for GHASH and XTS. */
#include "engine_core/host/routines.h"

#include <immintrin.h>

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

#define BYTES_UP _mm512_bslli_epi128
#define BYTES_DOWN _mm512_bsrli_epi128
#define CLMUL _mm512_clmulepi64_epi128

static inline vector widen(__m128i block)
{
    return _mm512_zextsi128_si512(block);
}

static inline __m128i first_lane(vector value)
{
    return _mm512_castsi512_si128(value);
}

static inline __m128i sum_of_lanes(vector value)
{
    __m256i half = _mm512_castsi512_si256(value) ^ _mm512_extracti64x4_epi64(value, 1);
    return _mm256_castsi256_si128(half) ^ _mm256_extracti128_si256(half, 1);
}

static inline vector swap_halves(vector value)
{
    return _mm512_shuffle_epi32(value, _MM_PERM_BADC);
}

static inline vector low_halves(vector a, vector b)
{
    return _mm512_unpacklo_epi64(a, b);
}

static inline vector high_halves(vector a, vector b)
{
    return _mm512_unpackhi_epi64(a, b);
}

static inline vector interleave_lanes(vector first, vector second, size_t width)
{
    return _mm512_mask_blend_epi64(width == 1 ? 0xcc : 0xf0, first, second);
}

static inline __mmask64 mask_of(size_t bytes)
{
    return (UINT64_C(1) << bytes) - 1;
}

SPECIALIZED __m128i load_part(const uint8_t *from, size_t bytes)
{
    return _mm_maskz_loadu_epi8((__mmask16)mask_of(bytes), from);
}

SPECIALIZED vector load_bytes(const uint8_t *from, size_t bytes)
{
    return bytes >= sizeof(vector) ? _mm512_loadu_si512(from)
                                   : _mm512_maskz_loadu_epi8(mask_of(bytes), from);
}

SPECIALIZED vector store_bytes(uint8_t *to, vector value, size_t bytes)
{
    if (bytes >= sizeof(vector)) {
        _mm512_storeu_si512(to, value);
        return value;
    }
    _mm512_mask_storeu_epi8(to, mask_of(bytes), value);
    return _mm512_maskz_mov_epi8(mask_of(bytes), value);
}

#include "engine_core/host/x86/aes_loop.h"
#include "engine_core/host/x86/gcm_loop.h"
#include "engine_core/host/x86/xor_loop.h"
#include "engine_core/host/x86/xts_loop.h"

#include "engine_core/host/x86/short_runs.h"

const struct claes_gcm_routine claes_gcm_vaes512 = {expand_hash_key,
                                                    multiply,
                                                    hash_data,
                                                    gcm_finish,
                                                    {gcm_encrypt, gcm_decrypt},
                                                    {gcm_encrypt_uncached, gcm_decrypt_uncached}};

const struct claes_routine claes_aes_vaes512 = {
    .name = "vaes512",
    .nominal_rate = 12e9,
    .expand = claes_aesni_expand,
    .run = {encrypt_any, decrypt_any, ctr_any, xts_encrypt_any, xts_decrypt_any},
    .run_uncached = {encrypt_uncached, decrypt_uncached, ctr_uncached, xts_encrypt_uncached,
                     xts_decrypt_uncached},
    .gcm = &claes_gcm_vaes512,
};

const struct claes_movers claes_movers_512 = {xor_cached, xor_uncached, copy_uncached};
