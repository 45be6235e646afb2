/* Finds the ground energy of a transverse-field Ising chain, by natural-gradient descent on a circuit.
 *
 *     cc vqe.c $(pkg-config --cflags --libs ketjit) -lm -o vqe && ./vqe
 */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include <ketjit.h>

/* On a ring, half as many layers as spins reach the ground state exactly. */
enum { SPINS = 8, LAYERS = SPINS / 2, ANGLES = 2 * LAYERS, MAX_STEPS = 2000 };
static const double FIELD = 1.2, RATE = 0.04, DAMPING = 1e-4;

static kj_error *error;

static void check(kj_status status)
{
    if (status != KJ_OK) {
        fprintf(stderr, "vqe: %s\n", kj_error_message(error));
        exit(EXIT_FAILURE);
    }
}

/* Every bond of a layer shares one angle, and so does every spin. */
static kj_circuit *make_ansatz(void)
{
    kj_circuit *circuit;
    const uint64_t shape[] = {ANGLES};
    check(kj_circuit_create(SPINS, &circuit, &error));
    check(kj_circuit_add_parameter(circuit, "angles", shape, 1, &error));
    for (uint32_t spin = 0; spin < SPINS; spin++)
        check(kj_circuit_gate(circuit, "h", &spin, 1, NULL, 0, &error));
    for (uint64_t i = 0; i < ANGLES; i++) {
        kj_angle angle;
        check(kj_angle_parameter(circuit, 0, i, &angle, &error));
        for (uint32_t spin = 0; spin < SPINS; spin++) {
            const uint32_t bond[] = {spin, (spin + 1) % SPINS};
            check(kj_circuit_symbolic_gate(circuit, i % 2 ? "rx" : "rzz", bond, i % 2 ? 1 : 2, &angle, 1,
                                           &error));
        }
    }
    return circuit;
}

static kj_program *make_program(void)
{
    kj_observable *hamiltonian;
    check(kj_observable_create(&hamiltonian, &error));
    for (uint32_t spin = 0; spin < SPINS; spin++) {
        const uint32_t bond[] = {spin, (spin + 1) % SPINS};
        check(kj_observable_add_term(hamiltonian, -1, "ZZ", bond, 2, &error));
        check(kj_observable_add_term(hamiltonian, -FIELD, "X", bond, 1, &error));
    }
    kj_circuit *ansatz = make_ansatz();
    kj_program *program;
    const kj_observable *observables[] = {hamiltonian};
    check(kj_compile(ansatz, observables, 1, NULL, &program, &error));
    kj_observable_free(hamiltonian);
    kj_circuit_free(ansatz);
    return program;
}

/* The chain is a gas of free fermions, with one mode for each odd multiple of pi / SPINS. */
static double exact_energy(void)
{
    double energy = 0;
    for (int mode = 0; mode < SPINS; mode++)
        energy -= sqrt(1 + FIELD * FIELD - 2 * FIELD * cos((2 * mode + 1) * acos(-1) / SPINS));
    return energy;
}

/* Replaces `vector` by the inverse of a positive definite matrix times it. */
static void solve(double matrix[ANGLES][ANGLES], double *vector)
{
    for (int pivot = 0; pivot < ANGLES; pivot++) {
        for (int row = 0; row < ANGLES; row++) {
            double ratio = row == pivot ? 0 : matrix[row][pivot] / matrix[pivot][pivot];
            for (int column = 0; column < ANGLES; column++)
                matrix[row][column] -= ratio * matrix[pivot][column];
            vector[row] -= ratio * vector[pivot];
        }
    }
    for (int row = 0; row < ANGLES; row++)
        vector[row] /= matrix[row][row];
}

int main(void)
{
    double angles[ANGLES], gradient[ANGLES], metric[ANGLES][ANGLES], energy = 0, slope = 1;
    for (int i = 0; i < ANGLES; i++)
        angles[i] = -0.5;
    kj_program *program = make_program();
    kj_call *call;
    check(kj_call_create(&call, &error));
    /* The call borrows the array, so each readout sees the latest angles. */
    check(kj_call_bind(call, 0, angles, ANGLES, 0, &error));

    for (int step = 0; step < MAX_STEPS && slope > 1e-6; step++) {
        check(kj_program_jacobian(program, call, &energy, 1, gradient, ANGLES, &error));
        check(kj_program_metric(program, call, (double *)metric, ANGLES * ANGLES, &error));
        if (step % 10 == 0)
            printf("step %3d  energy %.12f\n", step, energy);
        slope = 0;
        for (int i = 0; i < ANGLES; i++) {
            slope = hypot(slope, gradient[i]);
            metric[i][i] += DAMPING;
        }
        solve(metric, gradient);
        for (int i = 0; i < ANGLES; i++)
            angles[i] -= RATE * gradient[i];
    }
    printf("found     energy %.12f\nexact     energy %.12f\n", energy, exact_energy());
    kj_call_free(call);
    kj_program_free(program);
    return fabs(energy - exact_energy()) < 1e-9 ? EXIT_SUCCESS : EXIT_FAILURE;
}
