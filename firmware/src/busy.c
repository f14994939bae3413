/* Optional: answer a ping from the receive interrupt while a function runs. */
#include "internal.h"

void mrpc_report_busy(mrpc_server *server)
{
    uint8_t frame[MRPC_FRAME_SIZE(MRPC_MAX_VARINT_SIZE)];
    uint8_t *body = frame + MRPC_HEADER_SIZE;

    /* If the function is in the middle of a log frame, mrpc_log comes back here after it. */
    server->busy_owed = server->sending;
    if (!server->sending) {
        size_t size = (size_t)(mrpc_put_varint(body, server->call_index) - body);
        mrpc_send(server, frame, MRPC_BUSY, server->call_id, size);
    }
}
