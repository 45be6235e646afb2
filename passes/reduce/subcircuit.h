/* A region as a circuit of its own, in which every generic angle is a separate element. Regions that differ
 * only in their angles and qubits then give the same circuit, and can be the rows of one batch. */
#ifndef KJ_PASSES_REDUCE_SUBCIRCUIT_H
#define KJ_PASSES_REDUCE_SUBCIRCUIT_H

#include "passes/reduce/light_cones.h"

/* Fills a zeroed `copy`, and appends to `sources` the op of `ir` whose angle each of its elements is.
 *
 * `labels` has an entry for each qubit of `ir`, and gets the region's qubits' numbers in the copy. With no
 * `anchor`, qubits and ops keep their order. Otherwise both are ordered by how they are reached backward from
 * the anchor's qubits, so that most regions of one shape come out alike. False if memory ran out. */
bool kj_extract_region(const kj_ir *ir, const kj_regions *regions, const kj_region *region,
                       const kj_operand *anchor, size_t anchor_count, uint32_t *labels, kj_ir *copy,
                       kj_words *sources);

#endif
