#include "backends/freezer.h"

enum { LINE_BYTES = 256 };

/* Compilers read strings many times faster than lists of numbers. */
uint32_t kj_freeze_array(kj_freezer *freezer, const void *data, size_t bytes)
{
    kj_text *source = &freezer->source;
    kj_text_format(source, "static const _Alignas(16) char array_%u[] = \"", freezer->arrays);
    for (size_t i = 0; i < bytes; i++) {
        unsigned byte = ((const unsigned char *)data)[i];
        const char escape[] = {'\\', (char)('0' + byte / 64), (char)('0' + byte / 8 % 8),
                               (char)('0' + byte % 8)};
        kj_text_append(source, escape, byte ? sizeof escape : 2);
        if (i % LINE_BYTES == LINE_BYTES - 1)
            kj_text_format(source, "\"\n\"");
    }
    kj_text_format(source, "\";\n");
    return freezer->arrays++;
}

void kj_freezer_release(kj_freezer *freezer)
{
    for (size_t i = 0; i < freezer->objects.count; i++)
        kj_text_release(&freezer->objects.items[i]);
    kj_free(freezer->objects.items);
    kj_table_release(&freezer->kernels);
    kj_text_release(&freezer->source);
}
