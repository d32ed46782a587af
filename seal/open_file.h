/* An open sealed file, as the library's own files see it: one file, or a folder's in its parts. */
#ifndef CLAES_SEAL_OPEN_FILE_H
#define CLAES_SEAL_OPEN_FILE_H

#include "seal/file.h"

struct claes_sealed {
    struct claes_sealer *sealer;
    uint64_t size;
    /* Gives the series its keys and source, and runs it. Its spans lie within the size. */
    enum claes_seal_status (*run)(struct claes_sealed *sealed, struct claes_sealer *sealer,
                                  struct claes_series *series, struct claes_writer *writer,
                                  struct claes_seal_error *error);
    void (*free)(struct claes_sealed *sealed);
};

/* For a reader that is no stream. */
CLAES_CHECKED enum claes_seal_status claes_sealed_open_reader(struct claes_sealer *sealer,
                                                              const struct claes_secret *secret,
                                                              struct claes_reader reader,
                                                              struct claes_sealed **sealed,
                                                              struct claes_seal_error *error);

#endif
