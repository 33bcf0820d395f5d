// Running one stage: its feeds come from the environment, and its results go back there.
#include "base/random.h"
#include "session/session.h"

static dn_tensor *take_part(const dn_stage *stage, int part) {
    return dn_tensor_retain(stage->values[part < 0 ? ~part : stage->results[part]]);
}

static dn_tensor *assemble(const dn_session *session, const dn_stage *stage, const dn_yield *yield,
                           dn_error *error) {
    if (yield->type != DN_SEQUENCE && yield->type != DN_NOTHING)
        return take_part(stage, yield->parts.items[0]);
    dn_tensor *whole = dn_tensor_new(session->heap, yield->type, 1, &(int64_t){yield->parts.count}, error);
    for (int i = 0; whole && i < yield->parts.count; i++)
        dn_sequence_items(whole)[i] = take_part(stage, yield->parts.items[i]);
    return whole;
}

static bool enter_stage(dn_session *session, dn_position at, dn_error *error) {
    if (session->model->catalog.is_random)
        dn_set_slot(session, session->model->onnx.slots.count + DN_RANDOM_SLOT,
                    dn_new_single(session->heap, DN_INT64, 0, dn_next_random(&session->random_state), error));
    dn_stage *stage = session->running = dn_failed(error) ? NULL : dn_find_stage(session, at, error);
    session->next_part = 0;
    // The feeds are retained because a yield may replace one that a later yield passes on.
    for (int i = 0; stage && i < stage->segment.feeds.count; i++) {
        dn_tensor *input =
            dn_tensor_whole(dn_feed_tensor(&stage->segment.feeds.items[i], session->environment));
        stage->values[i] = input ? dn_tensor_retain(input) : NULL;
    }
    return stage;
}

void dn_leave_stage(dn_session *session) {
    dn_stage *stage = session->running;
    for (int i = 0; stage && i < stage->value_count; i++) {
        dn_tensor_release(stage->values[i]);
        stage->values[i] = NULL;
    }
    session->running = NULL;
}

static bool run_part(dn_session *session, dn_stage *stage, int number, dn_error *error) {
    const dn_part *part = &stage->parts[number];
    dn_backend *backend = part->program->backend;
    for (int i = 0; backend != session->backend && i < part->plan.buffers.count; i++)
        if (part->plan.buffers.items[i].kind == DN_BUFFER_INPUT)
            dn_tensor_at_hand(stage->values[part->plan.buffers.items[i].index], error);
    int first = stage->segment.feeds.count;
    for (int i = 0; i < number; i++) first += stage->parts[i].plan.output_count;
    part->program->observer = session->observer;
    if (dn_failed(error)) return false;
    dn_claim_stores(session, stage, part);
    return backend->run(part->program, stage->values, stage->values + first, error) &&
           dn_wrap_stores(part, stage->values + first, error);
}

bool dn_run_segment(dn_session *session, dn_position *at, dn_error *error) {
    if (!session->running && !enter_stage(session, *at, error)) return false;
    dn_stage *stage = session->running;
    const dn_segment *segment = &stage->segment;
    for (; session->next_part < stage->part_count; session->next_part++)
        if (!run_part(session, stage, session->next_part, error)) return false;

    for (int i = 0; i < segment->finished.count; i++) dn_set_slot(session, segment->finished.items[i], NULL);
    for (int i = 0; i < segment->yields.count && !dn_failed(error); i++)
        dn_set_slot(session, segment->yields.items[i].slot,
                    assemble(session, stage, &segment->yields.items[i], error));
    dn_leave_stage(session);
    *at = segment->next;
    return !dn_failed(error);
}
