/* The library as a guest: threads with small stacks, forks, exits, cancelling and seeds. */
#include <math.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/agreement.h"

enum { THREADS = 8, SMALL_STACK = 128 << 10, QUBITS = 15, CIRCUITS = 4, FORKS = 4 };

/* Threads use these, and not the harness, whose error and assertions belong to one thread. */
static kj_program *compile_plainly(const kj_circuit *circuit, const char *specialize)
{
    kj_options *options = NULL;
    kj_observable *observable = NULL;
    kj_program *program = NULL;
    if (kj_options_create(&options, NULL) == KJ_OK &&
        kj_options_set(options, "specialize", specialize, NULL) == KJ_OK &&
        kj_observable_create(&observable, NULL) == KJ_OK &&
        kj_observable_add_text(observable, 1, "Z0 + X1 Z2", strlen("Z0 + X1 Z2"), NULL, NULL) == KJ_OK)
        kj_compile(circuit, &(const kj_observable *){observable}, 1, options, &program, NULL);
    kj_observable_free(observable);
    kj_options_free(options);
    return program;
}

static kj_call *make_call(void)
{
    static const double values[] = {0.3, -1.1, 2.2};
    kj_call *call;
    if (kj_call_create(&call, NULL) != KJ_OK)
        abort();
    for (uint32_t parameter = 0; parameter < 2; parameter++)
        if (kj_call_bind(call, parameter, values, 3, 0, NULL) != KJ_OK)
            abort();
    return call;
}

/* A number that depends on the state, an expectation and its gradient; or NaN. */
static double summarize(const kj_program *program)
{
    kj_call *call = make_call();
    double numbers[9] = {0};
    bool ok = program && kj_program_amplitudes(program, call, &(uint64_t){5}, 1, numbers, 2, NULL) == KJ_OK &&
              kj_program_jacobian(program, call, numbers + 2, 1, numbers + 3, 6, NULL) == KJ_OK;
    kj_call_free(call);
    return ok ? numbers[0] + 2 * numbers[1] + 3 * numbers[2] + tanh(numbers[3] + numbers[8]) : NAN;
}

typedef struct shared {
    kj_circuit *circuits[CIRCUITS];
    kj_program *programs[CIRCUITS];
    double expected[CIRCUITS];
    atomic_uint next, mistakes;
} shared;

static void start_shared(shared *s)
{
    *s = (shared){0};
    for (uint32_t i = 0; i < CIRCUITS; i++) {
        s->circuits[i] = random_circuit(70 + i, QUBITS - 3 * i, 40);
        kj_program *interpreted = compile_plainly(s->circuits[i], "never");
        s->expected[i] = summarize(interpreted);
        s->programs[i] = compile_plainly(s->circuits[i], "auto");
        ck_assert(isfinite(s->expected[i]));
        kj_program_free(interpreted);
    }
}

static void release_shared(shared *s)
{
    for (uint32_t i = 0; i < CIRCUITS; i++) {
        kj_circuit_free(s->circuits[i]);
        kj_program_free(s->programs[i]);
    }
}

static void *compile_and_run(void *context)
{
    shared *s = context;
    for (uint32_t round = 0; round < CIRCUITS; round++) {
        uint32_t i = s->next++ % CIRCUITS;
        kj_program *own = compile_plainly(s->circuits[i], "now");
        s->mistakes += !(fabs(summarize(own) - s->expected[i]) < 1e-8);
        s->mistakes += !(fabs(summarize(s->programs[i]) - s->expected[i]) < 1e-8);
        kj_program_free(own);
    }
    return NULL;
}

static pthread_t start_thread(void *(*body)(void *), void *context)
{
    pthread_attr_t attributes;
    pthread_t thread;
    ck_assert_int_eq(pthread_attr_init(&attributes), 0);
    ck_assert_int_eq(pthread_attr_setstacksize(&attributes, SMALL_STACK), 0);
    ck_assert_int_eq(pthread_create(&thread, &attributes, body, context), 0);
    pthread_attr_destroy(&attributes);
    return thread;
}

START_TEST(threads_with_small_stacks_compile_and_share)
{
    shared s;
    start_shared(&s);
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        threads[i] = start_thread(compile_and_run, &s);
    for (int i = 0; i < THREADS; i++)
        ck_assert_int_eq(pthread_join(threads[i], NULL), 0);
    ck_assert_uint_eq(s.mistakes, 0);
    release_shared(&s);
}
END_TEST

static double kernels_compiled(void)
{
    double count;
    return kj_statistic("kernels_compiled", &count, NULL) == KJ_OK ? count : NAN;
}

static void *compile_for_long(void *circuit)
{
    kj_program_free(compile_plainly(circuit, "now"));
    return NULL;
}

/* Returns once the thread is well into a circuit that has hundreds of kernels. */
static pthread_t start_long_compile(void)
{
    static kj_circuit *circuit;
    circuit = random_circuit(3, 12, 4000);
    double before = kernels_compiled();
    pthread_t thread = start_thread(compile_for_long, circuit);
    while (kernels_compiled() < before + 2)
        usleep(200);
    return thread;
}

static void assert_succeeds(pid_t child)
{
    int status;
    ck_assert_int_eq(waitpid(child, &status, 0), child);
    ck_assert_msg(WIFEXITED(status) && WEXITSTATUS(status) == 0, "the child ended with status %#x", status);
}

START_TEST(a_child_forked_during_a_compile_works)
{
    shared s;
    start_shared(&s);
    pthread_t thread = start_long_compile();
    pid_t children[FORKS];
    for (uint32_t i = 0; i < FORKS; i++) {
        children[i] = fork();
        if (children[i] == 0) {
            alarm(120);
            double value = summarize(compile_plainly(s.circuits[i], "now")) + summarize(s.programs[i]);
            _exit(!(fabs(value - 2 * s.expected[i]) < 1e-8));
        }
    }
    double at_last_fork = kernels_compiled();
    for (uint32_t i = 0; i < FORKS; i++)
        assert_succeeds(children[i]);
    ck_assert_int_eq(pthread_join(thread, NULL), 0);
    ck_assert_double_gt(kernels_compiled(), at_last_fork);
    release_shared(&s);
}
END_TEST

START_TEST(exit_during_a_compile_is_clean)
{
    pid_t child = fork();
    if (child == 0) {
        alarm(120);
        pthread_detach(start_long_compile());
        usleep(700 * (unsigned)_i);
        exit(EXIT_SUCCESS);
    }
    assert_succeeds(child);
}
END_TEST

typedef struct interruption {
    kj_call *call;
    pthread_t caller;
    double last_fraction;
    int reports;
    bool by_result;
} interruption;

static int32_t interrupt(void *context, double fraction)
{
    interruption *i = context;
    if (!pthread_equal(pthread_self(), i->caller) || !(fraction >= i->last_fraction && fraction <= 1))
        abort();
    i->last_fraction = fraction;
    if (++i->reports == 2 && !i->by_result)
        kj_call_cancel(i->call);
    return i->reports == 2 && i->by_result;
}

/* Each run would take hours: on many small states, on a few large ones, and on the reference backend. */
START_TEST(a_cancelled_program_can_be_used_again)
{
    static const char *const options[] = {"", "disable=known,idle,pieces,cones", "backend=reference"};
    kj_circuit *circuit = random_circuit(5, _i / 2 == 1 ? 20 : 9, _i / 2 == 1 ? 100 : 2000);
    kj_program *program = compile_with(circuit, NULL, 0, options[_i / 2]);
    enum { ROWS = 1 << 22 };
    double before[2], after[2], *results = calloc(ROWS, sizeof before);
    kj_call *plain = make_call();
    interruption i = {make_call(), pthread_self(), .by_result = _i % 2};
    kj_call_set_rows(i.call, ROWS);
    kj_call_set_progress(i.call, interrupt, &i);
    ASSERT_OK(kj_program_amplitudes(program, plain, &(uint64_t){1}, 1, before, 2, &error));
    ASSERT_FAILS(kj_program_amplitudes(program, i.call, &(uint64_t){1}, 1, results, 2 * ROWS, &error),
                 KJ_CANCELLED, "cancelled");
    ck_assert_int_eq(i.reports, 2);
    ASSERT_OK(kj_program_amplitudes(program, plain, &(uint64_t){1}, 1, after, 2, &error));
    ck_assert_double_eq_tol(hypot(after[0] - before[0], after[1] - before[1]), 0, 1e-12);
    free(results);
    kj_call_free(plain);
    kj_call_free(i.call);
    kj_program_free(program);
    kj_circuit_free(circuit);
}
END_TEST

static uint8_t *sample(const kj_program *program, kj_call *call, uint64_t rows, uint64_t shots, uint64_t seed)
{
    uint64_t length = rows * shots * kj_program_bits(program);
    uint8_t *samples = malloc(length);
    kj_call_set_rows(call, rows);
    kj_call_set_seed(call, seed);
    ASSERT_OK(kj_program_sample(program, call, shots, samples, length, &error));
    return samples;
}

START_TEST(results_do_not_depend_on_the_threads)
{
    enum { WIDE = 18, SHOTS = 20000 };
    static const int counts[] = {1, 2, 3, 8};
    kj_circuit *circuit = random_circuit(11, WIDE, 300);
    kj_observable *observable;
    ASSERT_OK(kj_observable_create(&observable, &error));
    ASSERT_OK(
        kj_observable_add_text(observable, 1, "Z0 Z17 + X3 Y9", strlen("Z0 Z17 + X3 Y9"), NULL, &error));
    kj_call *call = make_call();
    uint8_t *samples[4];
    double values[4][2];
    for (int i = 0; i < 4; i++) {
        char options[64];
        snprintf(options, sizeof options, "specialize=never precision=single threads=%d", counts[i]);
        kj_program *program = compile_with(circuit, &observable, 1, options);
        samples[i] = sample(program, call, 2, SHOTS, 42);
        ASSERT_OK(kj_program_expectation(program, call, values[i], 2, &error));
        ck_assert_mem_eq(samples[i], samples[0], (size_t)2 * SHOTS * WIDE);
        ck_assert_mem_eq(values[i], values[0], sizeof values[0]);
        kj_program_free(program);
    }
    for (int i = 0; i < 4; i++)
        free(samples[i]);
    kj_call_free(call);
    kj_observable_free(observable);
    kj_circuit_free(circuit);
}
END_TEST

/* Fair coins from two streams must agree half the time, even if one is shifted by a shot. */
START_TEST(neighbouring_seeds_and_rows_are_independent)
{
    enum { SHOTS = 40000, STREAMS = 6 };
    kj_circuit *circuit;
    kj_call *call;
    ASSERT_OK(kj_circuit_create(1, &circuit, &error));
    ASSERT_OK(kj_circuit_gate(circuit, "h", &(uint32_t){0}, 1, NULL, 0, &error));
    ASSERT_OK(kj_call_create(&call, &error));
    kj_program *program = compile_with(circuit, NULL, 0, "");
    uint8_t *seeds[] = {sample(program, call, 2, SHOTS, 0), sample(program, call, 2, SHOTS, 1),
                        sample(program, call, 2, SHOTS, 2)};
    for (size_t pair = 0; pair < (size_t)STREAMS * STREAMS * 2; pair++) {
        size_t first = pair % STREAMS, second = pair / STREAMS % STREAMS, shift = pair / STREAMS / STREAMS,
               same = 0;
        for (size_t shot = 0; shot + 1 < SHOTS; shot++)
            same += seeds[first / 2][first % 2 * SHOTS + shot] ==
                    seeds[second / 2][second % 2 * SHOTS + shot + shift];
        if (first != second || shift)
            ck_assert_double_eq_tol((double)same, SHOTS / 2.0, 4.5 * sqrt(SHOTS / 4.0));
    }
    for (int i = 0; i < 3; i++)
        free(seeds[i]);
    kj_call_free(call);
    kj_program_free(program);
    kj_circuit_free(circuit);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, threads_with_small_stacks_compile_and_share);
    tcase_add_test(tests, a_child_forked_during_a_compile_works);
    tcase_add_loop_test(tests, exit_during_a_compile_is_clean, 0, 6);
    tcase_add_loop_test(tests, a_cancelled_program_can_be_used_again, 0, 6);
    tcase_add_test(tests, results_do_not_depend_on_the_threads);
    tcase_add_test(tests, neighbouring_seeds_and_rows_are_independent);
}
