/* The readouts of a finished density matrix. It stays in the backend's store, and only the entries that are
 * read leave: 2^n of the 4^n, but for the matrix itself.
 *
 * A store that is slow to answer is asked once, for every diagonal that any row of the batch may read. */
#include <math.h>
#include <string.h>

#include "runtime/engines/density/engine.h"
#include "runtime/system/buffers.h"
#include "runtime/system/host_states.h"
#include "runtime/system/memory_limits.h"
#include "support/bits.h"
#include "support/complex_numbers.h"

enum { MOST_PREFETCHED = 1 << 22 };

/* One diagonal of the matrix: the entries (k, k ^ flips), for each k. */
typedef struct matrix_reader {
    const kj_density_code *code;
    const kj_run *run;
    kj_held matrix;
    size_t size;
    uint64_t *indices;
    double complex *entries;
    /* If it is not NULL, the row's diagonals are there already: one for each subset of `reach`, in order. */
    const double complex *prefetched;
    uint64_t reach;
} matrix_reader;

/* The first bits of the qubits that may be off the main diagonal. */
static uint64_t coherent_bits(const kj_density_code *code)
{
    uint64_t bits = 0;
    for (uint32_t i = 0; i < code->qubits; i++)
        bits |= code->bits[i].difference ? code->bits[i].row : 0;
    return bits;
}

/* `flips` is a mask of coherent bits. */
static void list_diagonal(const matrix_reader *m, uint64_t flips, uint64_t *indices)
{
    uint64_t differences = 0;
    for (uint32_t i = 0; flips && i < m->code->qubits; i++)
        differences |= flips & m->code->bits[i].row ? m->code->bits[i].difference : 0;
    for (uint64_t i = 0, row = 0; i < m->size; i++, row = kj_next_subset(row, m->code->rows))
        indices[i] = differences | row;
}

/* `flips` is a mask of first bits. */
static kj_status read_diagonal(const matrix_reader *m, uint64_t flips, kj_error **error)
{
    if (flips && flips & ~coherent_bits(m->code)) {
        memset(m->entries, 0, m->size * sizeof *m->entries);
        return KJ_OK;
    }
    list_diagonal(m, flips, m->indices);
    if (!m->prefetched)
        return m->run->context->backend->store->amplitudes(&m->run->team, m->matrix, m->indices, m->size,
                                                           (double *)m->entries, error);
    memcpy(m->entries, m->prefetched + kj_extract_bits(flips, m->reach) * m->size,
           m->size * sizeof *m->entries);
    return KJ_OK;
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

static uint64_t named_bits(const matrix_reader *m)
{
    uint64_t bits = 0;
    for (uint32_t i = 0; i < m->run->count; i++)
        bits |= m->code->bits[m->run->qubits[i]].row;
    return bits;
}

static kj_status read_matrix(const matrix_reader *m, double complex *results, kj_error **error)
{
    size_t side = kj_bit(m->run->count);
    uint64_t read = named_bits(m), flips = 0, *rows = kj_allocate(m->size, sizeof *rows);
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

static kj_status read_row(const matrix_reader *m, kj_error **error)
{
    double *results = m->run->results[KJ_VALUES].values;
    switch (m->code->query->readout) {
    case KJ_READ_PROBABILITIES: return read_probabilities(m, results, error);
    case KJ_READ_SAMPLES: return read_samples(m, error);
    case KJ_READ_DENSITY: return read_matrix(m, (double complex *)results, error);
    default: return read_variance(m, results, error);
    }
}

/* The readout reads no diagonal that flips any other bit. */
static uint64_t find_reach(const matrix_reader *m)
{
    const kj_linear *l = &m->code->code.linear;
    kj_readout readout = m->code->query->readout;
    uint64_t reach = readout == KJ_READ_DENSITY ? named_bits(m) : 0;
    for (size_t i = 0; readout == KJ_READ_SUM_VARIANCE && i < l->outputs.count; i++)
        reach |= l->outputs.items[i].flips;
    return reach & coherent_bits(m->code);
}

/* Into [row][diagonal][entry], which has `each` for a row. */
static kj_status prefetch(const matrix_reader *m, size_t each, double complex *entries, kj_error **error)
{
    uint64_t *indices = kj_allocate(each, sizeof *indices);
    if (!indices)
        return kj_out_of_memory(error);
    for (uint64_t first = 0, flips = 0; first < each;
         first += m->size, flips = kj_next_subset(flips, m->reach))
        list_diagonal(m, flips, indices + first);
    kj_status status = m->run->context->backend->store->amplitudes(&m->run->team, m->matrix, indices, each,
                                                                   (double *)entries, error);
    kj_free(indices);
    return status;
}

kj_status kj_read_density(const kj_density_code *code, const kj_run *run, kj_held matrices, kj_error **error)
{
    const kj_linear *l = &code->code.linear;
    if (code->query->readout == KJ_READ_NOTHING)
        return KJ_OK;
    if (code->query->readout == KJ_READ_EXPECTATIONS)
        return kj_read_functionals(&run->team, run->context->backend->store, matrices, l->outputs.items,
                                   l->outputs.count, run->results[KJ_VALUES].values, error);
    matrix_reader m = {code, run, matrices, .size = kj_bit(kj_count_bits(code->rows))};
    m.reach = find_reach(&m);
    uint64_t rows = run->batch.rows, each = m.size << kj_count_bits(m.reach);
    each = run->is_remote && each <= MOST_PREFETCHED / rows ? each : 0;
    size_t bytes = (m.size + rows * each) * sizeof *m.entries + m.size * sizeof *m.indices;
    KJ_TRY(kj_check_memory((double)bytes, "the intermediate results", error));
    m.entries = kj_buffer_acquire(bytes);
    if (!m.entries)
        return kj_out_of_memory(error);
    double complex *prefetched = m.entries + m.size;
    m.indices = (uint64_t *)(prefetched + rows * each);
    kj_status status = each ? prefetch(&m, each, prefetched, error) : KJ_OK;
    m.matrix.more_rows = 0;
    for (uint64_t row = 0; status == KJ_OK && row < rows; row++, m.matrix.row++) {
        kj_run own = kj_run_slice(run, row, 1);
        m.run = &own;
        m.prefetched = each ? prefetched + row * each : NULL;
        status = read_row(&m, error);
    }
    kj_buffer_release(m.entries);
    return status;
}
