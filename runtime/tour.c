#include "runtime/tour.h"

#include <string.h>

#include "runtime/arrays.h"
#include "support/bits.h"

static int32_t relay_progress(void *context, double fraction)
{
    const kj_watch *outer = context;
    return outer->progress(outer->context, outer->start + outer->span * fraction);
}

static kj_status evaluate_angles(const kj_tour *tour, double *elements, kj_error **error)
{
    const kj_ir *ir = &tour->parts->ir;
    for (uint64_t row = 0; row < tour->rows; row++) {
        kj_batch_gather(&tour->run->batch, tour->first_row + row, elements);
        if (kj_nodes_evaluate(ir->nodes.items, ir->nodes.count, ir->numbers.items, elements,
                              tour->angles + row * ir->nodes.count) < ir->nodes.count)
            return kj_explain(KJ_INVALID, error);
    }
    return KJ_OK;
}

kj_status kj_tour_rows(const kj_parts *parts, const kj_run *run, size_t row_doubles, bool single,
                       kj_each_slice each, void *context, kj_error **error)
{
    kj_watch *outer = run->team.watch;
    kj_tour tour = {.parts = parts,
                    .run = run,
                    .context = context,
                    .row_doubles = row_doubles,
                    .watch = {.cancel = outer->cancel,
                              .progress = outer->progress ? relay_progress : NULL,
                              .context = outer,
                              .next_report = outer->next_report}};
    size_t nodes = parts->ir.nodes.count;
    uint64_t most = single ? 1 : kj_slice_rows(run, (double)(nodes + row_doubles) * sizeof(double));
    double *elements, *memory;
    double **arrays[] = {&tour.angles, &tour.scratch, &elements};
    size_t lengths[] = {most * nodes, most * row_doubles, parts->ir.elements};
    kj_status status = kj_reserve_arrays(arrays, lengths, KJ_LENGTH(lengths), &memory, error);
    kj_share share = kj_share_take(run);
    for (; status == KJ_OK && tour.first_row < run->batch.rows; tour.first_row += most) {
        tour.rows = KJ_MIN(most, run->batch.rows - tour.first_row);
        kj_share_enter(share, (double)tour.first_row, (double)tour.rows, (double)run->batch.rows);
        tour.share = kj_share_take(run);
        tour.cost_done = 0;
        tour.cost = parts->cost;
        memset(tour.scratch, 0, tour.rows * row_doubles * sizeof(double));
        status = evaluate_angles(&tour, elements, error);
        if (status == KJ_OK)
            status = each(&tour, error);
    }
    outer->next_report = tour.watch.next_report;
    kj_buffer_release(memory);
    return status;
}

static void gather_angles(const kj_stop *stop, double *elements)
{
    const kj_ir *ir = &stop->tour->parts->ir;
    for (uint64_t item = 0; item < stop->run.batch.rows; item++) {
        size_t count;
        const uint32_t *ops = kj_list_at(&stop->tour->parts->sources, kj_stop_part(stop, item), &count);
        const double *angles = stop->tour->angles + kj_stop_row(stop, item) * ir->nodes.count;
        for (size_t i = 0; i < count; i++)
            *elements++ = angles[*kj_arguments(ir, &ir->ops.items[ops[i]])];
    }
}

kj_status kj_tour_shape(kj_tour *tour, uint32_t shape, size_t item_doubles, bool apart, kj_each_stop each,
                        kj_error **error)
{
    kj_stop stop = {tour, shape, &tour->parts->shapes.items[shape], *tour->run, 0, NULL};
    size_t members, width = stop.shape->ir.elements;
    kj_list_at(&tour->parts->members, shape, &members);
    uint64_t total = members * tour->rows;
    stop.run.batch.rows = apart ? tour->rows : total;
    stop.run.team.watch = &tour->watch;
    uint64_t most = kj_slice_rows(&stop.run, (double)(width + item_doubles) * sizeof(double));
    double *elements = NULL, *memory;
    double **arrays[] = {&elements, &stop.scratch};
    size_t lengths[] = {most * width, most * item_doubles};
    kj_status status = kj_reserve_arrays(arrays, lengths, KJ_LENGTH(lengths), &memory, error);
    kj_binding binding = {elements, width, 0, (uint32_t)width};
    while (status == KJ_OK && stop.first_item < total) {
        uint64_t count =
            KJ_MIN(most, apart ? tour->rows - stop.first_item % tour->rows : total - stop.first_item);
        double cost = stop.shape->cost * (double)count / (double)tour->rows;
        stop.run.batch = (kj_batch){.rows = count, .bindings = &binding, .binding_count = 1};
        gather_angles(&stop, elements);
        kj_share_enter(tour->share, tour->cost_done, cost, tour->cost);
        tour->watch.start = 0, tour->watch.span = 1, tour->watch.rows = 0;
        status = kj_watch_poll(&tour->watch, 0) ? kj_explain(KJ_CANCELLED, error) : each(&stop, error);
        tour->cost_done += cost;
        stop.first_item += count;
    }
    kj_buffer_release(memory);
    return status;
}

void kj_place_factors(const kj_parts *parts, uint32_t part, const double *values, double *factors)
{
    size_t count;
    const uint32_t *places = kj_list_at(&parts->factors, part, &count);
    for (size_t i = 0; i < count; i++)
        factors[places[i]] = values[i];
}

static kj_status measure_stop(kj_stop *stop, kj_error **error)
{
    const kj_tour *tour = stop->tour;
    kj_evaluator *evaluator = stop->shape->evaluator;
    KJ_TRY(evaluator->strings(evaluator, &stop->run, stop->scratch, error));
    for (uint64_t item = 0; item < stop->run.batch.rows; item++)
        kj_place_factors(tour->parts, kj_stop_part(stop, item),
                         stop->scratch + item * kj_string_count(&stop->shape->terms),
                         tour->scratch + kj_stop_row(stop, item) * tour->row_doubles);
    return KJ_OK;
}

kj_status kj_measure_factors(kj_tour *tour, uint32_t shape, kj_error **error)
{
    return kj_tour_shape(tour, shape, kj_string_count(&tour->parts->shapes.items[shape].terms), false,
                         measure_stop, error);
}

void kj_multiply_factors(const kj_parts *parts, const double *factors, double *strings)
{
    for (size_t i = 0, count; i < parts->factoring.products.ends.count; i++) {
        const uint32_t *own = kj_list_at(&parts->factoring.products, i, &count);
        strings[i] = 1;
        for (size_t j = 0; j < count; j++)
            strings[i] *= factors[own[j]];
    }
}
