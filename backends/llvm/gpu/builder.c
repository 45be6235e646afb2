#include "backends/llvm/gpu/builder.h"

#include <llvm/Config/llvm-config.h>
#include <stdio.h>
#include <string.h>

#include "support/bits.h"

enum { GLOBAL_SPACE = 1, SHARED_SPACE = 3, MAX_CALL_ARGUMENTS = 4 };
enum { LOCAL_FENCE = 1, GLOBAL_FENCE = 2 }; /* OpenCL's */

/* Calls an intrinsic, or one of OpenCL's functions by its mangled name. */
static LLVMValueRef call(const kj_gpu *g, const char *name, LLVMTypeRef result, LLVMValueRef *arguments,
                         unsigned count)
{
    LLVMTypeRef types[MAX_CALL_ARGUMENTS];
    for (unsigned i = 0; i < count; i++)
        types[i] = LLVMTypeOf(arguments[i]);
    LLVMTypeRef type = LLVMFunctionType(result, types, count, false);
    LLVMValueRef function = LLVMGetNamedFunction(g->e.module, name);
    unsigned convention = g->target.language == KJ_SPIRV ? LLVMSPIRFUNCCallConv : LLVMCCallConv;
    if (!function) {
        function = LLVMAddFunction(g->e.module, name, type);
        LLVMSetFunctionCallConv(function, convention);
        if (g->target.language == KJ_SPIRV)
            kj_emit_attribute(&g->e, function, "convergent", NULL);
    }
    LLVMValueRef value = LLVMBuildCall2(g->e.builder, type, function, arguments, count, "");
    LLVMSetInstructionCallConv(value, convention);
    return value;
}

static LLVMValueRef word(const kj_gpu *g, uint32_t value)
{
    return LLVMConstInt(g->e.word, value, false);
}

static LLVMValueRef read_place(const kj_gpu *g, const char *ptx, const char *opencl)
{
    if (g->target.language == KJ_SPIRV)
        return call(g, opencl, g->e.wide, (LLVMValueRef[]){word(g, 0)}, 1);
    return kj_gpu_cast(g, call(g, ptx, g->e.word, NULL, 0), g->e.wide);
}

/* LLVM 21 turned these from annotations into attributes. */
static void set_bound(const kj_gpu *g, const char *annotation, const char *attribute, uint32_t value)
{
#if LLVM_VERSION_MAJOR >= 21
    (void)annotation;
    char text[16];
    snprintf(text, sizeof text, "%u", value);
    kj_emit_attribute(&g->e, g->function, attribute, text);
#else
    (void)attribute;
    LLVMMetadataRef fields[] = {LLVMValueAsMetadata(g->function),
                                LLVMMDStringInContext2(g->e.context, annotation, strlen(annotation)),
                                LLVMValueAsMetadata(word(g, value))};
    LLVMAddNamedMetadataOperand(
        g->e.module, "nvvm.annotations",
        LLVMMetadataAsValue(g->e.context, LLVMMDNodeInContext2(g->e.context, fields, KJ_LENGTH(fields))));
#endif
}

void kj_gpu_share_registers(const kj_gpu *g, uint32_t blocks)
{
    if (g->target.language == KJ_PTX)
        set_bound(g, "minctasm", "nvvm.minctasm", blocks);
}

void kj_gpu_begin(kj_gpu *g, const char *name, uint32_t thread_bits)
{
    kj_emitter *e = &g->e;
    LLVMTypeRef types[2 * KJ_GPU_POINTERS + KJ_GPU_NUMBERS];
    for (unsigned i = 0; i < KJ_LENGTH(types); i++)
        types[i] = i < KJ_GPU_POINTERS ? LLVMPointerTypeInContext(e->context, GLOBAL_SPACE) : e->wide;
    g->function = LLVMAddFunction(
        e->module, name, LLVMFunctionType(LLVMVoidTypeInContext(e->context), types, KJ_LENGTH(types), false));
    g->thread_bits = thread_bits;
    g->amplitude_bytes = 2 * kj_real_bytes(e->layout);
    g->sum = kj_gpu_has_paired_sums(g->target) ? e->wide : LLVMDoubleTypeInContext(e->context);
    g->exchange = NULL;
    LLVMSetFunctionCallConv(g->function,
                            g->target.language == KJ_PTX ? LLVMPTXKernelCallConv : LLVMSPIRKERNELCallConv);
    /* Without this, the assembler may use more registers than a block of that size can have. */
    if (g->target.language == KJ_PTX)
        set_bound(g, "maxntidx", "nvvm.maxntid", 1U << thread_bits);
    LLVMPositionBuilderAtEnd(e->builder, LLVMAppendBasicBlockInContext(e->context, g->function, ""));
    for (unsigned i = 0; i < KJ_GPU_POINTERS; i++)
        g->pointers[i] =
            kj_emit_offset(e, LLVMGetParam(g->function, i), LLVMGetParam(g->function, KJ_GPU_POINTERS + i));
    for (unsigned i = 0; i < KJ_GPU_NUMBERS; i++)
        g->numbers[i] = LLVMGetParam(g->function, 2 * KJ_GPU_POINTERS + i);
    g->thread = read_place(g, "llvm.nvvm.read.ptx.sreg.tid.x", "_Z12get_local_idj");
    g->threads = read_place(g, "llvm.nvvm.read.ptx.sreg.ntid.x", "_Z14get_local_sizej");
    g->block = read_place(g, "llvm.nvvm.read.ptx.sreg.ctaid.x", "_Z12get_group_idj");
}

LLVMValueRef kj_gpu_shared(const kj_gpu *g, uint32_t bytes)
{
    char name[96];
    size_t length;
    unsigned count = 0;
    for (LLVMValueRef other = LLVMGetFirstGlobal(g->e.module); other; other = LLVMGetNextGlobal(other))
        count++;
    /* PoCL gives each work-group its own copy only of an array that is named after its kernel. */
    if (g->target.language == KJ_SPIRV)
        snprintf(name, sizeof name, "%s.shared_%u", LLVMGetValueName2(g->function, &length), count);
    else
        snprintf(name, sizeof name, "shared_%u", count);
    LLVMTypeRef type = LLVMArrayType2(g->e.byte, bytes);
    LLVMValueRef array = LLVMAddGlobalInAddressSpace(g->e.module, type, name, SHARED_SPACE);
    LLVMSetInitializer(array, LLVMGetUndef(type));
    LLVMSetLinkage(array, LLVMInternalLinkage);
    LLVMSetAlignment(array, 16);
    return array;
}

LLVMValueRef kj_gpu_tile_memory(const kj_gpu *g, uint32_t most_bytes)
{
    if (g->target.language == KJ_SPIRV)
        return kj_gpu_shared(g, most_bytes);
    LLVMValueRef array = LLVMGetNamedGlobal(g->e.module, "tile");
    if (!array) {
        array = LLVMAddGlobalInAddressSpace(g->e.module, LLVMArrayType2(g->e.byte, 0), "tile", SHARED_SPACE);
        LLVMSetAlignment(array, 16);
    }
    return array;
}

void kj_gpu_barrier(const kj_gpu *g)
{
    static const char modern[] = "llvm.nvvm.barrier.cta.sync.aligned.all";
    LLVMTypeRef none = LLVMVoidTypeInContext(g->e.context);
    if (g->target.language == KJ_SPIRV)
        call(g, "_Z7barrierj", none, (LLVMValueRef[]){word(g, LOCAL_FENCE | GLOBAL_FENCE)}, 1);
    else if (LLVMLookupIntrinsicID(modern, strlen(modern)))
        call(g, modern, none, (LLVMValueRef[]){word(g, 0)}, 1);
    else
        call(g, "llvm.nvvm.barrier0", none, NULL, 0);
}

static LLVMValueRef shuffle(const kj_gpu *g, LLVMValueRef value, uint32_t lanes)
{
    LLVMBuilderRef b = g->e.builder;
    LLVMValueRef bits = LLVMBuildBitCast(b, value, g->target.single ? g->e.word : g->e.wide, ""),
                 moved = NULL;
    for (uint32_t shift = 0; shift < 8 * kj_real_bytes(g->e.layout); shift += 32) {
        LLVMValueRef arguments[] = {word(g, UINT32_MAX),
                                    kj_gpu_cast(g, kj_gpu_op_by(g, LLVMLShr, bits, shift), g->e.word),
                                    word(g, lanes), word(g, (1 << KJ_WARP_BITS) - 1)};
        LLVMValueRef part = call(g, "llvm.nvvm.shfl.sync.bfly.i32", g->e.word, arguments, 4);
        part = kj_gpu_op_by(g, LLVMShl, kj_gpu_cast(g, part, LLVMTypeOf(bits)), shift);
        moved = moved ? kj_gpu_op(g, LLVMOr, moved, part) : part;
    }
    return LLVMBuildBitCast(b, moved, g->e.vector, "");
}

/* OpenCL promises no shuffles, so there the threads meet in shared memory. */
static LLVMValueRef exchange_sum(kj_gpu *g, LLVMValueRef value)
{
    uint32_t bytes = kj_real_bytes(g->e.layout);
    if (!g->exchange)
        g->exchange = kj_gpu_shared(g, bytes << g->thread_bits);
    LLVMValueRef own = kj_gpu_element(g, g->exchange, g->thread, bytes), sum = LLVMConstNull(g->e.vector);
    kj_emit_store(&g->e, value, own, 0, bytes);
    kj_gpu_barrier(g);
    LLVMValueRef follows = kj_gpu_has(g, g->thread, kj_low_bits(KJ_WARP_BITS));
    kj_gpu_flow loop = kj_gpu_loop(
        g, kj_gpu_select(g, follows, kj_gpu_number(g, 0), kj_gpu_number(g, kj_bit(KJ_WARP_BITS))), &sum, 1);
    sum = kj_gpu_op(g, LLVMFAdd, sum,
                    kj_emit_load(&g->e, g->e.vector, kj_gpu_element(g, own, loop.index, bytes), 0, bytes));
    kj_gpu_end_loop(g, &loop);
    kj_gpu_barrier(g);
    return sum;
}

LLVMValueRef kj_gpu_warp_sum(kj_gpu *g, LLVMValueRef value)
{
    if (g->target.language == KJ_SPIRV)
        return exchange_sum(g, value);
    for (uint32_t bit = 0; bit < KJ_WARP_BITS; bit++)
        value = kj_gpu_op(g, LLVMFAdd, value, shuffle(g, value, 1U << bit));
    return value;
}

LLVMValueRef kj_gpu_number(const kj_gpu *g, uint64_t value)
{
    return LLVMConstInt(g->e.wide, value, false);
}

LLVMValueRef kj_gpu_op(const kj_gpu *g, LLVMOpcode op, LLVMValueRef a, LLVMValueRef b)
{
    return LLVMBuildBinOp(g->e.builder, op, a, b, "");
}

LLVMValueRef kj_gpu_op_by(const kj_gpu *g, LLVMOpcode op, LLVMValueRef a, uint64_t b)
{
    if (!b && op != LLVMAnd && op != LLVMMul)
        return a;
    return kj_gpu_op(g, op, a, LLVMConstInt(LLVMTypeOf(a), b, false));
}

LLVMValueRef kj_gpu_is(const kj_gpu *g, LLVMIntPredicate predicate, LLVMValueRef a, LLVMValueRef b)
{
    return LLVMBuildICmp(g->e.builder, predicate, a, b, "");
}

LLVMValueRef kj_gpu_is_by(const kj_gpu *g, LLVMIntPredicate predicate, LLVMValueRef a, uint64_t b)
{
    return kj_gpu_is(g, predicate, a, LLVMConstInt(LLVMTypeOf(a), b, false));
}

LLVMValueRef kj_gpu_has(const kj_gpu *g, LLVMValueRef value, uint64_t mask)
{
    return kj_gpu_is_by(g, LLVMIntNE, kj_gpu_op_by(g, LLVMAnd, value, mask), 0);
}

LLVMValueRef kj_gpu_select(const kj_gpu *g, LLVMValueRef condition, LLVMValueRef a, LLVMValueRef b)
{
    return LLVMBuildSelect(g->e.builder, condition, a, b, "");
}

LLVMValueRef kj_gpu_power(const kj_gpu *g, LLVMValueRef bits)
{
    return kj_gpu_op(g, LLVMShl, LLVMConstInt(LLVMTypeOf(bits), 1, false), bits);
}

LLVMValueRef kj_gpu_cast(const kj_gpu *g, LLVMValueRef value, LLVMTypeRef type)
{
    return LLVMGetTypeKind(type) == LLVMIntegerTypeKind
               ? LLVMBuildIntCast2(g->e.builder, value, type, false, "")
               : LLVMBuildFPCast(g->e.builder, value, type, "");
}

LLVMValueRef kj_gpu_fused(const kj_gpu *g, LLVMValueRef a, LLVMValueRef b, LLVMValueRef c)
{
    return kj_emit_intrinsic(&g->e, "llvm.fma", LLVMTypeOf(a), (LLVMValueRef[]){a, b, c}, 3);
}

LLVMValueRef kj_gpu_field(const kj_gpu *g, LLVMValueRef record, size_t offset)
{
    return kj_gpu_cast(g, kj_emit_load(&g->e, g->e.word, record, offset, sizeof(uint32_t)), g->e.wide);
}

LLVMValueRef kj_gpu_element(const kj_gpu *g, LLVMValueRef array, LLVMValueRef index, uint64_t element_bytes)
{
    index = element_bytes == 1 ? index : kj_gpu_op_by(g, LLVMMul, index, element_bytes);
    return kj_emit_offset(&g->e, array, kj_gpu_cast(g, index, g->e.wide));
}

kj_registers kj_gpu_zeros(const kj_gpu *g)
{
    kj_registers zeros;
    for (size_t i = 0; i < KJ_MAX_CARRIED; i++)
        zeros.parts[i] = LLVMConstNull(g->e.vector);
    return zeros;
}

kj_complex kj_gpu_load(const kj_gpu *g, LLVMValueRef pointer)
{
    LLVMValueRef pair = kj_emit_load(&g->e, LLVMVectorType(g->e.vector, 2), pointer, 0, g->amplitude_bytes);
    LLVMValueRef real = LLVMBuildExtractElement(g->e.builder, pair, word(g, 0), "");
    return (kj_complex){real, LLVMBuildExtractElement(g->e.builder, pair, word(g, 1), "")};
}

void kj_gpu_store(const kj_gpu *g, kj_complex value, LLVMValueRef pointer)
{
    LLVMValueRef pair = LLVMConstNull(LLVMVectorType(g->e.vector, 2));
    if (value.real)
        pair = LLVMBuildInsertElement(g->e.builder, pair, value.real, word(g, 0), "");
    if (value.imaginary)
        pair = LLVMBuildInsertElement(g->e.builder, pair, value.imaginary, word(g, 1), "");
    kj_emit_store(&g->e, pair, pointer, 0, g->amplitude_bytes);
}

kj_complex kj_gpu_choose(const kj_gpu *g, LLVMValueRef condition, kj_complex a, kj_complex b)
{
    LLVMValueRef real = kj_gpu_select(g, condition, a.real, b.real);
    return (kj_complex){real, kj_gpu_select(g, condition, a.imaginary, b.imaginary)};
}

kj_complex kj_gpu_add_product(const kj_gpu *g, kj_complex sum, kj_complex a, kj_complex b)
{
    return kj_emit_multiple(&g->e, kj_emit_multiple(&g->e, sum, a.real, b, false, false), a.imaginary, b,
                            true, false);
}

LLVMValueRef kj_gpu_dot(const kj_gpu *g, kj_complex a, kj_complex b)
{
    LLVMValueRef real = kj_gpu_op(g, LLVMFMul, a.real, b.real);
    return kj_gpu_op(g, LLVMFAdd, real, kj_gpu_op(g, LLVMFMul, a.imaginary, b.imaginary));
}

kj_complex kj_gpu_turn(const kj_gpu *g, kj_complex value, LLVMValueRef turned)
{
    return kj_gpu_choose(g, turned,
                         (kj_complex){LLVMBuildFNeg(g->e.builder, value.imaginary, ""), value.real}, value);
}

void kj_gpu_add_steps(const kj_gpu *g, LLVMValueRef steps, LLVMValueRef count, LLVMValueRef point,
                      LLVMValueRef *sums, unsigned words)
{
    kj_gpu_flow loop = kj_gpu_loop(g, count, sums, words);
    LLVMValueRef step = kj_gpu_element(g, steps, loop.index, words * sizeof(uint64_t));
    LLVMValueRef set = kj_gpu_has(g, kj_gpu_op(g, LLVMLShr, point, loop.index), 1);
    for (unsigned i = 0; i < words; i++) {
        LLVMValueRef value = kj_emit_load(&g->e, g->e.wide, step, i * sizeof(uint64_t), sizeof(uint64_t));
        sums[i] = kj_gpu_op(g, LLVMXor, sums[i], kj_gpu_select(g, set, value, kj_gpu_number(g, 0)));
    }
    kj_gpu_end_loop(g, &loop);
}

static void enter(const kj_gpu *g, LLVMBasicBlockRef block)
{
    LLVMAppendExistingBasicBlock(g->function, block);
    LLVMPositionBuilderAtEnd(g->e.builder, block);
}

static LLVMValueRef start_phi(const kj_gpu *g, LLVMValueRef value, LLVMBasicBlockRef from)
{
    LLVMValueRef phi = LLVMBuildPhi(g->e.builder, LLVMTypeOf(value), "");
    LLVMAddIncoming(phi, &value, &from, 1);
    return phi;
}

static void branch(const kj_gpu *g, kj_gpu_flow *flow, LLVMValueRef condition)
{
    LLVMBasicBlockRef body = LLVMCreateBasicBlockInContext(g->e.context, "");
    flow->before = LLVMGetInsertBlock(g->e.builder);
    flow->after = LLVMCreateBasicBlockInContext(g->e.context, "");
    for (unsigned i = 0; i < flow->count; i++)
        flow->saved[i] = flow->values[i];
    LLVMBuildCondBr(g->e.builder, condition, body, flow->after);
    enter(g, body);
}

kj_gpu_flow kj_gpu_loop(const kj_gpu *g, LLVMValueRef turns, LLVMValueRef *values, unsigned count)
{
    LLVMBasicBlockRef from = LLVMGetInsertBlock(g->e.builder),
                      head = LLVMCreateBasicBlockInContext(g->e.context, "");
    LLVMBuildBr(g->e.builder, head);
    enter(g, head);
    kj_gpu_flow loop = {
        .index = start_phi(g, LLVMConstNull(LLVMTypeOf(turns)), from), .values = values, .count = count};
    for (unsigned i = 0; i < count; i++)
        values[i] = start_phi(g, values[i], from);
    branch(g, &loop, kj_gpu_is(g, LLVMIntULT, loop.index, turns));
    return loop;
}

void kj_gpu_end_loop(const kj_gpu *g, kj_gpu_flow *loop)
{
    LLVMBasicBlockRef from = LLVMGetInsertBlock(g->e.builder);
    LLVMValueRef next = kj_gpu_op_by(g, LLVMAdd, loop->index, 1);
    LLVMAddIncoming(loop->index, &next, &from, 1);
    for (unsigned i = 0; i < loop->count; i++) {
        LLVMAddIncoming(loop->saved[i], &loop->values[i], &from, 1);
        loop->values[i] = loop->saved[i];
    }
    LLVMBuildBr(g->e.builder, loop->before);
    enter(g, loop->after);
}

kj_gpu_flow kj_gpu_if(const kj_gpu *g, LLVMValueRef condition, LLVMValueRef *values, unsigned count)
{
    kj_gpu_flow guard = {.values = values, .count = count};
    if (condition)
        branch(g, &guard, condition);
    return guard;
}

void kj_gpu_end_if(const kj_gpu *g, kj_gpu_flow *guard)
{
    if (!guard->after)
        return;
    LLVMBasicBlockRef from = LLVMGetInsertBlock(g->e.builder);
    LLVMBuildBr(g->e.builder, guard->after);
    enter(g, guard->after);
    for (unsigned i = 0; i < guard->count; i++) {
        if (guard->values[i] == guard->saved[i])
            continue;
        guard->values[i] = start_phi(g, guard->values[i], from);
        LLVMAddIncoming(guard->values[i], &guard->saved[i], &guard->before, 1);
    }
}
