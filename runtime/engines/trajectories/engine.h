/* The engine `trajectories`. Each shot follows one pure state through the noise (passes/noise/unravel.h).
 *
 * The chance of a history is the squared norm of what its operators leave of the state. For Pauli noise that
 * does not depend on the state, but for damping it does. So histories are drawn first all the same, and are
 * then ACCEPTED or not, which is rejection sampling. Operator K is proposed with a chance in proportion to
 * its largest squared singular value, and is run divided by that value. The final squared norm is then at
 * most 1, and is the chance of accepting. One proposal in EXCESS is accepted, where that is the product over
 * the channels of the sum of those values: for damping by g, 1 + g.
 *
 * While the excess is small, all the shots are proposed at once, equal histories are merged, and the others
 * are the rows of batches (merged.c). Otherwise each shot goes alone, through stretches that each have a
 * small excess (alone.c). That also serves the basic blocks of a dynamic circuit. */
#ifndef KJ_RUNTIME_ENGINES_TRAJECTORIES_ENGINE_H
#define KJ_RUNTIME_ENGINES_TRAJECTORIES_ENGINE_H

#include "passes/noise/unravel.h"
#include "runtime/engines/statevector/engine.h"

typedef struct kj_trajectories_code {
    const kj_query *query;
    kj_unravelling unravelling;
    kj_linkage whole; /* for merged histories: up to `merged_cues`, and then the norm and the strings */
    uint32_t merged_cues;
    kj_sample_layout sample;
    kj_lru stretches;
    /* The engine `statevector` reads a held state, or runs the whole of a leaf that has no noise. */
    kj_query plain_query;
    void *plain;
    bool is_noisy;
} kj_trajectories_code;

/* A channel, at one row's rates. Its OPTIONS are its operators but the first, which a history leaves out. */
typedef struct kj_chances {
    uint32_t cue, first_option, option_count;
    double hazard; /* minus the logarithm of the chance that no earlier channel, nor this, takes an option */
    double log_excess; /* of this and the earlier ones */
    double
        scales[2]; /* of the first operator: a RELAX's diagonal, or what a KRAUS's matrix is multiplied by */
} kj_chances;

typedef struct kj_option {
    double reach; /* the chance of this or an earlier one, given that the channel takes any */
    double scale; /* of a KRAUS's matrix */
} kj_option;

/* One row of a run. `channels` starts with an entry that is none. */
typedef struct kj_ensemble {
    const kj_trajectories_code *code;
    double *numbers, *nodes;
    KJ_ARRAY(kj_chances) channels;
    KJ_ARRAY(kj_option) options;
} kj_ensemble;

/* histories.c. Release it even after a failure. */
kj_status kj_ensemble_start(kj_ensemble *e, const kj_trajectories_code *code, const kj_run *run,
                            kj_error **error);
void kj_ensemble_release(kj_ensemble *e);
/* The last channel before a cue. */
uint32_t kj_channel_before(const kj_ensemble *e, uint32_t cue);
/* Appends a history of the channels after `first`, up to `last`, as pairs of a channel and its option. False
 * if memory ran out. */
bool kj_propose(const kj_ensemble *e, uint32_t first, uint32_t last, kj_stream *stream, kj_words *history);
/* Follows the cues from `first` to `end`, and sets their elements. `elements` starts at that of the first. */
void kj_follow_script(const kj_ensemble *e, uint32_t first, uint32_t end, const uint32_t *history,
                      size_t length, kj_pauli_frame *frame, double *elements);
/* What the channels after the body make of an outcome. */
uint64_t kj_disturb(const kj_ensemble *e, uint64_t outcome, kj_stream *stream);
/* Fills a zeroed IR with the ops of the cues from `first` to `end`. Its elements start at that of the first.
 */
bool kj_write_cues(const kj_unravelling *u, uint32_t first, uint32_t end, kj_ir *ir);

/* These two leave, as an estimate's value, how often its string gave 1. The first takes an ensemble for each
 * row, and the rows must share their initial state. The second takes one row. */
kj_status kj_run_merged(const kj_ensemble *ensembles, const kj_run *run, kj_error **error);
kj_status kj_run_alone(const kj_ensemble *e, const kj_run *run, kj_error **error);
/* Of the channels that merged histories pass. */
double kj_merged_log_excess(const kj_ensemble *e);

#endif
