/* A program as a library that is compiled ahead of time holds it. The files of this folder are not part of
 * libketjit's code: it carries their text, and gives that to the C compiler along with execute/ and the
 * rules. On the way, kj_exported_ becomes the library's name, and every other kj_ symbol gets that name
 * before it.
 *
 * A library runs its recipes as libketjit does, with the same rules. Only its leaves differ: their plans and
 * kernels are already made. */
#ifndef KJ_RUNTIME_AOT_LIBRARY_LIBRARY_H
#define KJ_RUNTIME_AOT_LIBRARY_LIBRARY_H

#include "execute/execute.h"
#include "runtime/engines/statevector/outputs.h"
#include "runtime/rules/pauli_sum.h"

#define KJ_KERNEL(name) __attribute__((visibility("hidden"))) void name(const kj_launch *launch)
#define KJ_EXPORTED __attribute__((visibility("default")))

typedef struct kj_frozen_plan {
    const void *const *arrays; /* a kj_plan with no pointers, and then each of its arrays */
    const kj_kernel_slot *kernels;
} kj_frozen_plan;

typedef struct kj_library {
    uint32_t parameters, observables, qubits, single;
    uint32_t level;          /* of x86-64 */
    uint32_t threads;        /* 0 for the default */
    uint32_t bits;           /* of a sample */
    const uint32_t *sources; /* the qubit of each, or `qubits` if it has none */
    const char *names;       /* of the parameters' elements, each ended by a NUL */
    const uint64_t *name_starts;
    const double *numbers;
    const void *const *tables;
    kj_weights weights;
    /* Their leaves are kj_linkage, whose routines are kj_frozen_plan. One that is lacking has no nodes. */
    kj_recipe expectations, jacobian, state;
} kj_library;

extern const kj_library kj_this_library;

/* Whether this processor has every instruction of a level of x86-64. */
bool kj_processor_has(uint32_t level);

KJ_EXPORTED int kj_exported_sizes(uint64_t *parameters, uint64_t *observables, uint64_t *qubits);
KJ_EXPORTED int kj_exported_expectation(const double *params, double *values);
KJ_EXPORTED int kj_exported_gradient(const double *params, double *values, double *jacobian);
KJ_EXPORTED int kj_exported_state(const double *params, double *amplitudes);
KJ_EXPORTED int kj_exported_sample(const double *params, uint64_t shots, uint64_t seed, uint8_t *samples);
KJ_EXPORTED uint64_t kj_exported_sample_bits(void);
KJ_EXPORTED const char *kj_exported_parameter_name(uint64_t index);

#endif
