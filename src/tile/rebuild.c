// Builds the graph of one tile: each piece is its node again, over the regions of its inputs.
//
// What a tile computes outside a value means nothing, and reaches no result. Only padding reads there. So a
// window has no padding of its own along a cut: its input is set to the padding's value outside the true
// edges, which the tile finds from its place in the grid.
#include "tile/tiler.h"

typedef struct builder {
    dn_tiler *tiler;
    const dn_pass *pass;
    dn_graph *graph;
    dn_value place; // see dn_stage
    int input_count;
} builder;

// ---- Positions

// How many elements lie between two positions of a span, in a tile.
static int64_t stride_in_tile(const dn_tile_region *region, const dn_span *span) {
    int64_t stride = span->inner;
    for (const dn_span *other = region->spans; other < region->spans + DN_MAX_CUTS; other++)
        if (other->extent && other->axis == span->axis && other->inner < span->inner)
            stride = stride / other->extent * other->size;
    return stride;
}

static dn_value start_of(const builder *b, const dn_tile_region *region, int cut) {
    const dn_span *span = &region->spans[cut];
    return dn_plus(dn_times(dn_pick(b->place, 0, dn_fixed(cut)), (double)span->step), (double)span->start);
}

// int32, along one axis of the tile: where each element lies in the whole value.
static dn_value positions(const builder *b, dn_shape shape, const dn_tile_region *region, int cut) {
    const dn_span *span = &region->spans[cut];
    dn_value at = dn_coordinate(b->graph, shape, span->axis);
    if (!dn_dim_is(shape.dims[span->axis], span->size))
        at = dn_binary(DN_REM, dn_div(at, dn_like(at, (double)stride_in_tile(region, span))),
                       dn_like(at, (double)span->size));
    return dn_add(at, start_of(b, region, cut));
}

static bool ever_overhangs(const builder *b, const dn_span *span, int cut) {
    int64_t last = span->start + (b->pass->grid.counts[cut] - 1) * span->step;
    return DN_MIN(span->start, last) < 0 || DN_MAX(span->start, last) + span->size > span->extent;
}

// x, with `fill` where it lies outside its value along the cuts that have a bit.
static dn_value fill_outside(const builder *b, dn_value x, const dn_tile_region *region, unsigned cuts,
                             dn_value fill) {
    dn_value inside = NULL;
    for (int cut = 0; cut < DN_MAX_CUTS; cut++) {
        const dn_span *span = &region->spans[cut];
        if (!span->extent || !(cuts >> cut & 1) || !ever_overhangs(b, span, cut)) continue;
        dn_value at = positions(b, x->shape, region, cut);
        dn_value within =
            dn_and(dn_less_equal(dn_like(at, 0), at), dn_less(at, dn_like(at, (double)span->extent)));
        inside = inside ? dn_and(inside, within) : within;
    }
    return inside ? dn_where(inside, x, fill) : x;
}

// The part of a piece that a reader asked for.
static dn_value take(const builder *b, dn_value node, const dn_tile_region *wanted) {
    const dn_piece *piece = dn_find_piece(b->tiler, node, wanted);
    dn_tile_region region = piece->region;
    dn_value x = piece->value;
    for (int cut = 0; cut < DN_MAX_CUTS && !dn_failed(b->graph->error); cut++) {
        dn_span *span = &region.spans[cut];
        const dn_span *part = &wanted->spans[cut];
        if (span->size == part->size) continue;
        int axis = span->axis;
        int64_t inner = stride_in_tile(&region, span), outer = dn_length(x, axis) / span->size / inner;
        if (outer > 1) x = dn_unflatten(x, axis, DN_SHAPE(dn_fixed(outer), dn_fixed(span->size * inner)));
        x = dn_narrow(x, axis + (outer > 1), dn_fixed((part->start - span->start) * inner),
                      dn_fixed(part->size * inner));
        if (outer > 1) x = dn_flatten(x, axis, axis + 2);
        *span = *part;
    }
    return x;
}

// ---- Primitives

// A node, with the regions of its result and its first input, and the tiles of its inputs.
typedef struct call {
    dn_value node;
    const dn_tile_region *region;
    dn_tile_region first_input;
    dn_shape shape;
    dn_value *in;
} call;

// The cut along which a node moves data, or -1.
static int cut_along(dn_value node, const dn_tile_region *region, int axis) {
    for (int cut = 0; cut < DN_MAX_CUTS; cut++)
        if (region->spans[cut].extent && region->spans[cut].axis == axis &&
            dn_is_along_axis(node, &region->spans[cut]))
            return cut;
    return -1;
}

static dn_value copy_of(const builder *b, const call *c, dn_node draft) {
    draft.shape = c->shape;
    draft.inputs = c->in;
    draft.origin = DN_FROM_CONSTANTS;
    draft.visit = 0;
    if (draft.kind != DN_DIMS) draft.elements = NULL;
    return dn_add_node(b->graph, &draft);
}

static dn_value build_window(const builder *b, const call *c) {
    dn_node draft = *c->node;
    dn_window *window = draft.kind == DN_CONV ? &draft.conv.window : &draft.pool.window;
    // Winograd's scratch would take much of a GPU's tile, and each further tile costs a trip to the host.
    if (dn_is_device(b->tiler->job->backend)) draft.allows_shortcuts = false;
    unsigned padded = 0;
    for (int i = 0; i < window->rank; i++) {
        int cut = cut_along(c->node, c->region, i + 2);
        if (cut < 0) continue;
        int64_t own = c->region->spans[cut].start, read = c->first_input.spans[cut].start;
        window->pad[i] = window->transposed ? (int32_t)(window->pad[i] + own - read * window->stride[i]) : 0;
        padded |= (unsigned)(dn_reads_padding(c->node, i + 2) && !dn_pads_with_zeros(c->node)) << cut;
    }
    if (padded) {
        dn_value fill = draft.kind == DN_CONV
                            ? c->in[2] // the zero point
                            : dn_scalar(b->graph, draft.type, dn_identity_of(draft.pool.op, draft.type));
        c->in[0] = fill_outside(b, c->in[0], &c->first_input, padded, fill);
    }
    return copy_of(b, c, draft);
}

static dn_value build_slice(const call *c) {
    int axis = c->node->slice.axis;
    int64_t step = c->node->slice.step, start = dn_dim_pin(c->node->slice.start);
    if (cut_along(c->node, c->region, axis) >= 0)
        start = step > 0 ? 0 : dn_dim_now(dn_size(c->in[0], axis)) - 1;
    return dn_slice(c->in[0], axis, dn_fixed(start), c->shape.dims[axis], step);
}

// Along a cut, every part covers the whole tile, and each position picks its own.
static dn_value build_concat(const builder *b, const call *c) {
    int axis = c->node->concat.axis, cut = cut_along(c->node, c->region, axis);
    if (cut < 0) return dn_concat(c->node->input_count, c->in, axis);
    dn_value at = positions(b, c->shape, c->region, cut), y = c->in[0];
    int64_t start = 0;
    for (int i = 1; i < c->node->input_count; i++) {
        start += dn_length(c->node->inputs[i - 1], axis);
        y = dn_where(dn_less(at, dn_like(at, (double)start)), y, c->in[i]);
    }
    return dn_expand(y, c->shape);
}

static dn_value build_gather(const builder *b, const call *c) {
    int axis = c->node->gather.axis, cut = cut_along(c->node->inputs[0], &c->first_input, axis);
    if (cut < 0) return copy_of(b, c, *c->node);
    dn_value at = c->in[1]->kind == DN_EXPAND ? c->in[1]->inputs[0] : c->in[1];
    at = dn_clamp(at, dn_like(at, 0), dn_like(at, (double)c->first_input.spans[cut].extent - 1));
    at = dn_sub(dn_cast(at, DN_INT32), start_of(b, &c->first_input, cut));
    return dn_gather(c->in[0], dn_expand(at, c->shape), axis, DN_CLAMPED);
}

// A tile's size may be 1 where the value's is not, so what that would simplify is built by the usual calls.
static dn_value build_primitive(const builder *b, const call *c) {
    dn_value node = c->node;
    int order[DN_MAX_RANK], cut = node->kind == DN_IOTA ? cut_along(node, c->region, 0) : -1;
    switch (node->kind) {
    case DN_IOTA: return cut < 0 ? copy_of(b, c, *node) : positions(b, c->shape, c->region, cut);
    case DN_RESHAPE: return dn_reshape(c->in[0], c->shape);
    case DN_EXPAND: return dn_expand(c->in[0], c->shape);
    case DN_PERMUTE:
        for (int axis = 0; axis < dn_rank(node); axis++) order[axis] = node->permute.order[axis];
        return dn_permute(c->in[0], order);
    case DN_SLICE: return build_slice(c);
    case DN_CONCAT: return build_concat(b, c);
    case DN_GATHER: return build_gather(b, c);
    case DN_CONV:
    case DN_POOL: return build_window(b, c);
    default: return copy_of(b, c, *node);
    }
}

static dn_value build_piece(builder *b, dn_value node, const dn_piece *piece) {
    const dn_tile_region *region = &piece->region;
    call c = {node, region, .shape = dn_tile_shape(node, region)};
    if (dn_is_read(b->tiler, b->pass, node, piece)) { // and so is zero outside
        dn_type type = node->input_count ? dn_kept_type(node) : node->type;
        return dn_cast(dn_input(b->graph, b->input_count++, type, c.shape), node->type);
    }
    c.in = dn_new(&b->graph->arena, dn_value, node->input_count);
    for (int i = node->input_count - 1; c.in && i >= 0; i--) {
        c.first_input = *region;
        dn_reach_back(b->tiler, node, i, &c.first_input);
        c.in[i] = take(b, node->inputs[i], &c.first_input);
    }
    if (dn_failed(b->graph->error)) return &b->graph->poison;
    dn_value y = build_primitive(b, &c);
    unsigned zeroed = 0;
    for (int cut = 0; cut < DN_MAX_CUTS; cut++)
        zeroed |= (unsigned)(region->spans[cut].needs_zeros && !dn_passes_zeros(node, &region->spans[cut]))
                  << cut;
    return zeroed ? fill_outside(b, y, region, zeroed, dn_like(y, 0)) : y;
}

// ---- Results

static void add_statistic(const builder *b, dn_node_list *outputs) {
    dn_value statistic = b->pass->statistic;
    dn_tile_region result, terms;
    dn_statistic_regions(b->tiler, b->pass, &result, &terms);
    b->graph->source = statistic->source;
    dn_value x = dn_widen(take(b, dn_sample_of(statistic), &b->pass->grid.first));
    x = dn_reshape(x, dn_tile_shape(statistic->inputs[0], &terms));

    dn_scalar_op op = statistic->reduce.op;
    dn_value nothing = dn_scalar(b->graph, x->type, dn_identity_of(op, x->type));
    dn_value total = dn_reduce(op, fill_outside(b, x, &terms, ~0U, nothing), statistic->reduce.axes);
    (void)dn_push(&b->graph->arena, outputs, total);
    if (!dn_tile_note_of(b->tiler, statistic)->variance) return;

    dn_value mean = dn_div(total, dn_cast(dn_pick(b->place, 0, dn_fixed(DN_MAX_CUTS)), x->type));
    dn_value distance = fill_outside(b, dn_sub(x, mean), &terms, ~0U, nothing);
    dn_value squares = dn_sum(dn_mul(distance, distance), statistic->reduce.axes);
    (void)dn_push(&b->graph->arena, outputs, squares);
}

void dn_build_tile(dn_tiler *t, const dn_pass *pass, dn_graph *graph, dn_node_list *outputs) {
    const dn_graph *whole = t->job->graph;
    dn_graph_init(graph, whole->arena.heap, whole->dims, whole->evaluator, t->error);
    graph->loop_count = whole->loop_count;
    builder b = {t, pass, graph, dn_input(graph, 0, DN_INT32, DN_SHAPE(dn_fixed(DN_MAX_CUTS + 1))), 1};
    for (int i = 0; i < t->nodes.count && !dn_failed(t->error); i++) {
        dn_value node = t->nodes.items[i];
        graph->source = node->source;
        for (dn_piece *piece = dn_tile_note_of(t, node)->pieces; piece; piece = piece->next)
            piece->value = build_piece(&b, node, piece);
    }
    *outputs = (dn_node_list){0};
    for (int i = 0; i < pass->targets.count && !dn_failed(t->error); i++) {
        dn_value target = pass->targets.items[i], y = take(&b, target, &pass->grid.first);
        if (!pass->outputs) y = dn_cast(y, dn_kept_type(target));
        (void)dn_push(&graph->arena, outputs, y);
    }
    if (pass->statistic && !dn_failed(t->error)) add_statistic(&b, outputs);
}
