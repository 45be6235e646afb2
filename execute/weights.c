/* Each term is applied to a block of rows, so that reading the term costs little and the rows stay cached. */
#include "execute/weights.h"

#include "support/bits.h"

enum { BLOCK_ROWS = 32 };

static void add_column(double *to, size_t to_stride, double factor, kj_rows from, uint64_t rows)
{
    for (uint64_t row = 0; row < rows; row++)
        to[row * to_stride] += factor * from.values[(int64_t)row * from.stride];
}

static void clear(double *values, uint64_t count)
{
    for (uint64_t i = 0; i < count; i++)
        values[i] = 0;
}

void kj_weights_combine(const kj_weights *weights, uint64_t rows, const double *strings, double identity,
                        double *values)
{
    clear(values, rows * weights->observables);
    for (uint64_t first = 0; first < rows; first += BLOCK_ROWS) {
        for (size_t i = 0; i < weights->count; i++) {
            kj_weight weight = weights->items[i];
            kj_rows column = {&identity, 0};
            if (weight.string != KJ_IDENTITY)
                column = (kj_rows){strings + first * weights->strings + weight.string, weights->strings};
            add_column(values + first * weights->observables + weight.observable, weights->observables,
                       weight.coefficient, column, KJ_MIN(rows - first, BLOCK_ROWS));
        }
    }
}

void kj_weights_spread(const kj_weights *weights, uint64_t rows, kj_rows cotangents, double *strings,
                       double *identities)
{
    clear(strings, rows * weights->strings);
    clear(identities, rows);
    for (uint64_t first = 0; first < rows; first += BLOCK_ROWS) {
        uint64_t count = KJ_MIN(rows - first, BLOCK_ROWS);
        for (size_t i = 0; i < weights->count; i++) {
            kj_weight weight = weights->items[i];
            kj_rows column = {kj_row(cotangents, first) + weight.observable, cotangents.stride};
            if (weight.string == KJ_IDENTITY)
                add_column(identities + first, 1, weight.coefficient, column, count);
            else
                add_column(strings + first * weights->strings + weight.string, weights->strings,
                           weight.coefficient, column, count);
        }
    }
}
