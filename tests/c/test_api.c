// The promises of dunlin.h about errors and ownership.
#include "support/check.h"
#include "support/host.h"

static message sum_graph(void) {
    message g = {0};
    add_input(&g, "x", DN_FLOAT32, "rows,3");
    add_input(&g, "addend", DN_FLOAT32, "3");
    add_weight(&g, "addend", DN_FLOAT32, "3", (float[]){10, 20, 30}, 3 * sizeof(float));
    add_node(&g, "Add", "x,addend", "y");
    add_output(&g, "y", DN_FLOAT32);
    return g;
}

// Takes over the tensor.
static void assert_elements(dn_tensor *tensor, float first, float second, float third) {
    assert_int_equal(dn_tensor_bytes(tensor), 3 * sizeof(float));
    assert_memory_equal(dn_tensor_data(tensor), ((float[]){first, second, third}), 3 * sizeof(float));
    dn_tensor_release(tensor);
}

// Takes over the inputs. NULL on failure.
static dn_tensor *try_run(host *h, dn_session *session, dn_tensor *first, dn_tensor *second) {
    dn_tensor *output = (dn_tensor *)h;
    dn_status status = dn_session_run(session, (dn_tensor *[]){first, second}, &output, &h->error);
    assert_int_equal(status, h->error.status);
    assert_int_equal(status == DN_OK, output != NULL);
    dn_tensor_release(first);
    dn_tensor_release(second);
    return output;
}

TEST(bad_options_are_refused) {
    dn_error error;
    dn_engine *engine = (dn_engine *)&error;
    dn_engine_create(&(dn_engine_options){.threads = 65}, &engine, &error);
    assert_error(&error, DN_INVALID_ARGUMENT, "threads is 65");
    assert_null(engine);
    dn_engine_options half = counted_options(NULL);
    half.allocator.release = NULL;
    assert_int_equal(dn_engine_create(&half, &engine, NULL), DN_INVALID_ARGUMENT);
    assert_int_equal(dn_engine_create(NULL, &engine, &error), DN_OK);
    assert_string_equal(error.message, "");
    dn_engine_release(engine);
}

TEST(structs_keep_their_sizes_and_their_reserved_room) {
    const size_t sizes[] = {sizeof(dn_error),           sizeof(dn_engine_options), sizeof(dn_session_options),
                            sizeof(dn_trainer_options), sizeof(dn_batch),          sizeof(dn_step_report)};
    const size_t released[] = {2048, 96, 72, 256, 56, 64};
    for (int i = 0; i < DN_COUNT(sizes) && sizeof(void *) == 8; i++) assert_int_equal(sizes[i], released[i]);

    host h;
    host_begin(&h);
    dn_model *model = host_load(&h, sum_graph());
    dn_engine *engine;
    dn_session *session;
    dn_trainer *trainer;
    dn_engine_create(&(dn_engine_options){.reserved[7] = 1}, &engine, &h.error);
    assert_error(&h.error, DN_INVALID_ARGUMENT, "reserved");
    dn_session_create(model, &(dn_session_options){.reserved[0] = 1}, &session, &h.error);
    assert_error(&h.error, DN_INVALID_ARGUMENT, "reserved");
    dn_session_create(model, &(dn_session_options){.precision = DN_PRECISION_EXACT + 1}, &session, &h.error);
    assert_error(&h.error, DN_INVALID_ARGUMENT, "precision");
    dn_trainer_create(model, &(dn_trainer_options){DN_LOSS_OUTPUT, .reserved[10] = 1}, &trainer, &h.error);
    assert_error(&h.error, DN_INVALID_ARGUMENT, "reserved");
    assert_true(!engine && !session && !trainer);

    assert_int_equal(dn_trainer_create(model, &(dn_trainer_options){DN_LOSS_OUTPUT}, &trainer, NULL), DN_OK);
    dn_trainer_step(trainer, &(dn_batch){(dn_tensor *[2]){0}, .reserved[1] = 1}, &(dn_step_report){0},
                    &h.error);
    assert_error(&h.error, DN_INVALID_ARGUMENT, "reserved");
    dn_trainer_release(trainer);
    dn_model_release(model);
    host_end(&h);
}

TEST(bad_tensors_are_refused) {
    const struct {
        dn_type type;
        const char *sizes;
        dn_status status;
        const char *words;
    } cases[] = {{14, "1", DN_INVALID_ARGUMENT, "14 is not a supported"},
                 {30, "1", DN_INVALID_ARGUMENT, "30 is not a supported"},
                 {DN_FLOAT32, "2,-1", DN_INVALID_ARGUMENT, "[2,-1] has a negative size"},
                 {DN_FLOAT32, "1,1,1,1,1,1,1,1,1,1,1", DN_UNSUPPORTED, "rank 11"},
                 {DN_FLOAT32, "4294967296,4294967296", DN_OUT_OF_MEMORY, "too large"}};
    host h;
    host_begin(&h);
    for (int i = 0; i < DN_COUNT(cases); i++) {
        int64_t sizes[16];
        dn_tensor *tensor = (dn_tensor *)&h;
        dn_tensor_create(h.engine, cases[i].type, parse_integers(cases[i].sizes, sizes), sizes, NULL, &tensor,
                         &h.error);
        assert_error(&h.error, cases[i].status, cases[i].words);
        assert_null(tensor);
    }
    host_end(&h);
}

TEST(ports_are_as_declared) {
    host h;
    host_begin(&h);
    dn_model *model = host_load(&h, sum_graph());
    const dn_port *x = dn_model_input(model, 0);
    assert_int_equal(dn_model_input_count(model), 2);
    assert_string_equal(x->name, "x");
    assert_true(x->type == DN_FLOAT32 && x->rank == 2 && x->dims[0] == -1 && x->dims[1] == 3 &&
                !x->has_default);
    assert_string_equal(x->dim_names[0], "rows");
    assert_string_equal(x->dim_names[1], "");
    assert_true(dn_model_input(model, 1)->has_default);
    assert_int_equal(dn_model_output(model, 0)->rank, -1);
    assert_null(dn_model_input(model, 2));
    assert_null(dn_model_output(model, -1));
    dn_model_release(model);
    host_end(&h);
}

TEST(a_model_describes_itself) {
    message graph = sum_graph(), entry = {0}, keyless = {0};
    put_text(&graph, 2, "sum");
    message file = model_of(graph);
    put_text(&file, 2, "pytorch");
    put_number(&file, 5, 12);
    put_text(&entry, 1, "labels");
    put_text(&entry, 2, "cat,dog");
    put_message(&file, 14, entry);
    put_message(&file, 14, keyless);

    host h;
    host_begin(&h);
    dn_model *model;
    const dn_model_info *info, *again;
    assert_int_equal(dn_model_load(h.engine, file.data, file.size, &model, NULL), DN_OK);
    assert_int_equal(dn_model_describe(model, &info, NULL), DN_OK);
    assert_string_equal(info->producer_name, "pytorch");
    assert_string_equal(info->graph_name, "sum");
    assert_string_equal(info->description, "");
    assert_int_equal(info->version, 12);
    assert_int_equal(info->property_count, 2);
    assert_string_equal(info->properties[0].key, "labels");
    assert_string_equal(info->properties[0].value, "cat,dog");
    assert_string_equal(info->properties[1].key, "");
    assert_int_equal(dn_model_describe(model, &again, NULL), DN_OK);
    assert_ptr_equal(again, info);
    dn_model_release(model);
    host_end(&h);
}

TEST(bad_inputs_are_named_and_the_session_works_afterwards) {
    host h, other;
    host_begin(&h);
    host_begin(&other);
    dn_session *session = host_session(&h, sum_graph());
    try_run(&h, session, NULL, NULL);
    assert_error(&h.error, DN_INVALID_ARGUMENT, "input \"x\" is missing");
    try_run(&h, session, host_ramp(&h, "1,4"), NULL);
    assert_error(&h.error, DN_INVALID_ARGUMENT, "input \"x\" has shape [1,4], but the model takes [rows,3]");
    try_run(&h, session, host_ramp(&other, "1,3"), NULL);
    assert_error(&h.error, DN_INVALID_ARGUMENT, "another engine");
    dn_tensor *whole_numbers;
    dn_tensor_create(h.engine, DN_INT32, 1, (int64_t[]){3}, (int32_t[]){1, 2, 3}, &whole_numbers, NULL);
    try_run(&h, session, host_ramp(&h, "1,3"), whole_numbers);
    assert_error(&h.error, DN_INVALID_ARGUMENT, "input \"addend\" is int32, but the model takes float32");
    assert_elements(try_run(&h, session, host_ramp(&h, "1,3"), NULL), 9, 19.25F, 29.5F);
    dn_session_release(session);
    host_end(&other);
    host_end(&h);
}

TEST(a_default_may_be_replaced_and_comes_back) {
    host h;
    host_begin(&h);
    dn_session *session = host_session(&h, sum_graph());
    for (int turn = 0; turn < 2; turn++) {
        assert_elements(try_run(&h, session, host_ramp(&h, "1,3"), NULL), 9, 19.25F, 29.5F);
        assert_elements(try_run(&h, session, host_ramp(&h, "1,3"), host_ramp(&h, "3")), -2, -1.5F, -1);
    }
    dn_session_release(session);
    host_end(&h);
}

TEST(failures_in_a_run_name_the_node) {
    message g = {0};
    add_input(&g, "x", DN_FLOAT32, NULL);
    add_input(&g, "index", DN_INT64, "");
    add_weight(&g, "w", DN_FLOAT32, "1,3", (float[]){1, 2, 4}, 3 * sizeof(float));
    add_node(&g, "MatMul", "x,w", "product");
    add_node(&g, "Gather", "product,index", "y");
    add_output(&g, "y", DN_FLOAT32);
    host h;
    host_begin(&h);
    dn_session *session = host_session(&h, g);
    dn_tensor *indices[3];
    for (int i = 0; i < 3; i++)
        dn_tensor_create(h.engine, DN_INT64, 0, NULL, &(int64_t[]){0, 2, -1}[i], &indices[i], NULL);
    try_run(&h, session, host_ramp(&h, "2,5"), indices[0]);
    assert_error(&h.error, DN_INVALID_MODEL, "node \"product\" (MatMul): cannot multiply [2,5] by [1,3]");
    assert_null(try_run(&h, session, host_ramp(&h, "2,1"), indices[1]));
    assert_non_null(strstr(h.error.message, "node \"y\" (Gather): index 2 is out of range"));
    assert_elements(try_run(&h, session, host_ramp(&h, "2,1"), indices[2]), -0.75F, -1.5F, -3);
    dn_session_release(session);
    host_end(&h);
}

TEST(each_output_is_a_tensor_of_its_own) {
    message g = {0};
    add_input(&g, "x", DN_FLOAT32, "3");
    add_weight(&g, "w", DN_FLOAT32, "3", (float[]){1, 2, 3}, 3 * sizeof(float));
    const char *const names[] = {"x", "x", "w", "w"};
    for (int i = 0; i < 4; i++) add_output(&g, names[i], DN_FLOAT32);
    host h;
    host_begin(&h);
    dn_session *session = host_session(&h, g);
    dn_tensor *x = host_ramp(&h, "3"), *outputs[4];
    for (int turn = 0; turn < 2; turn++) {
        assert_int_equal(dn_session_run(session, &x, outputs, NULL), DN_OK);
        for (int i = 0; i < 4; i++) {
            float *elements = dn_tensor_data(outputs[i]);
            assert_true(elements[0] == (i < 2 ? -1 : 1));
            elements[0] = 99;
        }
        for (int i = 0; i < 4; i++) dn_tensor_release(outputs[i]);
    }
    assert_elements(x, -1, -0.75F, -0.5F);
    dn_session_release(session);
    host_end(&h);
}

TEST(objects_may_be_released_in_any_order) {
    enum { ENGINE, MODEL, SESSION, INPUT, LOADER, COUNT };
    message graph = sum_graph();
    for (int order = 0; order < 120; order++) {
        host h;
        host_begin(&h);
        dn_model *model = host_load(&h, graph);
        dn_session *session;
        dn_loader *loader;
        dn_session_create(model, NULL, &session, NULL);
        dn_loader_create(h.engine, &loader, NULL);
        dn_tensor *inputs[2] = {host_ramp(&h, "1,3")}, *output = NULL;
        int left[COUNT] = {ENGINE, MODEL, SESSION, INPUT, LOADER};
        for (int count = COUNT, rest = order; count; rest /= count--) {
            if (session && inputs[0]) {
                dn_tensor_release(output);
                assert_int_equal(dn_session_run(session, inputs, &output, NULL), DN_OK);
            }
            switch (left[rest % count]) {
            case ENGINE: dn_engine_release(h.engine); break;
            case MODEL: dn_model_release(model); break;
            case SESSION: dn_session_release(session), session = NULL; break;
            case INPUT: dn_tensor_release(inputs[0]), inputs[0] = NULL; break;
            default: dn_loader_release(loader);
            }
            left[rest % count] = left[count - 1];
        }
        assert_elements(output, 9, 19.25F, 29.5F);
        assert_int_equal(h.live_blocks, 0);
    }
}

TEST(a_finished_loader_and_a_missing_file_are_errors) {
    host h;
    host_begin(&h);
    message file = model_of(sum_graph());
    dn_loader *loader;
    dn_model *model;
    const char *next_file;
    dn_loader_create(h.engine, &loader, NULL);
    dn_loader_write(loader, file.data, file.size, NULL);
    assert_int_equal(dn_loader_end_file(loader, &next_file, &model, NULL), DN_OK);
    dn_model_release(model);
    assert_int_equal(dn_loader_write(loader, file.data, 1, NULL), DN_INVALID_ARGUMENT);
    assert_int_equal(dn_loader_end_file(loader, &next_file, &model, NULL), DN_INVALID_ARGUMENT);
    assert_null(model);
    dn_loader_release(loader);

    dn_model_load_file(h.engine, "tests/c/absent.onnx", &model, &h.error);
    assert_error(&h.error, DN_IO_ERROR, "tests/c/absent.onnx");
    assert_int_equal(dn_model_load_file(h.engine, "tests/c", &model, NULL), DN_IO_ERROR);
    host_end(&h);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(bad_options_are_refused),
        cmocka_unit_test(structs_keep_their_sizes_and_their_reserved_room),
        cmocka_unit_test(bad_tensors_are_refused),
        cmocka_unit_test(ports_are_as_declared),
        cmocka_unit_test(a_model_describes_itself),
        cmocka_unit_test(bad_inputs_are_named_and_the_session_works_afterwards),
        cmocka_unit_test(a_default_may_be_replaced_and_comes_back),
        cmocka_unit_test(failures_in_a_run_name_the_node),
        cmocka_unit_test(each_output_is_a_tensor_of_its_own),
        cmocka_unit_test(objects_may_be_released_in_any_order),
        cmocka_unit_test(a_finished_loader_and_a_missing_file_are_errors),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
