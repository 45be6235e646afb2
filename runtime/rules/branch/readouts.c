/* Each readout of a dynamic circuit is a sum, or a collection, over the branches of a walk. */
#include <string.h>

#include "runtime/rules/branch/tree.h"
#include "runtime/rules/shot_noise.h"
#include "support/bits.h"

/* More shots than fill this many words take several walks. */
enum { WALK_WORDS = 1 << 22 };

typedef struct branch_reading {
    kj_walk walk;

    const kj_recipe_node *reader;
    size_t length;       /* of a row's result, or of a shot */
    double *part, *sums; /* one branch's result, and the row's */
    /* Where each shot of the walk goes among the samples, so that their order tells nothing. */
    uint64_t *places, *samples;
} branch_reading;

static size_t result_length(const kj_recipe_node *node, const kj_run *run)
{
    const kj_branching *program = kj_data_of(run->recipe, node);
    switch (node->readout) {
    case KJ_READ_SAMPLES: return kj_shot_words(program->samples_bits ? program->bits : node->qubits);
    case KJ_READ_PROBABILITIES: return kj_bit(run->count);
    default: return node->values;
    }
}

/* The most shots in each tally of one walk. An estimate keeps nothing for each, unless it calls externs.
 * Their shares of a branch must be exact in a double. */
static uint64_t walk_shots(const kj_recipe_node *node, const kj_run *run)
{
    uint64_t most = WALK_WORDS / (result_length(node, run) + 1);
    if (node->readout == KJ_READ_ESTIMATES && !run->context->circuit->externs.count)
        most = kj_bit(52) / (node->values + 1);
    return KJ_MIN(run->shots, KJ_MAX(most, 1));
}

/* A walk that does not fork has one state to read. */
static kj_status read_only_branch(kj_walk *walk, kj_error **error)
{
    return kj_run_node(((branch_reading *)walk)->reader, &walk->run, error);
}

static kj_status add_branch(kj_walk *walk, kj_error **error)
{
    branch_reading *r = (branch_reading *)walk;
    const bool *projectors = kj_items_of(walk->run.recipe, walk->program->projectors);
    walk->run.results[KJ_VALUES] = (kj_results){r->part, r->length};
    KJ_TRY(kj_run_node(r->reader, &walk->run, error));
    for (size_t i = 0; !walk->tallies && i < r->length; i++)
        r->sums[i] += walk->branch.weight * r->part[i];
    for (size_t i = 0; i < walk->tallies; i++)
        if (walk->counts[i].bits)
            r->sums[i] += kj_measure_string(projectors[i], r->part[i], walk->counts[i].bits,
                                            kj_stream_branch(walk->branch.stream, i));
    return KJ_OK;
}

/* Takes the shots of a branch's final state. */
typedef struct sample_writer {
    kj_sink sink;
    const branch_reading *reading;
    uint64_t taken;
} sample_writer;

/* Writes the next samples of the branch, from shots of its qubits. Those are NULL if none is measured. */
static kj_status write_samples(kj_sink *sink, uint64_t row, const uint64_t *qubits, uint64_t count,
                               kj_error **error)
{
    (void)row, (void)error;
    sample_writer *writer = (sample_writer *)sink;
    const branch_reading *r = writer->reading;
    const kj_walk *walk = &r->walk;
    const kj_terminal *terminals = kj_items_of(walk->run.recipe, walk->program->terminals);
    for (uint64_t i = 0; i < count; i++) {
        uint64_t *sample = r->samples + r->places[walk->branch.first_shot + writer->taken++] * r->length;
        const uint64_t *shot = qubits ? qubits + i * kj_shot_words(walk->node->qubits) : NULL;
        for (size_t word = 0; word < r->length; word++)
            sample[word] = shot && !walk->program->samples_bits ? shot[word] : walk->bits[word].bits;
        for (size_t k = shot && !walk->stopped ? walk->program->terminals.count : 0; k--;) {
            kj_terminal last = terminals[k];
            uint64_t *word = &sample[last.bit / 64], value = shot[last.qubit / 64] >> last.qubit % 64 & 1;
            *word = (*word & ~kj_bit(last.bit)) | value << last.bit % 64;
        }
    }
    return KJ_OK;
}

static kj_status sample_branch(kj_walk *walk, kj_error **error)
{
    branch_reading *r = (branch_reading *)walk;
    sample_writer writer = {{write_samples}, r, 0};
    if (walk->program->samples_bits && (walk->stopped || !walk->program->terminals.count))
        return write_samples(&writer.sink, 0, NULL, walk->branch.shots, error);
    walk->run.sink = &writer.sink;
    walk->run.shots = walk->branch.shots;
    walk->run.seed = kj_random_bits(walk->branch.stream, 0);
    kj_status status = kj_run_node(r->reader, &walk->run, error);
    walk->run.sink = NULL;
    return status;
}

/* Fisher-Yates, inside out. */
static void shuffle(uint64_t *places, uint64_t count, kj_stream stream)
{
    for (uint64_t i = 0; i < count; i++) {
        uint64_t other = (uint64_t)(kj_random_uniform(stream, i) * (double)(i + 1));
        places[i] = i;
        places[i] = places[other];
        places[other] = i;
    }
}

static kj_status walk_with_shots(branch_reading *r, const kj_run *row, kj_error **error)
{
    bool samples = r->walk.node->readout == KJ_READ_SAMPLES;
    uint64_t most = walk_shots(r->walk.node, row);
    for (uint64_t done = 0, count; done < row->shots; done += count) {
        kj_stream stream = kj_stream_branch(kj_run_stream(row, 0), done);
        kj_run part = *row;
        count = KJ_MIN(most, row->shots - done);
        kj_run_share(&part, row, (double)done, (double)count, (double)row->shots);
        if (samples)
            shuffle(r->places, count, kj_stream_branch(stream, 0));
        KJ_TRY(kj_walk_row(&r->walk, &part, count, kj_stream_branch(stream, 1), error));
        if (samples)
            KJ_TRY(row->sink->take(row->sink, row->batch.first_row, r->samples, count, error));
    }
    for (size_t i = 0; !samples && i < r->length; i++)
        r->sums[i] /= (double)row->shots;
    return KJ_OK;
}

static kj_scratch_size size_scratch(const kj_recipe_node *node, const kj_run *run)
{
    double length = (double)result_length(node, run);
    return (kj_scratch_size){
        node->readout == KJ_READ_SAMPLES ? (length + 1) * (double)walk_shots(node, run) : length, 0};
}

static kj_status run_branches(const kj_recipe_node *node, const kj_run *run, double *scratch,
                              kj_error **error)
{
    branch_reading r = {.walk = {.node = node, .arrive = add_branch},

                        .reader = kj_final_reader(run->recipe, node),
                        .length = result_length(node, run),
                        .part = scratch};
    if (node->readout == KJ_READ_STATE || node->readout == KJ_READ_AMPLITUDES) {
        r.walk.arrive = read_only_branch;
    } else if (node->readout == KJ_READ_ESTIMATES) {
        r.walk.tallies = node->values;
    } else if (node->readout == KJ_READ_SAMPLES) {
        r.walk.arrive = sample_branch;
        r.walk.tallies = 1;
        r.places = (uint64_t *)scratch;
        r.samples = r.places + walk_shots(node, run);
    }
    kj_status status = kj_walk_start(&r.walk, run, error);
    for (uint64_t i = 0; status == KJ_OK && i < run->batch.rows; i++) {
        kj_run row = kj_run_slice(run, i, 1);
        if (node->readout == KJ_READ_STATE)
            row.states += (i * kj_amplitude_bytes(&run->context->options.settings)) << node->qubits;
        if (r.walk.arrive == add_branch)
            r.sums = memset(row.results[KJ_VALUES].values, 0, r.length * sizeof *r.sums);
        status = r.walk.tallies ? walk_with_shots(&r, &row, error)
                                : kj_walk_row(&r.walk, &row, 0, (kj_stream){0}, error);
    }
    kj_walk_release(&r.walk);
    return status;
}

const kj_rule kj_branch_rule = {"branch", size_scratch, run_branches};
