/* Functions of one float32. Those of one int8 are tables: see copy.h. */
#ifndef MICRORPC_KERNELS_ACTIVATION_FLOAT_H
#define MICRORPC_KERNELS_ACTIVATION_FLOAT_H

#include "exponential.h"

/* The output may be the input. */
MRPC_KERNEL void mrpc_relu_float(const float *input, float *output, int32_t size)
{
    for (int32_t i = 0; i < size; i++) {
        output[i] = input[i] < 0 ? 0 : input[i];
    }
}

/* Likewise. */
MRPC_KERNEL void mrpc_limit_float(const float *input, float *output, int32_t size, float low,
                                  float high)
{
    for (int32_t i = 0; i < size; i++) {
        output[i] = mrpc_clamp_float(input[i], low, high);
    }
}

MRPC_KERNEL void mrpc_leaky_relu_float(const float *input, float *output, int32_t size, float alpha)
{
    for (int32_t i = 0; i < size; i++) {
        output[i] = input[i] > 0 ? input[i] : input[i] * alpha;
    }
}

MRPC_KERNEL void mrpc_hard_swish_float(const float *input, float *output, int32_t size)
{
    for (int32_t i = 0; i < size; i++) {
        output[i] = input[i] * mrpc_clamp_float(input[i] + 3, 0, 6) / 6;
    }
}

MRPC_KERNEL void mrpc_logistic_float(const float *input, float *output, int32_t size)
{
    for (int32_t i = 0; i < size; i++) {
        float x = input[i], small = mrpc_exp(x < 0 ? x : -x);
        output[i] = (x < 0 ? small : 1) / (1 + small);
    }
}

MRPC_KERNEL void mrpc_tanh_float(const float *input, float *output, int32_t size)
{
    for (int32_t i = 0; i < size; i++) {
        float x = input[i], twice = x < 0 ? 2 * x : -2 * x;
        float less_one = twice > -0.34f ? mrpc_expm1_near_zero(twice) : mrpc_exp(twice) - 1;
        float magnitude = -less_one / (less_one + 2);
        output[i] = x < 0 ? -magnitude : magnitude;
    }
}

#endif
