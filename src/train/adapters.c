// The adapters that a trainer trains.
#include <math.h>
#include <string.h>

#include "base/random.h"
#include "base/text.h"
#include "onnx/paths.h"
#include "train/trainer.h"

// ---- Choosing

static void add_factor(dn_trainer *t, const dn_module *module, const char *letter, int rank,
                       const int64_t *dims) {
    bool is_whole_weight = module->layer.is_plain && !dn_is_part(module);
    dn_text name = {&t->arena};
    dn_print(&name, "%s.lora_%s",
             is_whole_weight ? t->model->onnx.slots.items[module->layer.weights].name : module->path, letter);
    dn_add_weight(t, dn_string(&name), rank, dn_arena_copy(&t->arena, dims, rank, sizeof *dims), DN_NO_SLOT);
}

static void add_adapter(dn_trainer *t, const dn_module *module) {
    for (int i = 0; i < t->adapters.count; i++)
        if (t->adapters.items[i].module == module) return;
    (void)dn_push(&t->arena, &t->adapters, (dn_adapter){module, t->weights.count});
    int64_t dims[DN_MAX_RANK];
    memcpy(dims, module->layer.dims, sizeof dims);
    dims[0] = t->options.lora_rank;
    add_factor(t, module, "A", module->layer.rank, dims);
    add_factor(t, module, "B", 2, (int64_t[]){module->outputs, dims[0]});
    t->has_gradient[module->layer.end->outputs.items[0]] = true;
}

// By its module path, or by the file's name for its weights.
static bool is_named(dn_trainer *t, const dn_module *module, const char *pattern) {
    return dn_path_matches(pattern, dn_join_path(&t->arena, module->path, "weight"), true) ||
           dn_pattern_matches(pattern, t->model->onnx.slots.items[module->layer.weights].name);
}

// PyTorch has the parts of most fused layers as modules, so a layer is adapted whole only on request.
bool dn_adapt_if_named(dn_trainer *t, const dn_module *module, const char *pattern) {
    bool wants_fused = strstr(pattern, "qkv");
    if (wants_fused ? dn_is_part(module) : module->part_count > 0) return false;
    if (!is_named(t, module, pattern)) return false;
    if (!t->has_gradient[module->layer.weights]) add_adapter(t, module); // weights that train need none
    return true;
}

// ---- Training

static dn_tensor *factor_of(const dn_trainer *t, const dn_adapter *adapter, int which) {
    return t->state[dn_state_index(t, adapter->first_weight + which, 0)];
}

static double scale_of(const dn_trainer *t) {
    return t->options.lora_alpha / t->options.lora_rank;
}

// A is uniform within 1 / sqrt(inputs). B stays zero, so that the model starts as it was.
void dn_start_adapter(dn_trainer *t, const dn_adapter *adapter) {
    dn_tensor *a = factor_of(t, adapter, 0);
    double bound = sqrt((double)a->dims[0] / (double)a->count);
    for (size_t i = 0; i < a->count; i++)
        ((float *)a->data)[i] = (float)((double)dn_next_random(&t->session->random_state) * 0x1p-63 * bound);
}

static void let_gradients_through_quantizers(const dn_trainer *t, dn_catalog *catalog) {
    for (int i = 0; i < t->model->onnx.nodes.count; i++) {
        const dn_onnx_node *node = t->model->onnx.nodes.items[i];
        bool quantizes =
            dn_is_among(node, "DynamicQuantizeLinear DynamicQuantizeMatMul") && node->inputs.count;
        if (quantizes && node->inputs.items[0] != DN_NO_SLOT && t->has_gradient[node->inputs.items[0]])
            catalog->nodes[i].is_straight_through = true;
    }
}

void dn_add_side_paths(dn_trainer *t, dn_catalog *catalog, const int *state_slots) {
    let_gradients_through_quantizers(t, catalog);
    for (dn_adapter *adapter = t->adapters.items; adapter < dn_list_end(&t->adapters); adapter++) {
        const dn_layer *layer = &adapter->module->layer;
        dn_catalog_entry *entry = &catalog->nodes[layer->end->index];
        adapter->path = (dn_side_path){entry->side_paths,
                                       layer->product,
                                       layer->input,
                                       {.slot = state_slots[dn_state_index(t, adapter->first_weight, 0)]},
                                       {.slot = state_slots[dn_state_index(t, adapter->first_weight + 1, 0)]},
                                       adapter->module->first_output,
                                       scale_of(t)};
        entry->side_paths = &adapter->path;
    }
}

// ---- Saving and exporting

static dn_factor_list present_factors(const dn_trainer *t, dn_arena *arena) {
    dn_factor_list factors = {0};
    for (const dn_adapter *adapter = t->adapters.items; adapter < dn_list_end(&t->adapters); adapter++)
        (void)dn_push(arena, &factors,
                      (dn_factors){adapter->module, dn_stored_as("", factor_of(t, adapter, 0)),
                                   dn_stored_as("", factor_of(t, adapter, 1)), scale_of(t)});
    return factors;
}

dn_status dn_trainer_save_adapter(dn_trainer *t, dn_tensor **file, dn_error *error) {
    dn_error spare;
    error = dn_error_begin(error, &spare);
    if (!t->adapters.count)
        dn_fail(error, DN_INVALID_ARGUMENT, "the trainer has no adapter, since it does not use LoRA");
    if (t->weights.count > 2 * t->adapters.count)
        dn_fail(error, DN_UNSUPPORTED,
                "an adapter would leave out the other weights that train; export the model");
    dn_arena arena = {t->arena.heap, error};
    dn_factor_list factors = dn_failed(error) ? (dn_factor_list){0} : present_factors(t, &arena);
    *file = dn_write_peft(&arena, &factors, t->options.lora_alpha);
    dn_arena_free(&arena);
    return error->status;
}

dn_joined_list dn_join_adapters(const dn_trainer *t, dn_arena *arena) {
    dn_factor_list factors = present_factors(t, arena);
    dn_joined_list joined = dn_join_factors(arena, &factors);
    dn_check_side_nodes(&t->model->onnx, &joined, arena->error);
    return joined;
}
