// Linear attention. A task takes whole heads, and keeps a head's state in scratch from the first token to the
// last. Each panel of it meets a chunk of tokens while it is in the first-level cache.
#include "graph/linear_attention.h"

#include <string.h>

#include "cpu/microkernels/states.h"
#include "cpu/microkernels/strips.h"
#include "cpu/step.h"

enum { CHUNK = 8 };

typedef struct linear_step {
    dn_step step;
    size_t tokens, heads, key_size, value_size, width; // the last is the value size in whole panels
} linear_step;

// A task's scratch, for one head.
typedef struct head {
    const linear_step *p;
    size_t number;
    float *state;                   // [panels][key size][DN_STATE_PANEL]
    float *values;                  // [CHUNK][width]
    float *queries, *keys, *decays; // [CHUNK][key size]
    float rates[CHUNK];
} head;

static bool bind(dn_step *step) {
    linear_step *p = (linear_step *)step;
    const dn_shape *space = &step->kernel->space;
    p->tokens = (size_t)dn_dim_now(space->dims[0]);
    p->heads = (size_t)dn_dim_now(dn_shape_product(space, 1, space->rank - 1));
    p->key_size = (size_t)dn_dim_now(step->kernel->inputs[DN_LINEAR_STATE].shape.dims[0]);
    p->value_size = (size_t)dn_dim_now(space->dims[space->rank - 1]);
    p->width = dn_round_up(p->value_size, DN_STATE_PANEL);
    if (p->width > DN_MAX_BYTES / 64 / (p->key_size + CHUNK)) return false;
    step->scratch_bytes = ((p->key_size + CHUNK) * p->width + 3 * p->key_size * CHUNK) * sizeof(float);
    step->task_count = dn_task_count(step, p->heads, (double)dn_shape_count_now(space) * (double)p->key_size);
    return true;
}

// ---- Moving parts of a head's matrices, whose rows lie along the first axis and columns along the last

static ptrdiff_t stride_of(const dn_access *access, int axis) {
    return (ptrdiff_t)dn_dim_now(access->view->strides[axis < 0 ? access->view->shape.rank + axis : axis]);
}

static void *address_of(const head *h, const dn_access *access, size_t row, size_t column) {
    const dn_shape *shape = &access->view->shape;
    ptrdiff_t offset = (ptrdiff_t)row * stride_of(access, 0) + (ptrdiff_t)column * stride_of(access, -1);
    size_t rest = h->number;
    for (int axis = shape->rank - 2; axis > 0; rest /= (size_t)dn_dim_now(shape->dims[axis--]))
        offset += (ptrdiff_t)(rest % (size_t)dn_dim_now(shape->dims[axis])) * stride_of(access, axis);
    return dn_access_at(access, offset);
}

// Some rows and columns, and where scratch has them.
typedef struct part {
    size_t row, rows, column, columns;
    float *held;
    size_t pitch;
} part;

static void transfer(const head *h, const dn_access *access, part at) {
    size_t together = at.pitch == at.columns ? at.rows : 1;
    dn_block block = {together, at.columns, stride_of(access, 0), stride_of(access, -1)};
    for (size_t i = 0; i < at.rows; i += together) {
        void *memory = address_of(h, access, at.row + i, at.column);
        if (access == h->p->step.output)
            dn_store_block(access->type, memory, at.held + i * at.pitch, block);
        else
            dn_load_block(access->type, at.held + i * at.pitch, memory, block);
    }
}

static void transfer_state(const head *h, const dn_access *access, size_t first_row) {
    const linear_step *p = h->p;
    for (size_t column = 0; column < p->value_size; column += DN_STATE_PANEL)
        transfer(h, access,
                 (part){first_row, p->key_size, column, DN_MIN(p->value_size - column, DN_STATE_PANEL),
                        h->state + column * p->key_size, DN_STATE_PANEL});
}

// ---- The recurrence

static bool has_rates(const linear_step *p) {
    return p->step.kernel->input_count > DN_LINEAR_RATES;
}

static void load_chunk(head *h, size_t first, size_t count) {
    const dn_access *in = h->p->step.inputs;
    size_t size = h->p->key_size;
    transfer(h, &in[DN_LINEAR_QUERIES], (part){first, count, 0, size, h->queries, size});
    transfer(h, &in[DN_LINEAR_KEYS], (part){first, count, 0, size, h->keys, size});
    transfer(h, &in[DN_LINEAR_DECAYS], (part){first, count, 0, size, h->decays, size});
    if (has_rates(h->p)) transfer(h, &in[DN_LINEAR_RATES], (part){first, count, 0, 1, h->rates, 1});
}

static void take_chunk(head *h, size_t first, size_t count) {
    const linear_step *p = h->p;
    part values = {first, count, 0, p->value_size, h->values, p->width};
    load_chunk(h, first, count);
    transfer(h, &p->step.inputs[DN_LINEAR_VALUES], values);
    for (size_t column = 0; column < p->width; column += DN_STATE_PANEL)
        for (size_t i = 0, at = 0; i < count; i++, at += p->key_size)
            dn_advance_state(h->state + column * p->key_size,
                             &(dn_token){p->key_size, h->queries + at, h->keys + at, h->decays + at,
                                         has_rates(p) ? h->rates + i : NULL,
                                         h->values + i * p->width + column});
    transfer(h, p->step.output, values);
}

static void task(const void *context, size_t index, int thread) {
    const linear_step *p = context;
    const dn_step *step = &p->step;
    head h = {p, dn_first_piece(p->heads, index, step->task_count), (float *)dn_scratch(step, thread)};
    h.values = h.state + p->key_size * p->width;
    h.queries = h.values + CHUNK * p->width;
    h.keys = h.queries + CHUNK * p->key_size;
    h.decays = h.keys + CHUNK * p->key_size;
    if (p->width > p->value_size)
        memset(h.state, 0, step->scratch_bytes); // stale lanes may be slow subnormals
    for (; h.number < dn_first_piece(p->heads, index + 1, step->task_count); h.number++) {
        transfer_state(&h, &step->inputs[DN_LINEAR_STATE], 0);
        for (size_t first = 0; first < p->tokens; first += CHUNK)
            take_chunk(&h, first, DN_MIN(p->tokens - first, CHUNK));
        transfer_state(&h, step->output, p->tokens);
    }
}

const dn_method dn_linear_attention_method = {sizeof(linear_step), NULL, bind, task};
