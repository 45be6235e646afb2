/* The entries of a linear circuit's steps, for one set of rates. */
#include <math.h>
#include <string.h>

#include "passes/noise/linear.h"
#include "support/bits.h"
#include "support/linear.h"

/* Inverting a larger matrix at every call would cost more than the checkpoint that it saves. */
enum { MAX_INVERTED_TARGETS = 6 };

static double complex *entries_of(const kj_linear_step *step, double *values, unsigned which)
{
    return (double complex *)(values + step->entries + (size_t)which * kj_step_values(step));
}

static void set_identity(const kj_linear_step *step, double complex *entries)
{
    size_t size = kj_bit(step->targets);
    memset(entries, 0, kj_step_values(step) * sizeof(double));
    for (size_t row = 0; row < size << step->selects; row++)
        entries[row * size + row % size] = 1;
}

void kj_linear_skip_inverse(const kj_linear_step *step, double *values)
{
    set_identity(step, entries_of(step, values, 1));
}

static void sum_kraus(const kj_linear_step *step, const double complex *matrices, double complex *entries)
{
    size_t side = kj_bit(step->targets / 2), size = side * side;
    memset(entries, 0, size * size * sizeof *entries);
    for (const double complex *m = matrices; m < matrices + step->kraus_count * size; m += size)
        for (size_t bra = 0; bra < size; bra++)
            for (size_t ket = 0; m[bra] != 0 && ket < size; ket++)
                entries[(bra / side * side + ket / side) * size + bra % side * side + ket % side] +=
                    m[ket] * conj(m[bra]);
}

/* The rows of all the step's matrices are numbered together, as its operands spell them. `scratch` has room
 * for the entries and a row. */
static void multiply(const kj_linear *l, const kj_linear_factor *factor, double *values,
                     double complex *scratch)
{
    const kj_linear_step *step = &l->steps.items[factor->step];
    const kj_linear_term *terms = l->terms.items + factor->first_term;
    uint32_t size = 1U << step->targets, rows = size << step->selects;
    double complex *entries = entries_of(step, values, 0), *before = scratch;
    double *own = (double *)(scratch + (size_t)rows * size);
    memcpy(before, entries, (size_t)rows * size * sizeof *entries);
    memset(entries, 0, (size_t)rows * size * sizeof *entries);
    for (uint32_t row = 0; row < rows; row++) {
        memset(own, 0, size * sizeof *own);
        *own = 1;
        for (const kj_linear_term *term = terms; term < terms + factor->term_count; term++) {
            uint32_t column = row ^ term->flips;
            double weight = term->weight * (term->rate == KJ_NO_INDEX ? 1 : values[term->rate]);
            if ((column & term->controls) == term->ones)
                own[term->flips] += kj_parity(column & term->signs) ? -weight : weight;
        }
        for (uint32_t flips = 0; flips < size; flips++)
            for (uint32_t i = 0; own[flips] != 0 && i < size; i++)
                entries[row * size + i] += own[flips] * before[(row ^ flips) * size + i];
    }
}

static double reverse(const kj_linear_step *step, double *values, double complex *scratch)
{
    size_t size = kj_bit(step->targets);
    double largest = 1;
    for (size_t first = 0; first < size * size << step->selects; first += size * size) {
        const double complex *matrix = entries_of(step, values, 0) + first;
        for (size_t i = 0; i < size * size; i++)
            entries_of(step, values, 2)[first + i] = conj(matrix[i % size * size + i / size]);
        memcpy(scratch, matrix, size * size * sizeof *matrix);
        largest = step->targets > MAX_INVERTED_TARGETS
                      ? INFINITY
                      : fmax(largest, kj_invert(scratch, entries_of(step, values, 1) + first, size));
    }
    return log(largest);
}

bool kj_linear_fill(const kj_linear *l, double *values, double *growth)
{
    size_t most = 0;
    for (size_t i = 0; i < l->steps.count; i++) {
        const kj_linear_step *step = &l->steps.items[i];
        most = KJ_MAX(most, kj_step_values(step));
        if (step->kraus_count)
            sum_kraus(step, (const double complex *)(values + step->kraus), entries_of(step, values, 0));
        else
            set_identity(step, entries_of(step, values, 0));
    }
    double complex *scratch = kj_allocate(most, sizeof *scratch);
    for (size_t i = 0; scratch && i < l->factors.count; i++)
        multiply(l, &l->factors.items[i], values, scratch);
    for (size_t i = 0; scratch && growth && i < l->steps.count; i++)
        growth[i] = reverse(&l->steps.items[i], values, scratch);
    bool ok = scratch;
    kj_free(scratch);
    return ok;
}
