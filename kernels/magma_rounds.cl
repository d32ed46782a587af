/* Magma's Feistel network, over either substitution. A block is two big-endian words. */

typedef uint2 block;

INLINE block encrypt(struct table table, const struct schedule *key, block data)
{
    uint left = swap_bytes(data.x);
    uint right = swap_bytes(data.y);
#pragma unroll
    for (uint round = 0; round < ROUNDS; round += 2) {
        left ^= rotate(substitute(table, right + key->words[round]), 11u);
        right ^= rotate(substitute(table, left + key->words[round + 1]), 11u);
    }
    return (block)(swap_bytes(right), swap_bytes(left));
}

/* The schedule arrives reversed. */
INLINE block decrypt(struct table table, const struct schedule *key, block data)
{
    return encrypt(table, key, data);
}

INLINE block counter_block(ulong high, ulong low)
{
    return (block)(swap_bytes((uint)(low >> 32)), swap_bytes((uint)low));
}
