#include "gpu/codegen/shader.h"

enum { THREADS = 128, TALLEST_BAND = 4, ENOUGH_GROUPS = 128, VALUES_AT_ONCE = 8 };

// Every view is a stack of matrices, so one mapping serves all.
static void print_loader(dn_shader *s, const char *name, const dn_view *view, const dn_mapping *mapping) {
    dn_shader_operand access = dn_bind(s, view, mapping, DN_COLUMN, NULL);
    dn_print(&s->body, "fn load_%s(batch: u32, row: u32, column: u32) -> vec4f {\n", name);
    dn_print_four(s, &access, "0u", "column", dn_extent(&view->shape, mapping, DN_COLUMN));
}

// Prints a function of a score or a weight, whose result is that of one instruction.
static void print_modifier(dn_shader *s, const char *name, int result) {
    dn_print(&s->body, "fn %s(batch: u32, row: u32, column: u32, value: f32) -> f32 {\n", name);
    if (result >= 0) dn_print(&s->body, "let anchor = vec4f(value);\nlet lane = 0u;\n");
    if (result >= 0) dn_print_element(s, result);
    dn_print(&s->body, "return %s;\n}\n", result >= 0 ? dn_emit(s, "v%d", result) : "value");
}

// Prints a function that gives an operand with one value for each query, or `otherwise` if there is none.
static void print_row_operand(dn_shader *s, const char *head, int operand, const dn_mapping *mapping,
                              const char *otherwise) {
    dn_shader_operand access = {0};
    if (operand >= 0) access = dn_bind(s, &s->kernel->operands.items[operand], mapping, DN_NARROW, NULL);
    dn_print(&s->body, "fn %s { return %s; }\n", head, operand >= 0 ? dn_emit_read(s, &access) : otherwise);
}

static void print_softmax_settings(dn_shader *s, const dn_mapping *mapping) {
    const struct dn_attention_layout *layout = &s->kernel->attention;
    dn_bind_operands(s, s->kernel->operands.items, mapping, DN_NARROW);
    print_modifier(s, "modified_score", layout->score);
    print_modifier(s, "modified_weight", layout->weight);
    print_row_operand(s, "first_key(batch: u32, row: u32) -> i32", layout->first_key, mapping, "0");
    print_row_operand(s, "end_key(batch: u32, row: u32) -> i32", layout->end_key, mapping, "i32(keys())");
    print_row_operand(s, "sink(batch: u32, row: u32) -> f32", layout->sinks, mapping, "0.0");
    dn_define_flag(s, "HAS_SINK", layout->sinks >= 0);
    dn_define_flag(s, "MODIFIES_WEIGHTS", layout->weight >= 0);
    dn_define_flag(s, "ZERO_IF_HIDDEN", layout->undefined_rows != DN_GIVE_NAN);
    dn_define_flag(s, "ZERO_IF_NAN", layout->undefined_rows == DN_ZERO_ALWAYS);
}

void dn_write_attention(dn_shader *s) {
    const dn_kernel *kernel = s->kernel;
    int last = kernel->space.rank - 1;
    dn_mapping mapping = {0};
    for (int axis = 0; axis <= last; axis++)
        dn_add_axis(&mapping, axis == last ? DN_COLUMN : axis == last - 1 ? DN_ROW : DN_BATCH, axis);
    print_loader(s, "query", &kernel->inputs[DN_QUERIES], &mapping);
    print_loader(s, "key", &kernel->inputs[DN_KEYS], &mapping);
    print_loader(s, "value", &kernel->inputs[DN_VALUES], &mapping);

    print_softmax_settings(s, &mapping);
    dn_shader_operand out = dn_bind_output(s, &kernel->output, &mapping, DN_NARROW);
    dn_print(&s->body, "fn store(batch: u32, row: u32, column: u32, value: f32) { %s }\n",
             dn_emit_store(s, &out, "value"));

    dn_dim batches = dn_extent(&kernel->space, &mapping, DN_BATCH), rows = kernel->space.dims[last - 1];
    dn_dim columns = kernel->output.shape.dims[last];
    int64_t queries = dn_dim_bucket(batches) * dn_dim_bucket(rows);
    s->height = dn_power_of_two(DN_MIN(dn_dim_bucket(rows), queries / ENOUGH_GROUPS), TALLEST_BAND);
    dn_define(s, "HEIGHT", s->height);
    // A decoder's step has a workgroup a head, too few to hide the waits, and ever more keys.
    bool decodes = queries < ENOUGH_GROUPS && dn_dim_is(rows, 1) && !dn_is_fixed(kernel->space.dims[last]);
    dn_define(s, "THREADS", decodes ? s->codegen->limits->group_threads : THREADS);
    dn_define(s, "AT_ONCE", s->width = decodes ? VALUES_AT_ONCE : 1);
    dn_define(s, "ACROSS", dn_power_of_two((dn_dim_now(columns) + 3) / 4, THREADS));
    dn_define(s, "DEPTH", (int)dn_dim_now(kernel->inputs[0].shape.dims[last]));
    dn_define_size(s, "batches", batches);
    dn_define_size(s, "rows", rows);
    dn_define_size(s, "keys", kernel->space.dims[last]);
    dn_define_size(s, "columns", columns);
    dn_shader_end(s, dn_wgsl_attention, dn_dim_mul(batches, dn_dim_div_up(rows, dn_fixed(s->height))));
}
