/* Files by name, inputs that change, resealing, and calls that a stalled pipe cannot hold up. */
#include "test/seal/rig.h"

#include <errno.h>
#include <fcntl.h>
#include <openssl/evp.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

static struct claes_sealer *sealer;

/* Returns it open for reading. */
static int put(const char *name, const void *data, size_t bytes, mode_t mode)
{
    int fd = open(name, O_WRONLY | O_CREAT | O_TRUNC, 0600);
    CHECK(fd >= 0 && write(fd, data, bytes) == (ssize_t)bytes && fchmod(fd, mode) == 0);
    close(fd);
    return open(name, O_RDONLY);
}

static bool holds(const char *name, const void *data, size_t bytes)
{
    uint8_t *got = malloc(bytes + 1);
    int fd = open(name, O_RDONLY);
    bool same = read(fd, got, bytes + 1) == (ssize_t)bytes && memcmp(got, data, bytes) == 0;
    close(fd);
    free(got);
    return same;
}

/* Either secret may be NULL, for plaintext on that side. It closes `in`. */
static enum claes_seal_status convert(const struct claes_secret *from, int in,
                                      const struct claes_secret *to, const char *out,
                                      const struct claes_seal_progress *progress)
{
    struct claes_target *target = NULL;
    enum claes_seal_status status = claes_target_open(out, in, 0, &target, &rig_error);
    if (status == CLAES_SEAL_OK)
        status = from == NULL ? claes_seal_to(sealer, to, target, progress, &rig_error)
                 : to == NULL ? claes_unseal_to(sealer, from, NULL, target, progress, &rig_error)
                              : claes_reseal_to(sealer, from, to, target, progress, &rig_error);
    if (status == CLAES_SEAL_OK)
        status = claes_target_commit(target, &rig_error);
    claes_target_close(target);
    close(in);
    return status;
}

static void test_resealing(size_t batch)
{
    const size_t sizes[] = {0, 1, CHUNK, CHUNK + 5, batch, 3 * batch + 17};
    for (size_t i = 0; i < sizeof sizes / sizeof sizes[0]; i++) {
        struct sample old = rig_sample(&rig_key_128, sizes[i]);
        int in = put("f", old.sealed, old.sealed_bytes, 0644);
        EXPECT(convert(&rig_key_256, open("f", O_RDONLY), &rig_key_128, "f", NULL), WRONG_KEY);
        CHECK(holds("f", old.sealed, old.sealed_bytes));
        EXPECT(convert(&rig_key_128, in, &rig_key_256, "f", NULL), OK);

        uint8_t salt[24];
        in = open("f", O_RDONLY);
        CHECK(read(in, salt, sizeof salt) == sizeof salt);
        close(in);
        CHECK(memcmp(salt, old.sealed, sizeof salt) != 0);
        rig_reseal(&old, &rig_key_256, salt);
        CHECK(holds("f", old.sealed, old.sealed_bytes));

        old.sealed[old.sealed_bytes - 1] ^= 1;
        in = put("f", old.sealed, old.sealed_bytes, 0644);
        EXPECT(convert(&rig_key_256, in, &rig_key_128, "f", NULL), DAMAGED);
        CHECK(holds("f", old.sealed, old.sealed_bytes));
        rig_free(&old);
    }
}

static void test_modes(void)
{
    static const mode_t modes[][2] = {{0600, 0600}, {0400, 0600}, {0640, 0640}, {0777, 0644}};
    struct sample sample = rig_sample(&rig_key_256, 10);
    struct stat status;
    umask(022);
    for (size_t i = 0; i < sizeof modes / sizeof modes[0]; i++) {
        CHECK(unlink("f") == 0);
        int in = put("f", sample.sealed, sample.sealed_bytes, modes[i][0]);
        EXPECT(convert(&rig_key_256, in, NULL, "new", NULL), OK);
        CHECK(stat("new", &status) == 0 && (status.st_mode & 0777) == modes[i][1]);
        CHECK(holds("new", sample.plain, 10) && unlink("new") == 0);
    }
    int in = put("f", sample.sealed, sample.sealed_bytes, 0640);
    if (fchown(in, (uid_t)-1, getegid() + 1) == 0) { /* The new file has another group. */
        EXPECT(convert(&rig_key_256, dup(in), NULL, "new", NULL), OK);
        CHECK(stat("new", &status) == 0 && (status.st_mode & 0777) == 0600 && unlink("new") == 0);
    }
    close(in);
    rig_free(&sample);
}

enum change { APPEND, OVERWRITE, OVERWRITE_KEEPING_TIME, SAVE_ANEW, CHANGES };

static bool change_file(void *object, uint64_t bytes)
{
    enum change *change = object;
    struct stat before;
    (void)bytes;
    if (*change == CHANGES)
        return true;
    int fd = open("f", *change == APPEND ? O_WRONLY | O_APPEND : O_WRONLY);
    CHECK(fstat(fd, &before) == 0);
    if (*change == SAVE_ANEW)
        CHECK(close(put("g", "new", 3, 0644)) == 0 && rename("g", "f") == 0);
    else
        CHECK(write(fd, "x", 1) == 1);
    if (*change == OVERWRITE_KEEPING_TIME)
        CHECK(futimens(fd, (struct timespec[]){before.st_atim, before.st_mtim}) == 0);
    close(fd);
    *change = CHANGES;
    return true;
}

static void test_changes(void)
{
    static const uint8_t text[3 * CHUNK];
    int null = open("/dev/null", O_WRONLY);
    for (enum change kind = APPEND; kind < CHANGES; kind++) {
        enum change change = kind;
        struct stat status;
        int in = put("f", text, sizeof text, 0644);
        EXPECT(convert(NULL, in, &rig_key_256, "f",
                       &(struct claes_seal_progress){change_file, &change}),
               SYSTEM);
        SAYS("while it was being read");
        CHECK(rig_error.system_error == ESTALE && stat("f", &status) == 0);
        CHECK((size_t)status.st_size == (kind == SAVE_ANEW ? 3 : sizeof text + (kind == APPEND)));

        /* The version that was opened is still whole, and nothing is written over the new one. */
        change = kind;
        in = put("f", text, sizeof text, 0644);
        struct claes_seal_output out = {.fd = null, .progress = change_file, .object = &change};
        CHECK(claes_seal_fd(sealer, &rig_key_256, in, &out, NULL) ==
              (kind == SAVE_ANEW ? CLAES_SEAL_OK : CLAES_SEAL_SYSTEM));
        close(in);
    }
    close(null);
}

static void test_refusals(void)
{
    int in = put("f", "text", 4, 0644), writer = open("f", O_WRONLY | O_APPEND), ends[2];
    EXPECT(convert(NULL, dup(in), &rig_key_256, "f", NULL), INVALID);
    SAYS("open for writing");
    close(writer);

    CHECK(link("f", "g") == 0);
    EXPECT(convert(NULL, in, &rig_key_256, "f", NULL), INVALID);
    SAYS("hard links");

    CHECK(unlink("g") == 0 && pipe(ends) == 0 && close(ends[1]) == 0);
    EXPECT(convert(NULL, dup(ends[0]), &rig_key_256, "f", NULL), INVALID);
    SAYS("empty pipe");
    EXPECT(convert(NULL, ends[0], &rig_key_256, "g", NULL), OK);
    CHECK(holds("f", "text", 4) && unlink("g") == 0);

    struct claes_secret armor = {.password = "-----BEGIN PRIVATE KEY-----", .password_bytes = 27};
    EXPECT(convert(NULL, open("f", O_RDONLY), &armor, "g", NULL), INVALID);
    SAYS("public");
    struct claes_secret blank = {.password = "\xef\xbb\xbf \r\n", .password_bytes = 6};
    EXPECT(convert(NULL, open("f", O_RDONLY), &blank, "g", NULL), INVALID);
    SAYS("blank");

    CHECK(EVP_default_properties_enable_fips(NULL, 1));
    EXPECT(convert(NULL, open("f", O_RDONLY), &rig_key_256, "g", NULL), INVALID);
    SAYS("OPENSSL_CONF=/dev/null");
    CHECK(EVP_default_properties_enable_fips(NULL, 0) && access("g", F_OK) != 0);
}

static bool give_up_when_stalled(void *object, uint64_t bytes)
{
    uint64_t *last = object;
    bool moved = bytes != *last;
    *last = bytes;
    return moved;
}

static void test_stalls(size_t batch)
{
    struct sample sample = rig_sample(&rig_key_256, 3 * batch + (1 << 20));
    for (int sockets = 0; sockets < 2; sockets++) {
        int ends[2];
        uint64_t last = UINT64_MAX;
        CHECK((sockets ? socketpair(AF_UNIX, SOCK_STREAM, 0, ends) : pipe(ends)) == 0);
        struct claes_seal_progress progress = {give_up_when_stalled, &last};
        EXPECT(convert(&rig_key_256, dup(ends[0]), NULL, "g", &progress), CANCELLED);
        EXPECT(convert(NULL, dup(ends[0]), &rig_key_256, "g", &progress), CANCELLED);

        int in = rig_file(sample.plain, sample.plain_bytes);
        struct claes_seal_output out = {
            .fd = ends[1], .progress = give_up_when_stalled, .object = &last};
        EXPECT(claes_seal_fd(sealer, &rig_key_256, in, &out, &rig_error), CANCELLED);
        CHECK(close(in) == 0 && close(ends[0]) == 0 && close(ends[1]) == 0);
    }
    rig_free(&sample);
}

int main(int argc, char **argv)
{
    char folder[] = "targets-XXXXXX";
    CHECK(argc == 2 && mkdtemp(folder) != NULL && chdir(folder) == 0);
    size_t batch = rig_route(argv[1]);
    sealer = rig_sealer();
    test_resealing(batch);
    test_modes();
    test_changes();
    test_refusals();
    test_stalls(batch);
    rig_finish(sealer);
    CHECK(unlink("f") == 0 && chdir("..") == 0 && rmdir(folder) == 0); /* Nothing was left. */
    return 0;
}
