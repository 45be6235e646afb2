#ifndef KJ_RUNTIME_API_PROGRAM_H
#define KJ_RUNTIME_API_PROGRAM_H

#include "runtime/recipe/build.h"
#include "runtime/rules/pauli_sum.h"

struct kj_program {
    kj_context context;
    kj_usage usage;
    kj_ir ir;
    /* The observables, as weighted sums of their distinct strings. Only the strings are structure. */
    uint32_t observables;
    kj_lists strings; /* each is its operands, in the order of their qubits */
    KJ_ARRAY(kj_weight) terms;
    kj_weights weights; /* a view of those */
    kj_recipe_book book;
    uint32_t bits, asked_threads;
    bool rates_vary;         /* a channel's rate depends on a parameter */
    atomic_uint engines;     /* a bit for each of kj_engines that a readout has used */
    atomic_size_t borrowers; /* closures; each frees the program once more */
    char hash[KJ_DIGEST_HEX_BYTES];
};

/* The query for a readout, with the call's choices for a derivative. `call` may be NULL. */
kj_query kj_make_query(const kj_program *program, const kj_call *call, kj_readout readout);
/* That of the expectations or, if the observables have no strings, the samples. It is compiled ahead of its
 * use, and the statistics describe it. */
kj_query kj_likeliest_query(const kj_program *program);
/* Checks the qubits that it names, and finds its recipe. */
kj_status kj_program_recipe(const kj_program *program, const kj_query *query, kj_compiled_recipe **recipe,
                            kj_error **error);
/* Fills a zeroed cost with that of one run. A dynamic circuit counts as running each basic block once. */
kj_status kj_recipe_cost(const kj_context *context, const kj_compiled_recipe *recipe, kj_cost *cost,
                         kj_error **error);

#endif
