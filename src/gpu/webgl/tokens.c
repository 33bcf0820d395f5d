// The translator's tokens and types.
#include <string.h>

#include "gpu/webgl/translator.h"

static const char DIGITS[] = "0123456789";

static bool is_in_word(char c) {
    return c == '_' || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9');
}

static size_t token_length(const char *text) {
    size_t length = 1;
    if (strchr(DIGITS, *text)) {
        char exponent = text[1] == 'x' ? 'p' : 'e';
        while (is_in_word(text[length]) || text[length] == '.' ||
               (text[length] == '-' && text[length - 1] == exponent))
            length++;
    } else if (is_in_word(*text)) {
        while (is_in_word(text[length])) length++;
    } else {
        length += (strchr("<>&|+-", *text) && text[1] == *text) || !strncmp(text, "->", 2);
        length += strchr("<>&|+-*/%^=!", *text) && text[length] == '=';
    }
    return length;
}

void dn_glsl_read_tokens(dn_translator *t, const char *wgsl) {
    for (size_t length; *(wgsl += strspn(wgsl, " \n")); wgsl += length) {
        length = token_length(wgsl);
        const char *token = dn_arena_string(t->arena, wgsl, length);
        (void)dn_push(t->arena, &t->tokens, token);
    }
}

const char *dn_glsl_peek(const dn_translator *t) {
    return dn_failed(t->arena->error) || t->next >= t->tokens.count ? "" : t->tokens.items[t->next];
}

const char *dn_glsl_take(dn_translator *t) {
    const char *token = dn_glsl_peek(t);
    t->next++;
    return token;
}

bool dn_glsl_accept(dn_translator *t, const char *token) {
    bool found = !strcmp(dn_glsl_peek(t), token);
    t->next += found;
    return found;
}

void dn_glsl_expect(dn_translator *t, const char *token) {
    if (!dn_glsl_accept(t, token)) dn_glsl_refuse(t, dn_glsl_peek(t));
}

bool dn_glsl_is_among(const char *token, const char *words) {
    for (size_t length; *words; words += length + (words[length] == ' ')) {
        length = strcspn(words, " ");
        if (!strncmp(token, words, length) && !token[length]) return true;
    }
    return false;
}

bool dn_glsl_goes_on(dn_translator *t, const char *end) {
    return *dn_glsl_peek(t) && !dn_glsl_accept(t, end);
}

dn_glsl_value dn_glsl_refuse(dn_translator *t, const char *token) {
    dn_fail(t->arena->error, DN_UNSUPPORTED, "a kernel's \"%s\" has no form in WebGL", token);
    return (dn_glsl_value){"", {DN_GLSL_VOID, 1}};
}

const char *dn_glsl_emit(dn_translator *t, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const char *text = dn_arena_vformat(t->arena, format, arguments);
    va_end(arguments);
    return text;
}

// ---- Types

static dn_glsl_scalar scalar_for(char initial) {
    return initial == 'f' ? DN_GLSL_FLOAT : initial == 'u' ? DN_GLSL_UINT : DN_GLSL_INT;
}

dn_glsl_type dn_glsl_read_argument_type(dn_translator *t) {
    dn_glsl_expect(t, "<");
    dn_glsl_type type = dn_glsl_read_type(t);
    if (!strcmp(dn_glsl_peek(t), ">>"))
        t->tokens.items[t->next] = ">";
    else
        dn_glsl_expect(t, ">");
    return type;
}

dn_glsl_type dn_glsl_read_type(dn_translator *t) {
    const char *name = dn_glsl_peek(t);
    if (dn_glsl_accept(t, "bool")) return (dn_glsl_type){DN_GLSL_BOOL, 1};
    if (dn_glsl_accept(t, "mat4x4f")) return (dn_glsl_type){DN_GLSL_FLOAT, DN_GLSL_MATRIX};
    if (dn_glsl_accept(t, "f32") || dn_glsl_accept(t, "i32") || dn_glsl_accept(t, "u32"))
        return (dn_glsl_type){scalar_for(*name), 1};
    if (!strncmp(name, "vec", 3) && name[3] >= '2' && name[3] <= '4') {
        t->next++;
        return (dn_glsl_type){name[4] ? scalar_for(name[4]) : dn_glsl_read_argument_type(t).scalar,
                              name[3] - '0'};
    }
    const dn_glsl_symbol *alias = dn_glsl_find(t, name);
    if (!alias || alias->value.text) return (dn_glsl_type){DN_GLSL_VOID, 1};
    t->next++;
    return alias->value.type;
}

const char *dn_glsl_type_name(dn_glsl_type type) {
    static const char NAMES[][DN_GLSL_MATRIX][6] = {{"void"},
                                                    {"bool", "bvec2", "bvec3", "bvec4"},
                                                    {"int", "ivec2", "ivec3", "ivec4"},
                                                    {"uint", "uvec2", "uvec3", "uvec4"},
                                                    {"float", "vec2", "vec3", "vec4", "mat4"}};
    return NAMES[type.scalar][type.width - 1];
}
