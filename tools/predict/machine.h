#ifndef CLAES_PREDICT_MACHINE_H
#define CLAES_PREDICT_MACHINE_H

#include "engine_core/engine.h"

/* Calibrates `only`, or for NULL every cipher, and prints the rates and the predicted times.
 * Returns the exit status. */
int claes_predict_machine(const struct claes_cipher *only);

#endif
