#include "provider/gcm_message.h"

#include "provider/default_provider.h"

#include <endian.h>
#include <openssl/crypto.h>
#include <string.h>

/* SP 800-38D's limits. */
#define MOST_AAD_BYTES ((UINT64_C(1) << 61) - 1)
#define MOST_TEXT_BYTES ((UINT64_C(1) << 36) - 32)

static const uint8_t zeros[GCM_BLOCK];

/* A block that the hash will load is stored in one piece. A load that spans several stores waits
 * until they retire, and a short message is quick only if its steps overlap. */
typedef uint64_t whole_block __attribute__((vector_size(GCM_BLOCK), aligned(1), may_alias));

/* Up to eight bytes as a little-endian number. */
static inline uint64_t load_short(const uint8_t *from, size_t bytes)
{
    uint32_t first, last;
    if (bytes == 0)
        return 0;
    if (bytes < sizeof first)
        return from[0] | (uint64_t)from[bytes / 2] << 8 * (bytes / 2) |
               (uint64_t)from[bytes - 1] << 8 * (bytes - 1);
    memcpy(&first, from, sizeof first);
    memcpy(&last, from + bytes - sizeof last, sizeof last);
    return le32toh(first) | (uint64_t)le32toh(last) << 8 * (bytes - sizeof last);
}

/* Stores less than a block, with zeros to fill it. */
static inline void store_padded(uint8_t *block, const uint8_t *from, size_t bytes)
{
    size_t front = bytes < 8 ? bytes : 8;
    *(whole_block *)block = (whole_block){htole64(load_short(from, front)),
                                          htole64(load_short(from + front, bytes - front))};
}

/* Block by block, which is several times faster than the string instruction that memset becomes. */
static inline void wipe_message(struct gcm_message *message)
{
    _Static_assert(sizeof *message % GCM_BLOCK == 0, "a message's state is whole blocks");
#pragma GCC unroll 8
    for (size_t i = 0; i < sizeof *message / GCM_BLOCK; i++)
        ((volatile whole_block *)message)[i] = (whole_block){0};
}

int claes_gcm_init(struct claes_context *context, const uint8_t *key, size_t key_bytes,
                   const uint8_t *iv, size_t iv_bytes)
{
    struct gcm_context *gcm = (struct gcm_context *)context;
    if (iv != NULL) {
        if (iv_bytes == 0 || iv_bytes > GCM_LONGEST_IV)
            return claes_raise(context->provider, CLAES_R_IV_LENGTH, NULL);
        if (context->stream.lease.generation != NULL)
            claes_stream_leave_device(&context->stream);
        /* The program may pass a pointer that it was given. */
        if (iv_bytes == GCM_USUAL_IV)
            store_padded(gcm->iv, iv, GCM_USUAL_IV);
        else
            memmove(gcm->iv, iv, iv_bytes);
        wipe_message(&gcm->message);
        gcm->iv_bytes = iv_bytes;
        gcm->iv_state = GCM_IV_READY;
        gcm->iv_is_random = false;
    }
    if (key == NULL)
        return 1;
    if (!claes_context_set_key(context, key, key_bytes))
        return 0;
    gcm->routine = claes_stream_routine(&context->stream)->gcm;
    gcm->routine->expand(&gcm->hash_key, &context->stream.key);
    wipe_message(&gcm->message);
    if (gcm->iv_state == GCM_IV_IN_USE)
        gcm->iv_state = GCM_IV_SPENT;
    return 1;
}

bool claes_gcm_draw_iv(struct gcm_context *gcm, size_t offset)
{
    if (!claes_random_bytes(gcm->base.provider, gcm->iv + offset, claes_gcm_iv_bytes(gcm) - offset))
        return false;
    gcm->iv_is_random = true;
    gcm->iv_state = GCM_IV_READY;
    return true;
}

static void next_keystream(struct gcm_context *gcm, uint8_t *block)
{
    const struct claes_stream *stream = &gcm->base.stream;
    stream->run(&stream->key, zeros, block, 1, gcm->message.counter);
    gcm->message.counter = claes_gcm_count(gcm->message.counter, 1);
}

static void hash_lengths(struct gcm_context *gcm, uint64_t first_bytes, uint64_t second_bytes)
{
    const whole_block bits = {htobe64(8 * first_bytes), htobe64(8 * second_bytes)};
    gcm->routine->hash(&gcm->hash_key, gcm->message.hash, (const uint8_t *)&bits, sizeof bits);
}

static void hash_partial_block(struct gcm_context *gcm)
{
    gcm->routine->hash(&gcm->hash_key, gcm->message.hash, gcm->message.unhashed, GCM_BLOCK);
    memset(gcm->message.unhashed, 0, GCM_BLOCK);
}

void claes_gcm_begin(struct gcm_context *gcm)
{
    struct gcm_message *message = &gcm->message;
    size_t iv_bytes = claes_gcm_iv_bytes(gcm);
    if (gcm->base.stream.lease.generation != NULL)
        claes_stream_leave_device(&gcm->base.stream);
    wipe_message(message);
    if (iv_bytes == GCM_USUAL_IV) {
        uint64_t front;
        uint32_t back;
        memcpy(&front, gcm->iv, sizeof front);
        memcpy(&back, gcm->iv + sizeof front, sizeof back);
        message->counter =
            (struct claes_counter){be64toh(front), (uint64_t)be32toh(back) << 32 | 1};
    } else {
        gcm->routine->hash(&gcm->hash_key, message->hash, gcm->iv, iv_bytes);
        hash_lengths(gcm, 0, iv_bytes);
        message->counter = claes_counter_from(message->hash, GCM_BLOCK, GCM_BLOCK);
        memset(message->hash, 0, GCM_BLOCK);
    }
    next_keystream(gcm, message->tag_mask);
    gcm->iv_state = GCM_IV_IN_USE;
    if (gcm->tag_state == GCM_TAG_MADE)
        gcm->tag_state = GCM_TAG_NONE;
}

/* How many of `bytes` belong to a block that the `done` before them have begun. */
static size_t head_of(uint64_t done, size_t bytes)
{
    size_t missing = (size_t)(0 - done) % GCM_BLOCK;
    return missing < bytes ? missing : bytes;
}

bool claes_gcm_add_aad(struct gcm_context *gcm, const uint8_t *aad, size_t bytes)
{
    struct gcm_message *message = &gcm->message;
    if (message->text_bytes > 0 || bytes > MOST_AAD_BYTES - message->aad_bytes)
        return false;
    size_t used = message->aad_bytes % GCM_BLOCK;
    size_t head = head_of(used, bytes);
    size_t tail = (bytes - head) % GCM_BLOCK;
    message->aad_bytes += bytes;
    if (head > 0) {
        memcpy(message->unhashed + used, aad, head);
        if (used + head == GCM_BLOCK)
            hash_partial_block(gcm);
    }
    if (head + tail < bytes)
        gcm->routine->hash(&gcm->hash_key, message->hash, aad + head, bytes - head - tail);
    if (tail > 0)
        store_padded(message->unhashed, aad + bytes - tail, tail);
    return true;
}

static void use_keystream(struct gcm_context *gcm, size_t used, const uint8_t *in, uint8_t *out,
                          size_t bytes)
{
    struct gcm_message *message = &gcm->message;
    bool encrypting = gcm->base.encrypting;
    for (size_t i = 0; i < bytes; i++) {
        uint8_t before = in[i];
        uint8_t after = before ^ message->keystream[used + i];
        out[i] = after;
        message->unhashed[used + i] = encrypting ? after : before;
    }
    gcm->base.stream.host_bytes += bytes;
    if (used + bytes == GCM_BLOCK)
        hash_partial_block(gcm);
}

/* As use_keystream, for the start of a new block. */
static void begin_block(struct gcm_context *gcm, const uint8_t *in, uint8_t *out, size_t bytes)
{
    static const uint8_t ones_then_zeros[2 * GCM_BLOCK] =
        "\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff";
    struct gcm_message *message = &gcm->message;
    whole_block *text = (whole_block *)message->unhashed;
    const whole_block *keystream = (const whole_block *)message->keystream;
    const whole_block *mask = (const whole_block *)(ones_then_zeros + GCM_BLOCK - bytes);
    next_keystream(gcm, message->keystream);
    store_padded(message->unhashed, in, bytes);
    *text ^= *keystream & *mask;
    memcpy(out, text, bytes);
    if (!gcm->base.encrypting)
        *text ^= *keystream & *mask;
    gcm->base.stream.host_bytes += bytes;
}

/* Whole blocks of a large update, as one request, or two where the counter wraps. */
static bool share_out(struct gcm_context *gcm, const uint8_t *in, uint8_t *out, size_t bytes)
{
    struct gcm_message *message = &gcm->message;
    struct claes_stream *stream = &gcm->base.stream;
    for (size_t done = 0; done < bytes;) {
        uint64_t before_wrap = ((uint64_t)(uint32_t)~message->counter.low + 1) * GCM_BLOCK;
        struct claes_error err;
        struct claes_request request = {
            .mode = claes_cipher_mode(stream->cipher, gcm->base.encrypting),
            .hash_key = &gcm->hash_key,
            .counter = message->counter,
            .in = in + done,
            .bytes = bytes - done < before_wrap ? bytes - done : (size_t)before_wrap,
        };
        request.out = out + done;
        bool ran = claes_stream_run(stream, &request, &err) == CLAES_OK;
        if (ran) {
            claes_gcm_carry(&request, message->hash);
            memcpy(message->hash, request.result, GCM_BLOCK);
            message->counter = claes_gcm_count(message->counter, request.bytes / GCM_BLOCK);
            done += request.bytes;
        }
        explicit_bzero(&request, sizeof request);
        if (!ran) {
            gcm->iv_state = GCM_IV_SPENT;
            return claes_raise_error(gcm->base.provider, &err);
        }
    }
    return true;
}

bool claes_gcm_add_text(struct gcm_context *gcm, const uint8_t *in, uint8_t *out, size_t bytes)
{
    struct gcm_message *message = &gcm->message;
    struct claes_stream *stream = &gcm->base.stream;
    if (bytes == 0)
        return true;
    if (bytes > MOST_TEXT_BYTES - message->text_bytes)
        return false;
    if (claes_overruns(in, out, bytes, 0))
        in = memmove(out, in, bytes);
    if (message->text_bytes == 0 && message->aad_bytes % GCM_BLOCK != 0)
        hash_partial_block(gcm);

    size_t used = message->text_bytes % GCM_BLOCK;
    size_t head = head_of(used, bytes);
    size_t tail = (bytes - head) % GCM_BLOCK;
    size_t whole = bytes - head - tail;
    message->text_bytes += bytes;
    if (head > 0)
        use_keystream(gcm, used, in, out, head);
    if (claes_stream_is_large(stream, bytes)) {
        if (!share_out(gcm, in + head, out + head, whole))
            return false;
    } else if (whole > 0) {
        gcm->routine->run[gcm->base.encrypting ? CLAES_OP_ENCRYPT : CLAES_OP_DECRYPT](
            &stream->key, &gcm->hash_key, message->hash, in + head, out + head, whole / GCM_BLOCK,
            message->counter);
        message->counter = claes_gcm_count(message->counter, whole / GCM_BLOCK);
        stream->host_bytes += whole;
    }
    if (tail > 0)
        begin_block(gcm, in + bytes - tail, out + bytes - tail, tail);
    return true;
}

void claes_gcm_make_tag(struct gcm_context *gcm, uint8_t *tag)
{
    struct gcm_message *message = &gcm->message;
    if ((message->text_bytes > 0 ? message->text_bytes : message->aad_bytes) % GCM_BLOCK != 0)
        hash_partial_block(gcm);
    hash_lengths(gcm, message->aad_bytes, message->text_bytes);
    *(whole_block *)tag = *(whole_block *)message->hash ^ *(whole_block *)message->tag_mask;
    wipe_message(message);
    gcm->iv_state = GCM_IV_SPENT;
}

bool claes_gcm_check_tag(struct gcm_context *gcm, const uint8_t *tag, size_t bytes)
{
    uint8_t right[GCM_BLOCK];
    claes_gcm_make_tag(gcm, right);
    bool same = CRYPTO_memcmp(right, tag, bytes) == 0;
    explicit_bzero(right, sizeof right);
    return same;
}
