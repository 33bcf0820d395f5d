#include "graph/linear_attention.h"

#include "gpu/webgpu/variants.h"

// A tall thread means fewer workgroups, and a short one a longer sum after each barrier.
enum { THREADS = 128, QUADS_A_THREAD = 4 };

// The heads are the batch. The variables `first` and `last` count through the other two axes.
static dn_mapping map_axes(int rank, dn_variable first, dn_variable last) {
    dn_mapping mapping = {0};
    for (int axis = 0; axis < rank; axis++)
        dn_add_axis(&mapping, axis == 0 ? first : axis == rank - 1 ? last : DN_BATCH, axis);
    return mapping;
}

// Prints a function that gives four elements along the keys' size, which is the view's first axis or its
// last.
static void print_four_loader(dn_shader *s, const char *name, int input, bool is_first) {
    const dn_view *view = &s->kernel->inputs[input];
    int rank = view->shape.rank, axis = is_first ? 0 : rank - 1;
    dn_mapping mapping = is_first ? map_axes(rank, DN_DEPTH, DN_ROW) : map_axes(rank, DN_ROW, DN_DEPTH);
    dn_shader_operand access = dn_bind(s, view, &mapping, DN_DEPTH, NULL);
    dn_print(&s->body, "fn load_%s(batch: u32, row: u32, k: u32) -> vec4f {\n", name);
    if (dn_dim_is(view->strides[axis], 0))
        dn_print(&s->body, "return vec4f(%s);\n}\n", dn_emit_read(s, &access));
    else
        dn_print_four(s, &access, "0u", "k", view->shape.dims[axis]);
}

static const char *emit_element(dn_shader *s, int input, const dn_mapping *mapping) {
    if (input >= s->kernel->input_count) return "1.0";
    dn_shader_operand access = dn_bind(s, &s->kernel->inputs[input], mapping, DN_NARROW, NULL);
    return dn_emit_read(s, &access);
}

static void print_accesses(dn_shader *s, const dn_mapping *mapping) {
    print_four_loader(s, "query", DN_LINEAR_QUERIES, false);
    print_four_loader(s, "key", DN_LINEAR_KEYS, false);
    print_four_loader(s, "decay", DN_LINEAR_DECAYS, false);
    print_four_loader(s, "state", DN_LINEAR_STATE, true);
    dn_print(&s->body, "fn load_value(batch: u32, row: u32, column: u32) -> f32 { return %s; }\n",
             emit_element(s, DN_LINEAR_VALUES, mapping));
    dn_print(&s->body, "fn load_rate(batch: u32, row: u32) -> f32 { return %s; }\n",
             emit_element(s, DN_LINEAR_RATES, mapping));
    dn_shader_operand out = dn_bind_output(s, &s->kernel->output, mapping, DN_NARROW);
    dn_print(&s->body, "fn store(batch: u32, row: u32, column: u32, value: f32) { %s }\n",
             dn_emit_store(s, &out, "value"));
}

void dn_write_linear_attention(dn_shader *s) {
    const dn_kernel *kernel = s->kernel;
    dn_mapping mapping = map_axes(kernel->space.rank, DN_ROW, DN_COLUMN);
    print_accesses(s, &mapping);

    dn_dim heads = dn_extent(&kernel->space, &mapping, DN_BATCH),
           columns = dn_extent(&kernel->space, &mapping, DN_COLUMN);
    int depth = (int)dn_dim_now(kernel->inputs[DN_LINEAR_STATE].shape.dims[0]), quads = (depth + 3) / 4;
    int split_k = dn_power_of_two((quads + QUADS_A_THREAD - 1) / QUADS_A_THREAD, THREADS);
    int across = dn_power_of_two(dn_dim_bucket(columns), THREADS / split_k);
    s->height = (quads + split_k - 1) / split_k;
    s->width = 4;
    dn_define(s, "DEPTH", depth);
    dn_define(s, "SPLIT_K", split_k);
    dn_define(s, "ACROSS", across);
    dn_define_flag(s, "HAS_RATES", kernel->input_count > DN_LINEAR_RATES);
    dn_define_size(s, "tokens", kernel->space.dims[0]);
    dn_define_size(s, "heads", heads);
    dn_define_size(s, "columns", columns);
    dn_shader_end(s, dn_wgsl_linear_attention, dn_dim_mul(heads, dn_dim_div_up(columns, dn_fixed(across))));
}
