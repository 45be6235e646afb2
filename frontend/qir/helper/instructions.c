/* LLVM's constants and its classical instructions, as computations on 64-bit words. */
#include "frontend/qir/helper/translator.h"

static value real(double number)
{
    return constant((kj_word){.real = number}.bits);
}

static unsigned width_of(LLVMTypeRef type)
{
    return LLVMGetTypeKind(type) == LLVMIntegerTypeKind ? LLVMGetIntTypeWidth(type) : 64;
}

static void check_type(translator *t, LLVMTypeRef type)
{
    const uint32_t kinds = 1U << LLVMVoidTypeKind | 1U << LLVMIntegerTypeKind | 1U << LLVMFloatTypeKind |
                           1U << LLVMDoubleTypeKind | 1U << LLVMPointerTypeKind | 1U << LLVMArrayTypeKind |
                           1U << LLVMStructTypeKind;
    if (!(kinds >> LLVMGetTypeKind(type) & 1) || width_of(type) > 64)
        refuse(t, KJ_UNSUPPORTED, "the type %.40s is not supported", LLVMPrintTypeToString(type));
}

value evaluate(translator *t, LLVMValueRef v)
{
    LLVMTypeKind kind = LLVMGetTypeKind(LLVMTypeOf(v));
    check_type(t, LLVMTypeOf(v));
    if (!LLVMIsConstant(v))
        return read_cell(t->now.cells, number_of(t, &t->registers, v));
    if (kind == LLVMArrayTypeKind || kind == LLVMStructTypeKind)
        return materialise(t, v);
    if (LLVMIsAConstantInt(v))
        return constant(LLVMConstIntGetZExtValue(v));
    if (LLVMIsAConstantFP(v))
        return real(LLVMConstRealGetDouble(v, &(LLVMBool){0}));
    if (LLVMIsAConstantExpr(v))
        return run_instruction(t, v);
    if (LLVMIsAGlobalVariable(v))
        return address_of_global(t, v);
    if (!LLVMIsNull(v) && !LLVMIsUndef(v))
        refuse(t, KJ_UNSUPPORTED, "a function or a label is used as a value");
    return constant(0);
}

value operand(translator *t, LLVMValueRef user, unsigned index)
{
    return evaluate(t, LLVMGetOperand(user, index));
}

value signed_operand(translator *t, LLVMValueRef user, unsigned index)
{
    unsigned width = width_of(LLVMTypeOf(LLVMGetOperand(user, index)));
    value v = operand(t, user, index), sign = constant(kj_bit(width - 1));
    return width == 64 ? v : apply(t, KJ_COMPUTE_SUBTRACT, apply(t, KJ_COMPUTE_XOR, v, sign), sign);
}

void define(translator *t, LLVMValueRef name, value v)
{
    if (LLVMGetFirstUse(name))
        write_cell(t, &t->now.cells, number_of(t, &t->registers, name), v);
}

value round_to(translator *t, LLVMTypeRef type, value v)
{
    if (LLVMGetTypeKind(type) == LLVMIntegerTypeKind && width_of(type) < 64)
        return apply(t, KJ_COMPUTE_AND, v, constant(kj_low_bits(width_of(type))));
    if (LLVMGetTypeKind(type) != LLVMFloatTypeKind)
        return v;
    if (!v.varies)
        return real((float)(kj_word){v.bits}.real);
    /* To the nearest of 24 significant bits, and to the even one in a tie. The exponent stays a double's. */
    enum { DROPPED = 29 };
    value odd = apply(t, KJ_COMPUTE_AND, apply(t, KJ_COMPUTE_SHIFT_RIGHT_UNSIGNED, v, constant(DROPPED)),
                      constant(1));
    v = apply(t, KJ_COMPUTE_ADD, apply(t, KJ_COMPUTE_ADD, v, odd), constant(kj_low_bits(DROPPED - 1)));
    return apply(t, KJ_COMPUTE_AND, v, constant(~kj_low_bits(DROPPED)));
}

static value negation(translator *t, value test)
{
    return apply(t, KJ_COMPUTE_XOR, test, constant(1));
}

static value compare_integers(translator *t, LLVMValueRef instruction)
{
    LLVMIntPredicate p = LLVMGetICmpPredicate(instruction);
    value (*read)(translator *, LLVMValueRef, unsigned) = p >= LLVMIntSGT ? signed_operand : operand;
    value a = read(t, instruction, 0), b = read(t, instruction, 1);
    bool swaps = p == LLVMIntUGT || p == LLVMIntSGT || p == LLVMIntULE || p == LLVMIntSLE;
    bool negates = p == LLVMIntNE || p == LLVMIntUGE || p == LLVMIntSGE || p == LLVMIntULE || p == LLVMIntSLE;
    kj_computation test = p <= LLVMIntNE    ? KJ_COMPUTE_EQUAL
                          : p >= LLVMIntSGT ? KJ_COMPUTE_LESS
                                            : KJ_COMPUTE_LESS_UNSIGNED;
    value result = apply(t, test, swaps ? b : a, swaps ? a : b);
    return negates ? negation(t, result) : result;
}

/* A predicate has a bit for each case in which it holds: equal, greater, less, and unordered. */
static value compare_reals(translator *t, LLVMValueRef instruction)
{
    unsigned cases = LLVMGetFCmpPredicate(instruction);
    bool negates = cases & LLVMRealUNO;
    cases = negates ? ~cases : cases;
    value a = operand(t, instruction, 0), b = operand(t, instruction, 1), result = constant(0);
    for (unsigned bit = 0; bit < 3; bit++) {
        if (cases >> bit & 1) {
            value holds = apply(t, bit ? KJ_COMPUTE_REAL_LESS : KJ_COMPUTE_REAL_EQUAL, bit == 1 ? b : a,
                                bit == 1 ? a : b);
            result = is_same(result, constant(0)) ? holds : apply(t, KJ_COMPUTE_OR, result, holds);
        }
    }
    return negates ? negation(t, result) : result;
}

#define REAL(function) ((kj_computation)(KJ_COMPUTE_REAL + (function) - KJ_NODE_NEGATE))

/* Each is one computation. CONSTANT stands for none, and COPY is left out. */
static const struct {
    kj_computation computation;
    bool is_signed, may_overflow;
} simple[] = {
    [LLVMAdd] = {KJ_COMPUTE_ADD, false, true},
    [LLVMSub] = {KJ_COMPUTE_SUBTRACT, false, true},
    [LLVMMul] = {KJ_COMPUTE_MULTIPLY, false, true},
    [LLVMUDiv] = {KJ_COMPUTE_DIVIDE_UNSIGNED, false, false},
    [LLVMSDiv] = {KJ_COMPUTE_DIVIDE, true, true},
    [LLVMURem] = {KJ_COMPUTE_REMAINDER_UNSIGNED, false, false},
    [LLVMSRem] = {KJ_COMPUTE_REMAINDER, true, true},
    [LLVMShl] = {KJ_COMPUTE_SHIFT_LEFT, false, true},
    [LLVMLShr] = {KJ_COMPUTE_SHIFT_RIGHT_UNSIGNED, false, false},
    [LLVMAShr] = {KJ_COMPUTE_SHIFT_RIGHT, true, true},
    [LLVMAnd] = {KJ_COMPUTE_AND, false, false},
    [LLVMOr] = {KJ_COMPUTE_OR, false, false},
    [LLVMXor] = {KJ_COMPUTE_XOR, false, false},
    [LLVMFNeg] = {REAL(KJ_NODE_NEGATE), false, false},
    [LLVMFAdd] = {REAL(KJ_NODE_ADD), false, true},
    [LLVMFSub] = {REAL(KJ_NODE_SUBTRACT), false, true},
    [LLVMFMul] = {REAL(KJ_NODE_MULTIPLY), false, true},
    [LLVMFDiv] = {REAL(KJ_NODE_DIVIDE), false, true},
    [LLVMFRem] = {KJ_COMPUTE_REAL_REMAINDER, false, false},
    [LLVMTrunc] = {KJ_COMPUTE_COPY, false, true},
    [LLVMZExt] = {KJ_COMPUTE_COPY, false, false},
    [LLVMSExt] = {KJ_COMPUTE_COPY, true, true},
    [LLVMFPToUI] = {KJ_COMPUTE_TRUNCATE, false, true},
    [LLVMFPToSI] = {KJ_COMPUTE_TRUNCATE, false, true},
    [LLVMUIToFP] = {KJ_COMPUTE_UNSIGNED_TO_REAL, false, true},
    [LLVMSIToFP] = {KJ_COMPUTE_SIGNED_TO_REAL, true, true},
    [LLVMFPTrunc] = {KJ_COMPUTE_COPY, false, true},
    [LLVMFPExt] = {KJ_COMPUTE_COPY, false, false},
    [LLVMPtrToInt] = {KJ_COMPUTE_COPY, false, true},
    [LLVMIntToPtr] = {KJ_COMPUTE_COPY, false, false},
    [LLVMBitCast] = {KJ_COMPUTE_COPY, false, false},
    [LLVMFreeze] = {KJ_COMPUTE_COPY, false, false},
};

static value run_simple(translator *t, LLVMValueRef instruction, LLVMOpcode opcode)
{
    if (opcode >= KJ_LENGTH(simple) || simple[opcode].computation == KJ_COMPUTE_CONSTANT ||
        (opcode == LLVMBitCast && LLVMSizeOfTypeInBits(t->data, LLVMTypeOf(instruction)) != 64))
        refuse(t, KJ_UNSUPPORTED, "this instruction is not part of QIR");
    value (*read)(translator *, LLVMValueRef, unsigned) = simple[opcode].is_signed ? signed_operand : operand;
    value a = read(t, instruction, 0), b = LLVMGetNumOperands(instruction) > 1 ? read(t, instruction, 1) : a;
    value result =
        simple[opcode].computation == KJ_COMPUTE_COPY ? a : apply(t, simple[opcode].computation, a, b);
    return simple[opcode].may_overflow ? round_to(t, LLVMTypeOf(instruction), result) : result;
}

static value run_alloca(translator *t, LLVMValueRef instruction)
{
    uint64_t count = known(t, operand(t, instruction, 0), "the size of an array"), bytes;
    bool overflows =
        __builtin_mul_overflow(count, LLVMABISizeOfType(t->data, LLVMGetAllocatedType(instruction)), &bytes);
    return new_object(t, overflows ? UINT64_MAX : bytes);
}

value run_instruction(translator *t, LLVMValueRef instruction)
{
    LLVMOpcode opcode = LLVMIsAConstantExpr(instruction) ? LLVMGetConstOpcode(instruction)
                                                         : LLVMGetInstructionOpcode(instruction);
    check_type(t, LLVMTypeOf(instruction));
    switch (opcode) {
    case LLVMCall: return run_call(t, instruction);
    case LLVMICmp: return compare_integers(t, instruction);
    case LLVMFCmp: return compare_reals(t, instruction);
    case LLVMSelect:
        return choose(t, operand(t, instruction, 0), operand(t, instruction, 1), operand(t, instruction, 2));
    case LLVMAlloca: return run_alloca(t, instruction);
    case LLVMLoad: return load(t, operand(t, instruction, 0), LLVMTypeOf(instruction));
    case LLVMStore:
        save(t, operand(t, instruction, 1), LLVMTypeOf(LLVMGetOperand(instruction, 0)),
             operand(t, instruction, 0));
        return constant(0);
    case LLVMGetElementPtr: return element_address(t, instruction);
    case LLVMExtractValue:
    case LLVMInsertValue: return access_member(t, instruction);
    default: return run_simple(t, instruction, opcode);
    }
}
