/* A unitary on two qubits as a mesh of six Givens rotations, which takes fewer operations than its matrix. */
#ifndef KJ_EXECUTE_BIND_MESH_H
#define KJ_EXECUTE_BIND_MESH_H

#include "execute/plan.h"

/* Fills the numbers of each row, in the order that plan.h gives for kj_mesh. `matrix` is [row][column][re,
 * im], and `outer` is the target of the first and last layers. The product is within a few times `rounding`
 * of the matrix. Returns the factor by which an amplitude may grow on the way, which is at most rounding^-3;
 * or infinity if the matrix is not unitary enough. */
double kj_factor_mesh(const double *matrix, uint32_t outer, double rounding, double rows[4][KJ_MESH_VECTORS]);

/* Multiplies the matrix by the gauges that the action takes. */
void kj_take_gauges(const kj_action *action, double (*gauges)[4], double *matrix);
/* Finds the gauges that it leaves, and divides both the matrix and its mesh by them. */
void kj_leave_gauges(const kj_action *action, double (*gauges)[4], double *matrix,
                     double rows[4][KJ_MESH_VECTORS]);

#endif
