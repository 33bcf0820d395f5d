#include "base/heap.h"

#include <stdlib.h>
#include <string.h>

struct dn_heap {
    dn_allocator allocator;
    size_t references; // the owner's, and one a block
    size_t bytes_in_use, peak_bytes;
};

// Stands just before each block.
typedef struct header {
    dn_heap *heap;
    void *allocation;
    size_t bytes;
} header;

static void *default_allocate(void *user, size_t bytes) {
    (void)user;
    return malloc(bytes);
}

static void default_release(void *user, void *memory) {
    (void)user;
    free(memory);
}

dn_heap *dn_heap_create(dn_allocator allocator, dn_error *error) {
    if (!allocator.allocate) allocator = (dn_allocator){default_allocate, default_release, NULL};
    dn_heap *heap = allocator.allocate(allocator.user, sizeof *heap);
    if (heap) *heap = (dn_heap){.allocator = allocator, .references = 1};
    if (!heap) dn_fail(error, DN_OUT_OF_MEMORY, "out of memory");
    return heap;
}

void dn_heap_release(dn_heap *heap) {
    if (heap && --heap->references == 0) heap->allocator.release(heap->allocator.user, heap);
}

size_t dn_heap_bytes_in_use(const dn_heap *heap) {
    return heap->bytes_in_use;
}

size_t dn_heap_take_peak(dn_heap *heap) {
    size_t peak = heap->peak_bytes;
    heap->peak_bytes = heap->bytes_in_use;
    return peak;
}

void *dn_alloc(dn_heap *heap, int64_t bytes, dn_error *error) {
    uint8_t *allocation = NULL;
    if (bytes >= 0 && bytes <= DN_MAX_BYTES) {
        size_t padded = sizeof(header) + DN_ALIGNMENT + (size_t)bytes + DN_ALIGNMENT;
        allocation = heap->allocator.allocate(heap->allocator.user, padded);
    }
    if (!allocation) {
        dn_fail(error, DN_OUT_OF_MEMORY, "out of memory: cannot allocate %lld bytes with %zu in use",
                (long long)bytes, heap->bytes_in_use);
        return NULL;
    }
    uint8_t *block = allocation + sizeof(header);
    block += (0 - (uintptr_t)block) % DN_ALIGNMENT;
    ((header *)block)[-1] = (header){heap, allocation, (size_t)bytes};
    // What a kernel reads past the end must not be a denormal, which is slow.
    memset(block + bytes, 0, DN_ALIGNMENT);
    heap->references++;
    heap->bytes_in_use += (size_t)bytes;
    heap->peak_bytes = DN_MAX(heap->peak_bytes, heap->bytes_in_use);
    return block;
}

void *dn_alloc_zeroed(dn_heap *heap, int64_t bytes, dn_error *error) {
    void *block = dn_alloc(heap, bytes, error);
    return block ? memset(block, 0, (size_t)bytes) : NULL;
}

void dn_free(void *block) {
    if (!block) return;
    header h = ((header *)block)[-1];
    h.heap->bytes_in_use -= h.bytes;
    h.heap->allocator.release(h.heap->allocator.user, h.allocation);
    dn_heap_release(h.heap);
}

bool dn_bytes_append(dn_heap *heap, dn_bytes *bytes, const void *data, size_t size, dn_error *error) {
    if (size == 0) return true;
    if (size > bytes->capacity - bytes->size) {
        int64_t capacity = (int64_t)bytes->size + (int64_t)DN_MAX(size, bytes->size / 2 + 4096);
        uint8_t *grown = dn_alloc(heap, capacity, error);
        if (!grown) return false;
        if (bytes->size) memcpy(grown, bytes->data, bytes->size);
        dn_free(bytes->data);
        bytes->data = grown;
        bytes->capacity = (size_t)capacity;
    }
    memcpy(bytes->data + bytes->size, data, size);
    bytes->size += size;
    return true;
}
