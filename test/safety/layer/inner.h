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

/* A kernel's large arguments are its key schedule and, larger still, GCM's powers of H. */
enum { LAYER_LEAST_SECRET = 128, LAYER_MOST_KEY = 256, LAYER_LARGEST_ARGUMENT = 640 };

void layer_note_argument(cl_kernel kernel, cl_uint index, const void *value, size_t size);
void layer_count_events(long change);
void layer_resume_stalled(void);

/* The model of pins. These do nothing before layer_model_pins. */
void layer_note_pin(cl_mem buffer, void *start, size_t size);
void layer_forget_pin(cl_mem buffer);

/* What a pin over the range holds, to be freed; or NULL if there is none. */
uint8_t *layer_read_pinned(const void *from, size_t size);

/* False if no pin covers `to`. On a `stalled` queue it ends with layer_land_late_downloads. */
bool layer_download_pinned(cl_command_queue queue, cl_mem buffer, size_t offset, size_t size,
                           void *to, bool stalled, cl_event *event);
void layer_land_late_downloads(void);

/* Aborts for an imported buffer that has not been acquired. */
void layer_require_acquired(cl_mem buffer);
void layer_forget_import(cl_mem buffer);

/* Each file puts its own functions into the dispatch table. */
void layer_install_queries(cl_icd_dispatch *table);
void layer_install_objects(cl_icd_dispatch *table);
void layer_install_commands(cl_icd_dispatch *table);
void layer_install_imports(cl_icd_dispatch *table); /* After the objects'. */

#endif
