/* NumPy's .npy format, versions 1 to 3, for arrays of numbers. */
#ifndef CLI_NPY_H
#define CLI_NPY_H

#include "frontend/cli/files.h"

enum { NPY_MAX_RANK = 32 };

/* Borrows the file's bytes. */
typedef struct npy_array {
    const char *data;
    char kind;         /* b, i, u, f or c */
    size_t part_bytes; /* of a real number, or of half a complex one */
    bool big_endian, column_major;
    size_t rank, shape[NPY_MAX_RANK], count;
} npy_array;

bool npy_detect(const file_contents *file);
npy_array npy_parse(const file_contents *file);
/* The real (0) or imaginary (1) part of the element with this row-major index. */
double npy_value(const npy_array *array, size_t index, unsigned part);
/* As in "(2, 3)". */
char *npy_shape_text(const size_t *shape, size_t rank);

void npy_write_complex(FILE *stream, const void *values, size_t value_bytes, const size_t *shape,
                       size_t rank);

#endif
