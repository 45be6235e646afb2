/* Answering from the parts of a circuit, where that is cheaper than the whole or the whole does not fit. */
#ifndef KJ_RUNTIME_REDUCED_H
#define KJ_RUNTIME_REDUCED_H

#include "runtime/differentiator.h"
#include "runtime/parts.h"

/* As kj_direct_create, which it falls back on for any readout that does not reduce. */
kj_status kj_reduced_create(const kj_context *context, const kj_ir *ir, const kj_terms *terms,
                            kj_evaluator **evaluator, kj_error **error);

/* As kj_dynamic_create. The caller releases any evaluator that it stores, even after a failure. */
kj_status kj_trimmed_create(const kj_context *context, const kj_ir *ir, const kj_terms *terms,
                            kj_evaluator **evaluator, kj_error **error);
/* Makes a view of the circuit without the resets that do nothing from all zeros. It has its own ops and
 * words, and borrows the rest. Release it even if memory ran out. */
bool kj_trim_resets(const kj_ir *ir, kj_ir *view);
void kj_view_release(kj_ir *view);

/* As kj_adjoint_create, for runs from all zeros. `mode` is KJ_MODE_METRIC or KJ_MODE_VARIANCE if the result
 * is to run that one, and any other if it is to run all the rest. */
kj_status kj_reduced_adjoint_create(const kj_context *context, const kj_ir *ir, const kj_terms *terms,
                                    const uint32_t *wrt, uint32_t columns, kj_mode mode,
                                    kj_differentiator **differentiator, kj_error **error);

/* The readouts of parts, as in evaluator.h. A marginal's parts are of the one string of its qubits. */
kj_status kj_read_strings(const kj_parts *parts, const kj_run *run, double *values, kj_error **error);
kj_status kj_read_amplitudes(const kj_parts *parts, const kj_run *run, const uint64_t *indices,
                             uint64_t count, double *amplitudes, kj_error **error);
kj_status kj_read_marginal(const kj_parts *parts, const kj_run *run, const uint32_t *qubits, uint32_t count,
                           double *probabilities, kj_error **error);
/* `bits` lists the bits of a sample that each qubit is measured into. */
kj_status kj_read_samples(const kj_parts *parts, const kj_run *run, const kj_lists *bits, uint32_t bit_count,
                          uint64_t shots, kj_sink *sink, kj_error **error);

#endif
