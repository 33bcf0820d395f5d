// A session's LoRA adapter: a copy of its model's catalog, in which some layers have side paths.
#ifndef DN_SESSION_ADAPTATION_H
#define DN_SESSION_ADAPTATION_H

#include "ops/side_path.h"
#include "ops/table.h"

// Make one with `{arena, model->catalog}`. Zero is no adapter.
typedef struct dn_adaptation {
    dn_arena arena;
    dn_catalog catalog;
    DN_LIST(dn_side_path *) paths; // whose factors it retains
    uint32_t hash;                 // of those, by which a generation context knows it again
} dn_adaptation;

// `end` is the node whose first output the path joins. The factors are tensors.
void dn_adapt_layer(dn_adaptation *adaptation, const dn_onnx_node *end, dn_side_path path);
void dn_adaptation_free(dn_adaptation *adaptation);

// Exchanges it for the session's, and drops the session's plans, which hold the factors as constants.
void dn_swap_adaptation(dn_session *session, dn_adaptation *adaptation);

#endif
