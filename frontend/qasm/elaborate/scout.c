/* Finds out whether a long loop ends within the reader's limits, without unrolling it.
 *
 * The rest of the loop is written once, as a loop of the IR. Only its classical ops are run, at a few
 * nanoseconds each, and its gates are counted. Then the reader is put back as it was.
 *
 *     int i = 0; while (i != 5) { i += 2; h q; }      is refused, once 2^25 gates have been counted
 *
 * The scout gives up, and leaves it to the unrolling, at whatever it cannot know: a measurement, an input or
 * an extern. */
#include "frontend/qasm/reader.h"

typedef struct instruction {
    uint16_t kind, variant;
    uint32_t result, a, b; /* a jump goes to `a`. A run of gates is one instruction, whose `a` counts them */
} instruction;

typedef struct scout {
    KJ_ARRAY(instruction) code;
    KJ_ARRAY(uint32_t) open; /* the instruction that began each structure, or its ELSE */
    kj_word *variables;
    bool *is_set;
} scout;

/* Aims the jumps that wait for the end of the innermost structure. A BREAK's `b` is the depth that it leaves
 * to. */
static bool close_structure(scout *s)
{
    uint32_t first = s->open.items[--s->open.count];
    bool repeats = s->code.items[first].variant == KJ_CONTROL_LOOP;
    if (!KJ_PUSH(s->code, (instruction){KJ_OP_CONTROL, repeats ? KJ_CONTROL_END : KJ_CONTROL_SCOPE, 0, first,
                                        (uint32_t)s->open.count}))
        return false;
    uint32_t end = (uint32_t)s->code.count;
    s->code.items[first].a = end;
    for (instruction *i = s->code.items; i < s->code.items + end; i++)
        if (i->kind == KJ_OP_CONTROL && i->variant == KJ_CONTROL_BREAK && !i->a && i->b == s->open.count)
            i->a = end;
    return true;
}

static bool add_control(scout *s, kj_control control, uint32_t argument)
{
    uint32_t here = (uint32_t)s->code.count;
    if (control == KJ_CONTROL_END)
        return s->open.count && close_structure(s);
    if (control == KJ_CONTROL_STOP || control == KJ_CONTROL_CLASH ||
        (control == KJ_CONTROL_IF && !s->is_set[argument]) ||
        (control == KJ_CONTROL_BREAK && argument > s->open.count) ||
        (control == KJ_CONTROL_ELSE && !s->open.count))
        return false;
    if (control == KJ_CONTROL_ELSE)
        s->code.items[s->open.items[--s->open.count]].a = here + 1;
    uint32_t b = control == KJ_CONTROL_BREAK ? (uint32_t)s->open.count - argument : argument;
    return KJ_PUSH(s->code, (instruction){KJ_OP_CONTROL, control, 0, 0, b}) &&
           (control == KJ_CONTROL_BREAK || KJ_PUSH(s->open, here));
}

static bool add_op(scout *s, const kj_op *op, const uint32_t *arguments)
{
    instruction *last = s->code.count ? &s->code.items[s->code.count - 1] : NULL;
    if (op->kind == KJ_OP_CONTROL)
        return add_control(s, op->variant, *arguments);
    if (op->kind == KJ_OP_OBSERVE ||
        (op->kind == KJ_OP_COMPUTE && op->variant > KJ_COMPUTE_CONSTANT && op->variant < KJ_COMPUTE_COPY))
        return false;
    if (op->kind != KJ_OP_COMPUTE)
        return last && last->kind == KJ_OP_GATE ? ++last->a
                                                : KJ_PUSH(s->code, (instruction){KJ_OP_GATE, .a = 1});
    for (unsigned i = 0; i < kj_computation_arity(op->variant); i++)
        if (!s->is_set[arguments[1 + i]])
            return false;
    s->is_set[arguments[0]] = true;
    return KJ_PUSH(s->code,
                   (instruction){KJ_OP_COMPUTE, op->variant, arguments[0], arguments[1], arguments[2]});
}

/* Whether the code makes more than `gates`, or repeats its outermost loop more than `turns` times. */
static bool overruns(const scout *s, int64_t gates, int64_t turns)
{
    kj_word *v = s->variables;
    int64_t inner_turns = turns;
    for (size_t next = 0; next < s->code.count;) {
        const instruction i = s->code.items[next++];
        if (i.kind == KJ_OP_GATE) {
            if ((gates -= i.a) < 0)
                return true;
        } else if (i.kind == KJ_OP_COMPUTE) {
            if (i.variant == KJ_COMPUTE_CONSTANT)
                v[i.result].bits = i.a | (uint64_t)i.b << 32;
            else if (kj_compute(i.variant, v[i.a], v[i.b], &v[i.result], NULL) != KJ_OK)
                return false;
        } else if (i.variant == KJ_CONTROL_END) {
            next = i.a + 1;
            if (i.b > 1 ? --inner_turns < 0 : --turns < 0)
                return turns < 0;
            if (!(turns % QASM_POLLED_STEPS) && !kj_may_go_on())
                return false;
        } else if (i.variant == KJ_CONTROL_IF
                       ? !v[i.b].bits
                       : i.variant == KJ_CONTROL_ELSE || i.variant == KJ_CONTROL_BREAK) {
            next = i.a;
        }
    }
    return false;
}

static bool never_fits(const qasm_reader *reader, const kj_ir *before, int64_t turns)
{
    const kj_ir *ir = reader->ir;
    scout s = {.variables = kj_allocate(ir->variables + 1, sizeof *s.variables),
               .is_set = kj_allocate(ir->variables + 1, 1)};
    bool known = s.variables && s.is_set;
    for (size_t i = before->ops.count; known && i < ir->ops.count; i++)
        known = add_op(&s, &ir->ops.items[i], kj_arguments(ir, &ir->ops.items[i]));
    known = known && !s.open.count && overruns(&s, KJ_MAX_OPS - (int64_t)before->ops.count, turns);
    void *const owned[] = {s.code.items, s.open.items, s.variables, s.is_set};
    for (size_t i = 0; i < KJ_LENGTH(owned); i++)
        kj_free(owned[i]);
    return known;
}

/* Elaborates on a copy of the reader, which shares only its names and its arenas. */
kj_status qasm_scout(qasm_reader *reader, const qasm_loop *loop, int64_t steps_in_turn)
{
    if (loop->node->holds & HOLDS_JUMP || reader->gate_calls || reader->assumptions)
        return KJ_OK;
    kj_error *ignored = NULL;
    kj_text warnings = {0};
    kj_ir before = *reader->ir;
    qasm_reader copy = *reader;
    copy.error = &ignored;
    copy.warnings = &warnings;
    copy.frame = NULL;
    copy.unsettled++;
    memset(&copy.cells, 0, sizeof copy.cells);
    memset(&copy.warned, 0, sizeof copy.warned);
    memset(&copy.free_variables, 0, sizeof copy.free_variables);
    memset(&copy.temporaries, 0, sizeof copy.temporaries);
    bool overrun = KJ_APPEND(copy.cells, reader->cells.items, reader->cells.count) &&
                   KJ_RESERVE(copy.free_variables, before.variables + 1) && qasm_roll(&copy, loop) == KJ_OK &&
                   never_fits(&copy, &before, reader->steps_left / steps_in_turn);

    for (; copy.newest != reader->newest; copy.newest = copy.newest->older)
        copy.newest->symbol->binding = copy.newest->shadowed;
    kj_arena_rewind(&copy.scratch, reader->scratch.top);
    reader->scratch = copy.scratch;
    reader->operands.items = copy.operands.items;
    reader->operands.capacity = copy.operands.capacity;
    reader->taken = copy.taken;
    reader->unsettled = copy.unsettled + 1;
    kj_ir *ir = reader->ir;
    ir->ops.count = before.ops.count;
    ir->words.count = before.words.count;
    ir->nodes.count = before.nodes.count;
    ir->numbers.count = before.numbers.count;
    ir->qubits = before.qubits;
    ir->variables = before.variables;
    ir->zero_bits = before.zero_bits;
    void *const owned[] = {copy.cells.items, copy.warned.items, copy.free_variables.items,
                           copy.temporaries.items};
    for (size_t i = 0; i < KJ_LENGTH(owned); i++)
        kj_free(owned[i]);
    kj_text_release(&warnings);
    kj_error_free(ignored);
    if (!overrun)
        return KJ_OK;
    return qasm_refuse(reader, loop->node->at,
                       "this loop passes the limit of %d operations or of %d steps; does a loop never end?",
                       KJ_MAX_OPS, QASM_MAX_STEPS);
}
