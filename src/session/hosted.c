#include "plan/describe.h"
#include "session/session.h"

// A read takes a round trip whatever its size, so tensors this small come along in case they are wanted next.
enum { SMALL_BYTES = 256 };

void dn_session_use_device(dn_session *session, dn_backend *device, dn_fallback_listener on_fallback) {
    session->backend = device;
    session->on_fallback = on_fallback;
}

// The host brings back a weight that is in its store.
static void download_requested(dn_backend *device, dn_tensor *const *tensors, size_t count, dn_error *error) {
    for (size_t i = 0; i < count && !dn_failed(error); i++) {
        dn_tensor *tensor = dn_tensor_storage(tensors[i]);
        if (!tensor || dn_tensor_handle(tensor) || tensor->residency == DN_STREAMED) continue;
        if (dn_has_items(tensor->type))
            download_requested(device, dn_sequence_items(tensor), tensor->count, error);
        if (tensor->residency == DN_REQUESTED || dn_tensor_bytes(tensor) <= SMALL_BYTES)
            dn_download(device, tensor, error);
    }
}

bool dn_prepare_to_wait(dn_session *session, dn_error *error) {
    if (error->status != DN_PENDING) return false;
    dn_error_begin(error, NULL);
    const dn_executable *running = session->running;
    download_requested(session->backend, session->environment, (size_t)session->slot_count, error);
    if (running)
        download_requested(session->backend, running->values, (size_t)running->partitioning.value_count,
                           error);
    return !dn_failed(error);
}

void dn_session_observe(dn_session *session, const dn_observer *observer) {
    session->observer = observer ? *observer : (dn_observer){0};
}

static void describe_partition(const dn_session *session, const dn_partition *partition, dn_text *text) {
    bool on_device = dn_is_device(partition->program->backend);
    const char *reason = partition->fallback_reason;
    if (dn_is_device(session->backend) && !on_device && !reason) return;
    for (int k = 0; k < partition->plan.kernels.count; k++) {
        if (partition->plan.kernels.items[k]->kind == DN_KERNEL_REPEAT) continue;
        dn_print(text, "%s" DN_NEXT_FIELD "%s" DN_NEXT_FIELD, on_device ? "gpu" : "cpu",
                 reason ? reason : "");
        dn_describe_kernel(text, partition->plan.kernels.items[k]);
        dn_print(text, DN_NEXT_RECORD);
    }
}

static void describe_partitions(const dn_session *session, const dn_partitioning *partitioning,
                                dn_text *text) {
    for (int k = 0; k < partitioning->partitions.count; k++)
        describe_partition(session, partitioning->partitions.items[k], text);
}

void dn_describe_placement(const dn_session *session, dn_text *text) {
    for (int i = 0; i < session->model->onnx.nodes.count; i++) {
        for (const dn_executable *e = session->executables[i]; e; e = (dn_executable *)e->segment.older) {
            describe_partitions(session, &e->partitioning, text);
            for (int k = 0; e->tiling && k < e->tiling->stages.count; k++)
                describe_partitions(session, &e->tiling->stages.items[k].partitioning, text);
            if (e->segment.step.node) dn_describe_host_step(session, &e->segment.step, text);
        }
    }
}
