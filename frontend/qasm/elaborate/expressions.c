/* Expressions to values, and types to their sizes. */
#include <inttypes.h>

#include "frontend/qasm/reader.h"
#include "support/bits.h"

/* The right operand runs only if the left does not settle the result. */
static kj_status evaluate_logical(qasm_reader *reader, const qasm_node *link, qasm_value *value)
{
    KJ_TRY(qasm_cast(reader, value, (qasm_type){KIND_BOOL, 0}));
    bool is_or = link->operation == TOKEN_OR;
    if (value->scalar.place == PLACE_KNOWN)
        return value->scalar.word.bits == is_or
                   ? KJ_OK
                   : qasm_evaluate_as(reader, link->a, KIND_BOOL, &value->scalar);
    qasm_scalar right, undecided = value->scalar;
    if (!(link->holds & HOLDS_EFFECT)) {
        KJ_TRY(qasm_evaluate_as(reader, link->a, KIND_BOOL, &right));
        return qasm_compute(reader, is_or ? KJ_COMPUTE_OR : KJ_COMPUTE_AND, value->scalar, right,
                            &value->scalar);
    }
    KJ_TRY(qasm_detach(reader, value));
    KJ_TRY(qasm_with(reader, KJ_COMPUTE_XOR, &undecided, is_or));
    KJ_TRY(qasm_prepare_structure(reader, link));
    KJ_TRY(qasm_open_if(reader, undecided));
    reader->effects++;
    KJ_TRY(qasm_evaluate_as(reader, link->a, KIND_BOOL, &right));
    KJ_TRY(qasm_set_variable(reader, (uint32_t)value->scalar.word.bits, right));
    return qasm_close(reader);
}

/* The specification's examples test int[2](bits) == 3, though that integer is -1. Both forms match. */
static kj_status match_pattern(qasm_reader *reader, const qasm_node *chain, const qasm_node *link,
                               const qasm_value *left, qasm_value *right)
{
    bool applies = link == chain->b && chain->a->kind == NODE_CAST && link->a->kind == NODE_LITERAL &&
                   (link->operation == TOKEN_EQUAL || link->operation == TOKEN_UNEQUAL) &&
                   left->type.kind == KIND_INT && right->type.kind == KIND_INT && left->type.width < 64 &&
                   right->scalar.word.bits >> left->type.width == 0;
    return applies ? qasm_wrap(reader, &right->scalar, left->type) : KJ_OK;
}

static kj_status evaluate_chain(qasm_reader *reader, const qasm_node *node, qasm_value *value)
{
    KJ_TRY(qasm_evaluate(reader, node->a, value));
    QASM_EACH (link, node->b) {
        qasm_mark(reader, link->at);
        if (link->operation == TOKEN_AND || link->operation == TOKEN_OR) {
            KJ_TRY(evaluate_logical(reader, link, value));
            continue;
        }
        qasm_value right;
        /* A subroutine may change the array that the left operand came from. */
        if (link->a->kind != NODE_LITERAL && link->holds & HOLDS_EFFECT && !reader->gate_calls)
            KJ_TRY(qasm_detach(reader, value));
        KJ_TRY(qasm_evaluate(reader, link->a, &right));
        KJ_TRY(match_pattern(reader, node, link, value, &right));
        qasm_mark(reader, link->at);
        KJ_TRY(qasm_binary(reader, link->operation, value, &right));
    }
    return KJ_OK;
}

/* With an index that is known only at run time, it reads the element under a condition for each value. */
static kj_status evaluate_reference(qasm_reader *reader, const qasm_node *node, qasm_value *value)
{
    qasm_reference reference;
    qasm_open_index index;
    uint64_t effects = reader->effects;
    uint32_t depth = reader->depth;
    kj_status status = qasm_resolve(reader, node, &reference);
    if (status == KJ_OK) {
        qasm_mark(reader, node->at);
        return qasm_load(reader, &reference, value);
    }
    reader->depth = depth;
    if (!qasm_catch_open_index(reader, effects, &index))
        return status;

    qasm_scalar chosen;
    KJ_TRY(qasm_temporary(reader, &chosen));
    if (!index.extent)
        return qasm_fail(reader, node->at, "this has no elements to index");
    for (qasm_assumption assumed = {reader->assumptions, index.node, 0, reader->call};
         assumed.value < index.extent; assumed.value++) {
        size_t temporaries = reader->temporaries.count;
        qasm_scalar matches = index.value;
        KJ_TRY(qasm_with(reader, KJ_COMPUTE_EQUAL, &matches, assumed.value));
        KJ_TRY(qasm_open_if(reader, matches));
        reader->assumptions = &assumed;
        status = qasm_evaluate(reader, node, value);
        reader->assumptions = assumed.outer;
        KJ_TRY(status);
        if (value->parts)
            return qasm_fail(reader, node->at,
                             "the index of a complex or wide value must be known before the circuit runs");
        KJ_TRY(qasm_set_variable(reader, (uint32_t)chosen.word.bits, value->scalar));
        qasm_release_temporaries(reader, temporaries);
        KJ_TRY(qasm_close(reader));
    }
    value->scalar = chosen;
    return KJ_OK;
}

static kj_status evaluate_compound(qasm_reader *reader, const qasm_node *node, qasm_value *value)
{
    qasm_reference reference;
    switch (node->kind) {
    case NODE_UNARY:
        KJ_TRY(qasm_evaluate(reader, node->a, value));
        return qasm_unary(reader, node->operation, value);
    case NODE_CHAIN: return evaluate_chain(reader, node, value);
    case NODE_CAST:
        KJ_TRY(qasm_evaluate_type(reader, node->a, &reference));
        KJ_TRY(qasm_evaluate(reader, node->b, value));
        qasm_mark(reader, node->at);
        return qasm_cast(reader, value, reference.type);
    case NODE_CALL: return qasm_call(reader, node, value);
    case NODE_MEASURE:
        KJ_TRY(qasm_resolve_qubits(reader, node->a, &reference));
        return qasm_measure(reader, &reference, value);
    case NODE_NAME:
    case NODE_PHYSICAL:
    case NODE_INDEX: return evaluate_reference(reader, node, value);
    default: return qasm_fail(reader, node->at, "expected one value, but this is a set or a range");
    }
}

kj_status qasm_evaluate(qasm_reader *reader, const qasm_node *node, qasm_value *value)
{
    KJ_TRY(qasm_spend(reader, 1));
    if (node->kind == NODE_LITERAL) {
        *value = *node->literal;
        return KJ_OK;
    }
    qasm_mark(reader, node->at);
    KJ_TRY(qasm_descend(reader));
    KJ_TRY(evaluate_compound(reader, node, value));
    reader->depth--;
    return KJ_OK;
}

kj_status qasm_evaluate_as(qasm_reader *reader, const qasm_node *node, qasm_kind kind, qasm_scalar *scalar)
{
    qasm_value value;
    KJ_TRY(qasm_evaluate(reader, node, &value));
    qasm_mark(reader, node->at);
    KJ_TRY(qasm_cast(reader, &value, (qasm_type){kind, 0}));
    *scalar = value.scalar;
    if (kind != KIND_FLOAT || !value.truncated_at)
        return KJ_OK;
    return qasm_warn(reader, value.truncated_at,
                     "dividing two integers drops the remainder, and the result goes into an angle; for a "
                     "fraction, write 1.0/2 instead of 1/2");
}

kj_status qasm_evaluate_integer(qasm_reader *reader, const qasm_node *node, qasm_scalar *integer)
{
    qasm_value value;
    KJ_TRY(qasm_evaluate(reader, node, &value));
    if (value.type.kind == KIND_VOID || value.type.kind > KIND_UINT)
        return qasm_fail(reader, node->at, "expected an integer, but this is %s",
                         qasm_kind_name(value.type.kind));
    *integer = qasm_word_at(&value, 0);
    /* A known number that is too large stays so. */
    bool is_huge = value.type.width >= 64 && value.type.kind != KIND_INT && integer->word.integer < 0;
    for (uint32_t i = 1; i < qasm_word_count(value.type); i++) {
        if (value.parts[i].place != PLACE_KNOWN)
            return qasm_fail(reader, node->at, "expected an integer of at most 64 bits");
        is_huge |= value.parts[i].word.bits != 0;
    }
    if (is_huge)
        *integer = qasm_known(INT64_MAX);
    return KJ_OK;
}

kj_status qasm_known_integer(qasm_reader *reader, const qasm_node *node, const char *what, int64_t *integer)
{
    qasm_scalar scalar;
    KJ_TRY(qasm_evaluate_integer(reader, node, &scalar));
    if (scalar.place != PLACE_KNOWN)
        return qasm_fail(reader, node->at, "%s must be known before the circuit runs", what);
    *integer = scalar.word.integer;
    return KJ_OK;
}

static kj_status evaluate_size(qasm_reader *reader, const qasm_node *node, int64_t least, int64_t most,
                               const char *unit, uint32_t *size)
{
    int64_t value;
    KJ_TRY(qasm_known_integer(reader, node, "a size", &value));
    if (value < least)
        return qasm_fail(reader, node->at, "this size must be at least %" PRId64 ", but it is %" PRId64,
                         least, value);
    if (value > most)
        return qasm_refuse(reader, node->at, "this may have at most %" PRId64 " %s", most, unit);
    *size = (uint32_t)value;
    return KJ_OK;
}

kj_status qasm_evaluate_type(qasm_reader *reader, const qasm_node *node, qasm_reference *reference)
{
    static const qasm_kind kinds[WORD_ARRAY] = {
        [WORD_BIT] = KIND_BITS,        [WORD_BOOL] = KIND_BOOL,         [WORD_INT] = KIND_INT,
        [WORD_UINT] = KIND_UINT,       [WORD_FLOAT] = KIND_FLOAT,       [WORD_ANGLE] = KIND_ANGLE,
        [WORD_COMPLEX] = KIND_COMPLEX, [WORD_DURATION] = KIND_DURATION, [WORD_STRETCH] = KIND_DURATION};
    qasm_kind kind = kinds[node->operation];
    bool is_qubit = node->operation == WORD_QUBIT;
    uint32_t width = is_qubit || kind == KIND_BITS ? 1 : kind == KIND_ANGLE ? 64 : 0;
    /* Qiskit writes registers of size 0. */
    int64_t least = is_qubit || (kind == KIND_BITS && !node->b && !node->c) ? 0 : 1;
    if (node->a)
        KJ_TRY(evaluate_size(reader, node->a, least, kind == KIND_ANGLE ? 64 : KJ_MAX_BITS,
                             is_qubit ? "qubits" : "bits", &width));
    if (kind == KIND_BOOL || kind >= KIND_FLOAT)
        width = 0;
    *reference = (qasm_reference){.space = is_qubit ? SPACE_QUBITS : SPACE_CELLS,
                                  .is_register = node->a != NULL,
                                  .type = {width > 64 && !is_qubit ? KIND_BITS : kind, width}};
    if (node->c)
        return evaluate_size(reader, node->c, 1, KJ_MAX_RANK, "axes", &reference->rank);
    if (!node->b)
        return KJ_OK;
    reference->rank = qasm_length(node->b);
    if (reference->rank > KJ_MAX_RANK)
        return qasm_refuse(reader, node->at, "an array may have at most %d axes", KJ_MAX_RANK);
    uint32_t *shape;
    KJ_TRY(QASM_NEW(reader, scratch, shape, reference->rank));
    reference->shape = shape;
    QASM_EACH (size, node->b)
        KJ_TRY(evaluate_size(reader, size, 0, KJ_MAX_ELEMENTS, "elements", shape++));
    return KJ_OK;
}
