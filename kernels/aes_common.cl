/* What both AES kernels share. A state is four columns, each with its first byte lowest. */

typedef uint4 block;

#define LISTED(value) value,
constant uchar sbox[256] = {AES_SBOX(LISTED)};
constant uchar inverse_sbox[256] = {AES_INVERSE_SBOX(LISTED)};

/* Multiplies each of four bytes by x in GF(2^8). */
INLINE uint xtime(uint bytes)
{
    return ((bytes & 0x7f7f7f7fu) << 1) ^ ((bytes >> 7) & 0x01010101u) * 0x1bu;
}

INLINE block round_key(const struct schedule *key, uint round)
{
    const uint *words = key->words + 4 * round;
    return (block)(words[0], words[1], words[2], words[3]);
}

/* A second argument by value, for modes that need more than round keys. */
struct constants {
    uint words[4 * 34];
};

INLINE block constant_block(const struct constants *constants, uint index)
{
    const uint *words = constants->words + 4 * index;
    return (block)(words[0], words[1], words[2], words[3]);
}

INLINE block counter_block(ulong high, ulong low)
{
    return (block)(swap_bytes((uint)(high >> 32)), swap_bytes((uint)high),
                   swap_bytes((uint)(low >> 32)), swap_bytes((uint)low));
}
