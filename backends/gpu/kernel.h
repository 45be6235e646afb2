/* What the host and the generator of GPU kernels agree on: the kinds of kernel, their arguments, and a stage
 * in the form that a GPU runs. */
#ifndef KJ_BACKENDS_GPU_KERNEL_H
#define KJ_BACKENDS_GPU_KERNEL_H

#include "execute/plan.h"

/* Every kernel takes this many buffers, then an offset in bytes for each, then the numbers. */
enum { KJ_GPU_POINTERS = 3, KJ_GPU_NUMBERS = 6 };
enum {
    KJ_WARP_BITS = 5,         /* the threads that share one sum */
    KJ_PLAIN_THREAD_BITS = 8, /* the most in a block, but for the interpreter's */
    KJ_WIDE_BLOCK_BITS = KJ_MAX_WIDE_TARGETS,
};

typedef enum kj_gpu_language { KJ_PTX, KJ_SPIRV } kj_gpu_language;

/* Each has its pointers, then its numbers. An `item` is a thread's number in the whole launch, and threads
 * from `count` on do nothing. A sum has 8 bytes: see kj_gpu_has_paired_sums. */
typedef enum kj_gpu_kind {
    /* A block is a tile, and the bits of its number above the tile's are the row. Each warp leaves its share
     * of each result in [result][warp].
     * states, tables, shares; first block, bytes of a state, bytes of a row's tables, warps in the launch,
     * bytes of the kj_gpu_stage that precedes the tables */
    KJ_GPU_STAGE,
    KJ_GPU_INTERPRET, /* the same, for any stage */
    /* A wide op's matrices. An element's bits are a column within the block, the targets, the other bits of a
     * point, and the row. The message has a kj_gpu_wide_step for each bit below the row. From
     * KJ_GPU_WIDE_STEP_BYTES, it has a word for each row, which says where in it that row's matrices are, by
     * columns.
     * states, message; column bits, targets, bits below the row, origin, bytes of a state */
    KJ_GPU_WIDE,
    /* The other wide ops. An item's bits are the selectors, the other bits of a point, and the row. The steps
     * of the targets follow those of the point.
     * states, message; count, selectors or targets, bits below the row, origin, bytes of a state,
     * kj_wide_kind */
    KJ_GPU_TABLE,
    /* Writes the first 2^bits amplitudes of states with every qubit 0.
     * states; count, bits, qubits of a state */
    KJ_GPU_START,
    /* state, indices, amplitudes; count */
    KJ_GPU_PICK,
    KJ_GPU_PLACE, /* the reverse, but the amplitudes have the state's precision */
    /* An item's bits are spread round those of `skipped`. It sums Re(conj(a) b) over the subsets of `summed`,
     * where b is the amplitude that differs from a by `flip`, times i if `turned`.
     * state, sums; count, summed, skipped, origin, flip, turned */
    KJ_GPU_WEIGH,
    /* The same over sums, and it may add to what is there.
     * sums, sums; count, summed, skipped, origin, accumulates */
    KJ_GPU_ADD,
    /* Sums the shares whose low bits are a part, if there are any, into [result][row][part]. Those three are
     * an item's bits, and each result has a kj_gpu_shares.
     * shares, sums, places; count, part bits, row bits, rows, accumulates */
    KJ_GPU_COLLECT,
    /* Each shot appends to its index the bits of the entry at which its weight runs out. With
     * `scales`, the weight is a fraction of the first entry.
     * sums, indices, weights; count, bits, scales */
    KJ_GPU_DESCEND,
    KJ_GPU_DRAW, /* the same, in the state itself */
    /* An item is spread as above. Its amplitude at `from` is scaled and stored at `to`, and `to ^ flip` gets
     * 0. state; count, skipped, from, to, flip, the bits of the scale as a real */
    KJ_GPU_COLLAPSE,
    /* An item's bits are an index within a state, and the number of a kj_gpu_move.
     * source, destination, moves; count, qubits, the bits that the index is spread round in the source */
    KJ_GPU_MOVE,
    /* One phase of a tape (execute/tape.h), on CUDA alone. A block is a row. The tape starts with its
     * kj_gpu_tape_ops. A phase's list is the count of its levels, the first op of each, and the end of the
     * last. tape, source, destination; the places in the tape of that list and of the rows' values, bytes of
     * a row's values, bytes between the source's rows and between its numbers, bytes between the
     * destination's rows */
    KJ_GPU_TAPE,
    KJ_GPU_KINDS
} kj_gpu_kind;

typedef struct kj_gpu_tape_op {
    double constant;
    uint64_t terms; /* their place in the tape */
    uint32_t term_count, function, place, number;
} kj_gpu_tape_op;

/* Where one result's shares are, as [row][warp]. */
typedef struct kj_gpu_shares {
    uint64_t first, warp_bits;
} kj_gpu_shares;

/* Between two states, whose places are in amplitudes. At an index whose `tested` bits are `kept`, the
 * destination gets the scale times the source at the spread index ^ `flip`, and elsewhere 0. */
typedef struct kj_gpu_move {
    uint64_t source, destination, tested, kept, flip;
    uint64_t scale; /* the bits of a real */
} kj_gpu_move;

/* The offsets in bytes of the source and the destination, and then the bits that choose entries. */
typedef struct kj_gpu_step {
    uint64_t words[3];
} kj_gpu_step;

/* In bytes. */
typedef struct kj_gpu_wide_step {
    uint64_t state, table;
} kj_gpu_wide_step;

enum { KJ_GPU_WIDE_STEP_BYTES = 64 * sizeof(kj_gpu_wide_step) };

/* A sweep's steps are its origin, then one for each register bit, bit of the thread and bit of the tile. */
enum { KJ_REGISTER_STEPS = 1, KJ_THREAD_STEPS = KJ_REGISTER_STEPS + KJ_MAX_REGISTER_BITS };

/* A thread is one turn of the loop. `steps` and `actions` are places in the stage, as `weights` is below. */
typedef struct kj_gpu_sweep {
    uint32_t source, destination; /* each a kj_place */
    uint32_t loaded, stored;      /* masks of registers */
    uint32_t thread_bits;
    uint32_t moves; /* it stores where other threads load, so it has a barrier between the two */
    uint32_t steps, actions, action_count, padding;
} kj_gpu_sweep;

/* For EXPECT, each member is a result. It has a word for each index of the table, in which bit c says that
 * class c counts, and bit 8 + c that it is negated. */
typedef struct kj_gpu_action {
    uint32_t table; /* for EXPECT, where the results' factor is */
    uint32_t weights, first_result, results, indices;
    uint32_t classes; /* the form's, three bits each */
    kj_form form;
} kj_gpu_action;

/* The sweeps follow it, and then their parts. A place is an offset in bytes from its start, so it runs
 * wherever it is copied. It is also all that its own kernel is compiled for. */
typedef struct kj_gpu_stage {
    uint32_t bytes; /* a multiple of 16 */
    uint32_t thread_bits, tile_count_bits, scratch_bytes;
    uint32_t sweep_count, action_count, result_count, padding;
} kj_gpu_stage;

static inline const void *kj_gpu_part(const kj_gpu_stage *stage, uint32_t place)
{
    return (const char *)stage + place;
}

/* In a stage's own kernel, a thread takes several turns if there are more than 256. So it may have 128
 * registers, and still leave half of a multiprocessor's to another block. */
static inline uint32_t kj_gpu_own_thread_bits(const kj_gpu_stage *stage)
{
    return stage->thread_bits < KJ_PLAIN_THREAD_BITS ? stage->thread_bits : KJ_PLAIN_THREAD_BITS;
}

typedef struct kj_gpu_target {
    kj_gpu_language language;
    uint32_t single;
    uint32_t tile_qubits; /* the most that the interpreter will meet */
} kj_gpu_target;

/* A sum is a double, but an OpenCL device may have none. In single precision, it is there the unevaluated sum
 * of two floats, the larger first, which have 48 bits between them. */
static inline bool kj_gpu_has_paired_sums(kj_gpu_target target)
{
    return target.single && target.language == KJ_SPIRV;
}

#endif
