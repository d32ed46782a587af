/* What the `device`, `route` and `on_device_error` settings do with one large update. */
#include "test/support/support.h"

#include "provider/reasons.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define LARGE (256 * KIB)

static struct test_stream open_stream(const struct test_claes *claes)
{
    struct test_random random = {13};
    return test_stream_open(claes, test_keying("AES-128-CTR", &random));
}

static void check_counts(struct test_claes *claes, uint64_t by_device, uint64_t errors)
{
    struct test_stream stream = open_stream(claes);
    test_stream_feed(&stream, LARGE, true);
    test_stream_feed(&stream, LARGE, false);
    test_stream_close(&stream);

    struct test_counters counters = test_counters(claes);
    CHECK_EQUAL(counters.device_bytes, by_device);
    CHECK_EQUAL(counters.host_bytes, 2 * LARGE - by_device);
    CHECK_EQUAL(counters.device_errors, errors);
    CHECK_EQUAL(test_device_name(claes)[0] != '\0', by_device != 0);
}

static void check_host_does_it(const char *device, const char *more, uint64_t errors)
{
    test_note("device = %s, %s", device, more);
    struct test_claes claes = test_load("device = %s\n%s", device, more);
    check_counts(&claes, 0, errors);
    test_unload(&claes);
}

static void check_refused(const char *device)
{
    test_note("device = %s, with on_device_error = fail", device);
    struct test_claes claes =
        test_load("device = %s\nroute = device\non_device_error = fail\nreadahead = off", device);
    struct test_stream stream = open_stream(&claes);
    uint8_t *data = calloc(1, LARGE);
    int length;
    test_stream_feed(&stream, KIB, false);
    for (int attempt = 0; attempt < 2; attempt++) {
        CHECK(!EVP_CipherUpdate(stream.context, data, &length, data, (int)LARGE));
        CHECK(test_take_reason(CLAES_R_NO_DEVICE));
    }
    free(data);
    test_stream_close(&stream);
    test_unload(&claes);
}

int main(void)
{
    char part[64];
    check_host_does_it("none", "route = device", 0);
    check_refused("none");

    struct test_claes claes = test_load("device = %s\nroute = device", test_device());
    check_counts(&claes, 2 * LARGE, 0);
    snprintf(part, sizeof part, "%.10s", test_device_name(&claes) + 1);
    test_unload(&claes);

    for (char *letter = part; *letter != '\0'; letter++)
        *letter = (char)(islower(*letter) ? toupper(*letter) : tolower(*letter));
    test_note("device = %s", part);
    claes = test_load("device = \"%s\"\nroute = device\non_device_error = fail", part);
    check_counts(&claes, 2 * LARGE, 0);
    test_unload(&claes);

    check_host_does_it(test_device(), "route = host\non_device_error = fail", 0);
    check_host_does_it(test_device(), "route = device\nreadahead = off\noffload_threshold = 257K",
                       0);
    check_host_does_it("no such device", "route = device", 1);
    check_host_does_it("99:0", "route = device", 1);
    check_refused("no such device");
    if (getenv("CLAES_TEST_DEVICE") == NULL && strcmp(test_device(), "cpu") == 0) {
        check_host_does_it("auto", "route = device", 0);
        check_host_does_it("gpu", "route = device", 1);
        check_refused("auto");
    }
    return 0;
}
