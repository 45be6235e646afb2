/* A program as text: its circuit at any point of the pipeline, its recipes, their plans and their kernels. */
#include <string.h>

#include "frontend/qasm/qasm.h"
#include "ir/dynamic.h"
#include "ir/inputs.h"
#include "ir/structure.h"
#include "ir/text.h"
#include "passes/derive/adjoint.h"
#include "passes/derive/parameter_shift.h"
#include "passes/pipeline.h"
#include "runtime/aot/aot.h"
#include "runtime/api/options.h"
#include "runtime/call.h"
#include "runtime/system/memory_limits.h"
#include "runtime/system/ranks.h"

static bool is(const char *name, const char *other)
{
    return strcmp(name, other) == 0;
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

static void print_shift_rules(const kj_shifts *shifts, const kj_text *name, kj_text *text)
{
    kj_text_format(
        text,
        "\n# f(s) is a value when one shift is s and the others are 0. The derivative by each angle is:");
    for (size_t i = 0; i < shifts->count; i += 2) {
        kj_shift pair = shifts->items[i];
        if (!i || pair.site != shifts->items[i - 1].site)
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
}

/* What a differentiating pass makes of a static circuit, by all its angles. */
static kj_status print_derivative(const kj_program *program, const kj_ir *ir, kj_text *text, kj_error **error)
{
    bool adjoint = is(program->context.options.dump_after, KJ_DUMP_ADJOINT), ok = true;
    kj_words wrt = {0};
    for (uint32_t element = 0; ok && element < ir->elements; element++)
        ok = kj_state_input_part(ir, element) != KJ_NO_PART || KJ_PUSH(wrt, element);
    kj_sited sited = {0};
    kj_ir expanded = {0};
    kj_shifts shifts = {0};
    kj_text name = {0};
    kj_text_format(&name, adjoint ? "weight" : "shift");
    ok = ok && KJ_RESERVE(wrt, 1) &&
         kj_find_sites(ir, &(kj_query){.wrt = wrt.items, .columns = (uint32_t)wrt.count}, 0, &sited);
    kj_query query = kj_make_query(program, NULL, KJ_READ_VJP);
    query.wrt = sited.ops;
    query.columns = sited.chain.site_count;
    ok = ok && (adjoint ? kj_differentiate(&sited.ir, &query, &expanded)
                        : kj_expand_shifts(&sited, &expanded, &shifts));
    kj_status status = ok ? print_named(program, &expanded, &name, text, error) : kj_out_of_memory(error);
    if (status == KJ_OK && !adjoint)
        print_shift_rules(&shifts, &name, text);
    kj_text_release(&name);
    kj_free(shifts.items);
    kj_ir_release(&expanded);
    kj_sited_release(&sited);
    kj_free(wrt.items);
    return status;
}

/* Fills a zeroed IR with the circuit as the pass `last` leaves it. A dump shows the passes as they run. But
 * what is emitted without one may later be run from any state, so then they assume none. */
static kj_status print_circuit(const kj_program *program, kj_switch last, const char *kind, kj_ir *ir,
                               kj_text *text, kj_error **error)
{
    const kj_options *options = &program->context.options;
    bool given = !*options->dump_after || program->ir.state_input;
    bool differentiates = is(options->dump_after, KJ_DUMP_ADJOINT) || is(options->dump_after, KJ_DUMP_SHIFTS);
    if (differentiates && !is(kind, "ir"))
        return kj_fail(error, KJ_INVALID, "a derivative's expansion can be emitted only as ir");
    if (is(options->dump_after, KJ_DUMP_INPUT)) {
        KJ_TRY(kj_ir_clone(&program->ir, ir) ? kj_ir_copy_parameters(&program->ir, ir, error)
                                             : kj_out_of_memory(error));
    } else {
        KJ_TRY(kj_refuse_inputs(&program->ir, "only the input and the plan can be emitted of a circuit with",
                                error));
        KJ_TRY(kj_prepare_circuit(&program->context, given, last, ir, error));
        if (differentiates) {
            KJ_TRY(kj_check_static(ir, KJ_NEEDS_STATIC, error));
            return print_derivative(program, ir, text, error);
        }
        uint32_t phases = last < KJ_SWITCH_COUNT ? kj_passes[last].phases : KJ_PHASE_OPTIMIZE;
        kj_phase phase = phases & KJ_PHASE_OPTIMIZE ? KJ_PHASE_OPTIMIZE : KJ_PHASE_SIMPLIFY;
        if (phases != KJ_PHASE_PREPARE)
            KJ_TRY(
                kj_run_passes(ir, phase, &options->settings, KJ_KEEP | (given ? KJ_GIVEN : 0), last, error));
    }
    if (is(kind, "qasm"))
        return kj_qasm_write(ir, text, error);
    kj_ir_print(ir, text);
    return KJ_OK;
}

static kj_status print_leaves(const kj_context *context, const kj_compiled_recipe *recipe, const char *kind,
                              kj_text *text, kj_error **error)
{
    const kj_options *options = &context->options;
    bool is_plan = is(kind, "plan");
    if (is_plan)
        kj_recipe_print(recipe, text);
    for (size_t i = 0; i < recipe->leaves.count; i++) {
        kj_leaf *leaf = recipe->leaves.items[i];
        const void *code;
        /* The recipe of a circuit that no machine holds is still worth seeing. */
        if (is_plan && leaf->estimate.width > KJ_MAX_STATE_QUBITS)
            continue;
        KJ_TRY(kj_leaf_code(context, leaf, &code, error));
        size_t start = text->bytes.count;
        if (is_plan)
            kj_text_format(text, "\nleaf %zu:\n", i);
        size_t heading = text->bytes.count;
        KJ_TRY(leaf->engine->emit(context, code, &(kj_emission){kind, options->target, options->cpu, NULL, 1},
                                  text, error));
        if (is_plan && !text->failed && text->bytes.count == heading)
            text->bytes.items[text->bytes.count = start] = '\0';
    }
    if (is_plan && options->ranks) {
        kj_cost cost = {0};
        KJ_TRY(kj_recipe_cost(context, recipe, &cost, error));
        kj_print_prediction(context, &cost, text);
    }
    return KJ_OK;
}

/* `last` is a choice in splitting or scheduling, or else KJ_SWITCH_COUNT. A choice has no IR to show, so its
 * dump is the plan that is made without the later choices of its phase. */
static kj_status print_recipe(const kj_program *program, const kj_query *query, kj_switch last,
                              const char *kind, kj_text *text, kj_error **error)
{
    kj_context context = program->context;
    kj_compiled_recipe *recipe;
    KJ_TRY(kj_program_recipe(program, query, &recipe, error));
    if (last < KJ_SWITCH_COUNT) {
        kj_shared_release(&recipe->shared);
        for (kj_switch later = last + 1; later < KJ_SWITCH_COUNT; later++)
            if (kj_passes[later].phases == kj_passes[last].phases)
                context.options.settings.disabled |= 1U << later;
        KJ_TRY(kj_recipe_build(&context, query, &recipe, error));
    }
    kj_status status = print_leaves(&context, recipe, kind, text, error);
    kj_shared_release(&recipe->shared);
    return status;
}

static kj_status print_kind(const kj_program *program, const kj_query *query, const char *kind, kj_text *text,
                            kj_error **error)
{
    kj_switch last = 0;
    while (last < KJ_SWITCH_COUNT && !is(program->context.options.dump_after, kj_passes[last].name))
        last++;
    if (kj_is_ahead_of_time(kind))
        return kj_emit_ahead_of_time(program, kind, text, error);
    if (last < KJ_SWITCH_COUNT && !kj_passes[last].run && is(kind, "qasm"))
        return kj_fail(error, KJ_INVALID,
                       "'%s' makes a plan and not a circuit, so it cannot be emitted as qasm",
                       kj_passes[last].name);
    if (last < KJ_SWITCH_COUNT && !kj_passes[last].run)
        return print_recipe(program, query, last, is(kind, "ir") ? "plan" : kind, text, error);
    if (!is(kind, "ir") && !is(kind, "qasm"))
        return print_recipe(program, query, KJ_SWITCH_COUNT, kind, text, error);
    kj_ir ir = {0};
    kj_status status = print_circuit(program, last, kind, &ir, text, error);
    kj_ir_release(&ir);
    return status;
}

static kj_status emit(const kj_program *program, const kj_query *query, const char *kind, kj_text **text,
                      kj_error **error)
{
    kj_text made = {0};
    kj_status status = print_kind(program, query, kind, &made, error);
    if (status == KJ_OK)
        return kj_text_finish(&made, text, error);
    kj_text_release(&made);
    return status;
}

kj_status kj_program_emit(const kj_program *program, const char *kind, kj_text **text, kj_error **error)
{
    kj_query query = kj_likeliest_query(program);
    *text = NULL;
    return emit(program, &query, kind, text, error);
}

kj_status kj_program_emit_readout(const kj_program *program, const kj_call *call, const char *readout,
                                  const char *kind, kj_text **text, kj_error **error)
{
    static const char *const kinds[] = {"plan", "llvm", "asm", "ptx", NULL};
    const char *names[KJ_PUBLIC_READOUTS + 1] = {0};
    for (size_t i = 0; i < KJ_PUBLIC_READOUTS; i++)
        names[i] = kj_readouts[i].name;
    uint32_t index;
    *text = NULL;
    KJ_TRY(kj_choose("what is emitted for a readout", kind, strlen(kind), kinds, &index, error));
    KJ_TRY(kj_choose("the readout", readout, strlen(readout), names, &index, error));
    kj_query query = kj_make_query(program, call, index);
    if (index == KJ_READ_PROBABILITIES) {
        if (!call || !call->derivative.marginal)
            return kj_fail(error, KJ_INVALID, "the readout 'probabilities' needs its qubits");
        query.qubits = call->derivative.marginal;
        query.qubit_count = call->derivative.marginal_qubits;
    }
    return emit(program, &query, kind, text, error);
}
