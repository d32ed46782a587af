/* claes.h, with claes, with another provider and with none. */
#include "test/support/support.h"

#include "provider/claes.h"

#include <string.h>
#include <unistd.h>

static uint8_t *allocate(const OSSL_PROVIDER *provider, size_t bytes)
{
    uint8_t *memory = claes_alloc(provider, bytes);
    test_note("an allocation of %zu bytes", bytes);
    CHECK(memory != NULL && (uintptr_t)memory % CLAES_ALIGNMENT == 0);
    for (size_t i = 0; i < bytes; i++)
        CHECK(memory[i] == 0);
    memset(memory, 0x5a, bytes);
    return memory;
}

/* Several updates, as claes pins memory only after the first. */
static void check_usable(const struct test_claes *claes, uint8_t *in, uint8_t *out, size_t bytes)
{
    struct test_random random = {bytes};
    struct test_counters before = test_counters(claes);
    struct test_stream stream = test_stream_open(claes, test_keying("AES-128-CTR", &random));
    for (int turn = 0; turn < 3; turn++)
        test_stream_update(&stream, in, out, bytes);
    test_stream_close(&stream);
    /* The host does a partial page. */
    size_t whole_pages = bytes - bytes % (size_t)sysconf(_SC_PAGESIZE);
    CHECK_EQUAL(test_counters(claes).device_bytes - before.device_bytes, 3 * whole_pages);
}

static void check_allocations(const OSSL_PROVIDER *provider)
{
    static const size_t sizes[] = {0, 1, 4095, 4096, 4097, MIB + 1};
    for (size_t i = 0; i < COUNT(sizes); i++)
        claes_free(allocate(provider, sizes[i]));
    CHECK(claes_alloc(provider, SIZE_MAX) == NULL);
    CHECK(claes_alloc(provider, SIZE_MAX - CLAES_ALIGNMENT) == NULL);
}

static struct test_claes load(void)
{
    return test_load("device = %s\nroute = device\nchunk_size = 64K", test_device());
}

int main(void)
{
    struct test_claes claes = load();
    OSSL_PROVIDER *other = OSSL_PROVIDER_load(test_default_library(), "default");
    const OSSL_PROVIDER *const owners[] = {claes.provider, other, NULL};
    uint8_t *kept[COUNT(owners)];
    for (size_t i = 0; i < COUNT(owners); i++) {
        check_allocations(owners[i]);
        kept[i] = allocate(owners[i], MIB);
    }
    claes_free(NULL);
    CHECK(claes_alloc(claes.provider, SIZE_MAX / 4) == NULL);
    /* Allocating starts no device. */
    CHECK(test_device_name(&claes)[0] == '\0');

    for (size_t from = 0; from < COUNT(owners); from++)
        for (size_t to = 0; to < COUNT(owners); to++)
            check_usable(&claes, kept[from], kept[to], MIB / 4);

    /* New memory often gets the address of freed memory, whose old pages must not be used. */
    for (size_t round = 0; round < 8; round++) {
        uint8_t *memory = allocate(claes.provider, MIB);
        check_usable(&claes, memory, memory, MIB - 16 * round);
        claes_free(memory);
    }
    CHECK_EQUAL(test_counters(&claes).device_errors, 0);

    /* The memory keeps its contents past the unload, and serves the next instance. */
    memcpy(kept[2], kept[0], MIB);
    test_unload(&claes);
    CHECK_BYTES(kept[0], kept[2], MIB);
    claes = load();
    check_usable(&claes, kept[0], kept[0], MIB);
    CHECK_EQUAL(test_counters(&claes).device_errors, 0);
    test_unload(&claes);
    for (size_t i = 0; i < COUNT(owners); i++)
        claes_free(kept[i]);
    OSSL_PROVIDER_unload(other);
    return 0;
}
