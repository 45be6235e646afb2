/* Applies a matrix that is too wide for the registers. Each lane takes a different column of the state. */
#include "execute/interpret/vector.h"

static void multiply_wide(const kj_wide *wide, const double *numbers, void *state, uint64_t first,
                          uint64_t count, void *scratch)
{
    uint32_t size = 1U << wide->target_count;
    uint64_t offsets[1 << KJ_MAX_WIDE_TARGETS], subset = kj_deposit_bits(first, wide->others);
    offsets[0] = 0;
    for (uint32_t i = 1; i < size; i++)
        offsets[i] = offsets[i & (i - 1)] | 2 * kj_bit(wide->targets[kj_lowest(i)]);
    pair *column = scratch;
    memset(column, 0, size * sizeof *column);
    for (uint64_t done = 0; done < count; done += LANES) {
        real *starts[LANES];
        uint64_t lanes = KJ_MIN(count - done, LANES);
        for (uint64_t lane = 0; lane < lanes; lane++, subset = kj_next_subset(subset, wide->others)) {
            starts[lane] = (real *)state + 2 * (subset | wide->ones);
            for (uint32_t i = 0; i < size; i++) {
                column[i].real[lane] = starts[lane][offsets[i]];
                column[i].imaginary[lane] = starts[lane][offsets[i] + 1];
            }
        }
        const double *entry = numbers + wide->numbers;
        for (uint32_t row = 0; row < size; row++) {
            pair of_real = {0}, of_imaginary = {0};
            for (uint32_t i = 0; i < size; i++, entry += 2) {
                of_real.real += (real)entry[0] * column[i].real;
                of_real.imaginary += (real)entry[0] * column[i].imaginary;
                of_imaginary.real += (real)entry[1] * column[i].real;
                of_imaginary.imaginary += (real)entry[1] * column[i].imaginary;
            }
            pair sum = {of_real.real - of_imaginary.imaginary, of_real.imaginary + of_imaginary.real};
            for (uint64_t lane = 0; lane < lanes; lane++) {
                starts[lane][offsets[row]] = sum.real[lane];
                starts[lane][offsets[row] + 1] = sum.imaginary[lane];
            }
        }
    }
}
