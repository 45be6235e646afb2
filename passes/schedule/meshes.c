/* Chooses which matrices are applied as meshes (execute/bind/mesh.c), and links them by gauges.
 *
 * A mesh ends with a diagonal. Most of that diagonal's phase is a product of a phase gate on each qubit, and
 * where the next op to flip the qubit is another matrix, that one can take the gate in for nothing. A gauge
 * is such a gate on its way between the two. Only ops that commute with it come between:
 *
 *     block a b; cz a, c; block a d; rx b        the first block leaves a gauge on a, but none on b
 */
#include "passes/schedule/planner.h"

static bool is_general(const kj_item *item)
{
    return (item->kind == KJ_OP_BLOCK || item->kind == KJ_OP_MATRIX) && item->variant != KJ_REAL &&
           !item->controls && kj_count_bits(item->targets) == 2;
}

void kj_link_matrices(kj_items *items)
{
    uint64_t taken = 0; /* the qubits that a general matrix is the next to flip */
    for (size_t i = items->count; i--;) {
        kj_item *item = &items->items[i];
        item->takes_gauges = is_general(item);
        item->gauges = item->takes_gauges ? item->targets & taken : 0;
        taken = item->takes_gauges ? taken | item->targets : taken & ~kj_item_flips(item);
    }
}

void kj_choose_mesh(kj_planner *p, const kj_move *move, const uint8_t ones[2], kj_form *form,
                    kj_action *action)
{
    kj_mesh mesh = {true, .outer = ones[0] == form->active, {ones[0], ones[1]}, form->active};
    /* Its saving is in the registers where a target is known to be 0. */
    mesh.used = p->target.defers && !p->target.layout.rows_in_lanes && ones[mesh.outer] != form->active &&
                p->geometry.loop.count + p->geometry.register_bits >= p->target.mesh_bits;
    for (uint32_t i = 0; i < 2; i++) {
        uint32_t *gauge = &p->gauges[move->qubits[i]];
        action->taken[i] = *gauge;
        action->left[i] = *gauge = mesh.used && move->gauges >> i & 1 ? ++p->plan->gauges : 0;
        mesh.phased &= *gauge ? ones[!i] : form->active;
    }
    form->mesh = mesh.used ? mesh : (kj_mesh){0};
}
