/* What the layer's files share. */
#ifndef CLAES_TEST_LAYER_INNER_H
#define CLAES_TEST_LAYER_INNER_H

#include "test/safety/layer/layer.h"

#include <CL/cl_layer.h>

/* The next layer, or the loader. */
extern cl_icd_dispatch layer_driver;
extern struct layer_disguise layer_looks;

/* Begins every intercepted call: counts it, and says what is to happen to it. Effects that
 * only hold the call up are dealt with here, and give LAYER_NO_EFFECT. */
enum layer_effect layer_enter(enum layer_call call);

/* Begins a call that creates an object. If it is to fail, sets `*code` (which may be NULL). */
bool layer_refuses(enum layer_call call, cl_int *code);

/* Whether a kernel argument of `size` bytes is a key schedule. */
static inline bool layer_is_key(size_t size)
{
    return size >= 128 && size <= 256;
}

void layer_note_key(cl_kernel kernel, const void *key, size_t size);
void layer_count_events(long change);
void layer_resume_stalled(void);

/* Each file puts its own functions into the dispatch table. */
void layer_install_queries(cl_icd_dispatch *table);
void layer_install_objects(cl_icd_dispatch *table);
void layer_install_commands(cl_icd_dispatch *table);

#endif
