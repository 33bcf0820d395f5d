#include "support/host.h"

#include "support/check.h"

static void *allocate(void *user, size_t bytes) {
    host *h = user;
    if (++h->allocations == h->failing || (h->max_bytes && bytes > h->max_bytes - h->live_bytes)) return NULL;
    max_align_t *header = malloc(sizeof *header + bytes);
    assert_non_null(header);
    memcpy(header, &bytes, sizeof bytes);
    h->live_blocks++;
    h->live_bytes += bytes;
    return header + 1;
}

static void release(void *user, void *memory) {
    host *h = user;
    max_align_t *header = (max_align_t *)memory - 1;
    size_t bytes;
    memcpy(&bytes, header, sizeof bytes);
    h->live_blocks--;
    h->live_bytes -= bytes;
    free(header);
}

dn_engine_options counted_options(host *h) {
    return (dn_engine_options){.allocator = {allocate, release, h}};
}

void host_begin(host *h) {
    *h = (host){0};
    dn_engine_options options = counted_options(h);
    assert_int_equal(dn_engine_create(&options, &h->engine, &h->error), DN_OK);
}

void host_end(host *h) {
    dn_engine_release(h->engine);
    assert_int_equal(h->live_blocks, 0);
}

dn_model *host_load(host *h, message graph) {
    message file = model_of(graph);
    dn_model *model;
    dn_model_load(h->engine, file.data, file.size, &model, &h->error);
    assert_no_error(&h->error);
    return model;
}

dn_session *host_session(host *h, message graph) {
    dn_model *model = host_load(h, graph);
    dn_session *session;
    assert_int_equal(dn_session_create(model, NULL, &session, &h->error), DN_OK);
    dn_model_release(model);
    return session;
}

dn_tensor *host_ramp_of(host *h, int rank, const int64_t *sizes) {
    dn_tensor *tensor;
    assert_int_equal(dn_tensor_create(h->engine, DN_FLOAT32, rank, sizes, NULL, &tensor, &h->error), DN_OK);
    float *elements = dn_tensor_data(tensor);
    for (size_t i = 0; i < dn_tensor_bytes(tensor) / sizeof(float); i++) elements[i] = (float)(i % 9) / 4 - 1;
    return tensor;
}

dn_tensor *host_ramp(host *h, const char *sizes) {
    int64_t values[16];
    return host_ramp_of(h, parse_integers(sizes, values), values);
}

dn_tensor *host_run(host *h, dn_session *session, dn_tensor *input) {
    dn_tensor *output;
    dn_session_run(session, &input, &output, &h->error);
    assert_no_error(&h->error);
    dn_tensor_release(input);
    return output;
}

static message branch(const char *op) {
    message g = {0};
    add_node(&g, op, "product", op);
    add_output(&g, op, DN_FLOAT32);
    return g;
}

message varied_graph(void) {
    message g = {0}, body = {0};
    add_input(&g, "x", DN_FLOAT32, "n,2,4,4");
    add_random_weight(&g, "filters", "2,2,3,3");
    add_random_weight(&g, "w", "32,8");
    add_random_weight(&g, "first", "8");
    add_integers(&g, "rest", "1", "-1");
    add_node(&g, "Conv", "x,filters", "image", integers("pads", "1,1,1,1"));
    add_node(&g, "Shape", "x", "batch", integers("end", "1"));
    add_node(&g, "Concat", "batch,rest", "shape", integers("axis", "0"));
    add_node(&g, "Reshape", "image,shape", "rows");
    add_node(&g, "MatMul", "rows,w", "product");
    add_node(&g, "ReduceMax", "product", "peak");
    add_node(&g, "Cast", "peak", "any", integers("to", "9"));
    add_node(&g, "If", "any", "chosen", subgraph("then_branch", branch("Softmax")),
             subgraph("else_branch", branch("Neg")));

    add_input(&body, "sum", DN_FLOAT32, "8");
    add_input(&body, "row", DN_FLOAT32, "8");
    add_node(&body, "Add", "sum,row", "next");
    add_output(&body, "next", DN_FLOAT32);
    add_node(&g, "Sqrt", "first", "start");
    add_node(&g, "Scan", "start,chosen", "y", subgraph("body", body), integers("num_scan_inputs", "1"));
    add_output(&g, "y", DN_FLOAT32);
    return g;
}

void assert_same_tensors(dn_tensor *a, dn_tensor *b) {
    assert_int_equal(dn_tensor_type(a), dn_tensor_type(b));
    assert_int_equal(dn_tensor_rank(a), dn_tensor_rank(b));
    assert_memory_equal(dn_tensor_dims(a), dn_tensor_dims(b), (size_t)dn_tensor_rank(a) * sizeof(int64_t));
    assert_memory_equal(dn_tensor_data(a), dn_tensor_data(b), dn_tensor_bytes(a));
    dn_tensor_release(a);
    dn_tensor_release(b);
}
