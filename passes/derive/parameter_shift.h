/* The parameter-shift rule: the derivative by a site is the sum of `coefficient` times the circuit's value
 * with `shift` added to the site's angle. */
#ifndef KJ_PASSES_DERIVE_PARAMETER_SHIFT_H
#define KJ_PASSES_DERIVE_PARAMETER_SHIFT_H

#include "passes/derive/dependence.h"

typedef struct kj_shift {
    uint32_t site;
    double shift, coefficient;
} kj_shift;

typedef KJ_ARRAY(kj_shift) kj_shifts;

/* Fills a zeroed IR with the circuit, and one more element for each site, which is added to its angle.
 * False if memory ran out. */
bool kj_expand_shifts(const kj_sited *circuit, kj_ir *ir, kj_shifts *shifts);
/* Appends those of one site, by its op's angle or rate. */
bool kj_add_shift_rule(kj_shifts *shifts, const kj_ir *ir, const kj_op *op, uint32_t site);

#endif
