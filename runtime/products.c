#include "runtime/products.h"

#include <string.h>

#include "runtime/arrays.h"
#include "support/bits.h"

/* One slice of a product's rows, and the memory that every slice reuses. */
typedef struct pass {
    const kj_product *product;
    const kj_chain *chain;
    kj_weights weights;
    kj_blocks blocks;
    size_t width; /* of both blocks */
    kj_point point;
    bool uniform, shared_weights, shared_tangents;
    double *string_weights, *identities, *site_tangents, *outputs, *scratch;
    bool sums_sites;        /* the chain is applied once, to the sum of the rows */
    kj_summation summation; /* is offered if it has flags */
    kj_run run;
    uint64_t first;
} pass;

static void store(kj_target target, uint64_t row, const double *values, size_t count, double scale)
{
    for (size_t i = 0; target.values && i < count; i++)
        target.values[row * target.row_stride + i * target.step] = scale * values[i];
}

static void store_columns(const kj_product *product, uint64_t row, const double *gradient, uint32_t columns,
                          double scale)
{
    for (uint32_t i = 0; i < product->summed; i++)
        product->sums[i] += scale * gradient[i];
    store(product->results, row, gradient + product->summed, columns - product->summed, scale);
}

static kj_status visit(const pass *p, uint64_t row, kj_error **error)
{
    unsigned order = p->product->mode == KJ_MODE_SECOND ? 2 : 1;
    return p->uniform ? KJ_OK : kj_move_point(&p->point, &p->run.batch, row, order, error);
}

static kj_status fill_inputs(const pass *p, kj_error **error)
{
    const kj_product *product = p->product;
    uint64_t rows = p->run.batch.rows;
    if (kj_takes_weights(product->mode))
        kj_weights_spread(&p->weights, p->shared_weights ? 1 : rows,
                          kj_rows_from(product->cotangents, p->first), p->string_weights, p->identities);
    for (uint64_t i = 0; kj_takes_tangents(product->mode) && i < (p->shared_tangents ? 1 : rows); i++) {
        KJ_TRY(visit(p, i, error));
        kj_point_forward(&p->point, kj_row(product->tangents, p->first + i),
                         p->site_tangents + i * p->chain->site_count);
    }
    return KJ_OK;
}

static void store_combined(const pass *p, kj_target target, uint64_t row, const double *strings,
                           double identity)
{
    if (!target.values)
        return;
    bool in_place = target.step == 1;
    kj_weights_combine(&p->weights, 1, strings, identity,
                       in_place ? target.values + row * target.row_stride : p->scratch);
    if (!in_place)
        store(target, row, p->scratch, p->weights.observables, 1);
}

static void store_values(const pass *p, uint64_t i)
{
    const kj_product *product = p->product;
    const double *outputs = p->outputs + i * p->width;
    uint64_t row = p->first + i;
    if (product->mode == KJ_MODE_REVERSE || product->mode == KJ_MODE_FORWARD)
        store_combined(p, product->values, row, outputs, 1);
    if (product->mode == KJ_MODE_FORWARD)
        store_combined(p, product->results, row, outputs + p->blocks.first, 0);
    if (product->mode == KJ_MODE_TOTAL)
        store(product->values, row, &(double){*outputs + p->identities[p->shared_weights ? 0 : i]}, 1, 1);
    if (product->mode == KJ_MODE_VARIANCE)
        store(product->results, row, &(double){KJ_MAX(outputs[1] - outputs[0] * outputs[0], 0)}, 1, 1);
}

static double row_scale(const pass *p, uint64_t i)
{
    return p->product->scales.values ? *kj_row(p->product->scales, p->first + i) : 1;
}

static kj_status store_gradient(const pass *p, uint64_t i, kj_error **error)
{
    const kj_product *product = p->product;
    const double *first = p->outputs + i * p->width, *second = first + p->blocks.first, *gradient;
    KJ_TRY(visit(p, i, error));
    if (product->mode == KJ_MODE_SECOND) {
        kj_point_forward(&p->point, kj_row(product->tangents, p->first + i), p->scratch);
        gradient = kj_point_curve(&p->point, first, second);
    } else {
        gradient = kj_point_reverse(&p->point, product->mode == KJ_MODE_METRIC ? first : second);
    }
    store_columns(product, p->first + i, gradient, p->chain->columns, row_scale(p, i));
    return KJ_OK;
}

/* The chain is linear, so rows that share it and are to be summed need one sweep between them. */
static void store_summed_gradient(const pass *p)
{
    double *restrict sums = p->scratch;
    uint32_t sites = p->chain->site_count;
    memset(sums, 0, sites * sizeof *sums);
    for (uint64_t i = 0; i < p->run.batch.rows; i += p->summation.step) {
        const double *restrict gradient = p->outputs + i * p->width + p->blocks.first;
        double scale = row_scale(p, i);
        for (uint32_t site = 0; site < sites; site++)
            sums[site] += scale * gradient[site];
    }
    store_columns(p->product, 0, kj_point_reverse(&p->point, sums), p->product->summed, 1);
}

/* With no links, each site belongs to one column. */
static void store_unsummed_sites(const pass *p)
{
    const kj_product *product = p->product;
    kj_target target = product->results;
    uint64_t rows = p->run.batch.rows;
    double *results = target.values + p->first * target.row_stride;
    for (uint32_t column = 0; column < p->chain->columns - product->summed; column++)
        for (uint64_t i = 0; i < rows; i++)
            results[i * target.row_stride + column * target.step] = 0;
    for (uint32_t index = 0; index < p->chain->site_count; index++) {
        kj_site site = p->chain->sites[index];
        const double *gradient = p->outputs + p->blocks.first + index;
        for (uint64_t i = 0; site.slot >= product->summed && i < rows; i++)
            results[i * target.row_stride + (site.slot - product->summed) * target.step] +=
                row_scale(p, i) * site.scale * gradient[i * p->width];
    }
}

static kj_status run_slice(pass *p, kj_differentiator *differentiator, kj_error **error)
{
    const kj_product *product = p->product;
    KJ_TRY(fill_inputs(p, error));
    kj_derivation derivation = {product->mode,
                                {p->string_weights, p->shared_weights ? 0 : p->weights.strings},
                                {p->site_tangents, p->shared_tangents ? 0 : p->chain->site_count},
                                p->outputs,
                                p->summation.summed ? &p->summation : NULL};
    p->summation.step = 1;
    KJ_TRY(differentiator->run(differentiator, &p->run, &derivation, error));
    for (uint64_t i = 0; (product->values.values || product->mode > KJ_MODE_TOTAL) && i < p->run.batch.rows;
         i++)
        store_values(p, i);
    if (p->sums_sites) {
        store_summed_gradient(p);
        if (product->summed < p->chain->columns && product->results.values)
            store_unsummed_sites(p);
        return KJ_OK;
    }
    for (uint64_t i = 0; p->blocks.second_by_site && i < p->run.batch.rows; i++)
        KJ_TRY(store_gradient(p, i, error));
    return KJ_OK;
}

static bool rows_agree(kj_rows rows, uint64_t count, size_t length)
{
    if (rows.stride == (int64_t)length && length)
        return memcmp(rows.values, rows.values + length, (count - 1) * length * sizeof(double)) == 0;
    return !rows.stride;
}

/* Values that nobody wants count as summed too, since that is the least work. */
static void offer_summation(pass *p, bool *summed)
{
    const kj_product *product = p->product;
    memset(summed, !product->values.values, p->blocks.first);
    for (uint32_t site = 0; site < p->chain->site_count; site++)
        summed[p->blocks.first + site] = p->chain->link_count || p->chain->sites[site].slot < product->summed;
    p->summation.summed = summed;
}

static kj_status reserve(pass *p, uint64_t rows, double **memory, kj_error **error)
{
    size_t weighted = p->shared_weights ? 1 : rows, moved = p->shared_tangents ? 1 : rows;
    double *point, *flags;
    double **arrays[] = {
        &p->outputs, &p->string_weights, &p->identities, &p->site_tangents, &p->scratch, &point, &flags};
    size_t lengths[] = {rows * p->width,
                        weighted * p->weights.strings,
                        weighted,
                        moved * p->chain->site_count,
                        KJ_MAX(p->weights.observables, p->chain->site_count),
                        kj_point_length(p->chain),
                        p->width / sizeof(double) + 1};
    KJ_TRY(kj_reserve_arrays(arrays, lengths, KJ_LENGTH(lengths), memory, error));
    p->point = kj_point_make(p->chain, point);
    if (p->sums_sites && rows > 1 && !p->product->scales.values)
        offer_summation(p, (bool *)flags);
    return KJ_OK;
}

kj_status kj_run_product(const kj_subject *subject, const kj_run *run, const kj_product *product,
                         kj_error **error)
{
    pass p = {.product = product,
              .chain = subject->differentiator->chain,
              .weights = kj_terms_weights(subject->terms),
              .run = *run};
    uint64_t total = run->batch.rows;
    if (!total)
        return KJ_OK;
    p.blocks = kj_mode_blocks(product->mode, p.weights.strings, p.chain->site_count);
    p.width = (size_t)p.blocks.first + p.blocks.second;
    p.uniform = kj_chain_is_uniform(p.chain, &run->batch);
    p.sums_sites = p.uniform && product->mode <= KJ_MODE_TOTAL &&
                   (product->summed == p.chain->columns || (product->summed && !p.chain->link_count));
    p.shared_weights = rows_agree(product->cotangents, total, p.weights.observables);
    p.shared_tangents = !kj_takes_tangents(product->mode) || (p.uniform && !product->tangents.stride);
    uint64_t rows =
        kj_slice_rows(run, (double)(p.width + p.weights.strings + p.chain->site_count) * sizeof(double));
    double *memory;
    kj_status status = reserve(&p, rows, &memory, error);
    if (status == KJ_OK && p.uniform)
        status = kj_move_point(&p.point, &run->batch, 0, product->mode == KJ_MODE_SECOND ? 2 : 1, error);
    kj_share share = kj_share_take(run);
    for (; status == KJ_OK && p.first < total; p.first += rows) {
        p.run.batch = kj_batch_slice(run->batch, p.first, rows);
        kj_share_enter(share, (double)p.first, (double)p.run.batch.rows, (double)total);
        status = run_slice(&p, subject->differentiator, error);
    }
    kj_buffer_release(memory);
    return status;
}

/* A batch that repeats one row. */
static kj_batch repeat_row(const kj_batch *batch, uint64_t row, uint64_t times, kj_binding *bindings)
{
    for (uint32_t i = 0; i < batch->binding_count; i++) {
        bindings[i] = batch->bindings[i];
        if (bindings[i].count)
            bindings[i].values += (batch->first_row + row) * bindings[i].stride;
        bindings[i].stride = 0;
    }
    return (kj_batch){0, times, bindings, batch->binding_count, kj_batch_initial(batch, row), 0};
}

static kj_target moved(kj_target target, uint64_t offset, uint64_t row_stride)
{
    return (kj_target){target.values ? target.values + offset : NULL, row_stride, target.step};
}

/* Whichever of the rows and the directions are more make the batch. */
kj_status kj_run_directions(const kj_subject *subject, const kj_run *run, const kj_product *product,
                            kj_side side, uint64_t value_stride, uint64_t result_stride, kj_error **error)
{
    uint64_t count = side == KJ_UNIT_TANGENTS ? subject->columns : subject->terms->observables;
    /* Every unit vector is a window on one array. */
    double *units = kj_allocate(2 * count + 1, sizeof *units);
    kj_binding *bindings = kj_allocate(run->batch.binding_count, sizeof *bindings);
    kj_status status = units && bindings ? KJ_OK : kj_out_of_memory(error);
    bool by_row = run->batch.rows < count;
    uint64_t turns = by_row ? run->batch.rows : count;
    kj_share share = kj_share_take(run);
    for (uint64_t i = 0; status == KJ_OK && i < turns; i++) {
        kj_run part = *run;
        kj_product turn = *product;
        units[count] = 1;
        if (by_row) {
            part.batch = repeat_row(&run->batch, i, count, bindings);
            turn.values = moved(turn.values, i * turn.values.row_stride, value_stride);
            turn.results = moved(turn.results, i * turn.results.row_stride, result_stride);
        } else {
            turn.values = moved(turn.values, i * value_stride, turn.values.row_stride);
            turn.results = moved(turn.results, i * result_stride, turn.results.row_stride);
        }
        *(side == KJ_UNIT_TANGENTS ? &turn.tangents : &turn.cotangents) =
            by_row ? (kj_rows){units + count, -1} : (kj_rows){units + count - i, 0};
        kj_share_enter(share, (double)i, 1, (double)turns);
        status = kj_run_product(subject, &part, &turn, error);
    }
    kj_free(bindings);
    kj_free(units);
    return status;
}
