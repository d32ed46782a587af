/* Key wrap and CBC with ciphertext stealing, which take their whole input in one update. */
#ifndef CLAES_ENC_ONE_UPDATE_H
#define CLAES_ENC_ONE_UPDATE_H

#include "tools/enc/job.h"

bool enc_needs_one_update(const EVP_CIPHER *cipher);

/* On failure it has told the user why. */
CLAES_CHECKED bool enc_one_update_run(struct enc_job *job);

#endif
