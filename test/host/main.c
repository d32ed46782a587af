/* Tests the routine or the width of XOR that its argument names, or the choice among routines. */
#include "engine_core/host/cpu.h"
#include "test/host/host_test.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { PASSED = 0, USAGE = 2, SKIPPED = 77 };

static const char *const host_names[CLAES_HOST_COUNT] = {
    [CLAES_HOST_AUTO] = "auto",           [CLAES_HOST_VAES512] = "vaes512",
    [CLAES_HOST_VAES256] = "vaes256",     [CLAES_HOST_AESNI] = "aesni",
    [CLAES_HOST_ARMV8] = "armv8",         [CLAES_HOST_TTABLE] = "ttable",
    [CLAES_HOST_REFERENCE] = "reference", [CLAES_HOST_BITSLICED] = "bitsliced",
};

typedef const struct claes_routine *find_fn(enum claes_host choice);

static void test_basic_modes(const struct subject *subject)
{
    test_answers(subject);
    test_sweeps(subject);
}

static int test_routine(find_fn *find, const char *name, void (*test)(const struct subject *))
{
    bool magma = find == claes_magma_routine;
    enum claes_host choice = CLAES_HOST_AUTO;
    while (choice < CLAES_HOST_COUNT && strcmp(name, host_names[choice]) != 0)
        choice++;
    if (choice == CLAES_HOST_COUNT)
        return USAGE;

    struct subject subject = {find(choice), find(CLAES_HOST_REFERENCE), magma ? 8 : 16,
                              magma ? 32 : 16};
    if (choice == CLAES_HOST_AUTO) {
        if (!claes_cpu_has(CLAES_CPU_AES))
            return SKIPPED;
        require(strstr(subject.routine->name, "+portable") != NULL, "got %s",
                subject.routine->name);
    } else {
        if (subject.routine == NULL || (!magma && subject.routine != claes_aes_routine(choice)))
            return SKIPPED;
        require(strcmp(subject.routine->name, name) == 0, "got %s", subject.routine->name);
    }
    test(&subject);
    return PASSED;
}

/* Hides the CPU's other features, so that the narrower forms run too. */
static int test_xor(const char *name)
{
    static const struct {
        const char *name;
        unsigned feature;
    } widths[] = {{"avx512", CLAES_CPU_AVX512},
                  {"avx2", CLAES_CPU_AVX2},
                  {"ssse3", CLAES_CPU_SSSE3},
                  {"portable", 0}};

    for (size_t i = 0; i < sizeof widths / sizeof widths[0]; i++) {
        if (strcmp(name, widths[i].name) != 0)
            continue;
        if (!claes_cpu_has(widths[i].feature))
            return SKIPPED;
        claes_cpu_features = CLAES_CPU_DETECTED | widths[i].feature;
        test_xor_and_copy();
        return PASSED;
    }
    return USAGE;
}

static void require_choice(unsigned features, const char *name)
{
    claes_cpu_features = CLAES_CPU_DETECTED | features;
    const char *chosen = claes_aes_routine(CLAES_HOST_AUTO)->name;
    require(strcmp(chosen, name) == 0, "features %#x give %s, not %s", features, chosen, name);
}

static void require_gcm_choice(unsigned features, const char *name)
{
    claes_cpu_features = CLAES_CPU_DETECTED | features;
    const char *chosen = claes_aes_gcm_routine(CLAES_HOST_AUTO)->name;
    require(strcmp(chosen, name) == 0, "features %#x give GCM %s, not %s", features, chosen, name);
}

static int test_choice(void)
{
#if defined(__x86_64__) && defined(__LP64__)
    /* A feature that went undetected would otherwise show only as a skip. */
    bool avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
                  __builtin_cpu_supports("avx512vl");
    require(claes_cpu_has(CLAES_CPU_AES) == (bool)__builtin_cpu_supports("aes"), "AES-NI");
    require(claes_cpu_has(CLAES_CPU_AVX2) == (bool)__builtin_cpu_supports("avx2"), "AVX2");
    require(claes_cpu_has(CLAES_CPU_AVX512) == avx512, "AVX-512");
    bool vclmul = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("vpclmulqdq");
    require(claes_cpu_has(CLAES_CPU_CLMUL) == (bool)__builtin_cpu_supports("pclmul"), "PCLMULQDQ");
    require(claes_cpu_has(CLAES_CPU_VCLMUL) == vclmul, "VPCLMULQDQ");

    unsigned aesni = CLAES_CPU_AES | CLAES_CPU_SSSE3;
    unsigned wide = CLAES_CPU_AVX2 | CLAES_CPU_AVX512;
    require_choice(aesni | wide | CLAES_CPU_VAES, "vaes512");
    require_choice(aesni | CLAES_CPU_AVX2 | CLAES_CPU_VAES, "vaes256");
    require_choice(aesni | wide, "aesni");
    require_choice(aesni, "aesni");
    require_choice(CLAES_CPU_SSSE3 | wide | CLAES_CPU_VAES, "bitsliced");

    unsigned vaes = aesni | CLAES_CPU_AVX2 | CLAES_CPU_VAES;
    unsigned clmul = CLAES_CPU_CLMUL | CLAES_CPU_VCLMUL;
    require_gcm_choice(vaes | wide | clmul, "vaes512");
    require_gcm_choice(vaes | clmul, "vaes256");
    require_gcm_choice(vaes | wide | CLAES_CPU_CLMUL, "aesni");
    require_gcm_choice(aesni | wide | clmul, "aesni");
    require_gcm_choice(vaes | wide, "aesni+portable");
    require_gcm_choice(aesni, "aesni+portable");
    require_gcm_choice(CLAES_CPU_SSSE3 | CLAES_CPU_CLMUL, "bitsliced");
#elif defined(__AARCH64EL__)
    require_choice(CLAES_CPU_AES, "armv8");
    require_gcm_choice(CLAES_CPU_AES | CLAES_CPU_CLMUL, "armv8");
    require_gcm_choice(CLAES_CPU_AES, "armv8+portable");
#endif
    require_choice(0, "bitsliced");
    require_gcm_choice(0, "bitsliced");
    for (enum claes_host choice = CLAES_HOST_VAES512; choice <= CLAES_HOST_ARMV8; choice++) {
        require(claes_aes_routine(choice) == NULL, "%s on a CPU without AES", host_names[choice]);
        require(claes_magma_routine(choice) == claes_magma_routine(CLAES_HOST_TTABLE),
                "Magma's routine under %s", host_names[choice]);
    }
    return PASSED;
}

/* Returns whether `how` is a known way. */
static bool hide_features(const char *how)
{
    if (strcmp(how, "portable") == 0)
        claes_cpu_features = CLAES_CPU_DETECTED;
    else if (strcmp(how, "without-clmul") == 0)
        claes_cpu_features = claes_cpu_detect() & ~(unsigned)(CLAES_CPU_CLMUL | CLAES_CPU_VCLMUL);
    else
        return false;
    return true;
}

/* Without optimization, or with a sanitizer's calls, all vectors pass through the stack. */
static bool uses_registers(void)
{
#if defined(__OPTIMIZE__)
    const char *sanitizers = getenv("CLAES_TEST_SANITIZE");
    return sanitizers == NULL || *sanitizers == 0;
#else
    return false;
#endif
}

int main(int argc, char **argv)
{
    const char *name = argc == 2 || (argc == 3 && hide_features(argv[2])) ? argv[1] : "";
    int status = USAGE;
    if (strncmp(name, "aes-", 4) == 0)
        status = test_routine(claes_aes_routine, name + 4, test_basic_modes);
    else if (strncmp(name, "gcm-", 4) == 0)
        status = test_routine(claes_aes_gcm_routine, name + 4, test_gcm);
    else if (strncmp(name, "xts-", 4) == 0)
        status = test_routine(claes_aes_gcm_routine, name + 4, test_xts);
    else if (strncmp(name, "stack-", 6) == 0)
        status =
            uses_registers() ? test_routine(claes_aes_gcm_routine, name + 6, test_stack) : SKIPPED;
    else if (strncmp(name, "magma-", 6) == 0)
        status = test_routine(claes_magma_routine, name + 6, test_basic_modes);
    else if (strncmp(name, "xor-", 4) == 0)
        status = test_xor(name + 4);
    else if (strcmp(name, "choice") == 0)
        status = test_choice();

    if (status == USAGE)
        fputs("usage: host_test {aes,gcm,xts,stack,magma}-ROUTINE [portable]\n"
              "       host_test {gcm,xts}-auto without-clmul\n"
              "       host_test xor-WIDTH | choice\n",
              stderr);
    else if (status == SKIPPED)
        printf("SKIPPED: this CPU or build cannot run %s\n", name);
    else
        printf("%s passed\n", name);
    return status;
}
