/* Probabilities and the entries of a density matrix are means of observables. Written as such, they are
 * served by every rule: light cones, pieces, deferral, shots. But there are exponentially many, so all but a
 * few qubits' worth are better read from the final state, where there is one and it is not too wide. */
#include "runtime/recipe/builder.h"
#include "runtime/rules/pauli_sum.h"
#include "support/bits.h"

/* In qubits of a distribution. A qubit of a density matrix counts twice. */
enum { FEW_QUBITS = 4, MAX_STRING_QUBITS = 16, MAX_VALUE_QUBITS = 30 };

/* Each variance takes a run of its own, unless they are all read from the final state. */
enum { FEW_VARIANCES = 3 };

typedef KJ_ARRAY(kj_weight) weight_list;

static bool list_outcomes(const kj_query *query, kj_lists *strings, weight_list *weights)
{
    uint32_t count = query->qubit_count;
    for (uint32_t outcome = 0; outcome < query->observables; outcome++) {
        kj_operand factors[MAX_STRING_QUBITS];
        for (uint32_t i = 0; i < count; i++)
            factors[i] =
                kj_make_operand(query->qubits[i], outcome >> i & 1 ? KJ_ROLE_IF_ONE : KJ_ROLE_IF_ZERO);
        kj_sort_operands(factors, count);
        if (!KJ_PUSH(*weights, (kj_weight){outcome, count ? outcome : KJ_IDENTITY, 1}) ||
            (count && !kj_lists_add(strings, factors, count)))
            return false;
    }
    return true;
}

/* A change of an input need not keep the state's norm. The trace is then no constant, but the sum of two
 * projectors, which follow the other strings. */
static bool measure_trace(kj_lists *strings, weight_list *weights)
{
    uint32_t first = kj_list_count(strings);
    for (size_t i = 0, count = weights->count; i < count; i++) {
        kj_weight weight = weights->items[i];
        if (weight.string != KJ_IDENTITY)
            continue;
        weights->items[i].string = first;
        weight.string = first + 1;
        if (!KJ_PUSH(*weights, weight))
            return false;
    }
    const kj_operand halves[] = {kj_make_operand(0, KJ_ROLE_IF_ZERO), kj_make_operand(0, KJ_ROLE_IF_ONE)};
    return kj_lists_add(strings, &halves[0], 1) && kj_lists_add(strings, &halves[1], 1);
}

/* The matrix is the sum of <P> P / 2^k. With Y = i X Z, the Pauli with these flips and signs takes the column
 * j to the row j ^ flips. */
static bool list_paulis(const kj_query *query, kj_lists *strings, weight_list *weights)
{
    static const kj_role roles[] = {KJ_ROLE_TARGET, KJ_ROLE_X, KJ_ROLE_Z, KJ_ROLE_Y};
    uint32_t size = (uint32_t)kj_bit(query->qubit_count);
    for (uint32_t pauli = 0; pauli < size * size; pauli++) {
        uint32_t flips = pauli % size, signs = pauli / size, count = 0;
        kj_operand factors[MAX_STRING_QUBITS];
        for (uint32_t i = 0; i < query->qubit_count; i++)
            if ((flips | signs) >> i & 1)
                factors[count++] =
                    kj_make_operand(query->qubits[i], roles[(flips >> i & 1) + 2 * (signs >> i & 1)]);
        kj_sort_operands(factors, count);
        if (count && !kj_lists_add(strings, factors, count))
            return false;
        for (uint32_t column = 0; column < size; column++) {
            uint32_t quarters = kj_count_bits(flips & signs) + 2 * kj_count_bits(column & signs);
            kj_weight weight = {2 * ((column ^ flips) * size + column) + quarters % 2,
                                count ? pauli - 1 : KJ_IDENTITY, (quarters & 2 ? -1.0 : 1.0) / size};
            if (!KJ_PUSH(*weights, weight))
                return false;
        }
    }
    return true;
}

static kj_status write_as_strings(kj_builder *b, kj_query *query, kj_lists *strings, kj_error **error)
{
    weight_list weights = {0};
    bool ok = (query->subject == KJ_OF_DENSITY ? list_paulis : list_outcomes)(query, strings, &weights);
    bool has_trace = query->subject == KJ_OF_DENSITY || !query->qubit_count;
    if (ok && has_trace && kj_readouts[query->readout].needs_unitary &&
        (b->context->circuit->state_input || kj_varies_inputs(b, query)))
        ok = measure_trace(strings, &weights);
    b->weights = KJ_STORE_ARRAY(b, weights);
    kj_free(weights.items);
    query->readout = query->readout == KJ_READ_DENSITY ? KJ_READ_EXPECTATIONS : query->readout;
    query->subject = KJ_OF_OBSERVABLES;
    query->strings = strings;
    return ok && !b->out_of_memory ? KJ_OK : kj_out_of_memory(error);
}

kj_status kj_settle_subject(kj_builder *b, const kj_ir *ir, kj_query *query, kj_lists *strings,
                            kj_error **error)
{
    static const char *const names[] = KJ_SUBJECT_NAMES;
    bool is_narrow =
             ir->qubits << b->context->is_noisy <= KJ_PLAIN_QUBITS && b->engine != &kj_clifford_engine,
         reads = query->readout == KJ_READ_DENSITY;
    if (query->readout == KJ_READ_VARIANCES && is_narrow && !b->is_dynamic &&
        query->observables > FEW_VARIANCES) {
        query->readout = KJ_READ_EXPECTATIONS;
        query->subject = KJ_OF_VARIANCES;
    }
    kj_subject subject = query->subject = reads ? KJ_OF_DENSITY : query->subject;
    if (subject == KJ_OF_OBSERVABLES)
        return KJ_OK;
    uint32_t size = subject == KJ_OF_STATE ? ir->qubits : query->qubit_count << (subject == KJ_OF_DENSITY);
    if (subject != KJ_OF_VARIANCES) {
        if (size > MAX_VALUE_QUBITS)
            return kj_fail(error, KJ_TOO_LARGE, "the %s would have 2^%u entries, and the limit here is 2^%d",
                           names[subject], size, MAX_VALUE_QUBITS);
        query->observables = (uint32_t)kj_bit(size + (subject != KJ_OF_PROBABILITIES));
        query->strings = &kj_no_lists;
    }
    bool has_strings =
        (subject == KJ_OF_PROBABILITIES || subject == KJ_OF_DENSITY) && size <= MAX_STRING_QUBITS;
    bool has_state = reads || (query->method == KJ_ADJOINT && !b->is_dynamic);
    if (has_strings && (!has_state || size <= FEW_QUBITS || !is_narrow))
        return write_as_strings(b, query, strings, error);
    if (query->method != KJ_ADJOINT)
        return kj_fail(error, KJ_INVALID, "only the adjoint method differentiates the %s%s", names[subject],
                       query->qubit_count ? " of this many qubits" : "");
    query->subject = reads ? KJ_OF_OBSERVABLES : subject;
    return KJ_OK;
}
