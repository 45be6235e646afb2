/* A stage of a sampler's active part, as ops for a backend. */
#ifndef KJ_PASSES_CLIFFORD_STAGES_H
#define KJ_PASSES_CLIFFORD_STAGES_H

#include "passes/clifford/coordinates.h"

/* Fills a zeroed IR on the stage's final width, in which the coordinates that it activates start as 0.
 * Element i is the whole angle of its step i. If it measures, it ends in the basis of kj_active_collapse, and
 * its two outputs are the weights of the pivot's values. False if memory ran out. */
bool kj_write_active_stage(const kj_active_part *part, const kj_active_stage *stage, kj_ir *ir);

#endif
