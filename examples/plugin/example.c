/* The least that a backend can be: it applies a matrix on at most one qubit, under any controls. ketjit
 * lowers everything else to that, and builds readouts, gradients and dynamic circuits on it.
 *
 *     make && KETJIT_BACKEND_PATH=$PWD ketjit run ../bell.qasm --backend example */
#include <complex.h>
#include <stdbool.h>
#include <stdlib.h>

#include <ketjit/backend.h>

static const kj_services *host;

/* Masks of qubits. Without a target, the operation is a phase. */
typedef struct gate {
    uint64_t target, controls, ones;
} gate;

/* A fragment has no numbers, so what is compiled here serves every run, whatever its angles. */
static kj_status compile(const kj_fragment *fragment, void **compiled, kj_error **error)
{
    gate *gates = calloc(host->operations(fragment), sizeof *gates);
    if (!gates)
        return host->fail(error, KJ_TOO_LARGE, "out of memory");
    for (uint64_t i = 0; i < host->operations(fragment); i++) {
        for (uint32_t position = 0; position < host->operands(fragment, i); position++) {
            uint32_t role;
            uint64_t bit = (uint64_t)1 << host->operand(fragment, i, position, &role);
            gates[i].target |= role == KJ_OPERAND_TARGET ? bit : 0;
            gates[i].controls |= role == KJ_OPERAND_TARGET ? 0 : bit;
            gates[i].ones |= role == KJ_OPERAND_IF_ONE ? bit : 0;
        }
    }
    *compiled = gates;
    return KJ_OK;
}

typedef struct state {
    void *amplitudes;
    uint64_t size;
    bool single;
} state;

static double complex get(state s, uint64_t index)
{
    return s.single ? ((float complex *)s.amplitudes)[index] : ((double complex *)s.amplitudes)[index];
}

static void set(state s, uint64_t index, double complex value)
{
    if (s.single)
        ((float complex *)s.amplitudes)[index] = (float complex)value;
    else
        ((double complex *)s.amplitudes)[index] = value;
}

static void apply(state s, gate g, const double complex *matrix)
{
    for (uint64_t i = 0; i < s.size; i++) {
        if ((i & (g.controls | g.target)) != g.ones)
            continue;
        if (!g.target) {
            set(s, i, matrix[0] * get(s, i));
            continue;
        }
        double complex zero = get(s, i), one = get(s, i | g.target);
        set(s, i, matrix[0] * zero + matrix[1] * one);
        set(s, i | g.target, matrix[2] * zero + matrix[3] * one);
    }
}

/* Several threads may be here at once with the same gates, each with its own job. */
static kj_status run(void *compiled, kj_job *job, kj_error **error)
{
    const gate *gates = compiled;
    const kj_fragment *fragment = host->fragment(job);
    state s = {host->state(job), (uint64_t)1 << host->qubits(fragment),
               host->amplitude_bytes(fragment) == sizeof(float complex)};
    uint64_t count = host->operations(fragment);
    for (uint64_t i = 0; i < count; i++) {
        kj_status status = host->poll(job, (double)i / (double)count, error);
        if (status != KJ_OK)
            return status;
        apply(s, gates[i], (const double complex *)host->values(job, i));
    }
    return KJ_OK;
}

kj_status kj_backend_entry(const kj_services *services, const kj_backend **backend, kj_error **error)
{
    (void)error;
    static const kj_backend example = {
        .abi_version = KJ_BACKEND_ABI,
        .size = sizeof example,
        .description = "an example that runs only matrices on one qubit",
        .kinds = KJ_OPERATION_MATRIX,
        .widest_matrix = 1,
        .compile = compile,
        .run = run,
        .release = free,
    };
    host = services;
    *backend = &example;
    return KJ_OK;
}
