/* Writes a diagonal op between two equal cx gates as one rotation, which commutes with far more than they do.
 *
 * Assumes:    no GATE, BLOCK or measurement.
 * Guarantees: the same unitary. A removed op is left as a global phase.
 *
 * The optimiser does this and more, but on masks of qubits, and so only for circuits that can be run whole.
 */
#include <string.h>

#include "ir/angles.h"
#include "passes/optimize/each.h"

/* No light cone that can be run holds a wider rotation. */
enum { MAX_OPERANDS = 64 };

/* Ops are numbered from 1, so that 0 is none. */
typedef struct ladders {
    kj_ir *ir;
    uint32_t *last;              /* on each qubit */
    KJ_ARRAY(uint32_t) previous; /* by the word of an operand: the op before it on that qubit */
    kj_angle zero;
} ladders;

static kj_op *op_at(const ladders *l, uint32_t number)
{
    return &l->ir->ops.items[number - 1];
}

/* The word in which the op has exactly this operand, or 0 with `found` cleared. */
static uint32_t find_word(const ladders *l, uint32_t number, kj_operand operand, bool *found)
{
    for (uint32_t i = 0; number && i < op_at(l, number)->operand_count; i++)
        if (kj_operands(l->ir, op_at(l, number))[i] == operand)
            return op_at(l, number)->first_word + i;
    *found = false;
    return 0;
}

static void make_phase(const ladders *l, uint32_t number, kj_angle angle)
{
    kj_op *op = op_at(l, number);
    *op = (kj_op){KJ_OP_PHASE, 0, 0, op->first_word};
    *kj_arguments(l->ir, op) = angle;
}

/* Moves the op to the end of the words, as a rotation with Z on `qubit` too. */
static bool widen(ladders *l, kj_op *op, uint32_t qubit, uint32_t before)
{
    kj_ir *ir = l->ir;
    uint32_t count = op->operand_count, first = (uint32_t)ir->words.count;
    if (ir->words.count + count + 2 >= UINT32_MAX || !KJ_RESERVE(ir->words, count + 3) ||
        !KJ_RESERVE(l->previous, count + 2))
        return false;
    uint32_t *words = ir->words.items + first, *previous = l->previous.items + first;
    memcpy(words + 1, kj_operands(ir, op), (count + 1) * sizeof *words);
    memcpy(previous + 1, l->previous.items + op->first_word, count * sizeof *previous);
    *words = kj_make_operand(qubit, KJ_ROLE_Z);
    *previous = before;
    if (op->kind == KJ_OP_PHASE)
        words[1] = kj_make_operand(kj_qubit_of(words[1]), KJ_ROLE_Z);
    *op = (kj_op){KJ_OP_ROTATION, 0, count + 1, first};
    l->previous.count = ir->words.count += count + 2;
    return true;
}

static bool close_ladder(ladders *l, uint32_t closing)
{
    const kj_operand *operands = kj_operands(l->ir, op_at(l, closing));
    kj_operand control = operands[!kj_is_control(*operands)], flip = operands[kj_is_control(*operands)];
    uint32_t c = kj_qubit_of(control), t = kj_qubit_of(flip), opening = l->last[c], middle = l->last[t];
    bool found = opening && kj_role_of(control) == KJ_ROLE_IF_ONE && op_at(l, opening)->kind == KJ_OP_FLIP &&
                 op_at(l, opening)->operand_count == 2;
    uint32_t before_c = l->previous.items[find_word(l, opening, control, &found)];
    uint32_t before_t = l->previous.items[find_word(l, opening, flip, &found)];
    if (!found)
        return true;
    kj_angle phase = l->zero;
    if (middle == opening) {
        l->last[c] = before_c;
        l->last[t] = before_t;
    } else {
        kj_op *op = op_at(l, middle);
        bool is_phase = op->kind == KJ_OP_PHASE && op->operand_count == 1;
        found = is_phase || (op->kind == KJ_OP_ROTATION && op->operand_count < MAX_OPERANDS);
        uint32_t word =
            find_word(l, middle, kj_make_operand(t, is_phase ? KJ_ROLE_IF_ONE : KJ_ROLE_Z), &found);
        if (!found || l->previous.items[word] != opening)
            return true;
        l->previous.items[word] = before_t;
        l->last[c] = middle;
        phase = is_phase ? kj_angle_halved(l->ir, *kj_arguments(l->ir, op)) : phase;
        if (phase == KJ_NO_ANGLE || !widen(l, op, c, before_c))
            return false;
    }
    make_phase(l, opening, phase);
    make_phase(l, closing, l->zero);
    return true;
}

bool kj_close_ladders(kj_ir *ir)
{
    ladders l = {.ir = ir, .last = kj_allocate(ir->qubits, sizeof *l.last), .zero = kj_angle_eighths(ir, 0)};
    l.previous.items = kj_allocate(ir->words.count + 1, sizeof *l.previous.items);
    l.previous.count = l.previous.capacity = ir->words.count;
    bool ok = l.last && l.previous.items && l.zero != KJ_NO_ANGLE;
    for (uint32_t number = 1; ok && number <= ir->ops.count; number++) {
        const kj_op *op = op_at(&l, number);
        if (op->kind == KJ_OP_FLIP && op->operand_count == 2)
            ok = close_ladder(&l, number);
        for (uint32_t i = 0; i < op->operand_count; i++) {
            uint32_t *last = &l.last[kj_qubit_of(kj_operands(ir, op)[i])];
            l.previous.items[op->first_word + i] = *last;
            *last = number;
        }
    }
    kj_free(l.last);
    kj_free(l.previous.items);
    return ok;
}
