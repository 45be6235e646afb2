#include "passes/clifford/coordinates.h"

#include <math.h>

#include "ir/angles.h"

/* These keep the time linear in the circuit's length. */
enum { MAX_PENDING = 1024, MAX_LOOKBACK = 64 };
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
    c->scratch.length = c->pending_axes.length = c->tableau.length;
    wires->failed |= !kj_paulis_grow(&c->scratch, SCRATCH_PAULIS);
}

void kj_coordinates_release(kj_coordinates *c)
{
    kj_active_part_release(&c->part);
    void *const owned[] = {c->tableau.memory.items, c->scratch.memory.items, c->pending_axes.memory.items,
                           c->pending.items, c->frame};
    for (size_t i = 0; i < KJ_LENGTH(owned); i++)
        kj_free(owned[i]);
}

static uint64_t active_mask(const kj_coordinates *c, uint32_t word)
{
    return kj_pauli_at(&c->scratch, IS_ACTIVE)->words[word].x;
}

static uint32_t find_dormant_x(const kj_coordinates *c, const kj_pauli *p)
{
    for (uint32_t i = 0; i < p->length; i++)
        if (p->words[i].x & ~active_mask(c, i))
            return 64 * i + kj_lowest(p->words[i].x & ~active_mask(c, i));
    return NONE;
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
    kj_paulis_conjugate(&c->pending_axes, g);
}

bool kj_restrict_pauli(kj_coordinates *c, const kj_pauli *p, kj_small_pauli *part, kj_wire *sign)
{
    if (find_dormant_x(c, p) != NONE)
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

static void run_rotation(kj_coordinates *c, kj_pauli *p, const kj_pending_rotation *rotation)
{
    uint32_t width = c->width;
    kj_small_pauli axis;
    kj_wire sign;
    kj_activate(c, p);
    if (!kj_restrict_pauli(c, p, &axis, &sign) || !(axis.x | axis.z))
        return;
    sign = kj_wire_xor(c->wires, sign, rotation->sign);
    kj_active_term term = {
        .sign_mask = find_sign_mask(c, sign, width), .angle = rotation->angle, .negated = sign & 1};
    term.step = find_step(c, axis);
    if (term.step == NONE) {
        term.step = (uint32_t)c->part.steps.count;
        c->wires->failed |= !KJ_PUSH(c->part.steps, (kj_active_step){axis, width});
        add_work(c, c->width);
    }
    c->wires->failed |= !KJ_PUSH(c->part.terms, term);
}

/* Pending rotations */

/* Runs those that are marked as needed, and all that they cannot pass. */
static void run_needed(kj_coordinates *c)
{
    kj_pending_rotation *pending = c->pending.items;
    for (size_t i = c->pending.count; i--;)
        for (size_t k = 0; pending[i].is_needed && k < i; k++)
            pending[k].is_needed = pending[k].is_needed || kj_anticommute(kj_pauli_at(&c->pending_axes, k),
                                                                          kj_pauli_at(&c->pending_axes, i));
    size_t kept = 0;
    for (size_t i = 0; i < c->pending.count && !c->too_wide; i++) {
        if (pending[i].is_needed) {
            run_rotation(c, kj_pauli_at(&c->pending_axes, i), &pending[i]);
        } else {
            kj_pauli_copy(kj_pauli_at(&c->pending_axes, kept), kj_pauli_at(&c->pending_axes, i));
            pending[kept++] = pending[i];
        }
    }
    kj_paulis_truncate(&c->pending_axes, c->pending.count = kept);
}

void kj_run_pending(kj_coordinates *c, const kj_pauli *p)
{
    bool any = false;
    for (size_t i = 0; i < c->pending.count; i++)
        any |= c->pending.items[i].is_needed = !p || kj_anticommute(kj_pauli_at(&c->pending_axes, i), p);
    if (any)
        run_needed(c);
}

void kj_postpone_rotation(kj_coordinates *c, const kj_pauli *axis, kj_pending_rotation rotation)
{
    c->wires->failed = c->wires->failed || !KJ_RESERVE(c->pending, 1) || !kj_paulis_grow(&c->pending_axes, 1);
    if (c->wires->failed)
        return;
    kj_pauli_copy(kj_pauli_at(&c->pending_axes, c->pending.count), axis);
    c->pending.items[c->pending.count++] = rotation;
    if (c->pending.count < MAX_PENDING)
        return;
    for (size_t i = 0; i < MAX_PENDING / 4; i++)
        c->pending.items[i].is_needed = true;
    run_needed(c);
}

int kj_take_twin(kj_coordinates *c, const kj_pauli *axis, kj_wire sign)
{
    for (size_t i = c->pending.count; i--;) {
        const kj_pauli *other = kj_pauli_at(&c->pending_axes, i);
        kj_pending_rotation *twin = &c->pending.items[i];
        if (kj_anticommute(other, axis))
            break;
        if (twin->fixed == KJ_GENERIC || !kj_wires_match(c->wires, twin->sign, sign) ||
            memcmp(other->words, axis->words, axis->length * sizeof *axis->words) != 0)
            continue;
        int eighths = ((other->turns - axis->turns) / 2 ^ twin->sign ^ sign) & 1 ? KJ_TWO_TURNS - twin->fixed
                                                                                 : twin->fixed;
        size_t after = --c->pending.count - i;
        memmove(twin, twin + 1, after * sizeof *twin);
        memmove(kj_pauli_at(&c->pending_axes, i), kj_pauli_at(&c->pending_axes, i + 1),
                after * kj_pauli_bytes(axis->length));
        kj_paulis_truncate(&c->pending_axes, c->pending.count);
        return eighths;
    }
    return 0;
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

static void turn_active(kj_coordinates *c, const kj_pauli *g)
{
    extend_frame(c, g, frame_sign(c, g));
    change_basis(c, g);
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

    add_work(c, c->width + 1);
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
    kj_run_pending(c, p);
    kj_small_pauli part;
    kj_wire sign;
    if (!kj_restrict_pauli(c, p, &part, &sign))
        return toss_coin(c, p, find_dormant_x(c, p));
    return part.x | part.z ? kj_wire_xor(c->wires, sign, measure_active(c, part)) : sign;
}
