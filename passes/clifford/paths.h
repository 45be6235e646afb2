/* The exact mean of a Pauli string, under Pauli noise, as a linear circuit.
 *
 * The string P goes back through the circuit. A Clifford gate only renames it, and a fault only scales it. A
 * rotation about R mixes it with R P, if they anticommute. So it stays a sum over the products of P with some
 * GENERATORS, which span the rotations that it has met, and the vector has a bit for each of those:
 *
 *     ry(a) q0; fault(p) X0        <Z0>: the fault scales Z by 1 - 2p; the rotation gives cos a Z + i sin a Y
 * Z; and only Z has a mean at the start
 */
#ifndef KJ_PASSES_CLIFFORD_PATHS_H
#define KJ_PASSES_CLIFFORD_PATHS_H

#include "passes/clifford/tableau.h"
#include "passes/noise/linear.h"

/* A circuit's other rotations and its channels, at the start of the circuit. */
typedef struct kj_path_finder {
    const kj_ir *ir;
    kj_tableau tableau;
    kj_words ops;
    kj_paulis images; /* for each: of its Pauli, or else of the X and the Z of each TARGET */
} kj_path_finder;

/* For a static result of kj_write_rotations, which it borrows. Release it even after a failure. */
kj_status kj_path_finder_start(kj_path_finder *f, const kj_ir *ir, kj_error **error);
void kj_path_finder_release(kj_path_finder *f);

typedef struct kj_path_size {
    uint32_t bits;
    size_t ops;
    bool vanishes; /* the mean is 0 at any angles */
} kj_path_size;

/* Sizes one of the query's strings. KJ_TOO_LARGE past `limit` bits. Unless `l` is NULL or the string
 * vanishes, it also fills a zeroed linear circuit, and pushes the query's column for each site of that. */
kj_status kj_find_path(const kj_path_finder *f, const kj_query *query, size_t string, uint32_t limit,
                       kj_path_size *size, kj_linear *l, kj_words *columns, kj_error **error);

#endif
