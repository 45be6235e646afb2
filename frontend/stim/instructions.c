#include <string.h>
#include <strings.h>

#include "frontend/stim/reader.h"

/* clang-format off */
#define ONE(names, body) {names, STIM_GATES, 1, 0, body, NULL}
#define TWO(names, body, feedback) {names, STIM_GATES, 2, 0, body, feedback}
#define OTHER(names, kind, width, arguments, body) {names, STIM_##kind, width, arguments, body, NULL}

/* A gate's body has its tableau, but not always the global phase that Stim prints. */
static const stim_type types[] = {
    TWO("CX CNOT ZCX", "cx01", "X-"),
    TWO("CZ ZCZ", "cz01", "ZZ"),
    ONE("H H_XZ", "h0"),
    OTHER("DETECTOR", DETECTOR, 0, STIM_ANY_ARGUMENTS, NULL),
    OTHER("TICK", REMARK, 0, 0, NULL),
    OTHER("DEPOLARIZE1", DEPOLARIZE, 1, 1, NULL),
    OTHER("DEPOLARIZE2", DEPOLARIZE, 2, 1, NULL),
    OTHER("X_ERROR", CHANNEL, 1, 1, "X"),
    OTHER("Y_ERROR", CHANNEL, 1, 1, "Y"),
    OTHER("Z_ERROR", CHANNEL, 1, 1, "Z"),
    OTHER("PAULI_CHANNEL_1", CHANNEL, 1, 3, "XYZ"),
    OTHER("PAULI_CHANNEL_2", CHANNEL, 2, 15, "IXIYIZXIXXXYXZYIYXYYYZZIZXZYZZ"),
    OTHER("HERALDED_ERASE", HERALDED, 1, 1, "IXXXYXZX"),
    OTHER("HERALDED_PAULI_CHANNEL_1", HERALDED, 1, 4, "IXXXYXZX"),
    OTHER("E CORRELATED_ERROR", CORRELATED, 0, 1, ""),
    OTHER("ELSE_CORRELATED_ERROR", CORRELATED, 0, 1, "E"),
    OTHER("I_ERROR", REMARK, 1, STIM_ANY_ARGUMENTS, NULL),
    OTHER("II_ERROR", REMARK, 2, STIM_ANY_ARGUMENTS, NULL),

    OTHER("M MZ", MEASURE, 1, 1, "Z"),
    OTHER("MX", MEASURE, 1, 1, "X"),
    OTHER("MY", MEASURE, 1, 1, "Y"),
    OTHER("MR MRZ", MEASURE, 1, 1, "ZR"),
    OTHER("MRX", MEASURE, 1, 1, "XR"),
    OTHER("MRY", MEASURE, 1, 1, "YR"),
    OTHER("MXX", MEASURE, 2, 1, "X"),
    OTHER("MYY", MEASURE, 2, 1, "Y"),
    OTHER("MZZ", MEASURE, 2, 1, "Z"),
    OTHER("MPP", PRODUCTS, 0, 1, "M"),
    OTHER("MPAD", PAD, 1, 1, NULL),
    OTHER("R RZ", RESET, 1, 0, "Z"),
    OTHER("RX", RESET, 1, 0, "X"),
    OTHER("RY", RESET, 1, 0, "Y"),

    OTHER("OBSERVABLE_INCLUDE", OBSERVABLE, 0, 1, NULL),
    OTHER("REPEAT", REPEAT, 0, 0, NULL),
    OTHER("QUBIT_COORDS", REMARK, 1, STIM_ANY_ARGUMENTS, NULL),
    OTHER("SHIFT_COORDS", REMARK, 0, STIM_ANY_ARGUMENTS, NULL),
    OTHER("I", REMARK, 1, 0, NULL),
    OTHER("II", REMARK, 2, 0, NULL),

    ONE("X", "x0"),
    ONE("Y", "y0"),
    ONE("Z", "z0"),
    ONE("S SQRT_Z", "s0"),
    ONE("S_DAG SQRT_Z_DAG", "sdg0"),
    ONE("SQRT_X", "sx0"),
    ONE("SQRT_X_DAG", "sxdg0"),
    ONE("SQRT_Y", "ry+0"),
    ONE("SQRT_Y_DAG", "ry-0"),
    ONE("H_XY", "s0 y0"),
    ONE("H_YZ", "sx0 z0"),
    ONE("H_NXY", "s0 x0"),
    ONE("H_NXZ", "h0 y0"),
    ONE("H_NYZ", "sx0 y0"),
    ONE("C_XYZ", "h0 sxdg0"),
    ONE("C_NXYZ", "sx0 sdg0"),
    ONE("C_XNYZ", "h0 sx0"),
    ONE("C_XYNZ", "sxdg0 s0"),
    ONE("C_ZYX", "h0 s0"),
    ONE("C_NZYX", "sdg0 sx0"),
    ONE("C_ZNYX", "h0 sdg0"),
    ONE("C_ZYNX", "s0 sxdg0"),

    TWO("CY ZCY", "cy01", "Y-"),
    TWO("XCX", "h0 cx01 h0", NULL),
    TWO("XCY", "h0 cy01 h0", NULL),
    TWO("XCZ", "cx10", "-X"),
    TWO("YCX", "h1 cy10 h1", NULL),
    TWO("YCY", "sx0 cy01 sxdg0", NULL),
    TWO("YCZ", "cy10", "-Y"),
    TWO("SWAP", "swap01", NULL),
    TWO("ISWAP", "iswap01", NULL),
    TWO("ISWAP_DAG", "iswap01 z0 z1", NULL),
    TWO("CXSWAP", "cx10 cx01", NULL),
    TWO("SWAPCX", "cx01 cx10", NULL),
    TWO("CZSWAP SWAPCZ", "cz01 swap01", NULL),
    TWO("SQRT_XX", "rxx+01", NULL),
    TWO("SQRT_XX_DAG", "rxx-01", NULL),
    TWO("SQRT_YY", "ryy+01", NULL),
    TWO("SQRT_YY_DAG", "ryy-01", NULL),
    TWO("SQRT_ZZ", "rzz+01", NULL),
    TWO("SQRT_ZZ_DAG", "rzz-01", NULL),
    OTHER("SPP", PRODUCTS, 0, 0, "+"),
    OTHER("SPP_DAG", PRODUCTS, 0, 0, "-"),

    /* Clifft's. Their arguments are in half-turns. */
    ONE("T", "t0"),
    ONE("T_DAG", "tdg0"),
    OTHER("R_X", GATES, 1, 1, "rx@0"),
    OTHER("R_Y", GATES, 1, 1, "ry@0"),
    OTHER("R_Z", GATES, 1, 1, "rz@0"),
    OTHER("U3", GATES, 1, 3, "u@0"),
    OTHER("R_XX", GATES, 2, 1, "rxx@01"),
    OTHER("R_YY", GATES, 2, 1, "ryy@01"),
    OTHER("R_ZZ", GATES, 2, 1, "rzz@01"),
};
/* clang-format on */

const stim_type *stim_find_type(const char *name, size_t length)
{
    for (const stim_type *type = types; length && type < types + KJ_LENGTH(types); type++) {
        for (const char *alias = type->names; *alias; alias += *alias == ' ') {
            size_t own = strcspn(alias, " ");
            if (own == length && strncasecmp(alias, name, length) == 0)
                return type;
            alias += own;
        }
    }
    return NULL;
}
