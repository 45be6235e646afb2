#include "runtime/plugins/host.h"

#include <stdio.h>
#include <string.h>

#include "runtime/plugins/load.h"
#include "runtime/system/disk_cache.h"
#include "runtime/system/host_states.h"
#include "runtime/system/locks.h"

static uint32_t count_qubits(const kj_fragment *fragment)
{
    return fragment->ir.qubits;
}

static uint32_t amplitude_bytes(const kj_fragment *fragment)
{
    return kj_amplitude_bytes(&fragment->settings);
}

static uint64_t count_operations(const kj_fragment *fragment)
{
    return fragment->ir.ops.count;
}

static uint32_t operation_kind(const kj_fragment *fragment, uint64_t operation)
{
    switch (fragment->ir.ops.items[operation].kind) {
    case KJ_OP_ROTATION: return KJ_OPERATION_ROTATION;
    case KJ_OP_EXPECT: return KJ_OPERATION_EXPECT;
    case KJ_OP_ADD: return KJ_OPERATION_ADD;
    default: return KJ_OPERATION_MATRIX;
    }
}

static uint32_t count_operands(const kj_fragment *fragment, uint64_t operation)
{
    return fragment->ir.ops.items[operation].operand_count;
}

static uint32_t read_operand(const kj_fragment *fragment, uint64_t operation, uint32_t position,
                             uint32_t *role)
{
    const kj_op *op = &fragment->ir.ops.items[operation];
    const kj_operand *operands = kj_operands(&fragment->ir, op);
    *role = kj_role_of(operands[position]);
    if (op->kind == KJ_OP_FLIP && *role == KJ_ROLE_X)
        *role = KJ_OPERAND_TARGET;
    if (op->kind == KJ_OP_GATE && *role == KJ_ROLE_TARGET) {
        uint32_t place = 0;
        for (uint32_t i = 0; i < position; i++)
            place += !kj_is_control(operands[i]);
        *role = place < kj_gates[op->variant].controls ? KJ_OPERAND_IF_ONE : KJ_OPERAND_TARGET;
    }
    return kj_qubit_of(operands[position]);
}

static const kj_fragment *job_fragment(const kj_job *job)
{
    return job->fragment;
}

static void *job_state(kj_job *job)
{
    return ((kj_row_job *)job)->state;
}

static const double *operation_values(kj_job *job, uint64_t operation)
{
    kj_row_job *row = (kj_row_job *)job;
    const kj_ir *ir = &job->fragment->ir;
    const kj_op *op = &ir->ops.items[operation];
    double angles[KJ_MAX_GATE_ANGLES] = {0};
    for (uint32_t i = 0; i < kj_angle_count(op); i++)
        angles[i] = row->angles[kj_arguments(ir, op)[i]];
    if (kj_has_table(op))
        return job->work.tables[(size_t)job->work.numbers[*kj_arguments(ir, op)]];
    double complex *values = row->values;
    switch (op->kind) {
    case KJ_OP_MATRIX: return job->work.numbers + *kj_arguments(ir, op);
    case KJ_OP_MAP: return row->angles + ir->nodes.count + *kj_arguments(ir, op); /* the row's elements */
    case KJ_OP_GATE:
        memset(values, 0, sizeof *values << 2 * kj_gates[op->variant].targets);
        kj_gates[op->variant].matrix(angles, values);
        break;
    case KJ_OP_FLIP:
        values[0] = values[3] = 0;
        values[1] = values[2] = 1;
        break;
    case KJ_OP_PHASE: values[0] = cexp(I * angles[0]); break;
    default: values[0] = op->variant == KJ_IMAGINARY ? I * angles[0] : angles[0];
    }
    return (const double *)values;
}

static void add_output(kj_job *job, uint64_t operation, double value)
{
    const kj_ir *ir = &job->fragment->ir;
    const kj_op *op = &ir->ops.items[operation];
    job->work.outputs[((kj_row_job *)job)->row * ir->outputs + *kj_arguments(ir, op)] +=
        op->variant == KJ_NEGATIVE ? -value : value;
}

static kj_status poll_job(kj_job *job, double fraction, kj_error **error)
{
    const kj_row_job *row = (kj_row_job *)job;
    fraction = ((double)row->row + row->start + row->span * fraction) / (double)job->work.batch.rows;
    return kj_watch_poll(job->work.team.watch, fraction) ? kj_explain(KJ_CANCELLED, error) : KJ_OK;
}

static kj_status fail(kj_error **error, kj_status status, const char *message)
{
    return kj_fail(error, status, "%s", message);
}

static void count_kernels(kj_usage *usage, uint64_t compiled, uint64_t loaded)
{
    usage->kernels_compiled += compiled;
    usage->kernels_loaded += loaded;
    kj_count(KJ_KERNELS_COMPILED, compiled);
    kj_count(KJ_KERNELS_LOADED, loaded);
}

static void warn_of_fallback(const char *reason)
{
    static atomic_flag warned = ATOMIC_FLAG_INIT;
    if (!atomic_flag_test_and_set(&warned))
        fprintf(stderr, "ketjit: running on the slower interpreter, because %.*s\n",
                (int)strcspn(reason, "\n"), reason);
}

const kj_host kj_this_host = {
    .services = {KJ_BACKEND_ABI, sizeof(kj_services), count_qubits, amplitude_bytes, count_operations,
                 operation_kind, count_operands, read_operand, job_fragment, job_state, operation_values,
                 add_output, poll_job, fail},
    .reallocate = &kj_reallocate,
    .thread_budget = &kj_thread_budget,
    .load = kj_disk_cache_load,
    .store = kj_disk_cache_store,
    .count_kernels = count_kernels,
    .lock_compiler = kj_lock_compiler,
    .unlock_compiler = kj_unlock_compiler,
    .host_store = &kj_host_store,
    .find_backend = kj_backend_find,
    .lock_caches = kj_lock,
    .unlock_caches = kj_unlock,
    .has_entries = kj_disk_cache_has_entries,
    .contains = kj_disk_cache_contains,
    .inspect_library = kj_inspect_library,
    .warn_of_fallback = warn_of_fallback,
};
