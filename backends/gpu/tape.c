#include "backends/gpu/tape.h"

#include <string.h>

#include "support/bits.h"

/* The message is the ops, sorted by phase and level; their terms; and for each phase its list of levels. */
kj_gpu_tape kj_queue_send_tape(kj_queue *q, const kj_tape *tape, uint64_t rows)
{
    const kj_tape_op *ops = tape->ops.items;
    size_t count = tape->ops.count, depths[KJ_TAPE_PHASES] = {0}, lists[KJ_TAPE_PHASES + 1] = {0};
    for (size_t i = 0; i < count; i++)
        depths[ops[i].phase] = KJ_MAX(depths[ops[i].phase], (size_t)ops[i].level + 1);
    for (size_t phase = 0; phase < KJ_TAPE_PHASES; phase++)
        lists[phase + 1] = lists[phase] + depths[phase] + 2;
    size_t terms = count * sizeof(kj_gpu_tape_op), levels = terms + tape->terms.count * sizeof(kj_tape_term);
    kj_gpu_tape sent = {.frames = levels + lists[KJ_TAPE_PHASES] * sizeof(uint64_t),
                        .frame_bytes = count * sizeof(double)};
    char *message = kj_allocate(sent.frames, 1);
    if (!message) {
        q->status = q->status == KJ_OK ? kj_out_of_memory(q->error) : q->status;
        return sent;
    }

    /* A counting sort. The word after a level's start is its count, then its start, and at last its end. */
    uint64_t *words = (uint64_t *)(message + levels), start = 0;
    for (size_t i = 0; i < count; i++)
        words[lists[ops[i].phase] + 2 + ops[i].level]++;
    for (size_t phase = 0; phase < KJ_TAPE_PHASES; phase++) {
        uint64_t *list = words + lists[phase];
        sent.levels[phase] = levels + lists[phase] * sizeof *list;
        list[0] = depths[phase];
        list[1] = start;
        for (size_t level = 0; level < depths[phase]; level++) {
            start += list[2 + level];
            list[2 + level] = start - list[2 + level];
        }
    }
    for (size_t i = 0; i < count; i++) {
        kj_tape_op op = ops[i];
        ((kj_gpu_tape_op *)message)[words[lists[op.phase] + 2 + op.level]++] = (kj_gpu_tape_op){
            op.constant, terms + op.first_term * sizeof(kj_tape_term), op.term_count, op.function, op.place,
            (uint32_t)i};
    }
    if (tape->terms.count)
        memcpy(message + terms, tape->terms.items, levels - terms);
    sent.memory = kj_queue_borrow(q, sent.frames + rows * sent.frame_bytes);
    kj_queue_send(q, sent.memory, message, sent.frames);
    kj_free(message);
    return sent;
}

void kj_queue_run_tape(kj_queue *q, const kj_gpu_tape *tape, kj_tape_phase phase, uint64_t rows,
                       kj_gpu_rows source, kj_gpu_rows destination)
{
    kj_queue_launch(q, KJ_GPU_TAPE, NULL, (kj_grid){rows, KJ_PLAIN_THREAD_BITS, 0},
                    &(kj_gpu_arguments){{tape->memory, source.first, destination.first},
                                        {tape->levels[phase], tape->frames, tape->frame_bytes,
                                         source.row_stride, source.stride, destination.row_stride}});
}
