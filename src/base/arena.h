// Memory that is freed all at once, and the containers that live in it.
#ifndef DN_BASE_ARENA_H
#define DN_BASE_ARENA_H

#include "base/heap.h"

// Make one with `{.heap = ..., .error = ...}`. An arena that outlives `error` must not allocate again.
typedef struct dn_arena {
    dn_heap *heap;
    dn_error *error;
    struct dn_chunk *chunks;
    size_t used, capacity; // of the newest chunk
} dn_arena;

// Zeroed. NULL only on failure, even for a count of 0.
void *dn_arena_array(dn_arena *arena, int64_t count, size_t size);
void *dn_arena_copy(dn_arena *arena, const void *items, int64_t count, size_t size);
char *dn_arena_string(dn_arena *arena, const void *characters, size_t length);
void dn_arena_free(dn_arena *arena);

#define dn_new(arena, T, count) ((T *)dn_arena_array(arena, count, sizeof(T)))

// A growing array. Zero is an empty one. Pushing may move the items.
#define DN_LIST(T)                                                                                           \
    struct {                                                                                                 \
        T *items;                                                                                            \
        int count, capacity;                                                                                 \
    }

// One past the last item. An empty list's items may be NULL, to which C lets nothing be added.
#define dn_list_end(list) ((list)->count ? (list)->items + (list)->count : (list)->items)

// Evaluates to false if there is no memory. `list` is evaluated several times, and the item must not push.
#define dn_push(arena, list, ...)                                                                            \
    (dn_list_make_room(arena, (void *)&(list)->items, (list)->count, &(list)->capacity,                      \
                       sizeof(*(list)->items)) &&                                                            \
     ((list)->items[(list)->count] = (__VA_ARGS__), ++(list)->count))

bool dn_list_make_room(dn_arena *arena, void *items_pointer, int count, int *capacity, size_t size);

// A hash set of pointers. Zero is an empty one.
typedef struct dn_set {
    struct dn_set_entry *entries;
    uint32_t count, capacity;
} dn_set;

typedef bool dn_set_match(const void *member, const void *key);
void *dn_set_find(const dn_set *set, uint32_t hash, dn_set_match *match, const void *key);
bool dn_set_add(dn_arena *arena, dn_set *set, uint32_t hash, void *member);

// Start from 0, and feed each result into the next call.
uint32_t dn_hash(uint32_t hash, const void *bytes, size_t size);

#endif
