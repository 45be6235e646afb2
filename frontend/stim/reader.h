/* A Stim file is parsed whole, so that its size is known before any REPEAT is unrolled, and is then lowered.
 */
#ifndef KJ_FRONTEND_STIM_READER_H
#define KJ_FRONTEND_STIM_READER_H

#include "frontend/stim/stim.h"
#include "support/scanner.h"

/* The comments say what a `body` is. */
typedef enum stim_kind {
    STIM_GATES, /* our gates, each with the places of its qubits; + and - are angles of pi/2, and @ its own */
    STIM_MEASURE,  /* the Pauli; then R if it resets */
    STIM_RESET,    /* the Pauli */
    STIM_PRODUCTS, /* M to measure each, or the sign of a quarter turn */
    STIM_PAD,
    STIM_DEPOLARIZE,
    STIM_CHANNEL,    /* its strings, end to end */
    STIM_HERALDED,   /* the same, with the herald as a second qubit */
    STIM_CORRELATED, /* E if it is an ELSE */
    STIM_DETECTOR,
    STIM_OBSERVABLE,
    STIM_REPEAT,
    STIM_REMARK, /* it changes no result */
} stim_kind;

enum { STIM_ANY_ARGUMENTS = UINT8_MAX };

typedef struct stim_type {
    const char *names; /* with a space between aliases */
    stim_kind kind;
    uint8_t width;     /* of a group of qubits, or 0 if it takes no plain qubit */
    uint8_t arguments; /* a measurement's is optional */
    const char *body;
    const char *feedback; /* for each qubit of a pair: the Pauli on the other if this is a bit, or - */
} stim_type;

/* In any case of letters. NULL if there is none. */
const stim_type *stim_find_type(const char *name, size_t length);

typedef struct stim_target {
    uint32_t value, offset;
    char form;             /* q for a qubit, X, Y or Z, r for a record, s for a sweep bit */
    bool inverted, joined; /* to the next, by * */
} stim_target;

typedef struct stim_instruction {
    const stim_type *type;
    uint32_t offset, first_target, target_count, first_argument, argument_count;
    uint32_t end, repeats; /* of a REPEAT: the instruction after its block */
} stim_instruction;

typedef struct stim_file {
    KJ_ARRAY(stim_instruction) instructions;
    KJ_ARRAY(stim_target) targets;
    KJ_ARRAY(double) arguments;
    uint32_t qubits;
    bool has_else;
} stim_file;

kj_status stim_lower(const kj_source *source, const stim_file *file, kj_ir *ir, kj_error **error);

#endif
