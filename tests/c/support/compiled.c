#include "compiled.h"

#include <stdlib.h>

// Small, so that test models have several.
enum { SHARD_BYTES = 4096 };
// Gives all names as many digits, so that they sort.
enum { FIRST_NAME = 1000000 };

// A shard's name is its number, counted from FIRST_NAME.
static dn_tensor *graph_file(dn_compiler *c, int shard_count) {
    const char **names = dn_new(&c->arena, const char *, shard_count);
    for (int i = 0; names && i < shard_count; i++) {
        dn_text name = {&c->arena};
        dn_print(&name, "%d", FIRST_NAME + i);
        names[i] = dn_string(&name);
    }
    return dn_failed(c->arena.error) ? NULL : dn_write_graph(c, names);
}

static dn_model *load(dn_compiler *c, int shard_count, dn_error *error) {
    dn_loader *loader = NULL;
    dn_model *model = NULL;
    dn_tensor *file = graph_file(c, shard_count);
    if (file) dn_loader_create(c->model->engine, &loader, error);
    while (file) {
        const char *next = NULL;
        if (loader && !dn_loader_write(loader, file->data, file->count, error))
            dn_loader_end_file(loader, &next, &model, error);
        dn_tensor_release(file);
        file = next ? dn_write_shard(c, (int)strtol(next, NULL, 10) - FIRST_NAME) : NULL;
    }
    dn_loader_release(loader);
    return model;
}

dn_model *compiled(dn_model *original, dn_tensor *const *inputs, bool fixes, dn_weight_format format,
                   dn_error *error) {
    dn_compiler *c = dn_compiler_create(original, dn_error_begin(error, NULL));
    for (int i = 0; c && fixes && i < dn_model_input_count(original); i++)
        if (inputs[i] && dn_model_input(original, i)->rank != 0)
            dn_fix_shape(c, i, inputs[i]->rank, inputs[i]->dims);
    if (!dn_failed(error)) dn_trace(c, inputs);
    int shard_count = dn_failed(error) ? 0 : dn_arrange(c, format, SHARD_BYTES);
    dn_model *model = dn_failed(error) ? NULL : load(c, shard_count, error);
    dn_compiler_release(c);
    return model;
}
