#include "runtime/rules/relabel.h"

#include <string.h>

#include "passes/reduce/idle.h"
#include "runtime/rules/shot_noise.h"
#include "support/bits.h"

enum { MAX_INDEX_BITS = 64, BUFFER_WORDS = 1 << 14 };

static kj_status read_amplitudes(const kj_recipe_node *node, const kj_run *run, const uint32_t *places,
                                 uint64_t *packed, kj_error **error)
{
    uint64_t present = 0;
    for (uint32_t qubit = 0; qubit < KJ_MIN(node->qubits, MAX_INDEX_BITS); qubit++)
        present |= places[qubit] == KJ_IDLE ? 0 : kj_bit(qubit);
    for (uint64_t i = 0; i < run->count; i++)
        packed[i] = kj_extract_bits(run->indices[i], present);
    kj_run inner = *run;
    inner.indices = packed;
    KJ_TRY(kj_run_node(kj_child_of(run->recipe, node, 0), &inner, error));
    for (uint64_t i = 0; i < 2 * run->count * run->batch.rows; i++)
        if (run->indices[i / 2 % run->count] & ~present)
            run->results[KJ_VALUES].values[i] = 0;
    return KJ_OK;
}

/* The child's results are spread out in place, from the last. */
static kj_status read_probabilities(const kj_recipe_node *node, const kj_run *run, const uint32_t *places,
                                    kj_error **error)
{
    uint32_t qubits[MAX_INDEX_BITS];
    uint64_t present = 0, kept = 0;
    for (uint32_t i = 0; i < run->count; i++) {
        if (places[run->qubits[i]] != KJ_IDLE) {
            qubits[kept++] = places[run->qubits[i]];
            present |= kj_bit(i);
        }
    }
    kj_run inner = *run;
    inner.qubits = qubits;
    inner.count = kept;
    inner.results[KJ_VALUES].stride = kj_bit(kept);
    KJ_TRY(kj_run_node(kj_child_of(run->recipe, node, 0), &inner, error));
    double *results = run->results[KJ_VALUES].values;
    for (uint64_t i = run->batch.rows << run->count; kept < run->count && i--;) {
        bool possible = !(i & kj_low_bits(run->count) & ~present);
        results[i] = possible ? results[(i >> run->count << kept) + kj_extract_bits(i, present)] : 0;
    }
    return KJ_OK;
}

static kj_status read_strings(const kj_recipe_node *node, const kj_run *run, const uint32_t *strings,
                              double *scratch, kj_error **error)
{
    const kj_recipe_node *child = kj_child_of(run->recipe, node, 0);
    kj_run inner = *run;
    kj_pack_results(&inner, child, scratch);
    if (child->values)
        KJ_TRY(kj_run_node(child, &inner, error));
    for (uint64_t row = 0; row < run->batch.rows; row++) {
        double *values = kj_result_row(run->results[KJ_VALUES], row);
        kj_stream coins = kj_stream_branch(kj_run_stream(run, row), UINT64_MAX);
        for (uint32_t i = 0; i < node->values; i++) {
            if (strings[i] < child->values)
                values[i] = scratch[row * child->values + strings[i]];
            else if (strings[i] == KJ_FAIR_COIN && node->readout == KJ_READ_ESTIMATES)
                values[i] =
                    kj_measure_string(false, 0, run->shots, kj_stream_branch(coins, i)) / (double)run->shots;
            else
                values[i] = strings[i] == KJ_ALWAYS_ONE;
        }
    }
    return KJ_OK;
}

/* Takes shots of the child's qubits, and passes them on as shots of the circuit's. */
typedef struct shot_widener {
    kj_sink sink, *outer;
    const uint32_t *places;
    uint32_t qubits, child_qubits;
    uint64_t *buffer;
} shot_widener;

static kj_status widen_shots(kj_sink *sink, uint64_t row, const uint64_t *shots, uint64_t count,
                             kj_error **error)
{
    const shot_widener *w = (const shot_widener *)sink;
    size_t words = kj_shot_words(w->qubits), narrow = kj_shot_words(w->child_qubits);
    for (uint64_t first = 0, step = BUFFER_WORDS / words; first < count; first += step) {
        uint64_t some = KJ_MIN(step, count - first);
        memset(w->buffer, 0, some * words * sizeof *w->buffer);
        for (uint32_t qubit = 0; qubit < w->qubits; qubit++) {
            uint32_t place = w->places[qubit];
            for (uint64_t i = 0; place != KJ_IDLE && i < some; i++)
                w->buffer[i * words + qubit / 64] |=
                    (shots[(first + i) * narrow + place / 64] >> place % 64 & 1) << qubit % 64;
        }
        KJ_TRY(w->outer->take(w->outer, row, w->buffer, some, error));
    }
    return KJ_OK;
}

static kj_scratch_size size_scratch(const kj_recipe_node *node, const kj_run *run)
{
    const kj_relabelling *data = kj_data_of(run->recipe, node);
    if (node->readout == KJ_READ_SAMPLES)
        return (kj_scratch_size){data->samples_bits ? 0 : BUFFER_WORDS, 0};
    return (kj_scratch_size){node->readout == KJ_READ_AMPLITUDES ? (double)run->count : 0,
                             (double)kj_packed_length(kj_child_of(run->recipe, node, 0))};
}

static kj_status run_relabel(const kj_recipe_node *node, const kj_run *run, double *scratch, kj_error **error)
{
    const kj_relabelling *data = kj_data_of(run->recipe, node);
    const uint32_t *places = kj_items_of(run->recipe, data->places);
    if (node->readout == KJ_READ_AMPLITUDES)
        return read_amplitudes(node, run, places, (uint64_t *)scratch, error);
    if (node->readout == KJ_READ_PROBABILITIES)
        return read_probabilities(node, run, places, error);
    if (node->readout != KJ_READ_SAMPLES)
        return read_strings(node, run, kj_items_of(run->recipe, data->strings), scratch, error);
    const kj_recipe_node *child = kj_child_of(run->recipe, node, 0);
    shot_widener widener = {{.take = widen_shots}, run->sink,     places,
                            node->qubits,          child->qubits, (uint64_t *)scratch};
    kj_run inner = *run;
    inner.sink = data->samples_bits ? run->sink : &widener.sink;
    return kj_run_node(child, &inner, error);
}

const kj_rule kj_relabel_rule = {"relabel", size_scratch, run_relabel};
