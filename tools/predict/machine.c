#include "tools/predict/machine.h"

#include "engine_core/base/util.h"
#include "tools/common/builtin.h"
#include "tools/common/format.h"
#include "tools/common/messages.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* Starts the device, if the settings give one. Returns false where one is asked for and fails. */
static bool start_device(struct claes_engine *engine, const struct claes_cipher *cipher,
                         bool *with_device)
{
    const struct claes_settings *settings = claes_engine_settings(engine);
    bool optional = settings->route == CLAES_ROUTE_HOST ||
                    settings->device.kind == CLAES_DEVICE_AUTO ||
                    settings->device.kind == CLAES_DEVICE_NONE;
    struct claes_error err;
    enum claes_status status = claes_engine_prepare(engine, cipher, true, CLAES_TESTED, &err);

    *with_device = status == CLAES_OK;
    if (*with_device)
        printf("Device   %s\n", claes_engine_device_name(engine));
    else if (status == CLAES_E_NO_DEVICE && optional)
        printf("Device   none: %s\n", err.text);
    else
        claes_complain("%s; `claes doctor` says more", err.text);
    return *with_device || (status == CLAES_E_NO_DEVICE && optional);
}

static enum claes_status measure(struct claes_engine *engine, const struct claes_cipher *cipher,
                                 bool encrypt, bool with_device, struct claes_rates *rates,
                                 struct claes_error *err)
{
    if (!with_device)
        return claes_engine_measure_host(engine, cipher, encrypt, rates, err);
    enum claes_status status =
        claes_engine_prepare(engine, cipher, encrypt, CLAES_RATED_AFRESH, err);
    *rates = claes_engine_rates(engine, cipher, encrypt);
    return status;
}

static void print_rates_head(bool with_device)
{
    printf("\n%-12s %9s %9s %9s", "GB/s", "cached", "1 thread", "threads");
    if (with_device)
        printf(" %9s %7s %7s %7s %7s %9s", "kernel", "write", "read", "duplex", "staged",
               "latency");
    putchar('\n');
}

static void print_rates(const char *name, const struct claes_rates *rates)
{
    printf("%-12s %9.2f %9.2f %9.2f", name, rates->host_cached / 1e9, rates->host_one / 1e9,
           rates->host_all / 1e9);
    if (rates->kernel > 0)
        printf(" %9.2f %7.2f %7.2f %7.2f %7.2f %9s", rates->kernel / 1e9, rates->write / 1e9,
               rates->read / 1e9, rates->duplex / 1e9, rates->staged_all / 1e9,
               claes_format_seconds(rates->latency).text);
    putchar('\n');
    fflush(stdout);
}

static void print_plans(const struct claes_rates *rates, struct claes_call request)
{
    request.route = CLAES_ROUTE_DEVICE;
    printf(" %10s", claes_format_seconds(claes_plan(rates, &request).seconds).text);
    request.route = CLAES_ROUTE_AUTO;
    struct claes_plan plan = claes_plan(rates, &request);
    printf(" %10s %4.0f%%", claes_format_seconds(plan.seconds).text, 100 * plan.device_share);
}

static void print_times(struct claes_engine *engine, const struct claes_cipher *cipher,
                        const struct claes_rates *rates)
{
    printf("\nPredicted time of one %s update, by route\n", cipher->name);
    if (rates->kernel > 0)
        printf("%20s %27s %27s\n%9s %10s %10s %10s %5s %10s %10s %5s\n", "",
               "---- ordinary memory -----", "----- claes.h memory -----", "size", "host", "device",
               "auto", "share", "device", "auto", "share");
    else
        printf("%9s %10s %8s\n", "size", "host", "threads");

    size_t largest = claes_min(1024 * CLAES_MIB, claes_cipher_largest_update(cipher));
    for (uint64_t bytes = 256 * CLAES_KIB; bytes <= largest; bytes *= 4) {
        struct claes_call request = {.bytes = (size_t)bytes,
                                     .keystream_only =
                                         claes_cipher_mode(cipher, true)->keystream_only,
                                     .route = CLAES_ROUTE_HOST,
                                     .threads = claes_engine_threads(engine),
                                     .chunk_size = claes_engine_settings(engine)->chunk_size};
        struct claes_plan host = claes_plan(rates, &request);

        printf("%9s %10s", claes_format_size(bytes).text, claes_format_seconds(host.seconds).text);
        if (rates->kernel > 0) {
            print_plans(rates, request);
            request.pinned = true;
            print_plans(rates, request);
        } else {
            printf(" %8u", host.host_lanes);
        }
        putchar('\n');
    }
    if (rates->kernel > 0)
        puts("`share` is the device's part of the work under auto. Start-up is not included.");
}

static int predict(struct claes_engine *engine, const struct claes_cipher *only)
{
    const struct claes_cipher *shown = only != NULL ? only : &claes_ciphers[CLAES_AES_256_CTR];
    const char *cache_dir = claes_engine_settings(engine)->cache_dir;
    struct claes_rates rates[CLAES_CIPHERS];
    struct claes_error err;
    bool with_device;
    bool disturbed = false;

    if (!start_device(engine, shown, &with_device))
        return CLAES_EXIT_FAILED;
    printf("Host     %s; threads: %u\n", claes_engine_routine(engine, shown->algorithm)->name,
           claes_engine_threads(engine));
    print_rates_head(with_device);
    for (size_t i = 0; i < CLAES_CIPHERS; i++) {
        const struct claes_cipher *cipher = &claes_ciphers[i];

        if (only != NULL && cipher != only)
            continue;
        if (measure(engine, cipher, true, with_device, &rates[i], &err) != CLAES_OK)
            return claes_complain("cannot measure %s: %s", cipher->name, err.text);
        print_rates(cipher->name, &rates[i]);
        disturbed |= rates[i].disturbed;

        struct claes_rates back;
        if (claes_cipher_mode(cipher, false) == claes_cipher_mode(cipher, true))
            continue;
        if (measure(engine, cipher, false, with_device, &back, &err) != CLAES_OK)
            return claes_complain("cannot measure %s: %s", cipher->name, err.text);
        print_rates("  decrypting", &back);
        disturbed |= back.disturbed;
    }
    print_times(engine, shown, &rates[shown->id]);

    if (!with_device)
        puts("\nNothing is stored: without a device the provider needs no measured rates.");
    else if (cache_dir[0] == '\0')
        puts("\nNothing is stored, as there is no `cache_dir`.");
    else if (access(cache_dir, W_OK | X_OK) != 0 && !(disturbed && errno == ENOENT))
        return claes_complain("cannot store the rates in %s: %s; set `cache_dir` to a folder that "
                              "you can write",
                              cache_dir, strerror(errno));
    else if (disturbed)
        puts(
            "\nOther work was using the CPUs, and the rates that it disturbed are not stored. Run\n"
            "this again when the machine is quiet.");
    else
        printf("\nThe provider will find these rates in %s.\n", cache_dir);
    return CLAES_EXIT_OK;
}

int claes_predict_machine(const struct claes_cipher *only)
{
    struct claes_builtin builtin;

    if (!claes_builtin_load(&builtin, NULL, 0))
        return CLAES_EXIT_FAILED;
    int status = predict(builtin.engine, only);
    claes_builtin_unload(&builtin);
    return status;
}
