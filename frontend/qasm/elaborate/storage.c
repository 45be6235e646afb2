/* Reading and writing classical variables.
 *
 * A cell's value stays with the reader for as long as it is known. It moves to its home in the IR when it
 * comes from a measurement, or before code that only may change it. */
#include <string.h>

#include "frontend/qasm/reader.h"
#include "ir/angles.h"
#include "support/bits.h"

uint32_t qasm_cells_per_element(qasm_type type)
{
    return type.kind == KIND_BITS ? type.width : type.kind == KIND_COMPLEX ? 2 : 1;
}

kj_status qasm_allocate(qasm_reader *reader, qasm_reference *reference)
{
    uint64_t count = qasm_cells_per_element(reference->type);
    for (uint32_t axis = 0; axis < reference->rank; axis++)
        count = KJ_MIN(count * reference->shape[axis], UINT32_MAX);
    if (count > QASM_MAX_CELLS - reader->cells.count)
        return qasm_refuse(reader, NULL, "the classical variables may hold at most %d numbers and bits",
                           QASM_MAX_CELLS);
    KJ_TRY(qasm_spend(reader, count));
    if (!KJ_RESERVE(reader->cells, count))
        return kj_out_of_memory(reader->error);
    reference->space = SPACE_CELLS;
    reference->items = (qasm_selection){NULL, (uint32_t)reader->cells.count, (uint32_t)count, 1};
    while (count--)
        reader->cells.items[reader->cells.count++] = (qasm_cell){.level = reader->level};
    return KJ_OK;
}

static qasm_cell *cell_at(qasm_reader *reader, const qasm_reference *reference, uint32_t index)
{
    return &reader->cells.items[qasm_selected(&reference->items, index)];
}

/* For a cell that is not an output, or is not at home. */
static qasm_scalar value_of(const qasm_cell *cell)
{
    return cell->at_home ? (qasm_scalar){PLACE_VARIABLE, {.bits = cell->home}} : cell->value;
}

static kj_status move_home(qasm_reader *reader, qasm_cell *cell)
{
    if (!cell->is_output && !cell->has_home)
        KJ_TRY(qasm_take_variable(reader, &cell->home));
    cell->at_home = cell->has_home = true;
    return KJ_OK;
}

static kj_status write_outputs(qasm_reader *reader, uint32_t first, uint32_t count, qasm_scalar bits)
{
    uint32_t variable;
    KJ_TRY(qasm_to_variable(reader, bits, &variable));
    return qasm_emit_compute(reader, KJ_COMPUTE_STORE, variable, first, count);
}

static kj_status write_home(qasm_reader *reader, qasm_cell *cell, qasm_scalar scalar)
{
    KJ_TRY(move_home(reader, cell));
    return cell->is_output ? write_outputs(reader, cell->home, 1, scalar)
                           : qasm_set_variable(reader, cell->home, scalar);
}

static kj_status write_cell(qasm_reader *reader, qasm_cell *cell, qasm_scalar scalar)
{
    if (scalar.place == PLACE_VARIABLE || cell->level < reader->level)
        return write_home(reader, cell, scalar);
    reader->unsettled += cell->at_home;
    cell->at_home = false;
    cell->assigned = true;
    cell->value = scalar;
    return KJ_OK;
}

/* The IR leaves out a write of 0 to the cell, which is right only if its bit starts at 0. */
static void rely_on_zero(qasm_reader *reader, const qasm_cell *cell)
{
    if (cell->is_output && !cell->at_home)
        reader->ir->zero_bits = KJ_MAX(reader->ir->zero_bits, cell->home + 1);
}

/* How many cells from `index` are consecutive bits of the circuit, within one word of the value. */
static uint32_t output_run(qasm_reader *reader, const qasm_reference *reference, uint32_t index, bool at_home)
{
    uint32_t first = cell_at(reader, reference, index)->home, run = 0;
    for (; index + run < reference->items.count && index % 64 + run < 64; run++) {
        const qasm_cell *cell = cell_at(reader, reference, index + run);
        bool in_place = cell->at_home || !cell->assigned;
        if (!cell->is_output || cell->home != first + run || (at_home && !in_place))
            break;
    }
    return run;
}

static kj_status load_register(qasm_reader *reader, const qasm_reference *reference, qasm_value *value)
{
    qasm_scalar *words;
    KJ_TRY(qasm_spend(reader, reference->items.count / 4));
    KJ_TRY(qasm_make_bits(reader, reference->items.count, value, &words));
    for (uint32_t i = 0, run; i < reference->items.count; i += run) {
        const qasm_cell *cell = cell_at(reader, reference, i);
        qasm_scalar bits = value_of(cell);
        run = 1;
        /* A bit that the text has not set may have been set by a circuit that it is composed after. */
        if (cell->is_output && (cell->at_home || !cell->assigned)) {
            run = output_run(reader, reference, i, true);
            KJ_TRY(qasm_temporary(reader, &bits));
            KJ_TRY(qasm_emit_compute(reader, KJ_COMPUTE_LOAD, (uint32_t)bits.word.bits, cell->home, run));
        }
        if (bits.place != PLACE_KNOWN || bits.word.bits)
            KJ_TRY(qasm_deposit(reader, words, i, bits));
    }
    return KJ_OK;
}

static kj_status load_input(qasm_reader *reader, const qasm_reference *reference, qasm_value *value)
{
    kj_angle angle;
    KJ_TRY(kj_ir_element(reader->ir, qasm_selected(&reference->items, 0), &angle, reader->error));
    *value = (qasm_value){.type = reference->type, .scalar = {PLACE_ANGLE, {.bits = angle}}};
    if (reference->type.kind == KIND_DURATION)
        return qasm_real(reader, KJ_NODE_MULTIPLY, &value->scalar, qasm_known_real(QASM_SECOND));
    if (reference->type.kind >= KIND_FLOAT)
        return KJ_OK;
    KJ_TRY(qasm_with(reader, KJ_COMPUTE_WHOLE, &value->scalar, 0));
    value->type = (qasm_type){KIND_INT, 0};
    return qasm_cast(reader, value, reference->type);
}

static kj_status load_whole(qasm_reader *reader, const qasm_reference *reference, qasm_value *value)
{
    if (reference->space == SPACE_QUBITS)
        return qasm_fail(reader, NULL, "a qubit has no value; measure it first");
    if (reference->rank)
        return qasm_fail(reader, NULL, "expected one value, but this is an array; index it");
    if (reference->space == SPACE_INPUTS)
        return load_input(reader, reference, value);
    if (reference->space == SPACE_VALUE)
        *value = reference->value;
    else if (reference->type.kind == KIND_BITS)
        return load_register(reader, reference, value);
    else if (reference->type.kind == KIND_COMPLEX)
        return qasm_make_complex(reader, value_of(cell_at(reader, reference, 0)),
                                 value_of(cell_at(reader, reference, 1)), value);
    else
        *value = (qasm_value){.type = reference->type,
                              .scalar = value_of(cell_at(reader, reference, 0)),
                              .truncated_at = cell_at(reader, reference, 0)->truncated_at};
    return KJ_OK;
}

kj_status qasm_load(qasm_reader *reader, const qasm_reference *reference, qasm_value *value)
{
    KJ_TRY(load_whole(reader, reference, value));
    if (!reference->bits)
        return KJ_OK;
    qasm_value whole = *value;
    qasm_scalar *words, bit;
    KJ_TRY(qasm_spend(reader, reference->bits->count));
    KJ_TRY(qasm_make_bits(reader, reference->bits->count, value, &words));
    for (uint32_t i = 0; i < reference->bits->count; i++) {
        KJ_TRY(qasm_bit_at(reader, &whole, qasm_selected(reference->bits, i), &bit));
        KJ_TRY(qasm_deposit(reader, words, i, bit));
    }
    return KJ_OK;
}

static kj_status detach_scalar(qasm_reader *reader, qasm_scalar *scalar)
{
    return scalar->place == PLACE_VARIABLE ? qasm_with(reader, KJ_COMPUTE_COPY, scalar, 0) : KJ_OK;
}

kj_status qasm_detach(qasm_reader *reader, qasm_value *value)
{
    if (!value->parts)
        return detach_scalar(reader, &value->scalar);
    uint32_t count = value->type.kind == KIND_COMPLEX ? 2 : qasm_word_count(value->type);
    qasm_scalar *parts;
    KJ_TRY(QASM_NEW(reader, scratch, parts, count));
    value->parts = memcpy(parts, value->parts, count * sizeof *parts);
    for (uint32_t i = 0; i < count; i++)
        KJ_TRY(detach_scalar(reader, &parts[i]));
    return KJ_OK;
}

static kj_status store_register(qasm_reader *reader, const qasm_reference *reference, qasm_value *value)
{
    KJ_TRY(qasm_spend(reader, reference->items.count));
    /* A word with one unknown bit may be that bit's own home, which the loop overwrites. */
    if (reference->items.count > 1 && !cell_at(reader, reference, 0)->is_output)
        KJ_TRY(qasm_detach(reader, value));
    for (uint32_t i = 0, run; i < reference->items.count; i += run) {
        qasm_cell *cell = cell_at(reader, reference, i);
        qasm_scalar bits = qasm_word_at(value, i / 64);
        run = 1;
        if (cell->is_output && (bits.place != PLACE_KNOWN || cell->level < reader->level)) {
            run = output_run(reader, reference, i, false);
            KJ_TRY(qasm_with(reader, KJ_COMPUTE_SHIFT_RIGHT_UNSIGNED, &bits, i % 64));
            KJ_TRY(write_outputs(reader, cell->home, run, bits));
            for (uint32_t k = 0; k < run; k++)
                KJ_TRY(move_home(reader, cell_at(reader, reference, i + k)));
        } else {
            KJ_TRY(qasm_bit_at(reader, value, i, &bits));
            KJ_TRY(write_cell(reader, cell, bits));
        }
    }
    return KJ_OK;
}

/* Makes `value` the whole number, with its chosen bits replaced. */
static kj_status merge_bits(qasm_reader *reader, const qasm_reference *reference, qasm_value *value)
{
    KJ_TRY(qasm_cast(reader, value, (qasm_type){KIND_BITS, reference->bits->count}));
    qasm_value bits = *value;
    KJ_TRY(load_whole(reader, reference, value));
    for (uint32_t i = 0; i < reference->bits->count; i++) {
        uint32_t place = qasm_selected(reference->bits, i);
        qasm_scalar bit;
        KJ_TRY(qasm_bit_at(reader, &bits, i, &bit));
        KJ_TRY(qasm_with(reader, KJ_COMPUTE_AND, &value->scalar, ~kj_bit(place)));
        KJ_TRY(qasm_deposit(reader, &value->scalar, place, bit));
    }
    return value->type.kind == KIND_INT ? qasm_wrap(reader, &value->scalar, value->type) : KJ_OK;
}

static kj_status check_writable(qasm_reader *reader, const qasm_reference *reference)
{
    if (reference->space == SPACE_QUBITS)
        return qasm_fail(reader, NULL, "a qubit cannot be given a value");
    if (reference->read_only)
        return qasm_fail(reader, NULL,
                         "this cannot be changed here: it is a constant, an input, read-only, or "
                         "declared outside the subroutine");
    return KJ_OK;
}

kj_status qasm_store(qasm_reader *reader, const qasm_reference *reference, qasm_value *value)
{
    KJ_TRY(check_writable(reader, reference));
    if (reference->rank)
        return qasm_fail(reader, NULL, "an array cannot be given one value");
    KJ_TRY(reference->bits ? merge_bits(reader, reference, value)
                           : qasm_cast(reader, value, reference->type));
    if (reference->type.kind == KIND_BITS)
        return store_register(reader, reference, value);
    if (reference->type.kind != KIND_COMPLEX) {
        cell_at(reader, reference, 0)->truncated_at =
            reference->type.kind >= KIND_ANGLE ? value->truncated_at : NULL;
        return write_cell(reader, cell_at(reader, reference, 0), value->scalar);
    }
    KJ_TRY(qasm_detach(reader, value));
    KJ_TRY(write_cell(reader, cell_at(reader, reference, 0), value->parts[0]));
    return write_cell(reader, cell_at(reader, reference, 1), value->parts[1]);
}

kj_status qasm_copy_array(qasm_reader *reader, const qasm_reference *target, const qasm_reference *source)
{
    KJ_TRY(check_writable(reader, target));
    if (source->rank != target->rank ||
        memcmp(source->shape, target->shape, target->rank * sizeof(uint32_t)) != 0)
        return qasm_fail(reader, NULL, "this is not an array of the same shape");
    uint32_t count = target->items.count / qasm_cells_per_element(target->type);
    qasm_value *values;
    qasm_reference element;
    KJ_TRY(qasm_spend(reader, 8 * (uint64_t)count));
    KJ_TRY(QASM_NEW(reader, scratch, values, count));
    for (uint32_t i = 0; i < count; i++) {
        qasm_element(source, i, &element);
        KJ_TRY(qasm_load(reader, &element, &values[i]));
        KJ_TRY(qasm_detach(reader, &values[i]));
    }
    for (uint32_t i = 0; i < count; i++) {
        qasm_element(target, i, &element);
        KJ_TRY(qasm_store(reader, &element, &values[i]));
    }
    return KJ_OK;
}

static kj_status emit_measurement(qasm_reader *reader, kj_op_kind kind, uint32_t qubit, uint32_t target)
{
    if (reader->gate_calls)
        return qasm_fail(reader, NULL, "a gate cannot measure; define a subroutine with 'def' instead");
    kj_operand operand = kj_make_operand(qubit, KJ_ROLE_TARGET);
    KJ_TRY(qasm_spend(reader, 1));
    reader->effects++;
    reader->has_measured = true;
    return kj_ir_add(reader->ir, kind, 0, &operand, 1, &target, reader->error);
}

kj_status qasm_measure(qasm_reader *reader, const qasm_reference *qubits, qasm_value *value)
{
    qasm_scalar *words = NULL, bit;
    if (value)
        KJ_TRY(qasm_make_bits(reader, qubits->items.count, value, &words));
    for (uint32_t i = 0; i < qubits->items.count; i++) {
        KJ_TRY(qasm_temporary(reader, &bit));
        KJ_TRY(emit_measurement(reader, KJ_OP_OBSERVE, qasm_selected(&qubits->items, i),
                                (uint32_t)bit.word.bits));
        if (words)
            KJ_TRY(qasm_deposit(reader, words, i, bit));
    }
    return KJ_OK;
}

kj_status qasm_measure_into(qasm_reader *reader, const qasm_reference *qubits, const qasm_reference *target)
{
    KJ_TRY(check_writable(reader, target));
    uint32_t count = qubits->items.count;
    if (target->type.kind != KIND_BITS || target->rank) {
        qasm_value value;
        KJ_TRY(qasm_measure(reader, qubits, &value));
        return qasm_store(reader, target, &value);
    }
    if (count != target->items.count)
        return qasm_fail(reader, NULL, "%u qubit%s cannot be measured into %u bit%s", count,
                         qasm_plural(count), target->items.count, qasm_plural(target->items.count));
    for (uint32_t i = 0; i < count; i++) {
        qasm_cell *cell = cell_at(reader, target, i);
        KJ_TRY(move_home(reader, cell));
        KJ_TRY(emit_measurement(reader, cell->is_output ? KJ_OP_MEASURE : KJ_OP_OBSERVE,
                                qasm_selected(&qubits->items, i), cell->home));
    }
    return KJ_OK;
}

/* Whether the cell's value must be written to its home. */
static bool needs_store(qasm_reader *reader, const qasm_cell *cell)
{
    bool stale = !cell->at_home && (!cell->is_output || cell->has_home || cell->value.word.bits);
    if (!stale && cell->assigned)
        rely_on_zero(reader, cell);
    return stale;
}

kj_status qasm_settle(qasm_reader *reader, const qasm_reference *reference)
{
    KJ_TRY(qasm_spend(reader, reference->items.count));
    size_t temporaries = reader->temporaries.count;
    for (uint32_t i = 0; i < reference->items.count; i++) {
        qasm_cell *cell = cell_at(reader, reference, i);
        /* One from further out was settled before the structures now open, or they do not change it. */
        if (cell->level == reader->level)
            KJ_TRY(needs_store(reader, cell) ? write_home(reader, cell, cell->value)
                                             : move_home(reader, cell));
        qasm_release_temporaries(reader, temporaries);
    }
    return KJ_OK;
}

static uint32_t output_width(qasm_type type)
{
    return type.kind == KIND_BOOL ? 1 : type.width ? type.width : 64;
}

/* More bits may be declared later, so until qasm_place_outputs these are stored above any that there can be.
 */
static kj_status flush_numbers(qasm_reader *reader)
{
    uint32_t first = KJ_MAX_BITS;
    for (size_t i = 0; i < reader->outputs.count; i++) {
        qasm_value value;
        KJ_TRY(qasm_load(reader, &reader->outputs.items[i], &value));
        for (uint32_t word = 0, left = output_width(reader->outputs.items[i].type); left; word++) {
            uint32_t arguments[] = {0, first, KJ_MIN(left, 64)};
            KJ_TRY(qasm_to_variable(reader, qasm_word_at(&value, word), arguments));
            if (!kj_ir_append(reader->ir, KJ_OP_COMPUTE, KJ_COMPUTE_STORE, NULL, 0, arguments))
                return kj_out_of_memory(reader->error);
            first += arguments[2];
            left -= arguments[2];
        }
    }
    return KJ_OK;
}

kj_status qasm_place_outputs(qasm_reader *reader)
{
    kj_ir *ir = reader->ir;
    uint64_t bits = ir->bits;
    for (size_t i = 0; i < reader->outputs.count; i++)
        bits += output_width(reader->outputs.items[i].type);
    if (bits > KJ_MAX_BITS)
        return qasm_refuse(reader, NULL, "a circuit may have at most %d classical bits", KJ_MAX_BITS);
    for (size_t i = 0; reader->outputs.count && i < ir->ops.count; i++) {
        uint32_t *arguments = kj_arguments(ir, &ir->ops.items[i]);
        if (kj_computes(&ir->ops.items[i], KJ_COMPUTE_STORE) && arguments[1] >= KJ_MAX_BITS)
            arguments[1] -= KJ_MAX_BITS - ir->bits;
    }
    ir->bits = (uint32_t)bits;
    return KJ_OK;
}

kj_status qasm_flush_outputs(qasm_reader *reader)
{
    KJ_TRY(qasm_spend(reader, reader->cells.count / 4));
    size_t temporaries = reader->temporaries.count;
    for (size_t i = 0; i < reader->cells.count; i++) {
        const qasm_cell *cell = &reader->cells.items[i];
        if (cell->is_output && needs_store(reader, cell))
            KJ_TRY(write_outputs(reader, cell->home, 1, cell->value));
        qasm_release_temporaries(reader, temporaries);
    }
    return flush_numbers(reader);
}
