/* e^x in float32, to about one part in 2^23, with no libm, and the same on every CPU. */
#ifndef MICRORPC_KERNELS_EXPONENTIAL_H
#define MICRORPC_KERNELS_EXPONENTIAL_H

#include "kernel.h"

/* e^x - 1 by its series, for |x| up to ln(2) / 2. */
MRPC_INLINE float mrpc_expm1_near_zero(float x)
{
    float tail = 1 / 24.f + x * (1 / 120.f + x * (1 / 720.f + x * (1 / 5040.f)));
    return x + x * x * (1 / 2.f + x * (1 / 6.f + x * tail));
}

/* `exponent` is -126 to 127. */
MRPC_INLINE float mrpc_power_of_two(int32_t exponent)
{
    union {
        uint32_t bits;
        float value;
    } power = {(uint32_t)(exponent + 127) << 23};
    return power.value;
}

MRPC_KERNEL float mrpc_exp(float x)
{
    if (x != x) {
        return x;
    }
    x = mrpc_clamp_float(x, -110, 110); /* which still gives 0, or infinity */
    int32_t n = (int32_t)(x * 1.44269504f + (x < 0 ? -0.5f : 0.5f));
    /* x - n ln(2), with ln(2) in two parts, of which the first multiplies exactly. */
    float rest = (x - (float)n * 0.693145752f) - (float)n * 1.42860677e-6f;
    return (1 + mrpc_expm1_near_zero(rest)) * mrpc_power_of_two(n / 2) *
           mrpc_power_of_two(n - n / 2);
}

#endif
