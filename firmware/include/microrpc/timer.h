/* Optional: time functions on the device, for Function.time.
 *
 * Add mrpc_timer_functions to mrpc_config.tables, and point mrpc_config.timer at a counter:
 *
 *     static uint64_t read_cycles(void) { return DWT->CYCCNT; }
 *     static mrpc_timer timer = {.read = read_cycles, .bits = 32, .unit = MRPC_UNIT_CYCLES,
 *                                .counts_per_second = 64000000, .ticks_per_second = 64000000};
 *
 * The time that mrpc_receive and mrpc_timer_lap take is left out of the result. */
#ifndef MICRORPC_TIMER_H
#define MICRORPC_TIMER_H

#include "microrpc/microrpc.h"

#ifdef __cplusplus
extern "C" {
#endif

/* What a tick is. */
enum {
    MRPC_UNIT_CYCLES = 0,
    MRPC_UNIT_INSTRUCTIONS = 1,
    MRPC_UNIT_NS = 2
};

/* Fields that are not set must be zero. */
struct mrpc_timer {
    /* Optional. Called before each measurement, to start the counter. It may set the fields below,
     * or refuse with mrpc_fail. */
    void (*start)(mrpc_server *server, mrpc_timer *timer);

    uint64_t (*read)(void); /* counts up; it is called from the receive interrupt too */
    uint8_t bits;           /* it wraps to 0 at 2^bits: 1 to 64 */
    uint8_t unit;
    uint32_t counts_per_second; /* of the counter */
    uint32_t ticks_per_second;  /* of the unit: for cycles, the core's clock */

    /* Optional, for the peak use of a stack that grows down: the lowest address of the one that
     * mrpc_poll runs on. All that is free of it gets overwritten. */
    void *stack_limit;

    /* Private. */
    volatile uint64_t last, elapsed;
    volatile uint32_t interrupts;
    volatile bool running;
    uint32_t runs;
    uintptr_t stack_top;
};

extern const mrpc_function mrpc_timer_functions[];

/* Read the counter, so that no wrap is missed. mrpc_receive does so too, and a host that waits
 * sends something four times a second. Where that is not enough, call this from a periodic
 * interrupt of the receive interrupt's priority. It does nothing unless a function is timed. */
void mrpc_timer_lap(mrpc_server *server);

#ifdef __cplusplus
}
#endif
#endif
