#ifndef KJ_RUNTIME_API_PROGRAM_H
#define KJ_RUNTIME_API_PROGRAM_H

#include "runtime/evaluator.h"

enum { KJ_CACHED_SUBJECTS = 32 };

struct kj_program {
    kj_context context;
    kj_usage usage;
    kj_ir ir; /* the circuit as written: canonical, with its parameters' names */
    kj_terms terms;
    kj_evaluator *evaluator;
    struct kj_subject *subjects[KJ_CACHED_SUBJECTS]; /* under kj_lock; the most recently used first */
    uint32_t bits, asked_threads;
    atomic_size_t borrowers; /* closures; each frees the program once more */
    char hash[KJ_DIGEST_HEX_BYTES];
};

/* Whether these are distinct qubits of the program. */
kj_status kj_check_marginal(const kj_program *program, const uint32_t *qubits, uint32_t count,
                            kj_error **error);

#endif
