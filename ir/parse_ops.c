/* Reads the ops of saved IR. */
#include "ir/channels.h"
#include "ir/gates.h"
#include "ir/parser.h"
#include "ir/tables.h"
#include "ir/verify.h"

/* Classical ops */

/* A space in the name stands for any amount. */
static bool scan_name(kj_scanner *in, const kj_op *op)
{
    kj_scanner ahead = *in;
    for (const char *byte = kj_syntax_of(op)->name; *byte; byte++) {
        if (*byte == ' ')
            kj_scan_spaces(&ahead);
        else if (!kj_scan_text(&ahead, (char[]){*byte, '\0'}))
            return false;
    }
    unsigned char next = kj_scan_peek(&ahead, 0);
    if ((next >= 'a' && next <= 'z') || next == '_' || kj_scan_sees_digit(&ahead, 0))
        return false;
    *in = ahead;
    return true;
}

static kj_status scan_argument(kj_scanner *in, char letter, uint32_t *argument)
{
    uint64_t value;
    kj_scan_spaces(in);
    if (letter == '{')
        return kj_scan_text(in, "{") ? KJ_OK : kj_scan_expected(in, "'{'");
    size_t start = in->at;
    bool is_number = letter == 'n' || letter == 'w';
    if ((!is_number && !kj_scan_text(in, (char[]){letter, '\0'})) || !kj_scan_integer(in, &value)) {
        in->at = start;
        const char *named = letter == 'c' ? "a bit such as c0" : "a variable such as v0";
        return kj_scan_expected(in, is_number ? "a whole number" : named);
    }
    /* The scanner gives the largest number for any that is larger still. */
    kj_scanner digits = {in->source, start, NULL};
    if (letter == 'w'
            ? value == UINT64_MAX && !(kj_scan_text(&digits, "18446744073709551615") && digits.at == in->at)
            : value > UINT32_MAX)
        return kj_scan_fail(in, start, "this number is too large");
    argument[0] = (uint32_t)value;
    if (letter == 'w')
        argument[1] = (uint32_t)(value >> 32);
    return KJ_OK;
}

static bool find_form(kj_scanner *in, bool sets, kj_op *op)
{
    for (*op = (kj_op){.kind = KJ_OP_CONTROL}; !sets && op->variant < KJ_CONTROLS; op->variant++)
        if (scan_name(in, op))
            return true;
    for (*op = (kj_op){.kind = KJ_OP_COMPUTE}; op->variant < (uint16_t)KJ_COMPUTATIONS; op->variant++)
        if ((*kj_syntax_of(op)->shape == '=') == sets && scan_name(in, op))
            return true;
    return false;
}

/* classical = (variable '=')? a name from the syntax tables, then the arguments of its shape */
static kj_status parse_classical(kj_ir_parser *p, kj_spelling name)
{
    kj_scanner *in = &p->in;
    uint32_t arguments[3] = {0}, *argument = arguments;
    in->at = name.offset;
    bool sets = kj_scan_peek(in, 0) == 'v' && kj_scan_sees_digit(in, 1);
    if (sets) {
        KJ_TRY(scan_argument(in, 'v', argument++));
        if (!kj_scan_accept(in, "="))
            return kj_scan_expected(in, "'='");
        kj_scan_spaces(in);
    }
    kj_op op;
    if (!find_form(in, sets, &op)) {
        if (!sets && name.length)
            return kj_scan_fail(in, name.offset, "there is no operation '%.*s'", KJ_QUOTE(name));
        return kj_scan_expected(in,
                                sets ? "a function such as add or load" : "an operation or a declaration");
    }
    for (const char *letter = kj_syntax_of(&op)->shape + sets; *letter; letter++)
        KJ_TRY(scan_argument(in, *letter, argument++));
    kj_status status = kj_ir_add(p->ir, op.kind, op.variant, NULL, 0, arguments, in->error);
    if (status == KJ_OK)
        status = kj_nesting_follow(&p->structures, p->ir, &p->ir->ops.items[p->ir->ops.count - 1], in->error);
    return kj_scan_place(in, name.offset, status);
}

/* Ops on qubits */

/* operand = 'q' integer ('=0' | '=1')? | ('X' | 'Y' | 'Z' | 's') integer */
static kj_status parse_operands(kj_ir_parser *p)
{
    for (p->operands.count = 0;;) {
        size_t start = kj_next_offset(p);
        char letter = (char)kj_scan_peek(&p->in, 0);
        const char *found = memchr(kj_role_letters, letter, KJ_ROLE_SELECT + 1);
        if (!found || !kj_scan_sees_digit(&p->in, 1))
            return KJ_OK;
        p->in.at++;
        uint64_t qubit;
        kj_scan_integer(&p->in, &qubit);
        if (qubit >= p->ir->qubits)
            return kj_scan_fail(&p->in, start, "there is no such qubit: the circuit has %u", p->ir->qubits);
        kj_role role = (kj_role)(found - kj_role_letters);
        if (role == KJ_ROLE_TARGET && kj_scan_text(&p->in, kj_role_suffixes[KJ_ROLE_IF_ZERO]))
            role = KJ_ROLE_IF_ZERO;
        else if (role == KJ_ROLE_TARGET && kj_scan_text(&p->in, kj_role_suffixes[KJ_ROLE_IF_ONE]))
            role = KJ_ROLE_IF_ONE;
        if (!KJ_PUSH(p->operands, kj_make_operand((uint32_t)qubit, role)))
            return kj_out_of_memory(p->in.error);
    }
}

static kj_status parse_part(kj_ir_parser *p, bool negative)
{
    double value;
    if (!kj_scan_number(&p->in, &value))
        return kj_scan_expected(&p->in, "an entry of the matrix, such as 0.5-0.5i, or ']'");
    return KJ_PUSH(p->entries, negative ? -value : value) ? KJ_OK : kj_out_of_memory(p->in.error);
}

/* matrix = '[' ('-'? number (('+' | '-') number 'i')? ','?)* ']', over any number of lines */
static kj_status parse_matrix(kj_ir_parser *p)
{
    if (!kj_scan_accept(&p->in, "["))
        return kj_scan_expected(&p->in, "'[' and the entries of the matrix");
    p->entries.count = 0;
    for (kj_scan_lines(&p->in); !kj_scan_accept(&p->in, "]"); kj_scan_lines(&p->in)) {
        KJ_TRY(parse_part(p, kj_scan_text(&p->in, "-")));
        bool negative = kj_scan_text(&p->in, "-");
        if (negative || kj_scan_text(&p->in, "+")) {
            KJ_TRY(parse_part(p, negative));
            if (!kj_scan_text(&p->in, "i"))
                return kj_scan_expected(&p->in, "'i' after the imaginary part");
        } else if (!KJ_PUSH(p->entries, 0)) {
            return kj_out_of_memory(p->in.error);
        }
        kj_scan_accept(&p->in, ",");
    }
    return KJ_OK;
}

/* images = '[' (integer ','?)* ']', over any number of lines */
static kj_status parse_images(kj_ir_parser *p)
{
    if (!kj_scan_accept(&p->in, "["))
        return kj_scan_expected(&p->in, "'[' and the entries of the table");
    p->images.count = 0;
    for (kj_scan_lines(&p->in); !kj_scan_accept(&p->in, "]"); kj_scan_lines(&p->in)) {
        uint32_t image;
        KJ_TRY(scan_argument(&p->in, 'n', &image));
        if (!KJ_PUSH(p->images, image))
            return kj_out_of_memory(p->in.error);
        kj_scan_accept(&p->in, ",");
    }
    return KJ_OK;
}

static kj_status parse_table(kj_ir_parser *p, const kj_op *op, uint32_t operand_count, size_t offset)
{
    bool whole = op->kind == KJ_OP_PERMUTATION;
    KJ_TRY(whole ? parse_images(p) : parse_matrix(p));
    const void *table = whole ? (const void *)p->images.items : p->entries.items;
    return kj_scan_place(&p->in, offset,
                         kj_ir_add_table(p->ir, op->kind, op->variant, table,
                                         whole ? p->images.count : p->entries.count, p->operands.items,
                                         operand_count, p->in.error));
}

/* strings = '[' word* ']', with a word for each of the rates, which are in `images` */
static kj_status parse_strings(kj_ir_parser *p, uint32_t width, size_t offset)
{
    if (!kj_scan_accept(&p->in, "["))
        return kj_scan_expected(&p->in, "'[' and the Pauli strings");
    p->unquoted.count = 0;
    for (size_t i = 0; i < p->images.count; i++) {
        kj_spelling string = kj_read_word(p);
        if (string.length != width || !width)
            return kj_scan_fail(&p->in, string.offset,
                                "each rate needs a string with a letter for each qubit");
        if (!KJ_APPEND(p->unquoted, string.text, width))
            return kj_out_of_memory(p->in.error);
    }
    if (!kj_scan_accept(&p->in, "]"))
        return kj_scan_expected(&p->in, "']' after a string for each rate");
    return kj_scan_place(&p->in, offset,
                         kj_ir_add_pauli_channel(p->ir, p->unquoted.items, p->images.items,
                                                 (uint32_t)p->images.count, p->operands.items, width,
                                                 p->in.error));
}

static bool find_op(kj_spelling name, kj_op *op)
{
    const kj_gate *gate = kj_gate_find(name.text, name.length);
    *op = (kj_op){.kind = KJ_OP_GATE, .variant = gate ? (uint16_t)(gate - kj_gates) : 0};
    if (gate)
        return true;
    for (op->kind = 0; op->kind < (uint16_t)KJ_OP_KINDS; op->kind++)
        if (op->kind != KJ_OP_GATE && kj_is_quantum(op) && !kj_is_internal(op) &&
            kj_word_is(name, kj_op_name(op)))
            return true;
    return false;
}

/* op = word arguments? flag? operand* ('->' (bit | variable) | matrix | images | strings | '{')? */
kj_status kj_parse_op(kj_ir_parser *p, kj_spelling name)
{
    kj_op op;
    if (!find_op(name, &op))
        return parse_classical(p, name);
    const kj_op_traits *syntax = &kj_op_kinds[op.kind];
    uint32_t arguments[KJ_MAX_GATE_ANGLES] = {0};
    KJ_TRY(syntax->tail == KJ_TAIL_STRINGS
               ? kj_parse_rates(p)
               : kj_parse_arguments(p, kj_op_name(&op), name.offset, kj_angle_count(&op), arguments));
    if (syntax->flag)
        op.variant = kj_accept_word(p, syntax->flag);
    KJ_TRY(parse_operands(p));
    uint32_t count = (uint32_t)KJ_MIN(p->operands.count, UINT32_MAX);
    kj_scanner ahead = p->in;
    switch (syntax->tail) {
    case KJ_TAIL_NONE:
        if (!kj_scan_lines(&ahead) && !kj_scan_done(&ahead))
            return kj_scan_expected(&p->in, "an operand such as q0, X0 or q0=1");
        break;
    case KJ_TAIL_BIT:
    case KJ_TAIL_VARIABLE:
        if (!kj_scan_accept(&p->in, "->"))
            return kj_scan_expected(&p->in, syntax->tail == KJ_TAIL_BIT ? "'->' and a bit" : "'->'");
        KJ_TRY(kj_parse_bit_or_variable(p, syntax->tail == KJ_TAIL_BIT, arguments));
        break;
    case KJ_TAIL_MATRIX:
        KJ_TRY(parse_matrix(p));
        if (op.kind == KJ_OP_KRAUS)
            return kj_scan_place(&p->in, name.offset,
                                 kj_ir_add_kraus(p->ir, p->entries.items, p->entries.count, p->operands.items,
                                                 count, false, p->in.error));
        return kj_scan_place(&p->in, name.offset,
                             kj_ir_add_matrix(p->ir, p->entries.items, p->entries.count, p->operands.items,
                                              count, p->in.error));
    case KJ_TAIL_TABLE: return parse_table(p, &op, count, name.offset);
    case KJ_TAIL_STRINGS: return parse_strings(p, count, name.offset);
    case KJ_TAIL_BODY:
        if (!kj_scan_accept(&p->in, "{"))
            return kj_scan_expected(&p->in, "'{'");
        if (!KJ_PUSH(p->bodies, (kj_open_body){p->ir->ops.count, name.offset}))
            return kj_out_of_memory(p->in.error);
        break;
    }
    return kj_scan_place(
        &p->in, name.offset,
        kj_ir_add(p->ir, op.kind, op.variant, p->operands.items, count, arguments, p->in.error));
}
