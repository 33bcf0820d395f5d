// Checks, attributes and axes.
#include "ops/op.h"

#include <string.h>

bool dn_expect(dn_op *op, bool condition, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    if (!condition) dn_vfail(op->g->error, DN_INVALID_MODEL, format, arguments);
    va_end(arguments);
    return condition;
}

bool dn_support(dn_op *op, bool condition, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    if (!condition) dn_vfail(op->g->error, DN_UNSUPPORTED, format, arguments);
    va_end(arguments);
    return condition;
}

bool dn_expect_rank(dn_op *op, const char *what, dn_value x, int least, int most) {
    if (dn_rank(x) >= least && dn_rank(x) <= most) return true;
    const char *bound = least == most ? "" : dn_rank(x) < least ? "at least " : "at most ";
    return dn_expect(op, false, "%s has shape %s, and must have %s%d axes", what,
                     dn_shape_text(&x->shape).text, bound, dn_rank(x) < least ? least : most);
}

bool dn_wants_output(const dn_op *op, int index) {
    return index < op->output_count && op->node->outputs.items[index] != DN_NO_SLOT;
}

bool dn_has_input(const dn_op *op, int index) {
    return index < op->input_count && op->node->inputs.items[index] != DN_NO_SLOT;
}

void dn_refuse_input(dn_op *op, int index, const char *name) {
    dn_support(op, !dn_has_input(op, index), "the input %s is not supported", name);
}

void dn_refuse_output(dn_op *op, int index, const char *name) {
    dn_support(op, !dn_wants_output(op, index), "the output %s is not supported", name);
}

int dn_refuse_flag(dn_op *op, const char *name) {
    return dn_support(op, !dn_attr_int(op, name, 0), "the attribute %s is not supported", name);
}

const dn_attribute *dn_attr(const dn_op *op, const char *name) {
    return dn_find_attribute(&op->node->attributes, name);
}

dn_op dn_with_attributes(dn_op *op, const dn_renaming *names) {
    dn_op inner = *op;
    dn_onnx_node *node = dn_arena_copy(&op->g->arena, op->node, 1, sizeof *node);
    if (!node) return inner;
    node->attributes = (dn_attributes){0};
    for (; names->from; names++) {
        const dn_attribute *a = dn_attr(op, names->from);
        if (a && dn_push(&op->g->arena, &node->attributes, *a))
            node->attributes.items[node->attributes.count - 1].name = names->to;
    }
    inner.node = node;
    return inner;
}

// Writers may leave out a value that is zero or empty, so an attribute with none is that.
int64_t dn_attr_int(const dn_op *op, const char *name, int64_t fallback) {
    const dn_attribute *a = dn_attr(op, name);
    if (!a) return fallback;
    if (a->ints.count) return a->ints.items[0];
    return a->floats.count && a->floats.items[0] > -0x1p62F && a->floats.items[0] < 0x1p62F
               ? (int64_t)a->floats.items[0]
               : 0;
}

double dn_attr_real(const dn_op *op, const char *name, double fallback) {
    const dn_attribute *a = dn_attr(op, name);
    if (!a) return fallback;
    return a->floats.count ? a->floats.items[0] : (double)dn_attr_int(op, name, 0);
}

const char *dn_attr_string(const dn_op *op, const char *name, const char *fallback) {
    const dn_attribute *a = dn_attr(op, name);
    if (!a) return fallback;
    return a->strings.count ? a->strings.items[0] : "";
}

dn_ints dn_attr_ints(const dn_op *op, const char *name) {
    const dn_attribute *a = dn_attr(op, name);
    return a ? (dn_ints){a->ints.count, a->ints.items} : (dn_ints){0};
}

dn_reals dn_attr_reals(dn_op *op, const char *name) {
    const dn_attribute *a = dn_attr(op, name);
    double *reals = a ? dn_op_new(op, double, a->floats.count) : NULL;
    for (int i = 0; reals && i < a->floats.count; i++) reals[i] = a->floats.items[i];
    return (dn_reals){reals ? a->floats.count : 0, reals};
}

dn_type dn_attr_type(dn_op *op, const char *name, dn_type fallback) {
    int64_t type = dn_attr_int(op, name, DN_UNDEFINED);
    if (type == DN_UNDEFINED) type = fallback;
    bool known = dn_expect(op, type != DN_UNDEFINED, "attribute %s is missing", name) &&
                 dn_support(op, dn_type_is_known(type), "%s is %s, a type that is not supported", name,
                            dn_onnx_type_name(type));
    return known ? (dn_type)type : DN_FLOAT32;
}

int dn_check_type_attributes(dn_op *op) {
    static const char *const NAMES[] = {"dtype", "output_datatype", "output_dtype", "precision",
                                        "stash_type"};
    for (int i = 0; i < DN_COUNT(NAMES); i++) dn_attr_type(op, NAMES[i], DN_FLOAT32);
    return 0;
}

static const char *next_word(const char *text) {
    const char *space = strchr(text, ' ');
    return space ? space + 1 : NULL;
}

int dn_attr_choice(dn_op *op, const char *name, const char *choices) {
    const char *given = dn_attr_string(op, name, "");
    size_t length = strlen(given);
    int place = 0;
    for (const char *at = choices; length && at; at = next_word(at), place++)
        if (!strncmp(at, given, length) && (at[length] == ' ' || !at[length])) return place;
    dn_support(op, !length, "%s is \"%s\", and must be one of: %s", name, given, choices);
    return 0;
}

int dn_axis(dn_op *op, int64_t axis, int rank) {
    if (!dn_expect(op, axis >= -rank && axis < rank, "axis %lld is out of range for rank %d", (long long)axis,
                   rank))
        return 0;
    return (int)(axis < 0 ? axis + rank : axis);
}

dn_axes dn_axis_set(dn_op *op, dn_ints axes, int rank) {
    dn_axes set = 0;
    if (!dn_support(op, rank <= DN_MAX_RANK, "a value needs more than %d axes", DN_MAX_RANK)) return 0;
    for (int i = 0; i < axes.count; i++) set |= dn_axis_bit(dn_axis(op, axes.at[i], rank));
    return dn_op_failed(op) ? 0 : set;
}
