// The calls that a session makes to JavaScript, for operators on text and users' own. js/operators reads
// these.
#include "session/session.h"
#include "wasm/export.h"

_Static_assert(offsetof(dn_call, node_name) == 4 && offsetof(dn_call, opset) == 8 &&
                   offsetof(dn_call, input_count) == 12 && offsetof(dn_call, output_count) == 16 &&
                   offsetof(dn_call, inputs) == 20 && offsetof(dn_call, outputs) == 24,
               "dn_call");
_Static_assert(offsetof(dn_attribute, ints) == 4 && offsetof(dn_attribute, floats) == 16 &&
                   offsetof(dn_attribute, strings) == 28 && offsetof(dn_attribute, tensor) == 40 &&
                   offsetof(dn_attribute, graph) == 44 && offsetof(dn_attribute, is_list) == 52 &&
                   sizeof(dn_attribute) == 56,
               "dn_attribute");

// The one that a pending run waits on, or NULL.
const dn_call *EXPORT(dn_wasm_call)(const dn_session *session) {
    return session->step.results ? &session->step.call : NULL;
}

// Those of that call's node: their address, then their count.
const dn_attributes *EXPORT(dn_wasm_call_attributes)(const dn_session *session) {
    return &session->step.order.node->attributes;
}

// The name of an operator that the model's sessions must supply. NULL past the last.
const char *EXPORT(dn_wasm_supplied_operator)(const dn_model *model, int index) {
    return index < model->catalog.supplied.count ? model->catalog.supplied.items[index] : NULL;
}
