/* Mean and arg-max. */
#ifndef MICRORPC_KERNELS_REDUCE_H
#define MICRORPC_KERNELS_REDUCE_H

#include "fixed_point.h"
#include "walk.h"

/* In both walks, `a` is the input. */
typedef struct {
    mrpc_walk kept, reduced;
    int32_t count; /* of the elements in one mean */

    /* For int8. The factor includes the division. */
    int32_t input_zero_point, output_zero_point;
    mrpc_factor factor;
} mrpc_mean_layer;

MRPC_INLINE int8_t mrpc_mean_of_int8(const mrpc_mean_layer *layer, const int8_t *first)
{
    int32_t sum = -layer->input_zero_point * layer->count;
    MRPC_EACH_ELEMENT(&layer->reduced, sum += first[a_at]);
    return mrpc_requantize(sum, &layer->factor, 2 * layer->output_zero_point + 1);
}

MRPC_INLINE float mrpc_mean_of_float(const mrpc_mean_layer *layer, const float *first)
{
    float sum = 0;
    MRPC_EACH_ELEMENT(&layer->reduced, sum += first[a_at]);
    return sum / (float)layer->count;
}

MRPC_KERNEL void mrpc_mean_int8(const mrpc_mean_layer *layer, const int8_t *input, int8_t *output)
{
    MRPC_EACH_ELEMENT(&layer->kept, *output++ = mrpc_mean_of_int8(layer, input + a_at));
}

MRPC_KERNEL void mrpc_mean_float(const mrpc_mean_layer *layer, const float *input, float *output)
{
    MRPC_EACH_ELEMENT(&layer->kept, *output++ = mrpc_mean_of_float(layer, input + a_at));
}

/* The input is [outer, length, inner], and the first of equals wins. */
typedef struct {
    int32_t outer, length, inner;
    bool wide; /* whether the output is int64, and not int32 */
} mrpc_arg_max_layer;

#define MRPC_DEFINE_ARG_MAX(name, type)                                                     \
    MRPC_KERNEL void name(const mrpc_arg_max_layer *layer, const type *input, void *output) \
    {                                                                                       \
        const int32_t inner = layer->inner;                                                 \
        for (int32_t at = 0; at < layer->outer * inner; at++) {                             \
            const type *first = input + at / inner * layer->length * inner + at % inner;    \
            int32_t best = 0;                                                               \
            for (int32_t i = 1; i < layer->length; i++) {                                   \
                best = first[i * inner] > first[best * inner] ? i : best;                   \
            }                                                                               \
            if (layer->wide) {                                                              \
                ((int64_t *)output)[at] = best;                                             \
            } else {                                                                        \
                ((int32_t *)output)[at] = best;                                             \
            }                                                                               \
        }                                                                                   \
    }
MRPC_DEFINE_ARG_MAX(mrpc_arg_max_int8, int8_t)
MRPC_DEFINE_ARG_MAX(mrpc_arg_max_float, float)

#endif
