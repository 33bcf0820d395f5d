// Text of any length, in an arena. After a failure, which the arena records, it only falls short.
#ifndef DN_BASE_TEXT_H
#define DN_BASE_TEXT_H

#include "base/arena.h"

// Make one with `{.arena = ...}`.
typedef struct dn_text {
    dn_arena *arena;
    char *characters;
    size_t length, capacity;
} dn_text;

// These take dn_format's formats.
void dn_print(dn_text *text, const char *format, ...) DN_FORMAT(2, 3);
const char *dn_arena_vformat(dn_arena *arena, const char *format, va_list arguments);

void dn_print_characters(dn_text *text, const char *characters, size_t length);

// The text with the first `old` replaced, or the text itself if it has none.
const char *dn_replace_text(dn_arena *arena, const char *text, const char *old, const char *replacement);

static inline const char *dn_string(const dn_text *text) {
    return text->characters ? text->characters : "";
}

#endif
