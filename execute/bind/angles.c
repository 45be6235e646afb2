#include "execute/bind/angles.h"

#include <string.h>

#include "support/bits.h"
#include "support/finite.h"

enum { GROUP = 8 };

static size_t round_up(size_t count)
{
    return (count + GROUP - 1) / GROUP * GROUP;
}

static size_t capacity(const kj_plan *plan)
{
    return KJ_FIXED_ANGLES + round_up(plan->angles.count * kj_group_rows(plan->layout)) + GROUP;
}

/* In `values`, the varying nodes that are in no slot follow the slots. Then comes each node's value in the
 * first row. */
static size_t first_node(const kj_plan *plan)
{
    return capacity(plan) + (plan->nodes.count - plan->angles.count) * kj_group_rows(plan->layout);
}

size_t kj_angles_bytes(const kj_plan *plan)
{
    return (2 * capacity(plan) + first_node(plan) + plan->nodes.count + plan->elements) * sizeof(double) +
           plan->gauges * sizeof(double[4]) + plan->nodes.count * sizeof(kj_varying) +
           (KJ_FIXED_ANGLES + plan->angles.count + plan->nodes.count + plan->elements) * sizeof(uint32_t);
}

/* The cosines of multiples of pi/16. */
#define C1 0.98078528040323044913
#define C2 0.92387953251128675613
#define C3 0.83146961230254523708
#define C4 0.70710678118654752440
#define C5 0.55557023301960222474
#define C6 0.38268343236508977173
#define C7 0.19509032201612826785

/* From a table, so that a right angle has an exact zero, and h followed by h leaves no trace. */
static void fill_fixed(kj_angles *a)
{
    /* A turn and a quarter, so that the cosines are the same table, a quarter turn on. */
    static const double sines[] = {0,   C7,  C6,  C5,  C4,  C3,  C2,  C1,  1,   C1,  C2, C3,  C4,  C5,
                                   C6,  C7,  0,   -C7, -C6, -C5, -C4, -C3, -C2, -C1, -1, -C1, -C2, -C3,
                                   -C4, -C5, -C6, -C7, 0,   C7,  C6,  C5,  C4,  C3,  C2, C1};
    memcpy(a->sines, sines, KJ_FIXED_ANGLES * sizeof *sines);
    memcpy(a->cosines, sines + KJ_FIXED_ANGLES / 4, KJ_FIXED_ANGLES * sizeof *sines);
    for (uint32_t slot = 0; slot < KJ_FIXED_ANGLES; slot++)
        a->places[slot] = slot;
}

/* What a node's place is, until the varying ones have theirs. */
enum { SHARED, UNPLACED };

static void find_varying(const kj_plan *plan, const kj_batch *batch, uint32_t *bindings,
                         uint32_t *node_places)
{
    for (uint32_t i = 0; i < batch->binding_count; i++)
        for (uint32_t j = 0; j < batch->bindings[i].count; j++)
            bindings[batch->bindings[i].first + j] = i;
    for (uint32_t i = 0; i < plan->nodes.count; i++) {
        kj_node node = plan->nodes.items[i];
        unsigned arity = kj_node_arity(node.kind);
        bool varies = arity ? node_places[node.left] || (arity == 2 && node_places[node.right])
                            : node.kind == KJ_NODE_PARAMETER && batch->bindings[bindings[node.left]].stride;
        node_places[i] = varies ? UNPLACED : SHARED;
    }
}

static void list_varying(kj_angles *a, const kj_plan *plan, const kj_batch *batch, const uint32_t *bindings,
                         uint32_t *node_places)
{
    for (uint32_t i = 0; i < plan->angles.count; i++) {
        if (node_places[plan->angles.items[i]]) {
            a->places[KJ_FIXED_ANGLES + i] = node_places[plan->angles.items[i]] =
                a->shared_count + a->varying_values;
            a->varying_values += a->width;
        }
    }
    while (a->varying_values % GROUP)
        a->values[a->shared_count + a->varying_values++] = 0;
    a->varying_end += a->varying_values;
    for (uint32_t i = 0; i < plan->nodes.count; i++) {
        if (node_places[i] == SHARED)
            continue;
        if (node_places[i] == UNPLACED) {
            node_places[i] = a->varying_end;
            a->varying_end += a->width;
        }
        kj_node node = plan->nodes.items[i];
        kj_varying *varying = &a->varying[a->varying_count++];
        *varying = (kj_varying){(uint8_t)node.kind, .place = node_places[i]};
        if (node.kind == KJ_NODE_PARAMETER) {
            varying->operands[0] = bindings[node.left];
            varying->operands[1] = node.left - batch->bindings[bindings[node.left]].first;
            continue;
        }
        for (unsigned side = 0; side < 2; side++) {
            uint32_t operand = side && kj_node_arity(node.kind) == 2 ? node.right : node.left;
            varying->steps[side] = node_places[operand] != SHARED;
            varying->operands[side] =
                varying->steps[side] ? node_places[operand] : (uint32_t)first_node(plan) + operand;
        }
    }
}

bool kj_angles_start(kj_angles *a, const kj_plan *plan, const kj_work *work, kj_trigonometry trigonometry,
                     void *memory)
{
    *a =
        (kj_angles){.cosines = memory, .shared_count = KJ_FIXED_ANGLES, .width = kj_group_rows(plan->layout)};
    a->group = kj_batch_slice(work->batch, 0, a->width);
    a->sines = a->cosines + capacity(plan);
    a->values = a->sines + capacity(plan);
    double *nodes = a->values + first_node(plan), *elements = nodes + plan->nodes.count;
    a->gauges = (double (*)[4])(elements + plan->elements);
    a->places = (uint32_t *)(a->gauges + plan->gauges);
    uint32_t *node_places = a->places + KJ_FIXED_ANGLES + plan->angles.count,
             *bindings = node_places + plan->nodes.count;
    a->varying = (kj_varying *)(bindings + plan->elements);

    kj_batch_gather(&work->batch, 0, elements);
    if (kj_nodes_evaluate(plan->nodes.items, plan->nodes.count, work->numbers, elements, nodes) <
        plan->nodes.count)
        return false;
    bool batched = work->batch.rows > 1;
    if (batched)
        find_varying(plan, &work->batch, bindings, node_places);
    fill_fixed(a);
    for (uint32_t i = 0; i < plan->angles.count; i++) {
        if (!batched || node_places[plan->angles.items[i]] == SHARED) {
            a->values[a->shared_count] = nodes[plan->angles.items[i]];
            a->places[KJ_FIXED_ANGLES + i] = a->shared_count++;
        }
    }
    while (a->shared_count % GROUP)
        a->values[a->shared_count++] = 0;
    trigonometry(a->values + KJ_FIXED_ANGLES, a->cosines + KJ_FIXED_ANGLES, a->sines + KJ_FIXED_ANGLES,
                 a->shared_count - KJ_FIXED_ANGLES);
    a->varying_end = a->shared_count;
    if (batched)
        list_varying(a, plan, &work->batch, bindings, node_places);
    return true;
}

bool kj_angles_update(kj_angles *a, const kj_batch *batch, uint64_t row, kj_trigonometry trigonometry)
{
    size_t width = a->width, rows = KJ_MIN(width, batch->rows - row);
    a->group = kj_batch_slice(*batch, row, width);
    for (const kj_varying *node = a->varying; node < a->varying + a->varying_count; node++) {
        double *values = a->values + node->place;
        if (node->kind == KJ_NODE_PARAMETER) {
            const kj_binding *binding = &batch->bindings[node->operands[0]];
            const double *given =
                binding->values + (batch->first_row + row) * binding->stride + node->operands[1];
            for (size_t lane = 0, stride = binding->stride; lane < rows; lane++)
                values[lane] = given[lane * stride];
        } else {
            const double *left = a->values + node->operands[0], *right = a->values + node->operands[1];
            for (size_t lane = 0; lane < rows; lane++)
                values[lane] =
                    kj_function_apply(node->kind, left[lane * node->steps[0]], right[lane * node->steps[1]]);
        }
        for (size_t lane = rows; lane < width; lane++)
            values[lane] = values[rows - 1];
    }
    trigonometry(a->values + a->shared_count, a->cosines + a->shared_count, a->sines + a->shared_count,
                 a->varying_values);
    return kj_all_finite(a->values + a->shared_count, a->varying_end - a->shared_count);
}
