/* Scopes, and what names and indices refer to. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "frontend/qasm/reader.h"
#include "ir/verify.h"
#include "support/bits.h"

qasm_scope qasm_enter_scope(qasm_reader *reader)
{
    reader->scope++;
    return (qasm_scope){reader->newest, reader->cells.count, reader->scratch.top};
}

void qasm_leave_scope(qasm_reader *reader, const qasm_scope *scope)
{
    for (; reader->newest != scope->newest; reader->newest = reader->newest->older)
        reader->newest->symbol->binding = reader->newest->shadowed;
    while (reader->cells.count > scope->cells) {
        const qasm_cell *cell = &reader->cells.items[--reader->cells.count];
        if (cell->has_home)
            reader->free_variables.items[reader->free_variables.count++] = cell->home;
    }
    kj_arena_rewind(&reader->scratch, scope->scratch);
    reader->scope--;
}

kj_status qasm_bind(qasm_reader *reader, qasm_symbol *symbol, const qasm_reference *reference)
{
    if (symbol->binding && symbol->binding->scope == reader->scope)
        return qasm_fail(reader, NULL, "'%s' is already declared", symbol->name);
    qasm_binding *binding;
    KJ_TRY(QASM_NEW(reader, scratch, binding, 1));
    *binding = (qasm_binding){.reference = *reference,
                              .symbol = symbol,
                              .shadowed = symbol->binding,
                              .older = reader->newest,
                              .scope = reader->scope,
                              .level = reader->level,
                              .call = reader->call};
    symbol->binding = reader->newest = binding;
    return KJ_OK;
}

static kj_status resolve_constant(qasm_reader *reader, const qasm_node *node, qasm_reference *reference)
{
    static const struct {
        const char *name;
        double value;
    } constants[] = {{"pi", KJ_PI},    {"π", KJ_PI},   {"tau", 2 * KJ_PI},
                     {"τ", 2 * KJ_PI}, {"euler", M_E}, {"ℇ", M_E}};
    const char *name = node->symbol->name;
    for (size_t i = 0; i < KJ_LENGTH(constants); i++) {
        if (!strcmp(constants[i].name, name)) {
            *reference = (qasm_reference){.space = SPACE_VALUE, .read_only = true, .type.kind = KIND_FLOAT};
            reference->value = qasm_value_of(KIND_FLOAT, 0, qasm_known_real(constants[i].value));
            return KJ_OK;
        }
    }
    if (!strcasecmp(name, "pi"))
        return qasm_fail(reader, node->at, "'%s' is not declared; write 'pi'", name);
    if (node->symbol->binding)
        return qasm_fail(reader, node->at, "'%s' cannot be seen from here; pass it as an argument", name);
    return qasm_fail(reader, node->at, "'%s' is not declared", name);
}

static kj_status resolve_name(qasm_reader *reader, const qasm_node *node, qasm_reference *reference)
{
    const qasm_binding *binding = node->symbol->binding;
    while (binding && binding->scope && binding->call != reader->call)
        binding = binding->shadowed;
    bool is_foreign = binding && binding->call != reader->call;
    if (!binding || (is_foreign && reader->gate_calls && binding->reference.space == SPACE_QUBITS))
        return resolve_constant(reader, node, reference);
    *reference = binding->reference;
    reference->read_only |= is_foreign;
    return KJ_OK;
}

static kj_status resolve_physical(qasm_reader *reader, const qasm_node *node, qasm_reference *reference)
{
    if (reader->has_declared_qubits)
        return qasm_fail(reader, node->at, "a circuit cannot use both declared qubits and physical ones");
    if (node->count >= KJ_MAX_QUBITS)
        return qasm_refuse(reader, node->at, "a circuit may have at most %d qubits", KJ_MAX_QUBITS);
    reader->has_physical_qubits = true;
    reader->ir->qubits = KJ_MAX(reader->ir->qubits, node->count + 1);
    *reference = (qasm_reference){.space = SPACE_QUBITS, .items = {.first = node->count, .count = 1}};
    return KJ_OK;
}

static const char *name_of(const qasm_node *node)
{
    while (node->kind == NODE_INDEX)
        node = node->a;
    return node->kind == NODE_NAME ? node->symbol->name : "this";
}

/* Counts from the end if it is negative. */
static kj_status place_index(qasm_reader *reader, const qasm_node *indexed, const qasm_node *node,
                             int64_t index, uint32_t extent, uint32_t *place)
{
    if (index >= extent || index < (reader->version == 2 ? 0 : -(int64_t)extent))
        return qasm_fail(reader, node->at, "the index %" PRId64 " is out of range: '%s' has size %u%s", index,
                         name_of(indexed), extent, index == extent ? ", and indices start at 0" : "");
    *place = (uint32_t)(index < 0 ? index + extent : index);
    return KJ_OK;
}

static kj_status choose_one(qasm_reader *reader, const qasm_node *indexed, const qasm_node *node,
                            uint32_t extent, uint32_t *place)
{
    for (const qasm_assumption *assumed = reader->assumptions; assumed; assumed = assumed->outer) {
        if (assumed->index == node && assumed->call == reader->call) {
            *place = assumed->value;
            return KJ_OK;
        }
    }
    qasm_scalar index;
    uint64_t effects = reader->effects;
    KJ_TRY(qasm_evaluate_integer(reader, node, &index));
    if (index.place == PLACE_KNOWN)
        return place_index(reader, indexed, node, index.word.integer, extent, place);
    KJ_TRY(qasm_with(reader, KJ_COMPUTE_INDEX, &index, extent));
    reader->open_index = (qasm_open_index){node, index, extent, effects};
    return qasm_fail(reader, node->at, "this index must be known before the circuit runs");
}

bool qasm_catch_open_index(qasm_reader *reader, uint64_t effects, qasm_open_index *index)
{
    *index = reader->open_index;
    reader->open_index.node = NULL;
    if (!index->node || index->effects != effects)
        return false;
    kj_error_free(*reader->error);
    *reader->error = NULL;
    return true;
}

static kj_status choose_range(qasm_reader *reader, const qasm_node *indexed, const qasm_node *range,
                              uint32_t extent, qasm_selection *chosen)
{
    int64_t step = 1, first, last;
    if (range->b)
        KJ_TRY(qasm_known_integer(reader, range->b, "a slice's step", &step));
    if (step == 0)
        return qasm_fail(reader, range->b->at, "a range's step cannot be 0");
    step = KJ_MAX(KJ_MIN(step, INT32_MAX), -INT32_MAX);
    uint32_t start = step > 0 ? 0 : extent - 1, end = step > 0 ? extent - 1 : 0;
    if (range->a) {
        KJ_TRY(qasm_known_integer(reader, range->a, "a slice's start", &first));
        KJ_TRY(place_index(reader, indexed, range->a, first, extent, &start));
    }
    if (range->c) {
        KJ_TRY(qasm_known_integer(reader, range->c, "a slice's end", &last));
        if (last == extent)
            return qasm_fail(reader, range->c->at, "'%s' has size %u, and a slice includes its end; write %u",
                             name_of(indexed), extent, extent - 1);
        KJ_TRY(place_index(reader, indexed, range->c, last, extent, &end));
    }
    if (!extent || (step > 0 ? end < start : end > start))
        return qasm_fail(reader, range->at, "this slice is empty");
    *chosen = (qasm_selection){NULL, start, (uint32_t)(((int64_t)end - start) / step + 1), (int32_t)step};
    return KJ_OK;
}

static kj_status choose(qasm_reader *reader, const qasm_node *indexed, const qasm_node *index,
                        uint32_t extent, qasm_selection *chosen)
{
    if (index->kind == NODE_RANGE)
        return choose_range(reader, indexed, index, extent, chosen);
    *chosen = (qasm_selection){.count = 1};
    if (index->kind != NODE_SET)
        return choose_one(reader, indexed, index, extent, &chosen->first);
    if (!index->a)
        return qasm_fail(reader, index->at, "this set is empty");
    uint32_t *list;
    chosen->count = qasm_length(index->a);
    KJ_TRY(QASM_NEW(reader, scratch, list, chosen->count));
    chosen->list = list;
    QASM_EACH (member, index->a)
        KJ_TRY(choose_one(reader, indexed, member, extent, list++));
    return KJ_OK;
}

void qasm_select_run(qasm_selection *selection, uint32_t index, uint32_t length)
{
    selection->first += (uint32_t)selection->step * index * length;
    selection->list = selection->list ? selection->list + index * length : NULL;
    selection->count = length;
}

/* Takes `items` as blocks of `extent` runs of `run` each, and keeps the chosen runs of every block. */
static kj_status narrow(qasm_reader *reader, qasm_selection *items, uint32_t extent, uint32_t run,
                        const qasm_selection *chosen)
{
    uint32_t blocks = run ? items->count / extent / run : 0, *list;
    if (blocks == 1 && !chosen->list && (chosen->count == 1 || (run == 1 && !items->list))) {
        qasm_select_run(items, chosen->first, run);
        items->step *= chosen->count == 1 ? 1 : chosen->step;
        items->count = chosen->count * run;
        return KJ_OK;
    }
    uint64_t count = (uint64_t)blocks * chosen->count * run;
    if (count > QASM_MAX_CELLS)
        return qasm_refuse(reader, NULL, "a slice may hold at most %d elements", QASM_MAX_CELLS);
    KJ_TRY(qasm_spend(reader, 4 * count));
    KJ_TRY(QASM_NEW(reader, scratch, list, count));
    for (uint32_t i = 0; i < count; i++) {
        uint32_t block = i / run / chosen->count, place = qasm_selected(chosen, i / run % chosen->count);
        list[i] = qasm_selected(items, (block * extent + place) * run + i % run);
    }
    *items = (qasm_selection){.list = list, .count = (uint32_t)count};
    return KJ_OK;
}

void qasm_element(const qasm_reference *array, uint32_t index, qasm_reference *element)
{
    uint32_t run = array->space == SPACE_CELLS ? qasm_cells_per_element(array->type) : 1;
    *element = *array;
    element->rank = 0;
    qasm_select_run(&element->items, index, run);
}

static kj_status index_axis(qasm_reader *reader, const qasm_node *indexed, const qasm_node *index,
                            uint32_t *axis, qasm_reference *reference)
{
    uint32_t extent = reference->shape[*axis], *shape;
    uint32_t run = reference->space == SPACE_CELLS ? qasm_cells_per_element(reference->type) : 1;
    for (uint32_t later = *axis + 1; later < reference->rank; later++)
        run *= reference->shape[later];
    qasm_selection chosen;
    KJ_TRY(choose(reader, indexed, index, extent, &chosen));
    KJ_TRY(narrow(reader, &reference->items, extent, run, &chosen));
    KJ_TRY(QASM_NEW(reader, scratch, shape, reference->rank));
    memcpy(shape, reference->shape, reference->rank * sizeof *shape);
    reference->shape = shape;
    if (index->kind == NODE_RANGE || index->kind == NODE_SET)
        shape[(*axis)++] = chosen.count;
    else
        memmove(shape + *axis, shape + *axis + 1, (--reference->rank - *axis) * sizeof *shape);
    return KJ_OK;
}

static kj_status index_number(qasm_reader *reader, const qasm_node *indexed, const qasm_node *index,
                              qasm_reference *reference)
{
    if (reference->type.kind < KIND_BITS || reference->type.kind > KIND_ANGLE)
        return qasm_fail(reader, index->at, "'%s' is %s, which cannot be indexed", name_of(indexed),
                         qasm_kind_name(reference->type.kind));
    qasm_selection all = {.count = reference->type.width ? reference->type.width : 64, .step = 1}, chosen,
                   *bits;
    KJ_TRY(QASM_NEW(reader, scratch, bits, 1));
    *bits = reference->bits ? *reference->bits : all;
    reference->bits = bits;
    KJ_TRY(choose(reader, indexed, index, bits->count, &chosen));
    return narrow(reader, bits, bits->count, 1, &chosen);
}

static kj_status resolve_index(qasm_reader *reader, const qasm_node *node, qasm_reference *reference)
{
    KJ_TRY(qasm_resolve(reader, node->a, reference));
    uint32_t axis = 0;
    QASM_EACH (index, node->b) {
        if (axis < reference->rank) {
            KJ_TRY(index_axis(reader, node, index, &axis, reference));
        } else if (index != node->b) {
            return qasm_fail(reader, index->at, "'%s' does not have this many axes", name_of(node));
        } else if (reference->space == SPACE_QUBITS && !reference->is_register) {
            return qasm_fail(reader, node->at, "'%s' is a single qubit, which cannot be indexed",
                             name_of(node));
        } else if (reference->space == SPACE_QUBITS ||
                   (reference->space == SPACE_CELLS && reference->type.kind == KIND_BITS)) {
            qasm_selection chosen;
            KJ_TRY(choose(reader, node, index, reference->items.count, &chosen));
            KJ_TRY(narrow(reader, &reference->items, reference->items.count, 1, &chosen));
            reference->type.width = chosen.count;
            reference->is_register = index->kind == NODE_RANGE || index->kind == NODE_SET;
        } else {
            KJ_TRY(index_number(reader, node, index, reference));
        }
    }
    return KJ_OK;
}

static bool can_join(const qasm_reference *a, const qasm_reference *b)
{
    if (a->space != b->space || a->space == SPACE_VALUE || a->rank != b->rank || a->bits || b->bits)
        return false;
    if (!a->rank)
        return a->space == SPACE_QUBITS ||
               (a->space == SPACE_CELLS && a->type.kind == KIND_BITS && b->type.kind == KIND_BITS);
    return a->type.kind == b->type.kind && a->type.width == b->type.width &&
           !memcmp(a->shape + 1, b->shape + 1, (a->rank - 1) * sizeof *a->shape);
}

kj_status qasm_check_distinct(qasm_reader *reader, const qasm_reference *references, size_t count,
                              const char *subject)
{
    /* A statement is written out for every value of a run-time index, even those that never occur. */
    if (reader->assumptions)
        return KJ_OK;
    size_t outer = reader->operands.count;
    for (const qasm_reference *r = references; r < references + count; r++) {
        for (uint32_t i = 0; r->space == SPACE_QUBITS && i < r->items.count; i++)
            if (!KJ_PUSH(reader->operands, kj_make_operand(qasm_selected(&r->items, i), KJ_ROLE_TARGET)))
                return kj_out_of_memory(reader->error);
    }
    uint32_t qubits = (uint32_t)(reader->operands.count - outer);
    reader->operands.count = outer;
    return qubits ? kj_verify_distinct(reader->operands.items + outer, qubits, subject, reader->error)
                  : KJ_OK;
}

static kj_status resolve_join(qasm_reader *reader, const qasm_node *node, qasm_reference *reference)
{
    uint32_t count = qasm_length(node->b) + 1, *list, *shape;
    qasm_reference *parts;
    KJ_TRY(QASM_NEW(reader, scratch, parts, count));
    KJ_TRY(qasm_resolve(reader, node->a, parts));
    uint64_t total = parts->items.count;
    qasm_reference *part = parts;
    QASM_EACH (link, node->b) {
        KJ_TRY(qasm_resolve(reader, link->a, ++part));
        if (link->operation != TOKEN_JOIN || !can_join(parts, part))
            return qasm_fail(reader, link->at, "++ joins only registers or arrays of one type");
        total += part->items.count;
    }
    if (total > KJ_MAX_BITS)
        return qasm_refuse(reader, node->at, "a register may have at most %d elements", KJ_MAX_BITS);
    KJ_TRY(qasm_spend(reader, 4 * total));
    KJ_TRY(QASM_NEW(reader, scratch, list, total));
    KJ_TRY(QASM_NEW(reader, scratch, shape, parts->rank + 1));
    *reference = *parts;
    reference->items = (qasm_selection){.list = list, .count = (uint32_t)total};
    reference->type.width = parts->rank ? parts->type.width : (uint32_t)total;
    reference->is_register = true;
    reference->shape = shape;
    for (uint32_t axis = 1; axis < parts->rank; axis++)
        shape[axis] = parts->shape[axis];
    for (part = parts; part < parts + count; part++) {
        reference->read_only |= part->read_only;
        shape[0] += part->rank ? part->shape[0] : 0;
        for (uint32_t i = 0; i < part->items.count; i++)
            *list++ = qasm_selected(&part->items, i);
    }
    return reference->space == SPACE_QUBITS ? qasm_check_distinct(reader, parts, count, "++") : KJ_OK;
}

kj_status qasm_resolve(qasm_reader *reader, const qasm_node *node, qasm_reference *reference)
{
    KJ_TRY(qasm_spend(reader, 1));
    if (node->kind == NODE_NAME)
        return resolve_name(reader, node, reference);
    if (node->kind == NODE_PHYSICAL)
        return resolve_physical(reader, node, reference);
    KJ_TRY(qasm_descend(reader));
    if (node->kind == NODE_INDEX) {
        KJ_TRY(resolve_index(reader, node, reference));
    } else if (node->kind == NODE_CHAIN && node->b->operation == TOKEN_JOIN) {
        KJ_TRY(resolve_join(reader, node, reference));
    } else {
        *reference = (qasm_reference){.space = SPACE_VALUE, .read_only = true};
        KJ_TRY(qasm_evaluate(reader, node, &reference->value));
        reference->type = reference->value.type;
    }
    reader->depth--;
    return KJ_OK;
}

kj_status qasm_resolve_qubits(qasm_reader *reader, const qasm_node *node, qasm_reference *reference)
{
    KJ_TRY(qasm_resolve(reader, node, reference));
    if (reference->space != SPACE_QUBITS)
        return qasm_fail(reader, node->at, "expected a qubit, but '%s' is classical", name_of(node));
    return KJ_OK;
}
