/* Prints the least time, in microseconds, that a register takes to queue a gate. */
#include <ketjit.h>
#include <stdio.h>
#include <time.h>

enum { QUBITS = 20, GATES = 12000, TRIALS = 50 };

static double microseconds(void)
{
    struct timespec now;
    timespec_get(&now, TIME_UTC);
    return 1e6 * (double)now.tv_sec + 1e-3 * (double)now.tv_nsec;
}

int main(void)
{
    static const char *const names[] = {"ry", "rz", "cx"};
    double least = 1e9;
    for (int trial = 0; trial < TRIALS; trial++) {
        kj_register *r;
        kj_status status = kj_register_create(NULL, NULL, &r, NULL);
        for (uint32_t i = 0, qubit; i < QUBITS && status == KJ_OK; i++)
            status = kj_register_allocate(r, &qubit, NULL);
        double start = microseconds();
        for (uint32_t i = 0; i < GATES && status == KJ_OK; i++) {
            uint32_t qubits[] = {i % QUBITS, (i + 1) % QUBITS}, is_cx = i % 3 == 2;
            status = kj_register_gate(r, names[i % 3], qubits, 1 + is_cx, &(double){0.1 + i}, !is_cx, NULL);
        }
        double each = (microseconds() - start) / GATES;
        least = each < least ? each : least;
        kj_register_free(r);
        if (status != KJ_OK)
            return 1;
    }
    printf("%f\n", least);
}
