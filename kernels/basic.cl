/* ECB and CTR over any cipher. */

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
