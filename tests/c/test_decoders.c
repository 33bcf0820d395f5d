// Decoders as Optimum exports them: replayed plans, and caches that grow in place.
#include <math.h>

#include "session/session.h"
#include "support/check.h"
#include "support/host.h"

#define T5 "tests/generation/tiny-t5/decoder_model_merged.onnx"
#define GPT2 "tests/generation/tiny-gpt2/model.onnx"

enum { MAX_PORTS = 16 };

typedef struct sizes {
    int64_t batch, past, tokens, source;
} sizes;

typedef struct run {
    dn_status status;
    dn_tensor *tensors[MAX_PORTS]; // inputs or outputs
} run;

static dn_session *open_session(dn_model *model) {
    dn_session *session;
    assert_int_equal(dn_session_create(model, NULL, &session, NULL), DN_OK);
    return session;
}

static dn_model *load(host *h, const char *path) {
    dn_model *model;
    host_begin(h);
    dn_model_load_file(h->engine, path, &model, &h->error);
    assert_no_error(&h->error);
    return model;
}

static void release_all(run *r) {
    for (int i = 0; i < MAX_PORTS; i++) dn_tensor_release(r->tensors[i]);
}

static dn_tensor *make_input(host *h, const dn_port *port, sizes s) {
    const char *name = port->name;
    bool is_source = strstr(name, "encoder");
    int64_t dims[4] = {s.batch, is_source ? s.source : s.tokens};
    for (int i = 0; i < port->rank; i++)
        if (port->dims[i] >= 0) dims[i] = port->dims[i];
    if (port->rank == 4) dims[2] = is_source && s.past ? s.source : s.past;
    if (!strcmp(name, "attention_mask")) dims[1] += s.past;
    if (port->type == DN_FLOAT32) return host_ramp_of(h, port->rank, dims);

    dn_tensor *tensor = dn_tensor_new(h->engine->heap, port->type, port->rank, dims, &h->error);
    for (size_t i = 0; i < tensor->count; i++) {
        int64_t column = (int64_t)i % DN_MAX(dims[1], 1), value = s.past + column; // a position
        if (strstr(name, "input_ids")) value = (7 * (int64_t)i + s.past) % 48;
        if (strstr(name, "mask")) value = column != 1;
        if (port->type == DN_BOOL) value = s.past > 0;
        dn_write_element(port->type, tensor->data, i, (dn_number){.integer = value});
    }
    return tensor;
}

static run make_inputs(host *h, const dn_model *model, sizes s) {
    run inputs = {0};
    for (int i = 0; i < dn_model_input_count(model); i++)
        inputs.tensors[i] = make_input(h, dn_model_input(model, i), s);
    return inputs;
}

static run run_once(host *h, dn_session *session, run *inputs, bool appends) {
    run outputs = {0};
    outputs.status = dn_session_start(session, inputs->tensors, outputs.tensors,
                                      &(dn_request){.takes_cache_views = appends}, &h->error);
    return outputs;
}

static float element(const dn_tensor *tensor, size_t i) {
    if (!tensor->cache.buffer) return ((float *)tensor->data)[i];
    size_t matrix = (size_t)(tensor->dims[2] * tensor->dims[3]);
    return ((float *)tensor->cache.buffer
                ->data)[i / matrix * (size_t)(tensor->cache.buffer->dims[2] * tensor->dims[3]) + i % matrix];
}

// A plan for fixed sizes folds and fuses more, so the two may round differently.
static void assert_alike(const run *a, const run *b) {
    assert_int_equal(a->status, b->status);
    for (int k = 0; k < MAX_PORTS && a->tensors[k]; k++) {
        const dn_tensor *x = a->tensors[k], *y = b->tensors[k];
        assert_memory_equal(x->dims, y->dims, sizeof x->dims);
        for (size_t i = 0; i < x->count; i++)
            assert_true(fabsf(element(x, i) - element(y, i)) <= 1e-4F * (1 + fabsf(element(y, i))));
    }
}

// Each list starts with the sizes from which a general plan is made, and only then meets the special ones.
static void sweep(const char *path, bool has_source) {
    static const int64_t BATCHES[] = {2, 3, 1, 0}, PASTS[] = {3, 33, 2, 1, 0}, TOKENS[] = {2, 1, 0, 5},
                         SOURCES[] = {5, 3, 1, 0};
    host h;
    dn_model *model = load(&h, path);
    dn_session *warm = open_session(model);
    int runs = 0, successes = 0;
    for (int b = 0; b < DN_COUNT(BATCHES); b++) {
        for (int n = 0; n < DN_COUNT(SOURCES); n++) {
            for (int p = 0; p < DN_COUNT(PASTS); p++, runs++) {
                sizes s = {BATCHES[b], PASTS[p], has_source && PASTS[p] ? 1 : TOKENS[n], SOURCES[n]};
                dn_session *fresh = open_session(model);
                run inputs = make_inputs(&h, model, s);
                run replayed = run_once(&h, warm, &inputs, true),
                    lowered = run_once(&h, fresh, &inputs, false);
                assert_alike(&replayed, &lowered);
                if (s.batch && s.tokens && (s.source || !has_source)) assert_no_error(&h.error);
                successes += lowered.status == DN_OK;
                release_all(&inputs);
                release_all(&replayed);
                release_all(&lowered);
                dn_session_release(fresh);
            }
        }
    }
    assert_true(warm->lowering_count - (runs - successes) < successes * 3 / 4); // or it tested no replays
    dn_session_release(warm);
    dn_model_release(model);
    host_end(&h);
}

TEST(replayed_plans_equal_fresh_ones) {
    sweep(T5, true);
    sweep(GPT2, false);
}

// The inputs for GPT-2's next step, whose pasts are the outputs after the logits.
static run next_inputs(host *h, const dn_model *model, const run *outputs, sizes s) {
    run inputs = make_inputs(h, model, s);
    for (int i = 0, next = 1; i < dn_model_input_count(model); i++) {
        if (!strstr(dn_model_input(model, i)->name, "past")) continue;
        dn_tensor_release(inputs.tensors[i]);
        inputs.tensors[i] = dn_tensor_retain(outputs->tensors[next++]);
    }
    return inputs;
}

static run step(host *h, dn_session *session, const run *last, int64_t tokens, bool appends) {
    run inputs = next_inputs(h, session->model, last, (sizes){2, last->tensors[1]->dims[2], tokens});
    run outputs = run_once(h, session, &inputs, appends);
    assert_no_error(&h->error);
    release_all(&inputs);
    return outputs;
}

TEST(a_cache_moves_only_when_it_doubles_or_is_fed_again) {
    host h;
    dn_model *model = load(&h, GPT2);
    dn_session *session = open_session(model), *plain = open_session(model);
    run inputs = make_inputs(&h, model, (sizes){2, 0, 20});
    run last = run_once(&h, session, &inputs, true), expected = run_once(&h, plain, &inputs, false);
    release_all(&inputs);
    for (int length = 21; length <= 50; length++) {
        run next = step(&h, session, &last, 1, true), again = step(&h, session, &last, 2, true);
        run wanted = step(&h, plain, &expected, 1, false),
            wanted_again = step(&h, plain, &expected, 2, false);
        assert_alike(&next, &wanted);
        assert_alike(&again, &wanted_again);
        assert_alike(&last, &expected);
        assert_int_equal(next.tensors[1]->cache.buffer == last.tensors[1]->cache.buffer,
                         length != 21 && length != 33);
        assert_ptr_not_equal(again.tensors[1]->cache.buffer, last.tensors[1]->cache.buffer);
        run *done[] = {&last, &expected, &again, &wanted_again};
        for (int i = 0; i < DN_COUNT(done); i++) release_all(done[i]);
        last = next;
        expected = wanted;
    }
    assert_true(session->lowering_count <= 5);
    release_all(&last);
    release_all(&expected);
    dn_session_release(session);
    dn_session_release(plain);
    dn_model_release(model);
    host_end(&h);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(replayed_plans_equal_fresh_ones),
        cmocka_unit_test(a_cache_moves_only_when_it_doubles_or_is_fed_again),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
