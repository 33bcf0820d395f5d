// The operators of ai.onnx.ml that look values up, and those on maps.
#include "ops/families/classical.h"

// ---- Looking up

enum { LABEL_ENCODER, CATEGORY_MAPPER, DICT_VECTORIZER };

// The attribute that holds an operator's keys, where its input is, or is not, of strings.
static dn_elements keys_for(dn_op *op, bool strings) {
    static const char *const PREFIXES[][2] = {
        {"keys_", "keys_"}, {"cats_int64s", "cats_strings"}, {"int64_vocabulary", "string_vocabulary"}};
    bool is_first_version = op->variant == LABEL_ENCODER && dn_attr(op, "classes_strings");
    return dn_attr_elements(op, is_first_version ? "classes_strings" : PREFIXES[op->variant][strings]);
}

// An index for numbers and one for strings, since the input's type may not be declared.
static const void *prepare_indices(dn_op *op, dn_arena *arena) {
    dn_key_index *indices = dn_new(arena, dn_key_index, 2);
    for (int strings = 0; strings < 2 && indices; strings++) {
        dn_elements keys = keys_for(op, strings);
        int count = (keys.type == DN_STRING) == strings ? keys.count : 0;
        indices[strings] = dn_index_keys(arena, count ? dn_keys_of(arena, keys) : NULL, count, 1, true);
    }
    return indices;
}

static void find_keys(dn_host_step *step) {
    const dn_tensor *x = step->in[0];
    const dn_key_index *index = (const dn_key_index *)step->op->node->prepared + (x->type == DN_STRING);
    int32_t *positions = dn_step_result(step, 0, DN_INT32, x->rank, x->dims);
    for (size_t i = 0; positions && i < x->count; i++)
        positions[i] = 1 + dn_find_key(index, &(int64_t){dn_key_at(x->type, x->data, i)});
}

// Where each element is among the keys, counted from 1; or 0 where it is not.
static dn_value positions_of(dn_op *op, dn_value x, dn_elements keys) {
    bool is_alike =
        (x->type == DN_STRING) == (keys.type == DN_STRING) && dn_is_float(x->type) == dn_is_float(keys.type);
    dn_expect(op, keys.count && is_alike, "it has no keys of type %s", dn_type_name(x->type));
    const dn_value *positions = dn_compute_on_host(op, (dn_host_work){find_keys, 1}, 1, &x);
    return positions ? *positions : &op->g->poison;
}

// ---- Encoders

static dn_value default_for(dn_op *op, dn_type type) {
    const char *name = type == DN_STRING   ? "default_string"
                       : dn_is_float(type) ? "default_float"
                                           : "default_int64";
    dn_elements given = dn_attr_elements(op, dn_attr(op, "default_tensor") ? "default_tensor" : name);
    if (given.count) return dn_cast(dn_single(op, given.name, dn_vector_of(op, given)), type);
    if (type == DN_STRING) return dn_integer(op->g, type, dn_attr(op, name) ? 0 : DN_UNUSED_LABEL);
    return dn_real(op->g, type, dn_attr(op, name) ? 0 : dn_is_float(type) ? -0.0 : -1);
}

// Position 0 gives the default, as does one outside the values.
static dn_value value_at(dn_op *op, dn_value values, dn_value positions) {
    dn_value fallback = default_for(op, values->type), one = dn_ravel(fallback);
    return dn_take(dn_concat(3, (dn_value[]){one, values, one}, 0), positions, 0, DN_CLAMPED);
}

// The first version of LabelEncoder goes between strings and their positions, in either direction.
static void encode(dn_op *op) {
    dn_value x = op->in[0];
    bool strings = x->type == DN_STRING;
    dn_elements keys = keys_for(op, strings);
    if (op->variant == LABEL_ENCODER && dn_attr(op, "classes_strings")) {
        op->out[0] = strings ? value_at(op, dn_cast(dn_iota(op->g, dn_fixed(keys.count)), DN_INT64),
                                        positions_of(op, x, keys))
                             : value_at(op, dn_vector_of(op, keys), dn_plus(x, 1));
        return;
    }
    dn_elements values =
        op->variant == LABEL_ENCODER ? dn_attr_elements(op, "values_") : keys_for(op, !strings);
    dn_expect_count(op, values.name, values.count, keys.count);
    op->out[0] = value_at(op, dn_vector_of(op, values), positions_of(op, x, keys));
}

static void one_hot_encoder(dn_op *op) {
    dn_value x = op->in[0]->type == DN_STRING ? op->in[0] : dn_cast(op->in[0], DN_INT64);
    dn_value categories = dn_attr_vector(op, x->type == DN_STRING ? "cats_strings" : "cats_int64s", x->type);
    dn_value hits = dn_equal(dn_extend_rank(x, dn_rank(x) + 1), categories);
    op->out[0] = dn_cast(hits, DN_FLOAT32);
    if (dn_attr_int(op, "zeros", 1) || dn_op_failed(op)) return;
    dn_value is_known = dn_ravel(dn_reduce(DN_MAX, dn_cast(hits, DN_INT32), dn_axis_bit(dn_rank(x))));
    dn_expect(op, dn_read_int(op, dn_reduce(DN_MIN, is_known, dn_axis_bit(0)), 1),
              "X holds a value that is none of its categories");
}

// ---- Maps

static void zip_map(dn_op *op) {
    dn_value values = dn_cast(dn_feature_rows(op), DN_FLOAT32);
    dn_elements labels = dn_attr_elements(op, "classlabels");
    dn_expect_count(op, labels.name, labels.count, (int)dn_dim_pin(dn_size(values, 1)));
    op->out[0] = dn_items(op->g, DN_MAPPING, 2, (dn_value[]){dn_vector_of(op, labels), values});
}

static const dn_value *one_map(dn_op *op) {
    dn_value map = op->in[0];
    bool is_map = map->type == DN_MAPPING && dn_rank(map->inputs[DN_MAPPING_VALUES]) == 1;
    return dn_expect(op, is_map, "its input is not a map") ? map->inputs : NULL;
}

// A row [1, width] of zeros or empty strings, with the values at positions that count from 1.
static dn_value spread(dn_value values, dn_value positions, int64_t width) {
    dn_value row = dn_expand(dn_like(values, 0), DN_SHAPE(dn_fixed(width + 2)));
    row = dn_scatter(DN_REPLACE, row, positions, values, 0, DN_CLAMPED);
    return dn_unsqueeze(dn_narrow(row, 0, dn_fixed(1), dn_fixed(width)), dn_axis_bit(0));
}

static void dict_vectorizer(dn_op *op) {
    const dn_value *map = one_map(op);
    if (!map) return;
    dn_elements vocabulary = keys_for(op, map[DN_MAPPING_KEYS]->type == DN_STRING);
    op->out[0] =
        spread(map[DN_MAPPING_VALUES], positions_of(op, map[DN_MAPPING_KEYS], vocabulary), vocabulary.count);
}

static int read_map_form(dn_op *op) {
    dn_attr_choice(op, "cast_to", "TO_FLOAT TO_STRING TO_INT64");
    return dn_attr_choice(op, "map_form", "DENSE SPARSE");
}

static void cast_map(dn_op *op) {
    static const dn_type TYPES[] = {DN_FLOAT32, DN_STRING, DN_INT64};
    const dn_value *map = one_map(op);
    int64_t width = dn_attr_int(op, "max_map", 1);
    if (!map || !dn_expect_between(op, "max_map", dn_fixed(width), 0, INT32_MAX - 2)) return;
    dn_value like = dn_integer(op->g, TYPES[dn_attr_choice(op, "cast_to", "TO_FLOAT TO_STRING TO_INT64")], 0);
    dn_value values = dn_delegate(op, "CastLike", 2, (dn_value[]){map[DN_MAPPING_VALUES], like});
    op->out[0] =
        read_map_form(op)
            ? spread(values, dn_plus(map[DN_MAPPING_KEYS], 1), width)
            : dn_unsqueeze(dn_take(values, dn_argsort(map[DN_MAPPING_KEYS], 0, false), 0, DN_CLAMPED),
                           dn_axis_bit(0));
}

DN_FAMILY(encoders) = {
    {"ai.onnx.ml.CastMap", 1, 1, 1, cast_map, .flags = DN_TAKES_ITEMS | DN_STEPS_ON_HOST,
     .check = read_map_form},
    {"ai.onnx.ml.CategoryMapper", 1, 1, 1, encode, CATEGORY_MAPPER, DN_STEPS_ON_HOST,
     .prepare = prepare_indices},
    {"ai.onnx.ml.DictVectorizer", 1, 1, 1, dict_vectorizer, DICT_VECTORIZER,
     DN_TAKES_ITEMS | DN_STEPS_ON_HOST, .prepare = prepare_indices},
    {"ai.onnx.ml.LabelEncoder", 1, 1, 1, encode, LABEL_ENCODER, DN_STEPS_ON_HOST, .prepare = prepare_indices},
    {"ai.onnx.ml.OneHotEncoder", 1, 1, 1, one_hot_encoder},
    {"ai.onnx.ml.ZipMap", 1, 1, 1, zip_map},
    {0},
};
