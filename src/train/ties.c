// Constant folding stores a parameter once for each form in which the network uses it: an embedding, and its
// transpose for the head. Such a copy is tied to its source, and while that trains the graph computes it.
#include <string.h>

#include "onnx/paths.h"
#include "train/revision.h"

// ---- On the host

static float tied_element(dn_tie tie, const dn_tensor *source, size_t i) {
    const float *values = source->data;
    if (tie == DN_RECIPROCAL) return 1 / values[i];
    if (tie != DN_TRANSPOSED) return values[i % source->count];
    size_t rows = (size_t)source->dims[0];
    return values[i % rows * (size_t)source->dims[1] + i / rows];
}

dn_tensor *dn_tied_value(const dn_evidence *e, const dn_tensor *source, dn_error *error) {
    dn_tensor *value = dn_tensor_new(source->heap, DN_FLOAT32, e->tensor->rank, e->tensor->dims, error);
    for (size_t i = 0; value && i < value->count; i++)
        ((float *)value->data)[i] = tied_element(e->tie, source, i);
    return value;
}

static bool has_fitting_shape(dn_tie tie, const dn_tensor *source, const dn_tensor *copy) {
    if (tie != DN_TRANSPOSED) return source->count == copy->count;
    return source->rank == 2 && copy->rank == 2 && source->dims[0] == copy->dims[1] &&
           source->dims[1] == copy->dims[0];
}

static bool holds(dn_tie tie, dn_tensor *source, dn_tensor *copy, dn_error *error) {
    if (!has_fitting_shape(tie, source, copy) || !dn_tensor_pin(source, error)) return false;
    bool is_pinned = dn_tensor_pin(copy, error), agrees = is_pinned;
    for (size_t i = 0; agrees && i < copy->count; i++)
        agrees = ((float *)copy->data)[i] == tied_element(tie, source, i);
    if (is_pinned) dn_tensor_unpin(copy);
    dn_tensor_unpin(source);
    return agrees;
}

// ---- Finding them

static bool is_folded(const dn_evidence *e) {
    return e->declared ? !dn_pattern_matches(e->declared->path, e->port.name)
                       : dn_is_generated_name(e->port.name);
}

// With no records, a matrix is taken for a copy only if it is exactly the transpose of one with a real name.
static dn_tie tie_between(const dn_revision *r, const dn_evidence *source, const dn_evidence *copy) {
    dn_error *error = r->arena->error;
    if (!r->signature.count) {
        bool may_be_tied = !is_folded(source) && !source->is_uniform && !source->is_added && !copy->is_added;
        return may_be_tied && holds(DN_TRANSPOSED, source->tensor, copy->tensor, error) ? DN_TRANSPOSED
                                                                                        : DN_NO_TIE;
    }
    bool is_preferred = !is_folded(source) || source->slot < copy->slot;
    if (source->declared != copy->declared || source->is_part || copy->is_part || !is_preferred)
        return DN_NO_TIE;
    // A square matrix of equal values fits more than one, and a MatMul reads the transpose.
    bool reads_transpose = copy->reader && dn_is_among(copy->reader, "MatMul") && !is_folded(source);
    if (reads_transpose && holds(DN_TRANSPOSED, source->tensor, copy->tensor, error)) return DN_TRANSPOSED;
    for (dn_tie tie = DN_SAME_ELEMENTS; tie <= DN_RECIPROCAL; tie++)
        if (holds(tie, source->tensor, copy->tensor, error)) return tie;
    return DN_NO_TIE;
}

static void find_source(const dn_revision *r, dn_evidence *copy) {
    for (int i = 0; i < r->initializers.count && !copy->tie; i++) {
        dn_evidence *source = r->initializers.items[i];
        if (source == copy || source->tie || source->tensor->type != DN_FLOAT32) continue;
        copy->tie = tie_between(r, source, copy);
        copy->source = copy->tie ? source : NULL;
    }
}

static bool repeats_every(const dn_tensor *tensor, size_t period) {
    const float *values = tensor->data;
    return !memcmp(values, values + period, (tensor->count - period) * sizeof *values);
}

// With a fixed batch size, a class token is stored once for each sample. Equal values repeat along any axis,
// so there only the first is taken for the batch.
static void find_repeats(dn_revision *r, dn_evidence *e) {
    dn_tensor *tensor = e->tensor;
    int axes = 0, most = e->is_uniform ? 1 : tensor->rank - 1;
    size_t period = tensor->count;
    if (tensor->rank < 2 || !dn_tensor_pin(tensor, r->arena->error)) return;
    while (axes < most && repeats_every(tensor, period / (size_t)tensor->dims[axes]))
        period /= (size_t)tensor->dims[axes++];
    dn_tensor_unpin(tensor);
    if (period == tensor->count) return;
    e->source = dn_add_initializer(
        r, e->report.path, dn_revision_tensor(r, tensor->rank - axes, tensor->dims + axes, tensor, 0));
    if (!e->source) return;
    e->tie = DN_REPEATED;
    e->source->declared = e->declared;
    e->source->is_added = false;
}

// A folded initializer has the name of the last call that was folded into it.
static bool is_rearranged(const dn_evidence *e) {
    return e->is_added || !strncmp(e->port.name, e->declared->path, strlen(e->declared->path)) ||
           dn_matches_any(DN_PART_NAMES, e->port.name) ||
           dn_matches_any("val_* *view* reshape* *squeeze* flatten* permute* transpose* t t_* numpy_t* cat* "
                          "stack* clone* "
                          "expand* repeat* _to_copy* to to_* type_as*",
                          e->port.name);
}

static void find_tie(dn_revision *r, dn_evidence *e) {
    bool is_of_parameter = e->declared && e->declared->is_parameter;
    if (!is_folded(e) || (r->signature.count && !is_of_parameter)) return;
    find_source(r, e);
    if (e->tie || !is_of_parameter) return;
    if (dn_matches_any("expand* repeat* embedding*", e->port.name)) find_repeats(r, e);
    if (!e->verdict && !is_rearranged(e)) (e->source ? e->source : e)->verdict = DN_IS_COMPUTED;
}

void dn_find_ties(dn_revision *r) {
    for (int i = 0, end = r->initializers.count; i < end && !dn_failed(r->arena->error); i++) {
        dn_evidence *e = r->initializers.items[i];
        if (e->tensor->type == DN_FLOAT32 && e->tensor->count) find_tie(r, e);
    }
}

// ---- In the graph

typedef struct tie_node {
    dn_onnx_node node; // first, so that lowering finds the rest
    const dn_evidence *copy;
} tie_node;

static void lower_tie(dn_op *op) {
    const dn_evidence *copy = ((const tie_node *)op->node)->copy;
    dn_shape shape = {copy->tensor->rank};
    for (int axis = 0; axis < shape.rank; axis++) shape.dims[axis] = dn_fixed(copy->tensor->dims[axis]);
    dn_value x = op->in[0];
    if (copy->tie == DN_TRANSPOSED) x = dn_transpose(x);
    if (copy->tie == DN_RECIPROCAL) x = dn_div(dn_like(x, 1), x);
    op->out[0] = copy->tie == DN_REPEATED ? dn_expand(x, shape) : dn_reshape(x, shape);
}

void dn_apply_tie(dn_revision *r, dn_evidence *e) {
    static const dn_operator TIE = {"tie", 1, 1, 1, lower_tie};
    tie_node *tie = dn_new(r->arena, tie_node, 1);
    if (!tie) return;
    *tie = (tie_node){{.operator_name = TIE.name}, e};
    dn_revised_slot(r, e->slot)->initializer = NULL;
    dn_set_input(r, &tie->node, 0, e->source->slot);
    dn_append_node(r, &tie->node, &TIE, e->slot);
}
