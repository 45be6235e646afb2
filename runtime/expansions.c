#include "runtime/expansions.h"

#include <string.h>

#include "ir/structure.h"
#include "ir/text.h"
#include "runtime/api/state_input.h"
#include "runtime/subject.h"

static bool dumps(const kj_program *program, const char *name)
{
    return strcmp(program->context.options.dump_after, name) == 0;
}

bool kj_dumps_expansion(const kj_program *program)
{
    return dumps(program, KJ_DUMP_ADJOINT) || dumps(program, KJ_DUMP_SHIFTS);
}

/* Declares the elements that a pass added, as `name` with as many underscores as make it new, and prints. */
static kj_status print_named(const kj_program *program, const kj_ir *expanded, kj_text *name, kj_text *text,
                             kj_error **error)
{
    while (!name->failed && kj_ir_find_parameter(&program->ir, name->bytes.items, name->bytes.count))
        kj_text_append(name, "_", 1);
    kj_ir ir = {0};
    uint64_t added = expanded->elements - program->ir.elements;
    kj_status status = !name->failed && kj_ir_canonical(expanded, 0, expanded->ops.count, &ir)
                           ? kj_ir_copy_parameters(&program->ir, &ir, error)
                           : kj_out_of_memory(error);
    if (status == KJ_OK)
        status = kj_ir_add_parameter(&ir, name->bytes.items, name->bytes.count, &added, 1, error);
    if (status == KJ_OK)
        kj_ir_print(&ir, text);
    kj_ir_release(&ir);
    return status;
}

static kj_status print_shifts(const kj_program *program, const kj_subject *subject, kj_text *name,
                              kj_text *text, kj_error **error)
{
    kj_text_format(name, "shift");
    KJ_TRY(print_named(program, &subject->shifted, name, text, error));
    kj_text_format(
        text,
        "\n# f(s) is a value when one shift is s and the others are 0. The derivative by each angle is:");
    for (size_t i = 0; i < subject->shifts.count; i += 2) {
        kj_shift pair = subject->shifts.items[i];
        if (!i || pair.site != subject->shifts.items[i - 1].site)
            kj_text_format(text, "\n# %s[%u]: ", kj_text_data(name), pair.site);
        else
            kj_text_format(text, " + ");
        kj_text_number(text, pair.coefficient);
        kj_text_format(text, " * (f(");
        kj_text_number(text, pair.shift / KJ_PI);
        kj_text_format(text, "pi) - f(");
        kj_text_number(text, -pair.shift / KJ_PI);
        kj_text_format(text, "pi))");
    }
    kj_text_format(text, "\n");
    return KJ_OK;
}

static kj_status print_adjoint(const kj_program *program, const kj_sited *circuit, kj_text *name,
                               kj_text *text, kj_error **error)
{
    kj_derivative_shape shape = {circuit,         circuit->chain.site_count, &program->terms.strings,
                                 KJ_MODE_REVERSE, program->ir.state_input,   false};
    kj_ir ir = {0};
    kj_text_format(name, "weight");
    kj_status status = kj_differentiate(&shape, &ir) ? print_named(program, &ir, name, text, error)
                                                     : kj_out_of_memory(error);
    kj_ir_release(&ir);
    return status;
}

kj_status kj_print_expansion(const kj_program *program, kj_text *text, kj_error **error)
{
    const kj_ir *ir = &program->ir;
    uint32_t *angles = kj_allocate(ir->elements, sizeof *angles);
    if (!angles)
        return kj_out_of_memory(error);
    kj_request request = {.wrt = angles, .method = KJ_PARAMETER_SHIFT};
    uint64_t part;
    for (uint32_t element = 0; element < ir->elements; element++)
        if (!kj_state_input_part(ir, element, &part))
            angles[request.columns++] = element;
    kj_subject *subject;
    kj_text name = {0};
    kj_status status =
        kj_subject_acquire(program, &request, (kj_use){.given = ir->state_input}, &subject, error);
    if (status == KJ_OK)
        status = dumps(program, KJ_DUMP_SHIFTS)
                     ? print_shifts(program, subject, &name, text, error)
                     : print_adjoint(program, &subject->circuit, &name, text, error);
    kj_text_release(&name);
    kj_subject_release(subject);
    kj_free(angles);
    return status;
}
