/* A noisy circuit as one structure that can run any of its trajectories. A trajectory is a HISTORY: the
 * choice of one operator from each channel. It reaches the ops only as the values of their elements.
 *
 * A Pauli fault is not applied. It joins a Pauli FRAME, which the host carries past the Clifford gates, and
 * which negates the angle of each rotation that it does not commute with:
 *
 *     fault(p) X0                                  if it strikes, the frame is X0
 *     cx q0 q1        flip q0=1 X1                 the frame is X0 X1
 *     rz(a) q1        rotation(e0) Z1              e0 = -a
 *     relax(...) q1   map s1, from e1              a diagonal; a jump is a projector, and an X in the frame
 *
 * So Pauli noise costs the kernels nothing. Before any other op, the part of the frame that it would not let
 * pass is FLUSHED, as a MAP. The SCRIPT is what the host does, in the order of the ops. */
#ifndef KJ_PASSES_NOISE_UNRAVEL_H
#define KJ_PASSES_NOISE_UNRAVEL_H

#include "ir/ir.h"

typedef struct kj_pauli_frame {
    uint64_t x, z;
} kj_pauli_frame;

typedef enum kj_cue_kind {
    KJ_CUE_CX,    /* from the qubit `x` to the qubit `z`, both as masks */
    KJ_CUE_CZ,    /* likewise */
    KJ_CUE_TURN,  /* a quarter turn about this Pauli */
    KJ_CUE_ANGLE, /* the element is the angle `argument`, negated if the frame anticommutes with this Pauli */
    KJ_CUE_FLUSH, /* of this part of the frame, on one qubit */
    KJ_CUE_CHANNEL, /* the op `argument` of the source */
} kj_cue_kind;

typedef struct kj_cue {
    uint32_t kind, argument;
    uint32_t op, element; /* the first of the ops from here on, and its own first element */
    uint64_t x, z;
} kj_cue;

/* A zeroed one is empty. The script is the BODY; then the channels that no other op follows, which a sample
 * can take as flips of its bits; and last a flush of the whole frame. */
typedef struct kj_unravelling {
    kj_ir source; /* the circuit, lowered. Its nodes are the cues' angles */
    kj_ir ir;
    KJ_ARRAY(kj_cue) script; /* a last cue marks the end of the ops */
    uint32_t body_cues;
} kj_unravelling;

/* The circuit has at most 64 qubits, and only gates, terminal measurements and lowered channels, none of
 * which is wider than a MAP. Release the result even if memory ran out. */
bool kj_unravel(const kj_ir *circuit, kj_unravelling *u);
void kj_unravelling_release(kj_unravelling *u);

#endif
