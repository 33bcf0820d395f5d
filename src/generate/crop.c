#include "generate/crop.h"

#include <string.h>

// The sizes that differ are symbols, so that one shader serves every length.
static int build_crop(const void *user, dn_graph *g, dn_value *outputs) {
    const struct dn_crop *crop = user;
    dn_shape shape = dn_shape_of_sizes(crop->rank, crop->from);
    for (int i = 0; i < crop->rank; i++)
        if (crop->to[i] != crop->from[i]) shape.dims[i] = dn_symbol(g->dims, crop->from[i]);
    dn_value x = dn_input(g, 0, crop->type, shape);
    for (int i = 0; i < crop->rank; i++)
        if (crop->to[i] != crop->from[i]) x = dn_narrow(x, i, dn_fixed(0), dn_symbol(g->dims, crop->to[i]));
    outputs[0] = x;
    return 1;
}

static dn_tensor *crop_on_device(dn_cropper *c, const struct dn_crop *crop, dn_tensor *from,
                                 dn_error *error) {
    if (memcmp(crop, &c->crop, sizeof *crop) != 0)
        dn_routine_make(&c->routine, c->session->backend, from->heap, build_crop, crop, error);
    c->crop = *crop;
    if (!c->routine.program) dn_fail(error, DN_UNSUPPORTED, "this GPU cannot copy one of the model's caches");
    dn_tensor *to = NULL;
    if (!dn_failed(error)) dn_run_program(c->routine.program, &from, &to, error);
    return to;
}

// Copies from `axis` inward, and returns the end of what it wrote.
static uint8_t *copy_part(uint8_t *to, const uint8_t *from, size_t bytes, const struct dn_crop *crop,
                          int axis) {
    bool is_whole =
        !memcmp(crop->from + axis, crop->to + axis, (size_t)(crop->rank - axis) * sizeof(int64_t));
    if (is_whole) return (uint8_t *)memcpy(to, from, bytes) + bytes;
    bytes /= (size_t)crop->from[axis];
    for (int64_t i = 0; i < crop->to[axis]; i++, from += bytes)
        to = copy_part(to, from, bytes, crop, axis + 1);
    return to;
}

// The host's copy is no routine, since the session's CPU may be an executor that another thread is driving.
dn_tensor *dn_crop(dn_cropper *c, dn_tensor *state, int axis, int64_t length, dn_error *error) {
    assert(state->count && length <= state->dims[axis]);
    struct dn_crop crop = {state->type, state->rank};
    dn_tensor *from = dn_tensor_storage(state);
    memcpy(crop.from, from->dims, sizeof crop.from);
    memcpy(crop.to, state->dims, sizeof crop.to);
    crop.to[axis] = length;
    if (!from->data) return crop_on_device(c, &crop, from, error);
    dn_tensor *to = dn_tensor_new(from->heap, crop.type, crop.rank, crop.to, error);
    if (to) copy_part(to->data, from->data, dn_tensor_bytes(from), &crop, 0);
    return to;
}
