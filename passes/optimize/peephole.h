/* What `paulis` and `cancel` share: each op in turn looks back for a partner, along its own qubits.
 *
 * The ops that have been seen are kept as a list of uses for each qubit, the latest first. These are sparse
 * Pauli masks, so a circuit may have any width. Whether two ops commute depends only on the qubits that they
 * share, so a search costs time for the operands of the op that searches, and for nothing else:
 *
 *     0: rotation(a) Z0 Z7        qubit 0: (2, X) (0, Z)
 *     1: flip X3                  qubit 3: (1, X)
 *     2: rotation(b) X0 X7        qubit 7: (2, X) (0, Z)
 *     3: rotation(c) Z0 Z7
 *
 * Op 3 has a cursor on qubit 0, and one on qubit 7. They first meet op 2, which anticommutes with it on two
 * qubits, and so commutes. They skip op 1, and then meet op 0, which has the same operands. */
#ifndef KJ_PASSES_OPTIMIZE_PEEPHOLE_H
#define KJ_PASSES_OPTIMIZE_PEEPHOLE_H

#include "ir/angles.h"

/* The role of an op on a qubit that it does not name. */
#define KJ_ROLE_NONE ((kj_role)7)

typedef struct kj_qubit_use {
    kj_operand operand;
    uint32_t op;      /* counted from 1. It is 0 in a list's head and end, and in a use that was removed */
    uint32_t earlier; /* the next in the list */
} kj_qubit_use;

typedef struct kj_use_cursor {
    uint32_t later; /* the use just after the op that has been met */
    kj_role own;    /* of the op that searches */
    kj_role other;  /* of the op that has been met, or KJ_ROLE_NONE */
} kj_use_cursor;

typedef struct kj_op_edit {
    uint32_t width; /* its number of uses */
    bool rewritten; /* those differ from its operands in the IR */
} kj_op_edit;

typedef struct kj_peephole {
    kj_ir *ir;
    uint32_t flags;
    bool failed; /* memory ran out */

    /* The search. */
    const kj_op *op;
    KJ_ARRAY(kj_use_cursor) cursors; /* one for each of its operands */
    uint32_t steps;
    kj_op *met;         /* its operands in the IR may be stale: the cursors have the true ones */
    bool commutes;      /* the two can change places */
    bool same_operands; /* in any order */

    KJ_ARRAY(kj_qubit_use) uses; /* the end of every list; then the head for each qubit; then the rest */
    kj_op_edit *edits;           /* by op */
    uint32_t barrier;   /* no search meets the ops before this one, which include every classical op */
    uint32_t in_window; /* the ops from there on that have uses */
    /* Global phases commute with everything, so they are kept apart. */
    KJ_ARRAY(kj_angle) phases;
    int32_t phase_eighths;
} kj_peephole;

/* Offers each unitary op to `absorb`, which returns true if it has folded that into earlier ops. The IR has
 * no GATE op and no BLOCK. The global phases end up first. False if memory ran out. */
bool kj_run_peephole(kj_ir *ir, uint32_t flags, bool (*absorb)(kj_peephole *p, const kj_op *op));

void kj_search_start(kj_peephole *p, const kj_op *op);
/* Meets the next earlier op that shares a qubit. False if there is none within reach. */
bool kj_search_next(kj_peephole *p);
/* Changes the role of the op that has been met, on one cursor's qubit. An op with no role left is removed. */
void kj_set_met_role(kj_peephole *p, uint32_t cursor, kj_role role);
void kj_remove_met(kj_peephole *p);

static inline uint32_t kj_met_width(const kj_peephole *p)
{
    return p->edits[p->met - p->ir->ops.items].width;
}

/* A phase with one control, on 1, is a Z rotation up to a global phase. No phase's operands are stale. */
static inline bool kj_is_z_phase(const kj_ir *ir, const kj_op *op)
{
    return op->kind == KJ_OP_PHASE && op->operand_count == 1 &&
           kj_role_of(*kj_operands(ir, op)) == KJ_ROLE_IF_ONE;
}

/* Makes the op that has been met, which is such a phase, that rotation. */
void kj_make_met_rotation(kj_peephole *p);

/* Passes an angle through, and notes a failure. */
kj_angle kj_checked_angle(kj_peephole *p, kj_angle angle);
void kj_add_global_phase(kj_peephole *p, kj_angle angle);

#endif
