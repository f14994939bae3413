/* Functions whose cost is known. */
#include <stddef.h>
#include <stdint.h>

/* Two instructions a turn on every emulated CPU. */
void spin(uint32_t turns)
{
#if defined(__thumb__)
    __asm__ volatile(".syntax unified; 1: subs %0, #1; bne 1b" : "+l"(turns) : : "cc");
#elif defined(__riscv)
    __asm__ volatile("1: addi %0, %0, -1; bnez %0, 1b" : "+r"(turns));
#elif defined(__i386__)
    __asm__ volatile("1: dec %0; jnz 1b" : "+r"(turns) : : "cc");
#else
    while (turns--) {
        __asm__ volatile("");
    }
#endif
}

void spin_masked(uint32_t turns)
{
#if defined(__thumb__)
    __asm__ volatile("cpsid i");
#elif defined(__riscv)
    __asm__ volatile(".insn i 0x73, 7, x0, x8, 0x300"); /* csrci mstatus, MIE */
#elif defined(__i386__)
    __asm__ volatile("cli");
#endif
    spin(turns);
}

void empty(void)
{
}

uint32_t calls;

/* Adds one to each element. */
void bump(int32_t *values, size_t size)
{
    calls++;
    while (size--) {
        values[size]++;
    }
}

int32_t first_seen;

void look(int32_t *values)
{
    first_seen = values[0]++;
}

__attribute__((no_sanitize("address"))) void use_stack(void)
{
    volatile uint8_t bytes[1000];
    for (size_t i = 0; i < sizeof bytes; i++) {
        bytes[i] = 1;
    }
}

void crash_on_third_call(void)
{
    static unsigned count;
    if (++count == 3) {
        __builtin_trap();
    }
}

void hang(void)
{
    for (;;) {
        __asm__ volatile("");
    }
}
