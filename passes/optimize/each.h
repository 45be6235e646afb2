/* The passes of this folder. Each keeps the unitary, global phase included, and every output. */
#ifndef KJ_PASSES_OPTIMIZE_EACH_H
#define KJ_PASSES_OPTIMIZE_EACH_H

#include "passes/optimize/pauli_op.h"
#include "passes/settings.h"

/* `flags` is KJ_GIVEN and KJ_KEEP. They return false if memory ran out. */
bool kj_hoist_gates(kj_ir *ir, uint32_t flags);
bool kj_relabel(kj_ir *ir, uint32_t flags);
bool kj_lower(kj_ir *ir, uint32_t flags);
bool kj_recover_paulis(kj_ir *ir, uint32_t flags);
bool kj_cancel(kj_ir *ir, uint32_t flags);
bool kj_fuse(kj_ir *ir, uint32_t flags);

bool kj_close_ladders(kj_ir *ir);
bool kj_rewrite_with(kj_ir *ir, void (*pass)(kj_rewrite *rewrite));

/* How far back a pass looks for a partner. The bound keeps the passes linear. */
static inline size_t kj_search_window(const kj_ir *ir)
{
    return 32 + 6 * (size_t)ir->qubits;
}

/* Moves the ops to an IR that has nothing else, so that a pass can append their replacements. */
kj_ir kj_take_ops(kj_ir *ir);

#endif
