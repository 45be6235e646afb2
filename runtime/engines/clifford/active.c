/* The active part, for a block of shots.
 *
 * A shot's state follows from its signs and outcomes so far. Faults are rare, so most shots have the same
 * few. They share the NODES of a tree, in which an EDGE is a stage with certain signs, and is computed once
 * in a call. An edge is kept only when a second shot takes it. The first goes on with a state of its own,
 * until no coordinate is active. Either way the arithmetic is the same, so a shot does not depend on which
 * others a thread has had.
 *
 * While the outcomes are certain, the shots with no fault are not even visited. Node s is the empty state
 * before stage s. The later ones are places in `shared`. */
#include <math.h>

#include "runtime/engines/clifford/engine.h"
#include "runtime/system/buffers.h"
#include "support/complex_numbers.h"

enum { MAX_EDGE_BITS = 18, SHARED_AMPLITUDES = 1 << 21, LEAST_SHARED_STATES = 4, LINE_AMPLITUDES = 4 };
#define OWN_STATE UINT32_MAX
#define NO_NODE UINT32_MAX
#define NO_PLACE UINT64_MAX

static size_t count_shared(const kj_active_part *part, uint64_t shots)
{
    double most = ldexp((double)shots * (double)part->stages.count, (int)part->peak);
    return (size_t)fmin(fmin(most, 0x1p31),
                        fmax(SHARED_AMPLITUDES, ldexp(LEAST_SHARED_STATES, (int)part->peak)));
}

/* A little more than the state, so that the states do not all fall in the same sets of the cache. */
static size_t own_stride(const kj_active_part *part)
{
    return kj_bit(part->peak) + kj_bit(part->peak) / 64 * LINE_AMPLITUDES;
}

double kj_active_bytes(const kj_active_part *part, uint64_t block_shots, uint64_t shots)
{
    return sizeof(double complex) * ((double)count_shared(part, shots) + (double)part->steps.count +
                                     ((double)block_shots + 1) * (double)own_stride(part));
}

bool kj_active_states_start(kj_active_states *a, uint64_t block_shots, uint64_t shots)
{
    const kj_active_part *part = a->part;
    a->edge_bits =
        KJ_MIN(kj_highest(KJ_MIN(shots, kj_bit(MAX_EDGE_BITS)) * part->stages.count) + 2, MAX_EDGE_BITS);
    a->shared_size = count_shared(part, shots);
    a->places = kj_allocate(block_shots + block_shots / 64 + 1, sizeof *a->places);
    a->edges = kj_buffer_acquire(sizeof *a->edges << a->edge_bits);
    a->current = kj_buffer_acquire((size_t)kj_active_bytes(part, block_shots, shots));
    if (!a->places || !a->edges || !a->current)
        return false;
    a->marks = a->places + block_shots;
    a->own = a->current + own_stride(part);
    a->shared = a->own + block_shots * own_stride(part);
    a->turns = a->shared + a->shared_size;
    memset(a->edges, 0xFF, sizeof *a->edges << a->edge_bits);
    return true;
}

void kj_active_states_release(kj_active_states *a)
{
    kj_free(a->places);
    kj_buffer_release(a->edges);
    kj_buffer_release(a->current);
}

/* One state */

void kj_find_turns(const kj_active_part *part, const kj_active_stage *stage, const double complex *rotors,
                   uint32_t signs, double complex *turns)
{
    for (uint32_t i = stage->first_step; i < stage->end_step; i++)
        turns[i] = 1;
    for (uint32_t i = stage->first_term; i < stage->end_term; i++) {
        kj_active_term term = part->terms.items[i];
        turns[term.step] = kj_times(turns[term.step], signs & term.sign_mask ? conj(rotors[i]) : rotors[i]);
    }
}

double kj_chance_of_one(const double weights[2], bool single, bool explores)
{
    /* Rounding leaves less than this of an impossible outcome. */
    double least = single ? 1e-9 : 1e-12, chance = weights[1] / (weights[0] + weights[1]);
    return chance < least ? 0 : chance > 1 - least ? 1 : explores ? 0.5 : chance;
}

/* Each outcome's weight. If `is_fused`, its operator on the state in `current` is own + factor times `rest`.
 */
typedef struct stage_outcomes {
    double chance, weights[2];
    bool is_fused;
    kj_small_pauli rest;
    double complex own[2], factors[2];
} stage_outcomes;

/* For a stage that ends by activating a coordinate, and measuring that away. These are what
 * kj_active_collapse would make of the doubled state. */
static void fuse(const kj_active_stage *stage, double zero, double complex one, stage_outcomes *o)
{
    uint32_t top = 1U << (stage->width - 1);
    const double complex amplitudes[] = {zero, one};
    o->is_fused = true;
    o->rest = (kj_small_pauli){stage->measured.x & ~top, stage->measured.z & ~top};
    for (unsigned value = 0; value < 2; value++) {
        double complex same = amplitudes[value], other = value ? -amplitudes[0] : amplitudes[1];
        if (stage->measured.x & stage->measured.z & top)
            other = value ? CMPLX(-cimag(other), creal(other)) : CMPLX(cimag(other), -creal(other));
        o->own[value] = stage->measured.x ? same * M_SQRT1_2 : (same + other) / 2;
        o->factors[value] = stage->measured.x ? other * M_SQRT1_2 : (same - other) / 2;
    }
}

/* Runs the steps, into `current`. */
static stage_outcomes advance(const kj_active_states *a, const kj_active_stage *stage,
                              const double complex *from, uint32_t signs)
{
    const kj_active_part *part = a->part;
    stage_outcomes o = {.rest = stage->measured};
    kj_find_turns(part, stage, a->rotors, signs, a->turns);
    for (uint32_t i = stage->first_step, count; i < stage->end_step; i += KJ_MAX(count, 1)) {
        const kj_active_step *step = &part->steps.items[i];
        double complex turn = a->turns[i], one = -M_SQRT1_2 * kj_times(turn, turn);
        uint32_t masks[KJ_MAX_PHASES];
        for (count = 0; count < KJ_MAX_PHASES && i + count < stage->end_step && !step[count].axis.x &&
                        !kj_step_activates(step + count);
             count++)
            masks[count] = step[count].axis.z;
        if (count > 1)
            kj_active_phase(from, a->current, step->width, masks, a->turns + i, count);
        else if (!kj_step_activates(step))
            kj_active_apply(from, a->current, step->width, step->axis, creal(turn), CMPLX(0, -cimag(turn)));
        else if (i + 1 == stage->end_step && kj_stage_measures(stage) &&
                 kj_active_pivot(stage->measured) == step->width)
            fuse(stage, M_SQRT1_2, one, &o);
        else
            kj_active_grow(from, a->current, step->width, M_SQRT1_2, one);
        from = o.is_fused ? from : a->current;
    }
    if (from != a->current)
        memcpy(a->current, from, sizeof *from << (stage->width - o.is_fused));
    if (!kj_stage_measures(stage))
        return o;
    kj_moments m = kj_active_weigh(a->current, stage->width - o.is_fused, o.rest);
    for (unsigned i = 0; i < 2; i++)
        o.weights[i] = o.is_fused ? (kj_norm(o.own[i]) + kj_norm(o.factors[i])) * m.norm +
                                        2 * creal(kj_times(conj(o.own[i]), o.factors[i])) * m.mean
                                  : (m.norm + (i ? -m.mean : m.mean)) / 2;
    o.chance = kj_chance_of_one(o.weights, false, a->explores);
    return o;
}

static void leave(const kj_active_states *a, const kj_active_stage *stage, const stage_outcomes *o,
                  bool outcome, double complex *to)
{
    if (o->is_fused) { /* The global phase is chosen to make `own` real. */
        double size = sqrt(kj_norm(o->own[outcome])), scale = 1 / sqrt(o->weights[outcome]);
        double complex factor = size > 0 ? kj_times(o->factors[outcome], conj(o->own[outcome])) * (1 / size)
                                         : o->factors[outcome];
        kj_active_apply(a->current, to, stage->width - 1, o->rest, scale * size, scale * factor);
    } else if (kj_stage_measures(stage)) {
        kj_active_collapse(a->current, to, stage->width, stage->measured, outcome, o->weights[outcome]);
    } else {
        memcpy(to, a->current, sizeof *to << stage->width);
    }
}

/* For a shot whose edge is not kept. `edge` is where that would be, or NULL. Gives its next node. */
static uint32_t compute(kj_active_states *a, uint32_t number, uint64_t shot, kj_active_edge *edge,
                        double uniform, bool *outcome)
{
    static const double complex empty = 1;
    const kj_active_stage *stage = &a->part->stages.items[number];
    uint64_t place = a->places[shot], first = a->part->stages.count, node = place >> 32;
    double complex *own = a->own + shot * own_stride(a->part);
    stage_outcomes o = advance(a, stage,
                               !edge          ? own
                               : node < first ? &empty
                                              : a->shared + (node - first),
                               (uint32_t)place);
    uint32_t width = stage->width - kj_stage_measures(stage);
    *outcome = uniform < o.chance;
    if (edge && edge->place == place &&
        a->shared_used + 2 * kj_bit(width) + LINE_AMPLITUDES <= a->shared_size) {
        *edge = (kj_active_edge){place, o.chance, {number + 1, number + 1}};
        a->shared_used += -a->shared_used % LINE_AMPLITUDES;
        for (unsigned value = o.chance == 1; width && value <= (o.chance > 0); value++) {
            leave(a, stage, &o, value, a->shared + a->shared_used);
            edge->children[value] = (uint32_t)(first + a->shared_used);
            a->shared_used += kj_bit(width);
        }
        return edge->children[*outcome];
    }
    if (edge && edge->place != place && a->edge_count < kj_bit(a->edge_bits - 1)) {
        *edge = (kj_active_edge){.place = place, .chance = -1};
        a->edge_count++;
    }
    if (width)
        leave(a, stage, &o, *outcome, own);
    return width ? OWN_STATE : number + 1;
}

/* A block */

static uint64_t shots_in_word(uint64_t count, uint64_t word)
{
    return count - 64 * word < 64 ? kj_low_bits(count - 64 * word) : UINT64_MAX;
}

void kj_active_states_restart(kj_active_states *a, uint64_t count)
{
    a->usual = 0;
    memset(a->marks, 0, (count + 63) / 64 * sizeof *a->marks);
}

/* With no wire, it marks all. */
void kj_add_signs(kj_active_states *a, uint64_t count, const uint64_t *wire, uint64_t sign)
{
    uint64_t usual = (uint64_t)a->usual << 32;
    for (uint64_t word = 0; 64 * word < count; word++) {
        uint64_t added = (wire ? wire[word] : ~a->marks[word]) & shots_in_word(count, word);
        uint64_t marks = a->marks[word], *places = a->places + 64 * word;
        KJ_EACH_BIT (k, added) {
            uint64_t kept = -(marks >> k & 1);
            places[k] = (places[k] & kept) | (usual & ~kept) | sign;
        }
        a->marks[word] |= added;
    }
}

static kj_active_edge *find_edge(const kj_active_states *a, uint64_t place)
{
    uint64_t index = place * 0x9E3779B97F4A7C15 >> (64 - a->edge_bits);
    while (a->edges[index].place != place && a->edges[index].place != NO_PLACE)
        index = (index + 1) & kj_low_bits(a->edge_bits);
    return &a->edges[index];
}

/* Each shot has its own number of the stream, whether or not it is visited. */
static bool visit(kj_active_states *a, uint32_t stage, uint64_t shot, kj_stream stream)
{
    uint64_t place = a->places[shot], next;
    kj_stream_skip(&stream, shot);
    double uniform = kj_stream_take(&stream);
    kj_active_edge *edge = place >> 32 == OWN_STATE ? NULL : find_edge(a, place);
    bool outcome;
    if (edge && edge->place == place && edge->chance >= 0) {
        outcome = uniform < edge->chance;
        next = edge->children[outcome];
    } else {
        next = compute(a, stage, shot, edge, uniform, &outcome);
    }
    a->places[shot] = next << 32;
    return outcome;
}

void kj_run_active_stage(kj_active_states *a, uint32_t stage, uint64_t count, kj_stream *stream,
                         uint64_t *outcomes)
{
    kj_active_edge usual = *find_edge(a, (uint64_t)a->usual << 32);
    bool is_certain =
        a->usual != NO_NODE && usual.place != NO_PLACE && (usual.chance == 0 || usual.chance == 1);
    if (!is_certain && a->usual != NO_NODE)
        kj_add_signs(a, count, NULL, 0);
    for (uint64_t word = 0; 64 * word < count; word++) {
        uint64_t ones = is_certain && usual.chance == 1 ? ~a->marks[word] : 0;
        KJ_EACH_BIT (k, a->marks[word])
            ones |= (uint64_t)visit(a, stage, 64 * word + k, *stream) << k;
        outcomes[word] = ones;
    }
    kj_stream_skip(stream, count);
    a->usual = is_certain ? usual.children[usual.chance == 1] : NO_NODE;
    if (a->part->stages.items[stage].width == kj_stage_measures(&a->part->stages.items[stage])) {
        kj_active_states_restart(a, count);
        a->usual = stage + 1;
    }
}
