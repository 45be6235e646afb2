/* A table of parameter values, a batch row a line, from CSV or .npy. */
#ifndef CLI_TABLE_H
#define CLI_TABLE_H

#include "frontend/cli/files.h"
#include "frontend/cli/names.h"

typedef struct value_table {
    size_t rows, columns;
    double *values;   /* [row][column] */
    size_t *elements; /* the one that each column binds */
} value_table;

/* `taken` marks the elements that have a value already, and gains those that the table binds. A table without
 * a header must bind all the others. The caller frees `values`. */
value_table read_table(const char *path, const parameter_names *names, bool *taken);
/* The same for CSV, with `wanted` elements not yet taken. Without a header it leaves `elements` NULL. */
value_table read_csv(const source *in, const parameter_names *names, bool *taken, size_t wanted);

#endif
