/* Observables as text: "0.5 X0 X1 - Z2 + 3", and the sums that OpenFermion and PennyLane print. */
#ifndef KJ_FRONTEND_PAULI_PAULI_TEXT_H
#define KJ_FRONTEND_PAULI_PAULI_TEXT_H

#include "ir/observable.h"

/* Adds `scale` times the sum in a decoded source. A failure leaves the observable as it was. */
kj_status kj_observable_parse(const kj_source *source, double scale, kj_observable *observable,
                              kj_error **error);

#endif
