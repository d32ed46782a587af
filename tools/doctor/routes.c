/* A loaded module does not show its engine, so this makes another from the same settings. */
#include "engine_core/engine.h"
#include "tools/common/format.h"
#include "tools/doctor/doctor.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#define LARGEST_UPDATE (1024 * CLAES_MIB)

/* `route = device` asks for a device, but the settings or the machine have none to give. */
static void judge_no_device(struct doctor *doctor, const char *why)
{
    if (doctor->settings.route != CLAES_ROUTE_DEVICE)
        return;
    bool fails = doctor->settings.fail_on_device_error;
    finding(&doctor->findings, fails ? FAULT : WARNING, "The route is `device`, but %s: %s.", why,
            fails ? "large updates fail" : "everything runs on the host");
    cure(&doctor->findings, "Set `device` to one that `claes devices` lists, or `route = auto`.");
}

/* Prints the device that the settings choose, and returns whether there is one. */
static bool find_device(struct doctor *doctor)
{
    const struct claes_device_choice *choice = &doctor->settings.device;
    struct claes_device_list list;
    struct claes_error err;

    if (doctor->settings.route == CLAES_ROUTE_HOST) {
        report("%-14s none, as the route is `host`", "Device");
        return false;
    }
    if (choice->kind == CLAES_DEVICE_NONE) {
        report("%-14s none, as set", "Device");
        judge_no_device(doctor, "`device = none`");
        return false;
    }

    bool listed = claes_device_list_read(&list, &err) == CLAES_OK;
    const struct claes_device_info *device = claes_device_list_choose(&list, choice);
    bool found = device != NULL;
    if (found) {
        report("%-14s %u:%u %s (%s)", "Device", device->platform, device->device, device->name,
               device->platform_name);
    } else if (choice->kind == CLAES_DEVICE_AUTO) {
        report("%-14s none: %s", "Device", listed ? "OpenCL has no usable GPU" : err.text);
        judge_no_device(doctor, "there is no GPU");
    } else {
        report("%-14s none matches", "Device");
        finding(&doctor->findings, FAULT, "No usable OpenCL device matches `device = %s`%s%s.",
                choice->text, listed ? "" : ": ", listed ? "" : err.text);
        cure(&doctor->findings, "Choose one that `claes devices` lists, or install its driver.");
    }
    claes_device_list_free(&list);
    return found;
}

/* The ciphers that are offered. Beyond ECB and CTR each has a program of its own to be built and
 * rated, so there the longest key stands for its family. */
static bool is_examined(const struct doctor *doctor, const struct claes_cipher *cipher)
{
    bool basic = cipher->family == CLAES_ECB || cipher->family == CLAES_CTR;

    for (size_t i = cipher->id + 1; i < CLAES_CIPHERS && !basic; i++) {
        if (claes_ciphers[i].family == cipher->family && is_offered(doctor, &claes_ciphers[i]))
            return false;
    }
    return is_offered(doctor, cipher);
}

/* Starts the device as the provider would, and returns whether it works. */
static bool test_device(struct doctor *doctor, struct claes_engine *engine)
{
    enum claes_readiness readiness =
        doctor->settings.route == CLAES_ROUTE_AUTO ? CLAES_RATED : CLAES_TESTED;
    struct claes_error err;

    for (size_t i = 0; i < CLAES_CIPHERS; i++) {
        if (!is_examined(doctor, &claes_ciphers[i]))
            continue;
        if (claes_engine_prepare(engine, &claes_ciphers[i], true, readiness, &err) != CLAES_OK) {
            report("%-14s FAILED", "  self-test");
            finding(&doctor->findings, FAULT, "The device fails with %s: %s.",
                    claes_ciphers[i].name, err.text);
            cure(&doctor->findings, "Update its driver or free its memory; or set another "
                                    "`device`, or `none`.");
            return false;
        }
    }
    report("%-14s passed: kernels built and checked for the ciphers routed below", "  self-test");
    return true;
}

/* For after the device's start, which makes the folder if it can. */
static void check_cache(struct doctor *doctor)
{
    const char *folder = doctor->settings.cache_dir;

    if (folder[0] == '\0' || access(folder, W_OK | X_OK) == 0)
        return;
    finding(&doctor->findings, WARNING,
            "Every program compiles and calibrates anew, as %s cannot be written: %s.", folder,
            strerror(errno));
    cure(&doctor->findings, "Set `cache_dir` to a folder that this user can write.");
}

static void check_pins(struct doctor *doctor, struct claes_engine *engine)
{
    const char *why = claes_engine_why_no_pins(engine);
    bool always = doctor->settings.pin == CLAES_PIN_ALWAYS;

    if (why == NULL) {
        report("%-14s kept: a large buffer that comes back is routed like claes.h memory%s",
               "  pins", always ? "" : ", unless in place");
        return;
    }
    report("%-14s not kept: %s", "  pins", why);
    if (!always)
        return;
    finding(&doctor->findings, WARNING, "Despite `pin = always`, no pins are kept: %s.", why);
    cure(&doctor->findings,
         "Pins need a `pin_limit` above 0, Linux 5.19, and a seccomp profile that "
         "allows userfaultfd. Memory from claes.h needs none of these.");
}

static bool uses_threads(struct claes_plan plan)
{
    return plan.host_lanes > 1;
}

static bool uses_device(struct claes_plan plan)
{
    return plan.device_lanes > 0;
}

/* The first size whose plan `takes` a route, of the powers of two and the explicit threshold. */
static struct claes_text first_size(struct claes_engine *engine, const struct claes_cipher *cipher,
                                    bool pinned, bool (*takes)(struct claes_plan))
{
    size_t threshold = claes_engine_settings(engine)->offload_threshold;
    size_t bytes = cipher->algorithm->block_bytes;

    if (threshold != CLAES_SIZE_AUTO && threshold > bytes)
        bytes = threshold;
    while (!takes(claes_engine_plan(engine, cipher, true, bytes, pinned))) {
        size_t next = 1;

        if (bytes >= LARGEST_UPDATE)
            return (struct claes_text){"never"};
        while (next <= bytes)
            next *= 2;
        bytes = next;
    }
    return claes_format_size(bytes);
}

static bool reads_ahead(struct claes_engine *engine, const struct claes_cipher *cipher)
{
    const struct claes_settings *settings = claes_engine_settings(engine);
    struct claes_rates rates = claes_engine_rates(engine, cipher, true);

    if (settings->readahead != CLAES_READAHEAD_AUTO)
        return settings->readahead == CLAES_READAHEAD_ON;
    return settings->route == CLAES_ROUTE_DEVICE || claes_plan_readahead(&rates);
}

static void print_routes(const struct doctor *doctor, struct claes_engine *engine, bool with_device)
{
    static const struct claes_text never = {"never"};

    puts("\nRoute, from    host threads  device        device, claes.h   CTR read-ahead");
    for (size_t i = 0; i < CLAES_CIPHERS; i++) {
        const struct claes_cipher *cipher = &claes_ciphers[i];

        if (!is_examined(doctor, cipher))
            continue;
        const char *readahead = with_device && reads_ahead(engine, cipher) ? "yes" : "no";

        report("  %-12s %-13s %-13s %-17s %s", cipher->name,
               first_size(engine, cipher, false, uses_threads).text,
               (with_device ? first_size(engine, cipher, false, uses_device) : never).text,
               (with_device ? first_size(engine, cipher, true, uses_device) : never).text,
               cipher->family == CLAES_CTR ? readahead : "-");
    }
    puts("  Sizes are of one update. Smaller updates run on the calling thread.");
}

static void print_host(struct claes_engine *engine)
{
    const char *basic = claes_engine_routine(engine, &claes_algorithms[CLAES_AES_128])->name;
    const char *gcm = claes_engine_routine(engine, &claes_algorithms[CLAES_AES_128_FOR_GCM])->name;
    const char *magma = claes_engine_routine(engine, &claes_algorithms[CLAES_MAGMA])->name;
    unsigned threads = claes_engine_threads(engine);
    if (strcmp(basic, gcm) == 0)
        report("%-14s %s for AES, %s for Magma; threads: %u", "Host", basic, magma, threads);
    else
        report("%-14s %s for ECB and CTR, %s for GCM, XTS and sealed files, %s for Magma; "
               "threads: %u",
               "Host", basic, gcm, magma, threads);
}

void check_routes(struct doctor *doctor)
{
    struct claes_settings settings = doctor->settings;
    struct claes_engine *engine;
    struct claes_error err;

    putchar('\n');
    bool with_device = find_device(doctor);
    if (!with_device)
        settings.route = CLAES_ROUTE_HOST;
    if (claes_engine_new(&settings, &engine, &err) != CLAES_OK) {
        finding(&doctor->findings, FAULT, "claes cannot start: %s.", err.text);
        cure(&doctor->findings, "Try another `host` routine.");
        return;
    }
    with_device = with_device && test_device(doctor, engine);
    if (with_device) {
        check_pins(doctor, engine);
        check_cache(doctor);
    }
    print_host(engine);
    print_routes(doctor, engine, with_device);
    claes_engine_free(engine);
}
