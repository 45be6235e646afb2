/* Generating kernels, and loading them with ORC. */
#include <llvm-c/Analysis.h>
#include <llvm-c/LLJIT.h>
#include <string.h>

#include "backends/llvm/cpu/sweep.h"
#include "backends/llvm/gpu/generate.h"
#include "backends/llvm/gpu/labels.h"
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

/* Without a handler, LLVM prints an error and ends the process. */
static void record_diagnostic(LLVMDiagnosticInfoRef diagnostic, void *text)
{
    if (LLVMGetDiagInfoSeverity(diagnostic) == LLVMDSError) {
        char *description = LLVMGetDiagInfoDescription(diagnostic);
        kj_text_format(text, "%s", description);
        LLVMDisposeMessage(description);
    }
}

static LLVMModuleRef emit_module(const kj_code_request *request, LLVMContextRef context,
                                 LLVMTargetMachineRef machine)
{
    LLVMModuleRef module = LLVMModuleCreateWithNameInContext("ketjit", context);
    char *triple = LLVMGetTargetMachineTriple(machine);
    LLVMTargetDataRef layout = LLVMCreateTargetDataLayout(machine);
    LLVMSetTarget(module, triple);
    LLVMSetModuleDataLayout(module, layout);
    LLVMDisposeTargetData(layout);
    LLVMDisposeMessage(triple);

    kj_emitter emitter;
    kj_emitter_start(&emitter, module, LLVMCreateBuilderInContext(context), request->layout);
    for (size_t i = 0; i < request->kernel_count; i++) {
        if (request->gpu)
            kj_emit_gpu_kernel(&emitter, *request->gpu, &request->kernels[i]);
        else
            kj_emit_sweep(&emitter, &request->kernels[i]);
    }
    LLVMDisposeBuilder(emitter.builder);
    return module;
}

/* False if it is SPIR-V that cannot be repaired. */
static bool take_code(const kj_code_request *request, LLVMMemoryBufferRef buffer)
{
    if (request->gpu && request->gpu->language == KJ_SPIRV && request->kind == KJ_CODE_OBJECT)
        return kj_renumber_labels(LLVMGetBufferStart(buffer), LLVMGetBufferSize(buffer), request->code);
    kj_text_append(request->code, LLVMGetBufferStart(buffer), LLVMGetBufferSize(buffer));
    return true;
}

/* The emitter writes finished vector code, so no pass runs but the code generator. */
static kj_status try_generating(const kj_code_request *request, unsigned tries, kj_error **error)
{
    LLVMTargetMachineRef machine;
    KJ_TRY(request->gpu ? kj_llvm_gpu_machine(request->gpu->language, request->cpu, &machine, error)
                        : kj_llvm_machine(request->target, request->cpu, &machine, error));
    /* Each module has a context of its own, since a context only grows. */
    LLVMContextRef context = LLVMContextCreate();
    kj_text diagnostics = {0};
    LLVMContextSetDiagnosticHandler(context, record_diagnostic, &diagnostics);
    LLVMModuleRef module = emit_module(request, context, machine);

    char *message = NULL;
    bool failed = LLVMVerifyModule(module, LLVMReturnStatusAction, &message);
    LLVMMemoryBufferRef buffer = NULL;
    if (!failed) {
        LLVMDisposeMessage(message);
        message = request->kind == KJ_CODE_IR ? LLVMPrintModuleToString(module) : NULL;
        LLVMCodeGenFileType type = request->kind == KJ_CODE_OBJECT ? LLVMObjectFile : LLVMAssemblyFile;
        if (message)
            kj_text_format(request->code, "%s", message);
        else
            failed = LLVMTargetMachineEmitToMemoryBuffer(machine, module, type, &message, &buffer);
    }
    bool is_sound = !buffer || take_code(request, buffer);
    if (buffer)
        LLVMDisposeMemoryBuffer(buffer);

    kj_status status = KJ_OK;
    if (failed || diagnostics.bytes.count)
        status = kj_fail(error, KJ_FAILED, "LLVM could not compile a kernel: %s",
                         failed ? message : kj_text_data(&diagnostics));
    else if (request->code->failed)
        status = kj_out_of_memory(error);
    else if (!is_sound && tries > 1)
        /* While this module lives, the next one's function is unlikely to have the same address. */
        status = try_generating(request, tries - 1, error);
    else if (!is_sound)
        status = kj_fail(error, KJ_FAILED, "LLVM gave two blocks of a kernel the same SPIR-V id");
    LLVMDisposeMessage(message);
    LLVMDisposeModule(module);
    LLVMContextDispose(context);
    kj_text_release(&diagnostics);
    return status;
}

static kj_status generate(const kj_code_request *request, kj_error **error)
{
    enum { TRIES = 8 };
    return try_generating(request, TRIES, error);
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

const kj_llvm kj_llvm_module = {PACKAGE_VERSION, identify_processor, generate,
                                link_kernel,     unlink_kernel,      kj_llvm_vector_bits};
