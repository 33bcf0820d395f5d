#include "base/tensor.h"

#include <string.h>

dn_tensor *dn_tensor_new_shell(dn_heap *heap, dn_type type, int rank, const int64_t *dims, dn_error *error) {
    if (rank < 0 || rank > DN_MAX_RANK) {
        dn_fail(error, DN_UNSUPPORTED, "a tensor has rank %d, and the limit is %d", rank, DN_MAX_RANK);
        return NULL;
    }
    int64_t count = 1;
    for (int i = 0; i < rank; i++) {
        if (dims[i] < 0) {
            dn_fail(error, DN_INVALID_ARGUMENT, "shape %s has a negative size",
                    dn_dims_text(rank, dims).text);
            return NULL;
        }
        count = dn_size_product(count, dims[i]);
    }
    if (dn_size_product(count, (int64_t)dn_type_size(type)) > DN_MAX_BYTES) {
        dn_fail(error, DN_OUT_OF_MEMORY, "out of memory: a %s tensor of shape %s is too large",
                dn_type_name(type), dn_dims_text(rank, dims).text);
        return NULL;
    }
    dn_tensor *tensor = dn_alloc(heap, sizeof *tensor, error);
    if (!tensor) return NULL;
    *tensor = (dn_tensor){.heap = heap, .references = 1, .type = type, .rank = rank, .count = (size_t)count};
    for (int i = 0; i < rank; i++) tensor->dims[i] = dims[i];
    return tensor;
}

dn_tensor *dn_tensor_new(dn_heap *heap, dn_type type, int rank, const int64_t *dims, dn_error *error) {
    dn_tensor *tensor = dn_tensor_new_shell(heap, type, rank, dims, error);
    if (!tensor) return NULL;
    int64_t bytes = (int64_t)dn_tensor_bytes(tensor);
    tensor->data = type == DN_SEQUENCE ? dn_alloc_zeroed(heap, bytes, error) : dn_alloc(heap, bytes, error);
    if (tensor->data) return tensor;
    dn_free(tensor);
    return NULL;
}

dn_tensor *dn_new_single(dn_heap *heap, dn_type type, int rank, int64_t value, dn_error *error) {
    dn_tensor *tensor = dn_tensor_new(heap, type, rank, &(int64_t){1}, error);
    if (tensor) dn_write_element(type, tensor->data, 0, (dn_number){.integer = value});
    return tensor;
}

dn_tensor *dn_tensor_new_prefix(dn_tensor *store, int64_t rows, bool may_append, dn_error *error) {
    int64_t dims[DN_MAX_RANK];
    memcpy(dims, store->dims, sizeof dims);
    dims[store->rank - 2] = rows;
    dn_tensor *prefix = dn_tensor_new_shell(store->heap, store->type, store->rank, dims, error);
    if (!prefix) return NULL;
    prefix->store = dn_tensor_retain(store);
    prefix->may_append = may_append;
    return prefix;
}

void dn_tensor_release(dn_tensor *tensor) {
    if (!tensor || --tensor->references) return;
    dn_tensor_release(tensor->store);
    if (tensor->type == DN_SEQUENCE)
        for (size_t i = 0; i < tensor->count; i++) dn_tensor_release(dn_sequence_items(tensor)[i]);
    while (tensor->forms) {
        dn_form *form = tensor->forms;
        tensor->forms = form->next;
        if (form->kind->release) form->kind->release(form);
        dn_free(form);
    }
    dn_free(tensor->data);
    dn_free(tensor->ticket);
    dn_free(tensor);
}

bool dn_tensor_hold_data(dn_tensor *tensor, dn_error *error) {
    if (!tensor->stand_in && !dn_tensor_at_hand(tensor, error)) return false;
    if (!tensor->data) {
        tensor->data = dn_alloc(tensor->heap, (int64_t)dn_tensor_bytes(tensor), error);
        if (!tensor->data) return false;
        tensor->stand_in->kind->restore(tensor->stand_in, tensor->data);
    }
    tensor->readers++;
    return true;
}

bool dn_tensor_at_hand(dn_tensor *tensor, dn_error *error) {
    if (tensor->data) return true;
    tensor->wanted = true;
    return dn_fail(error, DN_PENDING, "a tensor is on the GPU");
}

static void drop_spare_data(dn_tensor *tensor) {
    if (tensor->readers || !tensor->stand_in) return;
    dn_free(tensor->data);
    tensor->data = NULL;
}

void dn_tensor_let_go_data(dn_tensor *tensor) {
    tensor->readers--;
    drop_spare_data(tensor);
}

void dn_tensor_add_form(dn_tensor *tensor, dn_form *form, bool holds_everything) {
    form->next = tensor->forms;
    tensor->forms = form;
    if (holds_everything) tensor->stand_in = form;
    drop_spare_data(tensor);
}

dn_type dn_tensor_type(const dn_tensor *tensor) {
    return tensor->type;
}
int dn_tensor_rank(const dn_tensor *tensor) {
    return tensor->rank;
}
const int64_t *dn_tensor_dims(const dn_tensor *tensor) {
    return tensor->dims;
}
size_t dn_tensor_bytes(const dn_tensor *tensor) {
    return tensor->count * dn_type_size(tensor->type);
}
void *dn_tensor_data(const dn_tensor *tensor) {
    return tensor->data;
}
