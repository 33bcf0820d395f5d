// Attention: in tiles where there are many queries, and otherwise with a thread for each key.
#include "gpu/webgpu/variants.h"

enum { THREADS = 128, TALLEST_BAND = 4, ENOUGH_GROUPS = 128, VALUES_AT_ONCE = 8 };
enum { TILE_KEYS = 64, MIN_TILED_QUERIES = 32, MAX_TILED_COLUMNS = 256 };

// Fewer keys than this take less time than the dispatch that joins the parts.
enum { MAX_WHOLE_KEYS = 1024, MAX_PARTS = 16, MIN_BUSY_THREADS = 1024 };

static const dn_staging STAGING = {.height = 4, .width = 2, .across = 8, .down = 16, .quads = 8};

typedef struct layout {
    dn_mapping mapping;
    dn_dim batches, rows, keys, columns;
    bool is_tiled, decodes;
    int band, threads, parts; // a band is a workgroup's queries
} layout;

static dn_dim part_bytes(const layout *l) {
    return dn_dim_times(dn_dim_mul(l->batches, l->rows),
                        l->parts * (1 + dn_parts(dn_dim_now(l->columns), 4)) * 16);
}

// A tiled workgroup waits for its loads, so it takes more threads than usual to keep the cores busy.
static int choose_parts(const layout *l, int busy_threads) {
    if (!l->is_tiled && !dn_dim_less(dn_fixed(DN_MIN(MAX_WHOLE_KEYS, busy_threads)), l->keys)) return 1;
    int64_t threads = dn_dim_bucket(l->batches) * dn_parts(dn_dim_bucket(l->rows), l->band) * l->threads;
    int64_t wanted = DN_MAX(busy_threads + (l->is_tiled ? busy_threads / 2 : 0), MIN_BUSY_THREADS);
    int64_t keys = dn_dim_bucket(l->keys),
            fewest_keys = DN_MIN(l->is_tiled ? 2 * TILE_KEYS : l->threads, busy_threads);
    return (int)DN_MAX(DN_MIN(DN_MIN((wanted + threads / 2) / threads, keys / fewest_keys), MAX_PARTS), 1);
}

static layout choose_layout(const dn_kernel *kernel, const dn_gpu_limits *limits) {
    int last = kernel->space.rank - 1;
    layout l = {.rows = kernel->space.dims[last - 1],
                kernel->space.dims[last],
                kernel->output.shape.dims[last],
                .parts = 1};
    for (int axis = 0; axis <= last; axis++)
        dn_add_axis(&l.mapping, axis == last ? DN_COLUMN : axis == last - 1 ? DN_ROW : DN_BATCH, axis);
    l.batches = dn_extent(&kernel->space, &l.mapping, DN_BATCH);
    int64_t rows = dn_dim_bucket(l.rows), queries = dn_dim_bucket(l.batches) * rows;
    bool modifies_weights = kernel->attention.weight >= 0;
    l.is_tiled = limits->options & DN_TILED_ATTENTION && !modifies_weights && rows >= MIN_TILED_QUERIES &&
                 queries >= limits->busy_threads / 32 && dn_dim_now(l.columns) <= MAX_TILED_COLUMNS;
    // A decoder's step has a workgroup a head, too few to hide the waits, and ever more keys.
    l.decodes = queries < ENOUGH_GROUPS && dn_dim_is(l.rows, 1) && !dn_is_fixed(l.keys);
    l.band = l.is_tiled ? dn_tile_rows(STAGING)
                        : dn_power_of_two(DN_MIN(rows, queries / ENOUGH_GROUPS), TALLEST_BAND);
    l.threads = l.is_tiled ? STAGING.across * STAGING.down : l.decodes ? limits->group_threads : THREADS;
    if (!modifies_weights) l.parts = choose_parts(&l, limits->busy_threads);
    if (l.parts > 1 && dn_dim_less(dn_fixed(limits->binding_bytes), part_bytes(&l))) l.parts = 1;
    return l;
}

dn_scratch dn_attention_scratch(const dn_kernel *kernel, const dn_gpu_limits *limits) {
    layout l = choose_layout(kernel, limits);
    return (dn_scratch){l.parts > 1 ? dn_dim_now(part_bytes(&l)) : 0};
}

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
    const struct dn_attention_layout *given = &s->kernel->attention;
    dn_bind_operands(s, s->kernel->operands.items, mapping, DN_NARROW);
    print_modifier(s, "modified_score", given->score);
    print_modifier(s, "modified_weight", given->weight);
    print_row_operand(s, "first_key(batch: u32, row: u32) -> i32", given->first_key, mapping, "0");
    print_row_operand(s, "end_key(batch: u32, row: u32) -> i32", given->end_key, mapping, "i32(keys())");
    print_row_operand(s, "sink(batch: u32, row: u32) -> f32", given->sinks, mapping, "0.0");
    dn_define_flag(s, "HAS_BOUNDS", given->first_key >= 0 || given->end_key >= 0);
    dn_define_flag(s, "HAS_SINK", given->sinks >= 0);
    dn_define_flag(s, "MODIFIES_WEIGHTS", given->weight >= 0);
}

// Prints softmax.wgsl, and `store(batch, row, first, four)` if the step writes the output.
static void print_results(dn_shader *s, const layout *l, bool stores) {
    dn_undefined_rows undefined = s->kernel->attention.undefined_rows;
    dn_define_flag(s, "ZERO_IF_HIDDEN", undefined != DN_GIVE_NAN);
    dn_define_flag(s, "ZERO_IF_NAN", undefined == DN_ZERO_ALWAYS);
    dn_define(s, "PARTS", l->parts);
    dn_define_size(s, "batches", l->batches);
    dn_define_size(s, "rows", l->rows);
    dn_define_size(s, "columns", l->columns);
    dn_print_template(s, dn_wgsl_softmax);
    dn_print(&s->body, "fn store(batch: u32, row: u32, first: u32, four: vec4f) {%s\n", stores ? "" : "}");
    if (!stores) return;
    dn_shader_operand out = dn_bind_output(s, &s->kernel->output, &l->mapping, DN_COLUMN);
    dn_print_store_four(s, &out, "columns");
}

static void write_parts(dn_shader *s, const layout *l) {
    const dn_kernel *kernel = s->kernel;
    print_loader(s, "query", &kernel->inputs[DN_QUERIES], &l->mapping);
    print_loader(s, "key", &kernel->inputs[DN_KEYS], &l->mapping);
    print_loader(s, "value", &kernel->inputs[DN_VALUES], &l->mapping);
    print_softmax_settings(s, &l->mapping);
    print_results(s, l, l->parts == 1);
    if (l->parts == 1)
        dn_print(&s->head, "fn put_part(i: u32, value: vec4f) {}\n");
    else
        dn_print_scratch(s, DN_SCRATCH_BUFFER, "vec4f", NULL, "put_part");
    dn_define(s, "DEPTH", (int)dn_dim_now(kernel->inputs[0].shape.dims[kernel->space.rank - 1]));
    dn_define_size(s, "keys", l->keys);
    dn_print_template(s, dn_wgsl_scores);

    if (l->is_tiled) {
        dn_print_staging(s, STAGING, NULL);
        dn_define(s, "CHUNKS", s->count = (int)dn_parts(dn_dim_now(l->columns), TILE_KEYS));
    } else {
        dn_define(s, "HEIGHT", s->height = l->band);
        dn_define(s, "THREADS", l->threads);
        dn_define(s, "AT_ONCE", s->width = l->decodes ? VALUES_AT_ONCE : 1);
        dn_define(s, "ACROSS", dn_power_of_two(dn_parts(dn_dim_now(l->columns), 4), THREADS));
    }
    dn_dim bands = dn_dim_mul(l->batches, dn_dim_div_up(l->rows, dn_fixed(l->band)));
    dn_end_run(s, l->is_tiled ? dn_wgsl_tiled_attention : dn_wgsl_attention, dn_dim_times(bands, l->parts),
               l->threads);
}

void dn_write_attention(dn_shader *s) {
    layout l = choose_layout(s->kernel, s->codegen->limits);
    write_parts(s, &l);
    if (l.parts == 1) return;
    print_results(dn_next_step(s), &l, true);
    dn_print_scratch(s, DN_SCRATCH_BUFFER, "vec4f", "get_part", NULL);
    s->step.scratch_bytes = part_bytes(&l);
    s->step.work = dn_dim_times(part_bytes(&l), DN_LOAD_WORK / 4);
    dn_end_with_thread_each(s, dn_wgsl_attention_parts,
                            dn_dim_times(dn_dim_mul(l.batches, l.rows), dn_parts(dn_dim_now(l.columns), 4)));
}
