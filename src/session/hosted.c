#include "plan/describe.h"
#include "session/session.h"

// A read takes a round trip whatever its size, so tensors this small come along in case they are wanted next.
enum { SMALL_BYTES = 256 };

dn_gpu *dn_session_use_gpu(dn_session *session, dn_gpu_limits limits, dn_error *error) {
    session->gpu = dn_gpu_create(session->heap, limits, error);
    if (session->gpu) session->backend = dn_gpu_backend(session->gpu);
    return session->gpu;
}

static void fetch_wanted(dn_gpu *gpu, dn_tensor *const *tensors, size_t count, dn_error *error) {
    for (size_t i = 0; i < count && !dn_failed(error); i++) {
        dn_tensor *tensor = dn_tensor_whole(tensors[i]);
        if (tensor && tensor->type == DN_SEQUENCE)
            fetch_wanted(gpu, dn_sequence_items(tensor), tensor->count, error);
        if (tensor && !tensor->data && !tensor->ticket &&
            (tensor->wanted || dn_tensor_bytes(tensor) <= SMALL_BYTES))
            dn_gpu_fetch(gpu, tensor, error);
    }
}

bool dn_prepare_to_wait(dn_session *session, dn_error *error) {
    if (error->status != DN_PENDING) return false;
    dn_error_begin(error, NULL);
    const dn_stage *stage = session->running;
    fetch_wanted(session->gpu, session->environment, (size_t)session->slot_count, error);
    if (stage) fetch_wanted(session->gpu, stage->values, (size_t)stage->value_count, error);
    return !dn_failed(error);
}

void dn_session_observe(dn_session *session, const dn_observer *observer) {
    session->observer = observer ? *observer : (dn_observer){0};
}

static void describe_part(const dn_session *session, const dn_part *part, dn_text *text) {
    bool on_gpu = session->gpu && part->program->backend == session->backend;
    if (session->gpu && !on_gpu && !part->reason) return;
    for (int k = 0; k < part->plan.kernels.count; k++) {
        if (part->plan.kernels.items[k]->kind == DN_KERNEL_REPEAT) continue;
        dn_print(text, "%s" DN_NEXT_FIELD "%s" DN_NEXT_FIELD, on_gpu ? "gpu" : "cpu",
                 part->reason ? part->reason : "");
        dn_describe_kernel(text, part->plan.kernels.items[k]);
        dn_print(text, DN_NEXT_RECORD);
    }
}

void dn_describe_placement(const dn_session *session, dn_text *text) {
    for (int i = 0; i < session->model->onnx.nodes.count; i++)
        for (const dn_stage *stage = session->stages[i]; stage; stage = (dn_stage *)stage->segment.older)
            for (int k = 0; k < stage->part_count; k++) describe_part(session, &stage->parts[k], text);
}
