/* Each of these fills `error`, which may be NULL, and returns its status. */
#ifndef CLAES_SEAL_ERROR_H
#define CLAES_SEAL_ERROR_H

#include "engine_core/base/status.h"
#include "seal/seal.h"

/* `offset` is in the sealed file. */
CLAES_CHECKED __attribute__((format(printf, 4, 5))) enum claes_seal_status
claes_refuse_at(struct claes_seal_error *error, enum claes_seal_status status, uint64_t offset,
                const char *format, ...);

#define claes_refuse(error, status, ...) claes_refuse_at(error, status, 0, __VA_ARGS__)

/* CLAES_SEAL_SYSTEM, with a text of its own. */
CLAES_CHECKED __attribute__((format(printf, 3, 4))) enum claes_seal_status
claes_refuse_for(struct claes_seal_error *error, int system_error, const char *format, ...);

#define claes_cancelled(error) claes_refuse(error, CLAES_SEAL_CANCELLED, "cancelled")

/* Only appends to the text. */
__attribute__((format(printf, 2, 3))) void claes_add(struct claes_seal_error *error,
                                                     const char *format, ...);

/* Only puts "WHAT: " before the text. */
__attribute__((format(printf, 2, 3))) void claes_blame(struct claes_seal_error *error,
                                                       const char *format, ...);

/* "cannot VERB OBJECT: " and the text of an errno value. */
CLAES_CHECKED enum claes_seal_status claes_cannot(struct claes_seal_error *error, const char *verb,
                                                  const char *object, int system_error);

CLAES_CHECKED enum claes_seal_status claes_pass_on(struct claes_seal_error *error,
                                                   const struct claes_error *err);

#endif
