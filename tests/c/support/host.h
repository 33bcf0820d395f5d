// A user of the public API whose allocator keeps count, and can be made to fail.
#ifndef TEST_SUPPORT_HOST_H
#define TEST_SUPPORT_HOST_H

#include "support/onnx_writer.h"

typedef struct host {
    dn_engine *engine;
    dn_error error;

    int64_t allocations, live_blocks;
    size_t live_bytes;
    int64_t failing;  // the one allocation to refuse, counting from 1
    size_t max_bytes; // if set, the limit on live_bytes
} host;

dn_engine_options counted_options(host *h);

// These fail the test on any error.
void host_begin(host *h);
void host_end(host *h); // releases the engine, and checks that no block is left
dn_model *host_load(host *h, message graph);
dn_session *host_session(host *h, message graph); // which alone keeps its model
dn_tensor *host_ramp(host *h, const char *sizes); // float32 -1, -0.75, ... 1, -1, ...
dn_tensor *host_ramp_of(host *h, int rank, const int64_t *sizes);

// For a model with one input and one output. It takes over the input.
dn_tensor *host_run(host *h, dn_session *session, dn_tensor *input);

// A small model with most of the machinery in it: streamed, packed and folded weights, shape arithmetic, a
// branch that depends on data, and a Scan. It takes float32 [n, 2, 4, 4], and has one output.
message varied_graph(void);

// Releases both.
void assert_same_tensors(dn_tensor *a, dn_tensor *b);

#endif
