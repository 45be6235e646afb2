/* The interface between ketjit and a backend plugin.
 *
 * The backend NAME is a shared library called ketjit-backend-NAME.so that exports kj_backend_entry. It need
 * not link to ketjit: all that it can call is in kj_services. Both structs grow only at their ends.
 *
 * ketjit compiles a fragment (a list of operations, without their numbers) once, and then runs it as many
 * jobs, perhaps from several threads at once. A job is one set of numbers and one state in host memory. */
#ifndef KETJIT_BACKEND_H
#define KETJIT_BACKEND_H

#include <ketjit.h>

#ifdef __cplusplus
extern "C" {
#endif

enum { KJ_BACKEND_ABI = 1 };

typedef struct kj_fragment kj_fragment;
typedef struct kj_job kj_job;

/* An operation acts only on the amplitudes that pass all of its controls. P is the product of its X, Y and Z
 * operands. */
enum {
    /* A matrix on the TARGET operands, the first its least significant bit; with no target it is a phase.
     * Values: the entries, row-major, each as re and im. */
    KJ_OPERATION_MATRIX = 1,
    /* exp(-i a P / 2). Value: a. */
    KJ_OPERATION_ROTATION = 2,
    /* Adds <state|P|state> to an output. */
    KJ_OPERATION_EXPECT = 4,
    /* Adds w P times the half of the state in which its one TARGET is 0 to the other half. Values: w, as re
     * and im. */
    KJ_OPERATION_ADD = 8
};

enum {
    KJ_OPERAND_TARGET = 0,
    KJ_OPERAND_X = 1,
    KJ_OPERAND_Y = 2,
    KJ_OPERAND_Z = 3,
    KJ_OPERAND_IF_ZERO = 4,
    KJ_OPERAND_IF_ONE = 5
};

typedef struct kj_services {
    uint32_t abi_version;
    uint32_t size; /* of this struct; a later field is there only if it fits */

    /* A fragment lasts until what was compiled from it is released. */
    uint32_t (*qubits)(const kj_fragment *fragment);
    /* 16 (two doubles) or 8 (two floats). */
    uint32_t (*amplitude_bytes)(const kj_fragment *fragment);
    uint64_t (*operations)(const kj_fragment *fragment);
    uint32_t (*kind)(const kj_fragment *fragment, uint64_t operation);
    uint32_t (*operands)(const kj_fragment *fragment, uint64_t operation);
    /* Returns the qubit, and stores a KJ_OPERAND_ value in `role`. */
    uint32_t (*operand)(const kj_fragment *fragment, uint64_t operation, uint32_t position, uint32_t *role);

    /* A job lasts for one call of `run`, and belongs to its thread. */
    const kj_fragment *(*fragment)(const kj_job *job);
    /* 2^qubits amplitudes, already at their initial values, to be changed in place. */
    void *(*state)(kj_job *job);
    /* The result lasts until the next call with this job. */
    const double *(*values)(kj_job *job, uint64_t operation);
    /* For an EXPECT operation. */
    void (*add_output)(kj_job *job, uint64_t operation, double value);
    /* Call this often during long work. If the result is not KJ_OK, return it. */
    kj_status (*poll)(kj_job *job, double fraction_done, kj_error **error);

    /* Makes an error, and returns `status`. */
    kj_status (*fail)(kj_error **error, kj_status status, const char *message);
} kj_services;

enum {
    /* No pass runs: each gate arrives as one operation, with the gate's own matrix. */
    KJ_BACKEND_AS_WRITTEN = 1
};

typedef struct kj_backend {
    uint32_t abi_version; /* KJ_BACKEND_ABI; checked before any other field is read */
    uint32_t size;        /* sizeof(kj_backend) */
    const char *description;
    uint32_t flags;
    /* The KJ_OPERATION_ values that it runs, or-ed together. MATRIX, with any controls, is required. ketjit
     * lowers rotations to matrices, and applies the other two itself, between fragments. */
    uint32_t kinds;
    /* Optional; without it, `compiled` is NULL. */
    kj_status (*compile)(const kj_fragment *fragment, void **compiled, kj_error **error);
    kj_status (*run)(void *compiled, kj_job *job, kj_error **error);
    /* Optional. */
    void (*release)(void *compiled);
    const void *reserved; /* NULL */
    /* The most targets of a matrix, or 0 for any number (up to 10). ketjit applies the wider ones itself. */
    uint32_t widest_matrix;
} kj_backend;

/* Points `backend` at a struct that lasts for ever, as `services` does, or says why this machine cannot run
 * the backend. Calls never overlap, and none follows a success. */
KJ_API kj_status kj_backend_entry(const kj_services *services, const kj_backend **backend, kj_error **error);

#ifdef __cplusplus
}
#endif

#endif
