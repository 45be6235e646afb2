/* A repair of the SPIR-V that LLVM writes.
 *
 * Its printer keeps each block's id in a map that outlives the module, under the address of the function. A
 * later function at that address gets the old ids, which its other values may have too:
 *
 *     %128 = OpLabel            ->    %500 = OpLabel
 *     %128 = OpFMul ...               %128 = OpFMul ...
 *
 * An operand's place says whether it is a label, so the labels can be given new ids. */
#ifndef KJ_BACKENDS_LLVM_GPU_LABELS_H
#define KJ_BACKENDS_LLVM_GPU_LABELS_H

#include "support/text.h"

/* Appends the module to `code`, with its labels above all other ids. If two labels have one id, it appends
 * nothing and returns false. The module must have no OpSwitch and no merge instruction. */
bool kj_renumber_labels(const char *module, size_t bytes, kj_text *code);

#endif
