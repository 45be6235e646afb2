/* What the runtime does differently when several ranks run a program. Without a group, it does nothing. */
#ifndef KJ_RUNTIME_SYSTEM_RANKS_H
#define KJ_RUNTIME_SYSTEM_RANKS_H

#include "runtime/context.h"

/* Stores NULL unless the backend divides states between ranks. */
kj_status kj_join_ranks(const kj_options *options, const kj_native *backend, kj_group **group,
                        kj_error **error);
/* The first part of kj_compile. It needs the context's options and backend. If it leaves a group there, then
 * whatever it returns, the call has begun. */
kj_status kj_context_join(kj_context *context, const kj_ir *ir, kj_error **error);
/* These bracket a call of the API. The second returns the status that all the ranks share. */
void kj_context_begin(const kj_context *context);
kj_status kj_context_end(const kj_context *context, uint64_t subject, kj_status status, kj_error **error);
/* Both at once, for a call whose arguments are wrong. */
kj_status kj_context_refuse(const kj_context *context, kj_status status, kj_error **error);

/* Gives every rank the bytes of rank 0, for what each would otherwise draw differently. */
kj_status kj_context_share(const kj_context *context, void *bytes, size_t length, kj_error **error);

/* Whether the store has room for `copies` states at the context's precision. */
kj_status kj_check_store(const kj_context *context, uint32_t qubits, double copies, kj_error **error);
/* The store's `allocate`. Where there are several ranks, this and the one above fail on all or on none. */
kj_status kj_allocate_store(const kj_context *context, uint32_t qubits, uint64_t rows, void **states,
                            kj_error **error);
/* Whether host memory has room for them, undivided, on each rank. */
kj_status kj_check_whole_states(const kj_context *context, uint32_t qubits, double copies, kj_error **error);

/* The next three describe a run on as many ranks as the option `ranks` says, without running it. */

/* Adds to `cost` and, unless it is NULL, to `text`. */
kj_status kj_predict_shards(const kj_context *context, const kj_fragment *fragment, kj_cost *cost,
                            kj_text *text, kj_error **error);
bool kj_is_divided(const kj_context *context, const kj_fragment *fragment);
void kj_print_prediction(const kj_context *context, const kj_cost *cost, kj_text *text);

#endif
