#include "execute/angles.h"

#include <math.h>
#include <string.h>

#include "support/bits.h"

enum { GROUP = 8 };

static size_t round_up(size_t count)
{
    return (count + GROUP - 1) / GROUP * GROUP;
}

static uint32_t width_of(const kj_plan *plan)
{
    return plan->layout.rows_in_lanes ? 1U << plan->layout.lane_bits : 1;
}

static size_t capacity(const kj_plan *plan)
{
    return KJ_FIXED_ANGLES + round_up(plan->angles.count * width_of(plan)) + GROUP;
}

size_t kj_angles_bytes(const kj_plan *plan)
{
    return (3 * capacity(plan) + plan->elements + plan->nodes.count) * sizeof(double) +
           (KJ_FIXED_ANGLES + 2 * plan->angles.count + plan->nodes.count) * sizeof(uint32_t) +
           plan->elements + plan->nodes.count;
}

/* From a table, so that a right angle has an exact zero, and h followed by h leaves no trace. */
static void fill_fixed(kj_angles *a)
{
    static const double cosines[] = {1,
                                     0.98078528040323044913,
                                     0.92387953251128675613,
                                     0.83146961230254523708,
                                     0.70710678118654752440,
                                     0.55557023301960222474,
                                     0.38268343236508977173,
                                     0.19509032201612826785,
                                     0};
    for (uint32_t slot = 0; slot < KJ_FIXED_ANGLES; slot++) {
        uint32_t folded = slot > 16 ? 32 - slot : slot;
        a->cosines[slot] = a->sines[(slot + 8) % KJ_FIXED_ANGLES] =
            folded > 8 ? -cosines[16 - folded] : cosines[folded];
        a->places[slot] = slot;
    }
}

/* `varies` has room for a flag for each node, then for each element. */
static void find_varying(kj_angles *a, const kj_plan *plan, const kj_batch *batch, bool *varies)
{
    bool *element_varies = varies + plan->nodes.count;
    for (uint32_t i = 0; i < batch->binding_count; i++)
        memset(element_varies + batch->bindings[i].first, batch->bindings[i].stride != 0,
               batch->bindings[i].count);
    for (uint32_t i = 0; i < plan->nodes.count; i++) {
        kj_node node = plan->nodes.items[i];
        unsigned arity = kj_node_arity(node.kind);
        varies[i] = arity ? varies[node.left] || (arity == 2 && varies[node.right])
                          : node.kind == KJ_NODE_PARAMETER && element_varies[node.left];
        if (varies[i])
            a->varying_nodes[a->varying_node_count++] = i;
    }
}

bool kj_angles_start(kj_angles *a, const kj_plan *plan, const kj_work *work, kj_trigonometry trigonometry,
                     void *memory)
{
    *a = (kj_angles){.values = memory, .shared_count = KJ_FIXED_ANGLES, .width = width_of(plan)};
    a->cosines = a->values + capacity(plan);
    a->sines = a->cosines + capacity(plan);
    a->elements = a->sines + capacity(plan);
    a->nodes = a->elements + plan->elements;
    a->places = (uint32_t *)(a->nodes + plan->nodes.count);
    a->varying_angles = a->places + KJ_FIXED_ANGLES + plan->angles.count;
    a->varying_nodes = a->varying_angles + plan->angles.count;
    bool *varies = (bool *)(a->varying_nodes + plan->nodes.count), batched = work->batch.rows > 1;

    kj_batch_gather(&work->batch, 0, a->elements);
    if (kj_nodes_evaluate(plan->nodes.items, plan->nodes.count, work->numbers, a->elements, a->nodes) <
        plan->nodes.count)
        return false;
    if (batched)
        find_varying(a, plan, &work->batch, varies);
    fill_fixed(a);
    uint32_t *places = a->places + KJ_FIXED_ANGLES;
    for (uint32_t i = 0; i < plan->angles.count; i++) {
        if (batched && varies[plan->angles.items[i]]) {
            a->varying_angles[a->varying_angle_count++] = i;
        } else {
            a->values[a->shared_count] = a->nodes[plan->angles.items[i]];
            places[i] = a->shared_count++;
        }
    }
    while (a->shared_count % GROUP)
        a->values[a->shared_count++] = 0;
    trigonometry(a->values + KJ_FIXED_ANGLES, a->cosines + KJ_FIXED_ANGLES, a->sines + KJ_FIXED_ANGLES,
                 a->shared_count - KJ_FIXED_ANGLES);
    for (uint32_t i = 0; i < a->varying_angle_count; i++)
        places[a->varying_angles[i]] = a->shared_count + i * a->width;
    for (size_t i = (size_t)a->varying_angle_count * a->width; i % GROUP; i++)
        a->values[a->shared_count + i] = 0;
    return true;
}

static bool evaluate_row(kj_angles *a, const kj_plan *plan, const kj_batch *batch, uint64_t row)
{
    for (const kj_binding *b = batch->bindings; b < batch->bindings + batch->binding_count; b++)
        for (uint32_t i = 0; b->stride && i < b->count; i++)
            a->elements[b->first + i] = b->values[(batch->first_row + row) * b->stride + i];
    for (uint32_t i = 0; i < a->varying_node_count; i++) {
        kj_node node = plan->nodes.items[a->varying_nodes[i]];
        double value = node.kind == KJ_NODE_PARAMETER
                           ? a->elements[node.left]
                           : kj_function_apply(node.kind, a->nodes[node.left], a->nodes[node.right]);
        if (!isfinite(value))
            return false;
        a->nodes[a->varying_nodes[i]] = value;
    }
    return true;
}

bool kj_angles_update(kj_angles *a, const kj_plan *plan, const kj_batch *batch, uint64_t row,
                      kj_trigonometry trigonometry)
{
    double *values = a->values + a->shared_count;
    for (uint32_t lane = 0; a->varying_angle_count && lane < a->width; lane++) {
        if (!evaluate_row(a, plan, batch, KJ_MIN(row + lane, batch->rows - 1)))
            return false;
        for (uint32_t i = 0; i < a->varying_angle_count; i++)
            values[i * a->width + lane] = a->nodes[plan->angles.items[a->varying_angles[i]]];
    }
    trigonometry(values, a->cosines + a->shared_count, a->sines + a->shared_count,
                 round_up((size_t)a->varying_angle_count * a->width));
    return true;
}
