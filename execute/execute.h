/* Runs a plan on the processor. */
#ifndef KJ_EXECUTE_EXECUTE_H
#define KJ_EXECUTE_EXECUTE_H

#include "execute/batch.h"
#include "execute/plan.h"

/* Another thread may fill one in during a run. */
typedef _Atomic(kj_kernel) kj_kernel_slot;

/* There is a slot for each shape; an empty one is interpreted. The result does not depend on the number of
 * threads. Fails with KJ_INVALID if an angle is not finite, KJ_TOO_LARGE if memory ran out, or KJ_CANCELLED.
 * `summation` may be NULL. */
kj_status kj_execute(const kj_plan *plan, const kj_kernel_slot *kernels, const kj_work *work,
                     kj_summation *summation);

#endif
