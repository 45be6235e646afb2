/* The insides of kj_qasm_write. */
#ifndef KJ_FRONTEND_QASM_WRITE_WRITER_H
#define KJ_FRONTEND_QASM_WRITE_WRITER_H

#include "ir/infix.h"

typedef struct qasm_term {
    double value;  /* if it is constant */
    uint32_t size; /* of its text, in nodes; 0 if it is too long, and so has a name */
    uint32_t set;  /* the stretch of gates in which that name was last given its value */
    bool is_constant, reads_variables;
} qasm_term;

typedef struct qasm_structure {
    kj_control kind;
    bool is_passed; /* a break goes through it to a loop further out */
} qasm_structure;

typedef struct qasm_writer {
    const kj_ir *ir;
    kj_text *text;
    kj_text suffix; /* of our own names, so that none is a parameter's */
    qasm_term *terms;
    uint32_t stretch;
    KJ_ARRAY(kj_angle) pending;
    KJ_ARRAY(kj_operand) operands;
    KJ_ARRAY(qasm_structure) open;
    bool *is_shared; /* by variable: it is read outside the run of classical ops that set it */
    bool has_reals, has_statements, has_long_breaks;
} qasm_writer;

/* program.c */
void qasm_begin_line(qasm_writer *writer);
/* `index` numbers it among the parameters, and then the externs. */
void qasm_put_name(qasm_writer *writer, const char *name, size_t index);
void qasm_put_element(qasm_writer *writer, uint32_t element);
void qasm_put_number(qasm_writer *writer, double number);
void qasm_put_angle(qasm_writer *writer, kj_angle angle);

/* gates.c */
void qasm_write_gate(qasm_writer *writer, const kj_op *op);
bool qasm_is_standard_gate(const kj_op *op);

/* classical.c */
void qasm_find_shared_variables(qasm_writer *writer);
/* Writes the run of classical ops from *index, and moves past it. */
kj_status qasm_write_classical(qasm_writer *writer, size_t *index, kj_error **error);

#endif
