/* Writes the IR as OpenQASM 3 that needs only stdgates.inc, with the same global phase. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "frontend/qasm/qasm.h"
#include "frontend/qasm/reader.h"
#include "frontend/qasm/write/writer.h"
#include "ir/gates.h"
#include "ir/inputs.h"
#include "ir/tables.h"
#include "support/bits.h"

enum { MAX_INLINE_NODES = 48, MAX_INDENTS = 16, MAX_TABLE_BITS = 20 };

void qasm_begin_line(qasm_writer *writer)
{
    if (writer->open.count)
        kj_text_format(writer->text, "%*s", (int)(4 * KJ_MIN(writer->open.count, MAX_INDENTS)), "");
}

void qasm_put_name(qasm_writer *writer, const char *name, size_t index)
{
    if (qasm_is_free_name(name))
        kj_text_format(writer->text, "%s", name);
    else
        kj_text_format(writer->text, "renamed%zu%s", index, kj_text_data(&writer->suffix));
}

void qasm_put_element(qasm_writer *writer, uint32_t element)
{
    const kj_parameter *parameter = kj_ir_parameter_of(writer->ir, element);
    qasm_put_name(writer, parameter->name, (size_t)(parameter - writer->ir->parameters.items));
    kj_parameter_indices(parameter, element, writer->text);
}

/* Always as a float, since a quotient of integers would be rounded. */
void qasm_put_number(qasm_writer *writer, double number)
{
    kj_text *text = writer->text;
    double eighths = round(number / (KJ_PI / 8));
    if (eighths != 0 && fabs(eighths) <= 256 && eighths * (KJ_PI / 8) == number) {
        int top = (int)fabs(eighths), common = KJ_MIN(top & -top, 8);
        kj_text_format(text, "%s", number < 0 ? "-" : "");
        if (top > common)
            kj_text_format(text, "%d * ", top / common);
        kj_text_format(text, "pi");
        if (common < 8)
            kj_text_format(text, " / %d", 8 / common);
        return;
    }
    size_t start = text->bytes.count;
    kj_text_number(text, number);
    if (!text->failed && !strpbrk(text->bytes.items + start, ".e"))
        kj_text_format(text, ".0");
}

static void put_operand(qasm_writer *writer, kj_angle angle, bool is_enclosed);

static void put_formula(qasm_writer *writer, kj_angle angle)
{
    kj_node node = writer->ir->nodes.items[angle];
    if (writer->terms[angle].is_constant) {
        qasm_put_number(writer, writer->terms[angle].value);
    } else if (node.kind == KJ_NODE_PARAMETER) {
        qasm_put_element(writer, node.left);
    } else if (node.kind == KJ_NODE_VARIABLE) {
        kj_text_format(writer->text, "r%u%s", node.left, kj_text_data(&writer->suffix));
    } else {
        for (const char *letter = kj_computation_syntax[kj_real_computation(node.kind)].formula; *letter;
             letter++) {
            if (*letter == 'X' || *letter == 'Y')
                put_operand(writer, *letter == 'X' ? node.left : node.right, letter[1] == ')');
            else
                kj_text_append(writer->text, letter, 1);
        }
    }
}

static void put_operand(qasm_writer *writer, kj_angle angle, bool is_enclosed)
{
    const qasm_term *term = &writer->terms[angle];
    if (!term->size) {
        kj_text_format(writer->text, "a%u%s", angle, kj_text_data(&writer->suffix));
        return;
    }
    bool is_plain = term->is_constant
                        ? term->value >= 0 && round(term->value / (KJ_PI / 8)) * (KJ_PI / 8) != term->value
                        : term->size == 1;
    kj_text_append(writer->text, "(", !is_plain && !is_enclosed);
    put_formula(writer, angle);
    kj_text_append(writer->text, ")", !is_plain && !is_enclosed);
}

void qasm_put_angle(qasm_writer *writer, kj_angle angle)
{
    put_operand(writer, angle, true);
}

static kj_status measure_terms(qasm_writer *writer, kj_error **error)
{
    const kj_ir *ir = writer->ir;
    for (size_t i = 0; i < ir->nodes.count; i++) {
        kj_node node = ir->nodes.items[i];
        unsigned arity = kj_node_arity(node.kind);
        qasm_term none = {.size = 1, .is_constant = true}, *term = &writer->terms[i];
        qasm_term left = arity > 0 ? writer->terms[node.left] : none,
                  right = arity > 1 ? writer->terms[node.right] : none;
        term->is_constant = arity ? left.is_constant && right.is_constant : kj_node_is_constant(node.kind);
        term->reads_variables =
            node.kind == KJ_NODE_VARIABLE || left.reads_variables || right.reads_variables;
        term->size = !arity || term->is_constant ? 1 : 1 + KJ_MAX(left.size, 1) + KJ_MAX(right.size, 1);
        term->size = term->size > MAX_INLINE_NODES ? 0 : term->size;
        if (term->is_constant && arity)
            term->value = kj_function_apply(node.kind, left.value, right.value);
        else if (term->is_constant)
            kj_nodes_evaluate(&node, 1, ir->numbers.items, NULL, &term->value);
        if (!isfinite(term->value))
            return kj_fail(error, KJ_INVALID, "an angle is not a finite number");
        writer->has_reals |= term->reads_variables;
    }
    return KJ_OK;
}

static bool is_due(const qasm_writer *writer, kj_angle angle)
{
    return writer->terms[angle].reads_variables && writer->terms[angle].set != writer->stretch;
}

/* Sets the names within an angle that depend on variables, operands first. */
static void update_names(qasm_writer *writer, kj_angle root)
{
    writer->text->failed |= is_due(writer, root) && !KJ_PUSH(writer->pending, root);
    while (writer->pending.count && !writer->text->failed) {
        kj_angle angle = writer->pending.items[writer->pending.count - 1];
        kj_node node = writer->ir->nodes.items[angle];
        unsigned arity = kj_node_arity(node.kind);
        kj_angle operand = arity == 2 && !is_due(writer, node.left) ? node.right : node.left;
        if (arity && is_due(writer, operand)) {
            writer->text->failed |= !KJ_PUSH(writer->pending, operand);
            continue;
        }
        writer->pending.count--;
        writer->terms[angle].set = writer->stretch;
        if (!writer->terms[angle].size) {
            qasm_begin_line(writer);
            kj_text_format(writer->text, "a%u%s = ", angle, kj_text_data(&writer->suffix));
            put_formula(writer, angle);
            kj_text_format(writer->text, ";\n");
        }
    }
}

static kj_status write_ops(qasm_writer *writer, kj_error **error)
{
    const kj_ir *ir = writer->ir;
    const char *suffix = kj_text_data(&writer->suffix);
    for (size_t i = 0; i < ir->ops.count && !writer->text->failed;) {
        const kj_op *op = &ir->ops.items[i];
        writer->stretch += !kj_is_unitary(op);
        if (!kj_is_quantum(op)) {
            KJ_TRY(qasm_write_classical(writer, &i, error));
            continue;
        }
        i++;
        for (uint32_t k = 0; k < kj_angle_count(op); k++)
            update_names(writer, kj_arguments(ir, op)[k]);
        if (kj_has_table(op) && kj_table_length(ir, op) > 2 * kj_bit(MAX_TABLE_BITS))
            return kj_fail(error, KJ_TOO_LARGE,
                           "the table of a '%s' is too long to write as gates: the limit is 2^%d entries",
                           kj_op_name(op), MAX_TABLE_BITS);
        if (kj_is_unitary(op)) {
            qasm_write_gate(writer, op);
            continue;
        }
        uint32_t qubit = kj_qubit_of(*kj_operands(ir, op));
        if (op->kind == KJ_OP_POSTSELECT || kj_is_noise(op))
            return kj_fail(error, KJ_INVALID, "OpenQASM cannot express '%s', here of qubit %u",
                           kj_op_name(op), qubit);
        qasm_begin_line(writer);
        writer->has_statements |= op->kind == KJ_OP_OBSERVE;
        if (op->kind == KJ_OP_RESET)
            kj_text_format(writer->text, "reset q%s[%u];\n", suffix, qubit);
        else if (op->kind == KJ_OP_MEASURE)
            kj_text_format(writer->text, "c%s[%u] = measure q%s[%u];\n", suffix, *kj_arguments(ir, op),
                           suffix, qubit);
        else
            kj_text_format(writer->text, "{ bit m%s = measure q%s[%u]; v%u%s = int(m%s); }\n", suffix, suffix,
                           qubit, *kj_arguments(ir, op), suffix, suffix);
    }
    return KJ_OK;
}

static const char *type_called(char letter)
{
    static const char letters[] = "?bhiqBHIQfd";
    static const char *const types[] = {"bool",     "int[8]",    "int[16]",  "int[32]",
                                        "int[64]",  "uint[8]",   "uint[16]", "uint[32]",
                                        "uint[64]", "float[32]", "float[64]"};
    return types[strchr(letters, letter) - letters];
}

static void declare(qasm_writer *writer)
{
    const kj_ir *ir = writer->ir;
    kj_text *text = writer->text;
    const char *suffix = kj_text_data(&writer->suffix);
    kj_text_format(text, "OPENQASM 3.0;\ninclude \"stdgates.inc\";\n");
    for (size_t i = 0; i < ir->parameters.count; i++) {
        const kj_parameter *parameter = &ir->parameters.items[i];
        kj_text_format(text, "input %sfloat[64]", parameter->rank ? "array[" : "");
        for (uint32_t axis = 0; axis < parameter->rank; axis++)
            kj_text_format(text, ", %" PRIu64, parameter->shape[axis]);
        kj_text_format(text, "%s ", parameter->rank ? "]" : "");
        qasm_put_name(writer, parameter->name, i);
        kj_text_format(text, ";\n");
    }
    for (size_t i = 0; i < ir->externs.count; i++) {
        const char *signature = ir->externs.items[i].signature;
        kj_text_format(text, "extern ");
        qasm_put_name(writer, ir->externs.items[i].name, ir->parameters.count + i);
        kj_text_format(text, "(");
        for (size_t k = 1; signature[k]; k++)
            kj_text_format(text, "%s%s", k > 1 ? ", " : "", type_called(signature[k]));
        kj_text_format(text, ")%s%s;\n", *signature == 'v' ? "" : " -> ",
                       *signature == 'v' ? "" : type_called(*signature));
    }
    if (ir->qubits)
        kj_text_format(text, "qubit[%u] q%s;\n", ir->qubits, suffix);
    if (ir->bits)
        kj_text_format(text, "bit[%u] c%s;\n", ir->bits, suffix);
    for (uint32_t i = 0; i < ir->variables; i++) {
        if (writer->has_statements || writer->is_shared[i])
            kj_text_format(text, "int[64] v%u%s = 0;\n", i, suffix);
        if (writer->has_reals)
            kj_text_format(text, "float[64] r%u%s = 0.0;\n", i, suffix);
    }
    if (writer->has_long_breaks)
        kj_text_format(text, "int[64] leave%s = 0;\n", suffix);
    for (kj_angle i = 0; i < ir->nodes.count; i++) {
        if (writer->terms[i].size)
            continue;
        kj_text_format(text, "float[64] a%u%s", i, suffix);
        if (!writer->terms[i].reads_variables) {
            kj_text_format(text, " = ");
            put_formula(writer, i);
        }
        kj_text_format(text, ";\n");
    }
}

/* Our names are a stem, perhaps a number, and more underscores than any such name of the user's has. */
static void avoid_name(qasm_writer *writer, const char *name)
{
    static const char *const stems[] = {"q", "c", "m", "leave", "once", "renamed", "v", "r", "a"};
    for (size_t i = 0; i < KJ_LENGTH(stems); i++) {
        if (strncmp(name, stems[i], strlen(stems[i])) != 0)
            continue;
        const char *number = name + strlen(stems[i]), *rest = number + strspn(number, "0123456789");
        if ((rest > number) == (i >= 5) && strspn(rest, "_") == strlen(rest))
            while (writer->suffix.bytes.count <= strlen(rest) && !writer->suffix.failed)
                kj_text_append(&writer->suffix, "_", 1);
    }
}

/* The body comes first, since it shows what must be declared. */
static kj_status write_all(qasm_writer *writer, kj_text *text, kj_error **error)
{
    const kj_ir *ir = writer->ir;
    kj_text *body = writer->text;
    for (size_t i = 0; i < ir->parameters.count; i++)
        avoid_name(writer, ir->parameters.items[i].name);
    for (size_t i = 0; i < ir->externs.count; i++)
        avoid_name(writer, ir->externs.items[i].name);
    KJ_TRY(measure_terms(writer, error));
    qasm_find_shared_variables(writer);
    KJ_TRY(write_ops(writer, error));
    writer->text = text;
    declare(writer);
    kj_text_append(text, kj_text_data(body), body->bytes.count);
    return body->failed || writer->suffix.failed ? kj_out_of_memory(error) : KJ_OK;
}

static bool expand_gates(kj_ir *ir)
{
    kj_ir source = *ir;
    memset(&ir->ops, 0, sizeof ir->ops);
    memset(&ir->words, 0, sizeof ir->words);
    bool ok = true;
    for (size_t i = 0; ok && i < source.ops.count; i++) {
        const kj_op *op = &source.ops.items[i];
        ok = op->kind == KJ_OP_GATE && !qasm_is_standard_gate(op) ? kj_gate_expand(ir, &source, op)
                                                                  : kj_ir_append_copy(ir, &source, op);
    }
    kj_free(source.ops.items);
    kj_free(source.words.items);
    return ok;
}

kj_status kj_qasm_write(kj_ir *ir, kj_text *text, kj_error **error)
{
    KJ_TRY(kj_refuse_inputs(ir, "OpenQASM cannot express", error));
    if (ir->state_input)
        return kj_fail(error, KJ_UNSUPPORTED, "OpenQASM cannot declare the initial state as an input");
    if (!expand_gates(ir))
        return kj_out_of_memory(error);
    kj_text body = {0};
    qasm_writer writer = {.ir = ir, .text = &body, .stretch = 1};
    writer.terms = kj_allocate(ir->nodes.count, sizeof *writer.terms);
    writer.is_shared = kj_allocate(ir->variables, 2 * sizeof *writer.is_shared);
    kj_status status =
        writer.terms && writer.is_shared ? write_all(&writer, text, error) : kj_out_of_memory(error);
    kj_text_release(&body);
    kj_text_release(&writer.suffix);
    kj_free(writer.terms);
    kj_free(writer.is_shared);
    kj_free(writer.pending.items);
    kj_free(writer.operands.items);
    kj_free(writer.open.items);
    return status;
}
