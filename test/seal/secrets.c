/* Key files, passwords, their headers, and the stored files that every release must open. */
#include "test/seal/rig.h"

#include <errno.h>
#include <fcntl.h>
#include <openssl/err.h>
#include <stdio.h>
#include <unistd.h>

#define DIGITS "000102030405060708090a0b0c0d0e0f"

static struct claes_sealer *sealer;
static uint8_t sealed[2 * CHUNK], plain[2 * CHUNK];
static size_t sealed_bytes, plain_bytes;

static const struct claes_secret password = {
    .password = "correct horse", .password_bytes = 13, .context = "stored", .context_bytes = 6};

static enum claes_seal_status unseal(const struct claes_secret *secret, size_t bytes)
{
    return claes_unseal_memory(sealer, secret, sealed, bytes, plain, sizeof plain, &plain_bytes,
                               &rig_error);
}

/* Each holds 17,000 bytes of the alphabet. */
static void open_stored(const char *name, const struct claes_secret *secret)
{
    test_note("%s", name);
    int fd = open(name, O_RDONLY);
    ssize_t bytes = read(fd, sealed, sizeof sealed);
    CHECK(bytes > 0 && close(fd) == 0);
    sealed_bytes = (size_t)bytes;
    EXPECT(unseal(secret, sealed_bytes), OK);
    CHECK_EQUAL(plain_bytes, 17000);
    for (size_t i = 0; i < plain_bytes; i++)
        CHECK_EQUAL(plain[i], 'a' + i % 26);
}

static void try_keys(void)
{
    uint8_t key[32];
    struct claes_secret secret = {.key = key};
    EXPECT(claes_read_key("128.key", key, &secret.key_bytes, &rig_error), OK);
    open_stored("128.sealed", &secret);
    EXPECT(claes_read_key("256.key", key, &secret.key_bytes, &rig_error), OK);
    EXPECT(unseal(&secret, sealed_bytes), WRONG_KEY);
    open_stored("256.sealed", &secret);

    secret.context = "\0";
    secret.context_bytes = 1;
    EXPECT(unseal(&secret, sealed_bytes), WRONG_KEY);
    SAYS("wrong key or context");
    EXPECT(unseal(&password, sealed_bytes), WRONG_KEY);
    SAYS("needs a key");
    memcpy(sealed, "Salted__", sizeof "Salted__");
    EXPECT(unseal(&secret, sealed_bytes), WRONG_KEY);
    SAYS("claes enc");
    EXPECT(unseal(&password, sealed_bytes), WRONG_KEY);
    SAYS("claes enc");

    const struct claes_secret bad[] = {
        {.key = NULL},
        {.key = key, .key_bytes = 24},
        {.key = key, .key_bytes = 16, .password = "x", .password_bytes = 1},
        {.password = ""},
        {.key = key, .key_bytes = 16, .context_bytes = 1},
        {.key = key, .key_bytes = 16, .context = plain, .context_bytes = 16385},
    };
    for (size_t i = 0; i < COUNT(bad); i++) {
        EXPECT(unseal(&bad[i], sealed_bytes), INVALID);
        EXPECT(claes_seal_memory(sealer, &bad[i], "", 0, sealed, 999, &plain_bytes, &rig_error),
               INVALID);
    }
}

static void try_password_headers(void)
{
    open_stored("password.sealed", &password);
    EXPECT(unseal(&rig_key_256, sealed_bytes), WRONG_KEY);
    SAYS("sealed with a password");
    for (size_t bytes = 0; bytes < 88; bytes++)
        EXPECT(unseal(&password, bytes), CUT);

    /* The version, log2 N, r and p. */
    static const struct {
        uint8_t fields[4];
        enum claes_seal_status status;
        const char *words;
    } cases[] = {
        {{2, 17, 8, 1}, CLAES_SEAL_WRONG_KEY, "version 2"},
        {{1, 0, 8, 1}, CLAES_SEAL_WRONG_KEY, "is 0"},
        {{1, 17, 0, 1}, CLAES_SEAL_WRONG_KEY, "is 0"},
        {{1, 17, 8, 0}, CLAES_SEAL_WRONG_KEY, "is 0"},
        {{1, 16, 1, 1}, CLAES_SEAL_WRONG_KEY, "too large"},
        {{1, 20, 9, 1}, CLAES_SEAL_LIMIT, "more memory"},
        {{1, 64, 8, 1}, CLAES_SEAL_LIMIT, "more memory"},
        {{1, 255, 255, 255}, CLAES_SEAL_LIMIT, "more memory"},
        {{1, 17, 8, 17}, CLAES_SEAL_LIMIT, "more time"},
        {{1, 4, 8, 2}, CLAES_SEAL_WRONG_KEY, "wrong password"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        test_note("header %zu", i);
        memcpy(sealed + 12, cases[i].fields, 4);
        rig_expect(__FILE__, __LINE__, unseal(&password, sealed_bytes), cases[i].status);
        SAYS(cases[i].words);
    }

    test_note("a new file");
    EXPECT(claes_seal_memory(sealer, &password, "text", 4, sealed, 108, &sealed_bytes, &rig_error),
           OK);
    CHECK_EQUAL(sealed_bytes, 108);
    CHECK_BYTES(sealed, "claes-scrypt\x01\x11\x08\x01", 16);
    CHECK(memcmp(sealed + 16, sealed + 32, 16) != 0);
    EXPECT(unseal(&password, sealed_bytes), OK);
    CHECK_BYTES(plain, "text", 4);
}

static void try_key_file(const char *text, size_t want_bytes, const char *words)
{
    char path[32];
    uint8_t key[32];
    size_t bytes;
    int fd = rig_file(text, strlen(text));
    test_note("the key file '%.80s'", text);
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    rig_expect(__FILE__, __LINE__, claes_read_key(path, key, &bytes, &rig_error),
               words == NULL ? CLAES_SEAL_OK : CLAES_SEAL_INVALID);
    CHECK_EQUAL(bytes, want_bytes);
    for (size_t i = 0; i < bytes; i++)
        CHECK_EQUAL(key[i], i % 16);
    if (words != NULL) {
        SAYS(words);
        CHECK(strstr(rig_error.text, "0102") == NULL);
    }
    close(fd);
}

static void try_key_files(void)
{
    try_key_file(DIGITS, 16, NULL);
    try_key_file(DIGITS "\r\n" DIGITS "\r\n", 32, NULL);
    try_key_file("\xef\xbb\xbf 0001 0203\t04050607 08090A0B 0C0d0E0f\n\n", 16, NULL);
    try_key_file("", 0, "0 hex digits");
    try_key_file(DIGITS "0", 0, "33 hex digits");
    try_key_file(DIGITS "0001020304050607", 0, "48 hex digits");
    try_key_file(DIGITS DIGITS DIGITS, 0, "96 hex digits");
    try_key_file(DIGITS "g", 0, "byte 33");

    uint8_t key[32];
    size_t bytes;
    EXPECT(claes_read_key("/dev/zero", key, &bytes, &rig_error), INVALID);
    SAYS("more than 4096");
    EXPECT(claes_read_key("absent\n.key", key, &bytes, &rig_error), SYSTEM);
    CHECK_EQUAL(rig_error.system_error, ENOENT);
    SAYS("absent .key");
    EXPECT(claes_read_key(DIGITS, key, &bytes, &rig_error), SYSTEM);
    SAYS("looks like a key");
    CHECK(strstr(rig_error.text, "0102") == NULL);
}

int main(int argc, char **argv)
{
    CHECK(argc == 2 && chdir(argv[1]) == 0);
    CHECK(EVP_MD_fetch(NULL, "SHA512", NULL) == NULL);
    unsigned long own_error = ERR_peek_last_error();
    rig_route("host");
    sealer = rig_sealer();
    try_keys();
    try_password_headers();
    try_key_files();
    rig_finish(sealer);
    CHECK_EQUAL(ERR_peek_last_error(), own_error);
    return 0;
}
