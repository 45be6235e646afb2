/* A register queues gates as a circuit, and runs that when something is asked.
 *
 * A qubit is in the state only from its first gate to its next measurement; otherwise it is a known bit.
 * Those in the state lie in the order of their numbers, so each turn of a host's loop queues the same
 * structure, whatever was measured before. */
#ifndef KJ_RUNTIME_REGISTER_REGISTER_H
#define KJ_RUNTIME_REGISTER_REGISTER_H

#include "execute/measure/random.h"
#include "runtime/context.h"
#include "runtime/register/amplitudes.h"
#include "runtime/system/memory_limits.h"

/* A qubit's status has these bits, and is 0 once it is released. */
enum { KJ_QUBIT_ALLOCATED = 1, KJ_QUBIT_ONE = 2, KJ_QUBIT_JOINING = 4, KJ_QUBIT_HELD = 8 };

struct kj_register {
    kj_options options;
    kj_stream stream;
    uint64_t draws, runs;
    KJ_ARRAY(uint8_t) statuses;
    uint32_t first_free; /* no lower number is */
    kj_circuit *queue;   /* on the qubits' numbers */
    /* The qubits of the state, ascending; and then those that will join it when the queue runs. */
    uint32_t members[KJ_MAX_STATE_QUBITS], member_count;
    uint32_t fit; /* as many members have been found to fit in memory */
    kj_amplitudes state;
    double complex phase; /* that the state lacks */
    bool is_lost;         /* a run failed midway */
};

/* Checks the qubits, and has them join the state at the next run. A failure changes nothing. */
kj_status kj_register_admit(kj_register *r, const uint32_t *qubits, uint32_t count, kj_error **error);
/* Runs the queue. Every member is then in the state. */
kj_status kj_register_run(kj_register *r, kj_error **error);
/* Of a qubit in the state. */
uint32_t kj_register_position(const kj_register *r, uint32_t qubit);

#endif
