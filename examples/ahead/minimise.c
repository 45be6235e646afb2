/* Minimises an energy with a circuit that was compiled ahead of time. The program needs nothing of ketjit. */
#include <stdio.h>
#include <stdlib.h>

#include "vqe.h"

enum { PARAMETERS = 2, STEPS = 500 };

int main(void)
{
    double angles[PARAMETERS] = {0.5, 0.1}, gradient[PARAMETERS], energy;
    for (int step = 0; step < STEPS; step++) {
        int status = vqe_gradient(angles, &energy, gradient);
        if (status != 0) {
            fprintf(stderr, "vqe_gradient failed with status %d\n", status);
            return EXIT_FAILURE;
        }
        for (int i = 0; i < PARAMETERS; i++)
            angles[i] -= 0.2 * gradient[i];
    }
    printf("energy %.9f at theta %.4f, phi %.4f\n", energy, angles[0], angles[1]);
    return EXIT_SUCCESS;
}
