#include "ir/draw.h"

#include "runtime/api/circuit.h"

kj_status kj_circuit_draw(const kj_circuit *circuit, uint32_t columns, kj_text **text, kj_error **error)
{
    *text = NULL;
    kj_text diagram = {0};
    KJ_TRY(kj_ir_draw(&circuit->ir, columns, &diagram, error));
    return kj_text_finish(&diagram, text, error);
}
