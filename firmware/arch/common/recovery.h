/* The way back from a function that traps, which all CPU families share. */
#ifndef MICRORPC_RECOVERY_H
#define MICRORPC_RECOVERY_H

#include "microrpc/board.h"
#include "microrpc/trap.h"

#if __STDC_HOSTED__ && (defined(__unix__) || defined(__APPLE__))
#define MRPC_HOSTED
#endif

extern const size_t mrpc_stack_size;

/* mrpc_config.run. */
void mrpc_recovery_run(mrpc_server *server, void (*thunk)(mrpc_server *server));

/* Whether a called function is running, so that there is something to stop. */
bool mrpc_recovery_armed(void);

/* Whether that function is under the stopwatch. A sleep must then keep the CPU awake: a halted
 * core may stop its cycle counter, and an emulator wakes it as late as the host's load decides. */
bool mrpc_recovery_timed(void);

/* Note a trap, with the stack pointer and the link register (or 0) as they then were. A bad address
 * at the stack's limit becomes an overflow. If no function is running, the server itself is at
 * fault, and this resets the board. Returns a stack pointer at which mrpc_recovery_unwind may run.
 */
uintptr_t mrpc_recovery_note(const mrpc_trap *trap, uintptr_t sp, uintptr_t link);

/* Go back into mrpc_recovery_run, after mrpc_recovery_note. */
__attribute__((noreturn)) void mrpc_recovery_unwind(void);

/* Note that code has been loaded here, so that its return addresses are known as such. */
void mrpc_recovery_add_code(uintptr_t start, uintptr_t end);

/* Whether an instruction's worth of the firmware's code, or of loaded code, lies before `address`.
 */
bool mrpc_recovery_in_code(uintptr_t address, const void *image_start, const void *image_end);

/* Each CPU family provides the rest. */

/* Make what was just written here fit to execute. Returns false if it cannot be. */
bool mrpc_arch_prepare_code(void *start, void *end);

/* mrpc_config.stop_call. */
void mrpc_arch_stop_call(void *context);

/* After each call, however it ended: enable the interrupts that it may have left masked. */
void mrpc_arch_resume(bool trapped);

/* The stack's lowest address. */
uintptr_t mrpc_arch_stack_limit(void);

/* Whether `address` could be a return address. It may be any number. */
bool mrpc_arch_follows_call(uintptr_t address);

#endif
