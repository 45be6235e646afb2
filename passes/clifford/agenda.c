#include "passes/clifford/agenda.h"

#include <math.h>

#include "ir/angles.h"

/* These keep the time linear in the circuit's length. */
enum { MAX_PENDING = 2048, SET_WORDS = MAX_PENDING / 64, MAX_CANDIDATES = 64, WIDE_BEAM = 48 };
/* Other orders are tried only where the first has more work than this for each op and shot. */
enum { LEAST_WORK_TO_SAVE = 64 };

typedef struct op_set {
    uint64_t words[SET_WORDS];
} op_set;

static bool has(const op_set *set, size_t op)
{
    return set->words[op / 64] & kj_bit(op);
}

static void add(op_set *set, size_t op)
{
    set->words[op / 64] |= kj_bit(op);
}

static kj_pauli *pauli_of(const kj_coordinates *c, size_t op)
{
    return kj_pauli_at(&c->pending, op);
}

/* Rotations */

/* Lists the ops of `wanted` that are not done. */
static uint32_t list_left(const op_set *wanted, const op_set *done, uint16_t *ops)
{
    uint32_t count = 0;
    for (uint32_t i = 0; i < SET_WORDS; i++)
        KJ_EACH_BIT (k, wanted->words[i] & ~done->words[i])
            ops[count++] = (uint16_t)(64 * i + k);
    return count;
}

/* Whether the op at a place of the list commutes with all before it. */
static bool may_lead(const kj_coordinates *c, const uint16_t *ops, uint32_t place)
{
    for (uint32_t i = 0; i < place; i++)
        if (kj_anticommute(pauli_of(c, ops[i]), pauli_of(c, ops[place])))
            return false;
    return true;
}

/* Those that activate nothing go first, where they can, as the state is then smaller. */
static void run_rotations(const kj_agenda *a, kj_coordinates *c, const op_set *wanted, op_set *done)
{
    uint16_t ops[MAX_PENDING];
    for (uint32_t count = list_left(wanted, done, ops), pass = 0; count && !c->too_wide; pass++) {
        uint32_t kept = 0;
        for (uint32_t i = 0; i < count; i++) {
            uint16_t op = ops[kept] = ops[i];
            if ((i || !pass) && (kj_wakes(c, pauli_of(c, op)) || !may_lead(c, ops, kept))) {
                kept++;
                continue;
            }
            kj_rotate_pauli(c, pauli_of(c, op), a->ops.items[op].angle,
                            c == a->coordinates ? a->ops.items[op].wire : KJ_ZERO);
            add(done, op);
        }
        count = kept;
    }
}

static void remove_ops(kj_agenda *a, const op_set *done)
{
    kj_coordinates *c = a->coordinates;
    size_t kept = 0;
    for (size_t i = 0; i < a->ops.count; i++) {
        if (has(done, i))
            continue;
        kj_pauli_copy(pauli_of(c, kept), pauli_of(c, i));
        a->ops.items[kept++] = a->ops.items[i];
    }
    kj_paulis_truncate(&c->pending, a->ops.count = kept);
}

void kj_run_pending(kj_agenda *a, const kj_pauli *p)
{
    kj_coordinates *c = a->coordinates;
    op_set wanted = {0}, done = {0};
    uint16_t later[MAX_PENDING];
    size_t count = 0;
    for (size_t i = a->ops.count; i--;) {
        bool is_needed = !p || kj_anticommute(pauli_of(c, i), p);
        for (size_t k = count; !is_needed && k--;)
            is_needed = kj_anticommute(pauli_of(c, i), pauli_of(c, later[k]));
        if (is_needed)
            add(&wanted, later[count++] = (uint16_t)i);
    }
    if (!count)
        return;
    run_rotations(a, c, &wanted, &done);
    remove_ops(a, &done);
}

/* Measurements */

typedef struct order_search {
    const kj_agenda *agenda;
    op_set *before, measured;      /* by op: all that must run before it; and those that are measurements */
    uint16_t ops[KJ_MAX_PROMISES]; /* of the measurements */
    kj_paulis basis;
    kj_wires no_wires; /* they have failed, so a trial makes none */
} order_search;

static void add_need(order_search *s, size_t op, size_t need)
{
    add(&s->before[op], need);
    for (size_t i = 0; i <= need / 64; i++)
        s->before[op].words[i] |= s->before[need].words[i];
}

static void find_needs(order_search *s)
{
    const kj_agenda *a = s->agenda;
    for (size_t op = 0, count = 0; op < a->ops.count; op++) {
        const kj_late_wire *sign = kj_wire_if_late(a->coordinates->wires, a->ops.items[op].wire);
        if (a->ops.items[op].angle == KJ_NO_ANGLE)
            add(&s->measured, s->ops[count++] = (uint16_t)op);
        for (size_t i = 0; sign && !has(&s->measured, op) && i < KJ_PROMISE_WORDS; i++)
            KJ_EACH_BIT (k, sign->promises[i])
                add_need(s, op, s->ops[64 * i + k]);
        for (size_t k = op; k--;)
            if (!has(&s->before[op], k) &&
                kj_anticommute(pauli_of(a->coordinates, k), pauli_of(a->coordinates, op)))
                add_need(s, op, k);
    }
}

static bool is_ready(const order_search *s, size_t op, const op_set *done)
{
    uint64_t waits = has(done, op);
    for (size_t i = 0; i <= op / 64; i++)
        waits |= s->before[op].words[i] & s->measured.words[i] & ~done->words[i];
    return !waits;
}

/* The rank of the dormant Xs of the rotations that a measurement needs. */
static uint32_t count_activations(order_search *s, const kj_coordinates *c, size_t op, const op_set *done)
{
    uint16_t ops[MAX_PENDING];
    uint32_t pivots[KJ_MAX_ACTIVE], rank = 0, count = list_left(&s->before[op], done, ops);
    for (uint32_t i = 0; i < count && rank < KJ_MAX_ACTIVE; i++) {
        kj_pauli *rest = kj_pauli_at(&s->basis, rank);
        kj_pauli_copy(rest, pauli_of(c, ops[i]));
        for (uint32_t k = 0; k < rank; k++)
            if (kj_pauli_x(rest, pivots[k]))
                kj_pauli_multiply(kj_pauli_at(&s->basis, k), rest);
        uint32_t word = 0;
        while (word < rest->length && !kj_dormant_xs(c, rest, word))
            word++;
        if (word < rest->length)
            pivots[rank++] = 64 * word + kj_lowest(kj_dormant_xs(c, rest, word));
    }
    return rank;
}

/* Some measurements in an order, and what they leave. */
typedef struct partial_order {
    kj_coordinates coordinates;
    op_set done;
    uint64_t name; /* the same for any order of the same ones */
    uint16_t ops[KJ_MAX_PROMISES];
} partial_order;

/* One of those, and a next measurement. */
typedef struct extension {
    double score;
    uint64_t name;
    uint16_t parent, op;
} extension;

static void extend(const order_search *s, partial_order *order, uint32_t length, uint16_t op)
{
    run_rotations(s->agenda, &order->coordinates, &s->before[op], &order->done);
    kj_measure_pauli(&order->coordinates, pauli_of(&order->coordinates, op));
    add(&order->done, order->ops[length] = op);
}

static bool copy_order(order_search *s, partial_order *to, const partial_order *from)
{
    *to = *from;
    bool ok = kj_coordinates_try(&to->coordinates, &from->coordinates, &s->no_wires);
    to->coordinates.work = from->coordinates.wires == &s->no_wires ? from->coordinates.work : 0;
    s->agenda->coordinates->wires->failed |= !ok;
    return ok;
}

/* Keeps the best `most`, in order, and one of each name. Gives their number. */
static uint32_t offer(extension *best, uint32_t count, uint32_t most, extension offered)
{
    uint32_t place = 0;
    while (place < count && best[place].name != offered.name)
        place++;
    if (place == most)
        place--;
    if (place < count && best[place].score <= offered.score)
        return count;
    count = KJ_MAX(count, place + 1);
    for (; place && best[place - 1].score > offered.score; place--)
        best[place] = best[place - 1];
    best[place] = offered;
    return count;
}

/* The score looks ahead by supposing that the width will stay for a while. */
static uint32_t list_extensions(order_search *s, const partial_order *orders, uint32_t count, uint32_t most,
                                extension *best)
{
    enum { STAGES_AHEAD = 32 };
    uint32_t found = 0;
    for (uint32_t parent = 0; parent < count; parent++) {
        const partial_order *order = &orders[parent];
        const kj_coordinates *c = &order->coordinates;
        for (uint32_t i = 0, seen = 0; !c->too_wide && i < s->agenda->measurements && seen < MAX_CANDIDATES;
             i++) {
            uint16_t op = s->ops[i];
            if (!is_ready(s, op, &order->done))
                continue;
            uint32_t width = c->width + count_activations(s, c, op, &order->done);
            extension offered = {c->work + STAGES_AHEAD * ldexp(c->shots, (int)width),
                                 order->name ^ kj_hash(&op, sizeof op).low, (uint16_t)parent, op};
            found = width > c->limit ? found : offer(best, found, most, offered);
            seen++;
        }
    }
    return found;
}

/* A beam search. It replaces `best` if it finds less work than `least`, which it then lowers. */
static void search(order_search *s, const partial_order *start, uint32_t beam, uint16_t *best, double *least)
{
    partial_order *memory = kj_allocate(2 * (size_t)beam, sizeof *memory), *orders = memory;
    extension chosen[WIDE_BEAM];
    s->agenda->coordinates->wires->failed |= !memory;
    uint32_t count = memory != NULL;
    bool ok = memory && copy_order(s, orders, start);
    for (uint32_t length = 0; ok && count && length < s->agenda->measurements; length++) {
        partial_order *next = orders == memory ? memory + beam : memory;
        uint32_t found = list_extensions(s, orders, count, beam, chosen);
        for (uint32_t i = 0; i < found; i++) {
            ok &= copy_order(s, &next[i], &orders[chosen[i].parent]);
            next[i].name = chosen[i].name;
            if (ok)
                extend(s, &next[i], length, chosen[i].op);
        }
        while (count)
            kj_coordinates_release(&orders[--count].coordinates);
        orders = next;
        count = found;
    }
    if (ok && count && !orders->coordinates.too_wide && orders->coordinates.work < *least) {
        memcpy(best, orders->ops, sizeof orders->ops);
        *least = orders->coordinates.work;
    }
    while (count)
        kj_coordinates_release(&orders[--count].coordinates);
    kj_free(memory);
}

/* The order as written, unless a greedy one is better. If much work is still left, it searches widely. */
static void choose_order(order_search *s, uint16_t *best)
{
    const kj_agenda *a = s->agenda;
    partial_order start = {.coordinates = *a->coordinates}, written;
    memcpy(best, s->ops, sizeof s->ops);
    bool ok = copy_order(s, &written, &start);
    for (uint32_t i = 0; ok && !written.coordinates.too_wide && i < a->measurements; i++)
        extend(s, &written, i, s->ops[i]);
    double least = written.coordinates.too_wide ? INFINITY : written.coordinates.work;
    double enough = LEAST_WORK_TO_SAVE * a->coordinates->shots * (double)a->ops.count;
    kj_coordinates_release(&written.coordinates);
    if (ok && least > enough)
        search(s, &start, 1, best, &least);
    if (ok && least > enough && isfinite(least))
        search(s, &start, WIDE_BEAM, best, &least);
}

void kj_run_measurements(kj_agenda *a)
{
    kj_coordinates *c = a->coordinates;
    if (!a->measurements)
        return;
    order_search s = {.agenda = a,
                      .before = kj_allocate(a->ops.count, sizeof *s.before),
                      .basis = {.length = c->pending.length},
                      .no_wires = {.failed = true}};
    uint16_t order[KJ_MAX_PROMISES];
    op_set done = {0};
    c->wires->failed |= !s.before || !kj_paulis_grow(&s.basis, KJ_MAX_ACTIVE);
    if (!c->wires->failed) {
        find_needs(&s);
        choose_order(&s, order);
    }
    for (uint32_t i = 0; i < a->measurements && !c->wires->failed && !c->too_wide; i++) {
        run_rotations(a, c, &s.before[order[i]], &done);
        kj_wire_keep_promise(c->wires, a->ops.items[order[i]].wire,
                             kj_measure_pauli(c, pauli_of(c, order[i])));
        add(&done, order[i]);
    }
    a->measurements = 0;
    remove_ops(a, &done);
    kj_free(s.before);
    kj_free(s.basis.memory.items);
}

/* Adding ops */

static bool commutes_with_all(const kj_agenda *a, const kj_pauli *p)
{
    for (size_t i = a->ops.count; i--;)
        if (kj_anticommute(pauli_of(a->coordinates, i), p))
            return false;
    return true;
}

static void postpone(kj_agenda *a, const kj_pauli *p, kj_pending_op op)
{
    kj_coordinates *c = a->coordinates;
    c->wires->failed = c->wires->failed || !KJ_RESERVE(a->ops, 1) || !kj_paulis_grow(&c->pending, 1);
    if (c->wires->failed)
        return;
    kj_pauli_copy(pauli_of(c, a->ops.count), p);
    a->ops.items[a->ops.count++] = op;
    a->measurements += op.angle == KJ_NO_ANGLE;
    if (a->ops.count < MAX_PENDING && a->measurements < KJ_MAX_PROMISES)
        return;
    kj_run_measurements(a);
    op_set oldest = {0}, done = {0};
    for (size_t i = 0; !c->too_wide && !c->wires->failed && i + MAX_PENDING / 2 < a->ops.count; i++)
        add(&oldest, i);
    run_rotations(a, c, &oldest, &done);
    remove_ops(a, &done);
}

void kj_postpone_rotation(kj_agenda *a, const kj_pauli *axis, kj_angle angle, int fixed, kj_wire sign)
{
    if (!kj_is_dormant(a->coordinates, axis) || !commutes_with_all(a, axis))
        postpone(a, axis, (kj_pending_op){angle, fixed, sign});
}

kj_wire kj_postpone_measurement(kj_agenda *a, kj_pauli *p)
{
    if (commutes_with_all(a, p))
        return kj_measure_pauli(a->coordinates, p);
    kj_wire outcome = kj_wire_promise(a->coordinates->wires, a->measurements);
    postpone(a, p, (kj_pending_op){KJ_NO_ANGLE, KJ_GENERIC, outcome});
    return outcome;
}

int kj_take_twin(kj_agenda *a, const kj_pauli *axis, kj_wire sign)
{
    kj_wires *wires = a->coordinates->wires;
    for (size_t i = a->ops.count; i--;) {
        const kj_pauli *other = pauli_of(a->coordinates, i);
        kj_pending_op twin = a->ops.items[i];
        if (kj_anticommute(other, axis))
            break;
        if (twin.fixed == KJ_GENERIC ||
            memcmp(other->words, axis->words, axis->length * sizeof *axis->words) != 0 ||
            !kj_wires_match(wires, twin.wire, sign))
            continue;
        bool opposes = ((other->turns - axis->turns) / 2 ^ kj_wire_xor(wires, twin.wire, sign)) & 1;
        op_set taken = {0};
        add(&taken, i);
        remove_ops(a, &taken);
        return opposes ? KJ_TWO_TURNS - twin.fixed : twin.fixed;
    }
    return 0;
}
