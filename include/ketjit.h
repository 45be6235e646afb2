/* ketjit: a JIT compiler for quantum circuits. This header is the whole C API (C99 or C++).
 *
 * Build or parse a kj_circuit, compile it to a kj_program, then read results out of the program.
 *
 * Errors     A call that can fail returns a kj_status and takes `kj_error **error` last. On failure it stores
 *            a new error there, which the caller frees, and sets any handle it would have returned to NULL.
 *            Pass NULL to ignore the details. A failed call leaves its other arguments usable.
 * Ownership  Every `kj_X **` result is the caller's, to free with kj_X_free. Handles do not borrow from each
 *            other, so free them in any order. Freeing NULL does nothing. A returned string lives as long as
 *            the handle it came from. Arguments are copied unless a function says that it borrows them.
 * Threads    Any number of threads may use a handle at once through `const` pointers; that includes running
 *            one program. A function that takes a plain pointer needs the handle to itself. Callbacks run on
 *            the calling thread.
 * Buffers    Buffers are the caller's and row-major. A `length` counts elements of the pointer's type.
 * Order      Qubit 0 is the least significant bit of an amplitude's index. Strings are UTF-8.
 */
#ifndef KETJIT_H
#define KETJIT_H

#include <stdint.h>

#if defined(__GNUC__) && !defined(KJ_API)
#define KJ_API __attribute__((visibility("default")))
#elif !defined(KJ_API)
#define KJ_API
#endif

#ifdef __cplusplus
extern "C" {
#endif

/* Errors */

typedef int32_t kj_status;
enum {
    KJ_OK = 0,
    KJ_FAILED = 1,     /* the system or a backend failed */
    KJ_INVALID = 2,    /* bad input or bad usage */
    KJ_TOO_LARGE = 3,  /* past a stated limit, or past the machine's memory */
    KJ_CANCELLED = 4,  /* stopped by kj_call_cancel or a progress callback */
    KJ_UNSUPPORTED = 5 /* valid, but the backend or this machine cannot do it */
};

typedef struct kj_error kj_error;
KJ_API kj_status kj_error_status(const kj_error *error);
/* For a fault in text: "FILE:LINE:COLUMN: cause", then the line and a caret. No final newline. */
KJ_API const char *kj_error_message(const kj_error *error);
/* Counted from 1, or 0 if the fault has no place in a text. */
KJ_API uint32_t kj_error_line(const kj_error *error);
KJ_API uint32_t kj_error_column(const kj_error *error);
KJ_API void kj_error_free(kj_error *error);

/* Text that the library produced. The data is followed by a NUL that the length does not count. */

typedef struct kj_text kj_text;
KJ_API const char *kj_text_data(const kj_text *text);
KJ_API uint64_t kj_text_length(const kj_text *text);
KJ_API void kj_text_free(kj_text *text);
/* Decodes a file's bytes as the parsers do, to valid UTF-8 with plain spaces and line feeds. They are UTF-8,
 * unless a byte-order mark names UTF-16 or UTF-32. Each byte that is not UTF-8 becomes U+FFFD, which the
 * parsers allow only in comments. Binary data, and so UTF-16 without a mark, is refused. `name` names the
 * text in errors, and may be NULL. */
KJ_API kj_status kj_text_decode(const char *bytes, uint64_t length, const char *name, kj_text **text,
                                kj_error **error);

/* Circuits */

typedef struct kj_circuit kj_circuit;
KJ_API kj_status kj_circuit_create(uint32_t qubits, kj_circuit **circuit, kj_error **error);
/* Reads OpenQASM, saved IR, Stim or QIR, which may be bitcode. `path` names the text in errors and anchors
 * its includes. If it is NULL, the text is called "<string>" and includes are relative to the working
 * directory. */
KJ_API kj_status kj_circuit_parse(const char *text, uint64_t length, const char *path, kj_circuit **circuit,
                                  kj_error **error);
/* The same for one `format`: "qasm", "ir", "stim" or "qir"; or "any". */
KJ_API kj_status kj_circuit_parse_as(const char *format, const char *text, uint64_t length, const char *path,
                                     kj_circuit **circuit, kj_error **error);
KJ_API kj_status kj_circuit_load(const char *path, kj_circuit **circuit, kj_error **error);
/* What was legal in the text but probably not meant: messages like an error's, each with a final newline. */
KJ_API const char *kj_circuit_warnings(const kj_circuit *circuit);
/* The paths of the files that the text included. Each ends in a NUL, and an empty one ends the list. */
KJ_API const char *kj_circuit_includes(const kj_circuit *circuit);
KJ_API void kj_circuit_free(kj_circuit *circuit);

KJ_API uint32_t kj_circuit_qubits(const kj_circuit *circuit);
KJ_API uint32_t kj_circuit_bits(const kj_circuit *circuit);
KJ_API uint64_t kj_circuit_operations(const kj_circuit *circuit);
/* The layers that the operations fill, if each goes as early as its qubits allow. A loop's body counts once.
 */
KJ_API kj_status kj_circuit_depth(const kj_circuit *circuit, uint64_t *depth, kj_error **error);
/* A gate's name, or else its kind, such as "measure", "depolarize" or "compute". NULL past the last. */
KJ_API const char *kj_circuit_operation_name(const kj_circuit *circuit, uint64_t operation);
/* The number of the parameter with this name, or -1. */
KJ_API int64_t kj_circuit_find_parameter(const kj_circuit *circuit, const char *name);
/* Adds qubits and classical bits until there are at least this many. */
KJ_API kj_status kj_circuit_grow(kj_circuit *circuit, uint32_t qubits, uint32_t bits, kj_error **error);
/* Keeps only the first `operations`, and opens again any structure that the others closed. What has been
 * declared stays. */
KJ_API kj_status kj_circuit_truncate(kj_circuit *circuit, uint64_t operations, kj_error **error);
/* A text diagram, folded to `columns` characters (0 for no folding). */
KJ_API kj_status kj_circuit_draw(const kj_circuit *circuit, uint32_t columns, kj_text **text,
                                 kj_error **error);
/* The circuit as saved IR, which kj_circuit_parse reads in this and every later release. */
KJ_API kj_status kj_circuit_print(const kj_circuit *circuit, kj_text **text, kj_error **error);

/* Declares a parameter: a scalar if `rank` is 0, else an array. Parameters are numbered from 0 in the order
 * of declaration. */
KJ_API kj_status kj_circuit_add_parameter(kj_circuit *circuit, const char *name, const uint64_t *shape,
                                          uint32_t rank, kj_error **error);
KJ_API uint32_t kj_circuit_parameters(const kj_circuit *circuit);
/* NULL if there is no such parameter. Both results last until the circuit is changed or freed. */
KJ_API const char *kj_circuit_parameter_name(const kj_circuit *circuit, uint32_t parameter);
KJ_API const uint64_t *kj_circuit_parameter_shape(const kj_circuit *circuit, uint32_t parameter,
                                                  uint32_t *rank);

/* Declares a parameter of 2^qubits elements that is the initial state, so that it can be differentiated. Its
 * elements are the real parts of the amplitudes; see kj_call_bind_imaginary. */
KJ_API kj_status kj_circuit_add_state_input(kj_circuit *circuit, const char *name, kj_error **error);
/* That parameter's number, or -1. */
KJ_API int64_t kj_circuit_state_input(const kj_circuit *circuit);
/* Nonzero if the parameter holds the entries of a matrix input or a prepare input. */
KJ_API int32_t kj_circuit_parameter_is_complex(const kj_circuit *circuit, uint32_t parameter);

/* The functions of the host's that a circuit calls, as OpenQASM declares them with `extern`. They are
 * numbered from 0 in the order of declaration, and the strings are NULL if there is no such extern. See
 * kj_call_bind_extern for signatures. */
KJ_API kj_status kj_circuit_add_extern(kj_circuit *circuit, const char *name, const char *signature,
                                       kj_error **error);
KJ_API uint32_t kj_circuit_externs(const kj_circuit *circuit);
KJ_API const char *kj_circuit_extern_name(const kj_circuit *circuit, uint32_t index);
KJ_API const char *kj_circuit_extern_signature(const kj_circuit *circuit, uint32_t index);

/* An expression in a circuit's parameters. It has a meaning only in the circuit that made it. */
typedef uint32_t kj_angle;
KJ_API kj_status kj_angle_number(kj_circuit *circuit, double value, kj_angle *angle, kj_error **error);
/* Exactly that multiple of pi/8, which on a rotation or a phase is structure that passes may use. */
KJ_API kj_status kj_angle_pi_eighths(kj_circuit *circuit, int32_t eighths, kj_angle *angle, kj_error **error);
/* The double that a variable holds when the operation runs. */
KJ_API kj_status kj_angle_variable(kj_circuit *circuit, uint32_t variable, kj_angle *angle, kj_error **error);
/* `element` is the row-major index within the parameter; 0 for a scalar. */
KJ_API kj_status kj_angle_parameter(kj_circuit *circuit, uint32_t parameter, uint64_t element,
                                    kj_angle *angle, kj_error **error);
/* Two operands: add, subtract, multiply, divide, power.
 * One: negate, halve, sin, cos, tan, asin, acos, atan, exp, log, sqrt. */
KJ_API kj_status kj_angle_apply(kj_circuit *circuit, const char *function, const kj_angle *operands,
                                uint32_t operand_count, kj_angle *angle, kj_error **error);

/* The built-in gates, numbered from 0. Returns NULL past the last. Either count may be NULL. Each has
 * Qiskit's matrix and order of qubits, so controls come first. With their numbers of angles in brackets, they
 * are:
 *
 *   on no qubit   gphase(1)
 *   on 1          id x y z h s sdg t tdg sx sxdg rx(1) ry(1) rz(1) p(1) r(2) u(3) u0(1) u1(1) u2(2) u3(3)
 *   on 2          cx cy cz ch cs csdg csx swap iswap ecr crx(1) cry(1) crz(1) cp(1) cu(4) cu1(1) cu3(3)
 *                 rxx(1) ryy(1) rzz(1) rzx(1)
 *   on 3          ccx ccz cswap rccx
 *   on 4          c3x c3sqrtx rc3x
 *   on 5          c4x
 */
KJ_API const char *kj_gate_name(uint32_t index, uint32_t *qubits, uint32_t *angles);

/* Appends a built-in gate, with numbers or with expressions as its angles. */
KJ_API kj_status kj_circuit_gate(kj_circuit *circuit, const char *name, const uint32_t *qubits,
                                 uint32_t qubit_count, const double *angles, uint32_t angle_count,
                                 kj_error **error);
KJ_API kj_status kj_circuit_symbolic_gate(kj_circuit *circuit, const char *name, const uint32_t *qubits,
                                          uint32_t qubit_count, const kj_angle *angles, uint32_t angle_count,
                                          kj_error **error);
/* Appends a built-in gate, "rotation", "phase" or "flip", as a line of saved IR does. `roles` has a letter
 * for each qubit: q for a target, X, Y or Z for a Pauli, and 0 or 1 for a control on that value. It may end
 * early or be NULL, and the other qubits are then targets. So "rotation" with "XZ0" is rotation(a) X1 Z2 q0=0
 * on the qubits {1, 2, 0}. */
KJ_API kj_status kj_circuit_operation(kj_circuit *circuit, const char *name, const char *roles,
                                      const uint32_t *qubits, uint32_t qubit_count, const kj_angle *angles,
                                      uint32_t angle_count, kj_error **error);
/* Appends exp(-i angle P / 2). `paulis` has one of I, X, Y and Z for each qubit, and needs no NUL. */
KJ_API kj_status kj_circuit_pauli_rotation(kj_circuit *circuit, const char *paulis, const uint32_t *qubits,
                                           uint32_t qubit_count, kj_angle angle, kj_error **error);
/* The same, with P written as an observable of one term, such as "X0 Y2". */
KJ_API kj_status kj_circuit_pauli_rotation_text(kj_circuit *circuit, const char *paulis, kj_angle angle,
                                                kj_error **error);
/* Appends a unitary matrix (re, im, re, im, ...) on 1 to 10 qubits, the first its least significant bit. */
KJ_API kj_status kj_circuit_unitary(kj_circuit *circuit, const double *matrix, uint64_t length,
                                    const uint32_t *qubits, uint32_t qubit_count, kj_error **error);
/* These four append an operation that is given by a table, on up to 26 qubits. The first qubit is the least
 * significant bit of an index. The table is copied. It is data, so a circuit with another is not compiled
 * again. `length` counts its numbers: two for each complex entry. */
/* Resets the qubits, and then puts them in this state (re, im, ...), which has norm 1. */
KJ_API kj_status kj_circuit_prepare(kj_circuit *circuit, const double *amplitudes, uint64_t length,
                                    const uint32_t *qubits, uint32_t qubit_count, kj_error **error);
/* Multiplies each amplitude by entry i (re, im, ...), where the qubits read i. Each entry has modulus 1. */
KJ_API kj_status kj_circuit_diagonal(kj_circuit *circuit, const double *entries, uint64_t length,
                                     const uint32_t *qubits, uint32_t qubit_count, kj_error **error);
/* Takes the qubits' basis state i to table[i]. */
KJ_API kj_status kj_circuit_permutation(kj_circuit *circuit, const uint32_t *table, uint64_t length,
                                        const uint32_t *qubits, uint32_t qubit_count, kj_error **error);
/* Applies matrix i to 1 to 10 qubits, where the selectors read i. Each is laid out as in kj_circuit_unitary.
 */
KJ_API kj_status kj_circuit_multiplex(kj_circuit *circuit, const double *matrices, uint64_t length,
                                      const uint32_t *qubits, uint32_t qubit_count, const uint32_t *selectors,
                                      uint32_t selector_count, kj_error **error);
/* These two declare a parameter, and append an op that takes its numbers from it: a unitary matrix of the
 * shape (n, n, 2), or the amplitudes that kj_circuit_prepare would be given, of the shape (n, 2). Here n is
 * 2^qubit_count, and the last axis is re and im. Each row of a call may have its own. A derivative treats
 * every element as free, so it is right for any way of keeping the matrix unitary or the state normalised. */
KJ_API kj_status kj_circuit_matrix_input(kj_circuit *circuit, const char *name, const uint32_t *qubits,
                                         uint32_t qubit_count, kj_error **error);
KJ_API kj_status kj_circuit_prepare_input(kj_circuit *circuit, const char *name, const uint32_t *qubits,
                                          uint32_t qubit_count, kj_error **error);
/* Appends exp(angle (A - A^H) / 2), where A moves a particle from each of the first half of `qubits` (2 or 4)
 * to the second half: a+(q1) a(q0), or a+(q2) a+(q3) a(q1) a(q0). If `fermionic` is not 0, the operators have
 * the signs of the Jordan-Wigner mapping; otherwise they are plain ladder operators. */
KJ_API kj_status kj_circuit_excitation(kj_circuit *circuit, const uint32_t *qubits, uint32_t qubit_count,
                                       int32_t fermionic, kj_angle angle, kj_error **error);
/* Appends `other`, with its qubit i on qubits[i], or on i if `qubits` is NULL. Parameters and externs of
 * the same name are the same, and the rest are declared. Bits keep their numbers, and variables stay apart.
 * The whole counts as the last gate. It sees the bits and qubits as `circuit` leaves them. Refuses one that
 * may end early, and OpenQASM that ends with a bit assigned 0, if `circuit` has written that or a lower one.
 */
KJ_API kj_status kj_circuit_compose(kj_circuit *circuit, const kj_circuit *other, const uint32_t *qubits,
                                    uint32_t qubit_count, kj_error **error);
/* A circuit with the same parameters that undoes this one, which must be all gates. */
KJ_API kj_status kj_circuit_inverse(const kj_circuit *circuit, kj_circuit **inverse, kj_error **error);
/* Makes the last gate act only where each of `qubits` equals its entry in `values` (NULL for all ones). */
KJ_API kj_status kj_circuit_control_last(kj_circuit *circuit, const uint32_t *qubits, const uint8_t *values,
                                         uint32_t qubit_count, kj_error **error);
/* Hints that the last `operations` are best applied as one matrix on `qubits`, one or two. If `real` is not
 * 0, it promises that the matrix is real. */
KJ_API kj_status kj_circuit_block_last(kj_circuit *circuit, uint32_t operations, const uint32_t *qubits,
                                       uint32_t qubit_count, int32_t real, kj_error **error);
/* The circuit gains classical bits up to `bit`. */
KJ_API kj_status kj_circuit_measure(kj_circuit *circuit, uint32_t qubit, uint32_t bit, kj_error **error);
KJ_API kj_status kj_circuit_reset(kj_circuit *circuit, uint32_t qubit, kj_error **error);
/* Measures a qubit, and keeps only the runs in which it is `value`, 0 or 1. Every result is conditional on
 * that. If it never happens, a readout is KJ_INVALID. */
KJ_API kj_status kj_circuit_postselect(kj_circuit *circuit, uint32_t qubit, uint32_t value, kj_error **error);

/* Noise. A rate is an angle: a number, or an expression in the parameters. One that is out of range is
 * KJ_INVALID, here if it is a number and otherwise in a readout. A circuit with other rates is not compiled
 * again. */

/* Appends the channel `name`:
 *
 *   depolarize      p              on one or two qubits: with probability p, one of the other Pauli strings
 *   amplitude_damp  gamma          1 becomes 0 with probability gamma
 *   phase_damp      gamma          coherence is multiplied by sqrt(1 - gamma)
 *   thermal_relax   t1, t2, time   relaxation to 0; t2 is at most 2 t1
 *   relax           down, up, c    1 becomes 0 with probability down, and 0 becomes 1 with up. Coherence is
 *                                  multiplied by c, whose square is at most (1 - down) (1 - up)
 *   misread         p01, p10       the chances that a measurement records 1 for 0, and 0 for 1. That of this
 *                                  qubit must be appended next
 */
KJ_API kj_status kj_circuit_channel(kj_circuit *circuit, const char *name, const uint32_t *qubits,
                                    uint32_t qubit_count, const kj_angle *rates, uint32_t rate_count,
                                    kj_error **error);
/* Applies at most one of `rate_count` Pauli strings, each with its probability. `paulis` is those strings end
 * to end, each as in kj_circuit_pauli_rotation. If there are several, they are on at most 16 qubits. */
KJ_API kj_status kj_circuit_pauli_channel(kj_circuit *circuit, const char *paulis, const uint32_t *qubits,
                                          uint32_t qubit_count, const kj_angle *rates, uint32_t rate_count,
                                          kj_error **error);
/* Appends the channel with these Kraus matrices, on 1 to 5 qubits. Each is laid out as in kj_circuit_unitary.
 * If they amount to a Pauli channel and damping, those are appended instead. */
KJ_API kj_status kj_circuit_kraus(kj_circuit *circuit, const double *matrices, uint64_t length,
                                  const uint32_t *qubits, uint32_t qubit_count, kj_error **error);

/* Classical operations. "if", "loop" and "scope" each open a structure, which holds what is appended until
 * its "end". A circuit with an open structure cannot be compiled, printed, drawn or composed onto another. */

/* Opens an "if" on each of `bits` equalling its entry in `values` (NULL for all ones). The circuit gains
 * classical bits up to the highest, and up to three variables, which all such conditions share. */
KJ_API kj_status kj_circuit_if_bits(kj_circuit *circuit, const uint32_t *bits, const uint8_t *values,
                                    uint32_t bit_count, kj_error **error);
/* Declares a variable: 64 bits, 0 at first. They are numbered from 0. */
KJ_API kj_status kj_circuit_add_variable(kj_circuit *circuit, uint32_t *variable, kj_error **error);
/* Measures into a variable. */
KJ_API kj_status kj_circuit_observe(kj_circuit *circuit, uint32_t qubit, uint32_t variable, kj_error **error);
/* Appends a classical operation of saved IR. The arguments are the numbers of its line, in order:
 *
 *   v2 = add v0 v1    "add", {2, 0, 1}        if v2 {     "if", {2}
 *   v0 = load c4 8    "load", {0, 4, 8}       } else {    "else"
 *   v1 = constant 5   "constant", {1, 5}      }           "end"
 */
KJ_API kj_status kj_circuit_classical(kj_circuit *circuit, const char *name, const uint64_t *arguments,
                                      uint32_t argument_count, kj_error **error);

/* Observables: real sums of Pauli strings */

typedef struct kj_observable kj_observable;
/* Starts as zero. */
KJ_API kj_status kj_observable_create(kj_observable **observable, kj_error **error);
/* `paulis` is as in kj_circuit_pauli_rotation. */
KJ_API kj_status kj_observable_add_term(kj_observable *observable, double coefficient, const char *paulis,
                                        const uint32_t *qubits, uint32_t qubit_count, kj_error **error);
/* Adds `scale` times a sum such as "0.5 X0 X1 - Z2 + 3". `name` names the text in errors, and may be NULL. */
KJ_API kj_status kj_observable_add_text(kj_observable *observable, double scale, const char *text,
                                        uint64_t length, const char *name, kj_error **error);
/* Adds `scale` times a Hermitian matrix on up to 8 qubits, laid out as in kj_circuit_unitary. */
KJ_API kj_status kj_observable_add_matrix(kj_observable *observable, double scale, const double *matrix,
                                          uint64_t length, const uint32_t *qubits, uint32_t qubit_count,
                                          kj_error **error);
/* Adds the projector onto the states in which each of `qubits` equals its entry in `values`, as one term. */
KJ_API kj_status kj_observable_add_projector(kj_observable *observable, double coefficient,
                                             const uint32_t *qubits, const uint8_t *values,
                                             uint32_t qubit_count, kj_error **error);
KJ_API void kj_observable_free(kj_observable *observable);

/* Options for kj_compile. Setting a name again replaces its value.
 *
 *   precision    double (the default) or single
 *   backend      cpu (the default), reference, or a plugin's name
 *   engine       the method of simulation: auto (the default), which takes the cheapest; or statevector,
 *                density, trajectories or clifford, none of which falls back to another
 *   threads      the most threads that a call may use; 0 (the default) for KETJIT_THREADS or every core
 *   specialize   auto (the default), now or never: when to compile kernels
 *   disable      passes to leave out, separated by commas
 *   dump-after   the pass after which kj_program_emit prints the IR; "input" for before the first, and
 *                "adjoint" or "parameter-shift" for that derivative's expansion. After a pass that splits or
 *                schedules, it prints the plan
 *   target, cpu  the LLVM triple and processor for which kj_program_emit writes code
 *   name         what the functions of an object, a shared library or their header begin with; "circuit"
 *   vector-bits  128, 256 or 512; 0 (the default) for the processor's widest
 *   tile-qubits  the qubits in a tile; 0 (the default) to fit the processor's cache
 *   communicator for the backend mpi: the number that MPI_Comm_c2f gives; MPI_COMM_WORLD by default
 *   ranks        a power of two: the ranks that a plan and the statistics of one run describe. It changes no
 *                run. 0 (the default) stands for those that run the program
 */

typedef struct kj_options kj_options;
KJ_API kj_status kj_options_create(kj_options **options, kj_error **error);
KJ_API kj_status kj_options_set(kj_options *options, const char *name, const char *value, kj_error **error);
KJ_API void kj_options_free(kj_options *options);

/* Programs */

typedef struct kj_program kj_program;
/* `options` may be NULL. A circuit too wide for memory compiles, so that it can be printed; its readouts are
 * refused. */
KJ_API kj_status kj_compile(const kj_circuit *circuit, const kj_observable *const *observables,
                            uint32_t observable_count, const kj_options *options, kj_program **program,
                            kj_error **error);
KJ_API void kj_program_free(kj_program *program);

KJ_API uint32_t kj_program_qubits(const kj_program *program);
/* The bits in one sample: the circuit's classical bits or, if it measures nothing, its qubits. */
KJ_API uint32_t kj_program_bits(const kj_program *program);
KJ_API uint32_t kj_program_observables(const kj_program *program);
/* The size of one amplitude of a state: 16 bytes (two doubles), or 8 (two floats) in single precision. */
KJ_API uint32_t kj_program_amplitude_bytes(const kj_program *program);
/* The structural hash in hex. It ignores generic angles, and may change between versions. */
KJ_API const char *kj_program_hash(const kj_program *program);
/* A copy of the circuit that was compiled. */
KJ_API kj_status kj_program_circuit(const kj_program *program, kj_circuit **circuit, kj_error **error);
/* `kind` is ir, qasm, plan, llvm, asm or ptx, of which only ir is a stable format; or object, shared or
 * header, to compile ahead of time. The first two of those are binary, and run the compiler that CC names. */
KJ_API kj_status kj_program_emit(const kj_program *program, const char *kind, kj_text **text,
                                 kj_error **error);
/* The plan, llvm, asm or ptx of one readout, where kj_program_emit gives those of the expectations or, with
 * no observable, the samples. A plan begins with the recipe: how the readout is made of runs of engines.
 * `readout` is state, amplitudes, probabilities, samples, expectations, estimates, variances, jacobian, vjp,
 * gradient (a vjp of one observable, or without its values), jvp, hvp, hessian, metric or density-matrix. The
 * call gives the columns, the qubits of probabilities (kj_call_set_marginal) and the method; it needs no
 * parameter bound. */
struct kj_call;
KJ_API kj_status kj_program_emit_readout(const kj_program *program, const struct kj_call *call,
                                         const char *readout, const char *kind, kj_text **text,
                                         kj_error **error);

/* Totals since kj_compile began:
 *   kernels_compiled, kernels_loaded (from disk), compile_seconds (all work but running), run_seconds, and,
 *   as parts of compile_seconds, optimize_seconds and plan_seconds.
 * Whether a readout has used an engine, as 0 or 1:
 *   used_statevector, used_density, used_trajectories, used_clifford.
 * For one run, or 0 where the backend cannot say:
 *   threads, state_bytes, passes (over the state), kernels (distinct), launches (on a GPU), arithmetic
 *   (scalar multiply-adds, multiplies and adds), traffic_bytes (read from and written to the state).
 * Predicted for one run on `ranks` ranks:
 *   rank_bytes (the memory for amplitudes on each), exchange_bytes (that they send each other, in all).
 * With the backend mpi only:
 *   bytes_exchanged, the count of those bytes since kj_compile began. */
KJ_API kj_status kj_program_statistic(const kj_program *program, const char *name, double *value,
                                      kj_error **error);

/* Calls: the inputs of a readout, and the means to stop it. A call may be used for any number of readouts.
 * Wherever one is taken, NULL stands for a new one. */

typedef struct kj_call kj_call;
KJ_API kj_status kj_call_create(kj_call **call, kj_error **error);
KJ_API void kj_call_free(kj_call *call);
/* The number of rows in the batch; 1 at first. Every result has one leading entry for each row. */
KJ_API void kj_call_set_rows(kj_call *call, uint64_t rows);
/* Borrows `values` until the parameter is bound again or the call is freed. Row r reads its elements from
 * values + r * stride, so a stride of 0 shares them between the rows. */
KJ_API kj_status kj_call_bind(kj_call *call, uint32_t parameter, const double *values, uint64_t length,
                              uint64_t stride, kj_error **error);
/* The same by name, which fails at once unless the program has such a parameter, and `length` covers one row
 * of it. */
KJ_API kj_status kj_call_bind_named(kj_call *call, const kj_program *program, const char *name,
                                    const double *values, uint64_t length, uint64_t stride, kj_error **error);
/* The same for the imaginary parts of the state input. They are zero at first, and after NULL. */
KJ_API void kj_call_bind_imaginary(kj_call *call, const double *values, uint64_t length, uint64_t stride);
/* Gives the extern `name` a function, cast to kj_function; NULL undoes this. `signature` states the
 * function's true type, and a readout is refused unless it equals the circuit's. It is a letter for the
 * result, then one for each argument: v void, ? bool, b int8_t, h int16_t, i int32_t, q int64_t, the capitals
 * B H I Q for their unsigned forms, f float and d double. A readout that samples calls the function once for
 * each shot that reaches it, and the shots take turns; an exact readout calls it once for each branch. The
 * function may call kj_call_cancel. */
typedef void (*kj_function)(void);
KJ_API kj_status kj_call_bind_extern(kj_call *call, const char *name, const char *signature,
                                     kj_function function, kj_error **error);
/* Starts from normalised states, at the program's precision, and not from all zeros. They are borrowed and
 * strided as in kj_call_bind, but counted in bytes. NULL undoes this. */
KJ_API void kj_call_set_initial_state(kj_call *call, const void *states, uint64_t bytes,
                                      uint64_t stride_bytes);
/* For the cuda backend: the CUstream or cudaStream_t on which readouts do their work, after what is already
 * on it. NULL, as at first, is the legacy default stream. The work is done when a readout returns. With that
 * backend, initial states and the result of kj_program_state may be in the device's memory. */
KJ_API void kj_call_set_stream(kj_call *call, void *stream);
/* Waits for another stream, on which an argument is in use. It does nothing on a backend that has none. */
KJ_API kj_status kj_program_wait_for_stream(const kj_program *program, void *stream, kj_error **error);
/* Gives back the device's memory that the program's backend keeps for the next call. */
KJ_API void kj_program_release_memory(const kj_program *program);
/* A seed repeats a whole readout: every readout with that seed draws the same random numbers for its shots
 * and its SPSA directions, at any thread count and on any backend, though not in another version. So the
 * steps of an optimiser each need a seed of their own, or they all look in the same directions: give step k
 * the seed `seed ^ (k << 32)`, as a closure does. Without a seed, each readout that samples draws fresh
 * entropy. */
KJ_API void kj_call_set_seed(kj_call *call, uint64_t seed);
/* Long readouts call `progress` about 20 times a second, with a fraction from 0 to 1. To cancel, it returns
 * nonzero. It must not call into the library. */
typedef int32_t (*kj_progress)(void *context, double fraction);
KJ_API void kj_call_set_progress(kj_call *call, kj_progress progress, void *context);
/* The same for parsing and for kj_compile, on the calling thread, until it is set again or to NULL. The
 * fraction is 0. */
KJ_API void kj_set_thread_progress(kj_progress progress, void *context);
/* Stops the readouts that use the call, now or later. Safe from any thread, and in a signal handler. */
KJ_API void kj_call_cancel(kj_call *call);

/* Readouts. Those that take no shots are exact, and ignore terminal measurements. After a failure, the
 * contents of the result are unspecified. After a mid-circuit measurement or reset, probabilities, density
 * matrices and expectations are averaged over the outcomes. Amplitudes are then refused, and so is the state,
 * unless the call has a seed: with one, it is the state of one shot. */

/* [row][2^qubits] amplitudes at the program's precision. `states` may be the call's initial states. */
KJ_API kj_status kj_program_state(const kj_program *program, const kj_call *call, void *states,
                                  uint64_t bytes, kj_error **error);
/* [row][index][re, im] */
KJ_API kj_status kj_program_amplitudes(const kj_program *program, const kj_call *call,
                                       const uint64_t *indices, uint64_t index_count, double *amplitudes,
                                       uint64_t length, kj_error **error);
/* [row][2^qubit_count]; the first qubit named is the least significant bit of the index. */
KJ_API kj_status kj_program_probabilities(const kj_program *program, const kj_call *call,
                                          const uint32_t *qubits, uint32_t qubit_count, double *probabilities,
                                          uint64_t length, kj_error **error);
/* [row][2^qubit_count][2^qubit_count][re, im]: the state reduced to those qubits, numbered likewise. */
KJ_API kj_status kj_program_density_matrix(const kj_program *program, const kj_call *call,
                                           const uint32_t *qubits, uint32_t qubit_count, double *matrices,
                                           uint64_t length, kj_error **error);
/* [row][2^qubits][2^qubits] at the program's precision: column j is what becomes of the basis state j. */
KJ_API kj_status kj_program_unitary(const kj_program *program, const kj_call *call, void *matrices,
                                    uint64_t bytes, kj_error **error);
/* [row][observable] */
KJ_API kj_status kj_program_expectation(const kj_program *program, const kj_call *call, double *values,
                                        uint64_t length, kj_error **error);
/* The same, as if each distinct Pauli string were measured `shots` times. Each has shots of its own, which in
 * a dynamic circuit take their own branches and make their own calls of externs. */
KJ_API kj_status kj_program_estimate(const kj_program *program, const kj_call *call, uint64_t shots,
                                     double *values, uint64_t length, kj_error **error);
/* [row][shot][bit], each 0 or 1. */
KJ_API kj_status kj_program_sample(const kj_program *program, const kj_call *call, uint64_t shots,
                                   uint8_t *samples, uint64_t length, kj_error **error);

/* The samples of kj_program_sample, tallied. Each row's keys ascend; a key has bit 0 rightmost. */
typedef struct kj_counts kj_counts;
KJ_API kj_status kj_program_counts(const kj_program *program, const kj_call *call, uint64_t shots,
                                   kj_counts **counts, kj_error **error);
/* Out of range, these return 0 or NULL. */
KJ_API uint64_t kj_counts_size(const kj_counts *counts, uint64_t row);
KJ_API const char *kj_counts_key(const kj_counts *counts, uint64_t row, uint64_t index);
KJ_API uint64_t kj_counts_value(const kj_counts *counts, uint64_t row, uint64_t index);
KJ_API void kj_counts_free(kj_counts *counts);

/* A circuit from Stim has detectors and logical observables. Each is a parity of its measurements, inverted
 * if the circuit without its noise makes that certainly 1. */
KJ_API uint32_t kj_circuit_detectors(const kj_circuit *circuit);
KJ_API uint32_t kj_circuit_logical_observables(const kj_circuit *circuit);
/* Both arrays are [row][shot][bit], each 0 or 1. If they are `packed`, a shot's bits are eight to a byte, the
 * first the lowest. */
KJ_API kj_status kj_program_sample_detectors(const kj_program *program, const kj_call *call, uint64_t shots,
                                             int32_t packed, uint8_t *detectors, uint64_t detector_length,
                                             uint8_t *observables, uint64_t observable_length,
                                             kj_error **error);
/* The same shots, in order and a few at a time, on the caller's thread. A result other than 0 cancels the
 * call. */
typedef int32_t (*kj_detector_writer)(void *context, const uint8_t *detectors, const uint8_t *observables,
                                      uint64_t shots);
KJ_API kj_status kj_program_stream_detectors(const kj_program *program, const kj_call *call, uint64_t shots,
                                             int32_t packed, kj_detector_writer write, void *context,
                                             kj_error **error);

/* Derivatives, of M values by W columns. They ignore terminal measurements, and refuse any other. */

/* Borrows the elements that are the columns, until they are set again or the call is freed. Elements are
 * numbered through the parameters in order, and then through the imaginary parts of a state input. NULL, as
 * at first, stands for every element of every parameter. The others cost nothing to differentiate. */
KJ_API void kj_call_set_wrt(kj_call *call, const uint32_t *elements, uint32_t count);
/* Makes the values the probabilities of `qubits`, as in kj_program_probabilities, and borrows those likewise.
 * With NULL, as at first, the values are the observables' expectations. See also the option `values`. */
KJ_API void kj_call_set_marginal(kj_call *call, const uint32_t *qubits, uint32_t count);
/* For a training step that runs forward once. `states` is what kj_program_state gave for this call's inputs,
 * in host memory, and is borrowed. Expectations, probabilities and adjoint VJPs then start from those, if the
 * circuit has one final state. NULL undoes this. */
KJ_API void kj_call_set_final_states(kj_call *call, const void *states, uint64_t bytes);
/* The size of one row's state, if keeping it is expected to make the call's values and their VJP quicker; or
 * else 0. The call needs no parameter bound. */
KJ_API uint64_t kj_program_final_state_bytes(const kj_program *program, const kj_call *call);
/* What is differentiated, and how first derivatives are taken. For a number, 0 restores the default.
 *
 *   values      expectations (the default), variances, state, or, of the marginal's qubits, probabilities or
 *               density-matrix. A complex number is two values, re and im, in doubles
 *   method      adjoint (the default), parameter-shift, finite-diff or spsa
 *   shots       estimate each value as kj_program_estimate does; not with adjoint
 *   stencil     central (the default), forward or backward: for finite-diff and spsa, as are the next two
 *   order       the power of the step in the error, up to 16: even and 2 by default if central, or else 1
 *   step        by default, what balances that error against rounding or shot noise
 *   directions  the random directions that spsa averages; 1 by default
 */
KJ_API kj_status kj_call_set_option(kj_call *call, const char *name, const char *value, kj_error **error);

/* In these, `values` gets [row][M], and may be NULL. Cotangents, [M] for each row, and tangents, [W] for each
 * row, are strided as in kj_call_bind. */

/* [row][M][W] */
KJ_API kj_status kj_program_jacobian(const kj_program *program, const kj_call *call, double *values,
                                     uint64_t values_length, double *jacobian, uint64_t length,
                                     kj_error **error);
/* Each cotangent times its Jacobian, in one backward run. The first `summed` columns are added up over the
 * rows, as parameters that the rows share need: the result is [summed], and then [row][W - summed]. */
KJ_API kj_status kj_program_vjp(const kj_program *program, const kj_call *call, const double *cotangents,
                                uint64_t cotangents_length, uint64_t cotangent_stride, uint32_t summed,
                                double *values, uint64_t values_length, double *gradients, uint64_t length,
                                kj_error **error);
/* Each Jacobian times its tangent, in one forward run: [row][M]. */
KJ_API kj_status kj_program_jvp(const kj_program *program, const kj_call *call, const double *tangents,
                                uint64_t tangents_length, uint64_t tangent_stride, double *values,
                                uint64_t values_length, double *changes, uint64_t length, kj_error **error);
/* For the cuda backend: the expectations, [row][M], or with cotangents of that shape their VJP, [row][W]. All
 * three arrays are on the device, aligned to 16 bytes, and nothing is copied back. `parameters` is
 * [row][element], and the call's own are ignored. No value is checked: one that is not finite gives NaN.
 *
 * It fails with KJ_UNSUPPORTED, before any work, unless the circuit is one run of the engine statevector from
 * all zeros, by the adjoint method, and its angles use only + - * /, sin, cos and sqrt. */
KJ_API kj_status kj_program_run_on_device(const kj_program *program, const kj_call *call,
                                          const double *parameters, uint64_t parameters_length,
                                          const double *cotangents, uint64_t cotangents_length,
                                          double *results, uint64_t length, kj_error **error);

/* The next three are exact whatever the method, and take no shots. */

/* The change of kj_program_vjp's result along each tangent, laid out in the same way. */
KJ_API kj_status kj_program_hvp(const kj_program *program, const kj_call *call, const double *cotangents,
                                uint64_t cotangents_length, uint64_t cotangent_stride, const double *tangents,
                                uint64_t tangents_length, uint64_t tangent_stride, uint32_t summed,
                                double *products, uint64_t length, kj_error **error);
/* [row][M][W][W] */
KJ_API kj_status kj_program_hessian(const kj_program *program, const kj_call *call, double *hessian,
                                    uint64_t length, kj_error **error);
/* The Fubini-Study metric of the final state, a quarter of its quantum Fisher information: [row][W][W]. */
KJ_API kj_status kj_program_metric(const kj_program *program, const kj_call *call, double *metric,
                                   uint64_t length, kj_error **error);

/* [row][observable]: the mean of each observable's square, less the square of its mean. */
KJ_API kj_status kj_program_variance(const kj_program *program, const kj_call *call, double *variances,
                                     uint64_t length, kj_error **error);

/* Memory for the result of kj_program_state with `rows` rows. Any memory will do there, but this is checked
 * against the machine's limits, aligned, and on huge pages where it can be, so runs on it are faster. */
KJ_API kj_status kj_state_allocate(const kj_program *program, uint64_t rows, void **states, kj_error **error);
KJ_API void kj_state_free(void *states);

/* Registers: qubits that take one gate at a time, for a host that branches on measurements in its own
 * language. Gates are queued, and run as one circuit when something is asked. A queue with a known structure
 * is not compiled again. A qubit takes memory only from its first gate or readout to its next measurement,
 * reset or release. A call that is refused changes nothing. If the system fails in the middle of a run, the
 * state is lost, and later calls say so. */

typedef struct kj_register kj_register;
/* `options` may be NULL. So may `seed`, for fresh entropy. */
KJ_API kj_status kj_register_create(const kj_options *options, const uint64_t *seed, kj_register **made,
                                    kj_error **error);
KJ_API void kj_register_free(kj_register *r);
/* A qubit at 0, with the lowest number that is free. */
KJ_API kj_status kj_register_allocate(kj_register *r, uint32_t *qubit, kj_error **error);
/* Measures the qubit, and forgets it. */
KJ_API kj_status kj_register_release(kj_register *r, uint32_t qubit, kj_error **error);
/* Returns how many are allocated, and writes the first `capacity` of them, in ascending order. */
KJ_API uint32_t kj_register_qubits(const kj_register *r, uint32_t *qubits, uint32_t capacity);
/* As kj_circuit_gate. */
KJ_API kj_status kj_register_gate(kj_register *r, const char *name, const uint32_t *qubits,
                                  uint32_t qubit_count, const double *angles, uint32_t angle_count,
                                  kj_error **error);
/* Queues a circuit of gates, resets and channels, with its qubit i on qubits[i], or on i if `qubits` is NULL.
 * `values` has the elements of all its parameters, in order. */
KJ_API kj_status kj_register_apply(kj_register *r, const kj_circuit *circuit, const uint32_t *qubits,
                                   uint32_t qubit_count, const double *values, uint64_t length,
                                   kj_error **error);
/* Gives 0 or 1, and collapses the state. */
KJ_API kj_status kj_register_measure(kj_register *r, uint32_t qubit, uint8_t *bit, kj_error **error);
KJ_API kj_status kj_register_reset(kj_register *r, uint32_t qubit, kj_error **error);
/* These are as a program's. The state is of all the allocated qubits, and the lowest is the least
 * significant. */
KJ_API uint32_t kj_register_amplitude_bytes(const kj_register *r);
KJ_API kj_status kj_register_state(kj_register *r, void *state, uint64_t bytes, kj_error **error);
KJ_API kj_status kj_register_probabilities(kj_register *r, const uint32_t *qubits, uint32_t qubit_count,
                                           double *probabilities, uint64_t length, kj_error **error);
KJ_API kj_status kj_register_density_matrix(kj_register *r, const uint32_t *qubits, uint32_t qubit_count,
                                            double *matrix, uint64_t length, kj_error **error);
KJ_API kj_status kj_register_expectation(kj_register *r, const kj_observable *observable, double *value,
                                         kj_error **error);

/* Closures: the expectation of one observable as a plain C function, for code that knows nothing of ketjit.
 * Its variables are the elements of the parameters that the call leaves unbound, in order.
 *
 *   scalars       double f(double, double, ...), with an argument for each variable, up to 127
 *   array         double f(const double *x)
 *   nlopt         double f(unsigned n, const double *x, double *gradient_or_null, void *)
 *   scipy         double f(int n, double *x, void *)
 *   gsl-function  double f(double x, void *)
 *   gsl-f         double f(const gsl_vector *x, void *)
 *   gsl-df        void f(const gsl_vector *x, void *, gsl_vector *gradient)
 *   gsl-fdf       void f(const gsl_vector *x, void *, double *value, gsl_vector *gradient)
 *
 * Any number of threads may call the function at once. If it fails, its results are NaN. */

typedef struct kj_closure kj_closure;
/* Borrows `call`, which has one row, until the closure is freed. Its bound values, options and seed apply,
 * and cancelling it stops the function; it must not be changed otherwise. Each call of the function is a step
 * (see kj_call_set_seed), counted from 0, so a seed repeats the closure's whole series of results. */
KJ_API kj_status kj_closure_create(const kj_program *program, const kj_call *call, uint32_t observable,
                                   const char *signature, kj_closure **closure, kj_error **error);
/* To be cast to its signature. It lasts as long as the closure. */
KJ_API kj_function kj_closure_function(const kj_closure *closure);
KJ_API uint32_t kj_closure_variables(const kj_closure *closure);
/* Reports the function's first failure since the last check. Safe while the function runs. */
KJ_API kj_status kj_closure_check(kj_closure *closure, kj_error **error);
KJ_API void kj_closure_free(kj_closure *closure);

/* Ranks. With the backend mpi, kj_compile and the readouts are collective: every rank of the communicator
 * makes the same calls, one at a time and with the same arguments, and gets the same results. The seed and
 * the results of externs are rank 0's. A failure on one rank fails the call on all. If MPI is not
 * initialised, ketjit initialises it, and finalises it at exit.
 *
 * A group is for a host that does not call MPI itself. NULL stands for this process alone. */

typedef struct kj_group kj_group;
/* The ranks that would run a program with these options; NULL unless the backend is mpi. Collective. */
KJ_API kj_status kj_group_join(const kj_options *options, kj_group **group, kj_error **error);
KJ_API uint32_t kj_group_rank(const kj_group *group);
KJ_API uint32_t kj_group_size(const kj_group *group);
/* Overwrites the bytes with those of rank 0. Collective. */
KJ_API kj_status kj_group_share(kj_group *group, void *bytes, uint64_t length, kj_error **error);
/* Waits for every rank to leave, and frees the group. A rank may leave at any point, and the collective calls
 * of the others then fail. Each brings its own status, and a message unless that is KJ_OK; all get the
 * failure of the lowest rank that has one. */
KJ_API kj_status kj_group_leave(kj_group *group, kj_status status, const char *message, kj_error **error);

/* The process */

KJ_API const char *kj_version(void);
/* programs_built, programs_reused, kernels_compiled or kernels_loaded, since the library was loaded. */
KJ_API kj_status kj_statistic(const char *name, double *value, kj_error **error);
/* One line for each backend found: its name, "available" or "unavailable", and a description or the reason,
 * separated by tabs. */
KJ_API kj_status kj_backends(kj_text **text, kj_error **error);
/* The disk cache of kernels. The directory is empty if the cache is off. */
KJ_API kj_status kj_cache_info(kj_text **directory, uint64_t *entries, uint64_t *bytes, uint64_t *limit_bytes,
                               kj_error **error);
KJ_API kj_status kj_cache_clear(kj_error **error);

#ifdef __cplusplus
}
#endif

#endif
