/* GCM: CTR, and each team's GHASH of its own ciphertext, which the host joins.
 *
 * A work-item sums its column of blocks by Horner's rule. They lie a row apart, so the factor is
 * always H^256, and a table of its multiples does the product. A work-group is a whole team here,
 * and a small one takes several columns in turn. */

/* The constants are H^1 to H^16, then H^0, H^16 and so on to H^240, then H^256 and the challenge.
 */
#define ROW_FACTOR 32
#define CHALLENGE 33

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
    clear_words(total, 4);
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
        if (first < end)
            add_to_total(total, moved_back(constants, sum, (end - 1 - first) % TEAM));
    }
    barrier(CLK_LOCAL_MEM_FENCE);

    if (get_local_id(0) == 0) {
        block sum = read_total(total);
        block challenge = constant_block(constants, CHALLENGE) ^ (block)(team, 0, 0, 0);
        sums[2 * team] = sum;
        sums[2 * team + 1] = moved_back(constants, times_factor(secrets, sum ^ challenge),
                                        constant_block(constants, CHALLENGE).w % TEAM);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    clear_words(secrets, HASH_TABLE_WORDS + 4);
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
