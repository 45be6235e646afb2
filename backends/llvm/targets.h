/* Target machines, and turning a module into code for one. */
#ifndef KJ_BACKENDS_LLVM_TARGETS_H
#define KJ_BACKENDS_LLVM_TARGETS_H

#include <llvm-c/TargetMachine.h>

#include "backends/llvm/module.h"

void kj_llvm_start(void);
/* The machine lasts until the next call with another target. Empty names mean this machine's. */
kj_status kj_llvm_machine(const char *target, const char *cpu, LLVMTargetMachineRef *machine,
                          kj_error **error);
/* A new one, or NULL if this build lacks the target. */
LLVMTargetMachineRef kj_llvm_create_machine(const char *triple, const char *cpu, const char *features);
kj_status kj_llvm_vector_bits(const char *target, const char *cpu, uint32_t *bits, kj_error **error);

/* Each module has a context of its own, since a context only grows. kj_llvm_finish disposes of both. */
LLVMModuleRef kj_llvm_new_module(LLVMTargetMachineRef machine);
kj_status kj_llvm_finish(LLVMModuleRef module, LLVMTargetMachineRef machine, kj_code_kind kind, kj_text *code,
                         kj_error **error);

#endif
