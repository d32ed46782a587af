/* The driver's children and the program's do not disturb each other. */
#include "test/safety/harness/harness.h"

#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static atomic_uint notices;

static void reap(int number)
{
    (void)number;
    int saved = errno;
    notices++;
    while (waitpid(-1, NULL, WNOHANG) > 0)
        continue;
    errno = saved;
}

/* With cold caches, PoCL runs a linker for each kernel. */
static void compile_under(struct sigaction on_child)
{
    CHECK(sigaction(SIGCHLD, &on_child, NULL) == 0);
    CHECK(setenv("POCL_CACHE_DIR", new_folder("pocl"), 1) == 0);
    struct test_claes claes = load_on_device("cache_dir = none");
    expect_on_device(&claes, STAGED_CTR);
    test_unload(&claes);
    CHECK(waitpid(-1, NULL, WNOHANG | __WALL) == -1 && errno == ECHILD);
}

static void sigchld_ignored(void)
{
    compile_under((struct sigaction){.sa_handler = SIG_IGN});
}

static void handler_reaps(void)
{
    compile_under((struct sigaction){.sa_handler = reap});
    CHECK_EQUAL(notices, 0);
}

/* Some drivers' destructors wait for threads that a child does not have. */
static void child_exits_during_read_ahead(void)
{
    struct test_claes claes = load_on_device("chunk_size = auto");
    struct test_stream stream = open_stream_reading_ahead(&claes);
    for (int i = 0; i < 20; i++) {
        for (int update = 0; update < 50; update++)
            test_stream_feed(&stream, 3001, true);
        pid_t child = fork_child();
        if (child == 0) {
            forgive_leaks();
            alarm(20);
            exit(0);
        }
        expect_success(child);
    }
    test_stream_close(&stream);
    test_unload(&claes);
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {
        {"sigchld-ignored", sigchld_ignored},
        {"handler-reaps", handler_reaps},
        {"child-exits-during-read-ahead", child_exits_during_read_ahead},
    };
    test_device();
    return run_cases(argc, argv, cases, COUNT(cases));
}
