/* Pins that behave as a GPU's do. Each is also a registered buffer of io_uring, for which the
 * kernel holds the pages just as it does for DMA, and transfers go through that and a file in
 * memory. */
#include "test/safety/layer/inner.h"

#include <errno.h>
#include <linux/io_uring.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

enum { MOST_PINS = 1024, MOST_LATE = 16 };

static struct pin {
    cl_mem buffer; /* NULL once released. */
    uintptr_t start;
    size_t size;
    uint64_t serial;
    unsigned users; /* The buffer, and each download on its way. */
} pins[MOST_PINS];

static struct download {
    struct pin *pin;
    void *to;
    uint8_t *bytes;
    size_t size;
} late[MOST_LATE];

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static size_t late_count;
static uint64_t serial;
static int ring = -1, file;
static struct io_uring_params layout;
static uint8_t *ring_memory;
static struct io_uring_sqe *request;

static void require(bool condition)
{
    if (!condition)
        abort();
}

bool layer_model_pins(void)
{
    static const struct iovec empty[MOST_PINS];
    int made = (int)syscall(SYS_io_uring_setup, 1, &layout);
    if (made < 0 ||
        syscall(SYS_io_uring_register, made, IORING_REGISTER_BUFFERS, empty, MOST_PINS) != 0)
        return false;
    ring_memory = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, made, IORING_OFF_SQ_RING);
    request = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, made, IORING_OFF_SQES);
    file = memfd_create("transfers", MFD_CLOEXEC);
    require(ring_memory != MAP_FAILED && request != MAP_FAILED && file >= 0);
    ring = made;
    return true;
}

static void hold(const struct pin *pin, struct iovec range)
{
    struct io_uring_rsrc_update2 update = {
        .offset = (uint32_t)(pin - pins), .data = (uintptr_t)&range, .nr = 1};
    if (syscall(SYS_io_uring_register, ring, IORING_REGISTER_BUFFERS_UPDATE, &update,
                sizeof update) == 1)
        return;
    require(errno == ENOMEM);
    dprintf(STDOUT_FILENO, "SKIP: RLIMIT_MEMLOCK is too low to model pins\n");
    _exit(77);
}

static void let_go(struct pin *pin)
{
    if (--pin->users == 0)
        hold(pin, (struct iovec){NULL, 0});
}

/* Between the start of the file and the pages that were at `address` when the pin was made. */
static void move(uint8_t operation, const struct pin *pin, const void *address, size_t size)
{
    const struct io_uring_cqe *answers = (void *)(ring_memory + layout.cq_off.cqes);
    *request = (struct io_uring_sqe){.opcode = operation,
                                     .fd = file,
                                     .addr = (uintptr_t)address,
                                     .len = (uint32_t)size,
                                     .buf_index = (uint16_t)(pin - pins)};
    atomic_fetch_add((atomic_uint *)(void *)(ring_memory + layout.sq_off.tail), 1);
    atomic_uint *head = (void *)(ring_memory + layout.cq_off.head);
    atomic_uint *tail = (void *)(ring_memory + layout.cq_off.tail);
    while (*head == *tail)
        require(syscall(SYS_io_uring_enter, ring, 1, 1, IORING_ENTER_GETEVENTS, NULL, 0) >= 0 ||
                errno == EINTR);
    require(answers[(*head)++ % layout.cq_entries].res == (int)size);
}

static atomic_bool faulting;
static uint8_t *_Atomic touched;

void layer_fault_in_pins(void)
{
    faulting = true;
}

void layer_touch_in_pins(uint8_t *address)
{
    touched = address;
}

void layer_note_pin(cl_mem buffer, void *start, size_t size)
{
    if (faulting)
        munmap(mmap(NULL, 1, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0), 1);
    if (touched != NULL)
        *touched = 0;
    if (ring < 0)
        return;
    pthread_mutex_lock(&lock);
    struct pin *pin = pins;
    while (pin->users > 0)
        require(++pin < pins + MOST_PINS);
    *pin = (struct pin){buffer, (uintptr_t)start, size, ++serial, 1};
    hold(pin, (struct iovec){start, size});
    pthread_mutex_unlock(&lock);
}

void layer_forget_pin(cl_mem buffer)
{
    if (ring < 0)
        return;
    pthread_mutex_lock(&lock);
    for (struct pin *pin = pins; pin < pins + MOST_PINS; pin++) {
        if (pin->buffer == buffer) {
            pin->buffer = NULL;
            let_go(pin);
        }
    }
    pthread_mutex_unlock(&lock);
}

/* Takes a use of the oldest pin that covers the range, if there is one. */
static struct pin *pin_over(const void *start, size_t size)
{
    struct pin *oldest = NULL;
    if (ring < 0)
        return NULL;
    pthread_mutex_lock(&lock);
    for (struct pin *pin = pins; pin < pins + MOST_PINS; pin++) {
        if (pin->buffer != NULL && size <= pin->size &&
            (uintptr_t)start - pin->start <= pin->size - size &&
            (oldest == NULL || pin->serial < oldest->serial))
            oldest = pin;
    }
    if (oldest != NULL)
        oldest->users++;
    pthread_mutex_unlock(&lock);
    return oldest;
}

uint8_t *layer_read_pinned(const void *from, size_t size)
{
    struct pin *pin = pin_over(from, size);
    if (pin == NULL)
        return NULL;
    uint8_t *bytes = malloc(size);
    pthread_mutex_lock(&lock);
    move(IORING_OP_WRITE_FIXED, pin, from, size);
    require(bytes != NULL && pread(file, bytes, size, 0) == (ssize_t)size);
    let_go(pin);
    pthread_mutex_unlock(&lock);
    return bytes;
}

/* Needs the lock. */
static void land(struct download download)
{
    require(pwrite(file, download.bytes, download.size, 0) == (ssize_t)download.size);
    move(IORING_OP_READ_FIXED, download.pin, download.to, download.size);
    let_go(download.pin);
    free(download.bytes);
}

bool layer_download_pinned(cl_command_queue queue, cl_mem buffer, size_t offset, size_t size,
                           void *to, bool stalled, cl_event *event)
{
    struct pin *pin = pin_over(to, size);
    if (pin == NULL)
        return false;
    struct download download = {pin, to, malloc(size), size};
    require(layer_driver.clEnqueueReadBuffer(queue, buffer, !stalled, offset, size, download.bytes,
                                             0, NULL, event) == CL_SUCCESS);
    pthread_mutex_lock(&lock);
    require(late_count < MOST_LATE);
    if (stalled)
        late[late_count++] = download;
    else
        land(download);
    pthread_mutex_unlock(&lock);
    return true;
}

void layer_land_late_downloads(void)
{
    pthread_mutex_lock(&lock);
    for (size_t i = 0; i < late_count; i++)
        land(late[i]);
    late_count = 0;
    pthread_mutex_unlock(&lock);
}
