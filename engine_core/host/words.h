/* Words from and to bytes, at any alignment and on either byte order. */
#ifndef CLAES_HOST_WORDS_H
#define CLAES_HOST_WORDS_H

#include <endian.h>
#include <stdint.h>
#include <string.h>

static inline uint32_t load_le32(const uint8_t *bytes)
{
    uint32_t word;
    memcpy(&word, bytes, sizeof word);
    return le32toh(word);
}

static inline void store_le32(uint8_t *bytes, uint32_t word)
{
    word = htole32(word);
    memcpy(bytes, &word, sizeof word);
}

static inline uint64_t load_be64(const uint8_t *bytes)
{
    uint64_t word;
    memcpy(&word, bytes, sizeof word);
    return be64toh(word);
}

static inline void store_be64(uint8_t *bytes, uint64_t word)
{
    word = htobe64(word);
    memcpy(bytes, &word, sizeof word);
}

/* A macro, because constant tables are built with it. `bits` is 0 to 31. */
#define ROTATE_LEFT(word, bits) ((uint32_t)(word) << (bits) | (uint32_t)(word) >> (-(bits)&31))

#endif
