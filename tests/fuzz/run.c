// Any model that loads runs or fails with a reason, and a session that has seen other sizes answers as a new
// one does.
#include "model_target.h"

static void compare_with_fresh(dn_session *used, int64_t from, int64_t to) {
    dn_tensor *inputs[MAX_PORTS];
    make_inputs(used->model, from, to, inputs);
    result replayed = run(used, inputs);
    if (from != to && replayed.error.status != DN_OUT_OF_MEMORY) {
        result lowered = run_once(used->model, inputs, 0);
        if (lowered.error.status != DN_OUT_OF_MEMORY &&
            dn_failed(&lowered.error) != dn_failed(&replayed.error))
            fail_msg("a new session says \"%s\", a used one \"%s\"", lowered.error.message,
                     replayed.error.message);
        assert_alike(&lowered, &replayed);
        release_all(lowered.outputs);
    }
    release_all(replayed.outputs);
    release_all(inputs);
}

void exercise(host *h, dn_model *model, uint32_t choice) {
    dn_session *session;
    if (dn_session_create(model, NULL, &session, &h->error)) return;
    result folded = run(session, (dn_tensor *[MAX_PORTS]){0});
    release_all(folded.outputs);
    compare_with_fresh(session, 0, 0);
    int64_t size = pick_size(model, choice);
    if (size) compare_with_fresh(session, size, size + 1);
    if (size) compare_with_fresh(session, size, (choice >> 8) % 12);
    dn_session_release(session);
}
