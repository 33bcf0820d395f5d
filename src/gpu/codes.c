// How the products in heavy.c read quantised weights.
#include "gpu/shader.h"

enum { X, WEIGHTS, X_ZERO, WEIGHT_ZEROS, CODES = WEIGHTS, SCALES, ZERO_POINTS };
enum { MOST_DIRECT_ROWS = 4, MOST_SLICES = 32, THREADS = 128 };

// An element as a float32: for blocks the one `at` a place, and otherwise by the mapping.
static const char *spell_element(dn_shader *s, int input, dn_mapping *mapping) {
    const dn_view *view = &s->kernel->inputs[input];
    const dn_buffer *buffer = dn_buffer_of(s->shop->plan, view);
    if (buffer->kind == DN_BUFFER_NUMBER)
        return dn_spell(s, "f32(%s)", dn_spell_number(s, buffer->type, buffer->number));
    dn_access access = dn_bind(s, view, mapping, DN_NARROW, NULL);
    return dn_spell(s, "f32(read%d(%s))", access.number,
                    s->kernel->quantization.format == DN_QUANT_BLOCKS ? "at" : dn_spell_offset(s, &access));
}

// ---- Integers

const char *dn_spell_input_zero(dn_shader *s) {
    return spell_element(s, X_ZERO, &(dn_mapping){0});
}

const char *dn_spell_weight_zeros(dn_shader *s) {
    dn_print(&s->head, "fn weight_zero(column: u32) -> f32 { return %s; }\n",
             spell_element(s, WEIGHT_ZEROS, &(dn_mapping){.of[DN_COLUMN] = {1, {0}}}));
    dn_print(&s->head,
             "fn weight_zeros(c: u32) -> mat4x4f {\nlet four = "
             "vec4f(weight_zero(c), weight_zero(c + 1u), weight_zero(c + 2u), weight_zero(c + 3u));\n"
             "return mat4x4f(four, four, four, four);\n}\n");
    return "weight_zeros(batch * columns() + column)";
}

// ---- Blocks

static int64_t depth_of(const dn_kernel *kernel) {
    return dn_dim_now(kernel->inputs[X].shape.dims[kernel->space.rank - 1]);
}

// Prints `load_codes`, `four_codes`, `scale_of` and `zero_of`, and gives the count of units in a column.
static int print_decoding(dn_shader *s, const char *unit, int unit_bytes) {
    const dn_kernel *kernel = s->kernel;
    int bits = kernel->quantization.bits, size = kernel->quantization.block_size;
    int blocks = (int)((depth_of(kernel) + size - 1) / size), units = blocks * (size * bits / 8 / unit_bytes);
    dn_define(s, "BITS", bits);
    dn_define(s, "BLOCK", size);
    dn_define(s, "BLOCKS", blocks);
    dn_define(s, "UNITS", units);
    dn_print(&s->body, "fn load_codes(at: u32) -> %s { return unit%d(at); }\n", unit,
             dn_bind_units(s, kernel->inputs[CODES].buffer, unit, unit_bytes));
    dn_print(&s->body, "fn four_codes(word: u32, k: u32) -> vec4f {\n"
                       "return vec4f((vec4u(word) >> (k * BITS %% 32u + vec4u(0, 1, 2, 3) * BITS)) & "
                       "vec4u((1u << BITS) - 1u));\n}\n");

    const char *head = "(column: u32, block: u32) -> f32 {\nlet at = column *",
               *zero = "f32(1u << (BITS - 1u))";
    dn_print(&s->body, "fn scale_of%s BLOCKS + block;\nreturn %s;\n}\n", head,
             spell_element(s, SCALES, NULL));
    bool has_zeros = kernel->input_count > ZERO_POINTS;
    if (has_zeros) zero = spell_element(s, ZERO_POINTS, NULL);
    if (has_zeros && dn_buffer_of(s->shop->plan, &kernel->inputs[ZERO_POINTS])->type == DN_UINT8)
        dn_print(&s->body,
                 "fn zero_of%s ((BLOCKS * BITS + 7u) / 8u) + block * BITS / 8u;\n"
                 "return f32(extractBits(u32(%s), block * BITS %% 8u, BITS));\n}\n",
                 head, zero);
    else
        dn_print(&s->body, "fn zero_of%s BLOCKS + block;\nreturn %s;\n}\n", head, zero);
    return units;
}

void dn_print_block_lines(dn_shader *s) {
    print_decoding(s, "u32", 4);
    dn_print(&s->body, "fn line_of_b(batch: u32, tap: u32, k: u32, wanted: u32) -> vec4f {\n"
                       "let column = min(wanted, columns() - 1u);\n"
                       "let codes = four_codes(load_codes(column * UNITS + k * BITS / 32u), k);\n"
                       "return (codes - zero_of(column, k / BLOCK)) * scale_of(column, k / BLOCK);\n}\n");
}

bool dn_end_thin_block_product(dn_shader *s, dn_dim rows, dn_dim columns) {
    const dn_quantization *blocks = &s->kernel->quantization;
    if (dn_likely(rows) > MOST_DIRECT_ROWS || blocks->block_size * blocks->bits % 128) return false;
    int units = print_decoding(s, "vec4u", 16), turns = (units + MOST_SLICES - 1) / MOST_SLICES;
    int slices = (units + turns - 1) / turns, across = THREADS / slices;
    s->height = 32 / blocks->bits;
    s->width = 4;
    dn_define(s, "SLICES", slices);
    dn_define(s, "ACROSS", across);
    dn_define_size(s, "rows", rows);
    dn_define_size(s, "depth", dn_fixed(depth_of(s->kernel)));
    dn_shader_end(s, dn_wgsl_codes, dn_dim_mul(rows, dn_dim_div_up(columns, dn_fixed(4 * across))));
    return true;
}
