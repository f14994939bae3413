/* What a 32-bit RISC-V board builds on: machine mode, with SiFive's CLINT at 0x02000000 and PLIC at
 * 0x0c000000. It is left to define mrpc_board_init, mrpc_board_write, mrpc_board_sleep_ms,
 * mrpc_board_start_timer and mrpc_board_reset. */
#ifndef MICRORPC_RISCV_H
#define MICRORPC_RISCV_H

#include "mcu.h"

/* Call `handler` for PLIC source `source`, 1 to 63, and enable interrupts. There is room for one.
 */
void mrpc_riscv_attach(unsigned source, void (*handler)(void));

/* The CLINT's mtime. */
uint64_t mrpc_riscv_time(void);

/* Sleep for this long on mtime, which counts at `timer_hz`. */
void mrpc_riscv_sleep_ms(uint32_t milliseconds, uint32_t timer_hz);

/* mcycle, and its rate. Under an emulator it counts virtual nanoseconds. */
uint64_t mrpc_riscv_cycles(void);
#define MRPC_RISCV_EMULATED_CYCLES_PER_SECOND 1000000000u

/* For mrpc_board_start_timer: count on mcycle. */
void mrpc_riscv_start_timer(mrpc_timer *timer, uint32_t core_hz);

/* Start the firmware again, with no reset of the hardware. */
__attribute__((noreturn)) void mrpc_start(void);

#endif
