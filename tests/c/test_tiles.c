// Runs within a memory limit, through the public API. tests/node/tiles-random.test.mjs has the random
// networks.
#include <math.h>

#include "base/tensor.h"
#include "support/check.h"
#include "support/host.h"

enum { HEIGHT = 61, WIDTH = 47, CHANNELS = 4, LIMIT = 60000 };
#define SIZES "1,4,61,47"

// Padding of each kind, a stride, a transposed convolution, a skip connection and a norm.
static message small_unet(void) {
    message g = {0}, pads = integers("pads", "1,1,1,1"), twos = integers("strides", "2,2");
    add_input(&g, "x", DN_FLOAT32, "1,4,height,width");
    add_random_weight(&g, "w", "4,4,3,3");
    add_random_weight(&g, "scale", "4");
    add_node(&g, "Conv", "x,w", "a", pads);
    add_node(&g, "InstanceNormalization", "a,scale,scale", "b");
    add_node(&g, "MaxPool", "b", "c", integers("kernel_shape", "3,3"), pads, twos);
    add_node(&g, "ConvTranspose", "c,w", "d", pads, twos);
    add_node(&g, "Add", "b,d", "y");
    add_output(&g, "y", DN_FLOAT32);
    return g;
}

static dn_session *limited_session(host *h, message graph, uint64_t limit) {
    dn_model *model = host_load(h, graph);
    dn_session *session;
    dn_session_create(model, &(dn_session_options){.memory_limit = limit}, &session, &h->error);
    assert_no_error(&h->error);
    dn_model_release(model);
    return session;
}

static void assert_near_whole(host *h, const float *actual) {
    dn_session *whole = host_session(h, small_unet());
    dn_tensor *expected = host_run(h, whole, host_ramp(h, SIZES));
    for (size_t i = 0; i < expected->count; i++)
        assert_true(fabsf(actual[i] - ((float *)expected->data)[i]) < 1e-4F);
    dn_tensor_release(expected);
    dn_session_release(whole);
}

TEST(keeps_to_the_limit_and_gives_all_back) {
    host h = {0};
    host_begin(&h);
    dn_session *session = limited_session(&h, small_unet(), LIMIT);
    dn_tensor_release(host_run(&h, session, host_ramp(&h, SIZES)));
    dn_tensor *x = host_ramp(&h, SIZES);
    h.max_bytes = h.live_bytes + dn_tensor_bytes(x) + LIMIT; // the output is as large
    size_t with_one_tensor = h.live_bytes;
    dn_tensor *y = host_run(&h, session, x);
    h.max_bytes = 0;
    assert_int_equal(h.live_bytes, with_one_tensor);
    assert_near_whole(&h, y->data);
    dn_tensor_release(y);
    dn_session_release(session);
    host_end(&h);
}

TEST(a_plan_from_small_sizes_is_not_replayed_past_the_limit) {
    host h = {0};
    host_begin(&h);
    dn_session *session = limited_session(&h, small_unet(), LIMIT);
    dn_tensor_release(host_run(&h, session, host_ramp(&h, "1,4,9,7")));
    dn_tensor_release(host_run(&h, session, host_ramp(&h, "1,4,11,5")));
    dn_tensor_release(host_run(&h, session, host_ramp(&h, SIZES)));
    dn_tensor *x = host_ramp(&h, SIZES);
    h.max_bytes = h.live_bytes + dn_tensor_bytes(x) + LIMIT;
    size_t idle = h.live_bytes - dn_tensor_bytes(x);
    dn_tensor_release(host_run(&h, session, x));
    assert_in_range(h.live_bytes, 0, idle);
    dn_session_release(session);
    host_end(&h);
}

// ---- Callbacks

typedef struct client {
    const float *input;
    float output[CHANNELS * HEIGHT * WIDTH];
    int64_t done, total, last_tile, written;
} client;

static size_t place_in_whole(const int64_t *start, const dn_tensor *part, size_t i) {
    size_t width = (size_t)part->dims[3], height = (size_t)part->dims[2];
    size_t channel = (size_t)start[1] + i / width / height, row = (size_t)start[2] + i / width % height;
    return (channel * HEIGHT + row) * WIDTH + (size_t)start[3] + i % width;
}

static bool read_part(void *user, int input, const int64_t *start, dn_tensor *part) {
    const client *c = user;
    assert_int_equal(input, 0);
    for (size_t i = 0; c->input && i < part->count; i++)
        ((float *)part->data)[i] = c->input[place_in_whole(start, part, i)];
    return c->input;
}

static bool write_part(void *user, int output, const int64_t *start, const dn_tensor *part) {
    client *c = user;
    assert_int_equal(output, 0);
    for (size_t i = 0; i < part->count; i++)
        c->output[place_in_whole(start, part, i)] = ((float *)part->data)[i];
    c->written += (int64_t)part->count;
    return true;
}

static bool hear_progress(void *user, int64_t done, int64_t total) {
    client *c = user;
    assert_int_equal(done, ++c->done);
    c->total = total;
    return done != c->last_tile;
}

static dn_status stream(host *h, dn_session *session, client *c) {
    dn_tensor *x, *y = NULL;
    if (dn_tensor_declare(h->engine, DN_FLOAT32, 4, (int64_t[]){1, CHANNELS, HEIGHT, WIDTH}, &x, &h->error))
        return h->error.status;
    dn_session_run_with(session, &x, &y, &(dn_run_options){hear_progress, read_part, write_part, c},
                        &h->error);
    assert_true(dn_failed(&h->error) ? !y : y && y->dims[3] == WIDTH && !dn_tensor_data(y));
    dn_tensor_release(x);
    dn_tensor_release(y);
    return h->error.status;
}

TEST(streams_and_can_be_cancelled) {
    host h = {0};
    host_begin(&h);
    dn_session *session = limited_session(&h, small_unet(), LIMIT);
    dn_tensor *x = host_ramp(&h, SIZES);
    assert_int_equal(stream(&h, session, &(client){x->data, .last_tile = 3}), DN_CANCELLED);
    stream(&h, session, &(client){NULL});
    assert_error(&h.error, DN_IO_ERROR, "cannot read input \"x\"");

    client c = {x->data};
    assert_int_equal(stream(&h, session, &c), DN_OK);
    assert_true(c.total > 3 && c.done == c.total && c.written == DN_COUNT(c.output));
    assert_near_whole(&h, c.output);
    dn_tensor_release(x);
    dn_session_release(session);
    host_end(&h);
}

TEST(a_declared_input_needs_a_reader) {
    host h = {0};
    host_begin(&h);
    dn_session *session = host_session(&h, small_unet());
    dn_tensor *x, *y;
    dn_tensor_declare(h.engine, DN_FLOAT32, 4, (int64_t[]){1, CHANNELS, HEIGHT, WIDTH}, &x, &h.error);
    dn_session_run(session, &x, &y, &h.error);
    assert_error(&h.error, DN_INVALID_ARGUMENT, "input \"x\" has no elements");
    dn_tensor_release(x);
    dn_session_release(session);
    host_end(&h);
}

// Planning makes thousands of allocations, so one in 61 is tried.
TEST(an_allocation_may_fail) {
    host h = {0};
    host_begin(&h);
    dn_tensor *x = host_ramp(&h, SIZES);
    for (int64_t failing = 1, made = 1; failing <= made; failing += 61) {
        dn_session *session = limited_session(&h, small_unet(), (uint64_t)2 * LIMIT);
        int64_t before = h.allocations;
        client c = {x->data};
        h.failing = before + failing;
        dn_status status = stream(&h, session, &c);
        h.failing = 0;
        c = (client){x->data};
        assert_true(status == DN_OUT_OF_MEMORY || status == DN_OK);
        assert_int_equal(stream(&h, session, &c), DN_OK);
        if (failing == 1) made = h.allocations - before;
        dn_session_release(session);
    }
    dn_tensor_release(x);
    host_end(&h);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(keeps_to_the_limit_and_gives_all_back),
        cmocka_unit_test(a_plan_from_small_sizes_is_not_replayed_past_the_limit),
        cmocka_unit_test(streams_and_can_be_cancelled),
        cmocka_unit_test(a_declared_input_needs_a_reader),
        cmocka_unit_test(an_allocation_may_fail),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
