#include "base/strings.h"

#include <string.h>

typedef struct entry {
    size_t length;
    int32_t number;
    char text[];
} entry;

struct dn_strings {
    dn_arena arena; // which holds this struct too
    int references;
    dn_strings *base;
    int32_t first; // the number of its own first entry
    DN_LIST(entry *) entries;
    dn_set by_text;
};

typedef struct wanted {
    const void *characters;
    size_t length;
} wanted;

static bool has_text(const void *member, const void *key) {
    const entry *e = member;
    const wanted *w = key;
    return e->length == w->length && !memcmp(e->text, w->characters, w->length);
}

static entry *add(dn_strings *strings, wanted w, uint32_t hash) {
    entry *e = dn_arena_array(&strings->arena, 1, sizeof *e + w.length + 1);
    if (!e) return NULL;
    e->length = w.length;
    e->number = strings->first + strings->entries.count;
    memcpy(e->text, w.characters, w.length);
    bool is_added = dn_push(&strings->arena, &strings->entries, e) &&
                    dn_set_add(&strings->arena, &strings->by_text, hash, e);
    return is_added ? e : NULL;
}

const char *dn_intern(dn_strings *strings, const void *characters, size_t length, dn_error *error) {
    if (!strings || dn_failed(error)) return NULL;
    wanted w = {characters, length};
    uint32_t hash = dn_hash(0, characters, length);
    entry *e = NULL;
    for (const dn_strings *table = strings; table && !e; table = table->base)
        e = dn_set_find(&table->by_text, hash, has_text, &w);
    strings->arena.error = error;
    if (!e) e = add(strings, w, hash);
    return e ? e->text : NULL;
}

dn_strings *dn_strings_new(dn_heap *heap, dn_strings *base, dn_error *error) {
    dn_arena arena = {heap, error};
    dn_strings *strings = dn_new(&arena, dn_strings, 1);
    if (!strings) return NULL;
    *strings = (dn_strings){arena, 1, base ? dn_strings_retain(base) : NULL,
                            base ? base->first + base->entries.count : 0};
    if (dn_intern(strings, "", 0, error)) return strings;
    dn_strings_release(strings);
    return NULL;
}

dn_strings *dn_strings_retain(dn_strings *strings) {
    strings->references++;
    return strings;
}

void dn_strings_release(dn_strings *strings) {
    if (!strings || --strings->references) return;
    dn_strings_release(strings->base);
    dn_arena_free(&strings->arena);
}

int32_t dn_string_number(const char *interned) {
    return interned ? ((const entry *)(interned - offsetof(entry, text)))->number : 0;
}

const char *dn_string_at(const dn_strings *strings, int32_t number) {
    if (number < strings->first) return strings->base ? dn_string_at(strings->base, number) : "";
    number -= strings->first;
    return number < strings->entries.count ? strings->entries.items[number]->text : "";
}
