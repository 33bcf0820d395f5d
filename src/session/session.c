#include "session/session.h"

#include <string.h>

dn_status dn_session_create(dn_model *model, const dn_session_options *options, dn_session **result,
                            dn_error *error) {
    dn_error spare;
    error = dn_error_begin(error, &spare);
    dn_heap *heap = model->engine->heap;
    if (options) dn_check_reserved(options, error);
    if (options && (unsigned)options->precision > DN_PRECISION_EXACT)
        dn_fail(error, DN_INVALID_ARGUMENT, "the precision is unknown");
    dn_session *session = *result = dn_failed(error) ? NULL : dn_alloc_zeroed(heap, sizeof *session, error);
    if (!session) return error->status;
    model->references++;
    session->references = 1;
    session->model = model;
    session->heap = heap;
    session->cpu = model->engine->cpu;
    session->backend = dn_cpu_backend(session->cpu);
    session->precision = options ? options->precision : DN_PRECISION_AUTO;
    session->memory_limit = options ? (int64_t)DN_MIN(options->memory_limit, UINT64_C(1) << 50) : 0;
    session->random_state = options ? options->seed : 0;
    session->slot_count = model->onnx.slots.count + DN_EXTRA_SLOTS;
    session->environment =
        (dn_tensor **)dn_alloc_zeroed(heap, session->slot_count * (int64_t)sizeof(dn_tensor *), error);
    session->executables = (dn_executable **)dn_alloc_zeroed(
        heap, model->onnx.nodes.count * (int64_t)sizeof(dn_executable *), error);
    if (dn_failed(error)) {
        dn_session_release(session);
        *result = NULL;
    }
    return error->status;
}

void dn_session_release(dn_session *session) {
    if (!session || --session->references) return;
    dn_drop_executables(session);
    dn_adaptation_free(&session->adaptation);
    dn_free((void *)session->executables);
    dn_free((void *)session->environment);
    dn_backend *device = session->backend->release ? session->backend : NULL;
    dn_model_release(session->model); // which may be the end of the engine, and of its CPU
    if (device) device->release(device);
    dn_free(session);
}

// As in onnxruntime, a declared scalar takes any shape: callers give it [1], and some exporters mean
// "unknown".
static bool has_declared_shape(const dn_port *port, const dn_tensor *tensor) {
    if (port->rank <= 0) return true;
    if (tensor->rank != port->rank) return false;
    for (int i = 0; i < port->rank; i++)
        if (port->dims[i] >= 0 && port->dims[i] != tensor->dims[i]) return false;
    return true;
}

static bool check_input(const dn_session *session, const dn_port *port, const dn_tensor *tensor,
                        dn_error *error) {
    if (!tensor)
        return port->has_default || port->is_optional ||
               dn_fail(error, DN_INVALID_ARGUMENT, "input \"%s\" is missing", port->name);
    if (tensor->heap != session->heap)
        return dn_fail(error, DN_INVALID_ARGUMENT, "input \"%s\" belongs to another engine", port->name);
    if (port->type != DN_UNDEFINED && tensor->type != port->type)
        return dn_fail(error, DN_INVALID_ARGUMENT, "input \"%s\" is %s, but the model takes %s", port->name,
                       dn_type_name(tensor->type), dn_type_name(port->type));
    if (has_declared_shape(port, tensor)) return dn_check_items(port, tensor, error);

    dn_fail(error, DN_INVALID_ARGUMENT, "input \"%s\" has shape %s, but the model takes [", port->name,
            dn_dims_text(tensor->rank, tensor->dims).text);
    for (int i = 0; i < port->rank; i++) {
        if (port->dims[i] >= 0)
            dn_error_append(error, "%s%lld", i ? "," : "", (long long)port->dims[i]);
        else
            dn_error_append(error, "%s%s", i ? "," : "", *port->dim_names[i] ? port->dim_names[i] : "?");
    }
    dn_error_append(error, "]");
    return false;
}

// What goes in an input's slot: the caller's tensor as a rule.
static dn_tensor *take_input(dn_session *session, const dn_port *port, int slot, dn_tensor **given,
                             dn_error *error) {
    dn_tensor *tensor = *given;
    if (tensor && !dn_type_is_known(tensor->type)) return dn_take_in(session, tensor, error);
    if (!tensor && !port->has_default)
        return dn_tensor_new(session->heap, DN_NOTHING, 1, &(int64_t){0}, error);
    if (tensor && session->request.donates_inputs && tensor->data) *given = NULL;
    if (tensor) return *given ? dn_tensor_retain(tensor) : tensor;
    if (!(session->overridden & session->model->catalog.default_bits[slot])) return NULL;

    // A default is copied, because a weight's data may be packed.
    dn_tensor *source = session->model->onnx.slots.items[slot].initializer;
    if (dn_tensor_handle(source)) return dn_tensor_retain(source);
    if (!dn_tensor_pin(source, error)) return NULL;
    dn_tensor *copy = dn_tensor_new(session->heap, source->type, source->rank, source->dims, error);
    if (copy) memcpy(copy->data, source->data, dn_tensor_bytes(copy));
    dn_tensor_unpin(source);
    return copy;
}

void dn_session_abandon(dn_session *session) {
    dn_leave_executable(session);
    dn_drop_frames(session);
    dn_drop_host_step(session);
    dn_strings_release(session->strings);
    session->strings = NULL;
    for (int i = 0; i < session->slot_count; i++)
        if (session->environment[i]) dn_set_slot(session, i, NULL);
}

static dn_status go_on(dn_session *session, dn_tensor **outputs, dn_error *error) {
    if (!dn_failed(error) && !dn_run_model(session, error) && dn_prepare_to_wait(session, error))
        return error->status = DN_PENDING;
    if (error->status == DN_PAUSED) return DN_PAUSED;
    if (!session->progress.total) session->progress = (dn_progress){1, 1};
    const dn_slots *slots = &session->model->onnx.graph->output_slots;
    for (int i = 0; i < slots->count; i++) {
        bool is_fetched = !session->request.fetches || session->request.fetches[i] != DN_FETCH_NOTHING;
        is_fetched &= !session->skips_last_segment;
        outputs[i] =
            is_fetched && !dn_failed(error) ? dn_tensor_retain(session->environment[slots->items[i]]) : NULL;
    }
    dn_session_abandon(session);
    return error->status;
}

static void find_streams(dn_session *session, dn_tensor *const *inputs) {
    const dn_onnx_graph *graph = session->model->onnx.graph;
    const uint8_t *fetches = session->request.fetches;
    session->streams = fetches && memchr(fetches, DN_FETCH_STREAM, (size_t)graph->outputs.count);
    for (int i = 0; i < graph->inputs.count; i++) {
        if (!inputs[i] || inputs[i]->residency != DN_STREAMED) continue;
        inputs[i]->port = i;
        session->streams = true;
    }
}

dn_status dn_session_start(dn_session *session, dn_tensor **inputs, dn_tensor **outputs,
                           const dn_request *request, dn_error *error) {
    dn_error_begin(error, NULL);
    const dn_onnx_graph *graph = session->model->onnx.graph;
    const dn_port *ports = graph->inputs.items;
    session->overridden = 0;
    session->request = request ? *request : (dn_request){0};
    session->progress = (dn_progress){0};
    if (!session->skips_last_segment) find_streams(session, inputs);
    for (int i = 0; i < graph->inputs.count && check_input(session, &ports[i], inputs[i], error); i++)
        if (inputs[i])
            session->overridden |= session->model->catalog.default_bits[graph->input_slots.items[i]];
    for (int i = 0; i < graph->inputs.count && !dn_failed(error); i++) {
        int slot = graph->input_slots.items[i];
        dn_set_slot(session, slot, take_input(session, &ports[i], slot, &inputs[i], error));
    }
    return go_on(session, outputs, error);
}

dn_status dn_session_resume(dn_session *session, dn_tensor **outputs, dn_error *error) {
    return go_on(session, outputs, dn_error_begin(error, NULL));
}
