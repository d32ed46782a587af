/* The instruction sets that both this CPU and the operating system support. */
#ifndef CLAES_HOST_CPU_H
#define CLAES_HOST_CPU_H

#include <stdatomic.h>
#include <stdbool.h>

enum claes_cpu_feature {
    CLAES_CPU_DETECTED = 1 << 0,
    CLAES_CPU_AES = 1 << 1, /* AES-NI, or the Armv8 AES instructions. */
    CLAES_CPU_SSSE3 = 1 << 2,
    CLAES_CPU_AVX2 = 1 << 3,
    CLAES_CPU_AVX512 = 1 << 4, /* The F, BW and VL subsets. */
    CLAES_CPU_VAES = 1 << 5,
    CLAES_CPU_CLMUL = 1 << 6, /* PCLMULQDQ, or Armv8's PMULL. */
    CLAES_CPU_VCLMUL = 1 << 7
};

/* Zero until the first question. Racing threads store the same value, so no lock is needed. */
extern atomic_uint claes_cpu_features;

/* Asks the CPU, without a system call, then stores and returns the features. */
unsigned claes_cpu_detect(void);

static inline bool claes_cpu_has(unsigned wanted)
{
    unsigned features = atomic_load_explicit(&claes_cpu_features, memory_order_relaxed);
    if (__builtin_expect(features == 0, 0))
        features = claes_cpu_detect();
    return (features & wanted) == wanted;
}

#endif
