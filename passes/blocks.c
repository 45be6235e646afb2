/* Structured control becomes jumps, and each unbroken run of gates a basic block.
 *
 *     h q0                     0  block 0         h q0
 *     measure q0 -> c0         1  measure q0 -> c0
 *     v0 = load c0             2  v0 = load c0
 *     if v0 { x q1 }           3  unless v0, jump to 5
 *     measure q1 -> c1         4  block 1         x q1
 *
 * The last measurement is terminal. Those are left out, so they neither end a block nor fork a run. */
#include "passes/blocks.h"

#include "ir/angles.h"
#include "ir/classical.h"
#include "ir/structure.h"

#define NO_JUMP UINT32_MAX

typedef struct unpatched {
    kj_control kind;
    uint32_t start; /* its first instruction: for an IF, the UNLESS that still needs a target */
    uint32_t exits; /* the jumps to its end, linked by their targets */
} unpatched;

typedef struct block_finder {
    const kj_ir *ir;
    kj_control_flow *flow;
    bool *terminal, *reads_variables; /* by op; by node */
    kj_angle *scratch;
    KJ_ARRAY(unpatched) open;
} block_finder;

static bool reads_variables(const block_finder *f, const kj_op *op)
{
    for (uint32_t i = 0; i < kj_angle_count(op); i++)
        if (f->reads_variables[kj_arguments(f->ir, op)[i]])
            return true;
    return false;
}

static bool opens(const kj_op *op)
{
    return op->kind == KJ_OP_CONTROL && kj_opens_structure(op->variant);
}

/* A liveness analysis, from the end. A measurement outside every structure is terminal if neither its qubit
 * nor its result is live. */
static bool find_terminals(const block_finder *f, bool *live_qubits, bool *live_bits)
{
    const kj_ir *ir = f->ir;
    size_t depth = 0;
    bool live_variables = false;
    for (size_t i = ir->ops.count; i-- && !kj_controls(&ir->ops.items[i], KJ_CONTROL_STOP);) {
        const kj_op *op = &ir->ops.items[i];
        const uint32_t *arguments = kj_arguments(ir, op);
        depth = depth + kj_controls(op, KJ_CONTROL_END) - opens(op);
        if (op->kind == KJ_OP_MEASURE || op->kind == KJ_OP_OBSERVE) {
            uint32_t qubit = kj_qubit_of(*kj_operands(ir, op));
            bool has_bit = op->kind == KJ_OP_MEASURE;
            f->terminal[i] =
                !depth && !live_qubits[qubit] && !(has_bit ? live_bits[*arguments] : live_variables);
            if (has_bit && f->terminal[i] && !KJ_PUSH(f->flow->terminals, (kj_terminal){qubit, *arguments}))
                return false;
            if (has_bit && !f->terminal[i])
                live_bits[*arguments] = true;
        }
        for (uint32_t k = 0; !f->terminal[i] && k < op->operand_count; k++)
            live_qubits[kj_qubit_of(kj_operands(ir, op)[k])] = true;
        live_variables |= !kj_is_quantum(op) || reads_variables(f, op);
        if (kj_computes(op, KJ_COMPUTE_LOAD) || kj_computes(op, KJ_COMPUTE_STORE))
            for (uint32_t k = 0; k < arguments[2]; k++)
                live_bits[arguments[1] + k] = true;
    }
    return true;
}

static bool emit(const block_finder *f, kj_opcode opcode, uint32_t variant, uint32_t a, uint32_t b,
                 uint32_t c)
{
    return KJ_PUSH(f->flow->instructions, (kj_instruction){(uint16_t)opcode, (uint16_t)variant, a, b, c});
}

/* Takes the block that starts at the op `*next`, and moves that past it. */
static bool add_block(const block_finder *f, size_t *next)
{
    const kj_ir *ir = f->ir;
    kj_control_flow *flow = f->flow;
    size_t first = *next;
    bool reads = false;
    for (; *next < ir->ops.count && (kj_is_unitary(&ir->ops.items[*next]) || f->terminal[*next]); ++*next)
        reads |= reads_variables(f, &ir->ops.items[*next]);
    for (size_t i = 0; !flow->blocks.count && i < f->open.count; i++)
        flow->first_block_repeats |= f->open.items[i].kind == KJ_CONTROL_LOOP;
    if (!emit(f, KJ_RUN_BLOCK, reads, (uint32_t)flow->blocks.count, 0, 0) ||
        !KJ_PUSH(flow->blocks, (kj_ir){0}))
        return false;
    kj_ir *block = &flow->blocks.items[flow->blocks.count - 1];
    bool ok = kj_ir_extract(ir, first, *next - first, true, f->scratch, block);
    for (size_t i = 0; i < block->nodes.count; i++)
        if (block->nodes.items[i].kind == KJ_NODE_VARIABLE)
            block->nodes.items[i] =
                (kj_node){KJ_NODE_PARAMETER, ir->elements + block->nodes.items[i].left, 0};
    block->elements += reads ? ir->variables : 0;
    return ok;
}

static bool add_exit(const block_finder *f, unpatched *left)
{
    uint32_t earlier = left->exits;
    left->exits = (uint32_t)f->flow->instructions.count;
    return emit(f, KJ_JUMP, 0, earlier, 0, 0);
}

/* Backpatches the structure's jumps. */
static bool close_structure(const block_finder *f, unpatched closed)
{
    if (closed.kind == KJ_CONTROL_LOOP && !emit(f, KJ_JUMP, 0, closed.start, 0, 0))
        return false;
    kj_instruction *instructions = f->flow->instructions.items;
    uint32_t end = (uint32_t)f->flow->instructions.count;
    if (closed.kind == KJ_CONTROL_IF)
        instructions[closed.start].a = end;
    for (uint32_t exit = closed.exits, next; exit != NO_JUMP; exit = next) {
        next = instructions[exit].a;
        instructions[exit].a = end;
    }
    return true;
}

static bool add_control(block_finder *f, const kj_op *op)
{
    uint32_t here = (uint32_t)f->flow->instructions.count, argument = *kj_arguments(f->ir, op);
    if (opens(op))
        return KJ_PUSH(f->open, (unpatched){op->variant, here, NO_JUMP}) &&
               (op->variant != KJ_CONTROL_IF || emit(f, KJ_UNLESS, 0, 0, argument, 0));
    if (op->variant == KJ_CONTROL_STOP || op->variant == KJ_CONTROL_CLASH || !f->open.count)
        return emit(f, op->variant == KJ_CONTROL_STOP ? KJ_STOP : KJ_CLASH, 0, 0, 0, 0);
    if (op->variant == KJ_CONTROL_BREAK)
        return add_exit(f, &f->open.items[f->open.count - argument]);
    if (op->variant == KJ_CONTROL_END)
        return close_structure(f, f->open.items[--f->open.count]);
    unpatched *inner = &f->open.items[f->open.count - 1];
    inner->kind = KJ_CONTROL_ELSE;
    f->flow->instructions.items[inner->start].a = here + 1;
    return add_exit(f, inner);
}

static bool add_instruction(block_finder *f, const kj_op *op)
{
    const uint32_t *arguments = kj_arguments(f->ir, op);
    uint32_t qubit = op->operand_count ? kj_qubit_of(*kj_operands(f->ir, op)) : 0;
    switch (op->kind) {
    case KJ_OP_MEASURE: return emit(f, KJ_MEASURE, 0, qubit, *arguments, 0);
    case KJ_OP_OBSERVE: return emit(f, KJ_OBSERVE, 0, qubit, *arguments, 0);
    case KJ_OP_RESET: return emit(f, KJ_RESET, 0, qubit, 0, 0);
    case KJ_OP_COMPUTE: return emit(f, KJ_COMPUTE, op->variant, arguments[0], arguments[1], arguments[2]);
    default: return add_control(f, op);
    }
}

bool kj_find_blocks(const kj_ir *ir, kj_control_flow *flow)
{
    bool *flags = kj_allocate(ir->ops.count + ir->nodes.count + ir->qubits + ir->bits, sizeof *flags);
    if (!flags)
        return false;
    block_finder f = {.ir = ir,
                      .flow = flow,
                      .terminal = flags,
                      .reads_variables = flags + ir->ops.count,
                      .scratch = kj_allocate(ir->nodes.count, sizeof *f.scratch)};
    bool *live_qubits = f.reads_variables + ir->nodes.count;
    kj_mark_variable_readers(ir, f.reads_variables);
    bool ok = f.scratch && find_terminals(&f, live_qubits, live_qubits + ir->qubits);
    for (size_t i = 0; ok && i < ir->ops.count;) {
        if (f.terminal[i])
            i++;
        else if (kj_is_unitary(&ir->ops.items[i]))
            ok = add_block(&f, &i);
        else
            ok = add_instruction(&f, &ir->ops.items[i++]);
    }
    kj_free(flags);
    kj_free(f.scratch);
    kj_free(f.open.items);
    return ok;
}

void kj_control_flow_release(kj_control_flow *flow)
{
    for (size_t i = 0; i < flow->blocks.count; i++)
        kj_ir_release(&flow->blocks.items[i]);
    kj_free(flow->blocks.items);
    kj_free(flow->instructions.items);
    kj_free(flow->terminals.items);
}
