/* One readout in progress: a call's inputs, checked against a program. */
#ifndef KJ_RUNTIME_RUN_H
#define KJ_RUNTIME_RUN_H

#include "execute/batch.h"
#include "execute/measure/random.h"
#include "support/error.h"

/* It may be copied, to narrow the batch or to change its bindings. */
typedef struct kj_run {
    kj_batch batch;
    kj_team team;
    uint64_t seed;
    const kj_call *call; /* for its externs */
} kj_run;

/* What a run points into. It must not be moved. */
typedef struct kj_readout {
    kj_run run;
    const kj_program *program;
    kj_watch watch;
    kj_binding *bindings, few[4];
    void *states;         /* made from the state input, or fetched */
    bool starts_in_store; /* the initial states are not in host memory */
    uint64_t started;
    kj_error **error;
} kj_readout;

/* Checks that every parameter is bound to enough finite values, and that initial states are normalised.
 * `random` says that the seed will be used. Call kj_readout_end even after a failure. */
kj_status kj_readout_begin(kj_readout *readout, const kj_program *program, const kj_call *call, bool random,
                           kj_error **error);
/* For work that reads the initial states on the host. */
kj_status kj_readout_fetch_initial(kj_readout *readout, kj_error **error);
/* Returns `status`, or the failure of another rank, whose error goes where kj_readout_begin was told. */
kj_status kj_readout_end(kj_readout *readout, kj_status status);
/* Whether `length` holds `each` for every row, with the rows `stride` apart. */
bool kj_covers(uint64_t length, uint64_t rows, uint64_t stride, uint64_t each);
/* Whether any of such rows has an infinity or a NaN, and where the first is. */
bool kj_find_not_finite(const double *values, uint64_t rows, uint64_t stride, uint32_t each, uint64_t *row,
                        uint32_t *index);
/* Whether the caller's buffer holds `each` for every row. `what` names it in the message. */
kj_status kj_check_length(const kj_run *run, double each, uint64_t length, const char *what,
                          kj_error **error);

/* At most `rows` rows, from `first`. Progress is then reported within that part of the batch. */
kj_run kj_run_slice(const kj_run *run, uint64_t first, uint64_t rows);
/* How many rows to take at once, if each needs this much temporary memory. */
uint64_t kj_slice_rows(const kj_run *run, double row_bytes);

static inline kj_stream kj_run_stream(const kj_run *run, uint64_t row)
{
    return (kj_stream){run->seed, run->batch.first_row + row};
}

#endif
