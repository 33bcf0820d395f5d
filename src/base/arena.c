#include "base/arena.h"

#include <string.h>

enum { GRAIN = 16, FIRST_CHUNK = 2048, LARGEST_CHUNK = 256 * 1024 };

// Under AddressSanitizer each array is a block of its own, so that tests can fail any one allocation.
#ifdef __SANITIZE_ADDRESS__
enum { SHARES_CHUNKS = false };
#else
enum { SHARES_CHUNKS = true };
#endif

struct dn_chunk {
    struct dn_chunk *previous;
    _Alignas(GRAIN) uint8_t bytes[];
};

void *dn_arena_array(dn_arena *arena, int64_t count, size_t size) {
    int64_t bytes = count < 0 ? DN_MAX_BYTES : DN_MIN(dn_size_product(count, (int64_t)size), DN_MAX_BYTES);
    bytes = (bytes + GRAIN - 1) / GRAIN * GRAIN;
    if (!arena->chunks || bytes > (int64_t)(arena->capacity - arena->used)) {
        size_t usual = DN_MIN(arena->capacity + FIRST_CHUNK / 2, LARGEST_CHUNK / 2) * 2;
        int64_t capacity = SHARES_CHUNKS ? DN_MAX(bytes, (int64_t)usual) : bytes;
        struct dn_chunk *chunk = dn_alloc(arena->heap, (int64_t)sizeof *chunk + capacity, arena->error);
        if (!chunk) return NULL;
        chunk->previous = arena->chunks;
        arena->chunks = chunk;
        arena->capacity = (size_t)capacity;
        arena->used = 0;
    }
    void *items = arena->chunks->bytes + arena->used;
    arena->used += (size_t)bytes;
    return memset(items, 0, (size_t)bytes);
}

void *dn_arena_copy(dn_arena *arena, const void *items, int64_t count, size_t size) {
    void *copy = dn_arena_array(arena, count, size);
    return copy && count ? memcpy(copy, items, (size_t)count * size) : copy;
}

char *dn_arena_string(dn_arena *arena, const void *characters, size_t length) {
    char *string = dn_new(arena, char, (int64_t)length + 1);
    return string && length ? memcpy(string, characters, length) : string;
}

void dn_arena_free(dn_arena *arena) {
    struct dn_chunk *chunk = arena->chunks;
    *arena = (dn_arena){.heap = arena->heap, .error = arena->error}; // first, as it may live in a chunk
    while (chunk) {
        struct dn_chunk *previous = chunk->previous;
        dn_free(chunk);
        chunk = previous;
    }
}

bool dn_list_make_room(dn_arena *arena, void *items_pointer, int count, int *capacity, size_t size) {
    if (count < *capacity) return true;
    if (count > INT32_MAX / 2) return dn_fail(arena->error, DN_OUT_OF_MEMORY, "a list is too long");
    int grown = count ? 2 * count : 4;
    void *items, *moved = dn_arena_array(arena, grown, size);
    if (!moved) return false;
    memcpy((void *)&items, items_pointer, sizeof items);
    if (count) memcpy(moved, items, (size_t)count * size);
    memcpy(items_pointer, (void *)&moved, sizeof moved);
    *capacity = grown;
    return true;
}

struct dn_set_entry {
    void *member;
    uint32_t hash;
};

void *dn_set_find(const dn_set *set, uint32_t hash, dn_set_match *match, const void *key) {
    if (!set->count) return NULL;
    for (uint32_t i = hash;; i++) {
        const struct dn_set_entry *entry = &set->entries[i & (set->capacity - 1)];
        if (!entry->member || (entry->hash == hash && match(entry->member, key))) return entry->member;
    }
}

static void place(dn_set *set, struct dn_set_entry entry) {
    uint32_t i = entry.hash;
    while (set->entries[i & (set->capacity - 1)].member) i++;
    set->entries[i & (set->capacity - 1)] = entry;
    set->count++;
}

bool dn_set_add(dn_arena *arena, dn_set *set, uint32_t hash, void *member) {
    if (set->count >= set->capacity / 2) {
        dn_set grown = {.capacity = set->capacity ? 4 * set->capacity : 16};
        grown.entries = dn_new(arena, struct dn_set_entry, grown.capacity);
        if (!grown.entries) return false;
        for (uint32_t i = 0; i < set->capacity; i++)
            if (set->entries[i].member) place(&grown, set->entries[i]);
        *set = grown;
    }
    place(set, (struct dn_set_entry){member, hash});
    return true;
}

// FNV-1a, with the high bits folded in because the sets index by the low ones.
uint32_t dn_hash(uint32_t hash, const void *bytes, size_t size) {
    hash ^= 2166136261U;
    for (size_t i = 0; i < size; i++) hash = (hash ^ ((const uint8_t *)bytes)[i]) * 16777619U;
    return hash ^ (hash >> 15);
}
