/* The door to LLVM. It is loaded on first use, and runs on a thread of our own, one task at a time: the
 * caller may have too little stack for it. That thread has ended by the time the call returns. */
#ifndef KJ_BACKENDS_CPU_COMPILER_H
#define KJ_BACKENDS_CPU_COMPILER_H

#include "backends/llvm/module.h"
#include "backends/native.h"

typedef kj_status (*kj_llvm_task)(const kj_llvm *llvm, void *context, kj_error **error);

/* A backend calls this from its entry point. */
void kj_compiler_start(const kj_host *host);
kj_status kj_with_llvm(kj_llvm_task task, void *context, kj_error **error);
/* Such a thread for another's compiler. It holds no lock, so the function may fork. */
kj_status kj_on_large_stack(void *(*function)(void *), void *argument, kj_error **error);
bool kj_llvm_is_loaded(void);
/* Within a task: what machine code depends on besides its shape. That includes the very build of the emitter.
 */
const kj_text *kj_llvm_identity(void);

#endif
