/* Between float32 and integers. */
#ifndef MICRORPC_KERNELS_QUANTIZE_H
#define MICRORPC_KERNELS_QUANTIZE_H

#include "kernel.h"

/* Halves go away from zero, and a NaN becomes 0. */
MRPC_INLINE int32_t mrpc_round(float value)
{
    value = value == value ? mrpc_clamp_float(value, -65536, 65536) : 0;
    int32_t whole = (int32_t)value;
    float rest = value - (float)whole;
    return whole + (rest >= 0.5f) - (rest <= -0.5f);
}

#define MRPC_DEFINE_CONVERSIONS(name, low, high)                                                \
    MRPC_KERNEL void mrpc_quantize_##name(const float *input, name##_t *output, int32_t size,   \
                                          float scale, int32_t zero_point)                      \
    {                                                                                           \
        for (int32_t i = 0; i < size; i++) {                                                    \
            output[i] =                                                                         \
                (name##_t)mrpc_clamp(mrpc_round(input[i] / scale) + zero_point, low, high);     \
        }                                                                                       \
    }                                                                                           \
    MRPC_KERNEL void mrpc_dequantize_##name(const name##_t *input, float *output, int32_t size, \
                                            float scale, int32_t zero_point)                    \
    {                                                                                           \
        for (int32_t i = 0; i < size; i++) {                                                    \
            output[i] = scale * (float)(input[i] - zero_point);                                 \
        }                                                                                       \
    }
MRPC_DEFINE_CONVERSIONS(int8, INT8_MIN, INT8_MAX)
MRPC_DEFINE_CONVERSIONS(uint8, 0, UINT8_MAX)
MRPC_DEFINE_CONVERSIONS(int16, INT16_MIN, INT16_MAX)

#endif
