/* An evaluator answers the readouts of one circuit, by running routines and combining their results. There
 * is one kind for each way to do that, and one may be built from others.
 *
 * The runtime has checked the arguments. Each function fills in all the rows of the run, and any number of
 * threads may call them at once. */
#ifndef KJ_RUNTIME_EVALUATOR_H
#define KJ_RUNTIME_EVALUATOR_H

#include "runtime/routine.h"
#include "runtime/terms.h"

/* Takes the shots of each row in turn. A shot is kj_shot_words words, with bit 0 lowest in the first. */
typedef struct kj_sink kj_sink;
struct kj_sink {
    /* `row` counts from the start of the whole call, and the shots of a row come in their order. */
    kj_status (*take)(kj_sink *sink, uint64_t row, const uint64_t *shots, uint64_t count, kj_error **error);
};

static inline uint32_t kj_shot_words(uint32_t bits)
{
    return bits ? (bits + 63) / 64 : 1;
}

typedef struct kj_evaluator kj_evaluator;
struct kj_evaluator {
    kj_status (*state)(kj_evaluator *self, const kj_run *run, void *states, kj_error **error);
    kj_status (*amplitudes)(kj_evaluator *self, const kj_run *run, const uint64_t *indices, uint64_t count,
                            double *amplitudes, kj_error **error);
    kj_status (*probabilities)(kj_evaluator *self, const kj_run *run, const uint32_t *qubits, uint32_t count,
                               double *probabilities, kj_error **error);
    /* The expectation of each distinct Pauli string: [row][string]. */
    kj_status (*strings)(kj_evaluator *self, const kj_run *run, double *values, kj_error **error);
    kj_status (*sample)(kj_evaluator *self, const kj_run *run, uint64_t shots, kj_sink *sink,
                        kj_error **error);
    /* These three concern the likeliest readout: the expectations, or if there are none, the samples. The
     * first compiles it ahead of its use, unless it is too large to run. */
    kj_status (*prepare)(kj_evaluator *self, kj_error **error);
    kj_status (*emit)(kj_evaluator *self, const char *kind, kj_text *text, kj_error **error);
    kj_status (*cost)(kj_evaluator *self, kj_cost *cost, kj_error **error);
    void (*release)(kj_evaluator *self);
};

/* The bits in one sample: the classical bits or, if the circuit measures nothing, its qubits. */
uint32_t kj_sample_bits(const kj_ir *ir);
bool kj_samples_bits(const kj_ir *ir);
/* For a circuit whose measurements are all terminal: the qubit that each of those bits holds, or UINT32_MAX.
 */
void kj_trace_bits(const kj_ir *ir, uint32_t *sources);

/* For a circuit whose measurements are all terminal: one routine over all its qubits. Stores NULL, and
 * succeeds, for any other circuit. An evaluator borrows its three arguments. */
kj_status kj_direct_create(const kj_context *context, const kj_ir *ir, const kj_terms *terms,
                           kj_evaluator **evaluator, kj_error **error);
/* Fills a zeroed IR with that routine's ops, which measure `terms` unless it is NULL. False if memory ran
 * out.
 */
bool kj_direct_ir(const kj_ir *circuit, const kj_terms *terms, kj_ir *ir);
/* For any circuit, whatever its measurements, resets and classical ops. */
kj_status kj_dynamic_create(const kj_context *context, const kj_ir *ir, const kj_terms *terms,
                            kj_evaluator **evaluator, kj_error **error);

#endif
