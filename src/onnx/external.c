#include "onnx/external.h"

#include <stdlib.h>
#include <string.h>

#include "onnx/parse.h"

// Browsers and Windows read a backslash as a slash, and URLs have schemes and ignored white space.
static bool stays_in_folder(const char *name) {
    if (!*name || *name == '/' || *name == '\\' || *name == ' ') return false;
    for (const char *at = name, *part = name;; at++) {
        if (*at == ':' || (*at && (uint8_t)*at < ' ')) return false;
        if (*at && *at != '/' && *at != '\\') continue;
        if (at - part >= 2 && part[0] == '.' && part[1] == '.' && (at - part == 2 || part[2] == ' '))
            return false;
        if (!*at) return true;
        part = at + 1;
    }
}

static int by_place(const void *a, const void *b) {
    const dn_external *x = a, *y = b;
    int order = strcmp(x->file, y->file);
    return order ? order : (x->offset > y->offset) - (x->offset < y->offset);
}

bool dn_external_begin(dn_external_reader *reader, dn_onnx_model *model, dn_error *error) {
    *reader = (dn_external_reader){.model = model, .store = reader->store};
    for (int i = 0; i < model->externals.count; i++) {
        const dn_external *e = &model->externals.items[i];
        if (!stays_in_folder(e->file))
            return dn_fail(
                error, DN_INVALID_MODEL,
                "tensor \"%s\": external data must lie inside the model's folder, and \"%s\" does not",
                e->name, e->file);
        if (e->offset < 0)
            return dn_fail(error, DN_INVALID_MODEL, "tensor \"%s\": its offset is not a number", e->name);
    }
    if (model->externals.count)
        qsort(model->externals.items, (size_t)model->externals.count, sizeof(dn_external), by_place);
    return true;
}

const char *dn_external_next_file(dn_external_reader *reader) {
    const dn_external *all = reader->model->externals.items;
    int count = reader->model->externals.count;
    reader->position = 0;
    reader->next = reader->end;
    while (reader->end < count && !strcmp(all[reader->end].file, all[reader->next].file)) reader->end++;
    return reader->next < count ? all[reader->next].file : NULL;
}

static int64_t end_of(const dn_external *e) {
    return e->offset + (int64_t)e->part.bytes;
}

static bool find_room(const dn_weight_store *store, dn_tensor *tensor, dn_error *error) {
    size_t bytes = dn_tensor_bytes(tensor);
    if (tensor->data || dn_tensor_handle(tensor)) return true;
    bool goes_to_device = tensor->is_weight && dn_weight_store_takes(store, tensor->type, bytes);
    void *block = dn_alloc(tensor->heap, (int64_t)(goes_to_device ? sizeof(dn_replica) : bytes), error);
    if (block && goes_to_device)
        dn_tensor_set_handle(tensor, block);
    else
        tensor->data = block;
    return !dn_failed(error);
}

bool dn_external_write(dn_external_reader *reader, const uint8_t *bytes, size_t size, dn_error *error) {
    const dn_external *all = reader->model->externals.items;
    int64_t start = reader->position, end = start + (int64_t)size;
    for (const dn_external *e = all + reader->next; e < all + reader->end && e->offset <= end; e++) {
        dn_tensor *tensor = e->part.tensor;
        if (!find_room(&reader->store, tensor, error)) return false;
        int64_t from = DN_MAX(start, e->offset), to = DN_MIN(end, end_of(e));
        if (from >= to) continue;
        if (dn_tensor_handle(tensor)) {
            reader->store.append(reader->store.id, dn_tensor_handle(tensor), dn_tensor_bytes(tensor),
                                 bytes + (from - start), (size_t)(to - from));
            continue;
        }
        memcpy((uint8_t *)tensor->data + e->part.start + (from - e->offset), bytes + (from - start),
               (size_t)(to - from));
        bool is_last_part = e->part.start + e->part.bytes == dn_packed_bytes(tensor);
        if (to == end_of(e) && is_last_part) dn_unpack_elements(tensor);
    }
    while (reader->next < reader->end && end_of(&all[reader->next]) <= end) reader->next++;
    reader->position = end;
    return true;
}

bool dn_external_end_file(dn_external_reader *reader, dn_error *error) {
    if (!dn_external_write(reader, NULL, 0, error)) return false;
    if (reader->next == reader->end) return true;
    const dn_external *e = &reader->model->externals.items[reader->next];
    return dn_fail(error, DN_INVALID_MODEL,
                   "external data \"%s\" is cut off: it ends after %lld bytes, and tensor \"%s\" needs %lld",
                   e->file, (long long)reader->position, e->name, (long long)end_of(e));
}
