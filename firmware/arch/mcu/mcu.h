/* What the microcontroller families share: the layout of sections.ld, and the start of C. */
#ifndef MICRORPC_MCU_H
#define MICRORPC_MCU_H

#include "microrpc/board.h"

#define MRPC_REGISTER(address) (*(volatile uint32_t *)(uintptr_t)(address))

extern uint8_t mrpc_flash_start[], mrpc_ram_start[], mrpc_code_start[], mrpc_code_end[];
extern uint8_t mrpc_stack_start[], mrpc_tensors_start[], mrpc_tensors_end[];

/* For mrpc_board_start_timer: `read` is a counter of this width and rate. Ticks are cycles of the
 * core, or instructions under an emulator. */
void mrpc_mcu_use_counter(mrpc_timer *timer, uint64_t (*read)(void), uint8_t bits, uint32_t hz,
                          uint32_t core_hz);

/* Set up data, run constructors, and call main. */
void mrpc_mcu_start(void);

#endif
