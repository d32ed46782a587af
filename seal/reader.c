#include "seal/reader.h"

#include "engine_core/base/util.h"

#include <errno.h>
#include <fcntl.h>
#include <openssl/crypto.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

struct claes_reader claes_reader_of_memory(const void *memory, size_t bytes)
{
    return (struct claes_reader){.descriptor.fd = -1, .memory = memory, .bytes = bytes};
}

enum claes_seal_status claes_input_check(const struct claes_seal_input *in,
                                         struct claes_seal_error *error)
{
    if (in == NULL || in->read == NULL)
        return claes_refuse(error, CLAES_SEAL_INVALID, "the input has no `read` function");
    return in->bytes > INT64_MAX
               ? claes_refuse(error, CLAES_SEAL_LIMIT, "a sealed file holds less than 4 PiB")
               : CLAES_SEAL_OK;
}

struct claes_reader claes_reader_of_input(const struct claes_seal_input *in)
{
    return (struct claes_reader){.descriptor.fd = -1, .input = *in, .bytes = in->bytes};
}

int claes_reader_of_fd(struct claes_reader *reader, int fd, bool doubt_size)
{
    struct stat status;
    *reader = (struct claes_reader){.descriptor.fd = fd, .bytes = CLAES_UNKNOWN_BYTES};
    if (fstat(fd, &status) != 0)
        return errno;
    if (S_ISDIR(status.st_mode))
        return EISDIR;
    reader->descriptor.type = status.st_mode & S_IFMT;
    bool sized = S_ISBLK(status.st_mode) ||
                 (S_ISREG(status.st_mode) &&
                  !(doubt_size && (uint64_t)status.st_size <= claes_page_bytes()));
    off_t start = sized ? lseek(fd, 0, SEEK_CUR) : -1, end = status.st_size;
    if (start < 0)
        return 0;
    if (S_ISBLK(status.st_mode) &&
        ((end = lseek(fd, 0, SEEK_END)) < 0 || lseek(fd, start, SEEK_SET) < 0))
        return errno;
    /* Lanes read side by side, and with the usual window their read-aheads would collide. */
    if (end - start > 4 * CLAES_READ_BATCH_BYTES)
        (void)posix_fadvise(fd, 0, 0, POSIX_FADV_SEQUENTIAL);
    reader->on_disk = S_ISBLK(status.st_mode) || major(status.st_dev) != 0;
    reader->start = (uint64_t)start;
    reader->bytes = end > start ? (uint64_t)(end - start) : 0;
    return 0;
}

static int read_memory(void *object, uint64_t offset, struct iovec *parts, size_t count,
                       size_t *got)
{
    const struct claes_reader *reader = object;
    *got = 0;
    for (size_t i = 0; i < count && offset < reader->bytes; i++) {
        uint64_t left = reader->bytes - offset;
        size_t bytes = parts[i].iov_len < left ? parts[i].iov_len : (size_t)left;
        memcpy(parts[i].iov_base, reader->memory + (reader->start + offset - reader->missing),
               bytes);
        offset += bytes;
        *got += bytes;
    }
    return 0;
}

static int read_input(void *object, uint64_t offset, struct iovec *parts, size_t count, size_t *got)
{
    const struct claes_reader *reader = object;
    *got = 0;
    for (size_t i = 0; i < count; i++)
        *got += parts[i].iov_len;
    return *got == 0
               ? 0
               : reader->input.read(reader->input.object, reader->start + offset, parts, count);
}

/* A stream gives its next bytes, whatever the offset. */
static int read_fd(void *object, uint64_t offset, struct iovec *parts, size_t count, size_t *got)
{
    struct claes_reader *reader = object;
    if (reader->bytes != CLAES_UNKNOWN_BYTES)
        return claes_descriptor_read(&reader->descriptor, reader->start + offset, parts, count,
                                     got);
    *got = 0;
    if (reader->ended) /* A terminal would go on. */
        return 0;
    size_t wanted = 0;
    for (size_t i = 0; i < count; i++)
        wanted += parts[i].iov_len;
    int failure = claes_descriptor_read(&reader->descriptor, CLAES_AT_POSITION, parts, count, got);
    reader->position += *got;
    reader->ended = *got < wanted;
    return failure;
}

/* Only unsealing skips, and only whole chunks. */
static int read_stream(void *object, uint64_t offset, struct iovec *parts, size_t count,
                       size_t *got)
{
    struct claes_reader *reader = object;
    while (reader->position < offset && !reader->ended) {
        if (reader->skipped == NULL &&
            (reader->skipped = OPENSSL_malloc(CLAES_SEALED_CHUNK_BYTES)) == NULL)
            return ENOMEM;
        struct iovec chunk = {.iov_base = reader->skipped, .iov_len = CLAES_SEALED_CHUNK_BYTES};
        int failure = read_fd(reader, reader->position, &chunk, 1, got);
        if (failure != 0)
            return failure;
        reader->ended_in_skip = reader->ended;
    }
    return read_fd(reader, offset, parts, count, got);
}

struct claes_source claes_reader_source(struct claes_reader *reader)
{
    struct claes_source source = {
        .read = read_fd, .object = reader, .bytes = reader->bytes, .on_disk = reader->on_disk};
    if (reader->descriptor.fd < 0)
        source.read = reader->input.read != NULL ? read_input : read_memory;
    else if (reader->bytes == CLAES_UNKNOWN_BYTES)
        source.read = read_stream;
    return source;
}

int claes_reader_take(struct claes_reader *reader, void *header, size_t bytes, size_t *got)
{
    struct iovec part = {.iov_base = header,
                         .iov_len = bytes < reader->bytes ? bytes : (size_t)reader->bytes};
    int failure = claes_reader_source(reader).read(reader, 0, &part, 1, got);
    reader->position = 0;
    if (reader->bytes != CLAES_UNKNOWN_BYTES) {
        reader->start += *got;
        reader->bytes -= *got;
    }
    return failure;
}

bool claes_reader_tail(const struct claes_reader *reader, struct claes_reader *tail)
{
    uint64_t last = reader->position - reader->position % CLAES_SEALED_CHUNK_BYTES;
    *tail = (struct claes_reader){
        .descriptor.fd = -1, .memory = reader->skipped, .missing = last, .bytes = reader->position};
    return reader->ended_in_skip;
}

void claes_reader_move_to_end(const struct claes_reader *reader)
{
    if (reader->descriptor.fd >= 0 && reader->bytes != CLAES_UNKNOWN_BYTES)
        (void)lseek(reader->descriptor.fd, (off_t)(reader->start + reader->bytes), SEEK_SET);
}

void claes_reader_clear(struct claes_reader *reader)
{
    OPENSSL_free(reader->skipped);
    reader->skipped = NULL;
}
