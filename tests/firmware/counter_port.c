/* A port whose counter is 8 bits wide, and moves only when a function says so. */
#define _DEFAULT_SOURCE
#include "microrpc/function.h"
#include "microrpc/timer.h"

#include <stdio.h>
#include <unistd.h>

static mrpc_server server;
static uint8_t counter, step = 1;

static uint64_t read_counter(void)
{
    return counter += step;
}

/* Laps as a periodic interrupt would. Each lap's first read adds the hundredth count. */
static void pass(uint32_t hundreds)
{
    while (hundreds--) {
        counter += 99;
        mrpc_timer_lap(&server);
    }
}

static void stop_counter(void)
{
    step = 0;
}

#define FUNCTIONS(X)                  \
    X(void, pass, (uint32, hundreds)) \
    X(void, stop_counter)
MRPC_FUNCTION_TABLE(functions, FUNCTIONS);

static void write_bytes(void *file, const uint8_t *data, size_t size)
{
    fwrite(data, 1, size, file);
}

int main(void)
{
    static uint8_t buffer[MRPC_BUFFER_SIZE(256, 512)];
    static mrpc_timer timer = {
        .read = read_counter,
        .bits = 8,
        .unit = MRPC_UNIT_CYCLES,
        .counts_per_second = 1000000,
        .ticks_per_second = 2000000,
    };
    const mrpc_region regions[] = {{0}};
    const mrpc_function *const tables[] = {functions, mrpc_timer_functions, NULL};
    const mrpc_config config = {
        .write = write_bytes,
        .context = stdout,
        .buffer = buffer,
        .packet_size = 256,
        .rx_buffer = 512,
        .regions = regions,
        .tables = tables,
        .timer = &timer,
    };
    mrpc_init(&server, &config);
    for (uint8_t byte; read(STDIN_FILENO, &byte, 1) > 0; fflush(stdout)) {
        mrpc_receive(&server, byte);
        mrpc_poll(&server);
    }
    return 0;
}
