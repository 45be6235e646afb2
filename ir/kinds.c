/* What each kind of op is. Everything else asks this table, so the order of the kinds means nothing. */
#include "ir/gates.h"

enum {
    CONTROLS = 1 << KJ_ROLE_IF_ZERO | 1 << KJ_ROLE_IF_ONE,
    TARGETS = 1 << KJ_ROLE_TARGET,
    ONLY_X = 1 << KJ_ROLE_X,
    PAULIS = 1 << KJ_ROLE_X | 1 << KJ_ROLE_Y | 1 << KJ_ROLE_Z,
    SELECTS = 1 << KJ_ROLE_SELECT,
    TABLE = KJ_MAX_TABLE_QUBITS,
    MATRIX = KJ_MAX_MATRIX_QUBITS,
    ANY = KJ_MAX_QUBITS,
    CHANNEL = KJ_NOISE | KJ_SINCE_2,
};

/* clang-format off */
const kj_op_traits kj_op_kinds[KJ_OP_KINDS] = {
    /*                   name       traits                angles arguments  roles                least most   tail, flag */
    [KJ_OP_GATE]     = {"gate",     KJ_UNITARY,                  0, 0, TARGETS | CONTROLS,          0, 0,      KJ_TAIL_NONE, NULL},
    [KJ_OP_PHASE]    = {"phase",    KJ_UNITARY,                  1, 1, CONTROLS,                    0, 0,      KJ_TAIL_NONE, NULL},
    [KJ_OP_ROTATION] = {"rotation", KJ_UNITARY,                  1, 1, PAULIS | CONTROLS,           1, ANY,    KJ_TAIL_NONE, NULL},
    [KJ_OP_FLIP]     = {"flip",     KJ_UNITARY,                  0, 0, ONLY_X | CONTROLS,           1, 1,      KJ_TAIL_NONE, NULL},
    [KJ_OP_MATRIX]   = {"matrix",   KJ_UNITARY,                  0, 1, TARGETS | CONTROLS,          1, MATRIX, KJ_TAIL_MATRIX, NULL},
    [KJ_OP_BLOCK]    = {"block",    KJ_UNITARY,                  0, 1, TARGETS,                     1, 2,      KJ_TAIL_BODY, "real"},
    [KJ_OP_PREPARE]  = {"prepare",  KJ_UNITARY | KJ_SINCE_2,     0, 1, TARGETS,                     1, TABLE,  KJ_TAIL_TABLE, "inverse"},
    [KJ_OP_DIAGONAL] = {"diagonal", KJ_UNITARY | KJ_SINCE_2,     0, 1, SELECTS | CONTROLS,          1, TABLE,  KJ_TAIL_TABLE, "inverse"},
    [KJ_OP_PERMUTATION] = {"permutation", KJ_UNITARY | KJ_SINCE_2, 0, 1, TARGETS | CONTROLS,        1, TABLE,  KJ_TAIL_TABLE, "inverse"},
    [KJ_OP_MULTIPLEX] = {"multiplex", KJ_UNITARY | KJ_SINCE_2,   0, 1, TARGETS | SELECTS | CONTROLS, 1, TABLE, KJ_TAIL_TABLE, "inverse"},
    [KJ_OP_MATRIX_INPUT] = {"matrix_input", KJ_UNITARY | KJ_SINCE_2, 1, 1, TARGETS | CONTROLS,      1, MATRIX, KJ_TAIL_NONE, "inverse"},
    [KJ_OP_PREPARE_INPUT] = {"prepare_input", KJ_UNITARY | KJ_SINCE_2, 1, 1, TARGETS,               1, 24,     KJ_TAIL_NONE, NULL},
    [KJ_OP_EXPECT]   = {"expect",   KJ_INTERNAL,                 0, 1, PAULIS | CONTROLS,           0, ANY,    KJ_TAIL_BIT, "negative"},
    [KJ_OP_ADD]      = {"add",      KJ_INTERNAL,                 1, 1, TARGETS | PAULIS | CONTROLS, 1, ANY,    KJ_TAIL_NONE, "imaginary"},
    [KJ_OP_DROP]     = {"drop",     KJ_INTERNAL,                 0, 0, TARGETS,                     1, 1,      KJ_TAIL_NONE, NULL},
    [KJ_OP_MAP]      = {"map",      KJ_INTERNAL,                 0, 1, TARGETS | SELECTS | CONTROLS, 0, KJ_MAX_MAP_TARGETS + KJ_MAX_MAP_SELECTS, KJ_TAIL_NONE, "real"},
    [KJ_OP_DEPOLARIZE] = {"depolarize", CHANNEL,                 1, 1, TARGETS | CONTROLS,          1, 2,      KJ_TAIL_NONE, NULL},
    [KJ_OP_FAULT]    = {"fault",    CHANNEL,                     1, 1, PAULIS | CONTROLS,           1, ANY,    KJ_TAIL_NONE, NULL},
    [KJ_OP_PAULI_CHANNEL] = {"pauli_channel", CHANNEL,           0, 0, TARGETS | CONTROLS,          1, KJ_MAX_STRING_LETTERS, KJ_TAIL_STRINGS, NULL},
    [KJ_OP_RELAX]    = {"relax",    CHANNEL,                     3, 3, TARGETS | CONTROLS,          1, 1,      KJ_TAIL_NONE, NULL},
    [KJ_OP_AMPLITUDE_DAMP] = {"amplitude_damp", CHANNEL,         1, 1, TARGETS,                     1, 1,      KJ_TAIL_NONE, NULL},
    [KJ_OP_PHASE_DAMP] = {"phase_damp", CHANNEL,                 1, 1, TARGETS,                     1, 1,      KJ_TAIL_NONE, NULL},
    [KJ_OP_THERMAL_RELAX] = {"thermal_relax", CHANNEL,           3, 3, TARGETS,                     1, 1,      KJ_TAIL_NONE, NULL},
    [KJ_OP_KRAUS]    = {"kraus",    CHANNEL,                     0, 1, TARGETS | CONTROLS,          1, KJ_MAX_KRAUS_QUBITS, KJ_TAIL_MATRIX, NULL},
    [KJ_OP_MISREAD]  = {"misread",  CHANNEL,                     2, 2, TARGETS,                     1, 1,      KJ_TAIL_NONE, NULL},
    [KJ_OP_MEASURE]  = {"measure",  KJ_COLLAPSES,                0, 1, TARGETS,                     1, 1,      KJ_TAIL_BIT, NULL},
    [KJ_OP_RESET]    = {"reset",    KJ_COLLAPSES,                0, 0, TARGETS,                     1, 1,      KJ_TAIL_NONE, NULL},
    [KJ_OP_POSTSELECT] = {"postselect", KJ_COLLAPSES,            0, 0, TARGETS,                     1, 1,      KJ_TAIL_NONE, "one"},
    [KJ_OP_OBSERVE]  = {"observe",  KJ_COLLAPSES | KJ_CLASSICAL, 0, 1, TARGETS,                     1, 1,      KJ_TAIL_VARIABLE, NULL},
    [KJ_OP_COMPUTE]  = {"compute",  KJ_CLASSICAL,                0, 3, 0,                           0, 0,      KJ_TAIL_NONE, NULL},
    [KJ_OP_CONTROL]  = {"control",  KJ_CLASSICAL,                0, 1, 0,                           0, 0,      KJ_TAIL_NONE, NULL},
};
/* clang-format on */

const char *kj_op_name(const kj_op *op)
{
    return op->kind == KJ_OP_GATE ? kj_gates[op->variant].name : kj_op_kinds[op->kind].name;
}

uint32_t kj_gate_angles(uint32_t row)
{
    return kj_gates[row].angles;
}
