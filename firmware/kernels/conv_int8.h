/* Convolution on int8, as a matrix product, two pixels by two channels at a time.
 *
 * A patch is what lies under the window, in a row, padded to a multiple of four bytes. Two patches
 * are widened to 16 bits, less the zero point, and interleaved: elements 0 to 3 of patches a and b
 * become a0 a2 b0 b2 a1 a3 b1 b3, the order in which Arm's SXTB16 unpacks a word.
 *
 * The weights match: those of channels c and d become c0 d0 c2 d2 c1 d1 c3 d3. A last channel with
 * no partner stays in its own order. */
#ifndef MICRORPC_KERNELS_CONV_INT8_H
#define MICRORPC_KERNELS_CONV_INT8_H

#include "dsp.h"
#include "fixed_point.h"
#include "window.h"

typedef struct {
    mrpc_window window;
    int32_t patch_size;
    int32_t input_zero_point, output_zero_point;
    const int8_t *weights;
    const int32_t *biases;
    const mrpc_factor *factors;
    int32_t factor_step; /* 0 if all channels share one */
} mrpc_conv_int8_layer;

MRPC_INLINE void mrpc_copy_short(int8_t *to, const int8_t *from, int32_t size)
{
#if MRPC_DSP
    for (; size >= 4; size -= 4, to += 4, from += 4) {
        mrpc_store_word(to, mrpc_load_word(from));
        __asm__(""); /* or the compiler calls memcpy, which a small C library does by the byte */
    }
    if (size & 2) {
        __builtin_memcpy(to, from, 2);
    }
    if (size & 1) {
        to[size - 1] = from[size - 1];
    }
#else
    memcpy(to, from, (size_t)size);
#endif
}

/* Copy the pixels under the window to `patch`. Padding stands for zero. */
MRPC_KERNEL void mrpc_gather_patch(const mrpc_conv_int8_layer *layer, const int8_t *image,
                                   const mrpc_reach *y, int32_t column, int8_t *patch)
{
    const mrpc_window *window = &layer->window;
    mrpc_reach x = mrpc_reach_at(&window->x, column);
    int32_t channels = window->input_channels;
    int32_t rows = y->end - y->first, taps = x.end - x.first;
    if (rows != window->y.kernel || taps != window->x.kernel) {
        int8_t zero = (int8_t)layer->input_zero_point;
#if MRPC_DSP
        for (int32_t i = 0; i < layer->patch_size; i += 4) {
            mrpc_store_word(patch + i, (uint8_t)zero * 0x01010101u);
        }
#else
        memset(patch, zero, (size_t)layer->patch_size);
#endif
        if (rows == 0 || taps == 0) {
            return;
        }
    }

    int32_t from = mrpc_tap_offset(window, *y, x, y->first, x.first);
    int32_t from_step = window->y.dilation * window->x.input * channels;
    int32_t to = (y->first * window->x.kernel + x.first) * channels;
    int32_t to_step = window->x.kernel * channels;
    if (window->x.dilation == 1) {
        for (; rows != 0; rows--, from += from_step, to += to_step) {
            mrpc_copy_short(patch + to, image + from, taps * channels);
        }
        return;
    }
    for (; rows != 0; rows--, from += from_step, to += to_step) {
        for (int32_t tap = 0; tap < taps; tap++) {
            const int8_t *pixel = image + from + tap * window->x.dilation * channels;
            mrpc_copy_short(patch + to + tap * channels, pixel, channels);
        }
    }
}

/* Write one patch's half of the interleaved pair. */
MRPC_INLINE void mrpc_widen_patch(const int8_t *patch, int32_t size, int32_t zero_point,
                                  int16_t *wide)
{
    const int8_t *end = patch + size;
#if MRPC_DSP
    uint32_t offsets = (uint16_t)-zero_point * 0x10001u;
    do {
        uint32_t word = mrpc_load_word(patch);
        mrpc_store_word(wide, mrpc_add_even_bytes(offsets, word));
        mrpc_store_word(wide + 4, mrpc_add_odd_bytes(offsets, word));
        wide += 8;
    } while ((patch += 4) != end);
#else
    for (; patch != end; patch += 4, wide += 8) {
        wide[0] = (int16_t)(patch[0] - zero_point);
        wide[1] = (int16_t)(patch[2] - zero_point);
        wide[4] = (int16_t)(patch[1] - zero_point);
        wide[5] = (int16_t)(patch[3] - zero_point);
    }
#endif
}

/* The sums for pixels a and b, and channels c and d. */
typedef struct {
    int32_t ac, bc, ad, bd;
} mrpc_tile;

#if MRPC_DSP
/* clang-format off */
/* Four elements: 16 multiplications in 15 instructions. */
#define MRPC_TILE_STEP                     \
    "ldrd %[w0], %[w1], [%[weights]], #8\n" \
    MRPC_TILE_HALF("%[w0]")                \
    MRPC_TILE_HALF("%[w1]")
#define MRPC_TILE_HALF(w)                  \
    "ldrd %[a], %[b], [%[wide]], #8\n"     \
    "sxtb16 %[t], " w "\n"                 \
    "smlad %[ac], %[a], %[t], %[ac]\n"     \
    "smlad %[bc], %[b], %[t], %[bc]\n"     \
    "sxtb16 %[t], " w ", ror #8\n"         \
    "smlad %[ad], %[a], %[t], %[ad]\n"     \
    "smlad %[bd], %[b], %[t], %[bd]\n"
/* clang-format on */

MRPC_INLINE const int8_t *mrpc_multiply_tile(mrpc_tile *tile, const int8_t *weights,
                                             const int16_t *wide, int32_t size)
{
    uint32_t w0, w1, a, b, t;
    /* Two steps a turn. An odd number of steps enters at the second. */
    __asm__ volatile(
        "tst %[size], #4\n"
        "bne 2f\n"
        "1:\n" MRPC_TILE_STEP "2:\n" MRPC_TILE_STEP "subs %[size], #8\n"
        "bgt 1b"
        : [ac] "+r"(tile->ac), [bc] "+r"(tile->bc), [ad] "+r"(tile->ad), [bd] "+r"(tile->bd),
          [weights] "+r"(weights), [wide] "+r"(wide), [size] "+r"(size), [w0] "=&r"(w0),
          [w1] "=&r"(w1), [a] "=&r"(a), [b] "=&r"(b), [t] "=&r"(t)
        :
        : "cc", "memory");
    return weights;
}
#else
MRPC_INLINE const int8_t *mrpc_multiply_tile(mrpc_tile *tile, const int8_t *weights,
                                             const int16_t *wide, int32_t size)
{
    for (const int8_t *end = weights + 2 * size; weights != end; weights += 4, wide += 4) {
        int32_t c0 = weights[0], d0 = weights[1], c1 = weights[2], d1 = weights[3];
        tile->ac = mrpc_wrapping_add(tile->ac, wide[0] * c0 + wide[1] * c1);
        tile->bc = mrpc_wrapping_add(tile->bc, wide[2] * c0 + wide[3] * c1);
        tile->ad = mrpc_wrapping_add(tile->ad, wide[0] * d0 + wide[1] * d1);
        tile->bd = mrpc_wrapping_add(tile->bd, wide[2] * d0 + wide[3] * d1);
    }
    return weights;
}
#endif

/* Channel c alone. */
MRPC_INLINE void mrpc_multiply_half_tile(mrpc_tile *tile, const int8_t *weights,
                                         const int16_t *wide, int32_t size)
{
    for (const int8_t *end = weights + size; weights != end; weights += 4, wide += 8) {
#if MRPC_DSP
        uint32_t even = mrpc_add_even_bytes(0, mrpc_load_word(weights));
        uint32_t odd = mrpc_add_odd_bytes(0, mrpc_load_word(weights));
        tile->ac = mrpc_dot_pair(mrpc_load_word(wide), even, tile->ac);
        tile->bc = mrpc_dot_pair(mrpc_load_word(wide + 2), even, tile->bc);
        tile->ac = mrpc_dot_pair(mrpc_load_word(wide + 4), odd, tile->ac);
        tile->bc = mrpc_dot_pair(mrpc_load_word(wide + 6), odd, tile->bc);
#else
        for (int k = 0; k < 4; k++) {
            const int16_t *pair = wide + (k & 1) * 4 + k / 2;
            tile->ac = mrpc_wrapping_add(tile->ac, pair[0] * weights[k]);
            tile->bc = mrpc_wrapping_add(tile->bc, pair[2] * weights[k]);
        }
#endif
    }
}

/* Every channel of two pixels. Pixel b goes `gap` bytes after a. */
MRPC_KERNEL void mrpc_multiply_patches(const mrpc_conv_int8_layer *layer, const int16_t *wide,
                                       int8_t *output, int32_t gap)
{
    const int8_t *weights = layer->weights;
    const int32_t *bias = layer->biases;
    const mrpc_factor *factor = layer->factors;
    const int32_t size = layer->patch_size, step = layer->factor_step;
    const int32_t rounding = 2 * layer->output_zero_point + 1;
    const int32_t channels = layer->window.output_channels;

    for (int8_t *end = output + (channels & ~1); output != end; output += 2, bias += 2) {
        mrpc_tile tile = {bias[0], bias[0], bias[1], bias[1]};
        weights = mrpc_multiply_tile(&tile, weights, wide, size);
        mrpc_requantize_pair(tile.ac, tile.bc, factor, rounding, output, output + gap);
        factor += step;
        mrpc_requantize_pair(tile.ad, tile.bd, factor, rounding, output + 1, output + gap + 1);
        factor += step;
    }
    if (channels & 1) {
        mrpc_tile tile = {bias[0], bias[0], 0, 0};
        mrpc_multiply_half_tile(&tile, weights, wide, size);
        mrpc_requantize_pair(tile.ac, tile.bc, factor, rounding, output, output + gap);
    }
}

/* `scratch` has 5 x patch_size bytes, or 4 x where the window is one pixel of that size. */
MRPC_KERNEL void mrpc_conv_int8(const mrpc_conv_int8_layer *layer, const int8_t *input,
                                int8_t *output, void *scratch)
{
    const mrpc_window *window = &layer->window;
    const int32_t size = layer->patch_size, channels = window->output_channels;
    const bool pointwise =
        window->y.kernel * window->x.kernel == 1 && window->input_channels == size;
    int16_t *wide = (int16_t *)scratch;
    int8_t *gathered = (int8_t *)scratch + 4 * size;
    const int8_t *patch = gathered;
    int32_t waiting = 0; /* whether pixel a is in place */

    for (int32_t batch = 0; batch < window->batches; batch++, input += mrpc_image_size(window)) {
        for (int32_t row = 0; row < window->y.output; row++) {
            mrpc_reach y = mrpc_reach_at(&window->y, row);
            for (int32_t column = 0; column < window->x.output; column++) {
                if (pointwise) {
                    patch = input + (y.origin * window->x.input + column * window->x.stride) * size;
                } else {
                    mrpc_gather_patch(layer, input, &y, column, gathered);
                }
                mrpc_widen_patch(patch, size, layer->input_zero_point, wide + 2 * waiting);
                if (waiting) {
                    mrpc_multiply_patches(layer, wide, output, channels);
                    output += 2 * channels;
                }
                waiting = !waiting;
            }
        }
    }
    if (waiting) { /* the last pixel is its own partner */
        mrpc_widen_patch(patch, size, layer->input_zero_point, wide + 2);
        mrpc_multiply_patches(layer, wide, output, 0);
    }
}

#endif
