/* libclaes: sealed files. Under a key, a sealed file is that of c2sp.org/chunked-encryption.
 * No call writes or returns a byte of plaintext that has not been authenticated.
 *
 * Every call is thread-safe, but for those that free. Each returns CLAES_SEAL_OK, or else a status
 * that `error` explains. `error` may be NULL. No call is a cancellation point. */
#ifndef CLAES_SEAL_H
#define CLAES_SEAL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/uio.h>

#ifdef __cplusplus
extern "C" {
#endif

#pragma GCC visibility push(default)

enum claes_seal_status {
    CLAES_SEAL_OK,
    CLAES_SEAL_INVALID,   /* An argument or a CLAES_* variable is not allowed. */
    CLAES_SEAL_SYSTEM,    /* Reading, writing or allocating failed, as `system_error` says. */
    CLAES_SEAL_WRONG_KEY, /* A wrong key, password, context or header. */
    CLAES_SEAL_CUT,       /* The file ends in its header, or at a chunk's boundary. */
    CLAES_SEAL_DAMAGED,   /* The chunk at `offset` is damaged or cut. */
    CLAES_SEAL_LIMIT,     /* The file, or its password header, asks for too much. */
    CLAES_SEAL_RANGE,     /* A range goes past the end of the plaintext. */
    CLAES_SEAL_CANCELLED, /* By the `progress` function. */
    CLAES_SEAL_HOST_ONLY, /* The settings rule a device out. */
    CLAES_SEAL_NO_DEVICE, /* No device matches, or it cannot reach that memory. */
    CLAES_SEAL_DEVICE,    /* The device failed, or gave no verdict. */
    CLAES_SEAL_HUNG,      /* The device has hung, and may yet write authentic plaintext. */
};

struct claes_seal_error {
    enum claes_seal_status status;
    int system_error; /* An errno value, or 0. */
    uint64_t offset;  /* In the sealed file. */
    char text[512];   /* One line, which never holds a key or data. */
};

/* A sealer has the settings of the CLAES_* variables, threads, a device and counters. */
struct claes_sealer;

enum claes_seal_status claes_sealer_new(struct claes_sealer **sealer,
                                        struct claes_seal_error *error);

/* One whose device and context are those of a cl_command_queue, which must outlive it. */
enum claes_seal_status claes_sealer_new_for_queue(void *queue, struct claes_sealer **sealer,
                                                  struct claes_seal_error *error);

/* One whose device has this UUID, as CUDA and Vulkan report it. */
enum claes_seal_status claes_sealer_new_for_uuid(const uint8_t uuid[16],
                                                 struct claes_sealer **sealer,
                                                 struct claes_seal_error *error);

/* Takes NULL. Logs the counters under CLAES_LOG=info. */
void claes_sealer_free(struct claes_sealer *sealer);

struct claes_seal_counters {
    uint64_t device_bytes, host_bytes, device_errors;
    uint64_t pinned_memory, device_memory; /* The bytes that the sealer holds now. */
};

struct claes_seal_counters claes_sealer_counters(struct claes_sealer *sealer);

/* Whether the settings let the host do what the device fails at. */
bool claes_sealer_falls_back(const struct claes_sealer *sealer);

/* A key of 16 or 32 bytes, or else a password. The context is optional. */
struct claes_secret {
    const void *key;
    size_t key_bytes;
    const void *password;
    size_t password_bytes;
    const void *context;
    size_t context_bytes;
};

/* Reads a key file: 32 or 64 hex digits, with any white space. A NULL path is standard input. */
enum claes_seal_status claes_read_key(const char *path, uint8_t key[32], size_t *key_bytes,
                                      struct claes_seal_error *error);

enum { CLAES_LONGEST_KEY_FILE = 4096 };

/* The same from a key file's contents. `name` is for the error's text. */
enum claes_seal_status claes_parse_key(const char *name, const void *text, size_t bytes,
                                       uint8_t key[32], size_t *key_bytes,
                                       struct claes_seal_error *error);

/* Memory. The two ranges must not overlap. On a failure, what was written to `out` is wiped. */

uint64_t claes_size_when_sealed(const struct claes_secret *secret, uint64_t plain_bytes);

enum claes_seal_status claes_seal_memory(struct claes_sealer *sealer,
                                         const struct claes_secret *secret, const void *in,
                                         size_t in_bytes, void *out, size_t room, size_t *out_bytes,
                                         struct claes_seal_error *error);
enum claes_seal_status claes_unseal_memory(struct claes_sealer *sealer,
                                           const struct claes_secret *secret, const void *in,
                                           size_t in_bytes, void *out, size_t room,
                                           size_t *out_bytes, struct claes_seal_error *error);

/* Descriptors: files or pipes of any size, from their present position, in bounded memory. A file
 * that changes while it is sealed fails the call. */

struct claes_seal_output {
    int fd; /* Used unless `write` is set. */
    /* Takes the output's bytes from `place` on, on any thread. Returns 0 or an errno value.
     * `buffer` is a span's, and otherwise 0. */
    int (*write)(void *object, size_t buffer, uint64_t place, const struct iovec *parts,
                 size_t count);
    bool any_order; /* `write` may be called by several threads at once, and out of order. */
    /* Optional: called on the calling thread, now and then, also while a pipe stalls, and at the
     * end, with the plaintext bytes of the chunks that are done. False cancels. */
    bool (*progress)(void *object, uint64_t bytes);
    void *object;
    /* Optional: where unsealed parts will lie, such as pinned memory. Each CLAES_SEAL_ROOM bytes of
     * it allow one thread. Only the parts that `write` is given are authentic. It is wiped
     * afterwards. */
    void *room;
    size_t room_bytes;
};

enum { CLAES_SEAL_ROOM = 512 * 1024 };

/* In plaintext bytes. */
struct claes_seal_range {
    uint64_t offset, bytes;
};

enum claes_seal_status claes_seal_fd(struct claes_sealer *sealer, const struct claes_secret *secret,
                                     int in, const struct claes_seal_output *out,
                                     struct claes_seal_error *error);

/* `range` may be NULL; with one, only the chunks that hold it are authenticated. After a failure
 * the output may have some of the authentic chunks. */
enum claes_seal_status claes_unseal_fd(struct claes_sealer *sealer,
                                       const struct claes_secret *secret, int in,
                                       const struct claes_seal_range *range,
                                       const struct claes_seal_output *out,
                                       struct claes_seal_error *error);

/* An input of known size, by a client's function. */
struct claes_seal_input {
    /* Fills all the parts with the bytes from `offset` on. It is called on several threads at once,
     * for ranges of up to 2.5 MiB in any order. Returns 0 or an errno value. */
    int (*read)(void *object, uint64_t offset, const struct iovec *parts, size_t count);
    void *object;
    uint64_t bytes;
};

enum claes_seal_status claes_seal_from(struct claes_sealer *sealer,
                                       const struct claes_secret *secret,
                                       const struct claes_seal_input *in,
                                       const struct claes_seal_output *out,
                                       struct claes_seal_error *error);

/* Files by name. A target is where the result of one input goes: a new file, which has no name
 * until it is committed, or else a device, FIFO or open descriptor, which is written directly. Its
 * calls are for one thread at a time. */
struct claes_target;

enum {
    /* The name must be free, and the file is for its owner alone. */
    CLAES_TARGET_SECRET = 1,
    /* Replace by renaming, even where other hard links then keep the old contents or the owner
     * changes. Otherwise the complete result is copied over such a file. */
    CLAES_TARGET_RENAME = 2,
};

/* A NULL path is standard output. `in` is the input, which stays the caller's and must not have
 * been read yet, or -1. A new file is no more open to others than the input is. While a FIFO waits
 * for its reader, a signal's handler fails the call with EINTR. */
enum claes_seal_status claes_target_open(const char *path, int in, unsigned flags,
                                         struct claes_target **target,
                                         struct claes_seal_error *error);

struct claes_target_facts {
    int fd;              /* To look at, as by isatty. */
    bool replaces_input; /* The name is the input's. */
    bool failed; /* An error was the target's, not the input's, and its text has the name. */
    /* The name that the new file has until the commit, where the file system cannot do without
     * one, or NULL. It is for a handler of fatal signals to remove. */
    const char *temporary_name;
};

struct claes_target_facts claes_target_facts(const struct claes_target *target);

/* As the members of struct claes_seal_output that have these names. */
struct claes_seal_progress {
    bool (*progress)(void *object, uint64_t bytes);
    void *object;
};

/* Each of these three converts the target's input and finishes the target. `range` and `progress`
 * may be NULL. */
enum claes_seal_status claes_seal_to(struct claes_sealer *sealer, const struct claes_secret *secret,
                                     struct claes_target *target,
                                     const struct claes_seal_progress *progress,
                                     struct claes_seal_error *error);
enum claes_seal_status
claes_unseal_to(struct claes_sealer *sealer, const struct claes_secret *secret,
                const struct claes_seal_range *range, struct claes_target *target,
                const struct claes_seal_progress *progress, struct claes_seal_error *error);
enum claes_seal_status
claes_reseal_to(struct claes_sealer *sealer, const struct claes_secret *secret,
                const struct claes_secret *new_secret, struct claes_target *target,
                const struct claes_seal_progress *progress, struct claes_seal_error *error);

/* For other contents: these two append bytes, and finish. Finishing waits for the disk. It fails if
 * the input file has changed, or if a pipe that gave no `input_bytes` would replace a file. */
enum claes_seal_status claes_target_write(struct claes_target *target, const void *data,
                                          size_t bytes, struct claes_seal_error *error);
enum claes_seal_status claes_target_finish(struct claes_target *target, uint64_t input_bytes,
                                           struct claes_seal_error *error);

/* Gives a finished target its name. After a success, data and name are on the disk. If only the
 * name's sync fails, the result stays in place, and the error's text says so. */
enum claes_seal_status claes_target_commit(struct claes_target *target,
                                           struct claes_seal_error *error);

/* Takes NULL. A new file that was not committed is gone, and the old one is as it was. */
void claes_target_close(struct claes_target *target);

/* Sealing piece by piece, by one thread at a time. The output or target must outlive the sealing.
 * After a failure it can only be freed. */
struct claes_sealing;

enum claes_seal_status claes_sealing_start(struct claes_sealer *sealer,
                                           const struct claes_secret *secret,
                                           const struct claes_seal_output *out,
                                           struct claes_sealing **sealing,
                                           struct claes_seal_error *error);
enum claes_seal_status
claes_sealing_start_to(struct claes_sealer *sealer, const struct claes_secret *secret,
                       struct claes_target *target, const struct claes_seal_progress *progress,
                       struct claes_sealing **sealing, struct claes_seal_error *error);
enum claes_seal_status claes_sealing_write(struct claes_sealing *sealing, const void *data,
                                           size_t bytes, struct claes_seal_error *error);

/* Writes the last chunk, without which the file is cut, and finishes any target. */
enum claes_seal_status claes_sealing_finish(struct claes_sealing *sealing,
                                            struct claes_seal_error *error);

/* Takes NULL. */
void claes_sealing_free(struct claes_sealing *sealing);

/* Random access. Opening checks the secret, and authenticates the last chunk and so the size. The
 * sealer, and the descriptor, memory or input's object, must outlive the open file. The secret need
 * not. */
struct claes_sealed;

enum claes_seal_status claes_sealed_open_fd(struct claes_sealer *sealer,
                                            const struct claes_secret *secret, int fd,
                                            struct claes_sealed **file,
                                            struct claes_seal_error *error);
enum claes_seal_status claes_sealed_open_memory(struct claes_sealer *sealer,
                                                const struct claes_secret *secret, const void *in,
                                                size_t in_bytes, struct claes_sealed **file,
                                                struct claes_seal_error *error);
enum claes_seal_status claes_sealed_open_input(struct claes_sealer *sealer,
                                               const struct claes_secret *secret,
                                               const struct claes_seal_input *in,
                                               struct claes_sealed **file,
                                               struct claes_seal_error *error);

/* Takes NULL. */
void claes_sealed_close(struct claes_sealed *file);

/* Of the plaintext. */
uint64_t claes_sealed_size(const struct claes_sealed *file);

/* A range of the plaintext, and its place in one of several buffers. Spans are given in the order
 * of their offsets, and do not overlap. */
struct claes_seal_span {
    uint64_t offset, bytes;
    size_t buffer;
    uint64_t place;
};

/* These two wipe their destination on a failure. */
enum claes_seal_status claes_sealed_read(struct claes_sealed *file, struct claes_seal_range range,
                                         void *out, struct claes_seal_error *error);
enum claes_seal_status claes_sealed_scatter(struct claes_sealed *file,
                                            const struct claes_seal_span spans[], size_t span_count,
                                            void *const buffers[], size_t buffer_count,
                                            struct claes_seal_error *error);

/* Gives the spans to `out->write`, which must be set. */
enum claes_seal_status claes_sealed_deliver(struct claes_sealed *file,
                                            const struct claes_seal_span spans[], size_t span_count,
                                            const struct claes_seal_output *out,
                                            struct claes_seal_error *error);

/* Unseals into cl_mem buffers, for a sealer that was made for a queue. It waits for that queue
 * first, and returns when the buffers are ready. The device decrypts and verifies; where the
 * settings rule it out, the host does and uploads. On any failure but CLAES_SEAL_HUNG and
 * CLAES_SEAL_INVALID, the spans are wiped, or the error's text says that they could not be. */
enum claes_seal_status claes_sealed_to_opencl(struct claes_sealed *file,
                                              const struct claes_seal_span spans[],
                                              size_t span_count, void *const buffers[],
                                              size_t buffer_count, struct claes_seal_error *error);

/* The reverse: seals text that lies in cl_mem buffers, once the queue's work is done. The spans
 * follow one another from offset 0 with no gap. Of their text the host sees only 16 bytes in each
 * batch, unless it has to stand in for the device. */
enum claes_seal_status claes_seal_opencl(struct claes_sealer *sealer,
                                         const struct claes_secret *secret,
                                         const struct claes_seal_span spans[], size_t span_count,
                                         void *const buffers[], size_t buffer_count,
                                         const struct claes_seal_output *out,
                                         struct claes_seal_error *error);

/* Device memory that CUDA or Vulkan has exported as an opaque descriptor, which stays the
 * caller's. */
struct claes_shared_memory {
    int fd;
    uint64_t bytes;
};

/* The same into such memory, for a sealer that was made for its device's UUID. The host never
 * stands in, and after a failure it is for the caller to wipe the spans. */
enum claes_seal_status claes_sealed_to_shared(struct claes_sealed *file,
                                              const struct claes_seal_span spans[],
                                              size_t span_count,
                                              const struct claes_shared_memory buffers[],
                                              size_t buffer_count, struct claes_seal_error *error);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif
