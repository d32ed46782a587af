/* Each worker owns one buffer and carries a chunk through three stages: read, cipher, write. Reads
 * of a file run side by side, since one thread cannot copy out of the page cache as fast as claes
 * encrypts, and so do writes to a file in memory. All else is done in the order of the chunks. So
 * one EVP context sees the whole stream in large updates, which the provider spreads over the
 * device and the cores. */
#include "tools/enc/pipeline.h"

#include "provider/claes.h"
#include "tools/common/messages.h"
#include "tools/enc/progress.h"

#include <openssl/evp.h>
#include <pthread.h>

#define CHUNK_BYTES ((size_t)8 << 20)
#define LEAST_CHUNK_BYTES ((size_t)64 << 10)

enum { STAGES = 3, MOST_WORKERS = 8 };

struct pipeline {
    const struct enc_options *options;
    EVP_CIPHER_CTX *context;
    struct enc_input *input;
    struct enc_output *output;
    size_t chunk_bytes;
    struct enc_progress progress; /* Belongs to the write stage. */
    atomic_bool failed;

    pthread_mutex_t claiming; /* Guards the input and the next two. */
    uint64_t claimed;
    bool ended;

    pthread_mutex_t turns; /* Guards the next two, which count the chunks past each stage. */
    uint64_t ciphered, written;
    pthread_cond_t turn_passed;
};

static bool await_turn(struct pipeline *pipeline, const uint64_t *stage, uint64_t index)
{
    pthread_mutex_lock(&pipeline->turns);
    while (*stage != index && !pipeline->failed)
        pthread_cond_wait(&pipeline->turn_passed, &pipeline->turns);
    pthread_mutex_unlock(&pipeline->turns);
    return !pipeline->failed;
}

static void pass_turn(struct pipeline *pipeline, uint64_t *stage)
{
    pthread_mutex_lock(&pipeline->turns);
    ++*stage;
    pthread_mutex_unlock(&pipeline->turns);
    pthread_cond_broadcast(&pipeline->turn_passed);
}

static void fail(struct pipeline *pipeline)
{
    pthread_mutex_lock(&pipeline->turns);
    pipeline->failed = true;
    pthread_mutex_unlock(&pipeline->turns);
    pthread_cond_broadcast(&pipeline->turn_passed);
}

/* Gives false when there is no more to do. */
static bool claim(struct pipeline *pipeline, struct enc_chunk *chunk, uint64_t *index)
{
    bool claimed = false;

    pthread_mutex_lock(&pipeline->claiming);
    if (!pipeline->ended && !pipeline->failed) {
        claimed = enc_input_claim(pipeline->input, chunk, pipeline->chunk_bytes, &pipeline->failed);
        if (!claimed)
            fail(pipeline);
        pipeline->ended = chunk->last;
        *index = pipeline->claimed++;
    }
    pthread_mutex_unlock(&pipeline->claiming);
    return claimed;
}

static void explain_bad_end(const struct pipeline *pipeline, size_t last_bytes)
{
    size_t block = pipeline->options->cipher->algorithm->block_bytes;
    const char *name = pipeline->input->name;

    if (!pipeline->options->decrypt)
        claes_complain("%s is not a whole number of %zu-byte blocks; leave out -nopad", name,
                       block);
    else if (last_bytes == 0 || last_bytes % block != 0)
        claes_complain(
            "bad decrypt: %s does not end in a whole %zu-byte block. It is cut short, or "
            "was made with another cipher or other flags",
            name, block);
    else
        claes_complain("bad decrypt: the padding of %s is wrong. Check the password or key, and "
                       "that -pbkdf2, -iter, -md and -nopad are as they were for encryption",
                       name);
}

/* Works in place. Padding is on for the last chunk only: decryption would otherwise hold a block
 * back from each update, and the next one's output would run ahead of its input. */
static bool cipher(const struct pipeline *pipeline, const struct enc_chunk *chunk, size_t *bytes)
{
    EVP_CIPHER_CTX *context = pipeline->context;
    int body = 0;
    int tail = 0;

    if (!EVP_CIPHER_CTX_set_padding(context, chunk->last && !pipeline->options->no_padding) ||
        !EVP_CipherUpdate(context, chunk->data, &body, chunk->data, (int)chunk->bytes)) {
        claes_openssl_error("%s failed", pipeline->options->cipher->name);
        return false;
    }
    if (chunk->last && !EVP_CipherFinal_ex(context, chunk->data + body, &tail)) {
        explain_bad_end(pipeline, chunk->bytes);
        return false;
    }
    *bytes = (size_t)body + (size_t)tail;
    return true;
}

static bool carry(struct pipeline *pipeline, const struct enc_chunk *chunk, uint64_t index)
{
    size_t bytes = 0;
    off_t unwritten_at = -1;

    if (!enc_input_fetch(pipeline->input, chunk, &pipeline->failed))
        return false;

    if (!await_turn(pipeline, &pipeline->ciphered, index) || !cipher(pipeline, chunk, &bytes))
        return false;
    pass_turn(pipeline, &pipeline->ciphered);

    if (!await_turn(pipeline, &pipeline->written, index) ||
        !enc_output_claim(pipeline->output, chunk->data, bytes, &unwritten_at))
        return false;
    enc_progress_add(&pipeline->progress, chunk->bytes);
    pass_turn(pipeline, &pipeline->written);
    return enc_output_fill(pipeline->output, chunk->data, bytes, unwritten_at);
}

/* A worker that gets no buffer leaves the chunks to the others. */
static void *work(void *argument)
{
    struct pipeline *pipeline = argument;
    const EVP_CIPHER *implementation = EVP_CIPHER_CTX_get0_cipher(pipeline->context);
    struct enc_chunk chunk = {.data = claes_alloc(EVP_CIPHER_get0_provider(implementation),
                                                  pipeline->chunk_bytes + CLAES_MAX_BLOCK)};
    uint64_t index = 0;

    while (chunk.data != NULL && claim(pipeline, &chunk, &index)) {
        if (!carry(pipeline, &chunk, index))
            fail(pipeline);
    }
    claes_free(chunk.data);
    return NULL;
}

/* `bytes` is 0 for a stream, whose reads cannot run side by side. */
static unsigned count_workers(uint64_t bytes, unsigned cores)
{
    uint64_t chunks = bytes / CHUNK_BYTES + 1;
    unsigned workers = cores < MOST_WORKERS ? cores : MOST_WORKERS;

    if (bytes == 0 || workers < STAGES)
        workers = STAGES;
    return bytes != 0 && chunks < workers ? (unsigned)chunks : workers;
}

bool enc_pipeline_run(const struct enc_options *options, EVP_CIPHER_CTX *context,
                      struct enc_input *input, struct enc_output *output, unsigned cores)
{
    struct pipeline pipeline = {
        .options = options,
        .context = context,
        .input = input,
        .output = output,
        .chunk_bytes = CHUNK_BYTES,
        .claiming = PTHREAD_MUTEX_INITIALIZER,
        .turns = PTHREAD_MUTEX_INITIALIZER,
        .turn_passed = PTHREAD_COND_INITIALIZER,
    };
    uint64_t bytes = enc_input_remaining(input);
    unsigned workers = count_workers(bytes, cores);
    pthread_t threads[MOST_WORKERS];
    unsigned started = 0;

    if (bytes != 0 && bytes < CHUNK_BYTES) /* Spares a small file the wiping of a large buffer. */
        pipeline.chunk_bytes = (size_t)(bytes / LEAST_CHUNK_BYTES + 1) * LEAST_CHUNK_BYTES;
    enc_progress_start(&pipeline.progress, bytes, input->fd, output->fd);

    while (started + 1 < workers && pthread_create(&threads[started], NULL, work, &pipeline) == 0)
        started++;
    work(&pipeline);
    while (started > 0)
        pthread_join(threads[--started], NULL);

    if (pipeline.failed)
        return false;
    if (!pipeline.ended)
        claes_complain("out of memory");
    enc_progress_finish(&pipeline.progress);
    return pipeline.ended;
}
