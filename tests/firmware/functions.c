/* Functions for the tests: every type, and the ways in which a function can go wrong. */
#include "microrpc/board.h"

#define SAME(name, type)         \
    static type name(type value) \
    {                            \
        return value;            \
    }
SAME(same_int8, int8_t)
SAME(same_int16, int16_t)
SAME(same_int32, int32_t)
SAME(same_int64, int64_t)
SAME(same_uint8, uint8_t)
SAME(same_uint16, uint16_t)
SAME(same_uint32, uint32_t)
SAME(same_uint64, uint64_t)
SAME(same_float32, float)
SAME(same_float64, double)
SAME(same_bool, bool)

static double mixed(int8_t a, double b, uint16_t c, float d, bool e, int32_t f, uint8_t g, double h,
                    int16_t i, double j, double k, double l)
{
    return a + b + c + d + e + f + g + h + i + j + k + l;
}

static void say(mrpc_server *server, mrpc_bytes text)
{
    mrpc_log(server, (const char *)text.data, text.size);
}

/* Text that bypasses the frames, as printf on the same UART would. */
static void say_raw(mrpc_bytes text)
{
    mrpc_board_write(NULL, text.data, text.size);
}

static void chatter(mrpc_server *server, uint32_t lines)
{
    while (lines--) {
        mrpc_log(server, "a line that fills the wire\n", 27);
    }
}

static void ramble(uint32_t lines)
{
    while (lines--) {
        mrpc_board_write(NULL, (const uint8_t *)"some raw text\n", 15); /* with its zero */
        mrpc_board_sleep_ms(1);
    }
}

static uint32_t total;

/* Adds to a running total, and fails on 0. */
static uint32_t tally(mrpc_server *server, uint32_t amount)
{
    if (amount == 0) {
        mrpc_fail(server, "nothing to add \x1b[2J");
        mrpc_fail(server, "a second failure");
    }
    return total += amount;
}

/* Adds one to each element, and fails afterwards if the first was negative. */
static void increment(mrpc_server *server, const mrpc_tensor *values)
{
    int32_t *data = values->data;
    bool negative = values->size != 0 && data[0] < 0;
    for (size_t i = 0; i < values->size; i++) {
        data[i]++;
    }
    if (negative) {
        mrpc_fail(server, "negative");
    }
}

/* Sets `count` elements, however many there are. */
static void spill(const mrpc_tensor *values, uint32_t count)
{
    while (count--) {
        ((int16_t *)values->data)[count] = 7;
    }
}

static bool same_buffer(const mrpc_tensor *a, const mrpc_tensor *b)
{
    return a->data == b->data;
}

/* What the device sees of a tensor: device type and index, dtype, ndim, address % 16. */
static mrpc_bytes inspect(const mrpc_tensor *tensor)
{
    static uint8_t seen[5];
    seen[0] = tensor->region->device_type;
    seen[1] = tensor->region->device_index;
    seen[2] = tensor->dtype;
    seen[3] = tensor->ndim;
    seen[4] = (uint8_t)((uintptr_t)tensor->data % 16);
    return (mrpc_bytes){seen, sizeof seen};
}

static mrpc_bytes blank(uint32_t size)
{
    static const uint8_t zeros[4096];
    return (mrpc_bytes){zeros, size};
}

#define FUNCTIONS(X)                                                                              \
    X(int8, same_int8, (int8, value))                                                             \
    X(int16, same_int16, (int16, value))                                                          \
    X(int32, same_int32, (int32, value))                                                          \
    X(int64, same_int64, (int64, value))                                                          \
    X(uint8, same_uint8, (uint8, value))                                                          \
    X(uint16, same_uint16, (uint16, value))                                                       \
    X(uint32, same_uint32, (uint32, value))                                                       \
    X(uint64, same_uint64, (uint64, value))                                                       \
    X(float32, same_float32, (float32, value))                                                    \
    X(float64, same_float64, (float64, value))                                                    \
    X(bool_, same_bool, (bool_, value))                                                           \
    X(float64, mixed, (int8, a), (float64, b), (uint16, c), (float32, d), (bool_, e), (int32, f), \
      (uint8, g), (float64, h), (int16, i), (float64, j), (float64, k), (float64, l))             \
    X(void, say, (server, s), (bytes, text))                                                      \
    X(void, say_raw, (bytes, text))                                                               \
    X(void, chatter, (server, s), (uint32, lines))                                                \
    X(void, ramble, (uint32, lines))                                                              \
    X(uint32, tally, (server, s), (uint32, amount))                                               \
    X(void, increment, (server, s), (tensor(int32), values))                                      \
    X(void, spill, (tensor(int16), values), (uint32, count))                                      \
    X(bool_, same_buffer, (tensor(any), a), (tensor(any), b))                                     \
    X(bytes, inspect, (const_tensor(any), tensor))                                                \
    X(bytes, blank, (uint32, size))
MRPC_FUNCTION_TABLE(mrpc_user_functions, FUNCTIONS);
