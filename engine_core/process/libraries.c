#include "engine_core/process/libraries.h"

#include "engine_core/base/util.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static int count_library(struct dl_phdr_info *info, size_t size, void *argument)
{
    (void)size;
    struct claes_library_mark *mark = argument;
    mark->libraries++;
    mark->loads = info->dlpi_adds;
    return 0;
}

struct claes_library_mark claes_mark_libraries(void)
{
    struct claes_library_mark mark = {0};
    dl_iterate_phdr(count_library, &mark);
    return mark;
}

struct pages {
    uintptr_t start, end;
};

struct library {
    size_t skip; /* How many come before it in the list. */
    char path[PATH_MAX];
    uintptr_t base;
    struct pages sealed; /* Made read-only after relocation. */
    void *handle;
    struct link_map *map;
};

static int find_library(struct dl_phdr_info *info, size_t size, void *argument)
{
    (void)size;
    struct library *library = argument;
    if (library->skip-- > 0)
        return 0;
    snprintf(library->path, sizeof library->path, "%s", info->dlpi_name);
    library->base = info->dlpi_addr;
    uintptr_t page_mask = ~((uintptr_t)getpagesize() - 1);
    for (size_t i = 0; i < info->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &info->dlpi_phdr[i];
        if (segment->p_type == PT_GNU_RELRO) {
            library->sealed.start = (library->base + segment->p_vaddr) & page_mask;
            library->sealed.end = (library->base + segment->p_vaddr + segment->p_memsz) & page_mask;
        }
    }
    return 1;
}

/* A library is listed before it is relocated. Opening it waits for a thread that is still loading
 * it, and keeps it from being unloaded until its handle is closed. */
static bool open_library(struct library *library, size_t index)
{
    *library = (struct library){.skip = index};
    if (dl_iterate_phdr(find_library, library) == 0)
        return false;
    library->handle = dlopen(library->path, RTLD_LAZY | RTLD_NOLOAD);
    if (library->handle == NULL)
        return false;
    if (dlinfo(library->handle, RTLD_DI_LINKMAP, &library->map) == 0 &&
        library->map->l_addr == library->base)
        return true;
    dlclose(library->handle);
    return false;
}

static void *at(uintptr_t address)
{
    return (void *)address; /* NOLINT(performance-no-int-to-ptr): ELF gives addresses as numbers. */
}

static uintptr_t dynamic_value(const struct link_map *map, long tag)
{
    for (const ElfW(Dyn) *entry = map->l_ld; entry->d_tag != DT_NULL; entry++) {
        if (entry->d_tag == tag)
            return entry->d_un.d_val;
    }
    return 0;
}

/* The dynamic linker makes these absolute only where the dynamic section is writable. */
static const void *dynamic_table(const struct link_map *map, long tag)
{
    uintptr_t address = dynamic_value(map, tag);
    return at(address < map->l_addr ? map->l_addr + address : address);
}

static bool fills_an_import(const ElfW(Rela) * relocation)
{
#if defined __x86_64__ && defined __LP64__
    return ELF64_R_TYPE(relocation->r_info) == R_X86_64_JUMP_SLOT ||
           ELF64_R_TYPE(relocation->r_info) == R_X86_64_GLOB_DAT;
#elif defined __aarch64__
    return ELF64_R_TYPE(relocation->r_info) == R_AARCH64_JUMP_SLOT ||
           ELF64_R_TYPE(relocation->r_info) == R_AARCH64_GLOB_DAT;
#else
    (void)relocation;
    return false;
#endif
}

static void write_function(struct pages sealed, uintptr_t address, void (*function)(void))
{
    void (*volatile * entry)(void) = at(address);
    size_t page_bytes = (size_t)getpagesize();
    void *page = at(address & ~(page_bytes - 1));
    bool read_only = address >= sealed.start && address < sealed.end;
    if (*entry == function ||
        (read_only && mprotect(page, page_bytes, PROT_READ | PROT_WRITE) != 0))
        return;
    *entry = function;
    if (read_only)
        (void)mprotect(page, page_bytes, PROT_READ);
}

static void write_import(const struct library *library, uintptr_t address, void (*stand_in)(void))
{
    /* One thread must not seal a page that another is about to write. */
    static pthread_mutex_t writing = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&writing);
    write_function(library->sealed, address, stand_in);
    pthread_mutex_unlock(&writing);
}

static void redirect(const struct library *library, const struct claes_redirection *table,
                     size_t count)
{
    const struct link_map *map = library->map;
    static const struct {
        long start, bytes;
    } lists[] = {{DT_JMPREL, DT_PLTRELSZ}, {DT_RELA, DT_RELASZ}};
    const ElfW(Sym) *symbols = dynamic_table(map, DT_SYMTAB);
    const char *names = dynamic_table(map, DT_STRTAB);
    for (size_t list = 0; list < 2; list++) {
        const ElfW(Rela) *relocations = dynamic_table(map, lists[list].start);
        size_t length = dynamic_value(map, lists[list].bytes) / sizeof *relocations;
        for (size_t i = 0; i < length; i++) {
            if (!fills_an_import(&relocations[i]))
                continue;
            const ElfW(Sym) *symbol = &symbols[ELF64_R_SYM((uint64_t)relocations[i].r_info)];
            for (size_t row = 0; symbol->st_shndx == SHN_UNDEF && row < count; row++) {
                if (strcmp(names + symbol->st_name, table[row].function) == 0 &&
                    (table[row].library == NULL ||
                     strstr(library->path, table[row].library) != NULL))
                    write_import(library, library->base + relocations[i].r_offset,
                                 table[row].stand_in);
            }
        }
    }
}

void claes_redirect_imports(struct claes_library_mark *mark, const struct claes_redirection *table,
                            size_t count)
{
    struct claes_library_mark now = claes_mark_libraries();
    if (now.loads == mark->loads)
        return;
    mark->loads = now.loads;
    for (size_t i = mark->libraries; i < now.libraries; i++) {
        struct library library;
        if (open_library(&library, i)) {
            redirect(&library, table, count);
            dlclose(library.handle);
        }
    }
}

/* The lists of destructors that a child empties. */
static struct destructors {
    uintptr_t start;
    size_t bytes;
    struct pages sealed;
} skipped[32];
static atomic_size_t skipped_count;

static void do_nothing(void)
{
}

static void empty_destructors(void)
{
    for (size_t i = 0; i < skipped_count; i++) {
        for (size_t offset = 0; offset < skipped[i].bytes; offset += sizeof(void *))
            write_function(skipped[i].sealed, skipped[i].start + offset, do_nothing);
    }
}

__attribute__((constructor)) static void install(void)
{
    pthread_atfork(NULL, NULL, empty_destructors);
}

static bool defines(const struct library *library, const char *function)
{
    Dl_info owner;
    void *address = dlsym(library->handle, function);
    (void)dlerror();
    return address != NULL && dladdr(address, &owner) != 0 &&
           (uintptr_t)owner.dli_fbase == library->base;
}

/* False if the library is known already, or there is no room. */
static bool note_destructors(const struct library *library)
{
    struct destructors list = {(uintptr_t)dynamic_table(library->map, DT_FINI_ARRAY),
                               dynamic_value(library->map, DT_FINI_ARRAYSZ), library->sealed};
    size_t count = skipped_count;
    for (size_t i = 0; i < count; i++) {
        if (skipped[i].start == list.start)
            return false;
    }
    if (count == CLAES_COUNT_OF(skipped))
        return false;
    skipped[count] = list;
    skipped_count = count + 1;
    return true;
}

void claes_skip_destructors_in_children(const char *function)
{
    /* The first in the list is the program. */
    for (size_t i = 1, count = claes_mark_libraries().libraries; i < count; i++) {
        struct library library;
        if (open_library(&library, i) &&
            !(defines(&library, function) && note_destructors(&library)))
            dlclose(library.handle);
    }
}
