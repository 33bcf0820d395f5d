// Translates declarations and statements. Each global is printed when it is first needed, and so before its
// user.
#include <string.h>

#include "gpu/webgl/translator.h"

// GLSL reserves many words that WGSL does not, and a local name there would hide a function.
static const char *add_local(dn_translator *t, const char *name, dn_glsl_type type) {
    const char *own = dn_glsl_emit(t, "%s_", name);
    (void)dn_push(t->arena, &t->locals, (dn_glsl_symbol){name, {own, type}});
    return dn_glsl_emit(t, "%s%s %s", dn_glsl_type_name(type), type.is_array ? "[]" : "", own);
}

// From after the name of a variable or a constant.
static dn_glsl_value read_initial_value(dn_translator *t) {
    dn_glsl_expect(t, "=");
    return dn_glsl_read_expression(t);
}

static const char *read_store(dn_translator *t, dn_glsl_type element) {
    t->next++;
    dn_glsl_expect(t, "[");
    const char *place = dn_glsl_coerce(t, dn_glsl_read_expression(t), DN_GLSL_UINT);
    dn_glsl_expect(t, "]");
    dn_glsl_expect(t, "=");
    dn_glsl_value value = {dn_glsl_coerce(t, dn_glsl_read_expression(t), element.scalar), element};
    return dn_glsl_emit(t, "put(%s, %s)", place, dn_glsl_bitcast(t, value, DN_GLSL_UINT).text);
}

// A statement that may head a `for`, without its semicolon.
static const char *read_simple_statement(dn_translator *t) {
    if (dn_glsl_accept(t, "let") || dn_glsl_accept(t, "var")) {
        const char *name = dn_glsl_take(t);
        dn_glsl_value value = read_initial_value(t);
        return dn_glsl_emit(t, "%s = %s", add_local(t, name, value.type), value.text);
    }
    const dn_glsl_symbol *symbol = dn_glsl_find(t, dn_glsl_peek(t));
    if (symbol && symbol->value.type.is_buffer) return read_store(t, symbol->value.type);

    dn_glsl_value target = dn_glsl_read_expression(t);
    const char *sign = dn_glsl_peek(t);
    if (dn_glsl_accept(t, "++")) return dn_glsl_emit(t, "%s++", target.text);
    if (!strchr(sign, '=')) return target.text;
    t->next++;
    dn_glsl_value value = dn_glsl_read_expression(t);
    const char *operation = dn_arena_string(t->arena, sign, strlen(sign) - 1);
    if (operation && *operation) value = dn_glsl_operate(t, operation, target, value);
    return dn_glsl_emit(t, "%s = %s", target.text, dn_glsl_coerce(t, value, target.type.scalar));
}

static void print_block(dn_translator *t, dn_text *text, dn_glsl_scalar result);

static void print_statement(dn_translator *t, dn_text *text, dn_glsl_scalar result) {
    const char *token = dn_glsl_peek(t);
    if (*token == '{') {
        print_block(t, text, result);
    } else if (dn_glsl_accept(t, "if")) {
        dn_print(text, "if (%s) ", dn_glsl_read_expression(t).text);
        print_block(t, text, result);
    } else if (dn_glsl_accept(t, "else")) {
        dn_print(text, "else ");
    } else if (dn_glsl_accept(t, "for")) {
        int outer = t->locals.count;
        dn_glsl_expect(t, "(");
        dn_print(text, "for (%s; ", read_simple_statement(t));
        dn_glsl_expect(t, ";");
        dn_print(text, "%s; ", dn_glsl_read_expression(t).text);
        dn_glsl_expect(t, ";");
        dn_print(text, "%s) ", read_simple_statement(t));
        dn_glsl_expect(t, ")");
        print_block(t, text, result);
        t->locals.count = outer;
    } else {
        if (dn_glsl_accept(t, "return") || dn_glsl_accept(t, "break") || dn_glsl_accept(t, "continue"))
            dn_print(text, "%s %s;\n", token,
                     *dn_glsl_peek(t) == ';' ? "" : dn_glsl_coerce(t, dn_glsl_read_expression(t), result));
        else
            dn_print(text, "%s;\n", read_simple_statement(t));
        dn_glsl_expect(t, ";");
    }
}

static void print_block(dn_translator *t, dn_text *text, dn_glsl_scalar result) {
    int outer = t->locals.count;
    dn_glsl_expect(t, "{");
    dn_print(text, "{\n");
    while (dn_glsl_goes_on(t, "}")) print_statement(t, text, result);
    dn_print(text, "}\n");
    t->locals.count = outer;
}

static dn_glsl_type read_known_type(dn_translator *t) {
    dn_glsl_type type = dn_glsl_read_type(t);
    return type.scalar ? type : dn_glsl_refuse(t, dn_glsl_peek(t)).type;
}

// ---- Globals. Each is read from after its name.

static void print_function(dn_translator *t, dn_glsl_symbol *function) {
    dn_text text = {t->arena};
    dn_glsl_expect(t, "(");
    while (dn_glsl_goes_on(t, ")")) {
        const char *name = dn_glsl_take(t);
        dn_glsl_expect(t, ":");
        dn_glsl_type type = read_known_type(t);
        dn_print(&text, "%s%s", function->parameters.count ? ", " : "", add_local(t, name, type));
        (void)dn_push(t->arena, &function->parameters, type);
        dn_glsl_accept(t, ",");
    }
    if (dn_glsl_accept(t, "->")) function->value.type = read_known_type(t);
    dn_print(&text, ") ");
    print_block(t, &text, function->value.type.scalar);
    dn_print(t->glsl, "%s %s(%s", dn_glsl_type_name(function->value.type), function->name, dn_string(&text));
}

// An array of a stated length is the parameters. Any other is a buffer, which becomes a texture if it is
// read.
static void print_binding(dn_translator *t, dn_glsl_symbol *binding, bool is_written) {
    dn_glsl_expect(t, ":");
    dn_glsl_expect(t, "array");
    dn_glsl_expect(t, "<");
    dn_glsl_type *type = &binding->value.type;
    *type = read_known_type(t);
    type->is_array = dn_glsl_accept(t, ",");
    type->is_buffer = !type->is_array;
    if (type->is_array)
        dn_print(t->glsl, "uniform %s %s[%s];\n", dn_glsl_type_name(*type), binding->name, dn_glsl_take(t));
    else if (!is_written)
        dn_print(t->glsl, "uniform usampler2D %s;\n", binding->name);
}

static void translate_global(dn_translator *t, dn_glsl_symbol *global) {
    int next = t->next, first_local = t->first_local;
    t->next = global->start;
    t->first_local = t->locals.count;
    global->start = -1;
    const char *keyword = dn_glsl_take(t);
    bool is_written = false;
    while (dn_glsl_goes_on(t, global->name)) is_written |= !strcmp(dn_glsl_take(t), "read_write");

    if (!strcmp(keyword, "fn")) {
        print_function(t, global);
    } else if (!strcmp(keyword, "const")) {
        dn_glsl_value value = read_initial_value(t);
        global->value.type = value.type;
        dn_print(t->glsl, "const %s %s = %s;\n", dn_glsl_type_name(value.type), global->name, value.text);
    } else if (!strcmp(keyword, "alias")) {
        dn_glsl_expect(t, "=");
        global->value = (dn_glsl_value){NULL, read_known_type(t)};
    } else {
        print_binding(t, global, is_written);
    }
    t->locals.count = t->first_local;
    t->next = next;
    t->first_local = first_local;
}

const dn_glsl_symbol *dn_glsl_find(dn_translator *t, const char *name) {
    for (int i = t->locals.count - 1; i >= t->first_local; i--)
        if (!strcmp(t->locals.items[i].name, name)) return &t->locals.items[i];
    for (int i = 0; i < t->globals.count; i++) {
        dn_glsl_symbol *global = &t->globals.items[i];
        if (strcmp(global->name, name) != 0) continue;
        if (global->start >= 0) translate_global(t, global);
        return global;
    }
    return NULL;
}

static void list_globals(dn_translator *t) {
    for (int depth = 0; *dn_glsl_peek(t);) {
        int start = t->next;
        const char *token = dn_glsl_take(t);
        depth += (*token == '{') - (*token == '}');
        if (depth || !dn_glsl_is_among(token, "fn const alias var")) continue;
        if (dn_glsl_accept(t, "<"))
            while (dn_glsl_goes_on(t, ">")) t->next++;
        const char *name = dn_glsl_take(t);
        (void)dn_push(t->arena, &t->globals,
                      (dn_glsl_symbol){name, {name, {DN_GLSL_VOID, 1}}, .start = start});
    }
}

void dn_translate(dn_text *glsl, const char *wgsl, const char *root) {
    dn_arena arena = {glsl->arena->heap, glsl->arena->error};
    dn_translator t = {&arena, glsl};
    dn_glsl_read_tokens(&t, wgsl);
    list_globals(&t);
    if (!dn_glsl_find(&t, root)) dn_glsl_refuse(&t, root);
    dn_arena_free(&arena);
}
