/* Multiplying the pieces of a block into one matrix. */
#ifndef KJ_EXECUTE_BIND_BLOCK_H
#define KJ_EXECUTE_BIND_BLOCK_H

#include "execute/bind/angles.h"

/* Fills a matrix of `size` rows, 2 or 4: row-major, each entry as re and im. */
void kj_block_multiply(const kj_piece *pieces, const kj_angles *angles, const double *numbers, uint32_t size,
                       double *matrix);

#endif
