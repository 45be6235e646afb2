#include "ir/dynamic.h"

#include "ir/angles.h"
#include "ir/classical.h"
#include "ir/verify.h"

static kj_status check_ops(const kj_ir *ir, bool allows_noise, const char *lead, kj_error **error)
{
    bool *measured = NULL; /* until the first measurement */
    kj_status status = KJ_OK;
    for (size_t i = 0; status == KJ_OK && i < ir->ops.count; i++) {
        const kj_op *op = &ir->ops.items[i];
        const kj_operand *operands = kj_operands(ir, op);
        if (kj_is_noise(op) && !allows_noise) {
            status = kj_fail(error, KJ_INVALID, "%s the channel '%s' on qubit %u", lead, kj_op_name(op),
                             kj_qubit_of(*operands));
        } else if (kj_is_straight(op)) {
            for (uint32_t j = 0; measured && status == KJ_OK && j < op->operand_count; j++)
                if (measured[kj_qubit_of(operands[j])])
                    status = kj_fail(error, KJ_INVALID, "%s the mid-circuit measurement of qubit %u", lead,
                                     kj_qubit_of(operands[j]));
        } else if (op->kind == KJ_OP_MEASURE) {
            measured = measured ? measured : kj_allocate(ir->qubits, sizeof *measured);
            if (!measured)
                return kj_out_of_memory(error);
            measured[kj_qubit_of(*operands)] = true;
        } else if (op->kind == KJ_OP_RESET || op->kind == KJ_OP_POSTSELECT) {
            status = kj_fail(error, KJ_INVALID, "%s the %s of qubit %u", lead,
                             op->kind == KJ_OP_RESET ? "reset" : "postselection", kj_qubit_of(*operands));
        } else {
            status = kj_fail(error, KJ_INVALID, "%s a mid-circuit measurement or classical control ('%s')",
                             lead, kj_op_name(op));
        }
    }
    kj_free(measured);
    return status;
}

kj_status kj_check_static(const kj_ir *ir, const char *lead, kj_error **error)
{
    return check_ops(ir, false, lead, error);
}

kj_status kj_check_straight(const kj_ir *ir, const char *lead, kj_error **error)
{
    return check_ops(ir, true, lead, error);
}

bool kj_postselects(const kj_ir *ir)
{
    for (size_t i = 0; i < ir->ops.count; i++)
        if (ir->ops.items[i].kind == KJ_OP_POSTSELECT)
            return true;
    return false;
}

/* A liveness analysis, from the end. A measurement outside every structure is terminal if neither its qubit
 * nor its result is live. */
bool kj_mark_terminals(const kj_ir *ir, bool *terminal)
{
    bool *reads_variables = kj_allocate(ir->nodes.count + ir->qubits + ir->bits, sizeof *reads_variables);
    if (!reads_variables)
        return false;
    bool *live_qubits = reads_variables + ir->nodes.count, *live_bits = live_qubits + ir->qubits;
    bool live_variables = false;
    kj_mark_variable_readers(ir, reads_variables);
    for (size_t i = ir->ops.count, depth = 0; i-- && !kj_controls(&ir->ops.items[i], KJ_CONTROL_STOP);) {
        const kj_op *op = &ir->ops.items[i];
        const uint32_t *arguments = kj_arguments(ir, op);
        depth += kj_controls(op, KJ_CONTROL_END);
        depth -= op->kind == KJ_OP_CONTROL && kj_opens_structure(op->variant);
        if (op->kind == KJ_OP_MEASURE || op->kind == KJ_OP_OBSERVE)
            terminal[i] = !depth && !live_qubits[kj_qubit_of(*kj_operands(ir, op))] &&
                          !(op->kind == KJ_OP_MEASURE ? live_bits[*arguments] : live_variables);
        if (op->kind == KJ_OP_MISREAD)
            terminal[i] = terminal[i + 1];
        if (terminal[i])
            continue;
        if (op->kind == KJ_OP_MEASURE)
            live_bits[*arguments] = true;
        for (uint32_t k = 0; k < op->operand_count; k++)
            live_qubits[kj_qubit_of(kj_operands(ir, op)[k])] = true;
        for (uint32_t k = 0; k < kj_angle_count(op); k++)
            live_variables |= reads_variables[arguments[k]];
        live_variables |= !kj_is_quantum(op);
        if (kj_computes(op, KJ_COMPUTE_LOAD) || kj_computes(op, KJ_COMPUTE_STORE))
            for (uint32_t k = 0; k < arguments[2]; k++)
                live_bits[arguments[1] + k] = true;
    }
    kj_free(reads_variables);
    return true;
}

bool kj_samples_bits(const kj_ir *ir)
{
    for (size_t i = ir->ops.count; i--;)
        if (ir->ops.items[i].kind == KJ_OP_MEASURE || (ir->ops.items[i].kind == KJ_OP_OBSERVE && ir->bits))
            return true;
    return !ir->qubits;
}

uint32_t kj_sample_bits(const kj_ir *ir)
{
    return kj_samples_bits(ir) ? ir->bits : ir->qubits;
}

uint32_t *kj_trace_bits(const kj_ir *ir)
{
    bool measures = kj_samples_bits(ir);
    uint32_t bits = measures ? ir->bits : ir->qubits, *sources = kj_allocate(bits, sizeof *sources);
    for (uint32_t bit = 0; sources && bit < bits; bit++)
        sources[bit] = measures ? ir->qubits : bit;
    for (size_t i = 0; sources && measures && i < ir->ops.count; i++) {
        const kj_op *op = &ir->ops.items[i];
        if (op->kind == KJ_OP_MEASURE)
            sources[*kj_arguments(ir, op)] = kj_qubit_of(*kj_operands(ir, op));
    }
    return sources;
}

bool kj_drop_terminals(kj_ir *ir)
{
    bool *terminal = kj_allocate(ir->ops.count, sizeof *terminal),
         ok = terminal && kj_mark_terminals(ir, terminal);
    size_t kept = 0;
    for (size_t i = 0; ok && i < ir->ops.count; i++)
        if (!terminal[i])
            ir->ops.items[kept++] = ir->ops.items[i];
    ir->ops.count = kept;
    kj_free(terminal);
    return ok;
}

bool kj_remove_stops(kj_ir *ir)
{
    bool stops = false;
    for (size_t i = 0; i < ir->ops.count; i++)
        stops |= kj_controls(&ir->ops.items[i], KJ_CONTROL_STOP);
    if (!stops)
        return true;
    kj_ir old = kj_take_ops(ir);
    bool ok = kj_ir_append(ir, KJ_OP_CONTROL, KJ_CONTROL_SCOPE, NULL, 0, &(uint32_t){0});
    for (uint32_t i = 0, depth = 1; ok && i < old.ops.count; i++) {
        const kj_op *op = &old.ops.items[i];
        depth = (uint32_t)kj_depth_after(op, depth);
        ok = kj_controls(op, KJ_CONTROL_STOP)
                 ? kj_ir_append(ir, KJ_OP_CONTROL, KJ_CONTROL_BREAK, NULL, 0, &depth)
                 : kj_ir_append_copy(ir, &old, op);
    }
    kj_ir_release(&old);
    return ok && kj_ir_append(ir, KJ_OP_CONTROL, KJ_CONTROL_END, NULL, 0, &(uint32_t){0});
}
