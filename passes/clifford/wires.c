#include "passes/clifford/wires.h"

#include "support/bits.h"

enum { FIXED_SLOTS = 2, UNREAD_SLOT = 1 };

#define UNKNOWN UINT32_MAX

static unsigned count_inputs(const kj_bit_op *op)
{
    return op->kind <= KJ_BIT_AND ? 2 : op->kind <= KJ_BIT_OUTPUT;
}

static const kj_late_wire *record_of(const kj_wires *w, kj_wire wire)
{
    uint32_t place = wire > KJ_ONE ? w->program.ops.items[wire / 2].to : 0;
    return place ? &w->late.items[place - 1] : NULL;
}

kj_wire kj_wire_now(const kj_wires *w, kj_wire wire)
{
    const kj_late_wire *late = record_of(w, wire);
    return late && late->value != UNKNOWN ? late->value ^ (wire & 1) : wire;
}

const kj_late_wire *kj_wire_if_late(const kj_wires *w, kj_wire wire)
{
    return record_of(w, kj_wire_now(w, wire));
}

static void make_late(kj_wires *w, const kj_late_wire *late)
{
    w->failed = w->failed || !KJ_PUSH(w->late, *late);
    if (!w->failed)
        w->program.ops.items[late->node].to = (uint32_t)w->late.count;
}

static kj_wire add_node(kj_wires *w, kj_bit_op node, kj_digest fingerprint)
{
    w->failed = w->failed || w->fingerprints.count == INT32_MAX || !KJ_RESERVE(w->program.ops, 1) ||
                !KJ_PUSH(w->fingerprints, fingerprint);
    if (w->failed)
        return KJ_ZERO;
    kj_late_wire late = {.node = (uint32_t)w->program.ops.count, .value = UNKNOWN};
    w->program.ops.items[w->program.ops.count++] = node;
    uint64_t waits = 0;
    for (unsigned k = 0; w->first_unknown < w->late.count && k < count_inputs(&node); k++) {
        const kj_late_wire *input = record_of(w, k ? node.b : node.a);
        for (unsigned i = 0; input && i < KJ_PROMISE_WORDS; i++)
            waits |= late.promises[i] |= input->promises[i];
    }
    if (waits)
        make_late(w, &late);
    return 2 * late.node;
}

void kj_wires_start(kj_wires *w)
{
    add_node(w, (kj_bit_op){.kind = KJ_BIT_COIN}, (kj_digest){0});
}

void kj_wires_release(kj_wires *w)
{
    kj_free(w->program.ops.items);
    kj_free(w->program.targets.items);
    kj_free(w->fingerprints.items);
    kj_free(w->late.items);
}

kj_wire kj_wire_add(kj_wires *w, kj_bit_kind kind, uint32_t a, uint32_t b)
{
    a = kind <= KJ_BIT_OUTPUT ? kj_wire_now(w, a) : a;
    return add_node(w, (kj_bit_op){kind, 0, a, b},
                    kj_hash(&w->fingerprints.count, sizeof w->fingerprints.count));
}

bool kj_wires_match(const kj_wires *w, kj_wire a, kj_wire b)
{
    a = kj_wire_now(w, a);
    b = kj_wire_now(w, b);
    if (a / 2 == b / 2)
        return true;
    kj_digest left = w->fingerprints.items[a / 2], right = w->fingerprints.items[b / 2];
    return left.low == right.low && left.high == right.high;
}

kj_wire kj_wire_xor(kj_wires *w, kj_wire a, kj_wire b)
{
    a = kj_wire_now(w, a);
    b = kj_wire_now(w, b);
    kj_wire negated = (a ^ b) & 1, early = KJ_MIN(a, b) & ~1U, late = KJ_MAX(a, b) & ~1U;
    if (!early)
        return late ^ negated;
    if (kj_wires_match(w, a, b))
        return negated;
    /* This is how a Hadamard gate comes to cost nothing. */
    kj_bit_op node = w->program.ops.items[late / 2];
    if (node.kind == KJ_BIT_XOR && (node.a == early || node.b == early))
        return node.a ^ node.b ^ early ^ negated;
    kj_digest left = w->fingerprints.items[a / 2], right = w->fingerprints.items[b / 2];
    return negated ^ add_node(w, (kj_bit_op){KJ_BIT_XOR, 0, early, late},
                              (kj_digest){left.low ^ right.low, left.high ^ right.high});
}

kj_wire kj_wire_and(kj_wires *w, kj_wire a, kj_wire b)
{
    a = kj_wire_now(w, a);
    b = kj_wire_now(w, b);
    if (KJ_MIN(a, b) <= KJ_ONE)
        return KJ_MIN(a, b) ? KJ_MAX(a, b) : KJ_ZERO;
    if (kj_wires_match(w, a, b))
        return (a ^ b) & 1 ? KJ_ZERO : a;
    return kj_wire_add(w, KJ_BIT_AND, a, b);
}

kj_wire kj_wire_promise(kj_wires *w, uint32_t number)
{
    kj_wire wire = kj_wire_add(w, KJ_BIT_COIN, 0, 0);
    kj_late_wire late = {.node = wire / 2, .value = UNKNOWN};
    late.promises[number / 64] = kj_bit(number);
    make_late(w, &late);
    return wire;
}

/* A late COPY is the only one of its STRIKE. */
static kj_wire rebuild(kj_wires *w, uint32_t index)
{
    kj_bit_op node = w->program.ops.items[index];
    if (node.kind == KJ_BIT_COIN || kj_wire_if_late(w, node.a) ||
        (count_inputs(&node) > 1 && kj_wire_if_late(w, node.b)))
        return UNKNOWN;
    if (node.kind != KJ_BIT_COPY)
        return (node.kind == KJ_BIT_XOR ? kj_wire_xor : kj_wire_and)(w, node.a, node.b);
    kj_wire copy = kj_wire_add(w, KJ_BIT_COPY, node.a, 0);
    kj_wire_add(w, KJ_BIT_STRIKE, 1, w->program.ops.items[index + 1].b);
    return copy;
}

void kj_wire_keep_promise(kj_wires *w, kj_wire promise, kj_wire value)
{
    if (w->failed)
        return;
    size_t place = w->program.ops.items[promise / 2].to - 1;
    w->late.items[place].value = kj_wire_now(w, value);
    for (size_t i = place + 1; i < w->late.count && !w->failed; i++)
        if (w->late.items[i].value == UNKNOWN)
            w->late.items[i].value = rebuild(w, w->late.items[i].node);
    while (w->first_unknown < w->late.count && w->late.items[w->first_unknown].value != UNKNOWN)
        w->first_unknown++;
}

static bool has_effect(const kj_bit_op *op)
{
    return op->kind == KJ_BIT_SIGN || op->kind == KJ_BIT_OUTPUT || op->kind == KJ_BIT_STAGE;
}

/* A node's last reader, or 0. One that is run but not read is its own. */
static void find_last_uses(const kj_bit_program *p, uint32_t *last_uses)
{
    for (uint32_t i = (uint32_t)p->ops.count; --i;) {
        const kj_bit_op *op = &p->ops.items[i];
        bool is_needed = has_effect(op);
        for (uint32_t k = 1; op->kind == KJ_BIT_STRIKE && k <= op->a; k++)
            is_needed |= last_uses[i - k] != 0;
        if (is_needed && !last_uses[i])
            last_uses[i] = i;
        for (unsigned k = 0; last_uses[i] && k < count_inputs(op); k++) {
            uint32_t *last = &last_uses[(k ? op->b : op->a) / 2];
            *last = KJ_MAX(*last, i);
        }
    }
}

static bool assign_slots(kj_bit_program *p, const uint32_t *last_uses, uint32_t *slots, kj_words *spare)
{
    size_t count = p->ops.count;
    p->ops.count = 0;
    p->slots = FIXED_SLOTS;
    for (uint32_t i = 1; i < count; i++) {
        kj_bit_op op = p->ops.items[i];
        slots[i] = op.to = UNREAD_SLOT;
        if (!last_uses[i])
            continue;
        for (unsigned k = count_inputs(&op); k--;) {
            kj_wire *input = k ? &op.b : &op.a;
            if (*input > KJ_ONE && last_uses[*input / 2] == i && !KJ_PUSH(*spare, slots[*input / 2]))
                return false;
            *input = 2 * slots[*input / 2] + *input % 2;
        }
        if (op.kind == KJ_BIT_STRIKE) {
            op.to = (uint32_t)p->targets.count;
            if (!KJ_APPEND(p->targets, slots + i - op.a, op.a))
                return false;
        } else if (last_uses[i] > i) {
            slots[i] = op.to = spare->count ? spare->items[--spare->count] : p->slots++;
        }
        if (op.kind != KJ_BIT_COPY || op.a != 2 * op.to)
            p->ops.items[p->ops.count++] = op;
    }
    return true;
}

void kj_wires_allocate(kj_wires *w)
{
    size_t count = w->program.ops.count;
    uint32_t *last_uses = w->failed ? NULL : kj_allocate(2 * count, sizeof *last_uses);
    kj_words spare = {0};
    if (last_uses)
        find_last_uses(&w->program, last_uses);
    w->failed = !last_uses || !assign_slots(&w->program, last_uses, last_uses + count, &spare);
    kj_free(spare.items);
    kj_free(last_uses);
}
