/* Splits a dynamic circuit into the pieces of its slices. Either one slice serves all the strings, or each
 * has its own, which is its light cone, whichever costs less.
 *
 * A piece that holds a postselection or a call is kept even if nothing reads it, so that the call is made and
 * an impossible postselection is found. It has one factor, which is in no product. */
#include <math.h>
#include <stdlib.h>

#include "ir/angles.h"
#include "ir/channels.h"
#include "ir/dynamic.h"
#include "passes/reduce/slices.h"
#include "passes/reduce/split.h"
#include "passes/reduce/subprogram.h"
#include "support/bits.h"

enum { SEARCH_COST = 1 << 7, MOST_FORKS = 40 };

double kj_branching_cost(uint32_t width, double ops, uint32_t forks, kj_readout readout)
{
    /* Some outcomes are certain, and the later forks repeat little. Shots bound the branches anyway. */
    bool has_shots = readout == KJ_READ_SAMPLES || readout == KJ_READ_ESTIMATES;
    double branches = has_shots ? 1 : exp2(KJ_MIN(forks, MOST_FORKS) / 2.0);
    return branches * (kj_region_cost(width, ops) + forks * kj_region_cost(0, 0));
}

/* One way to factor the strings. */
typedef struct slicing {
    kj_factoring factoring;
    kj_table distinct; /* the nodes of each region */
    double cost;
    uint32_t widest;
} slicing;

typedef struct dynamic_splitter {
    const kj_ir *ir;
    const kj_query *query;
    kj_slicer slicer;
    uint32_t sides;              /* 2 if the pieces are density matrices, and else 1 */
    uint32_t first_wire;         /* that the strings' operands count from: 0, or that of bit 0 */
    uint32_t *regions;           /* by the first node of a piece */
    KJ_ARRAY(uint64_t) pairs;    /* to be sorted by their high halves */
    kj_words key, qubits, reads; /* the last is by region: whether it has a factor */
} dynamic_splitter;

static int compare_pairs(const void *a, const void *b)
{
    uint64_t left = *(const uint64_t *)a, right = *(const uint64_t *)b;
    return (left > right) - (left < right);
}

static bool push_pair(dynamic_splitter *s, uint32_t high, uint32_t low)
{
    return KJ_PUSH(s->pairs, (uint64_t)high << 32 | low);
}

/* Puts the low halves of the sorted pairs that share the high half of pair `*next` after `key`'s words. */
static bool take_group(dynamic_splitter *s, size_t *next)
{
    bool ok = true;
    for (uint64_t high = s->pairs.items[*next] >> 32;
         ok && *next < s->pairs.count && s->pairs.items[*next] >> 32 == high; ++*next)
        ok = KJ_PUSH(s->key, (uint32_t)s->pairs.items[*next]);
    return ok;
}

static uint32_t count_forks(const kj_ir *ir, const uint32_t *ops, size_t count)
{
    uint32_t forks = 0;
    for (size_t i = 0; i < count; i++)
        forks += kj_collapses(&ir->ops.items[ops[i]]) && ir->ops.items[ops[i]].kind != KJ_OP_POSTSELECT;
    return forks;
}

/* Of the nodes in `key`. */
static bool add_region(dynamic_splitter *s, slicing *way, bool is_cone)
{
    const kj_ir *ir = s->ir;
    uint32_t ops = 0, width = 0;
    bool ok = true;
    s->qubits.count = 0;
    for (size_t i = 0; ok && i < s->key.count && s->key.items[i] < ir->ops.count + ir->qubits; i++) {
        if (s->key.items[i] >= ir->ops.count) {
            ok = KJ_PUSH(s->qubits, s->key.items[i] - (uint32_t)ir->ops.count);
            continue;
        }
        const kj_op *op = &ir->ops.items[s->key.items[ops++]];
        for (uint32_t k = 0; ok && k < op->operand_count; k++)
            ok = KJ_PUSH(s->qubits, kj_qubit_of(kj_operands(ir, op)[k]));
    }
    /* A piece that is all classical still needs a qubit to be read. */
    if (!ok || (!s->qubits.count && !KJ_PUSH(s->qubits, 0)))
        return false;
    kj_sort_operands(s->qubits.items, s->qubits.count);
    for (size_t i = 0; i < s->qubits.count; i++)
        if (!i || s->qubits.items[i] != s->qubits.items[width - 1])
            s->qubits.items[width++] = s->qubits.items[i];
    way->cost +=
        kj_branching_cost(s->sides * width, ops, count_forks(ir, s->key.items, ops), s->query->readout);
    way->widest = KJ_MAX(way->widest, width);
    kj_regions *regions = &way->factoring.regions;
    return KJ_PUSH(regions->list, (kj_region){regions->words.count, width, ops}) &&
           KJ_APPEND(regions->words, s->qubits.items, width) &&
           KJ_APPEND(regions->words, s->key.items, ops) && KJ_PUSH(way->factoring.cones, is_cone) &&
           KJ_PUSH(s->reads, false);
}

static uint32_t final_node(const dynamic_splitter *s, kj_operand operand)
{
    return s->slicer.finals.items[s->first_wire + kj_qubit_of(operand)];
}

/* Slices for the strings from `first` to `end`, and finds the region of each piece. */
static bool find_regions(dynamic_splitter *s, slicing *way, uint32_t first, uint32_t end, bool is_cone)
{
    /* A product of estimates has other statistics than the shots of a whole string. */
    bool joins = s->query->readout == KJ_READ_ESTIMATES || s->query->readout == KJ_READ_SUM_VARIANCE;
    kj_slicer *slicer = &s->slicer;
    kj_slice_restart(slicer);
    for (size_t string = first, count; string < end; string++) {
        const kj_operand *operands = kj_list_at(s->query->strings, string, &count);
        for (size_t i = 0; i < count; i++) {
            if (final_node(s, operands[i]) != KJ_NO_VALUE)
                kj_slice_add(slicer, final_node(s, operands[i]));
            if (joins)
                kj_slice_join(slicer, final_node(s, operands[i]), final_node(s, *operands));
        }
    }
    way->cost += (double)slicer->nodes.count * SEARCH_COST * is_cone;
    bool ok = KJ_RESERVE(s->pairs, 1);
    s->pairs.count = 0;
    for (size_t i = 0; ok && i < slicer->nodes.count; i++)
        ok = push_pair(s, kj_slice_piece(slicer, slicer->nodes.items[i]), slicer->nodes.items[i]);
    if (ok)
        qsort(s->pairs.items, s->pairs.count, sizeof *s->pairs.items, compare_pairs);
    for (size_t next = 0; ok && next < s->pairs.count;) {
        s->key.count = 0;
        if (!take_group(s, &next))
            return false;
        uint32_t region = kj_table_add(&way->distinct, s->key.items, s->key.count * sizeof *s->key.items);
        s->regions[*s->key.items] = region;
        ok = region != KJ_NOT_FOUND &&
             (region < way->factoring.regions.list.count || add_region(s, way, is_cone));
    }
    return ok;
}

static uint32_t add_factor(const dynamic_splitter *s, slicing *way)
{
    s->reads.items[*s->key.items] = true;
    return kj_table_add(&way->factoring.factors, s->key.items, s->key.count * sizeof *s->key.items);
}

/* Cuts a string where the current slice's pieces part. Bits that nothing writes are in no factor. */
static bool cut_string(dynamic_splitter *s, slicing *way, uint32_t string)
{
    size_t count;
    const kj_operand *operands = kj_list_at(s->query->strings, string, &count);
    bool ok = true;
    s->pairs.count = 0;
    for (uint32_t i = 0; ok && i < count; i++)
        if (final_node(s, operands[i]) != KJ_NO_VALUE)
            ok = push_pair(s, s->regions[kj_slice_piece(&s->slicer, final_node(s, operands[i]))], i);
    qsort(s->pairs.items, s->pairs.count, sizeof *s->pairs.items, compare_pairs);
    for (size_t next = 0; ok && next < s->pairs.count;) {
        s->key.count = 0;
        if (!KJ_PUSH(s->key, (uint32_t)(s->pairs.items[next] >> 32)) || !take_group(s, &next))
            return false;
        for (size_t i = 1; i < s->key.count; i++)
            s->key.items[i] = operands[s->key.items[i]];
        uint32_t factor = add_factor(s, way);
        ok = factor != KJ_NOT_FOUND && KJ_PUSH(way->factoring.products.items, factor);
    }
    return ok && kj_lists_close(&way->factoring.products);
}

/* Stops early once the cost passes the budget. */
static bool factor_strings(dynamic_splitter *s, slicing *way, bool by_cones, double budget)
{
    uint32_t strings = kj_list_count(s->query->strings);
    s->reads.count = 0;
    bool ok = by_cones || find_regions(s, way, 0, strings, false);
    for (uint32_t i = 0; ok && i < strings && way->cost <= budget; i++)
        ok = (!by_cones || find_regions(s, way, i, i + 1, true)) && cut_string(s, way, i);
    const kj_regions *regions = &way->factoring.regions;
    for (uint32_t i = 0; ok && i < regions->list.count; i++) {
        kj_operand any = kj_make_operand(*kj_region_qubits(regions, &regions->list.items[i]), KJ_ROLE_Z);
        s->key.count = 0;
        ok = s->reads.items[i] || (KJ_PUSH(s->key, i) &&
                                   (!kj_readouts[s->query->readout].of_observables || KJ_PUSH(s->key, any)) &&
                                   add_factor(s, way) != KJ_NOT_FOUND);
    }
    return ok;
}

static bool choose_slicing(dynamic_splitter *s, const kj_settings *settings, kj_partition *p)
{
    slicing pieces = {0}, cones = {0};
    bool ok = factor_strings(s, &pieces, false, INFINITY);
    /* Cones overlap, so they would repeat a call, and their variances would not add. */
    bool tries = kj_is_enabled(settings, KJ_SWITCH_CONES) && kj_list_count(s->query->strings) > 1 &&
                 !s->slicer.calls && s->query->readout != KJ_READ_SUM_VARIANCE;
    double budget = kj_is_enabled(settings, KJ_SWITCH_WEIGH) ? pieces.cost / 2 : INFINITY;
    ok = ok && (!tries || factor_strings(s, &cones, true, budget));
    slicing *best = tries && cones.cost <= budget ? &cones : &pieces;
    p->factoring = best->factoring;
    p->cost = best->cost;
    p->widest = best->widest;
    kj_factoring_release(best == &cones ? &pieces.factoring : &cones.factoring);
    kj_table_release(&pieces.distinct);
    kj_table_release(&cones.distinct);
    return ok;
}

static bool extract_piece(void *context, kj_partition *p, size_t piece, kj_subcircuit *shape)
{
    kj_extractor *extractor = context;
    const kj_regions *regions = &p->factoring.regions;
    const kj_region *region = &regions->list.items[piece];
    uint32_t forks = count_forks(extractor->circuit, kj_region_ops(regions, region), region->op_count);
    shape->cost = kj_branching_cost(region->width, region->op_count, forks, extractor->query->readout);
    return kj_extract_subprogram(extractor, regions, region, &shape->ir, &p->sources.items) &&
           kj_relabel_factors(p, piece, extractor->read_labels, shape);
}

kj_status kj_split_dynamic(const kj_ir *circuit, const kj_query *query, const kj_settings *settings,
                           kj_partition *p, bool *pays, kj_error **error)
{
    bool samples = query->readout == KJ_READ_SAMPLES;
    bool *skipped = kj_allocate(circuit->ops.count, sizeof *skipped);
    dynamic_splitter s = {.ir = circuit,
                          .query = query,
                          .sides = kj_has_noise(circuit) && !kj_has_shots(query) ? 2 : 1,
                          .first_wire = samples && kj_samples_bits(circuit) ? circuit->qubits : 0};
    bool ok = skipped && (samples || kj_mark_terminals(circuit, skipped)) &&
              kj_slicer_build(&s.slicer, circuit, skipped);
    s.regions = kj_allocate(s.slicer.parents.count, sizeof *s.regions);
    ok = ok && s.regions && choose_slicing(&s, settings, p);
    p->is_dynamic = true;
    *pays = ok && p->factoring.regions.list.count &&
            (!kj_is_enabled(settings, KJ_SWITCH_WEIGH) || p->widest < circuit->qubits);
    if (*pays) {
        kj_extractor extractor = {0};
        ok = kj_extractor_start(&extractor, circuit, query, &p->ir) && kj_group_factors(p) &&
             kj_find_shapes(p, extract_piece, &extractor);
        p->phase = kj_angle_eighths(&p->ir, 0);
        ok = ok && p->phase != KJ_NO_ANGLE;
        kj_extractor_release(&extractor);
    }
    kj_slicer_release(&s.slicer);
    void *const owned[] = {skipped, s.regions, s.pairs.items, s.key.items, s.qubits.items, s.reads.items};
    for (size_t i = 0; i < KJ_LENGTH(owned); i++)
        kj_free(owned[i]);
    return ok ? KJ_OK : kj_out_of_memory(error);
}
