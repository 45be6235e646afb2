/* The reference backend: each operation straight from its definition, on one thread. It uses only the public
 * plugin header, and shares no arithmetic with the compiler, so that it can check it. */
#include <complex.h>
#include <math.h>
#include <stdbool.h>
#include <stdlib.h>

#include <ketjit/backend.h>

/* glibc defines this only for GCC. */
#ifndef CMPLX
#define CMPLX(real, imaginary) __builtin_complex((double)(real), (double)(imaginary))
#endif

enum { POLL_MASK = 0xFFFF, MAX_TARGETS = 10 };

static const kj_services *host;

typedef struct operation {
    void *state;
    bool single;
    uint64_t controls, control_values; /* masks of qubits, as are the next three */
    uint64_t targets, flips, signs;
    double complex factor;              /* P takes |j> to factor (-1)^|j & signs| |j ^ flips> */
    uint32_t size;                      /* of the matrix */
    uint64_t offsets[1 << MAX_TARGETS]; /* of each of its columns within the state */
    double complex column[1 << MAX_TARGETS];
    const double *values;
} operation;

static double complex get(const operation *o, uint64_t index)
{
    return o->single ? ((const float complex *)o->state)[index] : ((const double complex *)o->state)[index];
}

static void set(const operation *o, uint64_t index, double complex value)
{
    if (o->single)
        ((float complex *)o->state)[index] = (float complex)value;
    else
        ((double complex *)o->state)[index] = value;
}

/* Amplitude `index` of P times the state. */
static double complex get_pauli(const operation *o, uint64_t index)
{
    uint64_t source = index ^ o->flips;
    return (__builtin_parityll(source & o->signs) ? -o->factor : o->factor) * get(o, source);
}

static void read_operands(operation *o, const kj_fragment *fragment, uint64_t index)
{
    o->controls = o->control_values = o->targets = o->flips = o->signs = o->offsets[0] = 0;
    o->factor = o->size = 1;
    for (uint32_t i = 0; i < host->operands(fragment, index); i++) {
        uint32_t role;
        uint64_t bit = (uint64_t)1 << host->operand(fragment, index, i, &role);
        o->controls |= role == KJ_OPERAND_IF_ZERO || role == KJ_OPERAND_IF_ONE ? bit : 0;
        o->control_values |= role == KJ_OPERAND_IF_ONE ? bit : 0;
        o->flips |= role == KJ_OPERAND_X || role == KJ_OPERAND_Y ? bit : 0;
        o->signs |= role == KJ_OPERAND_Z || role == KJ_OPERAND_Y ? bit : 0;
        o->factor *= role == KJ_OPERAND_Y ? I : 1;
        if (role == KJ_OPERAND_TARGET) {
            o->targets |= bit;
            for (uint32_t j = 0; j < o->size; j++)
                o->offsets[o->size + j] = o->offsets[j] | bit;
            o->size *= 2;
        }
    }
}

static void multiply(operation *o, uint64_t base)
{
    for (uint32_t j = 0; j < o->size; j++)
        o->column[j] = get(o, base | o->offsets[j]);
    const double *entry = o->values;
    for (uint32_t i = 0; i < o->size; i++) {
        double complex sum = 0;
        for (uint32_t j = 0; j < o->size; j++, entry += 2)
            sum += CMPLX(entry[0], entry[1]) * o->column[j];
        set(o, base | o->offsets[i], sum);
    }
}

static void rotate(const operation *o, uint64_t index, double cosine, double sine)
{
    uint64_t partner = index ^ o->flips;
    if (partner < index)
        return;
    double complex first = cosine * get(o, index) - I * sine * get_pauli(o, index);
    set(o, partner, cosine * get(o, partner) - I * sine * get_pauli(o, partner));
    set(o, index, first);
}

static kj_status apply(operation *o, kj_job *job, uint64_t index, kj_error **error)
{
    const kj_fragment *fragment = host->fragment(job);
    uint32_t kind = host->kind(fragment, index);
    uint64_t size = (uint64_t)1 << host->qubits(fragment);
    read_operands(o, fragment, index);
    o->values = host->values(job, index);
    double half = kind == KJ_OPERATION_ROTATION ? o->values[0] / 2 : 0, cosine = cos(half), sine = sin(half);
    long double sum = 0;
    for (uint64_t i = 0; i < size; i++) {
        if (!(i & POLL_MASK)) {
            double done = ((double)index + (double)i / (double)size) / (double)host->operations(fragment);
            kj_status status = host->poll(job, done, error);
            if (status != KJ_OK)
                return status;
        }
        if ((i & (o->controls | o->targets)) != o->control_values)
            continue;
        if (kind == KJ_OPERATION_MATRIX)
            multiply(o, i);
        else if (kind == KJ_OPERATION_ROTATION)
            rotate(o, i, cosine, sine);
        else if (kind == KJ_OPERATION_EXPECT)
            sum += creal(conj(get(o, i)) * get_pauli(o, i));
        else
            set(o, i | o->targets,
                get(o, i | o->targets) + CMPLX(o->values[0], o->values[1]) * get_pauli(o, i));
    }
    if (kind == KJ_OPERATION_EXPECT)
        host->add_output(job, index, (double)sum);
    return KJ_OK;
}

static kj_status run(void *compiled, kj_job *job, kj_error **error)
{
    (void)compiled;
    const kj_fragment *fragment = host->fragment(job);
    operation *o = malloc(sizeof *o);
    if (!o)
        return host->fail(error, KJ_TOO_LARGE, "out of memory");
    o->state = host->state(job);
    o->single = host->amplitude_bytes(fragment) == sizeof(float complex);
    kj_status status = KJ_OK;
    for (uint64_t index = 0; status == KJ_OK && index < host->operations(fragment); index++)
        status = apply(o, job, index, error);
    free(o);
    return status;
}

kj_status kj_backend_entry(const kj_services *services, const kj_backend **backend, kj_error **error)
{
    (void)error;
    static const kj_backend reference = {
        .abi_version = KJ_BACKEND_ABI,
        .size = sizeof reference,
        .description = "a plain interpreter, for checking the others",
        .flags = KJ_BACKEND_AS_WRITTEN,
        .kinds = KJ_OPERATION_MATRIX | KJ_OPERATION_ROTATION | KJ_OPERATION_EXPECT | KJ_OPERATION_ADD,
        .run = run,
    };
    host = services;
    *backend = &reference;
    return KJ_OK;
}
