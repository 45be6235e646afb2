/* The cpu backend's use of memory. No sanitizer sees into a compiled kernel, so those run between guard
 * pages. */
#include <math.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "runtime/api/bind.h"
#include "tests/agreement.h"

enum { ALIGNMENT = 64, MAX_ROWS = 9, MAX_BUFFERS = 8 };

static struct {
    char *start, *mapping;
    size_t bytes;
} buffers[MAX_BUFFERS];
static bool against_the_end;

/* A buffer touches the guard at one of its ends. It starts as NaNs, so a read of what was never written
 * shows. */
static void *acquire_guarded(size_t bytes)
{
    size_t page = (size_t)sysconf(_SC_PAGESIZE), inner = (bytes + page - 1) / page * page, slot = 0;
    while (buffers[slot].start)
        ck_assert_uint_lt(++slot, MAX_BUFFERS);
    char *mapping = mmap(NULL, inner + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    ck_assert_int_eq(mprotect(mapping + page, inner, PROT_READ | PROT_WRITE), 0);
    memset(mapping + page, 0xFF, inner);
    buffers[slot].mapping = mapping;
    buffers[slot].bytes = inner + 2 * page;
    return buffers[slot].start =
               mapping + page + (against_the_end ? (inner - bytes) / ALIGNMENT * ALIGNMENT : 0);
}

static void release_guarded(void *buffer)
{
    for (size_t slot = 0; buffer && slot < MAX_BUFFERS; slot++) {
        if (buffers[slot].start == buffer) {
            munmap(buffers[slot].mapping, buffers[slot].bytes);
            buffers[slot].start = NULL;
        }
    }
}

static kj_call *make_call(uint64_t rows)
{
    static double values[3 * MAX_ROWS];
    for (size_t i = 0; i < KJ_LENGTH(values); i++)
        values[i] = sin((double)i + 1);
    kj_call *call;
    ASSERT_OK(kj_call_create(&call, &error));
    kj_call_set_rows(call, rows);
    ASSERT_OK(kj_call_bind(call, 0, values, 3, 0, &error));
    ASSERT_OK(kj_call_bind(call, 1, values, KJ_LENGTH(values), 3, &error));
    return call;
}

static kj_observable *make_observable(void)
{
    kj_observable *observable;
    ASSERT_OK(kj_observable_create(&observable, &error));
    ASSERT_OK(kj_observable_add_text(observable, 1, "Z0 Z4 + X1 Y3", strlen("Z0 Z4 + X1 Y3"), NULL, &error));
    return observable;
}

START_TEST(kernels_stay_within_their_memory)
{
    static const char *const options[] = {"specialize=now tile-qubits=6", "specialize=now vector-bits=512",
                                          "specialize=now vector-bits=128 tile-qubits=5",
                                          "specialize=now disable=known,idle,pieces,cones"};
    static const kj_machine guarded = {kj_parallel, acquire_guarded, release_guarded};
    uint32_t qubits = _i % 4 == 3 ? 20 : 5 + (uint32_t)_i % 7, rows = _i % 4 < 2 ? MAX_ROWS : 1;
    kj_circuit *circuit = random_circuit(300 + (uint64_t)_i, qubits, 50);
    kj_observable *observable = make_observable();
    kj_program *program = compile_with(circuit, &observable, 1, options[_i % 4]);
    kj_call *call = make_call(rows);
    size_t bytes = (size_t)rows * 16 << qubits;
    double *expected = malloc(bytes), values[2][2 * MAX_ROWS];
    ASSERT_OK(kj_program_state(program, call, expected, bytes, &error));
    ASSERT_OK(kj_program_expectation(program, call, values[0], (uint64_t)2 * MAX_ROWS, &error));
    uint32_t observables = kj_program_observables(program);
    for (int end = 0; end < 2; end++) {
        against_the_end = end;
        void *states = acquire_guarded(bytes);
        for (int reads_state = 0; reads_state < 2; reads_state++) {
            kj_bound_call bound;
            ASSERT_OK(kj_bind_call(&bound, program, call, false, &error));
            bound.run.team.machine = &guarded;
            bound.run.states = reads_state ? states : NULL;
            bound.run.results[KJ_VALUES] = (kj_results){values[1], observables};
            ASSERT_OK(kj_answer(&bound, reads_state ? KJ_READ_STATE : KJ_READ_EXPECTATIONS, &error));
            kj_end_call(&bound, KJ_OK);
        }
        ck_assert(memcmp(states, (void *)expected, bytes) == 0);
        ck_assert_mem_eq(values[0], values[1], (size_t)observables * rows * sizeof(double));
        release_guarded(states);
    }
    free(expected);
    kj_call_free(call);
    kj_program_free(program);
    kj_observable_free(observable);
    kj_circuit_free(circuit);
}
END_TEST

static _Atomic long allocations_left = -1;

static void *fail_once(void *memory, size_t bytes)
{
    return allocations_left-- == 0 ? NULL : realloc(memory, bytes);
}

enum { RESULTS = 2 + 7 * MAX_ROWS };

static kj_status compile_and_read(const kj_circuit *circuit, const kj_observable *observable,
                                  const kj_options *options, const kj_call *one, const kj_call *many,
                                  double *results)
{
    kj_program *program;
    kj_counts *counts = NULL;
    kj_text *plan = NULL;
    kj_status status = kj_compile(circuit, &observable, 1, options, &program, &error);
    status = status ? status : kj_program_amplitudes(program, one, &(uint64_t){3}, 1, results, 2, &error);
    status = status ? status
                    : kj_program_jacobian(program, many, results + 2, MAX_ROWS, results + 2 + MAX_ROWS,
                                          6 * MAX_ROWS, &error);
    status = status ? status : kj_program_counts(program, one, 10, &counts, &error);
    status = status ? status : kj_program_emit(program, "plan", &plan, &error);
    kj_text_free(plan);
    kj_counts_free(counts);
    kj_program_free(program);
    return status;
}

/* What is built is cached, so each attempt gets a new structure: one more parameter element that nothing
 * uses. */
START_TEST(running_out_of_memory_is_an_error)
{
    static const double unused[4096];
    kj_reallocate = fail_once;
    kj_observable *observable = make_observable();
    kj_call *one = make_call(1), *many = make_call(MAX_ROWS);
    kj_options *options;
    ASSERT_OK(kj_options_create(&options, &error));
    ASSERT_OK(kj_options_set(options, "specialize", _i ? "now" : "never", &error));
    ASSERT_OK(kj_options_set(options, "tile-qubits", _i ? "0" : "8", &error));
    ASSERT_OK(kj_options_set(options, "disable", "known,idle,pieces,cones", &error));
    kj_call_set_wrt(many, (const uint32_t[]){0, 1, 2, 3, 4, 5}, 6);
    double expected[RESULTS] = {0};
    long failing = -1;
    for (bool reached = true; reached; failing++) {
        kj_circuit *circuit = random_circuit(_i ? 21 : 4, _i ? 5 : 13, _i ? 8 : 30);
        ASSERT_OK(
            kj_circuit_add_parameter(circuit, "unused", &(uint64_t){(uint64_t)(failing + 2)}, 1, &error));
        ASSERT_OK(kj_call_bind(one, 2, unused, KJ_LENGTH(unused), 0, &error));
        ASSERT_OK(kj_call_bind(many, 2, unused, KJ_LENGTH(unused), 0, &error));
        double results[RESULTS] = {0};
        allocations_left = failing;
        kj_status status =
            compile_and_read(circuit, observable, options, one, many, failing < 0 ? expected : results);
        reached = allocations_left < 0;
        allocations_left = -1;
        if (status != KJ_OK) {
            ASSERT_FAILS(status, KJ_TOO_LARGE, "out of memory");
            ASSERT_OK(compile_and_read(circuit, observable, options, one, many, results));
        }
        for (size_t i = 0; failing >= 0 && i < RESULTS; i++)
            ck_assert(results[i] == expected[i]);
        kj_circuit_free(circuit);
    }
    ck_assert_int_gt(failing, 200);
    kj_options_free(options);
    kj_call_free(one);
    kj_call_free(many);
    kj_observable_free(observable);
}
END_TEST

void add_tests(TCase *tests)
{
    /* This program holds its own copy of the runtime, so the plugins are not beside it. */
    setenv("KETJIT_BACKEND_PATH", ".libs", 1);
    tcase_add_loop_test(tests, kernels_stay_within_their_memory, 0, 8);
    tcase_add_loop_test(tests, running_out_of_memory_is_an_error, 0, 2);
}
