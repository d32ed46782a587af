/* The sample openssl.cnf that was built or installed with this command. It has the module's path.
 */
#ifndef CLAES_RUN_SAMPLE_H
#define CLAES_RUN_SAMPLE_H

#include "tools/common/config.h"

/* Leaves `sample->conf` NULL where there is none. Empties OpenSSL's error stack. */
void claes_sample_read(struct claes_config *sample);

#endif
