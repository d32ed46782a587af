/* A folder's files, read back and dropped before the commit. */
#include "seal/folder.h"
#include "test/seal/rig.h"

#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <sys/resource.h>

/* With few descriptors, only the first parts stay unnamed. */
enum { DESCRIPTORS = 40, FILES = 12, LARGE = 7 };
#define MOST_BYTES (21 * MIB) /* Two parts. */

static uint8_t *plain, *got;
static size_t entries;

static size_t bytes_of(size_t i)
{
    return i == LARGE ? MOST_BYTES - FILES : i * 5000;
}

static int count_entry(const char *path, const struct stat *status, int type, struct FTW *place)
{
    (void)path;
    (void)status;
    (void)place;
    entries += type == FTW_F;
    return 0;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place)
{
    (void)status;
    (void)type;
    (void)place;
    return remove(path);
}

/* Named parts, and descriptors. */
static size_t room_taken(const char *home)
{
    entries = 0;
    CHECK(nftw(home, count_entry, 2, FTW_PHYS) == 0);
    for (int fd = 0; fd < DESCRIPTORS; fd++)
        entries += fcntl(fd, F_GETFD) >= 0;
    return entries;
}

static void expect_unfinished(struct claes_folder_writer *writer,
                              const struct claes_folder_file *file)
{
    struct claes_sealed *sealed;
    EXPECT(claes_folder_read_back(writer, file, "draft", &sealed, &rig_error), INVALID);
    CHECK(sealed == NULL);
    EXPECT(claes_folder_drop(writer, file, &rig_error), INVALID);
}

static struct claes_folder_file write_file(struct claes_folder_writer *writer, size_t i)
{
    struct claes_folder_file file;
    EXPECT(
        claes_folder_new_file(writer, i == 3 ? CLAES_SIZE_UNKNOWN : bytes_of(i), &file, &rig_error),
        OK);
    CHECK_EQUAL(file.parts, i == LARGE ? 2 : 1);
    for (size_t part = 0, at = 0; part < file.parts; part++, at += (size_t)file.part_bytes) {
        struct claes_sealing *sealing;
        size_t bytes = part + 1 < file.parts ? (size_t)file.part_bytes : bytes_of(i) - at;
        EXPECT(claes_folder_start_part(writer, &file, part, &sealing, &rig_error), OK);
        EXPECT(claes_sealing_write(sealing, plain + i + at, bytes, &rig_error), OK);
        expect_unfinished(writer, &file);
        EXPECT(claes_sealing_finish(sealing, &rig_error), OK);
        claes_sealing_free(sealing);
    }
    return file;
}

static void expect_text(struct claes_sealed *sealed, size_t i)
{
    CHECK_EQUAL(claes_sealed_size(sealed), bytes_of(i));
    EXPECT(claes_sealed_read(sealed, (struct claes_seal_range){0, bytes_of(i)}, got, &rig_error),
           OK);
    CHECK_BYTES(got, plain + i, bytes_of(i));
    claes_sealed_close(sealed);
}

/* Those with odd numbers are dropped. */
static void write_folder(struct claes_sealer *sealer, const char *home, const char *path)
{
    struct claes_folder_writer *writer;
    struct claes_folder_file files[FILES];
    EXPECT(claes_folder_writer_open(sealer, &rig_key_256, path, &writer, &rig_error), OK);
    for (size_t i = 0; i < FILES; i++)
        files[i] = write_file(writer, i);
    expect_unfinished(writer, &(struct claes_folder_file){.number = FILES});
    expect_unfinished(writer, NULL);
    for (size_t i = 0; i < FILES; i++) {
        struct claes_sealed *sealed;
        struct claes_sealing *again;
        char name[] = {(char)('a' + i), '\0'};
        size_t before = room_taken(home);
        test_note("file %zu", i);
        EXPECT(claes_folder_read_back(writer, &files[i], name, &sealed, &rig_error), OK);
        expect_text(sealed, i);
        if (i % 2 == 0)
            EXPECT(claes_folder_name(writer, name, 0, &files[i], &rig_error), OK);
        CHECK_EQUAL(claes_folder_drop(writer, &files[i], &rig_error),
                    i % 2 == 0 ? CLAES_SEAL_INVALID : CLAES_SEAL_OK);
        CHECK_EQUAL(before - room_taken(home), i % 2 * files[i].parts);
        EXPECT(claes_folder_start_part(writer, &files[i], 0, &again, &rig_error), INVALID);
        if (i % 2 != 0) {
            expect_unfinished(writer, &files[i]);
            EXPECT(claes_folder_name(writer, name, 0, &files[i], &rig_error), INVALID);
            SAYS("dropped");
        }
    }
    EXPECT(claes_folder_commit(writer, &rig_error), OK);
    expect_unfinished(writer, &files[0]);
    claes_folder_writer_close(writer);
}

int main(void)
{
    char home[] = "drafts-XXXXXX", path[sizeof home + 8];
    CHECK(mkdtemp(home) != NULL);
    snprintf(path, sizeof path, "%s/folder", home);
    CHECK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){DESCRIPTORS, DESCRIPTORS}) == 0);
    (void)rig_route("host");
    plain = test_alloc(MOST_BYTES);
    got = test_alloc(MOST_BYTES);
    test_random_fill(&(struct test_random){21}, plain, MOST_BYTES);
    struct claes_sealer *sealer = rig_sealer();
    write_folder(sealer, home, path);

    struct claes_folder *folder;
    EXPECT(claes_folder_open(sealer, &rig_key_256, path, &folder, &rig_error), OK);
    CHECK_EQUAL(claes_folder_count(folder), FILES / 2);
    for (size_t i = 0; i < FILES; i += 2) {
        struct claes_sealed *sealed;
        EXPECT(claes_folder_open_file(folder, claes_folder_entry(folder, i / 2).name, &sealed,
                                      &rig_error),
               OK);
        expect_text(sealed, i);
    }
    claes_folder_close(folder);
    rig_finish(sealer);
    CHECK(nftw(home, remove_entry, 2, FTW_PHYS | FTW_DEPTH) == 0);
    free(plain);
    free(got);
    return 0;
}
