/* A task that never returns is noticed, with or without a waiter. */
#include "engine_core/process/tasks.h"
#include "engine_core/process/private_environment.h"
#include "test/support/support.h"

#include <semaphore.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void block(struct claes_task *task)
{
    CHECK(sem_wait(task->object) == 0);
}

static const char *seen;

static void read_variable(struct claes_task *task)
{
    block(task);
    seen = claes_private_getenv("CLAES_TEST_VARIABLE");
}

static void a_task_does_not_read_the_program_s_environment(void)
{
    static struct claes_tasks tasks;
    static sem_t go_on;
    static struct claes_task task = {.run = read_variable, .object = &go_on};

    CHECK(sem_init(&go_on, 0, 0) == 0 && setenv("CLAES_TEST_VARIABLE", "before", 1) == 0);
    claes_tasks_init(&tasks);
    CHECK(claes_tasks_submit(&tasks, &task));
    CHECK(setenv("CLAES_TEST_VARIABLE", "after", 1) == 0 && sem_post(&go_on) == 0);
    CHECK(claes_tasks_stop(&tasks, 60));
    CHECK(seen != NULL && strcmp(seen, "before") == 0);
}

int main(void)
{
    static struct claes_tasks tasks;
    static sem_t go_on;
    static struct claes_task task = {.run = block, .object = &go_on};

    a_task_does_not_read_the_program_s_environment();
    CHECK(sem_init(&go_on, 0, 1) == 0);
    claes_tasks_init(&tasks);
    CHECK(claes_tasks_submit(&tasks, &task));
    CHECK(claes_tasks_wait(&tasks, &task, 60));
    CHECK(claes_tasks_moving(&tasks, 0));

    CHECK(claes_tasks_submit(&tasks, &task));
    CHECK(claes_tasks_moving(&tasks, 60));
    for (int asked = 0; claes_tasks_moving(&tasks, 0.05); usleep(1000))
        CHECK(++asked < 1000);
    CHECK(!claes_tasks_wait(&tasks, &task, 60));
    CHECK(!claes_tasks_stop(&tasks, 60));
    CHECK(sem_post(&go_on) == 0);
    CHECK(pthread_join(tasks.thread, NULL) == 0);
    return 0;
}
