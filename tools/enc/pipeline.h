/* Moves the input through the cipher to the output, with the three overlapped. */
#ifndef CLAES_ENC_PIPELINE_H
#define CLAES_ENC_PIPELINE_H

#include "tools/enc/job.h"

/* On failure it has told the user why. */
CLAES_CHECKED bool enc_pipeline_run(struct enc_job *job, unsigned cores);

#endif
