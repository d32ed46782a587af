/* Keeps the application's signal handlers. A handler counts as a driver's if its code lies in a
 * library that was loaded after claes first turned to OpenCL. */
#include "engine_core/device.h"

#include <link.h>
#include <stdatomic.h>
#include <string.h>

static atomic_size_t libraries_before;

struct search {
    uintptr_t address;
    size_t passed;
};

static int holds_address(struct dl_phdr_info *library, size_t size, void *argument)
{
    (void)size;
    struct search *search = argument;
    for (size_t i = 0; i < library->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &library->dlpi_phdr[i];
        uintptr_t offset = search->address - library->dlpi_addr - segment->p_vaddr;
        if (segment->p_type == PT_LOAD && offset < segment->p_memsz)
            return 1;
    }
    search->passed++;
    return 0;
}

static bool belongs_to_a_driver(void (*handler)(int))
{
    struct search search = {.address = (uintptr_t)handler};
    return dl_iterate_phdr(holds_address, &search) != 0 &&
           search.passed >= atomic_load(&libraries_before);
}

void claes_handlers_save(struct claes_handlers *handlers)
{
    struct search all = {.address = UINTPTR_MAX};
    size_t unset = 0;
    dl_iterate_phdr(holds_address, &all);
    atomic_compare_exchange_strong(&libraries_before, &unset, all.passed);

    memset(handlers, 0, sizeof *handlers);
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
