#include "runtime/aot/aot.h"

#include <inttypes.h>
#include <string.h>

#include "ir/dynamic.h"
#include "ir/inputs.h"

static const char DECLARATIONS[] =
    "/* A backslash ends each of these comments early for a compiler, but not for cffi, which takes no "
    "directives. *\\\n"
    "/\n"
    "#include <stdint.h>\n"
    "#ifdef __cplusplus\n"
    "extern \"C\" {\n"
    "#endif\n"
    "/**/\n"
    "\n"
    "/* Any number of threads may call these at once. Each returns\n"
    " *   0  on success\n"
    " *   2  for a missing buffer, or a parameter, angle or derivative that is not finite\n"
    " *   3  if the work does not fit in memory\n"
    " *   5  if this processor lacks instructions that the code needs */\n"
    "\n"
    "/* Any of the three may be NULL. */\n"
    "int @_sizes(uint64_t *parameters, uint64_t *observables, uint64_t *qubits);\n"
    "/* A value for each observable. */\n"
    "int @_expectation(const double *params, double *values);\n"
    "/* The values, which may be NULL, and their derivatives as [observable][parameter]. */\n"
    "int @_gradient(const double *params, double *values, double *jacobian);\n"
    "/* 2^qubits pairs of real and imaginary parts. Qubit 0 is the least significant bit of an index. */\n"
    "int @_state(const double *params, double *amplitudes);\n"
    "/* [shot][bit], each 0 or 1. A seed repeats them. */\n"
    "int @_sample(const double *params, uint64_t shots, uint64_t seed, uint8_t *samples);\n"
    "\n"
    "/* The bits of a shot: the circuit's classical bits or, if it measures nothing, its qubits. */\n"
    "uint64_t @_sample_bits(void);\n"
    "/* Of an entry of `params`, such as \"w[1,2]\". NULL past the last. */\n"
    "const char *@_parameter_name(uint64_t index);\n"
    "\n"
    "/* *\\\n"
    "/\n"
    "#ifdef __cplusplus\n"
    "}\n"
    "#endif\n"
    "/**/\n";

/* Nothing in a name may end the comment or its line. */
static void append_commented(kj_text *text, const char *name)
{
    for (; *name; name++) {
        if ((unsigned char)*name < ' ' || strchr("*/\\?", *name))
            kj_text_format(text, "%%%02X", (unsigned char)*name);
        else
            kj_text_append(text, name, 1);
    }
}

static void write_header(const kj_program *program, const char *name, kj_text *text)
{
    const kj_ir *ir = &program->ir;
    kj_text_format(text,
                   "/* A quantum circuit, compiled by ketjit " PACKAGE_VERSION ".\n *\n"
                   " * Qubits: %u. Observables: %u. Parameters: %u%s\n",
                   ir->qubits, program->observables, ir->elements,
                   ir->elements ? ", starting at these indices, with arrays row-major:" : ".");
    for (size_t i = 0; i < ir->parameters.count; i++) {
        const kj_parameter *parameter = &ir->parameters.items[i];
        kj_text_format(text, " * %6u  ", parameter->first_element);
        append_commented(text, parameter->name);
        for (uint32_t axis = 0; axis < parameter->rank; axis++)
            kj_text_format(text, "[%" PRIu64 "]", parameter->shape[axis]);
        kj_text_format(text, "\n");
    }
    kj_text_format(text, " */\n");
    for (const char *next = DECLARATIONS; *next; next++)
        kj_text_append(text, *next == '@' ? name : next, *next == '@' ? strlen(name) : 1);
}

static kj_status check_program(const kj_program *program, kj_error **error)
{
    if (strcmp(program->context.options.backend, "cpu") != 0)
        return kj_fail(error, KJ_INVALID, "only the backend 'cpu' compiles ahead of time, not '%s'",
                       program->context.options.backend);
    if (program->ir.state_input)
        return kj_fail(error, KJ_INVALID, "a circuit with a state input cannot be compiled ahead of time");
    KJ_TRY(kj_refuse_inputs(&program->ir, "a circuit cannot be compiled ahead of time with", error));
    kj_ir ir = {0};
    kj_status status = kj_prepare_circuit(&program->context, false, KJ_SWITCH_COUNT, &ir, error);
    if (status == KJ_OK)
        status = kj_check_static(&ir,
                                 "a circuit with a mid-circuit measurement, a reset or classical control "
                                 "cannot be compiled ahead of time. This has",
                                 error);
    kj_ir_release(&ir);
    return status;
}

bool kj_is_ahead_of_time(const char *kind)
{
    return strcmp(kind, "object") == 0 || strcmp(kind, "shared") == 0 || strcmp(kind, "header") == 0;
}

kj_status kj_emit_ahead_of_time(const kj_program *program, const char *kind, kj_text *text, kj_error **error)
{
    const char *name = *program->context.options.name ? program->context.options.name : "circuit";
    KJ_TRY(check_program(program, error));
    if (strcmp(kind, "header") == 0) {
        write_header(program, name, text);
        return KJ_OK;
    }
    uint64_t started = kj_now();
    char prefix[KJ_NAME_BYTES + 1];
    memcpy(stpcpy(prefix, name), "_", sizeof "_");
    kj_freezer freezer = {.prefix = prefix};
    kj_status status = kj_freeze_program(program, &freezer, error);
    if (status == KJ_OK)
        status = kj_link_library(&freezer, strcmp(kind, "shared") == 0, text, error);
    kj_freezer_release(&freezer);
    program->context.usage->total += kj_now() - started;
    return status;
}
