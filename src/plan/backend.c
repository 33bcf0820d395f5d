#include "plan/backend.h"

#include "plan/memory.h"

static bool allocate_output(dn_program *program, const dn_buffer *buffer, dn_tensor **output,
                            dn_error *error) {
    int64_t dims[DN_MAX_RANK];
    dn_shape_now(&buffer->shape, dims);
    *output = program->backend->allocate(program->backend, buffer->type, buffer->shape.rank, dims, error);
    if (*output || !dn_is_used(buffer)) return *output;
    const dn_kernel *writer = program->plan->kernels.items[buffer->first_use];
    return dn_blame(error, writer->sources.count ? writer->sources.items[0] : NULL);
}

bool dn_run_program(dn_program *program, dn_tensor *const *inputs, dn_tensor **outputs, dn_error *error) {
    const dn_plan *plan = program->plan;
    dn_backend *backend = program->backend;
    // Each input is asked for, even after one is pending, so that all come in one round trip.
    for (int i = 0; i < plan->buffers.count; i++) {
        const dn_buffer *buffer = &plan->buffers.items[i];
        if (buffer->kind == DN_BUFFER_INPUT && dn_is_used(buffer))
            backend->upload(backend, inputs[buffer->index], error);
    }
    for (int i = 0; i < plan->output_count && !dn_failed(error); i++) {
        assert(!outputs[i] ||
               (plan->buffers.items[i].donation && outputs[i] == inputs[plan->buffers.items[i].donor]));
        if (!outputs[i]) allocate_output(program, &plan->buffers.items[i], &outputs[i], error);
    }
    return !dn_failed(error) && backend->run(program, inputs, outputs, error);
}

void dn_release_program(dn_program *program) {
    if (program) program->backend->release_program(program);
}

dn_footprint dn_measure_graph(dn_graph *graph, dn_backend *backend, const dn_node_list *outputs) {
    dn_plan plan;
    dn_footprint footprint = {0};
    if (dn_plan_make(&plan, graph, &backend->target, outputs->count, outputs->items)) {
        footprint.bytes = backend->measure(backend, &plan, graph->error);
        for (const dn_buffer *b = plan.buffers.items; b < dn_list_end(&plan.buffers); b++)
            if (dn_is_used(b) && dn_is_in_memory(b) && b->kind != DN_BUFFER_CONSTANT)
                footprint.largest = DN_MAX(footprint.largest, dn_buffer_bytes(b));
    }
    dn_plan_free(&plan);
    return footprint;
}

bool dn_blame(dn_error *error, const dn_source *source) {
    if (source) dn_error_prepend(error, "node \"%s\" (%s): ", source->name, source->operator_name);
    return false;
}

bool dn_fail_index(dn_error *error, const dn_source *source, int64_t index, int64_t extent) {
    dn_fail(error, DN_INVALID_ARGUMENT, "index %lld is out of range for an axis of size %lld",
            (long long)index, (long long)extent);
    return dn_blame(error, source);
}
