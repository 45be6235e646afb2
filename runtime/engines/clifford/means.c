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

/* Adds one string's part to the results of the run's first row. `scratch` has three doubles for each column.
 */
static kj_status add_path(const kj_clifford_code *code, uint32_t string, const kj_run *run, double *scratch,
                          kj_error **error)
{
    const kj_readout_traits *traits = &kj_readouts[code->readout];
    const kj_path_code *path = &code->paths.items[string];
    const kj_words *columns = &path->columns;
    double value = 0, change = 0, *tangent = kj_take(&scratch, columns->count);
    double *results[KJ_RESULTS] = {&value, &change, scratch, scratch + columns->count};
    for (size_t i = 0; traits->takes_tangents && i < columns->count; i++)
        tangent[i] = run->tangents.values[columns->items[i]];
    for (kj_result result = 0; result < KJ_RESULTS; result++)
        results[result] = traits->extents[result] && run->results[result].values ? results[result] : NULL;
    const double *cotangent = traits->takes_cotangents ? run->cotangents.values + string : NULL;
    if (cotangent && *cotangent == 0 && code->readout == KJ_READ_GRADIENT)
        return KJ_OK;
    kj_linear_row row;
    kj_status status = kj_linear_row_start(&row, &path->code, run, error);
    if (status == KJ_OK)
        status = kj_linear_answer(&row, code->readout, cotangent, tangent, results, error);
    kj_linear_row_release(&row);
    for (kj_result result = 0; status == KJ_OK && result < KJ_RESULTS; result++) {
        kj_extent extent = traits->extents[result];
        for (size_t i = 0; results[result] && i < (extent == KJ_BY_COLUMN ? columns->count : 1); i++)
            run->results[result].values[extent == KJ_BY_COLUMN  ? columns->items[i]
                                        : extent == KJ_BY_VALUE ? string
                                                                : 0] += results[result][i];
    }
    return status;
}

static kj_status run_row(void *context, const kj_run *whole, uint64_t index, uint32_t worker,
                         kj_error **error)
{
    (void)worker;
    const kj_clifford_code *code = context;
    uint32_t count = (uint32_t)code->paths.count;
    kj_run run = kj_run_slice(whole, index, 1);
    for (kj_result result = 0; result < KJ_RESULTS; result++)
        if (run.results[result].values)
            memset(run.results[result].values, 0,
                   kj_result_length(code->readout, result, count, code->columns) * sizeof(double));
    double *scratch = kj_allocate(3 * (size_t)code->columns, sizeof *scratch);
    kj_status status = scratch ? KJ_OK : kj_out_of_memory(error);
    run.team.watch->span = 0;
    for (uint32_t i = 0; status == KJ_OK && i < count; i++)
        if (code->paths.items[i].code.linear.outputs.count)
            status = add_path(code, i, &run, scratch, error);
    kj_free(scratch);
    return status;
}

kj_status kj_run_paths(const kj_clifford_code *code, const kj_run *run, kj_error **error)
{
    uint32_t widest = 0;
    for (size_t i = 0; i < code->paths.count; i++)
        widest = KJ_MAX(widest, code->paths.items[i].code.linear.ir.qubits);
    return kj_run_tasks(run, kj_task_threads(run, widest), run->batch.rows, run_row, (void *)code, error);
}
