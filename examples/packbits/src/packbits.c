#include "packbits.h"

#include <stdbool.h>
#include <string.h>

#define LONGEST 128u
#define PADDING 128u

size_t packbits_bound(size_t size)
{
    return size + (size + LONGEST - 1) / LONGEST;
}

/* A run of two would save nothing, and split the literals around it. */
static bool starts_run(const uint8_t *in, size_t size)
{
    return size >= 3 && in[0] == in[1] && in[0] == in[2];
}

long packbits_pack(const uint8_t *in, size_t size, uint8_t *out, size_t room)
{
    size_t written = 0;
    while (size > 0) {
        bool run = starts_run(in, size);
        size_t count = 1;
        while (count < size && count < LONGEST &&
               (run ? in[count] == in[0] : !starts_run(in + count, size - count))) {
            count++;
        }
        size_t body = run ? 1 : count;
        if (room - written < 1 + body) {
            return PACKBITS_NO_ROOM;
        }
        out[written] = (uint8_t)(run ? 257 - count : count - 1);
        memcpy(out + written + 1, in, body);
        written += 1 + body;
        in += count;
        size -= count;
    }
    return (long)written;
}

long packbits_unpack(const uint8_t *in, size_t size, uint8_t *out, size_t room)
{
    size_t written = 0;
    for (size_t at = 0; at < size;) {
        size_t header = in[at++];
        if (header == PADDING) {
            continue;
        }
        bool run = header > PADDING;
        size_t count = run ? 257 - header : header + 1;
        size_t body = run ? 1 : count;
        if (size - at < body) {
            return PACKBITS_TRUNCATED;
        }
        if (room - written < count) {
            return PACKBITS_NO_ROOM;
        }
        if (run) {
            memset(out + written, in[at], count);
        } else {
            memcpy(out + written, in + at, count);
        }
        at += body;
        written += count;
    }
    return (long)written;
}
