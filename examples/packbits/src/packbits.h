/* PackBits run-length coding. A header byte h of 0 to 127 is followed by h + 1 literal bytes, and
 * one of 129 to 255 by a byte to repeat 257 - h times. 128 is padding. */
#ifndef PACKBITS_H
#define PACKBITS_H

#include <stddef.h>
#include <stdint.h>

enum packbits_error {
    PACKBITS_NO_ROOM = -1,
    PACKBITS_TRUNCATED = -2
};

/* The most that `size` bytes can take when packed. */
size_t packbits_bound(size_t size);

/* Both return the number of bytes written to `out`, or a packbits_error. */
long packbits_pack(const uint8_t *in, size_t size, uint8_t *out, size_t room);
long packbits_unpack(const uint8_t *in, size_t size, uint8_t *out, size_t room);

#endif
