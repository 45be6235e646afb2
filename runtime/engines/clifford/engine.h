/* The engine `clifford`, whose cost follows the rotations that are not Clifford gates, and not the qubits.
 *
 * It samples by a bit program on blocks of shots (shots.c), with a small state where one is active
 * (active.c), or a large one on a device (wave.c). It finds exact means under noise by a linear circuit for
 * each string (means.c). Without noise, those are the means of a small ordinary circuit, so no code of this
 * engine runs: see runtime/recipe/build_clifford.c. */
#ifndef KJ_RUNTIME_ENGINES_CLIFFORD_ENGINE_H
#define KJ_RUNTIME_ENGINES_CLIFFORD_ENGINE_H

#include "passes/clifford/conjugate.h"
#include "runtime/engines/linear/linear.h"

/* One string. It has no linear circuit if its mean is always 0. */
typedef struct kj_path_code {
    kj_linear_code code;
    kj_words columns; /* of its sites */
} kj_path_code;

typedef struct kj_clifford_code {
    kj_readout readout;
    kj_ir ir; /* for samples, as for the next two */
    kj_clifford_sampler sampler;
    uint32_t bits;
    KJ_ARRAY(kj_path_code) paths;
    uint32_t columns;
} kj_clifford_code;

/* shots.c */
kj_status kj_sample_clifford(const kj_clifford_code *code, const kj_run *run, kj_error **error);
/* Whether the active states are the backend's, and not the host's. */
bool kj_samples_remotely(const kj_context *context, uint32_t peak);
/* What one thread needs, beside what is small. */
double kj_sampler_bytes(const kj_clifford_code *code);

/* means.c. The circuit is a result of kj_write_rotations. With no `code`, it only estimates. */
kj_status kj_write_paths(const kj_ir *ir, const kj_query *query, uint32_t limit, kj_estimate *estimate,
                         kj_clifford_code *code, kj_error **error);
kj_status kj_run_paths(const kj_clifford_code *code, const kj_run *run, kj_error **error);

/* active.c */

/* Sets the entry of each of a stage's steps to exp(i a / 2), where a is its angle under these signs. */
void kj_find_turns(const kj_active_part *part, const kj_active_stage *stage, const double complex *rotors,
                   uint32_t signs, double complex *turns);
double kj_chance_of_one(const double weights[2], bool single, bool explores);

typedef struct kj_active_edge {
    uint64_t place;
    double chance; /* of the outcome 1; negative if only one shot has come this way */
    uint32_t children[2];
} kj_active_edge;

/* One thread's active states. A shot's PLACE is its node in the high half, and the signs of the next stage in
 * the low. */
typedef struct kj_active_states {
    const kj_active_part *part;
    const double complex *rotors; /* of half the angle of each term */
    bool explores;
    uint32_t usual;           /* the node of each shot that is not marked */
    uint64_t *marks, *places; /* a bit for each shot; and the place of each that is marked */
    kj_active_edge *edges;
    uint32_t edge_bits, edge_count;
    double complex *shared, *own, *current, *turns;
    size_t shared_size, shared_used;
} kj_active_states;

double kj_active_bytes(const kj_active_part *part, uint64_t block_shots, uint64_t shots);
/* Takes a zeroed one with its first three fields. False if memory ran out. Release it in any case. */
bool kj_active_states_start(kj_active_states *a, uint64_t block_shots, uint64_t shots);
void kj_active_states_release(kj_active_states *a);
/* These are for a block of `count` shots. The second sets a sign in those that a wire marks. The third takes
 * them all through a stage, and sets the bit of each outcome. */
void kj_active_states_restart(kj_active_states *a, uint64_t count);
void kj_add_signs(kj_active_states *a, uint64_t count, const uint64_t *wire, uint64_t sign);
void kj_run_active_stage(kj_active_states *a, uint32_t stage, uint64_t count, kj_stream *stream,
                         uint64_t *outcomes);

/* wave.c */

typedef struct kj_wave_shot {
    uint32_t row;   /* that has its state */
    uint32_t signs; /* of the next stage */
    double uniform; /* that decides it */
    bool outcome;   /* of the last stage */
} kj_wave_shot;

/* The active states of shots that take each stage together. */
typedef struct kj_active_wave {
    const kj_active_part *part;
    const double complex *rotors;
    kj_linkage *stages;
    kj_wave_shot *shots;
    uint64_t count;
    uint32_t capacity_bits; /* of the amplitudes in each allocation */
    void *states, *spare;
    double *weights; /* of each row's two outcomes */
    double complex *turns;
} kj_active_wave;

/* The routine of a stage, which has none if no coordinate is active. Unlink it in any case. */
kj_status kj_link_stage(const kj_context *context, const kj_active_part *part, uint32_t stage,
                        kj_linkage *linkage, kj_error **error);
/* Takes a zeroed one with its first two fields, and makes room for `most` shots. Release it in any case. */
kj_status kj_active_wave_start(kj_active_wave *wave, const kj_context *context, uint64_t most,
                               kj_error **error);
void kj_active_wave_release(kj_active_wave *wave, const kj_context *context);
/* Sets the shots' outcomes. If their states do not all fit, it lowers the count and drops the rest. */
kj_status kj_run_wave_stage(kj_active_wave *wave, const kj_run *run, uint32_t stage, kj_error **error);

#endif
