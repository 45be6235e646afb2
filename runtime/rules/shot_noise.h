/* The rule `shot_noise`: estimates of strings from their exact values. Its data is a kj_span of bool, which
 * says of each string whether it is a projector. */
#ifndef KJ_RUNTIME_RULES_SHOT_NOISE_H
#define KJ_RUNTIME_RULES_SHOT_NOISE_H

#include "runtime/recipe/run.h"

/* The sum of `shots` measurements of a string that has this expectation. */
double kj_measure_string(bool projector, double expectation, uint64_t shots, kj_stream stream);

#endif
