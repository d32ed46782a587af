/* Numbered tasks, done side by side on a sealer's threads. */
#ifndef CLAES_FOLDER_CREW_H
#define CLAES_FOLDER_CREW_H

#include "seal/error.h"
#include "seal/folder.h"

/* `progress` takes the task's own count of bytes. */
typedef enum claes_seal_status claes_task_fn(void *object, size_t task,
                                             const struct claes_seal_progress *progress,
                                             struct claes_seal_error *error);

struct claes_work {
    claes_task_fn *run;
    void *object;
    size_t tasks;
    uint64_t bytes; /* Of all tasks together. */
    const struct claes_folder_progress *progress;
};

/* The first failure stops the other tasks. */
CLAES_CHECKED enum claes_seal_status
claes_crew_run(struct claes_sealer *sealer, struct claes_work work, struct claes_seal_error *error);

#endif
