/* Independent pieces, and backward light cones.
 *
 * Assumes:    the ops are unitary, and the state starts as a product.
 * Guarantees: leaving out every op outside a cone changes no value of its observable. A cone costs time for
 *             the ops on its own qubits that change the axis there, and not for the rest of the circuit.
 *
 * Going backward, the observable is conjugated by each op that it does not commute with. For each qubit it is
 * enough to know one Pauli that the result still commutes with, since an op that has the same Pauli on every
 * qubit of the cone commutes with it too.
 *
 * In `rx q0; rx q1; rzz q0 q1; rzz q1 q2; rx q0`, the cone of Z0 takes the last rx, which leaves it with no
 * axis on q0. It passes over `rzz q1 q2`, which is not yet on its qubits, takes `rzz q0 q1`, and then both of
 * the first gates. It has two qubits. */
#include "passes/reduce/light_cones.h"

#include <math.h>
#include <string.h>

#include "support/bits.h"

/* What an op and a run cost before any amplitude is touched, and what a search spends on an op. */
enum { OP_OVERHEAD = 1 << 9, RUN_OVERHEAD = 1 << 13, SEARCH_COST = 1 << 7, MAX_EXPONENT = 900 };

/* The way back along one qubit. Ops are numbered from 1, and 0 is none. */
typedef struct trail {
    uint32_t op;
    uint32_t turn; /* the latest op before that one with another axis on this qubit */
    uint8_t axis;  /* of `op` */
} trail;

typedef struct wire {
    trail last;
    uint32_t parent, width, ops; /* a forest of the pieces; the sizes hold at its roots */
    uint32_t region;
    uint8_t axis;
    bool inside;
    bool pristine; /* the observable's factor here is still exactly its Pauli */
} wire;

struct kj_finder {
    const kj_ir *ir;
    bool splits, drops_idle;
    wire *wires;
    trail *previous;                      /* by the word of an operand */
    KJ_ARRAY(uint32_t) qubits, ops, heap; /* the ops descend */
};

void kj_regions_release(kj_regions *regions)
{
    kj_free(regions->list.items);
    kj_free(regions->words.items);
    *regions = (kj_regions){0};
}

double kj_region_cost(uint32_t width, double ops)
{
    return (ops + 1) * (ldexp(1, (int)KJ_MIN(width, MAX_EXPONENT)) + OP_OVERHEAD) + RUN_OVERHEAD;
}

kj_finder *kj_finder_create(const kj_ir *ir, const kj_settings *settings)
{
    kj_finder *f = kj_allocate(1, sizeof *f);
    if (!f)
        return NULL;
    *f = (kj_finder){.ir = ir,
                     .splits = kj_is_enabled(settings, KJ_SWITCH_PIECES),
                     .drops_idle = kj_is_enabled(settings, KJ_SWITCH_IDLE),
                     .wires = kj_allocate(ir->qubits, sizeof *f->wires),
                     .previous = kj_allocate(ir->words.count, sizeof *f->previous)};
    if (!f->wires || !f->previous || !KJ_RESERVE(f->qubits, ir->qubits) ||
        !KJ_RESERVE(f->ops, ir->ops.count)) {
        kj_finder_free(f);
        return NULL;
    }
    for (uint32_t i = 0; i < ir->ops.count; i++) {
        const kj_op *op = &ir->ops.items[i];
        for (uint32_t j = 0; j < op->operand_count; j++) {
            wire *w = &f->wires[kj_qubit_of(kj_operands(ir, op)[j])];
            uint8_t axis = (uint8_t)kj_axis_of(kj_operands(ir, op)[j]);
            f->previous[op->first_word + j] = w->last;
            w->last = (trail){i + 1, w->last.axis == axis ? w->last.turn : w->last.op, axis};
        }
    }
    return f;
}

void kj_finder_free(kj_finder *f)
{
    if (!f)
        return;
    kj_free(f->wires);
    kj_free(f->previous);
    kj_free(f->qubits.items);
    kj_free(f->ops.items);
    kj_free(f->heap.items);
    kj_free(f);
}

uint32_t kj_finder_region(const kj_finder *f, uint32_t qubit)
{
    return f->wires[qubit].region;
}

static void restart(kj_finder *f)
{
    for (size_t i = 0; i < f->qubits.count; i++)
        f->wires[f->qubits.items[i]].inside = false;
    f->qubits.count = f->ops.count = f->heap.count = 0;
}

static void enter(kj_finder *f, uint32_t qubit, kj_role axis, bool pristine)
{
    wire *w = &f->wires[qubit];
    *w = (wire){w->last, qubit, 1, 0, UINT32_MAX, (uint8_t)axis, true, pristine};
    f->qubits.items[f->qubits.count++] = qubit;
}

static wire *root_of(const kj_finder *f, uint32_t qubit)
{
    wire *wires = f->wires;
    while (wires[qubit].parent != qubit)
        qubit = wires[qubit].parent = wires[wires[qubit].parent].parent;
    return &wires[qubit];
}

static wire *join(wire *a, wire *b)
{
    if (a == b)
        return a;
    wire *root = a->width < b->width ? b : a, *leaf = root == a ? b : a;
    leaf->parent = root->parent;
    root->width += leaf->width;
    root->ops += leaf->ops;
    return root;
}

static wire *join_all(const kj_finder *f, const kj_operand *operands, size_t count)
{
    wire *root = root_of(f, kj_qubit_of(*operands));
    for (size_t i = 1; i < count; i++)
        root = join(root, root_of(f, kj_qubit_of(operands[i])));
    return root;
}

/* Returns the root of the op's piece. */
static const wire *include(kj_finder *f, uint32_t index)
{
    const kj_op *op = &f->ir->ops.items[index];
    const kj_operand *operands = kj_operands(f->ir, op);
    for (uint32_t i = 0; i < op->operand_count; i++) {
        wire *w = &f->wires[kj_qubit_of(operands[i])];
        if (!w->inside)
            enter(f, kj_qubit_of(operands[i]), kj_axis_of(operands[i]), false);
        w->axis = w->axis == kj_axis_of(operands[i]) ? w->axis : KJ_ROLE_TARGET;
        w->pristine = false;
    }
    wire *root = join_all(f, operands, op->operand_count);
    root->ops++;
    f->ops.items[f->ops.count++] = index;
    return root;
}

/* Joins what the switches do not allow to be apart. */
static void rejoin(const kj_finder *f)
{
    wire *rest = NULL;
    for (size_t i = 0; i < f->qubits.count; i++) {
        uint32_t qubit = f->qubits.items[i];
        if (!(f->wires[qubit].last.op ? f->splits : f->drops_idle))
            rest = rest ? join(rest, root_of(f, qubit)) : root_of(f, qubit);
    }
}

static bool collect(kj_finder *f, kj_regions *regions)
{
    rejoin(f);
    kj_sort_operands(f->qubits.items, f->qubits.count);
    if (!KJ_RESERVE(regions->words, f->qubits.count + f->ops.count))
        return false;
    for (size_t i = 0; i < f->qubits.count; i++) {
        wire *root = root_of(f, f->qubits.items[i]);
        if (root->region == UINT32_MAX) {
            root->region = (uint32_t)regions->list.count;
            if (!KJ_PUSH(regions->list, (kj_region){regions->words.count, 0, 0}))
                return false;
            regions->words.count += root->width + root->ops;
        }
        kj_region *region = &regions->list.items[root->region];
        regions->words.items[region->first_word + region->width++] = f->qubits.items[i];
        f->wires[f->qubits.items[i]].region = root->region;
    }
    for (size_t i = f->ops.count; i--;) {
        uint32_t qubit = kj_qubit_of(*kj_operands(f->ir, &f->ir->ops.items[f->ops.items[i]]));
        kj_region *region = &regions->list.items[f->wires[qubit].region];
        regions->words.items[region->first_word + region->width + region->op_count++] = f->ops.items[i];
    }
    return true;
}

bool kj_find_pieces(kj_finder *f, const kj_lists *strings, kj_regions *regions)
{
    restart(f);
    for (uint32_t qubit = 0; qubit < f->ir->qubits; qubit++)
        enter(f, qubit, KJ_ROLE_TARGET, false);
    for (uint32_t i = (uint32_t)f->ir->ops.count; i--;)
        include(f, i);
    for (uint32_t i = 0; strings && i < strings->ends.count; i++) {
        size_t count;
        const kj_operand *operands = kj_list_at(strings, i, &count);
        join_all(f, operands, count);
    }
    return collect(f, regions);
}

/* The heap holds the next op, plus 1, on each qubit of the cone, with the latest on top. */
static bool push(kj_finder *f, uint32_t op)
{
    if (!op)
        return true;
    if (!KJ_RESERVE(f->heap, 1))
        return false;
    size_t place = f->heap.count++;
    for (; place && f->heap.items[(place - 1) / 2] < op; place = (place - 1) / 2)
        f->heap.items[place] = f->heap.items[(place - 1) / 2];
    f->heap.items[place] = op;
    return true;
}

static void pop(kj_finder *f)
{
    uint32_t *heap = f->heap.items, last = heap[--f->heap.count];
    size_t place = 0;
    for (size_t child = 1; child < f->heap.count; place = child, child = 2 * child + 1) {
        child += child + 1 < f->heap.count && heap[child + 1] > heap[child];
        if (heap[child] <= last)
            break;
        heap[place] = heap[child];
    }
    heap[place] = last;
}

/* An op with the wire's own axis cannot be in the cone for this qubit's sake. If it is for another's, that
 * one leads to it. */
static uint32_t next_op(const wire *w, trail back)
{
    return w->axis != KJ_ROLE_TARGET && w->axis == back.axis ? back.turn : back.op;
}

/* Paulis that differ on an even number of qubits commute as well. */
static bool commutes(const kj_finder *f, const kj_op *op)
{
    bool even = true;
    for (uint32_t i = 0; i < op->operand_count; i++) {
        kj_operand operand = kj_operands(f->ir, op)[i];
        const wire *w = &f->wires[kj_qubit_of(operand)];
        if (!w->inside || (w->axis != KJ_ROLE_TARGET && w->axis == kj_axis_of(operand)))
            continue;
        if (!w->pristine || !kj_is_pauli(operand))
            return false;
        even = !even;
    }
    return even;
}

bool kj_find_cone(kj_finder *f, const kj_operand *operands, uint32_t count, kj_cone_limits *limits,
                  kj_regions *regions)
{
    restart(f);
    bool ok = true;
    for (uint32_t i = 0; ok && i < count; i++) {
        enter(f, kj_qubit_of(operands[i]), kj_axis_of(operands[i]), !kj_is_control(operands[i]));
        const wire *w = &f->wires[kj_qubit_of(operands[i])];
        ok = push(f, next_op(w, w->last));
    }
    while (ok && f->heap.count) {
        uint32_t index = *f->heap.items - 1;
        while (f->heap.count && *f->heap.items == index + 1)
            pop(f);
        const kj_op *op = &f->ir->ops.items[index];
        limits->budget -= SEARCH_COST;
        const wire *piece = commutes(f, op) ? NULL : include(f, index);
        limits->exceeded = piece && (piece->width > limits->width ||
                                     kj_region_cost(piece->width, piece->ops) > limits->budget);
        if (limits->exceeded)
            return true;
        for (uint32_t i = 0; ok && i < op->operand_count; i++) {
            const wire *w = &f->wires[kj_qubit_of(kj_operands(f->ir, op)[i])];
            ok = !w->inside || push(f, next_op(w, f->previous[op->first_word + i]));
        }
    }
    return ok && collect(f, regions);
}
