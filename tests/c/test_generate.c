// dn_generate and its contexts.
#include <math.h>

#include "support/check.h"
#include "support/host.h"

#define GPT2 "tests/generation/tiny-gpt2/model.onnx"
#define VISION "tests/generation/tiny-vision/"

enum { WANTED = 8 };

// From expected.json beside the model.
static const int32_t PROMPT[] = {7, 21, 3, 40, 11, 29, 1}, GREEDY[WANTED] = {27, 10, 9, 21, 20, 10, 34, 39};

typedef struct writer {
    host *host;
    dn_session *embedder;
    int32_t tokens[WANTED];
    int count, kernels;
    size_t embedded;
} writer;

static bool take_token(void *user, int32_t token) {
    writer *w = user;
    w->tokens[w->count++] = token;
    return w->count < WANTED;
}

static dn_session *open_session(host *h, const char *path) {
    dn_model *model;
    dn_session *session;
    dn_model_load_file(h->engine, path, &model, &h->error);
    assert_no_error(&h->error);
    assert_int_equal(dn_session_create(model, NULL, &session, NULL), DN_OK);
    dn_model_release(model);
    return session;
}

static writer generate(host *h, dn_session *session, dn_generate_options options) {
    writer w = {h};
    options.take_token = take_token;
    options.user = &w;
    dn_generate(session, PROMPT, DN_COUNT(PROMPT), &options, &h->error);
    return w;
}

static bool is_greedy(writer w) {
    return w.count == WANTED && !memcmp(w.tokens, GREEDY, sizeof GREEDY);
}

static void favour_five(void *user, float *logits, size_t count) {
    (void)user;
    assert_int_equal(count, 48);
    logits[5] = 1e9F;
}

TEST(the_options_shape_the_choice) {
    host h;
    host_begin(&h);
    dn_session *session = open_session(&h, GPT2);
    assert_true(is_greedy(generate(&h, session, (dn_generate_options){0})));
    assert_true(is_greedy(generate(&h, session, (dn_generate_options){.top_k = 1, .repetition_penalty = 1})));
    assert_false(is_greedy(generate(&h, session, (dn_generate_options){.presence_penalty = 100})));

    dn_generate_options drawn = {.top_p = 1, .seed = 3};
    writer first = generate(&h, session, drawn), again = generate(&h, session, drawn);
    assert_false(is_greedy(first));
    assert_memory_equal(first.tokens, again.tokens, sizeof first.tokens);

    writer forced = generate(&h, session, (dn_generate_options){.process_logits = favour_five});
    for (int i = 0; i < WANTED; i++) assert_int_equal(forced.tokens[i], 5);
    dn_session_release(session);
    host_end(&h);
}

TEST(bad_arguments_are_named) {
    host h;
    host_begin(&h);
    dn_session *session = open_session(&h, GPT2), *other = host_session(&h, varied_graph());
    dn_generate_options plain = {take_token};
    dn_generate(session, PROMPT, 1, NULL, &h.error);
    assert_error(&h.error, DN_INVALID_ARGUMENT, "take_token");
    dn_generate(session, PROMPT, 0, &plain, &h.error);
    assert_error(&h.error, DN_INVALID_ARGUMENT, "empty");
    dn_generate(session, (int32_t[]){3, -1}, 2, &plain, &h.error);
    assert_error(&h.error, DN_INVALID_ARGUMENT, "token 1 of the prompt");
    dn_generate(other, PROMPT, 1, &plain, &h.error);
    assert_error(&h.error, DN_INVALID_ARGUMENT, "logits");
    generate(&h, session, (dn_generate_options){.top_p = 1.5});
    assert_error(&h.error, DN_INVALID_ARGUMENT, "top_p");
    generate(&h, session, (dn_generate_options){.temperature = NAN});
    assert_error(&h.error, DN_INVALID_ARGUMENT, "temperature");

    dn_context *context;
    assert_int_equal(dn_context_create(other, &context, NULL), DN_INVALID_ARGUMENT);
    assert_null(context);
    assert_int_equal(dn_context_create(session, &context, NULL), DN_OK);
    generate(&h, other, (dn_generate_options){.context = context});
    assert_error(&h.error, DN_INVALID_ARGUMENT, "another session");
    dn_session_release(other);
    dn_session_release(session);
    dn_context_release(context);
    host_end(&h);
}

static bool cancel_late(void *user, const dn_kernel_report *kernel) {
    (void)kernel;
    writer *w = user;
    return w->count < 3 || ++w->kernels < 9;
}

TEST(a_context_is_right_after_a_cancel_within_a_step) {
    host h;
    host_begin(&h);
    dn_session *session = open_session(&h, GPT2);
    dn_context *context;
    assert_int_equal(dn_context_create(session, &context, NULL), DN_OK);
    writer cut =
        generate(&h, session, (dn_generate_options){.context = context, .after_kernel = cancel_late});
    assert_error(&h.error, DN_CANCELLED, "cancelled");
    assert_int_equal(cut.count, 3);

    int32_t longer[DN_COUNT(PROMPT) + 3];
    memcpy(longer, PROMPT, sizeof PROMPT);
    memcpy(longer + DN_COUNT(PROMPT), cut.tokens, 3 * sizeof(int32_t));
    dn_generate(session, longer, DN_COUNT(longer),
                &(dn_generate_options){take_token, .user = &cut, .context = context}, &h.error);
    assert_true(is_greedy(cut));
    dn_context_release(context);
    dn_session_release(session);
    host_end(&h);
}

static dn_tensor *embed(void *user, const int32_t *tokens, size_t count) {
    writer *w = user;
    dn_tensor *ids;
    dn_tensor_create(w->host->engine, DN_INT64, 2, (int64_t[]){1, (int64_t)count}, NULL, &ids, NULL);
    for (size_t i = 0; i < count; i++) ((int64_t *)dn_tensor_data(ids))[i] = tokens[i];
    w->embedded += count;
    dn_tensor *rows;
    dn_session_run(w->embedder, &ids, &rows, NULL);
    dn_tensor_release(ids);
    return rows;
}

// The second call is given the tokens of the first as its prompt, and must end as that did.
TEST(each_token_is_embedded_once) {
    host h;
    host_begin(&h);
    dn_session *session = open_session(&h, VISION "model.onnx");
    writer first = {&h, open_session(&h, VISION "embed_tokens.onnx")}, second = first;
    generate(&h, session, (dn_generate_options){0});
    assert_error(&h.error, DN_INVALID_ARGUMENT, "`embed`");

    dn_generate_options options = {take_token, .embed = embed, .user = &first};
    assert_int_equal(dn_generate(session, PROMPT, DN_COUNT(PROMPT), &options, NULL), DN_OK);
    assert_int_equal(first.embedded, DN_COUNT(PROMPT) + WANTED - 1);

    int32_t longer[DN_COUNT(PROMPT) + WANTED - 1];
    memcpy(longer, PROMPT, sizeof PROMPT);
    memcpy(longer + DN_COUNT(PROMPT), first.tokens, (WANTED - 1) * sizeof(int32_t));
    second.count = WANTED - 1;
    options.user = &second;
    assert_int_equal(dn_generate(session, longer, DN_COUNT(longer), &options, NULL), DN_OK);
    assert_int_equal(second.tokens[WANTED - 1], first.tokens[WANTED - 1]);
    dn_session_release(first.embedder);
    dn_session_release(session);
    host_end(&h);
}

// The last of a few tokens, made again from a context that has been saved and restored; or -1 after a
// failure.
static int32_t last_token(host *h, dn_session *session) {
    dn_tensor *file = NULL;
    dn_generate_options options = {.temperature = 1, .top_k = 9, .top_p = 0.9, .repetition_penalty = 2};
    writer w = {0};
    if (!dn_context_create(session, &options.context, &h->error)) generate(h, session, options);
    if (!dn_failed(&h->error) && !dn_context_save(options.context, &file, &h->error) &&
        !dn_context_restore(options.context, dn_tensor_data(file), dn_tensor_bytes(file), &h->error))
        w = generate(h, session, options);
    dn_tensor_release(file);
    dn_context_release(options.context);
    return dn_failed(&h->error) ? -1 : w.tokens[WANTED - 1];
}

TEST(any_allocation_may_fail) {
    host h;
    host_begin(&h);
    dn_session *session = open_session(&h, GPT2);
    int32_t expected = last_token(&h, session);
    assert_no_error(&h.error);
    for (int64_t skipped = 0; !h.failing || h.failing <= h.allocations; skipped++) {
        h.failing = h.allocations + skipped + 1;
        if (last_token(&h, session) != expected) assert_error(&h.error, DN_OUT_OF_MEMORY, "out of memory");
    }
    dn_session_release(session);
    host_end(&h);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_options_shape_the_choice),
        cmocka_unit_test(bad_arguments_are_named),
        cmocka_unit_test(a_context_is_right_after_a_cancel_within_a_step),
        cmocka_unit_test(each_token_is_embedded_once),
        cmocka_unit_test(any_allocation_may_fail),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
