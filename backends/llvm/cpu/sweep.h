/* Emits a sweep as a function for the processor: a kj_kernel. */
#ifndef KJ_BACKENDS_LLVM_CPU_SWEEP_H
#define KJ_BACKENDS_LLVM_CPU_SWEEP_H

#include "backends/llvm/actions.h"
#include "backends/llvm/module.h"

void kj_emit_sweep(kj_emitter *e, const kj_kernel_source *source);

#endif
