/* Many GCM messages, called chunks, under one key, as a mode. A request's text is cut into chunks
 * of one size, of which the last may be shorter. Pieces hold whole chunks. A chunk's nonce is that
 * of the request's counter, XOR its number; it has no AAD. Both directions give the tags. */
#ifndef CLAES_MODES_CHUNKS_H
#define CLAES_MODES_CHUNKS_H

#include "engine_core/modes/mode.h"

enum { CLAES_CHUNK_BYTES = 16384, CLAES_TAG_BYTES = 16, CLAES_NONCE_BYTES = 12 };

/* For a key of 16 or 32 bytes. */
static inline const struct claes_algorithm *claes_chunks_algorithm(size_t key_bytes)
{
    return &claes_algorithms[key_bytes == 16 ? CLAES_AES_128_FOR_CHUNKS : CLAES_AES_256_FOR_CHUNKS];
}

/* The tag of the request's chunk `index`, from its ciphertext, which may be empty. */
void claes_chunk_tag(const struct claes_request *request, size_t index, const uint8_t *ciphertext,
                     size_t bytes, uint8_t *tag);

#endif
