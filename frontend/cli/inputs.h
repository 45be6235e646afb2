/* What a readout starts from: parameter values and initial states. */
#ifndef CLI_INPUTS_H
#define CLI_INPUTS_H

#include "frontend/cli/formats/table.h"

extern const flag input_flags[];

/* For timing, where values do not matter. */
enum { INVENT_MISSING_VALUES = 1, IGNORE_UNKNOWN_NAMES = 2 };

enum { NAMED_COLUMNS = 6 };

typedef struct call_inputs {
    parameter_names names;
    size_t rows;
    bool batched; /* results have a batch axis, even if there is one row */
    value_table table;
    const char *column_names[NAMED_COLUMNS]; /* of the table's first few */
    double *shared;                          /* by element */
    file_contents state_file;
    void *states;
} call_inputs;

/* Reads the flags, which fixes `rows`, and binds the parameters. The call borrows from `inputs`. */
void bind_inputs(call_inputs *inputs, const arguments *given, const kj_circuit *circuit, unsigned leniency,
                 kj_call *call);
/* Initial states wait for the program, as they take its precision. */
void bind_initial_state(call_inputs *inputs, const kj_program *program, kj_call *call);

#endif
