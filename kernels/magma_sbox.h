/* The eight substitutions of RFC 8891, for C and OpenCL C. pi_0 acts on a word's lowest nibble. */
#ifndef CLAES_MAGMA_SBOX_H
#define CLAES_MAGMA_SBOX_H

/* Each hexadecimal digit is one entry, from the left, so that derived tables can be constants. */
#define MAGMA_PI_0 0xc462a5b9e8d703f1U
#define MAGMA_PI_1 0x68239a5c1e47bd0fU
#define MAGMA_PI_2 0xb3582fade174c960U
#define MAGMA_PI_3 0xc821d4f670a53e9bU
#define MAGMA_PI_4 0x7f5a816d093eb42cU
#define MAGMA_PI_5 0x5df692cab78143e0U
#define MAGMA_PI_6 0x8e25691cf4b0da37U
#define MAGMA_PI_7 0x17ed05834fa69cb2U

#define MAGMA_ENTRY(pi, nibble) ((pi) >> (60 - 4 * (nibble)) & 15)

/* clang-format off */
#define MAGMA_ROW(pi) { \
    MAGMA_ENTRY(pi, 0), MAGMA_ENTRY(pi, 1), MAGMA_ENTRY(pi, 2), MAGMA_ENTRY(pi, 3), \
    MAGMA_ENTRY(pi, 4), MAGMA_ENTRY(pi, 5), MAGMA_ENTRY(pi, 6), MAGMA_ENTRY(pi, 7), \
    MAGMA_ENTRY(pi, 8), MAGMA_ENTRY(pi, 9), MAGMA_ENTRY(pi, 10), MAGMA_ENTRY(pi, 11), \
    MAGMA_ENTRY(pi, 12), MAGMA_ENTRY(pi, 13), MAGMA_ENTRY(pi, 14), MAGMA_ENTRY(pi, 15) }

/* The initializer of an [8][16] array. */
#define MAGMA_SBOX { \
    MAGMA_ROW(MAGMA_PI_0), MAGMA_ROW(MAGMA_PI_1), MAGMA_ROW(MAGMA_PI_2), MAGMA_ROW(MAGMA_PI_3), \
    MAGMA_ROW(MAGMA_PI_4), MAGMA_ROW(MAGMA_PI_5), MAGMA_ROW(MAGMA_PI_6), MAGMA_ROW(MAGMA_PI_7) }
/* clang-format on */

#endif
