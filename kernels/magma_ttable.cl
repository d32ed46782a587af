/* Magma's substitution a byte at a time. Byte n of an entry serves byte n of the word, so the four
 * tables take the room of one and fit in every bank. */

constant uchar pi[8][16] = MAGMA_SBOX;

INLINE uint table_entry(uint index, bool decrypting)
{
    uint entry = 0;
    for (uint n = 0; n < 4; n++)
        entry |= (uint)(pi[2 * n][index % 16] | pi[2 * n + 1][index / 16] << 4) << 8 * n;
    return entry;
}

INLINE uint substitute(struct table table, uint word)
{
    return one_byte_each(lookup(table, word, 0), lookup(table, word, 1), lookup(table, word, 2),
                         lookup(table, word, 3));
}
