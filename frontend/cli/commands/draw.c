/* ketjit draw */
#include "frontend/cli/display.h"
#include "frontend/cli/formats/json.h"
#include "frontend/cli/job.h"

enum { COLUMNS_IN_FILES = 120 };

static int draw(const arguments *given)
{
    unsigned usual = terminal_columns() ? terminal_columns() : COLUMNS_IN_FILES;
    uint32_t columns = (uint32_t)flag_integer(given, "--width", 0, UINT32_MAX, usual);
    kj_circuit *circuit = load_circuit(given->operands[0]);
    kj_text *text;
    MUST(kj_circuit_draw(circuit, columns, &text, &error));
    if (given->json) {
        json_open(NULL, '{');
        json_integer("qubits", kj_circuit_qubits(circuit));
        json_string("text", kj_text_data(text));
        json_close('}');
    } else {
        fputs(kj_text_data(text), stdout);
    }
    kj_text_free(text);
    kj_circuit_free(circuit);
    return 0;
}

static const flag draw_flags[] = {
    {"--width", "N", "fold at N characters, or never if N is 0; by default, at the terminal's width",
     FLAG_ONCE},
    {0},
};

const command draw_command = {
    .name = "draw",
    .operands = "FILE",
    .summary = "draw a circuit as text",
    .details = "Draws a circuit before optimisation, with its own gate definitions expanded.\n",
    .examples = "  ketjit draw qft.qasm\n"
                "  ketjit draw qft.qasm --width 0 | less -S\n",
    .flags = {draw_flags},
    .run = draw,
};
