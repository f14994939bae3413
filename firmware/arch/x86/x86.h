/* A PC's ports, interrupt controller and interval timer. */
#ifndef MICRORPC_X86_H
#define MICRORPC_X86_H

#include <stdint.h>

static inline void outb(uint16_t port, uint8_t value)
{
    __asm__ volatile("outb %0, %1" : : "a"(value), "Nd"(port));
}

static inline uint8_t inb(uint16_t port)
{
    uint8_t value;
    __asm__ volatile("inb %1, %0" : "=a"(value) : "Nd"(port));
    return value;
}

/* Set up paging, traps and the interrupt controller, and enable interrupts. */
void mrpc_x86_init(void);

/* Call `handler` for each interrupt on `line`, 0 to 7. It may be called without one too. */
void mrpc_x86_attach(unsigned line, void (*handler)(void));

/* Between the family's own files. */

#define FIRST_IRQ_VECTOR 32u

typedef struct {
    uint32_t registers[8];
    uint32_t vector, error_code, eip, cs, eflags;
} interrupt_frame;

/* paging.c: map the firmware, its stack and the regions, and nothing else. */
void mrpc_x86_enable_paging(void);

/* traps.c: returns the task gate for double faults. */
uint64_t mrpc_x86_prepare_tasks(void);

/* traps.c: go back from the running function, which crashed or is to be stopped. */
__attribute__((noreturn)) void mrpc_x86_trap(const interrupt_frame *frame);

#endif
