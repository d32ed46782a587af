/* Sealed files on a device that fails, hangs, is small, or shares memory by descriptors. */
#include "engine_core/device/opencl/inside.h"
#include "engine_core/settings.h"
#include "seal/reader.h"
#include "seal/sealer.h"
#include "test/safety/harness/harness.h"
#include "test/safety/layer/layer.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

/* Two batches and a part of a third, on one thread. */
enum {
    CHUNK_TEXT = 16384,
    BATCH = 4 * CHUNK_TEXT,
    BYTES = 2 * BATCH + 5001,
    HEADER = 56,
    JUNK = 0xee
};

static const struct claes_secret secret = {.key = "sixteen byte key", .key_bytes = 16};
static const struct claes_seal_span whole = {.bytes = BYTES};
static uint8_t plain[BYTES], sealed[BYTES + KIB], got[BYTES + KIB];
static size_t sealed_bytes;
static struct claes_seal_error error;

static cl_command_queue queue;
static void *buffer;

#define EXPECT(call, status)                                                                       \
    do {                                                                                           \
        enum claes_seal_status result = (call);                                                    \
        if (result != (status))                                                                    \
            FAIL("%s gave %d: %s", #call, result, result != CLAES_SEAL_OK ? error.text : "");      \
    } while (0)

static void set(const char *variable, const char *value)
{
    CHECK(setenv(variable, value, 1) == 0);
}

static struct claes_sealer *new_sealer(const char *route)
{
    struct claes_sealer *sealer;
    set("CLAES_ROUTE", route);
    EXPECT(claes_sealer_new(&sealer, &error), CLAES_SEAL_OK);
    return sealer;
}

static void make_file(void)
{
    set("CLAES_DEVICE", test_device());
    set("CLAES_CHUNK_SIZE", "64K");
    set("CLAES_THREADS", "1");
    struct claes_sealer *sealer = new_sealer("host");
    test_random_fill(&(struct test_random){14}, plain, BYTES);
    EXPECT(claes_seal_memory(sealer, &secret, plain, BYTES, sealed, sizeof sealed, &sealed_bytes,
                             &error),
           CLAES_SEAL_OK);
    claes_sealer_free(sealer);
    set("CLAES_ROUTE", "auto");
}

/* The caller's side. */
static void make_buffer(void)
{
    static struct claes_settings settings;
    static struct claes_cl_context *context;
    struct claes_error err;
    make_file();
    CHECK(claes_settings_load(&settings, (const char *const[CLAES_SETTINGS]){NULL}, &err) ==
          CLAES_OK);
    CHECK(claes_cl_open(&settings, &context, &err) == CLAES_OK);
    queue = claes_cl.clCreateCommandQueue(context->handle, context->info.handle, 0, NULL);
    buffer = claes_cl.clCreateBuffer(context->handle, CL_MEM_READ_WRITE, BYTES, NULL, NULL);
    CHECK(queue != NULL && buffer != NULL);
    expect_layer();
}

struct reader {
    struct claes_sealer *sealer;
    struct claes_sealed *file;
};

static struct reader open_with(struct claes_sealer *sealer)
{
    struct reader reader = {.sealer = sealer};
    EXPECT(claes_sealed_open_memory(sealer, &secret, sealed, sealed_bytes, &reader.file, &error),
           CLAES_SEAL_OK);
    return reader;
}

static void close_reader(struct reader reader)
{
    claes_sealed_close(reader.file);
    claes_sealer_free(reader.sealer);
}

static enum claes_seal_status load(struct reader reader, struct claes_seal_span span)
{
    return claes_sealed_to_opencl(reader.file, &span, 1, &buffer, 1, &error);
}

static const uint8_t *buffer_now(void)
{
    CHECK(claes_cl.clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, BYTES, got, 0, NULL, NULL) ==
          CL_SUCCESS);
    return got;
}

static bool all_are(const uint8_t *bytes, size_t size, uint8_t value)
{
    return bytes[0] == value && memcmp(bytes, bytes + 1, size - 1) == 0;
}

/* Its device has started, and has filled the buffer once. */
static struct reader warm_reader(void)
{
    struct claes_sealer *sealer;
    EXPECT(claes_sealer_new_for_queue(queue, &sealer, &error), CLAES_SEAL_OK);
    struct reader reader = open_with(sealer);
    EXPECT(load(reader, whole), CLAES_SEAL_OK);
    CHECK_BYTES(buffer_now(), plain, BYTES);
    CHECK_EQUAL(claes_sealer_counters(sealer).device_bytes, BYTES);
    return reader;
}

static const struct layer_fault faults[] = {
    {LAYER_DROP, LAYER_LAUNCH, 3},    {LAYER_DROP, LAYER_READ, 3},
    {LAYER_DROP, LAYER_WRITE, 3},     {LAYER_CORRUPT, LAYER_READ, 1},
    {LAYER_REFUSE, LAYER_WRITE, 2},   {LAYER_FAIL_LATE, LAYER_LAUNCH, 2},
    {LAYER_REFUSE, LAYER_COPY, 2},    {LAYER_FAIL_LATE, LAYER_COPY, 3},
    {LAYER_FAIL_LATE, LAYER_FILL, 1},
};

static void arm(struct layer_fault fault)
{
    test_note("%s %s", layer_call_name(fault.call), layer_effect_name(fault.effect));
    layer_arm(fault);
}

static void a_failure_wipes_the_buffer(void)
{
    make_buffer();
    struct layer_census before = layer_census();
    for (size_t i = 0; i < COUNT(faults); i++) {
        struct reader reader = warm_reader();
        arm(faults[i]);
        EXPECT(load(reader, whole), CLAES_SEAL_DEVICE);
        CHECK(layer_fired() && all_are(buffer_now(), BYTES, 0));
        CHECK_EQUAL(claes_sealer_counters(reader.sealer).device_errors, 1);
        close_reader(reader);
    }
    CHECK(was_logged("unsealing into its buffers will fail") && !was_logged("the host does"));
    struct layer_census after = layer_census();
    CHECK(after.contexts == before.contexts && after.queues == before.queues &&
          after.buffers == before.buffers && after.events == 0);
}

/* Such a failure shows only in the command's event. */
static void a_failure_on_the_callers_queue(void)
{
    struct claes_sealer *sealer;
    make_buffer();
    set("CLAES_ROUTE", "host");
    EXPECT(claes_sealer_new_for_queue(queue, &sealer, &error), CLAES_SEAL_OK);
    struct reader reader = open_with(sealer);
    arm((struct layer_fault){LAYER_FAIL_LATE, LAYER_WRITE, 2});
    EXPECT(load(reader, whole), CLAES_SEAL_DEVICE);
    layer_disarm();
    CHECK(strstr(error.text, "wiped") == NULL && all_are(buffer_now(), BYTES, 0));

    sealed[HEADER] ^= 1;
    arm((struct layer_fault){LAYER_FAIL_LATE, LAYER_FILL, 1});
    EXPECT(load(reader, whole), CLAES_SEAL_DAMAGED);
    CHECK(strstr(error.text, "could not be wiped") != NULL);
    CHECK_EQUAL(layer_census().events, 0);
    close_reader(reader);
}

static uint8_t first_sums[64 * KIB];
static atomic_bool replaying;

static void replay(uint8_t *bytes, size_t size)
{
    CHECK(size <= sizeof first_sums);
    memcpy(replaying ? bytes : first_sums, replaying ? first_sums : bytes, size);
}

/* The same batch again has the same tags, so only the proof can tell. */
static void an_old_verdict_is_none(void)
{
    const struct claes_seal_span batch = {.bytes = BATCH};
    make_buffer();
    struct reader reader = warm_reader();
    layer_edit_downloads(replay);
    EXPECT(load(reader, batch), CLAES_SEAL_OK);
    replaying = true;
    EXPECT(load(reader, batch), CLAES_SEAL_DEVICE);
    layer_edit_downloads(NULL);
    CHECK(strstr(error.text, "wrong hash") != NULL && all_are(buffer_now(), BATCH, 0));
    close_reader(reader);
}

static void forged_text_is_never_copied(void)
{
    make_buffer();
    struct reader reader = warm_reader();
    uint64_t copies = layer_calls(LAYER_COPY);
    /* The last chunk of every batch, since an authentic batch may land first and be copied. */
    for (size_t batch = 0; batch < 2; batch++)
        sealed[HEADER + batch * 4 * (CHUNK_TEXT + 16) + BATCH] ^= 1;
    sealed[sealed_bytes - 20] ^= 1;
    EXPECT(load(reader, whole), CLAES_SEAL_DAMAGED);
    CHECK_EQUAL(layer_calls(LAYER_COPY), copies);
    CHECK_EQUAL(claes_sealer_counters(reader.sealer).device_errors, 0);
    close_reader(reader);
}

static void a_hang_is_reported(void)
{
    make_buffer();
    close_reader(warm_reader());
    set("CLAES_DEVICE_TIMEOUT", "1");
    forgive_leaks();
    for (enum layer_call call = LAYER_LAUNCH; call <= LAYER_COPY;
         call += LAYER_COPY - LAYER_LAUNCH) {
        struct reader reader = warm_reader();
        test_note("%s stalls", layer_call_name(call));
        arm_hang((struct layer_fault){LAYER_STALL, call, 2});
        EXPECT(load(reader, whole), CLAES_SEAL_HUNG);
        EXPECT(load(reader, whole), CLAES_SEAL_HUNG); /* Nor does a later call wait for a wipe. */
        close_reader(reader);
        end_hang();
    }
}

static atomic_uint views;

static void expect_no_plaintext(uint8_t *bytes, size_t size)
{
    for (size_t at = 0; at < BYTES; at += CHUNK_TEXT)
        CHECK(memmem(bytes, size, plain + at, 16) == NULL);
    views++;
}

static void expect_blank(enum layer_place place, const uint8_t *bytes, size_t size)
{
    /* A new buffer on the device holds what the driver left, and a kernel keeps its public
     * arguments. */
    if (place == LAYER_IN_PINNED)
        CHECK(all_are(bytes, size, 0));
    if (size != BYTES) {
        expect_no_plaintext((uint8_t *)bytes, size);
        CHECK(memmem(bytes, size, sealed + HEADER + CHUNK_TEXT, 16) == NULL); /* A tag. */
    }
}

static void plaintext_stays_in_the_buffer(void)
{
    layer_watch_releases(expect_blank);
    make_buffer();
    struct reader reader = warm_reader();
    layer_edit_downloads(expect_no_plaintext);
    EXPECT(load(reader, whole), CLAES_SEAL_OK);
    layer_edit_downloads(NULL);
    CHECK_EQUAL(views, 3);
    layer_inspect(expect_blank);
    CHECK(views > 3);
    close_reader(reader);
}

static void the_host_redoes_a_batch(void)
{
    make_file();
    layer_reuse_context();
    for (size_t i = 0; i < COUNT(faults) && faults[i].call != LAYER_COPY; i++) {
        for (int strict = 0; strict <= (i == 0); strict++) {
            size_t bytes;
            set("CLAES_ON_DEVICE_ERROR", strict ? "fail" : "fallback");
            struct claes_sealer *sealer = new_sealer("device");
            EXPECT(claes_unseal_memory(sealer, &secret, sealed, sealed_bytes, got, BYTES, &bytes,
                                       &error),
                   CLAES_SEAL_OK);
            CHECK_EQUAL(claes_sealer_counters(sealer).device_bytes, BYTES);
            arm(faults[i]);
            EXPECT(claes_unseal_memory(sealer, &secret, sealed, sealed_bytes, memset(got, 0, BYTES),
                                       BYTES, &bytes, &error),
                   strict ? CLAES_SEAL_DEVICE : CLAES_SEAL_OK);
            CHECK(strict ? all_are(got, BYTES, 0) : memcmp(got, plain, BYTES) == 0);
            CHECK_EQUAL(claes_sealer_counters(sealer).device_errors, 1);
            claes_sealer_free(sealer);
        }
    }
}

static void flip_last_tag(uint8_t *bytes, size_t size)
{
    bytes[size - 1] ^= size < 5000;
}

/* Nothing else would show it until the file was needed. */
static void a_wrong_tag_is_not_sealed_in(void)
{
    size_t bytes;
    make_file();
    struct claes_sealer *sealer = new_sealer("device");
    for (int round = 0; round < 2; round++) {
        EXPECT(
            claes_seal_memory(sealer, &secret, plain, BYTES, sealed, sizeof sealed, &bytes, &error),
            CLAES_SEAL_OK);
        CHECK_EQUAL(claes_sealer_counters(sealer).device_errors, round);
        layer_edit_downloads(flip_last_tag);
    }
    CHECK_EQUAL(claes_sealer_counters(sealer).device_bytes, BYTES);
    EXPECT(claes_unseal_memory(sealer, &secret, sealed, bytes, got, BYTES, &bytes, &error),
           CLAES_SEAL_OK);
    claes_sealer_free(sealer);
}

static void auto_helps_only_a_slow_host(void)
{
    make_file();
    for (int slow = 0; slow < 2; slow++) {
        set("CLAES_HOST", slow ? "reference" : "auto");
        struct claes_sealer *sealer = new_sealer("auto");
        struct reader reader = open_with(sealer);
        bool fast = !slow && claes_aes_gcm_routine(CLAES_HOST_AUTO)->nominal_rate > 1e9;
        for (double start = seconds_now();
             fast ? seconds_now() < start + 0.8 : claes_sealer_counters(sealer).device_bytes == 0;
             check_patience(start)) {
            EXPECT(claes_sealed_read(reader.file, (struct claes_seal_range){0, BYTES}, got, &error),
                   CLAES_SEAL_OK);
            CHECK_BYTES(got, plain, BYTES);
        }
        CHECK((layer_all_calls() == 0) == fast);
        close_reader(reader);
    }
}

static int count_bytes(void *object, size_t buffer_number, uint64_t place, struct iovec *parts,
                       size_t count)
{
    (void)buffer_number, (void)place;
    for (size_t i = 0; i < count; i++)
        *(size_t *)object += parts[i].iov_len;
    return 0;
}

/* The format's own limit would take 4 PiB to reach. */
static void a_stream_ends_at_the_limit(void)
{
    make_file();
    struct claes_sealer *sealer = new_sealer("host");
    for (uint64_t most = BYTES / CHUNK_TEXT; most <= BYTES / CHUNK_TEXT + 1; most++) {
        struct claes_reader reader = claes_reader_of_memory(plain, BYTES);
        struct claes_error err;
        size_t written = 0;
        struct claes_series series = {.to = &(struct claes_chunk_key){.key_bytes = 16},
                                      .most_chunks = most,
                                      .pulse = &(struct claes_pulse){0},
                                      .source = claes_reader_source(&reader),
                                      .sink = {.write = count_bytes, .object = &written}};
        series.source.bytes = CLAES_UNKNOWN_BYTES;
        bool fits = most > BYTES / CHUNK_TEXT;
        CHECK_EQUAL(claes_engine_run_series(sealer->engine, &series, &err),
                    fits ? CLAES_OK : CLAES_E_DATA);
        CHECK_EQUAL(series.fault, fits ? CLAES_SERIES_SOUND : CLAES_SERIES_TOO_LONG);
        CHECK_EQUAL(written, fits ? sealed_bytes - HEADER : most * (CHUNK_TEXT + 16));
    }
    claes_sealer_free(sealer);
}

static int keep_sealed(void *object, size_t buffer_number, uint64_t place,
                       const struct iovec *parts, size_t count)
{
    (void)object, (void)buffer_number;
    CHECK_EQUAL(place, sealed_bytes);
    for (size_t i = 0; i < count; sealed_bytes += parts[i++].iov_len)
        memcpy(sealed + sealed_bytes, parts[i].iov_base, parts[i].iov_len);
    return 0;
}

/* Seals the buffer's text, in spans that are out of step with the chunks, and opens the result. */
static enum claes_seal_status seal_buffer(struct claes_sealer *sealer, size_t bytes)
{
    enum { SPANS = 23 };
    struct claes_seal_span spans[SPANS];
    for (size_t i = 0; i < SPANS; i++) {
        size_t begin = i < 20 ? bytes * i / 100 : bytes * i / SPANS;
        spans[i] =
            (struct claes_seal_span){.offset = begin, .bytes = bytes - begin, .place = begin};
        if (i > 0)
            spans[i - 1].bytes = begin - spans[i - 1].offset;
    }
    sealed_bytes = 0;
    enum claes_seal_status status =
        claes_seal_opencl(sealer, &secret, spans, SPANS, &buffer, 1,
                          &(struct claes_seal_output){.write = keep_sealed}, &error);
    size_t opened = 0;
    struct claes_sealer *host = new_sealer("host");
    set("CLAES_ROUTE", "auto");
    CHECK((claes_unseal_memory(host, &secret, sealed, sealed_bytes, got, BYTES, &opened, NULL) ==
           CLAES_SEAL_OK) == (status == CLAES_SEAL_OK));
    CHECK(status != CLAES_SEAL_OK || (opened == bytes && memcmp(got, plain, bytes) == 0));
    claes_sealer_free(host);
    return status;
}

static struct claes_sealer *sealer_with_text(void)
{
    struct claes_sealer *sealer;
    CHECK(claes_cl.clEnqueueWriteBuffer(queue, buffer, CL_TRUE, 0, BYTES, plain, 0, NULL, NULL) ==
          CL_SUCCESS);
    EXPECT(claes_sealer_new_for_queue(queue, &sealer, &error), CLAES_SEAL_OK);
    return sealer;
}

static void the_device_seals_its_buffers(void)
{
    static const size_t sizes[] = {1, 0, 7, CHUNK_TEXT, BATCH, BATCH + 1, BYTES};
    make_buffer();
    for (int host = 0; host < 2; host++) {
        set("CLAES_ROUTE", host ? "host" : "auto");
        struct claes_sealer *sealer = sealer_with_text();
        size_t total = 0;
        layer_edit_downloads(host ? NULL : expect_no_plaintext);
        for (size_t i = 0; i < COUNT(sizes); total += sizes[i++])
            EXPECT(seal_buffer(sealer, sizes[i]), CLAES_SEAL_OK);
        CHECK_EQUAL(claes_sealer_counters(sealer).device_bytes, host ? 0 : total);
        CHECK_EQUAL(claes_sealer_counters(sealer).host_bytes, host ? total : 0);
        claes_sealer_free(sealer);
    }
}

static void seal_through(struct layer_fault fault, bool strict)
{
    set("CLAES_ON_DEVICE_ERROR", strict ? "fail" : "fallback");
    struct claes_sealer *sealer = sealer_with_text();
    EXPECT(seal_buffer(sealer, 1), CLAES_SEAL_OK);
    arm(fault);
    EXPECT(seal_buffer(sealer, BYTES), strict ? CLAES_SEAL_DEVICE : CLAES_SEAL_OK);
    CHECK(layer_fired() && claes_sealer_counters(sealer).device_errors == 1);
    claes_sealer_free(sealer);
}

static void a_fault_in_sealing_gives_a_right_file_or_none(void)
{
    static const struct layer_fault sealing_faults[] = {
        {LAYER_DROP, LAYER_COPY, 1},       {LAYER_REFUSE, LAYER_COPY, 12},
        {LAYER_FAIL_LATE, LAYER_COPY, 21}, {LAYER_DROP, LAYER_LAUNCH, 2},
        {LAYER_DROP, LAYER_READ, 1},       {LAYER_DROP, LAYER_READ, 2}};
    make_buffer();
    for (size_t i = 0; i < 2 * COUNT(sealing_faults); i++)
        seal_through(sealing_faults[i / 2], i % 2 != 0);
    /* Each batch has four downloads, in no fixed order: its tags, its text and two samples. */
    for (unsigned read = 1; read <= 3 * 4; read++)
        seal_through((struct layer_fault){LAYER_CORRUPT, LAYER_READ, read}, read % 3 == 0);
}

static void small_work_groups(void)
{
    layer_disguise((struct layer_disguise){.local_bytes = 32 * KIB, .group_size = 24});
    make_buffer();
    close_reader(warm_reader());
}

static enum claes_seal_status share(uint8_t uuid, const int fds[2])
{
    const struct claes_shared_memory halves[] = {{fds[0], BYTES}, {fds[1], BYTES}};
    const struct claes_seal_span spans[] = {{7, BATCH, 1, 3}, {BATCH + 7, BYTES - BATCH - 7, 0, 0}};
    struct claes_sealer *sealer;
    EXPECT(claes_sealer_new_for_uuid(memset((uint8_t[16]){0}, uuid, 16), &sealer, &error),
           CLAES_SEAL_OK);
    struct reader reader = open_with(sealer);
    enum claes_seal_status status =
        claes_sealed_to_shared(reader.file, spans, 2, halves, 2, &error);
    CHECK_EQUAL(claes_sealer_counters(sealer).device_bytes, status == CLAES_SEAL_OK ? BYTES : 0);
    close_reader(reader);
    return status;
}

static void shared_memory(void)
{
    int fds[2];
    make_file();
    for (size_t i = 0; i < 2; i++) {
        fds[i] = memfd_create("shared", MFD_CLOEXEC);
        CHECK_EQUAL(write(fds[i], memset(got, JUNK, BYTES), BYTES), BYTES);
    }
    layer_reuse_context();
    EXPECT(share(0, fds), CLAES_SEAL_NO_DEVICE);
    layer_disguise((struct layer_disguise){.uuid = 9, .ignores_descriptors = true});
    EXPECT(share(8, fds), CLAES_SEAL_NO_DEVICE);
    EXPECT(share(9, fds), CLAES_SEAL_NO_DEVICE);

    size_t descriptors = count_entries("/proc/self/fd");
    layer_disguise((struct layer_disguise){.uuid = 9});
    arm((struct layer_fault){LAYER_REFUSE, LAYER_IMPORT, 2});
    EXPECT(share(9, fds), CLAES_SEAL_DEVICE);
    EXPECT(share(9, fds), CLAES_SEAL_OK);
    CHECK_EQUAL(count_entries("/proc/self/fd"), descriptors);
    CHECK_EQUAL(logged_lines(), 0);
    expect_no_opencl_objects();

    CHECK_EQUAL(pread(fds[0], got, BYTES, 0), BYTES);
    CHECK_BYTES(got, plain + BATCH + 7, BYTES - BATCH - 7);
    CHECK_EQUAL(pread(fds[1], got, BYTES, 0), BYTES);
    CHECK_BYTES(got + 3, plain + 7, BATCH);
    CHECK(all_are(got, 3, JUNK) && all_are(got + 3 + BATCH, BYTES - BATCH - 3, JUNK));
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {
        {"a-failure-wipes-the-buffer", a_failure_wipes_the_buffer},
        {"a-failure-on-the-callers-queue", a_failure_on_the_callers_queue},
        {"an-old-verdict-is-none", an_old_verdict_is_none},
        {"forged-text-is-never-copied", forged_text_is_never_copied},
        {"a-hang-is-reported", a_hang_is_reported},
        {"plaintext-stays-in-the-buffer", plaintext_stays_in_the_buffer},
        {"the-host-redoes-a-batch", the_host_redoes_a_batch},
        {"a-wrong-tag-is-not-sealed-in", a_wrong_tag_is_not_sealed_in},
        {"auto-helps-only-a-slow-host", auto_helps_only_a_slow_host},
        {"a-stream-ends-at-the-limit", a_stream_ends_at_the_limit},
        {"the-device-seals-its-buffers", the_device_seals_its_buffers},
        {"a-fault-in-sealing-gives-a-right-file-or-none",
         a_fault_in_sealing_gives_a_right_file_or_none},
        {"small-work-groups", small_work_groups},
        {"shared-memory", shared_memory},
    };
    test_device();
    return run_cases(argc, argv, cases, COUNT(cases));
}
