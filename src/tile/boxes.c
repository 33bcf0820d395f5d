#include "tile/boxes.h"

#include <math.h>
#include <string.h>

dn_box dn_box_of(const dn_tile_store *store, const dn_tile_region *region, const int *place) {
    dn_box box = {store->rank};
    memcpy(box.sizes, store->dims, sizeof box.sizes);
    for (int cut = 0; place && cut < DN_MAX_CUTS; cut++) {
        const dn_span *span = &region->spans[cut];
        if (!span->extent) continue;
        box.start[span->axis] = span->start + place[cut] * span->step;
        box.sizes[span->axis] = span->size;
    }
    return box;
}

bool dn_overlap(const dn_box *a, const dn_box *b, dn_box *both) {
    *both = (dn_box){a->rank};
    for (int i = 0; i < a->rank; i++) {
        both->start[i] = DN_MAX(a->start[i], b->start[i]);
        both->sizes[i] = DN_MIN(a->start[i] + a->sizes[i], b->start[i] + b->sizes[i]) - both->start[i];
        if (both->sizes[i] <= 0) return false;
    }
    return true;
}

// Walks the overlap of two boxes, by runs of elements that are adjacent in both.
typedef struct runs {
    dn_box both;
    int outer_rank;
    size_t length;
    size_t offsets[2], strides[2][DN_MAX_RANK]; // of the present run, in each box
    int64_t at[DN_MAX_RANK];
} runs;

static bool first_run(runs *r, const dn_box *a, const dn_box *b) {
    *r = (runs){.outer_rank = a->rank, .length = 1};
    if (!dn_overlap(a, b, &r->both)) return false;
    for (bool is_full = true; is_full && r->outer_rank;) {
        int axis = --r->outer_rank;
        r->length *= (size_t)r->both.sizes[axis];
        is_full = r->both.sizes[axis] == a->sizes[axis] && r->both.sizes[axis] == b->sizes[axis];
    }
    for (int k = 0; k < 2; k++) {
        const dn_box *box = k ? b : a;
        size_t stride = 1;
        for (int axis = box->rank - 1; axis >= 0; stride *= (size_t)box->sizes[axis--]) {
            r->strides[k][axis] = stride;
            r->offsets[k] += (size_t)(r->both.start[axis] - box->start[axis]) * stride;
        }
    }
    return true;
}

static bool next_run(runs *r) {
    for (int axis = r->outer_rank - 1; axis >= 0; axis--) {
        int64_t step = r->at[axis] + 1 < r->both.sizes[axis] ? 1 : -r->at[axis];
        r->at[axis] += step;
        for (int k = 0; k < 2; k++) r->offsets[k] += (size_t)step * r->strides[k][axis];
        if (step > 0) return true;
    }
    return false;
}

void dn_copy_box(dn_tensor *to, const dn_box *to_box, const dn_tensor *from, const dn_box *from_box) {
    assert(to->type == from->type);
    size_t size = dn_type_size(to->type);
    runs r;
    for (bool more = first_run(&r, to_box, from_box); more; more = next_run(&r))
        memcpy((uint8_t *)to->data + size * r.offsets[0], (const uint8_t *)from->data + size * r.offsets[1],
               size * r.length);
}

// The squares are joined by Chan, Golub and LeVeque's rule, in which nothing cancels.
static dn_total joined(dn_scalar_op op, dn_total a, dn_total b) {
    if (a.terms == 0) return b;
    if (op != DN_ADD) return isnan(b.value) || (op == DN_MAX ? b.value > a.value : b.value < a.value) ? b : a;
    double terms = a.terms + b.terms, distance = a.value / a.terms - b.value / b.terms;
    return (dn_total){terms, a.value + b.value,
                      a.squares + b.squares + distance * distance * a.terms * b.terms / terms};
}

void dn_add_share(dn_total *totals, const dn_box *whole, const dn_box *box, dn_scalar_op op, int64_t terms,
                  const dn_tensor *values, const dn_tensor *squares) {
    runs r;
    for (bool more = first_run(&r, whole, box); more; more = next_run(&r)) {
        dn_total *total = totals + r.offsets[0];
        for (size_t i = r.offsets[1]; i < r.offsets[1] + r.length; i++, total++) {
            dn_total share = {(double)terms, dn_read_element(values->type, values->data, i).real};
            if (squares) share.squares = dn_read_element(squares->type, squares->data, i).real;
            *total = joined(op, *total, share);
        }
    }
}
