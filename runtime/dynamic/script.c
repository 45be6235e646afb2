#include "runtime/dynamic/script.h"

#include <string.h>

#include "ir/angles.h"
#include "ir/classical.h"
#include "ir/structure.h"
#include "passes/pipeline.h"
#include "support/bits.h"

#define NO_STEP UINT32_MAX

typedef struct structure {
    kj_control kind;
    uint32_t start; /* its first step: for an IF, the UNLESS that still needs a target */
    uint32_t exits; /* the jumps to its end, linked by their targets */
} structure;

typedef struct writer {
    kj_script *script;
    const kj_ir *ir;
    bool *moved, *reads_variables; /* by op; by node */
    bool *qubit_used, *bit_used;
    KJ_ARRAY(structure) open;
    bool in_stretch;
} writer;

static bool op_reads_variables(const writer *w, const kj_op *op)
{
    for (uint32_t i = 0; i < kj_angle_count(op); i++)
        if (w->reads_variables[kj_arguments(w->ir, op)[i]])
            return true;
    return false;
}

static int nesting_change(const kj_op *op)
{
    return op->kind != KJ_OP_CONTROL         ? 0
           : op->variant <= KJ_CONTROL_SCOPE ? 1
                                             : -(op->variant == KJ_CONTROL_END);
}

static bool stops(const kj_op *op)
{
    return op->kind == KJ_OP_CONTROL && op->variant == KJ_CONTROL_STOP;
}

static void use_qubits(writer *w, const kj_op *op)
{
    for (uint32_t i = 0; i < op->operand_count; i++)
        w->qubit_used[kj_qubit_of(kj_operands(w->ir, op)[i])] = true;
}

static bool move_terminals(writer *w)
{
    const kj_ir *ir = w->ir;
    int64_t depth = 0;
    bool variables_used = false;
    for (size_t i = ir->ops.count; i-- && !stops(&ir->ops.items[i]);) {
        const kj_op *op = &ir->ops.items[i];
        const uint32_t *arguments = kj_arguments(ir, op);
        depth -= nesting_change(op);
        if (op->kind == KJ_OP_MEASURE || op->kind == KJ_OP_OBSERVE) {
            uint32_t qubit = kj_qubit_of(*kj_operands(ir, op));
            bool has_bit = op->kind == KJ_OP_MEASURE;
            w->moved[i] =
                !depth && !w->qubit_used[qubit] && !(has_bit ? w->bit_used[*arguments] : variables_used);
            if (has_bit && w->moved[i] && !KJ_PUSH(w->script->terminals, (kj_terminal){qubit, *arguments}))
                return false;
            if (has_bit && !w->moved[i])
                w->bit_used[*arguments] = true;
        }
        if (!w->moved[i])
            use_qubits(w, op);
        variables_used |= op->kind >= KJ_OP_COMPUTE || op_reads_variables(w, op);
        if (kj_computes(op, KJ_COMPUTE_LOAD) || kj_computes(op, KJ_COMPUTE_STORE))
            for (uint32_t k = 0; k < arguments[2]; k++)
                w->bit_used[arguments[1] + k] = true;
    }
    return true;
}

static bool add_step(writer *w, kj_step_kind kind, size_t which, uint32_t target)
{
    w->in_stretch = kind == KJ_STEP_STRETCH;
    return KJ_PUSH(w->script->steps, (kj_step){kind, (uint32_t)which, target});
}

static bool move_leading_resets(writer *w)
{
    const kj_ir *ir = w->ir;
    int64_t depth = 0;
    for (uint32_t qubit = 0; qubit < ir->qubits; qubit++)
        w->qubit_used[qubit] = false;
    for (size_t i = 0; i < ir->ops.count && !stops(&ir->ops.items[i]); i++) {
        const kj_op *op = &ir->ops.items[i];
        depth += nesting_change(op);
        if (op->kind != KJ_OP_RESET || depth || w->qubit_used[kj_qubit_of(*kj_operands(ir, op))]) {
            use_qubits(w, op);
            continue;
        }
        w->moved[i] = add_step(w, KJ_STEP_COLLAPSE, i, 0);
        if (!w->moved[i])
            return false;
    }
    w->script->leading_resets = (uint32_t)w->script->steps.count;
    return true;
}

static bool add_gate(writer *w, size_t index)
{
    kj_script *script = w->script;
    const kj_op *op = &w->ir->ops.items[index];
    if (!w->in_stretch && !(add_step(w, KJ_STEP_STRETCH, script->stretches.count, 0) &&
                            KJ_PUSH(script->stretches, (kj_stretch){.first_op = (uint32_t)index})))
        return false;
    kj_stretch *stretch = &script->stretches.items[script->stretches.count - 1];
    stretch->end_op = (uint32_t)index + 1;
    stretch->reads_variables |= op_reads_variables(w, op);
    for (uint32_t i = 0; i < op->operand_count; i++)
        stretch->qubits |= kj_bit(kj_qubit_of(kj_operands(w->ir, op)[i]));
    return true;
}

static bool add_exit(writer *w, structure *left)
{
    uint32_t earlier = left->exits;
    left->exits = (uint32_t)w->script->steps.count;
    return add_step(w, KJ_STEP_JUMP, 0, earlier);
}

static bool close_structure(writer *w, structure closed)
{
    if (closed.kind == KJ_CONTROL_LOOP && !add_step(w, KJ_STEP_JUMP, 0, closed.start))
        return false;
    kj_step *steps = w->script->steps.items;
    uint32_t end = (uint32_t)w->script->steps.count;
    if (closed.kind == KJ_CONTROL_IF)
        steps[closed.start].target = end;
    for (uint32_t exit = closed.exits, next; exit != NO_STEP; exit = next) {
        next = steps[exit].target;
        steps[exit].target = end;
    }
    return true;
}

static bool add_control(writer *w, kj_control control, uint32_t argument)
{
    uint32_t here = (uint32_t)w->script->steps.count;
    w->in_stretch = false;
    if (control <= KJ_CONTROL_SCOPE)
        return KJ_PUSH(w->open, (structure){control, here, NO_STEP}) &&
               (control != KJ_CONTROL_IF || add_step(w, KJ_STEP_UNLESS, argument, 0));
    if (control > KJ_CONTROL_BREAK || !w->open.count)
        return add_step(w, control == KJ_CONTROL_STOP ? KJ_STEP_STOP : KJ_STEP_CLASH, 0, 0);
    if (control == KJ_CONTROL_BREAK)
        return add_exit(w, &w->open.items[w->open.count - argument]);
    if (control == KJ_CONTROL_END)
        return close_structure(w, w->open.items[--w->open.count]);
    structure *inner = &w->open.items[w->open.count - 1];
    inner->kind = KJ_CONTROL_ELSE;
    w->script->steps.items[inner->start].target = here + 1;
    return add_exit(w, inner);
}

static bool write_steps(writer *w)
{
    const kj_ir *ir = w->ir;
    kj_mark_variable_readers(ir, w->reads_variables);
    bool ok = kj_run_passes(&w->script->ordered, KJ_PHASE_PREPARE, &w->script->context->options.settings,
                            KJ_GIVEN, KJ_SWITCH_COUNT, NULL) == KJ_OK &&
              move_terminals(w) && move_leading_resets(w);
    for (size_t i = 0; ok && i < ir->ops.count; i++) {
        const kj_op *op = &ir->ops.items[i];
        if (kj_is_unitary(op))
            ok = add_gate(w, i);
        else if (op->kind == KJ_OP_CONTROL)
            ok = add_control(w, op->variant, *kj_arguments(ir, op));
        else if (!w->moved[i])
            ok = add_step(w, op->kind == KJ_OP_COMPUTE ? KJ_STEP_COMPUTE : KJ_STEP_COLLAPSE, i, 0);
    }
    return ok;
}

bool kj_script_write(kj_script *script)
{
    kj_ir *ir = &script->ordered;
    *ir = *script->ir;
    memset(&ir->ops, 0, sizeof ir->ops);
    if (!KJ_APPEND(ir->ops, script->ir->ops.items, script->ir->ops.count))
        return false;
    script->ir = ir;
    writer w = {.script = script, .ir = ir};
    w.moved = kj_allocate(ir->ops.count + ir->nodes.count + ir->qubits + ir->bits, sizeof(bool));
    if (!w.moved)
        return false;
    w.reads_variables = w.moved + ir->ops.count;
    w.qubit_used = w.reads_variables + ir->nodes.count;
    w.bit_used = w.qubit_used + ir->qubits;
    bool ok = write_steps(&w);
    kj_free(w.moved);
    kj_free(w.open.items);
    return ok;
}

void kj_script_release(kj_script *script)
{
    for (size_t i = 0; i < 2 * script->stretches.count; i++)
        kj_routine_free(script->stretches.items[i / 2].routines[i % 2]);
    kj_free(script->ordered.ops.items);
    kj_free(script->steps.items);
    kj_free(script->stretches.items);
    kj_free(script->terminals.items);
}

kj_status kj_script_routine(kj_script *script, uint32_t stretch, bool given, kj_routine **routine,
                            kj_error **error)
{
    kj_stretch *wanted = &script->stretches.items[stretch];
    *routine = wanted->routines[given];
    if (*routine)
        return KJ_OK;
    kj_ir ir = {0};
    if (!kj_ir_canonical(script->ir, wanted->first_op, wanted->end_op - wanted->first_op, &ir)) {
        kj_ir_release(&ir);
        return kj_out_of_memory(error);
    }
    size_t kept = 0;
    for (size_t i = 0; i < ir.ops.count; i++)
        if (kj_is_unitary(&ir.ops.items[i]))
            ir.ops.items[kept++] = ir.ops.items[i];
    ir.ops.count = kept;
    for (size_t i = 0; i < ir.nodes.count; i++)
        if (ir.nodes.items[i].kind == KJ_NODE_VARIABLE)
            ir.nodes.items[i] = (kj_node){KJ_NODE_PARAMETER, ir.elements + ir.nodes.items[i].left, 0};
    ir.elements += wanted->reads_variables ? ir.variables : 0;
    ir.variables = ir.bits = 0;
    KJ_TRY(kj_routine_create(script->context, &ir, KJ_KEEP | (given ? KJ_GIVEN : 0), routine, error));
    *routine = kj_routine_publish(&wanted->routines[given], *routine);
    return KJ_OK;
}
