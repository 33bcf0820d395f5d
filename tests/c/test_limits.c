// A short file cannot ask for endless work or memory: each limit in docs/limits.md gives a clear refusal.
#include <stdio.h>

#include "support/check.h"
#include "support/host.h"

enum { BUDGET = 256 << 20 };

// Loads and runs a model from x [1] to y, and says how that ended.
static dn_error attempt(message file, size_t budget) {
    host h;
    host_begin(&h);
    h.max_bytes = budget;
    dn_model *model;
    dn_session *session = NULL;
    dn_tensor *x = host_ramp(&h, "1"), *y = NULL;
    if (!dn_model_load(h.engine, file.data, file.size, &model, &h.error) &&
        !dn_session_create(model, NULL, &session, &h.error))
        dn_session_run(session, &x, &y, &h.error);
    dn_tensor_release(x);
    dn_tensor_release(y);
    dn_session_release(session);
    dn_model_release(model);
    host_end(&h);
    return h.error;
}

static message file_of(message graph) {
    add_input(&graph, "x", DN_FLOAT32, "1");
    add_output(&graph, "y", DN_FLOAT32);
    return model_of(graph);
}

static void assert_expansion_fails(const char *rank, const char *sizes, dn_status status, const char *words) {
    message g = {0};
    add_integers(&g, "shape", rank, sizes);
    add_node(&g, "Expand", "x,shape", "y");
    dn_error error = attempt(file_of(g), BUDGET);
    assert_error(&error, status, words);
}

TEST(rank_and_size) {
    assert_expansion_fails("11", "1,1,1,1,1,1,1,1,1,1,1", DN_UNSUPPORTED, "10 axes");
    assert_expansion_fails("1", "2147483648", DN_UNSUPPORTED, "is too large");
    assert_expansion_fails("3", "1048576,1048576,1048576", DN_UNSUPPORTED, "is too large");
    assert_expansion_fails("2", "16777216,16777216", DN_OUT_OF_MEMORY, "is too large");
    assert_expansion_fails("2", "16384,16384", DN_OUT_OF_MEMORY, "cannot allocate");
}

// The last sizes multiply to 64 in 64 bits, so a plan that took them would read far past x.
TEST(a_replayed_plan_refuses_sizes_whose_product_wraps) {
    static const int64_t SHAPES[][3] = {{4, 4, 4}, {139223104, 16453, 1159646989}};
    message g = {0};
    add_input(&g, "x", DN_FLOAT32, "64");
    add_input(&g, "shape", DN_INT64, "3");
    add_integers(&g, "starts", "3", "1,1,1");
    add_integers(&g, "ends", "3", "2,2,2");
    add_node(&g, "Reshape", "x,shape", "cube");
    add_node(&g, "Slice", "cube,starts,ends", "y");
    add_output(&g, "y", DN_FLOAT32);
    host h;
    host_begin(&h);
    dn_session *session = host_session(&h, g);
    for (int i = 0; i < DN_COUNT(SHAPES); i++) {
        assert_no_error(&h.error);
        dn_tensor *inputs[2] = {host_ramp(&h, "64")}, *y;
        dn_tensor_create(h.engine, DN_INT64, 1, &(int64_t){3}, SHAPES[i], &inputs[1], NULL);
        dn_session_run(session, inputs, &y, &h.error);
        dn_tensor_release(inputs[0]);
        dn_tensor_release(inputs[1]);
        dn_tensor_release(y);
    }
    assert_error(&h.error, DN_UNSUPPORTED, "is too large");
    dn_session_release(session);
    host_end(&h);
}

// A function with no inputs or outputs, which calls another `count` times.
static void add_function(message *file, const char *name, const char *callee, int count) {
    message function = {0}, call = {0};
    put_text(&function, 1, name);
    put_text(&call, 4, callee);
    for (int i = 0; i < count; i++) put_message(&function, 7, call);
    put_message(file, 25, function);
}

static message calling(const char *function) {
    message g = {0};
    add_node(&g, function, "", "");
    add_node(&g, "Neg", "x", "y");
    return file_of(g);
}

TEST(functions_that_multiply) {
    message file = calling("a");
    for (char name[] = "a"; *name < 'z'; ++*name)
        add_function(&file, name, (char[]){(char)(*name + 1), 0}, 8);
    add_function(&file, "z", "", 0);
    dn_error error = attempt(file, BUDGET);
    assert_error(&error, DN_UNSUPPORTED, "more than 2097152 nodes");
}

// The last function has real nodes, which would take 400 bytes each. With `passes_graph` they are in a
// subgraph that the first call gives as an attribute.
static message nested_functions(bool passes_graph) {
    message constant = {0}, branch = {0}, given = {0}, reference = {0}, call = {0}, g = {0};
    put_text(&constant, 4, "Constant");
    for (int i = 0; i < 300; i++) put_message(&branch, 1, constant);
    put_text(&given, 1, "then_branch");
    put_message(&given, 6, branch);
    put_text(&reference, 1, "then_branch");
    put_text(&reference, 21, "then_branch");
    put_text(&call, 4, "a");
    put_message(&call, 5, given);
    put_message(&g, 1, call);
    add_node(&g, "Neg", "x", "y");
    message file = file_of(g);
    for (char name[] = "a"; *name <= 'e'; ++*name) {
        message function = {0}, node = {0};
        put_text(&function, 1, name);
        put_text(&node, 4, *name == 'e' ? "If" : (char[]){(char)(*name + 1), 0});
        if (passes_graph) put_message(&node, 5, reference);
        for (int i = 0; i < (passes_graph ? 8 : 20); i++) put_message(&function, 7, node);
        put_message(&file, 25, function);
    }
    return file;
}

TEST(functions_are_counted_before_they_are_inlined) {
    for (int passes_graph = 0; passes_graph < 2; passes_graph++) {
        dn_error error = attempt(nested_functions(passes_graph), 1 << 20);
        assert_error(&error, DN_UNSUPPORTED, "more than 2097152 nodes");
    }
}

TEST(functions_that_recur_or_clash) {
    message recurring = calling("f"), clashing = calling("f");
    add_function(&recurring, "f", "f", 1);
    dn_error error = attempt(recurring, BUDGET);
    assert_error(&error, DN_UNSUPPORTED, "nest more than 64 deep");

    for (int i = 0; i < 2; i++) add_function(&clashing, "f", "", 0);
    error = attempt(clashing, BUDGET);
    assert_error(&error, DN_INVALID_MODEL, "the function f is defined twice");
}

// Each step adds a constant of 256 kB, from a few bytes of the file. Folding them all would take 150 MB.
TEST(folding_stops_growing) {
    message g = {0};
    add_integers(&g, "shape", "1", "65536");
    add_node(&g, "Expand", "x,shape", "sum0");
    add_float(&g, "one", 1);
    add_node(&g, "Expand", "one,shape", "ones");
    for (int i = 0; i < 600; i++) {
        char name[16], factors[32], constant[16], terms[32], sum[16];
        snprintf(name, sizeof name, "k%d", i);
        snprintf(factors, sizeof factors, "ones,k%d", i);
        snprintf(constant, sizeof constant, "c%d", i);
        snprintf(terms, sizeof terms, "sum%d,c%d", i, i);
        snprintf(sum, sizeof sum, "sum%d", i + 1);
        add_float(&g, name, (float)i + 2);
        add_node(&g, "Add", factors, constant);
        add_node(&g, "Add", terms, i == 599 ? "y" : sum);
    }
    dn_error error = attempt(file_of(g), 100 << 20);
    assert_no_error(&error);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(rank_and_size),
        cmocka_unit_test(a_replayed_plan_refuses_sizes_whose_product_wraps),
        cmocka_unit_test(functions_that_multiply),
        cmocka_unit_test(functions_are_counted_before_they_are_inlined),
        cmocka_unit_test(functions_that_recur_or_clash),
        cmocka_unit_test(folding_stops_growing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
