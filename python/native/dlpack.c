/* The deleter is in C because a tensor may die on any thread, and after the interpreter. */
#include "python/native/slab.h"

#include <stdlib.h>

enum { DLPACK_CUDA = 2, DLPACK_UNSIGNED = 1 };

struct claes_dlpack {
    /* DLPack's DLManagedTensor. */
    uintptr_t data;
    int32_t device_type, device_id;
    int32_t dimensions;
    uint8_t type_code, type_bits;
    uint16_t type_lanes;
    int64_t *shape, *strides;
    uint64_t byte_offset;
    struct claes_slab *slab;
    void (*deleter)(struct claes_dlpack *tensor);

    int64_t length, stride;
};

void claes_dlpack_delete(struct claes_dlpack *tensor)
{
    claes_slab_drop(tensor->slab);
    free(tensor);
}

struct claes_dlpack *claes_dlpack_new(struct claes_slab *slab, uint64_t place, int64_t bytes)
{
    struct claes_dlpack *tensor = malloc(sizeof *tensor);
    if (!tensor)
        return NULL;
    slab->users++;
    *tensor = (struct claes_dlpack){
        .data = (uintptr_t)(slab->address + place),
        .device_type = DLPACK_CUDA,
        .device_id = slab->gpu->ordinal,
        .dimensions = 1,
        .type_code = DLPACK_UNSIGNED,
        .type_bits = 8,
        .type_lanes = 1,
        .shape = &tensor->length,
        .strides = &tensor->stride,
        .slab = slab,
        .deleter = claes_dlpack_delete,
        .length = bytes,
        .stride = 1,
    };
    return tensor;
}
