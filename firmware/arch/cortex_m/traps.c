/* Faults, and stopping a function, on a Cortex-M. Every fault escalates to HardFault. */
#include "cortex_m.h"
#include "recovery.h"

#define ICSR MRPC_REGISTER(0xe000ed04u)
#define CFSR MRPC_REGISTER(0xe000ed28u)
#define HFSR MRPC_REGISTER(0xe000ed2cu)
#define MMFAR MRPC_REGISTER(0xe000ed34u)
#define BFAR MRPC_REGISTER(0xe000ed38u)

#define ICSR_PENDSVSET (1u << 28)
#define CFSR_BAD_FETCH (1u << 0 | 1u << 8)
#define CFSR_MMARVALID (1u << 7)
#define CFSR_BFARVALID (1u << 15)
#define CFSR_MEMORY 0xffffu
#define CFSR_INVSTATE (1u << 17)
#define CFSR_STKOF (1u << 20)
#define CFSR_UNALIGNED (1u << 24)
#define CFSR_DIVBYZERO (1u << 25)

#define PENDSV_EXCEPTION 14u
#define RETURN_TO_PROCESS_STACK (1u << 2)
#define RETURN_WITHOUT_FPU_STATE (1u << 4)
#define XPSR_THUMB (1u << 24)

/* What the core pushes as it takes an exception. */
typedef struct {
    uint32_t r[4], r12, lr, pc, xpsr;
} exception_frame;

uint32_t mrpc_cortex_m_trap(uint32_t exception_return, const uint32_t r4_to_r7[4]);

static void blame_address(mrpc_trap *trap, uintptr_t address)
{
    trap->cause = MRPC_TRAP_BAD_ADDRESS;
    trap->has_address = true;
    trap->address = address;
}

#if __ARM_ARCH_ISA_THUMB >= 2
static void explain(mrpc_trap *trap, const exception_frame *frame, const uint32_t r4_to_r7[4])
{
    uint32_t status = CFSR;
    (void)r4_to_r7;
    if (status & CFSR_MMARVALID) {
        blame_address(trap, MMFAR);
    } else if (status & CFSR_BFARVALID) {
        blame_address(trap, BFAR);
    } else if (frame && status & (CFSR_BAD_FETCH | CFSR_INVSTATE)) {
        blame_address(trap, frame->pc);
    } else if (status & CFSR_STKOF) {
        trap->cause = MRPC_TRAP_STACK_OVERFLOW;
    } else if (status & CFSR_MEMORY) {
        trap->cause = MRPC_TRAP_BAD_ADDRESS;
    } else if (status & CFSR_UNALIGNED) {
        trap->cause = MRPC_TRAP_MISALIGNED;
    } else {
        trap->cause =
            status & CFSR_DIVBYZERO ? MRPC_TRAP_DIVISION_BY_ZERO : MRPC_TRAP_ILLEGAL_INSTRUCTION;
    }
    CFSR = status;
    HFSR = HFSR;
}
#else
/* This core keeps no fault status, so work it out from the instruction. */
static void explain(mrpc_trap *trap, const exception_frame *frame, const uint32_t r4_to_r7[4])
{
    static const uint8_t size_with_register_offset[8] = {4, 2, 1, 1, 4, 2, 1, 2};
    if (!frame) {
        return;
    }
    bool in_ram = frame->pc >= (uintptr_t)mrpc_ram_start && frame->pc < (uintptr_t)mrpc_tensors_end;
    if (!(frame->xpsr & XPSR_THUMB) ||
        !(in_ram || mrpc_recovery_in_code(frame->pc + 6, mrpc_code_start, mrpc_code_end + 4))) {
        blame_address(trap, frame->pc);
        return;
    }

    uint32_t r[8];
    for (unsigned i = 0; i < 8; i++) {
        r[i] = i < 4 ? frame->r[i] : r4_to_r7[i - 4];
    }
    uint32_t instruction = *(const uint16_t *)frame->pc;
    uint32_t base = r[instruction >> 3 & 7];
    uint32_t group = instruction >> 12;
    uint32_t size = 4;
    if (group == 5) { /* load or store with a register offset */
        size = size_with_register_offset[instruction >> 9 & 7];
        blame_address(trap, base + r[instruction >> 6 & 7]);
    } else if (group >= 6 && group <= 8) { /* of a word, byte or halfword, with an immediate */
        size = group == 6 ? 4 : group - 6;
        blame_address(trap, base + (instruction >> 6 & 31) * size);
    } else if (group == 12) { /* of several registers */
        blame_address(trap, r[instruction >> 8 & 7]);
    } else if (group == 9 || (instruction & 0xf600) == 0xb400) { /* on the stack */
        trap->cause = MRPC_TRAP_BAD_ADDRESS;
    } else {
        trap->cause = MRPC_TRAP_ILLEGAL_INSTRUCTION;
    }
    if (trap->address % size != 0) {
        trap->cause = MRPC_TRAP_MISALIGNED;
    }
}
#endif

uint32_t mrpc_cortex_m_trap(uint32_t exception_return, const uint32_t r4_to_r7[4])
{
    uint32_t exception, sp;
    __asm__ volatile("mrs %0, ipsr; mrs %1, psp" : "=r"(exception), "=r"(sp));
    if (exception == PENDSV_EXCEPTION && !mrpc_recovery_armed()) {
        return exception_return; /* the function has returned meanwhile */
    }
    if (!(exception_return & RETURN_TO_PROCESS_STACK)) {
        mrpc_board_reset(NULL); /* an interrupt handler crashed */
    }

    /* On an overflow the core had nowhere to push the frame, and the pc is lost with it. */
    bool pushed = sp > (uintptr_t)mrpc_stack_start && sp < (uintptr_t)mrpc_tensors_start;
    const exception_frame *frame = pushed ? (const exception_frame *)sp : NULL;
    mrpc_trap trap = {.pc = frame ? frame->pc : 0};
    if (exception == PENDSV_EXCEPTION) {
        trap.cause = MRPC_TRAP_STOPPED;
    } else {
        explain(&trap, frame, r4_to_r7);
    }
    uintptr_t room = mrpc_recovery_note(&trap, sp, frame ? frame->lr : 0);

    /* Only an exception return leaves handler mode, so make up a frame to return to. */
    exception_frame *next = (exception_frame *)(room & ~7u) - 1;
    next->pc = (uintptr_t)mrpc_recovery_unwind & ~1u;
    next->xpsr = XPSR_THUMB;
    __asm__ volatile("msr psp, %0" : : "r"(next) : "memory");
    return exception_return | RETURN_WITHOUT_FPU_STATE;
}

/* PendSV follows as soon as the receive interrupt returns. */
void mrpc_arch_stop_call(void *context)
{
    (void)context;
    ICSR = ICSR_PENDSVSET;
}

bool mrpc_arch_follows_call(uintptr_t address)
{
    if (!(address & 1) || !mrpc_recovery_in_code(address - 1, mrpc_code_start, mrpc_code_end)) {
        return false;
    }
    const uint16_t *next = (const uint16_t *)(address - 1);
    bool bl = (next[-2] & 0xf800) == 0xf000 && (next[-1] & 0xd000) == 0xd000;
    bool blx = (next[-1] & 0xff87) == 0x4780;
    return bl || blx;
}
