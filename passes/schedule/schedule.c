/* Plans one stage after another, until no item is left. A stage takes every item that is ready on its tile,
 * and the others wait for a later one. With tiles of 14 qubits, one rx on each qubit of a given state of 20
 * is two stages: 14 rotations, and then the other 6. */
#include "passes/schedule/planner.h"

static bool plan_tiles(kj_planner *p)
{
    if (!kj_choose_stage(p) || !kj_make_moves(p))
        return false;
    bool last = p->next_item == p->items.count, stores = !last || p->flags & KJ_KEEP;
    return kj_plan_sweeps(p, stores, last) && kj_finish_stage(p, stores);
}

static bool plan_stages(kj_planner *p)
{
    kj_plan *plan = p->plan;
    while (p->next_item < p->items.count || (p->flags & KJ_KEEP && (p->cosines || p->phase))) {
        const kj_item *item = p->next_item < p->items.count ? &p->items.items[p->next_item] : NULL;
        if (item && item->kind == KJ_OP_DROP) {
            p->live &= ~item->x;
            p->next_item++;
            continue;
        }
        kj_stage *stage = &p->stage;
        *stage = (kj_stage){.first_phase = (uint32_t)plan->phases.count,
                            .first_result = (uint32_t)plan->results.count,
                            .live = p->live,
                            .work_before = plan->work};
        if (!(item && kj_is_wide(item) ? kj_plan_wide(p, item) : plan_tiles(p)))
            return false;
        stage->live |= p->live;
        plan->work += stage->work;
        plan->tile_count_bits = KJ_MAX(plan->tile_count_bits, stage->tile_count_bits);
        plan->sweeps_at_once = KJ_MAX(plan->sweeps_at_once, stage->sweep_count);
        plan->results_at_once = KJ_MAX(plan->results_at_once, stage->result_count);
        if (!KJ_PUSH(plan->stages, *stage) || !kj_may_go_on())
            return false;
    }
    /* The last turn of a loop reads one step more. */
    return KJ_PUSH(plan->cursors, (kj_cursor){0});
}

/* Until here, the plan's angles are nodes of the IR. */
static bool copy_angles(const kj_ir *ir, kj_plan *plan)
{
    kj_ir copy = {0};
    kj_angle_copier copier = {.from = ir, .to = &copy};
    bool ok = true;
    for (size_t i = 0; ok && i < plan->angles.count; i++) {
        plan->angles.items[i] = kj_angle_copy(&copier, plan->angles.items[i]);
        ok = plan->angles.items[i] != KJ_NO_ANGLE;
    }
    plan->nodes.items = copy.nodes.items;
    plan->nodes.count = plan->nodes.capacity = copy.nodes.count;
    kj_angle_copier_release(&copier);
    return ok;
}

bool kj_schedule(const kj_ir *ir, const kj_settings *settings, uint32_t flags, const kj_target *target,
                 kj_plan *plan)
{
    *plan = (kj_plan){
        .layout = target->layout, .qubits = ir->qubits, .elements = ir->elements, .outputs = ir->outputs};
    kj_planner p = {ir, settings, flags, *target, plan, .lanes = kj_low_bits(target->layout.lane_bits)};
    p.slots = kj_allocate(ir->nodes.count, sizeof *p.slots);
    bool ok = p.slots && kj_order_items(&p);
    /* If nobody sees the state, what follows the last output is of no use. */
    while (!(flags & KJ_KEEP) && p.items.count && p.items.items[p.items.count - 1].kind != KJ_OP_EXPECT)
        p.items.count--;
    kj_link_matrices(&p.items);
    ok = ok && plan_stages(&p) && copy_angles(ir, plan);

    void *arrays[] = {p.slots,       p.items.items,       p.taken.items,  p.moves.items,
                      p.tests.items, p.local_tests.items, p.drafts.items, p.forms.items};
    for (size_t i = 0; i < KJ_LENGTH(arrays); i++)
        kj_free(arrays[i]);
    kj_table_release(&p.shapes);
    return ok;
}

void kj_plan_release(kj_plan *plan)
{
#define RELEASE_ARRAY(type, name) kj_free(plan->name.items);
    KJ_PLAN_ARRAYS(RELEASE_ARRAY)
    *plan = (kj_plan){0};
}
