// What sessions keep between runs, what they share, and what happens when memory runs out.
#include "session/session.h"
#include "support/check.h"
#include "support/host.h"

static dn_tensor *images(host *h, int64_t count) {
    return host_ramp_of(h, 4, (int64_t[]){count, 2, 4, 4});
}

TEST(a_warm_run_allocates_only_its_outputs) {
    message g = {0};
    add_input(&g, "x", DN_FLOAT32, "n,2,4,4");
    add_random_weight(&g, "filters", "5,2,3,3");
    add_random_weight(&g, "w", "2,7");
    add_node(&g, "Conv", "x,filters", "image");
    add_node(&g, "MatMul", "image,w", "product");
    add_node(&g, "Softmax", "product", "y");
    add_output(&g, "y", DN_FLOAT32);
    host h;
    host_begin(&h);
    dn_session *session = host_session(&h, g);
    const int warming[] = {2, 9, 9}, later[] = {9, 3, 8, 9};
    for (int i = 0; i < DN_COUNT(warming); i++)
        dn_tensor_release(host_run(&h, session, images(&h, warming[i])));
    for (int i = 0; i < DN_COUNT(later); i++) {
        int64_t start = h.allocations;
        dn_tensor *x = images(&h, later[i]);
        int64_t for_a_tensor = h.allocations - start;
        dn_tensor_release(host_run(&h, session, x));
        assert_int_equal(h.allocations - start, 2 * for_a_tensor);
    }
    dn_session_release(session);
    host_end(&h);
}

TEST(replayed_plans_equal_fresh_ones_and_lowering_stops) {
    host h;
    host_begin(&h);
    message graph = varied_graph();
    dn_session *session = host_session(&h, graph);
    const int warming[] = {2, 3, 1, 0, 4};
    for (int i = 0; i < DN_COUNT(warming); i++)
        dn_tensor_release(host_run(&h, session, images(&h, warming[i])));
    int64_t lowerings = session->lowering_count;
    for (int count = 40; count >= 0; count--) {
        dn_session *fresh = host_session(&h, graph);
        assert_same_tensors(host_run(&h, session, images(&h, count)), host_run(&h, fresh, images(&h, count)));
        dn_session_release(fresh);
    }
    assert_int_equal(session->lowering_count, lowerings);
    dn_session_release(session);
    host_end(&h);
}

TEST(the_plan_cache_is_bounded) {
    message g = {0};
    add_input(&g, "x", DN_FLOAT32, NULL);
    add_node(&g, "Neg", "x", "y");
    add_output(&g, "y", DN_FLOAT32);
    host h;
    host_begin(&h);
    dn_session *session = host_session(&h, g);
    size_t early_peak = 0;
    // Each choice of which axes have size 1 needs a plan of its own.
    for (int choice = 0; choice < 256; choice++) {
        int64_t sizes[8];
        for (int i = 0; i < 8; i++) sizes[i] = 1 + (choice >> i & 1);
        dn_tensor_release(host_run(&h, session, host_ramp_of(&h, 8, sizes)));
        if (choice < 40) early_peak = DN_MAX(early_peak, h.live_bytes);
        assert_true(h.live_bytes < 2 * early_peak);
    }
    assert_int_equal(session->lowering_count, 256);
    dn_session_release(session);
    host_end(&h);
}

enum { SIDE = 200, WEIGHT_BYTES = SIDE * SIDE * sizeof(float) };

static message branch_of(const char *op, const char *inputs) {
    message g = {0};
    add_node(&g, op, inputs, op);
    add_output(&g, op, DN_FLOAT32);
    return g;
}

// With one row, y = x w, which packs w. With none, y = w, which needs it as it was.
static message packing_graph(void) {
    message g = {0};
    add_input(&g, "x", DN_FLOAT32, "n,200");
    add_random_weight(&g, "w", "200,200");
    add_node(&g, "Size", "x", "size");
    add_node(&g, "Cast", "size", "any", integers("to", "9"));
    add_node(&g, "If", "any", "y", subgraph("then_branch", branch_of("MatMul", "x,w")),
             subgraph("else_branch", branch_of("Identity", "w")));
    add_output(&g, "y", DN_FLOAT32);
    return g;
}

TEST(sessions_share_one_copy_of_the_weights_packed_or_not) {
    host h;
    host_begin(&h);
    dn_model *model = host_load(&h, packing_graph());
    dn_session *sessions[3];
    for (int i = 0; i < 3; i++) dn_session_create(model, NULL, &sessions[i], NULL);
    dn_tensor *original = host_run(&h, sessions[2], host_ramp(&h, "0,200"));
    dn_session_release(sessions[2]);
    size_t loaded = h.live_bytes;

    assert_same_tensors(host_run(&h, sessions[0], host_ramp(&h, "1,200")),
                        host_run(&h, sessions[1], host_ramp(&h, "1,200")));
    size_t packed = h.live_bytes;
    assert_true(packed < loaded + WEIGHT_BYTES * 3 / 4);

    dn_tensor *restored = host_run(&h, sessions[1], host_ramp(&h, "0,200"));
    assert_memory_equal(dn_tensor_data(restored), dn_tensor_data(original), WEIGHT_BYTES);
    dn_tensor_release(restored);
    assert_same_tensors(host_run(&h, sessions[0], host_ramp(&h, "1,200")),
                        host_run(&h, sessions[1], host_ramp(&h, "1,200")));
    dn_session_release(sessions[1]);
    assert_true(h.live_bytes <= packed);

    dn_tensor_release(original);
    dn_session_release(sessions[0]);
    dn_model_release(model);
    host_end(&h);
}

TEST(equal_seeds_give_equal_series) {
    message g = {0};
    add_input(&g, "x", DN_FLOAT32, "8");
    add_node(&g, "RandomUniformLike", "x", "y");
    add_output(&g, "y", DN_FLOAT32);
    host h;
    host_begin(&h);
    dn_model *model = host_load(&h, g);
    float series[3][2][8];
    for (int i = 0; i < 3; i++) {
        dn_session *session;
        dn_session_create(model, &(dn_session_options){.seed = i < 2 ? 7 : 8}, &session, NULL);
        for (int turn = 0; turn < 2; turn++) {
            dn_tensor *y = host_run(&h, session, host_ramp(&h, "8"));
            memcpy(series[i][turn], dn_tensor_data(y), sizeof series[i][turn]);
            dn_tensor_release(y);
        }
        dn_session_release(session);
    }
    assert_memory_equal(series[0], series[1], sizeof series[0]);
    assert_memory_not_equal(series[0], series[2], sizeof series[0]);
    assert_memory_not_equal(series[0][0], series[0][1], sizeof series[0][0]);
    dn_model_release(model);
    host_end(&h);
}

// ---- Running out of memory

// Makes the call again if it was the one whose allocation was refused.
#define PERSIST(h, call)                                                                                     \
    do {                                                                                                     \
        if ((call) == DN_OK) break;                                                                          \
        assert_error(&(h)->error, DN_OUT_OF_MEMORY, "out of memory");                                        \
        (void)(call);                                                                                        \
        assert_no_error(&(h)->error);                                                                        \
    } while (0)

typedef struct scenario {
    message file;
    const char *input_sizes[2];
    uint32_t hash; // of the outputs
} scenario;

// From creating an engine to releasing it. Returns the number of allocations.
static int64_t live_through(scenario *s, int64_t failing) {
    host h = {.failing = failing};
    dn_engine_options options = counted_options(&h);
    dn_model *model;
    dn_session *session;
    PERSIST(&h, dn_engine_create(&options, &h.engine, &h.error));
    PERSIST(&h, dn_model_load(h.engine, s->file.data, s->file.size, &model, &h.error));
    PERSIST(&h, dn_session_create(model, NULL, &session, &h.error));
    uint32_t hash = 0;
    for (int i = 0; i < 2; i++) {
        int64_t sizes[16];
        int rank = parse_integers(s->input_sizes[i], sizes);
        dn_tensor *x, *y;
        PERSIST(&h, dn_tensor_create(h.engine, DN_FLOAT32, rank, sizes, NULL, &x, &h.error));
        for (size_t k = 0; k < x->count; k++) ((float *)x->data)[k] = (float)(k % 3) / 8;
        PERSIST(&h, dn_session_run(session, &x, &y, &h.error));
        hash = dn_hash(hash, dn_tensor_data(y), DN_MIN(dn_tensor_bytes(y), 1024));
        dn_tensor_release(x);
        dn_tensor_release(y);
    }
    if (!failing) s->hash = hash;
    assert_int_equal(hash, s->hash);
    dn_session_release(session);
    dn_model_release(model);
    host_end(&h);
    return h.allocations;
}

static void fail_each_allocation(message graph, const char *first_sizes, const char *second_sizes) {
    scenario s = {model_of(graph), {first_sizes, second_sizes}};
    for (int64_t failing = live_through(&s, 0); failing; failing--) live_through(&s, failing);
}

TEST(any_allocation_may_fail) {
    fail_each_allocation(varied_graph(), "2,2,4,4", "3,2,4,4");
}

TEST(any_allocation_may_fail_around_packed_weights) {
    fail_each_allocation(packing_graph(), "1,200", "0,200");
}

TEST(any_allocation_may_fail_in_loops_and_sequences) {
    message g = {0}, body = {0};
    add_input(&body, "step", DN_INT64, "");
    add_input(&body, "goes_on", DN_BOOL, "");
    add_input(&body, "items", DN_UNDEFINED, NULL);
    add_node(&body, "NonZero", "x", "places");
    add_node(&body, "SequenceInsert", "items,x", "more");
    add_output(&body, "goes_on", DN_BOOL);
    add_output(&body, "more", DN_UNDEFINED);
    add_output(&body, "places", DN_INT64);

    add_input(&g, "x", DN_FLOAT32, "n");
    add_integers(&g, "steps", "", "2");
    add_node(&g, "SequenceConstruct", "x", "first");
    add_node(&g, "Loop", "steps,,first", "all,history", subgraph("body", body));
    add_node(&g, "ConcatFromSequence", "all", "joined", integers("axis", "0"));
    add_node(&g, "Gather", "joined,history", "y");
    add_output(&g, "y", DN_FLOAT32);
    fail_each_allocation(g, "4", "4");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_warm_run_allocates_only_its_outputs),
        cmocka_unit_test(replayed_plans_equal_fresh_ones_and_lowering_stops),
        cmocka_unit_test(the_plan_cache_is_bounded),
        cmocka_unit_test(sessions_share_one_copy_of_the_weights_packed_or_not),
        cmocka_unit_test(equal_seeds_give_equal_series),
        cmocka_unit_test(any_allocation_may_fail),
        cmocka_unit_test(any_allocation_may_fail_around_packed_weights),
        cmocka_unit_test(any_allocation_may_fail_in_loops_and_sequences),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
