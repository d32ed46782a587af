/* The progress bar on standard error. One thread at a time. */
#ifndef CLAES_IO_PROGRESS_H
#define CLAES_IO_PROGRESS_H

#include <stdbool.h>
#include <stdint.h>

struct io_progress {
    bool wanted;
    bool drawn;
    uint64_t done, total;     /* The total is 0 where it is not known. */
    double started, drawn_at; /* Seconds. */
};

/* There is a bar only if standard error is a terminal that the data does not use. */
void io_progress_start(struct io_progress *progress, uint64_t total, int in, int out);

/* Draws a few times a second, and not at all in a small job that is over at once. */
void io_progress_add(struct io_progress *progress, uint64_t bytes);

/* Draws a bar that is showing once more, with the time taken, and ends its line. */
void io_progress_finish(const struct io_progress *progress);

#endif
