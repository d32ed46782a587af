/* What the C tests share. A helper that cannot do its job ends the test as a failure. */
#ifndef CLAES_TEST_SUPPORT_H
#define CLAES_TEST_SUPPORT_H

#include <openssl/evp.h>
#include <openssl/provider.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define TEST_PRINTF(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))

/* Checks. A failure prints its place, this thread's note and OpenSSL's error stack, and leaves by
 * _exit(1), so it is safe in any thread and in a forked child. */

#define FAIL(...) test_fail(__FILE__, __LINE__, __VA_ARGS__)
#define CHECK(condition) ((condition) ? (void)0 : FAIL("%s", #condition))
#define CHECK_EQUAL(got, want)                                                                     \
    test_check_equal(__FILE__, __LINE__, #got, (int64_t)(got), (int64_t)(want))
#define CHECK_BYTES(got, want, bytes) test_check_bytes(__FILE__, __LINE__, #got, got, want, bytes)

_Noreturn TEST_PRINTF(3) void test_fail(const char *file, int line, const char *format, ...);
void test_check_equal(const char *file, int line, const char *what, int64_t got, int64_t want);
void test_check_bytes(const char *file, int line, const char *what, const void *got,
                      const void *want, size_t bytes);

/* Prints the reason and exits with 77, which CTest shows as a skip. */
_Noreturn TEST_PRINTF(1) void test_skip(const char *format, ...);

/* Says what this thread is testing, for the message of a later failure. */
TEST_PRINTF(1) void test_note(const char *format, ...);

/* Whether `reason` is on this thread's error stack. Empties the stack. */
bool test_take_reason(int reason);

/* Never NULL. Release with free(). */
__attribute__((returns_nonnull)) uint8_t *test_alloc(size_t bytes);

/* Seeded random numbers. Any initial state will do: `struct test_random random = {42};`. */

struct test_random {
    uint64_t state;
};

uint64_t test_random_next(struct test_random *random);
size_t test_random_below(struct test_random *random, size_t bound);
void test_random_fill(struct test_random *random, void *out, size_t bytes);

/* The built module in a library context of its own. */

struct test_claes {
    OSSL_LIB_CTX *library;
    OSSL_PROVIDER *provider;
};

struct test_counters {
    uint64_t device_bytes;
    uint64_t host_bytes;
    uint64_t device_errors;
    uint64_t direct_bytes;
};

/* The path of claes.so. */
const char *test_module(void);

/* The `device` value for tests: CLAES_TEST_DEVICE, else "gpu" where there is one, else "cpu". Skips
 * the test where there is no device. A child process looks, so this one loads no driver. Make the
 * first call before starting threads. */
const char *test_device(void);

/* Loads claes, alone, through a config file whose section for it holds the formatted lines:
 * test_load("device = %s\nroute = device", test_device()). A key's last line wins. Unless there
 * are no lines, `ciphers = all` comes first, so that every routine gets to serve every cipher. */
TEST_PRINTF(1) struct test_claes test_load(const char *format, ...);

/* The same, but a refused load gives false, frees the context and keeps the error stack. */
bool test_try_load(struct test_claes *claes, const char *settings);

/* Frees the library context. Prints the device's name, if it is the first to have run. */
void test_unload(struct test_claes *claes);

/* Host bytes of contexts that are still alive are missing from it. */
struct test_counters test_counters(const struct test_claes *claes);

/* Empty until a device runs. Valid until the provider is unloaded. */
const char *test_device_name(const struct test_claes *claes);

/* The cipher from claes and no other provider. Release with EVP_CIPHER_free(). */
EVP_CIPHER *test_fetch(const struct test_claes *claes, const char *name);

/* The oracle: OpenSSL's default provider for AES, and the standard's own steps for Magma. */

struct test_cipher {
    const char *name;
    size_t block_bytes; /* The algorithm's, in CTR too. */
    size_t key_bytes;
    size_t iv_bytes; /* Zero marks ECB, and 12 GCM. */
};

/* ECB and CTR come first, with AES before Magma. GCM and XTS follow, and need `ciphers = all`. */
enum { TEST_AES_CIPHERS = 6, TEST_CIPHERS = 8, TEST_ALL_CIPHERS = 13 };
extern const struct test_cipher test_ciphers[TEST_ALL_CIPHERS];

static inline bool test_is_gcm(const struct test_cipher *cipher)
{
    return cipher->iv_bytes == 12;
}

static inline bool test_is_xts(const struct test_cipher *cipher)
{
    return strstr(cipher->name, "XTS") != NULL;
}

const struct test_cipher *test_cipher_named(const char *name);

struct test_keying {
    const struct test_cipher *cipher;
    bool encrypt;
    uint8_t key[64];
    uint8_t iv[16];
};

/* For encryption, with a random key and IV. */
struct test_keying test_keying(const char *name, struct test_random *random);

/* A library context that holds the default provider only, for the life of the process. */
OSSL_LIB_CTX *test_default_library(void);

/* The right output for `bytes` that lie `offset` bytes into the stream. ECB takes whole blocks and
 * does not pad. For XTS they are one data unit, whatever the offset. `out` may equal `in`.
 * Thread-safe. Magma runs at some 20 MB/s. */
void test_oracle(const struct test_keying *keying, uint64_t offset, const uint8_t *in, uint8_t *out,
                 size_t bytes);

/* Streams whose every byte is checked against the oracle. */

struct test_stream {
    struct test_keying keying;
    EVP_CIPHER_CTX *context; /* Without padding. */
    uint64_t offset;
    EVP_CIPHER_CTX *tagger; /* For GCM: the default provider, which encrypts the same message. */
};

struct test_stream test_stream_open(const struct test_claes *claes, struct test_keying keying);
struct test_stream test_stream_copy(const struct test_stream *stream);

/* Checks the tag, if there is one. */
void test_stream_close(struct test_stream *stream);

/* Begins anew under `keying`, which may have changed. Without `rekey`, passes only the IV. */
void test_stream_restart(struct test_stream *stream, bool rekey);

/* Gives the right output of the next update, whose text then counts towards the tag. */
void test_stream_expect(struct test_stream *stream, const uint8_t *in, uint8_t *want, size_t bytes);

/* Whether a copy of the context gives, or accepts, the right tag. True where none is expected. */
bool test_stream_tag_is_right(const struct test_stream *stream);

/* For a message that is given up. */
void test_stream_expect_no_tag(struct test_stream *stream);

/* One checked update from `in` to `out`, which may be equal. ECB takes whole blocks. */
void test_stream_update(struct test_stream *stream, const uint8_t *in, uint8_t *out, size_t bytes);

/* One checked update of made-up data in ordinary memory. */
void test_stream_feed(struct test_stream *stream, size_t bytes, bool in_place);

#endif
