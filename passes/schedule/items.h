/* Items: ops as masks of qubits. The scheduler sees only states that fit in memory, so a mask is one word.
 *
 *     rotation(a) X0 Y1 q3=1 q4=0   has   x = 00011, z = 00010, controls = 11000, ones = 01000
 */
#ifndef KJ_PASSES_SCHEDULE_ITEMS_H
#define KJ_PASSES_SCHEDULE_ITEMS_H

#include "ir/angles.h"
#include "support/bits.h"

enum { KJ_MAX_ITEM_QUBITS = 64 };

/* An item that doubles the state, with a qubit that is 0. It has that qubit as its `x`, as a DROP does. */
enum { KJ_ITEM_BIRTH = KJ_OP_KINDS };

/* Not a qubit: an ADD or a MAP changes every expectation, so it flips this line, and both kinds of term read
 * it. */
#define KJ_ORDER_LINE ((uint64_t)1 << 62)

typedef struct kj_item {
    uint16_t kind, variant;
    uint32_t argument;       /* the op's first, if it has any */
    uint32_t op;             /* where it stands in the IR */
    uint64_t x, z;           /* its Pauli string; a Y is in both */
    uint64_t controls, ones; /* and those of them that must be 1 */
    uint64_t targets;        /* and selectors, which must be in memory just the same */
    uint64_t selects;        /* of a MAP, which are in memory, but only read */
    uint64_t gauges;         /* the targets on which it may leave one: see meshes.c */
    bool takes_gauges;
} kj_item;

typedef KJ_ARRAY(kj_item) kj_items;

static inline bool kj_item_is_diagonal(const kj_item *item)
{
    return item->kind == KJ_OP_PHASE || (item->kind == KJ_OP_ROTATION && !item->x) ||
           (item->kind == KJ_OP_MAP && !item->targets);
}

/* The qubits that must have been born. */
static inline uint64_t kj_item_needs(const kj_item *item)
{
    return item->x | item->targets | item->selects;
}

/* A term of a sum. Those of one sum can run in any order. */
static inline bool kj_item_is_term(const kj_item *item)
{
    return item->kind == KJ_OP_EXPECT || item->kind == KJ_OP_ADD;
}

static inline bool kj_item_resizes(const kj_item *item)
{
    return item->kind == KJ_ITEM_BIRTH || item->kind == KJ_OP_DROP;
}

/* The lines on which kj_flips and kj_reads hold. Two items commute if neither flips what the other reads. */
static inline uint64_t kj_item_flips(const kj_item *item)
{
    return item->x | item->targets | (item->kind == KJ_OP_ADD || item->kind == KJ_OP_MAP ? KJ_ORDER_LINE : 0);
}

static inline uint64_t kj_item_reads(const kj_item *item)
{
    return item->z | item->controls | item->targets | item->selects |
           (kj_item_is_term(item) ? KJ_ORDER_LINE : 0);
}

/* The IR has no GATE op, and at most KJ_MAX_ITEM_QUBITS qubits. */
kj_item kj_item_read(const kj_ir *ir, size_t op);

/* These two move each qubit q to places[q]. */
static inline uint64_t kj_mask_move(uint64_t mask, const uint8_t *places)
{
    uint64_t moved = 0;
    KJ_EACH_BIT (qubit, mask)
        moved |= kj_bit(places[qubit]);
    return moved;
}

void kj_item_move(kj_item *item, const uint8_t *places);

/* Turns `x q; ops that q controls; x q` into those ops with the opposite control. That is how oracles write a
 * control on 0, and each x would move the whole state for ops that visit little of it. */
void kj_fold_negations(kj_items *items);

#endif
