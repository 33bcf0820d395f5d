// What a tiled run stops for. js/host/tiles.ts answers it.
#include "session/session.h"
#include "wasm/export.h"

_Static_assert(offsetof(dn_transfer, whole) == 4 && offsetof(dn_transfer, start) == 8, "dn_transfer");

const dn_transfer *EXPORT(dn_wasm_transfer)(const dn_session *session) {
    return dn_session_transfer(session);
}

int EXPORT(dn_wasm_port)(const dn_tensor *streamed) {
    return streamed->port;
}

double EXPORT(dn_wasm_progress)(const dn_session *session, bool total) {
    return (double)(total ? session->progress.total : session->progress.done);
}
