/* Binds a plan of one stage for group after group. On a small state, binding costs more than running, yet the
 * rows of a batch usually share most angles. So the tables that depend only on those are filled once, and
 * their cosines are multiplied together beforehand. A group's tables do not depend on which groups came
 * before it. This follows bind.h. */

INLINE bool slot_varies(const kj_angles *angles, uint32_t slot)
{
    return angles->places[slot] >= angles->shared_count;
}

static bool member_varies(const kj_plan *plan, const kj_angles *angles, const kj_member *member)
{
    if (member->kind == KJ_MEMBER_FACTOR || member->kind == KJ_MEMBER_MAP)
        return kj_binding_of(&angles->group, member->argument)->stride;
    if (member->kind != KJ_MEMBER_BLOCK)
        return kj_has_angle_slot(member->kind) && slot_varies(angles, member->argument);
    const kj_piece *piece = &plan->pieces.items[member->argument];
    do {
        if (kj_has_angle_slot(piece->kind) && slot_varies(angles, piece->argument))
            return true;
    } while (!piece++->last);
    return false;
}

static bool action_varies(const kj_plan *plan, const kj_angles *angles, const kj_action *action)
{
    bool varies = action->absorbs;
    for (uint32_t i = 0; !varies && i < action->member_count; i++)
        varies = member_varies(plan, angles, &plan->members.items[action->first_member + i]);
    return varies;
}

/* Fills the shared tables, and lists the other actions. */
static void share_tables(const kj_plan *plan, kj_binder *binder, kj_rebinder *rebinder)
{
    const kj_angles *angles = &binder->angles;
    const kj_stage *stage = plan->stages.items;
    binding b;
    begin_stage(&b, plan, stage, binder);
    kj_revisit *next = rebinder->revisits;
    double cosines = 1;
    for (uint32_t i = 0; i < stage->sweep_count; i++) {
        const kj_sweep *sweep = &plan->sweeps.items[stage->first_sweep + i];
        const kj_shape *shape = &plan->shapes.items[sweep->shape];
        binder->careful[i] = false;
        for (uint32_t j = 0; j < shape->form_count; j++) {
            const kj_form *form = &plan->forms.items[shape->first_form + j];
            const kj_action *action = &plan->actions.items[sweep->first_action + j];
            const kj_member *member = &plan->members.items[action->first_member];
            if (form->kind == KJ_FORM_EXPECT) {
                *next++ = (kj_revisit){form, action, cosines * cosines * (form->registers[0] ? 2 : 1)};
            } else if (action_varies(plan, angles, action)) {
                *next++ = (kj_revisit){form, action, cosines};
                cosines = 1;
            } else {
                bind_action(&b, form, action);
                if (form->kind == KJ_FORM_SHEAR && member->kind == KJ_MEMBER_ROTATION)
                    cosines *= angles->cosines[angles->places[member->argument]];
            }
        }
    }
    *next = (kj_revisit){NULL, NULL, cosines};
}

/* Returns whether a shear overflowed. The magnitude only falls until it is taken, so it is enough to look
 * then.
 */
static bool revisit(const kj_plan *plan, const kj_binder *binder, const kj_revisit *item)
{
    char *coefficients = binder->coefficients;
    binding b;
    begin_stage(&b, plan, plan->stages.items, binder);
    for (;; item++) {
        vector square = narrow(b.deferred.magnitude * b.deferred.magnitude);
        for (; item->form && item->form->kind == KJ_FORM_EXPECT; item++)
            *(vector *)(coefficients + item->action->scale) = square * splat(item->factor);
        defer_cosines(&b, item->factor - (doubles){0});
        if (!item->form)
            return has_overflowed(&b);
        bind_action(&b, item->form, item->action);
    }
}

static void rebind(const kj_plan *plan, kj_binder *binder, kj_rebinder *rebinder)
{
    if (!rebinder->listed)
        share_tables(plan, binder, rebinder);
    rebinder->listed = true;
    if (revisit(plan, binder, rebinder->revisits)) {
        bind_stage(plan, plan->stages.items, binder);
        rebinder->overwritten = true;
    } else if (rebinder->overwritten) {
        share_tables(plan, binder, rebinder);
        rebinder->overwritten = false;
    }
}
