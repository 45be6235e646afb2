/* Each op goes in the first layer where its wires, and those between them, are free. */
#include "ir/draw.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "ir/angles.h"
#include "ir/gates.h"
#include "ir/infix.h"
#include "ir/text.h"
#include "ir/verify.h"
#include "support/bits.h"

enum { MAX_IDLE_WIRES = 64, MAX_ANGLE_DEPTH = 4, MAX_LABEL_BYTES = 72, MAX_PHASE_TERMS = 8 };

typedef struct diagram_cell {
    uint32_t label; /* its place in `labels`; 0 for none */
    bool joined;    /* to the wire below */
} diagram_cell;

typedef struct drawing {
    const kj_ir *ir;
    uint32_t wire_count;
    uint32_t *wires;                  /* by qubit */
    uint32_t *qubits;                 /* by wire */
    uint32_t *wire_depth, *bit_depth; /* the first layer that is free */
    KJ_ARRAY(diagram_cell) cells;     /* [layer][wire] */
    KJ_ARRAY(uint32_t) widths;        /* by layer */
    kj_text labels;                   /* each ends in a NUL */
} drawing;

static void repeat(kj_text *text, const char *string, size_t times)
{
    while (times--)
        kj_text_put(text, string);
}

static bool starts_character(char byte)
{
    return (byte & 0xC0) != 0x80;
}

static uint32_t count_characters(const char *string)
{
    uint32_t count = 0;
    for (; *string; string++)
        count += starts_character(*string);
    return count;
}

/* Labels */

/* As a simple fraction of pi if it is one, and else to four digits. */
static void put_number(kj_text *text, double value, int level)
{
    for (int below = 1; below <= 4096; below = below < 16 ? below + 1 : 2 * below) {
        double above = value / KJ_PI * below, whole = fabs(round(above));
        if (!(whole >= 1 && whole <= 32 && fabs(fabs(above) - whole) < 1e-9))
            continue;
        bool enclosed = below > 1 && level == KJ_ATOM_LEVEL;
        kj_text_format(text, "%s%s", enclosed ? "(" : "", above < 0 ? "-" : "");
        if (whole > 1)
            kj_text_format(text, "%d", (int)whole);
        kj_text_put(text, "π");
        if (below > 1)
            kj_text_format(text, "/%d%s", below, enclosed ? ")" : "");
        return;
    }
    /* Written and read in the host's locale, then written again in ours. */
    char digits[32];
    snprintf(digits, sizeof digits, "%.3e", value);
    kj_text_number(text, strtod(digits, NULL));
}

static void put_angle(const kj_ir *ir, kj_angle angle, int level, int depth, kj_text *text)
{
    kj_node node = ir->nodes.items[angle];
    int own = kj_node_level(node.kind);
    double value;
    if (kj_ir_constant(ir, angle, &value)) {
        put_number(text, value, level);
    } else if (node.kind == KJ_NODE_PARAMETER) {
        kj_ir_element_name(ir, node.left, text);
    } else if (node.kind == KJ_NODE_VARIABLE) {
        kj_text_format(text, "v%u", node.left);
    } else if (depth == MAX_ANGLE_DEPTH) {
        kj_text_put(text, "…");
    } else if (node.kind == KJ_NODE_NEGATE) {
        kj_text_put(text, "-");
        put_angle(ir, node.left, KJ_ATOM_LEVEL, depth + 1, text);
    } else if (own < KJ_ATOM_LEVEL) {
        kj_text_put(text, own < level ? "(" : "");
        put_angle(ir, node.left, own, depth + 1, text);
        kj_text_format(text, "%c", kj_node_operator(node.kind));
        put_angle(ir, node.right, own + 1, depth + 1, text);
        kj_text_put(text, own < level ? ")" : "");
    } else {
        kj_text_format(text, "%s(", kj_function_name(node.kind));
        for (unsigned i = 0; i < kj_node_arity(node.kind); i++) {
            kj_text_put(text, i ? "," : "");
            put_angle(ir, i ? node.right : node.left, KJ_SUM_LEVEL, depth + 1, text);
        }
        kj_text_put(text, ")");
    }
}

/* Cuts the text short, with an ellipsis, if it runs past `end`. */
static void abridge(kj_text *text, size_t end)
{
    if (text->bytes.count <= end)
        return;
    while (!starts_character(text->bytes.items[end]))
        end--;
    text->bytes.count = end;
    kj_text_put(text, "…");
}

static void put_angles(const kj_ir *ir, const kj_op *op, kj_text *text)
{
    size_t end = text->bytes.count + MAX_LABEL_BYTES;
    uint32_t count = kj_angle_count(op);
    for (uint32_t i = 0; i < count; i++) {
        kj_text_put(text, i ? "," : "(");
        put_angle(ir, kj_arguments(ir, op)[i], KJ_SUM_LEVEL, 0, text);
    }
    abridge(text, end);
    kj_text_put(text, count ? ")" : "");
}

/* `position` counts the op's operands that are not controls. */
static void put_label(const kj_ir *ir, const kj_op *op, uint32_t index, uint32_t position, kj_text *text)
{
    kj_role role = kj_role_of(kj_operands(ir, op)[index]);
    const kj_gate *gate = op->kind == KJ_OP_GATE ? &kj_gates[op->variant] : NULL;
    uint32_t controls = gate ? gate->controls : 0, targets = gate ? gate->targets : op->operand_count;
    /* What is left of a name such as ccx or c3x without its controls. */
    const char *name = kj_op_name(op) + KJ_MIN(controls, 2);
    bool controlled = op->operand_count > targets;
    if (kj_is_control(role)) {
        kj_text_put(text, role == KJ_ROLE_IF_ONE ? "●" : "○");
        /* A controlled phase has no target to carry its angle. */
        if (position == 0 && index + 1 == op->operand_count && kj_angle_count(op))
            put_angles(ir, op, text);
    } else if (position < controls || (controlled && strcmp(name, "z") == 0)) {
        kj_text_put(text, "●");
    } else if (controlled && strcmp(name, "x") == 0) {
        kj_text_put(text, "⊕");
    } else if (op->kind == KJ_OP_FLIP) {
        kj_text_put(text, op->operand_count > 1 ? "⊕" : "┤x├");
    } else if (strcmp(name, "swap") == 0) {
        kj_text_put(text, "×");
    } else if (op->kind == KJ_OP_MEASURE || op->kind == KJ_OP_OBSERVE) {
        kj_text_format(text, "┤M→%c%u├", op->kind == KJ_OP_MEASURE ? 'c' : 'v', *kj_arguments(ir, op));
    } else if (op->kind == KJ_OP_POSTSELECT) {
        kj_text_format(text, "┤M=%u├", op->variant);
    } else {
        kj_text_format(text, "┤%s", name);
        put_angles(ir, op, text);
        kj_text_put(text, kj_has_table(op) && op->variant == KJ_INVERSE ? "†" : "");
        uint32_t selector = 0;
        for (uint32_t i = 0; role == KJ_ROLE_SELECT && i < index; i++)
            selector += kj_role_of(kj_operands(ir, op)[i]) == KJ_ROLE_SELECT;
        if (kj_is_pauli(role))
            kj_text_format(text, ":%c", kj_role_letters[role]);
        else if (op->kind == KJ_OP_MULTIPLEX && role == KJ_ROLE_SELECT)
            kj_text_format(text, ":s%u", selector);
        else if (targets > 1)
            kj_text_format(text, ":%u", position - controls);
        kj_text_put(text, "├");
    }
}

static void put_control(const kj_ir *ir, const kj_op *op, kj_text *text)
{
    kj_text_put(text, kj_syntax_of(op)->formula);
    if (op->variant != KJ_CONTROL_IF)
        return;
    uint32_t inlined = 0;
    while (inlined < KJ_MAX_INLINED_OPS && op - inlined > ir->ops.items &&
           kj_is_integer_expression(op - inlined - 1))
        inlined++;
    size_t start = text->bytes.count;
    kj_infix_condition(&(kj_infix){ir, "", text}, op, inlined);
    abridge(text, start + MAX_LABEL_BYTES);
    kj_text_put(text, " {");
}

/* Layout */

static bool choose_wires(drawing *d)
{
    const kj_ir *ir = d->ir;
    d->wires = kj_allocate(ir->qubits, sizeof *d->wires);
    d->qubits = kj_allocate(ir->qubits, sizeof *d->qubits);
    d->wire_depth = kj_allocate(ir->qubits, sizeof *d->wire_depth);
    d->bit_depth = kj_allocate(ir->bits, sizeof *d->bit_depth);
    if (!d->wires || !d->qubits || !d->wire_depth || !d->bit_depth)
        return false;
    for (size_t i = 0; i < ir->ops.count; i++)
        for (uint32_t k = 0; k < ir->ops.items[i].operand_count; k++)
            d->wires[kj_qubit_of(kj_operands(ir, &ir->ops.items[i])[k])] = true;
    for (uint32_t qubit = 0; qubit < ir->qubits; qubit++) {
        if (!d->wires[qubit] && ir->qubits > MAX_IDLE_WIRES)
            continue;
        d->qubits[d->wire_count] = qubit;
        d->wires[qubit] = d->wire_count++;
    }
    return true;
}

static kj_status add_layer(drawing *d, kj_error **error)
{
    if (d->cells.count + d->wire_count > KJ_MAX_DRAWN_CELLS)
        return kj_fail(error, KJ_TOO_LARGE,
                       "the circuit is too large to draw: on %u qubits, the limit is %u layers",
                       d->wire_count, KJ_MAX_DRAWN_CELLS / d->wire_count);
    if (!KJ_RESERVE(d->cells, d->wire_count))
        return kj_out_of_memory(error);
    for (uint32_t wire = 0; wire < d->wire_count; wire++)
        d->cells.items[d->cells.count++] = (diagram_cell){0};
    return KJ_PUSH(d->widths, 1) ? KJ_OK : kj_out_of_memory(error);
}

/* Classical control takes a layer of its own, across every wire. */
static kj_status place_control(drawing *d, const kj_op *op, kj_error **error)
{
    KJ_TRY(add_layer(d, error));
    size_t layer = d->widths.count - 1;
    for (uint32_t wire = 0; wire < d->wire_count; wire++) {
        d->wire_depth[wire] = (uint32_t)layer + 1;
        d->cells.items[layer * d->wire_count + wire].joined = wire + 1 < d->wire_count;
    }
    uint32_t label = d->cells.items[layer * d->wire_count].label = (uint32_t)d->labels.bytes.count;
    kj_text_put(&d->labels, "╡");
    put_control(d->ir, op, &d->labels);
    kj_text_append(&d->labels, "╞", sizeof "╞");
    if (d->labels.failed)
        return kj_out_of_memory(error);
    d->widths.items[layer] = count_characters(d->labels.bytes.items + label);
    return KJ_OK;
}

static kj_status place_op(drawing *d, const kj_op *op, kj_error **error)
{
    const kj_operand *operands = kj_operands(d->ir, op);
    uint32_t top = UINT32_MAX, bottom = 0;
    for (uint32_t i = 0; i < op->operand_count; i++) {
        top = KJ_MIN(top, d->wires[kj_qubit_of(operands[i])]);
        bottom = KJ_MAX(bottom, d->wires[kj_qubit_of(operands[i])]);
    }
    uint32_t *bit_depth = op->kind == KJ_OP_MEASURE ? &d->bit_depth[*kj_arguments(d->ir, op)] : NULL;
    uint32_t layer = bit_depth ? *bit_depth : 0;
    for (uint32_t wire = top; wire <= bottom; wire++)
        layer = KJ_MAX(layer, d->wire_depth[wire]);
    while (layer >= d->widths.count)
        KJ_TRY(add_layer(d, error));
    if (bit_depth)
        *bit_depth = layer + 1;

    diagram_cell *cells = d->cells.items + (size_t)layer * d->wire_count;
    for (uint32_t wire = top; wire <= bottom; wire++) {
        d->wire_depth[wire] = layer + 1;
        cells[wire].joined = wire < bottom;
    }
    for (uint32_t i = 0, position = 0; i < op->operand_count; position += !kj_is_control(operands[i++])) {
        uint32_t label = cells[d->wires[kj_qubit_of(operands[i])]].label = (uint32_t)d->labels.bytes.count;
        put_label(d->ir, op, i, position, &d->labels);
        kj_text_append(&d->labels, "", 1);
        if (d->labels.failed)
            return kj_out_of_memory(error);
        d->widths.items[layer] =
            KJ_MAX(d->widths.items[layer], count_characters(d->labels.bytes.items + label));
    }
    return KJ_OK;
}

/* Output */

typedef struct fold {
    size_t first, end; /* its layers */
    int margin;        /* the characters before them */
} fold;

static void put_wire(const drawing *d, fold part, uint32_t wire, kj_text *text)
{
    kj_text_format(text, "q%-*u%s", part.margin - 2, d->qubits[wire], part.first ? "«" : "─");
    for (size_t layer = part.first; layer < part.end; layer++) {
        diagram_cell here = d->cells.items[layer * d->wire_count + wire];
        const char *label = here.label ? d->labels.bytes.items + here.label : here.joined ? "┼" : "─";
        uint32_t width = d->widths.items[layer], length = count_characters(label);
        uint32_t before = (width - 1) / 2 - (length - 1) / 2;
        repeat(text, "─", before);
        kj_text_put(text, label);
        repeat(text, "─", width - length - before + 1);
    }
    kj_text_put(text, part.end < d->widths.count ? "»\n" : "\n");
}

static void put_joins(const drawing *d, fold part, uint32_t wire, kj_text *text)
{
    size_t blanks = (size_t)part.margin;
    for (size_t layer = part.first; layer < part.end; layer++) {
        uint32_t width = d->widths.items[layer], before = (width - 1) / 2;
        if (d->cells.items[layer * d->wire_count + wire].joined) {
            repeat(text, " ", blanks + before);
            kj_text_put(text, "│");
            blanks = width - before;
        } else {
            blanks += width + 1;
        }
    }
    kj_text_put(text, "\n");
}

static void put_folds(const drawing *d, uint32_t columns, kj_text *text)
{
    fold part = {.margin = snprintf(NULL, 0, "q%u -", d->qubits[d->wire_count - 1])};
    do {
        size_t used = (size_t)part.margin + 1;
        for (; part.end < d->widths.count; part.end++) {
            used += d->widths.items[part.end] + 1;
            if (columns && used > columns && part.end > part.first)
                break;
        }
        kj_text_put(text, part.first ? "\n\n" : "");
        for (uint32_t wire = 0; wire < d->wire_count; wire++) {
            if (wire)
                put_joins(d, part, wire - 1, text);
            put_wire(d, part, wire, text);
        }
        part.first = part.end;
    } while (part.end < d->widths.count && !text->failed);
}

/* The ops with no operands. */
static void put_global_phase(const kj_ir *ir, kj_text *text)
{
    double constant = 0, value;
    size_t terms = 0;
    for (size_t i = 0; i < ir->ops.count; i++) {
        const kj_op *op = &ir->ops.items[i];
        if (op->operand_count || kj_angle_count(op) != 1)
            continue;
        if (kj_ir_constant(ir, *kj_arguments(ir, op), &value)) {
            constant += value;
        } else if (terms++ < MAX_PHASE_TERMS) {
            kj_text_put(text, terms == 1 ? "\nglobal phase: " : " + ");
            put_angle(ir, *kj_arguments(ir, op), KJ_SUM_LEVEL, 0, text);
        }
    }
    kj_text_put(text, terms > MAX_PHASE_TERMS ? " + …" : "");
    if (constant != 0) {
        kj_text_put(text, terms++ ? " + " : "\nglobal phase: ");
        put_number(text, constant, KJ_SUM_LEVEL);
    }
    kj_text_put(text, terms ? "\n" : "");
}

kj_status kj_ir_draw(const kj_ir *ir, uint32_t columns, kj_text *text, kj_error **error)
{
    drawing d = {.ir = ir};
    kj_text_append(&d.labels, "", 1);
    kj_status status = choose_wires(&d) ? KJ_OK : kj_out_of_memory(error);
    for (size_t i = 0; status == KJ_OK && i < ir->ops.count; i++)
        if (ir->ops.items[i].kind == KJ_OP_CONTROL && d.wire_count)
            status = place_control(&d, &ir->ops.items[i], error);
        else if (ir->ops.items[i].operand_count && ir->ops.items[i].kind != KJ_OP_BLOCK)
            status = place_op(&d, &ir->ops.items[i], error);
    if (status == KJ_OK) {
        if (d.wire_count)
            put_folds(&d, columns, text);
        if (d.wire_count < ir->qubits)
            kj_text_format(text, "\nidle qubits, not drawn: %u\n", ir->qubits - d.wire_count);
        put_global_phase(ir, text);
    }
    kj_free(d.wires);
    kj_free(d.qubits);
    kj_free(d.wire_depth);
    kj_free(d.bit_depth);
    kj_free(d.cells.items);
    kj_free(d.widths.items);
    kj_text_release(&d.labels);
    return status;
}
