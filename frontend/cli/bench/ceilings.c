/* Measures the machine's peak rates of arithmetic and of memory traffic. */
#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#if defined(__x86_64__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

#include "frontend/cli/bench/bench.h"

/* Enough independent chains to hide the latency, and few enough for 16 registers. */
enum { CHAINS = 12, STEPS = 1 << 22, TRIALS = 8 };
static const double MOST_SECONDS = 0.4;
/* The buffer is a state of this many qubits: 256 MiB, or less if memory is short. */
enum { BUFFER_QUBITS = 24, LEAST_BUFFER_QUBITS = 18, AMPLITUDE_BYTES = 16, PAGE_BYTES = 4096 };

typedef struct share {
    pthread_t thread;
    char *memory;
    size_t bytes;
    double factor, result; /* which the compiler can neither foresee nor ignore */
} share;

typedef void *(*probe)(void *share);

#define FMA_PROBE(name, attributes, real, vector_bytes, multiply_add) \
    attributes static void *name(void *context) \
    { \
        typedef real vector __attribute__((vector_size(vector_bytes))); \
        share *own = context; \
        vector factor = (vector){0} + (real)own->factor, chains[CHAINS]; \
        for (int i = 0; i < CHAINS; i++) \
            chains[i] = factor * (real)i; \
        for (int step = 0; step < STEPS; step++) { \
            _Pragma("GCC unroll 12") for (int i = 0; i < CHAINS; i++) chains[i] = \
                multiply_add(chains[i], factor, factor); \
        } \
        for (int i = 0; i < CHAINS; i++) \
            for (size_t lane = 0; lane < (vector_bytes) / sizeof(real); lane++) \
                own->result += chains[i][lane]; \
        return NULL; \
    }

/* Several streams at once, since one core cannot keep memory busy with a single one. */
#define MEMORY_PROBE(name, attributes, vector_bytes) \
    attributes static void *name(void *context) \
    { \
        typedef double vector __attribute__((vector_size(vector_bytes), aligned(8), may_alias)); \
        share *own = context; \
        vector *data = (vector *)own->memory, step = (vector){0} + own->factor; \
        size_t quarter = own->bytes / sizeof(vector) / 4; \
        for (size_t i = 0; i < quarter; i++) { \
            _Pragma("GCC unroll 4") for (size_t stream = 0; stream < 4; stream++) \
                data[stream * quarter + i] += step; \
        } \
        return NULL; \
    }

typedef struct probe_set {
    unsigned vector_bits;
    probe doubles, singles, memory;
} probe_set;

#define PROBES(name, attributes, vector_bytes, double_fma, single_fma) \
    FMA_PROBE(name##_doubles, attributes, double, vector_bytes, double_fma) \
    FMA_PROBE(name##_singles, attributes, float, vector_bytes, single_fma) \
    MEMORY_PROBE(name##_memory, attributes, vector_bytes) \
    static const probe_set name = {8 * (vector_bytes), name##_doubles, name##_singles, name##_memory};

#if defined(__x86_64__)
PROBES(avx512, __attribute__((target("avx512f"))), 64, _mm512_fmadd_pd, _mm512_fmadd_ps)
PROBES(avx2, __attribute__((target("avx2,fma"))), 32, _mm256_fmadd_pd, _mm256_fmadd_ps)
#endif
#if defined(__aarch64__)
PROBES(baseline, , 16, vfmaq_f64, vfmaq_f32)
#else
#define UNFUSED(a, b, c) ((a) * (b) + (c))
PROBES(baseline, , 16, UNFUSED, UNFUSED)
#endif

static const probe_set *widest_probes(void)
{
#if defined(__x86_64__)
    if (__builtin_cpu_supports("avx512f"))
        return &avx512;
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
        return &avx2;
#endif
    return &baseline;
}

static double best_seconds(probe work, share *shares, unsigned threads)
{
    double best = INFINITY, deadline = seconds_now() + MOST_SECONDS;
    for (int trial = 0; trial == 0 || (trial < TRIALS && seconds_now() < deadline); trial++) {
        double start = seconds_now();
        for (unsigned i = 1; i < threads; i++)
            if (pthread_create(&shares[i].thread, NULL, work, &shares[i]) != 0)
                fail(KJ_FAILED, "cannot start %u threads to measure the machine", threads);
        work(&shares[0]);
        for (unsigned i = 1; i < threads; i++)
            pthread_join(shares[i].thread, NULL);
        best = fmin(best, seconds_now() - start);
    }
    return best;
}

/* From the library, so that it keeps to the memory limits and gets the same pages as a state. */
static char *allocate_buffer(size_t *bytes)
{
    void *buffer = NULL;
    for (uint32_t qubits = BUFFER_QUBITS; !buffer && qubits >= LEAST_BUFFER_QUBITS; qubits--) {
        kj_circuit *circuit = NULL;
        kj_program *program = NULL;
        if (kj_circuit_create(qubits, &circuit, NULL) == KJ_OK &&
            kj_compile(circuit, NULL, 0, NULL, &program, NULL) == KJ_OK &&
            kj_state_allocate(program, 1, &buffer, NULL) == KJ_OK)
            *bytes = (size_t)AMPLITUDE_BYTES << qubits;
        kj_program_free(program);
        kj_circuit_free(circuit);
    }
    return buffer;
}

/* As many as the library would use. */
static unsigned count_threads(const char *asked)
{
    kj_options *options;
    kj_circuit *circuit;
    kj_program *program;
    double threads;
    MUST(kj_options_create(&options, &error));
    MUST(kj_options_set(options, "threads", asked ? asked : "0", &error));
    MUST(kj_circuit_create(1, &circuit, &error));
    MUST(kj_compile(circuit, NULL, 0, options, &program, &error));
    MUST(kj_program_statistic(program, "threads", &threads, &error));
    kj_program_free(program);
    kj_circuit_free(circuit);
    kj_options_free(options);
    return (unsigned)threads;
}

machine_ceilings measure_ceilings(const char *asked_threads, bool single)
{
    const probe_set *probes = widest_probes();
    unsigned threads = count_threads(asked_threads);
    machine_ceilings machine = {.processor = "unnamed processor",
                                .threads = threads,
                                .vector_bits = probes->vector_bits,
                                .single = single};
    FILE *file = fopen("/proc/cpuinfo", "r");
    for (char line[256]; file && fgets(line, sizeof line, file);)
        if (sscanf(line, "model name : %127[^\n]", machine.processor) == 1)
            break;
    if (file)
        fclose(file);

    size_t bytes = 0;
    char *buffer = allocate_buffer(&bytes);
    size_t each = bytes / threads / PAGE_BYTES * PAGE_BYTES;
    share *shares = allocate(threads, sizeof *shares);
    for (unsigned i = 0; i < threads; i++)
        shares[i] = (share){.memory = buffer ? buffer + i * each : NULL, .bytes = each, .factor = 0.5};

    double lanes = probes->vector_bits / (single ? 32.0 : 64.0);
    machine.fma_per_second = lanes * CHAINS * STEPS * threads /
                             best_seconds(single ? probes->singles : probes->doubles, shares, threads);
    if (buffer) {
        memset(buffer, 0, bytes);
        machine.buffer_bytes = (double)bytes;
        machine.bytes_per_second =
            2.0 * (double)each * threads / best_seconds(probes->memory, shares, threads);
    }
    kj_state_free(buffer);
    return machine;
}
