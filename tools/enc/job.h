/* One run of `claes enc`: what the keyed cipher works between. */
#ifndef CLAES_ENC_JOB_H
#define CLAES_ENC_JOB_H

#include "tools/enc/base64.h"
#include "tools/enc/keys.h"

struct enc_job {
    const struct enc_options *options;
    const EVP_CIPHER *cipher;
    EVP_MD *digest; /* These two are empty where no password is used. */
    struct io_password password;
    struct enc_keys keys;
    struct io_input input;
    struct enc_output output;
    struct enc_base64_encoder *encoder; /* NULL where the output is binary. */
};

/* Writes the output's next bytes, through the encoder if there is one. */
CLAES_CHECKED static inline bool enc_job_write(struct enc_job *job, const uint8_t *data,
                                               size_t bytes)
{
    return job->encoder != NULL ? enc_base64_write(job->encoder, data, bytes)
                                : enc_output_write(&job->output, data, bytes);
}

#endif
