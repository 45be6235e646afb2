/* Refusing work that cannot fit, before anything is allocated. Sizes are doubles, which cannot overflow. */
#ifndef KJ_RUNTIME_LIMITS_H
#define KJ_RUNTIME_LIMITS_H

#include "support/error.h"

/* No machine holds more, and masks of qubits have bits to spare. */
enum { KJ_MAX_STATE_QUBITS = 48 };

/* The least of the free memory, the cgroup's and the rlimits' room, and KETJIT_MAX_MEMORY. */
double kj_available_memory(void);
/* For `copies` states. The message says how many qubits would fit. */
kj_status kj_check_states(uint32_t qubits, uint32_t amplitude_bytes, double copies, kj_error **error);
/* `subject` begins the message, and is plural. */
kj_status kj_check_memory(double bytes, const char *subject, kj_error **error);

#endif
