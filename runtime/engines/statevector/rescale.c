/* Kernels put off the scale factors of their gates, which uses up much of the range of single precision. A
 * large cotangent would overflow the rest, most of all in a variance, which squares it. Results are
 * homogeneous in the cotangent, so it is divided by a power of two, and they are multiplied back. */
#include <math.h>

#include "runtime/engines/statevector/engine.h"
#include "runtime/system/buffers.h"
#include "support/bits.h"

/* Rescaling keeps rows from being summed as they run, so these exponents are left alone. */
enum { LEAST_EXPONENT = -30, MOST_EXPONENT = 10 };

static int exponent_of(const double *cotangent, uint32_t count)
{
    double sum = 0;
    int exponent = 0;
    for (uint32_t i = 0; i < count; i++)
        sum += fabs(cotangent[i]);
    frexp(sum, &exponent);
    return isfinite(sum) ? exponent : 0;
}

bool kj_needs_rescaling(const kj_statevector_code *code, const kj_run *run)
{
    if (!run->context->options.settings.single || !kj_readouts[code->linkage.readout].takes_cotangents ||
        !code->linkage.strings)
        return false;
    for (uint64_t row = 0; row < (run->cotangents.stride ? run->batch.rows : 1); row++) {
        int exponent = exponent_of(kj_row(run->cotangents, row), code->linkage.strings);
        if (exponent < LEAST_EXPONENT || exponent > MOST_EXPONENT)
            return true;
    }
    return code->linkage.readout == KJ_READ_SUM_VARIANCE;
}

static void scale_results(const kj_statevector_code *code, const kj_run *run, uint64_t row, int exponent)
{
    kj_readout readout = code->linkage.readout;
    uint32_t columns = code->query->columns + code->query->state_part_count;
    for (kj_result result = 0; result < KJ_RESULTS; result++) {
        double *values = kj_result_row(run->results[result], row);
        bool scales = values && kj_readouts[readout].extents[result] != KJ_BY_VALUE;
        for (uint32_t i = 0; scales && i < kj_result_length(readout, result, 0, columns); i++)
            values[i] = ldexp(values[i], readout == KJ_READ_SUM_VARIANCE ? 2 * exponent : exponent);
    }
}

kj_status kj_run_rescaled(const kj_statevector_code *code, const kj_run *run, kj_error **error)
{
    uint32_t count = code->linkage.strings;
    uint64_t rows = kj_slice_rows(run, run->batch.rows, (double)count * sizeof(double));
    double *scaled = kj_buffer_acquire(rows * count * sizeof *scaled);
    kj_status status = scaled ? KJ_OK : kj_out_of_memory(error);
    for (uint64_t first = 0; status == KJ_OK && first < run->batch.rows; first += rows) {
        kj_run slice = kj_run_slice(run, first, rows), inner = slice;
        for (uint64_t row = 0; row < slice.batch.rows; row++) {
            const double *cotangent = kj_row(slice.cotangents, row);
            int exponent = exponent_of(cotangent, count);
            for (uint32_t i = 0; i < count; i++)
                scaled[row * count + i] = ldexp(cotangent[i], -exponent);
        }
        inner.cotangents = (kj_rows){scaled, count};
        inner.summation = NULL;
        status = kj_run_derivative(code, &inner, error);
        for (uint64_t row = 0; status == KJ_OK && row < slice.batch.rows; row++)
            scale_results(code, &slice, row, exponent_of(kj_row(slice.cotangents, row), count));
    }
    kj_buffer_release(scaled);
    return status;
}
