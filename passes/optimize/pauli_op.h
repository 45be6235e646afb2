/* Ops as masks of qubits, the form in which passes and the scheduler test whether two of them commute. */
#ifndef KJ_PASSES_OPTIMIZE_PAULI_OP_H
#define KJ_PASSES_OPTIMIZE_PAULI_OP_H

#include "ir/angles.h"
#include "support/bits.h"

enum { KJ_MAX_ITEM_QUBITS = 64 };

typedef struct kj_item {
    uint16_t kind, variant;
    uint32_t argument;       /* the op's first, if it has any */
    uint32_t op;             /* where it stands in the IR */
    uint64_t x, z;           /* its Pauli string; a Y is in both */
    uint64_t controls, ones; /* and those of them that must be 1 */
    uint64_t targets;        /* every qubit, for a classical op */
} kj_item;

typedef KJ_ARRAY(kj_item) kj_items;

static inline uint64_t kj_item_qubits(const kj_item *item)
{
    return item->x | item->z | item->controls | item->targets;
}

static inline bool kj_item_is_diagonal(const kj_item *item)
{
    return item->kind == KJ_OP_PHASE || (item->kind == KJ_OP_ROTATION && !item->x);
}

/* Whether a unitary can change places with another op. */
static inline bool kj_items_commute(const kj_item *a, const kj_item *b)
{
    uint64_t shared = kj_item_qubits(a) & kj_item_qubits(b);
    return !shared ||
           (!((shared & (a->targets | b->targets)) | (a->x & b->controls) | (b->x & a->controls)) &&
            !kj_parity((a->x & b->z) ^ (a->z & b->x)));
}

/* The IR has no GATE op, and at most KJ_MAX_ITEM_QUBITS qubits. */
kj_item kj_item_read(const kj_ir *ir, size_t op);

/* A list of items being rewritten. Global phases commute with everything, so they are kept apart. */
typedef struct kj_rewrite {
    kj_ir *ir;
    kj_items items;
    KJ_ARRAY(kj_angle) phases;
    int32_t phase_eighths;
    bool failed; /* memory ran out */
} kj_rewrite;

void kj_rewrite_begin(kj_rewrite *rewrite, kj_ir *ir);
/* Replaces the IR's ops with the items. False if memory ran out, now or before. */
bool kj_rewrite_end(kj_rewrite *rewrite);
/* Passes an angle through, and notes a failure. */
kj_angle kj_rewrite_check(kj_rewrite *rewrite, kj_angle angle);
void kj_rewrite_add_phase(kj_rewrite *rewrite, kj_angle angle);

/* A phase with one control is a Z rotation and a global phase. Any other item is returned as it is. */
kj_item kj_item_as_rotation(const kj_item *item);
/* Changes the item to that form, and records the global phase. */
void kj_rewrite_to_rotation(kj_rewrite *rewrite, kj_item *item);

#endif
