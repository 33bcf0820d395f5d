// Reading models: in pieces, cut off, damaged, and with external data.
#include "support/check.h"
#include "support/host.h"
#include "support/random.h"

static dn_tensor *run_once(host *h, dn_model *model, const char *input_sizes) {
    dn_session *session;
    assert_int_equal(dn_session_create(model, NULL, &session, NULL), DN_OK);
    dn_tensor *output = host_run(h, session, host_ramp(h, input_sizes));
    dn_session_release(session);
    dn_model_release(model);
    return output;
}

static dn_status write_in_pieces(host *h, dn_loader *loader, message file, size_t piece) {
    for (size_t at = 0; at < file.size; at += piece) {
        // A block of its own, so that a read past the piece is caught.
        size_t size = DN_MIN(piece, file.size - at);
        void *copy = memcpy(malloc(size), file.data + at, size);
        dn_loader_write(loader, copy, size, &h->error);
        free(copy);
        if (dn_failed(&h->error)) break;
    }
    return h->error.status;
}

// Every external file has the bytes of `data`. NULL on failure.
static dn_model *load_in_pieces(host *h, message file, message data, size_t piece) {
    dn_loader *loader;
    dn_model *model = NULL;
    const char *next_file;
    assert_int_equal(dn_loader_create(h->engine, &loader, &h->error), DN_OK);
    while (!model && write_in_pieces(h, loader, file, piece) == DN_OK &&
           dn_loader_end_file(loader, &next_file, &model, &h->error) == DN_OK)
        file = data;
    dn_loader_release(loader);
    return model;
}

static void assert_refused(message file, message data, dn_status status, const char *words) {
    host h;
    host_begin(&h);
    for (size_t piece = 1; piece <= 1 << 20; piece *= 1024) {
        assert_null(load_in_pieces(&h, file, data, piece));
        assert_error(&h.error, status, words);
    }
    host_end(&h);
}

TEST(the_size_of_the_pieces_does_not_matter) {
    host h;
    host_begin(&h);
    message graph = varied_graph(), file = model_of(graph);
    for (size_t piece = 1; piece < file.size; piece += 1 + piece / 32)
        assert_same_tensors(run_once(&h, load_in_pieces(&h, file, (message){0}, piece), "2,2,4,4"),
                            run_once(&h, host_load(&h, graph), "2,2,4,4"));
    host_end(&h);
}

TEST(a_file_cut_anywhere_is_said_to_be_cut_off) {
    host h;
    host_begin(&h);
    message file = model_of(varied_graph());
    for (size_t size = 0; size < file.size; size++) {
        assert_null(load_in_pieces(&h, (message){file.data, size}, (message){0}, file.size));
        assert_error(&h.error, DN_INVALID_MODEL, size ? "cut off" : "empty");
    }
    host_end(&h);
}

TEST(other_files_are_named) {
    const char *const files[][2] = {
        {"<!DOCTYPE html><title>404</title>", "HTML"},
        {"\xef\xbb\xbf\n  <html><body>Forbidden</body></html>", "HTML"},
        {"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\n", "Git LFS"},
        {"{\"error\": \"no such model\"}", "JSON"},
        {"Entry not found", "plain text"},
        {"\x1f\x8b\x08\x08", "gzip"},
        {"PK\x03\x04", "zip"},
        {"\x14\x01\x01\x01ORTM", ".ort"},
        {"\x89PNG\r\n\x1a\n\x07\x07\x07\x07", "not an ONNX model"}};
    for (int i = 0; i < DN_COUNT(files); i++)
        assert_refused((message){(uint8_t *)files[i][0], strlen(files[i][0])}, (message){0}, DN_INVALID_MODEL,
                       files[i][1]);
}

static void run_if_it_can(host *h, dn_model *model) {
    enum { MAX_PORTS = 8 };
    dn_tensor *inputs[MAX_PORTS] = {host_ramp(h, "2,2,4,4")}, *outputs[MAX_PORTS] = {0};
    dn_session *session;
    assert_true(dn_model_input_count(model) <= MAX_PORTS && dn_model_output_count(model) <= MAX_PORTS);
    if (dn_session_create(model, NULL, &session, &h->error) == DN_OK)
        dn_session_run(session, inputs, outputs, &h->error);
    for (int i = 0; i < MAX_PORTS; i++) dn_tensor_release(outputs[i]);
    dn_tensor_release(inputs[0]);
    dn_session_release(session);
}

TEST(damaged_files_run_or_are_refused) {
    host h;
    host_begin(&h);
    h.max_bytes = 1 << 23;
    message file = model_of(varied_graph()), damaged = {malloc(file.size), file.size};
    seed_range seeds = seeds_to_try(6000);
    int loaded = 0;
    for (int seed = seeds.first; seed < seeds.end; seed++) {
        uint64_t state = (uint64_t)seed << 32;
        memcpy(damaged.data, file.data, file.size);
        for (int count = RANDOM_OF(&state, 1, 1, 2, 3); count; count--) {
            uint8_t *byte = &damaged.data[random_below(&state, (uint32_t)file.size)];
            *byte =
                (uint8_t)RANDOM_OF(&state, 0, 0x7f, 0xff, *byte + 1, *byte - 1, *byte ^ 8, *byte ^ 2, seed);
        }
        dn_model *model = load_in_pieces(&h, damaged, (message){0}, 700);
        if (model) run_if_it_can(&h, model);
        assert_true(model || dn_failed(&h.error));
        assert_true(!dn_failed(&h.error) || strlen(h.error.message) > 10);
        loaded += model != NULL;
        dn_model_release(model);
    }
    assert_true(loaded >= (seeds.end - seeds.first) / 10);
    free(damaged.data);
    host_end(&h);
}

static message with_ends(message graph) {
    add_input(&graph, "x", DN_FLOAT32, "2");
    add_output(&graph, "y", DN_FLOAT32);
    return model_of(graph);
}

TEST(graphs_that_contradict_themselves_are_refused) {
    message none = {0}, undefined = {0}, twice = {0}, cycle = {0}, short_weight = {0}, unknown = {0};
    add_node(&undefined, "Add", "x,ghost", "y");
    assert_refused(with_ends(undefined), none, DN_INVALID_MODEL, "\"ghost\", which nothing defines");
    add_node(&twice, "Neg", "x", "y");
    add_node(&twice, "Abs", "x", "y");
    assert_refused(with_ends(twice), none, DN_INVALID_MODEL, "\"y\" is defined twice");
    add_node(&cycle, "Add", "x,z", "y");
    add_node(&cycle, "Neg", "y", "z");
    assert_refused(with_ends(cycle), none, DN_INVALID_MODEL, "");
    add_weight(&short_weight, "y", DN_FLOAT32, "3", "12345678", 8);
    assert_refused(with_ends(short_weight), none, DN_INVALID_MODEL, "takes 12 bytes, but the file has 8");
    add_node(&unknown, "Frobnicate", "x", "z");
    add_node(&unknown, "Twiddle", "z", "y");
    assert_refused(with_ends(unknown), none, DN_UNSUPPORTED, "Frobnicate");
    assert_refused(with_ends(unknown), none, DN_UNSUPPORTED, "Twiddle");
}

TEST(deep_nesting_is_refused) {
    message graph = {0};
    for (int depth = 0; depth < 300; depth++) {
        message outer = {0};
        add_node(&outer, "If", "x", "y", subgraph("then_branch", graph));
        graph = outer;
    }
    assert_refused(with_ends(graph), (message){0}, DN_UNSUPPORTED, "nest more than");
}

// y = x * a + b, where the two overlap in one file, or lie in two.
static message external_model(const char *first_file, const char *second_file, const char *offset) {
    message g = {0};
    add_external_weight(&g, "a", "2", first_file, offset, "8");
    add_external_weight(&g, "b", "2", second_file, "4", "8");
    add_node(&g, "Mul", "x,a", "product");
    add_node(&g, "Add", "product,b", "y");
    return with_ends(g);
}

static const float STORED[] = {1, 10, 100, 1000};
static const message DATA = {(uint8_t *)STORED, sizeof STORED};

TEST(external_data_arrives_in_any_pieces) {
    host h;
    host_begin(&h);
    for (size_t piece = 1; piece <= DATA.size; piece++) {
        message file = external_model("weights/a..bin", piece % 2 ? "weights/a..bin" : "./b", "8");
        dn_model *model = load_in_pieces(&h, file, DATA, piece);
        assert_no_error(&h.error);
        dn_tensor *y = run_once(&h, model, "2");
        assert_memory_equal(dn_tensor_data(y), ((float[]){-100 + 10, -750 + 100}), 2 * sizeof(float));
        dn_tensor_release(y);
    }
    host_end(&h);
}

TEST(external_data_that_is_short_is_refused) {
    for (size_t size = 0; size < DATA.size; size++)
        assert_refused(external_model("w", "w", "8"), (message){DATA.data, size}, DN_INVALID_MODEL,
                       "\"w\" is cut off");
    assert_refused(external_model("w", "w", "-8"), DATA, DN_INVALID_MODEL, "offset is not a number");
    assert_refused(external_model("w", "w", "99999999999999999999999"), DATA, DN_INVALID_MODEL,
                   "offset is not a number");
    message shorter = {0};
    add_external_weight(&shorter, "y", "3", "w", "0", "8");
    assert_refused(with_ends(shorter), DATA, DN_INVALID_MODEL, "takes 12 bytes, but the file has 8");
}

// The loader only names files, so nothing here is opened.
TEST(external_data_cannot_leave_the_folder) {
    const char *const names[] = {"",         "..",  "../w",    "a/../../w", "a\\..\\..\\w", "/w",   "\\w",
                                 "//host/w", "C:w", "data:,w", ".\t./w",    " ../w",        ".. /w"};
    for (int i = 0; i < DN_COUNT(names); i++)
        assert_refused(external_model(names[i], "w", "0"), DATA, DN_INVALID_MODEL,
                       "inside the model's folder");
}

TEST(bytes_alone_cannot_supply_external_data) {
    host h;
    host_begin(&h);
    message file = external_model("w.bin", "w.bin", "0");
    dn_model *model;
    dn_model_load(h.engine, file.data, file.size, &model, &h.error);
    assert_null(model);
    assert_error(&h.error, DN_INVALID_ARGUMENT, "\"w.bin\"");
    host_end(&h);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_size_of_the_pieces_does_not_matter),
        cmocka_unit_test(a_file_cut_anywhere_is_said_to_be_cut_off),
        cmocka_unit_test(other_files_are_named),
        cmocka_unit_test(damaged_files_run_or_are_refused),
        cmocka_unit_test(graphs_that_contradict_themselves_are_refused),
        cmocka_unit_test(deep_nesting_is_refused),
        cmocka_unit_test(external_data_arrives_in_any_pieces),
        cmocka_unit_test(external_data_that_is_short_is_refused),
        cmocka_unit_test(external_data_cannot_leave_the_folder),
        cmocka_unit_test(bytes_alone_cannot_supply_external_data),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
