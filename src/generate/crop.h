// Copies a state, or its first rows, into a dense tensor on the device or the host that has it.
#ifndef DN_GENERATE_CROP_H
#define DN_GENERATE_CROP_H

#include "generate/routine.h"
#include "session/session.h"

// Make one with `{session}`, and free its routine. That serves many layers, which as a rule have one shape.
typedef struct dn_cropper {
    dn_session *session;
    dn_routine routine;
    struct dn_crop {
        dn_type type;
        int rank;
        int64_t from[DN_MAX_RANK], to[DN_MAX_RANK];
    } crop;
} dn_cropper;

// The first `length` positions along an axis of a state that is not empty. It may be a KV cache view.
dn_tensor *dn_crop(dn_cropper *cropper, dn_tensor *state, int axis, int64_t length, dn_error *error);

#endif
