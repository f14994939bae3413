/* Depthwise convolution on int8, four channels by two taps at a time.
 *
 * For each pixel, a table says where each tap's channels lie: in the input, or in a pixel of zero
 * points. The taps are padded to an even number. The zero point's share is folded into the biases.
 *
 * For taps s and t, the weights of four channels are s0 s1 t0 t1 s2 s3 t2 t3. The channels that
 * are left over, or all of them if there is a depth multiplier, follow one by one. */
#ifndef MICRORPC_KERNELS_DEPTHWISE_INT8_H
#define MICRORPC_KERNELS_DEPTHWISE_INT8_H

#include "fixed_point.h"
#include "window.h"

typedef struct {
    mrpc_window window;
    int32_t taps;             /* even */
    int32_t grouped_channels; /* those that go in fours */
    int32_t input_zero_point, output_zero_point;
    const int8_t *weights;
    const int32_t *biases;
    const mrpc_factor *factors;
    int32_t factor_step; /* 0 if all channels share one */
} mrpc_depthwise_int8_layer;

/* `taps` ends with two null pointers. */
MRPC_INLINE const int8_t *mrpc_multiply_taps(int32_t sums[4], const int8_t *weights,
                                             const int8_t *const *taps, int32_t channel)
{
#if MRPC_DSP
    uint32_t s, t, low, w, wide;
    __asm__ volatile(
        "ldrd %[s], %[t], [%[taps]], #8\n"
        "1: ldr %[s], [%[s], %[channel]]\n"
        "ldr %[t], [%[t], %[channel]]\n"
        "pkhbt %[low], %[s], %[t], lsl #16\n" /* s0 s1 t0 t1 */
        "pkhtb %[t], %[t], %[s], asr #16\n"   /* s2 s3 t2 t3 */
        "ldr %[w], [%[weights]], #8\n"
        "sxtb16 %[s], %[low]\n"
        "sxtb16 %[wide], %[w]\n"
        "smlad %[sum0], %[s], %[wide], %[sum0]\n"
        "sxtb16 %[s], %[low], ror #8\n"
        "sxtb16 %[wide], %[w], ror #8\n"
        "smlad %[sum1], %[s], %[wide], %[sum1]\n"
        "ldr %[w], [%[weights], #-4]\n"
        "sxtb16 %[s], %[t]\n"
        "sxtb16 %[wide], %[w]\n"
        "smlad %[sum2], %[s], %[wide], %[sum2]\n"
        "sxtb16 %[s], %[t], ror #8\n"
        "sxtb16 %[wide], %[w], ror #8\n"
        "smlad %[sum3], %[s], %[wide], %[sum3]\n"
        "ldrd %[s], %[t], [%[taps]], #8\n"
        "cmp %[s], #0\n"
        "bne 1b"
        : [sum0] "+r"(sums[0]), [sum1] "+r"(sums[1]), [sum2] "+r"(sums[2]), [sum3] "+r"(sums[3]),
          [weights] "+r"(weights), [taps] "+r"(taps), [s] "=&r"(s), [t] "=&r"(t), [low] "=&r"(low),
          [w] "=&r"(w), [wide] "=&r"(wide)
        : [channel] "r"(channel)
        : "cc", "memory");
#else
    for (; taps[0]; taps += 2, weights += 8) {
        const int8_t *s = taps[0] + channel, *t = taps[1] + channel;
        sums[0] = mrpc_wrapping_add(sums[0], (int32_t)s[0] * weights[0] + t[0] * weights[2]);
        sums[1] = mrpc_wrapping_add(sums[1], (int32_t)s[1] * weights[1] + t[1] * weights[3]);
        sums[2] = mrpc_wrapping_add(sums[2], (int32_t)s[2] * weights[4] + t[2] * weights[6]);
        sums[3] = mrpc_wrapping_add(sums[3], (int32_t)s[3] * weights[5] + t[3] * weights[7]);
    }
#endif
    return weights;
}

MRPC_KERNEL void mrpc_depthwise_pixel(const mrpc_depthwise_int8_layer *layer,
                                      const int8_t *const *taps, int8_t *output)
{
    const int8_t *weights = layer->weights;
    const int32_t *bias = layer->biases;
    const mrpc_factor *factor = layer->factors;
    const int32_t step = layer->factor_step, grouped = layer->grouped_channels;
    const int32_t rounding = 2 * layer->output_zero_point + 1;

    for (int32_t channel = 0; channel != grouped; channel += 4, bias += 4, output += 4) {
        int32_t sums[4] = {bias[0], bias[1], bias[2], bias[3]};
        weights = mrpc_multiply_taps(sums, weights, taps, channel);
        output[0] = mrpc_requantize(sums[0], factor, rounding);
        output[1] = mrpc_requantize(sums[1], factor += step, rounding);
        output[2] = mrpc_requantize(sums[2], factor += step, rounding);
        output[3] = mrpc_requantize(sums[3], factor += step, rounding);
        factor += step;
    }

    const mrpc_window *window = &layer->window;
    for (int32_t channel = grouped; channel < window->input_channels; channel++) {
        for (int32_t n = window->output_channels; n > 0; n -= window->input_channels) {
            int32_t sum = *bias++;
            for (const int8_t *const *tap = taps; *tap; tap += 2, weights += 2) {
                sum = mrpc_wrapping_add(sum, (int32_t)tap[0][channel] * weights[0] +
                                                 tap[1][channel] * weights[1]);
            }
            *output++ = mrpc_requantize(sum, factor, rounding);
            factor += step;
        }
    }
}

/* `scratch` has 8 bytes for each of taps + 2, and then one for each input channel. */
MRPC_KERNEL void mrpc_depthwise_int8(const mrpc_depthwise_int8_layer *layer, const int8_t *input,
                                     int8_t *output, void *scratch)
{
    const mrpc_window *window = &layer->window;
    const int32_t count = window->y.kernel * window->x.kernel;
    const int32_t pixel_step = window->x.stride * window->input_channels;
    const int8_t **taps = (const int8_t **)scratch;
    int8_t *zeros = (int8_t *)scratch + 8 * (layer->taps + 2);
    memset(zeros, layer->input_zero_point, (size_t)window->input_channels);
    taps[layer->taps - 1] = zeros;
    taps[layer->taps] = taps[layer->taps + 1] = NULL;

    for (int32_t batch = 0; batch < window->batches; batch++, input += mrpc_image_size(window)) {
        for (int32_t row = 0; row < window->y.output; row++) {
            mrpc_reach y = mrpc_reach_at(&window->y, row);
            bool was_inside = false;
            for (int32_t column = 0; column < window->x.output; column++) {
                mrpc_reach x = mrpc_reach_at(&window->x, column);
                bool inside = (y.end - y.first) * (x.end - x.first) == count;
                if (inside && was_inside) {
                    for (const int8_t **tap = taps; tap != taps + count; tap++) {
                        *tap += pixel_step;
                    }
                } else {
                    for (int32_t i = 0; i < count; i++) {
                        taps[i] = zeros;
                    }
                    for (int32_t ty = y.first; ty < y.end; ty++) {
                        for (int32_t tx = x.first; tx < x.end; tx++) {
                            taps[ty * window->x.kernel + tx] =
                                input + mrpc_tap_offset(window, y, x, ty, tx);
                        }
                    }
                }
                was_inside = inside;
                mrpc_depthwise_pixel(layer, taps, output);
                output += window->output_channels;
            }
        }
    }
}

#endif
