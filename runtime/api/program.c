/* Making a program, and what can be asked of it without running it. */
#include "runtime/api/program.h"

#include <stdlib.h>
#include <string.h>

#include "frontend/qasm/qasm.h"
#include "ir/normal_form.h"
#include "ir/structure.h"
#include "ir/text.h"
#include "passes/pipeline.h"
#include "runtime/aot/aot.h"
#include "runtime/api/circuit.h"
#include "runtime/expansions.h"
#include "runtime/plugins/load.h"
#include "runtime/reduced.h"
#include "runtime/subject.h"
#include "runtime/system/ranks.h"
#include "support/bits.h"

static kj_status hash_structure(kj_program *program, kj_error **error)
{
    kj_text bytes = {0};
    kj_ir_serialize(&program->ir, &bytes);
    kj_text_append(&bytes, program->terms.strings.bytes.items, program->terms.strings.bytes.count);
    kj_text_append(&bytes, (const char *)program->terms.strings.ends.items,
                   program->terms.strings.ends.count * sizeof(size_t));
    kj_digest_hex(kj_hash(bytes.bytes.items, bytes.bytes.count), program->hash);
    bool failed = bytes.failed;
    kj_text_release(&bytes);
    return failed ? kj_out_of_memory(error) : KJ_OK;
}

static kj_status choose_evaluator(kj_program *program, kj_error **error)
{
    KJ_TRY(kj_reduced_create(&program->context, &program->ir, &program->terms, &program->evaluator, error));
    if (!program->evaluator)
        return kj_trimmed_create(&program->context, &program->ir, &program->terms, &program->evaluator,
                                 error);
    return KJ_OK;
}

static kj_status fill(kj_program *program, const kj_ir *ir, const kj_observable *const *observables,
                      uint32_t observable_count, kj_error **error)
{
    kj_options *options = &program->context.options;
    program->asked_threads = KJ_MIN(options->threads, KJ_MAX_THREADS);
    if (!*options->backend)
        memcpy(options->backend, "cpu", sizeof "cpu");
    const char *verify = getenv("KETJIT_VERIFY");
    options->settings.verify = verify && strcmp(verify, "1") == 0;
    program->context.usage = &program->usage;
    KJ_TRY(kj_backend_find(options->backend, &program->context.backend, error));
    KJ_TRY(kj_context_join(&program->context, ir, error));
    options->threads = options->threads ? KJ_MIN(options->threads, KJ_MAX_THREADS) : kj_default_threads();
    program->context.store = program->context.backend->store;
    if (!kj_ir_normal_form(ir, &program->ir))
        return kj_out_of_memory(error);
    KJ_TRY(kj_ir_copy_parameters(ir, &program->ir, error));
    for (uint32_t i = 0; i < observable_count; i++)
        KJ_TRY(kj_terms_add(&program->terms, observables[i], ir->qubits, error));
    program->bits = kj_sample_bits(&program->ir);
    KJ_TRY(hash_structure(program, error));
    KJ_TRY(choose_evaluator(program, error));
    return program->evaluator->prepare(program->evaluator, error);
}

kj_status kj_compile(const kj_circuit *circuit, const kj_observable *const *observables,
                     uint32_t observable_count, const kj_options *options, kj_program **program,
                     kj_error **error)
{
    uint64_t started = kj_now();
    kj_program *made = kj_allocate(1, sizeof *made);
    *program = NULL;
    if (!made)
        return kj_refuse_compile(options, error);
    if (options)
        made->context.options = *options;
    kj_status status = fill(made, &circuit->ir, observables, observable_count, error);
    status = kj_context_end(&made->context, kj_hash(made->hash, sizeof made->hash).low, status, error);
    made->usage.total = made->usage.compile = kj_now() - started;
    if (status == KJ_OK)
        *program = made;
    else
        kj_program_free(made);
    return status;
}

void kj_program_free(kj_program *program)
{
    if (!program || atomic_fetch_sub(&program->borrowers, 1) > 0)
        return;
    for (size_t i = 0; i < KJ_CACHED_SUBJECTS; i++)
        kj_subject_release(program->subjects[i]);
    if (program->evaluator)
        program->evaluator->release(program->evaluator);
    if (program->context.group)
        program->context.group->methods->release(program->context.group);
    kj_terms_release(&program->terms);
    kj_ir_release(&program->ir);
    kj_free(program);
}

uint32_t kj_program_qubits(const kj_program *program)
{
    return program->ir.qubits;
}

uint32_t kj_program_bits(const kj_program *program)
{
    return program->bits;
}

uint32_t kj_program_observables(const kj_program *program)
{
    return program->terms.observables;
}

uint32_t kj_program_amplitude_bytes(const kj_program *program)
{
    return kj_amplitude_bytes(&program->context.options.settings);
}

const char *kj_program_hash(const kj_program *program)
{
    return program->hash;
}

/* What is saved may later be run from any state, so the passes assume none. */
static kj_status optimize_copy(const kj_program *program, kj_ir *ir, kj_error **error)
{
    const kj_options *options = &program->context.options;
    if (!kj_ir_canonical(&program->ir, 0, program->ir.ops.count, ir))
        return kj_out_of_memory(error);
    KJ_TRY(kj_ir_copy_parameters(&program->ir, ir, error));
    if (strcmp(options->dump_after, "input") == 0)
        return KJ_OK;
    kj_switch last = 0;
    while (last < KJ_SWITCH_COUNT && strcmp(options->dump_after, kj_passes[last].name) != 0)
        last++;
    return kj_run_passes(ir, KJ_PHASE_OPTIMIZE, &options->settings, KJ_GIVEN | KJ_KEEP, last, error);
}

static kj_status add_prediction(const kj_program *program, kj_text *text, kj_error **error)
{
    kj_cost cost = {0};
    KJ_TRY(program->evaluator->cost(program->evaluator, &cost, error));
    kj_print_prediction(&program->context, &cost, text);
    return KJ_OK;
}

kj_status kj_program_emit(const kj_program *program, const char *kind, kj_text **text, kj_error **error)
{
    kj_text made = {0};
    kj_status status;
    *text = NULL;
    if (kj_dumps_expansion(program)) {
        status = strcmp(kind, "ir") == 0
                     ? kj_print_expansion(program, &made, error)
                     : kj_fail(error, KJ_INVALID, "a derivative's expansion can be emitted only as ir");
    } else if (strcmp(kind, "ir") == 0 || strcmp(kind, "qasm") == 0) {
        kj_ir ir = {0};
        status = optimize_copy(program, &ir, error);
        if (status == KJ_OK && strcmp(kind, "ir") == 0)
            kj_ir_print(&ir, &made);
        else if (status == KJ_OK)
            status = kj_qasm_write(&ir, &made, error);
        kj_ir_release(&ir);
    } else if (kj_is_ahead_of_time(kind)) {
        status = kj_emit_ahead_of_time(program, kind, &made, error);
    } else {
        status = program->evaluator->emit(program->evaluator, kind, &made, error);
    }
    if (status == KJ_OK && strcmp(kind, "plan") == 0 && program->context.options.ranks)
        status = add_prediction(program, &made, error);
    if (status == KJ_OK)
        return kj_text_finish(&made, text, error);
    kj_text_release(&made);
    return status;
}

kj_status kj_program_statistic(const kj_program *program, const char *name, double *value, kj_error **error)
{
    const kj_usage *usage = &program->usage;
    uint64_t compile = usage->compile, total = usage->total;
    kj_cost cost = {0};
    const struct {
        const char *name;
        double value;
        const double *cost;
    } statistics[] = {
        {"kernels_compiled", (double)usage->kernels_compiled, NULL},
        {"kernels_loaded", (double)usage->kernels_loaded, NULL},
        {"compile_seconds", (double)compile / 1e9, NULL},
        {"run_seconds", (double)(total - KJ_MIN(total, compile)) / 1e9, NULL},
        {"optimize_seconds", (double)usage->optimize / 1e9, NULL},
        {"plan_seconds", (double)usage->plan / 1e9, NULL},
        {"threads", program->context.options.threads, NULL},
        {"state_bytes", 0, &cost.state_bytes},
        {"passes", 0, &cost.passes},
        {"kernels", 0, &cost.kernels},
        {"launches", 0, &cost.launches},
        {"arithmetic", 0, &cost.arithmetic},
        {"traffic_bytes", 0, &cost.traffic_bytes},
        {"rank_bytes", 0, &cost.rank_bytes},
        {"exchange_bytes", 0, &cost.exchange_bytes},
    };
    if (program->context.group && strcmp(name, "bytes_exchanged") == 0) {
        *value = (double)program->context.group->exchanged;
        return KJ_OK;
    }
    for (size_t i = 0; i < KJ_LENGTH(statistics); i++) {
        if (strcmp(name, statistics[i].name) != 0)
            continue;
        if (statistics[i].cost)
            KJ_TRY(program->evaluator->cost(program->evaluator, &cost, error));
        *value = statistics[i].cost ? *statistics[i].cost : statistics[i].value;
        return KJ_OK;
    }
    return kj_fail(error, KJ_INVALID, "a program has no statistic called '%s'", name);
}
