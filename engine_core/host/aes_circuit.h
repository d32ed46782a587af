/* AES's S-box as a circuit of 32 ANDs and 83 XORs, after Boyar and Peralta, "A new combinational
 * logic minimization technique with applications to cryptology" (2010). It works on eight planes,
 * where plane i holds bit i of many bytes. The S-box's constant is left to the caller. */
#ifndef CLAES_HOST_AES_CIRCUIT_H
#define CLAES_HOST_AES_CIRCUIT_H

#include "engine_core/host/routines.h"

/* The compiler maps this to the vector registers that every CPU of the target has, or to words. */
typedef uint32_t plane __attribute__((vector_size(AES_BLOCK)));
typedef uint8_t plane_of_bytes __attribute__((vector_size(AES_BLOCK)));

enum { PLANES = 8, SBOX_CONSTANT = 0x63636363 };

/* A byte is a pair of elements of GF(16). By Karatsuba's method, a product in that field takes nine
 * ANDs, each of a sum of either factor's bits. */
enum { SUMS = 9 };

struct tower {
    plane a[SUMS], b[SUMS];
    plane squares[4]; /* The part of the byte's norm that is linear in its bits. */
};

SPECIALIZED void enter_tower(struct tower *to, const plane bits[PLANES])
{
    plane *a = to->a, *b = to->b;
    plane bits_5_6 = bits[5] ^ bits[6];
    b[3] = bits[1] ^ bits[7];
    b[6] = bits[4] ^ bits[7];
    b[7] = bits[2] ^ bits[4];
    b[8] = bits[2] ^ bits[7];
    b[0] = b[3] ^ b[7];
    a[2] = bits[0];
    a[4] = bits[0] ^ bits_5_6;
    b[2] = a[4] ^ bits[4];
    b[4] = a[4] ^ bits[1];
    b[5] = a[4] ^ bits[7];
    b[1] = b[4] ^ b[8];

    plane shared = b[0] ^ bits[3];
    to->squares[0] = shared ^ bits[6];
    a[0] = shared ^ bits[2];
    a[1] = a[0] ^ bits[0];
    a[8] = a[0] ^ bits_5_6;
    a[6] = to->squares[0] ^ b[6];
    a[3] = a[6] ^ bits_5_6;
    a[5] = a[6] ^ bits[0];
    a[7] = a[6] ^ a[8];
    to->squares[1] = a[8] ^ b[8];
    to->squares[2] = a[3] ^ b[3];
    to->squares[3] = a[3] ^ bits[7];
}

SPECIALIZED void find_norm(plane norm[4], const struct tower *byte)
{
    const plane *a = byte->a, *b = byte->b;
    UNROLLED
    for (size_t i = 0; i < 4; i++) {
        size_t first = i / 2 * 3, other = 1 + i % 2;
        plane own = (a[first] & b[first]) ^ (a[first + other] & b[first + other]);
        plane common = (a[6] & b[6]) ^ (a[6 + other] & b[6 + other]);
        norm[i] = own ^ byte->squares[i] ^ common;
    }
}

/* Gives the nine sums of an element's inverse in GF(16). */
SPECIALIZED void invert_norm(plane sums[SUMS], const plane norm[4])
{
    plane front = norm[0] ^ norm[1];
    plane cross = norm[0] & norm[2];
    plane crossed = cross ^ norm[3];
    sums[5] = (front & crossed) ^ norm[1];
    sums[2] = ((norm[2] ^ norm[3]) & (cross ^ norm[1])) ^ norm[3];
    plane last = (crossed ^ sums[2]) & norm[3];
    sums[0] = last ^ norm[2];
    sums[1] = sums[0] ^ sums[2];
    sums[4] = ((crossed ^ last) & sums[5]) ^ front;
    sums[3] = sums[4] ^ sums[5];
    sums[6] = sums[2] ^ sums[5];
    sums[7] = sums[0] ^ sums[3];
    sums[8] = sums[1] ^ sums[4];
}

/* From the two products that make the byte's inverse to its bits, through the S-box's matrix. A
 * name lists the terms of its sum, or the bits that share it. */
SPECIALIZED void leave_tower(plane bits[PLANES], const plane a[SUMS], const plane b[SUMS])
{
    plane b67 = b[6] ^ b[7];
    plane a4_b67 = a[4] ^ b67;
    plane a03 = a[0] ^ a[3];
    plane a367 = a[3] ^ a[6] ^ a[7];
    plane a5_b4 = a[5] ^ b[4];
    plane for_025 = a[2] ^ b[3] ^ a03;
    plane for_125 = a[7] ^ a[8] ^ a4_b67;
    plane for_3467 = b[0] ^ b[1] ^ a4_b67;
    plane for_25 = b[5] ^ for_025 ^ for_125;
    plane for_346 = a[1] ^ for_3467;
    plane for_56 = a[4] ^ a367;

    bits[0] = a5_b4 ^ b67 ^ for_025;
    bits[1] = a5_b4 ^ b[3] ^ for_125;
    bits[2] = b[1] ^ b[2] ^ for_25;
    bits[3] = a[2] ^ a[5] ^ for_346;
    bits[4] = a03 ^ for_346;
    bits[5] = b[7] ^ b[8] ^ for_56 ^ for_25;
    bits[6] = bits[4] ^ for_56;
    bits[7] = a367 ^ for_3467;
}

/* Each byte x becomes S(x) + SBOX_CONSTANT. */
SPECIALIZED void substitute(plane bits[PLANES])
{
    struct tower byte;
    plane norm[4], inverse[SUMS];
    enter_tower(&byte, bits);
    find_norm(norm, &byte);
    invert_norm(inverse, norm);
    UNROLLED
    for (size_t i = 0; i < SUMS; i++) {
        byte.a[i] &= inverse[i];
        byte.b[i] &= inverse[i];
    }
    leave_tower(bits, byte.a, byte.b);
}

/* Undoes the S-box's matrix. */
SPECIALIZED void undo_matrix(plane bits[PLANES])
{
    plane undone[PLANES];
    UNROLLED
    for (size_t i = 0; i < PLANES; i += 2) {
        plane pair = bits[(i + 2) % PLANES] ^ bits[(i + 5) % PLANES];
        undone[i] = pair ^ bits[(i + 7) % PLANES];
        undone[(i + 3) % PLANES] = pair ^ bits[i];
    }
    UNROLLED
    for (size_t i = 0; i < PLANES; i++)
        bits[i] = undone[i];
}

/* Undoes `substitute`, whose inversion in the field is its own inverse. */
SPECIALIZED void unsubstitute(plane bits[PLANES])
{
    undo_matrix(bits);
    substitute(bits);
    undo_matrix(bits);
}

#endif
