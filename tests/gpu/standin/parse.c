#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "support/bits.h"
#include "support/table.h"
#include "tests/gpu/standin/ptx.h"

enum { SHARED_GAP = 128 }; /* before each array, so that a stray address is in none */

typedef struct symbol {
    enum { UNDECLARED, REGISTER, CONSTANT, LABEL } kind;
    uint64_t value;
} symbol;

typedef struct parser {
    const char *next;
    char token[NAME_BYTES]; /* empty at the end */
    uint32_t line;
    kernel *k;
    char dynamic[NAME_BYTES]; /* the name of the module's dynamic shared memory */
    kj_table names;
    KJ_ARRAY(symbol) symbols;
} parser;

static bool is_word(char c)
{
    return isalnum((unsigned char)c) || (c && strchr("_$%.", c));
}

static void advance(parser *p)
{
    while (isspace((unsigned char)*p->next) || strncmp(p->next, "//", 2) == 0) {
        p->line += *p->next == '\n';
        p->next += *p->next == '/' ? strcspn(p->next, "\n") : 1;
    }
    int length = *p->next != 0;
    while (is_word(*p->next) && is_word(p->next[length]))
        length++;
    snprintf(p->token, sizeof p->token, "%.*s", length, p->next);
    p->next += length;
}

static bool take(parser *p, const char *token)
{
    bool found = strcmp(p->token, token) == 0;
    if (found)
        advance(p);
    return found;
}

static bool refuse(const parser *p, const char *wanted)
{
    return report("line %u: expected %s, but found '%s'", p->line, wanted, p->token);
}

static bool expect(parser *p, const char *token)
{
    return take(p, token) || refuse(p, token);
}

/* A float is written as its bits, after 0f or 0d. */
static bool read_number(parser *p, uint64_t *value)
{
    bool negative = take(p, "-"), bits = p->token[0] == '0' && p->token[1] && strchr("fd", p->token[1]);
    char *end;
    *value = strtoull(p->token + (bits ? 2 : 0), &end, bits ? 16 : 0);
    if (!isdigit((unsigned char)p->token[0]) || end[*end == 'U'])
        return refuse(p, "a number");
    *value = negative ? -*value : *value;
    advance(p);
    return true;
}

/* The pointer lasts until the next call. */
static symbol *find_symbol(parser *p, const char *name)
{
    uint32_t number = kj_table_add(&p->names, name, strlen(name));
    bool found = number != KJ_NOT_FOUND && (number < p->symbols.count || KJ_PUSH(p->symbols, (symbol){0}));
    if (!found)
        abort();
    return &p->symbols.items[number];
}

static operand add_constant(kernel *k, uint64_t value)
{
    if (!KJ_RESERVE(k->constants, 1))
        abort();
    for (size_t lane = 0; lane < LANES; lane++)
        k->constants.items[k->constants.count].of[lane] = value;
    return ~(operand)k->constants.count++;
}

static void declare_constant(parser *p, uint64_t value)
{
    *find_symbol(p, p->token) = (symbol){CONSTANT, (uint64_t)~add_constant(p->k, value)};
    advance(p);
}

static bool read_operand(parser *p, operand *read)
{
    uint64_t value;
    if (p->token[0] == '-' || isdigit((unsigned char)p->token[0])) {
        if (!read_number(p, &value))
            return false;
        *read = add_constant(p->k, value);
        return true;
    }
    const symbol *s = find_symbol(p, p->token);
    if (s->kind != REGISTER && s->kind != CONSTANT)
        return refuse(p, "a declared name");
    *read = s->kind == REGISTER ? (operand)s->value : ~(operand)s->value;
    advance(p);
    return true;
}

static bool read_type(const char *word, type *t)
{
    static const char *const names[] = {"b8",  "u8",  "s8",  "b16", "u16", "s16", "b32",
                                        "u32", "s32", "f32", "b64", "u64", "s64", "f64"};
    *t = (type){'p', 1};
    for (size_t i = 0; i < KJ_LENGTH(names); i++)
        if (strcmp(word, names[i]) == 0)
            *t = (type){word[0], (uint32_t)strtoul(word + 1, NULL, 10)};
    return t->bits > 1 || strcmp(word, "pred") == 0;
}

/* A spelling is a mnemonic without its types, its vector size and any .rn, which is the only rounding. */
typedef struct spelling {
    const char *name, *kinds; /* of type */
    opcode op;
    uint32_t operands, detail;
} spelling;

static const spelling spellings[] = {
    {"mov", "busfp", OP_MOVE, 2, 0},
    {"cvt", "usf", OP_CONVERT, 2, 0},
    {"selp", "busf", OP_SELECT, 4, 0},
    {"setp.eq", "busf", OP_COMPARE, 3, EQUAL},
    {"setp.ne", "busf", OP_COMPARE, 3, LESS | GREATER},
    {"setp.lt", "usf", OP_COMPARE, 3, LESS},
    {"setp.le", "usf", OP_COMPARE, 3, LESS | EQUAL},
    {"setp.gt", "usf", OP_COMPARE, 3, GREATER},
    {"setp.ge", "usf", OP_COMPARE, 3, GREATER | EQUAL},
    {"add", "usf", OP_ADD, 3, 0},
    {"sub", "usf", OP_SUBTRACT, 3, 0},
    {"mul", "f", OP_MULTIPLY, 3, 0},
    {"mul.lo", "us", OP_MULTIPLY, 3, 0},
    {"mul.wide", "us", OP_MULTIPLY, 3, true},
    {"fma", "f", OP_MULTIPLY_ADD, 4, 0},
    {"mad.lo", "us", OP_MULTIPLY_ADD, 4, 0},
    {"mad.wide", "us", OP_MULTIPLY_ADD, 4, true},
    {"neg", "sf", OP_NEGATE, 2, 0},
    {"rcp", "f", OP_RECIPROCAL, 2, 0},
    {"sqrt", "f", OP_ROOT, 2, 0},
    {"cvt.rni", "f", OP_ROUND, 2, 0},
    {"min", "u", OP_MINIMUM, 3, 0},
    {"max", "u", OP_MAXIMUM, 3, 0},
    {"and", "bp", OP_AND, 3, 0},
    {"or", "bp", OP_OR, 3, 0},
    {"xor", "bp", OP_XOR, 3, 0},
    {"not", "bp", OP_NOT, 2, 0},
    {"shl", "b", OP_LEFT, 3, 0},
    {"shr", "bus", OP_RIGHT, 3, 0},
    {"bfe", "us", OP_FIELD, 4, 0},
    {"popc", "b", OP_COUNT, 2, 0},
    {"ld.param", "bu", OP_LOAD, 1, PARAMETER},
    {"ld.global", "buf", OP_LOAD, 1, GLOBAL},
    {"ld.shared", "buf", OP_LOAD, 1, SHARED},
    {"st.global", "buf", OP_STORE, 1, GLOBAL},
    {"st.shared", "buf", OP_STORE, 1, SHARED},
    {"shfl.sync.bfly", "b", OP_SHUFFLE, 5, 0},
    {"bra", "", OP_BRANCH, 0, 0},
    {"bra.uni", "", OP_BRANCH, 0, 0},
    {"bar.sync", "", OP_BARRIER, 1, 0},
    {"ret", "", OP_RETURN, 0, 0},
};

static const spelling *read_mnemonic(const char *mnemonic, instruction *in)
{
    char words[NAME_BYTES], name[NAME_BYTES + 1] = "", *rest;
    snprintf(words, sizeof words, "%s", mnemonic);
    for (const char *word = strtok_r(words, ".", &rest); word; word = strtok_r(NULL, ".", &rest)) {
        type t;
        if (read_type(word, &t))
            *(in->type.bits ? &in->source : &in->type) = t;
        else if (strcmp(word, "v2") == 0 || strcmp(word, "v4") == 0)
            in->vector = (uint32_t)(word[1] - '0');
        else if (strcmp(word, "rn") != 0)
            snprintf(name + strlen(name), sizeof name - strlen(name), ".%s", word);
    }
    for (const spelling *s = spellings; s < spellings + KJ_LENGTH(spellings); s++) {
        if (strcmp(name + 1, s->name) != 0 || (in->type.bits ? !strchr(s->kinds, in->type.kind) : *s->kinds))
            continue;
        bool moves = s->op == OP_LOAD || s->op == OP_STORE;
        in->op = s->op;
        in->comparison = s->detail;
        in->space = moves ? (space)s->detail : NO_SPACE;
        in->wide = s->detail && (s->op == OP_MULTIPLY || s->op == OP_MULTIPLY_ADD);
        in->results = s->op == OP_LOAD ? in->vector : s->op < OP_LOAD || s->op == OP_SHUFFLE;
        bool converts = in->source.bits && (in->source.kind == 'f') == (in->type.kind == 'f');
        /* Memory is watched a word at a time, so nothing smaller may be stored. */
        bool rounds = s->op == OP_ROUND && converts && in->source.bits == in->type.bits;
        bool known = (s->op == OP_CONVERT ? converts : rounds || !in->source.bits) &&
                     (moves || in->vector == 1) && (s->op != OP_STORE || in->type.bits >= 32);
        return known ? s : NULL;
    }
    return NULL;
}

static bool read_operands(parser *p, instruction *in)
{
    bool listed = false;
    do {
        if (take(p, "{")) {
            listed = true;
            in->op = in->op != OP_MOVE ? in->op : in->count ? OP_PACK : OP_UNPACK;
        }
        bool address = take(p, "[");
        if (in->count == MAX_OPERANDS)
            return refuse(p, ";");
        if (!read_operand(p, &in->operands[in->count++]))
            return false;
        if (address && !((!take(p, "+") || read_number(p, &in->offset)) && expect(p, "]")))
            return false;
        listed = listed && !take(p, "}");
    } while (take(p, ","));
    in->results += in->op == OP_UNPACK;
    return !listed || refuse(p, "}");
}

static bool read_instruction(parser *p)
{
    instruction in = {.vector = 1, .line = p->line, .guarded = take(p, "@")};
    in.negated = in.guarded && take(p, "!");
    if (in.guarded && !read_operand(p, &in.guard))
        return false;
    const spelling *s = read_mnemonic(p->token, &in);
    if (!s || (in.guarded && in.op >= OP_SHUFFLE && in.op != OP_BRANCH))
        return report("line %u: unknown instruction '%s'", p->line, p->token);
    advance(p);
    if (in.op == OP_BRANCH) {
        const symbol *label = find_symbol(p, p->token);
        in.offset = (uint64_t)(label - p->symbols.items);
        advance(p);
    } else if (s->operands && !read_operands(p, &in)) {
        return false;
    }
    bool fits = in.count == s->operands + (in.space ? in.vector : in.op != s->op);
    for (uint32_t i = 0; i < in.results; i++)
        fits &= in.operands[i] >= SPECIAL_REGISTERS;
    if (in.space == PARAMETER) {
        fits &= in.type.bits <= 64 && !in.offset && (uint32_t)~in.operands[1] < p->k->parameters;
        in.op = OP_MOVE;
    }
    if (!fits)
        return report("line %u: the operands do not fit '%s'", in.line, s->name);
    return expect(p, ";") && KJ_PUSH(p->k->code, in);
}

static bool declare_registers(parser *p)
{
    char family[NAME_BYTES], name[2 * NAME_BYTES];
    uint64_t count = 0;
    advance(p);
    memcpy(family, p->token, sizeof family);
    advance(p);
    if (!take(p, "<"))
        *find_symbol(p, family) = (symbol){REGISTER, p->k->registers++};
    else if (!read_number(p, &count) || !expect(p, ">"))
        return false;
    for (uint32_t i = 0; i < count; i++) {
        snprintf(name, sizeof name, "%s%u", family, i);
        *find_symbol(p, name) = (symbol){REGISTER, p->k->registers++};
    }
    return expect(p, ";");
}

static bool declare_shared(parser *p)
{
    kernel *k = p->k;
    uint64_t alignment, bytes, start = (k->shared_end / SHARED_GAP + 2) * SHARED_GAP;
    if (!expect(p, ".align") || !read_number(p, &alignment) || !expect(p, ".b8"))
        return false;
    declare_constant(p, start);
    if (!expect(p, "[") || !read_number(p, &bytes) || !expect(p, "]") || !expect(p, ";") ||
        !KJ_RESERVE(k->shared, 1))
        return false;
    k->shared.items[k->shared.count++] = (array_bounds){start, start + bytes};
    k->shared_end = start + bytes;
    k->static_bytes += bytes;
    return k->static_bytes <= MAX_SHARED_BYTES || report("line %u: too much shared memory", p->line);
}

static bool declare_dynamic(parser *p)
{
    uint64_t alignment;
    if (!expect(p, ".shared") || !expect(p, ".align") || !read_number(p, &alignment) || !expect(p, ".b8"))
        return false;
    memcpy(p->dynamic, p->token, sizeof p->dynamic);
    advance(p);
    return expect(p, "[") && expect(p, "]") && expect(p, ";");
}

static bool read_body(parser *p)
{
    bool ok = expect(p, "{");
    for (uint32_t depth = 1; ok && depth;) {
        if (take(p, "{")) {
            depth++;
        } else if (take(p, "}")) {
            depth--;
        } else if (take(p, ".reg")) {
            ok = declare_registers(p);
        } else if (take(p, ".shared")) {
            ok = declare_shared(p);
        } else if (*p->next == ':') {
            *find_symbol(p, p->token) = (symbol){LABEL, p->k->code.count};
            p->next++;
            advance(p);
        } else {
            ok = read_instruction(p);
        }
    }
    for (size_t i = 0; ok && i < p->k->code.count; i++) {
        instruction *in = &p->k->code.items[i];
        if (in->op != OP_BRANCH)
            continue;
        ok = p->symbols.items[in->offset].kind == LABEL || report("line %u: no such label", in->line);
        in->offset = p->symbols.items[in->offset].value;
    }
    return ok && KJ_PUSH(p->k->code, ((instruction){.op = OP_RETURN}));
}

static bool read_kernel(parser *p)
{
    static const char *const special[SPECIAL_REGISTERS] = {"%tid.x", "%ntid.x", "%ctaid.x"};
    kernel *k = p->k;
    uint64_t number = MAX_THREADS;
    kj_table_release(&p->names);
    p->names = (kj_table){0};
    p->symbols.count = 0;
    for (; k->registers < SPECIAL_REGISTERS; k->registers++)
        *find_symbol(p, special[k->registers]) = (symbol){REGISTER, k->registers};
    memcpy(k->name, p->token, sizeof k->name);
    advance(p);
    if (!expect(p, "("))
        return false;
    for (; take(p, ".param"); take(p, ",")) {
        uint64_t alignment;
        if (!expect(p, ".u64") ||
            (take(p, ".ptr") && !(expect(p, ".global") && expect(p, ".align") && read_number(p, &alignment))))
            return false;
        declare_constant(p, 0);
        k->parameters++;
    }
    if (!expect(p, ")") || (take(p, ".maxntid") && !read_number(p, &number)))
        return false;
    while (take(p, ","))
        if (!expect(p, "1"))
            return false;
    k->most_threads = (uint32_t)number;
    operand dynamic = add_constant(k, 0);
    *find_symbol(p, p->dynamic) = (symbol){CONSTANT, (uint64_t)~dynamic};
    if ((take(p, ".minnctapersm") && !read_number(p, &number)) || !read_body(p))
        return false;
    uint64_t start = (k->shared_end / SHARED_GAP + 2) * SHARED_GAP;
    for (size_t lane = 0; lane < LANES; lane++)
        k->constants.items[~dynamic].of[lane] = start;
    k->most_dynamic_bytes = (uint32_t)(MAX_SHARED_BYTES - k->static_bytes);
    return KJ_PUSH(k->shared, ((array_bounds){start, start}));
}

bool parse_module(const char *text, module *m)
{
    parser p = {text, .line = 1};
    bool ok = true;
    advance(&p);
    while (ok && *p.token) {
        if (take(&p, ".version") || take(&p, ".target")) {
            advance(&p);
        } else if (take(&p, ".extern")) {
            ok = declare_dynamic(&p);
        } else if (take(&p, ".address_size")) {
            ok = expect(&p, "64");
        } else {
            ok = expect(&p, ".visible") && expect(&p, ".entry") && KJ_PUSH(m->kernels, (kernel){0});
            p.k = ok ? &m->kernels.items[m->kernels.count - 1] : NULL;
            ok = ok && read_kernel(&p);
        }
    }
    kj_table_release(&p.names);
    kj_free(p.symbols.items);
    return ok;
}

void release_module(module *m)
{
    for (size_t i = 0; i < m->kernels.count; i++) {
        kj_free(m->kernels.items[i].code.items);
        kj_free(m->kernels.items[i].constants.items);
        kj_free(m->kernels.items[i].shared.items);
    }
    kj_free(m->kernels.items);
}
