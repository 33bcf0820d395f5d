#include "onnx/model.h"

#include <string.h>

void dn_onnx_model_free(dn_onnx_model *model) {
    for (int i = 0; i < model->tensors.count; i++) dn_tensor_release(model->tensors.items[i]);
    dn_strings_release(model->strings);
    dn_free(model->outline.data);
    dn_arena_free(&model->arena);
}

const char *dn_onnx_type_name(int64_t type) {
    if (dn_is_element_type(type)) return dn_type_name((dn_type)type);
    switch (type) {
    case 14: return "complex64";
    case 15: return "complex128";
    case DN_OTHER_VALUE: return "a sparse tensor, an opaque value or a nested container";
    default: return "unknown";
    }
}

bool dn_is_among(const dn_onnx_node *node, const char *operators) {
    size_t length = strlen(node->operator_name);
    for (const char *at = operators; at; at = strchr(at, ' ') ? strchr(at, ' ') + 1 : NULL)
        if (!strncmp(at, node->operator_name, length) && (at[length] == ' ' || !at[length])) return true;
    return false;
}

const dn_attribute *dn_find_attribute(const dn_attributes *attributes, const char *name) {
    for (int i = 0; i < attributes->count; i++)
        if (!strcmp(attributes->items[i].name, name)) return &attributes->items[i];
    return NULL;
}

int64_t dn_node_int(const dn_onnx_node *node, const char *name, int64_t fallback) {
    const dn_attribute *a = dn_find_attribute(&node->attributes, name);
    return a && a->ints.count ? a->ints.items[0] : fallback;
}
