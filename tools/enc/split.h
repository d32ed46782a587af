/* Which of OpenSSL's ciphers can start afresh at any batch, and with what IV. */
#ifndef CLAES_ENC_SPLIT_H
#define CLAES_ENC_SPLIT_H

#include "tools/io/input.h"

#include <openssl/types.h>

enum enc_split {
    ENC_SPLIT_NEVER,      /* A batch needs the state that the one before it leaves. */
    ENC_SPLIT_NO_IV,      /* ECB. */
    ENC_SPLIT_LAST_BLOCK, /* Decrypting CBC and CFB: the IV is the ciphertext before the batch. */
    ENC_SPLIT_COUNTER     /* CTR. */
};

/* claes's own ciphers are never split here, since the provider spreads each update itself. */
enum enc_split enc_split_of(const EVP_CIPHER *cipher, bool decrypt);

/* Turns the IV of `batch`, which is not the last and not yet ciphered, into that of the next. */
void enc_split_advance(enum enc_split split, uint8_t *iv, size_t iv_bytes,
                       const struct io_batch *batch);

#endif
