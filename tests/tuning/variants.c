/* Doubles an array, or fails to in the way that HOW chooses. Some ways need the native board. */
#include <stddef.h>
#include <stdint.h>

#define RIGHT 0
#define WRONG 1
#define IDLE 2
#define CRASH 3
#define HANG 4
#define BROKEN 5
#define OVERRUN 6
#define HUGE 7
#define KILL 8
#define KILL_IF_MARKED 9 /* once for each time that the file MARK is made */
#define ABSENT 10

#ifndef HOW
#define HOW RIGHT
#endif
#ifndef WORK
#define WORK 0
#endif

#if HOW == BROKEN
#error "[bold]broken[/bold] on purpose"
#elif HOW == HUGE
volatile char ballast[1 << 30];
#endif

int unlink(const char *path);
void _exit(int status);

#if HOW != ABSENT
int32_t twice(const int32_t *in, int32_t *out, size_t count)
{
    static int32_t calls;
    for (volatile int i = 0; i < WORK || HOW == HANG; i += HOW != HANG) {
    }
#if HOW == CRASH
    *(volatile int *)0 = 1;
#elif HOW == HUGE
    ballast[count] = 1;
#elif HOW == KILL
    _exit(1);
#elif HOW == KILL_IF_MARKED
    if (unlink(MARK) == 0) {
        _exit(1);
    }
#endif
    for (size_t i = 0; i < count + (HOW == OVERRUN) && HOW != IDLE; i++) {
        out[i] = 2 * in[i % count] + (HOW == WRONG && i == 2);
    }
    return ++calls;
}
#endif
