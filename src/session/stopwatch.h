// Times a session's kernels on the CPU, for a caller's dn_kernel_callback.
#ifndef DN_SESSION_STOPWATCH_H
#define DN_SESSION_STOPWATCH_H

#include "dunlin.h"

// Make one with `{callback, user, error}`, where that is the run's error.
typedef struct dn_stopwatch {
    dn_kernel_callback *callback;
    void *user;
    dn_error *error;

    dn_kernel_report running; // its kind is NULL between kernels
    double start;
} dn_stopwatch;

// Makes it the session's observer, unless it has no callback.
void dn_time_kernels(dn_session *session, dn_stopwatch *stopwatch);

#endif
