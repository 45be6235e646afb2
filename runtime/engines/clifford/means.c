/* Exact means and their derivatives, a string at a time. See passes/clifford/paths.h. */
#include <math.h>

#include "passes/clifford/paths.h"
#include "passes/reduce/light_cones.h"
#include "runtime/engines/clifford/engine.h"
#include "runtime/engines/tasks.h"

kj_status kj_write_paths(const kj_ir *ir, const kj_query *query, uint32_t limit, kj_estimate *estimate,
                         kj_clifford_code *code, kj_error **error)
{
    uint32_t count = kj_list_count(query->strings), copies = kj_readouts[query->readout].needs_unitary;
    kj_path_finder finder;
    kj_status status = kj_path_finder_start(&finder, ir, error);
    if (status == KJ_OK && code && !KJ_RESERVE(code->paths, count))
        status = kj_out_of_memory(error);
    *estimate = (kj_estimate){0};
    for (uint32_t i = 0; status == KJ_OK && i < count; i++) {
        kj_path_code *path = code ? &code->paths.items[code->paths.count++] : NULL;
        kj_path_size size;
        if (path) {
            *path = (kj_path_code){0};
            kj_linear_code_open(&path->code, false);
        }
        status = kj_find_path(&finder, query, i, limit, &size, path ? &path->code.linear : NULL,
                              path ? &path->columns : NULL, error);
        if (size.vanishes)
            continue;
        estimate->work += kj_region_cost(size.bits + copies, 2 * (double)size.ops);
        estimate->width = KJ_MAX(estimate->width, size.bits);
    }
    estimate->bytes = ldexp(16, (int)(estimate->width + copies));
    kj_path_finder_release(&finder);
    return status;
}

/* A row's part of one string's scratch: its cotangent, its tangent, and its results, which are by the
 * string's own columns. */
typedef struct path_layout {
    size_t results[KJ_RESULTS], tangent, length;
} path_layout;

static path_layout lay_out(size_t columns)
{
    return (path_layout){{1, 2, 3, 3 + columns}, 3 + 2 * columns, 3 + 3 * columns};
}

/* Lists the rows to which the string matters, and fills in their vectors. */
static void choose_rows(const kj_clifford_code *code, uint32_t string, const kj_run *run, kj_words *chosen,
                        double *scratch)
{
    const kj_readout_traits *traits = &kj_readouts[code->readout];
    const kj_words *columns = &code->paths.items[string].columns;
    path_layout at = lay_out(columns->count);
    chosen->count = 0;
    for (uint32_t row = 0; row < run->batch.rows; row++) {
        double *own = scratch + chosen->count * at.length;
        *own = traits->takes_cotangents ? kj_row(run->cotangents, row)[string] : 0;
        if (*own == 0 && code->readout == KJ_READ_GRADIENT)
            continue;
        for (size_t i = 0; traits->takes_tangents && i < columns->count; i++)
            own[at.tangent + i] = kj_row(run->tangents, row)[columns->items[i]];
        chosen->items[chosen->count++] = row;
    }
}

/* Adds one string's part to the results of the chosen rows. */
static kj_status add_path(const kj_clifford_code *code, uint32_t string, const kj_run *run,
                          const kj_words *chosen, double *scratch, kj_error **error)
{
    const uint8_t *extents = kj_readouts[code->readout].extents;
    const kj_path_code *path = &code->paths.items[string];
    const kj_words *columns = &path->columns;
    path_layout at = lay_out(columns->count);
    kj_results results[KJ_RESULTS] = {0};
    for (kj_result result = 0; result < KJ_RESULTS; result++)
        if (extents[result] && run->results[result].values)
            results[result] = (kj_results){scratch + at.results[result], at.length};
    kj_linear_batch batch;
    kj_status status = kj_linear_batch_start(&batch, &path->code, run, chosen, error);
    if (status == KJ_OK)
        status = kj_linear_answer(&batch, code->readout, (kj_rows){scratch, (int64_t)at.length},
                                  (kj_rows){scratch + at.tangent, (int64_t)at.length}, results, error);
    kj_linear_batch_release(&batch);
    for (kj_result result = 0; status == KJ_OK && result < KJ_RESULTS; result++) {
        for (size_t row = 0; results[result].values && row < chosen->count; row++) {
            const double *own = kj_result_row(results[result], row);
            double *sums = kj_result_row(run->results[result], chosen->items[row]);
            if (extents[result] == KJ_BY_VALUE)
                sums[string] = *own;
            else if (extents[result] == KJ_SCALAR)
                *sums += *own;
            for (size_t i = 0; extents[result] == KJ_BY_COLUMN && i < columns->count; i++)
                sums[columns->items[i]] += own[i];
        }
    }
    return status;
}

static kj_status run_batch(const void *compiled, const kj_run *run, kj_error **error)
{
    const kj_clifford_code *code = compiled;
    uint32_t count = (uint32_t)code->paths.count;
    uint64_t rows = run->batch.rows;
    for (kj_result result = 0; result < KJ_RESULTS; result++)
        for (uint64_t row = 0; run->results[result].values && row < rows; row++)
            memset(kj_result_row(run->results[result], row), 0,
                   kj_result_length(code->readout, result, count, code->columns) * sizeof(double));
    double *scratch = kj_allocate(rows * lay_out(code->columns).length, sizeof *scratch);
    kj_words chosen = {0};
    kj_status status = scratch && KJ_RESERVE(chosen, rows) ? KJ_OK : kj_out_of_memory(error);
    run->team.watch->span = 0;
    for (uint32_t i = 0; status == KJ_OK && i < count; i++) {
        if (!code->paths.items[i].code.linear.outputs.count)
            continue;
        choose_rows(code, i, run, &chosen, scratch);
        status = chosen.count ? add_path(code, i, run, &chosen, scratch, error) : KJ_OK;
    }
    kj_free(chosen.items);
    kj_free(scratch);
    return status;
}

kj_status kj_run_paths(const kj_clifford_code *code, const kj_run *run, kj_error **error)
{
    uint32_t widest = 0;
    uint64_t rows =
        kj_slice_rows(run, run->batch.rows, (double)lay_out(code->columns).length * sizeof(double));
    for (size_t i = 0; i < code->paths.count; i++) {
        const kj_linear_code *path = &code->paths.items[i].code;
        widest = KJ_MAX(widest, path->linear.ir.qubits);
        rows = KJ_MIN(rows, kj_linear_batch_rows(path, run));
    }
    return kj_run_slices(run, kj_task_threads(run, widest), rows, run_batch, code, error);
}
