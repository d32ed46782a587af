/* Magma's substitution step by step, as in RFC 8891: eight S-boxes of four bits. */

constant uchar pi[8][16] = MAGMA_SBOX;

INLINE uint table_entry(uint index, bool decrypting)
{
    return pi[index / 16 % 8][index % 16];
}

INLINE uint substitute(struct table table, uint word)
{
    uint result = 0;
    for (uint i = 0; i < 8; i++)
        result |= lookup(table, 16 * i + (word >> 4 * i & 15), 0) << 4 * i;
    return result;
}
