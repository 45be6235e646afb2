/* Rewrites that leave an engine fewer kinds of op to know. Each returns false if memory ran out. */
#ifndef KJ_PASSES_NOISE_LOWER_H
#define KJ_PASSES_NOISE_LOWER_H

#include "ir/ir.h"

/* Writes damping and thermal relaxation as RELAX, or as a FAULT. Every channel is then linear in each of its
 * rates, and the chain rule does the rest. `differentiates` says that a derivative will be taken. */
bool kj_lower_channels(kj_ir *ir, bool differentiates);

/* Writes each MISREAD as a channel on its qubit, which is then put right if anything can see it. Unless there
 * are `samples`, the terminal measurements go. */
bool kj_expand_misreads(kj_ir *ir, bool samples);

/* A density matrix need not branch at a reset or, unless there are `samples`, at a measurement whose bit is
 * never read. This writes those as channels. */
bool kj_absorb_collapses(kj_ir *ir, bool samples);

#endif
