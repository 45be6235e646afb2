/* Sampling detectors and observables. Their parities are a sample of a rewritten circuit (passes/clifford/
 * detectors.h). Each is then inverted if, without noise, it is certainly 1. */
#include "passes/clifford/detectors.h"

#include "runtime/api/bind.h"
#include "runtime/api/circuit.h"
#include "runtime/api/sinks.h"
#include "runtime/system/ranks.h"
#include "support/bits.h"

/* The first, of real shots, leaves few parities in doubt. The second explores the unlikely outcomes too. */
enum { REFERENCE_SHOTS = 64, EXPLORING_SHOTS = 1024, STREAMED_BYTES = 1 << 16 };

uint32_t kj_circuit_detectors(const kj_circuit *circuit)
{
    return kj_list_count(&circuit->ir.detectors);
}

uint32_t kj_circuit_logical_observables(const kj_circuit *circuit)
{
    return kj_list_count(&circuit->ir.observables);
}

/* Keeps the bits that are 1 in every shot. */
typedef struct reference_sink {
    kj_sink sink;
    uint64_t *ones;
    size_t words;
} reference_sink;

static kj_status intersect(kj_sink *sink, uint64_t row, const uint64_t *shots, uint64_t count,
                           kj_error **error)
{
    (void)row, (void)error;
    const reference_sink *reference = (const reference_sink *)sink;
    for (uint64_t i = 0; i < count * reference->words; i++)
        reference->ones[i % reference->words] &= shots[i];
    return KJ_OK;
}

static kj_status sample_parities(const kj_bound_call *whole, kj_run run, bool noiseless, kj_error **error)
{
    kj_bound_call bound = *whole;
    kj_query query = kj_make_query(bound.program, run.call, KJ_READ_SAMPLES);
    query.of_parities = true;
    query.noiseless = noiseless && bound.program->context.is_noisy;
    bound.run = run;
    kj_status status = kj_choose_recipe(&bound, &query, error);
    if (status == KJ_OK)
        status = kj_run_recipe(&bound, error);
    kj_shared_release((kj_shared *)bound.recipe);
    return status;
}

static kj_status find_reference(const kj_bound_call *bound, kj_run row, reference_sink *reference,
                                kj_error **error)
{
    memset(reference->ones, 0xFF, reference->words * sizeof *reference->ones);
    row.sink = &reference->sink;
    row.shots = REFERENCE_SHOTS;
    row.seed = 0;
    row.span = 0;
    KJ_TRY(sample_parities(bound, row, true, error));
    uint64_t any = 0;
    for (size_t i = 0; i < reference->words; i++)
        any |= reference->ones[i];
    row.shots = EXPLORING_SHOTS;
    row.explores = true;
    return any ? sample_parities(bound, row, true, error) : KJ_OK;
}

/* Its fields are the detectors and the observables. */
static kj_status sample_rows(kj_bound_call *bound, kj_field_sink *sink, kj_error **error)
{
    reference_sink reference = {{.take = intersect}, kj_allocate(sink->words, sizeof(uint64_t)), sink->words};
    kj_status status = reference.ones ? KJ_OK : kj_out_of_memory(error);
    sink->inverted = reference.ones;
    for (uint64_t i = 0; status == KJ_OK && bound->run.shots && i < bound->run.batch.rows; i++) {
        kj_run row = kj_run_slice(&bound->run, i, 1);
        row.sink = &sink->sink;
        status = find_reference(bound, row, &reference, error);
        if (status == KJ_OK)
            status = sample_parities(bound, row, false, error);
    }
    kj_free(reference.ones);
    return status;
}

static kj_field_sink make_sink(const kj_ir *ir, uint64_t shots, bool packed, uint8_t *detectors,
                               uint8_t *observables)
{
    uint32_t first = kj_first_observable(ir), count = kj_list_count(&ir->observables);
    kj_field_sink sink = kj_make_field_sink(KJ_MAX(ir->bits, first + count), shots, packed);
    sink.fields[0] = (kj_field){detectors, 0, kj_list_count(&ir->detectors)};
    sink.fields[1] = (kj_field){observables, first, count};
    return sink;
}

kj_status kj_program_sample_detectors(const kj_program *program, const kj_call *call, uint64_t shots,
                                      int32_t packed, uint8_t *detectors, uint64_t detector_length,
                                      uint8_t *observables, uint64_t observable_length, kj_error **error)
{
    kj_field_sink sink = make_sink(&program->ir, shots, packed, detectors, observables);
    kj_bound_call bound;
    kj_status status = kj_bind_call(&bound, program, call, true, error);
    for (unsigned i = 0; status == KJ_OK && i < 2; i++)
        status =
            kj_check_length(&bound.run, (double)shots * kj_field_bytes(&sink, i),
                            i ? observable_length : detector_length, i ? "observables" : "detectors", error);
    bound.run.shots = shots;
    return kj_end_call(&bound, status == KJ_OK ? sample_rows(&bound, &sink, error) : status);
}

typedef struct stream_sink {
    kj_field_sink fields;
    kj_field_sink buffer; /* as it was made */
    kj_detector_writer write;
    void *context;
} stream_sink;

static kj_status pass_on(kj_sink *sink, uint64_t row, const uint64_t *shots, uint64_t count, kj_error **error)
{
    (void)row;
    stream_sink *stream = (stream_sink *)sink;
    kj_field_sink *buffer = &stream->buffer;
    buffer->inverted = stream->fields.inverted;
    for (uint64_t first = 0; first < count; first += buffer->shots) {
        uint64_t part = KJ_MIN(buffer->shots, count - first);
        buffer->sink.put(&buffer->sink, 0, 0, shots + first * buffer->words, part);
        if (stream->write(stream->context, buffer->fields[0].bytes, buffer->fields[1].bytes, part))
            return kj_explain(KJ_CANCELLED, error);
    }
    return KJ_OK;
}

kj_status kj_program_stream_detectors(const kj_program *program, const kj_call *call, uint64_t shots,
                                      int32_t packed, kj_detector_writer write, void *context,
                                      kj_error **error)
{
    kj_field_sink sizes = make_sink(&program->ir, 0, packed, NULL, NULL);
    size_t first = kj_field_bytes(&sizes, 0), each = first + kj_field_bytes(&sizes, 1);
    uint64_t step = STREAMED_BYTES / (each + 1) + 1;
    uint8_t *memory = kj_allocate(step, each + 1);
    if (!memory)
        return kj_context_refuse(&program->context, kj_out_of_memory(error), error);
    stream_sink stream = {sizes, make_sink(&program->ir, step, packed, memory, memory + step * first), write,
                          context};
    stream.fields.sink = (kj_sink){.take = pass_on};
    kj_bound_call bound;
    kj_status status = kj_bind_call(&bound, program, call, true, error);
    bound.run.shots = shots;
    status = kj_end_call(&bound, status == KJ_OK ? sample_rows(&bound, &stream.fields, error) : status);
    kj_free(memory);
    return status;
}
