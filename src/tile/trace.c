// Follows a tile from a pass's targets back to its stores. Each node is met after all its readers, and
// computes the smallest region that holds what they ask for.
#include "tile/tiler.h"

enum {
    MAX_PIECES = 256,  // of one node
    WORK_TO_MOVE = 16, // one element through memory, in multiply-adds
};

dn_shape dn_tile_shape(dn_value node, const dn_tile_region *region) {
    int64_t sizes[DN_MAX_RANK];
    for (int axis = 0; axis < dn_rank(node); axis++) sizes[axis] = dn_length(node, axis);
    dn_cut_sizes(region, sizes);
    return dn_shape_of_sizes(dn_rank(node), sizes);
}

int64_t dn_tile_bytes(dn_value node, const dn_tile_region *region) {
    dn_shape shape = dn_tile_shape(node, region);
    return dn_size_product(dn_shape_count_now(&shape), (int64_t)dn_type_size(dn_kept_type(node)));
}

// ---- Pieces

// Views cost nothing, so each region of one is a piece of its own.
static bool can_share(dn_value node, const dn_tile_region *first, const dn_tile_region *second) {
    for (const dn_span *a = first->spans, *b = second->spans; a < first->spans + DN_MAX_CUTS; a++, b++) {
        if (a->extent != b->extent || a->axis != b->axis || a->inner != b->inner || a->step != b->step)
            return false;
        if (dn_is_view(node) && (a->start != b->start || a->size != b->size)) return false;
    }
    return true;
}

dn_piece *dn_find_piece(const dn_tiler *t, dn_value node, const dn_tile_region *region) {
    dn_tile_region aligned = *region;
    dn_align_region(node, &aligned);
    dn_piece *piece = dn_tile_note_of(t, node)->pieces;
    while (piece && !can_share(node, &piece->region, &aligned)) piece = piece->next;
    return piece;
}

static void include(dn_span *span, const dn_span *more) {
    int64_t end = DN_MAX(span->start + span->size, more->start + more->size);
    span->start = DN_MIN(span->start, more->start);
    span->size = end - span->start;
    span->needs_zeros |= more->needs_zeros;
}

static bool ask(dn_tiler *t, dn_value node, dn_tile_region region) {
    dn_piece *piece = dn_find_piece(t, node, &region);
    dn_align_region(node, &region);
    if (!piece && (piece = dn_new(&t->piece_arena, dn_piece, 1))) {
        *piece = (dn_piece){dn_tile_note_of(t, node)->pieces, region};
        dn_tile_note_of(t, node)->pieces = piece;
    }
    for (int cut = 0; piece && cut < DN_MAX_CUTS; cut++)
        include(&piece->region.spans[cut], &region.spans[cut]);
    return piece;
}

// ---- The trace

static bool is_box(dn_value node, const dn_tile_region *region) {
    for (const dn_span *span = region->spans; span < region->spans + DN_MAX_CUTS; span++)
        if (span->extent && !dn_is_along_axis(node, span)) return false;
    return true;
}

static double work_for_element(dn_value node) {
    if (node->kind == DN_MATMUL) return (double)dn_dim_now(dn_size(node->inputs[0], -1));
    if (node->kind == DN_ATTENTION) return 2.0 * (double)dn_dim_now(dn_size(node->inputs[DN_KEYS], -2));
    if (node->kind != DN_CONV) return 0;
    return (double)dn_shape_count_now(&node->inputs[1]->shape) / (double)dn_length(node, 1);
}

static bool follow(dn_tiler *t, const dn_pass *pass, dn_value node, const dn_piece *piece) {
    bool is_read = dn_is_read(t, pass, node, piece);
    if (is_read || dn_is_computed(node)) {
        double bytes = (double)dn_tile_bytes(node, &piece->region);
        double count = bytes / (double)dn_type_size(dn_kept_type(node));
        t->volume += bytes;
        t->work += count * (WORK_TO_MOVE + (is_read ? 0 : work_for_element(node)));
    }
    if (is_read || node->kind == DN_IOTA) return is_box(node, &piece->region);
    for (int i = 0; i < node->input_count; i++) {
        dn_tile_region region = piece->region;
        if (!dn_reach_back(t, node, i, &region) || !ask(t, node->inputs[i], region)) return false;
    }
    return node->input_count || dn_is_whole(&piece->region);
}

static bool ask_for_result(dn_tiler *t, const dn_pass *pass, dn_value node) {
    return is_box(node, &pass->grid.first) && ask(t, node, pass->grid.first);
}

bool dn_statistic_regions(dn_tiler *t, const dn_pass *pass, dn_tile_region *result, dn_tile_region *terms) {
    dn_value statistic = pass->statistic;
    *terms = pass->grid.first;
    if (!dn_reshape_region(t, dn_sample_of(statistic), statistic->inputs[0], terms)) return false;
    *result = *terms;
    for (dn_span *span = result->spans; span < result->spans + DN_MAX_CUTS; span++)
        if (dn_has_axis(statistic->reduce.axes, span->axis)) *span = (dn_span){0};
    return is_box(statistic, result);
}

static bool begin(dn_tiler *t, const dn_pass *pass) {
    dn_arena_free(&t->piece_arena);
    t->piece_arena = (dn_arena){t->arena.heap, t->error};
    t->work = t->volume = 0;
    for (int cut = 0; cut < DN_MAX_CUTS; cut++) t->misfits[cut] = 0;
    for (int i = 0; i < t->nodes.count; i++) dn_tile_note_of(t, t->nodes.items[i])->pieces = NULL;
    for (int i = 0; i < pass->targets.count; i++)
        if (!ask_for_result(t, pass, pass->targets.items[i])) return false;
    dn_tile_region result, terms;
    return !pass->statistic || (dn_statistic_regions(t, pass, &result, &terms) &&
                                ask_for_result(t, pass, dn_sample_of(pass->statistic)));
}

static bool is_out_of_phase(const dn_tiler *t) {
    for (int cut = 0; cut < DN_MAX_CUTS; cut++)
        if (t->misfits[cut]) return true;
    return false;
}

bool dn_trace_tile(dn_tiler *t, const dn_pass *pass) {
    if (!begin(t, pass)) return false;
    for (int i = t->nodes.count - 1; i >= 0; i--) {
        dn_value node = t->nodes.items[i];
        dn_tile_note *note = dn_tile_note_of(t, node);
        int count = 0;
        for (const dn_piece *piece = note->pieces; piece; piece = piece->next) {
            bool is_too_many = dn_is_computed(node) && ++count > MAX_PIECES;
            if (!is_too_many && follow(t, pass, node, piece)) continue;
            note->is_obstacle |= !is_out_of_phase(t);
            return false;
        }
    }
    return !dn_failed(t->error);
}

dn_value dn_find_bottleneck(dn_tiler *t, const dn_pass *pass) {
    dn_value worst = NULL;
    int64_t most = INT64_MIN;
    for (int i = 0; i < t->nodes.count; i++) {
        dn_value node = t->nodes.items[i];
        const dn_tile_note *note = dn_tile_note_of(t, node);
        if (!note->pieces || !dn_is_computed(node) || dn_is_kept(t, pass, node)) continue;
        int64_t given = note->is_obstacle ? 0 : dn_tile_bytes(node, &note->pieces->region);
        for (int k = 0; k < node->input_count; k++) {
            dn_tile_region region = note->pieces->region;
            dn_reach_back(t, node, k, &region);
            int64_t excess = dn_tile_bytes(node->inputs[k], &region) - given;
            if (node->inputs[k]->origin == DN_FROM_DATA && excess > most) worst = node, most = excess;
        }
    }
    return worst;
}
