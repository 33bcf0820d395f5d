// Row kernels on WebGL. Fragments cannot share work, so one draw leaves the totals of each row in scratch
// memory, a texel each, and the next is a map that reads them. A kernel with one result a row needs only the
// second.
//
// Where rows are long and few, each reduction takes two draws: one for the rows' parts, and one to combine
// them.
#include "gpu/webgl/draws.h"

enum { LONG_ROW = 2048, MIN_PARTS = 64, MAX_PARTS = 1024, MAX_NESTED_REDUCTIONS = 3 };

typedef struct rows {
    const dn_codegen *codegen;
    const dn_kernel *kernel;
    dn_mapping mapping;
    dn_dim count, length;
    int reductions, parts;
    uint8_t numbers[UINT8_MAX + 1]; // of the reductions, among the instructions
} rows;

static const dn_instruction *reduction(const rows *r, int which) {
    return &r->kernel->instructions.items[r->numbers[which]];
}

static const char *lanes_of(const dn_instruction *step) {
    return dn_type_size(dn_compute_type(step->type)) == 8 ? "xy" : "x";
}

static const char *emit_scratch(dn_shader *s, int buffer, const dn_instruction *step, const char *place) {
    return dn_emit(s, "bitcast<%s>(b%d[%s].%s)", dn_wgsl_type(step->type), buffer, place, lanes_of(step));
}

static const char *emit_texel(dn_shader *s, const dn_instruction *step, const char *value) {
    return dn_emit(s, lanes_of(step)[1] ? "vec4u(%s, 0u, 0u)" : "vec4u(bitcast<u32>(%s))", value);
}

static void open_fold(dn_shader *s, const dn_instruction *step, const char *name) {
    dn_print(&s->body, "fn %s(row: u32, part: u32) -> %s {\nvar total = %s;\n", name,
             dn_wgsl_type(step->type), dn_emit_number(s, step->type, dn_identity_of(step->op, step->type)));
}

static void close_fold(dn_shader *s, const dn_instruction *step, const char *value) {
    dn_print(&s->body, "total = %s;\n}\nreturn total;\n}\n",
             dn_emit_operation(s, step->op, step->type, "total", value));
}

// Prints `totalN(row)` for each reduction N. It reads the buffer `totals`, or computes if that is -1.
static void print_totals(dn_shader *s, const rows *r, int totals) {
    for (int which = 0; which < r->reductions; which++) {
        const dn_instruction *step = reduction(r, which);
        const char *place = dn_emit(s, "row * %du + %du", r->reductions, which);
        dn_print(&s->body, "fn total%d(row: u32) -> %s { return %s; }\n", r->numbers[which],
                 dn_wgsl_type(step->type),
                 totals < 0 ? dn_emit(s, "fold%d(row, 0u)", which) : emit_scratch(s, totals, step, place));
    }
}

// Prints `foldN(row, part)` for the Nth reduction. The operands must have been bound.
static void print_folds(dn_shader *s, const rows *r) {
    for (int which = 0; which < r->reductions; which++) {
        const dn_instruction *step = reduction(r, which);
        open_fold(s, step, dn_emit(s, "fold%d", which));
        for (int i = 0; i < r->numbers[which]; i++)
            if (r->kernel->instructions.items[i].per_row) dn_print_instruction(s, i);
        dn_print(&s->body, "for (var column = part; column < %s; column += %du) {\n",
                 dn_emit_dim(s, r->length), r->parts);
        dn_print_element(s, step->a);
        close_fold(s, step, dn_emit(s, "v%d", step->a));
    }
}

static dn_shader begin(const rows *r) {
    dn_shader s = dn_shader_begin(r->codegen, r->kernel);
    s.step.scratch_bytes = dn_dim_times(r->count, (int64_t)DN_TEXEL_BYTES * DN_MAX(r->reductions, r->parts));
    return s;
}

static int declare_scratch(dn_shader *s, int buffer, bool written) {
    return dn_declare(s, (dn_binding){buffer}, "vec4u", written);
}

static const char *emit_total_store(dn_shader *s, const rows *r, int totals, int which,
                                    const char *function) {
    const char *value = dn_emit(s, "%s(texel / %du, 0u)", function, r->reductions);
    return dn_emit(s, "if (texel %% %du == %du) { b%d[texel] = %s; }\n", r->reductions, which, totals,
                   emit_texel(s, reduction(r, which), value));
}

// A draw covers whole rows of a texture, and so may pass the last of `texels`.
static void end(dn_shader *s, dn_dim texels, const char *shade) {
    dn_end_draw(s, texels, dn_emit(s, "if (texel >= %s) { return; }\n%s", dn_emit_dim(s, texels), shade));
}

static void add_totals_draw(const rows *r) {
    dn_shader shader = begin(r), *s = &shader;
    dn_bind_operands(s, r->kernel->operands.items, &r->mapping, DN_NARROW);
    int totals = declare_scratch(s, DN_SCRATCH_BUFFER, true);
    print_totals(s, r, -1);
    print_folds(s, r);
    dn_text shade = {r->codegen->passing};
    for (int which = 0; which < r->reductions; which++)
        dn_print(&shade, "%s", emit_total_store(s, r, totals, which, dn_emit(s, "fold%d", which)));
    end(s, dn_dim_times(r->count, r->reductions), dn_string(&shade));
}

static void add_parts_draw(const rows *r, int which) {
    dn_shader shader = begin(r), *s = &shader;
    dn_bind_operands(s, r->kernel->operands.items, &r->mapping, DN_NARROW);
    print_totals(s, r, declare_scratch(s, DN_SCRATCH_BUFFER, false));
    print_folds(s, r);
    int parts = declare_scratch(s, DN_SECOND_SCRATCH_BUFFER, true);
    const char *value = dn_emit(s, "fold%d(texel / %du, texel %% %du)", which, r->parts, r->parts);
    end(s, dn_dim_times(r->count, r->parts),
        dn_emit(s, "b%d[texel] = %s;", parts, emit_texel(s, reduction(r, which), value)));
}

static void add_combining_draw(const rows *r, int which) {
    dn_shader shader = begin(r), *s = &shader;
    const dn_instruction *step = reduction(r, which);
    int parts = declare_scratch(s, DN_SECOND_SCRATCH_BUFFER, false),
        totals = declare_scratch(s, DN_SCRATCH_BUFFER, true);
    open_fold(s, step, "combined");
    dn_print(&s->body, "for (var at = row * %du; at < (row + 1u) * %du; at++) {\n", r->parts, r->parts);
    close_fold(s, step, emit_scratch(s, parts, step, "at"));
    end(s, dn_dim_times(r->count, r->reductions), emit_total_store(s, r, totals, which, "combined"));
}

static void add_map_draw(const rows *r, bool has_totals) {
    const dn_kernel *kernel = r->kernel;
    dn_shader shader = has_totals ? begin(r) : dn_shader_begin(r->codegen, kernel), *s = &shader;
    int lanes = dn_is_wide(&kernel->output, &r->mapping, DN_COLUMN) ? 4 : 1;
    dn_print_finish(s, kernel->operands.items, &kernel->output, &r->mapping, lanes);
    dn_define(s, "LANES", lanes);
    print_totals(s, r, has_totals ? declare_scratch(s, DN_SCRATCH_BUFFER, false) : -1);
    if (!has_totals) print_folds(s, r);
    dn_shader_end(s, dn_wgsl_map, dn_fixed(0));
}

void dn_write_row_draws(dn_shader *s) {
    const dn_codegen *codegen = s->codegen;
    const dn_kernel *kernel = s->kernel;
    rows r = {codegen, kernel, .parts = 1};
    bool per_row = kernel->instructions.items[kernel->instructions.count - 1].per_row;
    const dn_view *read = per_row && kernel->operands.count ? &kernel->operands.items[0] : &kernel->output;
    dn_add_axes_in_order(&r.mapping, DN_ROW, &kernel->output, ~kernel->reduced);
    dn_add_axes_in_order(&r.mapping, DN_COLUMN, read, kernel->reduced);
    r.count = dn_extent(&kernel->space, &r.mapping, DN_ROW);
    r.length = dn_extent(&kernel->space, &r.mapping, DN_COLUMN);
    for (int i = 0; i < kernel->instructions.count; i++)
        if (kernel->instructions.items[i].action == DN_DO_REDUCE) r.numbers[r.reductions++] = (uint8_t)i;

    // The questions are guarded, since a fragment that loops for too long gets its context taken away.
    int64_t longest = LONG_ROW;
    for (; r.parts < MAX_PARTS && dn_dim_less(dn_fixed(longest), r.length); longest *= 4)
        r.parts = r.parts > 1 ? 2 * r.parts : MIN_PARTS;
    bool one_by_one = r.parts > 1 || r.reductions > MAX_NESTED_REDUCTIONS;
    bool has_totals = r.reductions && (one_by_one || !per_row);
    dn_dim max_rows =
        dn_fixed(codegen->limits->binding_bytes / DN_TEXEL_BYTES / DN_MAX(r.reductions, r.parts));
    if (has_totals && dn_dim_less(max_rows, r.count))
        dn_fail(codegen->lasting->error, DN_UNSUPPORTED,
                "a kernel over %s has more totals than the GPU can bind", dn_shape_text(&kernel->space).text);

    for (int which = 0; one_by_one && which < r.reductions; which++) {
        add_parts_draw(&r, which);
        add_combining_draw(&r, which);
    }
    if (has_totals && !one_by_one) add_totals_draw(&r);
    add_map_draw(&r, has_totals);
}
