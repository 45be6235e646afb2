/* From a partition to the rule `product` or `tensor_product`, with a leaf for each shape. */
#include "ir/channels.h"
#include "ir/dynamic.h"
#include "runtime/recipe/builder.h"
#include "runtime/rules/families.h"
#include "support/bits.h"
#include "support/links.h"

/* For each qubit, and then for none, the bits of a sample that it is measured into. The pieces of a dynamic
 * circuit give the bits themselves. */
static bool list_copies(const kj_ir *ir, bool is_dynamic, kj_lists *copies)
{
    if (is_dynamic) {
        bool ok = true;
        for (uint32_t bit = 0, bits = kj_sample_bits(ir); ok && bit < bits; bit++)
            ok = kj_lists_add(copies, &bit, 1);
        return ok;
    }
    uint32_t *sources = kj_trace_bits(ir);
    bool ok = sources && kj_lists_group(copies, sources, kj_sample_bits(ir), (size_t)ir->qubits + 1);
    kj_free(sources);
    return ok;
}

/* The one string of a distribution or a sample: the qubits that it reads. */
static bool list_read_qubits(const kj_ir *ir, const kj_query *query, bool is_dynamic, kj_lists *read)
{
    kj_lists copies = {0};
    bool samples = query->readout == KJ_READ_SAMPLES, ok = !samples || list_copies(ir, is_dynamic, &copies);
    uint32_t sampled = is_dynamic ? kj_list_count(&copies) : ir->qubits;
    for (uint32_t i = 0; ok && i < (samples ? sampled : query->qubit_count); i++) {
        size_t count;
        if (!samples || kj_list_at(&copies, i, &count))
            ok = KJ_PUSH(read->items, kj_make_operand(samples ? i : query->qubits[i], KJ_ROLE_IF_ONE));
    }
    kj_lists_release(&copies);
    return ok && kj_lists_close(read);
}

static bool reads_qubits(kj_readout readout)
{
    return readout == KJ_READ_PROBABILITIES || readout == KJ_READ_SAMPLES;
}

static kj_status split(const kj_builder *b, const kj_ir *ir, const kj_query *query, bool is_dynamic,
                       kj_partition *partition, bool *pays, kj_error **error)
{
    const kj_settings *settings = &b->context->options.settings;
    kj_lists read = {0};
    kj_query asked = *query;
    asked.strings = reads_qubits(query->readout) ? &read : query->strings;
    kj_status status;
    if (asked.strings == &read && !list_read_qubits(ir, query, is_dynamic, &read))
        status = kj_out_of_memory(error);
    else if (is_dynamic)
        status = kj_split_dynamic(ir, &asked, settings, partition, pays, error);
    else
        status = kj_split_circuit(ir, &asked, settings, b->context->fit, partition, pays, error);
    kj_lists_release(&read);
    return status;
}

kj_status kj_try_slicing(const kj_builder *b, const kj_ir *ir, const kj_query *query, kj_partition *partition,
                         bool *pays, kj_error **error)
{
    return split(b, ir, query, true, partition, pays, error);
}

/* Up to this width, a device should apply a gate to a row sooner than the host can bind it. Pieces then save
 * little, and each family of them costs a wait. */
static bool is_small_for_device(const kj_context *context, uint32_t qubits)
{
    enum { SMALL_DEVICE_QUBITS = 16 };
    return context->backend->store->batch_bytes && qubits <= SMALL_DEVICE_QUBITS &&
           kj_is_enabled(&context->options.settings, KJ_SWITCH_WEIGH);
}

kj_status kj_try_split(const kj_builder *b, const kj_ir *ir, const kj_query *query, kj_partition *partition,
                       bool *pays, kj_error **error)
{
    const kj_settings *settings = &b->context->options.settings;
    bool plain = query->readout == KJ_READ_SAMPLES || b->context->backend->as_written;
    *pays = false;
    /* A state is as large as the work of making it, and the scheduler grows it late anyway. These cones
     * hold only for unitary ops, and for the engine `density` even a reset has become a channel. */
    if (kj_takes_states(query) || query->readout == KJ_READ_STATE || query->readout == KJ_READ_DENSITY ||
        !kj_is_worth_splitting(settings, ir->qubits, plain) || is_small_for_device(b->context, ir->qubits) ||
        kj_has_noise(ir))
        return KJ_OK;
    return split(b, ir, query, false, partition, pays, error);
}

typedef struct product_builder {
    kj_builder *b;
    const kj_partition *partition;
    const kj_query *query;
    uint32_t *op_sites; /* for each op of the partition, its site or KJ_FIXED */
    bool coupled;       /* the factors' cotangents depend on each other's values */
    kj_words gathered;  /* the span that is being made */
    kj_words varying;   /* the elements of the current shape that are sites in any of its pieces */
    kj_words read;      /* the qubits that its distribution or its sample reads */
    kj_words children[KJ_ROUNDS];
} product_builder;

static void gather(product_builder *p, const uint32_t *items, size_t count)
{
    p->b->out_of_memory |= !KJ_APPEND(p->gathered, items, count);
}

static void gather_one(product_builder *p, uint32_t item)
{
    gather(p, &item, 1);
}

static kj_span store_gathered(product_builder *p)
{
    kj_span span = KJ_STORE_ARRAY(p->b, p->gathered);
    p->gathered.count = 0;
    return span;
}

static kj_span store_lists(product_builder *p, const kj_lists *lists, const uint32_t *pieces, size_t count)
{
    for (size_t i = 0, length; i < count; i++) {
        const uint32_t *items = kj_list_at(lists, pieces[i], &length);
        gather(p, items, length);
    }
    return store_gathered(p);
}

static void find_varying(product_builder *p, const kj_ir *shape, const uint32_t *pieces, size_t count)
{
    p->varying.count = 0;
    for (uint32_t element = 0; p->query->columns && element < shape->elements; element++) {
        bool varies = false;
        for (size_t i = 0, length; !varies && i < count; i++)
            varies = p->op_sites[kj_list_at(&p->partition->sources, pieces[i], &length)[element]] != KJ_FIXED;
        p->b->out_of_memory |= varies && !KJ_PUSH(p->varying, element);
    }
}

static void store_family(product_builder *p, size_t number, kj_family *family)
{
    const kj_partition *partition = p->partition;
    const kj_factoring *factoring = &partition->factoring;
    const kj_subcircuit *shape = &partition->shapes.items[number];
    size_t count, length;
    const uint32_t *pieces = kj_list_at(&partition->members, number, &count);
    family->members = (uint32_t)count;
    family->cost = shape->cost;
    family->shot_bits = kj_sample_bits(&shape->ir);
    family->entries = store_lists(p, &partition->entries, pieces, count);
    family->factors = store_lists(p, &partition->factors, pieces, count);

    for (size_t i = 0; i < count; i++)
        gather(p, kj_region_qubits(&factoring->regions, &factoring->regions.list.items[pieces[i]]),
               shape->ir.qubits);
    family->qubits = store_gathered(p);
    for (size_t i = 0; i < count; i++)
        gather_one(p, factoring->cones.count && factoring->cones.items[pieces[i]]);
    family->is_cone = store_gathered(p);
    for (size_t i = 0; i < count; i++) {
        const uint32_t *ops = kj_list_at(&partition->sources, pieces[i], &length);
        for (size_t j = 0; j < length; j++)
            gather_one(p, *kj_arguments(&partition->ir, &partition->ir.ops.items[ops[j]]));
    }
    family->angles = store_gathered(p);

    find_varying(p, &shape->ir, pieces, count);
    for (size_t i = 0; i < count; i++)
        for (size_t j = 0; j < p->varying.count; j++)
            gather_one(p,
                       p->op_sites[kj_list_at(&partition->sources, pieces[i], &length)[p->varying.items[j]]]);
    family->sites = store_gathered(p);

    if (!reads_qubits(p->query->readout))
        return;
    for (size_t i = 0; i < count; i++) {
        uint32_t factor = *kj_list_at(&partition->factors, pieces[i], &length);
        const kj_operand *operands = kj_factor_operands(&factoring->factors, factor, &length);
        for (size_t j = 0; j < length; j++)
            gather_one(p, kj_qubit_of(operands[j]));
    }
    family->read = store_gathered(p);
    p->read.count = 0;
    for (size_t j = 0; j < shape->strings.items.count; j++)
        p->b->out_of_memory |= !KJ_PUSH(p->read, kj_qubit_of(shape->strings.items.items[j]));
    family->read_locally = KJ_STORE_ARRAY(p->b, p->read);
}

/* What a shape is asked in a round, or KJ_READ_NOTHING. */
static kj_readout choose_readout(const product_builder *p, unsigned round)
{
    kj_readout readout = p->query->readout;
    const kj_readout_traits *traits = &kj_readouts[readout];
    if (!traits->needs_unitary)
        return round == KJ_ROUND_VALUES ? readout : KJ_READ_NOTHING;
    if (!p->varying.count && readout != KJ_READ_SUM_VARIANCE)
        return round == KJ_ROUND_VALUES && (p->coupled || traits->extents[KJ_VALUES]) ? KJ_READ_EXPECTATIONS
                                                                                      : KJ_READ_NOTHING;
    /* The value of a product needs that of each factor. */
    if (round == KJ_ROUND_DERIVATIVES)
        return readout == KJ_READ_GRADIENT ? KJ_READ_VJP : readout;
    if (!p->coupled)
        return KJ_READ_NOTHING;
    if (round == KJ_ROUND_VALUES)
        return readout == KJ_READ_HVP ? KJ_READ_JVP : KJ_READ_EXPECTATIONS;
    return readout == KJ_READ_HVP ? KJ_READ_VJP : KJ_READ_NOTHING;
}

/* A leaf's columns are ops. Each element of its shape is the angle of one, and they are in the same order. */
static kj_status add_static_piece(kj_builder *b, const kj_ir *ir, kj_query query, uint32_t members,
                                  kj_error **error)
{
    bool done;
    KJ_TRY(kj_try_clifford(b, ir, &query, members, &done, error));
    uint32_t *ops = done ? NULL : kj_allocate(query.columns, sizeof *ops);
    if (!ops)
        return done ? KJ_OK : kj_out_of_memory(error);
    for (uint32_t op = 0, site = 0; site < query.columns; op++) {
        if (!kj_angle_count(&ir->ops.items[op]))
            continue;
        kj_node angle = ir->nodes.items[*kj_arguments(ir, &ir->ops.items[op])];
        if (angle.kind == KJ_NODE_PARAMETER && angle.left == query.wrt[site])
            ops[site++] = op;
    }
    query.wrt = ops;
    kj_status status = kj_add_leaf(b, ir, &query, members, error);
    kj_free(ops);
    return status;
}

static kj_status add_children(product_builder *p, const kj_subcircuit *shape, uint32_t members, double *cost,
                              kj_error **error)
{
    const kj_ir *ir = &shape->ir;
    for (unsigned round = 0; round < KJ_ROUNDS; round++) {
        kj_query query = {.readout = choose_readout(p, round),
                          .log_shots = p->b->log_shots,
                          .strings = &kj_no_lists,
                          .wrt = p->varying.items};
        if (kj_readouts[query.readout].of_observables)
            query.strings = &shape->strings;
        query.observables = kj_list_count(query.strings);
        query.columns = kj_readouts[query.readout].needs_unitary ? (uint32_t)p->varying.count : 0;
        if (query.readout == KJ_READ_PROBABILITIES) {
            query.qubits = p->read.items;
            query.qubit_count = (uint32_t)p->read.count;
        }
        if (query.readout != KJ_READ_NOTHING) {
            KJ_TRY(p->partition->is_dynamic ? kj_add_piece(p->b, ir, &query, error)
                                            : add_static_piece(p->b, ir, query, members, error));
            *cost += members * shape->cost;
        }
        kj_note_child(p->b, &p->children[round], query.readout != KJ_READ_NOTHING);
    }
    return KJ_OK;
}

static kj_status add_families(product_builder *p, const kj_ir *ir, kj_family *families, kj_error **error)
{
    kj_builder *b = p->b;
    const kj_partition *partition = p->partition;
    const kj_lists *products = &partition->factoring.products;
    const kj_readout_traits *traits = &kj_readouts[p->query->readout];
    kj_product product = {.nodes = KJ_STORE_ARRAY(b, partition->ir.nodes),
                          .phase = partition->phase,
                          .factor_count = (uint32_t)partition->factoring.factors.ends.count,
                          .factors = KJ_STORE_ARRAY(b, products->items),
                          .ends = KJ_STORE_ARRAY(b, products->ends)};
    for (size_t i = 0, count; i < kj_list_count(products); i++) {
        kj_list_at(products, i, &count);
        product.longest = KJ_MAX(product.longest, (uint32_t)count);
    }
    p->coupled = product.longest > 1 && traits->takes_cotangents;
    if (p->query->readout == KJ_READ_SAMPLES) {
        kj_lists copies = {0};
        b->out_of_memory |= !list_copies(ir, partition->is_dynamic, &copies);
        product.bits = kj_sample_bits(ir);
        product.copies = KJ_STORE_ARRAY(b, copies.items);
        product.copy_ends = KJ_STORE_ARRAY(b, copies.ends);
        kj_lists_release(&copies);
    }
    for (size_t i = 0; i < partition->shapes.count; i++) {
        store_family(p, i, &families[i]);
        KJ_TRY(add_children(p, &partition->shapes.items[i], families[i].members, &product.cost, error));
    }
    product.families = kj_store_span(b, families, partition->shapes.count, sizeof *families);
    for (unsigned round = 0; round < KJ_ROUNDS; round++)
        gather(p, p->children[round].items, p->children[round].count);
    kj_rule_kind rule =
        traits->of_observables || traits->needs_unitary ? KJ_RULE_PRODUCT : KJ_RULE_TENSOR_PRODUCT;
    return kj_add_node(b, rule, ir, p->query, KJ_STORE_STRUCT(b, product), &p->gathered, error);
}

kj_status kj_add_product(kj_builder *b, const kj_ir *ir, const kj_partition *partition, const kj_query *query,
                         kj_error **error)
{
    size_t ops = query->columns ? partition->ir.ops.count : 0;
    product_builder p = {
        .b = b, .partition = partition, .query = query, .op_sites = kj_allocate(ops, sizeof *p.op_sites)};
    kj_family *families = kj_allocate(partition->shapes.count, sizeof *families);
    for (size_t op = 0; p.op_sites && op < ops; op++)
        p.op_sites[op] = KJ_FIXED;
    for (uint32_t site = 0; p.op_sites && site < query->columns; site++)
        p.op_sites[query->wrt[site]] = site;
    b->made->is_split = true;
    kj_status status =
        p.op_sites && families ? add_families(&p, ir, families, error) : kj_out_of_memory(error);
    for (unsigned round = 0; round < KJ_ROUNDS; round++)
        kj_free(p.children[round].items);
    kj_free(p.gathered.items);
    kj_free(p.varying.items);
    kj_free(p.read.items);
    kj_free(p.op_sites);
    kj_free(families);
    return status;
}
