/* The only part of ketjit that calls MPI. backends/ranks.h says how failures spread.
 *
 * Every function here but the first needs a meeting just before it, with nothing that can fail in between.
 * Lengths may be of any size: messages are cut to fit MPI's counts. */
#ifndef KJ_BACKENDS_MPI_LINK_H
#define KJ_BACKENDS_MPI_LINK_H

#include "backends/ranks.h"

/* `subject` says what the rank is about to do, and must be the same on all. */
kj_status kj_link_meet(const kj_group *group, uint64_t subject, kj_error **error);

kj_status kj_link_broadcast(const kj_group *group, uint32_t root, void *bytes, size_t length,
                            kj_error **error);
/* Replaces each value with its sum over the ranks, the same on each to the last bit. The values are doubles
 * if `real`, and otherwise uint64_t. */
kj_status kj_link_add(const kj_group *group, void *values, size_t count, bool real, kj_error **error);

/* Trades run in the background, each under a number below KJ_OPEN_TRADES, and are of less than 2 GiB. */
enum { KJ_OPEN_TRADES = 2 };
kj_status kj_link_start_trade(const kj_group *group, uint32_t number, uint32_t partner, const void *sent,
                              void *received, size_t bytes, kj_error **error);
kj_status kj_link_finish_trade(const kj_group *group, uint32_t number, kj_error **error);

#endif
