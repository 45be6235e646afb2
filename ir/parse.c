/* Reads a file of saved IR, and its declarations. */
#include <inttypes.h>

#include "ir/parser.h"
#include "ir/verify.h"

static kj_status parse_size(kj_ir_parser *p, kj_spelling name, uint32_t limit, uint32_t *size)
{
    if (*size)
        return kj_scan_fail(&p->in, name.offset, "'%.*s' is already given", KJ_QUOTE(name));
    size_t start = kj_next_offset(p);
    uint64_t value;
    if (!kj_scan_integer(&p->in, &value))
        return kj_scan_expected(&p->in, "a whole number");
    if (value > limit)
        return kj_fail_at(p->in.error, KJ_TOO_LARGE, p->in.source, start,
                          "a circuit may have at most %u %.*s", limit, KJ_QUOTE(name));
    *size = (uint32_t)value;
    return KJ_OK;
}

static kj_status parse_bits(kj_ir_parser *p, kj_spelling name)
{
    KJ_TRY(parse_size(p, name, KJ_MAX_BITS, &p->ir->bits));
    kj_scanner comment = p->in;
    uint64_t zero_bits;
    if (kj_scan_text(&comment, KJ_IR_ZERO_BITS) && kj_scan_integer(&comment, &zero_bits))
        p->ir->zero_bits = (uint32_t)KJ_MIN(zero_bits, p->ir->bits);
    return KJ_OK;
}

/* parameter = 'parameter' name indices */
static kj_status parse_parameter(kj_ir_parser *p)
{
    kj_spelling name;
    uint64_t shape[KJ_MAX_RANK];
    uint32_t rank;
    KJ_TRY(kj_parse_name(p, "a parameter's name", &name));
    KJ_TRY(kj_parse_indices(p, shape, &rank));
    return kj_scan_place(&p->in, name.offset,
                         kj_ir_add_parameter(p->ir, name.text, name.length, shape, rank, p->in.error));
}

/* state = 'state' name */
static kj_status parse_state(kj_ir_parser *p)
{
    kj_spelling name;
    KJ_TRY(kj_parse_name(p, "a state's name", &name));
    if (!p->ir->qubits)
        return kj_scan_fail(&p->in, name.offset, "the qubits must be declared before the state");
    return kj_scan_place(&p->in, name.offset,
                         kj_ir_add_state_input(p->ir, name.text, name.length, p->in.error));
}

/* extern = 'extern' name '"' signature '"' */
static kj_status parse_extern(kj_ir_parser *p)
{
    kj_spelling name;
    char signature[KJ_MAX_EXTERN_ARGUMENTS + 2] = "";
    KJ_TRY(kj_parse_name(p, "an extern's name", &name));
    if (!kj_scan_accept(&p->in, "\""))
        return kj_scan_expected(&p->in, "a signature in quotation marks");
    for (size_t i = 0; !kj_scan_text(&p->in, "\""); p->in.at++) {
        if (i + 1 == sizeof signature || kj_scan_peek(&p->in, 0) < ' ')
            return kj_scan_expected(&p->in, "a closing quotation mark");
        signature[i++] = (char)kj_scan_peek(&p->in, 0);
    }
    KJ_TRY(kj_scan_place(&p->in, name.offset,
                         kj_ir_add_extern(p->ir, name.text, name.length, signature, p->in.error)));
    kj_error_place(&p->ir->externs.items[p->ir->externs.count - 1].unbound, p->in.source, name.offset);
    return KJ_OK;
}

/* parity = ('detector' | 'observable') bit* */
static kj_status parse_parity(kj_ir_parser *p, kj_spelling name, kj_lists *parities)
{
    if (kj_list_count(parities) == KJ_MAX_BITS)
        return kj_fail_at(p->in.error, KJ_TOO_LARGE, p->in.source, name.offset,
                          "a circuit may have at most %d of these", KJ_MAX_BITS);
    for (kj_next_offset(p); kj_scan_peek(&p->in, 0) == 'c'; kj_next_offset(p)) {
        uint32_t bit;
        KJ_TRY(kj_parse_bit_or_variable(p, true, &bit));
        if (!KJ_PUSH(parities->items, bit))
            return kj_out_of_memory(p->in.error);
    }
    return kj_lists_close(parities) ? KJ_OK : kj_out_of_memory(p->in.error);
}

/* line = ('qubits' | 'bits' | 'variables') integer | parameter | state | extern | parity | definition | op |
 * '}' */
static kj_status parse_line(kj_ir_parser *p)
{
    if (kj_scan_accept(&p->in, "%"))
        return kj_parse_definition(p);
    if (p->bodies.count && kj_scan_accept(&p->in, "}")) {
        kj_open_body body = p->bodies.items[--p->bodies.count];
        *kj_arguments(p->ir, &p->ir->ops.items[body.op]) = (uint32_t)(p->ir->ops.count - body.op - 1);
        return kj_scan_place(&p->in, body.offset, kj_verify_block(p->ir, body.op, p->in.error));
    }
    kj_spelling name = kj_read_word(p);
    if (kj_word_is(name, "qubits"))
        return parse_size(p, name, KJ_MAX_QUBITS, &p->ir->qubits);
    if (kj_word_is(name, "bits"))
        return parse_bits(p, name);
    if (kj_word_is(name, "parameter"))
        return parse_parameter(p);
    if (kj_word_is(name, "state"))
        return parse_state(p);
    if (kj_word_is(name, "variables"))
        return parse_size(p, name, KJ_MAX_VARIABLES, &p->ir->variables);
    if (kj_word_is(name, "detector") || kj_word_is(name, "observable"))
        return parse_parity(p, name, *name.text == 'd' ? &p->ir->detectors : &p->ir->observables);
    return kj_word_is(name, "extern") ? parse_extern(p) : kj_parse_op(p, name);
}

/* file = 'ketjit-ir' integer line*, each ended by a line end */
static kj_status parse_file(kj_ir_parser *p)
{
    kj_scan_lines(&p->in);
    if (!kj_scan_accept(&p->in, KJ_IR_MAGIC))
        return kj_scan_expected(&p->in, "'" KJ_IR_MAGIC "' and a version");
    size_t start = kj_next_offset(p);
    uint64_t version;
    if (!kj_scan_integer(&p->in, &version))
        return kj_scan_expected(&p->in, "the version of the format");
    if (version == 0)
        return kj_scan_fail(&p->in, start, "versions of the format start at 1");
    if (version > KJ_IR_VERSION)
        return kj_scan_fail(&p->in, start,
                            "this IR has version %" PRIu64
                            ", but this ketjit reads up to version %d; upgrade ketjit to open it",
                            version, KJ_IR_VERSION);
    for (;;) {
        bool ended = kj_scan_lines(&p->in);
        if (kj_scan_done(&p->in))
            break;
        KJ_TRY(ended ? parse_line(p) : kj_scan_expected(&p->in, "the end of the line"));
    }
    if (p->bodies.count)
        return kj_scan_fail(&p->in, p->bodies.items[p->bodies.count - 1].offset, "this '{' is never closed");
    if (p->structures.open.count)
        return kj_scan_expected(&p->in, "'}'");
    return KJ_OK;
}

bool kj_ir_text_detect(const kj_source *source)
{
    kj_scanner in = {source, 0, NULL};
    kj_scan_lines(&in);
    return kj_scan_text(&in, KJ_IR_MAGIC);
}

kj_status kj_ir_parse(const kj_source *source, kj_ir *ir, kj_error **error)
{
    KJ_TRY(kj_scan_refuse_strays(source, error));
    kj_ir_parser p = {.in = {source, 0, error}, .ir = ir};
    kj_status status = parse_file(&p);
    kj_free(p.definitions.items);
    kj_free(p.bodies.items);
    kj_free(p.structures.open.items);
    kj_free(p.operands.items);
    kj_free(p.entries.items);
    kj_free(p.images.items);
    kj_free(p.unquoted.items);
    return status;
}
