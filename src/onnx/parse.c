// The field numbers are those of onnx.proto.
#include "onnx/parse.h"

#include <string.h>

const char *dn_parse_string(dn_parser *p, dn_message bytes) {
    const char *string = dn_arena_string(p->arena, bytes.at, dn_message_size(bytes));
    return string ? string : "";
}

const char *dn_parse_text(dn_parser *p, dn_message bytes) {
    if (memchr(bytes.at, 0, dn_message_size(bytes)))
        dn_fail(p->arena->error, DN_UNSUPPORTED, "a string holds U+0000, which is not supported");
    return dn_intern(p->model->strings, bytes.at, dn_message_size(bytes), p->arena->error);
}

static void parse_name(dn_parser *p, dn_message bytes, dn_names *names) {
    (void)dn_push(p->arena, names, dn_parse_string(p, bytes));
}

static const char *parse_domain(dn_parser *p, dn_message bytes) {
    const char *domain = dn_parse_string(p, bytes);
    return strcmp(domain, "ai.onnx") ? domain : "";
}

static void parse_opset(dn_parser *p, dn_message message, dn_opsets *opsets) {
    dn_opset opset = {""};
    DN_FOR_FIELDS (f, message) {
        if (f.number == 1) opset.domain = parse_domain(p, f.bytes);
        if (f.number == 2) opset.version = (int)DN_MIN(f.value, INT32_MAX);
    }
    (void)dn_push(p->arena, opsets, opset);
}

static void parse_shape(dn_parser *p, dn_message message, dn_port *port) {
    DN_LIST(int64_t) dims = {0};
    dn_names names = {0};
    DN_FOR_FIELDS (dimension, message) {
        if (dimension.number != 1) continue;
        int64_t size = -1;
        const char *name = "";
        DN_FOR_FIELDS (f, dimension.bytes) {
            if (f.number == 1) size = DN_MAX((int64_t)f.value, -1);
            if (f.number == 2) name = dn_parse_string(p, f.bytes);
        }
        if (!dn_push(p->arena, &dims, size) || !dn_push(p->arena, &names, name)) return;
    }
    port->rank = dims.count;
    port->dims = dims.items;
    port->dim_names = names.items;
}

// The fields of a TypeProto. Between the last two lie opaque values and sparse tensors.
enum { TENSOR = 1, SEQUENCE = 4, MAP = 5, DENOTATION = 6, OPTIONAL = 9 };

static dn_type element_type(dn_field field) {
    return (dn_type)DN_MIN(field.value, DN_OTHER_VALUE - 1);
}

static void parse_tensor_type(dn_parser *p, dn_message message, dn_port *port) {
    DN_FOR_FIELDS (f, message) {
        if (f.number == 1) *(port->type ? &port->item_type : &port->type) = element_type(f);
        if (f.number == 2 && !dn_has_items(port->type)) parse_shape(p, f.bytes, port);
    }
}

// An optional may hold a sequence, and that a map; so the recursion is shallow.
static bool may_nest(uint32_t outer, uint32_t inner) {
    return inner == MAP        ? outer != MAP
           : inner == SEQUENCE ? !outer || outer == OPTIONAL
                               : inner == OPTIONAL && !outer;
}

static void parse_type(dn_parser *p, dn_message message, uint32_t outer, dn_port *port) {
    DN_FOR_FIELDS (kind, message) {
        if (kind.number == TENSOR) parse_tensor_type(p, kind.bytes, port);
        if (kind.number < SEQUENCE || kind.number > OPTIONAL || kind.number == DENOTATION) continue;
        if (!may_nest(outer, kind.number)) {
            port->type = DN_OTHER_VALUE;
            return;
        }
        port->is_optional |= kind.number == OPTIONAL;
        if (kind.number != OPTIONAL) port->type = kind.number == MAP ? DN_MAPPING : DN_SEQUENCE;
        DN_FOR_FIELDS (f, kind.bytes) {
            if (kind.number == MAP && f.number == 1) port->key_type = element_type(f);
            if (f.number == (kind.number == MAP ? 2 : 1)) parse_type(p, f.bytes, kind.number, port);
        }
    }
}

static void parse_port(dn_parser *p, dn_message message, dn_ports *ports) {
    dn_port port = {.name = "", .rank = -1};
    DN_FOR_FIELDS (f, message) {
        if (f.number == 1) port.name = dn_parse_string(p, f.bytes);
        if (f.number == 2) parse_type(p, f.bytes, 0, &port);
    }
    (void)dn_push(p->arena, ports, port);
}

static dn_onnx_graph *parse_graph(dn_parser *p, dn_message message);

static float float_of(uint64_t bits) {
    return (union {
               uint32_t bits;
               float value;
           }){(uint32_t)bits}
        .value;
}

static void parse_attribute(dn_parser *p, dn_message message, dn_attributes *attributes) {
    dn_attribute a = {.name = ""};
    uint64_t n;
    DN_FOR_FIELDS (f, message) {
        a.is_list |= f.number >= 7 && f.number <= 9;
        switch (f.number) {
        case 1: a.name = dn_parse_string(p, f.bytes); break;
        case 2:
        case 7:
            while (dn_next_number(&f.bytes, DN_FIXED32, &n)) (void)dn_push(p->arena, &a.floats, float_of(n));
            break;
        case 3:
        case 8:
            while (dn_next_number(&f.bytes, DN_VARINT, &n)) (void)dn_push(p->arena, &a.ints, (int64_t)n);
            break;
        case 4:
        case 9: (void)dn_push(p->arena, &a.strings, dn_parse_text(p, f.bytes)); break;
        case 5: a.tensor = dn_parse_tensor(p, f.bytes).tensor; break;
        case 6: a.graph = parse_graph(p, f.bytes); break;
        case 21: a.reference = f.bytes.at < f.bytes.end ? dn_parse_string(p, f.bytes) : NULL; break;
        case 22: a.tensor = dn_parse_sparse_tensor(p, f.bytes).tensor; break;
        default: break;
        }
    }
    (void)dn_push(p->arena, attributes, a);
}

static void parse_node(dn_parser *p, dn_message message, dn_onnx_graph *graph) {
    dn_onnx_node *node = dn_new(p->arena, dn_onnx_node, 1);
    if (!node || !dn_push(p->arena, &graph->nodes, node)) return;
    node->name = node->operator_name = node->domain = node->overload = "";
    node->message = (dn_message){message.at, message.end};
    DN_FOR_FIELDS (f, message) {
        switch (f.number) {
        case 1: parse_name(p, f.bytes, &node->input_names); break;
        case 2: parse_name(p, f.bytes, &node->output_names); break;
        case 3: node->name = dn_parse_string(p, f.bytes); break;
        case 4: node->operator_name = dn_parse_string(p, f.bytes); break;
        case 5: parse_attribute(p, f.bytes, &node->attributes); break;
        case 7: node->domain = parse_domain(p, f.bytes); break;
        case 8: node->overload = dn_parse_string(p, f.bytes); break;
        default: break;
        }
    }
    if (!*node->name && node->output_names.count) node->name = node->output_names.items[0];
}

static dn_onnx_graph *parse_graph(dn_parser *p, dn_message message) {
    dn_onnx_graph *graph = dn_new(p->arena, dn_onnx_graph, 1);
    if (++p->depth > DN_MAX_NESTING)
        dn_fail(p->arena->error, DN_UNSUPPORTED, "graphs nest more than %d deep", DN_MAX_NESTING);
    DN_FOR_FIELDS (f, message) {
        switch (f.number) {
        case 1: parse_node(p, f.bytes, graph); break;
        case 5: (void)dn_push(p->arena, &graph->initializers, dn_parse_tensor(p, f.bytes)); break;
        case 11: parse_port(p, f.bytes, &graph->inputs); break;
        case 12: parse_port(p, f.bytes, &graph->outputs); break;
        case 15: (void)dn_push(p->arena, &graph->initializers, dn_parse_sparse_tensor(p, f.bytes)); break;
        default: break;
        }
    }
    p->depth--;
    return graph;
}

static void parse_function(dn_parser *p, dn_message message) {
    dn_function function = {.name = "", .domain = "", .overload = ""};
    DN_FOR_FIELDS (f, message) {
        switch (f.number) {
        case 1: function.name = dn_parse_string(p, f.bytes); break;
        case 4: parse_name(p, f.bytes, &function.input_names); break;
        case 5: parse_name(p, f.bytes, &function.output_names); break;
        case 7: parse_node(p, f.bytes, &function.body); break;
        case 9: parse_opset(p, f.bytes, &function.opsets); break;
        case 10: function.domain = parse_domain(p, f.bytes); break;
        case 11: parse_attribute(p, f.bytes, &function.defaults); break;
        case 13: function.overload = dn_parse_string(p, f.bytes); break;
        default: break;
        }
    }
    (void)dn_push(p->arena, &p->model->functions, function);
}

bool dn_onnx_parse(dn_onnx_model *model, const dn_stream *stream) {
    dn_error *error = model->arena.error;
    dn_parser p = {model, &model->arena, stream};
    model->strings = dn_strings_new(model->arena.heap, NULL, error);
    dn_intern(model->strings, "_Unused", sizeof "_Unused" - 1, error);
    dn_message message = {stream->outline.data, stream->outline.data + stream->outline.size, error};
    DN_FOR_FIELDS (f, message) {
        if (f.number == 1) model->ir_version = (int64_t)f.value;
        if (f.wire != DN_DELIMITED) continue;
        if (f.number == 7) model->graph = parse_graph(&p, f.bytes);
        if (f.number == 8) parse_opset(&p, f.bytes, &model->opsets);
        if (f.number == 25) parse_function(&p, f.bytes);
    }
    if (!model->graph)
        return dn_fail(error, DN_INVALID_MODEL, "the file has no graph: it is cut off, or not an ONNX model");
    // Opsets came with IR version 3. They are written last, so a file cut just after its graph lacks them.
    if (!model->opsets.count && model->ir_version >= 3)
        return dn_fail(error, DN_INVALID_MODEL, "the model names no opset: the file may be cut off");
    return !dn_failed(error);
}
