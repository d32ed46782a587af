/* claes_xor and claes_copy: the choice of vector width, and the forms for any CPU. */
#include "engine_core/host/cpu.h"
#include "engine_core/host/routines.h"

#include <string.h>

static inline const struct claes_movers *widest_movers(void)
{
#if defined(CLAES_X86)
    if (claes_cpu_has(CLAES_CPU_AVX512))
        return &claes_movers_512;
    if (claes_cpu_has(CLAES_CPU_AVX2))
        return &claes_movers_256;
    if (claes_cpu_has(CLAES_CPU_SSSE3))
        return &claes_movers_128;
#endif
    return NULL;
}

/* The compiler maps this to the vector registers that every CPU of the target has. */
typedef uint8_t piece __attribute__((vector_size(16)));

void claes_xor_portable(uint8_t *out, const uint8_t *in, const uint8_t *pad, size_t bytes)
{
    size_t done = 0;
    for (; bytes - done >= sizeof(piece); done += sizeof(piece)) {
        piece text;
        piece mask;
        memcpy(&text, in + done, sizeof text);
        memcpy(&mask, pad + done, sizeof mask);
        text ^= mask;
        memcpy(out + done, &text, sizeof text);
    }
    for (; done < bytes; done++)
        out[done] = in[done] ^ pad[done];
}

enum { WIDE_FROM = 128 }; /* Fewer bytes do not repay the indirect call. */

void claes_xor(uint8_t *out, const uint8_t *in, const uint8_t *pad, size_t bytes, bool uncached)
{
    const struct claes_movers *movers = bytes >= WIDE_FROM ? widest_movers() : NULL;
    if (movers == NULL)
        claes_xor_portable(out, in, pad, bytes);
    else if (uncached)
        movers->xor_uncached(out, in, pad, bytes);
    else
        movers->xor_cached(out, in, pad, bytes);
}

void claes_copy(uint8_t *out, const uint8_t *in, size_t bytes, bool uncached)
{
    const struct claes_movers *movers = uncached && bytes >= WIDE_FROM ? widest_movers() : NULL;
    if (movers != NULL)
        movers->copy_uncached(out, in, bytes);
    else if (bytes > 0)
        memcpy(out, in, bytes);
}
