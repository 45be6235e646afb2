#include "runtime/api/state_input.h"

#include <inttypes.h>
#include <string.h>

#include "runtime/api/call.h"
#include "runtime/api/circuit.h"
#include "runtime/api/program.h"
#include "runtime/system/buffers.h"
#include "runtime/system/memory_limits.h"
#include "support/bits.h"

kj_status kj_circuit_add_state_input(kj_circuit *circuit, const char *name, kj_error **error)
{
    return kj_ir_add_state_input(&circuit->ir, name, strlen(name), error);
}

int64_t kj_circuit_state_input(const kj_circuit *circuit)
{
    return (int64_t)circuit->ir.state_input - 1;
}

void kj_call_bind_imaginary(kj_call *call, const double *values, uint64_t length, uint64_t stride)
{
    call->imaginary = (kj_argument){values, length, stride, values};
}

static const kj_parameter *find_input(const kj_ir *ir)
{
    return &ir->parameters.items[ir->state_input - 1];
}

uint32_t kj_differentiable_elements(const kj_ir *ir)
{
    return ir->elements + (ir->state_input ? find_input(ir)->element_count : 0);
}

bool kj_state_input_part(const kj_ir *ir, uint32_t element, uint64_t *part)
{
    if (!ir->state_input)
        return false;
    bool imaginary = element >= ir->elements;
    uint32_t amplitude = element - (imaginary ? ir->elements : find_input(ir)->first_element);
    *part = 2 * (uint64_t)amplitude + imaginary;
    return amplitude < find_input(ir)->element_count;
}

kj_status kj_load_state_input(kj_readout *readout, const kj_call *call, kj_error **error)
{
    const kj_ir *ir = &readout->program->ir;
    kj_argument imaginary = call->imaginary;
    if (!ir->state_input)
        return kj_fail(error, KJ_INVALID, "imaginary parts are bound, but the circuit has no state input");
    const kj_parameter *input = find_input(ir);
    if (call->initial)
        return kj_fail(error, KJ_INVALID, "an initial state is given, but the circuit starts from '%s'",
                       input->name);
    kj_binding real = readout->bindings[ir->state_input - 1];
    if (imaginary.bound && !kj_covers(imaginary.length, call->rows, imaginary.stride, real.count))
        return kj_fail(error, KJ_INVALID,
                       "'%s' needs %u imaginary parts for each of %" PRIu64 " rows, but has %" PRIu64,
                       input->name, real.count, call->rows, imaginary.length);
    bool shared = !real.stride && !(imaginary.bound && imaginary.stride);
    uint64_t rows = shared ? KJ_MIN(call->rows, 1) : call->rows;
    uint32_t size = kj_program_amplitude_bytes(readout->program);
    KJ_TRY(kj_check_states(ir->qubits, size, (double)KJ_MAX(rows, 1), error));
    size_t bytes = (size_t)size * real.count;
    readout->states = kj_buffer_acquire(rows * bytes);
    if (!readout->states)
        return kj_out_of_memory(error);
    memset(readout->states, 0, rows * bytes);
    bool single = readout->program->context.options.settings.single;
    for (uint64_t row = 0; row < rows; row++) {
        char *state = (char *)readout->states + row * bytes;
        for (uint64_t i = 0; i < real.count; i++) {
            kj_state_add(state, single, 2 * i, real.values[row * real.stride + i]);
            if (imaginary.bound)
                kj_state_add(state, single, 2 * i + 1, imaginary.values[row * imaginary.stride + i]);
        }
    }
    readout->run.batch.initial = readout->states;
    readout->run.batch.initial_stride = shared ? 0 : bytes;
    return KJ_OK;
}
