// A shader's declarations: its buffers, its parameters, and where its elements lie.
#include "gpu/codegen/shader.h"

#include <string.h>

#include "gpu/submits.h"
#include "gpu/webgl/webgl.h"
#include "plan/memory.h"

static const char *const VARIABLE_NAMES[] = {"batch", "row", "column", "tap", "k"};

// A training step has several for each weight, which differ only in their sizes. Compiling one takes longer
// than all its runs. A large map keeps its sizes, since it may divide by them for each element.
static bool takes_any_sizes(const dn_codegen *codegen, const dn_kernel *kernel) {
    enum { MOST_ELEMENTS = 1 << 20 };
    if (!kernel || !codegen->plan->is_for_training || codegen->limits->webgl) return false;
    return kernel->kind == DN_KERNEL_ROW ||
           (kernel->kind == DN_KERNEL_MAP && dn_shape_count_now(&kernel->space) <= MOST_ELEMENTS);
}

dn_shader dn_shader_begin(const dn_codegen *codegen, const dn_kernel *kernel) {
    return (dn_shader){codegen,
                       kernel,
                       {kernel},
                       {codegen->passing},
                       {codegen->passing},
                       {codegen->passing},
                       .takes_any_sizes = takes_any_sizes(codegen, kernel),
                       .height = 1,
                       .width = 1};
}

static bool line_has(const char *line, const char *end, char letter) {
    for (; line < end; line++)
        if (line[0] == '$' && line[1] == letter) return true;
    return false;
}

void dn_print_template(dn_shader *s, const char *template) {
    dn_print(&s->head, "%s", dn_string(&s->body));
    s->body = (dn_text){s->codegen->passing};
    for (const char *line = template, *end; (end = strchr(line, '\n')); line = end + 1) {
        int rows = line_has(line, end, 'r') ? s->height : 1,
            columns = line_has(line, end, 'c') ? s->width : 1,
            others = line_has(line, end, 'n') ? s->count : 1;
        for (int copy = 0; copy < rows * columns * others; copy++) {
            int row = copy / columns % rows, other = copy / columns / rows;
            for (const char *c = line; c <= end; c++) {
                if (*c != '$')
                    dn_print_characters(&s->head, c, 1);
                else if (*++c == 'c')
                    dn_print(&s->head, "%d", copy % columns);
                else
                    dn_print(&s->head, "%d", *c == 'r' ? row : other);
            }
        }
    }
}

static const char *emit_wgsl(dn_shader *s) {
    uint32_t options = s->step.options;
    return dn_emit(s, "%s%s%s%s", options & DN_SUBGROUPS ? "enable subgroups;\n" : "",
                   options & DN_HALVES ? "enable f16;\n" : "",
                   options & DN_SUBGROUP_MATRICES ? "enable chromium_experimental_subgroup_matrix;\n"
                                                    "diagnostic(off, chromium.subgroup_matrix_uniformity);\n"
                                                  : "",
                   dn_string(&s->head));
}

// A small kernel of fixed sizes is never cut into ranges, and so is spared the parameter.
static void define_first_group(dn_shader *s, dn_dim groups) {
    const dn_gpu_limits *limits = s->codegen->limits;
    bool may_grow = s->step.parameters.count || !dn_is_fixed(groups);
    s->step.takes_ranges =
        s->kernel && (may_grow || dn_step_work(&s->step, limits) > (double)limits->submit_work);
    dn_print(&s->head, "fn first_group() -> u32 { return %s; }\n",
             s->step.takes_ranges ? dn_emit_parameter(s, (dn_parameter){.kind = DN_FIRST_GROUP}) : "0u");
}

void dn_shader_end(dn_shader *s, const char *template, dn_dim groups) {
    const dn_codegen *codegen = s->codegen;
    if (codegen->limits->webgl)
        template = codegen->limits->webgl->print_fragment_main(s, template);
    else
        define_first_group(s, groups);
    if (s->step.bindings.count > codegen->limits->binding_count)
        dn_fail(codegen->lasting->error, DN_UNSUPPORTED, "a kernel needs %d buffers, and the GPU can bind %d",
                s->step.bindings.count, codegen->limits->binding_count);
    if (s->step.parameters.count)
        dn_print(&s->head, "@group(0) @binding(%d) var<uniform> p: array<vec4u, %zu>;\n",
                 s->step.bindings.count, dn_parameter_bytes(&s->step) / 16);
    dn_define(s, "GRID_WIDTH", DN_GRID_WIDTH);
    dn_print(&s->head, "%s", dn_string(&s->bindings));
    dn_print_template(s, template);
    dn_print_library(&s->head);
    s->step.text = codegen->limits->webgl ? codegen->limits->webgl->emit_glsl(s) : emit_wgsl(s);
    s->step.groups = groups;
    (void)dn_push(codegen->lasting, codegen->steps, s->step);
}

// ---- Numbers that a shader is told

const char *dn_emit(dn_shader *s, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const char *text = dn_arena_vformat(s->codegen->passing, format, arguments);
    va_end(arguments);
    return text;
}

const char *dn_emit_parameter(dn_shader *s, dn_parameter wanted) {
    // Sizes that merely happen to be equal must not change a text that is to be shared.
    int i = s->takes_any_sizes ? s->step.parameters.count : 0;
    for (; i < s->step.parameters.count; i++) {
        const dn_parameter *p = &s->step.parameters.items[i];
        if (dn_dim_same(p->value, wanted.value) && dn_dim_same(p->advance, wanted.advance) &&
            p->blame == wanted.blame && p->kind == wanted.kind)
            break;
    }
    if (i == s->step.parameters.count) (void)dn_push(s->codegen->lasting, &s->step.parameters, wanted);
    return dn_emit(s, "p[%d][%d]", i / 4, i % 4);
}

// Addresses wrap, so a negative stride is a large one.
const char *dn_emit_dim(dn_shader *s, dn_dim d) {
    return dn_is_fixed(d) && !s->takes_any_sizes ? dn_emit(s, "%uu", (unsigned)dn_dim_now(d))
                                                 : dn_emit_parameter(s, (dn_parameter){d});
}

void dn_define(dn_shader *s, const char *name, int value) {
    dn_print(&s->head, "const %s = %uu;\n", name, (unsigned)value);
}

void dn_define_flag(dn_shader *s, const char *name, bool value) {
    dn_print(&s->head, "const %s = %s;\n", name, value ? "true" : "false");
}

void dn_define_size(dn_shader *s, const char *name, dn_dim size) {
    dn_print(&s->head, "fn %s() -> u32 { return %s; }\n", name, dn_emit_dim(s, size));
}

int dn_power_of_two(int64_t at_least, int at_most) {
    int power = 1;
    while (power < at_least && power < at_most) power *= 2;
    return power;
}

// ---- Variables

void dn_add_axis(dn_mapping *mapping, dn_variable variable, int axis) {
    dn_space_axes *list = &mapping->of[variable];
    list->axes[list->count++] = (uint8_t)axis;
}

dn_mapping dn_only(const dn_mapping *mapping, dn_variable variable) {
    dn_mapping part = {0};
    part.of[variable] = mapping->of[variable];
    return part;
}

void dn_add_axes_in_order(dn_mapping *mapping, dn_variable variable, const dn_view *view, dn_axes axes) {
    dn_order order = dn_view_order(view);
    for (int i = 0; i < view->shape.rank; i++)
        if (dn_has_axis(axes & ~dn_shape_unit_axes(&view->shape), order.axes[i]))
            dn_add_axis(mapping, variable, order.axes[i]);
}

dn_dim dn_extent(const dn_shape *shape, const dn_mapping *mapping, dn_variable variable) {
    dn_dim extent = dn_fixed(1);
    const dn_space_axes *list = &mapping->of[variable];
    for (int i = 0; i < list->count; i++) extent = dn_dim_mul(extent, shape->dims[list->axes[i]]);
    return extent;
}

// Neighbouring axes of a variable that are evenly spaced in a view, and so need no division between them.
typedef struct run {
    dn_dim size, stride;
} run;

// Gives them from the inside out.
static int find_runs(const dn_view *view, const dn_space_axes *list, run *runs) {
    int count = 0;
    for (int i = list->count - 1; i >= 0; i--) {
        run next = {view->shape.dims[list->axes[i]], view->strides[list->axes[i]]};
        if (dn_dim_is(next.size, 1)) continue;
        run *last = count ? &runs[count - 1] : NULL;
        if (last && dn_dim_same(next.stride, dn_dim_mul(last->size, last->stride)))
            last->size = dn_dim_mul(last->size, next.size);
        else
            runs[count++] = next;
    }
    return count;
}

static dn_dim quarter(dn_dim d) {
    return dn_dim_div(d, dn_fixed(4));
}

// By its form, not its present value, so that a growing length never needs another shader.
static bool is_fourfold(dn_dim d) {
    return dn_dim_same(dn_dim_times(quarter(d), 4), d);
}

bool dn_is_wide(const dn_view *view, const dn_mapping *mapping, dn_variable along) {
    if (along == DN_NARROW) return false;
    dn_axes strided = dn_axes_between(0, view->shape.rank);
    run runs[DN_MAX_RANK];
    const dn_space_axes *list = &mapping->of[along];
    int count = find_runs(view, list, runs);
    if (!count || !dn_dim_is(runs[0].stride, 1) || !is_fourfold(runs[0].size)) return false;
    for (int i = 1; i < count; i++)
        if (!is_fourfold(runs[i].stride)) return false;
    for (int i = 0; i < list->count; i++) strided &= ~dn_axis_bit(list->axes[i]);
    for (int axis = 0; axis < view->shape.rank; axis++)
        if (dn_has_axis(strided, axis) && !is_fourfold(view->strides[axis])) return false;
    return is_fourfold(view->offset) && is_fourfold(view->advance);
}

static dn_dim in_units(const dn_shader_operand *access, dn_dim elements) {
    return access->wide ? quarter(elements) : elements;
}

const char *dn_emit_offset(dn_shader *s, const dn_shader_operand *access) {
    const dn_view *view = &access->view;
    dn_text text = {s->codegen->passing};
    // Even a fixed start is a parameter, so that the parts of a concat or a split share one shader.
    dn_parameter start = {in_units(access, view->offset), in_units(access, view->advance)};
    dn_print(&text, "%s",
             dn_dim_is(start.value, 0) && dn_dim_is(start.advance, 0) ? "0u" : dn_emit_parameter(s, start));
    for (dn_variable variable = 0; variable < DN_VARIABLE_COUNT; variable++) {
        run runs[DN_MAX_RANK];
        int count = find_runs(view, &access->mapping->of[variable], runs);
        dn_dim inner = dn_fixed(1);
        for (int i = 0; i < count; i++) {
            if (!dn_dim_is(runs[i].stride, 0)) {
                dn_print(&text, " + %s", VARIABLE_NAMES[variable]);
                if (i) dn_print(&text, " / %s", dn_emit_dim(s, inner));
                if (i + 1 < count) dn_print(&text, " %% %s", dn_emit_dim(s, runs[i].size));
                if (access->wide && variable == access->along && !i)
                    dn_print(&text, " / 4u");
                else if (!dn_dim_is(in_units(access, runs[i].stride), 1))
                    dn_print(&text, " * %s", dn_emit_dim(s, in_units(access, runs[i].stride)));
            }
            inner = dn_dim_mul(inner, runs[i].size);
        }
    }
    return dn_string(&text);
}

const char *dn_emit_read(dn_shader *s, const dn_shader_operand *access) {
    return dn_emit(s, "read%d(%s)", access->number, dn_emit_offset(s, access));
}

// ---- Buffers

int dn_declare(dn_shader *s, dn_binding binding, const char *element, bool written) {
    int number = s->step.bindings.count;
    for (int i = 0; i < DN_MIN(number, DN_MAX_BINDINGS); i++) {
        const dn_binding *known = &s->step.bindings.items[i];
        bool is_alike = known->buffer == binding.buffer && known->piece == binding.piece &&
                        known->packing == binding.packing;
        if (is_alike && (s->step.written >> i & 1) == written && !strcmp(known->element, element)) return i;
    }
    binding.element = element;
    const char *name = binding.buffer == DN_FAULT_BUFFER ? "fault" : dn_emit(s, "b%d", number);
    dn_print(&s->bindings, "@group(0) @binding(%d) var<storage, %s> %s: array<%s>;\n", number,
             written ? "read_write" : "read", name, element);
    if (written && number < DN_MAX_BINDINGS) s->step.written |= 1U << number;
    (void)dn_push(s->codegen->lasting, &s->step.bindings, binding);
    return number;
}

static bool has_vectors(dn_type type) {
    return type == DN_FLOAT32 || type == DN_INT32 || type == DN_STRING;
}

static bool is_byte(dn_type type) {
    return type == DN_INT8 || type == DN_UINT8;
}

// What a buffer is an array of.
static const char *unit_of(dn_shader *s, const dn_shader_operand *access) {
    if (access->is_half) {
        s->step.options |= DN_HALVES;
        return access->wide ? "vec4h" : "f16";
    }
    if (access->wide && is_byte(access->type)) return "u32";
    if (access->wide)
        return has_vectors(access->type) ? dn_emit(s, "vec4<%s>", dn_wgsl_type(access->type)) : "vec2u";
    return has_vectors(access->type) || dn_type_size(access->type) == 8 ? dn_wgsl_type(access->type) : "u32";
}

// Declares a buffer's pieces, and prints `fn unitN(at)`, which finds a unit among them.
static int declare_pieces(dn_shader *s, int number, const dn_packing *packing, const char *unit,
                          int64_t unit_bytes) {
    const dn_gpu_limits *limits = s->codegen->limits;
    const dn_buffer *buffer = &s->codegen->plan->buffers.items[number];
    int64_t bytes = packing ? (int64_t)dn_type_size(buffer->type) : dn_buffer_bytes(buffer);
    for (int i = 0; packing && i < packing->rank; i++) bytes *= packing->sizes[i];
    int count = buffer->kind == DN_BUFFER_CONSTANT ? dn_piece_count(limits->binding_bytes, bytes) : 1;
    unsigned each = (unsigned)(dn_piece_bytes(limits->binding_bytes) / unit_bytes);

    dn_text text = {s->codegen->passing};
    for (int piece = 0; piece < count; piece++) {
        int binding = dn_declare(s, (dn_binding){number, piece, packing}, unit, false);
        if (piece + 1 < count) dn_print(&text, "if (at < %uu) ", ((unsigned)piece + 1) * each);
        dn_print(&text, "{ return b%d[at - %uu]; } ", binding, (unsigned)piece * each);
    }
    dn_print(&s->head, "fn unit%d(at: u32) -> %s { %s}\n", DN_MAX_BINDINGS + s->access_count, unit,
             dn_string(&text));
    return DN_MAX_BINDINGS + s->access_count;
}

int dn_bind_units(dn_shader *s, int buffer, const char *unit, int unit_bytes) {
    s->access_count++;
    return declare_pieces(s, buffer, NULL, unit, unit_bytes);
}

dn_shader_operand dn_bind(dn_shader *s, const dn_view *view, const dn_mapping *mapping, dn_variable along,
                          const dn_packing *packing) {
    const dn_buffer *buffer = dn_buffer_of(s->codegen->plan, view);
    dn_type type = buffer->type;
    bool stored = buffer->kind != DN_BUFFER_POSITIONS;
    bool wide = stored &&
                (has_vectors(type) || type == DN_FLOAT16 || (is_byte(type) && !s->codegen->limits->webgl)) &&
                dn_is_wide(view, mapping, along);
    dn_shader_operand access = {
        *view, mapping, type, DN_MAX_BINDINGS + ++s->access_count, wide, along, dn_holds_halves(buffer)};

    int bits = 8 * (int)dn_type_size(type);
    const char *value = dn_emit(s, "unit%d(at)", access.number);
    if (stored)
        declare_pieces(s, view->buffer, packing, unit_of(s, &access), DN_MAX(wide ? bits / 2 : bits / 8, 4));
    if (!stored)
        value = "i32(at)";
    else if (access.is_half)
        value = dn_emit(s, "%s(%s)", wide ? "vec4f" : "f32", value);
    else if (wide && type == DN_FLOAT16)
        value = dn_emit(s, "four_halves(%s)", value);
    else if (wide && is_byte(type))
        value = dn_emit(s, "four_%s(%s)", type == DN_INT8 ? "signed_bytes" : "bytes", value);
    else if (type == DN_UINT32)
        value = dn_emit_from_bits(s, type, value);
    else if (bits < 32)
        value = dn_emit_from_bits(s, type,
                                  dn_emit(s, "extractBits(unit%d(at / %du), at %% %du * %du, %du)",
                                          access.number, 32 / bits, 32 / bits, bits, bits));
    dn_print(&s->head, "fn read%d(at: u32) -> %s { return %s; }\n", access.number,
             wide ? dn_emit(s, "vec4<%s>", dn_wgsl_type(type)) : dn_wgsl_type(type), value);
    return access;
}

dn_shader_operand dn_bind_output(dn_shader *s, const dn_view *view, const dn_mapping *mapping,
                                 dn_variable along) {
    const dn_buffer *buffer = dn_buffer_of(s->codegen->plan, view);
    bool is_half = dn_holds_halves(buffer);
    bool wide = (has_vectors(buffer->type) || is_half) && dn_is_wide(view, mapping, along);
    dn_shader_operand access = {*view, mapping, buffer->type, 0, wide, along, is_half};
    access.number = dn_declare(s, (dn_binding){view->buffer}, unit_of(s, &access), true);
    if (s->codegen->limits->webgl) s->codegen->limits->webgl->aim_at_output(s, &access);
    return access;
}

const char *dn_emit_store(dn_shader *s, const dn_shader_operand *output, const char *value) {
    if (output->type == DN_UINT32) value = dn_emit_bits(s, output->type, value);
    if (output->is_half) value = dn_emit(s, "%s(%s)", output->wide ? "to_halves" : "to_half", value);
    return dn_emit(s, "b%d[%s] = %s;", output->number, dn_emit_offset(s, output), value);
}

void dn_print_four(dn_shader *s, const dn_shader_operand *access, const char *start, const char *variable,
                   dn_dim extent) {
    const char *read = dn_emit(s, "read%d(%s + %s)", access->number, start, dn_emit_offset(s, access));
    if (!dn_is_float(access->type)) read = dn_emit(s, "%s(%s)", access->wide ? "vec4f" : "f32", read);
    if (access->zero_point) read = dn_emit(s, "%s - %s", read, access->zero_point);
    if (access->wide) {
        dn_print(&s->body, "return %s;\n}\n", read);
        return;
    }
    dn_print(&s->body, "var four = vec4f();\nlet first = %s;\n", variable);
    for (int lane = 0; lane < 4 && !(dn_is_fixed(extent) && lane >= dn_dim_now(extent)); lane++)
        dn_print(&s->body, "{ let %s = first + %du; if (%s < %s) { four[%d] = %s; } }\n", variable, lane,
                 variable, dn_emit_dim(s, extent), lane, read);
    dn_print(&s->body, "return four;\n}\n");
}

void dn_print_store_four(dn_shader *s, const dn_shader_operand *output, const char *extent) {
    dn_print(&s->body, "for (var column = first; column < min(first + %du, %s()); column++) { %s }\n}\n",
             output->wide ? 1 : 4, extent,
             dn_emit_store(s, output, output->wide ? "four" : "four[column - first]"));
}
