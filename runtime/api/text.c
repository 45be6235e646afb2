/* The call of the API that decodes text. */
#include "support/decode.h"

kj_status kj_text_decode(const char *bytes, uint64_t length, const char *name, kj_text **text,
                         kj_error **error)
{
    *text = NULL;
    kj_text decoded = {0};
    KJ_TRY(kj_decode(bytes, length, name ? name : "<string>", &decoded, error));
    return kj_text_finish(&decoded, text, error);
}
