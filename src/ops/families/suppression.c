// NonMaxSuppression, as a step on the host. The work depends on the data at every turn: each class takes its
// candidates from a heap, best first, tests each against the boxes that it has kept, and stops at the limit.
#include <math.h>
#include <string.h>

#include "ops/host_step.h"
#include "ops/operands.h"

enum { BOXES, SCORES, LIMIT, MAX_OVERLAP, MIN_SCORE };

typedef struct candidate {
    float score;
    int32_t box;
} candidate;

typedef struct rectangle {
    float low[2], high[2], area;
} rectangle;

typedef struct suppression {
    int32_t box_count;
    int64_t limit;
    float max_overlap;
    const float *min_score; // or NULL
    bool is_centred;
    candidate *heap;
    rectangle *kept;
} suppression;

// Of equal scores the earlier box comes first.
static bool comes_before(candidate a, candidate b) {
    return a.score > b.score || (a.score == b.score && a.box < b.box);
}

static void sift_down(candidate *heap, int32_t count, int32_t at) {
    candidate moved = heap[at];
    while (at < count / 2) {
        int32_t child = 2 * at + 1;
        child += child + 1 < count && comes_before(heap[child + 1], heap[child]);
        if (!comes_before(heap[child], moved)) break;
        heap[at] = heap[child];
        at = child;
    }
    heap[at] = moved;
}

// With no threshold a NaN counts as the best score, as it does in a sort.
static int32_t make_heap(const suppression *s, const float *scores) {
    float threshold = s->min_score ? *s->min_score : 0;
    int32_t count = 0;
    for (int32_t box = 0, takes_all = !s->min_score, end = s->box_count; box < end; box++)
        if (scores[box] > threshold || takes_all)
            s->heap[count++] = (candidate){isnan(scores[box]) ? INFINITY : scores[box], box};
    for (int32_t at = count / 2; at--;) sift_down(s->heap, count, at);
    return count;
}

static rectangle rectangle_of(const float *box, bool is_centred) {
    rectangle r;
    for (int i = 0; i < 2; i++) {
        float a = box[i], b = box[i + 2];
        r.low[i] = is_centred ? a - b / 2 : DN_MIN(a, b);
        r.high[i] = is_centred ? a + b / 2 : DN_MAX(a, b);
    }
    r.area = (r.high[0] - r.low[0]) * (r.high[1] - r.low[1]);
    return r;
}

// Most pairs are apart, which one branch tells.
static bool overlaps_any(const rectangle *kept, const rectangle *end, rectangle r, float max_overlap) {
    for (; kept < end; kept++) {
        if (!((kept->low[0] < r.high[0]) & (r.low[0] < kept->high[0]) & (kept->low[1] < r.high[1]) &
              (r.low[1] < kept->high[1])))
            continue;
        float shared = (DN_MIN(kept->high[0], r.high[0]) - DN_MAX(kept->low[0], r.low[0])) *
                       (DN_MIN(kept->high[1], r.high[1]) - DN_MAX(kept->low[1], r.low[1]));
        if (shared > 0 && shared / (kept->area + r.area - shared) > max_overlap) return true;
    }
    return false;
}

// Adds a row of (image, class, box) for each box that is kept.
static void suppress_class(const suppression *s, const float *boxes, const float *scores, int64_t *row,
                           dn_bytes *rows, dn_arena *arena) {
    int32_t kept = 0;
    for (int32_t left = make_heap(s, scores); left && kept < s->limit && !dn_failed(arena->error);) {
        row[2] = s->heap[0].box;
        s->heap[0] = s->heap[--left];
        sift_down(s->heap, left, 0);
        rectangle r = rectangle_of(boxes + 4 * row[2], s->is_centred);
        if (overlaps_any(s->kept, s->kept + kept, r, s->max_overlap)) continue;
        s->kept[kept++] = r;
        dn_bytes_append(arena->heap, rows, row, 3 * sizeof *row, arena->error);
    }
}

static void suppress(dn_host_step *step) {
    dn_tensor *const *in = step->in;
    const int64_t *sizes = in[SCORES]->dims;
    suppression s = {(int32_t)sizes[2],
                     *(const int64_t *)in[LIMIT]->data,
                     *(const float *)in[MAX_OVERLAP]->data,
                     in[MIN_SCORE]->count ? in[MIN_SCORE]->data : NULL,
                     dn_attr_int(step->op, "center_point_box", 0),
                     dn_op_new(step->op, candidate, sizes[2]),
                     dn_op_new(step->op, rectangle, sizes[2])};
    dn_bytes rows = {0};
    for (int64_t i = 0; i < sizes[0] * sizes[1] && !dn_op_failed(step->op); i++)
        suppress_class(&s, (const float *)in[BOXES]->data + i / sizes[1] * sizes[2] * 4,
                       (const float *)in[SCORES]->data + i * sizes[2],
                       (int64_t[]){i / sizes[1], i % sizes[1], 0}, &rows, &step->op->g->arena);
    void *result =
        dn_step_result(step, 0, DN_INT64, 2, (int64_t[]){(int64_t)(rows.size / (3 * sizeof(int64_t))), 3});
    if (result && rows.size) memcpy(result, rows.data, rows.size);
    dn_free(rows.data);
}

// An optional input of one element. An empty one counts as left out.
static dn_value optional_scalar(dn_value x, dn_type type, dn_value otherwise) {
    return dn_cast(x && !dn_shape_is_empty(&x->shape) ? dn_reshape(x, (dn_shape){0}) : otherwise, type);
}

static void non_max_suppression(dn_op *op) {
    dn_value scores = op->in[SCORES], zero = dn_integer(op->g, DN_INT64, 0);
    if (!dn_expect_rank(op, "scores", scores, 3, 3) ||
        !dn_expect_shape(op, "boxes", op->in[BOXES],
                         DN_SHAPE(dn_size(scores, 0), dn_size(scores, 2), dn_fixed(4))))
        return;
    if (dn_shape_is_empty(&scores->shape)) {
        op->out[0] = dn_expand(zero, DN_SHAPE(dn_fixed(0), dn_fixed(3)));
        return;
    }
    dn_value arguments[] = {dn_cast(op->in[BOXES], DN_FLOAT32), dn_cast(scores, DN_FLOAT32),
                            optional_scalar(op->in[LIMIT], DN_INT64, zero),
                            optional_scalar(op->in[MAX_OVERLAP], DN_FLOAT32, zero),
                            optional_scalar(op->in[MIN_SCORE], DN_FLOAT32, dn_iota(op->g, dn_fixed(0)))};
    const dn_value *results =
        dn_compute_on_host(op, (dn_host_work){suppress, 1}, DN_COUNT(arguments), arguments);
    if (results) op->out[0] = results[0];
}

DN_FAMILY(suppression) = {
    {"NonMaxSuppression", 10, 2, 5, non_max_suppression, .flags = DN_STEPS_ON_HOST},
    {0},
};
