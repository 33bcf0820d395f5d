#include "train/layers.h"

#include <string.h>

#include "onnx/paths.h"
#include "onnx/write.h"

enum { MAX_DECODERS = 4 }; // nodes between a layer and its stored weights

static bool is_a(const dn_onnx_node *node, const char *names) {
    return node && dn_is_among(node, names);
}

// An empty one if the node or that input is missing.
static dn_slot input_of(const dn_onnx_model *model, const dn_onnx_node *node, int input) {
    bool is_given = node && input < node->inputs.count && node->inputs.items[input] != DN_NO_SLOT;
    return is_given ? model->slots.items[node->inputs.items[input]] : (dn_slot){0};
}

static const dn_onnx_node *source_of(const dn_onnx_model *model, const dn_onnx_node *node, int input) {
    return input_of(model, node, input).producer;
}

static dn_type type_of(dn_slot slot) {
    return slot.initializer ? slot.initializer->type : DN_UNDEFINED;
}

// ---- Weights

// A part of weights that `dunlin compile` has made smaller, or a step in decoding them.
static bool is_shrunk(dn_slot slot) {
    return slot.name && dn_pattern_matches("dunlin/*", slot.name);
}

static void swap_axes(dn_layer *layer) {
    int64_t first = layer->dims[0];
    layer->dims[0] = layer->dims[1];
    layer->dims[1] = first;
}

static bool take_shape(const dn_tensor *shape, dn_layer *layer) {
    if (!shape || shape->type != DN_INT64 || !shape->data || shape->count > DN_MAX_RANK) return false;
    layer->rank = (int)shape->count;
    memcpy(layer->dims, shape->data, dn_tensor_bytes(shape));
    return true;
}

// Sets the type and shape of an initializer, or of what nodes decode from one.
static bool read_weights(const dn_onnx_model *model, dn_slot slot, int depth, dn_layer *layer) {
    const dn_onnx_node *decoder = slot.producer;
    if (slot.initializer) {
        layer->type = slot.initializer->type;
        layer->rank = slot.initializer->rank;
        memcpy(layer->dims, slot.initializer->dims, sizeof layer->dims);
        return true;
    }
    if (!decoder || depth == MAX_DECODERS ||
        !read_weights(model, input_of(model, decoder, 0), depth + 1, layer))
        return false;
    if (is_a(decoder, "Cast")) layer->type = (dn_type)dn_node_int(decoder, "to", DN_UNDEFINED);
    if (is_a(decoder, "DequantizeLinear")) layer->type = type_of(input_of(model, decoder, 1));
    if (is_a(decoder, "Reshape")) return take_shape(input_of(model, decoder, 1).initializer, layer);
    if (is_a(decoder, "Transpose") && layer->rank == 2 && dn_node_int(decoder, "perm", 1))
        return swap_axes(layer), true;
    return is_a(decoder, "Cast DequantizeLinear Identity") || is_shrunk(input_of(model, decoder, 0));
}

static bool read_block_weights(const dn_onnx_model *model, dn_layer *layer) {
    const dn_tensor *quants = input_of(model, layer->product, 1).initializer;
    layer->type = type_of(input_of(model, layer->product, 2));
    layer->rank = 2;
    layer->dims[0] = dn_node_int(layer->product, "N", 0);
    layer->dims[1] = dn_node_int(layer->product, "K", 0);
    bool fits_quants = quants && dn_size_product(DN_MAX(layer->dims[0], 0), DN_MAX(layer->dims[1], 0)) / 4 <=
                                     (int64_t)quants->count;
    return fits_quants && dn_node_int(layer->product, "transB", 1);
}

static bool read_dense_weights(const dn_onnx_model *model, bool is_convolution, dn_layer *layer) {
    dn_slot slot = input_of(model, layer->product, 1);
    if (!read_weights(model, slot, 0, layer)) return false;
    layer->is_plain = dn_is_float(type_of(slot)) && dn_onnx_can_replace(model, slot.initializer);
    layer->transposed = !is_convolution && !dn_node_int(layer->product, "transB", 0);
    if (layer->transposed) swap_axes(layer);
    return is_convolution ? layer->rank > 2 && dn_node_int(layer->product, "group", 1) == 1
                          : layer->rank == 2;
}

// ---- Layers

// onnxruntime's dynamic quantiser writes DynamicQuantizeLinear, an integer product, a Cast and a Mul.
static const dn_onnx_node *scaled_product(const dn_onnx_model *model, const dn_onnx_node *node) {
    const dn_onnx_node *cast = source_of(model, node, 0), *product = source_of(model, cast, 0);
    return is_a(node, "Mul") && is_a(cast, "Cast") && is_a(product, "ConvInteger MatMulInteger") ? product
                                                                                                 : NULL;
}

static bool read_integer_layer(const dn_onnx_model *model, const dn_onnx_node *reader, dn_layer *layer) {
    if (!reader || !read_dense_weights(model, is_a(layer->product, "ConvInteger"), layer)) return false;
    layer->input = reader->inputs.count ? reader->inputs.items[0] : DN_NO_SLOT;
    layer->type =
        is_a(layer->end, "Mul") ? (dn_type)dn_node_int(source_of(model, layer->end, 0), "to", 0) : DN_FLOAT32;
    layer->is_plain = false;
    return true;
}

static bool read_layer(const dn_onnx_model *model, dn_layer *layer) {
    const dn_onnx_node *product = layer->product, *quantizer = source_of(model, product, 0);
    if (is_a(product, "MatMulBnb4 MatMulNBits")) return read_block_weights(model, layer);
    if (is_a(product, "DynamicQuantizeMatMul")) return read_integer_layer(model, product, layer);
    if (product != layer->end || is_a(product, "MatMulIntegerToFloat"))
        return read_integer_layer(model, is_a(quantizer, "DynamicQuantizeLinear") ? quantizer : NULL, layer);
    return is_a(product, "Conv Gemm MatMul") && read_dense_weights(model, is_a(product, "Conv"), layer);
}

int64_t dn_fan_in(const dn_layer *layer) {
    int64_t count = 1;
    for (int i = 1; i < layer->rank; i++) count = dn_size_product(count, DN_MAX(layer->dims[i], 0));
    return count;
}

bool dn_find_layer(const dn_onnx_model *model, const dn_onnx_node *end, dn_layer *layer) {
    const dn_onnx_node *scaled = scaled_product(model, end), *product = scaled ? scaled : end;
    if (product->inputs.count < 2 || !end->outputs.count || end->outputs.items[0] == DN_NO_SLOT) return false;
    *layer = (dn_layer){product, end, product->inputs.items[0], product->inputs.items[1]};
    return read_layer(model, layer) && layer->input != DN_NO_SLOT && dn_is_float32_or_half(layer->type) &&
           layer->dims[0] > 0 && dn_fan_in(layer) > 0;
}

bool dn_is_quantization_parameter(const dn_onnx_model *model, const dn_onnx_node *node, int input) {
    static const struct {
        const char *name;
        int first, last;
    } READERS[] = {{"DynamicQuantizeMatMul", 2, 3},
                   {"GatherBlockQuantized", 2, 3},
                   {"MatMulBnb4", 2, 2},
                   {"MatMulIntegerToFloat", 2, 5},
                   {"MatMulNBits", 2, 3}};
    for (int i = 0; i < DN_COUNT(READERS); i++)
        if (is_a(node, READERS[i].name)) return input >= READERS[i].first && input <= READERS[i].last;
    bool meets_dynamic_scale =
        is_a(node, "Mul") && is_a(source_of(model, node, !input), "DynamicQuantizeLinear");
    return meets_dynamic_scale || is_shrunk(input_of(model, node, input));
}
