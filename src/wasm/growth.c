// How the scalar build's memory grows. As JavaScript it is copied whole each time, so it grows by half at
// once, where libc would add only what is asked for. It stays within 2 GiB, since addresses there are signed.
#include <stdbool.h>
#include <stdint.h>
#include <unistd.h>

#ifndef __wasm_simd128__

enum { PAGE_BYTES = 1 << 16, MAX_PAGES = (1 << 15) - 1 };

static bool grow_to(size_t pages) {
    return pages <= MAX_PAGES &&
           __builtin_wasm_memory_grow(0, pages - __builtin_wasm_memory_size(0)) != SIZE_MAX;
}

// NOLINTBEGIN(performance-no-int-to-ptr): pages are counted, not pointed at
void *sbrk(intptr_t bytes) {
    static size_t given; // in pages, as malloc asks for whole ones
    size_t present = __builtin_wasm_memory_size(0);
    if (!given) given = present;
    size_t start = given, needed = start + (size_t)bytes / PAGE_BYTES, ample = present + present / 2;
    if (bytes < 0) return (void *)-1;
    if (needed > present && !(ample > needed && grow_to(ample)) && !grow_to(needed)) return (void *)-1;
    given = needed;
    return (void *)(start * PAGE_BYTES);
}
// NOLINTEND(performance-no-int-to-ptr)

#endif
