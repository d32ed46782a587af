#include "provider/usage.h"

#include "engine_core/base/clock.h"
#include "engine_core/base/log.h"
#include "provider/context.h"
#include "provider/usage_table.h"

#include <errno.h>
#include <openssl/crypto.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

static struct claes_usage_table *table;
/* Claimed at the first update, as most processes that load the provider never make one. */
static struct claes_process_usage *_Atomic own_row;
/* Noted at load and at fork: later a sandbox may forbid the call, or a title cover the name. */
static char own_name[sizeof table->processes[0].name];
static pid_t own_id;
static atomic_flag writing_reason = ATOMIC_FLAG_INIT;

static void begin_process(void)
{
    own_id = getpid();
    own_row = NULL;
    atomic_flag_clear(&writing_reason);
}

/* NULL where the file is not a table of this version's. */
static struct claes_usage_table *map_table(int file)
{
    struct stat status;
    if (fstat(file, &status) != 0 || status.st_size != (off_t)sizeof *table)
        return NULL;
    struct claes_usage_table *mapped =
        mmap(NULL, sizeof *mapped, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (mapped == MAP_FAILED)
        return NULL;
    if (memcmp(mapped->magic, CLAES_USAGE_MAGIC, sizeof CLAES_USAGE_MAGIC) == 0)
        return mapped;
    munmap(mapped, sizeof *mapped);
    return NULL;
}

/* Returns -1 and sets errno on failure. */
static int receive_file(int peer)
{
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
    struct msghdr message = {.msg_iov = &(struct iovec){&(char){0}, 1},
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof control};
    int file = -1;
    if (recvmsg(peer, &message, MSG_CMSG_CLOEXEC) < 0)
        return -1;
    const struct cmsghdr *header = CMSG_FIRSTHDR(&message);
    if (header != NULL && header->cmsg_type == SCM_RIGHTS &&
        header->cmsg_len == CMSG_LEN(sizeof file))
        memcpy(&file, CMSG_DATA(header), sizeof file);
    else
        errno = ENOMSG;
    return file;
}

/* Asks the command, which may be stopped, for the table. Returns -1 and sets errno on failure. */
static int request_file(const char *path)
{
    enum { PATIENCE_MS = 5000, STEP_MS = 10 };
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s", path);
    int peer = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (peer < 0)
        return -1;
    int file = -1;
    if (connect(peer, (struct sockaddr *)&address, sizeof address) == 0) {
        double deadline = claes_now() + PATIENCE_MS * 1e-3;
        while ((file = receive_file(peer)) < 0 && errno == EAGAIN && claes_now() < deadline)
            poll(&(struct pollfd){peer, POLLIN, 0}, 1, STEP_MS);
    }
    int cause = errno;
    close(peer);
    errno = cause;
    return file;
}

static void attach(void)
{
    const char *path = secure_getenv(CLAES_USAGE_VARIABLE);
    if (path == NULL)
        return;
    int file = request_file(path);
    if (file < 0) {
        /* The socket goes when the report is printed; daemons run on. */
        if (errno != ENOENT && errno != ECONNRESET)
            claes_log(CLAES_LOG_ERROR, CLAES_LOG_ERROR, "process %d is left out of the report: %s",
                      (int)getpid(), strerror(errno));
        return;
    }
    struct claes_usage_table *mapped = map_table(file);
    close(file);
    if (mapped == NULL || pthread_atfork(NULL, NULL, begin_process) != 0) {
        claes_log(CLAES_LOG_ERROR, CLAES_LOG_ERROR,
                  "process %d is left out of the report: memory is short, or the command is not "
                  "of version " CLAES_VERSION,
                  (int)getpid());
        return;
    }
    snprintf(own_name, sizeof own_name, "%s", program_invocation_short_name);
    begin_process();
    mapped->loaded = 1;
    table = mapped;
}

bool claes_usage_start(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, attach);
    return table != NULL;
}

/* Of threads that arrive together, all but one leave an empty row behind. */
static struct claes_process_usage *process_row(void)
{
    struct claes_process_usage *current = own_row;
    if (current != NULL)
        return current;
    unsigned long long index = table->claimed++;
    struct claes_process_usage *row = &table->processes[CLAES_USAGE_PROCESSES];
    if (index < CLAES_USAGE_PROCESSES) {
        row = &table->processes[index];
        memcpy(row->name, own_name, sizeof row->name);
        row->id = own_id;
    }
    return atomic_compare_exchange_strong(&own_row, &current, row) ? row : current;
}

static void add(atomic_ullong *total, uint64_t amount)
{
    if (amount > 0)
        atomic_fetch_add_explicit(total, amount, memory_order_relaxed);
}

static void raise_to(atomic_ullong *most, unsigned long long value)
{
    unsigned long long seen = *most;
    while (seen < value && !atomic_compare_exchange_weak(most, &seen, value))
        continue;
}

struct call {
    const struct claes_stream *stream;
    uint64_t device_bytes;
    double start;
};

static struct call begin_call(const struct claes_context *context)
{
    return (struct call){&context->stream, claes_stream_device_total(&context->stream),
                         claes_now()};
}

static struct claes_cipher_usage *end_call(struct call call)
{
    double seconds = claes_now() - call.start;
    struct claes_cipher_usage *usage = &process_row()->ciphers[call.stream->cipher->id];
    add(&usage->nanoseconds, (uint64_t)(seconds * 1e9));
    add(&usage->device_bytes, claes_stream_device_total(call.stream) - call.device_bytes);
    return usage;
}

/* The engine counts direct bytes for all its streams, so each caller takes what is new. */
static void note_pins(struct claes_provider *provider)
{
    struct claes_process_usage *row = process_row();
    uint64_t total = claes_engine_counters(provider->engine).direct_bytes;
    uint64_t reported = provider->reported_direct_bytes;
    while (reported < total &&
           !atomic_compare_exchange_weak(&provider->reported_direct_bytes, &reported, total))
        continue;
    add(&row->direct_bytes, reported < total ? total - reported : 0);

    const char *why = claes_engine_why_not_pinned(provider->engine);
    if (why == NULL)
        why = claes_engine_why_no_pins(provider->engine);
    if (!atomic_flag_test_and_set(&writing_reason)) {
        OPENSSL_strlcpy(row->why_not_pinned, why != NULL ? why : "", sizeof row->why_not_pinned);
        atomic_flag_clear(&writing_reason);
    }
}

static int count_update(OSSL_FUNC_cipher_update_fn *update, struct claes_context *context,
                        unsigned char *out, size_t *outl, size_t outsize, const unsigned char *in,
                        size_t inl)
{
    struct call call = begin_call(context);
    if (!update(context, out, outl, outsize, in, inl))
        return 0;
    struct claes_cipher_usage *usage = end_call(call);
    if (context->type->aead && (out == NULL || in == NULL))
        return 1; /* AAD, or the end of a message. */
    raise_to(&usage->largest, inl);
    raise_to(&usage->smallest_complement, ~(unsigned long long)inl);
    add(&usage->bytes, inl);
    if (claes_stream_is_large(&context->stream, inl)) {
        add(&usage->large_bytes, inl);
        note_pins(context->provider);
    }
    add(&usage->calls, 1);
    return 1;
}

int claes_counted_update(void *cctx, unsigned char *out, size_t *outl, size_t outsize,
                         const unsigned char *in, size_t inl)
{
    struct claes_context *context = cctx;
    return count_update(context->type->update, context, out, outl, outsize, in, inl);
}

int claes_counted_cipher(void *cctx, unsigned char *out, size_t *outl, size_t outsize,
                         const unsigned char *in, size_t inl)
{
    struct claes_context *context = cctx;
    return count_update(context->type->cipher, context, out, outl, outsize, in, inl);
}

int claes_counted_final(void *cctx, unsigned char *out, size_t *outl, size_t outsize)
{
    struct claes_context *context = cctx;
    struct call call = begin_call(context);
    if (!context->type->final(context, out, outl, outsize))
        return 0;
    end_call(call);
    return 1;
}
