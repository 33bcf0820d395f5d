#define _POSIX_C_SOURCE 200809L // for clock_gettime

#include "session/stopwatch.h"

#include <time.h>

#include "plan/describe.h"
#include "session/hosted.h"

static double seconds_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static void see(void *user, const dn_kernel *next) {
    dn_stopwatch *s = user;
    s->running.seconds = seconds_now() - s->start;
    if (s->running.kind && !dn_failed(s->error) && !s->callback(s->user, &s->running))
        dn_fail(s->error, DN_CANCELLED, "the run was cancelled");
    s->running = (dn_kernel_report){0};
    if (!next) return;
    s->running = (dn_kernel_report){dn_kernel_kind_name(next), 0, next->sources.count, next->sources.items};
    s->start = seconds_now();
}

void dn_time_kernels(dn_session *session, dn_stopwatch *stopwatch) {
    if (stopwatch->callback) dn_session_observe(session, &(dn_observer){see, stopwatch});
}
