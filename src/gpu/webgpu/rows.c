// Row kernels. Each reduction is a pass over the row that computes its elements afresh, from the cache.
//
// Where rows are long and few, each is cut into parts. Then every pass is a dispatch of its own, which leaves
// the result of each part in scratch memory for the later ones to combine.
#include "gpu/webgpu/variants.h"

enum { LONG_ROW = 16384, MAX_PARTS = 256, ELEMENTS_A_THREAD = 16 };

typedef struct layout {
    dn_mapping mapping;
    dn_dim rows, columns;
    bool rows_adjoin;            // in memory, so neighbouring threads take neighbouring rows
    int group_rows, row_threads; // rows in a workgroup, and threads on each
    int parts;
    bool subgroups;
} layout;

// The view that has the most to say about where the elements lie.
static const dn_view *fullest_view(const dn_kernel *kernel) {
    const dn_view *fullest = &kernel->output;
    int most = -1;
    for (int i = 0; i < kernel->operands.count; i++) {
        const dn_view *view = &kernel->operands.items[i];
        int strided = 0;
        for (int axis = 0; axis < view->shape.rank; axis++) strided += !dn_dim_is(view->strides[axis], 0);
        if (strided > most) fullest = view;
        most = DN_MAX(most, strided);
    }
    return fullest;
}

static bool suits_subgroups(const dn_kernel *kernel) {
    for (int i = 0; i < kernel->instructions.count; i++) {
        const dn_instruction *step = &kernel->instructions.items[i];
        if (step->action == DN_DO_REDUCE &&
            (!dn_is_float(step->type) || (step->op != DN_ADD && step->op != DN_MAX)))
            return false;
    }
    return true;
}

static layout choose_layout(const dn_codegen *codegen, const dn_kernel *kernel) {
    layout l = {.parts = 1};
    const dn_view *view = fullest_view(kernel);
    dn_add_axes_in_order(&l.mapping, DN_ROW, view, ~kernel->reduced);
    dn_add_axes_in_order(&l.mapping, DN_COLUMN, view, kernel->reduced);
    l.rows = dn_extent(&kernel->space, &l.mapping, DN_ROW);
    l.columns = dn_extent(&kernel->space, &l.mapping, DN_COLUMN);
    const dn_space_axes *kept = &l.mapping.of[DN_ROW];
    l.rows_adjoin = kept->count && dn_dim_is(view->strides[kept->axes[kept->count - 1]], 1);

    int64_t rows = dn_dim_bucket(l.rows), columns = dn_dim_bucket(l.columns);
    int threads = codegen->limits->group_threads,
        most = threads / (l.rows_adjoin ? dn_power_of_two(rows, 16) : 1);
    // As many threads as keep the GPU busy, and no fewer than read whole cache lines.
    l.row_threads = dn_power_of_two(
        DN_MIN(columns / 2, DN_MAX(codegen->limits->busy_threads / rows, l.rows_adjoin ? 1 : 32)), most);
    l.group_rows = dn_power_of_two(rows, DN_MAX(64 / l.row_threads, threads / most));
    l.subgroups = codegen->limits->options & DN_SUBGROUPS && l.row_threads >= 32 && !l.rows_adjoin &&
                  suits_subgroups(kernel);
    if (l.subgroups) l.group_rows = 1;
    int64_t groups = (rows + l.group_rows - 1) / l.group_rows;
    bool has_room = kernel->operands.count + dn_written_view_count(kernel) + 2 <=
                    codegen->limits->binding_count; // fault and scratch
    int enough = DN_MAX(codegen->limits->busy_threads / 64, MAX_PARTS);
    if (columns >= LONG_ROW / l.group_rows && has_room)
        l.parts =
            dn_power_of_two(DN_MIN(enough / groups, columns / l.row_threads / ELEMENTS_A_THREAD), MAX_PARTS);
    return l;
}

// Opens a loop over the thread's columns that computes some results, a bit for each. It counts by ones, so
// that a driver can unroll it and have several loads under way.
static void print_pass(dn_shader *s, uint64_t results) {
    dn_print(&s->body, "for (var turn = 0u; turn < (columns() + parts() * ROW_THREADS - 1u) / (parts() * "
                       "ROW_THREADS); turn++) {\n"
                       "let column = (turn * parts() + part) * ROW_THREADS + member;\n"
                       "if (columns() %% (parts() * ROW_THREADS) != 0u && column >= columns()) { break; }\n");
    dn_print_elements(s, results);
}

static void print_fold(dn_shader *s, int number, const char *other) {
    const dn_instruction *step = &s->kernel->instructions.items[number];
    const char *own = dn_emit(s, "v%d", number);
    dn_print(&s->body, "%s = %s;\n}\n", own, dn_emit_operation(s, step->op, step->type, own, other));
}

// Leaves the whole row's result in each thread's variable.
static void print_meeting(dn_shader *s, int number) {
    const char *type = dn_wgsl_type(s->kernel->instructions.items[number].type);
    dn_print(&s->body,
             "for (var gap = ROW_THREADS / 2u; gap > 0u; gap /= 2u) {\n"
             "if (member >= gap && member < 2u * gap) { shared_%s[thread] = v%d; }\n"
             "workgroupBarrier();\nif (member < gap) {\n",
             type, number);
    print_fold(s, number, dn_emit(s, "shared_%s[thread + gap * SPACING]", type));
    dn_print(
        &s->body,
        "}\nif (ROW_THREADS > 1u) {\nif (member == 0u) { shared_%s[thread] = v%d; }\nworkgroupBarrier();\n"
        "v%d = shared_%s[thread - member * SPACING];\n}\n",
        type, number, number, type);
}

// The same, where a row has a whole workgroup. It takes two barriers, however many the threads.
static void print_subgroup_meeting(dn_shader *s, int number) {
    const dn_instruction *step = &s->kernel->instructions.items[number];
    dn_print(&s->body,
             "v%d = subgroup_%s(v%d);\nif (subgroups > 1u) {\nworkgroupBarrier();\n"
             "if (subgroupElect()) { shared_f32[subgroup] = v%d; }\nworkgroupBarrier();\n"
             "v%d = shared_f32[0];\nfor (var other = 1u; other < subgroups; other++) {\n",
             number, step->op == DN_ADD ? "add" : "max", number, number, number);
    print_fold(s, number, "shared_f32[other]");
    dn_print(&s->body, "}\n");
}

static void print_store(dn_shader *s, const layout *l, const dn_view *view, int result) {
    dn_shader_operand out = dn_bind_output(s, view, &l->mapping, DN_NARROW);
    dn_print(&s->body, "%s\n", dn_emit_store(s, &out, dn_emit(s, "v%d", result)));
}

static void print_stores(dn_shader *s, const layout *l) {
    const dn_kernel *kernel = s->kernel;
    int last = kernel->instructions.count - 1;
    bool per_row = kernel->instructions.items[last].per_row;
    dn_print(&s->body, "if (!stores) { return; }\n");
    if (per_row) {
        dn_print(&s->body, "if (member == 0u && part == 0u) {\n");
        print_store(s, l, &kernel->output, last);
        dn_print(&s->body, "}\n");
    }
    uint64_t results = per_row ? 0 : UINT64_C(1) << last;
    for (int i = 0; i < kernel->side_outputs.count; i++)
        results |= UINT64_C(1) << kernel->side_outputs.items[i].result;
    if (!results) return;
    print_pass(s, results);
    if (!per_row) print_store(s, l, &kernel->output, last);
    for (int i = 0; i < kernel->side_outputs.count; i++)
        print_store(s, l, &kernel->side_outputs.items[i].view, kernel->side_outputs.items[i].result);
    dn_print(&s->body, "}\n");
}

// `last` is the reduction whose parts this dispatch leaves in scratch memory, or -1 if it writes the output.
static void add_step(const dn_codegen *codegen, const dn_kernel *kernel, const layout *l, int reductions,
                     int last) {
    dn_shader shader = dn_shader_begin(codegen, kernel), *s = &shader;
    if (l->subgroups) s->step.options |= DN_SUBGROUPS;
    dn_bind_operands(s, kernel->operands.items, &l->mapping, DN_NARROW);
    int scratch = l->parts > 1 ? dn_declare(s, (dn_binding){DN_SCRATCH_BUFFER}, "vec2u", true) : 0;
    if (l->parts > 1) s->step.scratch_bytes = dn_dim_times(l->rows, INT64_C(8) * reductions * l->parts);
    dn_define(s, "ROWS", l->group_rows);
    dn_define(s, "ROW_THREADS", l->row_threads);
    dn_define_size(s, "parts", dn_fixed(l->parts));
    dn_define(s, "SPACING", l->rows_adjoin ? l->group_rows : 1);
    dn_define_size(s, "rows", l->rows);
    dn_define_size(s, "columns", l->columns);
    dn_print(&s->head, "const ROWS_ADJOIN = %s;\n", l->rows_adjoin ? "true" : "false");

    dn_print(&s->body, "fn work(row: u32, stores: bool, part: u32, member: u32, %s) {\n",
             l->subgroups ? "subgroup: u32, subgroups: u32" : "thread: u32");
    int end = last < 0 ? kernel->instructions.count : last + 1;
    for (int i = 0, reduction = 0; i < end; i++) {
        const dn_instruction *step = &kernel->instructions.items[i];
        if (step->action != DN_DO_REDUCE) {
            if (step->per_row) dn_print_instruction(s, i);
            continue;
        }
        const char *type = dn_wgsl_type(step->type),
                   *lane = dn_type_size(dn_compute_type(step->type)) == 8 ? "" : ".x";
        const char *parts = dn_emit(s, "(row * %du + %du) * parts()", reductions, reduction++);
        dn_print(&s->body, "var v%d = %s;\n", i,
                 dn_emit_number(s, step->type, dn_identity_of(step->op, step->type)));
        if (l->parts > 1 && i != last) {
            dn_print(&s->body, "for (var other = member; other < parts(); other += ROW_THREADS) {\n");
            print_fold(s, i, dn_emit(s, "bitcast<%s>(b%d[%s + other]%s)", type, scratch, parts, lane));
        } else {
            print_pass(s, UINT64_C(1) << step->a);
            print_fold(s, i, dn_emit(s, "v%d", step->a));
        }
        (l->subgroups ? print_subgroup_meeting : print_meeting)(s, i);
        if (i == last)
            dn_print(&s->body, "if (stores && member == 0u) { b%d[%s + part] = vec2u(bitcast<%s>(v%d)); }\n",
                     scratch, parts, *lane ? "u32" : "vec2u", i);
    }
    if (last < 0) print_stores(s, l);
    dn_print(&s->body, "}\n");
    dn_shader_end(s, l->subgroups ? dn_wgsl_subgroup_row : dn_wgsl_row,
                  dn_dim_times(dn_dim_div_up(l->rows, dn_fixed(l->group_rows)), l->parts));
}

void dn_write_rows(dn_shader *s) {
    const dn_codegen *codegen = s->codegen;
    const dn_kernel *kernel = s->kernel;
    layout l = choose_layout(codegen, kernel);
    int reductions = 0;
    for (int i = 0; i < kernel->instructions.count; i++)
        reductions += kernel->instructions.items[i].action == DN_DO_REDUCE;
    for (int i = 0; i < kernel->instructions.count && l.parts > 1; i++)
        if (kernel->instructions.items[i].action == DN_DO_REDUCE)
            add_step(codegen, kernel, &l, reductions, i);
    add_step(codegen, kernel, &l, reductions, -1);
}
