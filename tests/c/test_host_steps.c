// Operators that a program supplies, strings and sequences through the C API, and the C library's patterns.
#include <stdio.h>
#include <string.h>

#include "support/check.h"
#include "support/host.h"

static message text(const char *name, const char *value) {
    message attribute = {0};
    put_text(&attribute, 1, name);
    put_text(&attribute, 4, value);
    return attribute;
}

static dn_tensor *strings(host *h, int64_t count, const char *const *texts) {
    dn_tensor *tensor;
    assert_int_equal(dn_tensor_create(h->engine, DN_STRING, 1, &count, (const void *)texts, &tensor, NULL),
                     DN_OK);
    return tensor;
}

// Gives its attribute "word" once for each element of its second input, of which there must be some.
static dn_status repeat_word(void *engine, const dn_call *call, dn_error *error) {
    assert_string_equal(call->operator_name, "Repeat");
    assert_true(call->input_count == 2 && !call->inputs[0] && call->output_count == 1 && call->opset == 17);
    dn_tensor *word;
    const int64_t *count = dn_tensor_dims(call->inputs[1]);
    if (!*count)
        return snprintf(error->message, sizeof error->message, "nothing to repeat"), DN_INVALID_ARGUMENT;
    if (dn_call_attribute(call, "word", &word, error)) return error->status;
    const char *only = dn_tensor_string(word, 0);
    dn_tensor_create(engine, DN_STRING, 1, count, (const void *)(const char *[]){only, only, only},
                     call->outputs, error);
    dn_tensor_release(word);
    return error->status;
}

// Each row of the result has the word's halves, and then those of a string of x's.
static message repeating_model(void) {
    message g = {0};
    add_input(&g, "x", DN_STRING, "n");
    add_node(&g, "Repeat", ",x", "words", text("word", "a-b-"));
    add_node(&g, "StringConcat", "words,x", "joined");
    add_node(&g, "StringSplit", "joined", "y,counts", text("delimiter", "-"));
    add_output(&g, "y", DN_STRING);
    return model_of(g);
}

// Goes as far as it can, and leaves the error of the first call that fails.
static dn_tensor *run_repeating(host *h, int64_t count) {
    message file = repeating_model();
    dn_model *model = NULL;
    dn_session *session = NULL;
    dn_tensor *x = NULL, *y = NULL;
    (void)(dn_engine_add_operator(h->engine, "Repeat", repeat_word, h->engine, &h->error) ||
           dn_model_load(h->engine, file.data, file.size, &model, &h->error) ||
           dn_session_create(model, NULL, &session, &h->error) ||
           dn_tensor_create(h->engine, DN_STRING, 1, &count, (const void *)(const char *[]){"c-d", "é"}, &x,
                            &h->error) ||
           dn_session_run(session, &x, &y, &h->error));
    dn_tensor_release(x);
    dn_session_release(session);
    dn_model_release(model);
    return y;
}

TEST(a_supplied_operator_runs_and_its_strings_outlive_the_model) {
    host h;
    host_begin(&h);
    dn_tensor *y = run_repeating(&h, 2);
    const char *expected[] = {"a", "b", "c", "d", "a", "b", "é", ""};
    for (size_t i = 0; i < 8; i++) assert_string_equal(dn_tensor_string(y, i), expected[i]);
    assert_null(dn_tensor_string(y, 8));
    dn_tensor_release(y);
    assert_null(run_repeating(&h, 0));
    assert_string_equal(h.error.message, "node \"words\" (Repeat): nothing to repeat");
    host_end(&h);
}

TEST(the_refusal_of_an_operator_says_how_to_supply_it) {
    host h;
    host_begin(&h);
    message file = repeating_model();
    dn_model *model;
    assert_int_equal(dn_model_load(h.engine, file.data, file.size, &model, &h.error), DN_UNSUPPORTED);
    assert_non_null(strstr(h.error.message, "Repeat. dn_engine_add_operator"));
    host_end(&h);
}

TEST(any_allocation_may_fail_around_host_steps) {
    for (int64_t failing = 1, reached = 1; reached; failing++) {
        host h;
        host_begin(&h);
        h.failing = h.allocations + failing;
        dn_tensor *y = run_repeating(&h, 2);
        reached = h.allocations >= h.failing;
        if (y)
            assert_string_equal(dn_tensor_string(y, 6), "é");
        else
            assert_int_equal(h.error.status, DN_OUT_OF_MEMORY);
        dn_tensor_release(y);
        host_end(&h);
    }
}

TEST(a_sequence_or_a_mapping_of_the_wrong_form_is_refused) {
    host h;
    host_begin(&h);
    dn_tensor *items[] = {strings(&h, 2, NULL), host_ramp(&h, "3"), NULL}, *made;
    assert_int_equal(dn_tensor_create(h.engine, DN_MAPPING, 1, &(int64_t){2}, (void *)items, &made, NULL),
                     DN_INVALID_ARGUMENT);
    assert_int_equal(dn_tensor_create(h.engine, DN_SEQUENCE, 1, &(int64_t){3}, (void *)items, &made, NULL),
                     DN_INVALID_ARGUMENT);
    assert_int_equal(dn_tensor_create(h.engine, DN_SEQUENCE, 1, &(int64_t){65537}, NULL, &made, &h.error),
                     DN_INVALID_ARGUMENT);
    assert_non_null(strstr(h.error.message, "65536"));
    assert_null(made);
    for (int i = 0; i < 2; i++) dn_tensor_release(items[i]);
    host_end(&h);
}

// Whether it matches, or -1 with the host's error.
static int full_match(host *h, const char *pattern, const char *subject) {
    message g = {0};
    add_input(&g, "x", DN_STRING, "1");
    add_node(&g, "RegexFullMatch", "x", "y", text("pattern", pattern));
    add_output(&g, "y", DN_BOOL);
    dn_session *session = host_session(h, g);
    dn_tensor *x = strings(h, 1, &subject), *y;
    int result = dn_session_run(session, &x, &y, &h->error) ? -1 : *(bool *)dn_tensor_data(y);
    dn_tensor_release(x);
    dn_tensor_release(y);
    dn_session_release(session);
    return result;
}

TEST(a_pattern_is_matched_without_backtracking_or_refused_by_name) {
    static const char *const REFUSED[][2] = {
        {"(a)\\1", "\\1"},       {"a+?", "lazy"},           {"\\pL", "Unicode class"},
        {"[à-é]", "range"},      {"[^é]", "negated"},       {"a(?=b)", "look-around"},
        {"(a{99}){99}", "2000"}, {"(a*)*", "may be empty"}, {"(a", "unclosed group"},
        {"[a", "unfinished"},    {"a{1001}", "count"},      {"a{2,1}", "C library"}};
    host h;
    host_begin(&h);
    for (size_t i = 0; i < sizeof REFUSED / sizeof *REFUSED; i++) {
        assert_int_equal(full_match(&h, REFUSED[i][0], "a"), -1);
        assert_non_null(strstr(h.error.message, REFUSED[i][1]));
    }
    char many[501] = "";
    memset(many, 'a', sizeof many - 1);
    assert_int_equal(full_match(&h, "(a+)+b", many), 0);
    assert_int_equal(full_match(&h, "(a|aa)+", many), 1);
    host_end(&h);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_supplied_operator_runs_and_its_strings_outlive_the_model),
        cmocka_unit_test(the_refusal_of_an_operator_says_how_to_supply_it),
        cmocka_unit_test(any_allocation_may_fail_around_host_steps),
        cmocka_unit_test(a_sequence_or_a_mapping_of_the_wrong_form_is_refused),
        cmocka_unit_test(a_pattern_is_matched_without_backtracking_or_refused_by_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
