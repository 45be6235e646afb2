/* Generating kernels, and loading them with ORC. */
#include <llvm-c/LLJIT.h>
#include <string.h>

#include "backends/llvm/cpu/sweep.h"
#include "backends/llvm/gpu/generate.h"
#include "backends/llvm/targets.h"
#include "support/hash.h"

static LLVMOrcLLJITRef jit;

static uint64_t identify_processor(void)
{
    static uint64_t known;
    if (!known) {
        char *name = LLVMGetHostCPUName(), *features = LLVMGetHostCPUFeatures();
        known = kj_hash(name, strlen(name)).low ^ kj_hash(features, strlen(features)).high;
        LLVMDisposeMessage(name);
        LLVMDisposeMessage(features);
    }
    return known;
}

/* The emitter writes finished vector code, so no pass runs but the code generator. */
static kj_status generate(const kj_code_request *request, kj_text *code, kj_error **error)
{
    LLVMTargetMachineRef machine;
    KJ_TRY(kj_llvm_machine(request->target, request->cpu, &machine, error));
    LLVMModuleRef module = kj_llvm_new_module(machine);
    LLVMBuilderRef builder = LLVMCreateBuilderInContext(LLVMGetModuleContext(module));
    kj_emitter emitter;
    kj_emitter_start(&emitter, module, builder, request->layout);
    for (size_t i = 0; i < request->kernel_count; i++)
        kj_emit_sweep(&emitter, &request->kernels[i]);
    LLVMDisposeBuilder(builder);
    return kj_llvm_finish(module, machine, request->kind, code, error);
}

static kj_status report(LLVMErrorRef failure, kj_error **error)
{
    if (!failure)
        return KJ_OK;
    char *message = LLVMGetErrorMessage(failure);
    kj_error_set(error, KJ_FAILED, "LLVM could not load a kernel: %s", message);
    LLVMDisposeErrorMessage(message);
    return KJ_FAILED;
}

/* The lookup that led to it fails too; by default this would be printed. */
static void ignore_failure(void *context, LLVMErrorRef failure)
{
    (void)context;
    LLVMConsumeError(failure);
}

static void unlink_kernel(void *handle)
{
    report(LLVMOrcResourceTrackerRemove(handle), NULL);
    LLVMOrcReleaseResourceTracker(handle);
    LLVMOrcSymbolStringPoolClearDeadEntries(
        LLVMOrcExecutionSessionGetSymbolStringPool(LLVMOrcLLJITGetExecutionSession(jit)));
}

static kj_status link_kernel(const kj_text *object, const char *name, kj_kernel *kernel, void **handle,
                             kj_error **error)
{
    if (!jit) {
        kj_llvm_start();
        KJ_TRY(report(LLVMOrcCreateLLJIT(&jit, NULL), error));
        LLVMOrcExecutionSessionSetErrorReporter(LLVMOrcLLJITGetExecutionSession(jit), ignore_failure, NULL);
    }
    LLVMOrcResourceTrackerRef tracker =
        LLVMOrcJITDylibCreateResourceTracker(LLVMOrcLLJITGetMainJITDylib(jit));
    LLVMMemoryBufferRef buffer =
        LLVMCreateMemoryBufferWithMemoryRangeCopy(object->bytes.items, object->bytes.count, name);
    LLVMOrcExecutorAddress address = 0;
    LLVMErrorRef failure = LLVMOrcLLJITAddObjectFileWithRT(jit, tracker, buffer);
    failure = failure ? failure : LLVMOrcLLJITLookup(jit, &address, name);
    if (failure) {
        unlink_kernel(tracker);
        return report(failure, error);
    }
    memcpy((void *)kernel, &address, sizeof *kernel);
    *handle = tracker;
    return KJ_OK;
}

const kj_llvm kj_llvm_module = {PACKAGE_VERSION,     identify_processor, generate,
                                link_kernel,         unlink_kernel,      kj_llvm_vector_bits,
                                kj_llvm_generate_gpu};
