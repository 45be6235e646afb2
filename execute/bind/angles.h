/* The values of a plan's angle slots, for one row or for a row in each lane. */
#ifndef KJ_EXECUTE_BIND_ANGLES_H
#define KJ_EXECUTE_BIND_ANGLES_H

#include "execute/batch.h"
#include "execute/plan.h"

/* Of half of each angle. The count is a multiple of 8. */
typedef void (*kj_trigonometry)(const double *angles, double *cosines, double *sines, size_t count);

/* A node that differs from row to row. Places are in `values`, where such a node has one for each row of a
 * group. */
typedef struct kj_varying {
    uint8_t kind, steps[2]; /* of each operand from row to row: 0 or 1 */
    uint32_t place;
    uint32_t operands[2]; /* their places; or a parameter's binding, and its index in that */
} kj_varying;

/* Slots that all rows share are computed once, and come first. Each of the rest has `width` values. */
typedef struct kj_angles {
    double *values, *cosines, *sines;
    double (*gauges)[4]; /* of the plan's matrices, as two complex numbers */
    uint32_t *places;    /* of each slot in those three */
    uint32_t shared_count, width;
    kj_varying *varying;
    uint32_t varying_count;  /* of nodes */
    uint32_t varying_values; /* of slots, rounded up */
    uint32_t varying_end;    /* the place after the last varying node's */
    kj_batch group;          /* the rows at hand, from which a MAP reads its entries */
} kj_angles;

size_t kj_angles_bytes(const kj_plan *plan);
/* Both return false if a value is not finite. `memory` is aligned as a vector is. */
bool kj_angles_start(kj_angles *angles, const kj_plan *plan, const kj_work *work,
                     kj_trigonometry trigonometry, void *memory);
/* Lanes past the end of the batch repeat its last row. */
bool kj_angles_update(kj_angles *angles, const kj_batch *batch, uint64_t row, kj_trigonometry trigonometry);

#endif
