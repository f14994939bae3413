/* What a Cortex-M board builds on. It is left to define mrpc_board_init, mrpc_board_write,
 * mrpc_board_sleep_ms and mrpc_board_start_timer. */
#ifndef MICRORPC_CORTEX_M_H
#define MICRORPC_CORTEX_M_H

#include "mcu.h"

/* Call `handler` for external interrupt `irq`, which is under 128. There is room for four. */
void mrpc_cortex_m_attach(unsigned irq, void (*handler)(void));

/* Sleep for this long on SysTick, which counts the core's clock. */
void mrpc_cortex_m_sleep_ms(uint32_t milliseconds, uint32_t core_hz);

/* For mrpc_board_start_timer: call mrpc_timer_lap on SysTick, every 2^24 cycles from now on. */
void mrpc_cortex_m_lap_on_systick(mrpc_server *server);

/* Unmask interrupts, and sleep until a handler has set `*done`, which starts false. */
void mrpc_cortex_m_sleep_until(const volatile bool *done);

#endif
