/* Interrupts, faults and sleep on RISC-V. */
#include "banks.h"
#include "recovery.h"
#include "riscv.h"

#define MTIMECMP_LOW MRPC_REGISTER(0x02004000u)
#define MTIMECMP_HIGH MRPC_REGISTER(0x02004004u)
#define MTIME_LOW MRPC_REGISTER(0x0200bff8u)
#define MTIME_HIGH MRPC_REGISTER(0x0200bffcu)
#define PLIC_PRIORITY(source) MRPC_REGISTER(0x0c000000u + 4u * (source))
#define PLIC_ENABLE(word) MRPC_REGISTER(0x0c002000u + 4u * (word))
#define PLIC_THRESHOLD MRPC_REGISTER(0x0c200000u)
#define PLIC_CLAIM MRPC_REGISTER(0x0c200004u)

#define MSTATUS_MIE (1u << 3)
#define PMP_FORBIDDEN_BLOCK 0x98u /* locked, a power of two */
#define PMP_READ_ONLY_RANGE 0x8du /* locked, up from the entry before, read and execute */
#define MIE_TIMER (1u << 7)
#define MIE_EXTERNAL (1u << 11)
#define TIMER_INTERRUPT 0x80000007u
#define EXTERNAL_INTERRUPT 0x8000000bu

#define WITH_CSRS(code) ".option push; .option arch, +zicsr; " code "; .option pop"
#define CSR_READ(name, value) __asm__ volatile(WITH_CSRS("csrr %0, " #name) : "=r"(value))
#define CSR_SET(name, bits) \
    __asm__ volatile(WITH_CSRS("csrs " #name ", %0") : : "r"(bits) : "memory")
#define CSR_WRITE(name, value) \
    __asm__ volatile(WITH_CSRS("csrw " #name ", %0") : : "r"(value) : "memory")
#define CSR_CLEAR(name, bits) \
    __asm__ volatile(WITH_CSRS("csrc " #name ", %0") : : "r"(bits) : "memory")

void mrpc_riscv_protect_memory(void);
void mrpc_riscv_trap(uintptr_t sp, uintptr_t ra);

static void (*attached)(void);
static volatile bool in_handler, stop_wanted, timer_expired;

/* Runs before data is set up. Only locked entries bind machine mode. Entry 0 forbids the first 256
 * bytes, and no more, since SiFive's debug module lies just above. Entries 2 and 4 make all from
 * the start of flash to the start of RAM read-only, which also catches the stack, bar any banks of
 * RAM. */
void mrpc_riscv_protect_memory(void)
{
    mrpc_extent whole = {(uintptr_t)mrpc_flash_start, (uintptr_t)mrpc_ram_start};
    mrpc_extent banks = mrpc_banks_within(whole);
    CSR_WRITE(pmpaddr0, 256 / 8 - 1);
    CSR_WRITE(pmpaddr1, whole.start >> 2);
    CSR_WRITE(pmpaddr2, banks.start >> 2);
    if (banks.end != whole.end) {
        CSR_WRITE(pmpaddr3, (banks.end + 3) >> 2);
        CSR_WRITE(pmpaddr4, whole.end >> 2);
        CSR_WRITE(pmpcfg1, PMP_READ_ONLY_RANGE);
    }
    CSR_WRITE(pmpcfg0, PMP_FORBIDDEN_BLOCK | PMP_READ_ONLY_RANGE << 16);
}

void mrpc_riscv_attach(unsigned source, void (*handler)(void))
{
    attached = handler;
    PLIC_ENABLE(0) = PLIC_ENABLE(1) = 0; /* a reset leaves them undefined */
    PLIC_ENABLE(source / 32) = 1u << source % 32;
    PLIC_PRIORITY(source) = 1;
    PLIC_THRESHOLD = 0;
    PLIC_CLAIM = source; /* in case the firmware restarted from inside the handler */
    mrpc_arch_resume(false);
}

/* By exception code, for the eight that are the program's own fault. */
static const uint8_t causes[] = {
    MRPC_TRAP_MISALIGNED,          MRPC_TRAP_BAD_ADDRESS,         /* a fetch */
    MRPC_TRAP_ILLEGAL_INSTRUCTION, MRPC_TRAP_ILLEGAL_INSTRUCTION, /* or ebreak */
    MRPC_TRAP_MISALIGNED,          MRPC_TRAP_BAD_ADDRESS,         /* a load */
    MRPC_TRAP_MISALIGNED,          MRPC_TRAP_BAD_ADDRESS,         /* a store */
};

static void serve_interrupts(void)
{
    in_handler = true;
    for (uint32_t source; (source = PLIC_CLAIM) != 0; PLIC_CLAIM = source) {
        attached();
    }
    in_handler = false;
}

void mrpc_riscv_trap(uintptr_t sp, uintptr_t ra)
{
    uint32_t code;
    CSR_READ(mcause, code);
    if (in_handler) {
        mrpc_board_reset(NULL);
    }
    if (code == TIMER_INTERRUPT) {
        CSR_CLEAR(mie, MIE_TIMER);
        timer_expired = true;
        return;
    }
    if (code == EXTERNAL_INTERRUPT) {
        stop_wanted = false;
        serve_interrupts();
        if (!stop_wanted || !mrpc_recovery_armed()) {
            return;
        }
    }

    mrpc_trap trap = {.cause = code == EXTERNAL_INTERRUPT ? MRPC_TRAP_STOPPED : MRPC_TRAP_OTHER};
    CSR_READ(mepc, trap.pc);
    if (code < sizeof causes) {
        trap.cause = causes[code];
        trap.has_address = trap.cause != MRPC_TRAP_ILLEGAL_INSTRUCTION;
        CSR_READ(mtval, trap.address);
    }
    mrpc_recovery_note(&trap, sp, ra);
    mrpc_recovery_unwind(); /* machine mode needs no mret to go on */
}

void mrpc_arch_stop_call(void *context)
{
    (void)context;
    stop_wanted = true;
}

void mrpc_arch_resume(bool trapped)
{
    (void)trapped;
    __asm__ volatile("la tp, mrpc_thread_start"); /* a module sets its own */
    CSR_SET(mie, MIE_EXTERNAL);
    CSR_SET(mstatus, MSTATUS_MIE);
}

bool mrpc_arch_follows_call(uintptr_t address)
{
    if (address & 1 || !mrpc_recovery_in_code(address, mrpc_code_start, mrpc_code_end)) {
        return false;
    }
    const uint16_t *next = (const uint16_t *)address;
    bool jal_or_jalr = (next[-2] & 0x0ff7) == 0x00e7; /* with ra as the destination */
    bool c_jal = (next[-1] & 0xe003) == 0x2001;
    bool c_jalr = (next[-1] & 0xf07f) == 0x9002;
    return jal_or_jalr || c_jal || c_jalr;
}

/* wfi wakes for an interrupt that is pending though masked, so none can slip in before it. */
void mrpc_board_idle(const mrpc_server *server)
{
    CSR_CLEAR(mstatus, MSTATUS_MIE);
    if (!mrpc_pending(server)) {
        __asm__ volatile("wfi");
    }
    CSR_SET(mstatus, MSTATUS_MIE);
}

uint64_t mrpc_riscv_time(void)
{
    uint32_t high, low;
    do {
        high = MTIME_HIGH;
        low = MTIME_LOW;
    } while (high != MTIME_HIGH);
    return (uint64_t)high << 32 | low;
}

uint64_t mrpc_riscv_cycles(void)
{
    uint32_t high, low, high_again;
    do {
        CSR_READ(mcycleh, high);
        CSR_READ(mcycle, low);
        CSR_READ(mcycleh, high_again);
    } while (high != high_again);
    return (uint64_t)high << 32 | low;
}

void mrpc_riscv_start_timer(mrpc_timer *timer, uint32_t core_hz)
{
    uint32_t hz = mrpc_board_emulated() ? MRPC_RISCV_EMULATED_CYCLES_PER_SECOND : core_hz;
    mrpc_mcu_use_counter(timer, mrpc_riscv_cycles, 64, hz, core_hz);
}

void mrpc_riscv_sleep_ms(uint32_t milliseconds, uint32_t timer_hz)
{
    uint64_t end = mrpc_riscv_time() + ((uint64_t)milliseconds * timer_hz + 999) / 1000 + 1;
    MTIMECMP_LOW = UINT32_MAX; /* so that no value in between is too early */
    MTIMECMP_HIGH = (uint32_t)(end >> 32);
    MTIMECMP_LOW = (uint32_t)end;
    while (mrpc_riscv_time() < end) {
        CSR_CLEAR(mstatus, MSTATUS_MIE);
        CSR_SET(mie, MIE_TIMER);
        if (mrpc_recovery_timed()) {
            timer_expired = false;
            CSR_SET(mstatus, MSTATUS_MIE);
            while (!timer_expired) {
            }
        } else {
            __asm__ volatile("wfi");
        }
        CSR_SET(mstatus, MSTATUS_MIE);
    }
}

bool mrpc_arch_prepare_code(void *start, void *end)
{
    (void)start;
    (void)end;
    __asm__ volatile(".option push; .option arch, +zifencei; fence.i; .option pop" ::: "memory");
    return true;
}
