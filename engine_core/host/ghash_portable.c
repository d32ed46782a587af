/* GHASH for any CPU. Its field is multiplied without a table or a branch. */
#include "engine_core/host/routines.h"
#include "engine_core/host/words.h"

struct wide {
    uint64_t high, low;
};

/* An integer product is a carry-less one where its factors keep only every fourth bit: a column
 * then sums eight terms at most, and its carries stay in the three unused bits above it. */
static inline uint64_t product_32(uint32_t a, uint32_t b)
{
    const uint64_t fourth = UINT64_C(0x1111111111111111);
    uint64_t product = 0;
    UNROLLED
    for (unsigned column = 0; column < 4; column++) {
        uint64_t sum = 0;
        UNROLLED
        for (unsigned i = 0; i < 4; i++)
            sum ^= (a & fourth << i) * (b & fourth << (column - i) % 4);
        product |= sum & fourth << column;
    }
    return product;
}

/* By Karatsuba's method, as is the next size. */
static struct wide product_64(uint64_t a, uint64_t b)
{
    uint64_t low = product_32((uint32_t)a, (uint32_t)b);
    uint64_t high = product_32((uint32_t)(a >> 32), (uint32_t)(b >> 32));
    uint64_t middle = product_32((uint32_t)(a ^ a >> 32), (uint32_t)(b ^ b >> 32)) ^ low ^ high;
    return (struct wide){high ^ middle >> 32, low ^ middle << 32};
}

/* A block's first bit is its lowest power, so the product's low words are the ones to reduce. */
void claes_multiply_portable(uint8_t *a, const uint8_t *b)
{
    struct wide low = product_64(load_be64(a + 8), load_be64(b + 8));
    struct wide high = product_64(load_be64(a), load_be64(b));
    struct wide middle =
        product_64(load_be64(a) ^ load_be64(a + 8), load_be64(b) ^ load_be64(b + 8));
    uint64_t words[] = {low.low, low.high ^ middle.low ^ low.low ^ high.low,
                        high.low ^ middle.high ^ low.high ^ high.high, high.high};
    UNROLLED
    for (size_t i = 3; i > 0; i--)
        words[i] = words[i] << 1 | words[i - 1] >> 63;
    words[0] <<= 1;
    UNROLLED
    for (size_t i = 0; i < 2; i++) {
        words[i + 1] ^= words[i] << 63 ^ words[i] << 62 ^ words[i] << 57;
        words[i + 2] ^= words[i] ^ words[i] >> 1 ^ words[i] >> 2 ^ words[i] >> 7;
    }
    store_be64(a, words[3]);
    store_be64(a + 8, words[2]);
}

void claes_ghash_portable(const struct claes_hash_key *hash_key, uint8_t *hash, const uint8_t *data,
                          size_t bytes)
{
    for (size_t at = 0; at < bytes; at += AES_BLOCK) {
        claes_xor_portable(hash, hash, data + at, bytes - at < AES_BLOCK ? bytes - at : AES_BLOCK);
        claes_multiply_portable(hash, hash_key->h);
    }
}
