#include "runtime/rules/families.h"

#include <stdlib.h>

#include "runtime/system/buffers.h"
#include "runtime/system/memory_limits.h"
#include "support/bits.h"
#include "support/expression.h"

kj_scratch_size kj_product_scratch(const kj_recipe_node *node, const kj_run *run)
{
    const kj_product *product = kj_data_of(run->recipe, node);
    return (kj_scratch_size){node->elements, (double)product->nodes.count};
}

kj_status kj_product_begin(kj_product_run *p, const kj_recipe_node *node, const kj_run *run, double **scratch,
                           kj_error **error)
{
    const kj_product *product = kj_data_of(run->recipe, node);
    size_t count = product->nodes.count;
    double *elements = kj_take(scratch, node->elements);
    *p = (kj_product_run){node, run, product, kj_take(scratch, run->batch.rows * count), 0, product->cost};
    for (uint64_t row = 0; row < run->batch.rows; row++) {
        kj_batch_gather(&run->batch, row, elements);
        if (kj_nodes_evaluate(kj_items_of(run->recipe, product->nodes), count, run->numbers, elements,
                              p->angles + row * count) < count)
            return kj_explain(KJ_INVALID, error);
    }
    return KJ_OK;
}

static int compare_matrices(const kj_items_run *items, uint32_t a, uint32_t b)
{
    size_t count = items->family->entries.count / items->family->members;
    const uint32_t *left = kj_member_part(items, items->family->entries, a, count);
    const uint32_t *right = kj_member_part(items, items->family->entries, b, count);
    const double *numbers = items->whole->run->numbers;
    for (size_t i = 0; i < count; i++)
        if (numbers[left[i]] != numbers[right[i]])
            return numbers[left[i]] < numbers[right[i]] ? -1 : 1;
    return 0;
}

static int compare_members(const void *a, const void *b, void *items)
{
    uint32_t left = *(const uint32_t *)a, right = *(const uint32_t *)b;
    int order = compare_matrices(items, left, right);
    return order ? order : (left > right) - (left < right);
}

/* On a processor, the rows of a batch differ in their angles, but share their matrices. So this finds where
 * the members that have the same matrices as the one at `first` end. If not all do, they are sorted by them
 * first. */
static uint32_t find_batch_end(kj_items_run *items, uint32_t first, uint32_t *order)
{
    uint32_t members = items->family->members, end = first + 1;
    if (!items->family->entries.count || items->run.is_remote)
        return members;
    if (!items->order) {
        while (end < members && !compare_matrices(items, first, end))
            end++;
        if (end == members)
            return end;
        for (uint32_t i = 0; i < members; i++)
            order[i] = i;
        qsort_r(order, members, sizeof *order, compare_members, items);
        items->order = order;
    }
    for (end = first + 1; end < members && !compare_matrices(items, order[first], order[end]);)
        end++;
    return end;
}

static void gather_angles(const kj_items_run *items, double *elements)
{
    const kj_product_run *p = items->whole;
    size_t width = items->child->elements;
    for (uint64_t item = 0; item < items->run.batch.rows; item++) {
        const uint32_t *nodes =
            kj_member_part(items, items->family->angles, kj_item_member(items, item), width);
        const double *angles = p->angles + kj_item_row(items, item) * p->product->nodes.count;
        for (size_t i = 0; i < width; i++)
            *elements++ = angles[nodes[i]];
    }
}

/* For each item if there are `row_numbers` to fill, and else for the first. */
static void gather_numbers(const kj_items_run *items, double *numbers, const double **row_numbers)
{
    const kj_family *family = items->family;
    size_t count = family->entries.count / family->members;
    for (uint64_t item = 0; item < (row_numbers ? items->run.batch.rows : 1); item++) {
        const uint32_t *entries = kj_member_part(items, family->entries, kj_item_member(items, item), count);
        const double *all = kj_run_numbers(items->whole->run, kj_item_row(items, item));
        if (row_numbers)
            row_numbers[item] = numbers;
        for (size_t i = 0; i < count; i++)
            *numbers++ = all[entries[i]];
    }
}

static kj_status run_family(kj_items_run *items, const kj_family_visitor *visitor, kj_error **error)
{
    kj_product_run *p = items->whole;
    const kj_family *family = items->family;
    uint64_t rows = p->run->batch.rows, width = items->child->elements;
    size_t entries = family->entries.count / family->members, sorted = entries ? family->members : 0;
    /* On a device, each item has its numbers and a pointer to them. */
    size_t own = entries && p->run->is_remote ? entries + 1 : 0;
    double item_bytes = ((double)(width + own) + visitor->item_scratch(items)) * sizeof(double);
    bool apart = visitor->apart && visitor->apart(items);
    uint64_t most = kj_slice_rows(p->run, apart ? rows : rows * family->members, item_bytes);
    double bytes = (double)most * item_bytes + (double)(entries + sorted) * sizeof(double);
    KJ_TRY(kj_check_memory(bytes, "the intermediate results", error));
    double *memory = items->scratch = kj_buffer_acquire((size_t)bytes);
    if (!memory)
        return kj_out_of_memory(error);
    double *elements = kj_take(&items->scratch, most * width);
    const double **row_numbers = own ? (const double **)kj_take(&items->scratch, most) : NULL;
    double *numbers = kj_take(&items->scratch, own ? most * entries : entries);
    uint32_t *order = (uint32_t *)kj_take(&items->scratch, sorted);
    kj_binding binding = {elements, width, 0, (uint32_t)width};
    items->run.numbers = numbers;
    items->run.row_numbers = row_numbers;

    kj_status status = KJ_OK;
    for (uint32_t end = 0; status == KJ_OK && end < family->members;) {
        end = apart ? end + 1 : find_batch_end(items, end, order);
        while (status == KJ_OK && items->first_item < end * rows) {
            uint64_t count = KJ_MIN(most, end * rows - items->first_item);
            double cost = family->cost * (double)count / (double)rows;
            items->run.batch = (kj_batch){.rows = count, .bindings = &binding, .binding_count = 1};
            kj_run_share(&items->run, p->run, p->cost_done, cost, p->cost);
            gather_angles(items, elements);
            gather_numbers(items, numbers, row_numbers);
            status = visitor->run(items, error);
            p->cost_done += cost;
            items->first_item += count;
        }
    }
    kj_buffer_release(memory);
    return status;
}

void kj_give_streams(kj_items_run *items, uint64_t label, kj_stream *streams)
{
    const kj_product_run *p = items->whole;
    uint64_t family =
        (uint64_t)(items->family - (const kj_family *)kj_items_of(p->run->recipe, p->product->families));
    for (uint64_t item = 0; item < items->run.batch.rows; item++) {
        kj_stream row = kj_stream_branch(kj_run_stream(p->run, kj_item_row(items, item)), label);
        streams[item] = kj_stream_branch(row, family << 32 | kj_item_member(items, item));
    }
    items->run.streams = streams;
}

kj_status kj_run_round(kj_product_run *p, unsigned round, const kj_family_visitor *visitor, kj_error **error)
{
    const kj_recipe *recipe = p->run->recipe;
    const kj_family *families = kj_items_of(recipe, p->product->families);
    for (size_t i = 0, count = p->product->families.count; i < count; i++) {
        const kj_recipe_node *child = kj_child_of(recipe, p->node, round * count + i);
        if (!child)
            continue;
        kj_items_run items = {.whole = p, .family = &families[i], .child = child, .run = *p->run};
        items.run.summation = NULL;
        items.run.streams = NULL;
        items.run.scales = (kj_rows){0};
        items.run.summed = 0;
        KJ_TRY(run_family(&items, visitor, error));
    }
    return KJ_OK;
}
