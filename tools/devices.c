/* `claes devices`: the OpenCL platforms and devices, and which of them `device = auto` takes. */
#include "engine_core/engine.h"
#include "tools/common/flags.h"
#include "tools/common/format.h"
#include "tools/common/messages.h"

#include <stdio.h>

static const char help[] =
    "Usage: claes devices\n\n"
    "Lists every OpenCL platform and device, and says which one `device = auto` takes.\n"
    "The P:D before a device's name, or any part of that name, is a value for the\n"
    "`device` setting.\n\n"
    "  -h, --help  show this help\n\n"
    "Exit status: 0; 1 where OpenCL has no device at all; 2 for a wrong option.\n";

static void print_device(const struct claes_device_info *device, bool chosen)
{
    static const char *const types[] = {
        [CLAES_TYPE_GPU] = "GPU", [CLAES_TYPE_CPU] = "CPU", [CLAES_TYPE_OTHER] = "other"};

    printf("  %u:%u  %s%s\n", device->platform, device->device, device->name,
           chosen ? "  <- auto" : "");
    printf("    type           %s%s\n", types[device->type],
           device->shares_memory ? ", sharing the host's memory" : "");
    printf("    version        %s\n", device->version);
    printf("    driver         %s\n", device->driver);
    printf("    compute units  %u\n", device->compute_units);
    printf("    clock          %u MHz\n", device->clock_mhz);
    printf("    memory         %s global, %s in one allocation, %s local\n",
           claes_format_size(device->global_bytes).text,
           claes_format_size(device->max_allocation_bytes).text,
           claes_format_size(device->local_bytes).text);
    printf("    work-group     up to %zu items, within %zu x %zu x %zu\n", device->max_group_size,
           device->max_item_sizes[0], device->max_item_sizes[1], device->max_item_sizes[2]);
    if (!device->usable)
        puts("    not usable: claes needs an available, little-endian OpenCL 1.2 device with a "
             "compiler");
}

static void print_platform(const struct claes_device_list *list, size_t platform,
                           const struct claes_device_info *chosen)
{
    bool any = false;

    printf("Platform %zu: %s (%s)\n", platform, list->platforms[platform].name,
           list->platforms[platform].version);
    for (size_t i = 0; i < list->count; i++) {
        if (list->devices[i].platform == platform) {
            print_device(&list->devices[i], &list->devices[i] == chosen);
            any = true;
        }
    }
    puts(any ? "" : "  no device\n");
}

static int list_devices(const struct claes_device_list *list)
{
    const struct claes_device_info *chosen =
        claes_device_list_choose(list, &(struct claes_device_choice){.kind = CLAES_DEVICE_AUTO});
    const struct claes_device_info *cpu =
        claes_device_list_choose(list, &(struct claes_device_choice){.kind = CLAES_DEVICE_CPU});

    for (size_t i = 0; i < list->platform_count; i++)
        print_platform(list, i, chosen);
    if (list->count == 0)
        return claes_complain("no platform has a device: install your GPU's OpenCL driver, and "
                              "check that this user may open its files in /dev");
    if (chosen != NULL) {
        printf("auto takes %u:%u, %s.\n", chosen->platform, chosen->device, chosen->name);
        return CLAES_EXIT_OK;
    }
    puts("auto takes no device, as there is no usable GPU: claes runs on the host's cores.\n"
         "If this machine has a GPU, install its maker's OpenCL driver.");
    if (cpu != NULL)
        printf("To try the device path on %u:%u, set device = cpu.\n", cpu->platform, cpu->device);
    return CLAES_EXIT_OK;
}

int claes_devices_command(int argc, char **argv)
{
    static const struct claes_syntax syntax = {help, .stray = ""};
    struct claes_device_list list;
    struct claes_error err;
    int status;

    if (!claes_parse_flags(&syntax, argc, argv, &status))
        return status;
    if (claes_device_list_read(&list, &err) != CLAES_OK)
        return claes_complain("%s", err.text);
    status = list_devices(&list);
    claes_device_list_free(&list);
    return status;
}
