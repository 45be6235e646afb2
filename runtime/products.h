/* Exact derivatives by a subject's columns. Each is a product with one vector for each row, which takes one
 * run of the differentiator; a matrix is its products with unit vectors. */
#ifndef KJ_RUNTIME_PRODUCTS_H
#define KJ_RUNTIME_PRODUCTS_H

#include "runtime/subject.h"

/* Entry i of row r is at values[r * row_stride + i * step]. */
typedef struct kj_target {
    double *values; /* NULL if they are not wanted */
    uint64_t row_stride, step;
} kj_target;

typedef struct kj_product {
    kj_mode mode;
    kj_rows cotangents, tangents; /* [M] and [W], if the mode takes them */
    /* The M values in the modes REVERSE and FORWARD, and the cotangent times them in TOTAL. */
    kj_target values;
    /* [W]; but [M] in FORWARD, and one number in VARIANCE. */
    kj_target results;
    /* The first `summed` of the W are added to `sums`, and not stored in `results`. */
    uint32_t summed;
    double *sums;
    kj_rows scales; /* in TOTAL, unless NULL: a factor for each row's results */
} kj_product;

kj_status kj_run_product(const kj_subject *subject, const kj_run *run, const kj_product *product,
                         kj_error **error);

/* The vector that is a unit one, in each direction in turn. */
typedef enum kj_side { KJ_UNIT_COTANGENTS, KJ_UNIT_TANGENTS } kj_side;

/* Direction d moves the product's values on by d * value_stride, and its results by d * result_stride. */
kj_status kj_run_directions(const kj_subject *subject, const kj_run *run, const kj_product *product,
                            kj_side side, uint64_t value_stride, uint64_t result_stride, kj_error **error);

#endif
