// What the planner promises: few kernels, few copies, and buffers that never overlap.
#include "plan/memory.h"
#include "plan/verify.h"
#include "session/session.h"
#include "support/check.h"
#include "support/host.h"
#include "support/random.h"
#include "support/random_graph.h"

static const dn_plan *first_plan(const dn_session *session) {
    dn_executable **executable = session->executables;
    while (!*executable) executable++;
    return &(*executable)->partitioning.partitions.items[0]->plan;
}

// One letter a kernel: Map, Row, matmul (X), Conv, Pool, Attention, or ? for the rest.
static void assert_kernels(message graph, const char *input_sizes, const char *expected) {
    static const char letters[32] = {
        [DN_KERNEL_MAP] = 'M',  [DN_KERNEL_ROW] = 'R',  [DN_KERNEL_MATMUL] = 'X',
        [DN_KERNEL_CONV] = 'C', [DN_KERNEL_POOL] = 'P', [DN_KERNEL_ATTENTION] = 'A'};
    host h;
    host_begin(&h);
    add_input(&graph, "x", DN_FLOAT32, input_sizes);
    add_output(&graph, "y", DN_FLOAT32);
    dn_session *session = host_session(&h, graph);
    dn_tensor_release(host_run(&h, session, host_ramp(&h, input_sizes)));
    assert_int_equal(session->lowering_count, 1);
    const dn_plan *plan = first_plan(session);
    char found[64] = "";
    for (int i = 0; i < DN_MIN(plan->kernels.count, 63); i++) {
        char letter = letters[plan->kernels.items[i]->kind];
        found[i] = letter ? letter : '?';
    }
    assert_string_equal(found, expected);
    dn_session_release(session);
    host_end(&h);
}

static void add_gelu(message *g, const char *input) {
    add_float(g, "root", 1.4142135F);
    add_float(g, "one", 1);
    add_float(g, "half", 0.5F);
    add_node(g, "Identity", input, "t");
    add_node(g, "Div", "t,root", "scaled");
    add_node(g, "Erf", "scaled", "erf");
    add_node(g, "Add", "erf,one", "gate");
    add_node(g, "Mul", "t,gate", "gated");
    add_node(g, "Mul", "gated,half", "y");
}

TEST(gelu_is_one_kernel_or_an_epilogue) {
    message alone = {0}, layer = {0};
    add_gelu(&alone, "x");
    assert_kernels(alone, "1,5,16", "M");

    add_random_weight(&layer, "w", "16,24");
    add_random_weight(&layer, "bias", "24");
    add_node(&layer, "MatMul", "x,w", "product");
    add_node(&layer, "Add", "bias,product", "sum");
    add_gelu(&layer, "sum");
    assert_kernels(layer, "1,5,16", "X");
}

TEST(a_spelled_out_layer_norm_is_one_kernel) {
    message g = {0};
    add_float(&g, "two", 2);
    add_float(&g, "epsilon", 1e-5F);
    add_random_weight(&g, "scale", "16");
    add_random_weight(&g, "bias", "16");
    add_node(&g, "ReduceMean", "x", "mean", integers("axes", "-1"));
    add_node(&g, "Sub", "x,mean", "centred");
    add_node(&g, "Pow", "centred,two", "squares");
    add_node(&g, "ReduceMean", "squares", "variance", integers("axes", "-1"));
    add_node(&g, "Add", "variance,epsilon", "padded");
    add_node(&g, "Sqrt", "padded", "deviation");
    add_node(&g, "Div", "centred,deviation", "normal");
    add_node(&g, "Mul", "normal,scale", "scaled");
    add_node(&g, "Add", "scaled,bias", "y");
    assert_kernels(g, "2,5,16", "R");
}

TEST(softmax_is_one_kernel_along_any_axis) {
    for (int axis = 0; axis < 3; axis++) {
        message g = {0};
        add_node(&g, "Softmax", "x", "y", integers("axis", (char[]){(char)('0' + axis), 0}));
        assert_kernels(g, "3,5,16", "R");
    }
}

TEST(batch_norm_and_relu_join_a_convolution_through_axes_of_size_one) {
    message g = {0};
    add_random_weight(&g, "filters", "8,4,3,3");
    add_random_weight(&g, "each", "8");
    add_integers(&g, "axes", "1", "2");
    add_integers(&g, "zero", "", "0");
    add_node(&g, "Conv", "x,filters", "image");
    add_node(&g, "Unsqueeze", "image,axes", "deep");
    add_node(&g, "BatchNormalization", "deep,each,each,each,each", "normal");
    add_node(&g, "Gather", "normal,zero", "flat", integers("axis", "2"));
    add_node(&g, "Relu", "flat", "y");
    assert_kernels(g, "1,4,6,6", "MC"); // the copy puts the input's channels last
}

TEST(channels_stay_last_through_pools_and_concats) {
    message g = {0};
    add_random_weight(&g, "narrow", "4,4,1,1");
    add_random_weight(&g, "wide", "4,8,1,1");
    add_node(&g, "Conv", "x,narrow", "image");
    add_node(&g, "MaxPool", "image", "pooled", integers("kernel_shape", "3,3"), integers("pads", "1,1,1,1"));
    add_node(&g, "Conv", "image,narrow", "mixed");
    add_node(&g, "Concat", "pooled,mixed", "both", integers("axis", "1"));
    add_node(&g, "Conv", "both,wide", "y");
    assert_kernels(g, "1,4,6,6", "MCPCC");
}

TEST(a_growing_concat_takes_one_copy_a_layer) {
    message g = {0};
    const char *const layers[][3] = {{"x", "a", "x,a"}, {"xa", "b", "x,a,b"}, {"xab", "c", "x,a,b,c"}};
    const char *const results[] = {"xa", "xab", "y"};
    for (int i = 0; i < DN_COUNT(layers); i++) {
        add_node(&g, "Softmax", layers[i][0], layers[i][1]);
        add_node(&g, "Concat", layers[i][2], results[i], integers("axis", "1"));
    }
    assert_kernels(g, "3,4", "RMRMRM");
}

TEST(shape_arithmetic_and_views_are_not_kernels) {
    message g = {0};
    add_integers(&g, "rest", "1", "-1");
    add_node(&g, "Shape", "x", "batch", integers("end", "1"));
    add_node(&g, "Concat", "batch,rest", "shape", integers("axis", "0"));
    add_node(&g, "Relu", "x", "positive");
    add_node(&g, "Transpose", "positive", "turned", integers("perm", "0,2,1"));
    add_node(&g, "Reshape", "turned,shape", "y");
    assert_kernels(g, "2,3,4", "M");
}

TEST(spelled_out_attention_is_one_kernel) {
    message g = {0};
    add_float(&g, "scale", 0.25F);
    add_node(&g, "Transpose", "x", "keys", integers("perm", "0,1,3,2"));
    add_node(&g, "MatMul", "x,keys", "scores");
    add_node(&g, "Mul", "scores,scale", "scaled");
    add_node(&g, "Softmax", "scaled", "weights");
    add_node(&g, "MatMul", "weights,x", "y");
    assert_kernels(g, "1,2,9,16", "A");
}

TEST(only_the_row_that_is_read_is_multiplied) {
    message g = {0};
    add_input(&g, "x", DN_FLOAT32, "2,9,16");
    add_random_weight(&g, "w", "16,16");
    add_integers(&g, "last", "", "-1");
    add_node(&g, "MatMul", "x,w", "product");
    add_node(&g, "Softmax", "product", "weights");
    add_node(&g, "Gather", "weights,last", "y", integers("axis", "1"));
    add_output(&g, "y", DN_FLOAT32);
    host h;
    host_begin(&h);
    dn_session *session = host_session(&h, g);
    dn_tensor_release(host_run(&h, session, host_ramp(&h, "2,9,16")));
    const dn_plan *plan = first_plan(session);
    for (int i = 0; i < plan->kernels.count; i++)
        assert_int_equal(dn_shape_count_now(&plan->kernels.items[i]->space), 2 * 16);
    dn_session_release(session);
    host_end(&h);
}

// As onnxruntime's dynamic quantiser leaves a head. The scale comes from all the rows.
static dn_tensor *run_8_bit_head(host *h, bool takes_last_row) {
    message g = {0};
    int8_t weights[16 * 8];
    for (int i = 0; i < DN_COUNT(weights); i++) weights[i] = (int8_t)(i * 37 % 101 - 50);
    add_input(&g, "x", DN_FLOAT32, "1,5,16");
    add_weight(&g, "w", DN_INT8, "16,8", weights, sizeof weights);
    add_integers(&g, "last", "", "-1");
    add_node(&g, "DynamicQuantizeLinear", "x", "quants,scale,zero");
    add_node(&g, "MatMulInteger", "quants,w,zero", "sums");
    add_node(&g, "Cast", "sums", "reals", integers("to", "1"));
    add_node(&g, "Mul", "reals,scale", "logits");
    add_node(&g, "Gather", "logits,last", "row", integers("axis", "1"));
    add_output(&g, takes_last_row ? "row" : "logits", DN_FLOAT32);
    dn_session *session = host_session(h, g);
    dn_tensor *result = host_run(h, session, host_ramp(h, "1,5,16"));
    const dn_plan *plan = first_plan(session);
    const dn_kernel *head = plan->kernels.items[plan->kernels.count - 1];
    assert_int_equal(head->quantization.format, DN_QUANT_INT8);
    assert_int_equal(dn_shape_count_now(&head->space), result->count);
    dn_session_release(session);
    return result;
}

TEST(so_it_is_through_an_8_bit_head) {
    host h;
    host_begin(&h);
    dn_tensor *all = run_8_bit_head(&h, false), *last = run_8_bit_head(&h, true);
    assert_memory_equal(last->data, (const float *)all->data + all->count - 8, 8 * sizeof(float));
    dn_tensor_release(all);
    dn_tensor_release(last);
    host_end(&h);
}

// ---- Memory

static void assert_apart(const dn_plan *plan, const int64_t *sizes, const int64_t *offsets, int64_t total) {
    const dn_buffer *all = plan->buffers.items;
    for (int i = 0; i < plan->buffers.count; i++) {
        if (all[i].kind != DN_BUFFER_TEMPORARY || all[i].first_use > all[i].last_use) continue;
        assert_true(offsets[i] >= 0 && offsets[i] % DN_ALIGNMENT == 0 && offsets[i] + sizes[i] <= total);
        for (int k = 0; k < i; k++) {
            bool together =
                all[k].kind == DN_BUFFER_TEMPORARY &&
                DN_MAX(all[i].first_use, all[k].first_use) <= DN_MIN(all[i].last_use, all[k].last_use);
            assert_false(together && offsets[i] < offsets[k] + sizes[k] &&
                         offsets[k] < offsets[i] + sizes[i]);
        }
    }
}

TEST(buffers_in_use_together_never_overlap) {
    enum { COUNT = 60 };
    seed_range seeds = seeds_to_try(300);
    rig *r = rig_create(1);
    for (int seed = seeds.first; seed < seeds.end; seed++) {
        uint64_t state = (uint64_t)seed;
        dn_buffer buffers[COUNT];
        int64_t sizes[COUNT], offsets[COUNT];
        for (int i = 0; i < COUNT; i++) {
            int first = random_between(&state, 0, 40);
            buffers[i] =
                (dn_buffer){.first_use = first, .last_use = first + RANDOM_OF(&state, -1, 0, 1, 1, 2, 5, 30)};
            sizes[i] = RANDOM_OF(&state, 1, 63, 64, 65, 128, 1000, 4096, 100000);
        }
        dn_plan plan = {r->arena, .buffers = {buffers, COUNT}};
        assert_apart(&plan, sizes, offsets, dn_plan_offsets(&plan, sizes, offsets, &r->error));
    }
    rig_release(r);
}

TEST(a_chain_takes_turns_in_two_buffers) {
    rig *r = rig_create(1);
    dn_value x = dn_input(&r->graph, 0, DN_FLOAT32, DN_SHAPE(dn_fixed(1024)));
    for (int i = 0; i < 10; i++) x = dn_scan(DN_ADD, x, 0);
    rig_compile(r, 1, &x);
    int64_t sizes[32], offsets[32];
    assert_true(r->plan.buffers.count <= DN_COUNT(sizes));
    for (int i = 0; i < r->plan.buffers.count; i++) sizes[i] = dn_buffer_bytes(&r->plan.buffers.items[i]);
    assert_int_equal(dn_plan_offsets(&r->plan, sizes, offsets, &r->error), 2 * 4096);
    rig_release(r);
}

// A GPU refuses a kernel that has a flaw, though the CPU would often get the right answer.
static void assert_sound(const rig *r) {
    assert_true(dn_plan_is_sound(&r->plan, &r->program->backend->target));
}

TEST(the_plans_of_random_graphs_are_sound) {
    seed_range seeds = seeds_to_try(400);
    for (int seed = seeds.first; seed < seeds.end; seed++) {
        recipe *r = recipe_create(2 * seed);
        random_graph(r, seed % (WINDOW_GRAPH + 1), 0, NULL);
        recipe_compile(r);
        assert_sound(r->rig);
        recipe_release(r);
    }
}

TEST(long_and_wide_formulas_are_split) {
    for (int numbers = 0; numbers < 4; numbers++) {
        recipe *r = recipe_create(0);
        dn_shape shape = DN_SHAPE(dn_fixed(5), dn_fixed(5));
        int x = recipe_source(r, DN_INPUT, DN_FLOAT32, shape);
        x = recipe_add(r, STEP(DN_MATMUL, (x, x)));
        for (int i = 0; i < 150; i++) {
            bool is_number = numbers == 3 || i % (1 + 5 * numbers);
            int term =
                is_number ? recipe_number(r, DN_FLOAT32, i) : recipe_source(r, DN_INPUT, DN_FLOAT32, shape);
            x = recipe_binary(r, DN_SUB, term, x);
        }
        recipe_output(r, x);
        recipe_check(r);
        assert_sound(r->rig);
        recipe_release(r);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(gelu_is_one_kernel_or_an_epilogue),
        cmocka_unit_test(a_spelled_out_layer_norm_is_one_kernel),
        cmocka_unit_test(softmax_is_one_kernel_along_any_axis),
        cmocka_unit_test(batch_norm_and_relu_join_a_convolution_through_axes_of_size_one),
        cmocka_unit_test(channels_stay_last_through_pools_and_concats),
        cmocka_unit_test(a_growing_concat_takes_one_copy_a_layer),
        cmocka_unit_test(shape_arithmetic_and_views_are_not_kernels),
        cmocka_unit_test(spelled_out_attention_is_one_kernel),
        cmocka_unit_test(only_the_row_that_is_read_is_multiplied),
        cmocka_unit_test(so_it_is_through_an_8_bit_head),
        cmocka_unit_test(buffers_in_use_together_never_overlap),
        cmocka_unit_test(a_chain_takes_turns_in_two_buffers),
        cmocka_unit_test(the_plans_of_random_graphs_are_sound),
        cmocka_unit_test(long_and_wide_formulas_are_split),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
