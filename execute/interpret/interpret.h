/* Runs a sweep without a kernel. It takes a batch of the loop's turns at a time, small enough for the
 * first-level cache, and applies each action to the whole batch, so that decoding the action costs little. */
#include "execute/interpret/vector.h"

/* A library that is compiled ahead of time has its kernels. */
#if defined(X86_FEATURES) && defined(__x86_64__) && !defined(KJ_AHEAD_OF_TIME)
#define HAS_RESIDENT
#include "execute/interpret/resident.h"
#endif

enum { BATCH_PAIRS = 12288 / VECTOR_BYTES, MAX_TURNS = 64 };

/* Actions work in place, except that a matrix writes each register to its spare, and the two change places.
 */
typedef struct batch {
    pair storage[BATCH_PAIRS];
    pair *current[KJ_MAX_REGISTERS], *spare[KJ_MAX_REGISTERS];
    uint64_t selectors[MAX_TURNS], destinations[MAX_TURNS];
    uint32_t entries[MAX_TURNS]; /* for one action, the offset of each turn's entries */
    uint32_t turns;
} batch;

/* One action on the batch. */
typedef struct stroke {
    const kj_form *form;
    char *table;
    uint32_t entry_bytes;
    vector scale; /* for an expectation */
} stroke;

/* One register's part in a stroke. */
typedef struct side {
    pair *values;
    char *table;
    mask negated;
} side;

INLINE side side_of(const batch *b, const stroke *s, uint64_t r)
{
    return (side){b->current[r], s->table + s->form->classes[r] * s->entry_bytes,
                  (mask){0} - (s->form->negative >> r & 1)};
}

INLINE pair times_i_if(bool imaginary, pair a)
{
    return imaginary ? (pair){-a.imaginary, a.real} : a;
}

/* What `a` becomes. */
INLINE pair combine(kj_form_kind kind, bool imaginary, pair a, pair partner, const vector *entry,
                    mask negated)
{
    if (kind == KJ_FORM_DIAGONAL)
        return imaginary ? times(a, *(const pair *)entry) : (pair){a.real * *entry, a.imaginary * *entry};
    partner = times_i_if(imaginary, partner);
    if (kind == KJ_FORM_SWAP)
        return partner;
    if (kind == KJ_FORM_SELECT)
        return (pair){choose((mask)*entry, partner.real, a.real),
                      choose((mask)*entry, partner.imaginary, a.imaginary)};
    vector sine = negate_where(negated, entry[0]);
    if (kind == KJ_FORM_TURN)
        a = (pair){a.real * entry[1], a.imaginary * entry[1]};
    return (pair){a.real + sine * partner.real, a.imaginary + sine * partner.imaginary};
}

/* With `both`, the other side is written too, from the values that the two had before. */
INLINE void run_sides(const batch *b, side own, side other, words partners, kj_form_kind kind, bool imaginary,
                      bool shuffles, bool both)
{
    for (uint32_t turn = 0, turns = b->turns; turn < turns; turn++) {
        const uint32_t entry = b->entries[turn];
        const pair first = own.values[turn], second = other.values[turn];
        own.values[turn] = combine(kind, imaginary, first, read_partner(second, partners, shuffles),
                                   (const vector *)(own.table + entry), own.negated);
        if (both)
            other.values[turn] = combine(kind, imaginary, second, read_partner(first, partners, shuffles),
                                         (const vector *)(other.table + entry), other.negated);
    }
}

INLINE void run_pairwise(const batch *b, const stroke *s, kj_form_kind kind, bool imaginary, bool shuffles)
{
    const words partners = lane_partners(s->form->lanes[0]);
    const uint32_t apart = kind == KJ_FORM_DIAGONAL ? 0 : s->form->registers[0], active = s->form->active;
    KJ_EACH_BIT (r, active) {
        const side own = side_of(b, s, r), other = side_of(b, s, r ^ apart);
        if (!apart || !(active >> (r ^ apart) & 1))
            run_sides(b, own, other, partners, kind, imaginary, shuffles, false);
        else if (r < (r ^ apart))
            run_sides(b, own, other, partners, kind, imaginary, shuffles, true);
    }
}

INLINE void run_expectation(const batch *b, const stroke *s, uint32_t apart, bool imaginary, bool shuffles)
{
    const words partners = lane_partners(s->form->lanes[0]);
    KJ_EACH_BIT (r, s->form->active) {
        const side own = side_of(b, s, r);
        const pair *other = b->current[r ^ apart];
        const vector scale = negate_where(own.negated, s->scale);
        for (uint32_t turn = 0, turns = b->turns; turn < turns; turn++) {
            pair a = own.values[turn],
                 partner = times_i_if(imaginary, read_partner(other[turn], partners, shuffles));
            *(vector *)(own.table + b->entries[turn]) +=
                scale * (a.real * partner.real + a.imaginary * partner.imaginary);
        }
    }
}

INLINE void run_matrix(batch *b, const stroke *s, uint32_t size, bool imaginary, bool shuffles)
{
    const kj_form *form = s->form;
    uint32_t registers[KJ_MAX_REGISTERS] = {0},
             lanes[KJ_MAX_REGISTERS] = {0}; /* of each subset of the masks */
    words partners[KJ_MAX_REGISTERS];
    partners[0] = lane_partners(0);
    for (uint32_t term = 1; term < size; term++) {
        registers[term] = registers[term & (term - 1)] ^ form->registers[kj_lowest(term)];
        lanes[term] = lanes[term & (term - 1)] ^ form->lanes[kj_lowest(term)];
        partners[term] = lane_partners(lanes[term]);
    }
    KJ_EACH_BIT (r, form->active) {
        const pair *in[KJ_MAX_REGISTERS];
        for (uint32_t term = 0; term < size; term++)
            in[term] = b->current[r ^ registers[term]];
        const char *table = side_of(b, s, r).table;
        pair *out = b->spare[r];
        for (uint32_t turn = 0, turns = b->turns; turn < turns; turn++) {
            const pair *entry = (const pair *)(table + b->entries[turn]);
            pair sum = {0};
#pragma GCC unroll 4
            for (uint32_t term = 0; term < size; term++) {
                pair partner = read_partner(in[term][turn], partners[term], shuffles && term);
                sum.real += entry[term].real * partner.real;
                sum.imaginary += entry[term].real * partner.imaginary;
                if (imaginary) {
                    sum.real -= entry[term].imaginary * partner.imaginary;
                    sum.imaginary += entry[term].imaginary * partner.real;
                }
            }
            out[turn] = sum;
        }
    }
    KJ_EACH_BIT (r, form->active) {
        pair *written = b->spare[r];
        b->spare[r] = b->current[r];
        b->current[r] = written;
    }
}

/* Each call has constant flags, so that the compiler makes a loop for each. */
#define WITH_FLAGS(run, first) \
    (imaginary ? (shuffles ? run(b, s, first, true, true) : run(b, s, first, true, false)) \
               : (shuffles ? run(b, s, first, false, true) : run(b, s, first, false, false)))

static void run_stroke(batch *b, const stroke *s, kj_form_kind kind)
{
    const kj_form *form = s->form;
    bool imaginary = form->imaginary, shuffles = form->lanes[0] | form->lanes[1] | form->lanes[2];
    switch (kind) {
    case KJ_FORM_SHEAR: WITH_FLAGS(run_pairwise, KJ_FORM_SHEAR); break;
    case KJ_FORM_TURN: WITH_FLAGS(run_pairwise, KJ_FORM_TURN); break;
    case KJ_FORM_EXPECT: WITH_FLAGS(run_expectation, form->registers[0]); break;
    case KJ_FORM_SELECT: run_pairwise(b, s, KJ_FORM_SELECT, false, true); break;
    case KJ_FORM_SWAP: run_pairwise(b, s, KJ_FORM_SWAP, false, true); break;
    case KJ_FORM_DIAGONAL:
        imaginary ? run_pairwise(b, s, KJ_FORM_DIAGONAL, true, false)
                  : run_pairwise(b, s, KJ_FORM_DIAGONAL, false, false);
        break;
    case KJ_FORM_MATRIX:
        if (form->targets == 2)
            WITH_FLAGS(run_matrix, 4);
        else
            run_matrix(b, s, 1U << form->targets, true, true);
    }
}

static void run_action(batch *b, const kj_form *form, char *table, vector scale, bool careful)
{
    const stroke s = {form, table, kj_entry_vectors(form) * VECTOR_BYTES, scale};
    uint64_t past_index = kj_bit(form->index_bits),
             field = kj_low_bits(form->index_bits + form->predicate_bits);
    if (!field)
        memset(b->entries, 0, sizeof b->entries);
    for (uint32_t turn = 0; field && turn < b->turns; turn++)
        b->entries[turn] = (uint32_t)KJ_MIN(b->selectors[turn] >> form->shift & field, past_index) *
                           (s.entry_bytes << form->class_bits);
    run_stroke(b, &s, careful && form->kind == KJ_FORM_SHEAR ? KJ_FORM_TURN : form->kind);
}

static bool needs_spares(const kj_plan *plan, const kj_shape *shape)
{
    for (uint32_t i = 0; i < shape->form_count; i++)
        if (plan->forms.items[shape->first_form + i].kind == KJ_FORM_MATRIX)
            return true;
    return false;
}

static __attribute__((noinline)) void run_batches(const kj_plan *plan, const kj_shape *shape,
                                                  const kj_launch *launch, bool careful)
{
    batch b;
    uint32_t registers = 1U << shape->register_bits, spares = needs_spares(plan, shape) ? BATCH_PAIRS / 2 : 0,
             most = KJ_MIN((BATCH_PAIRS - spares) / registers, MAX_TURNS);
    uint64_t sources[KJ_MAX_REGISTERS] = {0}, destinations[KJ_MAX_REGISTERS] = {0}, starts[MAX_TURNS];
    for (uint32_t r = 0; r < KJ_MAX_REGISTERS; r++) {
        b.current[r] = b.storage + r % registers * most;
        b.spare[r] = b.current[r] + spares;
        if (r && r < registers) {
            sources[r] = sources[r & (r - 1)] ^ launch->steps[kj_lowest(r)].source;
            destinations[r] = destinations[r & (r - 1)] ^ launch->steps[kj_lowest(r)].destination;
        }
    }
    kj_cursor at = launch->start;
    const bool from_state = shape->source == KJ_STATE, to_state = shape->destination == KJ_STATE;
    for (uint64_t done = 0; done < launch->count;) {
        const uint32_t turns = b.turns = (uint32_t)KJ_MIN(launch->count - done, most);
        for (uint32_t turn = 0; turn < turns; turn++) {
            starts[turn] = at.source;
            b.destinations[turn] = at.destination;
            b.selectors[turn] = at.selector;
            for (int line = 0; shape->prefetches && line < 4 * VECTOR_BYTES; line += KJ_CACHE_LINE)
                __builtin_prefetch(launch->ahead + at.ahead + line, 0, 2);
            kj_cursor_add(&at, &launch->steps[shape->register_bits + kj_lowest(++done)]);
        }
        for (uint32_t r = 0; r < registers; r++) {
            pair *values = b.current[r];
            const char *source = launch->source;
            if (r & kj_low_bits(shape->births))
                memset(values, 0, turns * sizeof *values);
            else
                for (uint32_t turn = 0; turn < turns; turn++)
                    values[turn] = load_pair(source + (starts[turn] ^ sources[r]), from_state);
        }
        for (uint32_t i = 0; i < shape->form_count; i++) {
            const kj_form *form = &plan->forms.items[shape->first_form + i];
            char *tables = form->kind == KJ_FORM_EXPECT ? launch->sums : (char *)launch->coefficients;
            run_action(&b, form, tables + launch->actions[i].table,
                       form->scaled ? *(const vector *)(launch->coefficients + launch->actions[i].scale)
                                    : splat(1),
                       careful);
        }
        for (uint32_t r = 0; shape->destination != KJ_NOWHERE && r < registers; r++) {
            const pair *values = b.current[r];
            char *destination = launch->destination;
            for (uint32_t turn = 0; turn < turns; turn++)
                store_pair(destination + (b.destinations[turn] ^ destinations[r]), values[turn], to_state);
        }
    }
}

static void interpret(const kj_plan *plan, const kj_shape *shape, const kj_launch *launch, bool careful)
{
#ifdef HAS_RESIDENT
    if (!careful && run_resident(plan, shape, launch))
        return;
#endif
    run_batches(plan, shape, launch, careful);
}
