#include "frontend/cli/readouts.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "frontend/cli/display.h"

enum { DEFAULT_SHOTS = 1024, MAX_PROBABILITY_BITS = 28 };

const flag readout_flags[] = {
    {"--shots", "N", "count the outcomes of N samples", FLAG_ONCE},
    SEED_FLAG,
    OBSERVABLE_FLAG,
    {"--amplitudes", "I,J,...",
     "the amplitudes at these indices, such as 5 or 0b101; qubit 0 is the lowest bit", FLAG_ONCE},
    {"--probabilities", "Q,Q,...|all",
     "the distribution of these qubits; the first is the lowest bit of an outcome", FLAG_ONCE},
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

uint32_t *choose_qubits(const circuit_job *job, uint32_t *qubit_count)
{
    uint32_t width = kj_circuit_qubits(job->circuit);
    size_t count = width;
    bool all = strcmp(flag_value(job->given, "--probabilities"), "all") == 0;
    uint64_t *listed = all ? NULL : flag_integers(job->given, "--probabilities", &count);
    uint32_t *qubits = allocate(count, sizeof *qubits);
    bool *seen = allocate(width, sizeof *seen);
    for (size_t i = 0; i < count; i++) {
        uint64_t qubit = all ? i : listed[i];
        if (qubit >= width)
            fail(KJ_INVALID,
                 "--probabilities names qubit %" PRIu64 ", but the circuit has %s, numbered from 0", qubit,
                 spell_count(width, "qubit").text);
        if (seen[qubit])
            fail(KJ_INVALID, "--probabilities names qubit %" PRIu64 " twice", qubit);
        seen[qubit] = true;
        qubits[i] = (uint32_t)qubit;
    }
    *qubit_count = (uint32_t)count;
    return qubits;
}

readout_set choose_readouts(const circuit_job *job)
{
    readout_set readouts = {.wants_states = flag_value(job->given, "--state") != NULL};
    size_t rows = job->inputs.rows, count;
    if (job->observable_count)
        readouts.expectations = allocate(rows, job->observable_count * sizeof(double));
    if (flag_value(job->given, "--amplitudes")) {
        readouts.indices = flag_integers(job->given, "--amplitudes", &count);
        readouts.index_count = drop_repeats(readouts.indices, count); /* they are keys of a JSON object */
        readouts.amplitudes = allocate(rows, 2 * readouts.index_count * sizeof(double));
    }
    if (flag_value(job->given, "--probabilities")) {
        readouts.qubits = choose_qubits(job, &readouts.qubit_count);
        count = readouts.qubit_count;
        if (count > MAX_PROBABILITY_BITS || rows > (size_t)1 << (MAX_PROBABILITY_BITS - count))
            fail(KJ_TOO_LARGE, "--probabilities prints at most 2^%d values, but this is %s of 2^%zu",
                 MAX_PROBABILITY_BITS, spell_count(rows, "row").text, count);
        readouts.probabilities = allocate(rows << count, sizeof(double));
    }
    bool named =
        readouts.wants_states || readouts.expectations || readouts.amplitudes || readouts.probabilities;
    readouts.shots = flag_integer(job->given, "--shots", 1, UINT64_MAX, named ? 0 : DEFAULT_SHOTS);
    return readouts;
}

void take_readouts(const circuit_job *job, readout_set *readouts)
{
    const kj_program *program = job->program;
    size_t rows = job->inputs.rows;
    /* The state is the likeliest to be refused, so it is reserved first. It is filled last, so that its pages
     * are not in use while another readout holds a state of its own. */
    if (readouts->wants_states && !readouts->states)
        MUST(kj_state_allocate(program, rows, &readouts->states, &error));
    if (readouts->amplitudes)
        MUST(kj_program_amplitudes(program, job->call, readouts->indices, readouts->index_count,
                                   readouts->amplitudes, rows * 2 * readouts->index_count, &error));
    if (readouts->probabilities)
        MUST(kj_program_probabilities(program, job->call, readouts->qubits, readouts->qubit_count,
                                      readouts->probabilities, rows << readouts->qubit_count, &error));
    if (readouts->expectations)
        MUST(kj_program_expectation(program, job->call, readouts->expectations, rows * job->observable_count,
                                    &error));
    kj_counts_free(readouts->counts);
    if (readouts->shots)
        MUST(kj_program_counts(program, job->call, readouts->shots, &readouts->counts, &error));
    if (readouts->states)
        MUST(kj_program_state(
            program, job->call, readouts->states,
            (uint64_t)rows * kj_program_amplitude_bytes(program) << kj_program_qubits(program), &error));
    clear_status();
}

void release_readouts(readout_set *readouts)
{
    kj_counts_free(readouts->counts);
    kj_state_free(readouts->states);
}
