/* The cipher table in the form that OpenSSL asks for. */
#ifndef CLAES_ALGORITHMS_H
#define CLAES_ALGORITHMS_H

#include "provider/instance.h"

/* Lists those that `settings` offer. */
void claes_list_ciphers(struct claes_cipher_list *list, const struct claes_settings *settings);

#endif
