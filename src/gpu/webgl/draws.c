// Fits the code generator's shaders to fragments. wgsl/texels.wgsl has the templates.
#include "gpu/webgl/draws.h"
#include "gpu/webgl/translator.h"

enum { INDICES_AN_INSTANCE = 64, MAX_INSTANCES = 1024 };

// A stretch of axes that is evenly spaced both in memory and in one variable.
typedef struct stretch {
    dn_variable variable;
    dn_dim size, stride, weight;
} stretch;

static stretch stretch_of(const dn_shader_operand *output, int axis) {
    const dn_view *view = &output->view;
    for (dn_variable variable = DN_BATCH; variable <= DN_COLUMN; variable++) {
        const dn_space_axes *list = &output->mapping->of[variable];
        dn_dim weight = dn_fixed(1);
        for (int i = list->count - 1; i >= 0; i--) {
            if (list->axes[i] == axis)
                return (stretch){variable, view->shape.dims[axis], view->strides[axis], weight};
            weight = dn_dim_mul(weight, view->shape.dims[list->axes[i]]);
        }
    }
    return (stretch){DN_BATCH, dn_fixed(1), dn_fixed(1)};
}

// From the outside in. An output's strides are positive and nested, so dividing by each undoes its address.
static int find_stretches(const dn_shader_operand *output, stretch *stretches) {
    dn_order order = dn_view_order(&output->view);
    int count = 0;
    for (int i = 0; i < output->view.shape.rank; i++) {
        stretch next = stretch_of(output, order.axes[i]);
        if (dn_dim_is(next.size, 1) || dn_dim_is(next.stride, 0)) continue;
        const stretch *last = count ? &stretches[count - 1] : NULL;
        if (last && last->variable == next.variable &&
            dn_dim_same(last->stride, dn_dim_mul(next.size, next.stride)) &&
            dn_dim_same(last->weight, dn_dim_mul(next.size, next.weight)))
            next.size = dn_dim_mul(next.size, stretches[--count].size);
        stretches[count++] = next;
    }
    return count;
}

void dn_aim_at_output(dn_shader *s, const dn_shader_operand *output) {
    const dn_view *view = &output->view;
    int size = (int)dn_type_size(output->type), unit = output->wide ? DN_TEXEL_BYTES : DN_MAX(size, 4);
    stretch stretches[DN_MAX_RANK];
    int count = find_stretches(output, stretches);

    const char *start = dn_emit_parameter(s, (dn_parameter){view->offset, view->advance});
    dn_text text = {s->codegen->passing};
    dn_print(&text, "var rest = unit * %du - %s;\nvar place = vec4u(0u, 0u, 0u, 1u);\n", unit / size, start);
    dn_dim elements = dn_fixed(1), span = dn_fixed(1);
    for (const stretch *next = stretches; next < stretches + count; next++) {
        const char *stride = dn_emit_dim(s, next->stride), *extent = dn_emit_dim(s, next->size);
        dn_print(&text, "{\nlet steps = rest / %s;\nrest -= steps * %s;\nplace.w &= u32(steps < %s);\n",
                 stride, stride, extent);
        dn_print(&text, "place[%d] += steps * %s;\n}\n", next->variable, dn_emit_dim(s, next->weight));
        elements = dn_dim_mul(elements, next->size);
        span = dn_dim_add(span, dn_dim_mul(dn_dim_plus(next->size, -1), next->stride));
    }
    dn_print(&s->head,
             "fn place_of_unit(unit: u32) -> vec4u {\n%splace.w &= u32(rest == 0u);\nreturn place;\n}\n",
             dn_string(&text));
    dn_define(s, "UNITS", DN_TEXEL_BYTES / unit);

    // A texel that is partly another kernel's can only be written a channel at a time.
    bool shares_texels =
        !dn_dim_same(elements, dn_shape_count(&dn_buffer_of(s->codegen->plan, view)->shape)) &&
        !dn_is_wide(view, output->mapping, DN_COLUMN);
    s->step.draw = (dn_draw){dn_dim_times(view->offset, size), dn_dim_times(view->advance, size),
                             dn_dim_times(span, size), shares_texels ? DN_TEXEL_BYTES / unit : 1, 1};
}

static void print_shade(dn_shader *s, const char *body) {
    dn_print(&s->body, "fn shade(texel: u32, mask: u32, instance: u32) {\n%s\n}\n", body);
}

void dn_end_draw(dn_shader *s, dn_dim texels, const char *shade) {
    s->step.draw.bytes = dn_dim_times(texels, DN_TEXEL_BYTES);
    s->step.draw.passes = 1;
    s->step.draw.instances = DN_MAX(s->step.draw.instances, 1);
    print_shade(s, shade);
    dn_shader_end(s, dn_wgsl_texels, dn_fixed(0));
}

// The kernel decides, since WebGPU has several templates for a product.
static const char *work_of(const dn_kernel *kernel, const char *template) {
    if (template == dn_wgsl_map) return "map";
    if (template == dn_wgsl_window) return "window";
    if (kernel->kind == DN_KERNEL_MATMUL || kernel->kind == DN_KERNEL_CONV) return "product";
    return kernel->kind == DN_KERNEL_SCAN ? "scan" : "unknown";
}

const char *dn_print_fragment_main(dn_shader *s, const char *template) {
    if (template == dn_wgsl_texels) return template;
    if (template != dn_wgsl_map) dn_define(s, "LANES", s->kernel->kind == DN_KERNEL_SCAN ? 1 : 4);
    dn_print(&s->body, "fn work(batch: u32, row: u32, column: u32) { %s_work(batch, row, column); }\n",
             work_of(s->kernel, template));
    print_shade(s, "shade_output(texel, mask);");
    return dn_wgsl_texels;
}

const char *dn_emit_glsl(dn_shader *s) {
    if (s->step.parameters.count > DN_MAX_UNIFORMS)
        dn_fail(s->codegen->lasting->error, DN_UNSUPPORTED,
                "a kernel has more sizes than a draw can be told");
    dn_text glsl = {s->codegen->passing};
    dn_print(&glsl, "#version 300 es%s\f#version 300 es\n#define WIDTH %du%s", dn_glsl_vertex,
             DN_TEXTURE_WIDTH, dn_glsl_fragment);
    dn_translate(&glsl, dn_string(&s->head), "shade");
    // The host shares programs by their text, which names neither the target nor a buffer that goes unread.
    dn_print(&glsl, "// buffers: %d, written: %u\n", s->step.bindings.count, s->step.written);
    return dn_string(&glsl);
}

static void add_index_check(const dn_codegen *codegen, const dn_kernel *kernel,
                            const dn_instruction *lookup) {
    dn_shader shader = dn_shader_begin(codegen, kernel), *s = &shader;
    const dn_view *view = &kernel->operands.items[lookup->b];
    dn_mapping mapping = {0};
    for (int axis = 0; axis < view->shape.rank; axis++)
        if (!dn_dim_is(view->strides[axis], 0)) dn_add_axis(&mapping, DN_COLUMN, axis);
    dn_dim count = dn_extent(&view->shape, &mapping, DN_COLUMN);
    dn_shader_operand indices = dn_bind(s, view, &mapping, DN_NARROW, NULL);
    dn_declare(s, (dn_binding){DN_FAULT_BUFFER}, "vec4u", true);

    dn_print(&s->body, "fn index_at(column: u32) -> vec2u { return %s; }\n",
             dn_emit_cast(s, indices.type, DN_INT64, dn_emit_read(s, &indices)));
    dn_print(&s->body, "fn blame() -> u32 { return %s; }\n", dn_emit_blame(s, lookup->source));
    dn_define_size(s, "columns", count);
    dn_define_size(s, "extent", lookup->extent);
    s->step.draw.instances = dn_power_of_two(dn_dim_bucket(count) / INDICES_AN_INSTANCE, MAX_INSTANCES);
    dn_define(s, "INSTANCES", s->step.draw.instances);
    dn_end_draw(s, dn_fixed(2), "shade_fault(instance);");
}

void dn_add_index_checks(const dn_codegen *codegen, const dn_kernel *kernel) {
    for (int i = 0; i < kernel->instructions.count; i++) {
        const dn_instruction *step = &kernel->instructions.items[i];
        if (step->action == DN_DO_LOOKUP && step->checked) add_index_check(codegen, kernel, step);
    }
}
