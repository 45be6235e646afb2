/* Builds the circuit of ../ansatz.qasm gate by gate, and lets NLopt minimise its energy. NLopt calls the
 * program directly, through a function pointer. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <ketjit.h>
#include <nlopt.h>

static kj_error *error;

static void check(kj_status status)
{
    if (status == KJ_OK)
        return;
    fprintf(stderr, "%s\n", kj_error_message(error));
    kj_error_free(error);
    exit(EXIT_FAILURE);
}

static kj_circuit *build_circuit(void)
{
    kj_circuit *circuit;
    kj_angle theta, phi;
    check(kj_circuit_create(3, &circuit, &error));
    check(kj_circuit_add_parameter(circuit, "theta", NULL, 0, &error));
    check(kj_circuit_add_parameter(circuit, "phi", NULL, 0, &error));
    check(kj_angle_parameter(circuit, 0, 0, &theta, &error));
    check(kj_angle_parameter(circuit, 1, 0, &phi, &error));
    check(kj_circuit_symbolic_gate(circuit, "ry", (uint32_t[]){1}, 1, &theta, 1, &error));
    check(kj_circuit_gate(circuit, "cx", (uint32_t[]){1, 0}, 2, NULL, 0, &error));
    check(kj_circuit_gate(circuit, "cx", (uint32_t[]){1, 2}, 2, NULL, 0, &error));
    for (uint32_t qubit = 0; qubit < 3; qubit++)
        check(kj_circuit_symbolic_gate(circuit, "ry", &qubit, 1, &phi, 1, &error));
    return circuit;
}

static kj_closure *make_objective(void)
{
    const char *text = "-Z0 Z1 - Z1 Z2 - 0.5 X0 - 0.5 X1 - 0.5 X2";
    kj_circuit *circuit = build_circuit();
    kj_observable *energy;
    kj_program *program;
    kj_closure *closure;
    check(kj_observable_create(&energy, &error));
    check(kj_observable_add_text(energy, 1, text, strlen(text), NULL, &error));
    check(kj_compile(circuit, (const kj_observable *[]){energy}, 1, NULL, &program, &error));
    check(kj_closure_create(program, NULL, 0, "nlopt", &closure, &error));
    /* Each handle keeps what it needs of the others. */
    kj_circuit_free(circuit);
    kj_observable_free(energy);
    kj_program_free(program);
    return closure;
}

int main(void)
{
    kj_closure *objective = make_objective();
    double angles[] = {0.5, 0.1}, energy;
    nlopt_opt optimiser = nlopt_create(NLOPT_LD_LBFGS, kj_closure_variables(objective));
    nlopt_set_min_objective(optimiser, (nlopt_func)kj_closure_function(objective), NULL);
    nlopt_set_ftol_abs(optimiser, 1e-12);
    nlopt_result result = nlopt_optimize(optimiser, angles, &energy);
    check(kj_closure_check(objective, &error));
    if (result > 0)
        printf("energy %.9f at theta %.4f, phi %.4f\n", energy, angles[0], angles[1]);
    else
        fprintf(stderr, "NLopt failed with code %d\n", result);
    nlopt_destroy(optimiser);
    kj_closure_free(objective);
    return result > 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
