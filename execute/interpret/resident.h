/* Runs the commonest sweeps as a kernel would, with the amplitudes in the processor's registers from load to
 * store.
 *
 * Which register meets which must be known when this is compiled. So there is a piece of code for each usual
 * form of one action, and each turn of the loop jumps from piece to piece. The jumps repeat, and are
 * predicted. The other sweeps go a batch at a time (interpret.h), which loads and stores for every action. */
#include "execute/interpret/vector.h"

#define EACH_REGISTER(r) _Pragma("GCC unroll 8") for (uint32_t r = 0; r < count; r++)

enum { POOL_VECTORS = 16384 / VECTOR_BYTES };
/* A piece's code is one of these, plus the mask of its partner. A matrix has the masks of both targets. */
enum {
    SHEARS = 0, /* plus IMAGINARY and SHUFFLED */
    IMAGINARY = 8,
    SHUFFLED = 16,
    SELECTS = 32,
    NARROW_MATRICES = 40,
    WIDE_MATRICES = 48,
    DIAGONALS = 56 /* plus 1 if it is complex */
};

typedef struct piece {
    words partners[2];
    const char *table;
    uint64_t field, past_index;
    uint32_t code, shift, index_bytes, active;
    uint32_t offsets[KJ_MAX_REGISTERS],
        terms[2]; /* in bytes: of each register's entry, and of each target's term */
} piece;

typedef struct resident_sweep {
    vector pool[POOL_VECTORS]; /* the shears' tangents, for each index and register, with their signs */
    mask all;
    piece pieces[KJ_MOST_RESIDENT_FORMS];
} resident_sweep;

static void spread_tangents(const kj_form *form, uint32_t count, piece *p, vector **pool)
{
    const char *table = p->table;
    p->table = (const char *)*pool;
    for (uint32_t index = 0; index <= p->field; index++)
        for (uint32_t r = 0; r < count; r++) {
            vector tangent = *(const vector *)(table + index * p->index_bytes + p->offsets[r]);
            *(*pool)++ = !(form->active >> r & 1) ? splat(0) : form->negative >> r & 1 ? -tangent : tangent;
        }
    p->index_bytes = count * VECTOR_BYTES;
}

/* False if the shears' tangents do not fit. */
static bool decode(const kj_plan *plan, const kj_shape *shape, const kj_launch *launch, resident_sweep *s)
{
    vector *pool = s->pool;
    s->all = (mask){0} - 1;
    uint32_t count = 1U << shape->register_bits;
    for (uint32_t i = 0; i < shape->form_count; i++) {
        const kj_form *form = &plan->forms.items[shape->first_form + i];
        uint32_t entry_bytes = kj_entry_vectors(form) * VECTOR_BYTES,
                 first = form->targets > 1 && form->lanes[0];
        piece *p = &s->pieces[i];
        *p = (piece){{lane_partners(form->lanes[first]), lane_partners(form->lanes[!first])},
                     launch->coefficients + launch->actions[i].table,
                     kj_low_bits(form->index_bits + form->predicate_bits),
                     kj_bit(form->index_bits),
                     form->registers[0] | form->registers[1],
                     form->shift,
                     entry_bytes << form->class_bits,
                     .active = form->active};
        if (form->targets > 1 && !form->lanes[0] && !form->lanes[1])
            first = form->registers[0] > form->registers[1];
        p->terms[0] = sizeof(pair) << first;
        p->terms[1] = sizeof(pair) << !first;
        for (uint32_t r = 0; r < count; r++)
            p->offsets[r] = form->classes[r] * entry_bytes;
        if (form->kind == KJ_FORM_SHEAR) {
            if ((p->field + 1) * count > (size_t)(s->pool + POOL_VECTORS - pool))
                return false;
            spread_tangents(form, count, p, &pool);
            p->code += (form->imaginary ? IMAGINARY : 0U) + (form->lanes[0] ? SHUFFLED : 0U);
        } else if (form->kind == KJ_FORM_SWAP) { /* a SELECT of every lane */
            *p = (piece){
                {p->partners[0]}, (const char *)&s->all, .code = SELECTS + p->code, .active = p->active};
        } else {
            p->code = form->kind == KJ_FORM_DIAGONAL ? (uint32_t)DIAGONALS + form->imaginary
                                                     : p->code + (form->kind == KJ_FORM_SELECT ? SELECTS
                                                                  : form->targets == 1 ? NARROW_MATRICES
                                                                                       : WIDE_MATRICES);
        }
    }
    return true;
}

INLINE pair sheared(pair a, pair b, vector tangent, bool imaginary)
{
    return imaginary ? (pair){a.real - tangent * b.imaginary, a.imaginary + tangent * b.real}
                     : (pair){a.real + tangent * b.real, a.imaginary + tangent * b.imaginary};
}

INLINE void shear_all(pair *v, uint32_t count, const piece *p, const vector *tangents, uint32_t code)
{
    const uint32_t apart = code % KJ_MAX_REGISTERS % count;
    EACH_REGISTER(r)
    {
        if (r > (r ^ apart))
            continue;
        const pair a = v[r], b = v[r ^ apart];
        v[r] = sheared(a, read_partner(b, p->partners[0], code & SHUFFLED), tangents[r], code & IMAGINARY);
        if (apart)
            v[r ^ apart] = sheared(b, read_partner(a, p->partners[0], code & SHUFFLED), tangents[r ^ apart],
                                   code & IMAGINARY);
    }
}

INLINE pair selected(const piece *p, const char *entries, uint32_t r, pair own, pair other)
{
    const mask where = *(const mask *)(entries + p->offsets[r]) & -(integer)(p->active >> r & 1);
    other = read_partner(other, p->partners[0], true);
    return (pair){choose(where, other.real, own.real), choose(where, other.imaginary, own.imaginary)};
}

INLINE void select_all(pair *v, uint32_t count, const piece *p, const char *entries, uint32_t apart)
{
    EACH_REGISTER(r)
    {
        if (r > (r ^ apart))
            continue;
        const pair a = v[r], b = v[r ^ apart];
        v[r] = selected(p, entries, r, a, b);
        if (apart)
            v[r ^ apart] = selected(p, entries, r ^ apart, b, a);
    }
}

INLINE void scale_all(pair *v, uint32_t count, const piece *p, const char *entries, bool imaginary)
{
    EACH_REGISTER(r)
    {
        const pair *entry = (const pair *)(entries + p->offsets[r]);
        if (p->active >> r & 1)
            v[r] = imaginary ? times(v[r], *entry)
                             : (pair){v[r].real * entry->real, v[r].imaginary * entry->real};
    }
}

INLINE pair add_term(pair sum, const char *entry, pair a)
{
    const pair m = *(const pair *)entry;
    return sheared(sheared(sum, a, m.real, false), a, m.imaginary, true);
}

/* The first target is the lower bit of `both`, and the second the higher. One that has no bit there is in the
 * lanes. */
INLINE void multiply_all(pair *v, uint32_t count, const piece *p, const char *entries, uint32_t both,
                         bool is_wide)
{
    const uint32_t first = both & -both, second = both ^ first, members = 1U << kj_count_bits(both);
    EACH_REGISTER(leader)
    {
        if (leader & both)
            continue;
        const pair before[] = {v[leader], v[leader ^ first], v[leader ^ second], v[leader ^ both]};
#pragma GCC unroll 4
        for (uint32_t i = 0; i < members; i++) {
            const uint32_t r = leader ^ (i & 1 ? first : 0) ^ (i & 2 ? second : 0);
            const char *entry = entries + p->offsets[r];
            const pair one = read_partner(before[i ^ 1], p->partners[0], !first);
            pair sum = add_term(times(before[i], *(const pair *)entry), entry + p->terms[0], one);
            if (is_wide) {
                sum =
                    add_term(sum, entry + p->terms[1], read_partner(before[i ^ 2], p->partners[1], !second));
                sum = add_term(sum, entry + 3 * sizeof(pair),
                               second ? before[i ^ 3] : read_partner(one, p->partners[1], true));
            }
            v[r] = sum;
        }
    }
}

/* clang-format off */
#define PIECE(base, apart, call) case (base) + (apart): if ((apart) < count) { call; } break;
#define SHEAR(base, apart) PIECE(base, apart, shear_all(v, count, p, (const vector *)entries, (base) + (apart)))
#define SELECT(base, apart) PIECE(base, apart, select_all(v, count, p, entries, (apart) % count))
#define MATRIX(base, both) PIECE(base, both, multiply_all(v, count, p, entries, (both) % count, (base) == WIDE_MATRICES))
#define SINGLE_BITS(EACH, base) EACH(base, 0) EACH(base, 1) EACH(base, 2) EACH(base, 4)
#define ALL_MASKS(EACH, base) SINGLE_BITS(EACH, base) EACH(base, 3) EACH(base, 5) EACH(base, 6) EACH(base, 7)

INLINE void run_piece(pair *v, uint32_t count, const piece *p, uint64_t selector)
{
    const char *entries = p->table + KJ_MIN(selector >> p->shift & p->field, p->past_index) * p->index_bytes;
    switch (p->code) {
    ALL_MASKS(SHEAR, SHEARS)
    ALL_MASKS(SHEAR, IMAGINARY)
    ALL_MASKS(SHEAR, SHUFFLED)
    ALL_MASKS(SHEAR, SHUFFLED + IMAGINARY)
    ALL_MASKS(SELECT, SELECTS)
    SINGLE_BITS(MATRIX, NARROW_MATRICES)
    SINGLE_BITS(MATRIX, WIDE_MATRICES) MATRIX(WIDE_MATRICES, 3) MATRIX(WIDE_MATRICES, 5) MATRIX(WIDE_MATRICES, 6)
    case DIAGONALS: scale_all(v, count, p, entries, false); break;
    case DIAGONALS + 1: scale_all(v, count, p, entries, true); break;
    default: __builtin_unreachable();
    }
}
/* clang-format on */

INLINE void run_turns(const kj_shape *shape, const kj_launch *launch, const piece *pieces, uint32_t count)
{
    uint64_t sources[KJ_MAX_REGISTERS] = {0}, destinations[KJ_MAX_REGISTERS] = {0};
    for (uint32_t r = 1; r < count; r++) {
        sources[r] = sources[r & (r - 1)] ^ launch->steps[kj_lowest(r)].source;
        destinations[r] = destinations[r & (r - 1)] ^ launch->steps[kj_lowest(r)].destination;
    }
    const kj_shape own = *shape;
    const kj_launch l = *launch;
    const piece *end = pieces + own.form_count;
    kj_cursor at = l.start;
    for (uint64_t done = 0; done < l.count;
         kj_cursor_add(&at, &l.steps[own.register_bits + kj_lowest(++done)])) {
        pair v[KJ_MAX_REGISTERS];
        for (int line = 0; own.prefetches && line < 4 * VECTOR_BYTES; line += KJ_CACHE_LINE)
            __builtin_prefetch(l.ahead + at.ahead + line, 0, 2);
        if (own.source != KJ_STATE && !own.births) {
            EACH_REGISTER(r)
            v[r] = load_pair(l.source + (at.source ^ sources[r]), false);
        } else {
            EACH_REGISTER(r)
            v[r] = r & kj_low_bits(own.births)
                       ? (pair){0}
                       : load_pair(l.source + (at.source ^ sources[r]), own.source == KJ_STATE);
        }
        for (const piece *p = pieces; p < end; p++)
            run_piece(v, count, p, at.selector);
        if (own.destination == KJ_STATE) {
            EACH_REGISTER(r)
            store_pair(l.destination + (at.destination ^ destinations[r]), v[r], true);
        } else {
            EACH_REGISTER(r)
            store_pair(l.destination + (at.destination ^ destinations[r]), v[r], false);
        }
    }
}

/* False, having done nothing, unless it takes the sweep. */
static __attribute__((noinline)) bool run_resident(const kj_plan *plan, const kj_shape *shape,
                                                   const kj_launch *launch)
{
    resident_sweep s;
    if (!kj_stays_resident(plan, shape, launch->count) || !decode(plan, shape, launch, &s))
        return false;
    if (VECTOR_BYTES == KJ_MAX_VECTOR_BYTES && shape->register_bits == 3)
        run_turns(shape, launch, s.pieces, 8);
    else
        run_turns(shape, launch, s.pieces, 4);
    return true;
}
