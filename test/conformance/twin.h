/* A twin is a cipher context of claes and one of the default provider that get the same calls. */
#ifndef CLAES_TEST_TWIN_H
#define CLAES_TEST_TWIN_H

#include "test/support/support.h"

enum side { SIDE_CLAES, SIDE_DEFAULT, SIDES };

struct twin {
    EVP_CIPHER_CTX *context[SIDES];
};

/* What a call told its caller, apart from the bytes. */
struct outcome {
    int result;
    int length;
    int reason; /* Of the first error raised, or 0. */
    int library;
};

/* Records a call that has just returned, and empties the error stack. */
struct outcome outcome_of(int result, int length);

/* Lengths have to agree only where the calls succeeded. */
void check_same_outcome(const struct outcome outcome[SIDES]);

/* Release with EVP_CIPHER_free(). */
EVP_CIPHER *side_fetch(const struct test_claes *claes, enum side side, const char *name);

struct twin twin_new(void);
void twin_free(struct twin *twin);

/* EVP_CipherInit_ex2, where any pointer but the first two may be NULL. It has to succeed. */
void twin_init(struct twin *twin, const struct test_claes *claes, const char *name,
               const uint8_t *key, const uint8_t *iv, int encrypt, const OSSL_PARAM params[]);

/* Returns whether both took the parameters. */
bool twin_set(struct twin *twin, const OSSL_PARAM params[]);

/* Compares every context parameter. */
void twin_check_state(const struct twin *twin);

#endif
