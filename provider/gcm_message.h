/* The GCM context, and a message in it from its IV to its tag.
 *
 * Where the default provider fails without a reason, as for a wrong tag, so does this: DTLS and
 * QUIC drop a forged packet and go on, and would take an entry on the error stack as fatal. */
#ifndef CLAES_GCM_MESSAGE_H
#define CLAES_GCM_MESSAGE_H

#include "provider/context.h"

#include <endian.h>
#include <openssl/evp.h>

enum { GCM_BLOCK = 16, GCM_USUAL_IV = 12, GCM_LONGEST_IV = 128 };

enum gcm_iv_state { GCM_IV_NONE, GCM_IV_READY, GCM_IV_IN_USE, GCM_IV_SPENT };

/* A tag serves one message: the program gives it for decryption, or encryption makes it. */
enum gcm_tag_state { GCM_TAG_NONE, GCM_TAG_GIVEN, GCM_TAG_MADE };

/* A partial block is hashed at once, with zeros to fill it. */
struct gcm_message {
    struct claes_gcm_state state;
    uint64_t aad_bytes, text_bytes;
};

/* What later calls add to such a block. The hash is linear, so it can take them afterwards. */
struct gcm_late {
    uint8_t bytes[GCM_BLOCK]; /* AAD or ciphertext, in its place among zeros. */
    uint8_t keystream[GCM_BLOCK];
};

struct gcm_context {
    /* A block that straddles two cache lines is slow to read back, so the blocks come first. */
    union {
        struct claes_context base;
        uint8_t whole_blocks[(sizeof(struct claes_context) + GCM_BLOCK - 1) / GCM_BLOCK][GCM_BLOCK];
    };
    struct gcm_message message;
    struct gcm_late late; /* Zeros, unless `has_late`. */
    uint8_t tag[GCM_BLOCK];
    uint8_t iv[GCM_LONGEST_IV];
    struct claes_hash_key hash_key;

    const struct claes_gcm_routine *routine; /* NULL until there is a key. */
    enum gcm_iv_state iv_state;
    enum gcm_tag_state tag_state;
    size_t iv_bytes, tag_bytes; /* Zero stands for the usual length. */
    bool has_late;
    bool iv_is_random;
    bool has_generator;  /* `tlsivfixed` was set, so `iv` may be counted up or completed. */
    bool record_is_next; /* `tlsaad` was set, so the next call is a whole record. */
    bool had_record;
    uint8_t record_aad[EVP_AEAD_TLS1_AAD_LEN];
};

static inline size_t claes_gcm_iv_bytes(const struct gcm_context *gcm)
{
    return gcm->iv_bytes != 0 ? gcm->iv_bytes : GCM_USUAL_IV;
}

int claes_gcm_init(struct claes_context *context, const uint8_t *key, size_t key_bytes,
                   const uint8_t *iv, size_t iv_bytes);

/* Fills the IV from `offset` on with random bytes, and makes it ready. */
bool claes_gcm_draw_iv(struct gcm_context *gcm, size_t offset);

/* The steps of a message follow, for a context that has a key. A short message spends as long in
 * calls as in its cipher, so they are inline, and leave what is unusual to these. */
void claes_gcm_drop_leftovers(struct gcm_context *gcm);
void claes_gcm_hash_late(struct gcm_context *gcm);
void claes_gcm_hash_iv(struct gcm_context *gcm);

/* SP 800-38D's limits. */
#define MOST_AAD_BYTES ((UINT64_C(1) << 61) - 1)
#define MOST_TEXT_BYTES ((UINT64_C(1) << 36) - 32)

/* A block that the hash will load is stored in one piece. A load that spans several stores waits
 * until they retire, and a short message is quick only if its steps overlap. */
typedef uint64_t whole_block __attribute__((vector_size(GCM_BLOCK), aligned(1), may_alias));

/* The usual IV, in the pieces that its counter takes. */
struct usual_iv {
    uint64_t front;
    uint32_t back;
} __attribute__((packed, may_alias));

/* Block by block, which is several times faster than the string instruction that memset becomes. */
static inline void wipe_message(struct gcm_message *message)
{
    _Static_assert(sizeof *message % GCM_BLOCK == 0, "a message's state is whole blocks");
#pragma GCC unroll 8
    for (size_t i = 0; i < sizeof *message / GCM_BLOCK; i++)
        ((volatile whole_block *)message)[i] = (whole_block){0};
}

/* Whether a message has left more to wipe than its own struct. */
static inline bool claes_gcm_has_leftovers(const struct gcm_context *gcm)
{
    return gcm->has_late || gcm->base.stream.lease.generation != NULL;
}

/* Takes the IV into use. */
static inline void claes_gcm_begin(struct gcm_context *gcm)
{
    const struct usual_iv *iv = (const struct usual_iv *)gcm->iv;
    if (claes_gcm_has_leftovers(gcm))
        claes_gcm_drop_leftovers(gcm);
    wipe_message(&gcm->message);
    gcm->iv_state = GCM_IV_IN_USE;
    if (gcm->tag_state == GCM_TAG_MADE)
        gcm->tag_state = GCM_TAG_NONE;
    gcm->hash_key.in_counter = claes_gcm_iv_bytes(gcm) != GCM_USUAL_IV;
    if (!gcm->hash_key.in_counter)
        *(whole_block *)&gcm->message.state.counter =
            (whole_block){be64toh(iv->front), (uint64_t)be32toh(iv->back) << 32 | 2};
    else
        claes_gcm_hash_iv(gcm);
}

/* Whether AAD or text may come next, begins a block, and can be read where it is. */
static inline bool claes_gcm_is_plain_aad(const struct gcm_context *gcm, size_t bytes)
{
    const struct gcm_message *message = &gcm->message;
    return (message->text_bytes | message->aad_bytes % GCM_BLOCK) == 0 &&
           bytes <= MOST_AAD_BYTES - message->aad_bytes;
}

static inline bool claes_gcm_is_plain_text(const struct gcm_context *gcm, const uint8_t *in,
                                           const uint8_t *out, size_t bytes)
{
    uint64_t done = gcm->message.text_bytes;
    return done % GCM_BLOCK == 0 && bytes <= MOST_TEXT_BYTES - done &&
           !claes_overruns(in, out, bytes, 0);
}

/* Each takes what begins a block, on this thread. */
static inline void claes_gcm_run_aad(struct gcm_context *gcm, const uint8_t *aad, size_t bytes)
{
    gcm->message.aad_bytes += bytes;
    gcm->routine->hash(&gcm->hash_key, gcm->message.state.hash, aad, bytes);
}

static inline void claes_gcm_run_text(struct gcm_context *gcm, const uint8_t *in, uint8_t *out,
                                      size_t bytes)
{
    gcm->message.text_bytes += bytes;
    gcm->base.stream.host_bytes += bytes;
    gcm->routine->run[gcm->base.encrypting ? CLAES_OP_ENCRYPT : CLAES_OP_DECRYPT](
        &gcm->base.stream.key, &gcm->hash_key, &gcm->message.state, in, out, bytes);
}

/* Each takes anything. They raise an error only for a failure of the device. */
bool claes_gcm_add_aad(struct gcm_context *gcm, const uint8_t *aad, size_t bytes);
bool claes_gcm_add_text(struct gcm_context *gcm, const uint8_t *in, uint8_t *out, size_t bytes);

/* Spends the IV, and gives the tag. */
static inline whole_block claes_gcm_end(struct gcm_context *gcm)
{
    struct gcm_message *message = &gcm->message;
    if (gcm->has_late)
        claes_gcm_hash_late(gcm);
    gcm->routine->finish(&gcm->base.stream.key, &gcm->hash_key, &message->state, message->aad_bytes,
                         message->text_bytes, message->state.hash);
    whole_block tag = *(whole_block *)message->state.hash;
    wipe_message(message);
    gcm->iv_state = GCM_IV_SPENT;
    return tag;
}

/* Ends the message, and compares the first `bytes` of a block with its tag in constant time. */
static inline bool claes_gcm_check_tag(struct gcm_context *gcm, const uint8_t *tag, size_t bytes)
{
    static const uint8_t ones_then_zeros[2 * GCM_BLOCK] =
        "\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff";
    whole_block wrong = claes_gcm_end(gcm) ^ *(const whole_block *)tag;
    wrong &= *(const whole_block *)(ones_then_zeros + GCM_BLOCK - bytes);
    uint64_t any = wrong[0] | wrong[1];
    __asm__("" : "+r"(any)); /* Or the compiler might test the halves in turn. */
    return any == 0;
}

#endif
