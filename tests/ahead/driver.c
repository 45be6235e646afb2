/* Prints all that a library called `circuit` computes at the parameters in its arguments. A line is a status,
 * and then the results if that is 0. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

enum { MOST = 1 << 16 };

int circuit_sizes(uint64_t *parameters, uint64_t *observables, uint64_t *qubits);
int circuit_expectation(const double *params, double *values);
int circuit_gradient(const double *params, double *values, double *jacobian);
int circuit_state(const double *params, double *amplitudes);

static double params[MOST], values[MOST], results[MOST];

static void print(int status, const double *numbers, uint64_t count)
{
    printf("%d", status);
    for (uint64_t i = 0; status == 0 && i < count; i++)
        printf(" %.17g", numbers[i]);
    printf("\n");
}

int main(int argc, char **argv)
{
    uint64_t parameters, observables, qubits;
    circuit_sizes(&parameters, &observables, &qubits);
    for (int i = 1; i < argc; i++)
        params[i - 1] = strtod(argv[i], NULL);
    print(circuit_expectation(params, results), results, observables);
    int status = circuit_gradient(params, values, results);
    print(status, values, observables);
    print(status, results, observables * parameters);
    print(circuit_state(params, results), results, (uint64_t)2 << qubits);
    return 0;
}
