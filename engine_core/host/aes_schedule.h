/* FIPS-197's key schedule, word by word. Each routine brings its own way to do the two steps that
 * need the field, so that a constant-time one uses no table. */
#ifndef CLAES_HOST_AES_SCHEDULE_H
#define CLAES_HOST_AES_SCHEDULE_H

#include "engine_core/host/routines.h"
#include "engine_core/host/words.h"

/* Multiplies a byte by x in GF(2^8). */
#define XTIME(byte) ((byte) << 1 ^ ((byte) >> 7) * 0x11b)

/* KeyExpansion, section 5.2. */
SPECIALIZED void expand_words(struct claes_key *key, const uint8_t *raw, size_t raw_bytes,
                              uint32_t (*sub_word)(uint32_t))
{
    size_t length = raw_bytes / 4;
    size_t total = 4 * (length + 7);
    uint32_t *words = key->words;
    uint32_t word = 0;
    uint32_t constant = 1;

    key->rounds = (uint32_t)length + 6;
    for (size_t i = 0; i < length; i++)
        words[i] = word = load_le32(raw + 4 * i);
    for (size_t i = length, place = 0; i < total; i++) {
        if (place == 0) {
            word = sub_word(ROTATE_LEFT(word, 24)) ^ constant;
            constant = XTIME(constant);
        } else if (length == 8 && place == 4) {
            word = sub_word(word);
        }
        word ^= words[i - length];
        words[i] = word;
        place = place + 1 == length ? 0 : place + 1;
    }
}

/* Turns encryption keys into those of the equivalent inverse cipher, section 5.3.5. */
SPECIALIZED void invert_schedule(struct claes_key *key, void (*inv_mix_columns)(uint32_t[4]))
{
    for (size_t front = 0, back = key->rounds; front < back; front++, back--) {
        for (size_t column = 0; column < 4; column++) {
            uint32_t word = key->words[4 * front + column];
            key->words[4 * front + column] = key->words[4 * back + column];
            key->words[4 * back + column] = word;
        }
    }
    for (size_t round = 1; round < key->rounds; round++)
        inv_mix_columns(&key->words[4 * round]);
}

#endif
