#include "base/text.h"

#include <string.h>

// Lengthens the text, and returns where the new characters go. The arena's memory is zeroed, which ends it.
static char *extend(dn_text *text, size_t more) {
    if (text->length + more >= text->capacity) {
        size_t capacity = 2 * text->length + more + 1;
        char *larger = dn_new(text->arena, char, (int64_t)capacity);
        if (!larger) return NULL;
        memcpy(larger, dn_string(text), text->length);
        text->characters = larger;
        text->capacity = capacity;
    }
    text->length += more;
    return text->characters + text->length - more;
}

static void vprint(dn_text *text, const char *format, va_list arguments) {
    va_list again;
    va_copy(again, arguments);
    size_t length = dn_vformat(NULL, 0, format, arguments);
    char *room = extend(text, length);
    if (room) dn_vformat(room, length + 1, format, again);
    va_end(again);
}

void dn_print(dn_text *text, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vprint(text, format, arguments);
    va_end(arguments);
}

const char *dn_arena_vformat(dn_arena *arena, const char *format, va_list arguments) {
    dn_text text = {.arena = arena};
    vprint(&text, format, arguments);
    return dn_string(&text);
}

void dn_print_characters(dn_text *text, const char *characters, size_t length) {
    char *room = extend(text, length);
    if (room) memcpy(room, characters, length);
}

const char *dn_replace_text(dn_arena *arena, const char *text, const char *old, const char *replacement) {
    const char *at = strstr(text, old);
    if (!at) return text;
    dn_text result = {arena};
    dn_print_characters(&result, text, (size_t)(at - text));
    dn_print(&result, "%s%s", replacement, at + strlen(old));
    return dn_string(&result);
}
