#include "backends/gpu/listing.h"

#include <stdio.h>
#include <string.h>

#include "backends/gpu/lower.h"
#include "backends/jit/llvm_loader.h"
#include "passes/schedule/schedule.h"
#include "support/bits.h"

/* Any GPU gives a block 48 KiB. More is taken only if a second block could have as much. */
kj_gpu_target kj_nvidia_target(bool single, uint32_t shared_bytes)
{
    return (kj_gpu_target){KJ_PTX, single,
                           kj_gpu_tile_qubits(single, KJ_MAX(shared_bytes / 2, 48 << 10), 1024)};
}

/* For a GPU that is only named. The others have at most 99 KiB. */
static uint32_t least_shared_bytes(const char *processor)
{
    return strcmp(processor, "sm_80") == 0 || strcmp(processor, "sm_90") == 0 ? 163 << 10 : 0;
}

/* The stages' own kernels come first, and then those that every program shares. */
static kj_status list_kernels(const kj_gpu_plan *plan, kj_code_request request, kj_error **error)
{
    static const char *const shared[KJ_GPU_KINDS] = {
        [KJ_GPU_INTERPRET] = "interpret",     [KJ_GPU_WIDE] = "wide_matrix",
        [KJ_GPU_START] = "start_states",      [KJ_GPU_PICK] = "pick_amplitudes",
        [KJ_GPU_WEIGH] = "weigh_state",       [KJ_GPU_ADD] = "add_sums",
        [KJ_GPU_DESCEND] = "descend_sums",    [KJ_GPU_DRAW] = "draw_shots",
        [KJ_GPU_COLLAPSE] = "collapse_state", [KJ_GPU_TABLE] = "wide_table",
        [KJ_GPU_MOVE] = "move_states",        [KJ_GPU_TAPE] = "run_tape",
        [KJ_GPU_COLLECT] = "collect_shares",  [KJ_GPU_PLACE] = "place_amplitudes"};
    size_t stages = plan->stages.ends.count;
    kj_gpu_kind end = request.gpu->language == KJ_PTX ? KJ_GPU_KINDS : KJ_GPU_TAPE;
    request.kernel_count = stages + end - KJ_GPU_INTERPRET;
    kj_kernel_source *sources = kj_allocate(request.kernel_count, sizeof *sources), *source = sources;
    if (!sources)
        return kj_out_of_memory(error);
    for (uint32_t i = 0; i < stages; i++, source++) {
        *source = (kj_kernel_source){.kind = KJ_GPU_STAGE, .stage = kj_gpu_distinct_stage(plan, i)};
        snprintf(source->name, sizeof source->name, "stage_%u", i);
    }
    for (kj_gpu_kind kind = KJ_GPU_INTERPRET; kind < end; kind++, source++) {
        source->kind = kind;
        snprintf(source->name, sizeof source->name, "%s", shared[kind]);
    }
    request.kernels = sources;
    kj_status status = kj_with_llvm(kj_generate_code, &request, error);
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
    bool nvidia = !target || (ptx && target->language != KJ_PTX) || *emission->target || *emission->cpu;
    kj_gpu_target gpu =
        nvidia ? kj_nvidia_target(fragment->settings.single, least_shared_bytes(emission->cpu)) : *target;
    kj_code_request request = {.cpu = *emission->cpu ? emission->cpu : "sm_75",
                               .layout.single = gpu.single,
                               .kind = ir ? KJ_CODE_IR : KJ_CODE_ASSEMBLY,
                               .code = text,
                               .gpu = &gpu};
    kj_gpu_plan lowered = {0};
    kj_status status =
        kj_gpu_lower(fragment, gpu.tile_qubits, true, &lowered) ? KJ_OK : kj_out_of_memory(error);
    if (status == KJ_OK && plan)
        kj_plan_print(&lowered.plan, text);
    else if (status == KJ_OK)
        status = list_kernels(&lowered, request, error);
    kj_gpu_plan_release(&lowered);
    return status;
}
