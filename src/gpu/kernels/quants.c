// How the products in heavy.c read quantised weights.
#include "gpu/codegen/shader.h"

enum { X, WEIGHTS, X_ZERO, WEIGHT_ZEROS, QUANTS = WEIGHTS, SCALES, ZERO_POINTS };

// An element as a float32: for blocks the one `at` a place, and otherwise by the mapping.
static const char *emit_element(dn_shader *s, int input, dn_mapping *mapping) {
    const dn_view *view = &s->kernel->inputs[input];
    const dn_buffer *buffer = dn_buffer_of(s->codegen->plan, view);
    if (buffer->kind == DN_BUFFER_NUMBER)
        return dn_emit(s, "f32(%s)", dn_emit_number(s, buffer->type, buffer->number));
    dn_shader_operand access = dn_bind(s, view, mapping, DN_NARROW, NULL);
    return dn_emit(s, "f32(read%d(%s))", access.number,
                   s->kernel->quantization.format == DN_QUANT_BLOCKS ? "at" : dn_emit_offset(s, &access));
}

// ---- Integers

const char *dn_emit_input_zero(dn_shader *s) {
    return emit_element(s, X_ZERO, &(dn_mapping){0});
}

const char *dn_emit_weight_zeros(dn_shader *s) {
    dn_print(&s->head, "fn weight_zero(column: u32) -> f32 { return %s; }\n",
             emit_element(s, WEIGHT_ZEROS, &(dn_mapping){.of[DN_COLUMN] = {1, {0}}}));
    dn_print(&s->head,
             "fn weight_zeros(c: u32) -> mat4x4f {\nlet four = "
             "vec4f(weight_zero(c), weight_zero(c + 1u), weight_zero(c + 2u), weight_zero(c + 3u));\n"
             "return mat4x4f(four, four, four, four);\n}\n");
    return "weight_zeros(batch * columns() + column)";
}

// ---- Blocks

// Of the axis along which the blocks run.
static int64_t length_of(const dn_kernel *kernel) {
    const dn_shape *shape = kernel->quantization.transposed ? &kernel->space : &kernel->inputs[X].shape;
    return dn_dim_now(shape->dims[kernel->space.rank - 1]);
}

static const char *emit_quants(dn_shader *s, int first_input, const char *unit, int unit_bytes) {
    return dn_emit(s, "unit%d(at)",
                   dn_bind_units(s, s->kernel->inputs[first_input + QUANTS].buffer, unit, unit_bytes));
}

static const char *emit_zero_point(dn_shader *s, int first_input) {
    const dn_kernel *kernel = s->kernel;
    if (dn_weight_input_count(kernel) < ZERO_POINTS) return "return f32(1u << (BITS - 1u));";
    const char *element = emit_element(s, first_input + ZERO_POINTS, NULL);
    if (dn_buffer_of(s->codegen->plan, &kernel->inputs[first_input + ZERO_POINTS])->type != DN_UINT8)
        return dn_emit(s, "let at = column * BLOCKS + block;\nreturn %s;", element);
    return dn_emit(s,
                   "let at = column * ((BLOCKS * BITS + 7u) / 8u) + block * BITS / 8u;\n"
                   "return f32(extractBits(u32(%s), block * BITS %% 8u, BITS));",
                   element);
}

int dn_print_decoding(dn_shader *s, const char *unit, int unit_bytes) {
    const dn_kernel *kernel = s->kernel;
    int bits = kernel->quantization.bits, size = kernel->quantization.block_size;
    int blocks = (int)((length_of(kernel) + size - 1) / size),
        units = blocks * (size * bits / 8 / unit_bytes);
    dn_define(s, "BITS", bits);
    dn_define(s, "BLOCK", size);
    dn_define(s, "BLOCKS", blocks);
    dn_define(s, "UNITS", units);
    dn_print(&s->body, "fn four_quants(word: u32, k: u32) -> vec4f {\n"
                       "return vec4f((vec4u(word) >> (k * BITS %% 32u + vec4u(0, 1, 2, 3) * BITS)) & "
                       "vec4u((1u << BITS) - 1u));\n}\n");

    dn_text quants = {s->codegen->passing}, scales = quants, zeros = quants;
    for (int product = kernel->has_second_product; product >= 0; product--) {
        int first = product * dn_weight_input_count(kernel);
        const char *test = product ? "if (product == 1u) " : "";
        dn_print(&quants, "%s{ return %s; }\n", test, emit_quants(s, first, unit, unit_bytes));
        dn_print(&scales, "%s{ return %s; }\n", test, emit_element(s, first + SCALES, NULL));
        dn_print(&zeros, "%s{\n%s\n}\n", test, emit_zero_point(s, first));
    }
    dn_print(&s->body,
             "fn load_quants(product: u32, at: u32) -> %s {\n%s}\n"
             "fn scale_of(product: u32, column: u32, block: u32) -> f32 {\nlet at = column * BLOCKS + "
             "block;\n%s}\n"
             "fn zero_of(product: u32, column: u32, block: u32) -> f32 {\n%s}\n",
             unit, dn_string(&quants), dn_string(&scales), dn_string(&zeros));
    return units;
}

void dn_print_block_lines(dn_shader *s) {
    dn_print_decoding(s, "u32", 4);
    dn_print(
        &s->body,
        "fn block_line(product: u32, k: u32, column: u32) -> vec4f {\n"
        "return decoded_line(product, k, min(column, %s() - 1u));\n}\n"
        "fn decoded_line(product: u32, k: u32, column: u32) -> vec4f {\n"
        "let quants = four_quants(load_quants(product, column * UNITS + k * BITS / 32u), k);\n"
        "return (quants - zero_of(product, column, k / BLOCK)) * scale_of(product, column, k / BLOCK);\n}\n",
        s->kernel->quantization.transposed ? "depth" : "columns");
}
