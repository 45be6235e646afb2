#ifndef KJ_PASSES_OPTIMIZE_HOIST_H
#define KJ_PASSES_OPTIMIZE_HOIST_H

#include "ir/ir.h"

/* Reorders the ops of a dynamic circuit so that each gate comes before the measurements, resets and classical
 * code that it does not depend on. It then runs once for all the branches that those make, and in a
 * longer stretch. `reads_variables` marks the nodes that do. Gates within a structure stay where
 * they are, and BLOCKs are dropped. False if memory ran out. */
bool kj_hoist_gates(kj_ir *ir, const bool *reads_variables);

#endif
