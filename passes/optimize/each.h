/* The passes that kj_optimize runs. Each keeps the unitary, global phase included, and every output. */
#ifndef KJ_PASSES_OPTIMIZE_EACH_H
#define KJ_PASSES_OPTIMIZE_EACH_H

#include "passes/optimize/pauli_op.h"

/* These return false if memory ran out. */
bool kj_relabel(kj_ir *ir);
bool kj_lower(kj_ir *ir);

void kj_recover_paulis(kj_rewrite *rewrite);
void kj_cancel(kj_rewrite *rewrite);
void kj_fuse(kj_rewrite *rewrite);

/* How far back a pass looks for a partner. The bound keeps the passes linear. */
static inline size_t kj_search_window(const kj_ir *ir)
{
    return 32 + 6 * (size_t)ir->qubits;
}

/* Moves the ops to an IR that has nothing else, so that a pass can append their replacements. */
kj_ir kj_take_ops(kj_ir *ir);

#endif
