/* How the kernels of all modes divide their work.
 *
 * A row is 256 blocks, and a team is 256 work-items (one work-group or several) that takes a range
 * of rows. So accesses coalesce, and a work-item's counter keeps its last byte from row to row.
 * `in` may be `out`. Counters add to `low` only. */

#define TEAM 256

#ifndef OWN_KEYSTREAM
struct memo {
    uint unused;
};

INLINE block keystream(struct table table, const struct schedule *key, struct memo *memo,
                       bool first, ulong high, ulong low)
{
    return encrypt(table, key, counter_block(high, low));
}
#endif

INLINE struct table fill_table(local uint *words, bool decrypting)
{
    for (uint i = get_local_id(0); i < 256 * COPIES; i += get_local_size(0))
        words[i] = table_entry(i >> COPIES_SHIFT, decrypting);
    barrier(CLK_LOCAL_MEM_FENCE);
    struct table table = {(local const uchar *)words, (get_local_id(0) & (COPIES - 1)) * 4};
    return table;
}

/* This work-item's first block, and the end of its team's `share` of the blocks. */
INLINE uint2 my_range(uint blocks, uint share)
{
    uint item = get_global_id(0);
    uint start = item / TEAM * share;
    return (uint2)(start + item % TEAM, min(start + share, blocks));
}
