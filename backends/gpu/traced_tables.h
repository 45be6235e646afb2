/* The binder, traced: it appends to a tape the ops that fill every table of a plan. */
#ifndef KJ_BACKENDS_GPU_TRACED_TABLES_H
#define KJ_BACKENDS_GPU_TRACED_TABLES_H

#include "execute/plan.h"
#include "execute/tape.h"

/* The plan has no shear and no mesh. The tables of stage i start at i * `stage_bytes`. It also defines the
 * trace's outputs, by the totals of the plan's results. The tape keeps any failure. */
void kj_trace_tables(const kj_plan *plan, const double *numbers, uint64_t stage_bytes, kj_trace *trace);

#endif
