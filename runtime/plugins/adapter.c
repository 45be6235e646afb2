/* A public plugin runs one row at a time, on a state in host memory, and knows only the operations that it
 * declares. The adapter lowers each fragment to those, and loops over the rows of a batch.
 *
 * If the plugin lacks EXPECT or ADD, or takes no matrix as wide as one of the fragment's, the adapter applies
 * those itself, as it does every MAP and every op with a table. The plugin compiles each slice of operations
 * between them as a fragment of its own. So for a plugin that has only matrices, `h q0; cx q0 q1; expect Z1;
 * h q1` is three slices, of which it sees the first and the last.
 */
#include <string.h>

#include "passes/decompose.h"
#include "runtime/plugins/host.h"
#include "runtime/system/buffers.h"
#include "support/bits.h"

static const kj_services *const services = &kj_this_host.services;

typedef struct adapter {
    kj_native native;
    kj_backend plugin; /* zero in any field that the plugin is too old to have */
} adapter;

typedef struct plugin_slice {
    kj_fragment fragment; /* a view of some of the whole one's ops */
    void *compiled;
    bool by_host;
} plugin_slice;

typedef struct plugin_code {
    const kj_backend *plugin;
    KJ_ARRAY(plugin_slice) slices;
    size_t compiled; /* of those, so far */
} plugin_code;

/* For the result of a plugin's function, which may have left `cause` NULL. Takes over the cause. */
static kj_status plugin_status(kj_status status, kj_error **cause, kj_error **error)
{
    if (status != KJ_OK && !*cause)
        return kj_fail(error, KJ_FAILED, "the backend failed with status %d, and gave no reason", status);
    if (status != KJ_OK && error)
        *error = *cause;
    else
        kj_error_free(*cause);
    return status;
}

/* Compiling */

static bool is_for_host(const kj_backend *plugin, const kj_fragment *fragment, size_t op)
{
    uint32_t kind = services->kind(fragment, op), targets = 0;
    for (uint32_t i = 0, role; kind == KJ_OPERATION_MATRIX && i < services->operands(fragment, op); i++) {
        services->operand(fragment, op, i, &role);
        targets += role == KJ_OPERAND_TARGET;
    }
    const kj_op *own = &fragment->ir.ops.items[op];
    return kj_has_table(own) || own->kind == KJ_OP_MAP || !(kind & plugin->kinds) ||
           (plugin->widest_matrix && targets > plugin->widest_matrix);
}

static kj_status compile_slices(plugin_code *code, kj_fragment *fragment, kj_error **error)
{
    const kj_backend *plugin = code->plugin;
    kj_ir *ir = &fragment->ir;
    /* Blocks and drops are only advice, and the public interface has no word for them. */
    size_t kept = 0;
    for (size_t i = 0; i < ir->ops.count; i++)
        if (ir->ops.items[i].kind != KJ_OP_BLOCK && ir->ops.items[i].kind != KJ_OP_DROP)
            ir->ops.items[kept++] = ir->ops.items[i];
    ir->ops.count = kept;
    if (!(plugin->kinds & KJ_OPERATION_ROTATION) && !kj_expand_rotations(ir))
        return kj_out_of_memory(error);

    for (size_t first = 0, end = 0; first < ir->ops.count; first = end) {
        plugin_slice slice = {*fragment, .by_host = is_for_host(plugin, fragment, end++)};
        while (end < ir->ops.count && is_for_host(plugin, fragment, end) == slice.by_host)
            end++;
        slice.fragment.ir.ops.items += first;
        slice.fragment.ir.ops.count = end - first;
        if (!KJ_PUSH(code->slices, slice))
            return kj_out_of_memory(error);
    }

    /* The plugin may keep the address of a slice's fragment, so it sees none until the array is complete. */
    for (; code->compiled < code->slices.count; code->compiled++) {
        plugin_slice *slice = &code->slices.items[code->compiled];
        kj_error *cause = NULL;
        if (!slice->by_host && plugin->compile)
            KJ_TRY(plugin_status(plugin->compile(&slice->fragment, &slice->compiled, &cause), &cause, error));
    }
    return KJ_OK;
}

static void release(void *compiled)
{
    plugin_code *code = compiled;
    for (size_t i = 0; i < code->compiled; i++)
        if (!code->slices.items[i].by_host && code->plugin->release)
            code->plugin->release(code->slices.items[i].compiled);
    kj_free(code->slices.items);

    kj_free(code);
}

static kj_status compile(const kj_native *self, kj_fragment *fragment, void **compiled, kj_error **error)
{
    plugin_code *code = kj_allocate(1, sizeof *code);
    if (!code)
        return kj_out_of_memory(error);
    code->plugin = &((const adapter *)self)->plugin;
    kj_status status = compile_slices(code, fragment, error);
    if (status == KJ_OK)
        *compiled = code;
    else
        release(code);
    return status;
}

/* Running */

static kj_status start_row(kj_row_job *row, kj_error **error)
{
    const kj_work *work = &row->job.work;
    const kj_ir *ir = &row->job.fragment->ir;
    double *elements = row->angles + ir->nodes.count;
    kj_batch_gather(&work->batch, row->row, elements);
    if (kj_nodes_evaluate(ir->nodes.items, ir->nodes.count, work->numbers, elements, row->angles) <
        ir->nodes.count)
        return kj_explain(KJ_INVALID, error);
    if (ir->outputs)
        memset(work->outputs + row->row * ir->outputs, 0, ir->outputs * sizeof *work->outputs);
    kj_held state = {row->state, 0, ir->qubits, row->job.fragment->settings.single, 0};
    return kj_this_host.host_store->upload(&work->team, state, kj_batch_initial(&work->batch, row->row),
                                           error);
}

static kj_status run_slices(const plugin_code *code, kj_row_job *row, kj_error **error)
{
    const kj_ir *whole = &row->job.fragment->ir;
    for (size_t i = 0; i < code->slices.count; i++) {
        const plugin_slice *slice = &code->slices.items[i];
        const kj_ir *ir = &slice->fragment.ir;
        row->job.fragment = &slice->fragment;
        row->start = (double)(ir->ops.items - whole->ops.items) / (double)whole->ops.count;
        row->span = (double)ir->ops.count / (double)whole->ops.count;
        KJ_TRY(services->poll(&row->job, 0, error));
        kj_error *cause = NULL;
        if (slice->by_host)
            for (size_t op = 0; op < ir->ops.count; op++)
                KJ_TRY(kj_apply_on_host(&row->job, op, error));
        else
            KJ_TRY(plugin_status(code->plugin->run(slice->compiled, &row->job, &cause), &cause, error));
    }
    return KJ_OK;
}

static kj_status run(void *compiled, kj_job *job, kj_error **error)
{
    const plugin_code *code = compiled;
    if (!job->work.batch.rows)
        return KJ_OK;
    const kj_ir *ir = &job->fragment->ir;
    kj_row_job row = {.job = *job};
    size_t state_bytes = kj_amplitude_bytes(&job->fragment->settings) * kj_bit(ir->qubits);
    char *states = job->work.states, *own = states ? NULL : kj_buffer_acquire(state_bytes);
    row.angles = kj_allocate(ir->nodes.count + ir->elements, sizeof(double));
    kj_status status = row.angles && (states || own) ? KJ_OK : kj_out_of_memory(error);
    for (; status == KJ_OK && row.row < job->work.batch.rows; row.row++) {
        row.state = states ? states + row.row * state_bytes : own;
        row.job.fragment = job->fragment;
        status = start_row(&row, error);
        if (status == KJ_OK)
            status = run_slices(code, &row, error);
    }
    kj_buffer_release(own);
    kj_free(row.angles);

    return status;
}

/* Loading */

static kj_status check_backend(const char *path, const kj_backend *backend, kj_error **error)
{
    if (backend && backend->abi_version != KJ_BACKEND_ABI)
        return kj_fail(error, KJ_UNSUPPORTED, "%s has version %u of the backend interface, but ketjit has %d",
                       path, backend->abi_version, KJ_BACKEND_ABI);
    if (!backend || backend->size < offsetof(kj_backend, reserved) + sizeof(void *) || !backend->run)
        return kj_fail(error, KJ_FAILED, "%s gave no complete kj_backend", path);
    if (!(backend->kinds & KJ_OPERATION_MATRIX))
        return kj_fail(error, KJ_UNSUPPORTED,
                       "%s does not declare KJ_OPERATION_MATRIX, which every backend must run", path);
    if (backend->reserved)
        return kj_fail(error, KJ_UNSUPPORTED, "%s sets the field 'reserved', which must be NULL", path);
    return KJ_OK;
}

kj_status kj_adapter_open(const char *path, kj_plugin_entry entry, const kj_native **backend,
                          kj_error **error)
{
    /* This comes first, since an entry point that has succeeded may not be called again. */
    adapter *made = kj_allocate(1, sizeof *made);
    if (!made)
        return kj_out_of_memory(error);
    const kj_backend *plugin = NULL;
    kj_error *cause = NULL;
    kj_status status = plugin_status(entry(services, &plugin, &cause), &cause, error);
    if (status == KJ_OK)
        status = check_backend(path, plugin, error);
    if (status != KJ_OK || !plugin) {
        kj_free(made);
        return status;
    }
    memcpy(&made->plugin, plugin, KJ_MIN(plugin->size, sizeof *plugin));
    made->native = (kj_native){
        .version = PACKAGE_VERSION,
        .description = plugin->description,
        .as_written = plugin->flags & KJ_BACKEND_AS_WRITTEN,
        .compile = compile,
        .run = run,
        .release = release,
        .store = kj_this_host.host_store,
    };
    *backend = &made->native;
    return KJ_OK;
}
