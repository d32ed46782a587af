/* ECB and CTR over any cipher.
 *
 * A row is 256 blocks, and a team is 256 work-items (one work-group or several) that takes a range
 * of rows. So accesses coalesce, and a work-item's counter keeps its last byte from row to row.
 * `in` may be `out`. CTR adds to `low` only. */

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

kernel void ecb_encrypt(global const block *in, global block *out, struct schedule key, uint blocks,
                        uint share, uint has_input, ulong high, ulong low)
{
    local uint words[256 * COPIES];
    struct table table = fill_table(words, false);
    uint2 range = my_range(blocks, share);
    for (uint i = range.x; i < range.y; i += TEAM)
        out[i] = encrypt(table, &key, in[i]);
}

kernel void ecb_decrypt(global const block *in, global block *out, struct schedule key, uint blocks,
                        uint share, uint has_input, ulong high, ulong low)
{
    local uint words[256 * COPIES];
    struct table table = fill_table(words, true);
    uint2 range = my_range(blocks, share);
    for (uint i = range.x; i < range.y; i += TEAM)
        out[i] = decrypt(table, &key, in[i]);
}

kernel void ctr(global const block *in, global block *out, struct schedule key, uint blocks,
                uint share, uint has_input, ulong high, ulong low)
{
    local uint words[256 * COPIES];
    struct table table = fill_table(words, false);
    uint2 range = my_range(blocks, share);
    struct memo memo = {0};
    for (uint i = range.x; i < range.y; i += TEAM) {
        block data = has_input ? in[i] : (block)(0);
        out[i] = data ^ keystream(table, &key, &memo, i == range.x, high, low + i);
    }
}
