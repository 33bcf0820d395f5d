// Strings, sequences and maps, on their way between a caller and a run.
#include <string.h>

#include "session/session.h"

static dn_strings *strings_of_run(dn_session *session, dn_error *error) {
    if (!session->strings)
        session->strings = dn_strings_new(session->heap, session->model->onnx.strings, error);
    return session->strings;
}

dn_tensor *dn_take_in(dn_session *session, dn_tensor *given, dn_error *error) {
    bool is_foreign = given->type == DN_STRING && given->strings != session->strings;
    if (!is_foreign && !dn_has_items(given->type)) return dn_tensor_retain(given);
    dn_tensor *own = dn_tensor_new(session->heap, given->type, given->rank, given->dims, error);
    for (size_t i = 0; i < given->count && !dn_failed(error); i++) {
        if (is_foreign)
            dn_set_string(own, i, strings_of_run(session, error), dn_tensor_string(given, i), error);
        else
            dn_sequence_items(own)[i] = dn_take_in(session, dn_sequence_items(given)[i], error);
    }
    return own;
}

// Every item is asked for, even after one is pending, so that all come in one round trip.
bool dn_hand_out(dn_session *session, dn_tensor *value, dn_error *error) {
    if (value->type == DN_STRING && !value->strings && strings_of_run(session, error))
        value->strings = dn_strings_retain(session->strings);
    for (size_t i = 0; dn_has_items(value->type) && i < value->count; i++)
        dn_hand_out(session, dn_sequence_items(value)[i], error);
    dn_tensor_require_on_host(value, error);
    return !dn_failed(error);
}

// An input that a model only passes on is its output too, which must not lie in the caller's memory.
static void stop_borrowing(dn_tensor **place, dn_error *error) {
    dn_tensor *tensor = *place;
    for (size_t i = 0; tensor && dn_has_items(tensor->type) && i < tensor->count; i++)
        stop_borrowing(&dn_sequence_items(tensor)[i], error);
    if (!tensor || !tensor->is_borrowed) return;
    dn_tensor *copy = dn_tensor_new(tensor->heap, tensor->type, tensor->rank, tensor->dims, error);
    if (!copy) return;
    memcpy(copy->data, tensor->data, dn_tensor_bytes(tensor));
    *place = copy;
    dn_tensor_release(tensor);
}

bool dn_hand_out_outputs(dn_session *session, dn_error *error) {
    const dn_slots *slots = &session->model->onnx.graph->output_slots;
    for (int i = 0; i < slots->count; i++) {
        stop_borrowing(&session->environment[slots->items[i]], error);
        dn_tensor *output = session->environment[slots->items[i]];
        if (output && !dn_type_is_known(output->type)) dn_hand_out(session, output, error);
    }
    return !dn_failed(error);
}

bool dn_check_items(const dn_port *port, const dn_tensor *given, dn_error *error) {
    for (size_t i = 0; dn_has_items(port->type) && i < given->count; i++) {
        dn_type type = dn_sequence_items(given)[i]->type;
        dn_type declared =
            port->type == DN_MAPPING && i == DN_MAPPING_KEYS ? port->key_type : port->item_type;
        if (declared != DN_UNDEFINED && type != declared)
            return dn_fail(error, DN_INVALID_ARGUMENT, "input \"%s\" holds %s, but the model takes %s",
                           port->name, dn_type_name(type), dn_type_name(declared));
    }
    return true;
}
