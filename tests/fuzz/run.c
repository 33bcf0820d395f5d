// Any model that loads runs or fails with a reason, and a session that has seen other sizes answers as a new
// one does. A seed's inputs have defaults, which give the harness values that suit the model.
#include <math.h>

#include "fuzz.h"
#include "session/session.h"
#include "support/check.h"
#include "support/host.h"

enum { MAX_PORTS = 32 };

// A short model can honestly ask for hours of work, so the harness meters the back end.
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

typedef struct result {
    dn_error error;
    dn_tensor *outputs[MAX_PORTS];
} result;

static result run(dn_session *session, dn_tensor *const *inputs) {
    result r = {0};
    meter.left = 6e5;
    session->random_state = 0;
    if (dn_session_run(session, inputs, r.outputs, &r.error)) assert_true(r.error.message[0]);
    return r;
}

static void release_all(dn_tensor **tensors) {
    for (int i = 0; i < MAX_PORTS; i++) dn_tensor_release(tensors[i]);
}

static dn_tensor *repeat_strings(const dn_tensor *sample, int rank, const int64_t *dims) {
    dn_tensor *input = dn_tensor_new(sample->heap, DN_STRING, rank, dims, &(dn_error){DN_OK});
    if (input) input->strings = dn_strings_retain(sample->strings);
    for (size_t i = 0; input && i < input->count; i++)
        ((int32_t *)input->data)[i] = sample->count ? ((const int32_t *)sample->data)[i % sample->count] : 0;
    return input;
}

// The port's default, or else zeros, with each size `from` made `to`. NULL if there can be no such tensor.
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

// Plans for different sizes may add in different orders, so reals need only be near. Where values have
// overflowed or cancelled they may be anything, and are passed over.
static void assert_alike(const dn_tensor *a, const dn_tensor *b) {
    assert_int_equal(a->type, b->type);
    assert_int_equal(a->rank, b->rank);
    assert_memory_equal(a->dims, b->dims, (size_t)a->rank * sizeof(int64_t));
    for (size_t i = 0; dn_has_items(a->type) && i < a->count; i++)
        assert_alike(dn_sequence_items(a)[i], dn_sequence_items(b)[i]);
    for (size_t i = 0; a->type == DN_STRING && i < a->count; i++)
        assert_string_equal(dn_tensor_string(a, i), dn_tensor_string(b, i));
    if (!dn_is_float(a->type)) {
        if (dn_type_is_known(a->type)) assert_memory_equal(a->data, b->data, dn_tensor_bytes(a));
        return;
    }
    double error = 0, scale = 1;
    for (size_t i = 0; i < a->count; i++) {
        double x = dn_read_element(a->type, a->data, i).real, y = dn_read_element(b->type, b->data, i).real;
        error = fmax(error, isfinite(x - y) ? fabs(x - y) : 0);
        scale = fmax(scale, fabs(x));
    }
    if (scale < 1e4 && error > scale / 100) fail_msg("a replayed plan is off by %g in %g", error, scale);
}

static void compare_with_fresh(dn_session *used, int64_t from, int64_t to) {
    dn_model *model = used->model;
    dn_tensor *inputs[MAX_PORTS] = {0};
    for (int i = 0; i < dn_model_input_count(model); i++) inputs[i] = make_input(model, i, from, to);
    result replayed = run(used, inputs);
    dn_session *fresh;
    if (from != to && replayed.error.status != DN_OUT_OF_MEMORY &&
        !dn_session_create(model, NULL, &fresh, NULL)) {
        result lowered = run(fresh, inputs);
        if (lowered.error.status != DN_OUT_OF_MEMORY &&
            dn_failed(&lowered.error) != dn_failed(&replayed.error))
            fail_msg("a new session says \"%s\", a used one \"%s\"", lowered.error.message,
                     replayed.error.message);
        for (int i = 0; lowered.outputs[i] && replayed.outputs[i]; i++)
            assert_alike(lowered.outputs[i], replayed.outputs[i]);
        release_all(lowered.outputs);
        dn_session_release(fresh);
    }
    release_all(replayed.outputs);
    release_all(inputs);
}

static void exercise(dn_session *session, uint32_t choice) {
    result folded = run(session, (dn_tensor *[MAX_PORTS]){0});
    release_all(folded.outputs);
    compare_with_fresh(session, 0, 0);
    dn_tensor *first = dn_model_input_count(session->model) ? make_input(session->model, 0, 0, 0) : NULL;
    int64_t size = first && first->rank ? first->dims[choice % (uint32_t)first->rank] : 0;
    dn_tensor_release(first);
    if (size == 0 || size > 1000) return;
    compare_with_fresh(session, size, size + 1);
    compare_with_fresh(session, size, (choice >> 8) % 12);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    host h;
    host_begin(&h);
    h.max_bytes = MEMORY_BUDGET;
    dn_backend *cpu = dn_cpu_backend(h.engine->cpu);
    meter.run = cpu->run;
    cpu->run = run_metered;
    dn_model *model;
    dn_session *session = NULL;
    if (!dn_model_load(h.engine, data, size, &model, NULL) && dn_model_input_count(model) < MAX_PORTS &&
        dn_model_output_count(model) < MAX_PORTS && !dn_session_create(model, NULL, &session, NULL))
        exercise(session, dn_hash(0, data, size));
    dn_session_release(session);
    dn_model_release(model);
    host_end(&h);
    return 0;
}
