/* The cache of compiled programs: private, atomic, and never trusted when it should not be. */
#include "test/safety/harness/harness.h"
#include "test/safety/layer/layer.h"

#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/inotify.h>
#include <sys/stat.h>
#include <unistd.h>

static char folder[PATH_MAX / 2];
static char program_file[PATH_MAX];

/* Runs a provider from load to unload, and says whether it compiled. If it did, the driver must
 * not have been given a binary first: a damaged one crashes some. */
static bool run_compiles(enum workload_id id, const char *settings)
{
    uint64_t sources = layer_calls(LAYER_PROGRAM_FROM_SOURCE);
    uint64_t binaries = layer_calls(LAYER_PROGRAM_FROM_BINARY);
    struct test_claes claes = load_on_device(settings);

    expect_on_device(&claes, id);
    expect_layer();
    test_unload(&claes);
    sources = layer_calls(LAYER_PROGRAM_FROM_SOURCE) - sources;
    CHECK_EQUAL(sources + layer_calls(LAYER_PROGRAM_FROM_BINARY) - binaries, 1);
    CHECK_EQUAL(logged_lines(), 0);
    return sources == 1;
}

static bool compiles(void)
{
    return run_compiles(STAGED_CTR, "");
}

/* Gives claes an empty cache in its standard place. The driver keeps the one it has. */
static void use_empty_cache(void)
{
    char driver_cache[PATH_MAX];
    const char *shared = getenv("XDG_CACHE_HOME");

    snprintf(driver_cache, sizeof driver_cache, "%s/pocl/kcache",
             shared != NULL ? shared : scratch_folder());
    CHECK(setenv("POCL_CACHE_DIR", driver_cache, 0) == 0);
    CHECK(setenv("XDG_CACHE_HOME", scratch_folder(), 1) == 0);
    snprintf(folder, sizeof folder, "%s/claes", scratch_folder());
    layer_reuse_context();
}

static void find_the_only_file(void)
{
    glob_t found;
    snprintf(program_file, sizeof program_file, "%s/*", folder);
    CHECK(glob(program_file, 0, NULL, &found) == 0 && found.gl_pathc == 1);
    snprintf(program_file, sizeof program_file, "%s", found.gl_pathv[0]);
    globfree(&found);
}

static void fill_cache(void)
{
    use_empty_cache();
    CHECK(compiles());
    find_the_only_file();
}

static struct stat status_of(const char *path)
{
    struct stat status;
    CHECK(lstat(path, &status) == 0);
    return status;
}

static void expect_rebuild(const char *damage)
{
    test_note("a file that is %s", damage);
    CHECK(compiles());
    CHECK(!compiles());
    CHECK_EQUAL(status_of(program_file).st_mode, S_IFREG | 0600);
}

static void private_and_reused(void)
{
    umask(0);
    fill_cache();
    CHECK_EQUAL(status_of(folder).st_mode, S_IFDIR | 0700);
    CHECK_EQUAL(status_of(program_file).st_mode, S_IFREG | 0600);
    CHECK(!compiles());
    CHECK(run_compiles(STAGED_CTR, "cache_dir = none"));
}

/* Under its final name a file only ever appears by being renamed. */
static void written_atomically(void)
{
    _Alignas(struct inotify_event) char events[16 * KIB];
    unsigned arrivals = 0;
    int watch = inotify_init1(IN_NONBLOCK);

    use_empty_cache();
    CHECK(mkdir(folder, 0700) == 0);
    CHECK(inotify_add_watch(watch, folder, IN_CREATE | IN_MODIFY | IN_MOVED_TO) >= 0);
    CHECK(compiles());
    find_the_only_file();

    ssize_t length = read(watch, events, sizeof events);
    for (const char *next = events; next < events + length;) {
        const struct inotify_event *event = (const void *)next;
        if (strcmp(event->name, strrchr(program_file, '/') + 1) == 0) {
            CHECK_EQUAL(event->mask, IN_MOVED_TO);
            arrivals++;
        }
        next += sizeof *event + event->len;
    }
    CHECK_EQUAL(arrivals, 1);
}

static void flip_bit_at(off_t offset)
{
    uint8_t byte;
    int file = open(program_file, O_RDWR);
    CHECK(pread(file, &byte, 1, offset) == 1);
    byte ^= 1;
    CHECK(pwrite(file, &byte, 1, offset) == 1 && close(file) == 0);
}

static void damaged_files(void)
{
    fill_cache();
    CHECK(truncate(program_file, status_of(program_file).st_size / 2) == 0);
    expect_rebuild("cut short");
    CHECK(truncate(program_file, 0) == 0);
    expect_rebuild("empty");
    CHECK(truncate(program_file, (off_t)1 << 33) == 0);
    expect_rebuild("huge");
    flip_bit_at(status_of(program_file).st_size - 1);
    expect_rebuild("altered");
}

static void foreign_files(void)
{
    char elsewhere[PATH_MAX];

    fill_cache();
    snprintf(elsewhere, sizeof elsewhere, "%s/elsewhere", scratch_folder());
    CHECK(chmod(program_file, 0666) == 0);
    expect_rebuild("open to others");
    CHECK(rename(program_file, elsewhere) == 0 && symlink(elsewhere, program_file) == 0);
    expect_rebuild("a link");
    CHECK(unlink(program_file) == 0 && mkfifo(program_file, 0600) == 0);
    expect_rebuild("a FIFO");

    CHECK(unlink(program_file) == 0 && run_compiles(MAGMA_CTR, ""));
    find_the_only_file();
    CHECK(rename(elsewhere, program_file) == 0);
    test_note("another program's file");
    CHECK(run_compiles(MAGMA_CTR, ""));
}

static void file_of_another_user(void)
{
    fill_cache();
    if (chown(program_file, geteuid() + 1, (gid_t)-1) != 0)
        test_skip("only root can give a file to another user");
    expect_rebuild("another user's");
}

static void keyed_by_all_that_matters(void)
{
    fill_cache();
    layer_disguise((struct layer_disguise){.driver = "a newer driver"});
    CHECK(compiles());
    layer_disguise((struct layer_disguise){.renamed = true});
    CHECK(compiles());
    layer_disguise((struct layer_disguise){0});
    CHECK(run_compiles(STAGED_CTR, "kernel = reference"));
    CHECK(!compiles());

    /* Only the build options differ between key sizes. */
    struct test_claes claes = load_on_device("on_device_error = fail");
    struct test_stream stream = open_stream(&claes, "AES-256-CTR");
    test_stream_feed(&stream, LARGE, true);
    test_stream_close(&stream);
    test_unload(&claes);
    CHECK_EQUAL(count_entries(folder), 5);
}

static void wrong_program_is_not_kept(void)
{
    use_empty_cache();
    layer_disguise((struct layer_disguise){.miscomputes = true});
    struct test_claes claes = load_on_device("");
    expect_on_host(&claes, STAGED_CTR);
    CHECK_EQUAL(layer_calls(LAYER_PROGRAM_FROM_SOURCE), 1);
    test_unload(&claes);
    CHECK(access(folder, F_OK) != 0 || count_entries(folder) == 0);
}

/* Not even root can make a folder inside /dev/null. */
static void no_place_for_a_cache(void)
{
    use_empty_cache();
    CHECK(run_compiles(STAGED_CTR, "cache_dir = /dev/null/cache"));
    CHECK(unsetenv("XDG_CACHE_HOME") == 0 && setenv("HOME", "/dev/null", 1) == 0);
    CHECK(compiles());
    CHECK(unsetenv("HOME") == 0);
    CHECK(compiles());
}

/* Here the driver has no home either. */
static void no_home_for_anyone(void)
{
    CHECK(unsetenv("XDG_CACHE_HOME") == 0 && unsetenv("POCL_CACHE_DIR") == 0);
    CHECK(setenv("HOME", "/dev/null", 1) == 0);
    struct test_claes claes = load_on_device("");
    struct job job = job_new(&claes, STAGED_CTR);
    CHECK(job_try(&job));
    job_free(&job);

    /* PoCL will not start like that, and then the host does the work. */
    struct test_counters counters = test_counters(&claes);
    CHECK(counters.device_bytes >= LARGE || counters.device_errors == 1);
    test_unload(&claes);
}

static void eight_cold_starts(void)
{
    pid_t children[8];

    use_empty_cache();
    for (size_t i = 0; i < COUNT(children); i++) {
        children[i] = fork_child();
        if (children[i] == 0) {
            compiles();
            exit(0);
        }
    }
    for (size_t i = 0; i < COUNT(children); i++)
        expect_success(children[i]);
    CHECK_EQUAL(count_entries(folder), 1);
    CHECK(!compiles());
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {
        {"private-and-reused", private_and_reused},
        {"written-atomically", written_atomically},
        {"damaged-files", damaged_files},
        {"foreign-files", foreign_files},
        {"file-of-another-user", file_of_another_user},
        {"keyed-by-all-that-matters", keyed_by_all_that_matters},
        {"wrong-program-is-not-kept", wrong_program_is_not_kept},
        {"no-place-for-a-cache", no_place_for_a_cache},
        {"no-home-for-anyone", no_home_for_anyone},
        {"eight-cold-starts", eight_cold_starts},
    };
    test_device();
    return run_cases(argc, argv, cases, COUNT(cases));
}
