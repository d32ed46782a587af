#include "seal/message.h"

#include <errno.h>
#include <inttypes.h>
#include <openssl/crypto.h>

void claes_message_clear(struct claes_message *message)
{
    claes_reader_clear(&message->reader);
    OPENSSL_cleanse(&message->key, sizeof message->key);
}

enum claes_seal_status claes_message_open(struct claes_message *message,
                                          const struct claes_secret *secret,
                                          struct claes_seal_error *error)
{
    enum claes_seal_status status = claes_secret_check(secret, error);
    if (status != CLAES_SEAL_OK)
        return status;
    uint8_t header[CLAES_LONGEST_HEADER];
    int failure = claes_reader_take(&message->reader, header, claes_header_bytes(secret),
                                    &message->header_bytes);
    if (failure != 0)
        return failure == ECANCELED ? claes_cancelled(error)
                                    : claes_cannot(error, "read", "the input", failure);
    return claes_header_open(secret, header, message->header_bytes, &message->key, error);
}

static enum claes_seal_status explain(const struct claes_message *message,
                                      const struct claes_series *series,
                                      struct claes_writer *writer, const struct claes_error *err,
                                      struct claes_seal_error *error)
{
    uint64_t offset = message->header_bytes + series->bad_message * CLAES_SEALED_CHUNK_BYTES;
    if (series->hung)
        return claes_refuse(error, CLAES_SEAL_HUNG, "%s",
                            err->status == CLAES_E_DEVICE ? err->text : "the device has hung");
    switch (series->fault) {
    case CLAES_SERIES_SOUND:
        break;
    case CLAES_SERIES_UNREAD:
        return claes_cannot(error, "read", "the input", series->system_error);
    case CLAES_SERIES_UNWRITTEN:
        return claes_writer_failed(writer, series->system_error, error);
    case CLAES_SERIES_SHRUNK:
        return claes_cannot(error, "read", "the input, which has shrunk", ENODATA);
    case CLAES_SERIES_CANCELLED:
        return claes_cancelled(error);
    case CLAES_SERIES_TOO_LONG:
        return claes_refuse(error, CLAES_SEAL_LIMIT, "a sealed file holds less than 4 PiB");
    case CLAES_SERIES_CUT:
        return claes_refuse_at(error, CLAES_SEAL_CUT, offset,
                               "the file is cut at a chunk's boundary, after %" PRIu64 " bytes",
                               offset);
    case CLAES_SERIES_FORGED:
        return claes_refuse_at(error, CLAES_SEAL_DAMAGED, offset,
                               "the file is damaged or cut in the chunk at offset %" PRIu64
                               " (plaintext offset %" PRIu64 ")",
                               offset, series->bad_message * CLAES_MESSAGE_BYTES);
    }
    return claes_pass_on(error, err);
}

static int discard(void *object, size_t buffer, uint64_t place, struct iovec *parts, size_t count)
{
    (void)object, (void)buffer, (void)place, (void)parts, (void)count;
    return 0;
}

enum claes_seal_status claes_message_process(struct claes_message *message,
                                             struct claes_series *series,
                                             struct claes_writer *writer,
                                             struct claes_seal_error *error)
{
    struct claes_pulse unwatched = {0};
    if (series->pulse == NULL)
        series->pulse = writer != NULL ? &writer->pulse : &unwatched;
    series->most_messages = CLAES_MOST_CHUNKS;
    series->source = claes_reader_source(&message->reader);
    series->sink = writer != NULL ? claes_writer_sink(writer)
                                  : (struct claes_sink){.write = discard, .any_order = true};

    struct claes_error err;
    enum claes_status status = claes_engine_run_series(message->sealer->engine, series, &err);
    series->pulse = NULL;
    return status == CLAES_OK ? CLAES_SEAL_OK : explain(message, series, writer, &err, error);
}

uint64_t claes_message_claimed_size(const struct claes_message *message)
{
    uint64_t bytes = message->reader.bytes, last = bytes % CLAES_SEALED_CHUNK_BYTES;
    return bytes / CLAES_SEALED_CHUNK_BYTES * CLAES_MESSAGE_BYTES +
           (last > CLAES_TAG_BYTES ? last - CLAES_TAG_BYTES : 0);
}

enum claes_seal_status claes_message_check_end(struct claes_message *message,
                                               struct claes_seal_error *error)
{
    struct claes_span beyond = {.offset = claes_message_claimed_size(message), .bytes = 1};
    struct claes_series series = {.from = &message->key, .spans = &beyond, .span_count = 1};
    return claes_message_process(message, &series, NULL, error);
}

enum claes_seal_status claes_range_check(struct claes_seal_range range, uint64_t size,
                                         struct claes_seal_error *error)
{
    if (range.offset <= size && range.bytes <= size - range.offset)
        return CLAES_SEAL_OK;
    return claes_refuse(error, CLAES_SEAL_RANGE,
                        "the range %" PRIu64 ":%" PRIu64
                        " goes past the end of the plaintext, which has %" PRIu64 " bytes",
                        range.offset, range.bytes, size);
}
