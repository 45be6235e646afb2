/* The engine `statevector`. It keeps all 2^n amplitudes, wherever the backend does, and has the backend run a
 * leaf's ops on them. Expectations and derivatives are ops too, so they are fused with the gates. */
#ifndef KJ_RUNTIME_ENGINES_STATEVECTOR_ENGINE_H
#define KJ_RUNTIME_ENGINES_STATEVECTOR_ENGINE_H

#include "runtime/engines/statevector/outputs.h"
#include "runtime/recipe/engine.h"

/* Which bit of an amplitude's index each bit of a sample is. */
typedef struct kj_sample_layout {
    uint32_t bits, *sources; /* as kj_trace_bits gives them; NULL if a sample is just the index */
} kj_sample_layout;

/* What it makes of a leaf. */
typedef struct kj_statevector_code {
    kj_linkage linkage; /* with no routine, if the leaf only reads a held state */
    const kj_query *query;
    uint32_t qubits;
    uint64_t flipped; /* the qubits whose value its gates can change */
    kj_sample_layout sample;
} kj_statevector_code;

/* What follows is for the engine's own files, and for the engines that rewrite a leaf into its terms. */

/* For a static circuit. False if memory ran out. */
bool kj_trace_sample(const kj_ir *circuit, kj_sample_layout *layout);
/* In place. There must be room for the shots. */
void kj_indices_to_shots(const kj_sample_layout *layout, uint64_t *shots, uint64_t count);
/* Gives the run's sink the shots of one row, whose state is in this store. */
kj_status kj_draw_shots(const kj_sample_layout *layout, const kj_run *run, uint64_t row,
                        const kj_store *store, kj_held state, kj_error **error);

extern const kj_state_methods kj_statevector_states;

/* Amplitudes, probabilities or samples, of the run's own states. */
kj_status kj_run_and_read(const kj_statevector_code *code, const kj_run *run, kj_error **error);
/* The same, of states that have been run. */
kj_status kj_read_rows(const kj_statevector_code *code, const kj_run *run, kj_held first, kj_error **error);
kj_status kj_run_held(const kj_statevector_code *code, const kj_run *run, kj_error **error);
kj_status kj_run_derivative(const kj_statevector_code *code, const kj_run *run, kj_error **error);
bool kj_trace_outputs(const void *compiled, const kj_run *run, const kj_traced *elements,
                      const kj_traced *cotangent, kj_traced *results);
bool kj_needs_rescaling(const kj_statevector_code *code, const kj_run *run);
kj_status kj_run_rescaled(const kj_statevector_code *code, const kj_run *run, kj_error **error);

/* Gives a linkage its numbers and its routine, which is found in the process's cache, or else optimised and
 * compiled. Takes over `ir`, which has tags for numbers, even if it fails. `flags` are those of settings.h.
 */
kj_status kj_link_routine(const kj_context *context, kj_ir *ir, uint32_t flags, kj_linkage *linkage,
                          kj_error **error);
/* Accepts a zeroed one. */
void kj_unlink(kj_linkage *linkage);
kj_status kj_routine_emit(const kj_routine *routine, const kj_context *context, const kj_emission *emission,
                          kj_text *text, kj_error **error);
kj_status kj_routine_cost(const kj_routine *routine, const kj_context *context, kj_cost *cost,
                          kj_error **error);

#endif
