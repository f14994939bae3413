/* Add, subtract and multiply, with broadcasting. */
#ifndef MICRORPC_KERNELS_ARITHMETIC_H
#define MICRORPC_KERNELS_ARITHMETIC_H

#include "fixed_point.h"
#include "walk.h"

/* An operand on its way to the scale that both share: (value x gain + offset) x factor. The gain
 * adds bits of precision. The factor takes the short sequence. */
typedef struct {
    int32_t gain, offset;
    mrpc_factor factor;
} mrpc_addend;

typedef struct {
    mrpc_walk walk;
    mrpc_addend a, b;
    int32_t b_sign, output_zero_point;
    mrpc_factor output_factor;
} mrpc_add_int8_layer;

MRPC_INLINE int32_t mrpc_rescale(const mrpc_addend *addend, int32_t value)
{
    return (mrpc_doubled_product(value * addend->gain + addend->offset, addend->factor) + 1) >> 1;
}

MRPC_INLINE int8_t mrpc_add_element(const mrpc_add_int8_layer *layer, int32_t a, int32_t b)
{
    int32_t sum = mrpc_rescale(&layer->a, a) + layer->b_sign * mrpc_rescale(&layer->b, b);
    return mrpc_requantize(sum, &layer->output_factor, 2 * layer->output_zero_point + 1);
}

MRPC_KERNEL void mrpc_add_int8(const mrpc_add_int8_layer *layer, const int8_t *a, const int8_t *b,
                               int8_t *restrict output)
{
    MRPC_EACH_ELEMENT(&layer->walk, *output++ = mrpc_add_element(layer, a[a_at], b[b_at]));
}

typedef struct {
    mrpc_walk walk;
    int32_t a_zero_point, b_zero_point, output_zero_point;
    mrpc_factor output_factor;
} mrpc_mul_int8_layer;

MRPC_INLINE int8_t mrpc_mul_element(const mrpc_mul_int8_layer *layer, int32_t a, int32_t b)
{
    return mrpc_requantize((a - layer->a_zero_point) * (b - layer->b_zero_point),
                           &layer->output_factor, 2 * layer->output_zero_point + 1);
}

MRPC_KERNEL void mrpc_mul_int8(const mrpc_mul_int8_layer *layer, const int8_t *a, const int8_t *b,
                               int8_t *restrict output)
{
    MRPC_EACH_ELEMENT(&layer->walk, *output++ = mrpc_mul_element(layer, a[a_at], b[b_at]));
}

MRPC_KERNEL void mrpc_add_float(const mrpc_walk *walk, const float *a, const float *b,
                                float *output)
{
    MRPC_EACH_ELEMENT(walk, *output++ = a[a_at] + b[b_at]);
}

MRPC_KERNEL void mrpc_sub_float(const mrpc_walk *walk, const float *a, const float *b,
                                float *output)
{
    MRPC_EACH_ELEMENT(walk, *output++ = a[a_at] - b[b_at]);
}

MRPC_KERNEL void mrpc_mul_float(const mrpc_walk *walk, const float *a, const float *b,
                                float *output)
{
    MRPC_EACH_ELEMENT(walk, *output++ = a[a_at] * b[b_at]);
}

#endif
