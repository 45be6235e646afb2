/* OpenQASM, Stim and saved IR. What is read must be saved, written as OpenQASM, drawn and run without a
 * fault. */
#include <stdbool.h>
#include <string.h>

#include "tests/fuzz/fuzz.h"

enum { MAX_OPERATIONS = 2000, MAX_RUN_QUBITS = 6, MAX_RUN_BITS = 1000 };

static void reads_back(kj_text *text)
{
    kj_error *error = NULL;
    kj_circuit *circuit;
    must(kj_circuit_parse(kj_text_data(text), kj_text_length(text), NULL, &circuit, &error), &error);
    kj_circuit_free(circuit);
    kj_text_free(text);
}

static int32_t give_up(void *context, double fraction)
{
    (void)context, (void)fraction;
    return 1;
}

/* A circuit may fail as it runs, or have no OpenQASM form, so only a crash counts here. */
static void run(const kj_circuit *circuit)
{
    static const double values[8] = {1, 0.5, -2};
    kj_error *error = NULL;
    kj_options *options;
    kj_program *program;
    kj_call *call;
    kj_counts *counts = NULL;
    kj_text *text = NULL;
    must(kj_options_create(&options, &error), &error);
    must(kj_options_set(options, "backend", "reference", &error), &error);
    must(kj_call_create(&call, &error), &error);
    kj_call_set_seed(call, 1);
    kj_call_set_progress(call, give_up, NULL);
    for (uint32_t i = 0; i < kj_circuit_parameters(circuit); i++)
        must(kj_call_bind(call, i, values, 8, 0, &error), &error);
    if (kj_compile(circuit, NULL, 0, options, &program, NULL) == KJ_OK) {
        kj_program_counts(program, call, 5, &counts, NULL);
        kj_program_emit(program, "qasm", &text, NULL);
    }
    kj_text_free(text);
    kj_counts_free(counts);
    kj_program_free(program);
    kj_call_free(call);
    kj_options_free(options);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    kj_error *error = NULL;
    kj_text *text;
    kj_circuit *circuit = NULL;
    if (kj_text_decode((const char *)data, size, "input", &text, NULL) != KJ_OK)
        return 0;
    /* Includes are looked for in a folder that is not there, and must not name any other. */
    const char *decoded = kj_text_data(text);
    if (!strstr(decoded, "\"/") && !strstr(decoded, "'/")) {
        kj_status status =
            kj_circuit_parse((const char *)data, size, "no such folder/input", &circuit, &error);
        /* What looks like QIR goes to LLVM's readers, in a helper that the fuzzers are built without. */
        bool is_qir = status == KJ_FAILED && strstr(kj_error_message(error), "ketjit-qir is missing");
        accepts(is_qir ? KJ_OK : status, &error);
    }
    kj_text_free(text);
    if (circuit && kj_circuit_operations(circuit) <= MAX_OPERATIONS) {
        if (must(kj_circuit_print(circuit, &text, &error), &error))
            reads_back(text);
        if (must(kj_circuit_draw(circuit, 80, &text, &error), &error))
            kj_text_free(text);
        if (kj_circuit_qubits(circuit) <= MAX_RUN_QUBITS && kj_circuit_bits(circuit) <= MAX_RUN_BITS)
            run(circuit);
    }
    kj_circuit_free(circuit);
    return 0;
}
