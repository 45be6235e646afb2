#include "passes/clifford/coordinates.h"

#include <math.h>

#include "ir/angles.h"

/* This keeps the time linear in the circuit's length. */
enum { MAX_LOOKBACK = 64 };
enum { IS_ACTIVE, GENERATOR, SCRATCH_PAULIS };
#define NONE UINT32_MAX

void kj_active_part_release(kj_active_part *part)
{
    kj_free(part->terms.items);
    kj_free(part->steps.items);
    kj_free(part->stages.items);
}

void kj_coordinates_start(kj_coordinates *c, uint32_t qubits, kj_wires *wires, uint32_t limit, double shots)
{
    *c = (kj_coordinates){.wires = wires,
                          .limit = KJ_MIN(limit, KJ_MAX_ACTIVE),
                          .frame = kj_allocate(2 * (size_t)qubits, sizeof *c->frame),
                          .branches = 1,
                          .shots = shots};
    wires->failed |= !c->frame || !kj_tableau_start(&c->tableau, qubits);
    c->scratch.length = c->pending.length = c->tableau.length;
    wires->failed |= !kj_paulis_grow(&c->scratch, SCRATCH_PAULIS);
}

void kj_coordinates_release(kj_coordinates *c)
{
    kj_active_part_release(&c->part);
    void *const owned[] = {c->tableau.memory.items, c->scratch.memory.items, c->pending.memory.items,
                           c->frame};
    for (size_t i = 0; i < KJ_LENGTH(owned); i++)
        kj_free(owned[i]);
}

bool kj_coordinates_try(kj_coordinates *trial, const kj_coordinates *c, kj_wires *wires)
{
    *trial = (kj_coordinates){.wires = wires,
                              .limit = c->limit,
                              .width = c->width,
                              .scratch = {c->scratch.length, c->scratch.count, {0}},
                              .frame = kj_allocate(128 * (size_t)c->scratch.length, sizeof *c->frame),
                              .pending = {c->pending.length, c->pending.count, {0}},
                              .branches = c->branches,
                              .shots = c->shots};
    memcpy(trial->active, c->active, sizeof c->active);
    return trial->frame &&
           KJ_APPEND(trial->scratch.memory, c->scratch.memory.items, c->scratch.memory.count) &&
           KJ_APPEND(trial->pending.memory, c->pending.memory.items, c->pending.memory.count);
}

static uint64_t active_mask(const kj_coordinates *c, uint32_t word)
{
    return kj_pauli_at(&c->scratch, IS_ACTIVE)->words[word].x;
}

static uint32_t find_dormant_x(const kj_coordinates *c, const kj_pauli *p)
{
    for (uint32_t i = 0; i < p->length; i++)
        if (kj_dormant_xs(c, p, i))
            return 64 * i + kj_lowest(kj_dormant_xs(c, p, i));
    return NONE;
}

bool kj_wakes(const kj_coordinates *c, const kj_pauli *p)
{
    return find_dormant_x(c, p) != NONE;
}

bool kj_is_dormant(const kj_coordinates *c, const kj_pauli *p)
{
    uint64_t any = 0;
    for (uint32_t i = 0; i < p->length; i++)
        any |= p->words[i].x | (p->words[i].z & active_mask(c, i));
    return !any;
}

/* Whether V anticommutes with p. */
static kj_wire frame_sign(const kj_coordinates *c, const kj_pauli *p)
{
    kj_wire sign = KJ_ZERO;
    for (size_t i = 0; i < p->length; i++) {
        KJ_EACH_BIT (k, p->words[i].z)
            sign = kj_wire_xor(c->wires, sign, c->frame[2 * (64 * i + k)]);
        KJ_EACH_BIT (k, p->words[i].x)
            sign = kj_wire_xor(c->wires, sign, c->frame[2 * (64 * i + k) + 1]);
    }
    return sign;
}

/* Multiplies V by p, where a wire is 1. A Z on a dormant coordinate is only a phase. */
static void extend_frame(kj_coordinates *c, const kj_pauli *p, kj_wire where)
{
    for (uint32_t i = 0; where != KJ_ZERO && i < p->length; i++) {
        kj_wire *frame = c->frame + 128 * (size_t)i;
        KJ_EACH_BIT (k, p->words[i].x)
            frame[2 * k] = kj_wire_xor(c->wires, frame[2 * k], where);
        KJ_EACH_BIT (k, p->words[i].z & active_mask(c, i))
            frame[2 * k + 1] = kj_wire_xor(c->wires, frame[2 * k + 1], where);
    }
}

static void change_basis(kj_coordinates *c, const kj_pauli *g)
{
    kj_paulis_conjugate(&c->tableau, g);
    kj_paulis_conjugate(&c->pending, g);
}

bool kj_restrict_pauli(kj_coordinates *c, const kj_pauli *p, kj_small_pauli *part, kj_wire *sign)
{
    if (kj_wakes(c, p))
        return false;
    *part = (kj_small_pauli){0};
    for (uint32_t i = 0; i < c->width; i++) {
        part->x |= (uint32_t)kj_pauli_x(p, c->active[i]) << i;
        part->z |= (uint32_t)kj_pauli_z(p, c->active[i]) << i;
    }
    *sign = frame_sign(c, p) ^ ((p->turns - kj_count_bits(part->x & part->z)) / 2 % 2);
    return true;
}

/* With r the rest of p, beside the pivot, exp(i pi/4 r (1 - Z)) is a controlled r, and so takes that off p.
 * It leaves the state alone where the pivot is 0. */
void kj_activate(kj_coordinates *c, kj_pauli *p)
{
    uint32_t pivot = find_dormant_x(c, p);
    c->too_wide |= pivot != NONE && c->width == c->limit;
    if (pivot == NONE || c->too_wide)
        return;
    kj_pauli *g = kj_pauli_at(&c->scratch, GENERATOR);
    kj_pauli_copy(g, p);
    g->words[pivot / 64].x &= ~kj_bit(pivot);
    g->words[pivot / 64].z &= ~kj_bit(pivot);
    g->turns = kj_plain_turns(g) + 1;
    extend_frame(c, g, c->frame[2 * (size_t)pivot]);
    change_basis(c, g);
    kj_pauli_sign(g, pivot);
    g->turns += 2;
    change_basis(c, g);
    kj_pauli_flip(kj_pauli_at(&c->scratch, IS_ACTIVE), pivot);
    c->active[c->width++] = pivot;
    c->part.peak = KJ_MAX(c->part.peak, c->width);
}

/* Stages */

static void add_work(kj_coordinates *c, uint32_t width)
{
    enum { STEP_OVERHEAD = 32 };
    c->work += fmin(c->branches, c->shots) * (ldexp(1, (int)width) + STEP_OVERHEAD);
}

static kj_wire close_stage(kj_coordinates *c, uint32_t width, kj_small_pauli measured)
{
    kj_active_stage *stage = &c->stage;
    *stage = (kj_active_stage){stage->first_step,
                               (uint32_t)c->part.steps.count,
                               stage->first_term,
                               (uint32_t)c->part.terms.count,
                               width,
                               measured};
    for (uint32_t i = 0; i < c->sign_count; i++)
        kj_wire_add(c->wires, KJ_BIT_SIGN, c->signs[i], i);
    kj_wire outcome = kj_wire_add(c->wires, KJ_BIT_STAGE, 0, (uint32_t)c->part.stages.count);
    c->wires->failed |= !KJ_PUSH(c->part.stages, *stage);
    *stage = (kj_active_stage){.first_step = stage->end_step, .first_term = stage->end_term};
    c->sign_count = 0;
    return outcome;
}

/* `width` is that before the step which has this sign. */
static uint32_t find_sign_mask(kj_coordinates *c, kj_wire sign, uint32_t width)
{
    if (sign <= KJ_ONE)
        return 0;
    for (uint32_t i = 0; i < c->sign_count; i++)
        if (kj_wires_match(c->wires, c->signs[i], sign))
            return 1U << i;
    if (c->sign_count == KJ_LENGTH(c->signs))
        close_stage(c, width, (kj_small_pauli){0});
    c->signs[c->sign_count] = sign & ~1U;
    c->branches = fmin(2 * c->branches, c->shots);
    return 1U << c->sign_count++;
}

/* A step of this stage, with the same axis, that commutes with all after it. */
static uint32_t find_step(const kj_coordinates *c, kj_small_pauli axis)
{
    size_t count = c->part.steps.count;
    for (size_t i = count; i-- > c->stage.first_step && count - i <= MAX_LOOKBACK;) {
        kj_small_pauli other = c->part.steps.items[i].axis;
        if (other.x == axis.x && other.z == axis.z)
            return (uint32_t)i;
        if (kj_parity((other.x & axis.z) ^ (other.z & axis.x)))
            break;
    }
    return NONE;
}

static void turn_active(kj_coordinates *c, const kj_pauli *g)
{
    extend_frame(c, g, frame_sign(c, g));
    change_basis(c, g);
}

/* For a rotation that has just activated a coordinate. It makes the axis Z, and so the coordinate's state
 * |->. Rotations that commute with each other are then all diagonal, and run together.
 *
 * Until it has turned, the coordinate is 0, so a Z on it is free. One that cancels the rotation's sign lets
 * more shots share phi. */
static void make_diagonal(kj_coordinates *c, const kj_pauli *p, kj_wire negated)
{
    uint32_t pivot = c->active[c->width - 1];
    kj_pauli *g = kj_pauli_at(&c->scratch, GENERATOR);
    kj_pauli_clear(g);
    kj_pauli_sign(g, pivot);
    g->turns = 1;
    if (kj_pauli_z(p, pivot))
        change_basis(c, g);
    c->frame[2 * (size_t)pivot + 1] = negated;
    kj_pauli_flip(g, pivot);
    g->turns = 2; /* Z X */
    turn_active(c, g);
}

void kj_rotate_pauli(kj_coordinates *c, kj_pauli *p, kj_angle angle, kj_wire negated)
{
    uint32_t width = c->width;
    kj_small_pauli axis;
    kj_wire sign;
    kj_activate(c, p);
    if (c->shots && c->width > width)
        make_diagonal(c, p, negated);
    if (!kj_restrict_pauli(c, p, &axis, &sign) || !(axis.x | axis.z))
        return;
    sign = kj_wire_xor(c->wires, sign, negated);
    if (c->width > width &&
        sign > KJ_ONE) { /* From 0, the opposite turn only adds a Z. More shots then share phi. */
        c->frame[2 * (size_t)c->active[width] + 1] = sign;
        sign = KJ_ZERO;
    }
    kj_active_term term = {.sign_mask = find_sign_mask(c, sign, width), .angle = angle, .negated = sign & 1};
    term.step = find_step(c, axis);
    if (term.step == NONE) {
        term.step = (uint32_t)c->part.steps.count;
        bool joins = !axis.x && term.step > c->stage.first_step && !c->part.steps.items[term.step - 1].axis.x;
        c->wires->failed |= !KJ_PUSH(c->part.steps, (kj_active_step){axis, width});
        add_work(c, width - (joins ? KJ_MIN(width, 3) : 0));
    }
    c->wires->failed |= !KJ_PUSH(c->part.terms, term);
}

/* Measurements */

/* (1 + Z p) / sqrt(2) takes p to the pivot's Z. It takes the collapsed state back to the one before, or to p
 * times that if the outcome is not what the pivot held. */
static kj_wire toss_coin(kj_coordinates *c, const kj_pauli *p, uint32_t pivot)
{
    kj_pauli *g = kj_pauli_at(&c->scratch, GENERATOR);
    extend_frame(c, p, kj_wire_add(c->wires, KJ_BIT_COIN, 0, 0));
    kj_pauli_copy(g, p);
    kj_pauli_sign(g, pivot);
    change_basis(c, g);
    return c->frame[2 * (size_t)pivot];
}

/* The change of basis is the one that kj_active_collapse makes. */
static kj_wire measure_active(kj_coordinates *c, kj_small_pauli part)
{
    uint32_t place = kj_active_pivot(part), pivot = c->active[place];
    kj_pauli *g = kj_pauli_at(&c->scratch, GENERATOR);
    kj_pauli_clear(g);
    KJ_EACH_BIT (i, part.z)
        kj_pauli_sign(g, c->active[i]);
    KJ_EACH_BIT (i, part.x)
        kj_pauli_flip(g, c->active[i]);
    g->turns = kj_plain_turns(g);
    if (!part.x) {
        kj_pauli_flip(g, pivot);
        turn_active(c, g);
        kj_pauli_clear(g);
        kj_pauli_flip(g, pivot);
    }
    kj_pauli_sign(g, pivot);
    turn_active(c, g);

    add_work(c, c->width);
    kj_wire outcome = close_stage(c, c->width, part), *frame = &c->frame[2 * (size_t)pivot];
    frame[0] = kj_wire_xor(c->wires, frame[0], outcome);
    frame[1] = KJ_ZERO;
    kj_pauli_flip(kj_pauli_at(&c->scratch, IS_ACTIVE), pivot);
    memmove(c->active + place, c->active + place + 1, (--c->width - place) * sizeof *c->active);
    c->branches = c->width ? fmin(2 * c->branches, c->shots) : 1;
    return outcome;
}

kj_wire kj_measure_pauli(kj_coordinates *c, kj_pauli *p)
{
    kj_small_pauli part;
    kj_wire sign;
    if (!kj_restrict_pauli(c, p, &part, &sign))
        return toss_coin(c, p, find_dormant_x(c, p));
    return part.x | part.z ? kj_wire_xor(c->wires, sign, measure_active(c, part)) : sign;
}
