/* Products in GCM's field: bit by bit, and by a table in local memory of one factor's multiples. */

/* An element of GCM's field as four big-endian words: the highest bit of `x` stands for 1. */
typedef uint4 element;

INLINE uint4 swap_words(uint4 a)
{
    return (uint4)(swap_bytes(a.x), swap_bytes(a.y), swap_bytes(a.z), swap_bytes(a.w));
}

INLINE element times_x(element a)
{
    return a >> 1 ^ (element)(-(a.w & 1) & 0xe1000000u, a.x << 31, a.y << 31, a.z << 31);
}

INLINE element times_x32(element a)
{
    uint w = a.w;
    return (element)(w ^ w >> 1 ^ w >> 2 ^ w >> 7, a.x ^ w << 31 ^ w << 30 ^ w << 25, a.y, a.z);
}

/* Bit by bit, at the price of about two rows. */
INLINE block product(block first, block second)
{
    element a = swap_words(first), b0 = swap_words(second), sum = 0;
    element b1 = times_x32(b0), b2 = times_x32(b1), b3 = times_x32(b2);
#pragma unroll 4
    for (uint bit = 0; bit < 32; bit++) {
        uint4 mask = -(a >> bit & 1);
        sum = times_x(sum) ^ (b0 & mask.x) ^ (b1 & mask.y) ^ (b2 & mask.z) ^ (b3 & mask.w);
    }
    return swap_words(sum);
}

/* The table has a window for each five bits of a block. A window has 32 words for each word of the
 * product, one to a bank, so lookups never collide. */
#define WINDOWS 26
#define HASH_TABLE_WORDS (WINDOWS * 4 * 32)

INLINE block window_entry(local const uint *entry)
{
    return (block)(entry[0], entry[32], entry[64], entry[96]);
}

INLINE void set_window_entry(local uint *entry, block value)
{
    entry[0] = value.x;
    entry[32] = value.y;
    entry[64] = value.z;
    entry[96] = value.w;
}

INLINE void fill_hash_table(local uint *table, block factor)
{
    for (uint bit = get_local_id(0); bit < 5 * WINDOWS; bit += get_local_size(0)) {
        uint exponent = bit ^ 7; /* A byte's highest bit comes first. */
        element multiple = bit < 128 ? swap_words(factor) : (element)(0);
        for (; exponent >= 32; exponent -= 32)
            multiple = times_x32(multiple);
        for (; exponent > 0; exponent--)
            multiple = times_x(multiple);
        set_window_entry(table + bit / 5 * 128 + (1 << bit % 5), swap_words(multiple));
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    for (uint i = get_local_id(0); i < 32 * WINDOWS; i += get_local_size(0)) {
        local uint *window = table + i / 32 * 128;
        block sum = 0;
        for (uint bit = 1; bit < 32; bit *= 2)
            sum ^= i & bit ? window_entry(window + bit) : (block)(0);
        if (popcount(i % 32) != 1)
            set_window_entry(window + i % 32, sum);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
}

INLINE block times_factor(local const uint *table, block a)
{
    const uint words[5] = {a.x, a.y, a.z, a.w, 0};
    block sum = 0;
#pragma unroll
    for (uint window = 0; window < WINDOWS; window++) {
        uint word = 5 * window / 32, bit = 5 * window % 32;
        uint moved = bit < 2 ? words[word] << (2 - bit) : words[word] >> (bit - 2);
        if (bit > 27)
            moved |= words[word + 1] << (34 - bit);
        local const uchar *entry = (local const uchar *)(table + 128 * window) + (moved & 0x7c);
        sum ^= window_entry((local const uint *)entry);
    }
    return sum;
}

/* An index into an argument would make the compiler copy it to memory that nothing wipes. */
INLINE block one_of_16(const struct constants *constants, uint first, uint index)
{
    block chosen = 0;
#pragma unroll
    for (uint i = 0; i < 16; i++)
        chosen = i == index ? constant_block(constants, first + i) : chosen;
    return chosen;
}

INLINE void add_to_total(volatile local uint *total, block sum)
{
    atomic_xor(total, sum.x);
    atomic_xor(total + 1, sum.y);
    atomic_xor(total + 2, sum.z);
    atomic_xor(total + 3, sum.w);
}

INLINE block read_total(volatile local uint *total)
{
    return (block)(total[0], total[1], total[2], total[3]);
}

/* For all of a work-group's items together. */
INLINE void clear_words(volatile local uint *words, uint count)
{
    for (uint i = get_local_id(0); i < count; i += get_local_size(0))
        words[i] = 0;
}
