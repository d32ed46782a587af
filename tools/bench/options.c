/* The command line of `claes bench`. */
#include "tools/bench/bench.h"

#include <getopt.h>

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
        "                      default, libgcrypt, ipsec-mb, gostprov   the rivals\n"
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
        "  --baseline FILE   with --targets, another build's claes.so, for the rows\n"
        "                    that compare with it\n"
        "  --verbose         with --targets, also show the measurements behind the rows\n"
        "  --quiet           show no progress\n\n"
        "Groups of targets (those with * need a GPU, or --device):\n"
        "  kernel*   the kernel alone           small     16 B to 256 B, and a new context\n"
        "  bus*      1 GiB on one thread        medium    16 KiB\n"
        "  staged*   route = device, no pins    single    256 MiB with threads = 1\n"
        "  large*    4 MiB, 256 MiB and 1 GiB   ttable    host = ttable against AES_encrypt\n"
        "  auto*     against forced routes      magma     Magma (one thread needs no GPU)\n"
        "  callers*  16 application threads     predict*  predicted against measured time\n"
        "  memory*   extra pinned and device memory\n"
        "  reused*   malloc buffers that claes keeps pinned, and fresh ones for each call\n"
        "  share*    the device's share beside a busy process for each core, five times\n"
        "  peer      GCM and CTR against intel-ipsec-mb, and against the floor that EVP sets\n"
        "  gcm       whole messages, both ways (those over 16 KiB need a GPU)\n"
        "  xts       a tweak for each update, both ways (those over 4 KiB need a GPU)\n"
        "  sealed*   the kernel for batches of a sealed file's chunks, both ways\n"
        "  busy      4 to 32 processes, updates with pauses, busy cores, and --baseline\n"
        "  baseline  reused buffers and 16 processes, against --baseline\n\n"
        "CLAES_* variables apply to every setting that a contender does not fix; openssl.cnf\n"
        "does not. The exit status is 1 for wrong output or any other failure, and 2 for a\n"
        "mistake in the options. A missed goal is reported, but is not a failure.\n",
        stdout);
}

bool bench_matches(const char *given, const char *name)
{
    return strncasecmp(given, name, strlen(given)) == 0 &&
           strchr("=@", name[strlen(given)]) != NULL;
}

bool bench_chooses(const struct bench_names *names, const char *name)
{
    for (size_t i = 0; i < names->count; i++) {
        if (bench_matches(names->names[i], name))
            return true;
    }
    return names->count == 0;
}

int bench_add_names(struct bench_names *names, const char *option, const char *list)
{
    for (; list != NULL; list = strchr(list, ',') != NULL ? strchr(list, ',') + 1 : NULL) {
        list += strspn(list, " ");
        int length = (int)strcspn(list, ",");
        while (length > 0 && list[length - 1] == ' ')
            length--;
        if (length == 0 || length >= BENCH_NAME_BYTES)
            return claes_usage_error("--%s has an item that is empty or too long", option);
        if (names->count == BENCH_MAX_ITEMS)
            return claes_usage_error("--%s takes at most %d items", option, BENCH_MAX_ITEMS);
        snprintf(names->names[names->count++], BENCH_NAME_BYTES, "%.*s", length, list);
    }
    return CLAES_EXIT_OK;
}

int bench_add_range(struct bench_sizes *sizes, const char *range)
{
    const char *dash = strchr(range, '-');
    char start[BENCH_NAME_BYTES];
    size_t first, last;

    snprintf(start, sizeof start, "%.*s", (int)strcspn(range, "-"), range);
    if (!claes_parse_size(start, &first) ||
        !claes_parse_size(dash != NULL ? dash + 1 : start, &last) || first < 16 || last < first ||
        last > 1024 * CLAES_MIB)
        return claes_usage_error("--sizes takes sizes from 16 to 1G, such as 64K, "
                                 "and rising ranges, such as 1M-1G; not '%s'",
                                 range);
    for (uint64_t step = first; step < 4 * (uint64_t)last; step *= 4) {
        size_t bytes = step < last ? (size_t)step : last, at = 0;

        while (at < sizes->count && sizes->bytes[at] < bytes)
            at++;
        if (at < sizes->count && sizes->bytes[at] == bytes)
            continue;
        if (sizes->count == BENCH_MAX_ITEMS)
            return claes_usage_error("--sizes takes at most %d sizes", BENCH_MAX_ITEMS);
        memmove(&sizes->bytes[at + 1], &sizes->bytes[at], (sizes->count++ - at) * sizeof bytes);
        sizes->bytes[at] = bytes;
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

/* As a variable, it also reaches --baseline's module and other processes. */
static int read_setting(const char *key, const char *value)
{
    const struct claes_setting *setting = claes_setting_table;
    struct claes_error err;

    while (strcmp(setting->key, key) != 0)
        setting++;
    if (claes_setting_apply(&(struct claes_settings){0}, setting, value, &err) != CLAES_OK)
        return claes_usage_error("%s", err.text);
    return setenv(setting->variable, value, 1) == 0 ? CLAES_EXIT_OK
                                                    : claes_complain("out of memory");
}

static int apply(struct bench_options *options, int letter, const char *name, char **argv)
{
    struct bench_names items = {0};
    int status = CLAES_EXIT_OK;

    switch (letter) {
    case 'c':
    case 's':
        status = bench_add_names(&items, name, optarg);
        for (size_t i = 0; i < items.count && status == CLAES_EXIT_OK; i++)
            status = letter == 'c' ? add_cipher(options, items.names[i])
                                   : bench_add_range(&options->sizes, items.names[i]);
        return status;
    case 'n':
        return bench_add_names(&options->contenders, name, optarg);
    case 'T':
        return bench_add_names(&options->groups, name, optarg);
    case 'D':
        return read_setting(name, optarg);
    case 'm':
        return read_memory(options, optarg);
    case 'r':
        return read_number(&options->runs, name, optarg, 1, BENCH_MAX_RUNS);
    case 'l':
        return read_number(&options->time_limit, name, optarg, 0, 86400);
    case 'C':
    case 'S':
    case 'b':
        *(letter == 'C'   ? &options->csv_path
          : letter == 'S' ? &options->svg_path
                          : &options->baseline) = optarg;
        return status;
    default:
        return letter == '?' || letter == ':' ? claes_option_error(letter, argv) : status;
    }
}

/* The sweep continues one stream from update to update, in whole blocks, but for GCM. */
static int complete_sweep(struct bench_options *options)
{
    const struct bench_sizes *sizes = &options->sizes;
    bool streams = false, any = false;

    options->ciphers = options->ciphers != 0 ? options->ciphers : 1U << CLAES_AES_128_CTR;
    if (sizes->count == 0)
        bench_add_range(&options->sizes, "16-1G");
    for (size_t i = 0; i < CLAES_CIPHERS; i++) {
        bool chosen = options->ciphers >> i & 1;

        streams |= chosen && claes_ciphers[i].family != CLAES_GCM;
        any |= chosen && sizes->bytes[0] <= claes_cipher_largest_update(&claes_ciphers[i]);
    }
    for (size_t i = 0; i < sizes->count && streams; i++) {
        if (sizes->bytes[i] % CLAES_MAX_BLOCK != 0)
            return claes_usage_error("--sizes takes multiples of 16 bytes, but for GCM; not '%zu'",
                                     sizes->bytes[i]);
    }
    if (options->baseline != NULL)
        return claes_usage_error("--baseline belongs to --targets");
    return any ? CLAES_EXIT_OK
               : claes_usage_error("an XTS update has at most 16 MiB; ask for smaller --sizes");
}

int bench_parse(struct bench_options *options, int argc, char **argv)
{
    static const struct option table[] = {
        {"cipher", required_argument, NULL, 'c'},
        {"sizes", required_argument, NULL, 's'},
        {"contender", required_argument, NULL, 'n'},
        {"device", required_argument, NULL, 'D'},
        {"threads", required_argument, NULL, 'D'},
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
    bool given[128] = {false};
    int letter, index = 0;

    *options = (struct bench_options){.memory = {true, true}, .time_limit = 45};
    while ((letter = getopt_long(argc, argv, ":h", table, &index)) != -1) {
        /* getopt sees an optional value only after '=', but people also write it as a word. */
        if ((letter == 'T' || letter == 'C') && optarg == NULL && optind < argc &&
            *argv[optind] != '-')
            optarg = argv[optind++];
        int status = apply(options, letter, table[index].name, argv);
        if (status != CLAES_EXIT_OK)
            return status;
        given[letter] = true;
    }
    options->help = given['h'];
    options->targets = given['T'];
    options->csv = given['C'];
    options->in_place = given['i'];
    options->decrypt = given['d'];
    options->verbose = given['v'];
    bench_quiet = given['q'];
    if (optind < argc)
        return claes_usage_error("'%s' is not an option; lists are joined by commas", argv[optind]);
    if (!options->targets)
        return complete_sweep(options);
    if (given['S'] || given['n'])
        return claes_usage_error("--svg and --contender belong to the sweep; leave out --targets");
    return options->ciphers == 0 ? add_cipher(options, "all") : CLAES_EXIT_OK;
}
