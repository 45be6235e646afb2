#ifndef KJ_RUNTIME_PROGRAM_H
#define KJ_RUNTIME_PROGRAM_H

#include "runtime/evaluator.h"

struct kj_program {
    kj_context context;
    kj_usage usage;
    kj_ir ir; /* the circuit as written: canonical, with its parameters' names */
    kj_terms terms;
    kj_evaluator *evaluator;
    uint32_t bits;
    char hash[KJ_DIGEST_HEX_BYTES];
};

#endif
