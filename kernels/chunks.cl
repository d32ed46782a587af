/* Many GCM messages, called chunks, of 1,024 blocks, and their tags. The last may be shorter.
 *
 * A squad of 32 work-items takes a chunk, and each sums every 32nd block by Horner's rule. A team
 * has eight squads, and a small work-group takes their columns in turn. Last, one work-item for
 * each chunk turns its sum into the tag. */

#define CHUNK 1024
#define SQUAD 32
#define MOST_CHUNKS 32 /* For one team. */
#define SECRET_WORDS (HASH_TABLE_WORDS + 4 * (MOST_CHUNKS + 1))

/* The constants are H^1 to H^32, the facts and the challenge. The facts are the first chunk's
 * number (two words); twice the bytes of the last block that are no text, plus 1 to decrypt; and
 * the block of its buffer at which the plaintext begins. */
#define FACTS 32
#define CHALLENGE 33

#ifndef OWN_KEYSTREAM
struct short_run {
    ulong high, low;
};

INLINE struct short_run begin_run(struct table table, const struct schedule *key, ulong high,
                                  ulong low)
{
    struct short_run run = {high, low};
    return run;
}

INLINE block run_keystream(struct table table, const struct schedule *key,
                           const struct short_run *run, uint count)
{
    return encrypt(table, key, counter_block(run->high, run->low + count));
}
#endif

/* The chunk's counter block, less the count. */
INLINE ulong2 nonce_of(const struct constants *constants, ulong high, ulong low, uint chunk)
{
    block facts = constant_block(constants, FACTS);
    ulong number = upsample(facts.y, facts.x) + chunk;
    return (ulong2)(high ^ number >> 32, (low >> 32 ^ number) << 32);
}

INLINE uint padding_of(const struct constants *constants, uint end, uint blocks)
{
    return end == blocks ? constant_block(constants, FACTS).z >> 1 : 0;
}

INLINE block last_bytes(block a, uint count)
{
    const char16 places = (char16)(15, 14, 13, 12, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0);
    return a & as_uint4(places < (char16)(count));
}

/* Ciphers a column of a chunk, and gives its part of the hash. */
INLINE block cipher_column(global const block *in, global block *out, uint blocks, uint chunk,
                           uint column, struct table table, const struct schedule *key,
                           ulong2 nonce, const struct constants *constants,
                           local const uint *secrets)
{
    uint start = chunk * CHUNK, end = min(start + CHUNK, blocks);
    struct short_run run = begin_run(table, key, nonce.x, nonce.y);
    block sum = 0, hashed = 0, decrypting = -(constant_block(constants, FACTS).z & 1);
    for (uint i = start + column; i < end; i += SQUAD) {
        block data = in[i];
        block ciphered = data ^ run_keystream(table, key, &run, i - start + 2);
        out[i] = ciphered;
        hashed = bitselect(ciphered, data, decrypting);
        sum = times_factor(secrets, sum) ^ hashed;
    }
    uint distance = (end - 1 - column) % SQUAD;
    sum ^= last_bytes(hashed, distance == 0 ? padding_of(constants, end, blocks) : 0);
    return product(sum,
                   one_of_16(constants, 0, distance) ^ one_of_16(constants, 16, distance - 16));
}

/* `sums` gets a proof from each team, and then the tags. A proof is the sum of the team's tags and
 * a fresh challenge, through the table. */
INLINE void cipher_chunks(global const block *in, global block *out, const struct schedule *key,
                          uint blocks, uint share, ulong high, ulong low,
                          const struct constants *constants, global block *sums, local uint *words,
                          local uint *secrets)
{
    block facts = constant_block(constants, FACTS);
    in += (facts.z & 1) != 0 ? 0 : facts.w;
    out += (facts.z & 1) != 0 ? facts.w : 0;
    volatile local uint *all_tags = secrets + HASH_TABLE_WORDS, *totals = all_tags + 4;
    clear_words(all_tags, 4 * (MOST_CHUNKS + 1));
    struct table table = fill_table(words, false);
    fill_hash_table(secrets, constant_block(constants, SQUAD - 1));

    uint team = get_group_id(0), first = team * share / CHUNK;
    uint count = sub_sat((min(team * share + share, blocks) + CHUNK - 1) / CHUNK, first);
    for (uint item = get_local_id(0); item < count * SQUAD; item += get_local_size(0)) {
        uint chunk = first + item / SQUAD;
        add_to_total(totals + item / SQUAD * 4,
                     cipher_column(in, out, blocks, chunk, item % SQUAD, table, key,
                                   nonce_of(constants, high, low, chunk), constants, secrets));
    }
    barrier(CLK_LOCAL_MEM_FENCE);

    for (uint i = get_local_id(0); i < count; i += get_local_size(0)) {
        uint start = (first + i) * CHUNK, end = min(start + CHUNK, blocks);
        ulong2 nonce = nonce_of(constants, high, low, first + i);
        block hash = read_total(totals + 4 * i);
        hash.w ^= swap_bytes(8 * (16 * (end - start) - padding_of(constants, end, blocks)));
        block tag = product(hash, constant_block(constants, 0)) ^
                    encrypt(table, key, counter_block(nonce.x, nonce.y + 1));
        sums[get_num_groups(0) + first + i] = tag;
        add_to_total(all_tags, tag);
    }
    barrier(CLK_LOCAL_MEM_FENCE);

    if (get_local_id(0) == 0) {
        block challenge = constant_block(constants, CHALLENGE);
        challenge.x ^= team;
        sums[team] = times_factor(secrets, read_total(all_tags) ^ challenge);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    clear_words(secrets, SECRET_WORDS);
}

kernel void chunks(global const block *in, global block *out, struct schedule key, uint blocks,
                   uint share, uint has_input, ulong high, ulong low, struct constants constants,
                   global block *sums)
{
    local uint words[256 * COPIES], secrets[SECRET_WORDS];
    cipher_chunks(in, out, &key, blocks, share, high, low, &constants, sums, words, secrets);
}
