#include "backends/cpu/freeze.h"

#include <stdio.h>
#include <string.h>

#include "backends/cpu/kernels.h"
#include "backends/cpu/tuning.h"
#include "backends/freezer.h"

enum { NAME_BYTES = 128 };

typedef struct freezing {
    kj_freezer *freezer;
    kj_plan plan;
    uint32_t *kernels; /* for each shape, its kernel's number plus 1; or 0 if it is interpreted */
    kj_kernel_source *sources;
    char (*names)[NAME_BYTES];
    kj_code_request request; /* for the kernels that no earlier plan has */
    kj_text object;
} freezing;

/* Kernels are compiled for an architecture's standard level, and not for all that one processor has. A
 * library can then test for exactly what it needs, and runs on other makers' processors too. */
static const char *choose_level(kj_freezer *freezer, const kj_emission *emission, uint32_t vector_bits)
{
    static const char *const levels[] = {"generic", "x86-64", "x86-64-v2", "x86-64-v3", "x86-64-v4"};
    bool x86 = strncmp(*emission->target ? emission->target : KJ_ARCHITECTURE, "x86_64", 6) == 0;
    bool oldest = !*emission->cpu || strcmp(emission->cpu, levels[1]) == 0;
    freezer->architecture = x86 ? "x86_64" : "aarch64";
    freezer->level = !x86 ? 0 : vector_bits == 512 ? 4 : vector_bits == 256 ? 3 : oldest ? 1 : 2;
    return levels[freezer->level];
}

static void choose_variant(kj_freezer *freezer, kj_layout layout, uint32_t vector_bits)
{
    uint32_t bits = 8 * kj_vector_bytes(layout);
    bool native = bits <= vector_bits;
    const char *width = bits == 128   ? "128"
                        : bits == 256 ? native ? "avx2" : "256"
                        : native      ? "avx512"
                                      : "512";
    snprintf(freezer->variant, sizeof freezer->variant, "%s_%s", layout.single ? "single" : "double", width);
}

static bool add_kernel(freezing *f, uint32_t number)
{
    const kj_plan *plan = &f->plan;
    kj_freezer *freezer = f->freezer;
    kj_kernel_source source = {NULL, plan->shapes.items[number], NULL};
    source.forms = plan->forms.items + source.shape.first_form;
    source.shape.first_form = 0;
    kj_text key = {0};
    kj_text_append(&key, (const char *)&source.shape, sizeof source.shape);
    kj_text_append(&key, (const char *)source.forms, source.shape.form_count * sizeof *source.forms);
    size_t known = freezer->kernels.ends.count;
    uint32_t kernel =
        key.failed ? KJ_NOT_FOUND : kj_table_add(&freezer->kernels, key.bytes.items, key.bytes.count);
    kj_text_release(&key);
    f->kernels[number] = kernel + 1;
    if (kernel == known) {
        snprintf(f->names[number], NAME_BYTES, "%skj_kernel_%u", freezer->prefix, kernel);
        kj_text_format(&freezer->source, "KJ_KERNEL(kj_kernel_%u);\n", kernel);
        source.name = f->names[number];
        f->sources[f->request.kernel_count++] = source;
    }
    return kernel != KJ_NOT_FOUND;
}

/* The kernels that `specialize=now` would compile. */
static bool add_kernels(freezing *f, const kj_settings *settings)
{
    size_t shapes = f->plan.shapes.count;
    f->kernels = kj_allocate(shapes, sizeof *f->kernels);
    f->names = kj_allocate(shapes, sizeof *f->names);
    f->request.kernels = f->sources = kj_allocate(shapes, sizeof *f->sources);
    f->request.layout = f->plan.layout;
    kj_candidate *candidates = kj_jit_rank(&kj_cpu_jit, &f->plan, shapes);
    bool ok = f->kernels && f->names && f->sources && candidates;
    for (size_t i = 0; ok && i < shapes; i++)
        if (candidates[i].eager && settings->specialize != KJ_SPECIALIZE_NEVER)
            ok = add_kernel(f, candidates[i].number);
    kj_free(candidates);
    return ok;
}

static kj_status generate(const kj_llvm *llvm, void *context, kj_error **error)
{
    freezing *f = context;
    return llvm->generate(&f->request, &f->object, error);
}

/* The plan without its pointers, and then each of its arrays, are arrays with consecutive numbers. */
static void write_plan(const freezing *f)
{
    kj_freezer *freezer = f->freezer;
    kj_text *source = &freezer->source;
    const kj_plan *plan = &f->plan;
    kj_plan bare = *plan;
#define CLEAR(type, name) bare.name.items = NULL, bare.name.capacity = 0;
    KJ_PLAN_ARRAYS(CLEAR)
    uint32_t first = kj_freeze_array(freezer, &bare, sizeof bare);
#define WRITE(type, name) kj_freeze_array(freezer, plan->name.items, plan->name.count * sizeof(type));
    KJ_PLAN_ARRAYS(WRITE)
    kj_text_format(source, "static const kj_frozen_plan plan_%u = {(const void *const[]){", freezer->plans++);
    for (uint32_t array = first; array < freezer->arrays; array++)
        kj_text_format(source, "array_%u, ", array);
    kj_text_format(source, "},\n(const kj_kernel_slot[]){");
    for (size_t shape = 0; shape < plan->shapes.count; shape++) {
        if (f->kernels[shape])
            kj_text_format(source, "kj_kernel_%u,\n", f->kernels[shape] - 1);
        else
            kj_text_format(source, "(kj_kernel)0,\n");
    }
    kj_text_format(source, "(kj_kernel)0}};\n");
}

kj_status kj_cpu_freeze(const kj_fragment *fragment, const kj_emission *emission, uint32_t vector_bits,
                        kj_error **error)
{
    kj_freezer *freezer = emission->freezer;
    freezing f = {freezer, .request.kind = KJ_CODE_OBJECT};
    f.request.cpu = choose_level(freezer, emission, vector_bits);
    f.request.target = freezer->architecture;
    bool rows_in_lanes = kj_prefers_rows(fragment, vector_bits, emission->rows);
    bool ok = kj_cpu_schedule(fragment, vector_bits, rows_in_lanes, &f.plan) &&
              add_kernels(&f, &fragment->settings) && KJ_RESERVE(freezer->objects, 1);
    choose_variant(freezer, f.plan.layout, vector_bits);
    kj_status status = ok ? KJ_OK : kj_out_of_memory(error);
    if (ok && f.request.kernel_count) {
        status = kj_with_llvm(generate, &f, error);
        freezer->objects.items[freezer->objects.count++] = f.object;
    }
    if (status == KJ_OK)
        write_plan(&f);
    kj_free(f.kernels);
    kj_free(f.sources);
    kj_free(f.names);
    kj_plan_release(&f.plan);
    return status;
}
