/* Running a recipe. This file and the rules of expectations and exact derivatives need nothing of the
 * compiler, because libraries that are compiled ahead of time carry them. */
#ifndef KJ_RUNTIME_RECIPE_RUN_H
#define KJ_RUNTIME_RECIPE_RUN_H

#include "execute/batch.h"
#include "execute/measure/random.h"
#include "runtime/recipe/recipe.h"
#include "support/error.h"

/* An array for each row of a run. A stride of 0 shares one. */
typedef struct kj_rows {
    const double *values;
    int64_t stride;
} kj_rows;

static inline const double *kj_row(kj_rows rows, uint64_t row)
{
    return rows.stride ? rows.values + (int64_t)row * rows.stride : rows.values;
}

/* The same, to be written. `values` is NULL if they are not wanted. */
typedef struct kj_results {
    double *values;
    uint64_t stride;
} kj_results;

static inline double *kj_result_row(kj_results results, uint64_t row)
{
    return results.values ? results.values + row * results.stride : NULL;
}

/* Takes the shots of each row in turn. A shot is kj_shot_words words, with bit 0 lowest in the first. */
typedef struct kj_sink kj_sink;
struct kj_sink {
    /* `row` includes the batch's `first_row`. The shots of a row come in their order. */
    kj_status (*take)(kj_sink *sink, uint64_t row, const uint64_t *shots, uint64_t count, kj_error **error);
    /* Optional, and in place of that: any thread may put any of a row's shots, from number `first`. */
    void (*put)(const kj_sink *sink, uint64_t row, uint64_t first, const uint64_t *shots, uint64_t count);
};

static inline uint32_t kj_shot_words(uint32_t bits)
{
    return bits ? (bits + 63) / 64 : 1;
}

/* One of an array of states that an engine holds for a rule. */
typedef struct kj_state_ref {
    void *array;
    uint32_t row;
} kj_state_ref;

typedef struct kj_context kj_context;

enum { KJ_STREAM_DOUBLES = sizeof(kj_stream) / sizeof(double) };

/* All that a node is given: the numbers that its query leaves out, and where its results go. A rule copies
 * its own run, and changes what differs for a child. Fields that the readout does not use are ignored. */
typedef struct kj_run {
    const kj_recipe *recipe;
    const kj_context *context;
    const kj_call *call; /* for its externs, and the options of its method */
    kj_batch batch;
    kj_team team;
    bool is_remote; /* each run of the backend costs a wait for a device, so fewer and larger are better */
    double start, span; /* the part of the whole call that this is, for reports of progress */

    const double *numbers; /* the circuit's */
    /* NULL, or on a device each row's own in place of those. They differ only in matrices and in the indices
     * of tables. */
    const double *const *row_numbers;
    const void *const *tables;        /* the circuit's, which some of the numbers index */
    const struct kj_weights *weights; /* the observables' */
    uint64_t seed, shots;
    const kj_stream *streams; /* if not NULL, each row has its own in place of the seed's */
    const kj_quota *quotas;   /* if not NULL, each row of a held query has its own in place of those */
    bool explores; /* only the possible samples matter, so an engine may make unlikely outcomes likely */
    const uint64_t *indices; /* of amplitudes */
    const uint32_t *qubits;  /* of probabilities */
    uint64_t count;          /* of either */
    kj_rows cotangents, tangents;
    kj_state_ref held; /* for a held query */

    kj_results results[KJ_RESULTS]; /* amplitudes and probabilities are KJ_VALUES, with no gap between rows */
    /* If it is wanted: the probability of passing the postselections. That may then be 0, with values of 0.
     */
    kj_results acceptance;
    char *states;
    kj_sink *sink;
    /* Of a gradient by columns: each row is multiplied by its scale, if there are any. Then its first
     * `summed` entries are added to `sums`, and only the rest go to `results`. */
    kj_rows scales;
    uint32_t summed;
    double *sums;
    kj_summation *summation; /* for results that are packed, or NULL. A node may ignore it */
    struct kj_trace *trace;  /* for a leaf that has been traced, in place of its bindings and results */
} kj_run;

/* In doubles. They are counted in doubles too, which cannot overflow. */
typedef struct kj_scratch_size {
    double fixed, per_row;
} kj_scratch_size;

typedef struct kj_rule {
    const char *name;
    /* Optional. The batch is cut into slices, so that the memory stays small. */
    kj_scratch_size (*scratch)(const kj_recipe_node *node, const kj_run *run);
    /* Fills the results of every row of a slice. Any number of threads may run one node at once. */
    kj_status (*run)(const kj_recipe_node *node, const kj_run *run, double *scratch, kj_error **error);
} kj_rule;

extern const kj_rule kj_unit_vectors_rule, kj_shifts_rule, kj_pauli_sum_rule, kj_shot_noise_rule,
    kj_chain_rule, kj_product_rule, kj_tensor_product_rule, kj_relabel_rule, kj_branch_rule, kj_leaf_rule;
extern const kj_rule kj_ratio_rule, kj_inputs_rule, kj_sweeps_rule, kj_dual_rule, kj_walsh_rule;
extern const kj_rule *const kj_rules[KJ_RULE_KINDS];

/* The one function that runs a recipe, or any part of it. */
kj_status kj_run_node(const kj_recipe_node *node, const kj_run *run, kj_error **error);

/* Takes the next `count` doubles of a rule's scratch. */
static inline double *kj_take(double **scratch, size_t count)
{
    *scratch += count;
    return *scratch - count;
}

/* Makes `part` report its progress as `amount` of the `total` of `whole`, of which `done` is behind it. */
static inline void kj_run_share(kj_run *part, const kj_run *whole, double done, double amount, double total)
{
    part->start = whole->start + whole->span * done / total;
    part->span = whole->span * amount / total;
}

/* Makes the run the work that the watch reports on. */
static inline void kj_run_enter(const kj_run *run)
{
    run->team.watch->start = run->start;
    run->team.watch->span = run->span;
}

/* The same, and reports that it has begun. Fails if it has been cancelled. */
kj_status kj_run_poll(const kj_run *run, kj_error **error);

/* How many of `rows` to take at once, if each needs this much temporary memory. That depends on the backend,
 * so no random stream may depend on it. */
uint64_t kj_slice_rows(const kj_run *run, uint64_t rows, double row_bytes);
/* At most `rows` rows, from `first`. `states` is not moved. One row has its own `numbers`, and no
 * `row_numbers`. */
kj_run kj_run_slice(const kj_run *run, uint64_t first, uint64_t rows);
/* The same rows, with a `first_row` of 0. `bindings` is room for a copy of the batch's. */
kj_batch kj_batch_rebase(const kj_batch *batch, kj_binding *bindings);

/* Each row `times` times running, with the same initial state for all: with `times` 2, the rows x, y become
 * x, x, y, y. `bindings` is as above. If the batch has several rows, `elements` is room for those of all the
 * new ones. */
kj_batch kj_batch_repeat(const kj_batch *batch, uint64_t times, kj_binding *bindings, double *elements);

/* Points a run's results into `memory`, end to end in each row, which lets an engine write them in place. A
 * row has kj_packed_length doubles. */
void kj_pack_results(kj_run *run, const kj_recipe_node *node, double *memory);

static inline size_t kj_packed_length(const kj_recipe_node *node)
{
    return kj_result_offset(node->readout, KJ_RESULTS, node->values, node->columns);
}

/* Copies `length` doubles of each row, if they are wanted. */
void kj_copy_results(kj_results to, kj_results from, uint64_t rows, size_t length);

static inline const double *kj_run_numbers(const kj_run *run, uint64_t row)
{
    return run->row_numbers ? run->row_numbers[row] : run->numbers;
}

static inline kj_stream kj_run_stream(const kj_run *run, uint64_t row)
{
    return run->streams ? run->streams[row] : (kj_stream){run->seed, run->batch.first_row + row};
}

static inline void kj_run_reseed(kj_run *run, uint64_t seed)
{
    run->seed = seed;
    run->streams = NULL;
}

#endif
