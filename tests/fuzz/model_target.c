#include "model_target.h"

#include <math.h>

#include "fuzz.h"

static struct {
    bool (*run)(dn_program *, dn_tensor *const *, dn_tensor *const *, dn_error *);
    double left;
} meter;

// Roughly, in multiplications.
static double work_of(const dn_plan *plan) {
    double total = 0, steps = 1;
    for (int k = 0, loop_end = 0; k < plan->kernels.count; k++) {
        const dn_kernel *kernel = plan->kernels.items[k];
        if (kernel->kind == DN_KERNEL_REPEAT) loop_end = k + kernel->body_length;
        if (kernel->kind == DN_KERNEL_REPEAT || k > loop_end)
            steps = kernel->body_length ? (double)dn_dim_now(kernel->steps) : 1;
        double work = (double)dn_shape_count_now(&kernel->space);
        for (int i = 0; i < kernel->window.rank; i++) work *= kernel->window.size[i];
        if (kernel->kind == DN_KERNEL_MATMUL || kernel->kind == DN_KERNEL_CONV ||
            kernel->kind == DN_KERNEL_ATTENTION) {
            const dn_shape *first = &kernel->inputs[0].shape;
            work *= (double)dn_dim_now(first->dims[kernel->kind == DN_KERNEL_CONV ? 1 : first->rank - 1]);
        }
        total += steps * (100 + work);
    }
    return total;
}

static bool run_metered(dn_program *program, dn_tensor *const *inputs, dn_tensor *const *outputs,
                        dn_error *error) {
    meter.left -= 2e4 + work_of(program->plan);
    if (meter.left < 0) return dn_fail(error, DN_OUT_OF_MEMORY, "too much work for a test");
    return meter.run(program, inputs, outputs, error);
}

void reset_meter(void) {
    meter.left = 6e5;
}

result run(dn_session *session, dn_tensor *const *inputs) {
    result r = {0};
    reset_meter();
    session->random_state = 0;
    if (dn_session_run(session, inputs, r.outputs, &r.error)) assert_true(r.error.message[0]);
    return r;
}

result run_once(dn_model *model, dn_tensor *const *inputs, uint64_t memory_limit) {
    result r = {0};
    dn_session *session;
    if (!dn_session_create(model, &(dn_session_options){.memory_limit = memory_limit}, &session, &r.error))
        r = run(session, inputs);
    dn_session_release(session);
    return r;
}

void release_all(dn_tensor **tensors) {
    for (int i = 0; i < MAX_PORTS; i++) dn_tensor_release(tensors[i]);
}

static dn_tensor *repeat_strings(const dn_tensor *sample, int rank, const int64_t *dims) {
    dn_tensor *input = dn_tensor_new(sample->heap, DN_STRING, rank, dims, &(dn_error){DN_OK});
    if (input) input->strings = dn_strings_retain(sample->strings);
    for (size_t i = 0; input && i < input->count; i++)
        ((int32_t *)input->data)[i] = sample->count ? ((const int32_t *)sample->data)[i % sample->count] : 0;
    return input;
}

static dn_tensor *make_input(const dn_model *model, int index, int64_t from, int64_t to) {
    const dn_port *port = dn_model_input(model, index);
    dn_tensor *sample = model->onnx.slots.items[model->onnx.graph->input_slots.items[index]].initializer;
    int rank = sample ? sample->rank : DN_MAX(port->rank, 0);
    int64_t dims[DN_MAX_RANK];
    for (int i = 0; i < rank; i++) {
        dims[i] = sample ? sample->dims[i] : port->dims[i] < 0 ? 2 : port->dims[i];
        if (dims[i] == from) dims[i] = to;
    }
    if (sample && sample->type == DN_STRING) return repeat_strings(sample, rank, dims);
    dn_tensor *input;
    if (dn_tensor_create(model->engine, sample ? sample->type : port->type, rank, dims, NULL, &input, NULL))
        return NULL;
    size_t bytes = dn_tensor_bytes(input), period = sample ? dn_tensor_bytes(sample) : 0;
    memset(input->data, 0, bytes);
    if (period && dn_tensor_pin(sample, &(dn_error){DN_OK})) {
        for (size_t at = 0; at < bytes; at += period)
            memcpy((uint8_t *)input->data + at, sample->data, DN_MIN(period, bytes - at));
        dn_tensor_unpin(sample);
    }
    return input;
}

void make_inputs(const dn_model *model, int64_t from, int64_t to, dn_tensor **inputs) {
    for (int i = 0; i < MAX_PORTS; i++)
        inputs[i] = i < dn_model_input_count(model) ? make_input(model, i, from, to) : NULL;
}

int64_t pick_size(const dn_model *model, uint32_t choice) {
    dn_tensor *first = dn_model_input_count(model) ? make_input(model, 0, 0, 0) : NULL;
    int64_t size = first && first->rank ? first->dims[choice % (uint32_t)first->rank] : 0;
    dn_tensor_release(first);
    return size > 1000 ? 0 : size;
}

// Different plans may add in different orders, so reals need only be near. Where values have
// overflowed or cancelled they may be anything, and are passed over.
static void assert_tensors_alike(const dn_tensor *a, const dn_tensor *b) {
    assert_int_equal(a->type, b->type);
    assert_int_equal(a->rank, b->rank);
    assert_memory_equal(a->dims, b->dims, (size_t)a->rank * sizeof(int64_t));
    for (size_t i = 0; dn_has_items(a->type) && i < a->count; i++)
        assert_tensors_alike(dn_sequence_items(a)[i], dn_sequence_items(b)[i]);
    for (size_t i = 0; a->type == DN_STRING && i < a->count; i++)
        assert_string_equal(dn_tensor_string(a, i), dn_tensor_string(b, i));
    if (!dn_is_float(a->type)) {
        if (dn_type_is_known(a->type)) assert_memory_equal(a->data, b->data, dn_tensor_bytes(a));
        return;
    }
    if (dn_type_size(a->type) == 1) return; // whose neighbours are a quarter apart
    double error = 0, scale = 1;
    for (size_t i = 0; i < a->count; i++) {
        double x = dn_read_element(a->type, a->data, i).real, y = dn_read_element(b->type, b->data, i).real;
        error = fmax(error, isfinite(x - y) ? fabs(x - y) : 0);
        scale = fmax(scale, fabs(x));
    }
    if (scale < 1e4 && error > scale / 100) fail_msg("the answers differ by %g in %g", error, scale);
}

void assert_alike(const result *a, const result *b) {
    for (int i = 0; a->outputs[i] && b->outputs[i]; i++) assert_tensors_alike(a->outputs[i], b->outputs[i]);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    host h;
    host_begin(&h);
    h.max_bytes = MEMORY_BUDGET;
    dn_backend *cpu = dn_cpu_backend(h.engine->cpu);
    meter.run = cpu->run;
    cpu->run = run_metered;
    reset_meter();
    dn_model *model;
    if (!dn_model_load(h.engine, data, size, &model, NULL) && dn_model_input_count(model) < MAX_PORTS &&
        dn_model_output_count(model) < MAX_PORTS)
        exercise(&h, model, dn_hash(0, data, size));
    dn_model_release(model);
    host_end(&h);
    return 0;
}
