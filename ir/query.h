/* A query is what is asked of a circuit, without any numbers. Passes turn a circuit and a query into a
 * recipe.
 *
 * Most readouts are of M values: the expectations of observables or, lower in a recipe, of single strings.
 * Derivatives are by W columns: elements of the parameters or, lower in a recipe, sites. */
#ifndef KJ_IR_QUERY_H
#define KJ_IR_QUERY_H

#include "support/lists.h"

typedef enum kj_readout {
    KJ_READ_STATE,
    KJ_READ_AMPLITUDES,
    KJ_READ_PROBABILITIES,
    KJ_READ_SAMPLES,
    KJ_READ_EXPECTATIONS,
    KJ_READ_ESTIMATES, /* the expectations, from shots */
    KJ_READ_VARIANCES,
    KJ_READ_JACOBIAN,
    KJ_READ_VJP,
    KJ_READ_GRADIENT, /* a VJP that gives only the cotangent times the values, which is cheaper than each */
    KJ_READ_JVP,
    KJ_READ_HVP,
    KJ_READ_HESSIAN,
    KJ_READ_METRIC,
    KJ_READ_DENSITY, /* reduced to the query's qubits */
    /* Only rules ask for the rest. */
    KJ_READ_METRIC_PRODUCT, /* the metric times a tangent */
    KJ_READ_SUM_VARIANCE,   /* the variance of the cotangent times the observables */
    KJ_READ_NOTHING,        /* only apply the ops, to a held state */
    KJ_READOUTS
} kj_readout;

enum { KJ_PUBLIC_READOUTS = KJ_READ_METRIC_PRODUCT };

/* The arrays of doubles that a readout can give for each row. */
typedef enum kj_result {
    KJ_VALUES,
    KJ_CHANGES,          /* of the values, along the tangent */
    KJ_GRADIENTS,        /* of the cotangent times the values; or a Jacobian or a metric */
    KJ_GRADIENT_CHANGES, /* along the tangent; or a Hessian */
    KJ_RESULTS
} kj_result;

typedef enum kj_extent { KJ_ABSENT, KJ_SCALAR, KJ_BY_VALUE, KJ_BY_COLUMN } kj_extent;

typedef struct kj_readout_traits {
    const char *name;
    bool of_observables;         /* and not of the state itself */
    bool needs_unitary;          /* it differentiates the ops, or applies an observable to the state */
    bool takes_cotangents;       /* [M] for each row */
    bool takes_tangents;         /* [W] for each row */
    uint8_t extents[KJ_RESULTS]; /* a kj_extent for each result that is a vector */
} kj_readout_traits;

extern const kj_readout_traits kj_readouts[KJ_READOUTS];

static inline uint32_t kj_result_length(kj_readout readout, kj_result result, uint32_t values,
                                        uint32_t columns)
{
    const uint32_t lengths[] = {[KJ_SCALAR] = 1, [KJ_BY_VALUE] = values, [KJ_BY_COLUMN] = columns};
    return lengths[kj_readouts[readout].extents[result]];
}

/* Where a result starts if they are all end to end in one row. For KJ_RESULTS, that is the row's length. */
size_t kj_result_offset(kj_readout readout, kj_result result, uint32_t values, uint32_t columns);

typedef enum kj_method { KJ_ADJOINT, KJ_PARAMETER_SHIFT, KJ_FINITE_DIFFERENCES, KJ_SPSA } kj_method;
#define KJ_METHOD_NAMES {"adjoint", "parameter-shift", "finite-diff", "spsa", NULL}

/* The others are always exact. */
static inline bool kj_takes_method(kj_readout readout)
{
    return readout == KJ_READ_JACOBIAN || readout == KJ_READ_VJP || readout == KJ_READ_GRADIENT ||
           readout == KJ_READ_JVP;
}

/* What the values are. A complex number is two of them. */
typedef enum kj_subject {
    KJ_OF_OBSERVABLES,
    KJ_OF_PROBABILITIES,
    KJ_OF_DENSITY,
    KJ_OF_STATE,
    KJ_OF_VARIANCES
} kj_subject;

#define KJ_SUBJECT_NAMES {"expectations", "probabilities", "density-matrix", "state", "variances", NULL}

/* A derivative sweeps forward over the ops, and then back. A rule can ask for one sweep, on its own states.
 */
typedef enum kj_sweeps { KJ_BOTH_SWEEPS, KJ_FORWARD_SWEEP, KJ_BACKWARD_SWEEP } kj_sweeps;

/* It borrows its lists. */
typedef struct kj_query {
    kj_readout readout;
    kj_method method;
    kj_subject subject;
    kj_sweeps sweeps;
    bool given;       /* the runs start from the caller's states, and not from all zeros */
    bool resumes;     /* the caller has the final states, so the ops need not be run forward */
    bool held;        /* the runs work in place, on a state that a rule holds */
    bool sampled;     /* differences are taken of estimates; or the state is that of one shot */
    bool of_parities; /* a sample is the circuit's detectors and observables */
    bool noiseless;   /* its channels are left out */
    /* The choice of an engine for a noisy circuit depends on the shots, of which there are at most 2^this. */
    uint8_t log_shots;
    /* Each string is a product of Paulis, or else of projectors, which are written as controls. */
    const kj_lists *strings;
    uint32_t observables;
    /* The qubits of probabilities, or of a density matrix. */
    const uint32_t *qubits;
    uint32_t qubit_count;
    /* The columns: elements, or NULL for all. Below the chain rule, they are the ops that are sites, and then
     * the real numbers of the initial state that `state_parts` names. */
    const uint32_t *wrt, *state_parts;
    uint32_t columns, state_part_count;
} kj_query;

static inline bool kj_has_shots(const kj_query *query)
{
    return query->readout == KJ_READ_SAMPLES || query->readout == KJ_READ_ESTIMATES ||
           (query->readout == KJ_READ_STATE && query->sampled);
}

enum { KJ_USUAL_LOG_SHOTS = 10 };

static inline double kj_expected_shots(const kj_query *query)
{
    return (double)((uint64_t)1 << query->log_shots);
}

/* Whether its runs start from the states of the batch. */
static inline bool kj_takes_states(const kj_query *query)
{
    return query->given || query->resumes;
}

#endif
