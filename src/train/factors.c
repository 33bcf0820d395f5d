// The parts of a fused layer have factors of their own. Stacking their As, and putting their Bs along a
// diagonal, gives the same sum in two products.
#include <string.h>

#include "train/lora.h"

static const dn_layer *layer_of(const dn_factors *f) {
    return &f->module->layer;
}

// Its elements may not be aligned.
static double element_of(const dn_stored_tensor *tensor, size_t index) {
    size_t size = dn_type_size(tensor->type);
    double element;
    memcpy(&element, (const char *)tensor->data + index * size, size);
    return dn_read_element(tensor->type, &element, 0).real;
}

static void copy_part(const dn_factors *part, size_t first_rank, const dn_joined_factors *joined) {
    size_t rank = (size_t)part->a.dims[0], inputs = (size_t)dn_fan_in(joined->layer);
    size_t joint_rank = (size_t)joined->a->dims[0];
    float *a = (float *)joined->a->data + first_rank * inputs;
    float *b = (float *)joined->b->data + (size_t)part->module->first_output * joint_rank + first_rank;
    for (size_t i = 0; i < rank * inputs; i++) a[i] = (float)element_of(&part->a, i);
    for (size_t i = 0; i < rank * (size_t)part->module->outputs; i++)
        b[i / rank * joint_rank + i % rank] = (float)(element_of(&part->b, i) * part->scale);
}

static void join(dn_arena *arena, const dn_factor_list *factors, dn_joined_factors *joined) {
    const dn_layer *layer = joined->layer;
    const dn_factors *end = dn_list_end(factors);
    int64_t dims[DN_MAX_RANK];
    memcpy(dims, layer->dims, sizeof dims);
    dims[0] = 0;
    for (const dn_factors *f = factors->items; f < end; f++)
        if (layer_of(f)->end == layer->end) dims[0] += f->a.dims[0];
    joined->a = dn_tensor_new(arena->heap, DN_FLOAT32, layer->rank, dims, arena->error);
    joined->b = dn_tensor_new(arena->heap, DN_FLOAT32, 2, (int64_t[]){layer->dims[0], dims[0]}, arena->error);
    if (dn_failed(arena->error)) return;
    memset(joined->b->data, 0, dn_tensor_bytes(joined->b));
    size_t rank = 0;
    for (const dn_factors *f = factors->items; f < end; f++) {
        if (layer_of(f)->end != layer->end) continue;
        copy_part(f, rank, joined);
        rank += (size_t)f->a.dims[0];
    }
}

static bool has_layer(const dn_joined_list *joined, const dn_layer *layer) {
    for (int i = 0; i < joined->count; i++)
        if (joined->items[i].layer->end == layer->end) return true;
    return false;
}

dn_joined_list dn_join_factors(dn_arena *arena, const dn_factor_list *factors) {
    dn_joined_list joined = {0};
    for (int i = 0; i < factors->count && !dn_failed(arena->error); i++) {
        const dn_layer *layer = layer_of(&factors->items[i]);
        if (!has_layer(&joined, layer) && dn_push(arena, &joined, (dn_joined_factors){layer}))
            join(arena, factors, &joined.items[joined.count - 1]);
    }
    return joined;
}

void dn_release_factors(const dn_joined_list *joined) {
    for (int i = 0; i < joined->count; i++) {
        dn_tensor_release(joined->items[i].a);
        dn_tensor_release(joined->items[i].b);
    }
}

static dn_tensor *merge(dn_tensor *w, const dn_joined_factors *joined, dn_error *error) {
    if (!dn_tensor_pin(w, error)) return NULL;
    dn_tensor *merged = dn_tensor_new(w->heap, w->type, w->rank, w->dims, error);
    const float *a = joined->a->data, *b = joined->b->data;
    size_t rank = (size_t)joined->a->dims[0], outputs = (size_t)joined->b->dims[0],
           inputs = w->count / outputs;
    for (size_t i = 0; merged && i < w->count; i++) {
        size_t output = joined->layer->transposed ? i % outputs : i / inputs;
        size_t input = joined->layer->transposed ? i / outputs : i % inputs;
        double sum = dn_read_element(w->type, w->data, i).real;
        for (size_t r = 0; r < rank; r++) sum += (double)b[output * rank + r] * a[r * inputs + input];
        dn_write_element(w->type, merged->data, i, (dn_number){.real = sum});
    }
    dn_tensor_unpin(w);
    return merged;
}

dn_tensor *dn_merged_weights(const dn_onnx_model *model, const dn_joined_list *joined, dn_tensor *original,
                             dn_error *error) {
    for (const dn_joined_factors *f = joined->items; f < dn_list_end(joined); f++)
        if (f->layer->is_plain && model->slots.items[f->layer->weights].initializer == original)
            return merge(original, f, error);
    return dn_tensor_retain(original);
}
