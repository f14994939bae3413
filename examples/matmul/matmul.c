/* c = a b, for square row-major matrices.
 *
 * Each step of the inner loop updates a block of ROWS x COLUMNS sums that stay in registers, so
 * that ROWS + COLUMNS loads feed ROWS * COLUMNS multiplications. A block that is too large spills
 * to the stack, and where that begins depends on the CPU. The defaults give the plain loops. */
#include <assert.h>
#include <stddef.h>

#ifndef ROWS
#define ROWS 1
#endif
#ifndef COLUMNS
#define COLUMNS 1
#endif
#ifndef UNROLL
#define UNROLL 1 /* copies of the inner loop's body */
#endif

#define PRAGMA(text) _Pragma(#text)
#define UNROLLED(count) PRAGMA(GCC unroll count)

static void multiply_block(const float *a, const float *b, float *c, size_t n)
{
    float sums[ROWS][COLUMNS] = {{0}};

    UNROLLED(UNROLL)
    for (size_t k = 0; k < n; k++) {
        UNROLLED(ROWS)
        for (size_t i = 0; i < ROWS; i++) {
            UNROLLED(COLUMNS)
            for (size_t j = 0; j < COLUMNS; j++) {
                sums[i][j] += a[i * n + k] * b[k * n + j];
            }
        }
    }

    UNROLLED(ROWS)
    for (size_t i = 0; i < ROWS; i++) {
        UNROLLED(COLUMNS)
        for (size_t j = 0; j < COLUMNS; j++) {
            c[i * n + j] = sums[i][j];
        }
    }
}

void matmul(const float *a, const float *b, float *c, size_t n)
{
    assert(n % ROWS == 0 && n % COLUMNS == 0);
    for (size_t i = 0; i < n; i += ROWS) {
        for (size_t j = 0; j < n; j += COLUMNS) {
            multiply_block(a + i * n, b + j, c + i * n + j, n);
        }
    }
}
