/* The call whose parameters and results stay on a GPU. */
#include "runtime/api/bind.h"
#include "runtime/call.h"
#include "runtime/rules/trace.h"

static kj_status check_array(const kj_bound_call *bound, const char *what, const double *array,
                             uint64_t length, uint32_t each, kj_error **error)
{
    const kj_store *store = bound->program->context.backend->store;
    bool inside = false;
    KJ_TRY(kj_check_length(&bound->run, each, length, what, error));
    if (!each || !bound->run.batch.rows)
        return KJ_OK;
    if (store->locate)
        KJ_TRY(store->locate(array, &inside, error));
    return inside ? KJ_OK
                  : kj_fail(error, KJ_INVALID, "the %s must be in the memory of the backend cuda's device",
                            what);
}

static kj_status choose_recipe(kj_bound_call *bound, kj_readout readout, kj_error **error)
{
    const kj_call *call = bound->run.call;
    if (bound->program->ir.state_input || call->initial || call->final)
        return kj_fail(error, KJ_UNSUPPORTED, "a call cannot stay on the device with a given state");
    if (call->derivative.marginal || call->derivative.subject || call->derivative.shots)
        return kj_fail(error, KJ_UNSUPPORTED, "a call can stay on the device only for exact expectations");
    kj_query query = kj_make_query(bound->program, call, readout);
    return kj_choose_recipe(bound, &query, error);
}

kj_status kj_program_run_on_device(const kj_program *program, const kj_call *call, const double *parameters,
                                   uint64_t parameters_length, const double *cotangents,
                                   uint64_t cotangents_length, double *results, uint64_t length,
                                   kj_error **error)
{
    kj_bound_call bound;
    kj_begin_call(&bound, program, call, error);
    kj_status status = choose_recipe(&bound, cotangents ? KJ_READ_GRADIENT : KJ_READ_EXPECTATIONS, error);
    if (status != KJ_OK)
        return kj_end_call(&bound, status);
    const kj_recipe_node *root = kj_root(bound.run.recipe);
    kj_trace trace = {.parameters = parameters,
                      .cotangents = cotangents,
                      .parameter_count = program->ir.elements,
                      .cotangent_count = cotangents ? root->values : 0,
                      .result_count = cotangents ? root->columns : root->values};
    trace.results = results;
    bound.run.trace = &trace;
    status = check_array(&bound, "parameters", parameters, parameters_length, trace.parameter_count, error);
    if (status == KJ_OK)
        status =
            check_array(&bound, "cotangents", cotangents, cotangents_length, trace.cotangent_count, error);
    if (status == KJ_OK)
        status = check_array(&bound, "results", results, length, trace.result_count, error);
    if (status == KJ_OK && bound.run.batch.rows && trace.result_count)
        status = kj_run_traced(&bound.run, error);
    return kj_end_call(&bound, status);
}
