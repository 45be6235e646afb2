#include "frontend/qasm/reader.h"

kj_status qasm_invert(qasm_reader *reader, size_t first)
{
    (void)first;
    return qasm_fail(reader, NULL, "'inv' is not supported");
}

kj_status qasm_raise(qasm_reader *reader, size_t first, qasm_scalar exponent)
{
    (void)first;
    (void)exponent;
    return qasm_fail(reader, NULL, "'pow' is not supported");
}
