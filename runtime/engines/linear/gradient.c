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

#include "runtime/engines/linear/vectors.h"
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
    kj_linear_vectors vectors;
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
        if (is_site && last != KJ_NO_INDEX &&
            !(growth <= most_growth(r->batch->run.context->options.settings.single))) {
            if (!KJ_PUSH(r->ends, last + 1))
                return false;
            start = last;
            last = KJ_NO_INDEX;
        }
        for (; is_site && last == KJ_NO_INDEX && start < op; start++)
            for (uint64_t row = 0; step_at(l, start) && row < r->batch->run.batch.rows; row++)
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

/* From the start of one segment to that of a later one. `from` and `to` are slots, as below. */
static kj_status advance(const reversal *r, size_t first, size_t end, int from, int to, kj_error **error)
{
    for (size_t i = first; i < end; i++, from = KJ_WORKING_SLOT)
        KJ_TRY(kj_vectors_forward(&r->vectors, first_op(r, i), r->ends.items[i], from,
                                  i + 1 < end ? KJ_WORKING_SLOT : to, error));
    return KJ_OK;
}

/* `from` has the vectors at its start. */
static kj_status undo_segment(const reversal *r, size_t segment, int from, kj_error **error)
{
    uint32_t first = first_op(r, segment), end = r->ends.items[segment];
    bool is_last = segment + 1 == r->ends.count;
    KJ_TRY(kj_vectors_forward(&r->vectors, first, end - (!is_last && step_at(r->l, end - 1)), from,
                              KJ_WORKING_SLOT, error));
    KJ_TRY(is_last ? kj_vectors_turn_back(&r->vectors, r->outputs, error)
                   : kj_vectors_pair(&r->vectors, error));
    while (!segment && first < end && !r->is_site[first])
        first++;
    kj_op_range range = {first, end, segment || r->batch->code->given ? KJ_BACKWARD : KJ_BACKWARD_TO_START};
    return first == end ? KJ_OK : kj_vectors_backward(&r->vectors, range, r->gradients, error);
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

/* Undoes the segments from `first` to `end`, the last first. The slots from 1 to `spare` are free, and it
 * recurses at most that deep. */
static kj_status undo_segments(const reversal *r, size_t first, size_t end, int from, uint32_t spare,
                               kj_error **error)
{
    while (spare && end - first > 2) {
        size_t middle = first + choose_split(end - first, spare);
        KJ_TRY(advance(r, first, middle, from, (int)spare, error));
        KJ_TRY(undo_segments(r, middle, end, (int)spare, spare - 1, error));
        end = middle;
    }
    while (end-- > first) {
        KJ_TRY(advance(r, first, end, from, KJ_WORKING_SLOT, error));
        KJ_TRY(undo_segment(r, end, end > first ? KJ_WORKING_SLOT : from, error));
    }
    return KJ_OK;
}

static kj_status reverse(reversal *r, kj_rows cotangents, kj_error **error)
{
    const kj_run *run = &r->batch->run;
    if (!r->is_site || !cut_segments(r))
        return kj_out_of_memory(error);
    size_t fitting = CHECKPOINT_BYTES / run->batch.rows / kj_linear_bytes(r->batch->code, run);
    size_t useful = KJ_MIN(r->ends.count - KJ_MIN(r->ends.count, 2), MOST_CHECKPOINTS);
    uint32_t spare = (uint32_t)KJ_MIN(KJ_MAX(fitting, LEAST_CHECKPOINTS), useful);
    KJ_TRY(kj_vectors_start(&r->vectors, r->batch, cotangents, spare, error));
    /* Progress would go back and forth. */
    run->team.watch->span = 0;
    KJ_TRY(undo_segments(r, 0, r->ends.count, KJ_NO_SLOT, spare, error));
    for (uint64_t row = 0; row < run->batch.rows; row++) {
        double scale = kj_adjoint_scale(&r->vectors, row);
        for (size_t i = 0; i < r->l->sites.count; i++)
            r->gradients[row * r->l->sites.count + i] *= scale;
    }
    return KJ_OK;
}

kj_status kj_linear_gradient(kj_linear_batch *batch, kj_rows cotangents, double *outputs, double *gradients,
                             kj_error **error)
{
    const kj_linear *l = &batch->code->linear;
    reversal r = {.batch = batch,
                  .l = l,
                  .is_site = kj_allocate(l->ir.ops.count, sizeof *r.is_site),
                  .outputs = outputs,
                  .gradients =
                      memset(gradients, 0, batch->run.batch.rows * l->sites.count * sizeof *gradients)};
    kj_status status = reverse(&r, cotangents, error);
    kj_vectors_release(&r.vectors);
    kj_free(r.is_site);
    kj_free(r.ends.items);
    return status;
}
