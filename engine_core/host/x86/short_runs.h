/* The entries of the wide routines, to follow the loops. They hand short runs to AES-NI before any
 * wide register or stack frame is set up. Such runs wait on latency, which width does not cut, and
 * a wide store that straddles two cache lines stalls the load that reads it back. */

enum { WIDE_FROM = 4 };

static void encrypt_any(const struct claes_key *key, const uint8_t *in, uint8_t *out, size_t blocks,
                        struct claes_counter counter)
{
    (blocks < WIDE_FROM ? claes_aes_aesni.run[CLAES_OP_ENCRYPT] : encrypt_blocks)(key, in, out,
                                                                                  blocks, counter);
}

static void decrypt_any(const struct claes_key *key, const uint8_t *in, uint8_t *out, size_t blocks,
                        struct claes_counter counter)
{
    (blocks < WIDE_FROM ? claes_aes_aesni.run[CLAES_OP_DECRYPT] : decrypt_blocks)(key, in, out,
                                                                                  blocks, counter);
}

static void ctr_any(const struct claes_key *key, const uint8_t *in, uint8_t *out, size_t blocks,
                    struct claes_counter counter)
{
    (blocks < WIDE_FROM ? claes_aes_aesni.run[CLAES_OP_CTR] : ctr_blocks)(key, in, out, blocks,
                                                                          counter);
}

static void xts_encrypt_any(const struct claes_key *key, const uint8_t *in, uint8_t *out,
                            size_t blocks, struct claes_counter tweak)
{
    (blocks < WIDE_FROM ? claes_aes_aesni.run[CLAES_OP_XTS_ENCRYPT] : xts_encrypt)(key, in, out,
                                                                                   blocks, tweak);
}

static void xts_decrypt_any(const struct claes_key *key, const uint8_t *in, uint8_t *out,
                            size_t blocks, struct claes_counter tweak)
{
    (blocks < WIDE_FROM ? claes_aes_aesni.run[CLAES_OP_XTS_DECRYPT] : xts_decrypt)(key, in, out,
                                                                                   blocks, tweak);
}
