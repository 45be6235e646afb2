/* What the runtime does differently when several ranks run a program. Without a group, it does nothing. */
#ifndef KJ_RUNTIME_SYSTEM_RANKS_H
#define KJ_RUNTIME_SYSTEM_RANKS_H

#include "runtime/routine.h"

/* The first part of kj_compile. It needs the context's options and backend. If it leaves a group there, then
 * whatever it returns, the call has begun. */
kj_status kj_context_join(kj_context *context, const kj_ir *ir, kj_error **error);
/* These bracket a call of the API. The second returns the status that all the ranks share. */
void kj_context_begin(const kj_context *context);
kj_status kj_context_end(const kj_context *context, uint64_t subject, kj_status status, kj_error **error);
/* Both at once, for a call whose arguments are wrong. */
kj_status kj_context_refuse(const kj_context *context, kj_status status, kj_error **error);
/* The same, for a kj_compile that has no memory even to begin. `options` may be NULL. */
kj_status kj_refuse_compile(const kj_options *options, kj_error **error);
/* Gives every rank the bytes of rank 0, for what each would otherwise draw differently. */
kj_status kj_context_share(const kj_context *context, void *bytes, size_t length, kj_error **error);

/* The next three describe a run on as many ranks as the option `ranks` says, without running it. */

/* Adds to `cost` and, unless it is NULL, to `text`. */
kj_status kj_predict_shards(const kj_context *context, const kj_fragment *fragment, kj_cost *cost,
                            kj_text *text, kj_error **error);
bool kj_is_divided(const kj_context *context, const kj_fragment *fragment);
void kj_print_prediction(const kj_context *context, const kj_cost *cost, kj_text *text);

#endif
