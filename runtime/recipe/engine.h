/* An engine is a method of simulation. It runs the leaves of recipes. Like a solver of FFTW's, it either
 * declines a leaf or says what it would cost, and the cheapest is taken. */
#ifndef KJ_RUNTIME_RECIPE_ENGINE_H
#define KJ_RUNTIME_RECIPE_ENGINE_H

#include "execute/tape.h"
#include "runtime/context.h"
#include "runtime/recipe/run.h"
#include "support/lru.h"

/* Of one run. */
typedef struct kj_estimate {
    double work; /* in the units of kj_region_cost */
    double bytes;
    uint32_t width; /* the qubits of the state that it keeps */
} kj_estimate;

/* What the rule `branch` needs of an engine, to give it dynamic circuits. It holds states in opaque arrays. A
 * held query works on consecutive states from `run->held`, one for each row of its batch. */
typedef struct kj_state_methods {
    uint32_t bits_per_qubit; /* in the index of a state's entries */
    /* How many states of this width are best run together, memory allowing. */
    uint32_t (*lanes)(const kj_run *run, uint32_t qubits);
    /* `copies` is how many states there will then be in all. After a failure, the array is NULL. */
    kj_status (*create)(const kj_run *run, uint32_t qubits, uint32_t rows, size_t copies, void **array,
                        kj_error **error);
    void (*release)(const kj_run *run, void *array); /* accepts NULL */
    /* Consecutive states, to the initial states of the run's rows. */
    kj_status (*restart)(const kj_run *run, kj_state_ref state, kj_error **error);
    kj_status (*copy)(const kj_run *run, kj_state_ref to, kj_state_ref from, kj_error **error);
    /* As kj_rows_weigh and kj_rows_collapse, on the array that the run holds. */
    kj_status (*weigh)(const kj_run *run, const uint32_t *rows, uint32_t count, uint32_t qubit, bool overlap,
                       kj_half_weights *weights, kj_error **error);
    kj_status (*collapse)(const kj_run *run, const uint32_t *rows, uint32_t count, uint32_t qubit,
                          const kj_outcome *outcomes, kj_error **error);
} kj_state_methods;

/* A circuit that it is given has tags for numbers (kj_ir_tag_numbers), which refer to `run->numbers`. Its
 * code is shared by every program with the same structure and settings, and so must keep no context. */
typedef struct kj_engine {
    const char *name;
    /* It is asked only about a leaf that has this many qubits, unless it has already been chosen. */
    uint32_t least_qubits;
    /* To decline, it fails with KJ_INVALID and the reason. */
    kj_status (*estimate)(const kj_ir *ir, const kj_query *query, kj_estimate *estimate, kj_error **error);
    /* Whether there is memory for a run now. It is asked before each, and before compiling. */
    kj_status (*check)(const kj_context *context, const kj_estimate *estimate, const kj_query *query,
                       kj_error **error);
    kj_status (*compile)(const kj_context *context, const kj_ir *ir, const kj_query *query, void **code,
                         kj_error **error);
    /* With no rows, it does what can be done ahead of a run. */
    kj_status (*run)(const void *code, const kj_run *run, kj_error **error);
    /* Appends the plan, or the code of its kernels. */
    kj_status (*emit)(const kj_context *context, const void *code, const kj_emission *emission, kj_text *text,
                      kj_error **error);
    /* Fills a zeroed cost. */
    kj_status (*cost)(const kj_context *context, const void *code, kj_cost *cost, kj_error **error);
    void (*release)(void *code);
    const kj_state_methods *states; /* optional */
    /* Optional, for expectations or a gradient. It sets the elements and outputs of the run's trace, and
     * gives the values or the gradient. False if memory ran out. */
    bool (*trace)(const void *code, const kj_run *run, const kj_traced *elements, const kj_traced *cotangent,
                  kj_traced *results);
} kj_engine;

/* Ends with NULL. */
enum { KJ_MAX_ENGINES = 8 };
extern const kj_engine *const kj_engines[KJ_MAX_ENGINES + 1];
extern const kj_engine kj_statevector_engine, kj_density_engine, kj_trajectories_engine, kj_clifford_engine;

/* That engine's `estimate`, but it gives up past `limit` active coordinates. To size a sampler is to compile
 * it, so it gives that code too, or else NULL. For means, the circuit must be a result of kj_write_rotations.
 */
kj_status kj_estimate_clifford(const kj_ir *ir, const kj_query *query, uint32_t limit, kj_estimate *estimate,
                               void **code, kj_error **error);

/* One `run` node's circuit and query, and what its engine has made of them. */
typedef struct kj_leaf {
    const kj_engine *engine;
    kj_ir ir;
    kj_query query;
    kj_lists strings; /* the query's */
    kj_words columns; /* its `wrt`, and then its `state_parts` */
    kj_estimate estimate;
    bool is_conjugated;   /* it is what the engine `clifford` has left of a circuit */
    uint32_t pieces;      /* that it runs, as the rows of one batch; 1 unless the circuit was split */
    _Atomic(void *) code; /* NULL until it is first needed */
} kj_leaf;

/* A recipe with its leaves, as the process caches it. */
typedef struct kj_compiled_recipe {
    kj_shared shared;
    kj_recipe recipe;
    KJ_ARRAY(kj_leaf *) leaves;
    const kj_leaf *largest; /* the one that needs the most memory, or NULL */
    uint32_t engines;       /* a bit for each of kj_engines that has a part in it */
    bool is_split;
    bool resumes; /* its runs start from the final states */
} kj_compiled_recipe;

static inline kj_leaf *kj_leaf_of(const kj_recipe *recipe, const kj_recipe_node *node)
{
    return ((kj_leaf *const *)recipe->leaves)[node->data];
}

/* For an engine that computes with a leaf's angles itself, in a slice of one row. `numbers` gets those that
 * the tags name. `nodes` gets the value of each node, and has room after those for the elements. */
void kj_evaluate_leaf(const kj_ir *ir, const kj_run *run, double *numbers, double *nodes);

/* Compiles the leaf, if no thread has yet. */
kj_status kj_leaf_code(const kj_context *context, kj_leaf *leaf, const void **code, kj_error **error);

#endif
