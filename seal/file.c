#include "seal/file.h"

#include <errno.h>
#include <inttypes.h>
#include <openssl/crypto.h>

void claes_file_clear(struct claes_file *file)
{
    claes_reader_clear(&file->reader);
    OPENSSL_cleanse(&file->key, sizeof file->key);
}

enum claes_seal_status claes_file_open(struct claes_file *file, const struct claes_secret *secret,
                                       struct claes_seal_error *error)
{
    enum claes_seal_status status = claes_secret_check(secret, error);
    if (status != CLAES_SEAL_OK)
        return status;
    uint8_t header[CLAES_LONGEST_HEADER];
    int failure =
        claes_reader_take(&file->reader, header, claes_header_bytes(secret), &file->header_bytes);
    if (failure != 0)
        return failure == ECANCELED ? claes_cancelled(error)
                                    : claes_cannot(error, "read", "the input", failure);
    return claes_header_open(secret, header, file->header_bytes, &file->key, error);
}

static enum claes_seal_status explain(size_t header_bytes, const struct claes_series *series,
                                      struct claes_writer *writer, const struct claes_error *err,
                                      struct claes_seal_error *error)
{
    uint64_t chunk =
        series->part_chunks != 0 ? series->bad_chunk % series->part_chunks : series->bad_chunk;
    uint64_t offset = header_bytes + chunk * CLAES_SEALED_CHUNK_BYTES;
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
                               offset, series->bad_chunk * CLAES_CHUNK_BYTES);
    }
    return claes_pass_on(error, err);
}

enum claes_seal_status claes_chunks_run(struct claes_sealer *sealer, struct claes_series *series,
                                        size_t header_bytes, struct claes_writer *writer,
                                        struct claes_seal_error *error)
{
    struct claes_error err;
    series->most_chunks = CLAES_MOST_CHUNKS;
    claes_writer_serve(writer, series);
    return claes_engine_run_series(sealer->engine, series, &err) == CLAES_OK
               ? CLAES_SEAL_OK
               : explain(header_bytes, series, writer, &err, error);
}

enum claes_seal_status claes_file_process(struct claes_file *file, struct claes_series *series,
                                          struct claes_writer *writer,
                                          struct claes_seal_error *error)
{
    struct claes_writer nowhere;
    claes_writer_open_nowhere(&nowhere, NULL);
    series->source = claes_reader_source(&file->reader);
    return claes_chunks_run(file->sealer, series, file->header_bytes,
                            writer != NULL ? writer : &nowhere, error);
}

uint64_t claes_file_claimed_size(const struct claes_file *file)
{
    uint64_t bytes = file->reader.bytes, last = bytes % CLAES_SEALED_CHUNK_BYTES;
    return bytes / CLAES_SEALED_CHUNK_BYTES * CLAES_CHUNK_BYTES +
           (last > CLAES_TAG_BYTES ? last - CLAES_TAG_BYTES : 0);
}

enum claes_seal_status claes_file_check_end(struct claes_file *file, struct claes_seal_error *error)
{
    struct claes_span beyond = {.offset = claes_file_claimed_size(file), .bytes = 1, .rows = 1};
    struct claes_series series = {.from = &file->key, .spans = {&beyond, &beyond + 1}};
    return claes_file_process(file, &series, NULL, error);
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
