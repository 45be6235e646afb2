/* It follows execute/bind/bind.h, with one lane. No scale is deferred, and the global phase is dropped, since
 * only expectations are read. A diagonal's phases are added as fractions of a turn, where the binder
 * multiplies them, which keeps the tape shallow. */
#include "backends/gpu/traced_tables.h"

#include <string.h>

#include "backends/gpu/lower.h"
#include "support/bits.h"

typedef struct complex_number {
    kj_traced real, imaginary;
} complex_number;

/* Of half of an angle. */
typedef struct half_angle {
    kj_traced turns, cosine, sine;
    bool has_turns, has_sine;
} half_angle;

typedef struct table_tracer {
    const kj_plan *plan;
    const double *numbers;
    kj_tape *tape;
    kj_traced *nodes;
    half_angle *halves; /* by slot */
    kj_traced *reals;   /* the stage's tables */
    bool *is_mask;      /* for each of those */
    size_t used;        /* of them */
} table_tracer;

static kj_traced angle_of(const table_tracer *t, uint32_t slot)
{
    return slot < KJ_FIXED_ANGLES ? kj_known(slot * (KJ_PI / 8))
                                  : t->nodes[t->plan->angles.items[slot - KJ_FIXED_ANGLES]];
}

static kj_traced turns_of(const table_tracer *t, uint32_t slot)
{
    half_angle *half = &t->halves[slot];
    if (!half->has_turns)
        half->turns = kj_tape_apply(t->tape, KJ_TAPE_TURNS, kj_scaled(angle_of(t, slot), 0.5));
    half->has_turns = true;
    return half->turns;
}

static complex_number phase_of(kj_tape *tape, kj_traced turns)
{
    kj_traced cosine = kj_tape_cosine(tape, turns);
    return (complex_number){cosine, kj_tape_apply(tape, KJ_TAPE_SINE, turns)};
}

/* exp(i a / 2) */
static complex_number turn_of(const table_tracer *t, uint32_t slot)
{
    half_angle *half = &t->halves[slot];
    if (!half->has_sine) {
        complex_number turn = phase_of(t->tape, turns_of(t, slot));
        *half = (half_angle){half->turns, turn.real, turn.imaginary, true, true};
    }
    return (complex_number){half->cosine, half->sine};
}

static void trace_rotation(const table_tracer *t, const kj_member *member, uint32_t entries, kj_traced *table)
{
    complex_number turn = turn_of(t, member->argument);
    for (size_t entry = 0; entry < entries; entry++) {
        bool idle = kj_member_is_idle(t->plan, member, 0, (uint32_t)entry);
        table[2 * entry] = kj_scaled(turn.imaginary, idle                                           ? 0
                                                     : kj_test_fails(member->sign, (uint32_t)entry) ? -1
                                                                                                    : 1);
        table[2 * entry + 1] = idle ? kj_known(1) : turn.real;
    }
}

/* The first real of each entry gets the members' signed sum: of weights, or of turns. The table doubles as
 * the members come to depend on more bits. */
static void add_members(const table_tracer *t, const kj_action *action, kj_traced *table)
{
    const kj_member *first = &t->plan->members.items[action->first_member],
                    *end = first + action->member_count;
    for (size_t size = 1; size <= kj_bit(action->entry_bits); size *= 2) {
        const kj_member *next = first;
        while (next < end && kj_bit(next->bits) <= size)
            next++;
        for (size_t entry = size; entry--;) {
            kj_tape_sum sum = {0};
            kj_tape_add(t->tape, &sum, table[2 * (entry & (size - 1) / 2)], kj_known(1));
            for (const kj_member *member = first; member < next; member++) {
                if (kj_member_is_idle(t->plan, member, 0, (uint32_t)entry))
                    continue;
                kj_traced value = member->kind == KJ_MEMBER_WEIGHT ? angle_of(t, member->argument)
                                                                   : turns_of(t, member->argument);
                double factor = member->kind == KJ_MEMBER_PHASE ? 2 : 1;
                kj_tape_add(t->tape, &sum, value,
                            kj_known(kj_test_fails(member->sign, (uint32_t)entry) ? -factor : factor));
            }
            table[2 * entry] = kj_tape_total(t->tape, sum);
        }
        first = next;
    }
}

/* The sum of the products of `count` factors with a column of a matrix of that size. */
static complex_number dot(kj_tape *tape, const complex_number *factors, const complex_number *column,
                          size_t count)
{
    kj_tape_sum real = {0}, imaginary = {0};
    for (size_t i = 0; i < count; i++) {
        complex_number a = factors[i], b = column[i * count];
        kj_tape_add(tape, &real, a.real, b.real);
        kj_tape_add(tape, &real, kj_scaled(a.imaginary, -1), b.imaginary);
        kj_tape_add(tape, &imaginary, a.real, b.imaginary);
        kj_tape_add(tape, &imaginary, a.imaginary, b.real);
    }
    kj_traced first = kj_tape_total(tape, real);
    return (complex_number){first, kj_tape_total(tape, imaginary)};
}

static complex_number known_number(const double *parts)
{
    return (complex_number){kj_known(parts[0]), kj_known(parts[1])};
}

/* One row of a piece's matrix, as execute/bind/block.c has it. `row` is zeroed at first. */
static void find_piece_row(const table_tracer *t, const kj_piece *piece, uint32_t index, complex_number *row)
{
    if ((index & piece->controls) != piece->ones) {
        row[index].real = kj_known(1);
    } else if (piece->kind == KJ_MEMBER_FLIP) {
        row[index ^ piece->x].real = kj_known(1);
    } else if (piece->kind == KJ_MEMBER_PHASE) {
        row[index] = phase_of(t->tape, kj_scaled(turns_of(t, piece->argument), piece->negated ? -2 : 2));
    } else if (piece->kind == KJ_MEMBER_ROTATION) {
        complex_number turn = turn_of(t, piece->argument), *partner = &row[index ^ piece->x];
        unsigned power = 1 + kj_count_bits(piece->x & piece->z);
        bool negated = (kj_parity(index & piece->z) != (power != 3)) != piece->negated;
        row[index].real = turn.real;
        *(power % 2 ? &partner->imaginary : &partner->real) = kj_scaled(turn.imaginary, negated ? -1 : 1);
    } else {
        uint32_t first = piece->targets[0], second = piece->targets[1], size = second ? 4 : 2;
        const double *entry =
            t->numbers + piece->argument + 2 * size * ((index & first ? 1U : 0) | (index & second ? 2U : 0));
        for (uint32_t column = 0; column < size; column++, entry += 2)
            row[(index & ~(first | second)) | (column & 1 ? first : 0) | (column & 2 ? second : 0)] =
                known_number(entry);
    }
}

static void multiply_block(const table_tracer *t, const kj_piece *piece, uint32_t size,
                           complex_number *matrix)
{
    for (uint32_t i = 0; i < size * size; i++)
        matrix[i] = known_number((const double[]){i / size == i % size, 0});
    do {
        complex_number product[16];
        for (uint32_t index = 0; index < size; index++) {
            complex_number row[4] = {0};
            find_piece_row(t, piece, index, row);
            for (uint32_t column = 0; column < size; column++)
                product[index * size + column] = dot(t->tape, row, matrix + column, size);
        }
        memcpy(matrix, product, (size_t)size * size * sizeof *matrix);
    } while (!piece++->last);
}

static void trace_matrix(const table_tracer *t, const kj_form *form, const kj_member *member,
                         uint32_t entries, kj_traced *table)
{
    const uint32_t size = 1U << form->targets;
    complex_number matrix[KJ_MAX_REGISTERS * KJ_MAX_REGISTERS] = {0};
    if (member->kind == KJ_MEMBER_BLOCK)
        multiply_block(t, &t->plan->pieces.items[member->argument], size, matrix);
    for (size_t i = 0; member->kind == KJ_MEMBER_MATRIX && i < (size_t)size * size; i++)
        matrix[i] = known_number(t->numbers + member->argument + 2 * i);
    for (uint32_t entry = 0; entry < entries; entry++) {
        uint32_t row = 0;
        for (uint32_t i = 0; i < form->targets; i++)
            row |= (uint32_t)kj_test_fails(t->plan->tests.items[member->first_test + i], entry) << i;
        bool idle = kj_member_is_idle(t->plan, member, form->targets, entry);
        for (uint32_t term = 0; term < size; term++) {
            *table++ = idle ? kj_known(!term) : matrix[row * size + (row ^ term)].real;
            *table++ = idle ? kj_known(0) : matrix[row * size + (row ^ term)].imaginary;
        }
    }
}

static void trace_action(table_tracer *t, const kj_form *form, const kj_action *action)
{
    const kj_member *member = &t->plan->members.items[action->first_member];
    const uint32_t real_bytes = kj_real_bytes(t->plan->layout), entries = 1U << action->entry_bits;
    for (uint32_t i = 0; i < action->member_count; i++)
        if (member[i].kind == KJ_MEMBER_FACTOR || member[i].kind == KJ_MEMBER_MAP)
            t->tape->obstacle = "a matrix whose entries are parameters";
    size_t first = (form->kind == KJ_FORM_EXPECT ? action->scale : action->table) / real_bytes;
    kj_traced *table = t->reals + first;
    t->used = KJ_MAX(t->used, first + 1);
    if (form->kind == KJ_FORM_EXPECT)
        *table = kj_known(form->registers[0] ? 2 : 1);
    if (form->kind == KJ_FORM_EXPECT || form->kind == KJ_FORM_SWAP || t->tape->obstacle)
        return;

    if (form->kind == KJ_FORM_MATRIX) {
        trace_matrix(t, form, member, entries, table);
    } else if (form->kind == KJ_FORM_SELECT) {
        for (uint32_t entry = 0; entry < entries; entry++)
            t->is_mask[first + entry] = !kj_member_is_idle(t->plan, member, 0, entry);
    } else if (form->kind == KJ_FORM_TURN && member->kind == KJ_MEMBER_ROTATION) {
        trace_rotation(t, member, entries, table);
    } else {
        add_members(t, action, table);
        for (size_t entry = 0; entry < entries; entry++) {
            complex_number value = {table[2 * entry], kj_known(1)};
            if (form->kind == KJ_FORM_DIAGONAL)
                value = phase_of(t->tape, value.real);
            table[2 * entry] = value.real;
            table[2 * entry + 1] = value.imaginary;
        }
    }
    /* The entries for a predicate that fails leave each register as it is. */
    size_t reals = kj_entry_vectors(form), idle = form->predicate_bits ? kj_bit(form->class_bits) : 0;
    for (size_t entry = entries; entry < entries + idle && form->kind != KJ_FORM_SELECT; entry++)
        table[entry * reals + (form->kind == KJ_FORM_TURN)] = kj_known(1);
    t->used = KJ_MAX(t->used, first + (entries + idle) * reals);
}

static void trace_stage(table_tracer *t, const kj_stage *stage, uint32_t place)
{
    const kj_plan *plan = t->plan;
    t->used = 0;
    for (const kj_sweep *sweep = plan->sweeps.items + stage->first_sweep;
         sweep < plan->sweeps.items + stage->first_sweep + stage->sweep_count; sweep++) {
        const kj_shape *shape = &plan->shapes.items[sweep->shape];
        for (uint32_t i = 0; i < shape->form_count; i++)
            trace_action(t, &plan->forms.items[shape->first_form + i],
                         &plan->actions.items[sweep->first_action + i]);
    }
    uint32_t bytes = kj_real_bytes(plan->layout);
    kj_tape_function store = plan->layout.single ? KJ_TAPE_STORE_FLOAT : KJ_TAPE_STORE_DOUBLE;
    /* A kernel may load a whole 16 bytes. */
    for (uint32_t i = 0; i < t->used || i * bytes % 16; i++) {
        for (uint32_t word = 0; t->is_mask[i] && word < bytes; word += sizeof word)
            kj_tape_store(t->tape, KJ_TAPE_COTANGENTS, KJ_TAPE_STORE_ONES, place + i * bytes + word,
                          kj_known(0));
        if (!t->is_mask[i])
            kj_tape_store(t->tape, KJ_TAPE_COTANGENTS, store, place + i * bytes, t->reals[i]);
        t->reals[i] = kj_known(0);
        t->is_mask[i] = false;
    }
}

static void define_outputs(const kj_plan *plan, kj_tape_sum *sums, kj_trace *trace)
{
    for (uint32_t i = 0; i < plan->results.count; i++)
        kj_tape_add(&trace->tape, &sums[plan->results.items[i]],
                    kj_tape_load(&trace->tape, KJ_TAPE_TOTALS, i), kj_known(1));
    for (uint32_t i = 0; i < plan->outputs; i++)
        kj_tape_define(&trace->tape, trace->outputs[i], sums[i]);
}

void kj_trace_tables(const kj_plan *plan, const double *numbers, uint64_t stage_bytes, kj_trace *trace)
{
    size_t reals = stage_bytes / kj_real_bytes(plan->layout);
    table_tracer t = {plan,
                      numbers,
                      &trace->tape,
                      kj_allocate(plan->nodes.count, sizeof *t.nodes),
                      kj_allocate(KJ_FIXED_ANGLES + plan->angles.count, sizeof *t.halves),
                      kj_allocate(reals, sizeof *t.reals),
                      kj_allocate(reals, sizeof *t.is_mask),
                      0};
    kj_tape_sum *sums = kj_allocate(plan->outputs, sizeof *sums);
    if (stage_bytes * plan->stages.count > INT32_MAX)
        t.tape->obstacle = "so many tables";
    if (t.nodes && t.halves && t.reals && t.is_mask && sums) {
        kj_tape_nodes(t.tape, plan->nodes.items, plan->nodes.count, numbers, trace->elements, t.nodes);
        for (size_t i = 0; i < plan->stages.count && !t.tape->obstacle; i++)
            trace_stage(&t, &plan->stages.items[i], (uint32_t)(i * stage_bytes));
        define_outputs(plan, sums, trace);
    } else {
        t.tape->out_of_memory = true;
    }
    void *const owned[] = {t.nodes, t.halves, t.reals, t.is_mask, sums};
    for (size_t i = 0; i < KJ_LENGTH(owned); i++)
        kj_free(owned[i]);
}
