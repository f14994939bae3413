#include "recovery.h"
#include "services.h"

#ifdef MRPC_HOSTED
#include <setjmp.h>
static jmp_buf way_back;
#define SAVE_WAY_BACK() setjmp(way_back)
#define TAKE_WAY_BACK() longjmp(way_back, 1)
#else
/* The built-in needs no C library, and saves the FPU's registers, which newlib's setjmp may not. */
static void *way_back[5];
#define SAVE_WAY_BACK() __builtin_setjmp(way_back)
#define TAKE_WAY_BACK() __builtin_longjmp(way_back, 1)
#endif

#define ARMED 0x6d727063u   /* no wild write is likely to leave this */
#define LARGEST_PUSH 128u   /* a push that faults may leave the stack pointer as it was */
#define GUARD_SIZE 0xc0000u /* under the stack, where any access is taken for an overflow */
#define LONGEST_CALL 6u
#define WORDS_SEARCHED 512u

static volatile uint32_t armed;
static const mrpc_server *caller;
static uintptr_t stack_base;
static mrpc_trap noted;
static uintptr_t loaded_start, loaded_end;

/* Not inlined, so that its frame lies below all of its caller's. */
__attribute__((noinline)) static void run_armed(mrpc_server *server, void (*thunk)(mrpc_server *))
{
    stack_base = (uintptr_t)__builtin_frame_address(0);
    caller = server;
    armed = ARMED;
    thunk(server);
#ifdef __thumb__
    __asm__ volatile("dsb; isb" ::: "memory"); /* a buffered store may have yet to fault */
#endif
    if (armed != ARMED) {
        mrpc_board_reset(NULL);
    }
    armed = 0;
}

void mrpc_recovery_run(mrpc_server *server, void (*thunk)(mrpc_server *server))
{
    const mrpc_config *volatile config = server->config;
    volatile bool trapped = true;
    if (SAVE_WAY_BACK() == 0) {
        run_armed(server, thunk);
        trapped = false;
    }
    if (server->config != config) {
        mrpc_board_reset(NULL); /* the function wrote over the server */
    }
    if (trapped) {
        mrpc_report_trap(server, &noted);
    }
    mrpc_arch_resume(trapped);
}

bool mrpc_recovery_armed(void)
{
    return armed == ARMED;
}

bool mrpc_recovery_timed(void)
{
    return mrpc_recovery_armed() && caller->stopwatch;
}

void mrpc_recovery_add_code(uintptr_t start, uintptr_t end)
{
    loaded_start = loaded_end == 0 || start < loaded_start ? start : loaded_start;
    loaded_end = end > loaded_end ? end : loaded_end;
}

bool mrpc_recovery_in_code(uintptr_t address, const void *image_start, const void *image_end)
{
    return (address >= (uintptr_t)image_start + LONGEST_CALL && address <= (uintptr_t)image_end) ||
           (address >= loaded_start + LONGEST_CALL && address <= loaded_end);
}

/* With no unwinder, take whatever on the stack looks like a return address. */
__attribute__((no_sanitize_address)) static void find_callers(uintptr_t sp, uintptr_t link)
{
    size_t found = 0;
    if (mrpc_arch_follows_call(link)) {
        noted.callers[found++] = link;
    }
    const volatile uintptr_t *word = (const uintptr_t *)(sp & ~(uintptr_t)(sizeof *word - 1));
    for (unsigned i = 0; i < WORDS_SEARCHED && (uintptr_t)word < stack_base; i++, word++) {
        if (found < MRPC_MAX_CALLERS && mrpc_arch_follows_call(*word)) {
            noted.callers[found++] = *word;
        }
    }
}

uintptr_t mrpc_recovery_note(const mrpc_trap *trap, uintptr_t sp, uintptr_t link)
{
    if (!mrpc_recovery_armed()) {
        mrpc_board_reset(NULL);
    }
    armed = 0;
    noted = *trap;

    uintptr_t limit = mrpc_arch_stack_limit();
    bool just_below = noted.has_address && limit - 1 - noted.address < GUARD_SIZE;
    bool past_limit = just_below || sp < limit + LARGEST_PUSH || sp > stack_base;
    if (past_limit && (noted.cause == MRPC_TRAP_BAD_ADDRESS || noted.cause == MRPC_TRAP_OTHER)) {
        noted.cause = MRPC_TRAP_STACK_OVERFLOW;
    }
    /* A frame that leaps past the limit leaves only stale words between there and its caller. */
    if (!noted.expression && sp + WORDS_SEARCHED >= limit) {
        find_callers(sp < limit ? limit : sp, link);
    }
    return stack_base;
}

void mrpc_recovery_unwind(void)
{
    TAKE_WAY_BACK();
}

void mrpc_raise(const mrpc_trap *trap)
{
    mrpc_recovery_note(trap, (uintptr_t)__builtin_frame_address(0), 0);
    mrpc_recovery_unwind();
}
