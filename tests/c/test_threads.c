// The thread pool, weights that its threads share, and engines side by side. `make test-races` runs this
// under ThreadSanitizer.
#include <pthread.h>

#include "base/arena.h"
#include "support/check.h"
#include "support/host.h"

enum { ENGINES = 2, SESSIONS = 3, ROUNDS = 4 };

// Large enough that each kind of kernel is split between threads.
static message wide_model(void) {
    message g = {0};
    add_input(&g, "x", DN_FLOAT32, "n,16,16,16");
    add_random_weight(&g, "filters", "16,16,3,3");
    add_random_weight(&g, "each", "16,1,3,3");
    add_random_weight(&g, "w", "16,16");
    add_node(&g, "Conv", "x,filters", "image", integers("pads", "1,1,1,1"));
    add_node(&g, "Conv", "image,each", "blurred", integers("pads", "1,1,1,1"), integers("group", "16"));
    add_node(&g, "Softmax", "blurred", "normal");
    add_node(&g, "MatMul", "normal,w", "queries");
    add_node(&g, "MatMul", "queries,x", "scores");
    add_node(&g, "Softmax", "scores", "weights");
    add_node(&g, "MatMul", "weights,x", "y");
    add_output(&g, "y", DN_FLOAT32);
    return model_of(g);
}

typedef struct user {
    message file;
    int threads;
    host host;
    uint32_t hash; // of all the outputs
} user;

static void *use_engine(void *argument) {
    user *u = argument;
    host *h = &u->host;
    dn_model *model = NULL;
    dn_session *sessions[SESSIONS] = {0};
    if (!dn_engine_create(&(dn_engine_options){u->threads}, &h->engine, &h->error))
        dn_model_load(h->engine, u->file.data, u->file.size, &model, &h->error);
    for (int i = 0; i < SESSIONS * ROUNDS && !dn_failed(&h->error); i++) {
        dn_session **session = &sessions[i % SESSIONS];
        if (!*session && dn_session_create(model, NULL, session, &h->error)) break;
        dn_tensor *y = host_run(h, *session, host_ramp_of(h, 4, (int64_t[]){2 + i % 4, 16, 16, 16}));
        u->hash = dn_hash(u->hash, dn_tensor_data(y), dn_tensor_bytes(y));
        dn_tensor_release(y);
    }
    for (int i = 0; i < SESSIONS; i++) dn_session_release(sessions[i]);
    dn_model_release(model);
    dn_engine_release(h->engine);
    return NULL;
}

TEST(engines_with_many_threads_answer_as_one_thread_does) {
    user alone = {wide_model(), 1}, users[ENGINES];
    pthread_t threads[ENGINES];
    use_engine(&alone);
    assert_no_error(&alone.host.error);
    for (int i = 0; i < ENGINES; i++) {
        users[i] = (user){alone.file, 2 + i};
        assert_int_equal(pthread_create(&threads[i], NULL, use_engine, &users[i]), 0);
    }
    for (int i = 0; i < ENGINES; i++) {
        pthread_join(threads[i], NULL);
        assert_no_error(&users[i].host.error);
        assert_int_equal(users[i].hash, alone.hash);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(engines_with_many_threads_answer_as_one_thread_does)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
