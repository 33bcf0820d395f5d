// What the operators of classical models share: lists in attributes, an index of keys, and scores.
#ifndef DN_OPS_FAMILIES_CLASSICAL_H
#define DN_OPS_FAMILIES_CLASSICAL_H

#include "ops/host_step.h"
#include "ops/operands.h"

// ---- An attribute's elements, whether the file gives them as a list or as a tensor

typedef struct dn_elements {
    const char *name;
    dn_type type; // DN_UNDEFINED if the attribute is absent or has no elements
    int count;
    const void *at; // strings as their numbers
} dn_elements;

// Those of the first attribute that has any, among the names that start so: "keys_" finds keys_strings.
dn_elements dn_attr_elements(dn_op *op, const char *prefix);

// The same, which must be `count` numbers.
dn_elements dn_attr_numbers(dn_op *op, const char *prefix, int count);

double dn_real_at(dn_elements elements, int index);

// As a vector, in their own type or cast to another.
dn_value dn_vector_of(dn_op *op, dn_elements elements);
dn_value dn_attr_vector(dn_op *op, const char *prefix, dn_type type);

// ---- A hash index of keys, each of which is `width` integers

typedef struct dn_key_index {
    const int64_t *keys;
    size_t width, mask;
    int32_t *slots; // a key's position plus one
} dn_key_index;

// Equal numbers give equal keys, as do all NaNs.
int64_t dn_key_at(dn_type type, const void *elements, size_t index);
int64_t *dn_keys_of(dn_arena *arena, dn_elements elements);

// It keeps `keys`. Of equal keys it finds the first, unless it `finds_last`.
dn_key_index dn_index_keys(dn_arena *arena, const int64_t *keys, int count, int width, bool finds_last);
int32_t dn_find_key(const dn_key_index *index, const int64_t *key); // its position, or -1

// ---- Scores

// In the order of TreeEnsemble's numbers.
typedef enum dn_transform {
    DN_NO_TRANSFORM,
    DN_SOFTMAX_TRANSFORM,
    DN_LOGISTIC_TRANSFORM,
    DN_SOFTMAX_ZERO_TRANSFORM,
    DN_PROBIT_TRANSFORM,
} dn_transform;

int dn_read_transform(dn_op *op);

// The first input as [rows, features], in float32 where that holds it exactly and else in float64.
dn_value dn_feature_rows(dn_op *op);

// x [rows, features] by weights [count, features], which may be flat, gives [rows, count].
dn_value dn_dot_products(dn_value x, dn_value weights);
dn_value dn_squared_distances(dn_value x, dn_value points);

// The node's post_transform of scores [rows, targets].
dn_value dn_transformed(dn_op *op, dn_value scores);

// Both classes' scores from the second's [rows, 1], which is a probability or else a margin.
dn_value dn_both_classes(dn_value second, bool is_probability);

// Sets a classifier's outputs from its scores [rows, columns]. `winners` [rows] is NULL for the highest.
void dn_give_classes(dn_op *op, dn_value scores, dn_value winners);

#endif
