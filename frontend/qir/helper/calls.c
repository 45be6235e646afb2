/* Calls: of the module's own functions, of quantum instructions, of QIR's runtime and of LLVM's intrinsics.
 */
#include <stdio.h>

#include "frontend/qir/helper/translator.h"
#include "ir/angles.h"
#include "ir/gates.h"

#define QIS "__quantum__qis__"
#define RT "__quantum__rt__"

/* Results that a program allocates lie above those that it numbers. The first two of them are constants. */
enum { ZERO_RESULT = KJ_MAX_BITS, ONE_RESULT, ALLOCATED_RESULTS };

static kj_operand qubit_at(translator *t, value v)
{
    uint64_t qubit = known(t, v, "the choice of a qubit");
    if (qubit >= KJ_MAX_QUBITS)
        refuse(t, KJ_INVALID, "a qubit is not one of the %d that a circuit may have", KJ_MAX_QUBITS);
    t->ir.qubits = KJ_MAX(t->ir.qubits, (uint32_t)qubit + 1);
    return kj_make_operand((uint32_t)qubit, KJ_ROLE_TARGET);
}

static uint32_t result_cell(translator *t, value v)
{
    uint64_t result = known(t, v, "the choice of a result");
    if (result >= ALLOCATED_RESULTS + t->allocated_results)
        refuse(t, KJ_INVALID, "a result is not one of the %d that a program may number", KJ_MAX_BITS);
    if (result < ZERO_RESULT)
        t->results = KJ_MAX(t->results, (uint32_t)result + 1);
    return RESULT_CELLS + (uint32_t)result;
}

static value read_result(translator *t, value result)
{
    return is_same(result, constant(ONE_RESULT)) ? constant(1)
                                                 : read_cell(t->now.cells, result_cell(t, result));
}

static value new_result(translator *t)
{
    have(t, ALLOCATED_RESULTS + t->allocated_results < CELLS_OF_A_KIND);
    return constant(ALLOCATED_RESULTS + t->allocated_results++);
}

static value new_qubit(translator *t)
{
    uint32_t qubit = t->first_free_qubit;
    for (; !is_same(read_cell(t->now.cells, QUBIT_CELLS + qubit), constant(0)); t->steps++)
        qubit++;
    kj_operand target = qubit_at(t, constant(qubit));
    write_cell(t, &t->now.cells, QUBIT_CELLS + qubit, constant(1));
    emit(t, KJ_OP_RESET, 0, &target, 1, NULL);
    return constant(qubit);
}

static void release_qubit(translator *t, value qubit)
{
    write_cell(t, &t->now.cells, QUBIT_CELLS + kj_qubit_of(qubit_at(t, qubit)), constant(0));
}

void record(translator *t, value v, uint32_t bits)
{
    uint64_t first = known(t, read_cell(t->now.cells, RECORDED_CELL), "the amount of output before this");
    if (first + bits > KJ_MAX_BITS)
        refuse(t, KJ_TOO_LARGE, "the output has more than %d bits", KJ_MAX_BITS);
    t->ir.bits = KJ_MAX(t->ir.bits, (uint32_t)first + bits);
    emit(t, KJ_OP_COMPUTE, KJ_COMPUTE_STORE, NULL, 0, (uint32_t[]){in_variable(t, v), (uint32_t)first, bits});
    write_cell(t, &t->now.cells, RECORDED_CELL, constant(first + bits));
}

/* `types` has a letter for each of the first arguments: p for a pointer, i for an integer, and d for a
 * double. Unless it ends in a star, there is no other argument. */
static void check_arguments(translator *t, LLVMValueRef call, const char *name, const char *types)
{
    size_t count = strcspn(types, "*"), given = LLVMGetNumArgOperands(call);
    bool fits = types[count] ? given >= count : given == count;
    for (unsigned i = 0; fits && i < count; i++) {
        LLVMTypeKind kind = LLVMGetTypeKind(LLVMTypeOf(LLVMGetOperand(call, i)));
        fits = types[i] == 'p'   ? kind == LLVMPointerTypeKind
               : types[i] == 'i' ? kind == LLVMIntegerTypeKind
                                 : kind == LLVMDoubleTypeKind || kind == LLVMFloatTypeKind;
    }
    if (!fits)
        refuse(t, KJ_INVALID, "'%s' is called with arguments of the wrong number or type", name);
}

/* Gates */

/* `name` is such as "h__body" or "t__adj". Sets `negates` if the gate needs the opposite of its angle. */
static const kj_gate *find_gate(const char *name, bool *negates)
{
    static const char *const aliases[][2] = {{"cnot", "cx"}, {"r1", "p"},  {"phased_rx", "r"},
                                             {"u1q", "r"},   {"rxy", "r"}, {"phasedx", "r"}};
    static const char involutions[] = " id x y z h cx cy cz ch swap ccx ccz cswap ";
    const char *ending = strstr(name, "__");
    char stem[32], other[sizeof stem + 2];
    if (!ending || ending - name >= (int)sizeof stem)
        return NULL;
    snprintf(stem, sizeof stem, "%.*s", (int)(ending - name), name);
    for (size_t i = 0; i < KJ_LENGTH(aliases); i++)
        if (strcmp(stem, aliases[i][0]) == 0)
            snprintf(stem, sizeof stem, "%s", aliases[i][1]);
    const kj_gate *gate = kj_gate_find(stem, strlen(stem));
    *negates = gate && gate->angles == 1 && strcmp(ending, "__adj") == 0;
    if (*negates || strcmp(ending, "__body") == 0)
        return gate;
    if (strcmp(ending, "__adj") != 0)
        return NULL;
    snprintf(other, sizeof other, " %s ", stem);
    if (strstr(involutions, other))
        return gate;
    snprintf(other, sizeof other, "%sdg", stem);
    return kj_gate_find(other, strlen(other));
}

static void run_gate(translator *t, LLVMValueRef call, const char *name, const kj_gate *gate, bool negates)
{
    uint32_t count = gate->controls + gate->targets;
    char types[KJ_MAX_GATE_ANGLES + KJ_MAX_GATE_QUBITS + 1] = {0};
    memset(types, 'p', gate->angles + count);
    memset(types, 'd', gate->angles);
    check_arguments(t, call, name, types);
    kj_angle angles[KJ_MAX_GATE_ANGLES];
    kj_operand targets[KJ_MAX_GATE_QUBITS];
    for (uint32_t i = 0; i < gate->angles; i++) {
        value v = operand(t, call, i);
        v = negates ? apply(t, kj_real_computation(KJ_NODE_NEGATE), v, v) : v;
        must(t, v.varies ? kj_ir_variable(&t->ir, (uint32_t)v.bits, &angles[i], &t->error)
                         : kj_ir_number(&t->ir, (kj_word){v.bits}.real, &angles[i], &t->error));
    }
    for (uint32_t i = 0; i < count; i++)
        targets[i] = qubit_at(t, operand(t, call, gate->angles + i));
    emit(t, KJ_OP_GATE, (uint32_t)(gate - kj_gates), targets, count, angles);
}

/* The other functions. Each takes its arguments, and the `detail` of its row. */

typedef value (*builtin)(translator *t, LLVMValueRef call, uint32_t detail);

static value give(translator *t, LLVMValueRef call, uint32_t detail)
{
    (void)t, (void)call;
    return constant(detail);
}

static value reset(translator *t, LLVMValueRef call, uint32_t detail)
{
    emit(t, KJ_OP_RESET, 0, (kj_operand[]){qubit_at(t, operand(t, call, 0))}, 1, NULL);
    return constant(detail);
}

/* Into the result that is its second argument, or else into a new one. */
static value measure(translator *t, LLVMValueRef call, uint32_t resets)
{
    value outcome = new_variable(t),
          result = LLVMGetNumArgOperands(call) > 1 ? operand(t, call, 1) : new_result(t);
    emit(t, KJ_OP_OBSERVE, 0, (kj_operand[]){qubit_at(t, operand(t, call, 0))}, 1,
         (uint32_t[]){(uint32_t)outcome.bits});
    write_cell(t, &t->now.cells, result_cell(t, result), outcome);
    t->measures = true;
    if (resets)
        reset(t, call, 0);
    return result;
}

static value read_results(translator *t, LLVMValueRef call, uint32_t count)
{
    value first = read_result(t, operand(t, call, 0));
    return count == 1 ? first : apply(t, KJ_COMPUTE_EQUAL, first, read_result(t, operand(t, call, 1)));
}

static value write_result(translator *t, LLVMValueRef call, uint32_t detail)
{
    write_cell(t, &t->now.cells, result_cell(t, operand(t, call, 1)), operand(t, call, 0));
    return constant(detail);
}

/* `bits` is 0 for a result. */
static value record_argument(translator *t, LLVMValueRef call, uint32_t bits)
{
    value v = bits == 64 ? signed_operand(t, call, 0) : operand(t, call, 0);
    record(t, bits ? v : read_result(t, v), KJ_MAX(bits, 1));
    return v;
}

enum { NEW_QUBIT, NEW_RESULT, RELEASE_QUBIT, RECORD_RESULT };

static value manage(translator *t, uint32_t action, value old)
{
    if (action == RELEASE_QUBIT)
        release_qubit(t, old);
    else if (action == RECORD_RESULT)
        record(t, read_result(t, old), 1);
    return action == NEW_QUBIT ? new_qubit(t) : action == NEW_RESULT ? new_result(t) : old;
}

/* An allocation never fails, and says so through its last argument, unless that is null. */
static void report_success(translator *t, LLVMValueRef call, unsigned index)
{
    value flag = index < LLVMGetNumArgOperands(call) ? operand(t, call, index) : constant(0);
    if (!is_same(flag, constant(0)))
        save(t, flag, LLVMInt1TypeInContext(LLVMGetModuleContext(t->module)), constant(0));
}

static value manage_one(translator *t, LLVMValueRef call, uint32_t action)
{
    if (action == RELEASE_QUBIT)
        return manage(t, action, operand(t, call, 0));
    report_success(t, call, 0);
    return manage(t, action, constant(0));
}

static value manage_array(translator *t, LLVMValueRef call, uint32_t action)
{
    LLVMTypeRef pointer = LLVMTypeOf(LLVMGetOperand(call, 1));
    uint64_t count = known(t, operand(t, call, 0), "the size of an array");
    uint64_t first = known(t, operand(t, call, 1), "the choice of an array");
    for (uint64_t i = 0; i < count; i++, t->steps++) {
        value address = constant(first + i * LLVMPointerSize(t->data));
        save(t, address, pointer, manage(t, action, load(t, address, pointer)));
    }
    if (action == NEW_QUBIT || action == NEW_RESULT)
        report_success(t, call, 2);
    return constant(0);
}

static value fail_shot(translator *t, LLVMValueRef call, uint32_t detail)
{
    abandon_path(t, "the program fails");
    return give(t, call, detail);
}

static value compute(translator *t, LLVMValueRef call, uint32_t computation)
{
    value a = operand(t, call, 0), b = kj_computation_arity(computation) == 2 ? operand(t, call, 1) : a;
    return round_to(t, LLVMTypeOf(call), apply(t, computation, a, b));
}

static value real_function(translator *t, LLVMValueRef call, uint32_t function)
{
    return compute(t, call, kj_real_computation(function));
}

enum { IS_SIGNED = 1, TAKES_LARGER = 2 };

static value extreme(translator *t, LLVMValueRef call, uint32_t how)
{
    value less = how & IS_SIGNED
                     ? apply(t, KJ_COMPUTE_LESS, signed_operand(t, call, 0), signed_operand(t, call, 1))
                     : apply(t, KJ_COMPUTE_LESS_UNSIGNED, operand(t, call, 0), operand(t, call, 1));
    unsigned first = how & TAKES_LARGER ? 1 : 0;
    return choose(t, less, operand(t, call, first), operand(t, call, !first));
}

static value absolute(translator *t, LLVMValueRef call, uint32_t is_real)
{
    value v = signed_operand(t, call, 0), zero = constant(0);
    if (is_real)
        return apply(t, KJ_COMPUTE_AND, v, constant(INT64_MAX));
    return round_to(t, LLVMTypeOf(call),
                    choose(t, apply(t, KJ_COMPUTE_LESS, v, zero), apply(t, KJ_COMPUTE_SUBTRACT, zero, v), v));
}

static value multiply_add(translator *t, LLVMValueRef call, uint32_t sum)
{
    value product = real_function(t, call, KJ_NODE_MULTIPLY);
    return round_to(t, LLVMTypeOf(call), apply(t, kj_real_computation(sum), product, operand(t, call, 2)));
}

static value move_bytes(translator *t, LLVMValueRef call, uint32_t clears)
{
    uint64_t bytes = known(t, operand(t, call, 2), "the size of an array");
    if (!clears)
        copy_bytes(t, operand(t, call, 0), operand(t, call, 1), bytes);
    else if (is_same(operand(t, call, 1), constant(0)))
        clear_bytes(t, operand(t, call, 0), bytes);
    else
        refuse(t, KJ_UNSUPPORTED, "memory is filled with a byte other than 0");
    return constant(0);
}

/* A name that ends in a point is the start of one. */
static const struct {
    const char *name, *types;
    builtin run;
    uint32_t detail;
} builtins[] = {
    {QIS "mz__body", "p*", measure, false},
    {QIS "m__body", "p*", measure, false},
    {QIS "mresetz__body", "p*", measure, true},
    {QIS "reset__body", "p", reset, 0},
    {QIS "barrier__body", "*", give, 0},
    {QIS "read_result__body", "p", read_results, 1},
    {RT "read_result", "p", read_results, 1},
    {RT "write_result", "ip", write_result, 0},
    {RT "result_equal", "pp", read_results, 2},
    {RT "result_get_zero", "", give, ZERO_RESULT},
    {RT "result_get_one", "", give, ONE_RESULT},
    {RT "result_record_output", "p*", record_argument, 0},
    {RT "bool_record_output", "i*", record_argument, 1},
    {RT "int_record_output", "i*", record_argument, 64},
    {RT "integer_record_output", "i*", record_argument, 64},
    {RT "double_record_output", "d*", record_argument, 64},
    {RT "result_array_record_output", "ip*", manage_array, RECORD_RESULT},
    {RT "qubit_allocate", "*", manage_one, NEW_QUBIT},
    {RT "result_allocate", "*", manage_one, NEW_RESULT},
    {RT "qubit_release", "p", manage_one, RELEASE_QUBIT},
    {RT "qubit_array_allocate", "ip*", manage_array, NEW_QUBIT},
    {RT "result_array_allocate", "ip*", manage_array, NEW_RESULT},
    {RT "qubit_array_release", "ip", manage_array, RELEASE_QUBIT},
    {RT "fail", "*", fail_shot, 0},
    {RT "initialize", "*", give, 0},
    {RT "array_record_output", "*", give, 0},
    {RT "tuple_record_output", "*", give, 0},
    {RT "array_start_record_output", "*", give, 0},
    {RT "array_end_record_output", "*", give, 0},
    {RT "tuple_start_record_output", "*", give, 0},
    {RT "tuple_end_record_output", "*", give, 0},
    {RT "result_release", "*", give, 0},
    {RT "result_array_release", "*", give, 0},
    {RT "result_update_reference_count", "*", give, 0},
    {"llvm.dbg.", "*", give, 0},
    {"llvm.lifetime.", "*", give, 0},
    {"llvm.assume", "*", give, 0},
    {"llvm.trap", "", fail_shot, 0},
    {"llvm.memcpy.", "ppi*", move_bytes, false},
    {"llvm.memmove.", "ppi*", move_bytes, false},
    {"llvm.memset.", "pii*", move_bytes, true},
    {"llvm.umin.", "ii", extreme, 0},
    {"llvm.umax.", "ii", extreme, TAKES_LARGER},
    {"llvm.smin.", "ii", extreme, IS_SIGNED},
    {"llvm.smax.", "ii", extreme, IS_SIGNED | TAKES_LARGER},
    {"llvm.abs.", "ii", absolute, false},
    {"llvm.fabs.", "d", absolute, true},
    {"llvm.ctpop.", "i", compute, KJ_COMPUTE_POPCOUNT},
    {"llvm.floor.", "d", compute, KJ_COMPUTE_FLOOR},
    {"llvm.fmuladd.", "ddd", multiply_add, KJ_NODE_ADD},
    {"llvm.sqrt.", "d", real_function, KJ_NODE_SQRT},
    {"llvm.sin.", "d", real_function, KJ_NODE_SIN},
    {"llvm.cos.", "d", real_function, KJ_NODE_COS},
    {"llvm.exp.", "d", real_function, KJ_NODE_EXP},
    {"llvm.log.", "d", real_function, KJ_NODE_LOG},
    {"llvm.pow.", "dd", real_function, KJ_NODE_POWER},
};

static value run_own(translator *t, LLVMValueRef call, LLVMValueRef function, const char *name)
{
    if (LLVMGetCalledFunctionType(call) != LLVMGlobalGetValueType(function))
        refuse(t, KJ_INVALID, "'%s' is called with arguments of the wrong number or type", name);
    for (unsigned i = 0; i < LLVMCountParams(function); i++)
        define(t, LLVMGetParam(function, i), operand(t, call, i));
    size_t objects = t->objects.count, bytes = t->shapes.count;
    value result = run_function(t, function);
    LLVMTypeKind kind = LLVMGetTypeKind(LLVMTypeOf(call));
    if (kind != LLVMArrayTypeKind && kind != LLVMStructTypeKind) {
        t->objects.count = objects;
        t->shapes.count = bytes;
    }
    return result;
}

value run_call(translator *t, LLVMValueRef call)
{
    LLVMValueRef function = LLVMIsAFunction(LLVMGetCalledValue(call));
    if (!function)
        refuse(t, KJ_INVALID, "a call through a pointer, or of assembly, is not part of QIR");
    const char *name = LLVMGetValueName2(function, &(size_t){0});
    if (!LLVMIsDeclaration(function))
        return run_own(t, call, function, name);
    bool negates;
    const kj_gate *gate =
        strncmp(name, QIS, strlen(QIS)) == 0 ? find_gate(name + strlen(QIS), &negates) : NULL;
    if (gate) {
        run_gate(t, call, name, gate, negates);
        return constant(0);
    }
    for (size_t i = 0; i < KJ_LENGTH(builtins); i++) {
        size_t length = strlen(builtins[i].name);
        if (strncmp(name, builtins[i].name, length + (builtins[i].name[length - 1] != '.')) == 0) {
            check_arguments(t, call, name, builtins[i].types);
            return builtins[i].run(t, call, builtins[i].detail);
        }
    }
    refuse(t, KJ_INVALID, "'%s' is not a function of QIR's base or adaptive profile that ketjit knows", name);
}
