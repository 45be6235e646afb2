/* One request to run compiled ops: its inputs, where its results go, and what it may use of the machine. */
#ifndef KJ_EXECUTE_BATCH_H
#define KJ_EXECUTE_BATCH_H

#include <stddef.h>

#include "execute/pool.h"
#include "execute/progress.h"

/* Row r reads `count` elements, numbered from `first`, at values + r * stride. */
typedef struct kj_binding {
    const double *values;
    uint64_t stride;
    uint32_t first, count;
} kj_binding;

/* The rows of a batch. Row 0 here is row `first_row` of the bindings and of the initial states. */
typedef struct kj_batch {
    uint64_t first_row, rows;
    const kj_binding *bindings; /* together, they cover every element */
    uint32_t binding_count;
    const void *initial;     /* NULL for all zeros */
    uint64_t initial_stride; /* in bytes */
} kj_batch;

/* These are pointers so that every module of the process shares one pool and one set of spare buffers. */
typedef struct kj_machine {
    void (*parallel)(uint32_t threads, uint64_t count, kj_task task, void *context);
    /* Aligned for any vector, and not zeroed. NULL if memory ran out. */
    void *(*acquire)(size_t bytes);
    void (*release)(void *buffer); /* accepts NULL */
} kj_machine;

typedef struct kj_team {
    const kj_machine *machine;
    uint32_t threads;
    kj_watch *watch;
    const kj_group *group; /* the ranks that share each state, or NULL */
    void *stream;          /* the caller's, on a GPU */
    /* If this is not NULL, a device need not wait for a run or a store's call that only writes held states.
     * It notes that work here, and the team's next call takes it over. The last resort is the store's
     * `finish`. */
    void **unfinished;
} kj_team;

typedef struct kj_work {
    kj_batch batch;
    const double *numbers;
    void *states;    /* [row][2^qubits], or NULL if they are not wanted. May be the initial states */
    double *outputs; /* [row][output], to be overwritten */
    kj_team team;
    const void *const *tables; /* each op that has one finds its index in `numbers` */
    struct kj_trace *trace;    /* if not NULL, it stands for the bindings and the outputs: see tape.h */
    /* If not NULL, each row has its own in place of `numbers`. Only a store with `batch_bytes` is sent any.
     */
    const double *const *row_numbers;
} kj_work;

static inline const double *kj_work_numbers(const kj_work *work, uint64_t row)
{
    return work->row_numbers ? work->row_numbers[row] : work->numbers;
}

/* An offer, for outputs of which the caller needs only the sum over the rows. A runner that takes it raises
 * `step`. It then leaves partial sums in rows 0, step, 2 step and so on, and may leave the others unwritten.
 */
typedef struct kj_summation {
    const bool *summed; /* for each output */
    uint64_t step;      /* 1 at first */
} kj_summation;

void kj_batch_gather(const kj_batch *batch, uint64_t row, double *elements);

/* The binding that has this element. */
static inline const kj_binding *kj_binding_of(const kj_batch *batch, uint32_t element)
{
    const kj_binding *binding = batch->bindings;
    while (element - binding->first >= binding->count)
        binding++;
    return binding;
}

static inline const void *kj_batch_initial(const kj_batch *batch, uint64_t row)
{
    return batch->initial ? (const char *)batch->initial + (batch->first_row + row) * batch->initial_stride
                          : NULL;
}

/* At most `rows` rows, from `first`. */
static inline kj_batch kj_batch_slice(kj_batch batch, uint64_t first, uint64_t rows)
{
    batch.first_row += first;
    batch.rows = batch.rows - first < rows ? batch.rows - first : rows;
    return batch;
}

/* kj_parallel, but it polls the watch between tasks. False if that stopped it. */
bool kj_team_run(const kj_team *team, uint64_t count, kj_task task, void *context);

#endif
