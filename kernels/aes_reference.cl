/* AES step by step, as in FIPS-197. Decryption is its equivalent inverse cipher. */

INLINE uint table_entry(uint index, bool decrypting)
{
    return decrypting ? inverse_sbox[index] : sbox[index];
}

INLINE uint sub_word(struct table table, uint word)
{
    return lookup(table, word, 0) | lookup(table, word, 1) << 8 | lookup(table, word, 2) << 16 |
           lookup(table, word, 3) << 24;
}

INLINE block sub_bytes(struct table table, block state)
{
    return (block)(sub_word(table, state.x), sub_word(table, state.y), sub_word(table, state.z),
                   sub_word(table, state.w));
}

INLINE block shift_rows(block state)
{
    return (block)(one_byte_each(state.x, state.y, state.z, state.w),
                   one_byte_each(state.y, state.z, state.w, state.x),
                   one_byte_each(state.z, state.w, state.x, state.y),
                   one_byte_each(state.w, state.x, state.y, state.z));
}

INLINE block inverse_shift_rows(block state)
{
    return (block)(one_byte_each(state.x, state.w, state.z, state.y),
                   one_byte_each(state.y, state.x, state.w, state.z),
                   one_byte_each(state.z, state.y, state.x, state.w),
                   one_byte_each(state.w, state.z, state.y, state.x));
}

/* Each byte becomes 2a + 3b + c + d, where b, c and d follow it round the column. */
INLINE uint mix_column(uint a)
{
    uint b = rotate(a, 24u);
    return xtime(a) ^ xtime(b) ^ b ^ rotate(a, 16u) ^ rotate(a, 8u);
}

/* Each byte becomes 14a + 11b + 13c + 9d. */
INLINE uint inverse_mix_column(uint a)
{
    uint a2 = xtime(a);
    uint a4 = xtime(a2);
    uint a8 = xtime(a4);
    return (a8 ^ a4 ^ a2) ^ rotate(a8 ^ a2 ^ a, 24u) ^ rotate(a8 ^ a4 ^ a, 16u) ^
           rotate(a8 ^ a, 8u);
}

INLINE block encrypt(struct table table, const struct schedule *key, block state)
{
    state ^= round_key(key, 0);
    for (uint round = 1; round <= ROUNDS; round++) {
        state = shift_rows(sub_bytes(table, state));
        if (round < ROUNDS)
            state = (block)(mix_column(state.x), mix_column(state.y), mix_column(state.z),
                            mix_column(state.w));
        state ^= round_key(key, round);
    }
    return state;
}

INLINE block decrypt(struct table table, const struct schedule *key, block state)
{
    state ^= round_key(key, 0);
    for (uint round = 1; round <= ROUNDS; round++) {
        state = inverse_shift_rows(sub_bytes(table, state));
        if (round < ROUNDS)
            state = (block)(inverse_mix_column(state.x), inverse_mix_column(state.y),
                            inverse_mix_column(state.z), inverse_mix_column(state.w));
        state ^= round_key(key, round);
    }
    return state;
}
