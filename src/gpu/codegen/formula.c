// Prints a kernel's instructions. Result N is `vN`, and the vector of a wide operand N is `wN`.
#include "gpu/codegen/shader.h"

void dn_bind_operands(dn_shader *s, const dn_view *views, const dn_mapping *mapping, dn_variable along) {
    for (int i = 0; i < DN_COUNT(s->operands); i++) s->operands[i].wide = false;
    for (int i = 0; i < s->kernel->instructions.count; i++) {
        const dn_instruction *step = &s->kernel->instructions.items[i];
        if (step->action == DN_DO_LOAD)
            s->operands[step->a] = dn_bind(s, &views[step->a], mapping, along, NULL);
        if (step->action != DN_DO_LOOKUP) continue;
        s->operands[step->a] = dn_bind(s, &views[step->a], mapping, DN_NARROW, NULL);
        s->operands[step->b] = dn_bind(s, &views[step->b], mapping, DN_NARROW, NULL);
    }
}

static const char *emit_lookup(dn_shader *s, const dn_instruction *lookup) {
    const dn_shader_operand *data = &s->operands[lookup->a], *indices = &s->operands[lookup->b];
    const char *position = dn_emit_index(s, indices->type, dn_emit_read(s, indices), lookup->extent,
                                         lookup->checked, lookup->source);
    const char *start = dn_emit_offset(s, data);
    return dn_emit(s, "read%d(%s + %s * %s)", data->number, start, position, dn_emit_dim(s, lookup->stride));
}

static const char *emit_application(dn_shader *s, const dn_instruction *step) {
    dn_type from = s->kernel->instructions.items[step->a].type;
    const char *a = dn_emit(s, "v%d", step->a),
               *b = step->argument_count > 1 ? dn_emit(s, "v%d", step->b) : NULL;
    switch (step->op) {
    case DN_CAST: return dn_emit_cast(s, from, step->type, a);
    case DN_BITCAST: return dn_emit_from_bits(s, step->type, dn_emit_bits(s, from, a));
    case DN_SELECT: return dn_emit(s, "select(v%d, v%d, v%d != 0)", step->c, step->b, step->a);
    default: return dn_emit_operation(s, step->op, from, a, b);
    }
}

static bool applies(const dn_instruction *step, dn_scalar_op op, dn_scalar_op inverse, int operand) {
    return step->action == DN_DO_APPLY && (step->op == op || step->op == inverse) &&
           (step->a == operand || step->b == operand);
}

// Whether a result is added to a number, or multiplied by one.
static bool meets_number(const dn_kernel *kernel, int result) {
    const dn_instruction *steps = kernel->instructions.items;
    for (const dn_instruction *step = steps; step < steps + kernel->instructions.count; step++)
        if ((applies(step, DN_ADD, DN_SUB, result) || applies(step, DN_MUL, DN_DIV, result)) &&
            steps[step->a == result ? step->b : step->a].action == DN_DO_NUMBER)
            return true;
    return false;
}

// A compiler that sees a factor of zero may simplify as if all values were finite. One
// that sees both numbers of (x - a) * b may work out a * b first, and lose the digits that cancel.
static bool must_be_hidden(const dn_kernel *kernel, const dn_instruction *number) {
    if (!dn_is_float(number->type)) return false;
    const dn_instruction *steps = kernel->instructions.items;
    int own = (int)(number - steps);
    for (int i = 0; i < kernel->instructions.count; i++)
        if (number->number.real == 0 ? applies(steps + i, DN_MUL, DN_DIV, own)
                                     : applies(steps + i, DN_ADD, DN_SUB, own) && meets_number(kernel, i))
            return true;
    return false;
}

static const char *emit_number(dn_shader *s, const dn_instruction *step) {
    if (!must_be_hidden(s->kernel, step)) return dn_emit_number(s, step->type, step->number);
    dn_parameter bits = {dn_fixed(dn_real_bits(step->number))};
    return dn_emit_from_bits(s, DN_FLOAT32, dn_emit_parameter(s, bits));
}

static const char *emit_instruction(dn_shader *s, const dn_instruction *step) {
    switch (step->action) {
    case DN_DO_LOAD:
        return s->operands[step->a].wide ? dn_emit(s, "w%d[lane]", step->a)
                                         : dn_emit_read(s, &s->operands[step->a]);
    case DN_DO_NUMBER: return emit_number(s, step);
    case DN_DO_LOOKUP: return emit_lookup(s, step);
    case DN_DO_ANCHOR:
        return s->kernel->has_second_product ? dn_emit(s, "anchor[%d][lane]", step->a) : "anchor[lane]";
    case DN_DO_APPLY: return emit_application(s, step);
    case DN_DO_REDUCE: // only WebGL prints one in its turn
        return dn_emit(s, "total%d(row)", (int)(step - s->kernel->instructions.items));
    default: return dn_emit(s, "v%d", step->a); // a spread
    }
}

void dn_print_instruction(dn_shader *s, int number) {
    const char *value = emit_instruction(s, &s->kernel->instructions.items[number]);
    dn_print(&s->body, "let v%d = %s;\n", number, value);
}

void dn_print_elements(dn_shader *s, uint64_t results) {
    const dn_instruction *steps = s->kernel->instructions.items;
    int count = s->kernel->instructions.count;
    for (int i = count - 1; i >= 0; i--) {
        if (steps[i].per_row) results &= ~(UINT64_C(1) << i);
        uint8_t arguments[] = {steps[i].a, steps[i].b, steps[i].c};
        for (int k = 0; results >> i & 1 && k < DN_MIN(steps[i].argument_count, 3); k++)
            results |= UINT64_C(1) << arguments[k];
    }
    for (int i = 0; i < count; i++)
        if (results >> i & 1) dn_print_instruction(s, i);
}

void dn_print_wide_loads(dn_shader *s) {
    for (int i = 0; i < s->kernel->operands.count; i++)
        if (s->operands[i].wide) dn_print(&s->body, "let w%d = %s;\n", i, dn_emit_read(s, &s->operands[i]));
}

// The three places in `finish` where an output has its lines: before, in and after the loop over the lanes.
typedef struct store {
    const char *start, *lane, *end;
} store;

// The lanes of a narrow type fill one word, and those of a wide output one vector.
static store emit_store(dn_shader *s, const dn_shader_operand *out, int result, int lanes) {
    int bits = 8 * (int)dn_type_size(out->type), n = out->number;
    const char *value = dn_emit(s, "v%d", result);
    if (out->wide)
        return (store){dn_emit(s, "var out%d = vec4<%s>();\n", n, dn_wgsl_type(out->type)),
                       dn_emit(s, "out%d[lane] = %s;\n", n, value),
                       dn_emit(s, "%s\n", dn_emit_store(s, out, dn_emit(s, "out%d", n)))};
    if (bits < 32 && !out->is_half)
        return (store){"var word = 0u;\n",
                       dn_emit(s, "word |= %s << (lane * %du);\n", dn_emit_bits(s, out->type, value), bits),
                       dn_emit(s, "b%d[(%s) / %du] = word;\n", n, dn_emit_offset(s, out), lanes)};
    return (store){"", dn_emit(s, "%s\n", dn_emit_store(s, out, value)), ""};
}

void dn_print_finish(dn_shader *s, const dn_view *operands, const dn_view *output, const dn_mapping *mapping,
                     int lanes) {
    const dn_kernel *kernel = s->kernel;
    dn_variable along = lanes == 4 ? DN_COLUMN : DN_NARROW;
    dn_bind_operands(s, operands, mapping, along);
    dn_define_size(s, "columns", dn_extent(&output->shape, mapping, DN_COLUMN));
    store stores[DN_MAX_BINDINGS];
    int count = dn_written_view_count(kernel);
    bool fills_lanes = false;
    for (int i = 0; i < count; i++) {
        dn_shader_operand out = dn_bind_output(s, i ? dn_written_view(kernel, i) : output, mapping, along);
        stores[i] = emit_store(
            s, &out, i ? kernel->side_outputs.items[i - 1].result : kernel->instructions.count - 1, lanes);
        fills_lanes |= out.wide;
    }

    dn_print(&s->body, "fn finish(batch: u32, row: u32, first: u32, anchor: %s) {\nlet column = first;\n",
             dn_sum_type(kernel));
    dn_print_wide_loads(s);
    for (int i = 0; i < count; i++) dn_print(&s->body, "%s", stores[i].start);
    dn_print(&s->body, "for (var lane = 0u; lane < %du; lane++) {\nlet column = first + lane;\n", lanes);
    if (!fills_lanes) dn_print(&s->body, "if (column >= columns()) { break; }\n");
    for (int i = 0; i < kernel->instructions.count; i++) dn_print_instruction(s, i);
    for (int i = 0; i < count; i++) dn_print(&s->body, "%s", stores[i].lane);
    dn_print(&s->body, "}\n");
    for (int i = 0; i < count; i++) dn_print(&s->body, "%s", stores[i].end);
    dn_print(&s->body, "}\n");
}
