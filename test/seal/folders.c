/* A folder's file of several small parts, read into memory and into an OpenCL buffer. */
#include "seal/folder.h"
#include "test/seal/opencl_rig.h"

#include <endian.h>
#include <errno.h>

enum { PARTS = 4, PART_BYTES = 9 * CHUNK, MOST_BYTES = PARTS * PART_BYTES };
static const char file_name[] = "weights";

/* A store in memory. Its last item is the manifest, and one of no bytes is missing. */
struct shelf {
    char names[PARTS + 1][35];
    struct sample items[PARTS + 1];
    uint8_t plain[MOST_BYTES];
    size_t bytes;
    _Atomic int open;
};

static cl_command_queue queue;
static void *buffer;

static uint8_t *put(uint8_t *at, uint64_t number, size_t bytes)
{
    uint64_t big = htobe64(number);
    return mempcpy(at, (uint8_t *)&big + sizeof big - bytes, bytes);
}

static struct shelf *new_shelf(size_t bytes, const char key[16])
{
    struct shelf *shelf = memset(test_alloc(sizeof *shelf), 0, sizeof *shelf);
    shelf->bytes = bytes;
    for (size_t part = 0, at = 0; part < PARTS; part++, at += PART_BYTES) {
        snprintf(shelf->names[part], sizeof shelf->names[part], "%016x%016x%02zx", 7, 9, part);
        struct claes_secret secret = {
            .key = key, .key_bytes = 16, .context = shelf->names[part], .context_bytes = 34};
        struct sample *item = &shelf->items[part];
        *item = rig_sample(&secret, part + 1 < PARTS ? PART_BYTES : bytes - at);
        item->plain[0] = (uint8_t)part;
        rig_reseal(item, &secret, (const uint8_t *)"a salt of twenty-four by");
        memcpy(shelf->plain + at, item->plain, item->plain_bytes);
    }
    uint8_t text[128], *at = mempcpy(mempcpy(text, "claes-folder\1\20", 14), key, 16);
    at = put(put(put(put(at, 7, 8), 1, 4), 0, 1), strlen(file_name), 2);
    at = put(put(put(mempcpy(at, file_name, strlen(file_name)), bytes, 8), PART_BYTES, 8), 9, 8);
    struct sample *manifest = &shelf->items[PARTS];
    *manifest = rig_sample(&rig_key_256, (size_t)(at - text));
    memcpy(manifest->plain, text, manifest->plain_bytes);
    rig_reseal(manifest, &rig_key_256, (const uint8_t *)"a salt of twenty-four by");
    snprintf(shelf->names[PARTS], sizeof shelf->names[PARTS], "manifest");
    return shelf;
}

static void free_shelf(struct shelf *shelf)
{
    CHECK_EQUAL(shelf->open, 0);
    for (size_t i = 0; i <= PARTS; i++)
        rig_free(&shelf->items[i]);
    free(shelf);
}

static int read_item(void *object, uint64_t offset, const struct iovec *parts, size_t count)
{
    const struct sample *item = object;
    for (size_t i = 0; i < count; offset += parts[i++].iov_len) {
        CHECK(offset + parts[i].iov_len <= item->sealed_bytes);
        if (parts[i].iov_len != 0)
            memcpy(parts[i].iov_base, item->sealed + offset, parts[i].iov_len);
    }
    return 0;
}

static int open_item(void *object, const char *name, struct claes_seal_input *input)
{
    struct shelf *shelf = object;
    for (size_t i = 0; i <= PARTS; i++) {
        if (strcmp(shelf->names[i], name) == 0 && shelf->items[i].sealed_bytes != 0) {
            *input = (struct claes_seal_input){.read = read_item,
                                               .object = &shelf->items[i],
                                               .bytes = shelf->items[i].sealed_bytes};
            shelf->open++;
            return 0;
        }
    }
    return ENOENT;
}

static void close_item(void *object, const struct claes_seal_input *input)
{
    (void)input;
    ((struct shelf *)object)->open--;
}

static void expect(enum claes_seal_status got, enum claes_seal_status want)
{
    rig_expect(__FILE__, __LINE__, got, want);
    if (want != CLAES_SEAL_OK)
        SAYS(file_name);
}

/* A failure leaves zeros. */
static void try_range(struct claes_sealed *file, const struct shelf *shelf, size_t offset,
                      size_t bytes, enum claes_seal_status status)
{
    static uint8_t got[MOST_BYTES];
    for (int by_queue = 0; by_queue < 2; by_queue++) {
        memset(got, 0xee, sizeof got);
        struct claes_seal_span span = {.offset = offset, .bytes = bytes};
        expect(by_queue ? claes_sealed_to_opencl(file, &span, 1, &buffer, 1, &rig_error)
                        : claes_sealed_read(file, (struct claes_seal_range){offset, bytes}, got,
                                            &rig_error),
               status);
        CHECK(!by_queue || cl.clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, bytes, got, 0, NULL,
                                                  NULL) == CL_SUCCESS);
        if (status == CLAES_SEAL_OK)
            CHECK_BYTES(got, shelf->plain + offset, bytes);
        else
            CHECK(rig_all_are(got, bytes, 0));
    }
}

/* `other` takes a part's place: before the file is opened, and while it is open. */
static void try_fault(struct claes_folder *folder, struct claes_sealed *file, struct shelf *shelf,
                      size_t part, struct sample other, enum claes_seal_status status)
{
    struct sample sound = shelf->items[part];
    struct claes_sealed *late;
    shelf->items[part] = other;
    expect(claes_folder_verify(folder, NULL, &rig_error), status);
    SAYS(shelf->names[part]);
    expect(claes_folder_open_file(folder, file_name, &late, &rig_error), status);
    if (other.sealed_bytes == 0 || other.sealed_bytes == sound.sealed_bytes)
        try_range(file, shelf, 0, shelf->bytes, status);
    shelf->items[part] = sound;
}

static void try_size(struct claes_sealer *sealer, size_t bytes)
{
    struct shelf *shelf = new_shelf(bytes, "the new data key"),
                 *older = new_shelf(bytes, "the old data key");
    struct claes_folder *folder;
    struct claes_sealed *file;
    EXPECT(claes_folder_open_store(sealer, &rig_key_256,
                                   &(struct claes_folder_store){open_item, close_item, shelf},
                                   &folder, &rig_error),
           OK);
    EXPECT(claes_folder_verify(folder, NULL, &rig_error), OK);
    EXPECT(claes_folder_open_file(folder, file_name, &file, &rig_error), OK);
    CHECK_EQUAL(claes_sealed_size(file), bytes);
    try_range(file, shelf, 0, bytes, CLAES_SEAL_OK);
    for (size_t part = 0; part < PARTS; part++) {
        test_note("part %zu of %zu bytes", part, bytes);
        struct sample item = shelf->items[part], cut = item;
        cut.sealed_bytes -= 16;
        try_range(file, shelf, part * PART_BYTES - (part != 0), 2, CLAES_SEAL_OK);
        try_fault(folder, file, shelf, part, cut, CLAES_SEAL_CUT);
        try_fault(folder, file, shelf, part, (struct sample){0}, CLAES_SEAL_DAMAGED);
        try_fault(folder, file, shelf, part, older->items[part], CLAES_SEAL_DAMAGED);
        try_fault(folder, file, shelf, part, shelf->items[part == 0], CLAES_SEAL_DAMAGED);
        item.sealed[HEADER + CHUNK] ^= 1;
        expect(claes_folder_verify(folder, NULL, &rig_error), CLAES_SEAL_DAMAGED);
        try_range(file, shelf, 0, bytes, CLAES_SEAL_DAMAGED);
        SAYS(shelf->names[part]);
        item.sealed[HEADER + CHUNK] ^= 1;
    }
    claes_folder_close(folder);
    try_range(file, shelf, bytes - 1, 1, CLAES_SEAL_OK);
    claes_sealed_close(file);
    free_shelf(shelf);
    free_shelf(older);
}

int main(int argc, char **argv)
{
    CHECK(argc == 2);
    const char *wanted = test_device();
    (void)rig_route(argv[1]);
    load_opencl();
    cl_device_id device = find_device(wanted);
    cl_context context = new_context(device);
    CHECK((queue = cl.clCreateCommandQueue(context, device, 0, NULL)) != NULL);
    CHECK((buffer = cl.clCreateBuffer(context, CL_MEM_READ_WRITE, MOST_BYTES, NULL, NULL)) != NULL);
    struct claes_sealer *sealer;
    EXPECT(claes_sealer_new_for_queue(queue, &sealer, &rig_error), OK);
    try_size(sealer, MOST_BYTES);
    try_size(sealer, MOST_BYTES - 2 * CHUNK - 5);
    rig_finish(sealer);
    CHECK(cl.clReleaseMemObject(buffer) == CL_SUCCESS &&
          cl.clReleaseCommandQueue(queue) == CL_SUCCESS &&
          cl.clReleaseContext(context) == CL_SUCCESS);
    return 0;
}
