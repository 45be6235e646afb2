/* The mpi backend in a program that calls MPI itself. Run it with CK_FORK=no, on 4 ranks or more. */
#include <math.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

#include "support/memory.h"
#include "tests/agreement.h"

#define WHOLE "backend=mpi disable=known,idle,pieces,cones"

static int rank, size;

/* MPI's profiling interface gives a count of the traffic that owes nothing to the backend's own. */
static double sent_bytes;

int MPI_Isend(const void *buffer, int count, MPI_Datatype type, int partner, int tag, MPI_Comm communicator,
              MPI_Request *request)
{
    int bytes;
    MPI_Type_size(type, &bytes);
    sent_bytes += (double)count * bytes;
    return PMPI_Isend(buffer, count, type, partner, tag, communicator, request);
}

static double take_sent_bytes(void)
{
    double all;
    MPI_Allreduce(&sent_bytes, &all, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    sent_bytes = 0;
    return all;
}

static long allocations_left = -1;

static void *fail_once(void *memory, size_t bytes)
{
    return allocations_left-- == 0 ? NULL : realloc(memory, bytes);
}

static double statistic(const kj_program *program, const char *name)
{
    double value;
    ASSERT_OK(kj_program_statistic(program, name, &value, &error));
    return value;
}

static kj_circuit *parse(const char *body)
{
    char text[1000];
    kj_circuit *circuit;
    snprintf(text, sizeof text, "include \"stdgates.inc\"; %s", body);
    ASSERT_OK(kj_circuit_parse(text, strlen(text), NULL, &circuit, &error));
    return circuit;
}

static kj_observable *make_observable(const char *sum)
{
    kj_observable *observable;
    ASSERT_OK(kj_observable_create(&observable, &error));
    ASSERT_OK(kj_observable_add_text(observable, 1, sum, strlen(sum), NULL, &error));
    return observable;
}

/* Frees the circuit. `sum` may be NULL. */
static kj_program *compile(kj_circuit *circuit, const char *sum, const char *options)
{
    kj_observable *observable = sum ? make_observable(sum) : NULL;
    kj_program *program = compile_with(circuit, &observable, sum != NULL, options);
    kj_observable_free(observable);
    kj_circuit_free(circuit);
    return program;
}

static kj_call *make_call(const double *values, uint32_t parameters, uint64_t length)
{
    kj_call *call;
    ASSERT_OK(kj_call_create(&call, &error));
    for (uint32_t i = 0; i < parameters; i++)
        ASSERT_OK(kj_call_bind(call, i, values + i * length, length, 0, &error));
    return call;
}

/* Its Z0 Z7 is cos(t)^7. */
static const char ladder[] = "input float t; qubit[8] q; ry(t) q; for int i in [1:7] cx q[i - 1], q[i];";

static void check_ladder(const kj_program *program, double t)
{
    double value;
    kj_call *call = make_call(&t, 1, 1);
    ASSERT_OK(kj_program_expectation(program, call, &value, 1, &error));
    ck_assert_double_eq_tol(value, pow(cos(t), 7), 1e-12);
    kj_call_free(call);
}

/* Shards this small make nearly every gate a reason to exchange. */
START_TEST(random_circuits_agree)
{
    static const char *const options[] = {WHOLE, WHOLE " vector-bits=512", WHOLE ",grow,fuse",
                                          WHOLE " vector-bits=128 tile-qubits=4", WHOLE ",paulis,relabel"};
    const char *wanted = getenv("KETJIT_TEST_TRIALS");
    for (uint32_t i = 0; i < (wanted ? strtoul(wanted, NULL, 10) : 100); i++) {
        trial t = {.seed = 80000 + i, .qubits = i % 11 < 9 ? 5 + i % 11 : 13, .single = i % 7 == 0};
        seed_random(~t.seed);
        t.gates = 3 + random_below(60);
        t.rows = 1 + (random_below(8) == 0);
        t.given = random_below(3) == 0;
        t.gradients = t.qubits < 12 && random_below(2);
        t.options = options[random_below(sizeof options / sizeof options[0])];
        check_agreement(t);
    }
}
END_TEST

START_TEST(predicted_bytes_are_those_sent)
{
    static const double values[] = {0.1, 0.2, 0.3, 0.4, 0.5, 0.6};
    kj_call *call = make_call(values, 2, 3);
    double total = 0;
    for (uint32_t i = 0; i < 14; i++) {
        const char *sum = i % 2 ? "X0 Y7 + Z3 X5" : NULL;
        kj_program *program =
            compile(random_circuit(81000 + i, 8 + i, 80), sum, i % 3 ? WHOLE : WHOLE " precision=single");
        double predicted = statistic(program, "exchange_bytes"), result[8];
        take_sent_bytes();
        ASSERT_OK(sum ? kj_program_expectation(program, call, result, 1, &error)
                      : kj_program_sample(program, call, 1, (uint8_t *)result, sizeof result, &error));
        ck_assert_double_eq(take_sent_bytes(), predicted);
        ck_assert_double_eq(statistic(program, "bytes_exchanged"), predicted);
        total += predicted;
        kj_program_free(program);
    }
    ck_assert_double_gt(total, 1e6);
    kj_call_free(call);
}
END_TEST

START_TEST(diagonal_gates_and_controls_send_nothing)
{
    enum { SIZE = 1 << 14 };
    static double states[2][2 * SIZE];
    static const char text[] =
        "qubit[14] q; for int i in [10:13] { rz(0.3) q[i]; t q[i]; cp(0.7) q[i], q[i - 1]; cx q[i], q[1];"
        "  u3(1, 2, 3) q[2]; cry(0.4) q[i], q[2]; cx q[i], q[2]; u3(3, 1, 2) q[2]; cx q[i], q[2]; h q[2];"
        "  negctrl @ ctrl @ h q[i], q[i - 1], q[3]; ctrl @ swap q[i], q[4], q[0]; }";
    take_sent_bytes();
    for (int side = 0; side < 2; side++) {
        kj_program *program = compile(parse(text), NULL, side ? "backend=reference" : WHOLE);
        kj_call *call = make_call(NULL, 0, 0);
        for (size_t i = 0; i < SIZE; i++) {
            states[side][2 * i] = cos((double)i) / sqrt(SIZE);
            states[side][2 * i + 1] = sin((double)i) / sqrt(SIZE);
        }
        kj_call_set_initial_state(call, states[side], sizeof states[side], 0);
        ASSERT_OK(kj_program_state(program, call, states[side], sizeof states[side], &error));
        kj_call_free(call);
        kj_program_free(program);
    }
    ck_assert_double_eq(take_sent_bytes(), 0);
    for (size_t i = 0; i < 2 * (size_t)SIZE; i++)
        ck_assert_double_eq_tol(states[0][i], states[1][i], 1e-12);
}
END_TEST

START_TEST(a_string_may_flip_more_qubits_than_a_shard_has)
{
    double value;
    kj_program *program = compile(parse("qubit[8] q; h q[0]; for int i in [1:7] cx q[0], q[i]; p(0.3) q[7];"),
                                  "X0 X1 X2 X3 X4 X5 X6 X7 + 2 X0 X1 X2 X3 X4 X5 X6 Y7", WHOLE);
    ASSERT_OK(kj_program_expectation(program, NULL, &value, 1, &error));
    ck_assert_double_eq_tol(value, cos(0.3) + 2 * sin(0.3), 1e-12);
    kj_program_free(program);
}
END_TEST

/* The programs outlive the communicators, and a message of the caller's is under way meanwhile. */
START_TEST(each_communicator_runs_its_own_program)
{
    MPI_Comm half;
    MPI_Request request;
    char options[100];
    int received = -1, own;
    MPI_Comm_split(MPI_COMM_WORLD, rank % 2, -rank, &half);
    MPI_Comm_rank(half, &own);
    MPI_Irecv(&received, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, half, &request);
    snprintf(options, sizeof options, WHOLE " communicator=%d", (int)MPI_Comm_c2f(half));
    kj_program *program = compile(parse(ladder), "Z0 Z7", options);
    check_ladder(program, 0.2 + rank % 2);
    MPI_Send(&own, 1, MPI_INT, own ^ 1, 0, half);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    ck_assert_int_eq(received, own ^ 1);
    MPI_Comm_free(&half);
    check_ladder(program, 0.4 + rank % 2);
    kj_program_free(program);
}
END_TEST

static kj_status try_compile(const char *text, MPI_Fint communicator)
{
    char handle[16];
    kj_options *options;
    kj_program *program;
    kj_circuit *circuit = parse(text);
    snprintf(handle, sizeof handle, "%d", (int)communicator);
    ASSERT_OK(kj_options_create(&options, &error));
    ASSERT_OK(kj_options_set(options, "backend", "mpi", &error));
    ASSERT_OK(kj_options_set(options, "communicator", handle, &error));
    kj_status status = kj_compile(circuit, NULL, 0, options, &program, &error);
    kj_program_free(program);
    kj_options_free(options);
    kj_circuit_free(circuit);
    return status;
}

START_TEST(bad_groups_are_refused)
{
    MPI_Comm three;
    MPI_Comm_split(MPI_COMM_WORLD, rank < 3 ? 0 : MPI_UNDEFINED, 0, &three);
    ASSERT_FAILS(try_compile(ladder, MPI_Comm_c2f(three)), KJ_INVALID,
                 rank < 3 ? "a power of two, such as 2 or 4, but is 3" : "MPI_Comm_c2f");
    ASSERT_FAILS(try_compile(ladder, 123456), KJ_INVALID, "MPI_Comm_c2f");
    ASSERT_FAILS(try_compile(rank == 2 ? "qubit[9] q; h q;" : ladder, MPI_Comm_c2f(MPI_COMM_WORLD)),
                 KJ_INVALID, "the ranks disagree");
    if (three != MPI_COMM_NULL)
        MPI_Comm_free(&three);
}
END_TEST

START_TEST(a_mistake_on_one_rank_fails_the_call_on_all)
{
    kj_program *program = compile(parse(ladder), "Z0 Z7", WHOLE);
    bool odd_one = rank == size - 1;
    double t = odd_one ? NAN : 1, values[4];
    char place[32];
    snprintf(place, sizeof place, "is NaN (on rank %d of %d)", size - 1, size);
    kj_call *call = make_call(&t, 1, 1);
    ASSERT_FAILS(kj_program_expectation(program, call, values, 1, &error), KJ_INVALID, place);
    t = odd_one ? 2 : 1;
    ASSERT_FAILS(kj_program_expectation(program, call, values, 1, &error), KJ_INVALID, "the ranks disagree");
    t = 1;
    ASSERT_FAILS(kj_program_amplitudes(program, call, (uint64_t[]){odd_one ? 256 : 0}, 1, values, 2, &error),
                 KJ_INVALID, "there is no amplitude 256");
    ASSERT_FAILS(kj_program_probabilities(program, call, (uint32_t[]){odd_one}, 1, values, 2, &error),
                 KJ_INVALID, "the ranks disagree");
    ASSERT_FAILS(kj_program_jacobian(program, call, NULL, 0, values, !odd_one, &error), KJ_INVALID, "buffer");
    ASSERT_FAILS(odd_one ? kj_program_sample(program, call, 1, (uint8_t *)values, 8, &error)
                         : kj_program_expectation(program, call, values, 1, &error),
                 KJ_INVALID, "the ranks disagree");
    if (odd_one)
        kj_call_cancel(call);
    ASSERT_FAILS(kj_program_expectation(program, call, values, 1, &error), KJ_CANCELLED, "on rank");
    check_ladder(program, 0.3);
    kj_call_free(call);
    kj_program_free(program);
}
END_TEST

START_TEST(unseeded_samples_are_the_same_on_every_rank)
{
    uint8_t samples[2][8 * 50] = {0};
    kj_program *program =
        compile(parse("qubit[8] q; bit[8] c; h q; c[0] = measure q[7]; h q[7]; c[1:7] = measure q[1:7];"),
                NULL, WHOLE);
    ASSERT_OK(kj_program_sample(program, NULL, 50, samples[0], sizeof samples[0], &error));
    ck_assert_mem_ne(samples[0], samples[1], sizeof samples[0]);
    MPI_Allreduce(samples[0], samples[1], sizeof samples[0], MPI_BYTE, MPI_BOR, MPI_COMM_WORLD);
    ck_assert_mem_eq(samples[0], samples[1], sizeof samples[0]);
    kj_program_free(program);
}
END_TEST

static kj_status compile_and_read(const kj_circuit *circuit, const kj_observable *observable,
                                  const kj_options *options, const kj_call *call, bool samples)
{
    double results[8];
    kj_program *program;
    kj_status status = kj_compile(circuit, &observable, 1, options, &program, &error);
    if (status == KJ_OK)
        status = samples ? kj_program_sample(program, call, 4, (uint8_t *)results, sizeof results, &error)
                         : kj_program_jacobian(program, call, NULL, 0, results, 1, &error);
    kj_program_free(program);
    return status;
}

/* Fails each allocation of one rank in turn. Some are optional, but every rank must get the same status. */
START_TEST(running_out_of_memory_on_one_rank_reaches_all)
{
    static const double t = 0.4;
    kj_circuit *circuit =
        parse(_i ? "input float t; qubit[6] q; h q; cx q[5], q[0]; reset q[5]; rx(t) q[5];"
                 : "input float t; qubit[6] q; rx(t) q; for int i in [1:5] cx q[i], q[i - 1]; ry(t) q;");
    kj_observable *observable = make_observable("X5 + Z0");
    kj_call *call = make_call(&t, 1, 1);
    kj_options *options;
    ASSERT_OK(kj_options_create(&options, &error));
    ASSERT_OK(kj_options_set(options, "backend", "mpi", &error));
    ASSERT_OK(kj_options_set(options, "specialize", "never", &error));
    int failures = 0;
    for (int turn = 0, finished = 0; !finished; turn++) {
        allocations_left = rank == 1 ? turn : -1;
        kj_status status = compile_and_read(circuit, observable, options, call, _i);
        int mine[] = {status, -status, allocations_left >= 0}, most[3];
        allocations_left = -1;
        MPI_Allreduce(mine, most, 3, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
        ck_assert_int_eq(most[0], -most[1]);
        if (status != KJ_OK)
            ASSERT_FAILS(status, KJ_TOO_LARGE, "out of memory");
        failures += status != KJ_OK;
        finished = most[2];
    }
    ck_assert_int_gt(failures, 30);
    kj_options_free(options);
    kj_call_free(call);
    kj_observable_free(observable);
    kj_circuit_free(circuit);
}
END_TEST

static void finalize(void)
{
    MPI_Finalize();
}

void add_tests(TCase *tests)
{
    kj_reallocate = fail_once;
    MPI_Init(NULL, NULL);
    atexit(finalize);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    tcase_add_test(tests, random_circuits_agree);
    tcase_add_test(tests, predicted_bytes_are_those_sent);
    tcase_add_test(tests, diagonal_gates_and_controls_send_nothing);
    tcase_add_test(tests, a_string_may_flip_more_qubits_than_a_shard_has);
    tcase_add_test(tests, each_communicator_runs_its_own_program);
    tcase_add_test(tests, bad_groups_are_refused);
    tcase_add_test(tests, a_mistake_on_one_rank_fails_the_call_on_all);
    tcase_add_test(tests, unseeded_samples_are_the_same_on_every_rank);
    tcase_add_loop_test(tests, running_out_of_memory_on_one_rank_reaches_all, 0, 2);
}
