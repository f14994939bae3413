/* Move elements about: transpose, slice, pad, concatenate and look up. */
#ifndef MICRORPC_KERNELS_COPY_H
#define MICRORPC_KERNELS_COPY_H

#include "walk.h"

/* Runs of `run` bytes, from `a` to `b`. All offsets and strides are in bytes. */
typedef struct {
    mrpc_walk walk;
    int32_t run, from, to;
} mrpc_copy_layer;

MRPC_KERNEL void mrpc_copy(const mrpc_copy_layer *layer, const void *input, void *output)
{
    const uint8_t *from = (const uint8_t *)input + layer->from;
    uint8_t *to = (uint8_t *)output + layer->to;
    const size_t run = (size_t)layer->run;
    if (run == 1) {
        MRPC_EACH_ELEMENT(&layer->walk, to[b_at] = from[a_at]);
    } else if (run == 4) {
        MRPC_EACH_ELEMENT(&layer->walk, memcpy(to + b_at, from + a_at, 4));
    } else {
        MRPC_EACH_ELEMENT(&layer->walk, memcpy(to + b_at, from + a_at, run));
    }
}

/* Any function from one byte to another is a table, which the generator works out. */
MRPC_KERNEL void mrpc_look_up(const uint8_t table[256], const void *input, void *output,
                              int32_t size)
{
    for (int32_t i = 0; i < size; i++) {
        ((uint8_t *)output)[i] = table[((const uint8_t *)input)[i]];
    }
}

/* mrpc_copy, through a table. */
MRPC_KERNEL void mrpc_copy_through(const mrpc_copy_layer *layer, const uint8_t table[256],
                                   const void *input, void *output)
{
    const uint8_t *from = (const uint8_t *)input + layer->from;
    uint8_t *to = (uint8_t *)output + layer->to;
    MRPC_EACH_ELEMENT(&layer->walk, mrpc_look_up(table, from + a_at, to + b_at, layer->run));
}

/* `count` copies of an element of `size` bytes. */
MRPC_KERNEL void mrpc_fill(const void *element, int32_t size, void *output, int32_t count)
{
    if (size == 1) {
        memset(output, *(const uint8_t *)element, (size_t)count);
        return;
    }
    for (int32_t i = 0; i < count; i++) {
        memcpy((uint8_t *)output + i * size, element, (size_t)size);
    }
}

#endif
