#include "backends/llvm/gpu/generate.h"

#include <string.h>

#include "backends/llvm/targets.h"
#include "support/bits.h"

/* LLVM would warn of a name that it does not know, and then write PTX that is not valid. */
static kj_status check_processor(const char *cpu, kj_error **error)
{
    static const char *const known[] = {"sm_60", "sm_70", "sm_75", "sm_80", "sm_86", "sm_89", "sm_90"};
    for (size_t i = 0; i < KJ_LENGTH(known); i++)
        if (strcmp(cpu, known[i]) == 0)
            return KJ_OK;
    return kj_fail(error, KJ_INVALID,
                   "there is no GPU called '%s'. There are: sm_60, sm_70, sm_75, sm_80, sm_86, sm_89, sm_90. "
                   "Code for one also runs on any later GPU",
                   cpu);
}

static void emit_kernel(kj_gpu *g, const kj_gpu_source *source)
{
    if (source->kind == KJ_GPU_STAGE) {
        kj_gpu_begin(g, source->name, source->stage->thread_bits);
        kj_emit_stage(g, source->stage);
    } else if (source->kind == KJ_GPU_INTERPRET) {
        kj_gpu_begin(g, source->name, KJ_MAX(g->target.tile_qubits - KJ_MAX_REGISTER_BITS, KJ_WARP_BITS));
        kj_emit_interpreter(g);
    } else {
        kj_gpu_begin(g, source->name, KJ_PLAIN_THREAD_BITS);
        kj_emit_plain(g, source->kind);
    }
    LLVMBuildRetVoid(g->e.builder);
}

kj_status kj_llvm_generate_gpu(const kj_gpu_request *request, kj_text *code, kj_error **error)
{
    bool ptx = request->target.language == KJ_PTX;
    const char *cpu = !ptx ? "" : *request->cpu ? request->cpu : "sm_60";
    /* Shuffles that name their threads came with PTX 6.0. LLVM raises that to what the GPU needs. */
    const char *features = ptx && strcmp(cpu, "sm_60") == 0 ? "+ptx60" : "";
    const char *triple = ptx ? "nvptx64-nvidia-cuda" : "spirv64v1.0-unknown-unknown";
    if (ptx)
        KJ_TRY(check_processor(cpu, error));
    kj_llvm_start();
    LLVMTargetMachineRef machine = kj_llvm_create_machine(triple, cpu, features);
    if (!machine)
        return kj_fail(error, KJ_UNSUPPORTED, "this build's LLVM cannot make code for %s", triple);
    LLVMModuleRef module = kj_llvm_new_module(machine);
    LLVMBuilderRef builder = LLVMCreateBuilderInContext(LLVMGetModuleContext(module));
    kj_gpu g = {.target = request->target};
    kj_emitter_start(&g.e, module, builder, (kj_layout){.single = request->target.single});
    for (size_t i = 0; i < request->kernel_count; i++)
        emit_kernel(&g, &request->kernels[i]);
    LLVMDisposeBuilder(builder);
    kj_status status = kj_llvm_finish(module, machine, request->kind, code, error);
    LLVMDisposeTargetMachine(machine);
    return status;
}
