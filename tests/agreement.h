/* Seeded random circuits, and the comparison of their readouts with the reference backend's. */
#ifndef KJ_TESTS_AGREEMENT_H
#define KJ_TESTS_AGREEMENT_H

#include <stdbool.h>

#include "tests/harness.h"

typedef struct trial {
    uint64_t seed;
    uint32_t qubits, gates, rows;
    bool single, given, gradients; /* `given`: it starts from random states */
    const char *options;           /* "name=value name=value"; the reference gets none */
} trial;

/* It has two parameters: one that the rows share and one that they do not. The seed also picks a style: every
 * gate, ladders of Pauli exponentials, mostly diagonal gates, or layers. */
kj_circuit *random_circuit(uint64_t seed, uint32_t qubits, uint32_t gates);
kj_program *compile_with(const kj_circuit *circuit, kj_observable *const *observables, uint32_t count,
                         const char *options);
/* Compares the state, global phase included, the expectations, a marginal and perhaps a Jacobian. */
void check_agreement(trial t);

#endif
