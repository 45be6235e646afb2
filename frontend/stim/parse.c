#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "frontend/stim/reader.h"
#include "support/bits.h"

enum { MAX_DEPTH = 100, MAX_QUOTED = 40 };
enum { TARGETS, RESULTS, DETECTORS, SIZES };

typedef struct open_block {
    uint32_t instruction;
    double before[SIZES];
} open_block;

typedef struct stim_parser {
    kj_scanner in;
    stim_file file;
    double sizes[SIZES]; /* so far, with the blocks that are closed unrolled */
    KJ_ARRAY(open_block) blocks;
    const char *name; /* of the instruction at hand, as it is written */
    int name_length;
} stim_parser;

#define NAME(p) (p)->name_length, (p)->name

static bool is_in_name(unsigned char c)
{
    return c == '_' || (c >= '0' && c <= '9') || ((c | 0x20) >= 'a' && (c | 0x20) <= 'z');
}

static size_t scan_name(kj_scanner *in)
{
    size_t start = in->at;
    while (is_in_name(kj_scan_peek(in, 0)))
        in->at++;
    return in->at - start;
}

static bool ends_line(kj_scanner *in)
{
    kj_scan_spaces(in);
    return kj_scan_done(in) || kj_scan_peek(in, 0) == '\n';
}

bool kj_stim_detect(const kj_source *source)
{
    const char *ending = strrchr(source->name, '.');
    if (ending && strcmp(ending, ".stim") == 0)
        return true;
    kj_scanner in = {source, 0, NULL};
    kj_scan_lines(&in);
    const char *name = source->text + in.at;
    if (!stim_find_type(name, scan_name(&in)))
        return false;
    for (; !ends_line(&in); in.at++)
        if (kj_scan_peek(&in, 0) == ';')
            return false;
    return true;
}

/* arguments = '(' number (',' number)* ')' */
static kj_status parse_arguments(stim_parser *p, stim_instruction *made)
{
    bool is_open = kj_scan_accept(&p->in, "(");
    for (bool more = is_open && !kj_scan_accept(&p->in, ")"); more; made->argument_count++) {
        bool negative = kj_scan_accept(&p->in, "-");
        if (!negative)
            kj_scan_text(&p->in, "+");
        size_t start = p->in.at;
        double value;
        if (!kj_scan_number(&p->in, &value))
            return kj_scan_expected(&p->in, "a number");
        if (!isfinite(value))
            return kj_scan_fail(&p->in, start, "this number is too large");
        if (!KJ_PUSH(p->file.arguments, negative ? -value : value))
            return kj_out_of_memory(p->in.error);
        more = kj_scan_accept(&p->in, ",");
        if (!more && !kj_scan_accept(&p->in, ")"))
            return kj_scan_expected(&p->in, "',' or ')'");
    }
    const stim_type *type = made->type;
    bool is_optional = type->kind == STIM_MEASURE || type->kind == STIM_PAD || type->kind == STIM_PRODUCTS;
    if (type->arguments == STIM_ANY_ARGUMENTS || made->argument_count == type->arguments ||
        (is_optional && !made->argument_count))
        return KJ_OK;
    return kj_scan_fail(&p->in, made->offset, "'%.*s' takes %s%u argument%s in parentheses, but has %u",
                        NAME(p), is_optional && type->arguments ? "at most " : "", type->arguments,
                        type->arguments == 1 ? "" : "s", made->argument_count);
}

/* target = '!'? ('X' | 'Y' | 'Z')? integer | 'rec[-' integer ']' | 'sweep[' integer ']' */
static kj_status parse_target(stim_parser *p, stim_target *target)
{
    *target = (stim_target){.offset = (uint32_t)p->in.at, .form = 'q', .inverted = kj_scan_text(&p->in, "!")};
    char letter = (char)(kj_scan_peek(&p->in, 0) & ~0x20);
    if (letter >= 'X' && letter <= 'Z') {
        target->form = letter;
        p->in.at++;
    } else if (!target->inverted && kj_scan_text(&p->in, "rec[")) {
        target->form = 'r';
        if (!kj_scan_text(&p->in, "-"))
            return kj_scan_expected(&p->in, "'-', since a record counts back from the last measurement");
    } else if (!target->inverted && kj_scan_text(&p->in, "sweep[")) {
        target->form = 's';
    }
    uint64_t value;
    bool is_bit = target->form == 'r' || target->form == 's';
    if (!kj_scan_integer(&p->in, &value))
        return kj_scan_expected(&p->in, is_bit ? "a whole number" : "a target such as 0, X1 or rec[-1]");
    if (is_bit && !kj_scan_text(&p->in, "]"))
        return kj_scan_expected(&p->in, "']'");
    if (!is_bit && value >= KJ_MAX_QUBITS - 1)
        return kj_fail_at(p->in.error, KJ_TOO_LARGE, p->in.source, target->offset,
                          "qubits are numbered below %d", KJ_MAX_QUBITS - 1);
    if (target->form == 'r' && (!value || (double)value > p->sizes[RESULTS]))
        return kj_scan_fail(&p->in, target->offset,
                            "there is no such record: %.0f measurements come before it", p->sizes[RESULTS]);
    target->value = (uint32_t)value;
    unsigned char next = kj_scan_peek(&p->in, 0);
    return next <= ' ' || next == '#' || next == '*' ? KJ_OK
                                                     : kj_scan_expected(&p->in, "a space after the target");
}

/* What the target should have been, or NULL. `place` counts it among the instruction's. */
static const char *check_target(const stim_type *type, stim_target target, uint32_t place)
{
    bool is_pauli = target.form >= 'X' && target.form <= 'Z';
    if (type->kind == STIM_PRODUCTS || type->kind == STIM_CORRELATED)
        return is_pauli ? NULL : "Pauli targets such as X0";
    if (target.joined)
        return "no products";
    if (type->kind == STIM_DETECTOR || type->kind == STIM_OBSERVABLE)
        return target.form == 'r' ? NULL : "only records such as rec[-1]";
    if (!type->width)
        return "no targets";
    if (type->kind == STIM_PAD)
        return target.form == 'q' && target.value < 2 && !target.inverted ? NULL : "only the values 0 and 1";
    if (target.inverted && type->kind != STIM_MEASURE)
        return "no inverted target";
    bool may_be_bit = type->feedback && type->feedback[place % 2] != '-';
    return target.form == 'q' || (may_be_bit && !is_pauli) ? NULL : "a qubit here";
}

static kj_status parse_targets(stim_parser *p, stim_instruction *made, uint32_t *groups)
{
    const stim_type *type = made->type;
    for (stim_target target = {0}; target.joined || !ends_line(&p->in); made->target_count++) {
        stim_target last = target;
        kj_scan_spaces(&p->in);
        KJ_TRY(parse_target(p, &target));
        target.joined = kj_scan_accept(&p->in, "*");
        const char *wanted = check_target(type, target, made->target_count);
        if (wanted)
            return kj_scan_fail(&p->in, target.offset, "'%.*s' takes %s", NAME(p), wanted);
        if (type->width == 2 && made->target_count % 2 && last.form == 'q' && target.form == 'q' &&
            last.value == target.value)
            return kj_scan_fail(&p->in, target.offset, "'%.*s' pairs qubit %u with itself", NAME(p),
                                target.value);
        if (target.form != 'r' && target.form != 's' && type->kind != STIM_PAD)
            p->file.qubits = KJ_MAX(p->file.qubits, target.value + 1);
        if (!KJ_PUSH(p->file.targets, target))
            return kj_out_of_memory(p->in.error);
        *groups += !target.joined;
    }
    if (type->width == 2 && made->target_count % 2)
        return kj_scan_fail(&p->in, made->offset, "'%.*s' takes pairs of targets, but has %u", NAME(p),
                            made->target_count);
    *groups /= KJ_MAX(type->width, 1);
    return KJ_OK;
}

static kj_status check_sizes(const stim_parser *p, size_t offset)
{
    static const char *const names[] = {"targets", "measurements", "detectors"};
    static const int limits[] = {KJ_MAX_OPS, KJ_MAX_BITS, KJ_MAX_BITS};
    for (unsigned i = 0; i < SIZES; i++)
        if (p->sizes[i] > limits[i])
            return kj_fail_at(p->in.error, KJ_TOO_LARGE, p->in.source, offset,
                              "with this unrolled, the circuit has %.4g %s, but the limit is %d", p->sizes[i],
                              names[i], limits[i]);
    return KJ_OK;
}

/* block = 'REPEAT' integer '{' line* '}' */
static kj_status open_repeat(stim_parser *p, stim_instruction made)
{
    uint64_t count;
    kj_scan_spaces(&p->in);
    size_t start = p->in.at;
    if (!kj_scan_integer(&p->in, &count))
        return kj_scan_expected(&p->in, "the number of repetitions");
    if (!count)
        return kj_scan_fail(&p->in, start, "a block must be repeated at least once");
    if (!kj_scan_accept(&p->in, "{"))
        return kj_scan_expected(&p->in, "'{'");
    if (p->blocks.count == MAX_DEPTH)
        return kj_fail_at(p->in.error, KJ_TOO_LARGE, p->in.source, made.offset, "blocks nest at most %d deep",
                          MAX_DEPTH);
    made.repeats = (uint32_t)KJ_MIN(count, UINT32_MAX);
    open_block block = {.instruction = (uint32_t)p->file.instructions.count};
    memcpy(block.before, p->sizes, sizeof p->sizes);
    return KJ_PUSH(p->blocks, block) && KJ_PUSH(p->file.instructions, made) ? KJ_OK
                                                                            : kj_out_of_memory(p->in.error);
}

static kj_status close_repeat(stim_parser *p)
{
    if (!p->blocks.count)
        return kj_scan_fail(&p->in, p->in.at - 1, "this '}' closes no REPEAT");
    open_block block = p->blocks.items[--p->blocks.count];
    stim_instruction *repeat = &p->file.instructions.items[block.instruction];
    repeat->end = (uint32_t)p->file.instructions.count;
    p->file.instructions.count -= repeat->end == block.instruction + 1;
    for (unsigned i = 0; i < SIZES; i++)
        p->sizes[i] += (p->sizes[i] - block.before[i]) * (repeat->repeats - 1);
    return check_sizes(p, repeat->offset);
}

/* instruction = name ('[' tag ']')? arguments? target* */
static kj_status parse_instruction(stim_parser *p)
{
    stim_instruction made = {.offset = (uint32_t)p->in.at,
                             .first_target = (uint32_t)p->file.targets.count,
                             .first_argument = (uint32_t)p->file.arguments.count};
    size_t length = scan_name(&p->in);
    p->name = p->in.source->text + made.offset;
    p->name_length = (int)KJ_MIN(length, MAX_QUOTED);
    const stim_type *type = made.type = stim_find_type(p->name, length);
    if (!type)
        return length ? kj_scan_fail(&p->in, made.offset, "there is no instruction '%.*s'", NAME(p))
                      : kj_scan_expected(&p->in, "an instruction");
    for (bool in_tag = kj_scan_text(&p->in, "["); in_tag && !kj_scan_text(&p->in, "]"); p->in.at++)
        if (kj_scan_done(&p->in) || kj_scan_peek(&p->in, 0) == '\n')
            return kj_scan_expected(&p->in, "']' after the tag");
    KJ_TRY(parse_arguments(p, &made));
    if (type->kind == STIM_REPEAT)
        return open_repeat(p, made);
    uint32_t groups = 0;
    KJ_TRY(parse_targets(p, &made, &groups));
    if (type->kind == STIM_REMARK)
        return KJ_OK;
    bool measures = type->kind == STIM_MEASURE || type->kind == STIM_PAD || type->kind == STIM_HERALDED ||
                    (type->kind == STIM_PRODUCTS && *type->body == 'M');
    p->sizes[TARGETS] += KJ_MAX(made.target_count, 1);
    p->sizes[RESULTS] += measures ? groups : 0;
    p->sizes[DETECTORS] += type->kind == STIM_DETECTOR;
    p->file.has_else |= type->kind == STIM_CORRELATED && *type->body;
    return KJ_PUSH(p->file.instructions, made) ? check_sizes(p, made.offset) : kj_out_of_memory(p->in.error);
}

static kj_status parse_file(stim_parser *p)
{
    for (kj_scan_lines(&p->in); !kj_scan_done(&p->in); kj_scan_lines(&p->in))
        KJ_TRY(kj_scan_text(&p->in, "}") ? close_repeat(p) : parse_instruction(p));
    if (p->blocks.count)
        return kj_scan_fail(
            &p->in, p->file.instructions.items[p->blocks.items[p->blocks.count - 1].instruction].offset,
            "this block is never closed");
    return KJ_OK;
}

kj_status kj_stim_parse(const kj_source *source, kj_ir *ir, kj_error **error)
{
    KJ_TRY(kj_scan_refuse_strays(source, error));
    stim_parser p = {.in = {source, 0, error}};
    kj_status status = parse_file(&p);
    /* Stim takes it for a circuit of nothing, but it is what a failed export leaves. */
    if (status == KJ_OK && !*source->text)
        status = kj_fail(error, KJ_INVALID, "%s is empty", source->name);
    if (status == KJ_OK)
        status = stim_lower(source, &p.file, ir, error);
    kj_free(p.file.instructions.items);
    kj_free(p.file.targets.items);
    kj_free(p.file.arguments.items);
    kj_free(p.blocks.items);
    return status;
}
