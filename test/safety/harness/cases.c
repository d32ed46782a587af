/* Runs each case in a process of its own. Its standard error goes to a file in memory, where the
 * case can read what claes logged, and from there to the test's output if the case fails. */
#include "test/safety/harness/harness.h"

#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum { CASE_SECONDS = 500, CHILD_SECONDS = 120, SKIPPED = 77 };

static char folder[PATH_MAX / 2];
static int log_file;
static bool leaks_forgiven;

const char *scratch_folder(void)
{
    return folder;
}

const char *new_folder(const char *name)
{
    static char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    CHECK(mkdir(path, 0700) == 0);
    return path;
}

/* Release with free(). */
static char *read_log(void)
{
    struct stat status;
    CHECK(fstat(log_file, &status) == 0);
    char *text = (char *)test_alloc((size_t)status.st_size + 1);
    CHECK_EQUAL(pread(log_file, text, (size_t)status.st_size, 0), status.st_size);
    text[status.st_size] = '\0';
    return text;
}

static size_t count_logged(const char *text)
{
    size_t count = 0;
    char *log = read_log();
    char *rest = log;
    for (char *line; (line = strsep(&rest, "\n")) != NULL;)
        count += strncmp(line, "claes: ", strlen("claes: ")) == 0 && strstr(line, text) != NULL;
    free(log);
    return count;
}

size_t logged_lines(void)
{
    return count_logged("");
}

bool was_logged(const char *text)
{
    return count_logged(text) > 0;
}

void forgive_leaks(void)
{
    leaks_forgiven = true;
}

__attribute__((visibility("default"))) int __lsan_is_turned_off(void);
int __lsan_is_turned_off(void)
{
    return leaks_forgiven;
}

/* A child's new threads would get the stacks, and so the ids, of those that stayed in the parent.
 * ThreadSanitizer still counts them as alive, and gives up. Larger stacks cannot be the old ones.
 */
static void use_larger_stacks(void)
{
    pthread_attr_t attributes;
    size_t bytes = 0;

    CHECK(pthread_getattr_default_np(&attributes) == 0);
    CHECK(pthread_attr_getstacksize(&attributes, &bytes) == 0);
    CHECK(pthread_attr_setstacksize(&attributes, bytes + MIB) == 0);
    CHECK(pthread_setattr_default_np(&attributes) == 0);
    pthread_attr_destroy(&attributes);
}

pid_t fork_child(void)
{
    fflush(stdout);
    pid_t child = fork();
    CHECK(child >= 0);
    if (child == 0 && CLAES_SANITIZED)
        use_larger_stacks();
    return child;
}

/* As a shell would give it. A child that hangs is killed. */
static int status_of(pid_t child, double limit)
{
    int status = 0;
    for (double start = seconds_now(); waitpid(child, &status, WNOHANG) != child; usleep(2000)) {
        if (seconds_now() - start > limit && kill(child, SIGKILL) == 0) {
            fprintf(stderr, "process %d hung\n", (int)child);
            start = seconds_now();
        }
    }
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

void expect_success(pid_t child)
{
    CHECK_EQUAL(status_of(child, CHILD_SECONDS), 0);
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    (void)status, (void)type, (void)walk;
    return remove(path);
}

static void prepare_case(void)
{
    const char *temporary = getenv("TMPDIR");
    snprintf(folder, sizeof folder, "%s/claes-XXXXXX", temporary != NULL ? temporary : "/tmp");
    CHECK(mkdtemp(folder) != NULL);
    log_file = memfd_create("stderr", MFD_CLOEXEC);
    CHECK(log_file >= 0 && fcntl(log_file, F_SETFL, O_APPEND) == 0);
}

static int finish_case(const char *name, pid_t child)
{
    double start = seconds_now();
    int status = status_of(child, CASE_SECONDS);

    if (status == 0) {
        printf("passed: %s (%.1f s)\n", name, seconds_now() - start);
    } else if (status != SKIPPED) {
        char *log = read_log();
        size_t length = strlen(log);
        size_t shown = length < 16 * KIB ? length : 16 * KIB;
        printf("%sFAILED: %s, with status %d\n", log + length - shown, name, status);
        free(log);
    }
    close(log_file);
    nftw(folder, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
    return status;
}

static bool is_chosen(const char *name, int argc, char **argv)
{
    for (int i = 1; i < argc; i++)
        if (strcmp(argv[i], name) == 0)
            return true;
    return argc == 1;
}

int run_cases(int argc, char **argv, const struct test_case *cases, size_t count)
{
    int ran = 0;
    bool failed = false;
    bool skipped = false;

    setvbuf(stdout, NULL, _IOLBF, 0);
    for (size_t i = 0; i < count; i++) {
        if (!is_chosen(cases[i].name, argc, argv))
            continue;
        prepare_case();
        pid_t child = fork_child();
        if (child == 0) {
            CHECK(dup2(log_file, STDERR_FILENO) == STDERR_FILENO);
            cases[i].run();
            return EXIT_SUCCESS;
        }
        int status = finish_case(cases[i].name, child);
        skipped = skipped || status == SKIPPED;
        failed = failed || (status != 0 && status != SKIPPED);
        ran++;
    }
    if (ran < argc - 1)
        FAIL("an argument names no case");
    return failed ? EXIT_FAILURE : skipped ? SKIPPED : EXIT_SUCCESS;
}
