/* What the GPU backends have in common as backends. */
#include <pthread.h>

#include "backends/gpu/listing.h"
#include "backends/gpu/memory.h"
#include "backends/gpu/run.h"

kj_device kj_gpu_device;
static bool forked;

static kj_status run(void *compiled, kj_job *job, kj_error **error)
{
    KJ_TRY(kj_gpu_check_use(job->fragment->settings.single, error));
    kj_tiered_plan *tiered = kj_jit_plan(compiled, job->work.trace, job->usage);
    if (!tiered)
        return kj_out_of_memory(error);
    KJ_TRY(kj_jit_advance(tiered, job, job->work.batch.rows, error));
    return job->work.batch.rows ? kj_gpu_run(tiered, job, error) : KJ_OK;
}

static kj_status emit(void *compiled, const kj_emission *emission, kj_text *text, kj_error **error)
{
    const kj_fragment *fragment = ((kj_jit_code *)compiled)->fragment;
    return kj_gpu_list(fragment, &kj_gpu_device.targets[fragment->settings.single], emission, text, error);
}

static kj_status add_cost(void *compiled, kj_cost *cost, kj_error **error)
{
    const kj_jit_code *code = compiled;
    KJ_TRY(kj_jit_cost(compiled, cost, error));
    cost->launches += kj_gpu_launches((kj_gpu_plan *)code->plans[0]->plan, code->fragment->flags & KJ_GIVEN);
    return KJ_OK;
}

static void note_fork(void)
{
    forked = true;
}

kj_status kj_gpu_check_process(kj_error **error)
{
    if (!forked)
        return KJ_OK;
    return kj_fail(error, KJ_UNSUPPORTED,
                   "a GPU that was opened before a fork cannot be used after it. Start the process afresh, "
                   "as the method 'spawn' of Python's multiprocessing does");
}

kj_status kj_gpu_check_use(bool single, kj_error **error)
{
    if (!single && kj_gpu_device.lacks_doubles)
        return kj_fail(error, KJ_UNSUPPORTED,
                       "the device has no double precision; ask for the precision 'single'");
    return kj_gpu_check_process(error);
}

kj_status kj_gpu_enter(const kj_host *host, kj_status (*open)(kj_device *device, kj_error **error),
                       const kj_native **backend, kj_error **error)
{
    kj_gpu_jit.native = (kj_native){
        .examine = kj_gpu_examine, .run = run, .emit = emit, .cost = add_cost, .store = &kj_gpu_store};
    kj_jit_start(&kj_gpu_jit, host);
    KJ_TRY(open(&kj_gpu_device, error));
    kj_gpu_jit.native.description = kj_gpu_device.description;
    pthread_atfork(NULL, NULL, note_fork);
    *backend = &kj_gpu_jit.native;
    return KJ_OK;
}
