/* The values of a plan's angle slots, for one row or for a row in each lane. */
#ifndef KJ_EXECUTE_ANGLES_H
#define KJ_EXECUTE_ANGLES_H

#include "execute/plan.h"
#include "execute/work.h"

/* Of half of each angle. The count is a multiple of 8. */
typedef void (*kj_trigonometry)(const double *angles, double *cosines, double *sines, size_t count);

/* Slots that all rows share are computed once, and come first. Each of the rest has `width` values. */
typedef struct kj_angles {
    double *values, *cosines, *sines;
    uint32_t *places; /* of each slot in those three */
    uint32_t shared_count, width;
    /* What must be computed again for each row. */
    double *elements, *nodes;
    uint32_t *varying_nodes, *varying_angles;
    uint32_t varying_node_count, varying_angle_count;
} kj_angles;

size_t kj_angles_bytes(const kj_plan *plan);
/* Both return false if a value is not finite. `memory` is aligned as a vector is. */
bool kj_angles_start(kj_angles *angles, const kj_plan *plan, const kj_work *work,
                     kj_trigonometry trigonometry, void *memory);
/* Lanes past the end of the batch repeat its last row. */
bool kj_angles_update(kj_angles *angles, const kj_plan *plan, const kj_batch *batch, uint64_t row,
                      kj_trigonometry trigonometry);

#endif
