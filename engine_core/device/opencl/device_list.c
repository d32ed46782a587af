#include "engine_core/device/opencl/device_list.h"
#include "engine_core/base/util.h"
#include "engine_core/device/opencl/api.h"
#include "engine_core/process/gate.h"
#include "engine_core/process/shield.h"

#include <CL/cl_ext.h>
#include <openssl/crypto.h>
#include <stdio.h>
#include <string.h>

enum { MAX_PLATFORMS = 32, MAX_DEVICES = 64, LONGEST_TEXT = 4096 };

static void keep_text(char kept[CLAES_NAME_BYTES], char *text)
{
    claes_make_printable(text);
    snprintf(kept, CLAES_NAME_BYTES, "%.255s", text + strspn(text, " "));
    for (size_t end = strlen(kept); end > 0 && kept[end - 1] == ' '; end--)
        kept[end - 1] = '\0';
}

static void platform_text(cl_platform_id id, cl_platform_info what, char kept[CLAES_NAME_BYTES])
{
    char text[LONGEST_TEXT] = "";
    (void)claes_cl.clGetPlatformInfo(id, what, sizeof text - 1, text, NULL);
    keep_text(kept, text);
}

/* A device that leaves a question unanswered is not usable. */
static void ask(struct claes_device_info *info, cl_device_info what, void *answer, size_t bytes)
{
    if (claes_cl.clGetDeviceInfo(info->handle, what, bytes, answer, NULL) != CL_SUCCESS)
        info->usable = false;
}

static void ask_text(struct claes_device_info *info, cl_device_info what,
                     char kept[CLAES_NAME_BYTES])
{
    char text[LONGEST_TEXT] = "";
    ask(info, what, text, sizeof text - 1);
    keep_text(kept, text);
}

static bool ask_whether(struct claes_device_info *info, cl_device_info what)
{
    cl_bool answer = CL_FALSE;
    ask(info, what, &answer, sizeof answer);
    return answer != CL_FALSE;
}

static bool is_gpu_of(const struct claes_device_info *info, const char *vendor)
{
    return info->type == CLAES_TYPE_GPU && claes_begins_with(info->platform_name, vendor);
}

static void describe(struct claes_device_info *info)
{
    cl_device_type type = 0;
    cl_device_local_mem_type local_type = CL_GLOBAL;
    size_t item_sizes[16] = {0};
    info->usable = true;
    ask(info, CL_DEVICE_TYPE, &type, sizeof type);
    ask_text(info, CL_DEVICE_NAME, info->name);
    ask_text(info, CL_DEVICE_VERSION, info->version);
    ask_text(info, CL_DRIVER_VERSION, info->driver);
    ask(info, CL_DEVICE_MAX_COMPUTE_UNITS, &info->compute_units, sizeof info->compute_units);
    ask(info, CL_DEVICE_MAX_CLOCK_FREQUENCY, &info->clock_mhz, sizeof info->clock_mhz);
    ask(info, CL_DEVICE_GLOBAL_MEM_SIZE, &info->global_bytes, sizeof info->global_bytes);
    ask(info, CL_DEVICE_MAX_MEM_ALLOC_SIZE, &info->max_allocation_bytes,
        sizeof info->max_allocation_bytes);
    ask(info, CL_DEVICE_LOCAL_MEM_SIZE, &info->local_bytes, sizeof info->local_bytes);
    ask(info, CL_DEVICE_LOCAL_MEM_TYPE, &local_type, sizeof local_type);
    info->dedicated_local = local_type == CL_LOCAL;
    ask(info, CL_DEVICE_MAX_WORK_GROUP_SIZE, &info->max_group_size, sizeof info->max_group_size);
    ask(info, CL_DEVICE_MAX_WORK_ITEM_SIZES, item_sizes, sizeof item_sizes);
    memcpy(info->max_item_sizes, item_sizes, sizeof info->max_item_sizes);
    info->shares_memory = ask_whether(info, CL_DEVICE_HOST_UNIFIED_MEMORY);

    /* A simulator claims every type, and must not be taken for a GPU. */
    info->type = (type & CL_DEVICE_TYPE_CPU)   ? CLAES_TYPE_CPU
                 : (type & CL_DEVICE_TYPE_GPU) ? CLAES_TYPE_GPU
                                               : CLAES_TYPE_OTHER;
    info->nvidia = is_gpu_of(info, "NVIDIA");
    info->amd = is_gpu_of(info, "AMD");
    info->intel = is_gpu_of(info, "Intel");
    if (!ask_whether(info, CL_DEVICE_AVAILABLE) || !ask_whether(info, CL_DEVICE_ENDIAN_LITTLE) ||
        !ask_whether(info, CL_DEVICE_COMPILER_AVAILABLE) || strcmp(info->version, "OpenCL 1.2") < 0)
        info->usable = false;
}

/* One broken platform must not hide the others, so its errors only leave it without devices. */
static bool add_devices(struct claes_device_list *list, unsigned index, cl_platform_id platform)
{
    cl_device_id ids[MAX_DEVICES];
    cl_uint found = 0;
    if (claes_cl.clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, MAX_DEVICES, ids, &found) !=
            CL_SUCCESS ||
        found == 0)
        return true;

    size_t count = claes_min(found, MAX_DEVICES);
    struct claes_device_info *devices =
        OPENSSL_realloc(list->devices, (list->count + count) * sizeof *devices);
    if (devices == NULL)
        return false;
    list->devices = devices;
    for (unsigned i = 0; i < count; i++) {
        struct claes_device_info *info = &devices[list->count++];
        *info = (struct claes_device_info){.platform = index, .device = i, .handle = ids[i]};
        memcpy(info->platform_name, list->platforms[index].name, sizeof info->platform_name);
        describe(info);
    }
    return true;
}

static enum claes_status enumerate(struct claes_device_list *list, struct claes_error *err)
{
    if (claes_cl_load(err) != CLAES_OK)
        return err->status;
    claes_shield_extend();

    cl_platform_id ids[MAX_PLATFORMS];
    cl_uint found = 0;
    cl_int rc = claes_cl.clGetPlatformIDs(MAX_PLATFORMS, ids, &found);
    if (rc != CL_SUCCESS || found == 0)
        return claes_fail(err, CLAES_E_NO_DEVICE,
                          "no OpenCL platform (clGetPlatformIDs: %d); install your GPU's OpenCL "
                          "driver, or pocl-opencl-icd for the CPU",
                          rc);

    list->platform_count = claes_min(found, MAX_PLATFORMS);
    list->platforms = OPENSSL_zalloc(list->platform_count * sizeof *list->platforms);
    bool listed = list->platforms != NULL;
    for (unsigned i = 0; listed && i < list->platform_count; i++) {
        platform_text(ids[i], CL_PLATFORM_NAME, list->platforms[i].name);
        platform_text(ids[i], CL_PLATFORM_VERSION, list->platforms[i].version);
        listed = add_devices(list, i, ids[i]);
    }
    if (listed)
        return CLAES_OK;
    claes_device_list_free(list);
    return claes_fail(err, CLAES_E_MEMORY, "out of memory for the list of devices");
}

enum claes_status claes_device_list_read(struct claes_device_list *list, struct claes_error *err)
{
    memset(list, 0, sizeof *list);
    if (!claes_gate_enter())
        return claes_gate_refusal(err);

    struct claes_shield shield;
    claes_gate_claim();
    claes_gate_begin_loading();
    claes_shield_raise(&shield);
    enum claes_status status = enumerate(list, err);
    claes_handlers_note_drivers(&shield.handlers);
    /* Every driver defines this. Intel's destructor waits for threads that a child does not have.
     */
    claes_skip_destructors_in_children("clGetExtensionFunctionAddress");
    claes_shield_lower(&shield);
    claes_gate_end_loading();
    claes_gate_leave();
    return status;
}

void claes_device_list_free(struct claes_device_list *list)
{
    OPENSSL_free(list->platforms);
    OPENSSL_free(list->devices);
    memset(list, 0, sizeof *list);
}

static bool contains(const char *text, const char *part)
{
    for (; *text != '\0'; text++) {
        if (claes_begins_with(text, part))
            return true;
    }
    return false;
}

static bool has_uuid(const struct claes_device_info *info, const uint8_t *wanted)
{
    uint8_t uuid[CL_UUID_SIZE_KHR];
    return claes_cl.clGetDeviceInfo(info->handle, CL_DEVICE_UUID_KHR, sizeof uuid, uuid, NULL) ==
               CL_SUCCESS &&
           memcmp(uuid, wanted, sizeof uuid) == 0;
}

static bool allows(const struct claes_device_choice *choice, const struct claes_device_info *info)
{
    switch (choice->kind) {
    case CLAES_DEVICE_AUTO:
    case CLAES_DEVICE_GPU:
        return info->type == CLAES_TYPE_GPU;
    case CLAES_DEVICE_CPU:
        return info->type == CLAES_TYPE_CPU;
    case CLAES_DEVICE_INDEX:
        return info->platform == choice->platform && info->device == choice->device;
    case CLAES_DEVICE_NAME:
        return contains(info->name, choice->text);
    case CLAES_DEVICE_UUID:
        return has_uuid(info, choice->uuid);
    case CLAES_DEVICE_CONTEXT:
        return info->handle == choice->handle;
    default:
        return false;
    }
}

/* GPUs first, then those with memory of their own, then the most unit-cycles a second. */
static uint64_t merit(const struct claes_device_info *info)
{
    return (uint64_t)(info->type == CLAES_TYPE_GPU) << 63 | (uint64_t)!info->shares_memory << 62 |
           (uint64_t)info->compute_units * info->clock_mhz;
}

const struct claes_device_info *claes_device_list_choose(const struct claes_device_list *list,
                                                         const struct claes_device_choice *choice)
{
    const struct claes_device_info *best = NULL;
    for (size_t i = 0; i < list->count; i++) {
        const struct claes_device_info *info = &list->devices[i];
        if (info->usable && allows(choice, info) && (best == NULL || merit(info) > merit(best)))
            best = info;
    }
    return best;
}
