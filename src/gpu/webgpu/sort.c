// Sorts, and scatters, which sort their updates where a row has many.
#include "gpu/webgpu/variants.h"

// What one thread may do in a pass, one after another. Sorted updates do not wait for each other's stores.
enum { UPDATES_A_PASS = 4096, SORTED_UPDATES_A_PASS = 32768, MAX_UNSORTED_UPDATES = 128 };

static const dn_shape *lines_of(const dn_kernel *kernel) {
    return &kernel->inputs[kernel->input_count - 1].shape;
}

// Enough rows fill the GPU by themselves.
static bool sorts_updates(const dn_kernel *scatter, const dn_gpu_limits *limits) {
    const dn_shape *updates = lines_of(scatter);
    dn_shape rows = dn_shape_with(*updates, scatter->axis, dn_fixed(1));
    return dn_dim_bucket(updates->dims[scatter->axis]) > DN_MIN(MAX_UNSORTED_UPDATES, limits->busy_threads) &&
           dn_dim_bucket(dn_shape_count(&rows)) < DN_MAX(limits->busy_threads / 256, 8);
}

// A list of positions to spare, and for a scatter the sorted one too.
dn_scratch dn_sort_scratch(const dn_kernel *kernel, const dn_gpu_limits *limits) {
    int64_t bytes = 4 * dn_shape_count_now(lines_of(kernel));
    if (kernel->kind == DN_KERNEL_SORT) return (dn_scratch){bytes};
    return sorts_updates(kernel, limits) ? (dn_scratch){bytes, bytes} : (dn_scratch){0};
}

static void print_pass_number(dn_shader *s) {
    dn_print(&s->head, "fn pass_number() -> u32 { return %s; }\n",
             dn_emit_parameter(s, (dn_parameter){.kind = DN_PASS_NUMBER}));
}

// Prints `store`, and `present(row, column)`, which reads the output.
static void print_output(dn_shader *s, const dn_mapping *mapping) {
    dn_shader_operand output = dn_print_line_stores(s, mapping);
    const char *present = dn_emit(s, "b%d[%s]", output.number, dn_emit_offset(s, &output));
    const char *type = dn_wgsl_type(output.type);
    dn_print(&s->body, "fn present(row: u32, column: u32) -> %s { return %s(%s); }\n", type, type,
             output.type == DN_UINT32 ? dn_emit_from_bits(s, DN_UINT32, present) : present);
}

// For a shader that has `key_of`, `precedes`, `sorted` and `put_sorted`.
static void end_sort(dn_shader *s, const dn_lines *l, dn_dim wanted) {
    enum { BISECTIONS = 12 };
    dn_dim count = dn_dim_mul(l->rows, l->columns);
    dn_define_size(s, "wanted", wanted);
    dn_define(s, "RUNS", DN_MERGED_RUNS);
    print_pass_number(s);
    dn_print_scratch(s, DN_SCRATCH_BUFFER, "u32", "spare", "put_spare");
    s->step.scratch_bytes = dn_dim_times(count, 4);
    s->step.sorted = l->columns;
    s->step.work = dn_dim_times(count, DN_MERGED_RUNS * DN_COMPARISON_WORK * BISECTIONS);
    dn_end_with_thread_each(s, dn_wgsl_sort, count);
}

void dn_write_sort(dn_shader *s) {
    dn_mapping mapping = {0};
    dn_lines l = dn_print_line_loads(s, &mapping);
    print_output(s, &mapping);
    const char *less = dn_is_float(l.input.type)
                           ? "real_precedes(a, b)"
                           : dn_emit(s, "%s != 0", dn_emit_operation(s, DN_LESS, l.input.type, "a", "b"));
    dn_print(&s->body,
             "fn precedes(%s) -> bool { return %s; }\n"
             "fn key_of(row: u32, column: u32) -> Value { return load(row, column); }\n"
             "fn sorted(row: u32, rank: u32) -> u32 { return u32(present(row, rank)); }\n"
             "fn put_sorted(row: u32, rank: u32, position: u32) { store(row, rank, i32(position)); }\n",
             s->kernel->descending ? "b: Value, a: Value" : "a: Value, b: Value", less);
    end_sort(s, &l, s->kernel->wanted);
}

// ---- Scatters

// Prints the updates' loads, and a function of that name which gives the place of each.
static dn_lines print_updates(dn_shader *s, dn_mapping *mapping, const char *name) {
    const dn_kernel *kernel = s->kernel;
    dn_lines l = dn_print_line_loads(s, mapping);
    dn_shader_operand indices = dn_bind(s, &kernel->inputs[0], mapping, DN_NARROW, NULL);
    dn_print(&s->body, "fn %s(row: u32, column: u32) -> u32 { return %s; }\n", name,
             dn_emit_index(s, indices.type, dn_emit_read(s, &indices), kernel->space.dims[kernel->axis],
                           kernel->checked, kernel->sources.count ? kernel->sources.items[0] : NULL));
    return l;
}

static void print_order(dn_shader *s, const dn_lines *l, bool is_written) {
    dn_print_scratch(s, DN_SECOND_SCRATCH_BUFFER, "u32", "order", is_written ? "put_order" : NULL);
    dn_print(&s->body, "fn sorted(row: u32, rank: u32) -> u32 { return order(row * columns() + rank); }\n");
    s->step.second_scratch_bytes = dn_dim_times(dn_dim_mul(l->rows, l->columns), 4);
}

static void write_sort_of_updates(dn_shader *s) {
    dn_mapping mapping = {0};
    dn_lines l = print_updates(s, &mapping, "key_of");
    print_order(s, &l, true);
    dn_print(&s->body, "fn precedes(a: u32, b: u32) -> bool { return a < b; }\n"
                       "fn put_sorted(row: u32, rank: u32, position: u32) { put_order(row * columns() + "
                       "rank, position); }\n");
    end_sort(s, &l, l.columns);
}

void dn_write_scatter(dn_shader *s) {
    bool is_sorted = sorts_updates(s->kernel, s->codegen->limits);
    if (is_sorted) write_sort_of_updates(s);
    dn_mapping mapping = {0};
    dn_lines l = print_updates(dn_next_step(s), &mapping, "place_of");
    print_output(s, &mapping);
    print_pass_number(s);
    if (is_sorted) print_order(s, &l, false);
    s->step.updates = l.columns;
    dn_define(s, "UPDATES", s->step.updates_a_pass = is_sorted ? SORTED_UPDATES_A_PASS : UPDATES_A_PASS);
    dn_dim updates = dn_dim_mul(l.rows, dn_dim_min(l.columns, dn_fixed(s->step.updates_a_pass)));
    s->step.work = dn_dim_times(updates, 4 * DN_COMPARISON_WORK);
    dn_end_with_thread_each(s, is_sorted ? dn_wgsl_sorted_scatter : dn_wgsl_scatter,
                            is_sorted ? updates : l.rows);
}
