/* The differentiator of a reduced circuit. Each shape is differentiated by the angles that vary in any of its
 * parts, the product rule joins the factors, and a site collects from every part that holds its op. */
#include <string.h>

#include "runtime/reduced.h"
#include "runtime/tour.h"
#include "support/bits.h"

typedef struct varying_shape {
    kj_differentiator *differentiator; /* NULL if nothing in the shape varies */
    kj_words elements;                 /* its columns, and so its sites */
} varying_shape;

typedef struct reduced_adjoint {
    kj_differentiator differentiator;
    const kj_context *context;
    kj_parts *parts;
    kj_chain chain;
    uint32_t *sites; /* for each op, or KJ_FIXED */
    varying_shape *shapes;
    size_t longest; /* the most factors in a string */
} reduced_adjoint;

/* A row of the tour's scratch is these arrays, by factor. */
enum { VALUES, CHANGES, WEIGHTS, WEIGHT_CHANGES, ARRAYS };

typedef struct derivation {
    const reduced_adjoint *a;
    const kj_derivation *asked;
    kj_blocks blocks;
    size_t factors;
    double *before; /* for the product rule: a value and a change for each factor of a string */
    kj_mode mode;   /* in which the shapes are being run */
    int weights;    /* the array that they take */
} derivation;

static double *array(const kj_tour *tour, uint64_t row, int which)
{
    return tour->scratch + row * tour->row_doubles + (size_t)which * ((derivation *)tour->context)->factors;
}

static double *row_outputs(const kj_tour *tour, uint64_t row)
{
    const derivation *d = tour->context;
    return d->asked->outputs + (tour->first_row + row) * ((size_t)d->blocks.first + d->blocks.second);
}

/* The circuit's site for one of a shape's, or KJ_FIXED. */
static uint32_t site_of(const kj_stop *stop, const uint32_t *sources, size_t site)
{
    const reduced_adjoint *a = ((const derivation *)stop->tour->context)->a;
    return a->sites[sources[a->shapes[stop->shape_number].elements.items[site]]];
}

static void gather(const kj_stop *stop, uint64_t item, double *weights, double *tangents, size_t sites)
{
    const kj_tour *tour = stop->tour;
    const derivation *d = tour->context;
    size_t count;
    uint64_t row = kj_stop_row(stop, item);
    const uint32_t *factors = kj_list_at(&tour->parts->factors, kj_stop_part(stop, item), &count);
    for (size_t i = 0; i < count; i++)
        weights[i] = array(tour, row, d->weights)[factors[i]];
    const uint32_t *sources = kj_list_at(&tour->parts->sources, kj_stop_part(stop, item), &count);
    for (size_t i = 0; kj_takes_tangents(d->mode) && i < sites; i++) {
        uint32_t site = site_of(stop, sources, i);
        tangents[i] = site == KJ_FIXED ? 0 : kj_row(d->asked->tangents, tour->first_row + row)[site];
    }
}

static void scatter(const kj_stop *stop, uint64_t item, kj_blocks blocks, const double *outputs)
{
    const kj_tour *tour = stop->tour;
    const derivation *d = tour->context;
    uint64_t row = kj_stop_row(stop, item);
    uint32_t part = kj_stop_part(stop, item);
    double *result = row_outputs(tour, row);
    if (d->mode == KJ_MODE_VARIANCE) {
        result[0] += outputs[0];
        result[1] += outputs[1] - outputs[0] * outputs[0];
    }
    if (d->mode == KJ_MODE_REVERSE || d->mode == KJ_MODE_FORWARD)
        kj_place_factors(tour->parts, part, outputs, array(tour, row, VALUES));
    if (d->mode == KJ_MODE_FORWARD)
        kj_place_factors(tour->parts, part, outputs + blocks.first, array(tour, row, CHANGES));
    size_t count;
    const uint32_t *sources = kj_list_at(&tour->parts->sources, part, &count);
    for (size_t i = 0; blocks.second_by_site && i < blocks.second; i++) {
        uint32_t site = site_of(stop, sources, i);
        if (site == KJ_FIXED)
            continue;
        if (blocks.first_by_site)
            result[site] += outputs[i];
        result[d->blocks.first + site] += outputs[blocks.first + i];
    }
}

static kj_status derive_stop(kj_stop *stop, kj_error **error)
{
    const derivation *d = stop->tour->context;
    kj_differentiator *differentiator = d->a->shapes[stop->shape_number].differentiator;
    uint32_t strings = kj_string_count(&stop->shape->terms), sites = differentiator->chain->site_count;
    kj_blocks blocks = kj_mode_blocks(d->mode, strings, sites);
    uint64_t items = stop->run.batch.rows;
    double *weights = stop->scratch, *tangents = weights + items * strings,
           *outputs = tangents + items * sites;
    for (uint64_t i = 0; i < items; i++)
        gather(stop, i, weights + i * strings, tangents + i * sites, sites);
    kj_derivation inner = {d->mode, {weights, strings}, {tangents, sites}, outputs, NULL};
    KJ_TRY(differentiator->run(differentiator, &stop->run, &inner, error));
    for (uint64_t i = 0; i < items; i++)
        scatter(stop, i, blocks, outputs + i * ((size_t)blocks.first + blocks.second));
    return KJ_OK;
}

/* Runs the shapes that vary. With `measures`, the others give their values. */
static kj_status derive_shapes(kj_tour *tour, kj_mode mode, int weights, bool measures, kj_error **error)
{
    derivation *d = tour->context;
    d->mode = mode;
    d->weights = weights;
    for (uint32_t i = 0; i < tour->parts->shapes.count; i++) {
        size_t width = kj_string_count(&tour->parts->shapes.items[i].terms) + d->a->shapes[i].elements.count;
        if (d->a->shapes[i].differentiator)
            KJ_TRY(kj_tour_shape(tour, i, 3 * width + 2, false, derive_stop, error));
        else if (measures)
            KJ_TRY(kj_measure_factors(tour, i, error));
    }
    return KJ_OK;
}

/* Fills `before` with the product of the factors before each, and its change; then that of them all. */
static void multiply_along(const kj_tour *tour, uint64_t row, const uint32_t *factors, size_t count)
{
    double *before = ((derivation *)tour->context)->before;
    const double *values = array(tour, row, VALUES), *changes = array(tour, row, CHANGES);
    before[0] = 1, before[1] = 0;
    for (size_t i = 0; i < count; i++, before += 2) {
        before[2] = before[0] * values[factors[i]];
        before[3] = before[1] * values[factors[i]] + before[0] * changes[factors[i]];
    }
}

/* A factor's weight is its string's times all the other factors. Any of them may be zero, so none is divided
 * out. */
static void weigh_factors(const kj_tour *tour, uint64_t row)
{
    const derivation *d = tour->context;
    const kj_lists *products = &tour->parts->factoring.products;
    const double *values = array(tour, row, VALUES), *changes = array(tour, row, CHANGES);
    for (size_t string = 0, count; string < products->ends.count; string++) {
        const uint32_t *factors = kj_list_at(products, string, &count);
        double after = kj_row(d->asked->weights, tour->first_row + row)[string], after_change = 0;
        multiply_along(tour, row, factors, count);
        for (size_t i = count; i--;) {
            const double *before = d->before + 2 * i;
            array(tour, row, WEIGHTS)[factors[i]] += before[0] * after;
            array(tour, row, WEIGHT_CHANGES)[factors[i]] += before[1] * after + before[0] * after_change;
            after_change = after_change * values[factors[i]] + after * changes[factors[i]];
            after *= values[factors[i]];
        }
    }
}

static void finish_row(const kj_tour *tour, uint64_t row)
{
    const derivation *d = tour->context;
    const kj_lists *products = &tour->parts->factoring.products;
    kj_mode mode = d->asked->mode;
    double *outputs = row_outputs(tour, row);
    if (mode == KJ_MODE_VARIANCE)
        outputs[1] += outputs[0] * outputs[0];
    for (size_t string = 0, count; mode <= KJ_MODE_FORWARD && string < products->ends.count; string++) {
        const uint32_t *factors = kj_list_at(products, string, &count);
        multiply_along(tour, row, factors, count);
        if (mode == KJ_MODE_TOTAL)
            *outputs += kj_row(d->asked->weights, tour->first_row + row)[string] * d->before[2 * count];
        else
            outputs[string] = d->before[2 * count];
        if (mode == KJ_MODE_FORWARD)
            outputs[d->blocks.first + string] = d->before[2 * count + 1];
    }
}

/* Where a string has several factors, their weights depend on each other's values, which must come first. */
static kj_status derive_slice(kj_tour *tour, kj_error **error)
{
    const derivation *d = tour->context;
    kj_mode mode = d->asked->mode == KJ_MODE_TOTAL ? KJ_MODE_REVERSE : d->asked->mode;
    bool coupled = d->a->longest > 1 && kj_takes_weights(mode), second = mode == KJ_MODE_SECOND;
    memset(row_outputs(tour, 0), 0,
           tour->rows * ((size_t)d->blocks.first + d->blocks.second) * sizeof(double));
    tour->cost *= !coupled ? 1 : second ? 3 : 2;
    for (uint32_t i = 0; coupled && !second && i < tour->parts->shapes.count; i++)
        KJ_TRY(kj_measure_factors(tour, i, error));
    if (coupled && second)
        KJ_TRY(derive_shapes(tour, KJ_MODE_FORWARD, WEIGHTS, true, error));
    for (uint64_t row = 0; kj_takes_weights(mode) && row < tour->rows; row++)
        weigh_factors(tour, row);
    KJ_TRY(derive_shapes(tour, mode, WEIGHTS, !coupled && mode <= KJ_MODE_FORWARD, error));
    if (coupled && second)
        KJ_TRY(derive_shapes(tour, KJ_MODE_REVERSE, WEIGHT_CHANGES, false, error));
    for (uint64_t row = 0; row < tour->rows; row++)
        finish_row(tour, row);
    return KJ_OK;
}

static kj_status derive(kj_differentiator *self, const kj_run *run, const kj_derivation *asked,
                        kj_error **error)
{
    const reduced_adjoint *a = (reduced_adjoint *)self;
    const kj_factoring *factoring = &a->parts->factoring;
    KJ_TRY(kj_parts_check(a->context, a->parts, (double)kj_bit(kj_mode_qubits(asked->mode)), error));
    derivation d = {
        .a = a,
        .asked = asked,
        .blocks = kj_mode_blocks(asked->mode, (uint32_t)factoring->products.ends.count, a->chain.site_count),
        .factors = factoring->factors.ends.count,
        .before = kj_allocate(2 * (a->longest + 1), sizeof *d.before)};
    kj_status status = d.before
                           ? kj_tour_rows(a->parts, run, ARRAYS * d.factors, false, derive_slice, &d, error)
                           : kj_out_of_memory(error);
    kj_free(d.before);
    return status;
}

static void release(kj_differentiator *self)
{
    reduced_adjoint *a = (reduced_adjoint *)self;
    for (size_t i = 0; a->shapes && i < a->parts->shapes.count; i++) {
        if (a->shapes[i].differentiator)
            a->shapes[i].differentiator->release(a->shapes[i].differentiator);
        kj_free(a->shapes[i].elements.items);
    }
    kj_free(a->shapes);
    kj_free(a->sites);
    kj_chain_release(&a->chain);
    kj_parts_free(a->parts);
    kj_free(a);
}

static kj_status differentiate_shape(reduced_adjoint *a, size_t number, bool always, kj_error **error)
{
    const kj_shape *shape = &a->parts->shapes.items[number];
    varying_shape *made = &a->shapes[number];
    size_t count, length;
    const uint32_t *members = kj_list_at(&a->parts->members, number, &count);
    if (!KJ_RESERVE(made->elements, (size_t)shape->ir.elements + 1))
        return kj_out_of_memory(error);
    for (uint32_t element = 0; element < shape->ir.elements; element++) {
        bool varies = false;
        for (size_t i = 0; !varies && i < count; i++)
            varies = a->sites[kj_list_at(&a->parts->sources, members[i], &length)[element]] != KJ_FIXED;
        if (varies)
            made->elements.items[made->elements.count++] = element;
    }
    if (!made->elements.count && !always)
        return KJ_OK;
    return kj_adjoint_create(a->context, &shape->ir, &shape->terms, made->elements.items,
                             (uint32_t)made->elements.count, &made->differentiator, error);
}

static kj_status fill(reduced_adjoint *a, const uint32_t *wrt, uint32_t columns, kj_mode mode,
                      kj_error **error)
{
    const kj_ir *ir = &a->parts->ir;
    a->shapes = kj_allocate(a->parts->shapes.count, sizeof *a->shapes);
    a->sites = kj_allocate(ir->ops.count, sizeof *a->sites);
    uint32_t *ops = kj_allocate(ir->ops.count, sizeof *ops);
    bool ok = a->shapes && a->sites && ops && kj_chain_build(&a->chain, ir, wrt, columns, 0, ops);
    for (size_t i = 0; ok && i < ir->ops.count; i++)
        a->sites[i] = KJ_FIXED;
    for (uint32_t site = 0; ok && site < a->chain.site_count; site++)
        a->sites[ops[site]] = site;
    kj_free(ops);
    if (!ok)
        return kj_out_of_memory(error);
    for (size_t i = 0; i < a->parts->shapes.count; i++)
        KJ_TRY(differentiate_shape(a, i, mode == KJ_MODE_VARIANCE, error));
    return KJ_OK;
}

kj_status kj_reduced_adjoint_create(const kj_context *context, const kj_ir *ir, const kj_terms *terms,
                                    const uint32_t *wrt, uint32_t columns, kj_mode mode,
                                    kj_differentiator **differentiator, kj_error **error)
{
    kj_goal goal = mode == KJ_MODE_METRIC     ? KJ_GOAL_STATE
                   : mode == KJ_MODE_VARIANCE ? KJ_GOAL_PIECES
                                              : KJ_GOAL_STRINGS;
    kj_parts *parts;
    *differentiator = NULL;
    KJ_TRY(kj_parts_create(context, ir, &terms->strings, goal, &parts, error));
    if (!parts)
        return kj_adjoint_create(context, ir, terms, wrt, columns, differentiator, error);
    size_t longest = 0;
    for (size_t i = 0, count; i < parts->factoring.products.ends.count; i++) {
        kj_list_at(&parts->factoring.products, i, &count);
        longest = KJ_MAX(longest, count);
    }
    reduced_adjoint *a = kj_allocate(1, sizeof *a);
    if (!a) {
        kj_parts_free(parts);
        return kj_out_of_memory(error);
    }
    *a = (reduced_adjoint){.differentiator = {derive, release, &a->chain},
                           .context = context,
                           .parts = parts,
                           .longest = longest};
    kj_status status = fill(a, wrt, columns, mode, error);
    if (status == KJ_OK)
        *differentiator = &a->differentiator;
    else
        release(&a->differentiator);
    return status;
}
