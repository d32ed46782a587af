/* Buffers that are used in turns: halves, rings, and now whole and now in parts. */
#include "test/pins/rig.h"

#include <malloc.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { GUARD_INSTALL = 102, GUARD_REMOVE = 103 };
enum { MOST_TURNS = 9, STEADY_LAPS = 3 };

#define HUGE_PAGE (2 * MIB)

struct lap {
    struct turn {
        uint8_t *in, *out;
        size_t bytes;
    } turns[MOST_TURNS];
    size_t count;
    size_t ends; /* What an update may leave to the host. */
    bool faults; /* The program takes one before each update. */
};

static struct rig rig;

static void open_rig(const char *settings)
{
    prepare_for_pins();
    forgive_leaks();
    rig = rig_open("AES-128-CTR", settings);
}

/* Small pages stay pinned only while the process takes no fault, so the heap, which the driver and
 * the layer allocate from, is filled beforehand. */
static void open_rig_without_faults(void)
{
    if (CLAES_SANITIZED && madvise(NULL, 0, GUARD_INSTALL) == 0)
        test_skip("a sanitizer's allocator takes page faults all the time");
    (void)mallopt(M_ARENA_MAX, 1);
    (void)mallopt(M_MMAP_MAX, 0);
    (void)mallopt(M_TRIM_THRESHOLD, 1024 * MIB);
    layer_fault_in_pins();
    open_rig("");
    (void)rig_update(&rig);
    uint8_t *heap = malloc(16 * MIB);
    CHECK(heap != NULL);
    explicit_bzero(heap, 16 * MIB);
    free(heap);
}

static uint64_t take_turn(struct turn turn)
{
    static uint8_t want[2 * HUGE_PAGE];
    uint64_t before = test_counters(&rig.claes).direct_bytes;
    int length;
    test_stream_restart(&rig.stream, false);
    test_stream_expect(&rig.stream, turn.in, want, turn.bytes);
    CHECK(EVP_CipherUpdate(rig.stream.context, turn.out, &length, turn.in, (int)turn.bytes));
    CHECK_BYTES(turn.out, want, turn.bytes);
    return test_counters(&rig.claes).direct_bytes - before;
}

/* Whether all went by DMA, and no pin was made. */
static bool is_steady(const struct lap *lap)
{
    uint64_t pinned = layer_pin_totals().created;
    bool direct = true;
    for (const struct turn *turn = lap->turns; turn < lap->turns + lap->count; turn++) {
        if (lap->faults)
            CHECK(munmap(map_random(PAGE), PAGE) == 0);
        direct &= take_turn(*turn) >= turn->bytes - lap->ends;
    }
    return direct && layer_pin_totals().created == pinned;
}

static void settle(const struct lap *lap)
{
    double start = seconds_now();
    for (unsigned steady = 0; steady < STEADY_LAPS; check_patience(start))
        steady = is_steady(lap) ? steady + 1 : 0;
}

static struct lap ring(uint8_t *in, uint8_t *out, size_t parts, size_t bytes)
{
    struct lap lap = {.count = parts, .ends = 2 * PAGE + 32};
    for (size_t i = 0; i < parts; i++)
        lap.turns[i] = (struct turn){in + i * bytes, out + i * bytes, bytes};
    return lap;
}

static void rings_of(size_t bytes, size_t skew)
{
    static const size_t parts[] = {2, 3, 4, 8};
    for (size_t i = 0; i < COUNT(parts); i++) {
        size_t all = parts[i] * bytes + skew;
        uint8_t *in = map_random(all), *out = map_random(all);
        struct lap lap = ring(in + skew, out + skew, parts[i], bytes);
        test_note("%zu parts of %zu bytes, from %zu", parts[i], bytes, skew);
        settle(&lap);
        CHECK(munmap(in, all) == 0 && munmap(out, all) == 0);
    }
}

static void rings(void)
{
    open_rig_without_faults();
    rings_of(BYTES, 0);
    rings_of(BYTES + 1008, 48);
    rig_close(&rig);
}

/* No two updates cover the same range. */
static void parts_that_move(void)
{
    struct test_random random = {5};
    open_rig_without_faults();
    uint8_t *in = map_random(4 * BYTES), *out = map_random(4 * BYTES);
    double start = seconds_now();
    for (unsigned steady = 0; steady < 20; check_patience(start)) {
        size_t at = test_random_below(&random, 3 * BYTES);
        struct lap lap = ring(in + at, out + at, 1, BYTES);
        steady = is_steady(&lap) ? steady + 1 : 0;
    }
    rig_close(&rig);
}

static void halves_that_change_places(void)
{
    open_rig_without_faults();
    uint8_t *both = memset(malloc(2 * BYTES), 7, 2 * BYTES);
    settle(&(struct lap){
        {{both, both + BYTES, BYTES}, {both + BYTES, both, BYTES}}, 2, .ends = 2 * PAGE + 32});
    rig_close(&rig);
}

static void whole_and_in_parts(void)
{
    open_rig_without_faults();
    for (size_t parts = 2; parts <= 8; parts *= 2) {
        uint8_t *in = map_random(parts * BYTES + PAGE) + 16;
        uint8_t *out = map_random(parts * BYTES + PAGE) + 16;
        struct lap in_parts = ring(in, out, parts, BYTES), mixed = in_parts;
        mixed.turns[mixed.count++] = (struct turn){in, out, parts * BYTES};
        test_note("%zu parts", parts);
        if (parts == 4)
            settle(&in_parts);
        settle(&mixed);
        CHECK(munmap(map_random(PAGE), PAGE) == 0);
        settle(&in_parts);
    }
    rig_close(&rig);
}

static uint8_t *in_huge_page(uint8_t *room)
{
    return room + (0 - (uintptr_t)room) % HUGE_PAGE;
}

static void need_guards_and_huge_pages(void)
{
    if (madvise(NULL, 0, GUARD_INSTALL) != 0 ||
        !collapse(in_huge_page(map_random(2 * HUGE_PAGE)), HUGE_PAGE))
        test_skip("this system has no guard regions, or gives no huge pages of 2 MiB");
}

static struct lap huge_halves(void)
{
    return ring(in_huge_page(map_random(3 * HUGE_PAGE)), in_huge_page(map_random(3 * HUGE_PAGE)), 2,
                HUGE_PAGE);
}

/* To move one half into huge pages must cast no doubt on the other. Another program's collapse may
 * cost a pin, so not every try has to do without. */
static void each_half_is_pinned_once(void)
{
    need_guards_and_huge_pages();
    open_rig("chunk_size = 512K");
    for (double start = seconds_now();; check_patience(start)) {
        struct lap lap = huge_halves();
        lap.faults = true;
        (void)take_turn((struct turn){rig.in, rig.out, BYTES / 2});
        uint64_t before = layer_pin_totals().created;
        settle(&lap);
        if (layer_pin_totals().created - before == 4 * HUGE_PAGE)
            break;
    }
    rig_close(&rig);
}

static void pass_guard_over(uint8_t *start, size_t bytes)
{
    CHECK(madvise(start, bytes, GUARD_INSTALL) == 0 && madvise(start, bytes, GUARD_REMOVE) == 0);
}

static void pin_another(struct turn turn)
{
    for (double start = seconds_now(); take_turn(turn) == 0;)
        check_patience(start);
}

/* The change is in one byte, which the check of a block in each page is unlikely to meet. */
static void replaced_while_another_is_pinned(void)
{
    static uint8_t saved[HUGE_PAGE];
    need_guards_and_huge_pages();
    open_rig("chunk_size = 512K");
    struct lap lap = huge_halves();
    uint8_t *in = lap.turns[0].in;
    lap.count = 1;
    settle(&lap);
    memcpy(saved, in, HUGE_PAGE);
    saved[5000] ^= 1;
    pass_guard_over(in, HUGE_PAGE);
    memcpy(in, saved, HUGE_PAGE);
    CHECK(collapse(in, HUGE_PAGE));
    pin_another(lap.turns[1]);
    (void)take_turn(lap.turns[0]);
    CHECK_EQUAL(test_counters(&rig.claes).device_errors, 0);
    rig_close(&rig);
}

/* As if the program had freed a buffer with a page missing, and the driver been given it. */
static void refilled_by_the_driver(void)
{
    need_guards_and_huge_pages();
    open_rig_without_faults();
    struct lap lap = ring(map_random(2 * BYTES), map_random(2 * BYTES), 2, BYTES);
    uint8_t *page = lap.turns[0].in + 3 * PAGE;
    memset(page, 0, PAGE);
    (void)take_turn(lap.turns[1]);
    (void)take_turn(lap.turns[1]);
    lap.count = 1;
    settle(&lap);
    pass_guard_over(page, PAGE);
    layer_touch_in_pins(page);
    pin_another(lap.turns[1]);
    page[100] = 1; /* The pin's page has a zero there. */
    (void)take_turn(lap.turns[0]);
    CHECK_EQUAL(test_counters(&rig.claes).device_errors, 0);
    rig_close(&rig);
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {
        {"rings", rings},
        {"parts-that-move", parts_that_move},
        {"halves-that-change-places", halves_that_change_places},
        {"whole-and-in-parts", whole_and_in_parts},
        {"each-half-is-pinned-once", each_half_is_pinned_once},
        {"replaced-while-another-is-pinned", replaced_while_another_is_pinned},
        {"refilled-by-the-driver", refilled_by_the_driver},
    };
    test_device();
    return run_cases(argc, argv, cases, COUNT(cases));
}
