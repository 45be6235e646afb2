#include "runtime/rules/branch/externs.h"

#include <ffi.h>
#include <string.h>

#include "runtime/call.h"

struct kj_callee {
    kj_function function;
    const char *signature;
    ffi_cif interface;
    ffi_type *types[KJ_MAX_EXTERN_ARGUMENTS + 1]; /* the result's, then the arguments' */
};

typedef union c_value {
    uint8_t of8;
    uint16_t of16;
    uint32_t of32;
    uint64_t of64;
    float single;
    double real;
    ffi_arg widened; /* a result that is narrower than a register */
    ffi_sarg widened_signed;
} c_value;

kj_host_function *kj_find_host_function(const kj_call *call, const char *name)
{
    for (size_t i = 0; i < call->functions.count; i++)
        if (strcmp(call->functions.items[i].name, name) == 0)
            return &call->functions.items[i];
    return NULL;
}

static ffi_type *type_of(char letter)
{
    switch (letter) {
    case 'v': return &ffi_type_void;
    case 'b': return &ffi_type_sint8;
    case 'h': return &ffi_type_sint16;
    case 'H': return &ffi_type_uint16;
    case 'i': return &ffi_type_sint32;
    case 'I': return &ffi_type_uint32;
    case 'q': return &ffi_type_sint64;
    case 'Q': return &ffi_type_uint64;
    case 'f': return &ffi_type_float;
    case 'd': return &ffi_type_double;
    default: return &ffi_type_uint8;
    }
}

static kj_status link_one(const kj_extern *declared, const kj_call *call, kj_callee *callee, kj_error **error)
{
    const kj_host_function *bound = kj_find_host_function(call, declared->name);
    if (!bound || !bound->function) {
        kj_error_copy(error, declared->unbound);
        return kj_error_status(declared->unbound);
    }
    if (strcmp(bound->signature, declared->signature) != 0)
        return kj_fail(error, KJ_INVALID,
                       "the extern '%s' is declared with the signature \"%s\", but bound with \"%s\"",
                       declared->name, declared->signature, bound->signature);
    unsigned count = 0;
    for (const char *letter = declared->signature; *letter; letter++)
        callee->types[count++] = type_of(*letter);
    if (ffi_prep_cif(&callee->interface, FFI_DEFAULT_ABI, count - 1, callee->types[0], callee->types + 1) !=
        FFI_OK)
        return kj_fail(error, KJ_FAILED, "libffi cannot call the extern '%s'", declared->name);
    callee->function = bound->function;
    callee->signature = declared->signature;
    return KJ_OK;
}

kj_status kj_externs_link(const kj_ir *ir, const kj_call *call, kj_callee **callees, kj_error **error)
{
    *callees = kj_allocate(ir->externs.count, sizeof **callees);
    if (!*callees)
        return kj_out_of_memory(error);
    for (size_t i = 0; ir->externs.count && i < ir->ops.count; i++) {
        if (!kj_computes(&ir->ops.items[i], KJ_COMPUTE_CALL))
            continue;
        uint32_t which = kj_arguments(ir, &ir->ops.items[i])[1];
        if (!(*callees)[which].function)
            KJ_TRY(link_one(&ir->externs.items[which], call, &(*callees)[which], error));
    }
    return KJ_OK;
}

static c_value to_native(char letter, kj_word word)
{
    if (letter == 'f')
        return (c_value){.single = (float)word.real};
    switch (type_of(letter)->size) {
    case 1: return (c_value){.of8 = letter == '?' ? word.bits != 0 : (uint8_t)word.bits};
    case 2: return (c_value){.of16 = (uint16_t)word.bits};
    case 4: return (c_value){.of32 = (uint32_t)word.bits};
    default: return (c_value){.of64 = word.bits};
    }
}

static kj_word from_native(char letter, c_value value)
{
    if (letter == 'f')
        return (kj_word){.real = value.single};
    if (letter == 'v' || letter == '?')
        return (kj_word){.bits = letter == '?' && (uint8_t)value.widened};
    if (type_of(letter)->size == 8)
        return (kj_word){.bits = value.of64};
    return letter >= 'a' ? (kj_word){.integer = value.widened_signed} : (kj_word){.bits = value.widened};
}

kj_word kj_extern_call(kj_callee *callees, const kj_instruction *call, const kj_word *variables)
{
    kj_callee *callee = &callees[call->b];
    const char *signature = callee->signature;
    c_value values[KJ_MAX_EXTERN_ARGUMENTS], result = {.of64 = 0};
    void *addresses[KJ_MAX_EXTERN_ARGUMENTS];
    const kj_instruction *argument = call - callee->interface.nargs;
    for (size_t i = 0; argument < call; i++, argument++) {
        values[i] = to_native(signature[i + 1], variables[argument->a]);
        addresses[i] = &values[i];
    }
    ffi_call(&callee->interface, callee->function, &result, addresses);
    return from_native(signature[0], result);
}
