/* The door to LLVM. It is loaded on first use, and runs on a thread of our own, one task at a time: the
 * caller may have too little stack for it. That thread has ended by the time the call returns. */
#ifndef KJ_BACKENDS_JIT_LLVM_LOADER_H
#define KJ_BACKENDS_JIT_LLVM_LOADER_H

#include "backends/llvm/module.h"
#include "backends/native.h"

typedef kj_status (*kj_llvm_task)(void *context, kj_error **error);

/* Each backend is a module with its own copy of these. Its entry point sets the first. LLVM may be called
 * only within a task of kj_with_llvm. */
extern const kj_host *kj_jit_host;
extern _Atomic(const kj_llvm *) kj_loaded_llvm;

/* Fails with KJ_TOO_LARGE for a shortage that may pass. */
kj_status kj_with_llvm(kj_llvm_task task, void *context, kj_error **error);
/* A task for that, which takes a kj_code_request. */
kj_status kj_generate_code(void *request, kj_error **error);
/* Such a thread for another's compiler. The task does not use LLVM and holds no lock, so it may fork. */
kj_status kj_on_large_stack(kj_llvm_task task, void *context, kj_error **error);
/* A hash that tells builds of LLVM and the emitter apart. It is read from the file, which is not loaded. */
kj_status kj_llvm_build(uint64_t *build, kj_error **error);
/* Tells the user that code which should have been compiled is being interpreted. */
void kj_report_fallback(const kj_error *reason);

#endif
