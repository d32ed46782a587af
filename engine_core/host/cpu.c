#include "engine_core/host/cpu.h"

#if defined(CLAES_X86)
#include <cpuid.h>

/* The register state that XCR0 must show the operating system to be saving. */
enum { STATE_AVX = 0x06, STATE_AVX512 = 0xe6 };

static unsigned saved_state(void)
{
    unsigned low;
    __asm__ volatile("xgetbv" : "=a"(low) : "c"(0) : "edx");
    return low;
}

/* CPUID traps to the hypervisor, so it runs only twice: XSAVE implies that leaf 7 exists. */
static unsigned ask_cpu(void)
{
    unsigned eax, ebx, ecx, edx;
    __cpuid(1, eax, ebx, ecx, edx);
    unsigned features = (ecx & bit_AES ? CLAES_CPU_AES : 0U);
    features |= ecx & bit_SSSE3 ? CLAES_CPU_SSSE3 : 0U;
    features |= ecx & bit_PCLMUL ? CLAES_CPU_CLMUL : 0U;

    unsigned state = (ecx & bit_OSXSAVE) && (ecx & bit_AVX) ? saved_state() : 0;
    if ((state & STATE_AVX) != STATE_AVX)
        return features;
    __cpuid_count(7, 0, eax, ebx, ecx, edx);
    if (!(ebx & bit_AVX2))
        return features;
    features |= CLAES_CPU_AVX2 | (ecx & bit_VAES ? CLAES_CPU_VAES : 0U);
    features |= ecx & bit_VPCLMULQDQ ? CLAES_CPU_VCLMUL : 0U;
    unsigned subsets = bit_AVX512F | bit_AVX512BW | bit_AVX512VL;
    if ((state & STATE_AVX512) == STATE_AVX512 && (ebx & subsets) == subsets)
        features |= CLAES_CPU_AVX512;
    return features;
}
#elif defined(CLAES_ARM)
#include <sys/auxv.h>

static unsigned ask_cpu(void)
{
    unsigned long has = getauxval(AT_HWCAP);
    return (has & HWCAP_AES ? CLAES_CPU_AES : 0U) | (has & HWCAP_PMULL ? CLAES_CPU_CLMUL : 0U);
}
#else
static unsigned ask_cpu(void)
{
    return 0;
}
#endif

atomic_uint claes_cpu_features;

unsigned claes_cpu_detect(void)
{
    unsigned features = ask_cpu() | CLAES_CPU_DETECTED;
    atomic_store_explicit(&claes_cpu_features, features, memory_order_relaxed);
    return features;
}
