// The public calls that run a session to its end. They answer what a tiled run stops for.
#include "session/session.h"
#include "session/stopwatch.h"

static bool report_progress(const dn_session *session, const dn_run_options *options, int64_t *reported) {
    dn_progress now = session->progress;
    bool is_between_loop_steps = session->depth && !session->running;
    if (!options->progress || (now.done == *reported && !is_between_loop_steps)) return true;
    *reported = now.done;
    return options->progress(options->user, now.done, now.total);
}

static bool serve_transfer(const dn_session *session, const dn_run_options *options, dn_error *error) {
    const dn_transfer *transfer = dn_session_transfer(session);
    if (!transfer) return true;
    int port = transfer->whole->port;
    if (port >= 0 ? options->read(options->user, port, transfer->start, transfer->part)
                  : options->write(options->user, ~port, transfer->start, transfer->part))
        return true;
    const dn_port *failed =
        port >= 0 ? dn_model_input(session->model, port) : dn_model_output(session->model, ~port);
    return dn_fail(error, DN_IO_ERROR, "cannot %s \"%s\"", port >= 0 ? "read input" : "write output",
                   failed->name);
}

static void check_readable(const dn_session *session, dn_tensor *const *inputs, const dn_run_options *options,
                           dn_error *error) {
    for (int i = 0;
         i < dn_model_input_count(session->model) && !options->read && !session->skips_last_segment; i++)
        if (inputs[i] && inputs[i]->residency == DN_STREAMED)
            dn_fail(error, DN_INVALID_ARGUMENT, "input \"%s\" has no elements, and the run has no `read`",
                    dn_model_input(session->model, i)->name);
}

static void run_to_end(dn_session *session, dn_tensor *const *inputs, dn_tensor **outputs,
                       const dn_run_options *options, const dn_request *request, dn_error *error) {
    int64_t reported = 0;
    session->may_pause = true;
    dn_session_start(session, (dn_tensor **)inputs, outputs, request, error);
    while (error->status == DN_PAUSED) {
        dn_error_begin(error, NULL);
        if (!report_progress(session, options, &reported))
            dn_fail(error, DN_CANCELLED, "the run was cancelled");
        if (dn_failed(error) || !serve_transfer(session, options, error))
            dn_session_abandon(session);
        else
            dn_session_resume(session, outputs, error);
    }
    session->may_pause = false;
    if (!dn_failed(error)) report_progress(session, options, &reported);
}

// NULL for the usual request.
static uint8_t *new_fetches(const dn_session *session, const dn_run_options *options, dn_error *error) {
    int count = dn_model_output_count(session->model);
    uint8_t *fetches = options->wanted || options->write ? dn_alloc(session->heap, count, error) : NULL;
    for (int i = 0; fetches && i < count; i++) {
        bool is_wanted = !options->wanted || options->wanted[i];
        fetches[i] = !is_wanted ? DN_FETCH_NOTHING : options->write ? DN_FETCH_STREAM : DN_FETCH_ALL;
    }
    return fetches;
}

// A session with no GPU never waits.
static dn_status run(dn_session *session, dn_tensor *const *inputs, dn_tensor **outputs,
                     const dn_run_options *options, dn_error *error) {
    int count = dn_model_output_count(session->model);
    for (int i = 0; i < count; i++) outputs[i] = NULL;
    dn_check_reserved(options, error);
    check_readable(session, inputs, options, error);
    uint8_t *fetches = new_fetches(session, options, error);
    if (!dn_failed(error)) run_to_end(session, inputs, outputs, options, &(dn_request){fetches}, error);
    dn_free(fetches);
    return error->status;
}

dn_status dn_session_run(dn_session *session, dn_tensor *const *inputs, dn_tensor **outputs,
                         dn_error *error) {
    dn_error spare;
    return run(session, inputs, outputs, &(dn_run_options){0}, dn_error_begin(error, &spare));
}

dn_status dn_session_run_with(dn_session *session, dn_tensor *const *inputs, dn_tensor **outputs,
                              const dn_run_options *options, dn_error *error) {
    if (!options) return dn_session_run(session, inputs, outputs, error);
    dn_error spare;
    dn_stopwatch stopwatch = {options->after_kernel, options->user, dn_error_begin(error, &spare)};
    dn_time_kernels(session, &stopwatch);
    dn_status status = run(session, inputs, outputs, options, stopwatch.error);
    dn_session_observe(session, NULL);
    return status;
}
