/* Time for which the process is stopped does not count towards `device_timeout`. */
#include "test/safety/harness/harness.h"
#include "test/safety/layer/layer.h"

#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

static void tell(int line)
{
    CHECK_EQUAL(write(line, "", 1), 1);
}

static void hear(int line)
{
    char byte;
    CHECK_EQUAL(read(line, &byte, 1), 1);
}

static void *hold_fault_while_stopped(void *line)
{
    await_fault();
    tell(*(int *)line);
    hear(*(int *)line);
    layer_disarm();
    return NULL;
}

static _Noreturn void work_in_child(struct layer_fault fault, int line)
{
    pthread_t holder;

    layer_reuse_context();
    warm_up_driver();
    struct test_claes claes = load_on_device("device_timeout = 1");
    expect_on_device(&claes, STAGED_CTR);
    layer_arm(fault);
    CHECK(pthread_create(&holder, NULL, hold_fault_while_stopped, &line) == 0);
    expect_on_device(&claes, STAGED_CTR);
    CHECK(pthread_join(holder, NULL) == 0);
    expect_on_device(&claes, STAGED_CTR);
    test_unload(&claes);
    CHECK_EQUAL(logged_lines(), 0);
    exit(0);
}

/* On a busy machine the pauses between stops grow. The series then ends before they add up to a
 * real timeout. */
static void stop_repeatedly(pid_t child, unsigned stops, unsigned milliseconds)
{
    double running = 0;
    double resumed = seconds_now();

    for (unsigned i = 0; i < stops && running < 0.4; i++) {
        int status = 0;
        CHECK(kill(child, SIGSTOP) == 0);
        CHECK(waitpid(child, &status, WUNTRACED) == child && WIFSTOPPED(status));
        running += seconds_now() - resumed;
        usleep(milliseconds * 1000);
        resumed = seconds_now();
        CHECK(kill(child, SIGCONT) == 0);
        usleep(1000);
    }
}

static void stop_during(struct layer_fault fault, unsigned stops, unsigned milliseconds)
{
    int line[2];

    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, line) == 0);
    pid_t child = fork_child();
    close(line[child == 0 ? 0 : 1]);
    if (child == 0)
        work_in_child(fault, line[1]);
    hear(line[0]);
    stop_repeatedly(child, stops, milliseconds);
    tell(line[0]);
    expect_success(child);
}

static void bursts_during_a_command(void)
{
    stop_during((struct layer_fault){LAYER_STALL, LAYER_LAUNCH, 1}, 30, 110);
}

static void bursts_during_a_call(void)
{
    stop_during((struct layer_fault){LAYER_BLOCK, LAYER_FLUSH, 1}, 20, 110);
}

static void one_long_stop(void)
{
    stop_during((struct layer_fault){LAYER_STALL, LAYER_READ, 1}, 1, 1500);
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {
        {"bursts-during-a-command", bursts_during_a_command},
        {"bursts-during-a-call", bursts_during_a_call},
        {"one-long-stop", one_long_stop},
    };
    test_device();
    return run_cases(argc, argv, cases, COUNT(cases));
}
