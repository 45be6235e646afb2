/* Times one file, in a child process that reports through shared memory. */
#include <errno.h>
#include <math.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "frontend/cli/bench/bench.h"
#include "frontend/cli/readouts.h"

enum { MOST_RUNS = 1000 };
static const double WARM_SECONDS = 0.5;

/* Whether the time limit, if there is one, leaves ample room for a run of this length. */
static bool has_time_for(double seconds)
{
    struct itimerval timer;
    getitimer(ITIMER_REAL, &timer);
    return !timerisset(&timer.it_value) ||
           (double)timer.it_value.tv_sec + 1e-6 * (double)timer.it_value.tv_usec > 2 * seconds + 0.02;
}

static int compare_times(const void *a, const void *b)
{
    double left = *(const double *)a, right = *(const double *)b;
    return (left > right) - (left < right);
}

/* Runs the library or, if that is NULL, the job. */
static void time_warm_runs(const arguments *given, const compiled_library *library, const circuit_job *job,
                           readout_set *readouts, measurement *file)
{
    size_t asked = flag_integer(given, "--repeat", 0, UINT64_MAX, 0), most = asked ? asked : MOST_RUNS;
    double *times = allocate(most, sizeof *times), total = 0;
    size_t runs = 0;
    while (runs < most && (asked || runs < LEAST_RUNS || total < WARM_SECONDS) &&
           (!runs || has_time_for(times[runs - 1]))) {
        double start = seconds_now();
        if (library)
            run_library(library);
        else
            take_readouts(job, readouts);
        total += times[runs++] = seconds_now() - start;
    }
    qsort(times, runs, sizeof *times, compare_times);
    file->warm_runs = runs;
    for (int quarter = 0; quarter < QUANTILES; quarter++) {
        double place = quarter / 4.0 * (double)(runs - 1);
        double below = times[(size_t)floor(place)], above = times[(size_t)ceil(place)];
        file->warm[quarter] = below + (above - below) * (place - floor(place));
    }
}

static void count_gates(const kj_circuit *circuit, gate_count *gates)
{
    const char *name;
    for (uint64_t i = 0; (name = kj_circuit_operation_name(circuit, i)); i++) {
        gate_count *gate = gates;
        while (gate->count && strcmp(gate->name, name) != 0 && gate < gates + MOST_GATE_NAMES - 1)
            gate++;
        if (!gate->count++)
            snprintf(gate->name, sizeof gate->name, "%s", name);
    }
}

static void name_engines(const circuit_job *job, measurement *file)
{
    static const char *const names[] = {"statevector", "density", "trajectories", "clifford"};
    const char *text = "";
    for (size_t i = 0; i < LENGTH(names); i++)
        if (job_statistic(job, formatted("used_%s", names[i])) > 0)
            text = formatted("%s%s%s", text, *text ? "+" : "", names[i]);
    snprintf(file->engine, sizeof file->engine, "%s", text);
}

static void record_statistics(const circuit_job *job, const readout_set *readouts, measurement *file)
{
    snprintf(file->hash, sizeof file->hash, "%s", kj_program_hash(job->program));
    file->qubits = kj_circuit_qubits(job->circuit);
    file->operations = kj_circuit_operations(job->circuit);
    MUST(kj_circuit_depth(job->circuit, &file->depth, &error));
    count_gates(job->circuit, file->gates);
    name_engines(job, file);
    file->rows = job->inputs.rows;
    file->shots = readouts->shots;
    file->threads = job_statistic(job, "threads");
    file->passes = job_statistic(job, "passes");
    file->kernels = job_statistic(job, "kernels");
    file->kernels_compiled = job_statistic(job, "kernels_compiled");
    file->kernels_loaded = job_statistic(job, "kernels_loaded");
    file->state_bytes = job_statistic(job, "state_bytes");
    /* Each kind of readout runs the circuit once for each row. */
    int kinds = !!readouts->counts + !!readouts->expectations + !!readouts->amplitudes +
                !!readouts->probabilities.values + !!readouts->density.values;
    file->arithmetic = kinds * (double)file->rows * job_statistic(job, "arithmetic");
    file->traffic_bytes = kinds * (double)file->rows * job_statistic(job, "traffic_bytes");
}

static void measure_library(const arguments *given, measurement *file)
{
    if (flag_value(given, "--threads"))
        setenv("KETJIT_THREADS", flag_value(given, "--threads"), true);
    double start = seconds_now();
    compiled_library library = load_library(file->path, flag_integer(given, "--shots", 1, UINT64_MAX, 0));
    file->phases[PHASE_PARSE] = seconds_now() - start;
    start = seconds_now();
    run_library(&library);
    file->phases[PHASE_FIRST_RUN] = seconds_now() - start;
    time_warm_runs(given, &library, NULL, NULL, file);
    file->qubits = library.qubits;
    file->rows = 1;
    file->shots = library.shots;
}

static void measure_circuit(const arguments *given, measurement *file)
{
    if (!flag_value(given, "--cache"))
        setenv("KETJIT_CACHE_DIR", "", true);
    circuit_job job;
    double start = seconds_now();
    load_job(&job, given, file->path);
    file->phases[PHASE_PARSE] = seconds_now() - start;
    if (!flag_value(given, "--specialize"))
        MUST(kj_options_set(job.options, "specialize", "now", &error));
    bind_job(&job, INVENT_MISSING_VALUES | (given->operand_count > 1 ? IGNORE_UNKNOWN_NAMES : 0));
    kj_call_set_progress(job.call, NULL, NULL);
    readout_set readouts = choose_readouts(&job);

    start = seconds_now();
    compile_job(&job);
    take_readouts(&job, &readouts);
    double elapsed = seconds_now() - start, compiling = job_statistic(&job, "compile_seconds");
    file->phases[PHASE_OPTIMIZE] = job_statistic(&job, "optimize_seconds");
    file->phases[PHASE_PLAN] = job_statistic(&job, "plan_seconds");
    file->phases[PHASE_COMPILE] =
        fmax(0, compiling - file->phases[PHASE_OPTIMIZE] - file->phases[PHASE_PLAN]);
    file->phases[PHASE_FIRST_RUN] = fmax(0, elapsed - compiling);

    time_warm_runs(given, NULL, &job, &readouts, file);
    record_statistics(&job, &readouts, file);
    release_readouts(&readouts);
    release_job(&job);
}

static void limit_time(double seconds)
{
    sigset_t alarms;
    sigemptyset(&alarms);
    sigaddset(&alarms, SIGALRM);
    sigprocmask(SIG_UNBLOCK, &alarms, NULL);
    signal(SIGALRM, SIG_DFL);
    setitimer(ITIMER_REAL,
              &(struct itimerval){.it_value = {(time_t)seconds, (suseconds_t)(1e6 * fmod(seconds, 1))}},
              NULL);
}

measurement measure_file(const arguments *given, const char *path, double timeout)
{
    measurement *shared =
        mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    signal(SIGCHLD, SIG_DFL); /* if it was inherited as ignored, there would be no status to wait for */
    pid_t parent = getpid(), child = shared == MAP_FAILED ? -1 : fork();
    if (child < 0)
        fail(KJ_FAILED, "cannot start a process: %s", strerror(errno));
    if (child == 0) {
        divert_failures(shared->error, sizeof shared->error);
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        if (isfinite(timeout))
            limit_time(timeout);
        shared->path = path;
        shared->is_library = is_machine_code(path);
        if (getppid() != parent)
            _exit(0);
        if (shared->is_library)
            measure_library(given, shared);
        else
            measure_circuit(given, shared);
        _exit(0);
    }
    int ending;
    struct rusage usage;
    if (wait4(child, &ending, 0, &usage) != child)
        fail(KJ_FAILED, "cannot wait for a process: %s", strerror(errno));
    measurement file = *shared;
    munmap(shared, sizeof *shared);
    file.path = path;
    file.peak_bytes = 1024 * (double)usage.ru_maxrss;
    file.status = WIFEXITED(ending) ? WEXITSTATUS(ending) : KJ_FAILED;
    if (WIFSIGNALED(ending) && WTERMSIG(ending) == SIGALRM) {
        file.status = KJ_TOO_LARGE;
        snprintf(file.error, sizeof file.error, "it took longer than the timeout of %g s", timeout);
    }
    if (file.status != KJ_OK && !*file.error)
        snprintf(file.error, sizeof file.error, "its process ended early: %s",
                 WIFSIGNALED(ending) ? strsignal(WTERMSIG(ending)) : "no cause given");
    return file;
}
