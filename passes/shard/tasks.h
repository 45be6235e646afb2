/* The first half of sharding: the items in the order in which the state grows, and what hinders each. */
#ifndef KJ_PASSES_SHARD_TASKS_H
#define KJ_PASSES_SHARD_TASKS_H

#include "passes/schedule/planner.h"
#include "passes/shard/shard.h"

typedef struct kj_backlog {
    KJ_ARRAY(kj_task_item) tasks;
    /* Those before `next` are done. Those from `tail` can wait until the top qubits are back in the slots. */
    size_t next, tail;
    uint32_t most_flips; /* of any task; at least 1, and at most the cells */
} kj_backlog;

/* Fills a zeroed backlog, and the sharding's names. False if memory ran out. */
bool kj_list_tasks(kj_sharding *sharding, const kj_settings *settings, kj_backlog *backlog);

/* Follows a list of tasks from its start. A zeroed one has seen none. */
typedef struct kj_tracer {
    /* For each qubit, what the tasks that flip it or read it need. The second are for the latest tasks, if
     * those are terms of one sum, which do not hinder each other. */
    uint64_t flipped[2][64], read[2][64];
    uint64_t term_lines, term_targets;
    uint32_t term_kind;
    uint64_t all, floor;
} kj_tracer;

/* The qubits that must be in cells for this task, and so for every earlier one that it must follow. */
uint64_t kj_trace_needs(kj_tracer *tracer, const kj_task_item *task);

#endif
