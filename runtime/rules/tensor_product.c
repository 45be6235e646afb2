/* The rule `tensor_product`: the state is a product of its pieces' states. An amplitude or a probability is
 * the product of theirs, and a sample is one of each, side by side. */
#include <math.h>
#include <string.h>

#include "runtime/rules/families.h"
#include "support/bits.h"
#include "support/complex_numbers.h"

/* The pieces are run again for each round of this many words of shots. */
enum { ROUND_WORDS = 1 << 22 };

typedef struct tensor_run {
    kj_product_run whole;
    uint64_t *words;       /* indices as one piece numbers them; or a round of shots for each row */
    uint64_t known;        /* the bits of an outcome that the pieces so far have filled in */
    uint64_t round, shots; /* the second is of that round */
} tensor_run;

/* Each member needs other amplitudes. If it has at most this many, all are read, so that the members can make
 * one batch. */
static uint64_t most_amplitudes(const kj_run *run)
{
    return KJ_MAX(run->count, run->is_remote ? 4096 : 64);
}

static bool picks_amplitudes(const kj_items_run *items)
{
    return items->family->members == 1 ||
           ldexp(1, (int)items->child->qubits) > (double)most_amplitudes(items->whole->run);
}

static double item_scratch(const kj_items_run *items)
{
    switch (items->child->readout) {
    case KJ_READ_AMPLITUDES:
        return picks_amplitudes(items) ? 2 * (double)items->run.count : ldexp(2, (int)items->child->qubits);
    case KJ_READ_PROBABILITIES: return ldexp(1, (int)items->family->read_locally.count);
    default: return KJ_STREAM_DOUBLES;
    }
}

/* Qubits past an index's 64 bits are 0, and they are the piece's highest. */
static uint64_t index_mask(const kj_items_run *items, uint64_t item)
{
    const uint32_t *qubits =
        kj_member_part(items, items->family->qubits, kj_item_member(items, item), items->child->qubits);
    uint64_t mask = 0;
    for (uint32_t i = 0; i < items->child->qubits && qubits[i] < 64; i++)
        mask |= kj_bit(qubits[i]);
    return mask;
}

static kj_status multiply_amplitudes(kj_items_run *items, kj_error **error)
{
    const tensor_run *t = (const tensor_run *)items->whole;
    const kj_run *run = t->whole.run;
    bool picks = picks_amplitudes(items);
    uint64_t count = items->run.count = picks ? run->count : kj_bit(items->child->qubits);
    uint64_t mask = index_mask(items, 0);
    for (uint64_t i = 0; i < count; i++)
        t->words[i] = picks ? kj_extract_bits(run->indices[i], mask) : i;
    items->run.indices = t->words;
    items->run.results[KJ_VALUES] = (kj_results){items->scratch, 2 * count};
    KJ_TRY(kj_run_node(items->child, &items->run, error));
    for (uint64_t item = 0; item < items->run.batch.rows; item++) {
        const double complex *own = (const double complex *)items->scratch + item * count;
        double complex *results =
            (double complex *)kj_result_row(run->results[KJ_VALUES], kj_item_row(items, item));
        mask = picks ? mask : index_mask(items, item);
        for (uint64_t i = 0; i < run->count; i++)
            results[i] *= own[picks ? i : kj_extract_bits(run->indices[i], mask)];
    }
    return KJ_OK;
}

static kj_status read_amplitudes(tensor_run *t, kj_error **error)
{
    const kj_product_run *p = &t->whole;
    for (uint64_t row = 0; row < p->run->batch.rows; row++) {
        double complex phase = cexp(I * p->angles[row * p->product->nodes.count + p->product->phase]);
        for (uint64_t i = 0; i < p->run->count; i++)
            ((double complex *)kj_result_row(p->run->results[KJ_VALUES], row))[i] = phase;
    }
    return kj_run_round(&t->whole, KJ_ROUND_VALUES,
                        &(kj_family_visitor){item_scratch, multiply_amplitudes, picks_amplitudes}, error);
}

/* The outer product, in place, of a distribution on the bits `known` and one on the bits `added`. */
static void extend_distribution(double *result, uint64_t known, uint64_t added, const double *marginal)
{
    uint64_t old = 0;
    do {
        double weight = result[old];
        const double *next = marginal;
        uint64_t outcome = 0;
        do
            result[old | outcome] = weight * *next++;
        while ((outcome = kj_next_subset(outcome, added)));
    } while ((old = kj_next_subset(old, known)));
}

static kj_status multiply_distributions(kj_items_run *items, kj_error **error)
{
    tensor_run *t = (tensor_run *)items->whole;
    const kj_run *run = t->whole.run;
    uint64_t count = items->run.count = items->family->read_locally.count;
    items->run.qubits = kj_items_of(run->recipe, items->family->read_locally);
    items->run.results[KJ_VALUES] = (kj_results){items->scratch, kj_bit(count)};
    KJ_TRY(kj_run_node(items->child, &items->run, error));
    for (uint64_t item = 0; item < items->run.batch.rows; item++) {
        uint64_t added = 0, row = kj_item_row(items, item);
        const uint32_t *read = kj_member_part(items, items->family->read, kj_item_member(items, item), count);
        /* A piece reads its qubits in the caller's order. */
        for (uint32_t bit = 0, i = 0; i < count; bit++)
            if (run->qubits[bit] == read[i])
                added |= kj_bit(bit), i++;
        extend_distribution(kj_result_row(run->results[KJ_VALUES], row), t->known, added,
                            items->scratch + (item << count));
        if (row + 1 == run->batch.rows)
            t->known |= added;
    }
    return KJ_OK;
}

static kj_status read_probabilities(tensor_run *t, kj_error **error)
{
    for (uint64_t row = 0; row < t->whole.run->batch.rows; row++)
        *kj_result_row(t->whole.run->results[KJ_VALUES], row) = 1;
    return kj_run_round(&t->whole, KJ_ROUND_VALUES,
                        &(kj_family_visitor){item_scratch, multiply_distributions, NULL}, error);
}

/* Takes the pieces' shots, which are of their qubits, and copies their bits into the round's. */
typedef struct shot_merger {
    kj_sink sink;
    const kj_items_run *items;
    uint64_t taken; /* from the current piece */
} shot_merger;

static kj_status merge_shots(kj_sink *sink, uint64_t item, const uint64_t *shots, uint64_t count,
                             kj_error **error)
{
    (void)error;
    shot_merger *merger = (shot_merger *)sink;
    const kj_items_run *items = merger->items;
    const tensor_run *t = (const tensor_run *)items->whole;
    const kj_recipe *recipe = items->run.recipe;
    size_t measured = items->family->read_locally.count;
    size_t words = kj_shot_words(t->whole.product->bits), own_words = kj_shot_words(items->family->shot_bits);
    const uint32_t *local = kj_items_of(recipe, items->family->read_locally);
    const uint32_t *read = kj_member_part(items, items->family->read, kj_item_member(items, item), measured);
    const uint32_t *bits = kj_items_of(recipe, t->whole.product->copies);
    const size_t *ends = kj_items_of(recipe, t->whole.product->copy_ends);
    uint64_t *merged = t->words + (kj_item_row(items, item) * t->shots + merger->taken) * words;
    for (size_t i = 0; i < measured; i++) {
        for (size_t j = read[i] ? ends[read[i] - 1] : 0; j < ends[read[i]]; j++) {
            uint64_t *to = merged + bits[j] / 64;
            const uint64_t *from = shots + local[i] / 64;
            for (uint64_t shot = 0; shot < count; shot++)
                to[shot * words] |= (from[shot * own_words] >> local[i] % 64 & 1) << bits[j] % 64;
        }
    }
    merger->taken = (merger->taken + count) % t->shots;
    return KJ_OK;
}

static kj_status sample_pieces(kj_items_run *items, kj_error **error)
{
    const tensor_run *t = (const tensor_run *)items->whole;
    shot_merger merger = {{.take = merge_shots}, items, 0};
    items->run.sink = &merger.sink;
    items->run.shots = t->shots;
    kj_give_streams(items, t->round, (kj_stream *)items->scratch);
    return kj_run_node(items->child, &items->run, error);
}

static uint64_t round_shots(const kj_product *product, const kj_run *run)
{
    return KJ_MIN(run->shots, ROUND_WORDS / kj_shot_words(product->bits));
}

static kj_status read_samples(tensor_run *t, kj_error **error)
{
    const kj_run *run = t->whole.run;
    uint64_t most = round_shots(t->whole.product, run), rounds = (run->shots - 1) / most + 1;
    t->whole.cost *= (double)rounds;
    for (t->round = 0; t->round < rounds; t->round++) {
        t->shots = KJ_MIN(most, run->shots - t->round * most);
        uint64_t row_words = t->shots * kj_shot_words(t->whole.product->bits);
        memset(t->words, 0, run->batch.rows * row_words * sizeof *t->words);
        KJ_TRY(kj_run_round(&t->whole, KJ_ROUND_VALUES,
                            &(kj_family_visitor){item_scratch, sample_pieces, NULL}, error));
        for (uint64_t row = 0; row < run->batch.rows; row++)
            KJ_TRY(run->sink->take(run->sink, run->batch.first_row + row, t->words + row * row_words,
                                   t->shots, error));
    }
    return KJ_OK;
}

static kj_scratch_size size_scratch(const kj_recipe_node *node, const kj_run *run)
{
    const kj_product *product = kj_data_of(run->recipe, node);
    kj_scratch_size size = kj_product_scratch(node, run);
    if (node->readout == KJ_READ_AMPLITUDES)
        size.fixed += (double)most_amplitudes(run);
    if (node->readout == KJ_READ_SAMPLES)
        size.per_row += (double)round_shots(product, run) * kj_shot_words(product->bits);
    return size;
}

static kj_status run_tensor_product(const kj_recipe_node *node, const kj_run *run, double *scratch,
                                    kj_error **error)
{
    /* A sink takes all of a row's rounds before the next row. */
    bool has_rounds =
        node->readout == KJ_READ_SAMPLES && round_shots(kj_data_of(run->recipe, node), run) < run->shots;
    for (uint64_t first = 0, rows = has_rounds ? 1 : run->batch.rows; first < run->batch.rows;
         first += rows) {
        kj_run slice = kj_run_slice(run, first, rows);
        tensor_run t = {0};
        double *rest = scratch;
        KJ_TRY(kj_product_begin(&t.whole, node, &slice, &rest, error));
        t.words = (uint64_t *)rest;
        switch (node->readout) {
        case KJ_READ_AMPLITUDES: KJ_TRY(read_amplitudes(&t, error)); break;
        case KJ_READ_PROBABILITIES: KJ_TRY(read_probabilities(&t, error)); break;
        default: KJ_TRY(read_samples(&t, error));
        }
    }
    return KJ_OK;
}

const kj_rule kj_tensor_product_rule = {"tensor_product", size_scratch, run_tensor_product};
