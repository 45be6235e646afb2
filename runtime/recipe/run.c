#include "runtime/recipe/run.h"

#include <string.h>

#include "runtime/system/buffers.h"
#include "runtime/system/memory_limits.h"

/* A call on a few qubits takes under a microsecond, so its scratch comes from the stack. */
enum { SLICE_BYTES = 1 << 22, REMOTE_SLICE_BYTES = 1 << 26, STACK_DOUBLES = 128 };

uint64_t kj_slice_rows(const kj_run *run, uint64_t rows, double row_bytes)
{
    double most = run->is_remote ? REMOTE_SLICE_BYTES : SLICE_BYTES;
    if ((double)rows * row_bytes <= most)
        return rows;
    return row_bytes < most ? (uint64_t)(most / row_bytes) : 1;
}

kj_run kj_run_slice(const kj_run *run, uint64_t first, uint64_t rows)
{
    kj_run slice = *run;
    slice.batch = kj_batch_slice(run->batch, first, rows);
    slice.cotangents.values = kj_row(run->cotangents, first);
    slice.tangents.values = kj_row(run->tangents, first);
    slice.scales.values = kj_row(run->scales, first);
    for (kj_result result = 0; result < KJ_RESULTS; result++)
        slice.results[result].values = kj_result_row(run->results[result], first);
    slice.acceptance.values = kj_result_row(run->acceptance, first);
    slice.streams = run->streams ? run->streams + first : NULL;
    slice.quotas = run->quotas ? run->quotas + first : NULL;
    slice.numbers = slice.batch.rows ? kj_run_numbers(run, first) : run->numbers;
    slice.row_numbers = run->row_numbers && slice.batch.rows > 1 ? run->row_numbers + first : NULL;
    slice.summation = NULL;
    kj_run_share(&slice, run, (double)first, (double)slice.batch.rows, (double)run->batch.rows);
    return slice;
}

kj_status kj_run_node(const kj_recipe_node *node, const kj_run *run, kj_error **error)
{
    const kj_rule *rule = kj_rules[node->rule];
    if (!rule->scratch)
        return rule->run(node, run, NULL, error);

    kj_scratch_size size = rule->scratch(node, run);
    uint64_t rows = kj_slice_rows(run, run->batch.rows, size.per_row * sizeof(double));
    double bytes = (size.fixed + size.per_row * (double)rows) * sizeof(double);
    double few[STACK_DOUBLES], *scratch = few;
    if (bytes > sizeof few) {
        KJ_TRY(kj_check_memory(bytes, "the intermediate results", error));
        scratch = kj_buffer_acquire((size_t)bytes);
        if (!scratch)
            return kj_out_of_memory(error);
    }
    kj_status status = KJ_OK;
    if (rows == run->batch.rows) {
        status = rule->run(node, run, scratch, error);
    } else {
        for (uint64_t first = 0; status == KJ_OK && first < run->batch.rows; first += rows) {
            kj_run slice = kj_run_slice(run, first, rows);
            status = rule->run(node, &slice, scratch, error);
        }
    }
    if (scratch != few)
        kj_buffer_release(scratch);
    return status;
}

kj_status kj_run_poll(const kj_run *run, kj_error **error)
{
    kj_run_enter(run);
    return kj_watch_poll(run->team.watch, 0) ? kj_explain(KJ_CANCELLED, error) : KJ_OK;
}

kj_batch kj_batch_rebase(const kj_batch *batch, kj_binding *bindings)
{
    for (uint32_t i = 0; i < batch->binding_count; i++) {
        bindings[i] = batch->bindings[i];
        if (bindings[i].count)
            bindings[i].values += batch->first_row * bindings[i].stride;
    }
    return (kj_batch){
        0, batch->rows, bindings, batch->binding_count, kj_batch_initial(batch, 0), batch->initial_stride};
}

kj_batch kj_batch_repeat(const kj_batch *batch, uint64_t times, kj_binding *bindings, double *elements)
{
    kj_batch repeated = kj_batch_rebase(batch, bindings);
    repeated.rows *= times;
    repeated.initial_stride = 0;
    for (kj_binding *binding = bindings; binding < bindings + batch->binding_count; binding++) {
        if (batch->rows == 1 || !binding->stride || !binding->count) {
            binding->stride = 0;
            continue;
        }
        const double *values = binding->values;
        binding->values = elements;
        for (uint64_t row = 0; row < repeated.rows; row++)
            memcpy(kj_take(&elements, binding->count), values + row / times * binding->stride,
                   binding->count * sizeof *values);
        binding->stride = binding->count;
    }
    return repeated;
}

void kj_pack_results(kj_run *run, const kj_recipe_node *node, double *memory)
{
    size_t stride = kj_packed_length(node);
    for (kj_result result = 0; result < KJ_RESULTS; result++) {
        uint32_t length = kj_result_length(node->readout, result, node->values, node->columns);
        run->results[result] = (kj_results){kj_take(&memory, length), stride};
    }
}

void kj_copy_results(kj_results to, kj_results from, uint64_t rows, size_t length)
{
    for (uint64_t row = 0; to.values && length && row < rows; row++)
        memcpy(to.values + row * to.stride, from.values + row * from.stride, length * sizeof(double));
}
