/* What every program begins with. A program is this file, an S-box header, a cipher, teams.cl,
 * ghash.cl where it is needed, and one file of modes.
 *
 * The host defines ROUNDS, COPIES_SHIFT and HAS_DP4A. The cipher defines `block` and
 *     table_entry(index, decrypting)      one of the 256 words of its table
 *     encrypt(), decrypt()                one block
 *     counter_block(high, low)            or else OWN_KEYSTREAM, with `struct memo` and keystream()
 *
 * Some GPUs let other processes read local memory, so a kernel leaves only the public table there.
 */

#define INLINE static inline __attribute__((always_inline))
#define COPIES (1 << COPIES_SHIFT)

/* A kernel argument by value, which GPUs keep in constant registers. */
struct schedule {
    uint words[60];
};

/* The copies of an entry lie side by side, and a work-item reads only one copy. With a copy for
 * each bank, lookups never collide, and so take the same time whatever the data. */
struct table {
    local const uchar *base;
    uint copy_offset;
};

/* The entry that byte `position` of `word` selects. */
INLINE uint lookup(struct table table, uint word, uint position)
{
    uint offset;
#if HAS_DP4A
    /* A dot product picks the byte, scales it and adds in one step, on an otherwise idle unit. */
    asm("dp4a.u32.u32 %0, %1, %2, %3;"
        : "=r"(offset)
        : "r"(word), "r"((4u * COPIES) << (8 * position)), "r"(table.copy_offset));
#else
    const uint scale = COPIES_SHIFT + 2;
    uint moved =
        8 * position > scale ? word >> (8 * position - scale) : word << (scale - 8 * position);
    offset = (moved & (0xffu << scale)) | table.copy_offset;
#endif
    return *(local const uint *)(table.base + offset);
}

INLINE uint swap_bytes(uint word)
{
    return as_uint(as_uchar4(word).wzyx);
}

/* Byte 0 of `a`, byte 1 of `b`, byte 2 of `c` and byte 3 of `d`. */
INLINE uint one_byte_each(uint a, uint b, uint c, uint d)
{
    return bitselect(bitselect(a, b, 0xff00u), bitselect(c, d, 0xff000000u), 0xffff0000u);
}
