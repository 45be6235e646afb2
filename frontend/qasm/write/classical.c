/* Classical ops as OpenQASM statements. A short condition is written in place, as other readers expect. */
#include <math.h>
#include <string.h>

#include "frontend/qasm/write/writer.h"

static bool reads_first_argument(const kj_op *op)
{
    return kj_controls(op, KJ_CONTROL_IF) || kj_computes(op, KJ_COMPUTE_STORE) ||
           kj_computes(op, KJ_COMPUTE_ARGUMENT);
}

void qasm_find_shared_variables(qasm_writer *writer)
{
    const kj_ir *ir = writer->ir;
    bool *is_set = writer->is_shared + ir->variables;
    for (size_t i = 0; i < ir->nodes.count; i++)
        if (ir->nodes.items[i].kind == KJ_NODE_VARIABLE)
            writer->is_shared[ir->nodes.items[i].left] = true;
    for (size_t i = 0, start = 0; i < ir->ops.count; i++) {
        const kj_op *op = &ir->ops.items[i];
        const uint32_t *arguments = kj_arguments(ir, op);
        if (reads_first_argument(op))
            writer->is_shared[*arguments] |= !is_set[*arguments];
        if (op->kind != KJ_OP_COMPUTE) {
            for (; start < i; start++)
                is_set[*kj_arguments(ir, &ir->ops.items[start])] = false;
            start++;
            continue;
        }
        for (unsigned k = 1; k <= kj_computation_arity(op->variant); k++)
            writer->is_shared[arguments[k]] |= !is_set[arguments[k]];
        is_set[*arguments] |= !reads_first_argument(op);
        writer->has_reals |= kj_syntax_of(op)->gives_real ||
                             (kj_computation_arity(op->variant) && !kj_is_integer_expression(op));
    }
    for (size_t i = 0; i < ir->externs.count; i++)
        writer->has_reals |= strpbrk(ir->externs.items[i].signature, "fd") != NULL;
}

static void put_variable(qasm_writer *writer, bool is_real, uint32_t variable, const char *after)
{
    kj_text_format(writer->text, "%c%u%s%s", is_real ? 'r' : 'v', variable, kj_text_data(&writer->suffix),
                   after);
}

static void write_call(qasm_writer *writer, const kj_op *op)
{
    const kj_ir *ir = writer->ir;
    const uint32_t *arguments = kj_arguments(ir, op);
    const kj_extern *called = &ir->externs.items[arguments[1]];
    size_t count = strlen(called->signature) - 1;
    if (*called->signature != 'v')
        put_variable(writer, strchr("fd", *called->signature), arguments[0], " = ");
    qasm_put_name(writer, called->name, ir->parameters.count + arguments[1]);
    kj_text_format(writer->text, "(");
    for (size_t i = 0; i < count; i++)
        put_variable(writer, strchr("fd", called->signature[i + 1]), *kj_arguments(ir, op - count + i),
                     i + 1 < count ? ", " : "");
    kj_text_format(writer->text, ")");
}

static void write_compute(qasm_writer *writer, const kj_op *op)
{
    kj_infix infix = {writer->ir, kj_text_data(&writer->suffix), writer->text};
    const uint32_t *arguments = kj_arguments(writer->ir, op);
    if (op->variant == KJ_COMPUTE_ARGUMENT)
        return;
    writer->has_statements = true;
    qasm_begin_line(writer);
    if (op->variant == KJ_COMPUTE_CALL) {
        write_call(writer, op);
    } else if (op->variant == KJ_COMPUTE_STORE) {
        kj_infix_bits(&infix, arguments[1], arguments[2]);
        kj_text_format(writer->text, " = bit[%u](", arguments[2]);
        put_variable(writer, false, arguments[0], ")");
    } else {
        put_variable(writer, kj_syntax_of(op)->gives_real, arguments[0], " = ");
        if (op->variant == KJ_COMPUTE_INPUT)
            qasm_put_element(writer, arguments[1]);
        else
            kj_infix_value(&infix, op);
    }
    /* A constant or a copy does not say whether it is an integer or a double, so it sets both. */
    kj_word constant = {.bits = (uint64_t)arguments[2] << 32 | arguments[1]};
    bool is_number = op->variant == KJ_COMPUTE_CONSTANT && (isnormal(constant.real) || constant.real == 0);
    if (writer->has_reals && (is_number || op->variant == KJ_COMPUTE_COPY)) {
        kj_text_format(writer->text, "; ");
        put_variable(writer, true, arguments[0], " = ");
        if (is_number)
            qasm_put_number(writer, constant.real);
        else
            put_variable(writer, true, arguments[1], "");
    }
    kj_text_format(writer->text, ";\n");
}

static bool is_loop(qasm_structure structure)
{
    return structure.kind == KJ_CONTROL_LOOP || structure.kind == KJ_CONTROL_SCOPE;
}

/* OpenQASM's break leaves one loop, so a counter carries it through the rest. */
static kj_status write_break(qasm_writer *writer, uint32_t count, kj_error **error)
{
    qasm_structure *left = writer->open.items + writer->open.count - count;
    uint32_t passed = 0;
    if (!is_loop(*left))
        return kj_fail(error, KJ_UNSUPPORTED, "OpenQASM cannot break out of an 'if' alone");
    for (uint32_t i = 1; i < count; i++) {
        left[i].is_passed = is_loop(left[i]);
        passed += left[i].is_passed;
    }
    if (passed)
        kj_text_format(writer->text, "leave%s = %u; ", kj_text_data(&writer->suffix), passed);
    writer->has_long_breaks |= passed > 0;
    kj_text_format(writer->text, "break;\n");
    return KJ_OK;
}

static kj_status write_control(qasm_writer *writer, const kj_op *op, uint32_t inlined, kj_error **error)
{
    kj_infix infix = {writer->ir, kj_text_data(&writer->suffix), writer->text};
    kj_text *text = writer->text;
    qasm_structure closed = {0};
    if (op->variant == KJ_CONTROL_ELSE || op->variant == KJ_CONTROL_END)
        closed = writer->open.items[--writer->open.count];
    qasm_begin_line(writer);
    switch (op->variant) {
    case KJ_CONTROL_IF:
        kj_text_format(text, "if (");
        kj_infix_condition(&infix, op, inlined);
        kj_text_format(text, ") {\n");
        break;
    case KJ_CONTROL_LOOP: kj_text_format(text, "while (true) {\n"); break;
    case KJ_CONTROL_SCOPE: kj_text_format(text, "for int once%s in [0:0] {\n", infix.suffix); break;
    case KJ_CONTROL_ELSE: kj_text_format(text, "} else {\n"); break;
    case KJ_CONTROL_END: kj_text_format(text, "}\n"); break;
    case KJ_CONTROL_BREAK: return write_break(writer, *kj_arguments(writer->ir, op), error);
    case KJ_CONTROL_STOP: kj_text_format(text, "end;\n"); break;
    default: kj_text_format(text, "end; // a gate would name one qubit twice\n");
    }
    if (closed.is_passed) {
        qasm_begin_line(writer);
        kj_text_format(text, "if (leave%s > 0) { leave%s -= 1; break; }\n", infix.suffix, infix.suffix);
    }
    bool opens = kj_opens_structure(op->variant) || op->variant == KJ_CONTROL_ELSE;
    if (opens && !KJ_PUSH(writer->open, (qasm_structure){op->variant, false}))
        return kj_out_of_memory(error);
    return KJ_OK;
}

kj_status qasm_write_classical(qasm_writer *writer, size_t *index, kj_error **error)
{
    const kj_op *ops = writer->ir->ops.items;
    size_t end = *index;
    while (end < writer->ir->ops.count && ops[end].kind == KJ_OP_COMPUTE)
        end++;
    bool has_control = end < writer->ir->ops.count && ops[end].kind == KJ_OP_CONTROL;
    uint32_t inlined = 0;
    while (has_control && ops[end].variant == KJ_CONTROL_IF && inlined < end - *index &&
           inlined < KJ_MAX_INLINED_OPS && kj_is_integer_expression(&ops[end - inlined - 1]) &&
           !writer->is_shared[*kj_arguments(writer->ir, &ops[end - inlined - 1])])
        inlined++;
    for (size_t i = *index; i < end - inlined; i++)
        write_compute(writer, &ops[i]);
    *index = end + has_control;
    return has_control ? write_control(writer, &ops[end], inlined, error) : KJ_OK;
}
