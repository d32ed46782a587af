/* Output in any order. The library uses fewer threads where cores are busy, so these are the
 * test's. */
#include "test/support/support.h"
#include "tools/io/mapped_write.h"
#include "tools/io/output.h"

#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* A share is more than one mapping takes, and has more parts than one pwritev does. */
enum { THREADS = 6, SMALL_PARTS = 1100, SMALL = 7, SHARE = (4 << 20) + 9001 };

static uint8_t data[THREADS * SHARE], found[THREADS * SHARE + 1];
static struct io_output output;

static void *place_share(void *start)
{
    static _Thread_local struct iovec parts[SMALL_PARTS + 2];
    uint8_t *next = start;

    for (size_t i = 0; i < SMALL_PARTS; i++, next += SMALL)
        parts[i] = (struct iovec){.iov_base = next, .iov_len = SMALL};
    parts[SMALL_PARTS] = (struct iovec){.iov_base = next, .iov_len = SHARE - SMALL_PARTS * SMALL};
    parts[SMALL_PARTS + 1] = (struct iovec){.iov_base = next};
    CHECK(io_output_place(&output, parts, SMALL_PARTS + 2, (uint64_t)((uint8_t *)start - data)));
    return NULL;
}

static void check_contents(size_t bytes)
{
    CHECK(pread(output.fd, found, sizeof found, 0) == (ssize_t)bytes);
    CHECK(memcmp(found, data, bytes) == 0);
}

int main(void)
{
    static const size_t order[THREADS] = {1, 3, 0, 5, 2, 4};
    pthread_t threads[THREADS];
    sigset_t all;

    for (size_t i = 0; i < sizeof data; i++)
        data[i] = (uint8_t)(i % 251 + 1);
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL); /* As in the library's threads. */
    output = (struct io_output){.fd = memfd_create("out", 0), .name = "out", .path = "out"};
    CHECK(io_output_can_place(&output));

    for (size_t i = 0; i < THREADS; i++) {
        CHECK(pthread_create(&threads[i], NULL, place_share, data + order[i] * SHARE) == 0);
        if (i < 3)
            CHECK(pthread_join(threads[i], NULL) == 0 && !output.mapped);
    }
    for (size_t i = 3; i < THREADS; i++)
        CHECK(pthread_join(threads[i], NULL) == 0);
    CHECK(output.mapped);
    check_contents(sizeof data);

    /* A store past the end raises SIGBUS, as one on a full disk does. */
    CHECK(ftruncate(output.fd, 0) == 0);
    CHECK(
        io_write_at(output.fd, &(struct iovec){.iov_base = data, .iov_len = 1 << 20}, 1, 0, true));
    check_contents(1 << 20);
    return EXIT_SUCCESS;
}
