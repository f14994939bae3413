/* Arm's instructions on pairs of 16-bit numbers. */
#ifndef MICRORPC_KERNELS_DSP_H
#define MICRORPC_KERNELS_DSP_H

#include "kernel.h"

#if MRPC_DSP
/* At any alignment. */
MRPC_INLINE uint32_t mrpc_load_word(const void *bytes)
{
    uint32_t word;
    __builtin_memcpy(&word, bytes, sizeof word);
    return word;
}

MRPC_INLINE void mrpc_store_word(void *bytes, uint32_t word)
{
    __builtin_memcpy(bytes, &word, sizeof word);
}

/* Bytes 0 and 2, sign-extended and added to the halves of `pair`. */
MRPC_INLINE uint32_t mrpc_add_even_bytes(uint32_t pair, uint32_t word)
{
    __asm__("sxtab16 %0, %1, %2" : "=r"(pair) : "r"(pair), "r"(word));
    return pair;
}

/* Likewise bytes 1 and 3. */
MRPC_INLINE uint32_t mrpc_add_odd_bytes(uint32_t pair, uint32_t word)
{
    __asm__("sxtab16 %0, %1, %2, ror #8" : "=r"(pair) : "r"(pair), "r"(word));
    return pair;
}

/* `sum` plus the products of the halves. */
MRPC_INLINE int32_t mrpc_dot_pair(uint32_t a, uint32_t b, int32_t sum)
{
    __asm__("smlad %0, %1, %2, %0" : "+r"(sum) : "r"(a), "r"(b));
    return sum;
}
#endif

#endif
