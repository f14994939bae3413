/* The functions by which a session finds and runs the model in flash. The file that includes this
 * defines `manifest`, the model's description, and RUN_LAYERS, its entry. */
#include "microrpc/function.h"

int RUN_LAYERS(void *arena, uint32_t first, uint32_t end);

/* Up to `limit` bytes of the manifest. */
static void describe(mrpc_server *server)
{
    uint32_t offset, limit;
    mrpc_take(server, &offset, sizeof offset);
    mrpc_take(server, &limit, sizeof limit);
    if (mrpc_arguments_ok(server)) {
        size_t start = offset < sizeof manifest ? offset : sizeof manifest;
        size_t left = sizeof manifest - start;
        mrpc_give_bytes(server, (mrpc_bytes){manifest + start, left < limit ? left : limit});
    }
}

static void run_layers(mrpc_server *server)
{
    void *arena;
    uint32_t first, end;
    mrpc_take(server, &arena, sizeof arena);
    mrpc_take(server, &first, sizeof first);
    mrpc_take(server, &end, sizeof end);
    if (mrpc_arguments_ok(server)) {
        int32_t failed = 0;
        MRPC_EACH_RUN(server, failed = RUN_LAYERS(arena, first, end));
        mrpc_give(server, &failed, sizeof failed);
    }
}

extern const mrpc_function mrpc_model_functions[];
const mrpc_function mrpc_model_functions[] = {
    {".model;bytes;uint32 offset;uint32 limit", describe},
    {".layers;c", run_layers},
    {NULL, NULL},
};
