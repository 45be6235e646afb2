/* The options that shape compiled code. They are plain numbers, so their bytes are part of a cache key. */
#ifndef KJ_PASSES_SETTINGS_H
#define KJ_PASSES_SETTINGS_H

#include <stdbool.h>
#include <stdint.h>

/* What the option `disable` can name: the rows of the table in pipeline.c, in the order in which they run. */
typedef enum kj_switch {
    KJ_SWITCH_RESETS,
    KJ_SWITCH_HOIST,
    KJ_SWITCH_RELABEL,
    KJ_SWITCH_LOWER,
    KJ_SWITCH_PAULIS,
    KJ_SWITCH_KNOWN,
    KJ_SWITCH_DEFER,
    KJ_SWITCH_IDLE,
    KJ_SWITCH_REUSE,
    KJ_SWITCH_CLIFFORD,
    KJ_SWITCH_PIECES,
    KJ_SWITCH_CONES,
    KJ_SWITCH_WEIGH,
    KJ_SWITCH_CANCEL,
    KJ_SWITCH_FUSE,
    KJ_SWITCH_GROW,
    KJ_SWITCH_STAGES,
    KJ_SWITCH_SWEEPS,
    KJ_SWITCH_TABLES,
    KJ_SWITCH_ROWS,
    KJ_SWITCH_COUNT
} kj_switch;

typedef enum kj_specialize { KJ_SPECIALIZE_AUTO, KJ_SPECIALIZE_NOW, KJ_SPECIALIZE_NEVER } kj_specialize;

typedef struct kj_settings {
    uint32_t single;
    uint32_t disabled; /* a bit for each kj_switch */
    uint32_t specialize;
    uint32_t vector_bits, tile_qubits; /* 0 to suit the machine */
    uint32_t verify;                   /* check the IR after every pass */
} kj_settings;

/* How a list of ops is used. */
enum {
    KJ_GIVEN = 1,    /* it starts from the caller's state, and not from all zeros */
    KJ_KEEP = 2,     /* its final state is wanted, and not only its outputs */
    KJ_TO_SPLIT = 4, /* for passes alone: it is being simplified, and its pieces will be found next */
    KJ_PARTLY = 8,   /* with KJ_KEEP: the state is wanted only where the qubits that it drops are 0 */
};

/* For ops that are one part of a longer run, and so are KJ_GIVEN: masks of qubits that are 0, where the
 * memory for their being 1 holds nothing. None is a lane. One that is absent only afterwards has a DROP. */
typedef struct kj_absence {
    uint64_t before, after;
} kj_absence;

static inline bool kj_is_enabled(const kj_settings *settings, kj_switch which)
{
    return !(settings->disabled >> which & 1);
}

static inline uint32_t kj_amplitude_bytes(const kj_settings *settings)
{
    return settings->single ? 8 : 16;
}

#endif
