// What a model's file says of itself, read from its outline when it is first asked for.
#include "onnx/fields.h"
#include "session/engine.h"

static const char *text_of(dn_arena *arena, dn_message message, uint32_t number) {
    dn_message text = dn_field_of(message, number);
    return dn_message_size(text) ? dn_arena_string(arena, text.at, dn_message_size(text)) : "";
}

static dn_model_info *read_info(dn_arena *arena, dn_message file) {
    dn_model_info info = {.producer_name = text_of(arena, file, MODEL_PRODUCER),
                          .producer_version = text_of(arena, file, MODEL_PRODUCER_VERSION),
                          .domain = text_of(arena, file, MODEL_DOMAIN),
                          .description = text_of(arena, file, MODEL_DOC),
                          .graph_name = text_of(arena, dn_field_of(file, MODEL_GRAPH), GRAPH_NAME)};
    DN_LIST(dn_property) properties = {0};
    DN_FOR_FIELDS (field, file) {
        if (field.number == MODEL_VERSION) info.version = (int64_t)field.value;
        if (field.number != MODEL_METADATA) continue;
        dn_property entry = {text_of(arena, field.bytes, ENTRY_KEY),
                             text_of(arena, field.bytes, ENTRY_VALUE)};
        if (!dn_push(arena, &properties, entry)) break;
    }
    info.property_count = properties.count;
    info.properties = properties.items;
    return dn_failed(arena->error) ? NULL : dn_arena_copy(arena, &info, 1, sizeof info);
}

dn_status dn_model_describe(dn_model *model, const dn_model_info **info, dn_error *error) {
    dn_error spare;
    dn_onnx_model *onnx = &model->onnx;
    error = onnx->arena.error = dn_error_begin(error, &spare);
    dn_message file = {onnx->outline.data, onnx->outline.data + onnx->outline.size, error};
    if (!model->info) model->info = read_info(&onnx->arena, file);
    onnx->arena.error = NULL;
    *info = model->info;
    return error->status;
}
