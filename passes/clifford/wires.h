/* A bit program: all that differs between the shots of a Clifford circuit, as a Boolean circuit. A WIRE is
 * one bit of each shot, and an instruction works on a block of shots at once.
 *
 * It is built in static single assignment form, and then dead code is dropped and the wires get SLOTS. Each
 * wire has a random fingerprint, and that of an exclusive or is the exclusive or of its operands'. So two
 * parities of the same things are known to be equal, however they were reached.
 *
 * A wire can be PROMISED, and defined later. What is made from it meanwhile is LATE: it is built again once
 * its inputs are known, and the old name then stands for the new. */
#ifndef KJ_PASSES_CLIFFORD_WIRES_H
#define KJ_PASSES_CLIFFORD_WIRES_H

#include "support/hash.h"
#include "support/lists.h"

/* Twice a node or a slot, plus 1 if it is negated. */
typedef uint32_t kj_wire;
enum { KJ_ZERO, KJ_ONE };

typedef enum kj_bit_kind {
    KJ_BIT_XOR, /* of a and b, neither negated */
    KJ_BIT_AND,
    KJ_BIT_COPY,   /* of a */
    KJ_BIT_SIGN,   /* a is bit b of the next stage's signs */
    KJ_BIT_OUTPUT, /* a is bit b of the sample */
    KJ_BIT_COIN,
    KJ_BIT_STAGE,  /* runs stage b of the active part, and gives the outcome */
    KJ_BIT_STRIKE, /* channel b flips some of the a copies before it. Their slots are `targets`, from `to` */
} kj_bit_kind;

typedef struct kj_bit_op {
    uint32_t kind, to, a, b;
} kj_bit_op;

/* Slot 0 is always 0, and slot 1 takes what is never read. */
typedef struct kj_bit_program {
    KJ_ARRAY(kj_bit_op) ops;
    kj_words targets;
    uint32_t slots;
} kj_bit_program;

enum { KJ_PROMISE_WORDS = 4, KJ_MAX_PROMISES = 64 * KJ_PROMISE_WORDS };

typedef struct kj_late_wire {
    uint32_t node;
    kj_wire value;                       /* or UINT32_MAX until it is known */
    uint64_t promises[KJ_PROMISE_WORDS]; /* that it waits for, by their numbers */
} kj_late_wire;

/* If memory runs out, it notes that and gives KJ_ZERO. */
typedef struct kj_wires {
    kj_bit_program program;
    KJ_ARRAY(kj_digest) fingerprints;
    KJ_ARRAY(kj_late_wire) late; /* a late node's `to` is its place here, plus 1 */
    size_t first_unknown;
    bool failed;
} kj_wires;

/* Both take a zeroed one. */
void kj_wires_start(kj_wires *w);
void kj_wires_release(kj_wires *w);

kj_wire kj_wire_add(kj_wires *w, kj_bit_kind kind, uint32_t a, uint32_t b);
kj_wire kj_wire_xor(kj_wires *w, kj_wire a, kj_wire b);
kj_wire kj_wire_and(kj_wires *w, kj_wire a, kj_wire b);
/* Whether they are equal, or else opposite. Their exclusive or is then a constant. */
bool kj_wires_match(const kj_wires *w, kj_wire a, kj_wire b);

/* A number can be used again once every promise has been kept. */
kj_wire kj_wire_promise(kj_wires *w, uint32_t number);
void kj_wire_keep_promise(kj_wires *w, kj_wire promise, kj_wire value);
/* What a wire now stands for; and its record, or NULL unless it is still late. */
kj_wire kj_wire_now(const kj_wires *w, kj_wire wire);
const kj_late_wire *kj_wire_if_late(const kj_wires *w, kj_wire wire);

static inline kj_wire kj_wire_or(kj_wires *w, kj_wire a, kj_wire b)
{
    return kj_wire_and(w, a ^ 1, b ^ 1) ^ 1;
}

/* Turns nodes into slots, in place. */
void kj_wires_allocate(kj_wires *w);

#endif
