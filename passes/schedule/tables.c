/* Lays out one action: the form that its kernel is compiled for, and the members that fill its table.
 *
 * Each test of a move is first made local: it is split by what it varies with, which is the lanes, the
 * registers and the loop. Lanes need no entries, as an entry is a vector. The other parts of all the tests
 * get a basis, the axes, and the table has an entry for each value of those. With qubit l in a lane, r among
 * the registers, and u and v in the loop:
 *
 *     member       lanes   class axis {r}   index axis {u, v}
 *     Z_l Z_r      yes     yes              -
 *     Z_u Z_v      -       -                yes
 *     Z_r Z_u Z_v  -       yes              yes
 *
 * So these rotations on four qubits share a table of 4 entries. The sweep's cursor keeps the parity of u and
 * v in one bit of its selector. */
#include <stdlib.h>
#include <string.h>

#include "passes/schedule/planner.h"

enum {
    LANE_MASK = (1 << KJ_LOCAL_REGISTERS) - 1,
    REGISTER_MASK = (KJ_MAX_REGISTERS - 1) << KJ_LOCAL_REGISTERS,
    /* Tables of many sizes share a shape, by all having a field this wide. */
    TABLE_FIELD_BITS = 8,
    MAX_SWEEP_WORK = 26,    /* for each real vector */
    MAX_SWEEP_ACTIONS = 32, /* a sweep has a mask of them */
};
#define LOOP_MASK (~(KJ_CONSTANT | LANE_MASK | REGISTER_MASK))

static uint64_t local_test(const kj_planner *p, uint64_t test)
{
    const kj_geometry *g = &p->geometry;
    uint64_t local = (test & p->lanes) | (kj_parity(test & g->loop.origin) ? KJ_CONSTANT : 0);
    if (!(test & ~p->lanes & ~KJ_CONSTANT))
        return local;
    for (uint32_t i = 0; i < g->register_bits; i++)
        local |= (uint64_t)kj_parity(test & g->registers[i]) << (KJ_LOCAL_REGISTERS + i);
    for (uint32_t i = 0; i < g->loop.count; i++)
        local |= (uint64_t)kj_parity(test & g->loop.vectors[i]) << (KJ_LOCAL_LOOP + i);
    return local;
}

void kj_localize(kj_planner *p, kj_move *move)
{
    if (move->stamp == p->stamp)
        return;
    move->stamp = p->stamp;
    move->local_sign = local_test(p, move->sign);
    for (uint32_t i = move->first_test; i < move->first_test + move->test_count; i++)
        p->local_tests.items[i] = local_test(p, p->tests.items[i]);
}

/* Returns which axes sum to the test, adding one if need be. No axis has an earlier one's highest bit. */
static uint32_t express(uint64_t *axes, uint32_t *count, uint64_t test)
{
    uint32_t used = 0;
    for (uint32_t i = 0; test && i < *count; i++) {
        if (test >> kj_highest(axes[i]) & 1) {
            test ^= axes[i];
            used |= 1U << i;
        }
    }
    if (!test)
        return used;
    axes[*count] = test;
    return used | 1U << (*count)++;
}

uint32_t kj_axes_add(kj_axes *axes, uint64_t test)
{
    return (uint32_t)(test & LANE_MASK) | (test & KJ_CONSTANT ? KJ_TEST_CONSTANT : 0) |
           express(axes->classes, &axes->class_count, test & REGISTER_MASK) << KJ_LOCAL_REGISTERS |
           express(axes->indices, &axes->index_count, test & LOOP_MASK) << KJ_LOCAL_LOOP;
}

bool kj_open_sweep(kj_planner *p)
{
    const kj_geometry *g = &p->geometry;
    kj_plan *plan = p->plan;
    kj_draft draft = {
        .sweep = {0, (uint32_t)plan->actions.count, (uint32_t)plan->cursors.count, g->loop.inner},
        .shape = {(uint8_t)g->register_bits, (uint8_t)g->births, .first_form = (uint32_t)p->forms.count},
        .writes = g->births,
        .sparse = g->sparse,
    };
    if (!KJ_PUSH(p->drafts, draft) || !KJ_RESERVE(plan->cursors, 1 + g->register_bits + g->loop.count))
        return false;
    plan->cursors.items[plan->cursors.count++] = (kj_cursor){.source = g->loop.origin};
    for (uint32_t i = 0; i < g->register_bits + g->loop.count; i++)
        plan->cursors.items[plan->cursors.count++] = (kj_cursor){
            .source = i < g->register_bits ? g->registers[i] : g->loop.vectors[i - g->register_bits]};
    return true;
}

typedef struct builder {
    kj_planner *p;
    kj_move **moves;
    uint32_t count;
    kj_form form;
    kj_action action;
    kj_axes axes;
    uint64_t predicate[64];
} builder;

static uint64_t *tests_of(const builder *b, const kj_move *move)
{
    return b->p->local_tests.items + move->first_test;
}

/* Recombines a lone move's conditions, so that all but a few depend on the loop alone. Those become the
 * predicate, and so a gate with any number of controls has a small table. */
static void split_predicate(builder *b, kj_move *move)
{
    uint64_t *tests = tests_of(b, move);
    uint32_t kept = kj_first_condition(move);
    for (uint32_t i = kept; i < move->test_count; i++) {
        uint64_t test = tests[i];
        for (uint32_t j = kj_first_condition(move); j < kept; j++)
            test ^= test >> kj_lowest(tests[j]) & 1 ? tests[j] : 0;
        if (test & (LANE_MASK | REGISTER_MASK))
            tests[kept++] = test;
        else
            b->predicate[b->form.predicate_bits++] = test;
    }
    move->test_count = kept;
}

/* The registers in which the test might hold. */
static uint8_t possible_registers(uint64_t test)
{
    uint8_t registers = 0;
    for (uint64_t r = 0; r < KJ_MAX_REGISTERS; r++)
        if (test & (LANE_MASK | LOOP_MASK) || !kj_parity(test & (r << KJ_LOCAL_REGISTERS | KJ_CONSTANT)))
            registers |= (uint8_t)(1U << r);
    return registers;
}

/* Registers that fail every move's conditions are left out of the kernel, which settles some conditions. */
static void choose_active(builder *b, bool settle)
{
    uint8_t all = (uint8_t)kj_low_bits(kj_bit(b->p->geometry.register_bits)), active = settle ? all : 0;
    for (uint32_t i = 0; i < b->count; i++) {
        uint8_t possible = all;
        for (uint32_t j = kj_first_condition(b->moves[i]); j < b->moves[i]->test_count; j++)
            possible &= possible_registers(tests_of(b, b->moves[i])[j]);
        active |= possible;
    }
    for (uint32_t i = 0; active != all && i < b->count; i++) {
        uint64_t *tests = tests_of(b, b->moves[i]);
        uint32_t kept = kj_first_condition(b->moves[i]);
        for (uint32_t j = kept; j < b->moves[i]->test_count; j++)
            if (tests[j] & (LANE_MASK | LOOP_MASK) || active & ~possible_registers(tests[j]))
                tests[kept++] = tests[j];
        b->moves[i]->test_count = kept;
    }
    b->form.active = active;
    b->action.absorbs = active == all && !b->form.predicate_bits;
}

/* From kj_axes_add's layout to the table's own. */
static uint32_t pack_test(const builder *b, uint32_t test, uint8_t *bits)
{
    uint32_t entry = (test & REGISTER_MASK) >> KJ_LOCAL_REGISTERS |
                     (test & ~KJ_TEST_CONSTANT) >> KJ_LOCAL_LOOP << b->axes.class_count;
    if (entry)
        *bits = (uint8_t)KJ_MAX(*bits, kj_highest(entry) + 1);
    return (test & (LANE_MASK | KJ_TEST_CONSTANT)) | entry << b->p->target.layout.lane_bits;
}

static int compare_members(const void *a, const void *b)
{
    const kj_member *left = a, *right = b;
    return left->bits != right->bits
               ? left->bits - right->bits
               : (left->argument > right->argument) - (left->argument < right->argument);
}

static bool add_members(builder *b)
{
    kj_plan *plan = b->p->plan;
    uint64_t common = b->form.kind == KJ_FORM_DIAGONAL ? 0 : b->moves[0]->local_sign & REGISTER_MASK;
    b->action.first_member = (uint32_t)plan->members.count;
    b->action.member_count = b->count;
    if (!KJ_RESERVE(plan->members, b->count + 1))
        return false;
    kj_member *members = plan->members.items + plan->members.count;
    plan->members.count += b->count;
    for (uint32_t i = 0; i < b->count; i++) {
        const kj_move *move = b->moves[i];
        members[i] = (kj_member){move->kind,
                                 0,
                                 (uint8_t)move->test_count,
                                 move->selectors,
                                 (uint32_t)plan->tests.count,
                                 kj_axes_add(&b->axes, move->local_sign ^ common),
                                 move->argument};
        for (uint32_t j = 0; j < move->test_count; j++)
            if (!KJ_PUSH(plan->tests, kj_axes_add(&b->axes, tests_of(b, move)[j])))
                return false;
    }
    for (kj_member *member = members; member < members + b->count; member++) {
        member->sign = pack_test(b, member->sign, &member->bits);
        for (uint32_t j = member->first_test; j < member->first_test + member->test_count; j++)
            plan->tests.items[j] = pack_test(b, plan->tests.items[j], &member->bits);
    }
    if (b->count > 1)
        qsort(members, b->count, sizeof *members, compare_members);
    for (uint64_t r = 0; r < KJ_MAX_REGISTERS; r++) {
        if (!(b->form.active >> r & 1))
            continue;
        b->form.negative |= (uint8_t)(kj_parity(common & r << KJ_LOCAL_REGISTERS) << r);
        for (uint32_t i = 0; i < b->axes.class_count; i++)
            b->form.classes[r] |= (uint8_t)(kj_parity(b->axes.classes[i] & r << KJ_LOCAL_REGISTERS) << i);
    }
    return true;
}

static bool is_real_diagonal(const kj_move *move)
{
    if (move->kind == KJ_MEMBER_FACTOR)
        return !move->imaginary;
    return move->kind == KJ_MEMBER_PHASE && move->argument < KJ_FIXED_ANGLES &&
           move->argument % KJ_HALF_TURN == 0;
}

/* A table that absorbs must be filled again for each group of rows, even if they share its angles. */
static bool is_worth_absorbing(const kj_planner *p)
{
    return !p->target.layout.rows_in_lanes || p->flags & KJ_KEEP || 2 * p->cosines >= kj_most_cosines(p);
}

static void describe_form(builder *b, bool settle)
{
    kj_form *form = &b->form;
    bool unconditional = b->count == 1 && b->moves[0]->test_count == kj_first_condition(b->moves[0]);
    if (form->kind == KJ_FORM_DIAGONAL) {
        form->imaginary = settle;
        for (uint32_t i = 0; i < b->count; i++)
            form->imaginary |= !is_real_diagonal(b->moves[i]);
        b->action.absorbs &= form->imaginary && (settle || is_worth_absorbing(b->p));
        return;
    }
    const kj_move *move = b->moves[0];
    form->imaginary = move->imaginary;
    form->targets = move->targets;
    form->scaled = form->kind == KJ_FORM_EXPECT && b->p->target.layout.rows_in_lanes;
    for (uint32_t i = 0; i < move->targets; i++) {
        form->registers[i] = (uint8_t)kj_find_registers(b->p, &b->p->geometry, move->flips[i]);
        form->lanes[i] = (uint8_t)(move->flips[i] & b->p->lanes);
    }
    b->action.absorbs &= unconditional && (form->kind == KJ_FORM_TURN || form->kind == KJ_FORM_MATRIX);
    if (move->takes_gauges) {
        uint8_t ones[2];
        for (uint32_t i = 0; i < 2; i++)
            ones[i] = form->active & possible_registers(tests_of(b, move)[i] ^ KJ_CONSTANT);
        kj_choose_mesh(b->p, move, ones, form, &b->action);
    }
    if (form->kind == KJ_FORM_SELECT && unconditional && !form->predicate_bits)
        form->kind = KJ_FORM_SWAP;
    /* A register and its partner add the same to a sum, so one of them counts twice. */
    if (form->kind == KJ_FORM_EXPECT && form->registers[0])
        form->active &= possible_registers(kj_bit(KJ_LOCAL_REGISTERS + kj_lowest(form->registers[0])));
}

static bool make_room(builder *b)
{
    kj_planner *p = b->p;
    const kj_draft *draft = &p->drafts.items[p->drafts.count - 1];
    uint32_t most_work = (uint32_t)MAX_SWEEP_WORK * 2 << p->geometry.register_bits;
    if (!draft->shape.form_count ||
        (draft->selector_bits + b->form.index_bits + b->form.predicate_bits <= 64 &&
         draft->work + kj_form_work(&b->form) <= most_work && draft->shape.form_count < MAX_SWEEP_ACTIONS &&
         kj_is_enabled(p->settings, KJ_SWITCH_SWEEPS)))
        return true;
    /* The new sweep has the same registers, but those that were born now have values to load. */
    p->geometry.births = 0;
    return kj_open_sweep(p);
}

/* Makes a bit of the selector follow a test of the loop. */
static void drive_selector(kj_planner *p, const kj_draft *draft, uint32_t bit, uint64_t test)
{
    kj_cursor *origin = &p->plan->cursors.items[draft->sweep.first_cursor];
    origin->selector |= test & KJ_CONSTANT ? kj_bit(bit) : 0;
    KJ_EACH_BIT (vector, (test & LOOP_MASK) >> KJ_LOCAL_LOOP)
        origin[1 + draft->shape.register_bits + vector].selector |= kj_bit(bit);
}

static void place_table(builder *b)
{
    kj_planner *p = b->p;
    const kj_form *form = &b->form;
    uint32_t vector_bytes = kj_vector_bytes(p->target.layout);
    uint32_t entries = (1U << b->action.entry_bits) + (form->predicate_bits ? 1U << form->class_bits : 0);
    uint32_t *used = form->kind == KJ_FORM_EXPECT ? &p->sum_bytes : &p->coefficient_bytes;
    b->action.table = *used;
    *used += entries * kj_entry_vectors(form) * vector_bytes;
    if (form->kind == KJ_FORM_EXPECT) {
        b->action.scale = p->coefficient_bytes;
        p->coefficient_bytes += vector_bytes;
    }
}

bool kj_add_action(kj_planner *p, kj_form_kind kind, kj_move **moves, uint32_t count, bool settle)
{
    builder b = {.p = p, .moves = moves, .count = count, .form.kind = (uint8_t)kind};
    kj_form *form = &b.form;
    if (count == 1 && !settle)
        split_predicate(&b, moves[0]);
    choose_active(&b, settle);
    describe_form(&b, settle);
    if (!add_members(&b))
        return false;
    form->class_bits = (uint8_t)b.axes.class_count;
    form->index_bits = (uint8_t)(count > 1 && b.axes.index_count ? TABLE_FIELD_BITS : b.axes.index_count);
    b.action.entry_bits = (uint16_t)(b.axes.class_count + b.axes.index_count);
    if (!make_room(&b))
        return false;

    kj_draft *draft = &p->drafts.items[p->drafts.count - 1];
    form->shift = (uint8_t)(form->index_bits + form->predicate_bits ? draft->selector_bits : 0);
    for (uint32_t i = 0; i < b.axes.index_count; i++)
        drive_selector(p, draft, form->shift + i, b.axes.indices[i]);
    for (uint32_t i = 0; i < form->predicate_bits; i++)
        drive_selector(p, draft, form->shift + form->index_bits + i, b.predicate[i]);
    kj_meet_guard(p, form, b.predicate);
    draft->selector_bits += form->index_bits + form->predicate_bits;
    draft->work += kj_form_work(form);
    draft->writes |= kind != KJ_FORM_EXPECT;
    draft->sweep.expectations |= (uint64_t)(kind == KJ_FORM_EXPECT) << draft->shape.form_count++;
    place_table(&b);

    bool defers = kind == KJ_FORM_SHEAR && moves[0]->kind == KJ_MEMBER_ROTATION;
    draft->shears |= defers;
    p->cosines = b.action.absorbs ? 0 : p->cosines + defers;
    p->phase &= !(b.action.absorbs && kind == KJ_FORM_DIAGONAL);
    return KJ_PUSH(p->forms, *form) && KJ_PUSH(p->plan->actions, b.action);
}
