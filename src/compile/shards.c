// Shares the new file's initializers out among its shards.
#include <string.h>

#include "compile/compiler.h"
#include "onnx/parse.h"

// Smaller tensors stay in the .onnx file, where tools that infer shapes look for them.
enum { MIN_EXTERNAL_BYTES = 1024, SHARD_ALIGNMENT = 16 };

// A tensor of up to this many shards' size has one file of its own, since other runtimes pay for a split.
enum { MAX_SHARDS_UNSPLIT = 3 };

bool dn_is_split(const dn_compiler *c, const dn_tensor *tensor) {
    return dn_packed_bytes(tensor) > MAX_SHARDS_UNSPLIT * c->shard_bytes;
}

static void store_part(dn_compiler *c, dn_stored stored) {
    if (!dn_push(&c->arena, &c->stored, stored)) dn_tensor_release(stored.part.tensor);
}

void dn_store(dn_compiler *c, const char *name, dn_tensor *tensor) {
    if (tensor) store_part(c, (dn_stored){name, dn_all_of(tensor)});
}

static const char *new_name(dn_compiler *c, const char *role) {
    dn_text name = {&c->arena};
    dn_print(&name, "%s%s%d", c->prefix, role, c->stored.count);
    return dn_string(&name);
}

// Stores the parts and then the shape, as onnx/join.c expects them.
static void split(dn_compiler *c, const char *name, dn_tensor *whole) {
    dn_split_tensor nodes = {.output = name, .flat = new_name(c, "flat"), .first_part = c->stored.count};
    for (size_t start = 0, total = dn_packed_bytes(whole); start < total; start += c->shard_bytes) {
        dn_tensor_part part = {dn_tensor_retain(whole), start, DN_MIN(c->shard_bytes, total - start)};
        store_part(c, (dn_stored){new_name(c, "part"), part, .is_split = true});
    }
    nodes.part_count = c->stored.count - nodes.first_part;
    dn_tensor *shape = dn_tensor_new(c->arena.heap, DN_INT64, 1, &(int64_t){whole->rank}, c->arena.error);
    if (shape) memcpy(shape->data, whole->dims, dn_tensor_bytes(shape));
    dn_store(c, new_name(c, "sizes"), shape);
    (void)dn_push(&c->arena, &c->joins, nodes);
}

static void split_large_tensors(dn_compiler *c) {
    const dn_stored *before = c->stored.items;
    int count = c->stored.count;
    memset(&c->stored, 0, sizeof c->stored);
    for (int i = 0; i < count; i++) {
        dn_tensor *tensor = before[i].part.tensor;
        if (dn_is_split(c, tensor))
            split(c, before[i].name, tensor);
        else
            dn_store(c, before[i].name, dn_tensor_retain(tensor));
        dn_tensor_release(tensor);
    }
}

int dn_choose_shards(dn_compiler *c) {
    split_large_tensors(c);
    int count = 0;
    size_t filled = 0;
    for (int i = 0; i < c->stored.count; i++) {
        dn_stored *stored = &c->stored.items[i];
        size_t bytes = dn_round_up(stored->part.bytes, SHARD_ALIGNMENT);
        stored->shard = -1;
        if (bytes < MIN_EXTERNAL_BYTES && !stored->is_split) continue;
        if (!count || filled + bytes > c->shard_bytes) count++, filled = 0;
        stored->shard = count - 1;
        stored->offset = (int64_t)filled;
        filled += bytes;
    }
    return count;
}
