/* Keeps the application's signal handlers. A handler counts as a driver's if its code lies in a
 * library that came while OpenCL was being loaded. */
#include "engine_core/process/signals.h"

#include "engine_core/base/util.h"
#include "engine_core/process/libraries.h"

#include <dlfcn.h>
#include <link.h>
#include <stdatomic.h>
#include <string.h>

/* Where those libraries were loaded. It grows under the gate's lock for loading. */
static uintptr_t drivers[256];
static atomic_size_t driver_count;

/* `argument` counts down the libraries that were there before. */
static int visit(struct dl_phdr_info *library, size_t size, void *argument)
{
    (void)size;
    size_t *older = argument;
    size_t count = driver_count;
    if (*older > 0) {
        --*older;
    } else if (count < CLAES_COUNT_OF(drivers)) {
        drivers[count] = library->dlpi_addr;
        driver_count = count + 1;
    }
    return 0;
}

void claes_handlers_note_drivers(const struct claes_handlers *handlers)
{
    dl_iterate_phdr(visit, &(size_t){handlers->libraries});
}

static bool belongs_to_a_driver(void (*handler)(int))
{
    void *address;
    Dl_info library;
    memcpy(&address, &handler, sizeof address);
    if (dladdr(address, &library) == 0)
        return false;
    for (size_t i = 0; i < driver_count; i++) {
        if (drivers[i] == (uintptr_t)library.dli_fbase)
            return true;
    }
    return false;
}

void claes_handlers_save(struct claes_handlers *handlers)
{
    *handlers = (struct claes_handlers){.libraries = claes_mark_libraries().libraries};
    (void)sigaltstack(NULL, &handlers->stack);
    for (int number = 1; number < NSIG; number++)
        (void)sigaction(number, NULL, &handlers->actions[number]);
}

void claes_handlers_restore(const struct claes_handlers *handlers)
{
    (void)sigaltstack(&handlers->stack, NULL);
    for (int number = 1; number < NSIG; number++) {
        struct sigaction now;
        if (sigaction(number, NULL, &now) == 0 &&
            now.sa_handler != handlers->actions[number].sa_handler &&
            belongs_to_a_driver(now.sa_handler))
            (void)sigaction(number, &handlers->actions[number], NULL);
    }
}
