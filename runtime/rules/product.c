/* The rule `product`: on a product state, a string's value is the product of its factors' values, and each
 * factor is a string of one piece. Derivatives follow by the product rule.
 *
 * If X0 Z5 = a b, and its cotangent is w, then the piece of q0 gets the cotangent w b and the piece of q5
 * gets w a. So where a string has several factors, the values come in a round of their own, before the
 * derivatives. In an HVP those cotangents change along the tangent too, which makes a third round of cross
 * terms. A site collects from every piece that holds its op, as light cones overlap. */
#include <string.h>

#include "runtime/rules/families.h"
#include "support/links.h"

/* A number, and its change along the tangent. */
typedef struct dual {
    double value, change;
} dual;

static dual multiply(dual a, dual b)
{
    return (dual){a.value * b.value, a.change * b.value + a.value * b.change};
}

typedef struct factor_run {
    kj_product_run whole;
    dual *values, *cotangents; /* [row][factor] */
    dual *before;              /* for each factor of one string, the product of those before it */
    unsigned round;
} factor_run;

static double item_scratch(const kj_items_run *items)
{
    const kj_recipe_node *child = items->child;
    return (double)kj_packed_length(child) + child->values + child->columns +
           (child->readout == KJ_READ_ESTIMATES ? KJ_STREAM_DOUBLES : 0);
}

static void gather(const kj_items_run *items, uint64_t item, double *cotangents, double *tangents)
{
    const factor_run *f = (const factor_run *)items->whole;
    const kj_recipe_node *child = items->child;
    uint64_t row = kj_item_row(items, item);
    uint32_t member = kj_item_member(items, item);
    const uint32_t *factors = kj_member_part(items, items->family->factors, member, child->values);
    const uint32_t *sites = kj_member_part(items, items->family->sites, member, child->columns);
    for (size_t i = 0; kj_readouts[child->readout].takes_cotangents && i < child->values; i++) {
        dual cotangent = f->cotangents[row * f->whole.product->factor_count + factors[i]];
        cotangents[i] = f->round == KJ_ROUND_CROSS_TERMS ? cotangent.change : cotangent.value;
    }
    for (size_t i = 0; kj_readouts[child->readout].takes_tangents && i < child->columns; i++)
        tangents[i] = sites[i] == KJ_FIXED ? 0 : kj_row(f->whole.run->tangents, row)[sites[i]];
}

static void scatter(const kj_items_run *items, uint64_t item)
{
    const factor_run *f = (const factor_run *)items->whole;
    const kj_recipe_node *child = items->child;
    const uint8_t *extents = kj_readouts[child->readout].extents;
    const kj_results *from = items->run.results, *to = f->whole.run->results;
    uint64_t row = kj_item_row(items, item);
    uint32_t member = kj_item_member(items, item);
    const uint32_t *factors = kj_member_part(items, items->family->factors, member, child->values);
    const uint32_t *sites = kj_member_part(items, items->family->sites, member, child->columns);
    dual *values = f->values + row * f->whole.product->factor_count;

    /* The variances of independent terms add. */
    if (child->readout == KJ_READ_SUM_VARIANCE)
        *kj_result_row(to[KJ_VALUES], row) += *kj_result_row(from[KJ_VALUES], item);
    for (size_t i = 0; extents[KJ_VALUES] == KJ_BY_VALUE && i < child->values; i++)
        values[factors[i]].value = kj_result_row(from[KJ_VALUES], item)[i];
    for (size_t i = 0; extents[KJ_CHANGES] && i < child->values; i++)
        values[factors[i]].change = kj_result_row(from[KJ_CHANGES], item)[i];
    for (kj_result result = KJ_GRADIENTS; result < KJ_RESULTS; result++) {
        if (!extents[result])
            continue;
        const double *own = kj_result_row(from[result], item);
        double *sums =
            kj_result_row(to[f->round == KJ_ROUND_CROSS_TERMS ? KJ_GRADIENT_CHANGES : result], row);
        for (size_t i = 0; i < child->columns; i++)
            if (sites[i] != KJ_FIXED)
                sums[sites[i]] += own[i];
    }
}

static kj_status run_items(kj_items_run *items, kj_error **error)
{
    const kj_recipe_node *child = items->child;
    uint64_t count = items->run.batch.rows;
    double *scratch = items->scratch;
    double *cotangents = kj_take(&scratch, count * child->values);
    double *tangents = kj_take(&scratch, count * child->columns);
    items->run.cotangents = (kj_rows){cotangents, child->values};
    items->run.tangents = (kj_rows){tangents, child->columns};
    if (child->readout == KJ_READ_ESTIMATES)
        kj_give_streams(items, 0, (kj_stream *)kj_take(&scratch, count * KJ_STREAM_DOUBLES));
    kj_pack_results(&items->run, child, scratch);
    for (uint64_t item = 0; child->readout != KJ_READ_EXPECTATIONS && item < count; item++)
        gather(items, item, cotangents + item * child->values, tangents + item * child->columns);
    KJ_TRY(kj_run_node(child, &items->run, error));
    for (uint64_t item = 0; item < count; item++)
        scatter(items, item);
    return KJ_OK;
}

/* Fills `before`, whose last entry is then the whole string. Returns the string's factors. */
static const uint32_t *multiply_string(const factor_run *f, uint64_t row, size_t string, size_t *count)
{
    const kj_product *product = f->whole.product;
    const size_t *ends = kj_items_of(f->whole.run->recipe, product->ends);
    size_t first = string ? ends[string - 1] : 0;
    const uint32_t *factors = (const uint32_t *)kj_items_of(f->whole.run->recipe, product->factors) + first;
    *count = ends[string] - first;
    f->before[0] = (dual){1, 0};
    for (size_t i = 0; i < *count; i++)
        f->before[i + 1] = multiply(f->before[i], f->values[row * product->factor_count + factors[i]]);
    return factors;
}

/* A factor's cotangent is its string's times all the other factors. Any of those may be zero, so none is
 * divided out. */
static void spread_cotangents(const factor_run *f, uint64_t row)
{
    size_t first = row * f->whole.product->factor_count;
    for (size_t string = 0, count; string < f->whole.node->values; string++) {
        const uint32_t *factors = multiply_string(f, row, string, &count);
        dual after = {kj_row(f->whole.run->cotangents, row)[string], 0};
        for (size_t i = count; i--;) {
            dual share = multiply(f->before[i], after), *cotangent = &f->cotangents[first + factors[i]];
            cotangent->value += share.value;
            cotangent->change += share.change;
            after = multiply(after, f->values[first + factors[i]]);
        }
    }
}

static void store_values(const factor_run *f, uint64_t row)
{
    const kj_run *run = f->whole.run;
    kj_readout readout = f->whole.node->readout;
    double *values = kj_result_row(run->results[KJ_VALUES], row);
    for (size_t string = 0, count; string < f->whole.node->values; string++) {
        multiply_string(f, row, string, &count);
        if (readout == KJ_READ_GRADIENT)
            *values += kj_row(run->cotangents, row)[string] * f->before[count].value;
        else
            values[string] = f->before[count].value;
        if (readout == KJ_READ_JVP)
            kj_result_row(run->results[KJ_CHANGES], row)[string] = f->before[count].change;
    }
}

static kj_scratch_size size_scratch(const kj_recipe_node *node, const kj_run *run)
{
    const kj_product *product = kj_data_of(run->recipe, node);
    kj_scratch_size size = kj_product_scratch(node, run);
    size.fixed += 2.0 * (product->longest + 1);
    size.per_row += (kj_readouts[node->readout].takes_cotangents ? 4.0 : 2.0) * product->factor_count;
    return size;
}

static kj_status run_product(const kj_recipe_node *node, const kj_run *run, double *scratch, kj_error **error)
{
    static const kj_family_visitor visitor = {item_scratch, run_items, NULL};
    const kj_readout_traits *traits = &kj_readouts[node->readout];
    uint64_t rows = run->batch.rows;
    factor_run f = {0};
    KJ_TRY(kj_product_begin(&f.whole, node, run, &scratch, error));
    size_t factors = rows * f.whole.product->factor_count;
    f.before = (dual *)kj_take(&scratch, 2 * ((size_t)f.whole.product->longest + 1));
    f.values = memset(scratch, 0, (traits->takes_cotangents ? 2 : 1) * factors * sizeof(dual));
    f.cotangents = f.values + factors;
    for (kj_result result = 0; result < KJ_RESULTS; result++)
        for (uint64_t row = 0; traits->extents[result] && row < rows; row++)
            memset(kj_result_row(run->results[result], row), 0,
                   kj_result_length(node->readout, result, node->values, node->columns) * sizeof(double));

    for (f.round = 0; f.round < KJ_ROUNDS; f.round++) {
        for (uint64_t row = 0; f.round == KJ_ROUND_DERIVATIVES && traits->takes_cotangents && row < rows;
             row++)
            spread_cotangents(&f, row);
        KJ_TRY(kj_run_round(&f.whole, f.round, &visitor, error));
    }
    bool multiplies = traits->extents[KJ_VALUES] && node->readout != KJ_READ_SUM_VARIANCE;
    for (uint64_t row = 0; multiplies && row < rows; row++)
        store_values(&f, row);
    return KJ_OK;
}

const kj_rule kj_product_rule = {"product", size_scratch, run_product};
