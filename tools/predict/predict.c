/* `claes predict`: its options, and the plain RAT worksheet. */
#include "engine_core/engine.h"
#include "tools/common/flags.h"
#include "tools/common/messages.h"
#include "tools/predict/machine.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

static const char help[] =
    "Usage: claes predict [--cipher NAME]\n"
    "       claes predict --bytes SIZE --element-bytes N --ops-per-element N --clock-mhz N\n"
    "                     --ops-per-cycle N --read-mibs N --write-mibs N --host-seconds N\n\n"
    "The first form measures this machine under the settings in force, stores the rates for\n"
    "the provider, and shows the predicted time by size and route.\n\n"
    "  --cipher NAME        measure and show this cipher alone, such as magma-ctr\n\n"
    "The second is the worksheet of the Reconfigurable Amenability Test, for any\n"
    "co-processor. It measures nothing, and needs all eight values.\n\n"
    "  --bytes SIZE         the data, sent once each way: 1073741824 or 1G\n"
    "  --element-bytes N    the size of one element\n"
    "  --ops-per-element N  the operations that one element takes\n"
    "  --clock-mhz N        the co-processor's clock\n"
    "  --ops-per-cycle N    the operations that it completes in a cycle\n"
    "  --read-mibs N        MiB a second from the co-processor\n"
    "  --write-mibs N       MiB a second to the co-processor\n"
    "  --host-seconds N     the host's time for the same work\n\n"
    "  -h, --help           show this help\n\n"
    "Exit status: 0; 1 where the measurement fails; 2 for a wrong option.\n";

/* The worksheet's values, in the order of `names`. */
enum { BYTES, ELEMENT, OPS, CLOCK, OPS_PER_CYCLE, READ, WRITE, HOST, VALUES };

static const char *const names[VALUES] = {"bytes",      "element-bytes", "ops-per-element",
                                          "clock-mhz",  "ops-per-cycle", "read-mibs",
                                          "write-mibs", "host-seconds"};

/* The positive number that `text` spells, or 0. */
static double parse_value(int option, const char *text)
{
    size_t bytes;
    char *end;

    if ((option == BYTES || option == ELEMENT) && claes_parse_size(text, &bytes))
        return (double)bytes;
    double value = strtod(text, &end);
    return *end == '\0' && isfinite(value) && value > 0 ? value : 0;
}

static int print_worksheet(const double values[VALUES])
{
    for (int i = 0; i < VALUES; i++) {
        if (values[i] == 0)
            return claes_usage_error("the worksheet also needs --%s", names[i]);
    }
    struct claes_rat rat = claes_rat(&(struct claes_rat_input){
        .bytes = values[BYTES],
        .element_bytes = values[ELEMENT],
        .ops_per_element = values[OPS],
        .clock_hz = values[CLOCK] * 1e6,
        .ops_per_cycle = values[OPS_PER_CYCLE],
        .read_rate = values[READ] * (double)CLAES_MIB,
        .write_rate = values[WRITE] * (double)CLAES_MIB,
        .host_seconds = values[HOST],
    });
    if (!isfinite(rat.single_buffered) || !isfinite(rat.speedup))
        return claes_usage_error("these values give no finite time; check their units");

    printf("transfer        %8.2f s\n", rat.transfer);
    printf("compute         %8.2f s\n", rat.compute);
    printf("single-buffered %8.2f s\n", rat.single_buffered);
    printf("double-buffered %8.2f s\n", rat.double_buffered);
    printf("speed-up        %8.2f\n", rat.speedup);
    return CLAES_EXIT_OK;
}

int claes_predict_command(int argc, char **argv)
{
    const char *name = NULL, *texts[VALUES] = {NULL};
    struct claes_syntax syntax = {help, "", .last_counts = true,
                                  .flags[VALUES] = {"cipher", .value = &name}};
    double values[VALUES] = {0};
    bool worksheet = false;
    int status;

    for (int i = 0; i < VALUES; i++)
        syntax.flags[i] = (struct claes_flag){names[i], .value = &texts[i]};
    if (!claes_parse_flags(&syntax, argc, argv, &status))
        return status;
    for (int i = 0; i < VALUES; i++) {
        worksheet |= texts[i] != NULL;
        if (texts[i] != NULL && (values[i] = parse_value(i, texts[i])) == 0)
            return claes_usage_error("--%s needs a number above 0, such as %s, not '%s'", names[i],
                                     i == BYTES ? "4096 or 1G" : "8 or 24.07", texts[i]);
    }
    const struct claes_cipher *cipher = name != NULL ? claes_cipher_named(name) : NULL;
    if (name != NULL && cipher == NULL)
        return claes_usage_error(
            "there is no cipher '%s': claes has aes-128, aes-192 and aes-256 with -ecb, -ctr or "
            "-gcm, aes-128-xts, aes-256-xts, and magma with -ecb or -ctr",
            name);
    if (worksheet && cipher != NULL)
        return claes_usage_error("--cipher is for measuring this machine, not for the worksheet");
    return worksheet ? print_worksheet(values) : claes_predict_machine(cipher);
}
