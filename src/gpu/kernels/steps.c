// Adds a kernel's steps, and fits the simpler kinds to their templates.
#include "gpu/submits.h"
#include "gpu/webgl/webgl.h"

enum { THREADS = 64, MIN_WIDE_THREADS = 4096 };

static void end_with_thread_each(dn_shader *s, const char *template, dn_dim items) {
    dn_define(s, "THREADS", THREADS);
    dn_shader_end(s, template, dn_dim_div_up(items, dn_fixed(THREADS)));
}

void dn_write_map(dn_shader *s) {
    const dn_view *output = &s->kernel->output;
    dn_mapping mapping = {0};
    dn_add_axes_in_order(&mapping, DN_COLUMN, output, ~0U);
    dn_dim count = dn_shape_count(&output->shape);
    int size = (int)dn_type_size(dn_buffer_of(s->codegen->plan, output)->type);
    // A map that may grow is taken to be large, which costs a small one next to nothing.
    bool is_large = !dn_is_fixed(count) || dn_dim_now(count) >= 4 * MIN_WIDE_THREADS;
    bool wide = is_large && dn_is_wide(output, &mapping, DN_COLUMN);
    int lanes = size < 4 ? 4 / size : wide ? 4 : 1;
    dn_print_finish(s, s->kernel->operands.items, output, &mapping, lanes);
    dn_define(s, "LANES", lanes);
    dn_define(s, "THREADS", THREADS);
    dn_end_run(s, dn_wgsl_map, dn_dim_div_up(count, dn_fixed((int64_t)lanes * THREADS)), THREADS);
}

// The kernels that work along one axis see it as the columns, and every other as the rows.
typedef struct lines {
    dn_dim rows, columns;
    dn_shader_operand input, output;
} lines;

// Prints `load(row, column)` for the last input, and `store(row, column, value)`.
static lines print_lines(dn_shader *s, dn_mapping *mapping) {
    const dn_kernel *kernel = s->kernel;
    const dn_view *input = &kernel->inputs[kernel->input_count - 1];
    int axis = kernel->axis;
    dn_add_axes_in_order(mapping, DN_ROW, input, ~dn_axis_bit(axis));
    dn_add_axis(mapping, DN_COLUMN, axis);
    lines l = {dn_extent(&input->shape, mapping, DN_ROW), input->shape.dims[axis]};
    // A scatter's updates may cover only a corner of its output.
    dn_view output = kernel->output;
    output.shape = dn_shape_with(input->shape, axis, output.shape.dims[axis]);
    l.input = dn_bind(s, input, mapping, DN_NARROW, NULL);
    l.output = dn_bind_output(s, &output, mapping, DN_NARROW);

    dn_define_size(s, "rows", l.rows);
    dn_define_size(s, "columns", l.columns);
    dn_print(&s->body, "alias Value = %s;\nfn load(row: u32, column: u32) -> Value { return %s; }\n",
             dn_wgsl_type(l.input.type), dn_emit_read(s, &l.input));
    dn_print(&s->body, "fn store(row: u32, column: u32, value: %s) { %s }\n", dn_wgsl_type(l.output.type),
             dn_emit_store(s, &l.output, "value"));
    if (kernel->kind != DN_KERNEL_SORT)
        dn_print(&s->body, "fn combine(a: Value, b: Value) -> Value { return %s; }\n",
                 dn_emit_operation(s, kernel->op, kernel->type, "a", "b"));
    return l;
}

void dn_write_scan(dn_shader *s) {
    dn_mapping mapping = {0};
    lines l = print_lines(s, &mapping);
    dn_type type = s->kernel->type;
    dn_print(&s->body, "fn identity() -> Value { return %s; }\n",
             dn_emit_number(s, type, dn_identity_of(s->kernel->op, type)));
    dn_define(s, "THREADS",
              dn_power_of_two(dn_dim_bucket(l.columns) / 16, s->codegen->limits->group_threads));
    dn_shader_end(s, dn_wgsl_scan, l.rows);
}

// For a kernel of several passes, prints `pass_number`, and `present(row, column)`, which reads the output.
static void print_passes(dn_shader *s, const dn_shader_operand *output) {
    dn_print(&s->head, "fn pass_number() -> u32 { return %s; }\n",
             dn_emit_parameter(s, (dn_parameter){.kind = DN_PASS_NUMBER}));
    const char *present = dn_emit(s, "b%d[%s]", output->number, dn_emit_offset(s, output));
    dn_print(&s->body, "fn present(row: u32, column: u32) -> %s { return %s; }\n", dn_wgsl_type(output->type),
             output->type == DN_UINT32 ? dn_emit_from_bits(s, DN_UINT32, present) : present);
}

void dn_write_sort(dn_shader *s) {
    dn_mapping mapping = {0};
    lines l = print_lines(s, &mapping);
    const char *less = dn_is_float(l.input.type)
                           ? "real_precedes(a, b)"
                           : dn_emit(s, "%s != 0", dn_emit_operation(s, DN_LESS, l.input.type, "a", "b"));
    dn_print(&s->body, "fn precedes(%s) -> bool { return %s; }\n",
             s->kernel->descending ? "b: Value, a: Value" : "a: Value, b: Value", less);
    dn_define_size(s, "wanted", s->kernel->wanted);
    dn_define(s, "RUNS", DN_MERGED_RUNS);
    print_passes(s, &l.output);
    int spare = dn_declare(s, (dn_binding){DN_SCRATCH_BUFFER}, "u32", true);
    dn_print(&s->body, "fn spare(at: u32) -> u32 { return b%d[at]; }\n", spare);
    dn_print(&s->body, "fn put_spare(at: u32, position: u32) { b%d[at] = position; }\n", spare);
    s->step.scratch_bytes = dn_dim_times(dn_dim_mul(l.rows, l.columns), 4);
    end_with_thread_each(s, dn_wgsl_sort, dn_dim_mul(l.rows, l.columns));
}

void dn_write_scatter(dn_shader *s) {
    const dn_kernel *kernel = s->kernel;
    dn_mapping mapping = {0};
    lines l = print_lines(s, &mapping);
    dn_shader_operand indices = dn_bind(s, &kernel->inputs[0], &mapping, DN_NARROW, NULL);
    dn_print(&s->body, "fn place_of(row: u32, column: u32) -> u32 { return %s; }\n",
             dn_emit_index(s, indices.type, dn_emit_read(s, &indices), kernel->space.dims[kernel->axis],
                           kernel->checked, kernel->sources.count ? kernel->sources.items[0] : NULL));
    dn_define(s, "UPDATES", DN_UPDATES_A_PASS);
    print_passes(s, &l.output);
    end_with_thread_each(s, dn_wgsl_scatter, l.rows);
}

void dn_add_steps(const dn_codegen *codegen, const dn_kernel *kernel) {
    if (codegen->limits->webgl) codegen->limits->webgl->add_index_checks(codegen, kernel);
    dn_shader s = dn_shader_begin(codegen, kernel);
    dn_choose_gpu_variant(kernel, codegen->limits)->write(&s);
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
