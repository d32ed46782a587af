/* XTS on whole blocks. `high` and `low` are the tweak of the launch's first block, which the host
 * has encrypted. Block i takes that times x^i. */

/* An element of XTS's field is its block: the lowest bit of `x` stands for 1. */
typedef uint4 element;

#define LONGEST_SHIFT 24u

/* a * x^n, for n up to LONGEST_SHIFT. */
INLINE element shifted(element a, uint n)
{
    uint4 over = a >> 1 >> (31 - n);
    uint w = over.w;
    return (element)(a.x << n ^ w ^ w << 1 ^ w << 2 ^ w << 7, a.y << n | over.x, a.z << n | over.y,
                     a.w << n | over.z);
}

INLINE element times_x32(element a)
{
    return shifted(shifted(a, 16), 16);
}

INLINE element times_x128(element a)
{
    return a ^ shifted(a, 1) ^ shifted(a, 2) ^ shifted(a, 7);
}

/* A work-item's blocks lie a row apart. Squaring x^128 doubles the exponent of each term. */
INLINE element times_x256(element a)
{
    return a ^ shifted(a, 2) ^ shifted(a, 4) ^ shifted(a, 14);
}

/* Moves bit i of each 16-bit number to bit 2i. */
INLINE uint4 spread_bits(uint4 v)
{
    v = (v | v << 8) & 0x00ff00ffu;
    v = (v | v << 4) & 0x0f0f0f0fu;
    v = (v | v << 2) & 0x33333333u;
    return (v | v << 1) & 0x55555555u;
}

INLINE element squared(element a)
{
    return spread_bits((uint4)(a.x & 0xffff, a.x >> 16, a.y & 0xffff, a.y >> 16)) ^
           times_x128(spread_bits((uint4)(a.z & 0xffff, a.z >> 16, a.w & 0xffff, a.w >> 16)));
}

INLINE element power_of_x(uint exponent)
{
    element power = (element)(1, 0, 0, 0);
    for (uint bits = 32 - clz(exponent); bits > 0; bits--)
        power = shifted(squared(power), exponent >> (bits - 1) & 1);
    return power;
}

/* Bit by bit, at the price of about two rows. */
INLINE element product(element a, element b0)
{
    element b1 = times_x32(b0), b2 = times_x32(b1), b3 = times_x32(b2), sum = 0;
#pragma unroll 4
    for (uint bit = 0; bit < 32; bit++) {
        uint4 mask = -(a << bit >> 31);
        sum = shifted(sum, 1) ^ (b0 & mask.x) ^ (b1 & mask.y) ^ (b2 & mask.z) ^ (b3 & mask.w);
    }
    return sum;
}

/* One work-item finds the power of x at which its team starts. That depends on the position alone,
 * so it may lie in local memory; the tweaks stay in registers. */
INLINE void xts(bool decrypting, global const block *in, global block *out,
                const struct schedule *key, uint blocks, uint share, ulong high, ulong low,
                local uint *words, local element *team_power)
{
    uint2 range = my_range(blocks, share);
    uint column = get_global_id(0) % TEAM;
    if (get_local_id(0) == 0)
        *team_power = power_of_x(range.x - column);
    struct table table = fill_table(words, decrypting); /* Its barrier serves both. */
    if (range.x >= range.y)
        return;

    element tweak = (element)((uint)low, (uint)(low >> 32), (uint)high, (uint)(high >> 32));
    for (uint done = 0; done < column; done += LONGEST_SHIFT)
        tweak = shifted(tweak, min(column - done, LONGEST_SHIFT));
    tweak = product(*team_power, tweak);
    for (uint i = range.x; i < range.y; i += TEAM) {
        block masked = in[i] ^ tweak;
        out[i] = (decrypting ? decrypt(table, key, masked) : encrypt(table, key, masked)) ^ tweak;
        tweak = times_x256(tweak);
    }
}

kernel void xts_encrypt(global const block *in, global block *out, struct schedule key, uint blocks,
                        uint share, uint has_input, ulong high, ulong low)
{
    local uint words[256 * COPIES];
    local element team_power;
    xts(false, in, out, &key, blocks, share, high, low, words, &team_power);
}

kernel void xts_decrypt(global const block *in, global block *out, struct schedule key, uint blocks,
                        uint share, uint has_input, ulong high, ulong low)
{
    local uint words[256 * COPIES];
    local element team_power;
    xts(true, in, out, &key, blocks, share, high, low, words, &team_power);
}
