/* AES on eight blocks at once, with no branch or address that depends on the key or the data.
 *
 * A plane is shaped like a block, with a word for each column and the first row lowest. Each of its
 * bytes holds one bit of that byte of all eight blocks, as in Käsper and Schwabe's layout.
 *
 * ShiftRows is left out, as in Adomnicai and Peyrin's fixslicing. The state then has a `slant`: a
 * column goes on that many words further with each row. MixColumns and the round keys follow the
 * slant, which takes only rotations, so no byte shuffle is needed of the CPU.
 *
 * The includer defines, after aes_circuit.h:
 *
 *   moved(plane, rows, columns)       each byte replaced by the one that far below and to the right
 *   shift_rows(plane, times)          ShiftRows, up to three times
 *   substitute_block(plane, inverse)  SubBytes or its inverse, for one block that is not sliced
 *   MOST_UNSLICED                     how many such blocks take less time than a group
 *   ROUTINE                           the name of the struct claes_routine to define */
#include "engine_core/host/aes_schedule.h"

enum { GROUP = 8, MOST_ROUNDS = 14 };

typedef uint64_t plane_of_halves __attribute__((vector_size(AES_BLOCK)));

/* Between a block's bytes and its columns, either way. */
static inline plane little_endian(plane block)
{
#if __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__
    for (size_t column = 0; column < 4; column++)
        block[column] = le32toh(block[column]);
#endif
    return block;
}

static inline plane load(const void *from)
{
    plane block;
    memcpy(&block, from, sizeof block);
    return block;
}

/* Turns eight blocks into planes, and back. */
SPECIALIZED void transpose(plane state[PLANES])
{
    UNROLLED
    for (size_t step = 0; step < 3; step++) {
        size_t distance = (size_t)1 << step;
        uint32_t mask = UINT32_MAX / ((1U << distance) + 1);
        UNROLLED
        for (size_t i = 0; i < PLANES; i++) {
            if ((i & distance) != 0)
                continue;
            plane swapped = (state[i] >> distance ^ state[i + distance]) & mask;
            state[i + distance] ^= swapped;
            state[i] ^= swapped << distance;
        }
    }
}

/* Bit i of the bytes, times x. */
SPECIALIZED plane doubled(const plane bits[PLANES], size_t i)
{
    plane shifted = bits[(i + PLANES - 1) % PLANES];
    return 0x1a >> i & 1 ? shifted ^ bits[7] : shifted;
}

/* A byte becomes 2(a + b) + b + (c + d), where it is a and the others follow it in its column. */
SPECIALIZED void mix_columns(plane state[PLANES], size_t slant)
{
    plane pairs[PLANES];
    UNROLLED
    for (size_t step = 0; step < PLANES; step++) {
        size_t i = (step + 7) % PLANES;
        plane next = moved(state[i], 1, slant);
        pairs[i] = state[i] ^ next;
        state[i] = next ^ moved(pairs[i], 2, 2 * slant);
        if (i != 7)
            state[i] ^= doubled(pairs, i);
    }
    state[7] ^= doubled(pairs, 7);
}

/* InvMixColumns is MixColumns after each byte has become a + 4(a + c). */
SPECIALIZED void unmix_columns(plane state[PLANES], size_t slant)
{
    plane pairs[PLANES], twice[PLANES];
    UNROLLED
    for (size_t i = 0; i < PLANES; i++)
        pairs[i] = state[i] ^ moved(state[i], 2, 2 * slant);
    UNROLLED
    for (size_t i = 0; i < PLANES; i++)
        twice[i] = doubled(pairs, i);
    UNROLLED
    for (size_t i = 0; i < PLANES; i++)
        state[i] ^= doubled(twice, i);
    mix_columns(state, slant);
}

static inline size_t slant_after(size_t rounds, bool decrypt)
{
    return (decrypt ? 0 - rounds : rounds) % 4;
}

/* What a call works on, all of it secret. */
struct work {
    size_t rounds;
    plane blocks[GROUP];
    plane keys[MOST_ROUNDS + 1][PLANES];
};

/* The keys take the S-box's constant, which either way of mixing columns leaves as it is. */
static __attribute__((noinline)) void slice_keys(struct work *work, const struct claes_key *key,
                                                 bool decrypt)
{
    size_t rounds = work->rounds = key->rounds;
    for (size_t round = 0; round <= rounds; round++) {
        plane words = shift_rows(load(&key->words[4 * round]), slant_after(round, !decrypt));
        if (round != (decrypt ? rounds : 0))
            words ^= SBOX_CONSTANT;
        UNROLLED
        for (size_t i = 0; i < PLANES; i++) {
            uint8_t bit = (uint8_t)(1 << i);
            work->keys[round][i] = (plane)(((plane_of_bytes)words & bit) == bit);
        }
    }
}

SPECIALIZED void run_group(bool decrypt, struct work *work)
{
    plane state[PLANES];
    UNROLLED
    for (size_t i = 0; i < GROUP; i++)
        state[i] = little_endian(work->blocks[i]);
    transpose(state);
    for (size_t round = 0;;) {
        UNROLLED
        for (size_t i = 0; i < PLANES; i++)
            state[i] ^= work->keys[round][i];
        (decrypt ? unsubstitute : substitute)(state);
        if (++round == work->rounds)
            break;
        switch (slant_after(round, decrypt)) {
        case 0:
            (decrypt ? unmix_columns : mix_columns)(state, 0);
            break;
        case 1:
            (decrypt ? unmix_columns : mix_columns)(state, 1);
            break;
        case 2:
            (decrypt ? unmix_columns : mix_columns)(state, 2);
            break;
        default:
            (decrypt ? unmix_columns : mix_columns)(state, 3);
        }
    }
    UNROLLED
    for (size_t i = 0; i < PLANES; i++)
        state[i] = shift_rows(state[i] ^ work->keys[work->rounds][i], work->rounds & 2);
    transpose(state);
    UNROLLED
    for (size_t i = 0; i < GROUP; i++)
        work->blocks[i] = little_endian(state[i]);
}

static __attribute__((noinline)) void encrypt_group(struct work *work)
{
    run_group(false, work);
}

static __attribute__((noinline)) void decrypt_group(struct work *work)
{
    run_group(true, work);
}

static inline plane bytes_doubled(plane block)
{
    plane_of_bytes bytes = (plane_of_bytes)block;
    return (plane)(bytes + bytes) ^ ((plane)(bytes > 0x7f) & 0x1b1b1b1b);
}

/* As mix_columns or unmix_columns, for one block that is not sliced. */
SPECIALIZED plane mix_block(plane block, bool inverse)
{
    if (inverse)
        block ^= bytes_doubled(bytes_doubled(block ^ moved(block, 2, 0)));
    plane next = moved(block, 1, 0);
    return bytes_doubled(block ^ next) ^ next ^ moved(block ^ next, 2, 0);
}

SPECIALIZED void run_one(bool decrypt, const struct claes_key *key, plane *block)
{
    plane state = little_endian(*block) ^ load(key->words);
    for (size_t round = 1; round <= key->rounds; round++) {
        state = substitute_block(shift_rows(state, slant_after(1, decrypt)), decrypt);
        if (round < key->rounds)
            state = mix_block(state, decrypt);
        state ^= load(&key->words[4 * round]);
    }
    *block = little_endian(state);
}

static __attribute__((noinline)) void encrypt_one(const struct claes_key *key, plane *block)
{
    run_one(false, key, block);
}

static __attribute__((noinline)) void decrypt_one(const struct claes_key *key, plane *block)
{
    run_one(true, key, block);
}

/* The circuit does not fit the registers. This overwrites the frame of the function that its caller
 * has just called. */
static __attribute__((noinline)) void wipe_stack(void)
{
    uint8_t frame[768];
    explicit_bzero(frame, sizeof frame);
}

SPECIALIZED plane input_block(enum claes_op op, const uint8_t *in, struct claes_counter counter,
                              size_t i)
{
    if (op != CLAES_OP_CTR)
        return load(in + i * AES_BLOCK);
    /* Or the compiler would count the caller's loop by it, and GCM's may be secret. */
    __asm__ volatile("" : "+r"(counter.low));
    return (plane)(plane_of_halves){htobe64(counter.high), htobe64(counter.low + i)};
}

SPECIALIZED void output_block(enum claes_op op, const uint8_t *in, uint8_t *out, size_t i,
                              plane block)
{
    if (op == CLAES_OP_CTR)
        block ^= load(in + i * AES_BLOCK);
    memcpy(out + i * AES_BLOCK, &block, sizeof block);
}

SPECIALIZED void run_sliced(enum claes_op op, const struct claes_key *key, const uint8_t *in,
                            uint8_t *out, size_t blocks, struct claes_counter counter)
{
    struct work work;
    slice_keys(&work, key, op == CLAES_OP_DECRYPT);
    for (size_t done = 0; done < blocks; done += GROUP) {
        size_t count = blocks - done < GROUP ? blocks - done : GROUP;
        UNROLLED
        for (size_t i = 0; i < GROUP; i++)
            work.blocks[i] = i < count ? input_block(op, in, counter, done + i) : (plane){0};
        (op == CLAES_OP_DECRYPT ? decrypt_group : encrypt_group)(&work);
        for (size_t i = 0; i < count; i++)
            output_block(op, in, out, done + i, work.blocks[i]);
    }
    explicit_bzero(&work, sizeof work);
}

/* The last few blocks go one by one, which is quicker than a group that is mostly empty. */
SPECIALIZED void run(enum claes_op op, const struct claes_key *key, const uint8_t *in, uint8_t *out,
                     size_t blocks, struct claes_counter counter)
{
    size_t sliced = blocks % GROUP <= MOST_UNSLICED ? blocks - blocks % GROUP : blocks;
    if (sliced > 0)
        run_sliced(op, key, in, out, sliced, counter);
    for (size_t i = sliced; i < blocks; i++) {
        plane block = input_block(op, in, counter, i);
        (op == CLAES_OP_DECRYPT ? decrypt_one : encrypt_one)(key, &block);
        output_block(op, in, out, i, block);
        *(volatile plane *)&block = (plane){0};
    }
    wipe_stack();
}

#include "engine_core/host/entries.h"
#include "engine_core/host/portable_modes.h"

static inline uint32_t sub_word(uint32_t word)
{
    return substitute_block((plane){word}, false)[0];
}

static inline void inv_mix_columns(uint32_t words[4])
{
    plane block = mix_block(load(words), true);
    memcpy(words, &block, sizeof block);
}

static __attribute__((noinline)) void make_schedule(struct claes_key *key, const uint8_t *raw,
                                                    size_t raw_bytes, bool decrypt)
{
    expand_words(key, raw, raw_bytes, sub_word);
    if (decrypt)
        invert_schedule(key, inv_mix_columns);
}

static void expand(struct claes_key *key, const uint8_t *raw, size_t raw_bytes, bool decrypt)
{
    make_schedule(key, raw, raw_bytes, decrypt);
    wipe_stack();
}

const struct claes_routine ROUTINE = {
    .name = "bitsliced",
    .nominal_rate = 0.3e9,
    .expand = expand,
    .run = {encrypt_blocks, decrypt_blocks, ctr_blocks, xts_encrypt, xts_decrypt},
    .run_uncached = {encrypt_blocks, decrypt_blocks, ctr_blocks, xts_encrypt, xts_decrypt},
    .gcm = &portable_gcm,
};
