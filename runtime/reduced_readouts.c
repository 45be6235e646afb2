/* Each readout of a product state is the product of its parts' readouts. */
#include <string.h>

#include "runtime/reduced.h"
#include "runtime/tour.h"
#include "support/bits.h"
#include "support/complex_numbers.h"

/* The parts are run again for each round of this many words of shots. */
enum { ROUND_WORDS = 1 << 22, MAX_MARGINAL_QUBITS = 64 };

static kj_status visit_shapes(kj_tour *tour, size_t item_doubles, bool apart, kj_each_stop each,
                              kj_error **error)
{
    for (uint32_t shape = 0; shape < tour->parts->shapes.count; shape++)
        KJ_TRY(kj_tour_shape(tour, shape, item_doubles, apart, each, error));
    return KJ_OK;
}

static kj_status multiply_strings(kj_tour *tour, kj_error **error)
{
    for (uint32_t shape = 0; shape < tour->parts->shapes.count; shape++)
        KJ_TRY(kj_measure_factors(tour, shape, error));
    size_t strings = tour->parts->factoring.products.ends.count;
    for (uint64_t row = 0; row < tour->rows; row++)
        kj_multiply_factors(tour->parts, tour->scratch + row * tour->row_doubles,
                            (double *)tour->context + (tour->first_row + row) * strings);
    return KJ_OK;
}

kj_status kj_read_strings(const kj_parts *parts, const kj_run *run, double *values, kj_error **error)
{
    return kj_tour_rows(parts, run, parts->factoring.factors.ends.count, false, multiply_strings, values,
                        error);
}

typedef struct amplitude_reader {
    const uint64_t *indices;
    uint64_t *local, count;
    double complex *results;
} amplitude_reader;

static kj_status multiply_part_amplitudes(kj_stop *stop, kj_error **error)
{
    const amplitude_reader *r = stop->tour->context;
    const kj_regions *regions = &stop->tour->parts->factoring.regions;
    const kj_region *region = &regions->list.items[kj_stop_part(stop, 0)];
    const uint32_t *qubits = kj_region_qubits(regions, region);
    uint64_t mask = 0; /* qubits past an index's 64 bits are 0, and they are the part's highest */
    for (uint32_t i = 0; i < region->width && qubits[i] < 64; i++)
        mask |= kj_bit(qubits[i]);
    for (uint64_t i = 0; i < r->count; i++)
        r->local[i] = kj_extract_bits(r->indices[i], mask);
    kj_evaluator *evaluator = stop->shape->evaluator;
    KJ_TRY(evaluator->amplitudes(evaluator, &stop->run, r->local, r->count, stop->scratch, error));
    double complex *results = r->results + (stop->tour->first_row + kj_stop_row(stop, 0)) * r->count;
    for (uint64_t i = 0; i < stop->run.batch.rows * r->count; i++)
        results[i] *= stop->scratch[2 * i] + I * stop->scratch[2 * i + 1];
    return KJ_OK;
}

static kj_status multiply_amplitudes(kj_tour *tour, kj_error **error)
{
    const amplitude_reader *r = tour->context;
    for (uint64_t row = 0; row < tour->rows; row++) {
        double complex phase = cexp(I * tour->angles[row * tour->parts->ir.nodes.count + tour->parts->phase]);
        for (uint64_t i = 0; i < r->count; i++)
            r->results[(tour->first_row + row) * r->count + i] = phase;
    }
    return visit_shapes(tour, 2 * r->count, true, multiply_part_amplitudes, error);
}

kj_status kj_read_amplitudes(const kj_parts *parts, const kj_run *run, const uint64_t *indices,
                             uint64_t count, double *amplitudes, kj_error **error)
{
    amplitude_reader r = {indices, kj_allocate(count, sizeof *r.local), count, (double complex *)amplitudes};
    kj_status status = r.local ? kj_tour_rows(parts, run, 0, false, multiply_amplitudes, &r, error)
                               : kj_out_of_memory(error);
    kj_free(r.local);
    return status;
}

/* A part of a marginal or a sample has one factor: its qubits that are read. */
static const kj_operand *read_qubits(const kj_stop *stop, uint64_t item)
{
    size_t count;
    const kj_parts *parts = stop->tour->parts;
    return kj_parts_factor(parts, *kj_list_at(&parts->factors, kj_stop_part(stop, item), &count), &count);
}

typedef struct marginal_reader {
    const uint32_t *qubits;
    uint32_t count;
    double *results;
    uint64_t known; /* the bits of an outcome that the parts so far have filled in */
} marginal_reader;

static void extend_marginal(double *result, uint64_t known, uint64_t added, const double *marginal)
{
    uint64_t old = 0;
    do {
        double weight = result[old];
        const double *next = marginal;
        uint64_t outcome = 0;
        do
            result[old | outcome] = weight * *next++;
        while ((outcome = kj_next_subset(outcome, added)));
    } while ((old = kj_next_subset(old, known)));
}

static kj_status multiply_part_marginals(kj_stop *stop, kj_error **error)
{
    marginal_reader *r = stop->tour->context;
    uint32_t count, local[MAX_MARGINAL_QUBITS];
    const kj_operand *operands = kj_terms_string(&stop->shape->terms, 0, &count);
    for (uint32_t i = 0; i < count; i++)
        local[i] = kj_qubit_of(operands[i]);
    kj_evaluator *evaluator = stop->shape->evaluator;
    KJ_TRY(evaluator->probabilities(evaluator, &stop->run, local, count, stop->scratch, error));
    for (uint64_t item = 0; item < stop->run.batch.rows; item++) {
        uint64_t added = 0, row = kj_stop_row(stop, item);
        operands = read_qubits(stop, item);
        for (uint32_t bit = 0, i = 0; i < count; bit++)
            if (r->qubits[bit] == kj_qubit_of(operands[i]))
                added |= kj_bit(bit), i++;
        extend_marginal(r->results + ((stop->tour->first_row + row) << r->count), r->known, added,
                        stop->scratch + (item << count));
        r->known |= row + 1 == stop->tour->rows ? added : 0;
    }
    return KJ_OK;
}

static kj_status multiply_marginals(kj_tour *tour, kj_error **error)
{
    marginal_reader *r = tour->context;
    r->known = 0;
    for (uint64_t row = 0; row < tour->rows; row++)
        r->results[(tour->first_row + row) << r->count] = 1;
    for (uint32_t shape = 0, count; shape < tour->parts->shapes.count; shape++) {
        kj_terms_string(&tour->parts->shapes.items[shape].terms, 0, &count);
        KJ_TRY(kj_tour_shape(tour, shape, kj_bit(count), false, multiply_part_marginals, error));
    }
    return KJ_OK;
}

kj_status kj_read_marginal(const kj_parts *parts, const kj_run *run, const uint32_t *qubits, uint32_t count,
                           double *probabilities, kj_error **error)
{
    marginal_reader r = {qubits, count, probabilities, 0};
    return kj_tour_rows(parts, run, 0, false, multiply_marginals, &r, error);
}

/* It is also the sink of each part's shots, which it merges into the round's. */
typedef struct sample_reader {
    kj_sink merger, *sink;
    const kj_lists *bits;
    uint32_t words;
    uint64_t total, round, taken; /* shots: of a row, of this round, and from the current part */
    uint64_t *shots;
    kj_stream stream;
    const kj_stop *stop;
} sample_reader;

static kj_status merge_shots(kj_sink *sink, uint64_t item, const uint64_t *indices, uint64_t count,
                             kj_error **error)
{
    (void)error;
    sample_reader *r = (sample_reader *)sink;
    uint32_t measured;
    const kj_operand *local = kj_terms_string(&r->stop->shape->terms, 0, &measured);
    const kj_operand *own = read_qubits(r->stop, item);
    for (uint32_t i = 0; i < measured; i++) {
        size_t copies;
        const uint32_t *bits = kj_list_at(r->bits, kj_qubit_of(own[i]), &copies);
        for (size_t j = 0; j < copies; j++) {
            uint64_t *words = r->shots + r->taken * r->words + bits[j] / 64;
            for (uint64_t shot = 0; shot < count; shot++)
                words[shot * r->words] |= (indices[shot] >> kj_qubit_of(local[i]) & 1) << bits[j] % 64;
        }
    }
    r->taken = (r->taken + count) % r->round;
    return KJ_OK;
}

static kj_status sample_parts(kj_stop *stop, kj_error **error)
{
    sample_reader *r = stop->tour->context;
    r->stop = stop;
    stop->run.seed = kj_random_bits(r->stream, kj_stop_part(stop, 0));
    return stop->shape->evaluator->sample(stop->shape->evaluator, &stop->run, r->round, &r->merger, error);
}

static kj_status sample_row(kj_tour *tour, kj_error **error)
{
    sample_reader *r = tour->context;
    uint64_t most = tour->row_doubles / r->words, rounds = (r->total - 1) / most + 1;
    tour->cost *= (double)rounds;
    r->shots = (uint64_t *)tour->scratch;
    for (uint64_t round = 0; round < rounds; round++) {
        r->round = KJ_MIN(most, r->total - round * most);
        r->stream = kj_stream_branch(kj_run_stream(tour->run, tour->first_row), round);
        memset(r->shots, 0, r->round * r->words * sizeof *r->shots);
        KJ_TRY(visit_shapes(tour, 0, false, sample_parts, error));
        KJ_TRY(
            r->sink->take(r->sink, tour->run->batch.first_row + tour->first_row, r->shots, r->round, error));
    }
    return KJ_OK;
}

kj_status kj_read_samples(const kj_parts *parts, const kj_run *run, const kj_lists *bits, uint32_t bit_count,
                          uint64_t shots, kj_sink *sink, kj_error **error)
{
    sample_reader r = {.merger = {merge_shots},
                       .sink = sink,
                       .bits = bits,
                       .words = kj_shot_words(bit_count),
                       .total = shots};
    return kj_tour_rows(parts, run, KJ_MIN(shots, ROUND_WORDS / r.words) * r.words, true, sample_row, &r,
                        error);
}
