/* AES with one T-table. The other three are its rotations: four tables in every bank would not fit
 * in local memory. The rate of lookups is the limit, so everything else here saves arithmetic. */

/* The column that MixColumns, or its inverse, makes of a substituted byte in row 0. */
INLINE uint table_entry(uint index, bool decrypting)
{
    uint s = decrypting ? inverse_sbox[index] : sbox[index];
    uint s2 = xtime(s);
    if (!decrypting)
        return s2 | s << 8 | s << 16 | (s2 ^ s) << 24;
    uint s4 = xtime(s2);
    uint s8 = xtime(s4);
    return (s8 ^ s4 ^ s2) | (s8 ^ s) << 8 | (s8 ^ s4 ^ s) << 16 | (s8 ^ s2 ^ s) << 24;
}

/* What the byte in `row` of `column` adds to a column of the next state. */
INLINE uint term(struct table table, uint column, uint row)
{
    return rotate(lookup(table, column, row), 8 * row);
}

/* Rows 0 to 3 come from the columns `a` to `d`. */
INLINE uint mixed(struct table table, uint a, uint b, uint c, uint d)
{
    return term(table, a, 0) ^ term(table, b, 1) ^ term(table, c, 2) ^ term(table, d, 3);
}

INLINE block forward_round(struct table table, block s)
{
    return (block)(mixed(table, s.x, s.y, s.z, s.w), mixed(table, s.y, s.z, s.w, s.x),
                   mixed(table, s.z, s.w, s.x, s.y), mixed(table, s.w, s.x, s.y, s.z));
}

INLINE block inverse_round(struct table table, block s)
{
    return (block)(mixed(table, s.x, s.w, s.z, s.y), mixed(table, s.y, s.x, s.w, s.z),
                   mixed(table, s.z, s.y, s.x, s.w), mixed(table, s.w, s.z, s.y, s.x));
}

/* The last round needs the bare S-box, which is an entry's two middle bytes. */
INLINE uint substituted(struct table table, uint a, uint b, uint c, uint d)
{
    return one_byte_each(lookup(table, a, 0) >> 8, lookup(table, b, 1), lookup(table, c, 2),
                         lookup(table, d, 3) << 8);
}

/* The inverse S-box is the sum of an entry's bytes, since 14 + 9 + 13 + 11 = 1 in GF(2^8). Four
 * entries are summed at once, which spares a second table. */
INLINE uint unsubstituted(struct table table, uint a, uint b, uint c, uint d)
{
    uint e0 = lookup(table, a, 0);
    uint e1 = lookup(table, b, 1);
    uint e2 = lookup(table, c, 2);
    uint e3 = lookup(table, d, 3);
    uint even = bitselect(e0, e2, 0xffff0000u) ^ (e0 >> 16 | e2 << 16);
    uint odd = bitselect(e1, e3, 0xffff0000u) ^ (e1 >> 16 | e3 << 16);
    return bitselect(even ^ even >> 8, odd ^ odd << 8, 0xff00ff00u);
}

/* The rounds from `first` to the end. */
INLINE block encrypt_from(struct table table, const struct schedule *key, block s, uint first)
{
#pragma unroll
    for (uint round = 1; round < ROUNDS; round++) {
        if (round >= first)
            s = forward_round(table, s) ^ round_key(key, round);
    }
    return (block)(substituted(table, s.x, s.y, s.z, s.w), substituted(table, s.y, s.z, s.w, s.x),
                   substituted(table, s.z, s.w, s.x, s.y), substituted(table, s.w, s.x, s.y, s.z)) ^
           round_key(key, ROUNDS);
}

INLINE block encrypt(struct table table, const struct schedule *key, block s)
{
    return encrypt_from(table, key, s ^ round_key(key, 0), 1);
}

INLINE block decrypt(struct table table, const struct schedule *key, block s)
{
    s ^= round_key(key, 0);
#pragma unroll
    for (uint round = 1; round < ROUNDS; round++)
        s = inverse_round(table, s) ^ round_key(key, round);
    return (block)(unsubstituted(table, s.x, s.w, s.z, s.y),
                   unsubstituted(table, s.y, s.x, s.w, s.z),
                   unsubstituted(table, s.z, s.y, s.x, s.w),
                   unsubstituted(table, s.w, s.z, s.y, s.x)) ^
           round_key(key, ROUNDS);
}

/* From row to row a work-item's counter changes in byte 14 alone, until that byte wraps. It reaches
 * one column of round 1, so 27 of the first 32 lookups stay the same and are remembered. */
#define OWN_KEYSTREAM

struct memo {
    uint round1;  /* Column 1 after round 1, less byte 14's term. */
    block round2; /* The state after round 2, less that column's terms. */
};

INLINE block terms_of_column1(struct table table, uint column)
{
    return (block)(term(table, column, 1), term(table, column, 0), term(table, column, 3),
                   term(table, column, 2));
}

INLINE block keystream(struct table table, const struct schedule *key, struct memo *memo,
                       bool first, ulong high, ulong low)
{
    uint byte14 = term(table, swap_bytes((uint)low) ^ key->words[3], 2);
    if (first || (low & 0xff00) == 0) {
        block s = counter_block(high, low) ^ round_key(key, 0);
        s = forward_round(table, s) ^ round_key(key, 1);
        memo->round1 = s.y ^ byte14;
        memo->round2 = forward_round(table, s) ^ round_key(key, 2) ^ terms_of_column1(table, s.y);
    }
    block s = memo->round2 ^ terms_of_column1(table, memo->round1 ^ byte14);
    return encrypt_from(table, key, s, 3);
}

/* Within a short message the counter changes in its last two bytes alone. They reach two columns of
 * round 1, so 22 of the first 32 lookups are made once. */
struct short_run {
    uint2 round1; /* Columns 0 and 1 after round 1, less those bytes' terms. */
    block round2; /* The state after round 2, less those columns' terms. */
};

INLINE uint2 terms_of_count(struct table table, const struct schedule *key, uint count)
{
    uint column = swap_bytes(count) ^ key->words[3];
    return (uint2)(term(table, column, 3), term(table, column, 2));
}

INLINE block terms_of_columns(struct table table, uint2 columns)
{
    return terms_of_column1(table, columns.x).yzwx ^ terms_of_column1(table, columns.y);
}

/* The low 32 bits of `low` are zero. */
INLINE struct short_run begin_run(struct table table, const struct schedule *key, ulong high,
                                  ulong low)
{
    block s =
        forward_round(table, counter_block(high, low) ^ round_key(key, 0)) ^ round_key(key, 1);
    struct short_run run = {s.xy ^ terms_of_count(table, key, 0),
                            forward_round(table, s) ^ round_key(key, 2) ^
                                terms_of_columns(table, s.xy)};
    return run;
}

INLINE block run_keystream(struct table table, const struct schedule *key,
                           const struct short_run *run, uint count)
{
    uint2 columns = run->round1 ^ terms_of_count(table, key, count);
    return encrypt_from(table, key, run->round2 ^ terms_of_columns(table, columns), 3);
}
