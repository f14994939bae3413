/* Private: keep a board's other banks of RAM out of the memory that is made read-only. */
#ifndef MICRORPC_BANKS_H
#define MICRORPC_BANKS_H

#include "mcu.h"

typedef struct {
    uintptr_t start, end;
} mrpc_extent;

/* The least part of `whole` that holds all that the regions have there. It is empty, at the end of
 * `whole`, if they have nothing. It reads only constants, so it may run before data is set up. */
static inline mrpc_extent mrpc_banks_within(mrpc_extent whole)
{
    mrpc_extent banks = {whole.end, whole.start};
    for (const mrpc_region *region = mrpc_board_regions; region->start; region++) {
        uintptr_t start = (uintptr_t)region->start;
        uintptr_t end = (uintptr_t)region->end;
        if (start < whole.end && end > whole.start) {
            banks.start = start < banks.start ? start : banks.start;
            banks.end = end > banks.end ? end : banks.end;
        }
    }
    banks.start = banks.start < whole.start ? whole.start : banks.start;
    banks.end = banks.end > whole.end || banks.end <= banks.start ? whole.end : banks.end;
    return banks;
}

#endif
