/* Target machines. */
#ifndef KJ_BACKENDS_LLVM_TARGETS_H
#define KJ_BACKENDS_LLVM_TARGETS_H

#include <llvm-c/TargetMachine.h>

#include "backends/llvm/module.h"

void kj_llvm_start(void);
/* A machine lasts until the next call of either of these. Empty names mean this machine's. */
kj_status kj_llvm_machine(const char *target, const char *cpu, LLVMTargetMachineRef *machine,
                          kj_error **error);
kj_status kj_llvm_gpu_machine(kj_gpu_language language, const char *cpu, LLVMTargetMachineRef *machine,
                              kj_error **error);
kj_status kj_llvm_vector_bits(const char *target, const char *cpu, uint32_t *bits, kj_error **error);

#endif
