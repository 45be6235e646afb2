/* The readouts of a finished density matrix. It stays in the backend's store, and only the entries that are
 * read leave: 2^n of the 4^n, but for the matrix itself. */
#include <math.h>
#include <string.h>

#include "runtime/engines/density/engine.h"
#include "runtime/system/buffers.h"
#include "runtime/system/host_states.h"
#include "runtime/system/memory_limits.h"
#include "support/bits.h"
#include "support/complex_numbers.h"

/* One diagonal of the matrix: the entries (k, k ^ flips), for each k. */
typedef struct matrix_reader {
    const kj_density_code *code;
    const kj_run *run;
    kj_held matrix;
    size_t size;
    uint64_t *indices;
    double complex *entries;
} matrix_reader;

/* `flips` is a mask of first bits. */
static kj_status read_diagonal(const matrix_reader *m, uint64_t flips, kj_error **error)
{
    uint64_t differences = 0;
    for (uint32_t i = 0; flips && i < m->code->qubits; i++) {
        kj_density_bits own = m->code->bits[i];
        if (flips & own.row && !own.difference) {
            memset(m->entries, 0, m->size * sizeof *m->entries);
            return KJ_OK;
        }
        differences |= flips & own.row ? own.difference : 0;
    }
    for (uint64_t i = 0, row = 0; i < m->size; i++, row = kj_next_subset(row, m->code->rows))
        m->indices[i] = differences | row;
    return m->run->context->backend->store->amplitudes(&m->run->team, m->matrix, m->indices, m->size,
                                                       (double *)m->entries, error);
}

static double probability_at(const matrix_reader *m, size_t index)
{
    double value = creal(m->entries[index]);
    return value < (m->matrix.single ? 1e-9 : 1e-16) ? 0 : value;
}

/* What the run's qubits spell, in an index of the vector. */
static uint64_t spell(const matrix_reader *m, uint64_t index)
{
    uint64_t value = 0;
    for (uint32_t i = 0; i < m->run->count; i++)
        value |= index & m->code->bits[m->run->qubits[i]].row ? kj_bit(i) : 0;
    return value;
}

static kj_status read_probabilities(const matrix_reader *m, double *results, kj_error **error)
{
    KJ_TRY(read_diagonal(m, 0, error));
    memset(results, 0, sizeof *results << m->run->count);
    for (size_t i = 0; i < m->size; i++)
        results[spell(m, m->indices[i])] += probability_at(m, i);
    return KJ_OK;
}

/* They are the samples of a pure state that has the same probabilities. */
static kj_status read_samples(const matrix_reader *m, kj_error **error)
{
    KJ_TRY(read_diagonal(m, 0, error));
    for (size_t i = 0; i < m->size; i++)
        m->entries[i] = sqrt(probability_at(m, i));
    m->run->team.watch->span = 0;
    return kj_draw_shots(&m->code->sample, m->run, 0, &kj_host_store,
                         (kj_held){m->entries, 0, kj_count_bits(m->code->rows), false, 0}, error);
}

static kj_status read_matrix(const matrix_reader *m, double complex *results, kj_error **error)
{
    size_t side = kj_bit(m->run->count);
    uint64_t read = 0, flips = 0, *rows = kj_allocate(m->size, sizeof *rows);
    for (uint32_t i = 0; i < m->run->count; i++)
        read |= m->code->bits[m->run->qubits[i]].row;
    for (uint64_t i = 0, row = 0; rows && i < m->size; i++, row = kj_next_subset(row, m->code->rows))
        rows[i] = spell(m, row);
    memset(results, 0, side * side * sizeof *results);
    kj_status status = rows ? KJ_OK : kj_out_of_memory(error);
    while (status == KJ_OK) {
        status = read_diagonal(m, flips, error);
        for (uint64_t i = 0, apart = spell(m, flips); status == KJ_OK && i < m->size; i++)
            results[rows[i] * side + (rows[i] ^ apart)] += m->entries[i];
        flips = kj_next_subset(flips, read);
        if (!flips)
            break;
    }
    kj_free(rows);
    return status;
}

/* The weighted strings that flip the same qubits take |k> to amounts[k] |k ^ flips>. */
typedef struct string_groups {
    kj_table flips;
    KJ_ARRAY(double complex) amounts;
} string_groups;

static bool group_strings(const matrix_reader *m, const double *weights, string_groups *groups)
{
    static const double complex powers[] = {1, I, -1, -I};
    const kj_linear *l = &m->code->code.linear;
    uint64_t rows = m->code->rows;
    for (size_t i = 0; i < l->outputs.count; i++) {
        const kj_functional *f = &l->outputs.items[i];
        if (weights[i] == 0)
            continue;
        size_t group = kj_table_add(&groups->flips, &f->flips, sizeof f->flips);
        if (group == KJ_NOT_FOUND || !KJ_RESERVE(groups->amounts, m->size))
            return false;
        double complex *amounts = groups->amounts.items + group * m->size;
        if (group * m->size == groups->amounts.count) {
            memset(amounts, 0, m->size * sizeof *amounts);
            groups->amounts.count += m->size;
        }
        for (uint64_t k = 0, row = 0; k < m->size; k++, row = kj_next_subset(row, rows))
            if (!((row ^ f->base) & rows & ~f->free))
                amounts[k] += weights[i] * powers[(f->turns + 2 * kj_parity(row & f->signs)) % 4];
    }
    return true;
}

static kj_status sum_moments(const matrix_reader *m, const string_groups *groups, double moments[2],
                             kj_error **error)
{
    const uint64_t *flips = (const uint64_t *)groups->flips.bytes.items;
    for (size_t b = 0; b < groups->flips.ends.count; b++) {
        const double complex *first = groups->amounts.items + b * m->size;
        uint64_t apart = kj_extract_bits(flips[b], m->code->rows);
        KJ_TRY(read_diagonal(m, flips[b], error));
        for (size_t k = 0; k < m->size; k++)
            moments[0] += creal(first[k] * m->entries[k]);
        /* The two orders of a pair are complex conjugates. */
        for (size_t a = 0; a <= b; a++) {
            KJ_TRY(read_diagonal(m, flips[a] ^ flips[b], error));
            for (size_t k = 0; k < m->size; k++)
                moments[1] += (a < b ? 2 : 1) * creal(groups->amounts.items[a * m->size + (k ^ apart)] *
                                                      first[k] * m->entries[k]);
        }
        KJ_TRY(kj_run_poll(m->run, error));
    }
    return KJ_OK;
}

static kj_status read_variance(const matrix_reader *m, double *result, kj_error **error)
{
    string_groups groups = {0};
    double moments[2] = {0};
    kj_status status = group_strings(m, m->run->cotangents.values, &groups)
                           ? sum_moments(m, &groups, moments, error)
                           : kj_out_of_memory(error);
    *result = fmax(moments[1] - moments[0] * moments[0], 0);
    kj_table_release(&groups.flips);
    kj_free(groups.amounts.items);
    return status;
}

kj_status kj_read_density(const kj_density_code *code, const kj_run *run, kj_held matrix, kj_error **error)
{
    const kj_linear *l = &code->code.linear;
    kj_readout readout = code->query->readout;
    double *results = run->results[KJ_VALUES].values;
    if (readout == KJ_READ_NOTHING)
        return KJ_OK;
    if (readout == KJ_READ_EXPECTATIONS)
        return kj_read_functionals(&run->team, run->context->backend->store, matrix, l->outputs.items,
                                   l->outputs.count, results, error);
    matrix_reader m = {code, run, matrix, kj_bit(kj_count_bits(code->rows)), NULL, NULL};
    size_t bytes = m.size * (sizeof *m.entries + sizeof *m.indices);
    KJ_TRY(kj_check_memory((double)bytes, "the intermediate results", error));
    m.entries = kj_buffer_acquire(bytes);
    if (!m.entries)
        return kj_out_of_memory(error);
    m.indices = (uint64_t *)(m.entries + m.size);
    kj_status status = readout == KJ_READ_PROBABILITIES ? read_probabilities(&m, results, error)
                       : readout == KJ_READ_SAMPLES     ? read_samples(&m, error)
                       : readout == KJ_READ_DENSITY     ? read_matrix(&m, (double complex *)results, error)
                                                        : read_variance(&m, results, error);
    kj_buffer_release(m.entries);
    return status;
}
