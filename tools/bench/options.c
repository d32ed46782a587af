#include "tools/bench/options.h"

#include "tools/bench/api.h"
#include "tools/common/messages.h"

#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void bench_print_help(void)
{
    fputs(
        "Usage: claes bench [OPTION...]\n"
        "       claes bench --targets[=GROUP,...] [OPTION...]\n\n"
        "Times EVP updates of 16 B to 1 GiB for claes and its rivals, taking turns, and checks\n"
        "every contender's output. With --targets, measures claes against its speed goals.\n"
        "For GCM, each call is a whole message: IV, 13 bytes of AAD, data and tag.\n"
        "For XTS, each call sets the tweak and ciphers one data unit, of up to 16 MiB.\n\n"
        "  --cipher LIST     aes-128-ctr (the default), aes-256-gcm, magma-ecb, ..., or all\n"
        "  --sizes LIST      sizes such as 16K, and ranges such as 1M-1G (in steps of 4x);\n"
        "                    16 to 1G; multiples of 16 bytes but for GCM\n"
        "  --contender LIST  who runs beside the baseline (default: all of them)\n"
        "                      default, libgcrypt, gostprov   the rivals\n"
        "                      claes                          default settings\n"
        "                      threads=1                      the same on one thread, with a GPU\n"
        "                      route[=host|=device]           a forced route\n"
        "                      host[=ROUTINE]                 a host routine on one thread\n"
        "                      kernel[=KERNEL[@P:D]]          a kernel, at every size\n"
        "  --device DEVICE   the `device` setting; kernels then run on that device only\n"
        "  --threads N       the `threads` setting\n"
        "  --memory KIND     ordinary (malloc, reused), pinned (claes.h) or both (default)\n"
        "  --in-place        write the output over the input\n"
        "  --decrypt         decrypt instead of encrypting\n"
        "  --runs N          timed runs for each median, 1 to 99 (default: 5 or more)\n"
        "  --time-limit S    seconds for each cipher, kept by leaving out slow contenders and\n"
        "                    large sizes; default and claes come first (45; 0 for no limit)\n"
        "  --csv[=FILE]      write CSV: to FILE, or in place of the table\n"
        "  --svg FILE        draw throughput by size\n"
        "  --baseline FILE   with --targets, another build's claes.so, for the rows of the\n"
        "                    group busy that compare with an earlier release\n"
        "  --verbose         with --targets, also show the measurements behind the rows\n"
        "  --quiet           show no progress\n\n"
        "Groups of targets (those with * need a GPU, or --device):\n"
        "  kernel*   the kernel alone           small     16 B to 256 B, and a new context\n"
        "  bus*      pinned, on one thread      medium    16 KiB\n"
        "  staged*   route = device, no pins    single    256 MiB with threads = 1\n"
        "  large*    4 MiB, 256 MiB and 1 GiB   ttable    host = ttable against AES_encrypt\n"
        "  auto*     against forced routes      magma     Magma (one thread needs no GPU)\n"
        "  callers*  16 application threads     predict*  predicted against measured time\n"
        "  memory*   extra pinned and device memory\n"
        "  reused*   malloc buffers that claes keeps pinned, and fresh ones for each call\n"
        "  gcm       whole messages, both ways (those over 16 KiB need a GPU)\n"
        "  xts       a tweak for each update, both ways (those over 4 KiB need a GPU)\n"
        "  sealed*   the kernel for batches of a sealed file's chunks, both ways\n"
        "  busy      4 to 32 processes, updates with pauses, busy cores, and --baseline\n\n"
        "CLAES_* variables apply to every setting that a contender does not fix; openssl.cnf\n"
        "does not. The exit status is 1 for wrong output or any other failure, and 2 for a\n"
        "mistake in the options. A missed goal is reported, but is not a failure.\n",
        stdout);
}

bool bench_name_matches(const char *given, const char *name)
{
    size_t length = strlen(given);

    return strncasecmp(given, name, length) == 0 && strchr("=@", name[length]) != NULL;
}

bool bench_names_choose(const struct bench_names *names, const char *name)
{
    for (size_t i = 0; i < names->count; i++) {
        if (bench_name_matches(names->names[i], name))
            return true;
    }
    return names->count == 0;
}

const char *bench_setting_value(const struct bench_options *options,
                                const struct claes_setting *setting)
{
    enum claes_origin origin;

    if (options->device != NULL && strcmp(setting->key, "device") == 0)
        return options->device;
    if (options->threads != NULL && strcmp(setting->key, "threads") == 0)
        return options->threads;
    return claes_setting_value(setting, NULL, &origin);
}

static int add_names(struct bench_names *names, const char *option, char *list)
{
    for (char *name; (name = strsep(&list, ",")) != NULL;) {
        name += strspn(name, " ");
        for (char *end = strchr(name, '\0'); end > name && end[-1] == ' ';)
            *--end = '\0';
        if (*name == '\0')
            return claes_usage_error("--%s has an empty item", option);
        if (names->count == BENCH_MAX_NAMES)
            return claes_usage_error("--%s takes at most %d items", option, BENCH_MAX_NAMES);
        names->names[names->count++] = name;
    }
    return CLAES_EXIT_OK;
}

static int add_cipher(struct bench_options *options, const char *name)
{
    const struct claes_cipher *cipher = claes_cipher_named(name);

    if (cipher != NULL)
        options->ciphers |= 1U << cipher->id;
    else if (strcasecmp(name, "all") == 0)
        options->ciphers = (1U << CLAES_CIPHERS) - 1;
    else
        return claes_usage_error(
            "there is no cipher '%s'; use aes-128-, aes-192- or aes-256- with "
            "ecb, ctr or gcm, aes-128-xts, aes-256-xts, magma- with ecb or ctr, or all",
            name);
    return CLAES_EXIT_OK;
}

static int add_size(struct bench_options *options, size_t bytes)
{
    size_t at = 0;

    while (at < options->size_count && options->sizes[at] < bytes)
        at++;
    if (at < options->size_count && options->sizes[at] == bytes)
        return CLAES_EXIT_OK;
    if (options->size_count == BENCH_MAX_SIZES)
        return claes_usage_error("--sizes takes at most %d sizes", BENCH_MAX_SIZES);
    memmove(&options->sizes[at + 1], &options->sizes[at],
            (options->size_count++ - at) * sizeof bytes);
    options->sizes[at] = bytes;
    return CLAES_EXIT_OK;
}

static bool read_size(const char *text, size_t *bytes)
{
    return claes_parse_size(text, bytes) && *bytes >= CLAES_MAX_BLOCK && *bytes <= BENCH_LARGEST;
}

static int add_range(struct bench_options *options, const char *range)
{
    size_t length = strcspn(range, "-"), first, last;
    char start[64];
    int status = CLAES_EXIT_OK;

    snprintf(start, sizeof start, "%.*s", (int)length, range);
    if (length >= sizeof start || !read_size(start, &first) ||
        !read_size(range[length] == '-' ? range + length + 1 : start, &last) || last < first)
        return claes_usage_error("--sizes takes sizes from 16 to 1G, such as 64K, "
                                 "and rising ranges, such as 1M-1G; not '%s'",
                                 range);
    for (uint64_t bytes = first; bytes < last && status == CLAES_EXIT_OK; bytes *= 4)
        status = add_size(options, (size_t)bytes);
    return status == CLAES_EXIT_OK ? add_size(options, last) : status;
}

/* The sweep continues one stream from update to update, in whole blocks, but for whole messages. */
static int check_sizes(const struct bench_options *options)
{
    bool streams = options->ciphers == 0;

    for (size_t i = 0; i < CLAES_CIPHERS; i++)
        streams |= (options->ciphers >> i & 1) != 0 && !bench_whole_messages(&claes_ciphers[i]);
    for (size_t i = 0; i < options->size_count && streams; i++) {
        if (options->sizes[i] % CLAES_MAX_BLOCK != 0)
            return claes_usage_error("--sizes takes multiples of 16 bytes, but for GCM; not '%zu'",
                                     options->sizes[i]);
    }
    bool only_xts = options->ciphers != 0 &&
                    (options->ciphers & ~(1U << CLAES_AES_128_XTS | 1U << CLAES_AES_256_XTS)) == 0;
    if (only_xts && !options->targets && options->size_count > 0 &&
        options->sizes[0] > CLAES_XTS_MOST_BYTES)
        return claes_usage_error("an XTS update has at most 16 MiB; ask for smaller --sizes");
    return CLAES_EXIT_OK;
}

static int add_each(struct bench_options *options, const char *option, char *list,
                    int (*add)(struct bench_options *, const char *))
{
    struct bench_names items = {0};
    int status = add_names(&items, option, list);

    for (size_t i = 0; i < items.count && status == CLAES_EXIT_OK; i++)
        status = add(options, items.names[i]);
    return status;
}

static int read_number(unsigned *number, const char *option, const char *text, long least,
                       long most)
{
    char *end;
    long value = strtol(text, &end, 10);

    if (end == text || *end != '\0' || value < least || value > most)
        return claes_usage_error("--%s takes a number from %ld to %ld, not '%s'", option, least,
                                 most, text);
    *number = (unsigned)value;
    return CLAES_EXIT_OK;
}

static int read_memory(struct bench_options *options, const char *kind)
{
    bool both = strcasecmp(kind, "both") == 0;

    options->memory[0] = both || strcasecmp(kind, "ordinary") == 0;
    options->memory[1] = both || strcasecmp(kind, "pinned") == 0;
    if (!options->memory[0] && !options->memory[1])
        return claes_usage_error("--memory takes ordinary, pinned or both, not '%s'", kind);
    return CLAES_EXIT_OK;
}

static int read_setting(const char **kept, const char *key, const char *value)
{
    struct claes_settings settings = {0};
    struct claes_error err;

    for (size_t i = 0; i < CLAES_SETTINGS; i++) {
        if (strcmp(claes_setting_table[i].key, key) == 0 &&
            claes_setting_apply(&settings, &claes_setting_table[i], value, &err) != CLAES_OK)
            return claes_usage_error("%s", err.text);
    }
    *kept = value;
    return CLAES_EXIT_OK;
}

static int apply(struct bench_options *options, int letter, char **argv)
{
    switch (letter) {
    case 'c':
        return add_each(options, "cipher", optarg, add_cipher);
    case 's':
        return add_each(options, "sizes", optarg, add_range);
    case 'n':
        return add_names(&options->contenders, "contender", optarg);
    case 'D':
        return read_setting(&options->device, "device", optarg);
    case 't':
        return read_setting(&options->threads, "threads", optarg);
    case 'm':
        return read_memory(options, optarg);
    case 'r':
        return read_number(&options->runs, "runs", optarg, 1, BENCH_MAX_RUNS);
    case 'l':
        return read_number(&options->time_limit, "time-limit", optarg, 0, 86400);
    case 'T':
        options->targets = true;
        return add_names(&options->groups, "targets", optarg);
    case 'C':
        options->csv = true;
        options->csv_path = optarg;
        break;
    case 'S':
        options->svg_path = optarg;
        break;
    case 'b':
        options->baseline = optarg;
        break;
    case 'i':
        options->in_place = true;
        break;
    case 'd':
        options->decrypt = true;
        break;
    case 'v':
        options->verbose = true;
        break;
    case 'q':
        options->quiet = true;
        break;
    case 'h':
        options->help = true;
        break;
    default:
        return claes_option_error(letter, argv);
    }
    return CLAES_EXIT_OK;
}

int bench_options_parse(struct bench_options *options, int argc, char **argv)
{
    static const struct option table[] = {
        {"cipher", required_argument, NULL, 'c'},
        {"sizes", required_argument, NULL, 's'},
        {"contender", required_argument, NULL, 'n'},
        {"device", required_argument, NULL, 'D'},
        {"threads", required_argument, NULL, 't'},
        {"memory", required_argument, NULL, 'm'},
        {"runs", required_argument, NULL, 'r'},
        {"time-limit", required_argument, NULL, 'l'},
        {"targets", optional_argument, NULL, 'T'},
        {"csv", optional_argument, NULL, 'C'},
        {"svg", required_argument, NULL, 'S'},
        {"baseline", required_argument, NULL, 'b'},
        {"in-place", no_argument, NULL, 'i'},
        {"decrypt", no_argument, NULL, 'd'},
        {"verbose", no_argument, NULL, 'v'},
        {"quiet", no_argument, NULL, 'q'},
        {"help", no_argument, NULL, 'h'},
        {NULL, 0, NULL, 0},
    };
    int letter;

    *options = (struct bench_options){.memory = {true, true}, .time_limit = 45};
    while ((letter = getopt_long(argc, argv, ":h", table, NULL)) != -1) {
        /* getopt sees an optional value only after '=', but people write it as the next word too.
         */
        if ((letter == 'T' || letter == 'C') && optarg == NULL && optind < argc &&
            argv[optind][0] != '-')
            optarg = argv[optind++];

        int status = apply(options, letter, argv);
        if (status != CLAES_EXIT_OK)
            return status;
    }
    if (optind < argc)
        return claes_usage_error("'%s' is not an option; lists are joined by commas", argv[optind]);
    if (options->targets && (options->svg_path != NULL || options->contenders.count > 0))
        return claes_usage_error("--svg and --contender belong to the sweep; leave out --targets");
    if (!options->targets && options->baseline != NULL)
        return claes_usage_error("--baseline belongs to --targets");
    if (!options->targets && options->size_count == 0)
        return add_range(options, "16-1G");
    return options->targets ? CLAES_EXIT_OK : check_sizes(options);
}
