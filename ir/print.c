/* Writes the IR as text. It does not need the IR to verify, as a broken one is what we most need to see. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "ir/channels.h"
#include "ir/classical.h"
#include "ir/tables.h"
#include "ir/text.h"
#include "support/bits.h"

/* An expression that is shared or deeper than this gets a line and a name, so text and stack stay small. */
enum { MAX_INLINE_DEPTH = 6, INDENT = 4, MAX_INDENTS = 16 };

const char kj_role_letters[] = "qXYZqqs?";
const char *const kj_role_suffixes[] = {"", "", "", "", "=0", "=1", "", ""};

char kj_node_operator(uint32_t kind)
{
    static const char operators[KJ_NODE_KINDS] = {
        [KJ_NODE_ADD] = '+', [KJ_NODE_SUBTRACT] = '-', [KJ_NODE_MULTIPLY] = '*', [KJ_NODE_DIVIDE] = '/'};
    return operators[kind];
}

int kj_node_level(uint32_t kind)
{
    if (kind == KJ_NODE_ADD || kind == KJ_NODE_SUBTRACT)
        return KJ_SUM_LEVEL;
    return kj_node_operator(kind) ? KJ_PRODUCT_LEVEL : KJ_ATOM_LEVEL;
}

typedef struct usage {
    uint32_t name;       /* its number plus 1, once its line is printed */
    uint8_t uses, depth; /* uses are counted up to 2, which means that it needs a name */
} usage;

typedef struct printer {
    const kj_ir *ir;
    kj_text *text;
    usage *usages;
    size_t nodes_seen;
    uint32_t names;
    size_t structures; /* that are open */
    KJ_ARRAY(size_t) body_ends;
} printer;

/* Operands are most of a long text, and formatting them with printf would be most of its time. */
static void put_index(kj_text *text, char letter, uint32_t index)
{
    char digits[12], *first = digits + sizeof digits;
    do
        *--first = (char)('0' + index % 10);
    while (index /= 10);
    *--first = letter;
    kj_text_append(text, first, (size_t)(digits + sizeof digits - first));
}

/* The bytes in the letter at `name`, or 0. Greek letters count. */
static size_t letter_length(const unsigned char *name, bool first)
{
    if ((name[0] == 0xCE && name[1] >= 0x91 && name[1] <= 0xBF) ||
        (name[0] == 0xCF && name[1] >= 0x80 && name[1] <= 0x89))
        return 2;
    unsigned lower = name[0] | 0x20U;
    return (lower >= 'a' && lower <= 'z') || name[0] == '_' || (!first && name[0] >= '0' && name[0] <= '9');
}

static void print_name(kj_text *text, const char *name)
{
    const unsigned char *start = (const unsigned char *)name, *at = start;
    for (size_t length; (length = letter_length(at, at == start));)
        at += length;
    if (!*at && strcmp(name, "pi") != 0) {
        kj_text_put(text, name);
        return;
    }
    /* Escapes keep the name's bytes whatever an editor or a decoder makes of the file. */
    kj_text_put(text, "\"");
    for (at = start; *at; at++) {
        if (letter_length(at, false) == 2)
            kj_text_append(text, (const char *)at++, 2);
        else if (*at >= 0x7F || *at == '"' || *at == '\\')
            kj_text_format(text, "\\x%02X", *at);
        else
            kj_text_append(text, (const char *)at, 1);
    }
    kj_text_put(text, "\"");
}

static bool is_sound(const kj_ir *ir, kj_angle angle)
{
    if (angle >= ir->nodes.count)
        return false;
    kj_node node = ir->nodes.items[angle];
    unsigned arity = kj_node_arity(node.kind);
    return node.kind < KJ_NODE_KINDS && (node.kind != KJ_NODE_NUMBER || node.left < ir->numbers.count) &&
           (arity < 1 || node.left < angle) && (arity < 2 || node.right < angle);
}

/* Adds parentheses if the angle binds less tightly than `level`. */
static void print_angle(printer *p, kj_angle angle, int level)
{
    if (!is_sound(p->ir, angle)) {
        kj_text_put(p->text, "?");
        return;
    }
    kj_node node = p->ir->nodes.items[angle];
    int own = kj_node_level(node.kind);
    if (p->usages[angle].name) {
        put_index(p->text, '%', p->usages[angle].name - 1);
    } else if (node.kind == KJ_NODE_EIGHTHS) {
        int32_t eighths = (int32_t)node.left;
        if (eighths == 8 || eighths == -8)
            kj_text_put(p->text, eighths < 0 ? "-" : "");
        else
            kj_text_number(p->text, eighths / 8.0);
        kj_text_put(p->text, eighths ? "pi" : "");
    } else if (node.kind == KJ_NODE_NUMBER) {
        kj_text_number(p->text, p->ir->numbers.items[node.left]);
        kj_text_put(p->text, p->ir->numbers.items[node.left] == 0 ? ".0" : ""); /* a bare 0 is structure */
    } else if (node.kind == KJ_NODE_PARAMETER && p->ir->parameters.count && node.left < p->ir->elements) {
        const kj_parameter *parameter = kj_ir_parameter_of(p->ir, node.left);
        print_name(p->text, parameter->name);
        kj_parameter_indices(parameter, node.left, p->text);
    } else if (node.kind == KJ_NODE_PARAMETER) {
        kj_text_format(p->text, "element[%u]", node.left);
    } else if (node.kind == KJ_NODE_VARIABLE) {
        kj_text_format(p->text, "value(v%u)", node.left);
    } else if (node.kind == KJ_NODE_NEGATE && !kj_node_is_constant(p->ir->nodes.items[node.left].kind)) {
        kj_text_put(p->text, "-"); /* before a constant, the sign would be read as part of it */
        print_angle(p, node.left, KJ_ATOM_LEVEL);
    } else if (own < KJ_ATOM_LEVEL) {
        kj_text_put(p->text, own < level ? "(" : "");
        print_angle(p, node.left, own);
        kj_text_format(p->text, " %c ", kj_node_operator(node.kind));
        print_angle(p, node.right, own + 1);
        kj_text_put(p->text, own < level ? ")" : "");
    } else {
        kj_text_format(p->text, "%s(", kj_function_name(node.kind));
        for (unsigned i = 0; i < kj_node_arity(node.kind); i++) {
            kj_text_put(p->text, i ? ", " : "");
            print_angle(p, i ? node.right : node.left, KJ_SUM_LEVEL);
        }
        kj_text_put(p->text, ")");
    }
}

static void count_use(printer *p, kj_angle angle)
{
    if (is_sound(p->ir, angle) && kj_node_arity(p->ir->nodes.items[angle].kind) && p->usages[angle].uses < 2)
        p->usages[angle].uses++;
}

static void choose_names(printer *p)
{
    const kj_ir *ir = p->ir;
    for (size_t i = 0; i < ir->ops.count; i++)
        for (uint32_t a = 0; a < kj_angle_count(&ir->ops.items[i]); a++)
            count_use(p, kj_arguments(ir, &ir->ops.items[i])[a]);
    for (size_t i = ir->nodes.count; i--;)
        for (unsigned a = 0; p->usages[i].uses && a < kj_node_arity(ir->nodes.items[i].kind); a++)
            count_use(p, a ? ir->nodes.items[i].right : ir->nodes.items[i].left);
    for (size_t i = 0; i < ir->nodes.count; i++) {
        if (p->usages[i].uses != 1)
            continue;
        kj_node node = ir->nodes.items[i];
        uint8_t right = kj_node_arity(node.kind) == 2 ? p->usages[node.right].depth : 0;
        int depth = 1 + KJ_MAX(p->usages[node.left].depth, right);
        p->usages[i] =
            depth < MAX_INLINE_DEPTH ? (usage){.uses = 1, .depth = (uint8_t)depth} : (usage){.uses = 2};
    }
}

static void indent(printer *p, size_t extra)
{
    size_t levels = KJ_MIN(p->structures, MAX_INDENTS) + p->body_ends.count + extra;
    if (levels)
        kj_text_format(p->text, "%*s", (int)(INDENT * levels), "");
}

/* Nodes follow their operands, so all that `angle` needs comes before it. */
static void define_through(printer *p, kj_angle angle)
{
    for (; p->nodes_seen <= angle && p->nodes_seen < p->ir->nodes.count; p->nodes_seen++) {
        if (p->usages[p->nodes_seen].uses < 2)
            continue;
        indent(p, 0);
        kj_text_format(p->text, "%%%u = ", p->names);
        print_angle(p, (kj_angle)p->nodes_seen, KJ_SUM_LEVEL);
        kj_text_put(p->text, "\n");
        p->usages[p->nodes_seen].name = ++p->names;
    }
}

static void print_complex(kj_text *text, const double *entry)
{
    kj_text_number(text, entry[0]);
    if (entry[1] != 0 || signbit(entry[1])) {
        kj_text_put(text, signbit(entry[1]) ? "" : "+");
        kj_text_number(text, entry[1]);
        kj_text_put(text, "i");
    }
}

/* A line holds a row of a matrix, or a few entries of any other table. */
static void print_entries(printer *p, const kj_op *op)
{
    const kj_ir *ir = p->ir;
    uint64_t count = 0, row = 1, first = *kj_arguments(ir, op);
    const void *entries = NULL;
    for (uint32_t i = 0; i < op->operand_count; i++)
        row <<= kj_role_of(kj_operands(ir, op)[i]) == KJ_ROLE_TARGET && row < kj_bit(KJ_MAX_TABLE_QUBITS);
    if (kj_has_table(op)) {
        entries = kj_op_table(ir, op);
        count = entries ? kj_table_bytes(entries) /
                              (op->kind == KJ_OP_PERMUTATION ? 3 * sizeof(uint32_t) : 2 * sizeof(double))
                        : 0;
        row = op->kind == KJ_OP_MULTIPLEX ? row : op->kind == KJ_OP_PERMUTATION ? 16 : 4;
    } else if (first + kj_number_count(ir, op) <= ir->numbers.count) {
        entries = ir->numbers.items + first;
        count = kj_number_count(ir, op) / 2;
    }
    kj_text_put(p->text, " [\n");
    for (size_t i = 0; i < count && !p->text->failed; i++) {
        if (i % row == 0)
            indent(p, 1);
        if (op->kind == KJ_OP_PERMUTATION)
            kj_text_format(p->text, "%u", ((const uint32_t *)entries)[i]);
        else
            print_complex(p->text, (const double *)entries + 2 * i);
        kj_text_put(p->text, (i + 1) % row && i + 1 < count ? ", " : "\n");
    }
    indent(p, 0);
    kj_text_put(p->text, "]");
}

static void print_strings(const printer *p, const kj_op *op)
{
    uint32_t width = KJ_MIN(kj_role_count(p->ir, op, KJ_ROLE_TARGET), KJ_MAX_STRING_LETTERS);
    kj_text_put(p->text, " [");
    for (uint32_t i = 0; i < op->variant; i++) {
        kj_text_put(p->text, i ? " " : "");
        for (uint32_t k = 0; k < width; k++)
            kj_text_append(p->text, &KJ_LETTERS[kj_fault_letter(p->ir, op, i, k)], 1);
    }
    kj_text_put(p->text, "]");
}

static void print_classical(printer *p, const kj_op *op)
{
    kj_control control = op->kind == KJ_OP_CONTROL ? op->variant : KJ_CONTROLS;
    p->structures -= p->structures && (control == KJ_CONTROL_ELSE || control == KJ_CONTROL_END);
    indent(p, 0);
    const uint32_t *argument = kj_arguments(p->ir, op);
    const kj_op_syntax *syntax = kj_syntax_of(op);
    bool sets = *syntax->shape == '=';
    if (sets)
        kj_text_format(p->text, "v%u = ", *argument++);
    kj_text_put(p->text, syntax->name);
    for (const char *letter = syntax->shape + sets; *letter; letter++) {
        if (*letter == '{')
            kj_text_put(p->text, " {");
        else if (*letter == 'w')
            kj_text_format(p->text, " %" PRIu64, (uint64_t)argument[1] << 32 | argument[0]);
        else
            kj_text_format(p->text, " %.*s%u", *letter != 'n', letter, *argument++);
    }
    kj_text_put(p->text, "\n");
    p->structures += kj_opens_structure(control) || control == KJ_CONTROL_ELSE;
}

static void print_op(printer *p, size_t index)
{
    const kj_op *op = &p->ir->ops.items[index];
    const uint32_t *arguments = kj_arguments(p->ir, op);
    const kj_op_traits *syntax = &kj_op_kinds[op->kind];
    uint32_t angles = kj_angle_count(op);
    for (uint32_t i = 0; i < angles; i++)
        define_through(p, arguments[i]);
    indent(p, 0);
    kj_text_put(p->text, kj_op_name(op));
    for (uint32_t i = 0; i < angles; i++) {
        kj_text_put(p->text, i ? ", " : "(");
        print_angle(p, arguments[i], KJ_SUM_LEVEL);
    }
    kj_text_put(p->text, angles ? ")" : "");
    if (syntax->flag && op->variant)
        kj_text_format(p->text, " %s", syntax->flag);
    for (uint32_t i = 0; i < op->operand_count; i++) {
        kj_operand operand = kj_operands(p->ir, op)[i];
        kj_text_put(p->text, " ");
        put_index(p->text, kj_role_letters[kj_role_of(operand)], kj_qubit_of(operand));
        kj_text_put(p->text, kj_role_suffixes[kj_role_of(operand)]);
    }
    switch (syntax->tail) {
    case KJ_TAIL_NONE: break;
    case KJ_TAIL_BIT: kj_text_format(p->text, " -> c%u", arguments[0]); break;
    case KJ_TAIL_VARIABLE: kj_text_format(p->text, " -> v%u", arguments[0]); break;
    case KJ_TAIL_MATRIX:
    case KJ_TAIL_TABLE: print_entries(p, op); break;
    case KJ_TAIL_STRINGS: print_strings(p, op); break;
    case KJ_TAIL_BODY:
        kj_text_put(p->text, " {");
        p->text->failed |= !KJ_PUSH(p->body_ends, index + arguments[0]);
        break;
    }
    kj_text_put(p->text, "\n");
    while (p->body_ends.count && p->body_ends.items[p->body_ends.count - 1] <= index) {
        p->body_ends.count--;
        indent(p, 0);
        kj_text_put(p->text, "}\n");
    }
}

static void print_declarations(const kj_ir *ir, kj_text *text)
{
    int version = ir->detectors.ends.count || ir->observables.ends.count ? 2 : 1;
    for (size_t i = 0; i < ir->ops.count; i++)
        version = kj_op_kinds[ir->ops.items[i].kind].traits & KJ_SINCE_2 ? 2 : version;
    kj_text_format(text, KJ_IR_MAGIC " %d\nqubits %u\n", version, ir->qubits);
    if (ir->bits && ir->zero_bits)
        kj_text_format(text, "bits %u" KJ_IR_ZERO_BITS "%u\n", ir->bits, ir->zero_bits);
    else if (ir->bits)
        kj_text_format(text, "bits %u\n", ir->bits);
    if (ir->variables)
        kj_text_format(text, "variables %u\n", ir->variables);
    for (size_t i = 0; i < ir->externs.count; i++) {
        kj_text_put(text, "extern ");
        print_name(text, ir->externs.items[i].name);
        kj_text_format(text, " \"%s\"\n", ir->externs.items[i].signature);
    }
    if (ir->elements && !ir->parameters.count) /* a canonical IR has left its names behind */
        kj_text_format(text, "parameter element[%u]\n", ir->elements);
    for (size_t i = 0; i < ir->parameters.count; i++) {
        const kj_parameter *parameter = &ir->parameters.items[i];
        bool is_state = i + 1 == ir->state_input;
        kj_text_put(text, is_state ? "state " : "parameter ");
        print_name(text, parameter->name);
        for (uint32_t axis = 0; !is_state && axis < parameter->rank; axis++)
            kj_text_format(text, "%c%" PRIu64, axis ? ',' : '[', parameter->shape[axis]);
        kj_text_put(text, parameter->rank && !is_state ? "]\n" : "\n");
    }
    kj_text_put(text, ir->ops.count ? "\n" : "");
}

static void print_parities(const char *word, const kj_lists *parities, kj_text *text)
{
    for (size_t i = 0, count; i < kj_list_count(parities); i++) {
        const uint32_t *bits = kj_list_at(parities, i, &count);
        kj_text_put(text, word);
        for (size_t k = 0; k < count; k++)
            kj_text_format(text, " c%u", bits[k]);
        kj_text_put(text, "\n");
    }
}

void kj_ir_print(const kj_ir *ir, kj_text *text)
{
    printer p = {.ir = ir, .text = text, .usages = kj_allocate(ir->nodes.count, sizeof *p.usages)};
    if (!p.usages) {
        text->failed = true;
        return;
    }
    choose_names(&p);
    print_declarations(ir, text);
    for (size_t i = 0; i < ir->ops.count && !text->failed; i++)
        if (!kj_is_quantum(&ir->ops.items[i]))
            print_classical(&p, &ir->ops.items[i]);
        else
            print_op(&p, i);
    print_parities("detector", &ir->detectors, text);
    print_parities("observable", &ir->observables, text);
    kj_free(p.usages);
    kj_free(p.body_ends.items);
}
