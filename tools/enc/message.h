/* Key wrap and CBC with ciphertext stealing, which take their whole input in one update. */
#ifndef CLAES_ENC_MESSAGE_H
#define CLAES_ENC_MESSAGE_H

#include "tools/enc/job.h"

bool enc_is_one_message(const EVP_CIPHER *cipher);

/* On failure it has told the user why. */
CLAES_CHECKED bool enc_message_run(struct enc_job *job);

#endif
