/* Fills the tables of a stage from the angles. A table of several members is built by doubling: each member
 * is applied while the table has only the bits that it depends on. */
#include "execute/bind/mesh.h"
#include "execute/interpret/vector.h"

/* In double at any precision: the same few factors recur, so their roundings would all lean one way. */
typedef struct __attribute__((may_alias)) deferral {
    doubles magnitude, cosine, sine;
} deferral;

typedef struct binding {
    parities parities;
    deferral deferred;
    mask overflows;
    const kj_plan *plan;
    const kj_binder *binder;
    bool careful;
} binding;

/* Stored amplitudes may grow by the inverse of this, and their products must still be finite. */
#define LEAST_MAGNITUDE (REAL_BYTES == 4 ? 0x1p-45 : 0x1p-400)

INLINE doubles read_exactly(const binding *b, const double *values, uint32_t slot)
{
    const kj_angles *angles = &b->binder->angles;
    uint32_t place = angles->places[slot];
    if (angles->width > 1 && place >= angles->shared_count)
        return *(const doubles *)(values + place);
    return values[place] - (doubles){0};
}

INLINE vector read_slot(const binding *b, const double *values, uint32_t slot)
{
    const kj_angles *angles = &b->binder->angles;
    uint32_t place = angles->places[slot];
    if (angles->width > 1 && place >= angles->shared_count)
        return narrow(*(const doubles *)(values + place));
    return splat(values[place]);
}

/* exp(i a / 2) */
INLINE pair read_turn(const binding *b, uint32_t slot)
{
    return (pair){read_slot(b, b->binder->angles.cosines, slot), read_slot(b, b->binder->angles.sines, slot)};
}

/* exp(i a) */
INLINE pair read_phase(const binding *b, uint32_t slot)
{
    if (slot < KJ_FIXED_ANGLES)
        return read_turn(b, 2 * slot % KJ_FIXED_ANGLES);
    pair turn = read_turn(b, slot);
    return (pair){(turn.real - turn.imaginary) * (turn.real + turn.imaginary),
                  2 * turn.real * turn.imaginary};
}

INLINE void defer_nothing(deferral *d)
{
    d->sine = (doubles){0};
    d->magnitude = d->cosine = 1 - d->sine;
}

INLINE void defer_cosines(binding *b, doubles cosines)
{
    vector magnitude = narrow(b->deferred.magnitude *= cosines);
    b->overflows |= (magnitude < (real)LEAST_MAGNITUDE) & (magnitude > -(real)LEAST_MAGNITUDE);
}

INLINE bool has_overflowed(const binding *b)
{
    integer any = 0;
    for (int lane = 0; lane < LANES; lane++)
        any |= b->overflows[lane];
    return any;
}

/* Returns the deferred magnitude, for an action to apply. */
INLINE vector take_magnitude(binding *b, bool takes)
{
    if (!takes)
        return splat(1);
    vector magnitude = narrow(b->deferred.magnitude);
    b->deferred.magnitude = 1 - (doubles){0};
    return magnitude;
}

INLINE void double_until(pair *table, uint32_t *size, uint32_t bits)
{
    for (; *size < 1U << bits; *size *= 2)
        for (uint32_t entry = 0; entry < *size; entry++)
            table[*size + entry] = table[entry];
}

INLINE void bind_rotation(binding *b, const kj_form *form, const kj_action *action, pair *table)
{
    const kj_member *member = &b->plan->members.items[action->first_member];
    pair turn = read_turn(b, member->argument);
    if (form->kind == KJ_FORM_SHEAR && !b->careful) {
        vector tangent = turn.imaginary / turn.real;
        defer_cosines(b, read_exactly(b, b->binder->angles.cosines, member->argument));
        for (uint32_t entry = 0; entry < 1U << action->entry_bits; entry++)
            table[entry].real = negate_where(fails(&b->parities, member->sign, entry), tangent);
        /* A GPU's interpreter takes a shear for a turn, since one row may be careful and the next not. */
        for (uint32_t entry = 0; LANES == 1 && entry < 1U << action->entry_bits; entry++)
            table[entry].imaginary = splat(1);
        return;
    }
    vector magnitude = take_magnitude(b, action->absorbs || form->kind == KJ_FORM_SHEAR);
    for (uint32_t entry = 0; entry < 1U << action->entry_bits; entry++) {
        mask idle = any_fails(&b->parities, tests_of(b->plan, member), member->test_count, entry);
        vector sine = negate_where(fails(&b->parities, member->sign, entry), turn.imaginary * magnitude);
        table[entry] = (pair){choose(idle, splat(0), sine), choose(idle, splat(1), turn.real * magnitude)};
    }
}

static void bind_weights(binding *b, const kj_action *action, pair *table)
{
    uint32_t size = 1;
    table[0] = (pair){splat(0), splat(1)};
    for (uint32_t i = 0; i < action->member_count; i++) {
        const kj_member *member = &b->plan->members.items[action->first_member + i];
        vector weight = read_slot(b, b->binder->angles.values, member->argument);
        double_until(table, &size, member->bits);
        for (uint32_t entry = 0; entry < size; entry++) {
            mask idle = any_fails(&b->parities, tests_of(b->plan, member), member->test_count, entry);
            table[entry].real +=
                choose(idle, splat(0), negate_where(fails(&b->parities, member->sign, entry), weight));
        }
    }
}

/* The entries of a MAP. Its first tests spell an index: the row of a matrix, and above that which matrix.
 * Tests are linear, so the index is a part that follows the lane, exclusive-or a part that follows the
 * table's entry.
 */
typedef struct map_reader {
    const uint32_t *tests;
    uint32_t bits;
    bool is_uniform; /* all lanes read the same */
    const double *entries[LANES];
    uint32_t lane_parts[LANES];
} map_reader;

static void start_map(const binding *b, const kj_member *member, uint32_t targets, map_reader *m)
{
    const kj_batch *group = &b->binder->angles.group;
    const kj_binding *source = kj_binding_of(group, member->argument);
    m->tests = tests_of(b->plan, member);
    m->bits = targets + member->selectors;
    m->is_uniform = true;
    for (uint32_t lane = 0; lane < LANES; lane++) {
        m->entries[lane] = source->values + (member->argument - source->first) +
                           (group->first_row + KJ_MIN(lane, group->rows - 1)) * source->stride;
        m->lane_parts[lane] = 0;
        for (uint32_t i = 0; i < m->bits; i++)
            m->lane_parts[lane] |= kj_parity(m->tests[i] & lane) << i;
        m->is_uniform &= !m->lane_parts[lane] && m->entries[lane] == m->entries[0];
    }
}

INLINE uint32_t entry_part(const map_reader *m, uint32_t entry)
{
    uint32_t part = 0;
    for (uint32_t i = 0; i < m->bits; i++)
        part |= (uint32_t)__builtin_parity(m->tests[i] & (entry << LANE_BITS | KJ_TEST_CONSTANT)) << i;
    return part;
}

/* In each lane, the entry at (row, row ^ term) of a matrix of this size. */
INLINE pair read_map(const map_reader *m, uint32_t part, uint32_t size, uint32_t term)
{
    const double *first = m->entries[0] + 2 * (part * size + ((part & (size - 1)) ^ term));
    pair value = {splat(first[0]), splat(first[1])};
    for (uint32_t lane = 1; !m->is_uniform && lane < LANES; lane++) {
        uint32_t index = part ^ m->lane_parts[lane];
        const double *own = m->entries[lane] + 2 * (index * size + ((index & (size - 1)) ^ term));
        value.real[lane] = (real)own[0];
        value.imaginary[lane] = (real)own[1];
    }
    return value;
}

INLINE pair unless_idle(const binding *b, const kj_member *member, const map_reader *m, uint32_t entry,
                        pair value, bool is_diagonal)
{
    if (member->test_count == m->bits)
        return value;
    mask idle = any_fails(&b->parities, m->tests + m->bits, member->test_count - m->bits, entry);
    return (pair){choose(idle, splat(is_diagonal), value.real), choose(idle, splat(0), value.imaginary)};
}

static void bind_factor(const binding *b, const kj_member *member, pair *table, uint32_t size)
{
    map_reader m;
    pair factors[1 << KJ_MAX_SELECTORS];
    start_map(b, member, 0, &m);
    for (uint32_t part = 0; part < 1U << m.bits; part++)
        factors[part] = read_map(&m, part, 1, 0);
    for (uint32_t entry = 0; entry < size; entry++)
        table[entry] =
            times(table[entry], unless_idle(b, member, &m, entry, factors[entry_part(&m, entry)], true));
}

static void bind_map(binding *b, const kj_form *form, const kj_action *action, pair *table)
{
    const kj_member *member = &b->plan->members.items[action->first_member];
    const uint32_t size = 1U << form->targets;
    map_reader m;
    start_map(b, member, form->targets, &m);
    vector magnitude = take_magnitude(b, action->absorbs);
    for (uint32_t entry = 0; entry < 1U << action->entry_bits; entry++) {
        for (uint32_t term = 0, part = entry_part(&m, entry); term < size; term++) {
            pair value = unless_idle(b, member, &m, entry, read_map(&m, part, size, term), !term);
            *table++ = (pair){value.real * magnitude, value.imaginary * magnitude};
        }
    }
}

static void bind_diagonal(binding *b, const kj_action *action, pair *table)
{
    uint32_t size = 1;
    table[0] = (pair){splat(1), splat(0)};
    if (action->absorbs) {
        deferral *d = &b->deferred;
        table[0] = (pair){narrow(d->cosine * d->magnitude), narrow(d->sine * d->magnitude)};
        defer_nothing(d);
    }
    for (uint32_t i = 0; i < action->member_count; i++) {
        const kj_member member = b->plan->members.items[action->first_member + i];
        double_until(table, &size, member.bits);
        if (member.kind == KJ_MEMBER_FACTOR) {
            bind_factor(b, &member, table, size);
            continue;
        }
        pair turn =
            member.kind == KJ_MEMBER_PHASE ? read_phase(b, member.argument) : read_turn(b, member.argument);
        if (!member.test_count) {
            vector sines[2] = {negate_where(fails(&b->parities, member.sign, 0), turn.imaginary)};
            sines[1] = -sines[0];
            for (uint32_t entry = 0; entry < size; entry++)
                table[entry] =
                    times(table[entry],
                          (pair){turn.real, sines[__builtin_parity(member.sign >> LANE_BITS & entry)]});
            continue;
        }
        for (uint32_t entry = 0; entry < size; entry++) {
            mask idle = any_fails(&b->parities, tests_of(b->plan, &member), member.test_count, entry);
            vector sine = negate_where(fails(&b->parities, member.sign, entry), turn.imaginary);
            table[entry] =
                times(table[entry], (pair){choose(idle, splat(1), turn.real), choose(idle, splat(0), sine)});
        }
    }
}

/* Unless the mesh is good to rounding, and its amplitudes stay finite, the sweep is left to the interpreter.
 */
static void factor_mesh(binding *b, const kj_form *form, const kj_action *action, double *matrix,
                        double rows[4][KJ_MESH_VECTORS])
{
    double growth = kj_factor_mesh(matrix, form->mesh.outer, REAL_BYTES == 4 ? 0x1p-25 : 0x1p-54, rows);
    if (!b->careful && growth > fabs(b->deferred.magnitude[0]) * (REAL_BYTES == 4 ? 0x1p100 : 0x1p900))
        b->overflows = ~(mask){0};
    kj_leave_gauges(action, b->binder->angles.gauges, matrix, rows);
}

INLINE void bind_mesh(double numbers[4][KJ_MESH_VECTORS], mask rows, uint32_t present, vector magnitude,
                      vector *entry)
{
    for (uint32_t i = 0; i < KJ_MESH_VECTORS; i++) {
        vector value = {0};
        KJ_EACH_BIT (row, present)
            value = choose(rows == (integer)row, splat(numbers[row][i]), value);
        entry[i] = value * (i < KJ_MESH_SCALE ? splat(1) : magnitude);
    }
}

/* In each lane, term m of an entry is the matrix at (row, row ^ m), where the first tests spell the row. */
static void bind_matrix(binding *b, const kj_form *form, const kj_action *action, pair *table)
{
    const kj_member *member = &b->plan->members.items[action->first_member];
    const uint32_t *tests = b->plan->tests.items + member->first_test, size = 1U << form->targets;
    double matrix[2 * KJ_MAX_REGISTERS * KJ_MAX_REGISTERS], mesh[4][KJ_MESH_VECTORS];
    if (member->kind == KJ_MEMBER_BLOCK)
        kj_block_multiply(&b->plan->pieces.items[member->argument], &b->binder->angles, b->binder->numbers,
                          size, matrix);
    else
        memcpy(matrix, b->binder->numbers + member->argument, 2 * sizeof *matrix * size * size);
    kj_take_gauges(action, b->binder->angles.gauges, matrix);
    if (form->mesh.used)
        factor_mesh(b, form, action, matrix, mesh);
    vector magnitude = take_magnitude(b, action->absorbs);
    for (uint32_t entry = 0; entry < 1U << action->entry_bits; entry++, table += kj_entry_vectors(form) / 2) {
        mask rows = any_fails(&b->parities, tests + form->targets, member->test_count - form->targets, entry);
        uint32_t present = 0;
        for (uint32_t i = 0; i < form->targets; i++)
            rows |= fails(&b->parities, tests[i], entry) & (1 << i);
        for (int lane = 0; lane < LANES; lane++)
            present |= rows[lane] < 0 ? 0 : 1U << rows[lane];
        for (uint32_t term = 0; term < size; term++) {
            pair value = {splat(!term), splat(0)};
            KJ_EACH_BIT (row, present) {
                const double *parts = matrix + 2 * (row * size + (row ^ term));
                mask here = rows == (integer)row;
                value = (pair){choose(here, splat(parts[0]), value.real),
                               choose(here, splat(parts[1]), value.imaginary)};
            }
            table[term] = (pair){value.real * magnitude, value.imaginary * magnitude};
        }
        if (form->mesh.used)
            bind_mesh(mesh, rows, present, magnitude, (vector *)(table + size));
    }
}

/* The entries for a predicate that fails: all zeros, but for the vector that multiplies the register itself.
 */
static void bind_idle(const kj_form *form, const kj_action *action, vector *table)
{
    uint32_t vectors = kj_entry_vectors(form),
             one = form->kind == KJ_FORM_SHEAR || form->kind == KJ_FORM_TURN;
    table += vectors << action->entry_bits;
    for (uint32_t i = 0; i < vectors << form->class_bits; i++)
        table[i] = splat(form->kind != KJ_FORM_SELECT && i % vectors == one);
}

INLINE void bind_action(binding *b, const kj_form *form, const kj_action *action)
{
    const kj_member *member = &b->plan->members.items[action->first_member];
    char *coefficients = b->binder->coefficients;
    if (form->kind == KJ_FORM_EXPECT) {
        *(vector *)(coefficients + action->scale) =
            narrow(b->deferred.magnitude * b->deferred.magnitude) * splat(form->registers[0] ? 2 : 1);
        return;
    }
    vector *table = (vector *)(coefficients + action->table);
    if (form->kind == KJ_FORM_DIAGONAL)
        bind_diagonal(b, action, (pair *)table);
    else if (member->kind == KJ_MEMBER_MAP)
        bind_map(b, form, action, (pair *)table);
    else if (form->kind == KJ_FORM_MATRIX)
        bind_matrix(b, form, action, (pair *)table);
    else if (member->kind == KJ_MEMBER_ROTATION)
        bind_rotation(b, form, action, (pair *)table);
    else if (member->kind == KJ_MEMBER_WEIGHT)
        bind_weights(b, action, (pair *)table);
    for (uint32_t entry = 0; form->kind == KJ_FORM_SELECT && entry < 1U << action->entry_bits; entry++)
        table[entry] = (vector)~any_fails(&b->parities, tests_of(b->plan, member), member->test_count, entry);
    if (form->predicate_bits)
        bind_idle(form, action, table);
}

/* Returns whether a shear overflowed, in which case nothing has been deferred. */
static bool bind_sweep(binding *b, const kj_sweep *sweep)
{
    const kj_shape *shape = &b->plan->shapes.items[sweep->shape];
    deferral before = b->deferred;
    b->overflows = (mask){0};
    for (uint32_t i = 0; i < shape->form_count; i++)
        bind_action(b, &b->plan->forms.items[shape->first_form + i],
                    &b->plan->actions.items[sweep->first_action + i]);
    if (!has_overflowed(b))
        return false;
    b->deferred = before;
    return true;
}

static void start_binder(kj_binder *binder)
{
    defer_nothing((deferral *)binder->deferred);
}

INLINE void begin_stage(binding *b, const kj_plan *plan, const kj_stage *stage, const kj_binder *binder)
{
    /* Field by field, since zeroing the parities first would take as long as binding a small stage. */
    b->deferred = *(const deferral *)binder->deferred;
    b->overflows = (mask){0};
    b->plan = plan;
    b->binder = binder;
    b->careful = false;
    deferral *d = &b->deferred;
    find_parities(&b->parities);
    for (uint32_t i = 0; i < stage->phase_count; i++) {
        uint32_t phase = plan->phases.items[stage->first_phase + i];
        doubles cosine = read_exactly(b, binder->angles.cosines, phase / 2), before = d->cosine;
        doubles sine = read_exactly(b, binder->angles.sines, phase / 2) * (phase % 2 ? -1.0 : 1.0);
        d->cosine = before * cosine - d->sine * sine;
        d->sine = before * sine + d->sine * cosine;
    }
}

static void bind_stage(const kj_plan *plan, const kj_stage *stage, kj_binder *binder)
{
    binding b;
    begin_stage(&b, plan, stage, binder);
    for (uint32_t i = 0; i < stage->sweep_count; i++) {
        b.careful = false;
        if (bind_sweep(&b, &plan->sweeps.items[stage->first_sweep + i])) {
            b.careful = true;
            bind_sweep(&b, &plan->sweeps.items[stage->first_sweep + i]);
        }
        binder->careful[i] = b.careful;
    }
    *(deferral *)binder->deferred = b.deferred;
}
