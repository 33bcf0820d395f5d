// Taking a host step (ops/host_step.h). Its slot holds the arguments, which the results replace.
#include "plan/describe.h"
#include "session/session.h"

static dn_kernel as_kernel(const dn_step_order *order) {
    return (dn_kernel){.kind = DN_KERNEL_HOST, .sources = {(const dn_source **)&order->source, 1}};
}

void dn_describe_host_step(const dn_session *session, const dn_step_order *order, dn_text *text) {
    dn_kernel kernel = as_kernel(order);
    dn_print(text, "cpu" DN_NEXT_FIELD "%s" DN_NEXT_FIELD,
             dn_is_device(session->backend) ? "it is a step on the host" : "");
    dn_describe_kernel(text, &kernel);
    dn_print(text, DN_NEXT_RECORD);
}

static void announce(const dn_session *session, const dn_kernel *kernel) {
    if (session->observer.see) session->observer.see(session->observer.user, kernel);
}

static void run_tasks(const dn_host_step *step, size_t count, dn_host_task *task, const void *context) {
    dn_cpu_run_tasks(step->threads, count, task, context);
}

static void compute(dn_session *session, dn_error *error) {
    const dn_open_step *open = &session->step;
    dn_graph blank = {.arena = {session->heap, error}, .error = error};
    dn_op op = {&blank, open->order.node, open->call.opset};
    int thread_count = dn_threads_count(dn_cpu_threads(session->cpu));
    open->order.work.compute(
        &(dn_host_step){&op, open->call.inputs, open->call.outputs, thread_count, run_tasks, session->cpu});
    dn_arena_free(&blank.arena);
}

static void call_host(dn_session *session, dn_error *error) {
    const dn_call *call = &session->step.call;
    if (session->host_answers)
        dn_fail(error, DN_PENDING, "the host has a call to answer");
    else
        dn_call_operator(session->model->engine, call, error);
}

static void leave_out_inputs(const dn_onnx_node *node, dn_tensor *arguments) {
    for (int i = 0; i < DN_MIN(node->inputs.count, (int)arguments->count); i++) {
        if (node->inputs.items[i] != DN_NO_SLOT) continue;
        dn_tensor_release(dn_sequence_items(arguments)[i]);
        dn_sequence_items(arguments)[i] = NULL;
    }
}

static void begin(dn_session *session, dn_error *error) {
    dn_open_step *open = &session->step;
    const dn_onnx_node *node = open->order.node;
    dn_host_work work = open->order.work;
    dn_tensor *arguments = session->environment[open->order.slot];
    if (!dn_hand_out(session, arguments, error)) return;
    open->results = dn_tensor_new(session->heap, DN_SEQUENCE, 1, &(int64_t){work.result_count}, error);
    if (!open->results) return;
    leave_out_inputs(node, arguments);
    open->call = (dn_call){work.name,
                           node->name,
                           dn_opset_of(node),
                           (int)arguments->count,
                           work.result_count,
                           dn_sequence_items(arguments),
                           dn_sequence_items(open->results)};
    dn_kernel kernel = as_kernel(&open->order);
    announce(session, &kernel);
    (work.compute ? compute : call_host)(session, error);
}

static void finish(dn_session *session, dn_error *error) {
    dn_open_step *open = &session->step;
    announce(session, NULL);
    for (int i = 0; i < open->call.output_count; i++) {
        const dn_tensor *result = open->call.outputs[i];
        if (!result || result->heap != session->heap || !dn_is_element_type(result->type))
            dn_fail(error, DN_INVALID_ARGUMENT, "its function gave no tensor of this engine for output %d",
                    i);
    }
    if (dn_failed(error)) return;
    dn_set_slot(session, open->order.slot, dn_take_in(session, open->results, error));
}

void dn_take_host_step(dn_session *session, dn_error *error) {
    if (!session->step.results) begin(session, error);
    if (!dn_failed(error)) finish(session, error);
    if (error->status == DN_PENDING) return;
    if (dn_failed(error)) dn_blame_node(error, session->step.order.node);
    dn_drop_host_step(session);
}

void dn_drop_host_step(dn_session *session) {
    dn_tensor_release(session->step.results);
    session->step = (dn_open_step){0};
}
