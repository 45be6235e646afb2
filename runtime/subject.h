/* A subject is what a program makes for one kind of derivative: of these values, by these elements, with this
 * method. The program keeps the last few, so a training loop analyses its circuit once. */
#ifndef KJ_RUNTIME_SUBJECT_H
#define KJ_RUNTIME_SUBJECT_H

#include "execute/chain.h"
#include "runtime/api/call.h"
#include "runtime/api/program.h"
#include "runtime/differentiator.h"

/* What decides, with the request, how the circuit may be reduced. */
typedef struct kj_use {
    kj_mode mode; /* as in kj_reduced_adjoint_create */
    bool given;   /* the runs have initial states */
} kj_use;

typedef struct kj_subject {
    atomic_size_t references;
    uint32_t method, columns, marginal_qubits;
    uint32_t *wrt, *marginal; /* the second is NULL for the observables */
    bool every_element;
    kj_use use;
    kj_ir view;            /* of the circuit, if the runs start from all zeros */
    const kj_terms *terms; /* the values */

    kj_differentiator *differentiator; /* for the adjoint method */
    kj_evaluator *evaluator;           /* for the others: of the shifted circuit, or else the circuit */

    /* For parameter shift. */
    kj_sited circuit;
    kj_ir shifted;
    kj_shifts shifts;

    kj_terms own_terms;
    kj_evaluator *own_evaluator;
} kj_subject;

kj_status kj_subject_acquire(const kj_program *program, const kj_request *request, kj_use use,
                             kj_subject **subject, kj_error **error);
/* Accepts NULL. */
void kj_subject_release(kj_subject *subject);

/* Moves the point to a row of the batch, or says why the angles have no derivative there. */
kj_status kj_move_point(const kj_point *point, const kj_batch *batch, uint64_t row, unsigned order,
                        kj_error **error);

#endif
