/* Writes a program as the data of runtime/aot/library/library.h. It makes the same reductions and routines as
 * the readouts would. */
#include "runtime/aot/aot.h"
#include "runtime/differentiator.h"
#include "runtime/parts.h"
#include "runtime/system/memory_limits.h"
#include "support/bits.h"

/* Enough rows in one run to fill the lanes of several threads. */
enum { BATCH_ROWS = 64 };

typedef struct writer {
    const kj_program *program;
    kj_freezer *freezer;
    kj_text fields; /* of kj_this_library */
    uint32_t batch, families;
    kj_chain chain;
    kj_words nodes, factors, sites, columns; /* of the family being written */
} writer;

static void add_array(writer *w, kj_text *fields, const char *field, const void *data, size_t bytes)
{
    kj_text_format(fields, "%s = (void *)array_%u,\n", field, kj_freeze_array(w->freezer, data, bytes));
}

#define ADD_ARRAY(w, fields, field, items, count) \
    add_array(w, fields, field, items, (count) * sizeof *(items))

/* Takes over the IR. `made` is false if memory ran out in making that. */
static kj_status add_routine(writer *w, kj_text *fields, const char *field, kj_ir *ir, bool made,
                             uint32_t flags, uint64_t rows, kj_error **error)
{
    if (!made) {
        kj_ir_release(ir);
        return kj_out_of_memory(error);
    }
    kj_text_format(fields, "%s = {&plan_%u, ", field, w->freezer->plans);
    ADD_ARRAY(w, fields, ".numbers", ir->numbers.items, ir->numbers.count);
    kj_text_format(fields, "},\n");
    kj_routine *routine;
    KJ_TRY(kj_routine_create(&w->program->context, ir, flags, &routine, error));
    kj_status status = kj_routine_freeze(routine, w->freezer, rows, error);
    kj_routine_free(routine);
    return status;
}

/* Writes the family whose maps the writer holds. */
static kj_status add_family(writer *w, const kj_ir *ir, const kj_terms *terms, const kj_sited *sited,
                            size_t members, kj_error **error)
{
    uint32_t sites = sited->chain.site_count;
    if (ir->qubits + !!sites > KJ_MAX_STATE_QUBITS)
        return kj_check_states(ir->qubits, kj_program_amplitude_bytes(w->program), 1 + !!sites, error);
    kj_text fields = {0};
    kj_text_format(&fields, ".members = %zu, .elements = %u, .strings = %u, .sites = %u,\n", members,
                   ir->elements, kj_string_count(terms), sites);
    ADD_ARRAY(w, &fields, ".nodes", w->nodes.items, w->nodes.count);
    ADD_ARRAY(w, &fields, ".factors", w->factors.items, w->factors.count);
    ADD_ARRAY(w, &fields, ".outer_sites", w->sites.items, w->sites.count);
    kj_ir made = {0};
    kj_status status =
        add_routine(w, &fields, ".values", &made, kj_direct_ir(ir, terms, &made), 0, members, error);
    kj_derivative_shape shape = {
        .circuit = sited, .sites = sites, .strings = &terms->strings, .mode = KJ_MODE_TOTAL};
    if (status == KJ_OK && sites)
        status = add_routine(w, &fields, ".gradient", &made, kj_differentiate(&shape, &made), 0,
                             members * w->batch, error);
    kj_text_format(&w->freezer->source, "static const kj_family family_%u = {\n%s};\n", w->families++,
                   kj_text_data(&fields));
    w->freezer->source.failed |= fields.failed;
    kj_text_release(&fields);
    return status;
}

static bool count_up(kj_words *words, size_t count)
{
    if (!KJ_RESERVE(*words, count + 1))
        return false;
    for (words->count = 0; words->count < count; words->count++)
        words->items[words->count] = (uint32_t)words->count;
    return true;
}

static void add_products(writer *w, const uint32_t *factors, const size_t *ends, size_t factor_count)
{
    size_t strings = kj_string_count(&w->program->terms), longest = 0;
    for (size_t i = 0; i < strings; i++)
        longest = KJ_MAX(longest, ends[i] - (i ? ends[i - 1] : 0));
    kj_text_format(&w->fields, ".factor_count = %zu, .longest = %zu,\n", factor_count, longest);
    ADD_ARRAY(w, &w->fields, ".factors", factors, strings ? ends[strings - 1] : 0);
    ADD_ARRAY(w, &w->fields, ".ends", ends, strings);
}

/* The chain's numbers are those of the circuit that it was built from. */
static void add_angles(writer *w, const kj_node *nodes, size_t node_count, const kj_ir *ir)
{
    const kj_chain *chain = &w->chain;
    kj_text *fields = &w->fields;
    kj_text_format(fields, ".node_count = %zu,\n", node_count);
    ADD_ARRAY(w, fields, ".nodes", nodes, node_count);
    ADD_ARRAY(w, fields, ".numbers", ir->numbers.items, ir->numbers.count);
    kj_text_format(fields,
                   ".chain = {.numbers = (void *)array_%u, .columns = %u, .elements = %u, .node_count = %u, "
                   ".link_count = %u, .site_count = %u,\n",
                   w->freezer->arrays - 1, chain->columns, chain->elements, chain->node_count,
                   chain->link_count, chain->site_count);
    ADD_ARRAY(w, fields, ".nodes", chain->nodes, chain->node_count);
    ADD_ARRAY(w, fields, ".links", chain->links, chain->link_count);
    ADD_ARRAY(w, fields, ".sites", chain->sites, chain->site_count);
    kj_text_format(fields, "},\n");
}

/* One part, whose elements are the parameters and whose factors are the strings. */
static kj_status add_whole(writer *w, kj_error **error)
{
    const kj_ir *ir = &w->program->ir;
    const kj_terms *terms = &w->program->terms;
    uint32_t strings = kj_string_count(terms);
    w->batch = KJ_MAX(KJ_MIN(terms->observables, BATCH_ROWS), 1);
    kj_sited sited = {0};
    kj_node *nodes = kj_allocate(ir->elements, sizeof *nodes);
    size_t *ends = kj_allocate(strings, sizeof *ends);
    bool ok = nodes && ends && count_up(&w->nodes, ir->elements) && count_up(&w->factors, strings) &&
              kj_find_sites(ir, w->nodes.items, ir->elements, 0, &sited) &&
              count_up(&w->sites, sited.chain.site_count);
    kj_status status = ok ? KJ_OK : kj_out_of_memory(error);
    if (ok) {
        for (uint32_t i = 0; i < ir->elements; i++)
            nodes[i] = (kj_node){KJ_NODE_PARAMETER, i, 0};
        for (size_t i = 0; i < strings; i++)
            ends[i] = i + 1;
        w->chain = sited.chain;
        add_angles(w, nodes, ir->elements, &sited.ir);
        w->chain = (kj_chain){0};
        add_products(w, w->factors.items, ends, strings);
        status = strings ? add_family(w, ir, terms, &sited, 1, error) : KJ_OK;
    }
    kj_sited_release(&sited);
    kj_free(nodes);
    kj_free(ends);
    return status;
}

/* A shape's columns, and so its sites, are the elements that vary in any of its parts. */
static bool map_shape(writer *w, const kj_parts *parts, size_t number, const uint32_t *op_sites)
{
    size_t members, length;
    const uint32_t *member = kj_list_at(&parts->members, number, &members);
    w->nodes.count = w->factors.count = w->sites.count = w->columns.count = 0;
    bool ok = true;
    for (uint32_t element = 0; ok && element < parts->shapes.items[number].ir.elements; element++) {
        bool varies = false;
        for (size_t i = 0; !varies && i < members; i++)
            varies = op_sites[kj_list_at(&parts->sources, member[i], &length)[element]] != KJ_FIXED;
        ok = !varies || KJ_PUSH(w->columns, element);
    }
    for (size_t i = 0; ok && i < members; i++) {
        const uint32_t *factors = kj_list_at(&parts->factors, member[i], &length);
        ok = KJ_APPEND(w->factors, factors, length);
        const uint32_t *ops = kj_list_at(&parts->sources, member[i], &length);
        for (size_t j = 0; ok && j < length; j++)
            ok = KJ_PUSH(w->nodes, *kj_arguments(&parts->ir, &parts->ir.ops.items[ops[j]]));
        for (size_t j = 0; ok && j < w->columns.count; j++)
            ok = KJ_PUSH(w->sites, op_sites[ops[w->columns.items[j]]]);
    }
    return ok;
}

static kj_status add_shape(writer *w, const kj_parts *parts, size_t number, const uint32_t *op_sites,
                           kj_error **error)
{
    const kj_shape *shape = &parts->shapes.items[number];
    size_t members;
    kj_list_at(&parts->members, number, &members);
    kj_sited sited = {0};
    bool ok = map_shape(w, parts, number, op_sites) &&
              kj_find_sites(&shape->ir, w->columns.items, (uint32_t)w->columns.count, 0, &sited);
    kj_status status =
        ok ? add_family(w, &shape->ir, &shape->terms, &sited, members, error) : kj_out_of_memory(error);
    kj_sited_release(&sited);
    return status;
}

static kj_status add_parts(writer *w, const kj_parts *parts, kj_error **error)
{
    const kj_ir *ir = &parts->ir;
    const kj_factoring *factoring = &parts->factoring;
    size_t rows = BATCH_ROWS * parts->shapes.count / KJ_MAX(factoring->regions.list.count, 1);
    w->batch = (uint32_t)KJ_MAX(KJ_MIN(w->program->terms.observables, rows), 1);
    uint32_t *ops = kj_allocate(ir->ops.count, sizeof *ops);
    uint32_t *op_sites = kj_allocate(ir->ops.count, sizeof *op_sites);
    bool ok = ops && op_sites && count_up(&w->columns, w->program->ir.elements) &&
              kj_chain_build(&w->chain, ir, w->columns.items, w->program->ir.elements, 0, ops);
    kj_status status = ok ? KJ_OK : kj_out_of_memory(error);
    if (ok) {
        for (size_t i = 0; i < ir->ops.count; i++)
            op_sites[i] = KJ_FIXED;
        for (uint32_t site = 0; site < w->chain.site_count; site++)
            op_sites[ops[site]] = site;
        add_angles(w, ir->nodes.items, ir->nodes.count, ir);
        add_products(w, factoring->products.items.items, factoring->products.ends.items,
                     factoring->factors.ends.count);
    }
    for (size_t i = 0; status == KJ_OK && i < parts->shapes.count; i++)
        status = add_shape(w, parts, i, op_sites, error);
    kj_free(ops);
    kj_free(op_sites);
    return status;
}

static kj_status add_observables(writer *w, kj_error **error)
{
    const kj_program *program = w->program;
    kj_weights weights = kj_terms_weights(&program->terms);
    kj_text_format(&w->fields, ".weights = {.count = %zu, .observables = %u, .strings = %u, ", weights.count,
                   weights.observables, weights.strings);
    ADD_ARRAY(w, &w->fields, ".items", weights.items, weights.count);
    kj_text_format(&w->fields, "},\n");
    kj_parts *parts = NULL;
    if (weights.strings)
        KJ_TRY(kj_parts_create(&program->context, &program->ir, &program->terms.strings, KJ_GOAL_STRINGS,
                               &parts, error));
    kj_status status = parts ? add_parts(w, parts, error) : add_whole(w, error);
    kj_parts_free(parts);
    return status;
}

static kj_status add_library(writer *w, kj_error **error)
{
    const kj_program *program = w->program;
    kj_freezer *freezer = w->freezer;
    kj_text *source = &freezer->source;
    kj_text_format(source, "#include \"execute/variant.h\"\n#include \"runtime/aot/library/library.h\"\n");
    KJ_TRY(add_observables(w, error));
    kj_ir ir = {0};
    if (program->ir.qubits <= KJ_MAX_STATE_QUBITS)
        KJ_TRY(add_routine(w, &w->fields, ".state", &ir, kj_direct_ir(&program->ir, NULL, &ir), KJ_KEEP, 1,
                           error));
    if (!freezer->plans)
        return kj_fail(error, KJ_TOO_LARGE,
                       "a library would have nothing to compute: no machine holds a state of %u qubits, and "
                       "no observable depends on it",
                       program->ir.qubits);
    kj_text_format(source,
                   "const kj_library kj_this_library = {\n"
                   ".parameters = %u, .qubits = %u, .single = %u, .level = %u, .threads = %u, .batch = %u,\n"
                   "%s.family_count = %u, .families = (const kj_family *const[]){",
                   program->ir.elements, program->ir.qubits, program->context.options.settings.single,
                   freezer->level, program->asked_threads, w->batch, kj_text_data(&w->fields), w->families);
    for (uint32_t i = 0; i < w->families; i++)
        kj_text_format(source, "&family_%u,\n", i);
    kj_text_format(source,
                   "0}};\n"
                   "const kj_variant *kj_variant_for(kj_layout layout) { (void)layout; return &kj_%s; }\n",
                   freezer->variant);
    return source->failed || w->fields.failed ? kj_out_of_memory(error) : KJ_OK;
}

kj_status kj_freeze_program(const kj_program *program, kj_freezer *freezer, kj_error **error)
{
    writer w = {.program = program, .freezer = freezer};
    kj_status status = add_library(&w, error);
    kj_text_release(&w.fields);
    kj_chain_release(&w.chain);
    kj_free(w.nodes.items);
    kj_free(w.factors.items);
    kj_free(w.sites.items);
    kj_free(w.columns.items);
    return status;
}
