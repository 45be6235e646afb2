/* Refusing work that cannot fit, before anything is allocated. Sizes are doubles, which cannot overflow. */
#ifndef KJ_RUNTIME_SYSTEM_MEMORY_LIMITS_H
#define KJ_RUNTIME_SYSTEM_MEMORY_LIMITS_H

#include "support/error.h"

/* No machine holds more, and masks of qubits have bits to spare. */
enum { KJ_MAX_STATE_QUBITS = 48 };

/* KETJIT_MAX_MEMORY, or infinity. NaN if the variable is not a size. */
double kj_memory_cap(void);

/* For `copies` states. The message says how many qubits would fit. */
kj_status kj_check_states(uint32_t qubits, uint32_t amplitude_bytes, double copies, kj_error **error);

/* How states lie over the ranks of a job. */
typedef struct kj_spread {
    uint32_t rank_bits; /* the qubits that are not in a rank's shard */
    uint32_t ranks;
    uint32_t neighbours; /* those on this host, which all need the same */
} kj_spread;

/* As kj_check_states. The free memory and the cgroup's room are divided between neighbours. */
kj_status kj_check_shards(uint32_t qubits, uint32_t amplitude_bytes, double copies, kj_spread spread,
                          kj_error **error);

/* `subject` begins the message, and is plural. */
kj_status kj_check_memory(double bytes, const char *subject, kj_error **error);

#endif
