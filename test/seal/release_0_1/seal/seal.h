/* The declarations of seal.h in release 0.1.0. Programs have been built on them: never edit. */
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
    CLAES_SEAL_INVALID,
    CLAES_SEAL_SYSTEM,
    CLAES_SEAL_WRONG_KEY,
    CLAES_SEAL_CUT,
    CLAES_SEAL_DAMAGED,
    CLAES_SEAL_LIMIT,
    CLAES_SEAL_RANGE,
    CLAES_SEAL_CANCELLED,
    CLAES_SEAL_HOST_ONLY,
    CLAES_SEAL_NO_DEVICE,
    CLAES_SEAL_DEVICE,
    CLAES_SEAL_HUNG,
};

struct claes_seal_error {
    enum claes_seal_status status;
    int system_error;
    uint64_t offset;
    char text[512];
};

struct claes_sealer;

enum claes_seal_status claes_sealer_new(struct claes_sealer **sealer,
                                        struct claes_seal_error *error);

enum claes_seal_status claes_sealer_new_for_queue(void *queue, struct claes_sealer **sealer,
                                                  struct claes_seal_error *error);

enum claes_seal_status claes_sealer_new_for_uuid(const uint8_t uuid[16],
                                                 struct claes_sealer **sealer,
                                                 struct claes_seal_error *error);

void claes_sealer_free(struct claes_sealer *sealer);

struct claes_seal_counters {
    uint64_t device_bytes, host_bytes, device_errors;
    uint64_t pinned_memory, device_memory;
};

struct claes_seal_counters claes_sealer_counters(struct claes_sealer *sealer);

bool claes_sealer_falls_back(const struct claes_sealer *sealer);

struct claes_secret {
    const void *key;
    size_t key_bytes;
    const void *password;
    size_t password_bytes;
    const void *context;
    size_t context_bytes;
};

enum claes_seal_status claes_read_key(const char *path, uint8_t key[32], size_t *key_bytes,
                                      struct claes_seal_error *error);

uint64_t claes_size_when_sealed(const struct claes_secret *secret, uint64_t plain_bytes);

enum claes_seal_status claes_seal_memory(struct claes_sealer *sealer,
                                         const struct claes_secret *secret, const void *in,
                                         size_t in_bytes, void *out, size_t room, size_t *out_bytes,
                                         struct claes_seal_error *error);
enum claes_seal_status claes_unseal_memory(struct claes_sealer *sealer,
                                           const struct claes_secret *secret, const void *in,
                                           size_t in_bytes, void *out, size_t room,
                                           size_t *out_bytes, struct claes_seal_error *error);

struct claes_seal_output {
    int fd;
    int (*write)(void *object, size_t buffer, uint64_t place, const struct iovec *parts,
                 size_t count);
    bool any_order;
    bool (*progress)(void *object, uint64_t bytes);
    void *object;
    void *room;
    size_t room_bytes;
};

enum { CLAES_SEAL_ROOM = 512 * 1024 };

struct claes_seal_range {
    uint64_t offset, bytes;
};

enum claes_seal_status claes_seal_fd(struct claes_sealer *sealer, const struct claes_secret *secret,
                                     int in, const struct claes_seal_output *out,
                                     struct claes_seal_error *error);

enum claes_seal_status claes_unseal_fd(struct claes_sealer *sealer,
                                       const struct claes_secret *secret, int in,
                                       const struct claes_seal_range *range,
                                       const struct claes_seal_output *out,
                                       struct claes_seal_error *error);

struct claes_sealed;

enum claes_seal_status claes_sealed_open_fd(struct claes_sealer *sealer,
                                            const struct claes_secret *secret, int fd,
                                            struct claes_sealed **file,
                                            struct claes_seal_error *error);
enum claes_seal_status claes_sealed_open_memory(struct claes_sealer *sealer,
                                                const struct claes_secret *secret, const void *in,
                                                size_t in_bytes, struct claes_sealed **file,
                                                struct claes_seal_error *error);

void claes_sealed_close(struct claes_sealed *file);

uint64_t claes_sealed_size(const struct claes_sealed *file);

struct claes_seal_span {
    uint64_t offset, bytes;
    size_t buffer;
    uint64_t place;
};

enum claes_seal_status claes_sealed_read(struct claes_sealed *file, struct claes_seal_range range,
                                         void *out, struct claes_seal_error *error);
enum claes_seal_status claes_sealed_scatter(struct claes_sealed *file,
                                            const struct claes_seal_span spans[], size_t span_count,
                                            void *const buffers[], size_t buffer_count,
                                            struct claes_seal_error *error);

enum claes_seal_status claes_sealed_deliver(struct claes_sealed *file,
                                            const struct claes_seal_span spans[], size_t span_count,
                                            const struct claes_seal_output *out,
                                            struct claes_seal_error *error);

enum claes_seal_status claes_sealed_to_opencl(struct claes_sealed *file,
                                              const struct claes_seal_span spans[],
                                              size_t span_count, void *const buffers[],
                                              size_t buffer_count, struct claes_seal_error *error);

struct claes_shared_memory {
    int fd;
    uint64_t bytes;
};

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
