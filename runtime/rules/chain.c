#include "runtime/rules/chain.h"

#include <math.h>
#include <string.h>

/* A link's derivatives, by its left and right operands. Those by operands i and j are at LEFT_LEFT + i + j.
 */
enum { LEFT, RIGHT, LEFT_LEFT, LEFT_RIGHT, RIGHT_RIGHT, SLOPES };

kj_chain kj_load_chain(const kj_stored_chain *stored, const kj_run *run)
{
    return (kj_chain){.columns = stored->columns,
                      .elements = stored->elements,
                      .node_count = (uint32_t)stored->nodes.count,
                      .link_count = (uint32_t)stored->links.count,
                      .site_count = (uint32_t)stored->sites.count,
                      .nodes = (kj_node *)kj_items_of(run->recipe, stored->nodes),
                      .numbers = run->numbers,
                      .links = (kj_link *)kj_items_of(run->recipe, stored->links),
                      .sites = (kj_site *)kj_items_of(run->recipe, stored->sites)};
}

static size_t slot_count(const kj_chain *chain)
{
    return (size_t)chain->columns + chain->link_count;
}

size_t kj_point_length(const kj_chain *chain)
{
    return (chain->node_count ? chain->elements : 0) + (size_t)chain->node_count +
           SLOPES * (size_t)chain->link_count + 3 * slot_count(chain);
}

kj_point kj_point_make(const kj_chain *chain, double *memory)
{
    kj_point point = {.chain = chain, .elements = memory};
    point.values = point.elements + (chain->node_count ? chain->elements : 0);
    point.slopes = point.values + chain->node_count;
    point.tangents = point.slopes + SLOPES * (size_t)chain->link_count;
    point.gradients = point.tangents + slot_count(chain);
    point.changes = point.gradients + slot_count(chain);
    return point;
}

bool kj_chain_is_uniform(const kj_chain *chain, const kj_batch *batch)
{
    bool shared = true, constant = true;
    for (uint32_t i = 0; batch->rows > 1 && i < batch->binding_count; i++)
        shared &= !batch->bindings[i].stride;
    for (uint32_t i = 0; !shared && constant && i < chain->node_count; i++)
        constant = chain->nodes[i].kind != KJ_NODE_PARAMETER;
    return shared || constant;
}

/* A term whose factor is zero is absent, even where the rest of it is infinite. */
static double term(double factor, double rest)
{
    return factor == 0 ? 0 : factor * rest;
}

static void differentiate_power(double a, double b, double *d)
{
    double power = pow(a, b), lower = pow(a, b - 1), logarithm = log(a);
    d[LEFT] = term(b, lower);
    d[RIGHT] = term(power, logarithm);
    d[LEFT_LEFT] = term(b * (b - 1), pow(a, b - 2));
    d[LEFT_RIGHT] = term(lower, 1 + b * logarithm);
    d[RIGHT_RIGHT] = term(power, logarithm * logarithm);
}

static void differentiate(uint32_t kind, double a, double b, double *d)
{
    memset(d, 0, SLOPES * sizeof *d);
    switch (kind) {
    case KJ_NODE_NEGATE: d[LEFT] = -1; break;
    case KJ_NODE_HALVE: d[LEFT] = 0.5; break;
    case KJ_NODE_SIN: d[LEFT] = cos(a), d[LEFT_LEFT] = -sin(a); break;
    case KJ_NODE_COS: d[LEFT] = -sin(a), d[LEFT_LEFT] = -cos(a); break;
    case KJ_NODE_TAN: d[LEFT] = 1 + tan(a) * tan(a), d[LEFT_LEFT] = 2 * tan(a) * d[LEFT]; break;
    case KJ_NODE_ASIN:
    case KJ_NODE_ACOS:
        d[LEFT] = (kind == KJ_NODE_ASIN ? 1 : -1) / sqrt((1 - a) * (1 + a));
        d[LEFT_LEFT] = a * d[LEFT] * d[LEFT] * d[LEFT];
        break;
    case KJ_NODE_ATAN: d[LEFT] = 1 / (1 + a * a), d[LEFT_LEFT] = -2 * a * d[LEFT] * d[LEFT]; break;
    case KJ_NODE_EXP: d[LEFT] = d[LEFT_LEFT] = exp(a); break;
    case KJ_NODE_LOG: d[LEFT] = 1 / a, d[LEFT_LEFT] = -d[LEFT] / a; break;
    case KJ_NODE_SQRT: d[LEFT] = 0.5 / sqrt(a), d[LEFT_LEFT] = -0.5 * d[LEFT] / a; break;
    case KJ_NODE_ADD: d[LEFT] = d[RIGHT] = 1; break;
    case KJ_NODE_SUBTRACT: d[LEFT] = 1, d[RIGHT] = -1; break;
    case KJ_NODE_MULTIPLY: d[LEFT] = b, d[RIGHT] = a, d[LEFT_RIGHT] = 1; break;
    case KJ_NODE_DIVIDE:
        d[LEFT] = 1 / b, d[RIGHT] = -a / b / b;
        d[LEFT_RIGHT] = -1 / b / b, d[RIGHT_RIGHT] = -2 * d[RIGHT] / b;
        break;
    default: differentiate_power(a, b, d);
    }
}

static bool is_smooth(const kj_link *link, const double *d, unsigned order)
{
    for (unsigned i = 0; i < 2; i++)
        for (unsigned j = i; j < 2; j++)
            if (link->operands[i] != KJ_FIXED && link->operands[j] != KJ_FIXED &&
                !(isfinite(d[i]) && (order == 1 || isfinite(d[LEFT_LEFT + i + j]))))
                return false;
    return true;
}

kj_status kj_point_move(const kj_point *point, const kj_batch *batch, uint64_t row, unsigned order,
                        kj_error **error)
{
    const kj_chain *chain = point->chain;
    if (chain->node_count)
        kj_batch_gather(batch, row, point->elements);
    if (kj_nodes_evaluate(chain->nodes, chain->node_count, chain->numbers, point->elements, point->values) <
        chain->node_count)
        return kj_explain(KJ_INVALID, error);
    for (size_t i = 0; i < chain->link_count; i++) {
        const kj_link *link = &chain->links[i];
        double *d = point->slopes + SLOPES * i;
        differentiate(link->kind, link->values[0] == KJ_FIXED ? 0 : point->values[link->values[0]],
                      link->values[1] == KJ_FIXED ? 0 : point->values[link->values[1]], d);
        if (!is_smooth(link, d, order))
            return kj_fail(error, KJ_INVALID, "'%s' in an angle has no finite %sderivative at %g",
                           kj_function_name(link->kind), order == 2 ? "second " : "",
                           point->values[link->values[link->values[0] == KJ_FIXED]]);
    }
    return KJ_OK;
}

void kj_point_forward(const kj_point *point, const double *columns, double *sites)
{
    const kj_chain *chain = point->chain;
    double *tangents = point->tangents;
    for (uint32_t i = 0; i < chain->columns; i++)
        tangents[i] = columns[i];
    for (size_t i = 0; i < chain->link_count; i++) {
        double sum = 0;
        for (unsigned side = 0; side < 2; side++)
            if (chain->links[i].operands[side] != KJ_FIXED)
                sum += point->slopes[SLOPES * i + side] * tangents[chain->links[i].operands[side]];
        tangents[chain->columns + i] = sum;
    }
    for (uint32_t i = 0; i < chain->site_count; i++)
        sites[i] = chain->sites[i].scale * tangents[chain->sites[i].slot];
}

static void collect(const kj_chain *chain, const double *sites, double *slots)
{
    memset(slots, 0, slot_count(chain) * sizeof *slots);
    for (uint32_t i = 0; i < chain->site_count; i++)
        slots[chain->sites[i].slot] += chain->sites[i].scale * sites[i];
}

static void sweep_back(const kj_point *point, double *slots)
{
    const kj_chain *chain = point->chain;
    for (size_t i = chain->link_count; i--;)
        for (unsigned side = 0; side < 2; side++)
            if (chain->links[i].operands[side] != KJ_FIXED)
                slots[chain->links[i].operands[side]] +=
                    point->slopes[SLOPES * i + side] * slots[chain->columns + i];
}

const double *kj_point_reverse(const kj_point *point, const double *sites)
{
    collect(point->chain, sites, point->gradients);
    sweep_back(point, point->gradients);
    return point->gradients;
}

const double *kj_point_curve(const kj_point *point, const double *sites, const double *changes)
{
    const kj_chain *chain = point->chain;
    const double *gradients = kj_point_reverse(point, sites);
    collect(chain, changes, point->changes);
    for (size_t i = 0; i < chain->link_count; i++) {
        const uint32_t *operands = chain->links[i].operands;
        for (unsigned side = 0; side < 2; side++)
            for (unsigned other = 0; other < 2; other++)
                if (operands[side] != KJ_FIXED && operands[other] != KJ_FIXED)
                    point->changes[operands[side]] += gradients[chain->columns + i] *
                                                      point->slopes[SLOPES * i + LEFT_LEFT + side + other] *
                                                      point->tangents[operands[other]];
    }
    sweep_back(point, point->changes);
    return point->changes;
}
