#include "frontend/cli/readouts.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "frontend/cli/display.h"

enum { MAX_PRINTED_BITS = 28 };

const flag readout_flags[] = {
    {"--shots", "N", "count the outcomes of N samples", FLAG_ONCE},
    SEED_FLAG,
    OBSERVABLE_FLAG,
    {"--amplitudes", "I,J,...",
     "the amplitudes at these indices, such as 5 or 0b101; qubit 0 is the lowest bit", FLAG_ONCE},
    {"--probabilities", "Q,Q,...|all",
     "the distribution of these qubits; the first is the lowest bit of an outcome", FLAG_ONCE},
    {"--density-matrix", "Q,Q,...|all", "the state reduced to these qubits, numbered likewise", FLAG_ONCE},
    {0},
};

static int compare_positions(const void *a, const void *b, void *values)
{
    size_t left = *(const size_t *)a, right = *(const size_t *)b;
    const uint64_t *value = values;
    if (value[left] != value[right])
        return value[left] < value[right] ? -1 : 1;
    return left < right ? -1 : 1;
}

/* Keeps the first of each value, in order, and returns how many there are. */
static size_t drop_repeats(uint64_t *values, size_t count)
{
    size_t *positions = allocate(count, sizeof *positions), kept = 0;
    bool *repeated = allocate(count, sizeof *repeated);
    for (size_t i = 0; i < count; i++)
        positions[i] = i;
    qsort_r(positions, count, sizeof *positions, compare_positions, values);
    for (size_t i = 1; i < count; i++)
        repeated[positions[i]] = values[positions[i]] == values[positions[i - 1]];
    for (size_t i = 0; i < count; i++)
        if (!repeated[i])
            values[kept++] = values[i];
    return kept;
}

uint32_t *choose_qubits(const circuit_job *job, const char *flag_name, uint32_t *qubit_count)
{
    uint32_t width = kj_circuit_qubits(job->circuit);
    size_t count = width;
    bool all = strcmp(flag_value(job->given, flag_name), "all") == 0;
    uint64_t *listed = all ? NULL : flag_integers(job->given, flag_name, &count);
    uint32_t *qubits = allocate(count, sizeof *qubits);
    bool *seen = allocate(width, sizeof *seen);
    for (size_t i = 0; i < count; i++) {
        uint64_t qubit = all ? i : listed[i];
        if (qubit >= width)
            fail(KJ_INVALID, "%s names qubit %" PRIu64 ", but the circuit has %s, numbered from 0", flag_name,
                 qubit, spell_count(width, "qubit").text);
        if (seen[qubit])
            fail(KJ_INVALID, "%s names qubit %" PRIu64 " twice", flag_name, qubit);
        seen[qubit] = true;
        qubits[i] = (uint32_t)qubit;
    }
    *qubit_count = (uint32_t)count;
    return qubits;
}

/* Its result has `axes` axes over the qubits' basis states, and that many doubles in an entry. */
static qubit_choice choose_marginal(const circuit_job *job, const char *flag_name, uint32_t axes)
{
    qubit_choice chosen = {0};
    if (!flag_value(job->given, flag_name))
        return chosen;
    chosen.qubits = choose_qubits(job, flag_name, &chosen.qubit_count);
    size_t rows = job->inputs.rows, bits = (size_t)axes * chosen.qubit_count;
    if (bits > MAX_PRINTED_BITS || rows > (size_t)1 << (MAX_PRINTED_BITS - bits))
        fail(KJ_TOO_LARGE, "%s prints at most 2^%d values, but this is %s of 2^%zu", flag_name,
             MAX_PRINTED_BITS, spell_count(rows, "row").text, bits);
    chosen.length = axes * rows << bits;
    chosen.values = allocate(chosen.length, sizeof(double));
    return chosen;
}

readout_set choose_readouts(const circuit_job *job)
{
    readout_set readouts = {.wants_unitary = flag_value(job->given, "--unitary") != NULL};
    if (readouts.wants_unitary && flag_value(job->given, "--state"))
        fail(KJ_INVALID, "--state and --unitary each need a run of their own");
    readouts.wants_states = readouts.wants_unitary || flag_value(job->given, "--state");
    size_t rows = job->inputs.rows, count;
    if (job->observable_count)
        readouts.expectations = allocate(rows, job->observable_count * sizeof(double));
    if (flag_value(job->given, "--amplitudes")) {
        readouts.indices = flag_integers(job->given, "--amplitudes", &count);
        readouts.index_count = drop_repeats(readouts.indices, count); /* they are keys of a JSON object */
        readouts.amplitudes = allocate(rows, 2 * readouts.index_count * sizeof(double));
    }
    readouts.probabilities = choose_marginal(job, "--probabilities", 1);
    readouts.density = choose_marginal(job, "--density-matrix", 2);
    bool named = readouts.wants_states || prints_readouts(&readouts);
    readouts.shots = flag_integer(job->given, "--shots", 1, UINT64_MAX, named ? 0 : DEFAULT_SHOTS);
    return readouts;
}

bool prints_readouts(const readout_set *readouts)
{
    return readouts->shots || readouts->expectations || readouts->amplitudes ||
           readouts->probabilities.values || readouts->density.values;
}

/* A unitary is a state for each of its columns. */
static uint64_t count_states(const circuit_job *job, const readout_set *readouts)
{
    uint32_t bits = readouts->wants_unitary ? kj_program_qubits(job->program) : 0;
    if (bits >= 30)
        fail(KJ_TOO_LARGE, "a unitary on %u qubits does not fit in memory", bits);
    return (uint64_t)job->inputs.rows << bits;
}

void take_readouts(const circuit_job *job, readout_set *readouts)
{
    const kj_program *program = job->program;
    const qubit_choice *chances = &readouts->probabilities, *density = &readouts->density;
    size_t rows = job->inputs.rows;
    uint64_t states = count_states(job, readouts);
    /* The state is the likeliest to be refused, so it is reserved first. It is filled last, so that its pages
     * are not in use while another readout holds a state of its own. */
    if (readouts->wants_states && !readouts->states)
        MUST(kj_state_allocate(program, states, &readouts->states, &error));
    if (readouts->amplitudes)
        MUST(kj_program_amplitudes(program, job->call, readouts->indices, readouts->index_count,
                                   readouts->amplitudes, rows * 2 * readouts->index_count, &error));
    if (chances->values)
        MUST(kj_program_probabilities(program, job->call, chances->qubits, chances->qubit_count,
                                      chances->values, chances->length, &error));
    if (density->values)
        MUST(kj_program_density_matrix(program, job->call, density->qubits, density->qubit_count,
                                       density->values, density->length, &error));
    if (readouts->expectations)
        MUST(kj_program_expectation(program, job->call, readouts->expectations, rows * job->observable_count,
                                    &error));
    kj_counts_free(readouts->counts);
    if (readouts->shots)
        MUST(kj_program_counts(program, job->call, readouts->shots, &readouts->counts, &error));
    if (readouts->states)
        MUST((readouts->wants_unitary ? kj_program_unitary : kj_program_state)(
            program, job->call, readouts->states,
            states * kj_program_amplitude_bytes(program) << kj_program_qubits(program), &error));
    clear_status();
}

void release_readouts(readout_set *readouts)
{
    kj_counts_free(readouts->counts);
    kj_state_free(readouts->states);
}
