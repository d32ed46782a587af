/* The one place that chooses an AES routine. */
#include "engine_core/host/cpu.h"
#include "engine_core/host/routines.h"

enum { AESNI = CLAES_CPU_AES | CLAES_CPU_SSSE3, WIDE_CLMUL = CLAES_CPU_CLMUL | CLAES_CPU_VCLMUL };

/* Fastest first, but `bitsliced` runs anywhere, so the routines on tables are had only by name. */
static const struct {
    enum claes_host choice;
    unsigned needs, gcm_needs;
    const struct claes_routine *routine;
} candidates[] = {
#if defined(CLAES_X86)
    {CLAES_HOST_VAES512, AESNI | CLAES_CPU_VAES | CLAES_CPU_AVX512, WIDE_CLMUL, &claes_aes_vaes512},
    {CLAES_HOST_VAES256, AESNI | CLAES_CPU_VAES | CLAES_CPU_AVX2, WIDE_CLMUL, &claes_aes_vaes256},
    {CLAES_HOST_AESNI, AESNI, CLAES_CPU_CLMUL, &claes_aes_aesni},
    {CLAES_HOST_AESNI, AESNI, 0, &claes_aes_without_clmul},
    {CLAES_HOST_BITSLICED, CLAES_CPU_SSSE3, 0, &claes_aes_bitsliced_ssse3},
#elif defined(CLAES_ARM)
    {CLAES_HOST_ARMV8, CLAES_CPU_AES, CLAES_CPU_CLMUL, &claes_aes_armv8},
    {CLAES_HOST_ARMV8, CLAES_CPU_AES, 0, &claes_aes_without_clmul},
#endif
    {CLAES_HOST_BITSLICED, 0, 0, &claes_aes_bitsliced},
    {CLAES_HOST_TTABLE, 0, 0, &claes_aes_ttable},
    {CLAES_HOST_REFERENCE, 0, 0, &claes_aes_reference},
};

const struct claes_routine *claes_aes_routine(enum claes_host choice)
{
    for (size_t i = 0; i < sizeof candidates / sizeof candidates[0]; i++) {
        bool wanted = choice == CLAES_HOST_AUTO || choice == candidates[i].choice;
        if (wanted && claes_cpu_has(candidates[i].needs))
            return candidates[i].routine;
    }
    return NULL;
}

const struct claes_routine *claes_aes_gcm_routine(enum claes_host choice)
{
    const struct claes_routine *chosen = claes_aes_routine(choice);
    bool reached = false;
    for (size_t i = 0; i < sizeof candidates / sizeof candidates[0]; i++) {
        reached |= candidates[i].routine == chosen;
        if (reached && claes_cpu_has(candidates[i].needs | candidates[i].gcm_needs))
            return candidates[i].routine;
    }
    return NULL;
}
