#include "backends/llvm/gpu/generate.h"

#include "support/bits.h"

void kj_emit_gpu_kernel(const kj_emitter *e, kj_gpu_target target, const kj_kernel_source *source)
{
    kj_gpu g = {.e = *e, .target = target};
    if (source->kind == KJ_GPU_STAGE) {
        kj_gpu_begin(&g, source->name, kj_gpu_own_thread_bits(source->stage));
        kj_emit_stage(&g, source->stage);
    } else if (source->kind == KJ_GPU_INTERPRET) {
        kj_gpu_begin(&g, source->name, KJ_MAX(g.target.tile_qubits - KJ_MAX_REGISTER_BITS, KJ_WARP_BITS));
        kj_emit_interpreter(&g);
    } else {
        kj_gpu_begin(&g, source->name, KJ_PLAIN_THREAD_BITS);
        kj_emit_plain(&g, source->kind);
    }
    LLVMBuildRetVoid(g.e.builder);
}
