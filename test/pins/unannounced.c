/* Replaces pinned pages in the ways that raise no userfaultfd event, and those of claes.h memory,
 * which nothing watches.
 *
 *     pins_unannounced [ROUNDS] [CASE...]
 *
 * The new pages hold what the old ones did, and one byte of the input changes. Most ways take no
 * page fault in this process, so that only the guard that is meant for them can see them. */
#include "provider/claes.h"
#include "test/pins/rig.h"

#include <ctype.h>
#include <linux/userfaultfd.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/shm.h>
#include <sys/uio.h>

enum { GUARD_INSTALL = 102, GUARD_REMOVE = 103 };

/* A large buffer is one huge page, with small ones at either end. */
#define HUGE_PAGE (2 * MIB)
#define END (64 * KIB)
#define MOST (HUGE_PAGE + 2 * END)
#define ROOM (3 * HUGE_PAGE)

static unsigned long rounds = 4;
static struct test_random random_numbers = {17};
static struct rig rig;

/* The input, and the right output for it, before and after the change. */
static uint8_t input[2][MOST], output[2][MOST];

/* The pages to replace, and what the new ones are to hold. */
static struct target {
    uint8_t *start;
    size_t bytes;
    const uint8_t *contents;
} target;

static uint8_t *spare;
static int segment, requests[2], answers[2];

static void refill(void)
{
    memcpy(target.start, target.contents, target.bytes);
}

static void pass_guard_over(void)
{
    CHECK(madvise(target.start, target.bytes, GUARD_INSTALL) == 0);
    CHECK(madvise(target.start, target.bytes, GUARD_REMOVE) == 0);
}

static void by_guard(void)
{
    pass_guard_over();
    refill();
}

static void by_guard_and_collapse(void)
{
    by_guard();
    CHECK(collapse(target.start, target.bytes));
}

static void serve_fills(void)
{
    static uint8_t contents[MOST];
    close(requests[1]);
    for (struct target asked; read(requests[0], &asked, sizeof asked) == sizeof asked;) {
        struct iovec here = {contents, asked.bytes};
        struct iovec from = {(void *)asked.contents, asked.bytes};
        struct iovec to = {asked.start, asked.bytes};
        bool done = process_vm_readv(getppid(), &here, 1, &from, 1, 0) > 0 &&
                    process_vm_writev(getppid(), &here, 1, &to, 1, 0) == (ssize_t)asked.bytes;
        CHECK(write(answers[1], &done, sizeof done) == sizeof done);
    }
    _exit(0);
}

static void by_guard_and_other_process(void)
{
    bool done;
    pass_guard_over();
    CHECK(write(requests[1], &target, sizeof target) == sizeof target);
    CHECK(read(answers[0], &done, sizeof done) == sizeof done);
    if (!done)
        test_skip("a child may not write to this process's memory");
}

static void fill_segment(void)
{
    segment = shmget(IPC_PRIVATE, target.bytes, 0600);
    spare = shmat(segment, NULL, 0);
    CHECK((intptr_t)spare != -1 && shmctl(segment, IPC_RMID, NULL) == 0);
    memcpy(spare, target.contents, target.bytes);
}

static void by_shmat(void)
{
    CHECK(shmat(segment, target.start, SHM_REMAP) == target.start && shmdt(spare) == 0);
}

static void by_shmat_and_refill(void)
{
    by_shmat();
    refill();
}

static void fill_spare(void)
{
    spare = memcpy(map_random(target.bytes), target.contents, target.bytes);
}

/* Before Linux 6.17 any userfaultfd can unregister the range. */
static void by_unregistering(void)
{
    struct uffdio_range range = {(uintptr_t)target.start, target.bytes};
    CHECK(ioctl(watch_descriptor(), UFFDIO_UNREGISTER, &range) == 0);
    CHECK(mremap(spare, target.bytes, target.bytes, MREMAP_MAYMOVE | MREMAP_FIXED, target.start) ==
          target.start);
}

static int own_watch = -1;

static void by_taking_over(void)
{
    by_unregistering();
    CHECK((own_watch = watch_as_program(target.start, target.bytes)) >= 0);
}

static void by_dontneed(void)
{
    CHECK(madvise(target.start, target.bytes, MADV_DONTNEED) == 0);
    refill();
}

static void by_new_huge_pages(void)
{
    map_over(target.start, target.bytes);
    CHECK(madvise(target.start, target.bytes, MADV_HUGEPAGE) == 0);
    refill();
}

enum layout { SMALL = 1, IN_HUGE_PAGE = 2, BEFORE_HUGE_PAGE = 4, AFTER_HUGE_PAGE = 8, ANY = 15 };

struct way {
    void (*prepare)(void);
    void (*replace)(void);
    unsigned layouts;
    bool claes_memory;
    bool leaves_zeros; /* It does not refill the pages. */
};

static uint8_t *buffer_in(uint8_t *room)
{
    return room + (0 - (uintptr_t)room) % HUGE_PAGE + HUGE_PAGE - END;
}

static uint8_t *new_room(bool claes_memory)
{
    uint8_t *room =
        claes_memory ? claes_alloc(rig.claes.provider, ROOM)
                     : mmap(NULL, ROOM, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(room != NULL && room != MAP_FAILED);
    return room;
}

static void free_room(uint8_t *room, bool claes_memory)
{
    if (claes_memory)
        claes_free(room);
    else
        CHECK(munmap(room, ROOM) == 0);
}

/* Reads neither buffer beforehand, which would fill their missing pages. Gives the direct bytes. */
static uint64_t update(const uint8_t *want, uint64_t *wrong_bytes)
{
    uint64_t before = test_counters(&rig.claes).direct_bytes;
    int length;
    test_stream_restart(&rig.stream, false);
    CHECK(EVP_CipherUpdate(rig.stream.context, rig.out, &length, rig.in, (int)rig.bytes));
    if (memcmp(rig.out, want, rig.bytes) != 0) {
        for (size_t i = 0; i < rig.bytes; i++)
            *wrong_bytes += rig.out[i] != want[i];
    }
    return test_counters(&rig.claes).direct_bytes - before;
}

static void expect_output(size_t version)
{
    test_stream_restart(&rig.stream, false);
    test_stream_expect(&rig.stream, input[version], output[version], rig.bytes);
}

static void pin_buffers(uint64_t *wrong_bytes)
{
    memcpy(rig.in, input[0], rig.bytes);
    for (double start = seconds_now(); update(output[0], wrong_bytes) < rig.bytes;)
        check_patience(start);
}

static void play_round(const struct way *way, enum layout layout, bool of_output,
                       uint64_t *wrong_bytes)
{
    uint8_t *rooms[] = {new_room(way->claes_memory), new_room(way->claes_memory)};
    rig.in = buffer_in(rooms[0]);
    rig.out = buffer_in(rooms[1]);
    rig.bytes = layout == SMALL ? BYTES : MOST;

    /* The changed byte is in no chunk's first or last block. */
    size_t offset = layout == BEFORE_HUGE_PAGE ? 0 : layout == AFTER_HUGE_PAGE ? MOST - END : END;
    size_t bytes = layout == IN_HUGE_PAGE ? HUGE_PAGE : END;
    size_t at = offset + test_random_below(&random_numbers, bytes / PAGE) * PAGE + 32 +
                test_random_below(&random_numbers, PAGE - 64);
    if (way->leaves_zeros)
        memset(input[0] + offset, 0, bytes);
    memcpy(input[1], input[0], rig.bytes);
    input[way->leaves_zeros ? 0 : 1][at] ^= 1;
    expect_output(0);
    expect_output(1);
    target = (struct target){(of_output ? rig.out : rig.in) + offset, bytes,
                             (of_output ? output[0] : input[1]) + offset};
    if (way->prepare != NULL)
        way->prepare();

    pin_buffers(wrong_bytes);
    rig.in[at] = of_output ? input[1][at] : rig.in[at];
    way->replace();
    (void)update(output[1], wrong_bytes);

    CHECK(own_watch < 0 || close(own_watch) == 0);
    own_watch = -1;
    free_room(rooms[0], way->claes_memory);
    free_room(rooms[1], way->claes_memory);
}

static void need_guard_regions(void)
{
    if (madvise(NULL, 0, GUARD_INSTALL) != 0)
        test_skip("this kernel has no guard regions");
}

static void need_huge_pages(void)
{
    uint8_t *room = map_random(2 * HUGE_PAGE);
    need_guard_regions();
    if (!collapse(room + (0 - (uintptr_t)room) % HUGE_PAGE, HUGE_PAGE))
        test_skip("this system gives no huge pages of 2 MiB");
    CHECK(munmap(room, 2 * HUGE_PAGE) == 0);
}

static void open_rig(const char *settings)
{
    prepare_for_pins();
    rig = rig_open("AES-128-CTR", settings);
    test_random_fill(&random_numbers, input[0], MOST);
}

/* Every third round replaces the output. */
static void play(const char *name, struct way way)
{
    uint64_t wrong_bytes = 0;
    unsigned layout = AFTER_HUGE_PAGE;
    open_rig("chunk_size = 512K");
    for (unsigned long round = 0; round < rounds; round++) {
        do
            layout = layout == AFTER_HUGE_PAGE ? SMALL : 2 * layout;
        while ((way.layouts & layout) == 0);
        play_round(&way, (enum layout)layout, round % 3 == 2, &wrong_bytes);
        if (test_counters(&rig.claes).device_errors > 0)
            FAIL("%s: a device error in round %lu, after %llu wrong bytes", name, round,
                 (unsigned long long)wrong_bytes);
    }
    printf("%s: %lu rounds, %llu wrong bytes, %llu direct bytes\n", name, rounds,
           (unsigned long long)wrong_bytes,
           (unsigned long long)test_counters(&rig.claes).direct_bytes);
    CHECK_EQUAL(wrong_bytes, 0);
    rig_close(&rig);
}

static void guard_region(void)
{
    need_guard_regions();
    play("guard region", (struct way){.replace = by_guard, .layouts = ANY});
}

static void guard_region_left_empty(void)
{
    need_guard_regions();
    play("guard region, left empty",
         (struct way){.replace = pass_guard_over, .layouts = ANY, .leaves_zeros = true});
}

static void guard_region_made_huge_again(void)
{
    need_huge_pages();
    play("guard region, made huge again",
         (struct way){.replace = by_guard_and_collapse, .layouts = IN_HUGE_PAGE});
}

static void guard_region_filled_by_another_process(void)
{
    need_huge_pages();
    (void)prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    CHECK(pipe(requests) == 0 && pipe(answers) == 0);
    pid_t child = fork_child();
    if (child == 0)
        serve_fills();
    play("guard region, filled by another process",
         (struct way){.replace = by_guard_and_other_process, .layouts = IN_HUGE_PAGE});
    close(requests[1]);
    expect_success(child);
}

static void shared_memory(void)
{
    play("shmat", (struct way){fill_segment, by_shmat_and_refill, .layouts = ANY});
}

static void shared_memory_filled_before(void)
{
    play("shmat, filled before", (struct way){fill_segment, by_shmat, .layouts = SMALL});
}

static void unregistered(void)
{
    play("unregistered", (struct way){fill_spare, by_unregistering, .layouts = SMALL});
}

static void taken_over(void)
{
    play("another userfaultfd", (struct way){fill_spare, by_taking_over, .layouts = SMALL});
}

/* A buffer elsewhere in the mapping has it registered again. The new pages are in huge ones, and
 * were not collapsed, so nothing else tells them from the old. */
static void by_registering_again(void)
{
    struct rig beside = rig;
    uint8_t *mapping = rig.in - (HUGE_PAGE - END);
    struct uffdio_range range = {(uintptr_t)mapping, 2 * HUGE_PAGE + END};
    CHECK(ioctl(watch_descriptor(), UFFDIO_UNREGISTER, &range) == 0);
    map_over(mapping, range.len);
    CHECK(madvise(mapping, range.len, MADV_HUGEPAGE) == 0);
    memcpy(rig.in, input[1], rig.bytes);
    beside.in = beside.out = mapping;
    beside.bytes = BYTES;
    for (int i = 0; i < 2; i++)
        (void)rig_update(&beside);
}

static void registered_again(void)
{
    need_huge_pages();
    play("registered again",
         (struct way){.replace = by_registering_again, .layouts = IN_HUGE_PAGE});
}

static void claes_memory_dropped(void)
{
    play("claes.h, MADV_DONTNEED",
         (struct way){.replace = by_dontneed, .layouts = ANY, .claes_memory = true});
}

static void claes_memory_mapped_over(void)
{
    play("claes.h, mmap",
         (struct way){.replace = by_new_huge_pages, .layouts = IN_HUGE_PAGE, .claes_memory = true});
}

/* In small pages, as huge ones would show the change. */
static void claes_memory_shared(void)
{
    need_guard_regions();
    CHECK(prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0) == 0);
    play("claes.h, shmat",
         (struct way){fill_segment, by_shmat, .layouts = SMALL, .claes_memory = true});
}

static void take_a_fault(void)
{
    CHECK(munmap(map_random(PAGE), PAGE) == 0);
}

/* Another program's collapse may cost a pin, so not every update has to do without. */
static void expect_pins_to_last(bool claes_memory, size_t bytes, bool faults, size_t least_direct)
{
    uint64_t wrong_bytes = 0;
    unsigned lasted = 0;
    rig.in = buffer_in(new_room(claes_memory));
    rig.out = buffer_in(new_room(claes_memory));
    rig.bytes = bytes;
    expect_output(0);
    pin_buffers(&wrong_bytes);
    for (double start = seconds_now(); lasted < 3; check_patience(start)) {
        uint64_t pinned = layer_pin_totals().created;
        if (faults)
            take_a_fault();
        bool direct = update(output[0], &wrong_bytes) >= least_direct;
        lasted = direct && layer_pin_totals().created == pinned ? lasted + 1 : 0;
    }
    CHECK_EQUAL(wrong_bytes, 0);
}

static void stray_faults_cost_only_the_ends(void)
{
    need_huge_pages();
    forgive_leaks();
    open_rig("chunk_size = 512K");
    expect_pins_to_last(false, MOST, true, HUGE_PAGE);
    uint64_t wrong_bytes = 0;
    pin_buffers(&wrong_bytes); /* The ends come back once the faults have stopped. */
    CHECK_EQUAL(wrong_bytes, 0);
    expect_pins_to_last(true, MOST, true, HUGE_PAGE);
    rig_close(&rig);
}

/* Each update faults in the layer's own buffers. */
static void faults_in_an_update_cost_nothing(void)
{
    open_rig("");
    CHECK(CLAES_SANITIZED || mallopt(M_MMAP_THRESHOLD, 64 * KIB));
    expect_pins_to_last(false, BYTES, false, BYTES);
    rig_close(&rig);
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {
        {"guard-region", guard_region},
        {"guard-region-left-empty", guard_region_left_empty},
        {"guard-region-made-huge-again", guard_region_made_huge_again},
        {"guard-region-filled-by-another-process", guard_region_filled_by_another_process},
        {"shmat", shared_memory},
        {"shmat-filled-before", shared_memory_filled_before},
        {"unregistered", unregistered},
        {"taken-over", taken_over},
        {"registered-again", registered_again},
        {"claes-memory-dropped", claes_memory_dropped},
        {"claes-memory-mapped-over", claes_memory_mapped_over},
        {"claes-memory-shared", claes_memory_shared},
        {"stray-faults-cost-only-the-ends", stray_faults_cost_only_the_ends},
        {"faults-in-an-update-cost-nothing", faults_in_an_update_cost_nothing},
    };
    bool counted = argc > 1 && isdigit((unsigned char)*argv[1]);
    if (counted) {
        rounds = strtoul(argv[1], NULL, 10);
        argv[1] = argv[0];
    }
    test_device();
    return run_cases(argc - counted, argv + counted, cases, COUNT(cases));
}
