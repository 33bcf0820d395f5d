// What a caller can ask of a run: some outputs, its own memory, a profile and a cancel.
#include <math.h>
#include <stdio.h>

#include "support/check.h"
#include "support/host.h"

// "product" comes from two kernels, and "picked" fails for an index above 2.
static message two_outputs(void) {
    message g = {0};
    add_input(&g, "x", DN_FLOAT32, "n,3");
    add_input(&g, "index", DN_INT64, "");
    add_random_weight(&g, "w", "3,3");
    add_node(&g, "MatMul", "x,w", "hidden");
    add_node(&g, "MatMul", "hidden,w", "product");
    add_node(&g, "Gather", "x,index", "picked", integers("axis", "1"));
    add_output(&g, "product", DN_FLOAT32);
    add_output(&g, "picked", DN_FLOAT32);
    return g;
}

typedef struct bench {
    host host;
    dn_session *session;
    dn_tensor *inputs[2], *outputs[2];
} bench;

static void set_up(bench *b, int64_t index) {
    host_begin(&b->host);
    b->session = host_session(&b->host, two_outputs());
    b->inputs[0] = host_ramp(&b->host, "5,3");
    assert_int_equal(dn_tensor_create(b->host.engine, DN_INT64, 0, NULL, &index, &b->inputs[1], NULL), DN_OK);
}

static dn_status run(bench *b, dn_run_options options) {
    for (int i = 0; i < 2; i++) dn_tensor_release(b->outputs[i]);
    return dn_session_run_with(b->session, b->inputs, b->outputs, &options, &b->host.error);
}

static void tear_down(bench *b) {
    for (int i = 0; i < 2; i++) dn_tensor_release(b->inputs[i]), dn_tensor_release(b->outputs[i]);
    dn_session_release(b->session);
    host_end(&b->host);
}

TEST(an_output_that_is_not_wanted_is_not_computed) {
    bench b = {0};
    set_up(&b, 3);
    assert_int_not_equal(run(&b, (dn_run_options){0}), DN_OK);
    assert_int_equal(run(&b, (dn_run_options){.wanted = (bool[]){true, false}}), DN_OK);
    assert_int_equal(dn_tensor_bytes(b.outputs[0]), 15 * sizeof(float));
    assert_null(b.outputs[1]);
    assert_int_not_equal(run(&b, (dn_run_options){.wanted = (bool[]){false, true}}), DN_OK);
    tear_down(&b);
}

typedef struct profile {
    int count, limit; // it cancels after that many kernels, if that is set
    char operators[256];
} profile;

static bool note_kernel(void *user, const dn_kernel_report *kernel) {
    profile *p = user;
    assert_true(kernel->seconds >= 0 && isfinite(kernel->seconds));
    size_t used = strlen(p->operators);
    snprintf(p->operators + used, sizeof p->operators - used, "%s:%s ", kernel->kind,
             kernel->source_count ? kernel->sources[0]->operator_name : "");
    return ++p->count != p->limit;
}

TEST(each_kernel_is_reported_with_its_nodes) {
    bench b = {0};
    set_up(&b, 1);
    profile p = {0};
    dn_run_options options = {.user = &p, .wanted = (bool[]){true, false}, .after_kernel = note_kernel};
    assert_int_equal(run(&b, options), DN_OK);
    assert_string_equal(p.operators, "matmul:MatMul matmul:MatMul ");
    assert_int_equal(run(&b, (dn_run_options){0}), DN_OK);
    assert_int_equal(p.count, 2);
    tear_down(&b);
}

TEST(a_run_may_be_cancelled_after_any_kernel_and_run_again) {
    host h;
    host_begin(&h);
    dn_session *session = host_session(&h, varied_graph());
    dn_tensor *x = host_ramp(&h, "3,2,4,4"), *y;
    profile whole = {0};
    dn_session_run_with(session, &x, &y, &(dn_run_options){.user = &whole, .after_kernel = note_kernel},
                        NULL);
    dn_tensor_release(y);
    assert_true(whole.count > 3);
    for (int limit = 1; limit <= whole.count; limit++) {
        dn_session *fresh = host_session(&h, varied_graph());
        profile p = {.limit = limit};
        dn_session_run_with(fresh, &x, &y, &(dn_run_options){.user = &p, .after_kernel = note_kernel},
                            &h.error);
        assert_error(&h.error, DN_CANCELLED, "cancelled");
        assert_null(y);
        assert_int_equal(p.count, limit);
        assert_same_tensors(host_run(&h, fresh, host_ramp(&h, "3,2,4,4")),
                            host_run(&h, session, host_ramp(&h, "3,2,4,4")));
        dn_session_release(fresh);
    }
    dn_tensor_release(x);
    dn_session_release(session);
    host_end(&h);
}

static bool allow_ten_calls(void *user, int64_t done, int64_t total) {
    assert_true(done <= total);
    return ++*(int *)user <= 10;
}

TEST(a_loop_with_no_end_may_be_cancelled) {
    message body = {0}, g = {0};
    add_input(&body, "step", DN_INT64, "");
    add_input(&body, "goes_on", DN_BOOL, "");
    add_input(&body, "value", DN_FLOAT32, NULL);
    add_node(&body, "Neg", "value", "next");
    add_output(&body, "goes_on", DN_BOOL);
    add_output(&body, "next", DN_FLOAT32);
    add_input(&g, "x", DN_FLOAT32, "n");
    add_node(&g, "Loop", ",,x", "y", subgraph("body", body));
    add_output(&g, "y", DN_FLOAT32);

    host h;
    host_begin(&h);
    dn_session *session = host_session(&h, g);
    dn_tensor *x = host_ramp(&h, "3"), *y;
    int calls = 0;
    dn_session_run_with(session, &x, &y, &(dn_run_options){allow_ten_calls, .user = &calls}, &h.error);
    assert_error(&h.error, DN_CANCELLED, "cancelled");
    assert_int_equal(calls, 11);
    dn_tensor_release(x);
    dn_session_release(session);
    host_end(&h);
}

// The memory starts off any vector's alignment, has not a byte to spare, and is padded with NaN.
TEST(a_wrapped_tensor_gives_the_answer_of_a_copy) {
    host h;
    host_begin(&h);
    dn_session *session = host_session(&h, varied_graph());
    dn_tensor *copy = host_ramp(&h, "3,2,4,4"), *wrapped;
    size_t bytes = dn_tensor_bytes(copy), capacity = bytes + DN_TENSOR_PADDING;
    float *block = malloc(sizeof(float) + capacity), *data = block + 1;
    memcpy(memset(data, 0xff, capacity), dn_tensor_data(copy), bytes);
    const int64_t *dims = dn_tensor_dims(copy);

    dn_tensor_wrap(h.engine, DN_FLOAT32, 4, dims, data, capacity - 1, &wrapped, &h.error);
    assert_error(&h.error, DN_INVALID_ARGUMENT, "padding");
    dn_tensor_wrap(h.engine, DN_FLOAT32, 4, dims, (char *)data - 1, capacity, &wrapped, &h.error);
    assert_error(&h.error, DN_INVALID_ARGUMENT, "aligned");
    assert_int_equal(dn_tensor_wrap(h.engine, DN_FLOAT32, 4, dims, data, capacity, &wrapped, NULL), DN_OK);
    assert_ptr_equal(dn_tensor_data(wrapped), data);

    dn_tensor *y = host_run(&h, session, wrapped);
    assert_memory_equal(data, dn_tensor_data(copy), bytes);
    free(block);
    assert_same_tensors(y, host_run(&h, session, copy));
    dn_session_release(session);
    host_end(&h);
}

TEST(no_output_lies_in_the_memory_of_a_wrapped_input) {
    message g = {0};
    add_input(&g, "x", DN_FLOAT32, "n");
    add_node(&g, "SequenceConstruct", "x", "sequence");
    add_output(&g, "x", DN_FLOAT32);
    add_output(&g, "sequence", DN_UNDEFINED);
    host h;
    host_begin(&h);
    dn_session *session = host_session(&h, g);
    float data[1 + DN_TENSOR_PADDING / sizeof(float)] = {7};
    dn_tensor *x, *outputs[2];
    assert_int_equal(dn_tensor_wrap(h.engine, DN_FLOAT32, 1, &(int64_t){1}, data, sizeof data, &x, NULL),
                     DN_OK);
    assert_int_equal(dn_session_run(session, &x, outputs, NULL), DN_OK);
    data[0] = 8;
    assert_true(*(float *)dn_tensor_data(outputs[0]) == 7);
    assert_true(*(float *)dn_tensor_data(*(dn_tensor **)dn_tensor_data(outputs[1])) == 7);
    for (int i = 0; i < 2; i++) dn_tensor_release(outputs[i]);
    dn_tensor_release(x);
    dn_session_release(session);
    host_end(&h);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_output_that_is_not_wanted_is_not_computed),
        cmocka_unit_test(each_kernel_is_reported_with_its_nodes),
        cmocka_unit_test(a_run_may_be_cancelled_after_any_kernel_and_run_again),
        cmocka_unit_test(a_loop_with_no_end_may_be_cancelled),
        cmocka_unit_test(a_wrapped_tensor_gives_the_answer_of_a_copy),
        cmocka_unit_test(no_output_lies_in_the_memory_of_a_wrapped_input),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
