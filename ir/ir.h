/* The IR: a flat array of ops over qubits, with angles as nodes of an expression graph.
 *
 * Its numbers (generic angles and matrix entries) sit apart from its structure. Passes never read them, so
 * what is compiled for one circuit serves every circuit with the same structure. */
#ifndef KJ_IR_IR_H
#define KJ_IR_IR_H

#include "support/array.h"
#include "support/error.h"
#include "support/expression.h"
#include "support/lists.h"
#include "support/table.h"

enum {
    KJ_MAX_QUBITS = 1 << 20,
    KJ_MAX_BITS = 1 << 20,
    KJ_MAX_OPS = 1 << 25,
    KJ_MAX_ELEMENTS = 1 << 25, /* over all parameters */
    KJ_MAX_RANK = 8,
    KJ_MAX_MATRIX_QUBITS = 10,
    KJ_MAX_TABLE_QUBITS = 26,
    KJ_MAX_MAP_TARGETS = 3,
    KJ_MAX_MAP_SELECTS = 6,
    KJ_MAX_KRAUS_QUBITS = 5,
    KJ_MAX_STRING_LETTERS = 16, /* in a PAULI_CHANNEL */
};

/* An operand is a qubit and the way in which an op acts on it. */
typedef uint32_t kj_operand;
typedef enum kj_role {
    KJ_ROLE_TARGET, /* in any way */
    KJ_ROLE_X,
    KJ_ROLE_Y,
    KJ_ROLE_Z,
    KJ_ROLE_IF_ZERO, /* the two controls */
    KJ_ROLE_IF_ONE,
    KJ_ROLE_SELECT, /* it is only read, as a bit of the index into the op's table */
} kj_role;

static inline kj_operand kj_make_operand(uint32_t qubit, kj_role role)
{
    return qubit << 3 | role;
}

static inline uint32_t kj_qubit_of(kj_operand operand)
{
    return operand >> 3;
}

static inline kj_role kj_role_of(kj_operand operand)
{
    return (kj_role)(operand & 7);
}

static inline bool kj_is_control(kj_operand operand)
{
    return (1U << KJ_ROLE_IF_ZERO | 1U << KJ_ROLE_IF_ONE) >> kj_role_of(operand) & 1;
}

static inline bool kj_is_pauli(kj_operand operand)
{
    return (1U << KJ_ROLE_X | 1U << KJ_ROLE_Y | 1U << KJ_ROLE_Z) >> kj_role_of(operand) & 1;
}

/* The Pauli that an operand commutes with, as a role, or KJ_ROLE_TARGET if there is none. Every test of
 * whether ops commute starts from this. A role is also an operand, on qubit 0. */
static inline kj_role kj_axis_of(kj_operand operand)
{
    return kj_role_of(operand) > KJ_ROLE_Z ? KJ_ROLE_Z : kj_role_of(operand);
}

/* Whether an operand can change its qubit's value, and whether what it does depends on that value. */
static inline bool kj_flips(kj_operand operand)
{
    return kj_axis_of(operand) != KJ_ROLE_Z;
}

static inline bool kj_reads(kj_operand operand)
{
    return kj_role_of(operand) != KJ_ROLE_X;
}

/* By qubit. */
void kj_sort_operands(kj_operand *operands, size_t count);

/* Each has a row in kinds.c. Controls may be anywhere among the operands. No qubit appears twice in an op. */
typedef enum kj_op_kind {
    KJ_OP_GATE,     /* row `variant` of the gate table on TARGETs. Arguments: its angles */
    KJ_OP_PHASE,    /* exp(i a); it has only controls. Argument: a */
    KJ_OP_ROTATION, /* exp(-i a P / 2), with P given by one or more X, Y and Z operands. Argument: a */
    KJ_OP_FLIP,     /* X on its one X operand */
    KJ_OP_MATRIX, /* on TARGETs, the first the lowest bit. Argument: where it starts in `numbers` (row-major,
                     re and im). `variant` is KJ_REAL or 0 */
    KJ_OP_BLOCK,  /* says that the next ops, all on its one or two TARGETs, are best applied as one matrix.
                     Argument: their number. `variant` is KJ_REAL or 0 */
    /* These four have a table: see tables.h. The first TARGET, and the first SELECT, is the lowest bit of an
     * index. Argument: where its numbers start. `variant` is KJ_INVERSE or 0. */
    KJ_OP_PREPARE,  /* |a><0| on TARGETs that are 0, as a circuit ensures by RESETs. There it is an isometry,
                       so passes take it for a gate. Its inverse is |0><a|. Table: a (re and im) */
    KJ_OP_DIAGONAL, /* on SELECTs. Table: its entries (re and im) */
    KJ_OP_PERMUTATION, /* on TARGETs. Table: the image of each basis state, as uint32_t */
    KJ_OP_MULTIPLEX,   /* a matrix on TARGETs for each value of its SELECTs. Table: those, each as a MATRIX */
    /* A MATRIX and a PREPARE whose numbers are a parameter's elements: see inputs.h. Argument: the first of
     * those, as an angle. The matrix's `variant` is KJ_INVERSE or 0. */
    KJ_OP_MATRIX_INPUT,
    KJ_OP_PREPARE_INPUT,
    /* The compiler makes these four; no circuit holds them. With them, a readout or a derivative is ops like
     * any other, and is merged and tiled with the rest. */
    KJ_OP_EXPECT, /* adds <state|P|state>, over the amplitudes that pass its controls, to an output. P may be
                     empty. Argument: the output. `variant` is KJ_NEGATIVE or 0 */
    KJ_OP_ADD,    /* adds w P times the half of the state in which its one TARGET is 0 to the other half,
                     where its controls pass. Argument: the angle w. `variant` is KJ_IMAGINARY or 0 */
    KJ_OP_DROP,   /* a hint that, once the ops on its one TARGET are done, the half in which that is 1 affects
                     no output. No later op names the qubit */
    /* A MULTIPLEX whose matrices need not be unitary, on at most 3 TARGETs and then 6 SELECTs. With no TARGET
     * each is one number. Their entries are elements, so each row of a batch may have its own. Argument: the
     * first of those, which are all in one binding. `variant` is KJ_REAL or 0 */
    KJ_OP_MAP,
    /* Channels: see channels.h. Their arguments are rates, which are angle expressions. */
    KJ_OP_DEPOLARIZE,
    KJ_OP_FAULT,
    KJ_OP_PAULI_CHANNEL,
    KJ_OP_RELAX,
    KJ_OP_AMPLITUDE_DAMP,
    KJ_OP_PHASE_DAMP,
    KJ_OP_THERMAL_RELAX,
    KJ_OP_KRAUS,
    KJ_OP_MISREAD,
    KJ_OP_MEASURE, /* of one TARGET. Argument: the classical bit */
    KJ_OP_RESET,   /* of one TARGET */
    /* Measures its one TARGET, and discards the run unless the outcome is `variant`. Results are conditional
     * on the runs that are kept. */
    KJ_OP_POSTSELECT,
    /* Only dynamic circuits have the rest: see classical.h. */
    KJ_OP_OBSERVE, /* MEASURE, but into a variable */
    KJ_OP_COMPUTE, /* no operands; `variant` is a kj_computation */
    KJ_OP_CONTROL, /* no operands; `variant` is a kj_control */
    KJ_OP_KINDS
} kj_op_kind;

enum {
    KJ_UNITARY = 1,
    KJ_INTERNAL = 2,  /* the compiler makes it, and no circuit holds it */
    KJ_COLLAPSES = 4, /* it measures its qubit */
    KJ_CLASSICAL = 8, /* it uses variables, or is control flow */
    KJ_SINCE_2 = 16,  /* version 1 of saved IR has no word for it */
    KJ_NOISE = 32,
};

/* As text, an op on qubits is NAME(ANGLES) FLAG OPERANDS TAIL. The tail holds an argument that is no angle.
 */
typedef enum kj_tail {
    KJ_TAIL_NONE,
    KJ_TAIL_BIT,      /* -> c3 */
    KJ_TAIL_VARIABLE, /* -> v3 */
    KJ_TAIL_MATRIX,   /* [ its entries ] */
    KJ_TAIL_TABLE,    /* the same */
    KJ_TAIL_STRINGS,  /* [ XI ZZ ] */
    KJ_TAIL_BODY,     /* { the ops that it counts } */
} kj_tail;

/* A GATE's name and counts are those of its own row, in gates.c. */
typedef struct kj_op_traits {
    const char *name;
    uint8_t traits; /* KJ_UNITARY and so on */
    uint8_t angles, arguments;
    uint8_t roles;        /* a bit for each that its operands may have */
    uint32_t least, most; /* operands other than controls */
    kj_tail tail;
    const char *flag; /* the word for a variant of 1, or NULL if the text does not give the variant */
} kj_op_traits;

extern const kj_op_traits kj_op_kinds[KJ_OP_KINDS];

enum { KJ_REAL = 1 };      /* every entry of the matrix is real */
enum { KJ_INVERSE = 1 };   /* the op undoes what its table says */
enum { KJ_NEGATIVE = 1 };  /* the expectation is subtracted */
enum { KJ_IMAGINARY = 1 }; /* the weight is i w */

typedef struct kj_op {
    uint16_t kind, variant;
    uint32_t operand_count;
    uint32_t first_word; /* its operands, then its arguments, in the IR's `words` */
} kj_op;

typedef struct kj_parameter {
    char *name;
    uint32_t rank;
    uint64_t shape[KJ_MAX_RANK];
    uint32_t first_element, element_count;
} kj_parameter;

/* A function that the host supplies. */
typedef struct kj_extern {
    char *name, *signature;
    kj_error *unbound; /* what to report if it does not; a reader places this at the declaration */
} kj_extern;

/* A zeroed one is an empty circuit on no qubits. */
typedef struct kj_ir {
    uint32_t qubits, bits;
    uint32_t elements; /* of all the parameters together */
    uint32_t outputs;  /* that EXPECT ops add to */
    uint32_t variables;
    uint32_t zero_bits;   /* the reader of its text relied on one of the bits below this starting at 0 */
    uint32_t state_input; /* the parameter that is the initial state, plus 1; or 0 */
    KJ_ARRAY(kj_op) ops;
    KJ_ARRAY(uint32_t) words;
    KJ_ARRAY(kj_node) nodes;
    KJ_ARRAY(double) numbers;
    KJ_ARRAY(const void *) tables;
    KJ_ARRAY(kj_parameter) parameters;
    kj_table parameter_names; /* numbered as the parameters are */
    KJ_ARRAY(kj_extern) externs;
    kj_lists detectors, observables; /* of a code: each is the parity of some bits, at the end */
} kj_ir;

void kj_ir_release(kj_ir *ir);
/* Moves the ops to an IR of their own, so that they can be rewritten back into `ir`. Release the result. */
kj_ir kj_take_ops(kj_ir *ir);

/* Both pointers last until the next op is added. */
static inline kj_operand *kj_operands(const kj_ir *ir, const kj_op *op)
{
    return ir->words.items + op->first_word;
}

static inline uint32_t *kj_arguments(const kj_ir *ir, const kj_op *op)
{
    return kj_operands(ir, op) + op->operand_count;
}

/* A gate's own name, or else the kind's. */
const char *kj_op_name(const kj_op *op);
uint32_t kj_control_count(const kj_ir *ir, const kj_op *op);
uint32_t kj_role_count(const kj_ir *ir, const kj_op *op, kj_role role);
uint32_t kj_gate_angles(uint32_t row);

static inline uint32_t kj_argument_count(const kj_op *op)
{
    if (op->kind == KJ_OP_PAULI_CHANNEL)
        return 2U * op->variant;
    return op->kind == KJ_OP_GATE ? kj_gate_angles(op->variant) : kj_op_kinds[op->kind].arguments;
}

/* How many of the arguments are angles. They come first. */
static inline uint32_t kj_angle_count(const kj_op *op)
{
    if (op->kind == KJ_OP_PAULI_CHANNEL)
        return op->variant;
    return op->kind == KJ_OP_GATE ? kj_gate_angles(op->variant) : kj_op_kinds[op->kind].angles;
}

static inline bool kj_is_unitary(const kj_op *op)
{
    return kj_op_kinds[op->kind].traits & KJ_UNITARY;
}

static inline bool kj_is_internal(const kj_op *op)
{
    return kj_op_kinds[op->kind].traits & KJ_INTERNAL;
}

static inline bool kj_is_noise(const kj_op *op)
{
    return kj_op_kinds[op->kind].traits & KJ_NOISE;
}

/* A gate, a channel or an internal op: what a basic block holds, and an engine runs. */
static inline bool kj_is_straight(const kj_op *op)
{
    return kj_op_kinds[op->kind].traits & (KJ_UNITARY | KJ_INTERNAL | KJ_NOISE);
}

static inline bool kj_collapses(const kj_op *op)
{
    return kj_op_kinds[op->kind].traits & KJ_COLLAPSES;
}

static inline bool kj_is_classical(const kj_op *op)
{
    return kj_op_kinds[op->kind].traits & KJ_CLASSICAL;
}

static inline bool kj_has_table(const kj_op *op)
{
    return kj_op_kinds[op->kind].tail == KJ_TAIL_TABLE;
}

static inline bool kj_is_input(const kj_op *op)
{
    return op->kind == KJ_OP_MATRIX_INPUT || op->kind == KJ_OP_PREPARE_INPUT;
}

/* Whether its argument is where some of the `numbers` start, and how many those are. */
static inline bool kj_has_numbers(const kj_op *op)
{
    return op->kind == KJ_OP_MATRIX || op->kind == KJ_OP_KRAUS || kj_has_table(op);
}

uint64_t kj_number_count(const kj_ir *ir, const kj_op *op);
/* Makes a copy of an op's numbers those of its inverse. It only moves and negates them, so they may be tags.
 */
void kj_invert_numbers(const kj_ir *ir, const kj_op *op, double *numbers);

/* False for COMPUTE and CONTROL, which can have no operand. */
static inline bool kj_is_quantum(const kj_op *op)
{
    return kj_op_kinds[op->kind].roles;
}

/* Appends an op, unchecked. The arrays must not point into `ir`. False if memory ran out. */
bool kj_ir_append(kj_ir *ir, kj_op_kind kind, uint32_t variant, const kj_operand *operands,
                  uint32_t operand_count, const uint32_t *arguments);
/* The same, for an op of another IR with the same nodes and numbers. */
bool kj_ir_append_copy(kj_ir *ir, const kj_ir *source, const kj_op *op);
/* Appends an op that came from a user. One that does not verify, or is one too many, is an error. */
kj_status kj_ir_add(kj_ir *ir, kj_op_kind kind, uint32_t variant, const kj_operand *operands,
                    uint32_t operand_count, const uint32_t *arguments, kj_error **error);
/* The same for a matrix of `length` doubles, which must be unitary. */
kj_status kj_ir_add_matrix(kj_ir *ir, const double *matrix, uint64_t length, const kj_operand *operands,
                           uint32_t operand_count, kj_error **error);

kj_status kj_ir_add_parameter(kj_ir *ir, const char *name, size_t name_length, const uint64_t *shape,
                              uint32_t rank, kj_error **error);
kj_status kj_ir_add_state_input(kj_ir *ir, const char *name, size_t name_length, kj_error **error);
/* NULL if there is none. */
const kj_parameter *kj_ir_find_parameter(const kj_ir *ir, const char *name, size_t name_length);
const kj_parameter *kj_ir_parameter_of(const kj_ir *ir, uint32_t element);
/* These append an element's indices, such as "[1,2]", and its whole name, such as "w[1,2]". */
void kj_parameter_indices(const kj_parameter *parameter, uint32_t element, kj_text *text);
void kj_ir_element_name(const kj_ir *ir, uint32_t element, kj_text *text);

#endif
