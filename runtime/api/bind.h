/* One readout in progress: a call's inputs, checked against a program, and made into a run. */
#ifndef KJ_RUNTIME_API_BIND_H
#define KJ_RUNTIME_API_BIND_H

#include "runtime/api/program.h"
#include "runtime/system/budget.h"

/* The run points into it, so it must not be moved. */
typedef struct kj_bound_call {
    kj_run run;
    const kj_program *program;
    kj_compiled_recipe *recipe;
    kj_watch watch;
    kj_call_budget budget;
    kj_binding *bindings, few[4];
    void *states;         /* made from the state input, or fetched */
    bool starts_in_store; /* the initial states are not in host memory */
    uint64_t started;
    kj_error **error;
} kj_bound_call;

/* Makes a run with no parameters. Call kj_end_call afterwards. */
void kj_begin_call(kj_bound_call *bound, const kj_program *program, const kj_call *call, kj_error **error);
/* The same, with the call's. Checks that every parameter is bound to enough finite values, and that initial
 * states are normalised. `random` says that the seed will be used. Call kj_end_call even after a failure. */
kj_status kj_bind_call(kj_bound_call *bound, const kj_program *program, const kj_call *call, bool random,
                       kj_error **error);
/* The same, for work that reads the initial states on the host. Any that are on a device are fetched. */
kj_status kj_bind_call_on_host(kj_bound_call *bound, const kj_program *program, const kj_call *call,
                               bool random, kj_error **error);
kj_status kj_choose_recipe(kj_bound_call *bound, const kj_query *query, kj_error **error);
kj_status kj_run_recipe(const kj_bound_call *bound, kj_error **error);
/* Both of those, for a run that already has all its arguments. */
kj_status kj_answer(kj_bound_call *bound, kj_readout readout, kj_error **error);
/* Returns `status`, or the failure of another rank, whose error goes where kj_bind_call was told. */
kj_status kj_end_call(kj_bound_call *bound, kj_status status);

/* Whether `length` holds `each` for every row, with the rows `stride` apart. */
bool kj_covers(uint64_t length, uint64_t rows, uint64_t stride, uint64_t each);
/* Whether any of such rows has an infinity or a NaN, and where the first is. */
bool kj_find_not_finite(const double *values, uint64_t rows, uint64_t stride, uint32_t each, uint64_t *row,
                        uint32_t *index);
/* Whether the caller's buffer holds `each` for every row. `what` names it in the message. */
kj_status kj_check_length(const kj_run *run, double each, uint64_t length, const char *what,
                          kj_error **error);

#endif
