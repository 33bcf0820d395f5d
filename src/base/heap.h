// Blocks of memory from the user's allocator, counted.
#ifndef DN_BASE_HEAP_H
#define DN_BASE_HEAP_H

#include "base/error.h"

// Every block starts on a multiple of this and may be read this far past its end, which lets kernels load
// two whole vectors at a tail.
#ifdef __x86_64__
#define DN_ALIGNMENT 128
#else
#define DN_ALIGNMENT 64
#endif

// No block, and no tensor, is larger.
#define DN_MAX_BYTES (SIZE_MAX > UINT32_MAX ? INT64_C(1) << 40 : (int64_t)INT32_MAX - 1024)

typedef struct dn_heap dn_heap;

// A released heap lasts until its last block is freed.
dn_heap *dn_heap_create(dn_allocator allocator, dn_error *error);
void dn_heap_release(dn_heap *heap);
size_t dn_heap_bytes_in_use(const dn_heap *heap);
size_t dn_heap_take_peak(dn_heap *heap); // the most in use since the last call

void *dn_alloc(dn_heap *heap, int64_t bytes, dn_error *error);
void *dn_alloc_zeroed(dn_heap *heap, int64_t bytes, dn_error *error);
void dn_free(void *block);

// A block that grows. Zero is an empty one.
typedef struct dn_bytes {
    uint8_t *data;
    size_t size, capacity;
} dn_bytes;
bool dn_bytes_append(dn_heap *heap, dn_bytes *bytes, const void *data, size_t size, dn_error *error);

// For sizes that are not negative. It sticks at INT64_MAX, so that one check can follow a chain of products.
static inline int64_t dn_size_product(int64_t a, int64_t b) {
    return a > 0 && b > INT64_MAX / a ? INT64_MAX : a * b;
}

static inline size_t dn_divide_up(size_t n, size_t step) {
    return (n + step - 1) / step;
}
static inline size_t dn_round_up(size_t n, size_t step) {
    return dn_divide_up(n, step) * step;
}

#endif
