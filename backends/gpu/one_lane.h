/* The processor's binder, with one lane. The file that includes this names BINDER and REAL_BYTES. */
#include <math.h>
#include <string.h>

#include "backends/gpu/run.h"
#include "execute/bind/block.h"
#include "support/bits.h"

#define VECTOR_BYTES REAL_BYTES
#include "execute/bind/bind.h"

const kj_variant BINDER = {.start = start_binder, .bind = bind_stage};
