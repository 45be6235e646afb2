/* Parameter-shift expansion.
 *
 * Assumes:    each site is a rotation or a phase, with any controls.
 * Guarantees: with every shift at 0 the circuit is unchanged, so all the shifted copies are one batch.
 *
 * As a function of one angle, a value has the frequencies that are gaps in its generator's spectrum. A
 * rotation or a phase has only the gap 1. Controls add the eigenvalue 0 to a rotation's +-1/2, and with it
 * the gap 1/2, which takes a second pair of shifts. */
#include <math.h>

#include "ir/angles.h"
#include "passes/derive/parameter_shift.h"

static bool add_pair(kj_shifts *shifts, uint32_t site, double shift, double coefficient)
{
    return KJ_PUSH(*shifts, (kj_shift){site, shift, coefficient}) &&
           KJ_PUSH(*shifts, (kj_shift){site, -shift, -coefficient});
}

bool kj_add_shift_rule(kj_shifts *shifts, const kj_ir *ir, const kj_op *op, uint32_t site)
{
    if (kj_is_noise(op)) /* a value is linear in each rate */
        return add_pair(shifts, site, 1.0 / 16, 8);
    if (op->kind == KJ_OP_PHASE || !kj_control_count(ir, op))
        return add_pair(shifts, site, KJ_PI / 2, 0.5);
    return add_pair(shifts, site, KJ_PI / 2, (2 + sqrt(2)) / 8) &&
           add_pair(shifts, site, 3 * KJ_PI / 2, (sqrt(2) - 2) / 8);
}

bool kj_expand_shifts(const kj_sited *circuit, kj_ir *ir, kj_shifts *shifts)
{
    bool ok = kj_ir_clone(&circuit->ir, ir);
    for (uint32_t site = 0; ok && site < circuit->chain.site_count; site++) {
        const kj_op *op = &ir->ops.items[circuit->ops[site]];
        kj_angle *angle = kj_arguments(ir, op), shift;
        ok = kj_ir_element(ir, ir->elements++, &shift, NULL) == KJ_OK;
        *angle = kj_angle_sum(ir, *angle, shift);
        ok = ok && *angle != KJ_NO_ANGLE && kj_add_shift_rule(shifts, ir, op, site);
    }
    return ok;
}
