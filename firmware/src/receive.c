/* The receive ring: the interrupt queues whole frames, and the main loop decodes them.
 *
 * A frame becomes visible only at its delimiter. That lets the interrupt take back one that the
 * host's flow control does not account for: an echo, noise of an impossible size, or a ping. */
#include "internal.h"

static size_t ring_after(const mrpc_server *server, size_t index)
{
    return index + 1 == server->ring_size ? 0 : index + 1;
}

static void store(mrpc_server *server, uint8_t byte)
{
    size_t after = ring_after(server, server->fill);
    if (after == server->tail) {
        server->arriving_overflowed = true;
    } else {
        server->ring[server->fill] = byte;
        server->fill = after;
    }
}

/* Decode the frame at `position`, which is shorter than its encoding, and step past it. Returns
 * the size of its header and body, or 0 if it is damaged. */
static size_t decode(const mrpc_server *server, size_t *position, uint8_t *frame)
{
    size_t index = *position;
    size_t size = 0;
    uint8_t code = 0xff;
    uint8_t left = 0;

    for (;;) {
        uint8_t byte = server->ring[index];
        index = ring_after(server, index);
        if (byte == 0) {
            break;
        }
        if (left != 0) {
            frame[size++] = byte;
            left--;
        } else {
            if (code != 0xff) {
                frame[size++] = 0;
            }
            code = byte;
            left = (uint8_t)(code - 1);
        }
    }
    *position = index;

    if (left != 0 || size < MRPC_FRAME_SIZE(0u)) {
        return 0;
    }
    size -= MRPC_CRC_SIZE;
    return mrpc_crc32c(frame, size) == mrpc_get_u32(frame + size) ? size : 0;
}

/* Whether the arriving frame is an intact ping that names the running call. */
static bool asks_to_stop(const mrpc_server *server)
{
    uint8_t frame[MRPC_FRAME_SIZE(1u)];
    size_t position = server->head;
    return server->arriving_size == sizeof frame + 1 && !server->arriving_overflowed &&
           decode(server, &position, frame) == MRPC_HEADER_SIZE + 1 &&
           frame[MRPC_HEADER_SIZE] == server->call_id;
}

static void finish_frame(mrpc_server *server)
{
    const mrpc_config *config = server->config;
    uint8_t kind = server->arriving_kind;
    /* The host repeats these two for as long as it hears nothing, so they must not pile up. */
    bool repeats = kind == MRPC_PING || kind == MRPC_HELLO;

    if (kind & MRPC_FROM_DEVICE) {
        return;
    }
    store(server, 0);
    /* Nothing drains the ring while a function runs, and an echo of its output would fill it. */
    if (server->arriving_size <= MRPC_FRAME_SIZE(0u) ||
        server->arriving_size >= config->packet_size || (server->calling && kind > MRPC_RESET)) {
        server->misshapen++;
    } else if (repeats && server->calling) {
        if (config->on_busy_probe) {
            config->on_busy_probe(server);
        }
        if (config->stop_call && asks_to_stop(server)) {
            config->stop_call(config->context);
        }
    } else if (!(repeats && server->newest_repeats && mrpc_pending(server))) {
        if (server->arriving_overflowed) {
            server->overflows++;
        } else {
            server->newest_repeats = repeats;
            server->head = server->fill;
        }
    }
}

void mrpc_receive(mrpc_server *server, uint8_t byte)
{
    if (server->stopwatch) {
        server->stopwatch(server, MRPC_INTERRUPT_BEGIN, NULL);
    }
    if (byte != 0) {
        if (server->arriving_size == 1) {
            server->arriving_kind = byte; /* never 0, so COBS leaves it after its first code */
        }
        if (server->arriving_size < server->config->packet_size) {
            server->arriving_size++;
            store(server, byte);
        }
    } else if (server->arriving_size != 0) {
        finish_frame(server);
        server->fill = server->head;
        server->arriving_size = 0;
        server->arriving_kind = 0;
        server->arriving_overflowed = false;
    }
    if (server->stopwatch) {
        server->stopwatch(server, MRPC_INTERRUPT_END, NULL);
    }
}

bool mrpc_pending(const mrpc_server *server)
{
    return server->head != server->tail;
}

size_t mrpc_next_frame(mrpc_server *server)
{
    size_t tail = server->tail;
    size_t size = decode(server, &tail, mrpc_packet(server));
    server->tail = tail;
    return size;
}
