/* Sealing and unsealing in one call, of memory, descriptors and targets. */
#include "seal/file.h"

#include <inttypes.h>
#include <string.h>

#define MOST_TEXT (CLAES_MOST_CHUNKS * CLAES_CHUNK_BYTES)

uint64_t claes_size_when_sealed(const struct claes_secret *secret, uint64_t plain_bytes)
{
    uint64_t added =
        claes_header_bytes(secret) + (plain_bytes / CLAES_CHUNK_BYTES + 1) * CLAES_TAG_BYTES;
    return plain_bytes <= UINT64_MAX - added ? plain_bytes + added : UINT64_MAX;
}

/* Converts all of the input: it is sealed if it has been opened, and the output is if there is a
 * `secret`. */
static enum claes_seal_status convert(struct claes_file *file, const struct claes_secret *secret,
                                      struct claes_writer *writer, struct claes_seal_error *error)
{
    struct claes_chunk_key key;
    struct claes_series series = {.from = file->header_bytes != 0 ? &file->key : NULL,
                                  .to = secret != NULL ? &key : NULL};
    uint8_t header[CLAES_LONGEST_HEADER];
    enum claes_seal_status status = CLAES_SEAL_OK;
    if (secret != NULL &&
        (status = claes_header_make(secret, header, &key, error)) == CLAES_SEAL_OK)
        status = claes_writer_put_header(writer, header, claes_header_bytes(secret), error);
    if (status == CLAES_SEAL_OK)
        status = claes_file_process(file, &series, writer, error);
    explicit_bzero(&key, sizeof key);
    return status;
}

static enum claes_seal_status check_room(const void *in, size_t in_bytes, const void *out,
                                         size_t room, uint64_t needed,
                                         struct claes_seal_error *error)
{
    if (room < needed || (out == NULL && needed != 0))
        return claes_refuse(error, CLAES_SEAL_INVALID,
                            "the output has room for %zu bytes, and needs %" PRIu64,
                            out != NULL ? room : 0, needed);
    if (needed != 0 && in_bytes != 0 &&
        ((uintptr_t)in - (uintptr_t)out < needed || (uintptr_t)out - (uintptr_t)in < in_bytes))
        return claes_refuse(error, CLAES_SEAL_INVALID, "the input and the output overlap");
    return CLAES_SEAL_OK;
}

static enum claes_seal_status convert_memory(struct claes_sealer *sealer, bool sealing,
                                             const struct claes_secret *secret, const void *in,
                                             size_t in_bytes, void *out, size_t room,
                                             size_t *out_bytes, struct claes_seal_error *error)
{
    struct claes_file file = {.sealer = sealer, .reader = claes_reader_of_memory(in, in_bytes)};
    struct claes_seal_output output = claes_output_to_memory(&out);
    *out_bytes = 0;
    if (in == NULL && in_bytes != 0)
        return claes_refuse(error, CLAES_SEAL_INVALID, "the input is NULL");

    enum claes_seal_status status =
        sealing ? claes_secret_check(secret, error) : claes_file_open(&file, secret, error);
    uint64_t needed =
        sealing ? claes_size_when_sealed(secret, in_bytes) : claes_file_claimed_size(&file);
    if (status == CLAES_SEAL_OK)
        status = check_room(in, in_bytes, out, room, needed, error);
    struct claes_writer writer;
    if (status == CLAES_SEAL_OK)
        status = claes_writer_open(&writer, &output, error);
    if (status == CLAES_SEAL_OK) {
        status = convert(&file, sealing ? secret : NULL, &writer, error);
        claes_writer_close(&writer);
        if (status == CLAES_SEAL_OK)
            *out_bytes = (size_t)needed;
        else if (out != NULL)
            explicit_bzero(out, (size_t)needed);
    }
    claes_file_clear(&file);
    return status;
}

enum claes_seal_status claes_seal_memory(struct claes_sealer *sealer,
                                         const struct claes_secret *secret, const void *in,
                                         size_t in_bytes, void *out, size_t room, size_t *out_bytes,
                                         struct claes_seal_error *error)
{
    return convert_memory(sealer, true, secret, in, in_bytes, out, room, out_bytes, error);
}

enum claes_seal_status claes_unseal_memory(struct claes_sealer *sealer,
                                           const struct claes_secret *secret, const void *in,
                                           size_t in_bytes, void *out, size_t room,
                                           size_t *out_bytes, struct claes_seal_error *error)
{
    return convert_memory(sealer, false, secret, in, in_bytes, out, room, out_bytes, error);
}

/* A range that misses the input may be the caller's mistake or a cut, as the last chunk tells. */
static enum claes_seal_status explain_miss(struct claes_file *file, struct claes_seal_range range,
                                           struct claes_seal_error *error)
{
    enum claes_seal_status status = claes_file_check_end(file, error);
    return status != CLAES_SEAL_OK ? status
                                   : claes_range_check(range, claes_file_claimed_size(file), error);
}

static enum claes_seal_status unseal_range(struct claes_file *file, struct claes_seal_range range,
                                           struct claes_writer *writer,
                                           struct claes_seal_error *error)
{
    if (file->reader.bytes != CLAES_UNKNOWN_BYTES &&
        claes_range_check(range, claes_file_claimed_size(file), NULL) != CLAES_SEAL_OK)
        return explain_miss(file, range, error);
    if (range.offset >= MOST_TEXT || range.bytes >= MOST_TEXT - range.offset)
        return claes_refuse(error, CLAES_SEAL_RANGE,
                            "the range goes past the end: a sealed file holds less than 4 PiB");
    if (range.offset == 0 && range.bytes == 0)
        return CLAES_SEAL_OK;

    struct claes_span span = {.offset = range.offset, .bytes = range.bytes, .rows = 1};
    struct claes_series series = {.from = &file->key, .spans = {&span, &span + 1}};
    enum claes_seal_status status;
    if (range.bytes != 0) {
        status = claes_file_process(file, &series, writer, error);
    } else { /* An empty range lies within the text if the byte before it does. */
        span = (struct claes_span){.offset = range.offset - 1, .bytes = 1, .rows = 1};
        status = claes_file_process(file, &series, NULL, error);
    }

    struct claes_reader stream = file->reader, tail;
    if (claes_reader_tail(&stream, &tail)) {
        file->reader = tail;
        status = explain_miss(file, range, error);
        file->reader = stream;
        return status;
    }
    return status != CLAES_SEAL_OK ? status : claes_range_check(range, series.text_bytes, error);
}

/* What to do with a descriptor's bytes. */
struct conversion {
    bool unseals, seals;
    const struct claes_secret *from, *to;
    const struct claes_seal_range *range;
};

/* It closes the writer. */
static enum claes_seal_status convert_fd(struct claes_sealer *sealer, struct conversion job, int in,
                                         struct claes_writer *writer,
                                         struct claes_seal_error *error)
{
    struct claes_file file = {.sealer = sealer};
    int failure = claes_reader_of_fd(&file.reader, in, job.range == NULL);
    file.reader.descriptor.pulse = &writer->pulse;
    enum claes_seal_status status =
        failure == 0 ? CLAES_SEAL_OK : claes_cannot(error, "read", "the input", failure);
    if (status == CLAES_SEAL_OK && job.seals)
        status = claes_secret_check(job.to, error);
    if (status == CLAES_SEAL_OK && job.unseals)
        status = claes_file_open(&file, job.from, error);
    if (status == CLAES_SEAL_OK)
        status = job.range != NULL ? unseal_range(&file, *job.range, writer, error)
                                   : convert(&file, job.to, writer, error);
    if (status == CLAES_SEAL_OK && job.range == NULL)
        claes_reader_move_to_end(&file.reader);
    claes_file_clear(&file);
    claes_writer_close(writer);
    return status;
}

enum claes_seal_status claes_seal_fd(struct claes_sealer *sealer, const struct claes_secret *secret,
                                     int in, const struct claes_seal_output *out,
                                     struct claes_seal_error *error)
{
    struct claes_stamp stamp;
    struct claes_writer writer;
    enum claes_seal_status status = claes_stamp_take(&stamp, in, error);
    if (status == CLAES_SEAL_OK)
        status = claes_writer_open(&writer, out, error);
    if (status == CLAES_SEAL_OK)
        status = convert_fd(sealer, (struct conversion){.seals = true, .to = secret}, in, &writer,
                            error);
    return status == CLAES_SEAL_OK ? claes_stamp_check(&stamp, error) : status;
}

enum claes_seal_status claes_unseal_fd(struct claes_sealer *sealer,
                                       const struct claes_secret *secret, int in,
                                       const struct claes_seal_range *range,
                                       const struct claes_seal_output *out,
                                       struct claes_seal_error *error)
{
    struct claes_writer writer;
    struct conversion job = {.unseals = true, .from = secret, .range = range};
    enum claes_seal_status status = claes_writer_open(&writer, out, error);
    return status == CLAES_SEAL_OK ? convert_fd(sealer, job, in, &writer, error) : status;
}

static enum claes_seal_status convert_to(struct claes_sealer *sealer, struct conversion job,
                                         struct claes_target *target,
                                         const struct claes_seal_progress *progress,
                                         struct claes_seal_error *error)
{
    struct claes_writer writer;
    claes_writer_open_target(&writer, target, progress);
    enum claes_seal_status status = convert_fd(sealer, job, target->input.fd, &writer, error);
    uint64_t header_bytes = job.unseals ? claes_header_bytes(job.from) : 0;
    if (status == CLAES_SEAL_OK)
        return claes_target_finish(target, header_bytes + writer.pulse.bytes, error);
    /* A change explains what else has gone wrong with the input. */
    bool explained = target->failed || status == CLAES_SEAL_CANCELLED;
    return explained || claes_stamp_check(&target->input, error) == CLAES_SEAL_OK
               ? status
               : CLAES_SEAL_SYSTEM;
}

enum claes_seal_status claes_seal_to(struct claes_sealer *sealer, const struct claes_secret *secret,
                                     struct claes_target *target,
                                     const struct claes_seal_progress *progress,
                                     struct claes_seal_error *error)
{
    return convert_to(sealer, (struct conversion){.seals = true, .to = secret}, target, progress,
                      error);
}

enum claes_seal_status
claes_unseal_to(struct claes_sealer *sealer, const struct claes_secret *secret,
                const struct claes_seal_range *range, struct claes_target *target,
                const struct claes_seal_progress *progress, struct claes_seal_error *error)
{
    struct conversion job = {.unseals = true, .from = secret, .range = range};
    if (range != NULL && target->replaces_input)
        return claes_refuse(error, CLAES_SEAL_INVALID,
                            "a range would replace the whole input by a part of it; write the "
                            "result to another name");
    return convert_to(sealer, job, target, progress, error);
}

enum claes_seal_status
claes_reseal_to(struct claes_sealer *sealer, const struct claes_secret *secret,
                const struct claes_secret *new_secret, struct claes_target *target,
                const struct claes_seal_progress *progress, struct claes_seal_error *error)
{
    struct conversion job = {.unseals = true, .seals = true, .from = secret, .to = new_secret};
    return convert_to(sealer, job, target, progress, error);
}
