#include "engine_core/modes/algorithm.h"

#include "kernel_sources.h"

/* FIPS-197, appendix C: the three key sizes take the front of one key. */
#define FIPS_197_KEY                                                                               \
    {                                                                                              \
        0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24,  \
            25, 26, 27, 28, 29, 30, 31                                                             \
    }
#define FIPS_197_PLAIN "\x00\x11\x22\x33\x44\x55\x66\x77\x88\x99\xaa\xbb\xcc\xdd\xee\xff"
#define FIPS_197_CIPHER_128 "\x69\xc4\xe0\xd8\x6a\x7b\x04\x30\xd8\xcd\xb7\x80\x70\xb4\xc5\x5a"
#define FIPS_197_CIPHER_192 "\xdd\xa9\x7c\xa4\x86\x4c\xdf\xe0\x6e\xaf\x70\xa0\xec\x0d\x71\x91"
#define FIPS_197_CIPHER_256 "\x8e\xa2\xb7\xca\x51\x67\x45\xbf\xea\xfc\x49\x90\x4b\x49\x60\x89"

#define AES(name, bits, ...)                                                                       \
    [name] = {.id = (name),                                                                        \
              .block_bytes = 16,                                                                   \
              .key_bytes = (bits) / 8,                                                             \
              .rounds = 6 + (bits) / 32,                                                           \
              .known = {FIPS_197_KEY, FIPS_197_PLAIN, FIPS_197_CIPHER_##bits},                     \
              __VA_ARGS__}
#define BASIC_MODES                                                                                \
    {                                                                                              \
        &claes_ecb_encrypt, &claes_ecb_decrypt, &claes_ctr                                         \
    }
#define FOR_BASIC_MODES                                                                            \
    .routine = claes_aes_routine,                                                                  \
    .kernel_source = {aes_ttable_basic_source, aes_reference_basic_source}, .modes = BASIC_MODES
#define FOR_GCM                                                                                    \
    .routine = claes_aes_gcm_routine,                                                              \
    .kernel_source = {aes_ttable_gcm_source, aes_reference_gcm_source},                            \
    .modes = {&claes_gcm_encrypt, &claes_gcm_decrypt}
#define FOR_XTS                                                                                    \
    .routine = claes_aes_gcm_routine,                                                              \
    .kernel_source = {aes_ttable_xts_source, aes_reference_xts_source},                            \
    .modes = {&claes_xts_encrypt, &claes_xts_decrypt}
#define FOR_CHUNKS                                                                                 \
    .routine = claes_aes_gcm_routine,                                                              \
    .kernel_source = {aes_ttable_chunks_source, aes_reference_chunks_source},                      \
    .modes = {&claes_chunks_encrypt, &claes_chunks_decrypt}

const struct claes_algorithm claes_algorithms[CLAES_ALGORITHMS] = {
    AES(CLAES_AES_128, 128, FOR_BASIC_MODES),
    AES(CLAES_AES_192, 192, FOR_BASIC_MODES),
    AES(CLAES_AES_256, 256, FOR_BASIC_MODES),
    AES(CLAES_AES_128_FOR_GCM, 128, FOR_GCM),
    AES(CLAES_AES_192_FOR_GCM, 192, FOR_GCM),
    AES(CLAES_AES_256_FOR_GCM, 256, FOR_GCM),
    AES(CLAES_AES_128_FOR_XTS, 128, FOR_XTS),
    AES(CLAES_AES_256_FOR_XTS, 256, FOR_XTS),
    AES(CLAES_AES_128_FOR_CHUNKS, 128, FOR_CHUNKS),
    AES(CLAES_AES_256_FOR_CHUNKS, 256, FOR_CHUNKS),
    [CLAES_MAGMA] =
        {
            .id = CLAES_MAGMA,
            .block_bytes = 8,
            .key_bytes = 32,
            .rounds = 32,
            .routine = claes_magma_routine,
            .kernel_source = {magma_ttable_basic_source, magma_reference_basic_source},
            .modes = BASIC_MODES,
            /* RFC 8891, appendix A. */
            .known = {"\xff\xee\xdd\xcc\xbb\xaa\x99\x88\x77\x66\x55\x44\x33\x22\x11\x00"
                      "\xf0\xf1\xf2\xf3\xf4\xf5\xf6\xf7\xf8\xf9\xfa\xfb\xfc\xfd\xfe\xff",
                      "\xfe\xdc\xba\x98\x76\x54\x32\x10", "\x4e\xe9\x01\xe5\xc2\xd8\xca\x3d"},
        },
};
