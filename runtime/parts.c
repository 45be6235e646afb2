#include "runtime/parts.h"

#include <string.h>

#include "ir/angles.h"
#include "ir/structure.h"
#include "passes/derive/dependence.h"
#include "passes/pipeline.h"
#include "runtime/system/memory_limits.h"
#include "support/bits.h"

/* Up to the first width, a run is too quick to repay an analysis. Up to the second, the reference backend
 * stays a plain check of the others, and so a seed must give the whole circuit's samples on all of them. */
enum { SMALL_QUBITS = 13, PLAIN_QUBITS = 20 };

bool kj_is_worth_reducing(const kj_context *context, const kj_ir *ir, kj_goal goal)
{
    const kj_settings *settings = &context->options.settings;
    bool plain = goal == KJ_GOAL_SAMPLES || context->backend->as_written;
    bool any = kj_is_enabled(settings, KJ_SWITCH_IDLE) || kj_is_enabled(settings, KJ_SWITCH_KNOWN) ||
               kj_is_enabled(settings, KJ_SWITCH_CONES) || kj_is_enabled(settings, KJ_SWITCH_PIECES);
    uint32_t least = !kj_is_enabled(settings, KJ_SWITCH_WEIGH) ? 0 : plain ? PLAIN_QUBITS : SMALL_QUBITS;
    return any && !ir->state_input && ir->qubits > least;
}

void kj_parts_free(kj_parts *parts)
{
    if (!parts)
        return;
    for (size_t i = 0; i < parts->shapes.count; i++) {
        kj_shape *shape = &parts->shapes.items[i];
        if (shape->evaluator)
            shape->evaluator->release(shape->evaluator);
        kj_terms_release(&shape->terms);
        kj_ir_release(&shape->ir);
    }
    kj_free(parts->shapes.items);
    kj_lists_release(&parts->members);
    kj_lists_release(&parts->factors);
    kj_lists_release(&parts->sources);
    kj_factoring_release(&parts->factoring);
    kj_ir_release(&parts->ir);
    kj_free(parts);
}

const kj_operand *kj_parts_factor(const kj_parts *parts, uint32_t factor, size_t *count)
{
    const uint32_t *key = kj_table_key(&parts->factoring.factors, factor, count);
    *count = *count / sizeof *key - 1;
    return key + 1;
}

kj_status kj_parts_check(const kj_context *context, const kj_parts *parts, double copies, kj_error **error)
{
    kj_error *cause = NULL;
    kj_status status = kj_check_store(context, parts->widest, copies, error ? &cause : NULL);
    if (cause)
        kj_error_set(error, status,
                     "the circuit reduces, but its largest piece still has %u of its %u qubits: %s",
                     parts->widest, parts->ir.qubits, kj_error_message(cause));
    kj_error_free(cause);
    return status;
}

static uint32_t find_widest(const kj_regions *regions)
{
    uint32_t widest = 0;
    for (size_t i = 0; i < regions->list.count; i++)
        widest = KJ_MAX(widest, regions->list.items[i].width);
    return widest;
}

typedef struct analysis {
    const kj_context *context;
    const kj_settings *settings;
    kj_parts *parts;
    kj_finder *finder;
    kj_regions pieces;
} analysis;

static kj_status split(analysis *a, const kj_ir *circuit, const kj_table *joined, kj_error **error)
{
    kj_ir *ir = &a->parts->ir;
    bool ok = kj_ir_copy_data(circuit, ir);
    for (size_t i = 0; ok && i < circuit->ops.count; i++)
        if (circuit->ops.items[i].kind != KJ_OP_MEASURE && circuit->ops.items[i].kind != KJ_OP_BLOCK)
            ok = kj_ir_append_copy(ir, circuit, &circuit->ops.items[i]);
    if (!ok)
        return kj_out_of_memory(error);
    KJ_TRY(kj_run_passes(ir, KJ_PHASE_SIMPLIFY, a->settings, KJ_KEEP, KJ_SWITCH_COUNT, error));
    size_t kept = 0;
    a->parts->phase = kj_angle_eighths(ir, 0);
    for (size_t i = 0; i < ir->ops.count; i++)
        if (ir->ops.items[i].operand_count)
            ir->ops.items[kept++] = ir->ops.items[i];
        else
            a->parts->phase = kj_angle_sum(ir, a->parts->phase, *kj_arguments(ir, &ir->ops.items[i]));
    ir->ops.count = kept;
    if (a->parts->phase != KJ_NO_ANGLE)
        a->finder = kj_finder_create(ir, a->settings);
    return a->finder && kj_find_pieces(a->finder, joined, &a->pieces) ? KJ_OK : kj_out_of_memory(error);
}

/* A piece up to this wide can be run whole, with room for a second state to differentiate it. Samples must
 * not depend on the machine, and gain from any narrowing. */
static uint32_t find_fit(const analysis *a, uint32_t most, kj_goal goal)
{
    if (goal == KJ_GOAL_SAMPLES)
        return PLAIN_QUBITS;
    uint32_t width = KJ_MIN(most, KJ_MAX_STATE_QUBITS);
    while (width > SMALL_QUBITS && kj_check_store(a->context, width, 2, NULL) != KJ_OK)
        width--;
    return width;
}

static kj_status find_regions(analysis *a, const kj_ir *ir, const kj_table *strings, kj_goal goal,
                              kj_error **error)
{
    kj_factoring *factoring = &a->parts->factoring;
    bool weighs = kj_is_enabled(a->settings, KJ_SWITCH_WEIGH);
    KJ_TRY(split(a, ir, goal == KJ_GOAL_PIECES ? strings : NULL, error));
    if (goal == KJ_GOAL_STATE) {
        factoring->regions = a->pieces;
        a->pieces = (kj_regions){0};
        return KJ_OK;
    }
    kj_factor_options options = {goal != KJ_GOAL_PIECES && kj_is_enabled(a->settings, KJ_SWITCH_CONES),
                                 weighs, find_fit(a, find_widest(&a->pieces), goal)};
    return kj_factor_strings(a->finder, &a->pieces, strings, options, factoring) ? KJ_OK
                                                                                 : kj_out_of_memory(error);
}

static bool pays(const analysis *a, const kj_ir *ir, kj_goal goal)
{
    const kj_parts *parts = a->parts;
    uint32_t fit = find_fit(a, ir->qubits, goal);
    if (!kj_is_enabled(a->settings, KJ_SWITCH_WEIGH) || (parts->widest < ir->qubits && ir->qubits > fit))
        return true;
    double strings = (double)parts->factoring.products.ends.count;
    return parts->widest <= KJ_MAX_STATE_QUBITS &&
           parts->cost <= 0.6 * kj_region_cost(ir->qubits, (double)parts->ir.ops.count + strings);
}

static bool weigh(kj_parts *parts)
{
    const kj_factoring *factoring = &parts->factoring;
    size_t count = factoring->factors.ends.count, length;
    uint32_t *owners = kj_allocate(count, sizeof *owners);
    for (uint32_t i = 0; owners && i < count; i++)
        owners[i] = kj_parts_factor(parts, i, &length)[-1];
    bool ok = owners && kj_lists_group(&parts->factors, owners, count, factoring->regions.list.count);
    kj_free(owners);
    parts->widest = find_widest(&factoring->regions);
    for (size_t i = 0; ok && i < factoring->regions.list.count; i++) {
        const kj_region *region = &factoring->regions.list.items[i];
        kj_list_at(&parts->factors, i, &length);
        parts->cost += kj_region_cost(region->width, (double)region->op_count + (double)length);
    }
    return ok;
}

typedef struct shaper {
    kj_parts *parts;
    uint32_t *labels, *shape_of;
    kj_words operands, sources;
    kj_table keys;
    kj_text key;
} shaper;

/* The operands of a marginal keep their order, which is that of its bits. */
static bool add_strings(shaper *s, const uint32_t *factors, size_t count, kj_table *strings)
{
    for (size_t i = 0, length; i < count; i++) {
        const kj_operand *operands = kj_parts_factor(s->parts, factors[i], &length);
        if (!KJ_RESERVE(s->operands, length))
            return false;
        for (size_t j = 0; j < length; j++)
            s->operands.items[j] =
                kj_make_operand(s->labels[kj_qubit_of(operands[j])], kj_role_of(operands[j]));
        if (kj_table_add(strings, s->operands.items, length * sizeof *operands) == KJ_NOT_FOUND)
            return false;
    }
    return true;
}

static uint32_t find_shape(shaper *s, const kj_shape *shape)
{
    const kj_table *strings = &shape->terms.strings;
    const size_t sizes[] = {shape->ir.numbers.count, strings->ends.count};
    s->key.bytes.count = 0;
    kj_text_append(&s->key, (const char *)sizes, sizeof sizes);
    kj_ir_serialize(&shape->ir, &s->key);
    kj_text_append(&s->key, (const char *)shape->ir.numbers.items, sizes[0] * sizeof(double));
    kj_text_append(&s->key, (const char *)strings->ends.items, sizes[1] * sizeof(size_t));
    kj_text_append(&s->key, strings->bytes.items, strings->bytes.count);
    return s->key.failed ? KJ_NOT_FOUND : kj_table_add(&s->keys, s->key.bytes.items, s->key.bytes.count);
}

static bool add_part(shaper *s, size_t index)
{
    kj_parts *parts = s->parts;
    const kj_factoring *factoring = &parts->factoring;
    const kj_region *region = &factoring->regions.list.items[index];
    size_t count, length = 0;
    const uint32_t *factors = kj_list_at(&parts->factors, index, &count);
    const kj_operand *anchor =
        count && factoring->cones.items[index] ? kj_parts_factor(parts, *factors, &length) : NULL;
    kj_shape shape = {.cost = kj_region_cost(region->width, (double)region->op_count + (double)count)};
    s->sources.count = 0;
    bool ok = kj_extract_region(&parts->ir, &factoring->regions, region, anchor, length, s->labels, &shape.ir,
                                &s->sources) &&
              add_strings(s, factors, count, &shape.terms.strings) &&
              KJ_APPEND(parts->sources.items, s->sources.items, s->sources.count) &&
              KJ_PUSH(parts->sources.ends, parts->sources.items.count) && KJ_RESERVE(parts->shapes, 1);
    s->shape_of[index] = ok ? find_shape(s, &shape) : KJ_NOT_FOUND;
    if (s->shape_of[index] == parts->shapes.count) {
        parts->shapes.items[parts->shapes.count++] = shape;
    } else {
        kj_terms_release(&shape.terms);
        kj_ir_release(&shape.ir);
    }
    return s->shape_of[index] != KJ_NOT_FOUND;
}

static kj_status make_shapes(const kj_context *context, kj_parts *parts, kj_goal goal, kj_error **error)
{
    static const kj_terms no_terms;
    size_t count = parts->factoring.regions.list.count;
    shaper s = {.parts = parts,
                .labels = kj_allocate(parts->ir.qubits, sizeof *s.labels),
                .shape_of = kj_allocate(count, sizeof *s.shape_of)};
    bool ok = s.labels && s.shape_of;
    for (size_t i = 0; ok && i < count; i++)
        ok = add_part(&s, i);
    ok = ok && kj_lists_group(&parts->members, s.shape_of, count, parts->shapes.count);
    kj_free(s.labels);
    kj_free(s.shape_of);
    kj_free(s.operands.items);
    kj_free(s.sources.items);
    kj_table_release(&s.keys);
    kj_text_release(&s.key);
    if (!ok)
        return kj_out_of_memory(error);
    for (size_t i = 0; i < parts->shapes.count; i++) {
        kj_shape *shape = &parts->shapes.items[i];
        KJ_TRY(kj_direct_create(context, &shape->ir, goal < KJ_GOAL_MARGINAL ? &shape->terms : &no_terms,
                                &shape->evaluator, error));
    }
    return KJ_OK;
}

kj_status kj_parts_create(const kj_context *context, const kj_ir *ir, const kj_table *strings, kj_goal goal,
                          kj_parts **parts, kj_error **error)
{
    *parts = NULL;
    if (!kj_is_worth_reducing(context, ir, goal))
        return KJ_OK;
    analysis a = {
        .context = context, .settings = &context->options.settings, .parts = kj_allocate(1, sizeof *a.parts)};
    if (!a.parts)
        return kj_out_of_memory(error);
    kj_status status = find_regions(&a, ir, strings, goal, error);
    kj_finder_free(a.finder);
    kj_regions_release(&a.pieces);
    if (status == KJ_OK && !weigh(a.parts))
        status = kj_out_of_memory(error);
    bool used = status == KJ_OK && pays(&a, ir, goal);
    if (used)
        status = make_shapes(context, a.parts, goal, error);
    if (used && status == KJ_OK)
        *parts = a.parts;
    else
        kj_parts_free(a.parts);
    return status;
}
