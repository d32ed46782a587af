/* Pipes, files of every kind, ranges, and a client's own output. */
#include "test/seal/rig.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <unistd.h>

static struct claes_sealer *sealer;
static const struct claes_secret *const secret = &rig_key_256;
static struct sample sample;
static uint8_t *scratch; /* Twice as large as the sealed sample. */

/* A small, non-blocking pipe, with a thread that fills or empties its other end in odd pieces. */
struct pipe {
    int fd, far_fd;
    uint8_t *data;
    size_t bytes;
    bool filling;
    pthread_t thread;
};

static void *tend(void *object)
{
    struct pipe *pipe = object;
    size_t done = 0;
    for (ssize_t moved = 1; moved > 0 || (moved < 0 && errno == EINTR);) {
        size_t piece = pipe->bytes - done < 5003 ? pipe->bytes - done : 5003;
        moved = pipe->filling ? write(pipe->far_fd, pipe->data + done, piece)
                              : read(pipe->far_fd, pipe->data + done, piece);
        done += moved > 0 ? (size_t)moved : 0;
    }
    pipe->bytes = done;
    close(pipe->far_fd);
    return NULL;
}

static void open_pipe(struct pipe *made, bool filling, uint8_t *data, size_t bytes)
{
    int ends[2];
    CHECK(pipe(ends) == 0);
    *made = (struct pipe){
        .fd = ends[!filling], .far_fd = ends[filling], .bytes = bytes, .filling = filling};
    made->data = data;
    CHECK(fcntl(made->fd, F_SETFL, O_NONBLOCK) == 0 && fcntl(made->fd, F_SETPIPE_SZ, 16384) > 0);
    CHECK(pthread_create(&made->thread, NULL, tend, made) == 0);
}

static size_t close_pipe(struct pipe *pipe)
{
    close(pipe->fd);
    CHECK(pthread_join(pipe->thread, NULL) == 0);
    return pipe->bytes;
}

static size_t contents(int fd)
{
    ssize_t bytes = pread(fd, scratch, 2 * sample.sealed_bytes, 0);
    CHECK(bytes >= 0);
    close(fd);
    return (size_t)bytes;
}

static void on_alarm(int number)
{
    (void)number;
}

static void try_pipes(void)
{
    test_note("pipes, with interruptions");
    CHECK(sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_alarm}, NULL) == 0);
    struct itimerval often = {.it_interval.tv_usec = 500, .it_value.tv_usec = 500};
    CHECK(setitimer(ITIMER_REAL, &often, NULL) == 0);
    struct pipe in, out;

    open_pipe(&in, true, sample.plain, sample.plain_bytes);
    open_pipe(&out, false, scratch, 2 * sample.sealed_bytes);
    EXPECT(
        claes_seal_fd(sealer, secret, in.fd, &(struct claes_seal_output){.fd = out.fd}, &rig_error),
        OK);
    close_pipe(&in);
    CHECK_EQUAL(close_pipe(&out), sample.sealed_bytes);
    rig_reseal(&sample, secret, scratch);
    CHECK_BYTES(scratch, sample.sealed, sample.sealed_bytes);

    open_pipe(&in, true, sample.sealed, sample.sealed_bytes);
    open_pipe(&out, false, scratch, 2 * sample.sealed_bytes);
    struct claes_sealed *file;
    EXPECT(claes_sealed_open_fd(sealer, secret, in.fd, &file, &rig_error), SYSTEM);
    CHECK_EQUAL(rig_error.system_error, ESPIPE);
    EXPECT(claes_unseal_fd(sealer, secret, in.fd, NULL, &(struct claes_seal_output){.fd = out.fd},
                           &rig_error),
           OK);
    close_pipe(&in);
    CHECK_EQUAL(close_pipe(&out), sample.plain_bytes);
    CHECK_BYTES(scratch, sample.plain, sample.plain_bytes);
    CHECK(setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_sec = 0}, NULL) == 0);
}

/* The output has five bytes already, and the call begins at `start`. */
static void try_position(int flags, off_t position, size_t start)
{
    test_note("flags %#x, position %d", (unsigned)flags, (int)position);
    int in = rig_file(sample.plain, sample.plain_bytes);
    struct claes_seal_output sealed = {.fd = rig_file("12345", 5)}, plain = {.fd = rig_file("", 0)};
    CHECK(lseek(in, 3, SEEK_SET) == 3 && lseek(sealed.fd, position, SEEK_SET) == position &&
          fcntl(sealed.fd, F_SETFL, flags) == 0);
    EXPECT(claes_seal_fd(sealer, secret, in, &sealed, &rig_error), OK);
    CHECK_EQUAL(lseek(in, 0, SEEK_CUR), sample.plain_bytes);
    CHECK_EQUAL(lseek(sealed.fd, 0, SEEK_CUR), start + sample.sealed_bytes - 3);

    CHECK(lseek(sealed.fd, (off_t)start, SEEK_SET) >= 0);
    EXPECT(claes_unseal_fd(sealer, secret, sealed.fd, NULL, &plain, &rig_error), OK);
    CHECK_EQUAL(contents(plain.fd), sample.plain_bytes - 3);
    CHECK_BYTES(scratch, sample.plain + 3, sample.plain_bytes - 3);
    contents(sealed.fd);
    CHECK_BYTES(scratch, "12345", start);
    close(in);
}

/* Files whose size is not that of their contents. */
static void try_made_up_size(const char *path)
{
    test_note("%s", path);
    uint8_t want[4096], got[4096];
    int in = open(path, O_RDONLY);
    ssize_t bytes = pread(in, want, sizeof want, 0);
    CHECK(bytes > 0);
    struct claes_seal_output out = {.fd = rig_file(NULL, 0)};
    EXPECT(claes_seal_fd(sealer, secret, in, &out, &rig_error), OK);
    size_t sealed_bytes = contents(out.fd), got_bytes;
    EXPECT(claes_unseal_memory(sealer, secret, scratch, sealed_bytes, got, sizeof got, &got_bytes,
                               &rig_error),
           OK);
    CHECK_EQUAL(got_bytes, bytes);
    CHECK_BYTES(got, want, got_bytes);
    close(in);
}

/* On the first `kept` bytes of the sample, from a file and from a pipe. */
static void try_range(size_t kept, uint64_t offset, uint64_t bytes, enum claes_seal_status status)
{
    for (int piped = 0; piped <= 1; piped++) {
        test_note("range %zu:%zu of %zu bytes, piped %d", (size_t)offset, (size_t)bytes, kept,
                  piped);
        struct pipe pipe;
        struct claes_seal_range range = {offset, bytes};
        struct claes_seal_output out = {.fd = rig_file(NULL, 0)};
        if (piped)
            open_pipe(&pipe, true, sample.sealed, kept);
        int in = piped ? pipe.fd : rig_file(sample.sealed, kept);
        rig_expect(__FILE__, __LINE__,
                   claes_unseal_fd(sealer, secret, in, &range, &out, &rig_error), status);
        size_t written = contents(out.fd);
        CHECK(status == CLAES_SEAL_OK ? written == bytes : piped || written == 0);
        if (written != 0)
            CHECK_BYTES(scratch, sample.plain + offset, written);
        if (piped)
            close_pipe(&pipe);
        else
            close(in);
    }
}

static void try_ranges(size_t batch)
{
    size_t size = sample.plain_bytes, whole = sample.sealed_bytes, cut = HEADER + 3 * SEALED_CHUNK;
    const size_t good[][2] = {
        {0, 0},        {0, 1},    {CHUNK - 1, 2}, {CHUNK, CHUNK}, {CHUNK + 5, batch},
        {size - 1, 1}, {size, 0}, {0, size}};
    for (size_t i = 0; i < COUNT(good); i++)
        try_range(whole, good[i][0], good[i][1], CLAES_SEAL_OK);
    const uint64_t past[][2] = {{size - 1, 2},     {size, 1},       {size + 1, 0},  {2 * size, 1},
                                {size + CHUNK, 0}, {1, UINT64_MAX}, {UINT64_MAX, 2}};
    for (size_t i = 0; i < COUNT(past); i++)
        try_range(whole, past[i][0], past[i][1], CLAES_SEAL_RANGE);

    try_range(cut, 7, 3 * CHUNK - 7, CLAES_SEAL_OK);
    try_range(cut + 99, 7, 3 * CHUNK - 7, CLAES_SEAL_OK);
    for (size_t offset = 3 * CHUNK; offset <= 5 * CHUNK; offset += 2 * CHUNK) {
        try_range(cut, offset, 1, CLAES_SEAL_CUT);
        CHECK_EQUAL(rig_error.offset, cut);
        try_range(cut + 99, offset, 1, CLAES_SEAL_DAMAGED);
        CHECK_EQUAL(rig_error.offset, cut);
    }
    sample.sealed[HEADER] ^= 1;
    try_range(whole, CHUNK, 9, CLAES_SEAL_OK);
    try_range(whole, CHUNK - 1, 9, CLAES_SEAL_DAMAGED);
    sample.sealed[HEADER] ^= 1;
}

static void try_range_of_small_file(void)
{
    test_note("a range past the end of a small file");
    struct sample small = rig_sample(secret, 100);
    int in = rig_file(small.sealed, small.sealed_bytes);
    struct claes_seal_output out = {.fd = rig_file(NULL, 0)};
    EXPECT(
        claes_unseal_fd(sealer, secret, in, &(struct claes_seal_range){90, 11}, &out, &rig_error),
        RANGE);
    CHECK_EQUAL(contents(out.fd), 0);
    close(in);
    rig_free(&small);
}

static bool cancel(void *object, uint64_t bytes)
{
    (void)object, (void)bytes;
    return false;
}

/* A file of holes, with the last two chunks that the format allows. */
static void try_largest_file(void)
{
    test_note("the largest file");
    const uint64_t last = (UINT64_C(1) << 38) - 1;
    const size_t text_bytes = 2 * CHUNK - 1, tail_bytes = 2 * SEALED_CHUNK - 1;
    const off_t end = (off_t)(HEADER + (last + 1) * SEALED_CHUNK);
    int fd = rig_file(sample.sealed, HEADER);
    rig_seal_chunk(secret, sample.sealed, last - 1, sample.plain, CHUNK, scratch);
    rig_seal_chunk(secret, sample.sealed, last, sample.plain + CHUNK, CHUNK - 1,
                   scratch + SEALED_CHUNK);
    CHECK_EQUAL(pwrite(fd, scratch, tail_bytes, end - 1 - (off_t)tail_bytes), tail_bytes);

    struct claes_sealed *file;
    struct claes_seal_range tail = {(last - 1) * CHUNK, text_bytes};
    EXPECT(claes_sealed_open_fd(sealer, secret, fd, &file, &rig_error), OK);
    CHECK_EQUAL(claes_sealed_size(file), tail.offset + tail.bytes);
    EXPECT(claes_sealed_read(file, tail, scratch, &rig_error), OK);
    CHECK_BYTES(scratch, sample.plain, text_bytes);
    claes_sealed_close(file);

    struct claes_seal_output out = {.fd = rig_file(NULL, 0), .progress = cancel};
    CHECK(ftruncate(fd, end + 16) == 0);
    EXPECT(claes_sealed_open_fd(sealer, secret, fd, &file, &rig_error), LIMIT);
    CHECK(ftruncate(fd, (off_t)((last + 1) * CHUNK)) == 0);
    EXPECT(claes_seal_fd(sealer, secret, fd, &out, &rig_error), LIMIT);
    close(out.fd);
    close(fd);
}

struct client {
    uint8_t *room;
    uint64_t next, reported;
    int shrink_fd, failure;
};

static int take(void *object, size_t buffer, uint64_t place, const struct iovec *parts,
                size_t count)
{
    struct client *client = object;
    CHECK(buffer == 0 && place == client->next);
    for (size_t i = 0; i < count; client->next += parts[i++].iov_len) {
        CHECK(client->room == NULL ||
              (uintptr_t)parts[i].iov_base - (uintptr_t)client->room < CLAES_SEAL_ROOM);
        memcpy(scratch + client->next, parts[i].iov_base, parts[i].iov_len);
    }
    CHECK(client->shrink_fd == 0 || ftruncate(client->shrink_fd, 2 * CHUNK) == 0);
    return client->failure;
}

static bool note_progress(void *object, uint64_t bytes)
{
    struct client *client = object;
    CHECK(bytes >= client->reported && gettid() == getpid());
    client->reported = bytes;
    return true;
}

static void try_client(void)
{
    test_note("a client's output");
    struct client client = {.room = test_alloc(CLAES_SEAL_ROOM)};
    struct claes_seal_output out = {
        .write = take, .object = &client, .room = client.room, .room_bytes = CLAES_SEAL_ROOM - 1};
    struct claes_seal_span all = {.bytes = sample.plain_bytes};
    struct claes_sealed *file;
    int in = rig_file(sample.sealed, sample.sealed_bytes);
    EXPECT(claes_sealed_open_fd(sealer, secret, in, &file, &rig_error), OK);
    EXPECT(claes_sealed_deliver(file, &all, 1, &out, &rig_error), INVALID);
    out.room_bytes++;
    EXPECT(claes_sealed_deliver(file, &all, 1, &out, &rig_error), OK);
    CHECK_EQUAL(client.next, sample.plain_bytes);
    CHECK_BYTES(scratch, sample.plain, sample.plain_bytes);
    CHECK(rig_all_are(client.room, CLAES_SEAL_ROOM, 0));

    client = (struct client){.room = client.room, .failure = EDQUOT};
    EXPECT(claes_sealed_deliver(file, &all, 1, &out, &rig_error), SYSTEM);
    CHECK_EQUAL(rig_error.system_error, EDQUOT);
    claes_sealed_close(file);

    free(client.room);
    client = (struct client){.room = NULL};
    out = (struct claes_seal_output){.write = take, .progress = note_progress, .object = &client};
    EXPECT(claes_unseal_fd(sealer, secret, in, NULL, &out, &rig_error), OK);
    CHECK_EQUAL(client.reported, sample.plain_bytes);

    client = (struct client){.room = NULL};
    out.progress = cancel;
    CHECK(lseek(in, 0, SEEK_SET) == 0);
    EXPECT(claes_seal_fd(sealer, secret, in, &out, &rig_error), CANCELLED);

    /* The header's write comes before any read. */
    client = (struct client){.shrink_fd = in};
    out.progress = NULL;
    EXPECT(claes_seal_fd(sealer, secret, in, &out, &rig_error), SYSTEM);
    SAYS("shrunk");
    close(in);
}

/* At the limit on a file's size, the write of the second batch stops half way. */
static void try_half_a_batch(size_t batch)
{
    test_note("a failed write");
    int in = rig_file(sample.sealed, sample.sealed_bytes);
    struct claes_seal_output out = {.fd = rig_file(NULL, 0)};
    struct rlimit usual, low;
    CHECK(signal(SIGXFSZ, SIG_IGN) != SIG_ERR && getrlimit(RLIMIT_FSIZE, &usual) == 0);
    low = (struct rlimit){.rlim_cur = batch + 99, .rlim_max = usual.rlim_max};
    CHECK(setrlimit(RLIMIT_FSIZE, &low) == 0);
    enum claes_seal_status status = claes_unseal_fd(sealer, secret, in, NULL, &out, &rig_error);
    CHECK(setrlimit(RLIMIT_FSIZE, &usual) == 0);
    EXPECT(status, SYSTEM);
    CHECK_EQUAL(rig_error.system_error, EFBIG);
    CHECK_EQUAL(lseek(out.fd, 0, SEEK_CUR), batch + 99);
    CHECK_EQUAL(contents(out.fd), batch + 99);
    CHECK_BYTES(scratch, sample.plain, batch + 99);
    close(in);
}

static void try_failures(void)
{
    test_note("descriptors that fail");
    int in = rig_file(sample.sealed, sample.sealed_bytes), folder = open("/", O_RDONLY);
    struct claes_seal_output full = {.fd = open("/dev/full", O_WRONLY)}, closed = {.fd = -1};
    EXPECT(claes_unseal_fd(sealer, secret, in, NULL, &full, &rig_error), SYSTEM);
    CHECK_EQUAL(rig_error.system_error, ENOSPC);
    SAYS("cannot write");
    EXPECT(claes_seal_fd(sealer, secret, in, &closed, &rig_error), SYSTEM);
    CHECK_EQUAL(rig_error.system_error, EBADF);
    EXPECT(claes_seal_fd(sealer, secret, folder, &full, &rig_error), SYSTEM);
    CHECK_EQUAL(rig_error.system_error, EISDIR);
    EXPECT(claes_unseal_fd(sealer, secret, full.fd, NULL, &full, &rig_error), SYSTEM);
    SAYS("cannot read");
}

/* Nobody reads or writes the other end. */
static void try_socket_timeouts(void)
{
    test_note("a socket with timeouts");
    const struct timeval brief = {.tv_usec = 1000};
    int ends[2], in = rig_file(sample.plain, sample.plain_bytes);
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0 &&
          setsockopt(ends[0], SOL_SOCKET, SO_SNDBUF, &(int){4096}, sizeof(int)) == 0 &&
          setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &brief, sizeof brief) == 0 &&
          setsockopt(ends[0], SOL_SOCKET, SO_SNDTIMEO, &brief, sizeof brief) == 0);
    struct claes_seal_output out = {.fd = ends[0]};
    EXPECT(claes_unseal_fd(sealer, secret, ends[0], NULL, &out, &rig_error), SYSTEM);
    CHECK_EQUAL(rig_error.system_error, EAGAIN);
    EXPECT(claes_seal_fd(sealer, secret, in, &out, &rig_error), SYSTEM);
    CHECK_EQUAL(rig_error.system_error, EAGAIN);
    close(ends[0]);
    close(ends[1]);
    close(in);
}

static int files[2];

static void use_descriptors(void)
{
    uint8_t key[32];
    size_t key_bytes;
    struct claes_sealed *file;
    EXPECT(claes_read_key("/dev/null", key, &key_bytes, &rig_error), INVALID);
    EXPECT(claes_seal_fd(sealer, secret, files[0], &(struct claes_seal_output){.fd = files[1]},
                         &rig_error),
           OK);
    CHECK(lseek(files[1], 0, SEEK_SET) == 0);
    EXPECT(claes_sealed_open_fd(sealer, secret, files[1], &file, &rig_error), OK);
    claes_sealed_close(file);
}

static void try_cancelled_thread(void)
{
    test_note("a cancelled thread");
    files[0] = rig_file(sample.plain, 9);
    files[1] = rig_file(NULL, 0);
    rig_survive_cancellation(use_descriptors);
    close(files[0]);
    close(files[1]);
}

int main(int argc, char **argv)
{
    CHECK(argc == 2);
    size_t batch = rig_route(argv[1]);
    CHECK(signal(SIGPIPE, SIG_IGN) != SIG_ERR);
    sealer = rig_sealer();
    sample = rig_sample(secret, 2 * MIB + 77);
    scratch = test_alloc(2 * sample.sealed_bytes);

    try_position(0, 5, 5);
    try_position(0, 2, 2);
    try_position(O_APPEND, 0, 5);
    try_position(O_APPEND, 5, 5);
    try_pipes();
    try_made_up_size("/proc/self/cmdline");
    if (access("/sys/devices/system/cpu/possible", R_OK) == 0)
        try_made_up_size("/sys/devices/system/cpu/possible");
    try_ranges(batch);
    try_range_of_small_file();
    try_largest_file();
    try_client();
    try_half_a_batch(batch);
    try_failures();
    try_socket_timeouts();
    try_cancelled_thread();
    rig_finish(sealer);
    rig_free(&sample);
    free(scratch);
    return 0;
}
