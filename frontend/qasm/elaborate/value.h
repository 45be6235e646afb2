/* Classical values, as the reader holds them. What is known is computed at once; the rest becomes IR. */
#ifndef KJ_FRONTEND_QASM_ELABORATE_VALUE_H
#define KJ_FRONTEND_QASM_ELABORATE_VALUE_H

#include "ir/classical.h"

typedef struct qasm_reader qasm_reader;

typedef enum qasm_place {
    PLACE_KNOWN,    /* the word is the value */
    PLACE_ANGLE,    /* the word numbers a node of the IR: a real function of the inputs */
    PLACE_VARIABLE, /* the word numbers a variable of the IR */
} qasm_place;

typedef struct qasm_scalar {
    qasm_place place;
    kj_word word;
} qasm_scalar;

typedef enum qasm_kind {
    KIND_VOID,
    KIND_BOOL,
    KIND_BITS, /* also an unsigned integer of more than 64 bits */
    KIND_INT,
    KIND_UINT,
    KIND_ANGLE, /* the integer k stands for 2 pi k / 2^width */
    KIND_FLOAT,
    KIND_DURATION, /* in nanoseconds, which makes the usual ones whole; NaN if only a device could say */
    KIND_COMPLEX,
} qasm_kind;

/* Inputs and externs give durations in seconds. */
#define QASM_SECOND 1e9

typedef struct qasm_type {
    qasm_kind kind;
    uint32_t width; /* 0 for an integer of no stated width, and for the kinds that have none */
} qasm_type;

typedef struct qasm_value {
    qasm_type type;
    qasm_scalar scalar;
    const qasm_scalar *parts; /* instead of it: the words of over 64 bits, or a complex number's two reals */
    const char *truncated_at; /* an integer division behind this value that dropped a remainder */
} qasm_value;

static inline qasm_scalar qasm_known(uint64_t bits)
{
    return (qasm_scalar){PLACE_KNOWN, {.bits = bits}};
}

static inline qasm_scalar qasm_known_real(double real)
{
    return (qasm_scalar){PLACE_KNOWN, {.real = real}};
}

static inline qasm_value qasm_value_of(qasm_kind kind, uint32_t width, qasm_scalar scalar)
{
    return (qasm_value){.type = {kind, width}, .scalar = scalar};
}

static inline uint32_t qasm_word_count(qasm_type type)
{
    return type.width > 64 ? (type.width + 63) / 64 : 1;
}

/* Word `index` of an integer or of bits; 0 past the last. */
static inline qasm_scalar qasm_word_at(const qasm_value *value, uint32_t index)
{
    if (index >= qasm_word_count(value->type))
        return qasm_known(0);
    return value->parts ? value->parts[index] : value->scalar;
}

/* scalars.c */

/* A variable of the IR. A temporary one is free again when the statement ends. */
kj_status qasm_take_variable(qasm_reader *reader, uint32_t *variable);
kj_status qasm_temporary(qasm_reader *reader, qasm_scalar *temporary);
kj_status qasm_emit_compute(qasm_reader *reader, kj_computation computation, uint32_t variable, uint32_t a,
                            uint32_t b);
kj_status qasm_to_variable(qasm_reader *reader, qasm_scalar scalar, uint32_t *variable);
kj_status qasm_set_variable(qasm_reader *reader, uint32_t variable, qasm_scalar scalar);
/* For a real. */
kj_status qasm_to_angle(qasm_reader *reader, qasm_scalar scalar, kj_angle *angle);
/* `b` is ignored by a function of one operand. */
kj_status qasm_compute(qasm_reader *reader, kj_computation computation, qasm_scalar a, qasm_scalar b,
                       qasm_scalar *result);
/* These two update `a`. */
kj_status qasm_with(qasm_reader *reader, kj_computation computation, qasm_scalar *a, uint64_t b);
kj_status qasm_real(qasm_reader *reader, kj_node_kind function, qasm_scalar *a, qasm_scalar b);

/* casts.c */

const char *qasm_kind_name(qasm_kind kind);
kj_status qasm_cast(qasm_reader *reader, qasm_value *value, qasm_type type);
/* Drops the bits that the type does not have. */
kj_status qasm_wrap(qasm_reader *reader, qasm_scalar *scalar, qasm_type type);
/* Makes `value` bits of that width, and gives its words, which are 0, to fill. */
kj_status qasm_make_bits(qasm_reader *reader, uint32_t width, qasm_value *value, qasm_scalar **words);
kj_status qasm_make_complex(qasm_reader *reader, qasm_scalar real, qasm_scalar imaginary, qasm_value *value);
kj_status qasm_bit_at(qasm_reader *reader, const qasm_value *value, uint32_t index, qasm_scalar *bit);
/* ORs bits, which must not cross into the next word, into `words` from bit `index`. */
kj_status qasm_deposit(qasm_reader *reader, qasm_scalar *words, uint32_t index, qasm_scalar bits);

/* operators.c. An operation is a token, and its result replaces the first operand. */

kj_status qasm_unary(qasm_reader *reader, int operation, qasm_value *value);
kj_status qasm_binary(qasm_reader *reader, int operation, qasm_value *left, qasm_value *right);

#endif
