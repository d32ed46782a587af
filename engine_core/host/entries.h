/* The three claes_blocks_fn of a routine, for a file that has defined
 *
 *     SPECIALIZED void run(enum claes_op op, <the parameters of claes_blocks_fn>)
 *
 * Each is that body with `op` fixed at compile time, and is too large to be worth inlining. */

__attribute__((noinline)) static void encrypt_blocks(const struct claes_key *key, const uint8_t *in,
                                                     uint8_t *out, size_t blocks,
                                                     struct claes_counter counter)
{
    run(CLAES_OP_ENCRYPT, key, in, out, blocks, counter);
}

__attribute__((noinline)) static void decrypt_blocks(const struct claes_key *key, const uint8_t *in,
                                                     uint8_t *out, size_t blocks,
                                                     struct claes_counter counter)
{
    run(CLAES_OP_DECRYPT, key, in, out, blocks, counter);
}

__attribute__((noinline)) static void ctr_blocks(const struct claes_key *key, const uint8_t *in,
                                                 uint8_t *out, size_t blocks,
                                                 struct claes_counter counter)
{
    run(CLAES_OP_CTR, key, in, out, blocks, counter);
}
