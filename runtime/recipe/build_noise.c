/* A noisy circuit, or one piece of it, goes to one of two engines. `density` is exact, and takes 4^n work
 * whatever the shots. `trajectories` takes 2^n for each shot, and is never used without them.
 *
 * Either runs a dynamic circuit under the rule `branch`. An exact result may instead defer the measurements,
 * at the price of one bit of the matrix for each record, and a derivative must. */
#include <math.h>

#include "ir/channels.h"
#include "ir/classical.h"
#include "ir/dynamic.h"
#include "ir/structure.h"
#include "passes/noise/lower.h"
#include "runtime/recipe/builder.h"
#include "support/bits.h"

/* What a seed gives must not depend on the machine, so shots come from no larger a matrix than this. */
enum { MAX_SAMPLED_BITS = 26 };
/* More records than this are better branches, which take no more time and far less memory. */
enum { FEW_ANCILLAS = 6 };

/* What an amplitude of a shot costs, beside an entry of the matrix: it has half the gates, Pauli noise is
 * free, and many shots share a history. */
static const double MERGED_SHARE = 0.3;

bool kj_takes_noise_engines(const kj_builder *b, const kj_ir *ir)
{
    return b->engine == &kj_density_engine || b->engine == &kj_trajectories_engine ||
           (b->context->is_noisy && kj_has_noise(ir));
}

static bool is_straight(const kj_ir *ir)
{
    return kj_check_straight(ir, "", NULL) == KJ_OK;
}

static bool has_wide_kraus(const kj_ir *ir)
{
    for (size_t i = 0; i < ir->ops.count; i++)
        if (ir->ops.items[i].kind == KJ_OP_KRAUS && ir->ops.items[i].operand_count > KJ_MAX_MAP_TARGETS)
            return true;
    return false;
}

/* `exact` is the circuit as the engine `density` would have it. */
static bool prefers_density(const kj_builder *b, const kj_ir *exact, const kj_query *query)
{
    if (query->readout == KJ_READ_STATE || b->context->circuit->externs.count)
        return false;
    double ops = (double)exact->ops.count,
           shots = ldexp(KJ_MAX(kj_list_count(query->strings), 1), b->log_shots);
    uint32_t forks = 0;
    bool is_dynamic = !is_straight(exact);
    for (size_t i = 0; is_dynamic && i < exact->ops.count; i++)
        forks += kj_collapses(&exact->ops.items[i]) + 8U * kj_controls(&exact->ops.items[i], KJ_CONTROL_LOOP);
    double branches = fmin(shots, exp2(fmax(forks - (double)exact->qubits, 0)));
    return has_wide_kraus(exact) ||
           (2 * exact->qubits <= MAX_SAMPLED_BITS &&
            branches * kj_region_cost(2 * exact->qubits, ops) <=
                shots * (is_dynamic ? 1 : MERGED_SHARE) * kj_region_cost(exact->qubits, ops));
}

static kj_status add_density(kj_builder *b, const kj_ir *ir, const kj_query *query, kj_error **error)
{
    if (is_straight(ir))
        return kj_add_static(b, ir, query, error);
    bool derives = kj_readouts[query->readout].needs_unitary, done = false;
    if (derives || b->wants_acceptance ||
        (!kj_has_shots(query) && query->readout != KJ_READ_DENSITY &&
         query->readout != KJ_READ_PROBABILITIES &&
         kj_is_enabled(&b->context->options.settings, KJ_SWITCH_DEFER)))
        KJ_TRY(kj_add_deferred(b, ir, query, derives ? KJ_MAX_QUBITS : FEW_ANCILLAS, &done, error));
    if (!done && derives)
        return kj_fail(
            error, KJ_INVALID,
            "under noise, an exact derivative or a variance needs measurements that can be deferred, so "
            "no loop, extern or condition on many outcomes; use the method finite-diff");
    return done ? KJ_OK : kj_add_dynamic(b, ir, query, error);
}

static kj_status add_trajectories(kj_builder *b, const kj_ir *ir, const kj_query *query, kj_error **error)
{
    bool is_noisy = kj_has_noise(ir);
    if (is_noisy && !kj_has_shots(query))
        return kj_fail(error, KJ_INVALID, "the engine 'trajectories' is not exact, so it needs shots");
    if (!is_straight(ir))
        return kj_readouts[query->readout].needs_unitary
                   ? kj_check_straight(ir, "the engine 'trajectories' takes no derivative through", error)
                   : kj_add_dynamic(b, ir, query, error);
    return is_noisy ? kj_add_leaf(b, ir, query, 1, error) : kj_add_static(b, ir, query, error);
}

static kj_status choose(kj_builder *b, kj_ir *ir, kj_ir *exact, const kj_query *query, kj_error **error)
{
    bool samples = query->readout == KJ_READ_SAMPLES;
    if (!kj_expand_misreads(ir, samples) || !kj_ir_clone(ir, exact) || !kj_absorb_collapses(exact, samples))
        return kj_out_of_memory(error);
    if (!b->engine)
        b->engine = !kj_has_shots(query) || prefers_density(b, exact, query) ? &kj_density_engine
                                                                             : &kj_trajectories_engine;
    return b->engine == &kj_density_engine ? add_density(b, exact, query, error)
                                           : add_trajectories(b, ir, query, error);
}

kj_status kj_add_noisy(kj_builder *b, const kj_ir *ir, const kj_query *query, kj_error **error)
{
    const kj_engine *named = b->engine;
    if (named == &kj_statevector_engine) {
        size_t first = 0;
        while (!kj_is_noise(&ir->ops.items[first]))
            first++;
        return kj_fail(error, KJ_INVALID, "the engine 'statevector' cannot run the channel '%s'",
                       kj_op_name(&ir->ops.items[first]));
    }
    bool is_pure = query->readout == KJ_READ_STATE || query->readout == KJ_READ_AMPLITUDES ||
                   query->readout == KJ_READ_METRIC_PRODUCT;
    if (is_pure && !kj_has_shots(query) && kj_has_noise(ir))
        return kj_fail(
            error, KJ_INVALID,
            "this circuit has no single final state, since it has noise; give a seed for the state of "
            "one shot, or ask for its density matrix, samples, probabilities or expectations");
    kj_ir own = {0}, exact = {0};
    kj_status status =
        kj_ir_clone(ir, &own) ? choose(b, &own, &exact, query, error) : kj_out_of_memory(error);
    b->engine = named;
    kj_ir_release(&exact);
    kj_ir_release(&own);
    return status;
}
