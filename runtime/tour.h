/* Running the parts of a reduced circuit: a slice of the rows at a time, and in it a shape at a time. */
#ifndef KJ_RUNTIME_TOUR_H
#define KJ_RUNTIME_TOUR_H

#include "runtime/differentiator.h"
#include "runtime/parts.h"

/* One slice of rows. */
typedef struct kj_tour {
    const kj_parts *parts;
    const kj_run *run;
    void *context;
    uint64_t first_row, rows; /* within the run */
    double *angles;           /* [row][node] */
    size_t row_doubles;
    double *scratch; /* [row][row_doubles], zeroed */
    kj_share share;
    double cost_done, cost; /* of one row, for the progress; a slice may scale the second */
    kj_watch watch;         /* the shapes' evaluators report through this, as if each were alone */
} kj_tour;

typedef kj_status (*kj_each_slice)(kj_tour *tour, kj_error **error);

/* With `single`, each slice is one row. */
kj_status kj_tour_rows(const kj_parts *parts, const kj_run *run, size_t row_doubles, bool single,
                       kj_each_slice each, void *context, kj_error **error);

/* One batch of a shape. Each of its rows, here an item, is one part at one row of the slice. */
typedef struct kj_stop {
    const kj_tour *tour;
    uint32_t shape_number;
    const kj_shape *shape;
    kj_run run;
    uint64_t first_item;
    double *scratch; /* the doubles asked for, for each item */
} kj_stop;

typedef kj_status (*kj_each_stop)(kj_stop *stop, kj_error **error);

/* With `apart`, no batch mixes parts. */
kj_status kj_tour_shape(kj_tour *tour, uint32_t shape, size_t item_doubles, bool apart, kj_each_stop each,
                        kj_error **error);

static inline uint64_t kj_stop_row(const kj_stop *stop, uint64_t item)
{
    return (stop->first_item + item) % stop->tour->rows;
}

static inline uint32_t kj_stop_part(const kj_stop *stop, uint64_t item)
{
    size_t count;
    const uint32_t *members = kj_list_at(&stop->tour->parts->members, stop->shape_number, &count);
    return members[(stop->first_item + item) / stop->tour->rows];
}

/* Moves a part's values, in its shape's order, to their places among all the factors. */
void kj_place_factors(const kj_parts *parts, uint32_t part, const double *values, double *factors);
/* Runs a shape for its factors, and places them at the start of each row of the tour's scratch. */
kj_status kj_measure_factors(kj_tour *tour, uint32_t shape, kj_error **error);
/* From the factors to the strings. */
void kj_multiply_factors(const kj_parts *parts, const double *factors, double *strings);

#endif
