#include "ops/families/classical.h"

#include <math.h>
#include <string.h>

// ---- Attributes

static dn_elements elements_of(dn_op *op, const dn_attribute *a) {
    const dn_tensor *tensor = a->tensor;
    if (tensor && tensor->data)
        return (dn_elements){a->name, tensor->type, (int)DN_MIN(tensor->count, INT32_MAX), tensor->data};
    if (a->floats.count) return (dn_elements){a->name, DN_FLOAT32, a->floats.count, a->floats.items};
    if (a->ints.count) return (dn_elements){a->name, DN_INT64, a->ints.count, a->ints.items};
    int32_t *numbers = dn_op_new(op, int32_t, a->strings.count);
    for (int i = 0; numbers && i < a->strings.count; i++) numbers[i] = dn_string_number(a->strings.items[i]);
    return (dn_elements){a->name, DN_STRING, numbers ? a->strings.count : 0, numbers};
}

dn_elements dn_attr_elements(dn_op *op, const char *prefix) {
    for (int i = 0; i < op->node->attributes.count; i++) {
        const dn_attribute *a = &op->node->attributes.items[i];
        dn_elements found = strncmp(a->name, prefix, strlen(prefix)) ? (dn_elements){0} : elements_of(op, a);
        if (found.count) return found;
    }
    return (dn_elements){prefix};
}

dn_elements dn_attr_numbers(dn_op *op, const char *prefix, int count) {
    dn_elements found = dn_attr_elements(op, prefix);
    dn_expect(op, found.type != DN_STRING, "%s holds strings", found.name);
    dn_expect_count(op, found.name, found.count, count);
    return found;
}

double dn_real_at(dn_elements elements, int index) {
    dn_number number = dn_read_element(elements.type, elements.at, (size_t)index);
    return dn_is_float(elements.type) ? number.real : (double)number.integer;
}

dn_value dn_vector_of(dn_op *op, dn_elements elements) {
    dn_expect(op, elements.count, "it has no attribute %s", elements.name);
    return dn_array(op->g, elements.type, elements.count, elements.at);
}

dn_value dn_attr_vector(dn_op *op, const char *prefix, dn_type type) {
    return dn_cast(dn_vector_of(op, dn_attr_elements(op, prefix)), type);
}

// ---- Keys

int64_t dn_key_at(dn_type type, const void *elements, size_t index) {
    dn_number number = dn_read_element(type, elements, index);
    if (dn_is_float(type))
        number.real = isnan(number.real) ? NAN : number.real + 0.0; // which makes -0 into 0
    return number.integer;
}

int64_t *dn_keys_of(dn_arena *arena, dn_elements elements) {
    int64_t *keys = dn_new(arena, int64_t, elements.count);
    for (int i = 0; keys && i < elements.count; i++)
        keys[i] = dn_key_at(elements.type, elements.at, (size_t)i);
    return keys;
}

static int32_t *slot_for(const dn_key_index *index, const int64_t *key) {
    size_t bytes = index->width * sizeof *key;
    for (size_t i = dn_hash(0, key, bytes);; i++) {
        int32_t *slot = &index->slots[i & index->mask];
        if (!*slot || !memcmp(index->keys + (size_t)(*slot - 1) * index->width, key, bytes)) return slot;
    }
}

dn_key_index dn_index_keys(dn_arena *arena, const int64_t *keys, int count, int width, bool finds_last) {
    int64_t capacity = 1;
    while (capacity <= 2 * (int64_t)count) capacity *= 2;
    dn_key_index index = {keys, (size_t)width, (size_t)capacity - 1, dn_new(arena, int32_t, capacity)};
    for (int i = 0; i < count && !dn_failed(arena->error); i++) {
        int32_t *slot = slot_for(&index, keys + (size_t)i * index.width);
        if (!*slot || finds_last) *slot = i + 1;
    }
    return index;
}

int32_t dn_find_key(const dn_key_index *index, const int64_t *key) {
    return *slot_for(index, key) - 1;
}

// ---- Scores

int dn_read_transform(dn_op *op) {
    int64_t number = dn_attr_int(op, "post_transform", 0);
    dn_support(op, number >= 0 && number <= DN_PROBIT_TRANSFORM, "post_transform %lld is not supported",
               (long long)number);
    return number ? (int)number
                  : dn_attr_choice(op, "post_transform", "NONE SOFTMAX LOGISTIC SOFTMAX_ZERO PROBIT");
}

dn_value dn_feature_rows(dn_op *op) {
    dn_value x = dn_as_real(op->in[0]);
    dn_expect_rank(op, "X", x, 1, 2);
    return dn_rank(x) == 1 ? dn_unsqueeze(x, dn_axis_bit(0)) : x;
}

static dn_value as_rows(dn_value weights, dn_value x) {
    dn_dim features = dn_size(x, 1), count = dn_shape_count(&weights->shape);
    return dn_rank(weights) == 2 ? weights
                                 : dn_reshape(weights, DN_SHAPE(dn_dim_div(count, features), features));
}

dn_value dn_dot_products(dn_value x, dn_value weights) {
    return dn_matmul(x, dn_transpose(as_rows(weights, x)));
}

// From the differences, since the quicker |x|^2 - 2 x.p + |p|^2 cancels for points that are near.
dn_value dn_squared_distances(dn_value x, dn_value points) {
    dn_value difference = dn_sub(dn_unsqueeze(x, dn_axis_bit(1)), as_rows(points, x));
    return dn_squeeze(dn_sum(dn_mul(difference, difference), dn_axis_bit(2)), dn_axis_bit(2));
}

// sqrt(2) erf^-1(2p - 1), by Winitzki's approximation, as onnx's reference and onnxruntime have it.
static dn_value probit(dn_value p) {
    const double a = 0.147, pi = 3.14159265358979323846;
    dn_value x = dn_plus(dn_times(p, 2), -1), ln = dn_unary(DN_LOG1P, dn_neg(dn_mul(x, x)));
    dn_value v = dn_plus(dn_times(ln, 0.5), 2 / (pi * a)), w = dn_times(ln, -1 / a);
    dn_value root = dn_sqrt(dn_add(dn_mul(v, v), w));
    // Both are root - v, and the first does not cancel near p = 0.5.
    dn_value square = dn_where(dn_less(dn_like(v, 0), v), dn_div(w, dn_add(root, v)), dn_sub(root, v));
    dn_value size = dn_sqrt(dn_times(square, 2));
    return dn_where(dn_less(x, dn_like(x, 0)), dn_neg(size), size);
}

static dn_value softmax_of_nonzero(dn_value x) {
    dn_value is_zero = dn_less_equal(dn_abs(x), dn_like(x, 1e-7));
    return dn_where(is_zero, dn_like(x, 0),
                    dn_softmax(dn_where(is_zero, dn_like(x, -INFINITY), x), dn_axis_bit(1)));
}

dn_value dn_transformed(dn_op *op, dn_value scores) {
    switch (dn_read_transform(op)) {
    case DN_SOFTMAX_TRANSFORM: return dn_softmax(scores, dn_axis_bit(1));
    case DN_LOGISTIC_TRANSFORM: return dn_unary(DN_SIGMOID, scores);
    case DN_SOFTMAX_ZERO_TRANSFORM: return softmax_of_nonzero(scores);
    case DN_PROBIT_TRANSFORM: return probit(scores);
    default: return scores;
    }
}

dn_value dn_both_classes(dn_value second, bool is_probability) {
    return dn_join(dn_plus(dn_neg(second), is_probability), second, 1);
}

void dn_give_classes(dn_op *op, dn_value scores, dn_value winners) {
    dn_elements labels = dn_attr_elements(op, "classlabels");
    if (!winners) {
        dn_expect_count(op, labels.name, labels.count, (int)dn_dim_pin(dn_size(scores, 1)));
        winners = dn_ravel(dn_arg_extreme(DN_MAX, scores, 1, false));
    }
    op->out[0] = dn_take(dn_vector_of(op, labels), winners, 0, DN_CLAMPED);
    op->out[1] = dn_cast(dn_transformed(op, scores), DN_FLOAT32);
}
