/* The scheduler: from optimised IR to a plan. */
#ifndef KJ_PASSES_SCHEDULE_SCHEDULE_H
#define KJ_PASSES_SCHEDULE_SCHEDULE_H

#include "execute/plan.h"
#include "ir/ir.h"
#include "passes/settings.h"

/* The machine, as the scheduler sees it. Counts of qubits include the lanes. */
typedef struct kj_target {
    kj_layout layout;
    uint32_t register_bits;
    uint32_t tile_qubits;
    uint32_t low_qubits;    /* that every tile has, so that it is read in runs */
    uint32_t cached_qubits; /* a larger state is prefetched; 0 for never */
    uint32_t mesh_bits;     /* on fewer than 2^this vectors, factoring a matrix takes longer than it saves */
    kj_absence absent;
    bool fills_registers; /* every sweep has as many as it can, needed or not */
    bool defers;  /* it has shears and meshes, and so a way to run a sweep in which they would overflow */
    bool narrows; /* it can run a sweep on a part of a tile, and a stage in place */
} kj_target;

/* The IR has no GATE op, no measurement and at most 56 qubits. `flags` is KJ_GIVEN and KJ_KEEP. The plan is
 * zeroed at first, and the caller releases it even if memory ran out, when the result is false. */
bool kj_schedule(const kj_ir *ir, const kj_settings *settings, uint32_t flags, const kj_target *target,
                 kj_plan *plan);
void kj_plan_release(kj_plan *plan);

void kj_plan_print(const kj_plan *plan, kj_text *text);
/* Adds the statistics of those names in ketjit.h. */
void kj_plan_cost(const kj_plan *plan, double *passes, double *arithmetic, double *traffic_bytes);
/* The operations on vectors in one turn of a sweep's loop. */
uint32_t kj_form_work(const kj_form *form);
uint32_t kj_shape_work(const kj_plan *plan, const kj_shape *shape);
/* On all the tiles that pass its guard. */
double kj_sweep_turns(const kj_stage *stage, const kj_sweep *sweep);

#endif
