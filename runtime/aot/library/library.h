/* A program as a library that is compiled ahead of time holds it. The files of this folder are not part of
 * libketjit's code: it carries their text, and gives that to the C compiler along with execute/. On the way,
 * kj_exported_ becomes the library's name, and every other kj_ symbol gets that name before it.
 *
 * A program is a set of parts, as in runtime/parts.h; a circuit that is run whole is one part. The value of a
 * string is the product of its factors, and each factor is an output of one part. */
#ifndef KJ_RUNTIME_AOT_LIBRARY_LIBRARY_H
#define KJ_RUNTIME_AOT_LIBRARY_LIBRARY_H

#include "execute/chain.h"
#include "execute/execute.h"
#include "execute/weights.h"

#define KJ_KERNEL(name) __attribute__((visibility("hidden"))) void name(const kj_launch *launch)
#define KJ_EXPORTED __attribute__((visibility("default")))

typedef struct kj_frozen_plan {
    const void *const *arrays; /* a kj_plan with no pointers, and then each of its arrays */
    const kj_kernel_slot *kernels;
} kj_frozen_plan;

typedef struct kj_frozen_routine {
    const kj_frozen_plan *plan; /* NULL if there is none */
    const double *numbers;
} kj_frozen_routine;

/* Parts that have one circuit, and are the rows of its batches. */
typedef struct kj_family {
    uint32_t members, elements, strings, sites;
    const uint32_t *nodes;       /* [member][element]: the program's node that it is */
    const uint32_t *factors;     /* [member][string] */
    const uint32_t *outer_sites; /* [member][site]: the program's, or KJ_FIXED */
    kj_frozen_routine values;
    kj_frozen_routine gradient; /* in KJ_MODE_TOTAL; none if there are no sites */
} kj_family;

typedef struct kj_library {
    uint32_t parameters, qubits, single;
    uint32_t level;   /* of x86-64 */
    uint32_t threads; /* 0 for the default */
    uint32_t batch;   /* the observables that are differentiated at once */
    uint32_t node_count, family_count, factor_count;
    uint32_t longest; /* the most factors in a string */
    const kj_node *nodes;
    const double *numbers;
    const kj_family *const *families;
    const uint32_t *factors; /* of each string in turn */
    const size_t *ends;      /* of each string among those */
    kj_weights weights;
    kj_chain chain;
    kj_frozen_routine state;
} kj_library;

extern const kj_library kj_this_library;

/* Whether this processor has every instruction of a level of x86-64. */
bool kj_processor_has(uint32_t level);

KJ_EXPORTED int kj_exported_sizes(uint64_t *parameters, uint64_t *observables, uint64_t *qubits);
KJ_EXPORTED int kj_exported_expectation(const double *params, double *values);
KJ_EXPORTED int kj_exported_gradient(const double *params, double *values, double *jacobian);
KJ_EXPORTED int kj_exported_state(const double *params, double *amplitudes);

#endif
