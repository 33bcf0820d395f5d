#include "gpu/shader.h"

enum { THREADS = 128, TALLEST_BAND = 4, ENOUGH_GROUPS = 128, VALUES_AT_ONCE = 8 };

// Every view is a stack of matrices, so one mapping serves all.
static void print_loader(dn_shader *s, const char *name, const dn_view *view, const dn_mapping *mapping) {
    dn_access access = dn_bind(s, view, mapping, DN_COLUMN, NULL);
    dn_print(&s->body, "fn load_%s(batch: u32, row: u32, column: u32) -> vec4f {\n", name);
    dn_print_four(s, &access, "0u", "column", dn_extent(&view->shape, mapping, DN_COLUMN));
}

void dn_write_attention(dn_shader *s) {
    const dn_kernel *kernel = s->kernel;
    int last = kernel->space.rank - 1;
    dn_mapping mapping = {0};
    for (int axis = 0; axis <= last; axis++)
        dn_add_axis(&mapping, axis == last ? DN_COLUMN : axis == last - 1 ? DN_ROW : DN_BATCH, axis);
    print_loader(s, "query", &kernel->inputs[0], &mapping);
    print_loader(s, "key", &kernel->inputs[1], &mapping);
    print_loader(s, "value", &kernel->inputs[2], &mapping);

    dn_bind_operands(s, kernel->operands.items, &mapping, DN_NARROW);
    dn_print(&s->body,
             "fn score(batch: u32, row: u32, column: u32, anchor: vec4f) -> f32 {\nlet lane = 0u;\n");
    for (int i = 0; i < kernel->instructions.count; i++) dn_print_instruction(s, i);
    dn_print(&s->body, "return v%d;\n}\n", kernel->instructions.count - 1);
    dn_access out = dn_bind_output(s, &kernel->output, &mapping, DN_NARROW);
    dn_print(&s->body, "fn store(batch: u32, row: u32, column: u32, value: f32) { %s }\n",
             dn_spell_store(s, &out, "value"));
    dn_print(&s->body, "fn undefined_result() -> f32 { return %s; }\n", kernel->zeroes_nan ? "0.0" : "nan()");

    dn_dim batches = dn_extent(&kernel->space, &mapping, DN_BATCH), rows = kernel->space.dims[last - 1];
    dn_dim columns = kernel->output.shape.dims[last];
    int64_t queries = dn_dim_now(batches) * dn_likely(rows);
    s->height = dn_power_of_two(DN_LEAST(dn_likely(rows), queries / ENOUGH_GROUPS), TALLEST_BAND);
    dn_define(s, "HEIGHT", s->height);
    // A decoder's step has a workgroup a head, too few to hide the waits, and ever more keys.
    bool decodes = queries < ENOUGH_GROUPS && dn_dim_is(rows, 1) && !dn_is_fixed(kernel->space.dims[last]);
    dn_define(s, "THREADS", decodes ? DN_MOST_THREADS : THREADS);
    dn_define(s, "AT_ONCE", s->width = decodes ? VALUES_AT_ONCE : 1);
    dn_define(s, "ACROSS", dn_power_of_two((dn_dim_now(columns) + 3) / 4, THREADS));
    dn_define(s, "DEPTH", (int)dn_dim_now(kernel->inputs[0].shape.dims[last]));
    dn_define_size(s, "batches", batches);
    dn_define_size(s, "rows", rows);
    dn_define_size(s, "keys", kernel->space.dims[last]);
    dn_define_size(s, "columns", columns);
    dn_shader_end(s, dn_wgsl_attention, dn_dim_mul(batches, dn_dim_div_up(rows, dn_fixed(s->height))));
}
