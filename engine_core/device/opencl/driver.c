#include "engine_core/device/opencl/driver.h"

#include "engine_core/process/gate.h"
#include "engine_core/process/threads.h"

/* The bits of claes_command.state. */
enum { RUNNING = 1, WROTE = 2, HUNG = 4, POSTER_ASLEEP = 8 };

/* About what a sleep and a wake-up cost together. */
static const double spin_seconds = 150e-6;

/* How long the thread polls before it naps, and how long it gets to show that it is not blocked. */
static const double polling_seconds = 4e-3;
static const double silent_seconds = 0.25;

/* With this many patient commands running, the device does not run dry during a nap, to which the
 * timer adds about 50 us. */
enum { ENOUGH_TO_NAP = 4 };
static const double patient_seconds = 100e-6;

/* A command that waits behind others which complete has this many timeouts. */
enum { MOST_TIMEOUTS = 6 };

/* The poster may free the command as soon as it has ended. Waking a stale address is harmless. */
static unsigned end(struct claes_command *command)
{
    unsigned state = atomic_fetch_and(&command->state, ~(unsigned)RUNNING);
    if ((state & POSTER_ASLEEP) != 0)
        claes_wake(&command->state, 1);
    return state;
}

static void refuse(struct claes_command *command)
{
    command->error.status = claes_gate_refusal(&command->error);
    (void)end(command);
}

/* Whether the command is over. */
static bool advance(struct claes_driver *driver, struct claes_command *command)
{
    bool live = !claes_command_hung(command);
    if (live && !command->step(command))
        return false;
    driver->completions += live;
    if ((end(command) & HUNG) != 0 && command->clean_up != NULL)
        command->clean_up(command);
    return true;
}

/* Moves the inbox, which is newest first, to the end of `*running`. */
static bool take_inbox(struct claes_driver *driver, struct claes_command **running, bool open)
{
    if (driver->inbox == NULL)
        return false;
    while (*running != NULL)
        running = &(*running)->next;
    for (struct claes_command *next, *command = atomic_exchange(&driver->inbox, NULL);
         command != NULL; command = next) {
        next = command->next;
        if (open) {
            command->next = *running;
            *running = command;
        } else {
            refuse(command);
        }
    }
    return true;
}

static void sleep_until_posted(struct claes_driver *driver, double seconds)
{
    driver->asleep = 1;
    if (driver->inbox == NULL && !driver->stopping)
        claes_sleep_on(&driver->asleep, 1, seconds);
    driver->asleep = 0;
}

static void wake(struct claes_driver *driver)
{
    if (driver->asleep != 0 && atomic_exchange(&driver->asleep, 0) != 0)
        claes_wake(&driver->asleep, 1);
}

/* Runs commands until none is left. Once exit has begun, it only finishes those that it has. */
static void run_commands(struct claes_driver *driver)
{
    struct claes_command *running = NULL;
    double progress_at = 0;
    do {
        bool progress = take_inbox(driver, &running, claes_gate_open());
        bool patient = true;
        unsigned count = 0;
        for (struct claes_command **link = &running; *link != NULL;) {
            struct claes_command *next = (*link)->next;
            if (advance(driver, *link)) {
                *link = next;
                progress = true;
            } else {
                patient &= (*link)->patient;
                count++;
                link = &(*link)->next;
            }
        }
        if (driver->silent)
            driver->silent = false;

        double waited = claes_now() - progress_at;
        if (progress)
            progress_at = claes_now();
        else if (waited < polling_seconds && patient && count >= ENOUGH_TO_NAP)
            sleep_until_posted(driver, patient_seconds);
        else if (waited < polling_seconds)
            claes_back_off(progress_at);
        else
            sleep_until_posted(driver,
                               waited < 64 * CLAES_NAP_SECONDS ? waited / 64 : CLAES_NAP_SECONDS);
    } while (running != NULL);
}

static void *work(void *argument)
{
    struct claes_driver *driver = argument;
    claes_adopt_thread("claes-driver");
    for (double busy_at = 0; !driver->stopping;) {
        if (driver->inbox == NULL) {
            if (claes_now() - busy_at < spin_seconds)
                claes_relax();
            else
                sleep_until_posted(driver, 3600);
        } else if (claes_gate_enter_briefly(driver->timeout)) {
            run_commands(driver);
            claes_gate_leave_briefly();
            busy_at = claes_now();
        } else {
            (void)take_inbox(driver, &(struct claes_command *){NULL}, false);
        }
    }
    return NULL;
}

enum claes_status claes_driver_start(struct claes_driver *driver, const char *device_name,
                                     unsigned timeout, struct claes_error *err)
{
    driver->device_name = device_name;
    driver->timeout = timeout;
    if (!claes_start_thread(&driver->thread, work, driver))
        return claes_fail(err, CLAES_E_DEVICE, "cannot create a thread to run the device");
    return CLAES_OK;
}

void claes_driver_stop(struct claes_driver *driver)
{
    driver->stopping = true;
    wake(driver);
    pthread_join(driver->thread, NULL);
}

void claes_driver_post(struct claes_driver *driver, struct claes_command *command,
                       claes_step_fn *step, double timeouts)
{
    command->step = step;
    command->error.status = CLAES_OK;
    command->timeout = timeouts * driver->timeout;
    command->idle_from = 0;
    command->waited = claes_stopwatch_start();
    command->state = RUNNING;
    if (!claes_gate_open()) {
        refuse(command);
        return;
    }
    struct claes_command *newest = driver->inbox;
    do {
        command->next = newest;
    } while (!atomic_compare_exchange_weak(&driver->inbox, &newest, command));
    wake(driver);
}

bool claes_driver_abandon(struct claes_driver *driver, struct claes_command *command)
{
    unsigned state = command->state;
    while ((state & RUNNING) != 0 &&
           !atomic_compare_exchange_weak(&command->state, &state, state | HUNG))
        continue;
    if ((state & RUNNING) != 0)
        driver->hung = driver->silent = true;
    return (state & RUNNING) != 0;
}

static bool timed_out(const struct claes_driver *driver, struct claes_command *command)
{
    double waited = claes_stopwatch_step(&command->waited);
    unsigned completions = atomic_load_explicit(&driver->completions, memory_order_relaxed);
    if (completions != command->completions)
        command->idle_from = waited;
    command->completions = completions;
    double idle = waited - command->idle_from;
    return idle > command->timeout || waited > MOST_TIMEOUTS * command->timeout ||
           (idle > silent_seconds && driver->silent);
}

enum claes_progress claes_driver_poll(struct claes_driver *driver, struct claes_command *command,
                                      struct claes_error *err)
{
    unsigned state = command->state;
    if ((state & (RUNNING | HUNG)) == RUNNING && !timed_out(driver, command))
        return CLAES_BUSY;
    if ((state & HUNG) != 0 || claes_driver_abandon(driver, command)) {
        err->status = claes_fail(err, CLAES_E_DEVICE, "%s on %s timed out after %.0f s",
                                 command->activity, driver->device_name, command->waited.seconds);
        return CLAES_HUNG;
    }
    if (command->error.status == CLAES_OK)
        return CLAES_DONE;
    *err = command->error;
    return CLAES_FAILED;
}

void claes_command_pause(struct claes_command *command, double since)
{
    if (claes_now() - since < spin_seconds) {
        for (int i = 0; i < 8; i++)
            claes_relax();
        return;
    }
    unsigned state = atomic_fetch_or(&command->state, POSTER_ASLEEP) | POSTER_ASLEEP;
    if ((state & RUNNING) != 0)
        claes_sleep_on(&command->state, state, CLAES_NAP_SECONDS);
}

enum claes_progress claes_driver_wait(struct claes_driver *driver, struct claes_command *command,
                                      struct claes_error *err)
{
    double start = claes_now();
    enum claes_progress progress;
    while ((progress = claes_driver_poll(driver, command, err)) == CLAES_BUSY)
        claes_command_pause(command, start);
    return progress;
}

bool claes_driver_release(struct claes_driver *driver, struct claes_command *command,
                          claes_step_fn *step, void *object)
{
    struct claes_error err;
    if (driver->hung)
        return false;
    command->object = object;
    command->clean_up = NULL;
    command->activity = "a release";
    claes_driver_post(driver, command, step, 1);
    return claes_driver_wait(driver, command, &err) == CLAES_DONE;
}

bool claes_command_hung(const struct claes_command *command)
{
    return (command->state & HUNG) != 0;
}

bool claes_command_begin_writing(struct claes_command *command)
{
    unsigned state = command->state;
    while ((state & HUNG) == 0 &&
           !atomic_compare_exchange_weak(&command->state, &state, state | WROTE))
        continue;
    return (state & HUNG) == 0;
}

void claes_command_cancel_writing(struct claes_command *command)
{
    command->state &= ~(unsigned)WROTE;
}

bool claes_command_wrote(const struct claes_command *command)
{
    return (command->state & WROTE) != 0;
}
