/* Each worker owns one buffer and carries a batch through three stages: read, cipher, write. Reads
 * of a file run side by side, since one thread cannot copy out of the page cache as fast as claes
 * encrypts. All else is done in the order of the batches. So
 * one EVP context sees the whole stream in large updates, which claes's provider spreads over the
 * device and the cores. Where one of OpenSSL's ciphers can be split, only the IV is passed on in
 * order, and each batch gets a context of its own. */
#include "tools/enc/pipeline.h"

#include "engine_core/base/util.h"
#include "provider/claes.h"
#include "tools/common/messages.h"
#include "tools/enc/split.h"
#include "tools/io/progress.h"

#include <openssl/provider.h>
#include <pthread.h>
#include <string.h>

#define CLAES_BATCH_BYTES ((size_t)8 << 20)   /* Enough to share among the device and the cores. */
#define OPENSSL_BATCH_BYTES ((size_t)2 << 20) /* For one core, in whose cache it should stay. */
#define LEAST_BATCH_BYTES ((size_t)64 << 10)

/* What workers cost a serial cipher: a time to start, and a share of the cipher's own time. */
#define WORKERS_START_SECONDS 0.001
#define WORKERS_SLOWDOWN 0.2

enum { STAGES = 3, MOST_IN_ORDER = 8, MOST_WORKERS = 16, BATCHES_A_WORKER = 4 };

struct pipeline {
    struct enc_job *job;
    enum enc_split split;
    bool is_claes;
    size_t batch_bytes;
    double started;
    EVP_CIPHER_CTX *context;       /* These three belong to the cipher stage. */
    double cipher_seconds;         /* Spent in `context`. */
    uint8_t iv[EVP_MAX_IV_LENGTH]; /* The next batch's, if the cipher is split. */
    struct io_progress progress;   /* Belongs to the write stage. */
    atomic_bool failed;

    pthread_mutex_t claiming; /* Guards the input and the next two. */
    uint64_t claimed;
    bool ended;

    pthread_mutex_t turns; /* Guards the next two, which count the batches past each stage. */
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
static bool claim(struct pipeline *pipeline, struct io_batch *batch, size_t room, uint64_t *index)
{
    bool claimed = false;

    pthread_mutex_lock(&pipeline->claiming);
    if (!pipeline->ended && !pipeline->failed) {
        claimed = io_input_claim(&pipeline->job->input, batch, room, &pipeline->failed);
        if (!claimed)
            fail(pipeline);
        pipeline->ended = batch->last;
        *index = pipeline->claimed++;
    }
    pthread_mutex_unlock(&pipeline->claiming);
    return claimed;
}

static void explain_bad_end(const struct enc_job *job, size_t last_bytes)
{
    size_t block = (size_t)EVP_CIPHER_get_block_size(job->cipher);
    const char *name = job->input.name;

    if (!job->options->decrypt)
        claes_complain("%s is not a whole number of %zu-byte blocks; leave out -nopad", name,
                       block);
    else if (last_bytes == 0 || last_bytes % block != 0)
        claes_complain(
            "bad decrypt: %s does not end in a whole %zu-byte block. It is cut short, or "
            "was made with another cipher or other flags",
            name, block);
    else
        claes_complain("bad decrypt: the padding of %s is wrong. Check the password or key, and "
                       "that -pbkdf2, -iter, -md and -nopad are as they were for encryption%s",
                       name, enc_password_remark(&job->password));
}

/* Works in place. Padding is on for the last batch only: decryption would otherwise hold a block
 * back from each update, and the next one's output would run ahead of its input. */
static bool cipher(struct pipeline *pipeline, EVP_CIPHER_CTX *context, const struct io_batch *batch,
                   size_t *bytes)
{
    const struct enc_job *job = pipeline->job;
    int body = 0;
    int tail = 0;

    if (!EVP_CIPHER_CTX_set_padding(context, batch->last && !job->options->no_padding) ||
        !EVP_CipherUpdate(context, batch->data, &body, batch->data, (int)batch->bytes)) {
        if (!atomic_exchange(&pipeline->failed, true))
            claes_openssl_error("%s failed", EVP_CIPHER_get0_name(job->cipher));
        return false;
    }
    if (batch->last && !EVP_CipherFinal_ex(context, batch->data + body, &tail)) {
        if (!atomic_exchange(&pipeline->failed, true))
            explain_bad_end(job, batch->bytes);
        return false;
    }
    *bytes = (size_t)body + (size_t)tail;
    return true;
}

static EVP_CIPHER_CTX *start_cipher(struct pipeline *pipeline, const uint8_t *iv)
{
    const struct enc_job *job = pipeline->job;
    EVP_CIPHER_CTX *context = EVP_CIPHER_CTX_new();

    if (context != NULL &&
        EVP_CipherInit_ex2(context, job->cipher, job->keys.key, iv, !job->options->decrypt, NULL))
        return context;
    if (!atomic_exchange(&pipeline->failed, true))
        claes_openssl_error("cannot start %s", EVP_CIPHER_get0_name(job->cipher));
    EVP_CIPHER_CTX_free(context);
    return NULL;
}

/* These two are called in the batch's turn, and pass it on as soon as they can. */
static bool cipher_in_order(struct pipeline *pipeline, const struct io_batch *batch, size_t *bytes)
{
    double started = claes_now();

    if (!cipher(pipeline, pipeline->context, batch, bytes))
        return false;
    pipeline->cipher_seconds += claes_now() - started;
    pass_turn(pipeline, &pipeline->ciphered);
    return true;
}

static bool cipher_apart(struct pipeline *pipeline, const struct io_batch *batch, size_t *bytes)
{
    uint8_t iv[sizeof pipeline->iv];

    memcpy(iv, pipeline->iv, sizeof iv);
    if (!batch->last)
        enc_split_advance(pipeline->split, pipeline->iv,
                          (size_t)EVP_CIPHER_get_iv_length(pipeline->job->cipher), batch);
    pass_turn(pipeline, &pipeline->ciphered);

    EVP_CIPHER_CTX *context = start_cipher(pipeline, iv);
    bool ok = context != NULL && cipher(pipeline, context, batch, bytes);
    EVP_CIPHER_CTX_free(context);
    OPENSSL_cleanse(iv, sizeof iv);
    return ok;
}

static bool carry(struct pipeline *pipeline, const struct io_batch *batch, uint64_t index)
{
    struct enc_job *job = pipeline->job;
    size_t bytes = 0;

    if (!io_input_fetch(&job->input, batch, &pipeline->failed))
        return false;

    if (!await_turn(pipeline, &pipeline->ciphered, index) ||
        !(pipeline->split == ENC_SPLIT_NEVER ? cipher_in_order : cipher_apart)(pipeline, batch,
                                                                               &bytes))
        return false;

    if (!await_turn(pipeline, &pipeline->written, index) || !enc_job_write(job, batch->data, bytes))
        return false;
    io_progress_add(&pipeline->progress, batch->bytes);
    pass_turn(pipeline, &pipeline->written);
    return true;
}

/* Carries batches of `room` bytes until the input ends, or `is_enough` says so after one of them.
 * Without a buffer it leaves them to the others. */
static void carry_batches(struct pipeline *pipeline, size_t room,
                          bool (*is_enough)(const struct pipeline *pipeline))
{
    struct io_batch batch = {.data = claes_alloc(EVP_CIPHER_get0_provider(pipeline->job->cipher),
                                                 room + EVP_MAX_BLOCK_LENGTH)};
    uint64_t index = 0;

    while (batch.data != NULL && claim(pipeline, &batch, room, &index)) {
        if (!carry(pipeline, &batch, index))
            fail(pipeline);
        if (is_enough != NULL && is_enough(pipeline))
            break;
    }
    claes_free(batch.data);
}

static void *work(void *argument)
{
    struct pipeline *pipeline = argument;

    carry_batches(pipeline, pipeline->batch_bytes, NULL);
    return NULL;
}

static bool is_serial(const struct pipeline *pipeline)
{
    return pipeline->split == ENC_SPLIT_NEVER && !pipeline->is_claes;
}

/* For a serial cipher, workers can only hide the reading and writing, and they slow the cipher by
 * moving it from core to core. */
static bool workers_would_pay(const struct pipeline *pipeline)
{
    double hidden = claes_now() - pipeline->started - pipeline->cipher_seconds;

    return !is_serial(pipeline) ||
           hidden > WORKERS_START_SECONDS + WORKERS_SLOWDOWN * pipeline->cipher_seconds;
}

/* Here and below, `bytes` is 0 for a stream, whose reads cannot run side by side. */
static size_t most_workers(const struct pipeline *pipeline, uint64_t bytes)
{
    return pipeline->split != ENC_SPLIT_NEVER ? MOST_WORKERS : bytes != 0 ? MOST_IN_ORDER : STAGES;
}

static size_t choose_batch_bytes(const struct pipeline *pipeline, uint64_t bytes)
{
    size_t batch = pipeline->is_claes ? CLAES_BATCH_BYTES : OPENSSL_BATCH_BYTES;
    size_t asked = (size_t)pipeline->job->options->buffer_bytes;

    /* A small file gets small buffers, which are used again: new pages cost more than AES does. */
    uint64_t share =
        bytes / (BATCHES_A_WORKER * (pipeline->is_claes ? 1 : most_workers(pipeline, bytes)));
    if (bytes != 0 && share < batch)
        batch = (size_t)share;
    if (asked != 0 && asked < batch)
        batch = asked;
    return batch < LEAST_BATCH_BYTES ? LEAST_BATCH_BYTES : batch - batch % LEAST_BATCH_BYTES;
}

static void run_workers(struct pipeline *pipeline, uint64_t bytes, unsigned cores)
{
    size_t workers = claes_clamp(cores, STAGES, most_workers(pipeline, bytes));
    pthread_t threads[MOST_WORKERS];
    unsigned started = 0;

    if (bytes != 0 && bytes / pipeline->batch_bytes < workers)
        workers = (size_t)(bytes / pipeline->batch_bytes + 1);
    while (started + 1 < workers && pthread_create(&threads[started], NULL, work, pipeline) == 0)
        started++;
    work(pipeline);
    while (started > 0)
        pthread_join(threads[--started], NULL);
}

bool enc_pipeline_run(struct enc_job *job, unsigned cores)
{
    const OSSL_PROVIDER *provider = EVP_CIPHER_get0_provider(job->cipher);
    struct pipeline pipeline = {
        .job = job,
        .split = enc_split_of(job->cipher, job->options->decrypt),
        .is_claes = strcmp(OSSL_PROVIDER_get0_name(provider), "claes") == 0,
        .claiming = PTHREAD_MUTEX_INITIALIZER,
        .turns = PTHREAD_MUTEX_INITIALIZER,
        .turn_passed = PTHREAD_COND_INITIALIZER,
    };
    uint64_t bytes = io_input_remaining(&job->input);

    pipeline.batch_bytes = choose_batch_bytes(&pipeline, bytes);
    if (job->options->verbose)
        fprintf(stderr, "bufsize=%zu\n", pipeline.batch_bytes);
    if (pipeline.split == ENC_SPLIT_NEVER &&
        (pipeline.context = start_cipher(&pipeline, job->keys.iv)) == NULL)
        return false;
    memcpy(pipeline.iv, job->keys.iv, sizeof pipeline.iv);
    io_progress_start(&pipeline.progress, bytes, job->input.fd,
                      claes_target_facts(job->output.target).fd);

    /* These start on one thread with a small buffer. Most streams are short, and end there too. */
    pipeline.started = claes_now();
    if (bytes <= LEAST_BATCH_BYTES || is_serial(&pipeline))
        carry_batches(&pipeline, LEAST_BATCH_BYTES, workers_would_pay);
    if (!pipeline.ended && !pipeline.failed)
        run_workers(&pipeline, bytes, cores);
    EVP_CIPHER_CTX_free(pipeline.context);
    OPENSSL_cleanse(pipeline.iv, sizeof pipeline.iv);

    if (pipeline.failed)
        return false;
    if (!pipeline.ended)
        claes_complain("out of memory");
    io_progress_finish(&pipeline.progress);
    return pipeline.ended;
}
