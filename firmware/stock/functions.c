/* The functions that every stock firmware has. */
#include "stock.h"

/* Wraps around, as NumPy's int32 does. */
static int32_t add(int32_t a, int32_t b)
{
    return (int32_t)((uint32_t)a + (uint32_t)b);
}

static uint32_t count(void)
{
    static uint32_t calls;
    return ++calls;
}

static void sleep_ms(uint32_t milliseconds)
{
    mrpc_board_sleep_ms(milliseconds);
}

static uint32_t checksum(const mrpc_tensor *data)
{
    return mrpc_crc32c(data->data, data->nbytes);
}

static mrpc_bytes echo(mrpc_bytes data)
{
    return data;
}

static bool same_shape(const mrpc_tensor *a, const mrpc_tensor *b)
{
    bool same = a->ndim == b->ndim;
    for (uint8_t axis = 0; same && axis < a->ndim; axis++) {
        same = a->shape[axis] == b->shape[axis];
    }
    return same;
}

static bool overlap(const mrpc_tensor *a, const mrpc_tensor *b)
{
    uintptr_t first = (uintptr_t)a->data;
    uintptr_t second = (uintptr_t)b->data;
    return first < second + b->nbytes && second < first + a->nbytes;
}

static void saxpy(mrpc_server *server, float a, const mrpc_tensor *x, const mrpc_tensor *y)
{
    if (!same_shape(x, y)) {
        mrpc_fail(server, "x and y must have the same shape");
        return;
    }
    const float *in = x->data;
    float *out = y->data;
    /* Like memmove, walk away from the overlap, so that views of one tensor read old values. */
    bool backwards = (uintptr_t)in < (uintptr_t)out;
    for (size_t step = 0; step < x->size; step++) {
        size_t i = backwards ? x->size - 1 - step : step;
        out[i] += a * in[i];
    }
}

/* An integer that orders as the float with these bits does, with both zeros equal and every NaN
 * last. Comparing integers is much faster on a core with no FPU. */
static int32_t sort_key(uint32_t bits)
{
    int32_t magnitude = (int32_t)(bits & 0x7fffffffu);
    if (magnitude > 0x7f800000) {
        return INT32_MAX;
    }
    return bits >> 31 ? -magnitude : magnitude;
}

static bool sorts_before(const float *values, int32_t a, int32_t b)
{
    union {
        float value;
        uint32_t bits;
    } first = {values[a]}, second = {values[b]};
    int32_t key_a = sort_key(first.bits);
    int32_t key_b = sort_key(second.bits);
    return key_a != key_b ? key_a < key_b : a < b;
}

static void sift_down(const float *values, int32_t *heap, size_t size, size_t root, int32_t item)
{
    for (size_t child; (child = 2 * root + 1) < size; root = child) {
        if (child + 1 < size && sorts_before(values, heap[child], heap[child + 1])) {
            child++;
        }
        if (!sorts_before(values, item, heap[child])) {
            break;
        }
        heap[root] = heap[child];
    }
    heap[root] = item;
}

/* Heapsort: n log n at worst, in place. Breaking ties by index makes it stable. */
static void argsort_row(const float *values, int32_t *order, size_t size)
{
    for (size_t i = size; i-- > 0;) {
        sift_down(values, order, size, i, (int32_t)i);
    }
    while (--size > 0) {
        int32_t item = order[size];
        order[size] = order[0];
        sift_down(values, order, size, 0, item);
    }
}

static void argsort(mrpc_server *server, const mrpc_tensor *values, const mrpc_tensor *order)
{
    if (!same_shape(values, order)) {
        mrpc_fail(server, "values and order must have the same shape");
    } else if (overlap(values, order)) {
        mrpc_fail(server, "values and order must not overlap");
    } else {
        size_t row = values->ndim != 0 ? values->shape[values->ndim - 1] : 1;
        for (size_t start = 0; start < values->size; start += row) {
            argsort_row((const float *)values->data + start, (int32_t *)order->data + start, row);
        }
    }
}

#define FUNCTIONS(X)                                                                            \
    X(int32, add, (int32, a), (int32, b))                                                       \
    X(uint32, count)                                                                            \
    X(void, sleep_ms, (uint32, milliseconds))                                                   \
    X(uint32, checksum, (const_tensor(any), data))                                              \
    X(void, argsort, (server, s), (const_tensor(float32), values), (tensor(int32), order))      \
    X(void, saxpy, (server, s), (float32, a), (const_tensor(float32), x), (tensor(float32), y)) \
    X(bytes, echo, (bytes, data))
MRPC_FUNCTION_TABLE(mrpc_stock_functions, FUNCTIONS);
