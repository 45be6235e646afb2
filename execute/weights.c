#include "execute/weights.h"

void kj_weights_combine(const kj_weights *weights, const double *strings, double identity, double *values)
{
    for (uint32_t i = 0; i < weights->observables; i++)
        values[i] = 0;
    for (size_t i = 0; i < weights->count; i++) {
        kj_weight weight = weights->items[i];
        values[weight.observable] +=
            weight.coefficient * (weight.string == KJ_IDENTITY ? identity : strings[weight.string]);
    }
}

double kj_weights_spread(const kj_weights *weights, const double *cotangent, double *strings)
{
    double identity = 0;
    for (uint32_t i = 0; i < weights->strings; i++)
        strings[i] = 0;
    for (size_t i = 0; i < weights->count; i++) {
        kj_weight weight = weights->items[i];
        *(weight.string == KJ_IDENTITY ? &identity : &strings[weight.string]) +=
            weight.coefficient * cotangent[weight.observable];
    }
    return identity;
}
