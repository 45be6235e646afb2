/* Failing, and emitting ops. */
#include "frontend/qir/helper/translator.h"

enum { SHOWN_CHARACTERS = 200 };

void refuse(translator *t, kj_status status, const char *format, ...)
{
    kj_text message = {0};
    size_t length;
    if (t->instruction) {
        LLVMValueRef function = LLVMGetBasicBlockParent(LLVMGetInstructionParent(t->instruction));
        kj_text_format(&message, "in the function '%s', ", LLVMGetValueName2(function, &length));
    }
    va_list arguments;
    va_start(arguments, format);
    kj_text_format_list(&message, format, arguments);
    va_end(arguments);
    if (t->instruction)
        kj_text_format(&message, "\n%.*s", SHOWN_CHARACTERS, LLVMPrintValueToString(t->instruction));
    t->error = NULL;
    kj_error_set(&t->error, status, "%s", kj_text_data(&message));
    kj_text_release(&message);
    longjmp(*t->on_failure, 1);
}

void must(translator *t, kj_status status)
{
    if (status != KJ_OK)
        refuse(t, status, "%s", kj_error_message(t->error));
}

void have(translator *t, bool memory)
{
    if (memory)
        return;
    kj_error_set_out_of_memory(&t->error);
    longjmp(*t->on_failure, 1);
}

void *allocate(translator *t, size_t count, size_t size)
{
    void *memory = kj_arena_allocate(&t->arena, count, size);
    have(t, memory);
    return memory;
}

uint32_t number_of(translator *t, kj_table *table, const void *pointer)
{
    uint32_t number = kj_table_add(table, (const void *)&pointer, sizeof pointer);
    have(t, number < CELLS_OF_A_KIND);
    return number;
}

uint64_t known(translator *t, value v, const char *what)
{
    if (v.varies)
        refuse(t, KJ_UNSUPPORTED,
               "%s depends on a measurement, or on the turn of a loop that cannot be unrolled", what);
    return v.bits;
}

static void add_control(translator *t, kj_control control, uint32_t argument)
{
    must(t, kj_ir_add(&t->ir, KJ_OP_CONTROL, control, NULL, 0, &argument, &t->error));
}

static void set_guard(translator *t, value condition)
{
    uint32_t guard = condition.varies ? (uint32_t)condition.bits + 1 : 0;
    if (t->open_guard && guard != t->open_guard)
        add_control(t, KJ_CONTROL_END, 0);
    if (guard && guard != t->open_guard)
        add_control(t, KJ_CONTROL_IF, guard - 1);
    t->open_guard = guard;
}

void emit_control(translator *t, kj_control control, uint32_t argument)
{
    set_guard(t, constant(1));
    add_control(t, control, argument);
}

void emit(translator *t, kj_op_kind kind, uint32_t variant, const kj_operand *operands, uint32_t count,
          const uint32_t *arguments)
{
    set_guard(t, t->now.condition);
    must(t, kj_ir_add(&t->ir, kind, variant, operands, count, arguments, &t->error));
}

value new_variable(translator *t)
{
    if (t->ir.variables == KJ_MAX_VARIABLES)
        refuse(t, KJ_TOO_LARGE, "more than %d values depend on measurements", KJ_MAX_VARIABLES);
    have(t, KJ_PUSH(t->pointees, 0));
    return (value){t->ir.variables++, true};
}

void assign(translator *t, value variable, value v)
{
    uint32_t arguments[] = {(uint32_t)variable.bits, (uint32_t)v.bits, (uint32_t)(v.bits >> 32)};
    emit(t, KJ_OP_COMPUTE, v.varies ? KJ_COMPUTE_COPY : KJ_COMPUTE_CONSTANT, NULL, 0, arguments);
}

uint32_t in_variable(translator *t, value v)
{
    value held = v.varies ? v : new_variable(t);
    if (!v.varies)
        assign(t, held, v);
    return (uint32_t)held.bits;
}

value apply(translator *t, kj_computation computation, value a, value b)
{
    bool binary = kj_computation_arity(computation) == 2;
    kj_word folded;
    /* What fails, such as a division by 0, does so only in a shot that reaches it. */
    if (!a.varies && !(binary && b.varies) &&
        kj_compute(computation, (kj_word){a.bits}, (kj_word){b.bits}, &folded, NULL) == KJ_OK)
        return constant(folded.bits);
    uint32_t arguments[3] = {0};
    arguments[1] = in_variable(t, a);
    arguments[2] = binary ? in_variable(t, b) : 0;
    value result = new_variable(t);
    arguments[0] = (uint32_t)result.bits;
    emit(t, KJ_OP_COMPUTE, computation, NULL, 0, arguments);
    return result;
}

value apply_always(translator *t, kj_computation computation, value a, value b)
{
    if (computation == KJ_COMPUTE_AND && is_same(a, constant(1)))
        return b;
    value condition = t->now.condition;
    t->now.condition = constant(1);
    value result = apply(t, computation, a, b);
    t->now.condition = condition;
    return result;
}

value choose(translator *t, value condition, value a, value b)
{
    if (!condition.varies || is_same(a, b))
        return condition.bits ? a : b;
    value outer = t->now.condition, result = new_variable(t);
    t->now.condition = constant(1);
    assign(t, result, b);
    t->now.condition = condition;
    assign(t, result, a);
    t->now.condition = outer;
    return result;
}
