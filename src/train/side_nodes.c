// Merging an adapter into quantised weights would round most of it away, so an export gives such a layer a
// side path of standard nodes. Their values are named after the layer's result.
#include <string.h>

#include "onnx/fields.h"
#include "train/lora.h"

enum { ATTRIBUTE_STRING = 4, ATTRIBUTE_INTS = 8, OF_TYPE_STRING = 3, OF_TYPE_INTS = 7 };

typedef struct side_writer {
    dn_writer *w;
    const dn_layer *layer;
    const char *input, *result;
} side_writer;

// A role such as "/lora_A" follows the result's name, and "" is the result itself. NULL is the layer's input.
static void put_name(const side_writer *s, uint32_t number, const char *role) {
    int64_t start = s->w->size;
    const char *stem = role ? s->result : s->input;
    dn_put(s->w, stem, strlen(stem));
    if (role) dn_put(s->w, role, strlen(role));
    dn_enclose(s->w, number, start);
}

static void put_factor(const side_writer *s, const char *role, const dn_tensor *factor, int rank,
                       double scale) {
    dn_writer *w = s->w;
    dn_type type = s->layer->type;
    int64_t start = w->size;
    for (int i = 0; i < rank; i++) dn_put_integer(w, TENSOR_DIMS, i < factor->rank ? factor->dims[i] : 1);
    dn_put_integer(w, TENSOR_TYPE, type);
    put_name(s, TENSOR_NAME, role);
    dn_put_head(w, TENSOR_RAW, DN_DELIMITED, factor->count * dn_type_size(type));
    for (size_t i = 0; i < factor->count; i++) {
        float element;
        if (w->out)
            dn_write_element(type, &element, 0, (dn_number){.real = scale * ((float *)factor->data)[i]});
        dn_put(w, &element, dn_type_size(type));
    }
    dn_enclose(w, GRAPH_INITIALIZER, start);
}

static void put_window_setting(dn_writer *w, const dn_attribute *setting) {
    int64_t start = w->size;
    dn_put_string(w, ATTRIBUTE_NAME, setting->name);
    for (int i = 0; i < setting->ints.count; i++) dn_put_integer(w, ATTRIBUTE_INTS, setting->ints.items[i]);
    if (setting->strings.count) dn_put_string(w, ATTRIBUTE_STRING, setting->strings.items[0]);
    dn_put_integer(w, ATTRIBUTE_TYPE, setting->strings.count ? OF_TYPE_STRING : OF_TYPE_INTS);
    dn_enclose(w, NODE_ATTRIBUTE, start);
}

typedef struct side_node {
    const char *operator_name, *output, *first, *second; // roles; only a Transpose has no second
    bool has_window;                                     // it slides as the layer does
} side_node;

static void put_node(const side_writer *s, side_node node) {
    const dn_attributes *settings = &s->layer->product->attributes;
    int64_t start = s->w->size;
    put_name(s, NODE_INPUT, node.first);
    if (node.second) put_name(s, NODE_INPUT, node.second);
    put_name(s, NODE_OUTPUT, node.output);
    dn_put_string(s->w, NODE_OPERATOR, node.operator_name);
    for (int i = 0; node.has_window && i < settings->count; i++)
        if (strcmp(settings->items[i].name, "group") != 0) put_window_setting(s->w, &settings->items[i]);
    dn_enclose(s->w, GRAPH_NODE, start);
}

static void put_products(const side_writer *s) {
    const char *input = dn_node_int(s->layer->product, "transA", 0) ? "/input" : NULL;
    if (input) put_node(s, (side_node){"Transpose", input});
    put_node(s, (side_node){"Transpose", "/down", "/lora_A"});
    put_node(s, (side_node){"Transpose", "/up", "/lora_B"});
    put_node(s, (side_node){"MatMul", "/narrow", input, "/down"});
    put_node(s, (side_node){"MatMul", "/change", "/narrow", "/up"});
}

static void put_convolutions(const side_writer *s) {
    put_node(s, (side_node){"Conv", "/narrow", NULL, "/lora_A", true});
    put_node(s, (side_node){"Conv", "/change", "/narrow", "/lora_B"});
}

static void put_layer(const side_writer *s, dn_message node) {
    int64_t start = s->w->size;
    DN_FOR_FIELDS (f, node) {
        if (f.number == NODE_OUTPUT)
            put_name(s, NODE_OUTPUT, "/base");
        else
            dn_put_field(s->w, f);
    }
    dn_enclose(s->w, GRAPH_NODE, start);
}

static void put_adapted_layer(dn_writer *w, dn_message node, const dn_joined_factors *joined) {
    const dn_layer *layer = joined->layer;
    const dn_slot *slots = w->model->slots.items;
    side_writer s = {w, layer, slots[layer->input].name, slots[layer->end->outputs.items[0]].name};
    const dn_attribute *alpha = dn_find_attribute(&layer->product->attributes, "alpha");
    put_factor(&s, "/lora_A", joined->a, layer->rank, 1);
    put_factor(&s, "/lora_B", joined->b, layer->rank,
               alpha && alpha->floats.count ? alpha->floats.items[0] : 1);
    put_layer(&s, node);
    (layer->rank > 2 ? put_convolutions : put_products)(&s);
    put_node(&s, (side_node){"Add", "", "/base", "/change"});
}

bool dn_put_side_nodes(dn_writer *w, dn_message_kind kind, dn_field field, const dn_joined_list *joined) {
    for (int i = 0; kind == DN_GRAPH_MESSAGE && field.number == GRAPH_NODE && i < joined->count; i++) {
        const dn_joined_factors *f = &joined->items[i];
        if (f->layer->is_plain || field.bytes.at != f->layer->end->message.at) continue;
        put_adapted_layer(w, field.bytes, f);
        return true;
    }
    return false;
}

static bool is_in_function(const dn_onnx_model *model, const dn_onnx_node *node) {
    dn_message file = {model->outline.data, model->outline.data + model->outline.size, &(dn_error){0}};
    DN_FOR_FIELDS (f, file)
        if (f.bytes.at <= node->message.at && node->message.at < f.bytes.end) return f.number != MODEL_GRAPH;
    return false;
}

void dn_check_side_nodes(const dn_onnx_model *model, const dn_joined_list *joined, dn_error *error) {
    for (const dn_joined_factors *f = joined->items; f < dn_list_end(joined); f++)
        if (!f->layer->is_plain && is_in_function(model, f->layer->end))
            dn_fail(error, DN_UNSUPPORTED,
                    "node \"%s\" has quantised weights and is in a function, so its adapter can be saved but "
                    "not exported",
                    f->layer->product->name);
}
