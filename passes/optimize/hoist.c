/* `hoist` moves each gate before the measurements, resets and classical code that it does not depend on. It
 * then runs once for all the branches that those make, and in a longer basic block:
 *
 *     h q0; measure q0; x q0; h q1;   becomes   h q0; h q1; measure q0; x q0;
 *
 * Gates within a structure stay where they are, and BLOCKs are dropped. A static circuit is left as it is.
 *
 * Assumes:    a verified IR.
 * Guarantees: every qubit meets its ops in the same order, and so do the ops that are not gates. No gate
 *             passes a STOP, and none whose angle reads a variable passes any of those. Only `ops` changes.
 */
#include "ir/angles.h"
#include "ir/classical.h"
#include "ir/dynamic.h"
#include "passes/optimize/each.h"
#include "support/bits.h"

/* Each unbroken run of ops that stay is numbered 1, 3, 5, ..., and a gate takes the even number after the
 * last that it depends on. So gates only join basic blocks that exist, and never add a pass over the state.
 */
static void rank_ops(const kj_ir *ir, const bool *reads_variables, uint32_t *qubit_ranks, uint32_t *ranks)
{
    uint32_t latest = 0, least = 0;
    size_t depth = 0;
    bool stayed = false;
    for (size_t i = 0; i < ir->ops.count; i++) {
        const kj_op *op = &ir->ops.items[i];
        const kj_operand *operands = kj_operands(ir, op);
        bool stays = depth || !kj_is_unitary(op), is_control = op->kind == KJ_OP_CONTROL;
        latest += stays && !stayed ? 2 : 0;
        stayed = stays;
        depth += is_control && kj_opens_structure(op->variant);
        depth -= is_control && op->variant == KJ_CONTROL_END;
        least = is_control && op->variant == KJ_CONTROL_STOP ? latest : least;

        uint32_t rank = stays ? latest : least;
        for (uint32_t k = 0; k < kj_angle_count(op); k++)
            rank = reads_variables[kj_arguments(ir, op)[k]] ? latest : rank;
        for (uint32_t k = 0; k < op->operand_count; k++)
            rank = KJ_MAX(rank, qubit_ranks[kj_qubit_of(operands[k])]);
        for (uint32_t k = 0; k < op->operand_count; k++)
            qubit_ranks[kj_qubit_of(operands[k])] = rank;
        ranks[i] = rank - stays;
    }
}

static bool sort_by_rank(kj_ir *ir)
{
    size_t count = ir->ops.count, rank_count = 2 * count + 2;
    uint32_t *ranks = kj_allocate(count + rank_count + ir->qubits, sizeof *ranks);
    kj_op *earlier = kj_allocate(count, sizeof *earlier);
    bool *reads_variables = kj_allocate(ir->nodes.count, sizeof *reads_variables);
    bool ok = ranks && earlier && reads_variables;
    if (ok) {
        kj_mark_variable_readers(ir, reads_variables);
        uint32_t *starts = ranks + count;
        rank_ops(ir, reads_variables, starts + rank_count, ranks);
        for (size_t i = 0; i < count; i++) {
            earlier[i] = ir->ops.items[i];
            starts[ranks[i] + 1] += earlier[i].kind != KJ_OP_BLOCK;
        }
        for (size_t rank = 1; rank < rank_count; rank++)
            starts[rank] += starts[rank - 1];
        ir->ops.count = starts[rank_count - 1];
        for (size_t i = 0; i < count; i++)
            if (earlier[i].kind != KJ_OP_BLOCK)
                ir->ops.items[starts[ranks[i]]++] = earlier[i];
    }
    kj_free(ranks);
    kj_free(earlier);
    kj_free(reads_variables);
    return ok;
}

bool kj_hoist_gates(kj_ir *ir, uint32_t flags)
{
    (void)flags;
    kj_status status = kj_check_static(ir, "", NULL);
    return status == KJ_INVALID ? sort_by_rank(ir) : status == KJ_OK;
}
