/* The one place that chooses an AES routine. */
#include "engine_core/host/cpu.h"
#include "engine_core/host/routines.h"

enum { AESNI = CLAES_CPU_AES | CLAES_CPU_SSSE3 };

/* Fastest first. */
static const struct {
    enum claes_host choice;
    unsigned needs;
    const struct claes_routine *routine;
} candidates[] = {
#if defined(CLAES_X86)
    {CLAES_HOST_VAES512, AESNI | CLAES_CPU_VAES | CLAES_CPU_AVX512, &claes_aes_vaes512},
    {CLAES_HOST_VAES256, AESNI | CLAES_CPU_VAES | CLAES_CPU_AVX2, &claes_aes_vaes256},
    {CLAES_HOST_AESNI, AESNI, &claes_aes_aesni},
#elif defined(CLAES_ARM)
    {CLAES_HOST_ARMV8, CLAES_CPU_AES, &claes_aes_armv8},
#endif
    {CLAES_HOST_TTABLE, 0, &claes_aes_ttable},
    {CLAES_HOST_REFERENCE, 0, &claes_aes_reference},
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
    const struct claes_routine *routine = claes_aes_routine(choice);
#if defined(CLAES_ARM)
    if (routine == &claes_aes_armv8 && !claes_cpu_has(CLAES_CPU_CLMUL))
        return &claes_aes_ttable;
#endif
    return routine == NULL || routine->gcm != NULL ? routine : &claes_aes_ttable;
}
