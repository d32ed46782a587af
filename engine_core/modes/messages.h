/* Many GCM messages under one key, as a mode. A request's text is cut into messages of one size, of
 * which the last may be shorter. Pieces hold whole messages. A message's nonce is that of the
 * request's counter, XOR its number; it has no AAD. Both directions give the tags. */
#ifndef CLAES_MODES_MESSAGES_H
#define CLAES_MODES_MESSAGES_H

#include "engine_core/modes/mode.h"

enum { CLAES_MESSAGE_BYTES = 16384, CLAES_TAG_BYTES = 16, CLAES_NONCE_BYTES = 12 };

/* Does one message of the request's, in place, whatever its length. */
void claes_message_run(const struct claes_request *request, uint64_t number, uint8_t *text,
                       size_t bytes, uint8_t *tag);

#endif
