/* Writes a program as the data of runtime/aot/library/library.h: the same recipes that its readouts run. */
#include "ir/dynamic.h"
#include "ir/tables.h"
#include "runtime/aot/aot.h"
#include "runtime/engines/statevector/engine.h"
#include "runtime/system/memory_limits.h"

/* Appends a field that points at a copy of some bytes. */
static void add_bytes(kj_freezer *freezer, kj_text *fields, const char *field, const void *data, size_t bytes)
{
    kj_text_format(fields, "%s = (void *)array_%u,\n", field, kj_freeze_array(freezer, data, bytes));
}

/* `rows` is what the root runs for one call. */
static kj_status add_leaf(const kj_context *context, kj_leaf *leaf, uint64_t rows, kj_freezer *freezer,
                          kj_text *fields, kj_error **error)
{
    const void *code;
    KJ_TRY(kj_leaf_code(context, leaf, &code, error));
    const kj_linkage *linkage = &((const kj_statevector_code *)code)->linkage;
    kj_text_format(fields,
                   "{.routine = (void *)&plan_%u, .readout = %u, .elements = %u, .strings = %u, .sites = %u, "
                   ".outputs = %u, .first_number = %u, .tag_count = %u, ",
                   freezer->plans, linkage->readout, linkage->elements, linkage->strings, linkage->sites,
                   linkage->outputs, linkage->first_number, linkage->tag_count);
    add_bytes(freezer, fields, ".tags", linkage->tags, linkage->tag_count * sizeof *linkage->tags);
    kj_text_format(fields, "},\n");
    kj_emission emission = {"plan", context->options.target, context->options.cpu, freezer,
                            rows * leaf->pieces};
    return leaf->engine->emit(context, code, &emission, NULL, error);
}

/* Appends the field of kj_library that has the readout's name. */
static kj_status add_recipe(const kj_program *program, kj_readout readout, kj_freezer *freezer,
                            kj_text *fields, kj_error **error)
{
    /* A library carries no other engine. */
    kj_context context = program->context;
    context.options.engine = &kj_statevector_engine;
    kj_query query = kj_make_query(program, NULL, readout);
    kj_compiled_recipe *made;
    KJ_TRY(kj_recipe_build(&context, &query, &made, error));
    const kj_recipe *recipe = &made->recipe;
    const kj_recipe_node *root = kj_root(recipe);
    uint64_t rows = 1;
    if (root->rule == KJ_RULE_UNIT_VECTORS)
        rows = kj_child_of(recipe, root, 0)->readout == KJ_READ_JVP ? root->columns : root->values;

    kj_text_format(fields, ".%s = {.nodes.count = %zu,\n", kj_readouts[readout].name, recipe->nodes.count);
    add_bytes(freezer, fields, ".nodes.items", recipe->nodes.items, recipe->nodes.count * sizeof *root);
    add_bytes(freezer, fields, ".data.items", recipe->data.items, recipe->data.count);
    kj_text_format(fields, ".leaves = (const kj_linkage[]){\n");
    kj_status status = KJ_OK;
    for (size_t i = 0; status == KJ_OK && i < made->leaves.count; i++)
        status = add_leaf(&context, made->leaves.items[i], rows, freezer, fields, error);
    kj_text_format(fields, "{0}}},\n");
    kj_shared_release(&made->shared);
    return status;
}

/* As bytes, so that no name can be read as C. */
static void add_names(const kj_ir *ir, kj_freezer *freezer, kj_text *fields)
{
    kj_text names = {0}, starts = {0};
    for (uint32_t i = 0; i < ir->elements; i++) {
        kj_text_append(&starts, (const char *)&(uint64_t){names.bytes.count}, sizeof(uint64_t));
        kj_ir_element_name(ir, i, &names);
        kj_text_append(&names, "", 1);
    }
    fields->failed |= names.failed || starts.failed;
    add_bytes(freezer, fields, ".names", names.bytes.items, names.bytes.count);
    add_bytes(freezer, fields, ".name_starts", starts.bytes.items, starts.bytes.count);
    kj_text_release(&names);
    kj_text_release(&starts);
}

static kj_status add_library(const kj_program *program, kj_freezer *freezer, kj_text *fields,
                             kj_error **error)
{
    const kj_ir *ir = &program->ir;
    kj_text *source = &freezer->source;
    kj_text_format(source, "#include \"execute/variant.h\"\n#include \"runtime/aot/library/library.h\"\n");
    if (program->observables) {
        KJ_TRY(add_recipe(program, KJ_READ_EXPECTATIONS, freezer, fields, error));
        KJ_TRY(add_recipe(program, KJ_READ_JACOBIAN, freezer, fields, error));
    }
    if (ir->qubits <= KJ_MAX_STATE_QUBITS)
        KJ_TRY(add_recipe(program, KJ_READ_STATE, freezer, fields, error));
    if (!freezer->plans)
        return kj_fail(error, KJ_TOO_LARGE,
                       "a library would have nothing to compute: no machine holds a state of %u qubits, and "
                       "no observable depends on it",
                       ir->qubits);
    uint32_t *sources = kj_trace_bits(ir);
    if (!sources)
        return kj_out_of_memory(error);
    kj_text_format(fields, ".bits = %u,\n", program->bits);
    add_bytes(freezer, fields, ".sources", sources, program->bits * sizeof *sources);
    kj_free(sources);
    add_names(ir, freezer, fields);
    add_bytes(freezer, fields, ".numbers", ir->numbers.items, ir->numbers.count * sizeof *ir->numbers.items);
    kj_text_format(fields, ".tables = (const void *const[]){");
    for (size_t i = 0; i < ir->tables.count; i++)
        kj_text_format(fields, "array_%u,\n",
                       kj_freeze_array(freezer, ir->tables.items[i], kj_table_bytes(ir->tables.items[i])));
    kj_text_format(fields, "0},\n");
    add_bytes(freezer, fields, ".weights.items", program->terms.items,
              program->terms.count * sizeof(kj_weight));
    kj_text_format(
        source,
        "const kj_library kj_this_library = {\n"
        ".parameters = %u, .observables = %u, .qubits = %u, .single = %u, .level = %u, .threads = %u,\n"
        "%s.weights.count = %zu};\n"
        "const kj_variant *kj_variant_for(kj_layout layout) { (void)layout; return &kj_%s; }\n",
        ir->elements, program->observables, ir->qubits, program->context.options.settings.single,
        freezer->level, program->asked_threads, kj_text_data(fields), program->terms.count, freezer->variant);
    return source->failed || fields->failed ? kj_out_of_memory(error) : KJ_OK;
}

kj_status kj_freeze_program(const kj_program *program, kj_freezer *freezer, kj_error **error)
{
    kj_text fields = {0};
    kj_status status = add_library(program, freezer, &fields, error);
    kj_text_release(&fields);
    return status;
}
