// Several kernels in one dispatch. Each is written as it would be alone, but for its buffers and parameters,
// which they share. Its names then get a suffix, and the entry point gives each kernel a range of the
// workgroups.
#include <string.h>

#include "gpu/codegen/shader.h"

enum { WORKGROUP_BYTES = 16384 }; // what every device has

typedef struct dn_siblings {
    dn_text functions, calls;
    dn_dim groups; // so far
    int count, threads, shared_bytes;
    bool threads_differ;
} dn_siblings;

#define ENTRY_POINT                                                                                          \
    "@compute @workgroup_size(%d)\n"                                                                         \
    "fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {\n"            \
    "let group = group_number(id);\n%s}\n"

// ---- Renaming

typedef struct name {
    const char *start;
    size_t length;
} name;
typedef DN_LIST(name) names;

static size_t name_length(const char *text) {
    return strspn(text, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_");
}

// A declaration at module scope starts its line, and no local one starts with these words.
static names find_declarations(dn_arena *arena, const char *text) {
    static const char *const KEYWORDS[] = {"fn ",     "const ",          "alias ",
                                           "struct ", "var<workgroup> ", "var<private> "};
    names found = {0};
    for (const char *line = text; *line; line += strcspn(line, "\n"), line += *line != 0) {
        for (int i = 0; i < DN_COUNT(KEYWORDS); i++) {
            size_t length = strlen(KEYWORDS[i]);
            if (!strncmp(line, KEYWORDS[i], length))
                (void)dn_push(arena, &found, (name){line + length, name_length(line + length)});
        }
    }
    return found;
}

static void print_renamed(dn_text *to, const char *text, int suffix) {
    names declared = find_declarations(to->arena, text);
    while (*text) {
        size_t length = name_length(text);
        bool is_declared = false;
        for (int i = 0; length && i < declared.count; i++)
            is_declared |=
                declared.items[i].length == length && !memcmp(declared.items[i].start, text, length);
        dn_print_characters(to, text, DN_MAX(length, 1));
        if (is_declared) dn_print(to, "_s%d", suffix);
        text += DN_MAX(length, 1);
    }
}

// ---- Shaders

static void add_sibling(dn_shader *s, const char *template, dn_dim groups, int threads) {
    dn_siblings *all = s->siblings;
    dn_print_template(s, template);
    print_renamed(&all->functions, dn_string(&s->head), all->count);
    const char *first = dn_emit_dim(s, all->groups);
    all->groups = dn_dim_add(all->groups, groups);
    dn_print(&all->calls, "%sif (group < %s) { run_s%d(group - %s, thread); }\n", all->count ? "else " : "",
             dn_emit_dim(s, all->groups), all->count, first);
    all->threads_differ |= all->count++ && threads != all->threads;
    all->threads = threads;
    all->shared_bytes += s->shared_bytes;
}

void dn_end_run(dn_shader *s, const char *template, dn_dim groups, int threads) {
    if (s->siblings) {
        add_sibling(s, template, groups, threads);
        return;
    }
    if (!s->codegen->limits->webgl) dn_print(&s->body, ENTRY_POINT, threads, "run(group, thread);\n");
    dn_shader_end(s, template, groups);
}

bool dn_add_sibling_step(const dn_codegen *codegen, const dn_kernel *first) {
    dn_siblings all = {{codegen->passing}, {codegen->passing}};
    dn_shader whole = dn_shader_begin(codegen, first);
    for (const dn_kernel *kernel = first; kernel; kernel = kernel->sibling) {
        dn_shader s = dn_shader_begin(codegen, kernel);
        s.siblings = &all;
        s.step = whole.step;
        s.bindings = whole.bindings;
        dn_write_kernel(&s);
        whole.step = s.step;
        whole.bindings = s.bindings;
    }
    if (all.threads_differ || all.shared_bytes > WORKGROUP_BYTES ||
        whole.step.bindings.count > codegen->limits->binding_count)
        return false;
    whole.step.has_siblings = true;
    whole.head = all.functions;
    dn_print(&whole.body, ENTRY_POINT, all.threads, dn_string(&all.calls));
    dn_shader_end(&whole, "", all.groups);
    return true;
}
