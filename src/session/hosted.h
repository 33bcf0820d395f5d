// What a host with a GPU, or with a clock, can ask of a session. It is no part of the public API.
#ifndef DN_SESSION_HOSTED_H
#define DN_SESSION_HOSTED_H

#include "base/text.h"
#include "base/weight_store.h"
#include "ops/segment.h"
#include "plan/backend.h"

// From here on the large weights go straight to the weight store, so the model suits only that GPU.
void dn_loader_use_weight_store(dn_loader *loader, dn_weight_store store);

// For a host whose sessions bring their own operators, and which checks the catalog's list against those.
void dn_loader_take_any_operator(dn_loader *loader);

// Hears of each new plan that runs on the CPU in the device's place. `source` may be NULL.
typedef void (*dn_fallback_listener)(const dn_source *source, const char *reason);

// Before the first run. The session takes over the device.
void dn_session_use_device(dn_session *session, dn_backend *device, dn_fallback_listener on_fallback);

// dn_session_run, but that it may stop with DN_PENDING and leave `outputs` alone. The host must then play the
// GPU's commands, answer the session's call if it has one, and resume. After any other status it must play
// them too.
//
// Any input may be a KV cache view. The request may be NULL, and must last until the run ends. Donated inputs
// become NULL, as are outputs that were not fetched.
dn_status dn_session_start(dn_session *session, dn_tensor **inputs, dn_tensor **outputs,
                           const dn_request *request, dn_error *error);
dn_status dn_session_resume(dn_session *session, dn_tensor **outputs, dn_error *error);

// Ends a run that is pending, if there is one.
void dn_session_abandon(dn_session *session);

// NULL stops the observing.
void dn_session_observe(dn_session *session, const dn_observer *observer);

// A record for each kernel of each plan: "cpu" or "gpu", why it is not on the GPU, then as
// dn_describe_kernel.
void dn_describe_placement(const dn_session *session, dn_text *text);

#endif
