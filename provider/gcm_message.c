#include "provider/gcm_message.h"

#include "provider/default_provider.h"

#include <string.h>

static void wipe_late(struct gcm_context *gcm)
{
    gcm->late = (struct gcm_late){0};
    gcm->has_late = false;
}

void claes_gcm_drop_leftovers(struct gcm_context *gcm)
{
    if (gcm->base.stream.lease.generation != NULL)
        claes_stream_leave_device(&gcm->base.stream);
    wipe_late(gcm);
}

static inline void take_iv(struct gcm_context *gcm, size_t iv_bytes)
{
    wipe_message(&gcm->message);
    gcm->iv_bytes = iv_bytes;
    gcm->iv_state = GCM_IV_READY;
    gcm->iv_is_random = false;
}

static __attribute__((noinline)) int init_any(struct gcm_context *gcm, const uint8_t *key,
                                              size_t key_bytes, const uint8_t *iv, size_t iv_bytes)
{
    struct claes_context *context = &gcm->base;
    if (iv != NULL) {
        if (iv_bytes == 0 || iv_bytes > GCM_LONGEST_IV)
            return claes_raise(context->provider, CLAES_R_IV_LENGTH, NULL);
        claes_gcm_drop_leftovers(gcm);
        memmove(gcm->iv, iv, iv_bytes); /* The program may pass a pointer that it was given. */
        take_iv(gcm, iv_bytes);
    }
    if (key == NULL)
        return 1;
    if (!claes_context_set_key(context, key, key_bytes))
        return 0;
    gcm->routine = claes_stream_routine(&context->stream)->gcm;
    gcm->routine->expand(&gcm->hash_key, &context->stream.key);
    wipe_message(&gcm->message);
    wipe_late(gcm);
    if (gcm->iv_state == GCM_IV_IN_USE)
        gcm->iv_state = GCM_IV_SPENT;
    return 1;
}

int claes_gcm_init(struct claes_context *context, const uint8_t *key, size_t key_bytes,
                   const uint8_t *iv, size_t iv_bytes)
{
    struct gcm_context *gcm = (struct gcm_context *)context;
    if (key != NULL || iv == NULL || iv_bytes != GCM_USUAL_IV || claes_gcm_has_leftovers(gcm))
        return init_any(gcm, key, key_bytes, iv, iv_bytes);
    const struct usual_iv *given = (const struct usual_iv *)iv;
    *(struct usual_iv *)gcm->iv = (struct usual_iv){given->front, given->back};
    take_iv(gcm, iv_bytes);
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

void claes_gcm_hash_iv(struct gcm_context *gcm)
{
    struct gcm_message *message = &gcm->message;
    const whole_block lengths = {0, htobe64(8 * gcm->iv_bytes)};
    gcm->routine->hash(&gcm->hash_key, message->state.hash, gcm->iv, gcm->iv_bytes);
    gcm->routine->hash(&gcm->hash_key, message->state.hash, (const uint8_t *)&lengths, GCM_BLOCK);
    message->state.counter =
        claes_gcm_count(claes_counter_from(message->state.hash, GCM_BLOCK, GCM_BLOCK), 1);
    memset(message->state.hash, 0, GCM_BLOCK);
}

/* How many of `bytes` belong to a block that the `done` before them have begun. */
static size_t head_of(uint64_t done, size_t bytes)
{
    size_t missing = (size_t)(0 - done) % GCM_BLOCK;
    return missing < bytes ? missing : bytes;
}

void claes_gcm_hash_late(struct gcm_context *gcm)
{
    static const uint8_t zeros[GCM_BLOCK];
    gcm->routine->hash(&gcm->hash_key, gcm->late.bytes, zeros, GCM_BLOCK);
    *(whole_block *)gcm->message.state.hash ^= *(whole_block *)gcm->late.bytes;
    wipe_late(gcm);
}

bool claes_gcm_add_aad(struct gcm_context *gcm, const uint8_t *aad, size_t bytes)
{
    struct gcm_message *message = &gcm->message;
    if (message->text_bytes > 0 || bytes > MOST_AAD_BYTES - message->aad_bytes)
        return false;
    size_t used = message->aad_bytes % GCM_BLOCK;
    size_t head = head_of(used, bytes);
    if (head > 0) {
        memcpy(gcm->late.bytes + used, aad, head);
        gcm->has_late = true;
        message->aad_bytes += head;
        if (used + head == GCM_BLOCK)
            claes_gcm_hash_late(gcm);
    }
    if (head < bytes)
        claes_gcm_run_aad(gcm, aad + head, bytes - head);
    return true;
}

/* Text within a block that an earlier update began. */
static void continue_text(struct gcm_context *gcm, const uint8_t *in, uint8_t *out, size_t bytes)
{
    struct claes_stream *stream = &gcm->base.stream;
    struct claes_counter *counter = &gcm->message.state.counter;
    struct gcm_late *late = &gcm->late;
    size_t used = gcm->message.text_bytes % GCM_BLOCK;
    bool encrypting = gcm->base.encrypting;
    if (!gcm->has_late)
        stream->run(&stream->key, late->keystream, late->keystream, 1, *counter);
    gcm->has_late = true;
    for (size_t i = 0; i < bytes; i++) {
        uint8_t before = in[i];
        uint8_t after = before ^ late->keystream[used + i];
        out[i] = after;
        late->bytes[used + i] = encrypting ? after : before;
    }
    gcm->message.text_bytes += bytes;
    stream->host_bytes += bytes;
    if (used + bytes == GCM_BLOCK) {
        *(whole_block *)counter = (whole_block){counter->high, claes_gcm_count(*counter, 1).low};
        claes_gcm_hash_late(gcm);
    }
}

/* Whole blocks of a large update, as one request, or two where the counter wraps. */
static bool share_out(struct gcm_context *gcm, const uint8_t *in, uint8_t *out, size_t bytes)
{
    struct gcm_message *message = &gcm->message;
    struct claes_stream *stream = &gcm->base.stream;
    for (size_t done = 0; done < bytes;) {
        uint64_t before_wrap = ((uint64_t)(uint32_t)~message->state.counter.low + 1) * GCM_BLOCK;
        struct claes_error err;
        struct claes_request request = {
            .mode = claes_cipher_mode(stream->cipher, gcm->base.encrypting),
            .hash_key = &gcm->hash_key,
            .counter = message->state.counter,
            .in = in + done,
            .bytes = bytes - done < before_wrap ? bytes - done : (size_t)before_wrap,
        };
        request.out = out + done;
        bool ran = claes_stream_run(stream, &request, &err) == CLAES_OK;
        if (ran) {
            claes_gcm_carry(&request, message->state.hash);
            memcpy(message->state.hash, request.result, GCM_BLOCK);
            message->state.counter =
                claes_gcm_count(message->state.counter, request.bytes / GCM_BLOCK);
            message->text_bytes += request.bytes;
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
    if (bytes > MOST_TEXT_BYTES - gcm->message.text_bytes)
        return false;
    size_t done = head_of(gcm->message.text_bytes, bytes);
    if (claes_overruns(in, out, bytes, 0))
        in = memmove(out, in, bytes);
    if (gcm->message.text_bytes == 0 && gcm->has_late)
        claes_gcm_hash_late(gcm);
    if (done > 0)
        continue_text(gcm, in, out, done);
    if (claes_stream_is_large(&gcm->base.stream, bytes)) {
        size_t whole = (bytes - done) / GCM_BLOCK * GCM_BLOCK;
        if (!share_out(gcm, in + done, out + done, whole))
            return false;
        done += whole;
    }
    if (done < bytes)
        claes_gcm_run_text(gcm, in + done, out + done, bytes - done);
    return true;
}
