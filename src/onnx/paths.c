#include "onnx/paths.h"

#include <string.h>

#include "base/text.h"
#include "onnx/fields.h"

static const char *copy(dn_arena *arena, const void *start, size_t length) {
    const char *text = dn_arena_string(arena, start, length);
    return text ? text : "";
}

// Metadata is only advice, so damage in it is no failure.
const char *dn_metadata(dn_arena *arena, dn_message message, uint32_t field, const char *key) {
    dn_error ignored;
    message.error = dn_error_begin(&ignored, NULL);
    DN_FOR_FIELDS (entry, message) {
        if (entry.number != field || !dn_message_is(dn_field_of(entry.bytes, ENTRY_KEY), key)) continue;
        dn_message value = dn_field_of(entry.bytes, ENTRY_VALUE);
        return value.at ? copy(arena, value.at, dn_message_size(value)) : "";
    }
    return "";
}

const char *dn_node_metadata(dn_arena *arena, const dn_onnx_node *node, const char *key) {
    return dn_metadata(arena, node->message, NODE_METADATA, key);
}

// torch.export lists the modules from the root down, then the call: "['', 'blocks', 'blocks.0', 'linear']".
static const char *innermost_scope(dn_arena *arena, const char *scopes) {
    const char *quotes[4] = {0}; // the last four
    for (const char *at = strchr(scopes, '\''); at; at = strchr(at + 1, '\'')) {
        memmove((void *)quotes, (const void *)(quotes + 1), 3 * sizeof *quotes);
        quotes[3] = at;
    }
    return quotes[0] ? copy(arena, quotes[0] + 1, (size_t)(quotes[1] - quotes[0] - 1)) : "";
}

// TorchScript names a node "/encoder/blocks/blocks.0/fc/MatMul", where a numbered child repeats its parent.
static const char *scope_in_name(dn_arena *arena, const char *name) {
    dn_text path = {arena};
    const char *parent = name;
    size_t parent_length = 0;
    for (const char *part = name + (*name == '/'), *end; (end = strchr(part, '/')); part = end + 1) {
        bool repeats = parent_length && !strncmp(part, parent, parent_length) && part[parent_length] == '.';
        const char *fresh = repeats ? part + parent_length + 1 : part;
        if (path.length) dn_print(&path, ".");
        dn_print_characters(&path, fresh, (size_t)(end - fresh));
        parent = part;
        parent_length = (size_t)(end - part);
    }
    return dn_string(&path);
}

const char *dn_module_path(dn_arena *arena, const dn_onnx_node *node) {
    const char *scopes = dn_node_metadata(arena, node, "pkg.torch.onnx.name_scopes");
    return *scopes ? innermost_scope(arena, scopes) : scope_in_name(arena, node->name);
}

const char *dn_parameter_name(const dn_onnx_node *node, int input) {
    static const char *const OF_LAYERS[] = {NULL, "weight", "bias", "running_mean", "running_var"};
    static const char *const OF_CELLS[] = {NULL, "weight_ih", "weight_hh", "bias"};
    if (dn_is_among(node, "Add")) return "bias";
    if (dn_is_among(node, "Mul")) return "weight";
    if (dn_is_among(node, "Gather GatherBlockQuantized")) return input == 0 ? "weight" : NULL;
    if (dn_is_among(node, "MatMul MatMulInteger MatMulNBits")) return input == 1 ? "weight" : NULL;
    if (dn_is_among(node, "GRU LSTM RNN")) return input < DN_COUNT(OF_CELLS) ? OF_CELLS[input] : NULL;
    bool is_layer = dn_is_among(node, "BatchNormalization Conv ConvTranspose Gemm GroupNormalization "
                                      "InstanceNormalization LayerNormalization PRelu RMSNormalization");
    return is_layer && input < DN_COUNT(OF_LAYERS) ? OF_LAYERS[input] : NULL;
}

const char *dn_join_path(dn_arena *arena, const char *module, const char *leaf) {
    dn_text path = {arena};
    dn_print(&path, "%s%s%s", module, *module ? "." : "", leaf);
    return dn_string(&path);
}

const char *dn_without_number(dn_arena *arena, const char *name, size_t length) {
    size_t end = length;
    while (end && name[end - 1] >= '0' && name[end - 1] <= '9') end--;
    return end && end < length && name[end - 1] == '_' ? copy(arena, name, end - 1) : "";
}

bool dn_is_generated_name(const char *name) {
    const char *rest = name + (strncmp(name, "val_", 4) ? strncmp(name, "_v_", 3) ? 0 : 3 : 4);
    const char *digits = rest;
    while (*rest >= '0' && *rest <= '9') rest++;
    bool is_numbered = rest > digits && (*rest == '\0' || (*rest == '_' && digits > name));
    return is_numbered || *name == '/' || dn_pattern_matches("*::*", name);
}

const char *dn_input_path(dn_arena *arena, const dn_onnx_model *model, const dn_onnx_node *node, int input) {
    const char *name = model->slots.items[node->inputs.items[input]].name;
    const char *leaf = dn_parameter_name(node, input);
    const char *module = leaf && dn_is_generated_name(name) ? dn_module_path(arena, node) : "";
    return *module ? dn_join_path(arena, module, leaf) : name;
}

// The match may end at the end of the text, or before `stop`.
static bool matches_up_to(const char *pattern, const char *text, char stop) {
    const char *star = NULL, *resume = NULL;
    while (*pattern || (*text && *text != stop)) {
        if (*pattern == '*') {
            star = ++pattern;
            resume = text;
        } else if (*pattern == *text) {
            pattern++, text++;
        } else if (star && *resume) {
            pattern = star;
            text = ++resume;
        } else {
            return false;
        }
    }
    return true;
}

bool dn_pattern_matches(const char *pattern, const char *text) {
    return matches_up_to(pattern, text, '\0');
}

bool dn_matches_any(const char *patterns, const char *text) {
    char pattern[32];
    for (size_t length = 0;; patterns++) {
        assert(length < sizeof pattern);
        bool ends = *patterns == ' ' || !*patterns;
        pattern[length] = (char)(ends ? '\0' : *patterns);
        length = ends ? 0 : length + 1;
        if (ends && dn_pattern_matches(pattern, text)) return true;
        if (!*patterns) return false;
    }
}

const char *dn_last_part(const char *path) {
    const char *dot = strrchr(path, '.');
    return dot ? dot + 1 : path;
}

bool dn_path_matches(const char *pattern, const char *path, bool at_any_depth) {
    while (!matches_up_to(pattern, path, '.')) {
        path = strchr(path, '.');
        if (!at_any_depth || !path) return false;
        path++;
    }
    return true;
}
