#include "session/session.h"

static uint32_t hash_path(uint32_t hash, const dn_onnx_node *end, const dn_side_path *path) {
    hash = dn_hash(hash, (double[]){end->index, (double)path->first_output, path->scale}, sizeof(double[3]));
    hash = dn_hash(hash, path->a.tensor->data, dn_tensor_bytes(path->a.tensor));
    return dn_hash(hash, path->b.tensor->data, dn_tensor_bytes(path->b.tensor));
}

void dn_adapt_layer(dn_adaptation *adaptation, const dn_onnx_node *end, dn_side_path path) {
    dn_arena *arena = &adaptation->arena;
    dn_catalog *catalog = &adaptation->catalog;
    if (!adaptation->paths.count)
        catalog->nodes =
            dn_arena_copy(arena, catalog->nodes, catalog->model->nodes.count, sizeof *catalog->nodes);
    dn_side_path *copy = dn_arena_copy(arena, &path, 1, sizeof path);
    if (dn_failed(arena->error) || !dn_push(arena, &adaptation->paths, copy)) return;
    dn_tensor_retain(path.a.tensor);
    dn_tensor_retain(path.b.tensor);
    catalog->nodes[end->index].side_paths = copy;
    adaptation->hash = hash_path(adaptation->hash, end, &path);
}

void dn_adaptation_free(dn_adaptation *adaptation) {
    for (int i = 0; i < adaptation->paths.count; i++) {
        dn_tensor_release(adaptation->paths.items[i]->a.tensor);
        dn_tensor_release(adaptation->paths.items[i]->b.tensor);
    }
    dn_arena_free(&adaptation->arena);
}

void dn_swap_adaptation(dn_session *session, dn_adaptation *adaptation) {
    if (!adaptation->paths.count && !session->adaptation.paths.count) return;
    dn_drop_executables(session);
    dn_adaptation old = session->adaptation;
    session->adaptation = *adaptation;
    *adaptation = old;
}
