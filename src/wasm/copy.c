// memcpy, memmove and memset for the builds with threads, which must do without the instructions memory.copy
// and memory.fill. Safari 26.2 checks those against the size that the memory had when the same thread last
// grew it, and so traps on pages that another thread has added (WebKit bug 303387). Plain loads and stores
// see them.
#include <stdint.h>
#include <string.h>

#ifdef __wasm_atomics__

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's names are reserved ones

typedef uint8_t vector __attribute__((vector_size(16), aligned(1), may_alias));
typedef uint32_t word __attribute__((aligned(1), may_alias));

// Steps through `size` bytes from the lowest address: four vectors at a time, then in ever smaller units.
// `STEP(T, k)` handles the k-th T from `at`.
#define EACH_UNIT(STEP)                                                                                      \
    size_t at = 0;                                                                                           \
    for (; size - at >= 4 * sizeof(vector); at += 4 * sizeof(vector))                                        \
        STEP(vector, 0), STEP(vector, 1), STEP(vector, 2), STEP(vector, 3);                                  \
    for (; size - at >= sizeof(vector); at += sizeof(vector)) STEP(vector, 0);                               \
    for (; size - at >= sizeof(word); at += sizeof(word)) STEP(word, 0);                                     \
    for (; at < size; at++) STEP(uint8_t, 0)

#define UNIT(T, bytes, k) ((T *)((uint8_t *)(bytes) + at))[k]
#define COPY(T, k) UNIT(T, to, k) = UNIT(T, from, k)
#define FILL(T, k) UNIT(T, to, k) = *(const T *)&pattern

// Without `no_builtin` the compiler would make these loops into calls of the functions that they define.
__attribute__((no_builtin)) static void *copy_upwards(void *to, const void *from, size_t size) {
    EACH_UNIT(COPY);
    return to;
}

void *memcpy(void *restrict to, const void *restrict from, size_t size) {
    return copy_upwards(to, from, size);
}

__attribute__((no_builtin)) void *memmove(void *to, const void *from, size_t size) {
    if ((uintptr_t)to - (uintptr_t)from >= size) return copy_upwards(to, from, size);
    size_t at = size;
    while (at >= sizeof(vector)) at -= sizeof(vector), COPY(vector, 0);
    while (at) at--, COPY(uint8_t, 0);
    return to;
}

__attribute__((no_builtin)) void *memset(void *to, int value, size_t size) {
    vector pattern = (vector){0} + (uint8_t)value;
    EACH_UNIT(FILL);
    return to;
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)

#endif
