/* The active part, for a block of shots.
 *
 * A shot's state follows from its signs and outcomes so far. Faults are rare, so most shots have the same
 * few. They share the NODES of a tree, in which an EDGE is a stage with certain signs, and is computed once
 * in a call. An edge is kept only when a second shot takes it. The first goes on with a state of its own,
 * until no coordinate is active. Either way the arithmetic is the same, so a shot does not depend on which
 * others a thread has had.
 *
 * Node s is the empty state before stage s. The later ones are places in `shared`. */
#include <math.h>

#include "runtime/engines/clifford/engine.h"
#include "runtime/system/buffers.h"
#include "support/complex_numbers.h"

enum { MAX_EDGE_BITS = 18, SHARED_AMPLITUDES = 1 << 21, LEAST_SHARED_STATES = 4 };
#define OWN_STATE UINT32_MAX
#define NO_PLACE UINT64_MAX

/* Rounding leaves less than this of an impossible outcome. */
static const double LEAST_CHANCE = 1e-12;

static size_t count_shared(const kj_active_part *part, uint64_t shots)
{
    double most = ldexp((double)shots * (double)part->stages.count, (int)part->peak);
    return (size_t)fmin(fmin(most, 0x1p31),
                        fmax(SHARED_AMPLITUDES, ldexp(LEAST_SHARED_STATES, (int)part->peak)));
}

double kj_active_bytes(const kj_active_part *part, uint64_t block_shots, uint64_t shots)
{
    return sizeof(double complex) * ((double)count_shared(part, shots) + (double)part->steps.count +
                                     ldexp((double)block_shots + 1, (int)part->peak));
}

bool kj_active_states_start(kj_active_states *a, uint64_t block_shots, uint64_t shots)
{
    const kj_active_part *part = a->part;
    a->edge_bits =
        KJ_MIN(kj_highest(KJ_MIN(shots, kj_bit(MAX_EDGE_BITS)) * part->stages.count) + 2, MAX_EDGE_BITS);
    a->shared_size = count_shared(part, shots);
    a->places = kj_allocate(block_shots, sizeof *a->places);
    a->edges = kj_buffer_acquire(sizeof *a->edges << a->edge_bits);
    a->current = kj_buffer_acquire((size_t)kj_active_bytes(part, block_shots, shots));
    if (!a->places || !a->edges || !a->current)
        return false;
    a->own = a->current + kj_bit(part->peak);
    a->shared = a->own + (block_shots << part->peak);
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

static bool measures(const kj_active_stage *stage)
{
    return stage->measured.x | stage->measured.z;
}

/* Leaves the state in `current`, and gives the chance of the outcome 1. */
static double advance(const kj_active_states *a, const kj_active_stage *stage, const double complex *from,
                      uint32_t signs, double weights[2])
{
    const kj_active_part *part = a->part;
    for (uint32_t i = stage->first_step; i < stage->end_step; i++)
        a->turns[i] = 1;
    for (uint32_t i = stage->first_term; i < stage->end_term; i++) {
        const kj_active_term *term = &part->terms.items[i];
        double complex turn = a->turns[term->step];
        double cosine = creal(a->rotors[i]), sine = cimag(a->rotors[i]) * (signs & term->sign_mask ? -1 : 1);
        a->turns[term->step] =
            CMPLX(creal(turn) * cosine - cimag(turn) * sine, creal(turn) * sine + cimag(turn) * cosine);
    }
    for (uint32_t i = stage->first_step; i < stage->end_step; i++, from = a->current)
        kj_active_rotate(from, a->current, part->steps.items[i].width, part->steps.items[i].axis,
                         a->turns[i]);
    if (from != a->current)
        memcpy(a->current, from, sizeof *from << stage->width);
    if (!measures(stage))
        return 0;
    kj_active_weigh(a->current, stage->width, stage->measured, weights);
    double chance = weights[1] / (weights[0] + weights[1]);
    return chance < LEAST_CHANCE ? 0 : chance > 1 - LEAST_CHANCE ? 1 : a->explores ? 0.5 : chance;
}

static void leave(const kj_active_states *a, const kj_active_stage *stage, bool outcome,
                  const double weights[2], double complex *to)
{
    if (measures(stage))
        kj_active_collapse(a->current, to, stage->width, stage->measured, outcome, weights[outcome]);
    else
        memcpy(to, a->current, sizeof *to << stage->width);
}

/* For a shot whose edge is not kept. `edge` is where that would be, or NULL. Gives its next node. */
static uint32_t compute(kj_active_states *a, uint32_t number, uint64_t shot, kj_active_edge *edge,
                        double uniform, bool *outcome)
{
    static const double complex empty = 1;
    const kj_active_stage *stage = &a->part->stages.items[number];
    uint64_t place = a->places[shot], first = a->part->stages.count, node = place >> 32;
    double complex *own = a->own + (shot << a->part->peak);
    double weights[2] = {0};
    double chance = advance(a, stage,
                            !edge          ? own
                            : node < first ? &empty
                                           : a->shared + (node - first),
                            (uint32_t)place, weights);
    uint32_t width = stage->width - measures(stage);
    *outcome = uniform < chance;
    if (edge && edge->place == place && a->shared_used + 2 * kj_bit(width) <= a->shared_size) {
        *edge = (kj_active_edge){place, chance, {number + 1, number + 1}};
        for (unsigned value = chance == 1; width && value <= (chance > 0); value++) {
            leave(a, stage, value, weights, a->shared + a->shared_used);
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
        leave(a, stage, *outcome, weights, own);
    return width ? OWN_STATE : number + 1;
}

void kj_run_active_stage(kj_active_states *a, uint32_t stage, uint64_t count, kj_stream *stream,
                         uint64_t *outcomes)
{
    kj_stream local = *stream;
    kj_active_edge *edges = a->edges;
    uint64_t *places = a->places, last = kj_low_bits(a->edge_bits), shift = 64 - a->edge_bits;
    for (uint64_t first = 0; first < count; first += 64) {
        uint64_t word = 0;
        for (uint64_t shot = first; shot < KJ_MIN(first + 64, count); shot++) {
            uint64_t place = places[shot], index = place * 0x9E3779B97F4A7C15 >> shift;
            double uniform = kj_stream_take(&local);
            bool is_own = place >> 32 == OWN_STATE;
            while (!is_own && edges[index].place != place && edges[index].place != NO_PLACE)
                index = (index + 1) & last;
            bool outcome = uniform < edges[index].chance;
            uint64_t next = edges[index].children[outcome];
            if (is_own || !(edges[index].chance >= 0)) {
                bool found;
                next = compute(a, stage, shot, is_own ? NULL : &edges[index], uniform, &found);
                outcome = found;
            }
            places[shot] = next << 32;
            word |= (uint64_t)outcome << shot % 64;
        }
        outcomes[first / 64] = word;
    }
    *stream = local;
}
