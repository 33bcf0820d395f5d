// A norm that is computed as a matmul reads its one row. Each workgroup first finds the row's totals for
// itself, which is quicker than a dispatch for the norm.
#include "gpu/codegen/shader.h"

enum { GATHERERS = 16 }; // threads that each add up some of the others' parts

// Prints a function that gives four elements of one result. It sees the first `known` results of the row.
static void print_four(dn_shader *s, const char *head, int result, int known) {
    const dn_instruction *all = s->kernel->instructions.items;
    dn_print(&s->body, "fn %s -> vec4f {\nlet column = first;\nvar four = vec4f();\n", head);
    for (int i = 0; i < known; i++)
        if (all[i].per_row) dn_print(&s->body, "let v%d = of_row%d;\n", i, i);
    dn_print_wide_loads(s);
    dn_print(&s->body, "for (var lane = 0u; lane < 4u; lane++) {\nlet column = first + lane;\n");
    dn_print_element(s, result);
    dn_print(&s->body, "four[lane] = v%d;\n}\nreturn four;\n}\n", result);
}

// Prints the rest of a loop that takes a value into a reduction.
static void print_fold(dn_shader *s, int number, const char *value) {
    const dn_instruction *reduction = &s->kernel->instructions.items[number];
    dn_print(&s->body, "v%d = %s;\n}\n", number,
             dn_emit_operation(s, reduction->op, reduction->type, dn_emit(s, "v%d", number), value));
}

static void print_reduction(dn_shader *s, int number) {
    const dn_instruction *reduction = &s->kernel->instructions.items[number];
    const char *identity = dn_emit_number(s, DN_FLOAT32, dn_identity_of(reduction->op, DN_FLOAT32));
    dn_print(&s->body,
             "var v%d = %s;\nfor (var turn = 0u; turn < (depth() + 4u * THREADS - 1u) / (4u * THREADS); "
             "turn++) {\n"
             "let first = 4u * (turn * THREADS + thread);\n"
             "let four = select(vec4f(%s), summands%d(first), first < depth());\n"
             "for (var lane = 0u; lane < 4u; lane++) {\n",
             number, identity, identity, number);
    print_fold(s, number, "four[lane]");
    dn_print(&s->body,
             "}\nparts[thread] = v%d;\nworkgroupBarrier();\nif (thread < GATHERERS) {\n"
             "for (var other = thread + GATHERERS; other < THREADS; other += GATHERERS) {\n",
             number);
    print_fold(s, number, "parts[other]");
    dn_print(&s->body,
             "gathered[thread] = v%d;\n}\nworkgroupBarrier();\nv%d = gathered[0];\n"
             "for (var other = 1u; other < min(GATHERERS, THREADS); other++) {\n",
             number, number);
    print_fold(s, number, "gathered[other]");
}

static void print_functions(dn_shader *s) {
    const dn_kernel *norm = s->kernel;
    const dn_instruction *all = norm->instructions.items;
    int count = norm->instructions.count;
    for (int i = 0; i < count; i++) {
        if (all[i].per_row) dn_print(&s->head, "var<private> of_row%d: %s;\n", i, dn_wgsl_type(all[i].type));
        if (all[i].action == DN_DO_REDUCE)
            print_four(s, dn_emit(s, "summands%d(first: u32)", i), all[i].a, i);
    }
    print_four(s, "load_a(start: u32, first: u32)", count - 1, count);

    dn_print(&s->body, "fn prepare(thread: u32) {\n");
    for (int i = 0; i < count; i++) {
        if (!all[i].per_row) continue;
        (all[i].action == DN_DO_REDUCE ? print_reduction : dn_print_instruction)(s, i);
        dn_print(&s->body, "of_row%d = v%d;\n", i, i);
    }
    dn_print(&s->body, "}\n");
}

void dn_print_prologue(dn_shader *s) {
    const dn_kernel *product = s->kernel, *norm = product->prologue;
    if (!norm) {
        dn_print(&s->body, "fn prepare(thread: u32) {}\n");
        return;
    }
    dn_define(s, "GATHERERS", GATHERERS);
    dn_print(&s->head,
             "var<workgroup> parts: array<f32, THREADS>;\nvar<workgroup> gathered: array<f32, GATHERERS>;\n");
    s->shared_bytes += 4 * (DN_MAX_WORKGROUP_THREADS + GATHERERS);
    dn_mapping mapping = {0};
    dn_add_axes_in_order(&mapping, DN_COLUMN, &norm->output, norm->reduced);
    s->kernel = norm;
    dn_bind_operands(s, norm->operands.items, &mapping, DN_COLUMN);
    print_functions(s);
    s->kernel = product;
}
