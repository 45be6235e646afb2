/* What a caller needs to store a circuit, or to make a program again in another process. */
#include "ir/structure.h"
#include "ir/text.h"
#include "runtime/api/circuit.h"
#include "runtime/api/program.h"

kj_status kj_circuit_print(const kj_circuit *circuit, kj_text **text, kj_error **error)
{
    kj_text made = {0};
    kj_ir_print(&circuit->ir, &made);
    return kj_text_finish(&made, text, error);
}

kj_status kj_program_circuit(const kj_program *program, kj_circuit **circuit, kj_error **error)
{
    const kj_ir *ir = &program->ir;
    kj_circuit *made = kj_allocate(1, sizeof *made);
    kj_status status = made && kj_ir_canonical(ir, 0, ir->ops.count, &made->ir)
                           ? kj_ir_copy_parameters(ir, &made->ir, error)
                           : kj_out_of_memory(error);
    *circuit = status == KJ_OK ? made : NULL;
    if (status != KJ_OK)
        kj_circuit_free(made);
    return status;
}
