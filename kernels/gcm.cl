/* GCM: CTR, and each team's GHASH of its own ciphertext, which the host joins.
 *
 * A work-item sums its column of blocks by Horner's rule. They lie a row apart, so the factor is
 * always H^256, and a table of its multiples does the product. A work-group is a whole team here,
 * and a small one takes several columns in turn. */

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

/* The constants are H^1 to H^16, then H^0, H^16 and so on to H^240, then H^256 and the challenge.
 */
#define ROW_FACTOR 32
#define CHALLENGE 33

/* An index into an argument would make the compiler copy it to memory that nothing wipes. */
INLINE block one_of_16(const struct constants *constants, uint first, uint index)
{
    block chosen = 0;
#pragma unroll
    for (uint i = 0; i < 16; i++)
        chosen = i == index ? constant_block(constants, first + i) : chosen;
    return chosen;
}

/* a * H^(distance + 1), for a distance under 256. */
INLINE block moved_back(const struct constants *constants, block a, uint distance)
{
    return product(product(a, one_of_16(constants, 0, distance % 16)),
                   one_of_16(constants, 16, distance / 16));
}

/* A team leaves its sum, and a proof: the sum and a fresh challenge, through the table. */
INLINE void gcm(bool decrypting, global const block *in, global block *out,
                const struct schedule *key, uint blocks, uint share, ulong high, ulong low,
                const struct constants *constants, global block *sums, local uint *words,
                local uint *secrets)
{
    volatile local uint *total = secrets + HASH_TABLE_WORDS;
    for (uint i = get_local_id(0); i < 4; i += get_local_size(0))
        total[i] = 0;
    struct table table = fill_table(words, false);
    fill_hash_table(secrets, constant_block(constants, ROW_FACTOR));

    uint team = get_group_id(0);
    uint end = min(team * share + share, blocks);
    for (uint column = get_local_id(0); column < TEAM; column += get_local_size(0)) {
        uint first = team * share + column;
        struct memo memo = {0};
        block sum = 0;
        for (uint i = first; i < end; i += TEAM) {
            block data = in[i];
            block ciphered = data ^ keystream(table, key, &memo, i == first, high, low + i);
            out[i] = ciphered;
            sum = times_factor(secrets, sum) ^ (decrypting ? data : ciphered);
        }
        if (first < end) {
            sum = moved_back(constants, sum, (end - 1 - first) % TEAM);
            atomic_xor(total, sum.x);
            atomic_xor(total + 1, sum.y);
            atomic_xor(total + 2, sum.z);
            atomic_xor(total + 3, sum.w);
        }
    }
    barrier(CLK_LOCAL_MEM_FENCE);

    if (get_local_id(0) == 0) {
        block sum = (block)(total[0], total[1], total[2], total[3]);
        block challenge = constant_block(constants, CHALLENGE) ^ (block)(team, 0, 0, 0);
        sums[2 * team] = sum;
        sums[2 * team + 1] = moved_back(constants, times_factor(secrets, sum ^ challenge),
                                        constant_block(constants, CHALLENGE).w % TEAM);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    for (uint i = get_local_id(0); i < HASH_TABLE_WORDS + 4; i += get_local_size(0))
        ((volatile local uint *)secrets)[i] = 0;
}

kernel void gcm_encrypt(global const block *in, global block *out, struct schedule key, uint blocks,
                        uint share, uint has_input, ulong high, ulong low,
                        struct constants constants, global block *sums)
{
    local uint words[256 * COPIES], secrets[HASH_TABLE_WORDS + 4];
    gcm(false, in, out, &key, blocks, share, high, low, &constants, sums, words, secrets);
}

kernel void gcm_decrypt(global const block *in, global block *out, struct schedule key, uint blocks,
                        uint share, uint has_input, ulong high, ulong low,
                        struct constants constants, global block *sums)
{
    local uint words[256 * COPIES], secrets[HASH_TABLE_WORDS + 4];
    gcm(true, in, out, &key, blocks, share, high, low, &constants, sums, words, secrets);
}
