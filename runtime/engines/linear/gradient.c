/* The adjoint method for a linear circuit, in linear time and a few vectors of memory.
 *
 * The adjoint goes back through each step's transpose, which is always stable. The vector itself is recovered
 * by each step's inverse, which enlarges its rounding errors, and for a reset does not exist. So the ops are
 * cut into SEGMENTS, each of which ends at a site, and within which the inverses together enlarge an error by
 * less than a bound. The vector at a segment's end is then found by running forward again. With weak noise
 * there is one segment, and this is the usual adjoint method.
 *
 * A forward run starts from a CHECKPOINT. With s of those, C(s + r, s) segments need each to be run at most r
 * times (Griewank, 1992). Small vectors get many checkpoints, and large ones two.
 *
 * The rows of a batch share their segments, and take each step together. */
#include <math.h>
#include <string.h>

#include "runtime/engines/linear/linear.h"
#include "runtime/system/buffers.h"
#include "runtime/system/host_states.h"
#include "runtime/system/ranks.h"
#include "support/bits.h"

enum { CHECKPOINT_BYTES = 1 << 26, LEAST_CHECKPOINTS = 2, MOST_CHECKPOINTS = 64 };

/* The logarithm of the bound. An error is then at most 1e-11, or 1e-6 in single precision. */
static double most_growth(bool single)
{
    return single ? 2.5 : 11;
}

typedef struct reversal {
    kj_linear_batch *batch;
    const kj_linear *l;
    kj_words ends; /* of the segments */
    bool *is_site; /* by op */
    bool single;
    uint64_t rows;
    size_t bytes;  /* of one vector */
    char *pairs;   /* each row's vector, and then its adjoint */
    char *vectors; /* end to end, as a forward run leaves them. That of one row is in its pair */
    kj_rows cotangents;
    double *outputs, *gradients;
} reversal;

/* NULL if the op is not one. */
static const kj_linear_step *step_at(const kj_linear *l, uint32_t op)
{
    const kj_op *own = &l->ir.ops.items[op];
    return own->kind == KJ_OP_MAP ? &l->steps.items[*kj_arguments(&l->ir, own)] : NULL;
}

/* The vector is needed from a segment's last site back to its first, and the end of the ops counts as a site.
 * A step that is a site needs the vector before it, so the last is not run forward at all. */
static bool cut_segments(reversal *r)
{
    const kj_linear *l = r->l;
    uint32_t count = (uint32_t)l->ir.ops.count, last = KJ_NO_INDEX, start = 0;
    for (size_t i = 0; i < l->sites.count; i++)
        if (l->sites.items[i].op != KJ_NO_INDEX)
            r->is_site[l->sites.items[i].op] = true;
    double growth = 0;
    for (uint32_t op = 0; op <= count; op++) {
        bool is_site = op == count || r->is_site[op];
        if (is_site && last != KJ_NO_INDEX && !(growth <= most_growth(r->single))) {
            if (!KJ_PUSH(r->ends, last + 1))
                return false;
            start = last;
            last = KJ_NO_INDEX;
        }
        for (; is_site && last == KJ_NO_INDEX && start < op; start++)
            for (uint64_t row = 0; step_at(l, start) && row < r->rows; row++)
                kj_linear_skip_inverse(step_at(l, start), kj_linear_values(r->batch, row));
        growth = last == KJ_NO_INDEX ? 0 : growth;
        last = is_site ? op : last;
        if (op < count && step_at(l, op))
            growth += r->batch->growth[step_at(l, op) - l->steps.items];
    }
    return KJ_PUSH(r->ends, count);
}

static uint32_t first_op(const reversal *r, size_t segment)
{
    return segment ? r->ends.items[segment - 1] : 0;
}

static kj_status run_forward(const reversal *r, uint32_t first, uint32_t end, const void *from, void *to,
                             kj_error **error)
{
    /* Only a routine that starts at the first op sets the vector itself. */
    if (!first || first < end)
        return kj_linear_run_range(r->batch, (kj_op_range){first, end, KJ_FORWARD}, from, to, false, NULL,
                                   error);
    if (from != to)
        memcpy(to, from, r->rows * r->bytes);
    return KJ_OK;
}

/* From the start of one segment to that of a later one. */
static kj_status advance(const reversal *r, size_t first, size_t end, const void *from, void *to,
                         kj_error **error)
{
    for (size_t i = first; i < end; i++, from = to)
        KJ_TRY(run_forward(r, first_op(r, i), r->ends.items[i], from, to, error));
    return KJ_OK;
}

/* The adjoint is divided by this, so that it starts at a size that single precision holds. */
static double scale_of(const reversal *r, uint64_t row)
{
    double scale = 0;
    for (size_t i = 0; i < r->l->outputs.count; i++)
        scale = fmax(scale, fabs(kj_row(r->cotangents, row)[i]));
    return scale > 0 ? scale : 1;
}

static void start_adjoint(const reversal *r, uint64_t row)
{
    const kj_linear *l = r->l;
    char *adjoint = memset(r->pairs + (2 * row + 1) * r->bytes, 0, r->bytes);
    double scale = scale_of(r, row);
    for (size_t i = 0; i < l->outputs.count; i++) {
        const kj_functional *f = &l->outputs.items[i];
        double weight = kj_row(r->cotangents, row)[i] / scale * (f->turns == 1 || f->turns == 2 ? -1 : 1);
        for (uint64_t subset = 0; weight != 0 && !f->vanishes;) {
            kj_state_add(adjoint, r->single, 2 * (f->base | subset) + f->turns % 2,
                         kj_parity((f->base | subset) & f->signs) ? -weight : weight);
            subset = kj_next_subset(subset, f->free);
            if (!subset)
                break;
        }
    }
}

/* Reads the outputs of the final vectors, and starts the adjoints. */
static kj_status turn_back(const reversal *r, kj_error **error)
{
    const kj_linear *l = r->l;
    for (uint64_t row = 0; row < r->rows; row++)
        start_adjoint(r, row);
    return kj_read_functionals(&r->batch->run.team, &kj_host_store,
                               (kj_held){r->vectors, 0, l->ir.qubits, r->single, r->rows - 1},
                               l->outputs.items, l->outputs.count, r->outputs, error);
}

/* `from` is the vector at its start. */
static kj_status undo_segment(const reversal *r, size_t segment, const void *from, kj_error **error)
{
    uint32_t first = first_op(r, segment), end = r->ends.items[segment];
    bool is_last = segment + 1 == r->ends.count;
    KJ_TRY(run_forward(r, first, end - (!is_last && step_at(r->l, end - 1)), from, r->vectors, error));
    for (uint64_t row = 0; r->vectors != r->pairs && row < r->rows; row++)
        memcpy(r->pairs + 2 * row * r->bytes, r->vectors + row * r->bytes, r->bytes);
    if (is_last)
        KJ_TRY(turn_back(r, error));
    while (!segment && first < end && !r->is_site[first])
        first++;
    kj_op_range range = {first, end, segment || r->batch->code->given ? KJ_BACKWARD : KJ_BACKWARD_TO_START};
    return first == end
               ? KJ_OK
               : kj_linear_run_range(r->batch, range, r->pairs, r->pairs, false, r->gradients, error);
}

/* How many of `count` segments to run before the next checkpoint, if `spare` are free. */
static size_t choose_split(size_t count, uint32_t spare)
{
    double reach = 1, fewer = 1; /* with this checkpoint's successors, and without it */
    for (uint32_t repeats = 1; reach < (double)count; repeats++) {
        reach = reach * (spare + 1 + repeats) / repeats;
        fewer = fewer * (spare + repeats) / repeats;
    }
    return fewer + 1 < (double)count ? count - (size_t)fewer : 1;
}

/* Undoes the segments from `first` to `end`, the last first. It recurses at most `spare` deep. */
static kj_status undo_segments(const reversal *r, size_t first, size_t end, const void *from, uint32_t spare,
                               kj_error **error)
{
    while (spare && end - first > 2) {
        size_t middle = first + choose_split(end - first, spare);
        void *checkpoint = kj_buffer_acquire(r->rows * r->bytes);
        kj_status status =
            checkpoint ? advance(r, first, middle, from, checkpoint, error) : kj_out_of_memory(error);
        if (status == KJ_OK)
            status = undo_segments(r, middle, end, checkpoint, spare - 1, error);
        kj_buffer_release(checkpoint);
        KJ_TRY(status);
        end = middle;
    }
    while (end-- > first) {
        KJ_TRY(advance(r, first, end, from, r->vectors, error));
        KJ_TRY(undo_segment(r, end, end > first ? r->vectors : from, error));
    }
    return KJ_OK;
}

static kj_status reverse(reversal *r, kj_error **error)
{
    const kj_run *run = &r->batch->run;
    if (!r->is_site || !r->pairs || !cut_segments(r))
        return kj_out_of_memory(error);
    uint32_t spare =
        (uint32_t)KJ_MIN(KJ_MAX(CHECKPOINT_BYTES / r->rows / r->bytes, LEAST_CHECKPOINTS), MOST_CHECKPOINTS);
    if (r->ends.count > 2)
        KJ_TRY(kj_check_whole_states(run->context, r->l->ir.qubits, (double)r->rows * (2 + spare), error));
    /* Progress would go back and forth. */
    run->team.watch->span = 0;
    return undo_segments(r, 0, r->ends.count, r->batch->initial, spare, error);
}

kj_status kj_linear_gradient(kj_linear_batch *batch, kj_rows cotangents, double *outputs, double *gradients,
                             kj_error **error)
{
    const kj_linear *l = &batch->code->linear;
    uint64_t rows = batch->run.batch.rows;
    reversal r = {.batch = batch,
                  .l = l,
                  .is_site = kj_allocate(l->ir.ops.count, sizeof *r.is_site),
                  .single = batch->run.context->options.settings.single,
                  .rows = rows,
                  .bytes = kj_linear_bytes(batch->code, &batch->run),
                  .cotangents = cotangents,
                  .outputs = outputs,
                  .gradients = memset(gradients, 0, rows * l->sites.count * sizeof *gradients)};
    r.pairs = kj_buffer_acquire((rows > 1 ? 3 * rows : 2) * r.bytes);
    r.vectors = r.pairs && rows > 1 ? r.pairs + 2 * rows * r.bytes : r.pairs;
    kj_status status = reverse(&r, error);
    for (uint64_t row = 0; row < rows; row++) {
        double scale = scale_of(&r, row);
        for (size_t i = 0; i < l->sites.count; i++)
            *gradients++ *= scale;
    }
    kj_buffer_release(r.pairs);
    kj_free(r.is_site);
    kj_free(r.ends.items);
    return status;
}
