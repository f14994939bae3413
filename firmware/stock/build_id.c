/* Compiled last, since the id is a digest of everything else in the firmware. */
#include "stock.h"

#ifndef MRPC_BUILD_ID
#define MRPC_BUILD_ID "unknown"
#endif

const char mrpc_build_id[] = MRPC_BUILD_ID;
