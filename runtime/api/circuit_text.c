/* The calls of the API that read circuits from text, and write them as text. */
#include <string.h>

#include "frontend/qasm/qasm.h"
#include "frontend/qir/qir.h"
#include "frontend/stim/stim.h"
#include "ir/draw.h"
#include "ir/text.h"
#include "runtime/api/circuit.h"
#include "runtime/api/options.h"
#include "runtime/plugins/load.h"
#include "runtime/system/budget.h"
#include "support/decode.h"
#include "support/file.h"

kj_status kj_text_decode(const char *bytes, uint64_t length, const char *name, kj_text **text,
                         kj_error **error)
{
    *text = NULL;
    kj_text decoded = {0};
    KJ_TRY(kj_decode(bytes, length, name ? name : "<string>", &decoded, error));
    return kj_text_finish(&decoded, text, error);
}

typedef enum circuit_format { ANY_FORMAT, SAVED_IR, STIM, OPENQASM, QIR } circuit_format;

static kj_status parse_qir(const kj_source *source, kj_ir *ir, kj_error **error)
{
    kj_text helper = {0};
    kj_status status = kj_helper_find(KJ_QIR_HELPER, &helper, error);
    if (status == KJ_OK)
        status = kj_qir_parse(source, kj_text_data(&helper), ir, error);
    kj_text_release(&helper);
    return status;
}

static kj_status parse_text(circuit_format format, const kj_source *source, const char *path,
                            kj_circuit *circuit, kj_error **error)
{
    if (format == ANY_FORMAT)
        format = kj_ir_text_detect(source) ? SAVED_IR
                 : kj_qir_detect(source)   ? QIR
                 : kj_stim_detect(source)  ? STIM
                                           : OPENQASM;
    switch (format) {
    case SAVED_IR: return kj_ir_parse(source, &circuit->ir, error);
    case QIR: return parse_qir(source, &circuit->ir, error);
    case STIM: return kj_stim_parse(source, &circuit->ir, error);
    default: return kj_qasm_parse(source, path, &circuit->ir, &circuit->notes, error);
    }
}

static kj_status parse_bytes(const char *format, const char *text, uint64_t length, const char *path,
                             kj_circuit **circuit, kj_error **error)
{
    static const char *const formats[] = {"any", "ir", "stim", "qasm", "qir", NULL};
    *circuit = NULL;
    const char *name = path ? path : "<string>";
    uint32_t chosen;
    KJ_TRY(kj_choose("format", format, strlen(format), formats, &chosen, error));
    if (length > KJ_MAX_FILE_BYTES)
        return kj_fail(error, KJ_TOO_LARGE, "cannot read '%s': a text must be smaller than 2 GiB", name);
    if ((chosen == ANY_FORMAT || chosen == QIR) && kj_qir_is_bitcode(text, length)) {
        KJ_TRY(kj_circuit_create(0, circuit, error));
        return kj_circuit_finish(parse_qir(&(kj_source){name, text, length}, &(*circuit)->ir, error),
                                 circuit);
    }
    kj_text decoded = {0};
    KJ_TRY(kj_decode(text, length, name, &decoded, error));
    kj_source source = {name, kj_text_data(&decoded), decoded.bytes.count};
    kj_status status = kj_circuit_create(0, circuit, error);
    if (status == KJ_OK)
        status = parse_text(chosen, &source, path, *circuit, error);
    kj_text_release(&decoded);
    return kj_circuit_finish(status, circuit);
}

kj_status kj_circuit_parse_as(const char *format, const char *text, uint64_t length, const char *path,
                              kj_circuit **circuit, kj_error **error)
{
    kj_call_budget budget;
    kj_budget_begin(&budget, NULL);
    return kj_budget_end(&budget, parse_bytes(format, text, length, path, circuit, error), error);
}

kj_status kj_circuit_parse(const char *text, uint64_t length, const char *path, kj_circuit **circuit,
                           kj_error **error)
{
    return kj_circuit_parse_as("any", text, length, path, circuit, error);
}

kj_status kj_circuit_load(const char *path, kj_circuit **circuit, kj_error **error)
{
    *circuit = NULL;
    kj_text bytes = {0};
    KJ_TRY(kj_read_file(path, &bytes, error));
    kj_status status = kj_circuit_parse(bytes.bytes.items, bytes.bytes.count, path, circuit, error);
    kj_text_release(&bytes);
    return status;
}

const char *kj_circuit_warnings(const kj_circuit *circuit)
{
    return kj_text_data(&circuit->notes.warnings);
}

const char *kj_circuit_includes(const kj_circuit *circuit)
{
    return kj_text_data(&circuit->notes.includes);
}

kj_status kj_circuit_print(const kj_circuit *circuit, kj_text **text, kj_error **error)
{
    *text = NULL;
    KJ_TRY(kj_circuit_check_closed(circuit, error));
    kj_text made = {0};
    kj_ir_print(&circuit->ir, &made);
    return kj_text_finish(&made, text, error);
}

kj_status kj_circuit_draw(const kj_circuit *circuit, uint32_t columns, kj_text **text, kj_error **error)
{
    *text = NULL;
    KJ_TRY(kj_circuit_check_closed(circuit, error));
    kj_text diagram = {0};
    KJ_TRY(kj_ir_draw(&circuit->ir, columns, &diagram, error));
    return kj_text_finish(&diagram, text, error);
}
