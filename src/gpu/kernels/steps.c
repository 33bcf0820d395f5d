// Adds a kernel's steps, and fits the simpler kinds to their templates.
#include "gpu/webgl/webgl.h"
#include "gpu/webgpu/webgpu.h"

enum { THREADS = 64, MIN_WIDE_THREADS = 4096 };

static void write_map(dn_shader *s) {
    const dn_view *output = &s->kernel->output;
    dn_mapping mapping = {0};
    dn_add_axes_in_order(&mapping, DN_COLUMN, output, ~0U);
    dn_dim count = dn_shape_count(&output->shape);
    const dn_buffer *buffer = dn_buffer_of(s->codegen->plan, output);
    int size = (int)dn_type_size(buffer->type);
    // A map that may grow is taken to be large, which costs a small one next to nothing.
    bool is_large = !dn_is_fixed(count) || dn_dim_now(count) >= 4 * MIN_WIDE_THREADS;
    bool wide = is_large && dn_is_wide(output, &mapping, DN_COLUMN);
    int lanes = size < 4 && !dn_holds_halves(buffer) ? 4 / size : wide ? 4 : 1;
    dn_print_finish(s, s->kernel->operands.items, output, &mapping, lanes);
    dn_define(s, "LANES", lanes);
    dn_define(s, "THREADS", THREADS);
    dn_end_run(s, dn_wgsl_map, dn_dim_div_up(count, dn_fixed((int64_t)lanes * THREADS)), THREADS);
}

dn_lines dn_print_line_loads(dn_shader *s, dn_mapping *mapping) {
    const dn_kernel *kernel = s->kernel;
    const dn_view *input = &kernel->inputs[kernel->input_count - 1];
    dn_add_axes_in_order(mapping, DN_ROW, input, ~dn_axis_bit(kernel->axis));
    dn_add_axis(mapping, DN_COLUMN, kernel->axis);
    dn_lines l = {dn_extent(&input->shape, mapping, DN_ROW), input->shape.dims[kernel->axis],
                  dn_bind(s, input, mapping, DN_NARROW, NULL)};
    dn_define_size(s, "rows", l.rows);
    dn_define_size(s, "columns", l.columns);
    dn_print(&s->body, "alias Value = %s;\nfn load(row: u32, column: u32) -> Value { return %s; }\n",
             dn_wgsl_type(l.input.type), dn_emit_read(s, &l.input));
    if (kernel->kind != DN_KERNEL_SORT)
        dn_print(&s->body, "fn combine(a: Value, b: Value) -> Value { return %s; }\n",
                 dn_emit_operation(s, kernel->op, kernel->type, "a", "b"));
    return l;
}

// A scatter's updates may cover only a corner of its output.
dn_shader_operand dn_print_line_stores(dn_shader *s, const dn_mapping *mapping) {
    const dn_kernel *kernel = s->kernel;
    dn_view view = kernel->output;
    view.shape = dn_shape_with(kernel->inputs[kernel->input_count - 1].shape, kernel->axis,
                               view.shape.dims[kernel->axis]);
    dn_shader_operand output = dn_bind_output(s, &view, mapping, DN_NARROW);
    dn_print(&s->body, "fn store(row: u32, column: u32, value: %s) { %s }\n", dn_wgsl_type(output.type),
             dn_emit_store(s, &output, "value"));
    return output;
}

static void write_scan(dn_shader *s) {
    dn_mapping mapping = {0};
    dn_lines l = dn_print_line_loads(s, &mapping);
    dn_print_line_stores(s, &mapping);
    dn_type type = s->kernel->type;
    dn_print(&s->body, "fn identity() -> Value { return %s; }\n",
             dn_emit_number(s, type, dn_identity_of(s->kernel->op, type)));
    dn_define(s, "THREADS",
              dn_power_of_two(dn_dim_bucket(l.columns) / 16, s->codegen->limits->group_threads));
    dn_shader_end(s, dn_wgsl_scan, l.rows);
}

void dn_write_plain(dn_shader *s) {
    switch (s->kernel->kind) {
    case DN_KERNEL_MAP: write_map(s); break;
    case DN_KERNEL_SCAN: write_scan(s); break;
    case DN_KERNEL_ROW: s->codegen->limits->webgl->write_row_draws(s); break;
    default: (dn_is_by_channel(s->kernel) ? dn_write_window : dn_write_direct_gemm)(s);
    }
}

void dn_write_kernel(dn_shader *s) {
    const dn_webgpu *webgpu = s->codegen->limits->webgpu;
    (webgpu ? webgpu->write : dn_write_plain)(s);
}

void dn_add_steps(const dn_codegen *codegen, const dn_kernel *kernel) {
    if (codegen->limits->webgl) codegen->limits->webgl->add_index_checks(codegen, kernel);
    dn_shader s = dn_shader_begin(codegen, kernel);
    dn_write_kernel(&s);
}

void dn_add_copy_step(const dn_codegen *codegen) {
    dn_shader s = dn_shader_begin(codegen, NULL);
    const char *unit = codegen->limits->webgl ? "vec4u" : "u32";
    dn_declare(&s, (dn_binding){0}, unit, false);
    dn_declare(&s, (dn_binding){0}, unit, true);
    dn_define(&s, "THREADS", DN_COPY_THREADS);
    if (codegen->limits->webgl)
        codegen->limits->webgl->end_draw(&s, dn_fixed(0), "b1[texel] = b0[texel];");
    else
        dn_shader_end(&s, dn_wgsl_copy, dn_fixed(0));
}
