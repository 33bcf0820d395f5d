// Smaller forms of float32 weights. Each is restored by standard operators that every opset from 7 has, since
// a model's opset cannot be raised without rewriting its nodes.
#include <math.h>
#include <string.h>

#include "base/minifloat.h"
#include "compile/compiler.h"

// Smaller tensors save little, and biases and norms are among them.
enum { MIN_ELEMENTS = 1024 };

// int4 has a scale for each block. Where a channel is shorter than two, as in a depthwise convolution, the
// error is too large, and the weight takes int8.
enum { BLOCK = 32, MIN_INT4_CHANNEL = 2 * BLOCK };

// So much is restored to float32 as the model loads. The rest stays small, and is decoded in each run.
enum { MAX_MARKED_BYTES = 512 << 20 };

enum { NOT_A_WEIGHT = -1, PER_AXIS_OPSET = 13 };

typedef struct weight {
    dn_compiler *c;
    int slot, axis;
    const char *name;
    const dn_tensor *tensor;
    const float *values;
} weight;

// The axis of an input's output channels. Other constants, such as masks and grids, must stay exact.
static int channel_axis_in(const dn_onnx_node *node, int input, int rank) {
    static const struct {
        const char *name;
        int input, axis;
    } READERS[] = {
        {"Conv", 1, 0},   {"ConvTranspose", 1, 1}, {"MatMul", 0, -2}, {"MatMul", 1, -1}, {"Gemm", 1, 1},
        {"Gather", 0, 0}, {"LSTM", 1, 1},          {"LSTM", 2, 1},    {"GRU", 1, 1},     {"GRU", 2, 1},
    };
    const dn_attribute *transposed = dn_find_attribute(&node->attributes, "transB");
    for (int i = 0; i < DN_COUNT(READERS) && !*node->domain; i++) {
        if (READERS[i].input != input || strcmp(READERS[i].name, node->operator_name) != 0) continue;
        if (transposed && transposed->ints.count && transposed->ints.items[0]) return 0;
        return (READERS[i].axis + rank) % rank;
    }
    return NOT_A_WEIGHT;
}

static int channel_axis(const dn_onnx_model *model, int slot, int rank) {
    for (int i = 0; i < model->nodes.count; i++) {
        const dn_onnx_node *node = model->nodes.items[i];
        for (int k = 0; k < node->inputs.count; k++) {
            int axis = node->inputs.items[k] == slot ? channel_axis_in(node, k, rank) : NOT_A_WEIGHT;
            if (axis != NOT_A_WEIGHT) return axis;
        }
    }
    return NOT_A_WEIGHT;
}

static const char *new_name(const weight *w, const char *role) {
    dn_text name = {&w->c->arena};
    dn_print(&name, "%s%s%d", w->c->prefix, role, w->slot);
    return dn_string(&name);
}

// The zeroed elements of a new initializer, or NULL.
static void *store(const weight *w, const char *name, dn_type type, int rank, const int64_t *dims) {
    dn_tensor *tensor = dn_tensor_new(w->c->arena.heap, type, rank, dims, w->c->arena.error);
    dn_store(w->c, name, tensor);
    return dn_failed(w->c->arena.error) ? NULL : memset(tensor->data, 0, dn_tensor_bytes(tensor));
}

static const char *decode(const weight *w, dn_decoder node) {
    if (node.output == w->name) {
        w->c->marked_bytes += (int64_t)dn_tensor_bytes(w->tensor);
        node.is_marked = w->c->marked_bytes <= MAX_MARKED_BYTES;
    }
    (void)dn_push(&w->c->arena, &w->c->decoders, node);
    return node.output;
}

static void as_float16(const weight *w) {
    const char *name = new_name(w, "half");
    uint16_t *halves = store(w, name, DN_FLOAT16, w->tensor->rank, w->tensor->dims);
    for (size_t i = 0; halves && i < w->tensor->count; i++)
        halves[i] = (uint16_t)dn_minifloat_encode(DN_FLOAT16, w->values[i]);
    decode(w, (dn_decoder){"Cast", {name}, w->name, "to", DN_FLOAT32});
}

static int steps_of(float value, float scale, float lowest, float highest) {
    return scale == 0 ? 0 : (int)fminf(fmaxf(rintf(value / scale), lowest), highest);
}

static int default_opset(const dn_onnx_model *model) {
    for (int i = 0; i < model->opsets.count; i++)
        if (!*model->opsets.items[i].domain) return model->opsets.items[i].version;
    return 1;
}

// Symmetric, with a scale for each channel.
static void as_int8(const weight *w) {
    const dn_tensor *tensor = w->tensor;
    bool has_operator = default_opset(&w->c->model->onnx) >= PER_AXIS_OPSET;
    int64_t scale_dims[DN_MAX_RANK] = {tensor->dims[w->axis]}; // [channels, 1, ...], to broadcast
    size_t channels = (size_t)scale_dims[0], run = 1;
    for (int axis = w->axis + 1; axis < tensor->rank; axis++) {
        scale_dims[axis - w->axis] = 1;
        run *= (size_t)tensor->dims[axis];
    }
    const char *name = new_name(w, "steps"), *scale_name = new_name(w, "scale");
    int8_t *steps = store(w, name, DN_INT8, tensor->rank, tensor->dims);
    float *scales = store(w, scale_name, DN_FLOAT32, has_operator ? 1 : tensor->rank - w->axis, scale_dims);
    if (!steps || !scales) return;
    for (size_t i = 0; i < tensor->count; i++)
        scales[i / run % channels] = fmaxf(scales[i / run % channels], fabsf(w->values[i]) / 127);
    for (size_t i = 0; i < tensor->count; i++)
        steps[i] = (int8_t)steps_of(w->values[i], scales[i / run % channels], -127, 127);

    if (has_operator) {
        decode(w, (dn_decoder){"DequantizeLinear", {name, scale_name}, w->name, "axis", w->axis});
    } else {
        name = decode(w, (dn_decoder){"Cast", {name}, new_name(w, "real"), "to", DN_FLOAT32});
        decode(w, (dn_decoder){"Mul", {name, scale_name}, w->name});
    }
}

// [256, 2]: the two numbers from -8 to 7 that a byte holds.
static const char *nibble_table(const weight *w) {
    if (w->c->nibble_table) return w->c->nibble_table;
    w->c->nibble_table = new_name(w, "nibbles");
    float *table = store(w, w->c->nibble_table, DN_FLOAT32, 2, (int64_t[]){256, 2});
    for (int i = 0; table && i < 512; i++) table[i] = (float)((i / 2 >> 4 * (i % 2) & 15) - 8);
    return w->c->nibble_table;
}

// The value of greatest magnitude becomes -8, so the scale has a sign and all sixteen steps are in reach.
static float pack_block(const float *values, uint8_t *bytes) {
    float extreme = 0;
    for (int i = 0; i < BLOCK; i++)
        if (fabsf(values[i]) > fabsf(extreme)) extreme = values[i];
    for (int i = 0; i < BLOCK; i++)
        bytes[i / 2] |= (uint8_t)((steps_of(values[i], extreme / -8, -8, 7) + 8) << 4 * (i % 2));
    return extreme / -8;
}

static void as_int4(const weight *w) {
    const dn_tensor *tensor = w->tensor;
    int64_t blocks = (int64_t)tensor->count / BLOCK;
    const char *name = new_name(w, "pairs"), *scale_name = new_name(w, "scale"),
               *shape = new_name(w, "shape");
    uint8_t *bytes = store(w, name, DN_UINT8, 2, (int64_t[]){blocks, BLOCK / 2});
    float *scales = store(w, scale_name, DN_FLOAT32, 3, (int64_t[]){blocks, 1, 1});
    int64_t *dims = store(w, shape, DN_INT64, 1, &(int64_t){tensor->rank});
    if (!bytes || !scales || !dims) return;
    memcpy(dims, tensor->dims, sizeof *dims * (size_t)tensor->rank);
    for (int64_t i = 0; i < blocks; i++) scales[i] = pack_block(w->values + i * BLOCK, bytes + i * BLOCK / 2);

    name = decode(w, (dn_decoder){"Cast", {name}, new_name(w, "index"), "to", DN_INT32});
    name = decode(w, (dn_decoder){"Gather", {nibble_table(w), name}, new_name(w, "steps")});
    name = decode(w, (dn_decoder){"Mul", {name, scale_name}, new_name(w, "blocks")});
    decode(w, (dn_decoder){"Reshape", {name, shape}, w->name});
}

// False also for a NaN.
static bool is_in_range(const weight *w) {
    float highest = dn_minifloat_highest(DN_FLOAT16);
    for (size_t i = 0; i < w->tensor->count; i++)
        if (!(fabsf(w->values[i]) <= highest)) return false;
    return true;
}

bool dn_shrink(dn_compiler *c, int slot, dn_tensor *tensor, dn_weight_format format) {
    const dn_onnx_model *model = &c->model->onnx;
    if (format == DN_AS_FLOAT32 || tensor->type != DN_FLOAT32 || tensor->rank < 2 ||
        tensor->count < MIN_ELEMENTS)
        return false;
    int axis = channel_axis(model, slot, tensor->rank);
    if (axis == NOT_A_WEIGHT || !dn_tensor_pin(tensor, c->arena.error)) return false;

    weight w = {c, slot, axis, model->slots.items[slot].name, tensor, tensor->data};
    bool has_blocks =
        tensor->count % BLOCK == 0 && tensor->count / (size_t)tensor->dims[axis] >= MIN_INT4_CHANNEL;
    bool shrinks = is_in_range(&w);
    if (shrinks)
        (format == DN_AS_FLOAT16 ? as_float16 : format == DN_AS_INT4 && has_blocks ? as_int4 : as_int8)(&w);
    dn_tensor_unpin(tensor);
    return shrinks;
}
