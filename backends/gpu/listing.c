#include "backends/gpu/listing.h"

#include <stdio.h>
#include <string.h>

#include "backends/gpu/lower.h"
#include "backends/jit/llvm_loader.h"
#include "passes/schedule/schedule.h"

typedef struct gpu_listing {
    kj_gpu_plan plan;
    kj_gpu_request request;
    kj_text *text;
} gpu_listing;

/* What a block may have on every GPU that CUDA supports. */
kj_gpu_target kj_nvidia_target(bool single)
{
    return (kj_gpu_target){KJ_PTX, single, kj_gpu_tile_qubits(single, 48 << 10, 1024)};
}

/* The stages' own kernels come first, and then those that every program shares. */
static kj_status list_kernels(const kj_llvm *llvm, void *context, kj_error **error)
{
    static const char *const shared[KJ_GPU_KINDS] = {
        [KJ_GPU_INTERPRET] = "interpret",    [KJ_GPU_WIDE] = "wide_matrix",
        [KJ_GPU_START] = "start_states",     [KJ_GPU_PICK] = "pick_amplitudes",
        [KJ_GPU_WEIGH] = "weigh_state",      [KJ_GPU_ADD] = "add_sums",
        [KJ_GPU_DESCEND] = "descend_sums",   [KJ_GPU_DRAW] = "draw_shots",
        [KJ_GPU_COLLAPSE] = "collapse_state"};
    typedef char name[sizeof "stage_4294967295"];
    gpu_listing *l = context;
    uint32_t count = (uint32_t)l->plan.stages.ends.count;
    kj_gpu_source *sources = kj_allocate(count + KJ_GPU_KINDS, sizeof *sources + sizeof(name));
    if (!sources)
        return kj_out_of_memory(error);
    name *names = (name *)(sources + count + KJ_GPU_KINDS);
    for (uint32_t i = 0; i < count; i++) {
        snprintf(names[i], sizeof(name), "stage_%u", i);
        sources[i] = (kj_gpu_source){names[i], KJ_GPU_STAGE, kj_gpu_distinct_stage(&l->plan, i)};
    }
    for (kj_gpu_kind kind = KJ_GPU_INTERPRET; kind < KJ_GPU_KINDS; kind++)
        sources[count++] = (kj_gpu_source){shared[kind], kind, NULL};
    l->request.kernels = sources;
    l->request.kernel_count = count;
    kj_status status = llvm->generate_gpu(&l->request, l->text, error);
    kj_free(sources);
    return status;
}

kj_status kj_gpu_list(const kj_fragment *fragment, const kj_gpu_target *target, const kj_emission *emission,
                      kj_text *text, kj_error **error)
{
    const char *kind = emission->kind;
    bool ptx = strcmp(kind, "ptx") == 0, ir = strcmp(kind, "llvm") == 0, plan = strcmp(kind, "plan") == 0;
    if (!ptx && !ir && !plan && strcmp(kind, "asm") != 0)
        return kj_fail(error, KJ_INVALID, "a GPU backend cannot emit '%s'", kind);
    if (*emission->target && strcmp(emission->target, "nvptx64-nvidia-cuda") != 0)
        return kj_fail(error, KJ_INVALID, "the target of GPU code must be nvptx64-nvidia-cuda, not '%s'",
                       emission->target);
    bool nvidia = !target || ptx || *emission->target || *emission->cpu;
    gpu_listing l = {.request = {nvidia ? kj_nvidia_target(fragment->settings.single) : *target,
                                 *emission->cpu ? emission->cpu : "sm_75",
                                 .kind = ir ? KJ_CODE_IR : KJ_CODE_ASSEMBLY},
                     .text = text};
    kj_status status =
        kj_gpu_lower(fragment, l.request.target.tile_qubits, &l.plan) ? KJ_OK : kj_out_of_memory(error);
    if (status == KJ_OK && plan)
        kj_plan_print(&l.plan.plan, text);
    else if (status == KJ_OK)
        status = kj_with_llvm(list_kernels, &l, error);
    kj_gpu_plan_release(&l.plan);
    return status;
}
