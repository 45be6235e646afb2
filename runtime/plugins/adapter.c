#include "runtime/plugins/adapter.h"

#include <complex.h>

#include "execute/measure/readout.h"
#include "passes/decompose.h"
#include "passes/optimize/pauli_op.h"
#include "runtime/plugins/host.h"
#include "runtime/plugins/load.h"

enum { POLL_MASK = 0xFFFF };

static const kj_services *const services = &kj_this_host.services;

bool kj_fit_matrices(const kj_backend *backend, kj_ir *ir)
{
    bool declared = backend->size >= offsetof(kj_backend, widest_matrix) + sizeof backend->widest_matrix;
    return !declared || !backend->widest_matrix || kj_narrow_matrices(ir, backend->widest_matrix);
}

/* Blocks and drops are only advice, and the public interface has no word for them. */
static void remove_hints(kj_ir *ir)
{
    size_t kept = 0;
    for (size_t i = 0; i < ir->ops.count; i++)
        if (ir->ops.items[i].kind != KJ_OP_BLOCK && ir->ops.items[i].kind != KJ_OP_DROP)
            ir->ops.items[kept++] = ir->ops.items[i];
    ir->ops.count = kept;
}

static size_t find_end(const kj_backend *backend, const kj_fragment *fragment, size_t first, bool *by_host)
{
    *by_host = !(services->kind(fragment, first) & backend->kinds);
    size_t end = first + 1;
    while (end < fragment->ir.ops.count && !(services->kind(fragment, end) & backend->kinds) == *by_host)
        end++;
    return end;
}

kj_status kj_stretches_compile(kj_stretches *stretches, const kj_backend *backend, kj_fragment *fragment,
                               kj_error **error)
{
    *stretches = (kj_stretches){.backend = backend};
    remove_hints(&fragment->ir);
    if (!(backend->kinds & KJ_OPERATION_ROTATION) && !kj_expand_rotations(&fragment->ir))
        return kj_out_of_memory(error);
    size_t count = 0;
    bool by_host;
    for (size_t first = 0; first < fragment->ir.ops.count; count++)
        first = find_end(backend, fragment, first, &by_host);
    stretches->items = kj_allocate(count, sizeof *stretches->items);
    if (!stretches->items)
        return kj_out_of_memory(error);
    for (size_t first = 0; stretches->count < count; stretches->count++) {
        kj_stretch *stretch = &stretches->items[stretches->count];
        kj_ir *ir = &stretch->fragment.ir;
        stretch->fragment = *fragment;
        ir->ops.items += first;
        ir->ops.count = find_end(backend, fragment, first, &stretch->by_host) - first;
        first += ir->ops.count;
        kj_error *cause = NULL;
        if (!stretch->by_host && backend->compile)
            KJ_TRY(kj_plugin_status(backend->compile(&stretch->fragment, &stretch->compiled, &cause), &cause,
                                    error));
    }
    return KJ_OK;
}

void kj_stretches_release(kj_stretches *stretches)
{
    for (size_t i = 0; i < stretches->count; i++)
        if (!stretches->items[i].by_host && stretches->backend->release)
            stretches->backend->release(stretches->items[i].compiled);
    kj_free(stretches->items);
}

static double complex amplitude(kj_state state, uint64_t index)
{
    return kj_state_part(state, index, 0) + I * kj_state_part(state, index, 1);
}

static void add_amplitude(void *amplitudes, bool single, uint64_t index, double complex value)
{
    if (single)
        ((float complex *)amplitudes)[index] += (float complex)value;
    else
        ((double complex *)amplitudes)[index] += value;
}

static kj_status apply(kj_job *job, size_t index, kj_error **error)
{
    static const double complex powers[] = {1, I, -1, -I};
    const kj_ir *ir = &job->fragment->ir;
    kj_item item = kj_item_read(ir, index);
    kj_state state = {services->state(job), ir->qubits, job->fragment->settings.single};
    double complex factor = powers[kj_count_bits(item.x & item.z) % 4];
    if (item.kind == KJ_OP_ADD)
        factor *= *(const double complex *)services->values(job, index);
    double sum = 0;
    for (uint64_t i = 0, size = kj_bit(ir->qubits); i < size; i++) {
        if (!(i & POLL_MASK))
            KJ_TRY(services->poll(job, ((double)index + (double)i / (double)size) / (double)ir->ops.count,
                                  error));
        if ((i & (item.controls | item.targets)) != item.ones)
            continue;
        double complex moved = (kj_parity(i & item.z) ? -factor : factor) * amplitude(state, i);
        if (item.kind == KJ_OP_ADD)
            add_amplitude(services->state(job), state.single, (i ^ item.x) | item.targets, moved);
        else
            sum += creal(conj(amplitude(state, i ^ item.x)) * moved);
    }
    if (item.kind == KJ_OP_EXPECT)
        services->add_output(job, index, sum);
    return KJ_OK;
}

kj_status kj_stretch_run(const kj_stretches *stretches, const kj_stretch *stretch, kj_job *job,
                         kj_error **error)
{
    kj_error *cause = NULL;
    if (!stretch->by_host)
        return kj_plugin_status(stretches->backend->run(stretch->compiled, job, &cause), &cause, error);
    for (size_t i = 0; i < stretch->fragment.ir.ops.count; i++)
        KJ_TRY(apply(job, i, error));
    return KJ_OK;
}
