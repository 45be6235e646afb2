#include "passes/clifford/classical.h"

#include "ir/classical.h"
#include "support/bits.h"

enum { WIDTH = 64 };

/* A variable's bits, of which those from `count` on are 0. */
typedef struct wired_word {
    uint32_t count;
    kj_wire bits[WIDTH];
} wired_word;

void kj_wired_start(kj_wired_code *c, const kj_ir *ir, kj_wires *wires)
{
    *c = (kj_wired_code){.wires = wires,
                         .live = KJ_ONE,
                         .bits = kj_allocate(ir->bits, sizeof *c->bits),
                         .variables = kj_allocate(ir->variables, sizeof *c->variables)};
    wires->failed |= !c->bits || !c->variables;
}

void kj_wired_release(kj_wired_code *c)
{
    kj_free(c->bits);
    kj_free(c->variables);
    kj_free(c->pool.items);
    kj_free(c->open.items);
}

static wired_word read_variable(const kj_wired_code *c, uint32_t variable)
{
    wired_word word = {.count = c->variables[variable].count};
    for (uint32_t i = 0; i < word.count; i++)
        word.bits[i] = c->pool.items[c->variables[variable].first + i];
    return word;
}

static void assign(const kj_wired_code *c, kj_wire *place, kj_wire value)
{
    kj_wires *w = c->wires;
    *place = c->live == KJ_ONE
                 ? value
                 : kj_wire_xor(w, *place, kj_wire_and(w, c->live, kj_wire_xor(w, *place, value)));
}

static void write_variable(kj_wired_code *c, uint32_t variable, const wired_word *value)
{
    wired_word word = read_variable(c, variable);
    word.count = KJ_MAX(word.count, value->count);
    for (uint32_t i = 0; i < word.count; i++)
        assign(c, &word.bits[i], value->bits[i]);
    while (word.count && word.bits[word.count - 1] == KJ_ZERO)
        word.count--;
    c->wires->failed |= c->pool.count > INT32_MAX || !KJ_APPEND(c->pool, word.bits, word.count);
    if (!c->wires->failed)
        c->variables[variable] = (kj_wired_value){(uint32_t)c->pool.count - word.count, word.count};
}

static wired_word constant(uint64_t value)
{
    wired_word word = {.count = value ? kj_highest(value) + 1 : 0};
    KJ_EACH_BIT (i, value)
        word.bits[i] = KJ_ONE;
    return word;
}

static bool is_constant(const wired_word *word, kj_word *value)
{
    value->bits = 0;
    for (uint32_t i = 0; i < word->count; i++) {
        if (word->bits[i] > KJ_ONE)
            return false;
        value->bits |= (uint64_t)word->bits[i] << i;
    }
    return true;
}

static kj_wire any_bit(kj_wires *w, const wired_word *word)
{
    kj_wire any = KJ_ZERO;
    for (uint32_t i = 0; i < word->count; i++)
        any = kj_wire_or(w, any, word->bits[i]);
    return any;
}

/* a + b, or a - b. Gives the carry out. */
static kj_wire add(kj_wires *w, wired_word *a, const wired_word *b, bool subtracts)
{
    kj_wire carry = subtracts;
    a->count = WIDTH;
    for (uint32_t i = 0; i < WIDTH; i++) {
        kj_wire left = a->bits[i], half = kj_wire_xor(w, left, b->bits[i] ^ subtracts);
        a->bits[i] = kj_wire_xor(w, half, carry);
        carry = kj_wire_xor(w, left, kj_wire_and(w, half, kj_wire_xor(w, left, carry)));
    }
    return carry;
}

static wired_word shifted(const wired_word *a, int64_t places, kj_wire fill)
{
    wired_word word = {.count = WIDTH};
    for (int64_t i = 0; i < WIDTH; i++)
        word.bits[i] = i < places ? KJ_ZERO : i - places < WIDTH ? a->bits[i - places] : fill;
    return word;
}

/* The result replaces `a`. False if there is no way. */
static bool apply(kj_wires *w, kj_computation function, wired_word *a, wired_word *b)
{
    kj_word left, right, result;
    bool is_fixed = is_constant(b, &right);
    if (is_fixed && is_constant(a, &left)) {
        bool works = kj_compute(function, left, right, &result, NULL) == KJ_OK;
        *a = constant(works ? result.bits : 0);
        return works;
    }
    switch (function) {
    case KJ_COMPUTE_COPY: return true;
    case KJ_COMPUTE_AND:
    case KJ_COMPUTE_OR:
    case KJ_COMPUTE_XOR:
    case KJ_COMPUTE_EQUAL:
        a->count = KJ_MAX(a->count, b->count);
        for (uint32_t i = 0; i < a->count; i++)
            a->bits[i] = (function == KJ_COMPUTE_AND  ? kj_wire_and
                          : function == KJ_COMPUTE_OR ? kj_wire_or
                                                      : kj_wire_xor)(w, a->bits[i], b->bits[i]);
        if (function == KJ_COMPUTE_EQUAL)
            *a = (wired_word){1, {any_bit(w, a) ^ 1}};
        return true;
    case KJ_COMPUTE_ADD:
    case KJ_COMPUTE_SUBTRACT: add(w, a, b, function == KJ_COMPUTE_SUBTRACT); return true;
    case KJ_COMPUTE_LESS:
    case KJ_COMPUTE_LESS_UNSIGNED:
        a->bits[WIDTH - 1] ^= function == KJ_COMPUTE_LESS;
        b->bits[WIDTH - 1] ^= function == KJ_COMPUTE_LESS;
        *a = (wired_word){1, {add(w, a, b, true) ^ 1}};
        return true;
    case KJ_COMPUTE_POPCOUNT:
        for (uint32_t i = 0; i < a->count; i++)
            add(w, b, &(wired_word){1, {a->bits[i]}}, false);
        *a = *b;
        return true;
    case KJ_COMPUTE_SHIFT_LEFT:
    case KJ_COMPUTE_SHIFT_RIGHT:
    case KJ_COMPUTE_SHIFT_RIGHT_UNSIGNED:
        if (is_fixed && right.bits < WIDTH)
            *a = shifted(a, function == KJ_COMPUTE_SHIFT_LEFT ? right.integer : -right.integer,
                         function == KJ_COMPUTE_SHIFT_RIGHT ? a->bits[WIDTH - 1] : KJ_ZERO);
        return is_fixed && right.bits < WIDTH;
    default: return false;
    }
}

static bool compute(kj_wired_code *c, kj_computation function, const uint32_t *arguments)
{
    wired_word value = {0};
    if (function == KJ_COMPUTE_CONSTANT) {
        value = constant((uint64_t)arguments[2] << 32 | arguments[1]);
    } else if (function == KJ_COMPUTE_LOAD) {
        for (; value.count < arguments[2]; value.count++)
            value.bits[value.count] = c->bits[arguments[1] + value.count];
    } else if (function == KJ_COMPUTE_STORE) {
        value = read_variable(c, *arguments);
        for (uint32_t i = 0; i < arguments[2]; i++)
            assign(c, &c->bits[arguments[1] + i], value.bits[i]);
        return true;
    } else if (function < KJ_COMPUTE_COPY) {
        return false;
    } else {
        wired_word other = kj_computation_arity(function) > 1 ? read_variable(c, arguments[2]) : value;
        value = read_variable(c, arguments[1]);
        if (!apply(c->wires, function, &value, &other))
            return false;
    }
    write_variable(c, *arguments, &value);
    return true;
}

/* The sets of shots are disjoint, so a union is an exclusive or. Fingerprints then show when all have
 * rejoined. */
static bool control(kj_wired_code *c, kj_control kind, uint32_t argument)
{
    kj_wires *w = c->wires;
    kj_wire live = c->live;
    if (kind == KJ_CONTROL_IF || kind == KJ_CONTROL_SCOPE) {
        wired_word condition = kind == KJ_CONTROL_IF ? read_variable(c, argument) : constant(1);
        c->live = kj_wire_and(w, live, any_bit(w, &condition));
        w->failed |= !KJ_PUSH(c->open, (kj_wired_structure){kj_wire_xor(w, live, c->live), KJ_ZERO});
    } else if (kind == KJ_CONTROL_ELSE || kind == KJ_CONTROL_END) {
        kj_wired_structure *top = &c->open.items[c->open.count - 1];
        c->live = top->otherwise;
        *top = (kj_wired_structure){KJ_ZERO, kj_wire_xor(w, top->done, live)};
        if (kind == KJ_CONTROL_END)
            c->live = kj_wire_xor(w, c->live, c->open.items[--c->open.count].done);
    } else if (kind == KJ_CONTROL_BREAK) {
        kj_wired_structure *left = &c->open.items[c->open.count - argument];
        left->done = kj_wire_xor(w, left->done, live);
        c->live = KJ_ZERO;
    } else {
        return false;
    }
    return true;
}

kj_status kj_wired_follow(kj_wired_code *c, const kj_ir *ir, const kj_op *op, kj_error **error)
{
    const uint32_t *arguments = kj_arguments(ir, op);
    if (op->kind == KJ_OP_CONTROL ? control(c, op->variant, *arguments)
                                  : c->live == KJ_ZERO || compute(c, op->variant, arguments))
        return KJ_OK;
    return kj_fail(error, KJ_INVALID, "the engine 'clifford' cannot run the classical operation '%s'",
                   kj_op_name(op));
}

void kj_wired_record(kj_wired_code *c, const kj_ir *ir, const kj_op *op, kj_wire outcome)
{
    if (op->kind == KJ_OP_MEASURE)
        assign(c, &c->bits[*kj_arguments(ir, op)], outcome);
    else
        write_variable(c, *kj_arguments(ir, op), &(wired_word){1, {outcome}});
}
