// What a host with a GPU, or with a clock, can ask of a session. It is no part of the public API.
#ifndef DN_SESSION_HOSTED_H
#define DN_SESSION_HOSTED_H

#include "base/text.h"
#include "gpu/gpu.h"

// From here on the large weights go straight to the depot, so the model suits only that GPU.
void dn_loader_use_depot(dn_loader *loader, dn_depot depot);

// Before the first run. The back end lasts as long as the session. NULL on failure.
dn_gpu *dn_session_use_gpu(dn_session *session, dn_gpu_limits limits, dn_error *error);

// dn_session_run, but that it may stop with DN_PENDING and leave `outputs` alone. The host must then play the
// GPU's commands and resume. After any other status it must play them too.
//
// Any input may be a prefix (see base/tensor.h). With `appends`, so is each output that is a decoder's cache.
dn_status dn_session_start(dn_session *session, dn_tensor *const *inputs, dn_tensor **outputs, bool appends,
                           dn_error *error);
dn_status dn_session_resume(dn_session *session, dn_tensor **outputs, dn_error *error);

// Ends a run that is pending, if there is one.
void dn_session_abandon(dn_session *session);

// NULL stops the observing.
void dn_session_observe(dn_session *session, const dn_observer *observer);

// A record for each kernel of each plan: "cpu" or "gpu", why it is not on the GPU, then as
// dn_describe_kernel.
void dn_describe_placement(const dn_session *session, dn_text *text);

#endif
