#include "backends/llvm/targets.h"

#include <llvm-c/Core.h>
#include <string.h>

#include "backends/freezer.h"

typedef struct processor {
    const char *name;
    uint32_t vector_bits;
} processor;

/* LLVM ends the process on a name that it does not know, and its C API cannot list them. All of these are in
 * every version that we accept. The first of each list is the default. */
static const processor x86_processors[] = {{"x86-64", 128},
                                           {"x86-64-v2", 128},
                                           {"x86-64-v3", 256},
                                           {"x86-64-v4", 512},
                                           {"nehalem", 128},
                                           {"westmere", 128},
                                           {"sandybridge", 128},
                                           {"ivybridge", 128},
                                           {"haswell", 256},
                                           {"broadwell", 256},
                                           {"skylake", 256},
                                           {"alderlake", 256},
                                           {"raptorlake", 256},
                                           {"meteorlake", 256},
                                           {"sierraforest", 256},
                                           {"skylake-avx512", 512},
                                           {"cascadelake", 512},
                                           {"icelake-client", 512},
                                           {"icelake-server", 512},
                                           {"tigerlake", 512},
                                           {"sapphirerapids", 512},
                                           {"emeraldrapids", 512},
                                           {"graniterapids", 512},
                                           {"znver1", 256},
                                           {"znver2", 256},
                                           {"znver3", 256},
                                           {"znver4", 512},
                                           {"znver5", 512},
                                           {NULL, 0}};
static const processor arm_processors[] = {
    {"generic", 128},     {"cortex-a53", 128},  {"cortex-a55", 128},  {"cortex-a72", 128},
    {"cortex-a76", 128},  {"cortex-a78", 128},  {"neoverse-n1", 128}, {"neoverse-n2", 128},
    {"neoverse-v1", 128}, {"neoverse-v2", 128}, {"a64fx", 128},       {"ampere1", 128},
    {"apple-m1", 128},    {"apple-m2", 128},    {"apple-m3", 128},    {NULL, 0}};

#define REGISTER(Name) \
    LLVMInitialize##Name##TargetInfo(); \
    LLVMInitialize##Name##Target(); \
    LLVMInitialize##Name##TargetMC(); \
    LLVMInitialize##Name##AsmPrinter()

void kj_llvm_start(void)
{
    static bool started;
    if (started)
        return;
    started = true;
    REGISTER(X86);
    REGISTER(AArch64);
    REGISTER(NVPTX);
#if defined(KJ_HAVE_SPIRV)
    REGISTER(SPIRV);
#endif
}

/* Only the architecture is taken from the target: kernels need no system, and LLVM fails hard on odd ones. */
static kj_status find_processor(const char *target, const char *cpu, const char **triple,
                                const processor **found, kj_error **error)
{
    target = *target ? target : KJ_ARCHITECTURE;
    size_t length = strcspn(target, "-");
    bool x86 = length == strlen("x86_64") && strncmp(target, "x86_64", length) == 0;
    bool arm = length == strlen("aarch64") && strncmp(target, "aarch64", length) == 0;
    if ((!x86 && !arm) || (target[length] && !strstr(target, "-linux")))
        return kj_fail(error, KJ_INVALID,
                       "the target must be x86_64-linux-gnu or aarch64-linux-gnu, not '%s'", target);
    *triple = x86 ? "x86_64-unknown-linux-gnu" : "aarch64-unknown-linux-gnu";
    const processor *known = x86 ? x86_processors : arm_processors;
    for (*found = known; (*found)->name; ++*found)
        if (!*cpu || strcmp((*found)->name, cpu) == 0)
            return KJ_OK;
    kj_text names = {0};
    for (const processor *p = known; p->name; p++)
        kj_text_format(&names, "%s%s", p == known ? "" : ", ", p->name);
    kj_error_set(error, KJ_INVALID, "there is no processor called '%s' for this target. There are: %s", cpu,
                 kj_text_data(&names));
    kj_text_release(&names);
    return KJ_INVALID;
}

kj_status kj_llvm_vector_bits(const char *target, const char *cpu, uint32_t *bits, kj_error **error)
{
    const char *triple;
    const processor *found;
    KJ_TRY(find_processor(target, cpu, &triple, &found, error));
    *bits = found->vector_bits;
    return KJ_OK;
}

/* NULL if this build lacks the target. */
static LLVMTargetMachineRef create_machine(const char *triple, const char *cpu, const char *features)
{
    kj_llvm_start();
    LLVMTargetRef target;
    char *message = NULL;
    bool missing = LLVMGetTargetFromTriple(triple, &target, &message);
    LLVMDisposeMessage(message);
    /* Loop strength reduction turns `x & 7` into an integer of 3 bits, which LLVM 22's SPIR-V target widens
     * to 8 with no mask. The OpenCL runtime optimises the code anyway. */
    LLVMCodeGenOptLevel level =
        strncmp(triple, "spirv", strlen("spirv")) == 0 ? LLVMCodeGenLevelNone : LLVMCodeGenLevelLess;
    return missing ? NULL
                   : LLVMCreateTargetMachine(target, triple, cpu, features, level, LLVMRelocPIC,
                                             LLVMCodeModelSmall);
}

/* LLVM would warn of a name that it does not know, and then write PTX that is not valid. */
static kj_status check_gpu(const char *cpu, kj_error **error)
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

/* As create_machine, but it lasts only until the next call. */
static LLVMTargetMachineRef foreign_machine(const char *triple, const char *cpu, const char *features)
{
    static LLVMTargetMachineRef foreign;
    if (foreign)
        LLVMDisposeTargetMachine(foreign);
    return foreign = create_machine(triple, cpu, features);
}

kj_status kj_llvm_gpu_machine(kj_gpu_language language, const char *cpu, LLVMTargetMachineRef *machine,
                              kj_error **error)
{
    bool ptx = language == KJ_PTX;
    const char *triple = ptx ? "nvptx64-nvidia-cuda" : "spirv64v1.0-unknown-unknown";
    if (ptx)
        KJ_TRY(check_gpu(cpu, error));
    /* Shuffles that name their threads came with PTX 6.0. LLVM raises that to what the GPU needs. */
    *machine = foreign_machine(triple, ptx ? cpu : "", ptx && strcmp(cpu, "sm_60") == 0 ? "+ptx60" : "");
    return *machine ? KJ_OK
                    : kj_fail(error, KJ_UNSUPPORTED, "this build's LLVM cannot make code for %s", triple);
}

kj_status kj_llvm_machine(const char *target, const char *cpu, LLVMTargetMachineRef *machine,
                          kj_error **error)
{
    static LLVMTargetMachineRef native;
    const char *triple;
    const processor *found;
    KJ_TRY(find_processor(target, cpu, &triple, &found, error));
    bool foreign = *target || *cpu;
    if (!foreign && !native) {
        /* The name alone may imply features that a virtual machine has hidden. */
        char *name = LLVMGetHostCPUName(), *features = LLVMGetHostCPUFeatures();
        native = create_machine(triple, strcmp(name, "generic") ? name : found->name, features);
        LLVMDisposeMessage(name);
        LLVMDisposeMessage(features);
    }
    *machine = foreign ? foreign_machine(triple, found->name, "") : native;
    return *machine ? KJ_OK : kj_fail(error, KJ_UNSUPPORTED, "LLVM cannot make code for %s", triple);
}
