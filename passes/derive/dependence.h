/* Where a circuit depends on the elements being differentiated, and how. */
#ifndef KJ_PASSES_DERIVE_DEPENDENCE_H
#define KJ_PASSES_DERIVE_DEPENDENCE_H

#include "ir/query.h"
#include "ir/structure.h"
#include "support/links.h"

/* The chain from the elements `wrt` to the rotations and phases of `ir` that vary with them. A channel that
 * varies has a site for each of its rates, with a scale of 0 for one that is fixed. `ops` gets each site's
 * op, and `extra` more sites may be added. The chain borrows the numbers. Release it even if memory ran out.
 */
bool kj_chain_build(kj_chain *chain, const kj_ir *ir, const uint32_t *wrt, uint32_t columns, uint32_t extra,
                    uint32_t *ops);
void kj_chain_release(kj_chain *chain);

/* A circuit in which each op that varies is a site: exp(i s G), where s is the site's value and G is the
 * product of the op's operands, with each control as a projector. */
typedef struct kj_sited {
    kj_ir ir; /* with no measurement, and no global phase unless the query can see it */
    kj_chain chain;
    uint32_t *ops; /* for each site */
} kj_sited;

/* A dynamic circuit keeps its measurements. Release the result even if memory ran out. */
bool kj_find_sites(const kj_ir *ir, const kj_query *query, uint32_t extra, kj_sited *sited);
void kj_sited_release(kj_sited *sited);

#endif
