/* Reads and writes sparse files past 2 GiB and 4 GiB, in the current folder. It is linked with the
 * file handling of `claes enc` and nothing else, so that it builds without a 32-bit libcrypto. */
#include "engine_core/base/util.h"
#include "seal/seal.h"
#include "tools/common/messages.h"
#include "tools/io/input.h"

#include <fcntl.h>
#include <limits.h>
#include <openssl/crypto.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sendfile.h>
#include <unistd.h>

#define CHECK(condition) check(condition, #condition)

enum { BATCH_BYTES = 1 << 20 };

static const uint8_t mark[] = "far into the file";

static void check(bool holds, const char *condition)
{
    if (!holds) {
        perror(condition);
        exit(1);
    }
}

int claes_complain(const char *format, ...)
{
    return puts(format);
}

double claes_now(void)
{
    return 0;
}

void claes_make_printable(char *text)
{
    (void)text;
}

void *CRYPTO_malloc(size_t num, const char *file, int line)
{
    (void)file, (void)line;
    return malloc(num);
}

void CRYPTO_free(void *ptr, const char *file, int line)
{
    (void)file, (void)line;
    free(ptr);
}

void OPENSSL_cleanse(void *ptr, size_t len)
{
    memset(ptr, 0, len);
}

/* These two spare the disk gigabytes of zeros, and take the counts that Linux takes. */
int fallocate(int fd, int mode, off_t offset, off_t len)
{
    (void)fd, (void)mode, (void)offset, (void)len;
    return 0;
}

ssize_t sendfile(int out_fd, int in_fd, off_t *offset, size_t count)
{
    uint64_t left = (uint64_t)(lseek(in_fd, 0, SEEK_END) - *offset);

    (void)out_fd;
    if (count > SSIZE_MAX)
        return -1;
    if (count > left)
        count = (size_t)left;
    *offset += (off_t)count;
    return (ssize_t)count;
}

/* Makes the file "large", which has the mark at the start of its last batch but one. */
static void writes(uint64_t size)
{
    struct claes_target *target = NULL;

    CHECK(claes_target_open("large", -1, 0, &target, NULL) == CLAES_SEAL_OK);
    int fd = claes_target_facts(target).fd;
    CHECK(ftruncate(fd, (off_t)size) == 0);
    CHECK(lseek(fd, (off_t)(size - 2ULL * BATCH_BYTES), SEEK_SET) > 0);
    CHECK(claes_target_write(target, mark, sizeof mark, NULL) == CLAES_SEAL_OK);
    CHECK(claes_target_finish(target, size, NULL) == CLAES_SEAL_OK);
    CHECK(claes_target_commit(target, NULL) == CLAES_SEAL_OK);
    claes_target_close(target);
}

static void reads(uint64_t size)
{
    static uint8_t data[BATCH_BYTES];
    struct io_batch batch = {.data = data};
    struct io_input input;
    atomic_bool stop = false;

    CHECK(io_input_open(&input, "large"));
    CHECK(io_input_remaining(&input) == size);
    while (io_input_remaining(&input) > BATCH_BYTES)
        CHECK(io_input_claim(&input, &batch, BATCH_BYTES, &stop));
    CHECK(io_input_fetch(&input, &batch, &stop));
    CHECK(memcmp(data, mark, sizeof mark) == 0);
    io_input_close(&input);
}

static void copies_over_a_linked_file(uint64_t size)
{
    struct stat twin;

    CHECK(truncate("large", 0) == 0 && link("large", "twin") == 0);
    writes(size);
    CHECK(stat("twin", &twin) == 0 && (uint64_t)twin.st_size == size);
    CHECK(unlink("twin") == 0);
}

int main(void)
{
    for (uint64_t gib = 3; gib <= 5; gib++) {
        writes(gib << 30);
        reads(gib << 30);
        copies_over_a_linked_file(gib << 30);
    }
    return 0;
}
