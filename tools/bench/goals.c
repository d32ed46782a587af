#include "tools/bench/goals.h"

#define KIB CLAES_KIB
#define MIB CLAES_MIB
#define GIB BENCH_LARGEST

enum {
    ECB_128 = 1 << CLAES_AES_128_ECB,
    CTR_128 = 1 << CLAES_AES_128_CTR,
    ECB_LONGER = 1 << CLAES_AES_192_ECB | 1 << CLAES_AES_256_ECB,
    CTR_LONGER = 1 << CLAES_AES_192_CTR | 1 << CLAES_AES_256_CTR,
    ECB_USUAL = ECB_128 | 1 << CLAES_AES_256_ECB,
    CTR_USUAL = CTR_128 | 1 << CLAES_AES_256_CTR,
    MAGMA_ECB = 1 << CLAES_MAGMA_ECB,
    MAGMA_CTR = 1 << CLAES_MAGMA_CTR,
    AES_128 = ECB_128 | CTR_128,
    LONGER = ECB_LONGER | CTR_LONGER,
    USUAL = ECB_USUAL | CTR_USUAL,
    ENDS = CTR_128 | 1 << CLAES_AES_256_ECB, /* The lightest AES kernel, and the heaviest. */
    MAGMA = MAGMA_ECB | MAGMA_CTR,
    GCM_128 = 1 << CLAES_AES_128_GCM,
    GCM_256 = 1 << CLAES_AES_256_GCM,
    GCM_USUAL = GCM_128 | GCM_256,
    XTS_128 = 1 << CLAES_AES_128_XTS,
    XTS_256 = 1 << CLAES_AES_256_XTS,
};

/* A row of the group busy. What follows `limit` are fields of its bench_load. */
#define BUSY(label, bytes, kind, rival, limit, ...)                                                \
    {                                                                                              \
        "busy", label, CTR_128, 0, bytes, .subject = ROLE_AUTO, .rivals = {rival}, .figure = kind, \
                                          .bound = limit, .load = {__VA_ARGS__}, .anywhere = true  \
    }

/* A row for each direction. What follows `label` are the fields of a bench_goal from `ciphers` on.
 */
#define BOTH_WAYS(group, label, ...)                                                               \
    {group, label, __VA_ARGS__},                                                                   \
    {                                                                                              \
        group, label ", dec.", __VA_ARGS__, .decrypt = true                                        \
    }

/* The rows for messages that one thread handles. What follows `limit` are further fields. */
#define GCM_SHORT(label, bytes, who, rival, limit, ...)                                            \
    BOTH_WAYS("gcm", label, GCM_USUAL, 0, bytes, .subject = who, .rivals = {rival},                \
              .bound = limit, .anywhere = true, __VA_ARGS__)
#define HERE .load = {0}
#define WITHOUT_VAES .load = {.processes = 1, .no_vaes = true}

const struct bench_goal bench_goals[] = {
    {"kernel", "kernel alone", ECB_128, ECB_LONGER | MAGMA_ECB, GIB, .subject = ROLE_DEVICE,
     .figure = FIGURE_RATE, .bound = 460, .shape = BENCH_KERNEL_ALONE},
    {"kernel", "kernel alone", CTR_128, CTR_LONGER | MAGMA_CTR, GIB, .subject = ROLE_DEVICE,
     .figure = FIGURE_RATE, .bound = 560, .shape = BENCH_KERNEL_ALONE},
    {"kernel", "kernel alone, decrypting", ECB_128, ECB_LONGER | MAGMA_ECB, GIB,
     .subject = ROLE_DEVICE, .figure = FIGURE_RATE, .bound = 460, .shape = BENCH_KERNEL_ALONE,
     .decrypt = true},
    {"bus", "pinned device 1 thr / bus", AES_128, LONGER, GIB, .subject = ROLE_DEVICE_ONE_PINNED,
     .rivals = {ROLE_BUS}, .bound = 0.9},
    {"bus", "  the same / default", 0, AES_128 | LONGER, GIB, .subject = ROLE_DEVICE_ONE_PINNED,
     .rivals = {ROLE_DEFAULT}},
    {"bus", "  its CPU s/GB", AES_128, 0, GIB, .subject = ROLE_DEVICE_ONE_PINNED,
     .figure = FIGURE_CPU, .bound = 0.04},
    {"staged", "malloc device / default", ECB_128, ECB_LONGER, GIB, .subject = ROLE_DEVICE,
     .rivals = {ROLE_DEFAULT}, .bound = 2.3},
    {"staged", "malloc device / default", CTR_128, CTR_LONGER, GIB, .subject = ROLE_DEVICE,
     .rivals = {ROLE_DEFAULT}, .bound = 4},
    {"memory", "extra pinned MiB", AES_128, 0, GIB, .subject = ROLE_DEVICE,
     .figure = FIGURE_PINNED_MIB, .bound = 256},
    {"memory", "extra device MiB", AES_128, 0, GIB, .subject = ROLE_DEVICE,
     .figure = FIGURE_DEVICE_MIB, .bound = 256},

    {"small", "small updates / default", USUAL, 0, 16, 256, ROLE_AUTO, .rivals = {ROLE_DEFAULT},
     .bound = 1, .anywhere = true},
    {"small", "new context / default", USUAL, 0, 64, .subject = ROLE_AUTO, .rivals = {ROLE_DEFAULT},
     .bound = 1, .shape = BENCH_NEW_CONTEXTS, .anywhere = true},
    {"medium", "auto / default", USUAL, 0, 16 * KIB, .subject = ROLE_AUTO, .rivals = {ROLE_DEFAULT},
     .bound = 1.9, .anywhere = true},
    {"medium", "auto / libgcrypt", CTR_USUAL, 0, 16 * KIB, .subject = ROLE_AUTO,
     .rivals = {ROLE_GCRYPT}, .bound = 0.97, .anywhere = true},
    {"large", "malloc auto / default", USUAL, 0, 4 * MIB, .subject = ROLE_AUTO,
     .rivals = {ROLE_DEFAULT}, .bound = 6},
    {"large", "malloc auto / default", USUAL, 0, 256 * MIB, .subject = ROLE_AUTO,
     .rivals = {ROLE_DEFAULT}, .bound = 10},
    {"large", "pinned auto / default", USUAL, 0, GIB, .subject = ROLE_AUTO_PINNED,
     .rivals = {ROLE_DEFAULT}, .bound = 15},
    {"large", "  the same / best forced", USUAL, 0, GIB, .subject = ROLE_AUTO_PINNED,
     .rivals = {ROLE_HOST_PINNED, ROLE_DEVICE_PINNED}, .bound = 1, .paired = true},
    {"auto", "malloc auto / best forced", USUAL, 0, 16, GIB, ROLE_AUTO,
     .rivals = {ROLE_HOST, ROLE_DEVICE_REUSED}, .bound = 0.9, .paired = true},
    {"auto", "pinned auto / best forced", USUAL, 0, 256 * KIB, GIB, ROLE_AUTO_PINNED,
     .rivals = {ROLE_HOST_PINNED, ROLE_DEVICE_PINNED}, .bound = 0.9, .paired = true},
    {"single", "threads=1 / default", USUAL, 0, 256 * MIB, .subject = ROLE_AUTO_ONE,
     .rivals = {ROLE_DEFAULT}, .bound = 1.1, .anywhere = true},
    {"callers", "16 callers / default", USUAL, 0, MIB, .subject = ROLE_AUTO,
     .rivals = {ROLE_DEFAULT}, .bound = 1, .shape = BENCH_MANY_CALLERS},
    {"predict", "malloc device prediction", USUAL, 0, 4 * MIB, GIB, ROLE_DEVICE,
     .figure = FIGURE_ERROR, .bound = 8},
    {"predict", "pinned device prediction", USUAL, 0, 4 * MIB, GIB, ROLE_DEVICE_PINNED,
     .figure = FIGURE_ERROR, .bound = 8},
    {"ttable", "ttable / AES_encrypt", ECB_USUAL, 0, 16 * KIB, .subject = ROLE_TTABLE,
     .rivals = {ROLE_AES_ENCRYPT}, .bound = 0.9, .anywhere = true},

    {"reused", "threads=1 / bus", ENDS, 0, 256 * MIB, .subject = ROLE_AUTO_ONE,
     .rivals = {ROLE_BUS}, .bound = 0.85},
    {"reused", "  bytes by the device", ENDS, 0, 256 * MIB, .subject = ROLE_AUTO_ONE,
     .figure = FIGURE_SHARE, .bound = 95},
    {"reused", "  its CPU s/GB", ENDS, 0, 256 * MIB, .subject = ROLE_AUTO_ONE, .figure = FIGURE_CPU,
     .bound = 0.035},
    {"reused", "threads=1 / host, 1 thr", ENDS, 0, 16 * MIB, .subject = ROLE_AUTO_ONE,
     .rivals = {ROLE_HOST_ONE}, .bound = 2},
    {"reused", "auto / route=host", ENDS, 0, GIB, .subject = ROLE_AUTO, .rivals = {ROLE_HOST},
     .bound = 1, .paired = true},
    {"reused", "  bytes by the device", ENDS, 0, GIB, .subject = ROLE_AUTO, .figure = FIGURE_SHARE,
     .bound = 25},
    {"reused", "  CPU time over host's", ENDS, 0, GIB, .subject = ROLE_AUTO, .rivals = {ROLE_HOST},
     .figure = FIGURE_CPU_RATIO, .bound = 1},
    {"reused", "by the device, 16 busy", ENDS, 0, 256 * MIB, .subject = ROLE_AUTO,
     .figure = FIGURE_SHARE, .bound = 60,
     .load = {.processes = 1, .neighbours = 16, .reused = true}},
    {"reused", "fresh auto / route=host", ENDS, 0, 128 * KIB, GIB, ROLE_COLD, .rivals = {ROLE_HOST},
     .bound = 0.95, .shape = BENCH_FRESH_BUFFERS},
    {"reused", "  devices started", ENDS, 0, 4 * MIB, .subject = ROLE_COLD,
     .figure = FIGURE_STARTED, .bound = 0, .shape = BENCH_FRESH_STREAK},
    {"reused", "  devices started", ENDS, 0, 64 * MIB, .subject = ROLE_COLD,
     .figure = FIGURE_STARTED, .bound = 0, .shape = BENCH_FRESH_STREAK},
    {"reused", "fresh threads=1 / host", ENDS, 0, 128 * KIB, GIB, ROLE_COLD_ONE,
     .rivals = {ROLE_HOST_ONE}, .bound = 0.95, .shape = BENCH_FRESH_BUFFERS},
    {"reused", "  devices started", ENDS, 0, 4 * MIB, .subject = ROLE_COLD_ONE,
     .figure = FIGURE_STARTED, .bound = 0, .shape = BENCH_FRESH_STREAK},
    {"reused", "  devices started", ENDS, 0, 64 * MIB, .subject = ROLE_COLD_ONE,
     .figure = FIGURE_STARTED, .bound = 0, .shape = BENCH_FRESH_STREAK},
    {"reused", "route=device / default", CTR_128, 0, 16, 256, ROLE_DEVICE, .rivals = {ROLE_DEFAULT},
     .bound = 0.9},

    {"magma", "one thread / gostprov", MAGMA_CTR, 0, 16 * KIB, .subject = ROLE_TTABLE,
     .rivals = {ROLE_GOSTPROV}, .bound = 2, .anywhere = true},
    {"magma", "staged auto / route=host", MAGMA_ECB, 0, GIB, .subject = ROLE_AUTO_STAGED,
     .rivals = {ROLE_HOST}, .bound = 3},
    {"magma", "staged auto / route=host", MAGMA_CTR, 0, GIB, .subject = ROLE_AUTO_STAGED,
     .rivals = {ROLE_HOST}, .bound = 4},
    {"magma", "  its prediction", MAGMA, 0, GIB, .subject = ROLE_AUTO_STAGED,
     .figure = FIGURE_ERROR, .bound = 8},
    {"magma", "pinned auto / bus", MAGMA, 0, GIB, .subject = ROLE_AUTO_PINNED, .rivals = {ROLE_BUS},
     .bound = 0.9},
    {"magma", "  its prediction", MAGMA, 0, GIB, .subject = ROLE_AUTO_PINNED,
     .figure = FIGURE_ERROR, .bound = 8},

    GCM_SHORT("auto / default", 64, ROLE_AUTO, ROLE_DEFAULT, 1, HERE),
    GCM_SHORT("auto / default", 1400, ROLE_AUTO, ROLE_DEFAULT, 1, HERE),
    GCM_SHORT("auto / default", 16 * KIB, ROLE_AUTO, ROLE_DEFAULT, 1, HERE),
    GCM_SHORT("auto / libgcrypt", 64, ROLE_AUTO, ROLE_GCRYPT, 1, HERE),
    GCM_SHORT("auto / libgcrypt", 1400, ROLE_AUTO, ROLE_GCRYPT, 1, HERE),
    GCM_SHORT("auto / libgcrypt", 16 * KIB, ROLE_AUTO, ROLE_GCRYPT, 1, HERE),
    GCM_SHORT("aesni / AES-NI code", 64, ROLE_AESNI, ROLE_DEFAULT, 0.95, WITHOUT_VAES),
    GCM_SHORT("aesni / AES-NI code", 1400, ROLE_AESNI, ROLE_DEFAULT, 0.95, WITHOUT_VAES),
    GCM_SHORT("aesni / AES-NI code", 16 * KIB, ROLE_AESNI, ROLE_DEFAULT, 0.95, WITHOUT_VAES),
    GCM_SHORT("auto / AES-NI code", 16 * KIB, ROLE_AUTO, ROLE_DEFAULT, 1.8, WITHOUT_VAES),
    BOTH_WAYS("gcm", "malloc / default", GCM_USUAL, 0, 256 * MIB, .subject = ROLE_AUTO,
              .rivals = {ROLE_DEFAULT}, .bound = 8),
    BOTH_WAYS("gcm", "pinned 1 thr / bus", GCM_USUAL, 0, GIB, .subject = ROLE_AUTO_ONE_PINNED,
              .rivals = {ROLE_BUS}, .bound = 0.85),
    BOTH_WAYS("gcm", "  pinned CPU s/GB", GCM_USUAL, 0, GIB, .subject = ROLE_AUTO_ONE_PINNED,
              .figure = FIGURE_CPU, .bound = 0.04),
    BOTH_WAYS("gcm", "reused 1 thr / bus", GCM_USUAL, 0, GIB, .subject = ROLE_AUTO_ONE,
              .rivals = {ROLE_BUS}, .bound = 0.85),
    BOTH_WAYS("gcm", "  reused CPU s/GB", GCM_USUAL, 0, GIB, .subject = ROLE_AUTO_ONE,
              .figure = FIGURE_CPU, .bound = 0.04),
    BOTH_WAYS("gcm", "kernel alone", GCM_128, GCM_256, GIB, .subject = ROLE_DEVICE,
              .figure = FIGURE_RATE, .bound = 420, .shape = BENCH_KERNEL_ALONE),

    BOTH_WAYS("xts", "auto / default", XTS_256, XTS_128, 512, .subject = ROLE_AUTO,
              .rivals = {ROLE_DEFAULT}, .bound = 1, .anywhere = true),
    BOTH_WAYS("xts", "auto / default", XTS_256, XTS_128, 4 * KIB, .subject = ROLE_AUTO,
              .rivals = {ROLE_DEFAULT}, .bound = 1, .anywhere = true),
    BOTH_WAYS("xts", "auto / AES-NI code", XTS_256, XTS_128, 4 * KIB, .subject = ROLE_AUTO,
              .rivals = {ROLE_DEFAULT}, .bound = 1.8, .anywhere = true, WITHOUT_VAES),
    BOTH_WAYS("xts", "malloc / default", XTS_256, XTS_128, 16 * MIB, .subject = ROLE_AUTO,
              .rivals = {ROLE_DEFAULT}, .bound = 5),
    BOTH_WAYS("xts", "kernel alone", XTS_256, XTS_128, GIB, .subject = ROLE_DEVICE,
              .figure = FIGURE_RATE, .bound = 400, .shape = BENCH_KERNEL_ALONE),

    BOTH_WAYS("sealed", "batch kernel alone", GCM_128, GCM_256, GIB, .subject = ROLE_DEVICE,
              .figure = FIGURE_RATE, .bound = 350, .shape = BENCH_BATCH_KERNEL),

    BUSY("4 processes / threads=1", 160 * KIB, FIGURE_RATIO, ROLE_AUTO_ONE, 0.92, .processes = 4),
    BUSY("4 processes / default", 160 * KIB, FIGURE_RATIO, ROLE_DEFAULT, 1.4, .processes = 4),
    BUSY("4 processes / threads=1", MIB, FIGURE_RATIO, ROLE_AUTO_ONE, 0.92, .processes = 4),
    BUSY("4 processes / default", MIB, FIGURE_RATIO, ROLE_DEFAULT, 1.4, .processes = 4),
    BUSY("4 processes / threads=1", 16 * MIB, FIGURE_RATIO, ROLE_AUTO_ONE, 0.92, .processes = 4),
    BUSY("4 processes / default", 16 * MIB, FIGURE_RATIO, ROLE_DEFAULT, 1.4, .processes = 4),
    BUSY("16 processes / threads=1", 160 * KIB, FIGURE_RATIO, ROLE_AUTO_ONE, 0.92, .processes = 16),
    BUSY("16 processes / default", 160 * KIB, FIGURE_RATIO, ROLE_DEFAULT, 1.4, .processes = 16),
    BUSY("16 processes / threads=1", MIB, FIGURE_RATIO, ROLE_AUTO_ONE, 0.92, .processes = 16),
    BUSY("16 processes / default", MIB, FIGURE_RATIO, ROLE_DEFAULT, 1.4, .processes = 16),
    BUSY("16 processes / threads=1", 16 * MIB, FIGURE_RATIO, ROLE_AUTO_ONE, 0.92, .processes = 16),
    BUSY("16 processes / default", 16 * MIB, FIGURE_RATIO, ROLE_DEFAULT, 1.4, .processes = 16),
    BUSY("32 processes / threads=1", 160 * KIB, FIGURE_RATIO, ROLE_AUTO_ONE, 0.92, .processes = 32),
    BUSY("32 processes / default", 160 * KIB, FIGURE_RATIO, ROLE_DEFAULT, 1.4, .processes = 32),
    BUSY("32 processes / threads=1", MIB, FIGURE_RATIO, ROLE_AUTO_ONE, 0.92, .processes = 32),
    BUSY("32 processes / default", MIB, FIGURE_RATIO, ROLE_DEFAULT, 1.4, .processes = 32),
    BUSY("32 processes / threads=1", 16 * MIB, FIGURE_RATIO, ROLE_AUTO_ONE, 0.92, .processes = 32),
    BUSY("32 processes / default", 16 * MIB, FIGURE_RATIO, ROLE_DEFAULT, 1.4, .processes = 32),
    BUSY("4 processes / baseline", 16 * MIB, FIGURE_RATIO, ROLE_BASELINE, 0.85, .processes = 4),
    BUSY("every 2 ms / default", MIB, FIGURE_RATIO, ROLE_DEFAULT, 1, .processes = 1,
         .period = 2e-3),
    BUSY("  CPU time over default's", MIB, FIGURE_CPU_RATIO, ROLE_DEFAULT, 1.5, .processes = 1,
         .period = 2e-3),
    BUSY("busy p99 over threads=1's", 160 * KIB, FIGURE_TAIL_RATIO, ROLE_AUTO_ONE, 1.25,
         .processes = 1, .neighbours = 2, .cores = 2),
    {"busy", "one caller / baseline", CTR_128, 0, 4 * MIB, GIB, ROLE_AUTO,
     .rivals = {ROLE_BASELINE}, .bound = 0.9, .anywhere = true},
};

const size_t bench_goal_count = sizeof bench_goals / sizeof bench_goals[0];
