// Writing one shader. shader.c binds buffers and addresses their elements, scalars.c emits single values,
// formula.c prints a kernel's instructions, and the rest fit each kind of kernel to its template in wgsl/.
//
// Pieces of text are strings that last as long as the shader's. After a failure they are empty, and harmless.
#ifndef DN_GPU_CODEGEN_SHADER_H
#define DN_GPU_CODEGEN_SHADER_H

#include "base/text.h"
#include "gpu/step.h"
#include "graph/primitives.h"

extern const char dn_wgsl_integers[], dn_wgsl_reals[], dn_wgsl_conversions[], dn_wgsl_copy[], dn_wgsl_map[],
    dn_wgsl_matmul[], dn_wgsl_direct[], dn_wgsl_window[], dn_wgsl_scan[];

// In a workgroup, at WebGPU's default limit. A device's own `group_threads` may be half of it.
enum { DN_MAX_WORKGROUP_THREADS = 256 };

// A template sees a space of any rank through these variables. Each counts through some of the axes.
typedef enum dn_variable { DN_BATCH, DN_ROW, DN_COLUMN, DN_TAP, DN_DEPTH, DN_VARIABLE_COUNT } dn_variable;
typedef struct dn_space_axes {
    int count;
    uint8_t axes[DN_MAX_RANK]; // outermost first
} dn_space_axes;
typedef struct dn_mapping {
    dn_space_axes of[DN_VARIABLE_COUNT];
} dn_mapping;

// A view with its buffer bound. Through `wide`, four elements along one variable are read or written at once.
typedef struct dn_shader_operand {
    dn_view view;
    const dn_mapping *mapping;
    dn_type type; // as stored
    int number;   // its function is readN, and if it is written, its buffer is bN
    bool wide;
    dn_variable along;
    bool is_half;           // its buffer is an array of f16
    const char *zero_point; // if set, dn_print_four takes it off
} dn_shader_operand;

typedef struct dn_shader {
    const dn_codegen *codegen;
    const dn_kernel *kernel;
    dn_dispatch step;
    dn_text bindings;
    dn_text head; // other declarations; they may be added while a function is being printed
    dn_text body;
    bool takes_any_sizes; // even fixed ones are parameters
    int access_count;
    dn_shader_operand operands[DN_MAX_INSTRUCTIONS + DN_MAX_OPERANDS]; // once bound
    struct dn_siblings *siblings; // if set, the kernel is one of several in the shader
    int shared_bytes;             // of workgroup memory, for a kernel that may be a sibling
    int height, width, count;     // how often the template's lines with $r, $c and $n are repeated
} dn_shader;

// ---- shader.c

dn_shader dn_shader_begin(const dn_codegen *codegen, const dn_kernel *kernel);
void dn_shader_end(dn_shader *s, const char *template, dn_dim groups);

// Moves the body to the head, and adds the template.
void dn_print_template(dn_shader *s, const char *template);

const char *dn_emit(dn_shader *s, const char *format, ...) DN_FORMAT(2, 3);
const char *dn_emit_parameter(dn_shader *s, dn_parameter parameter);
const char *dn_emit_dim(dn_shader *s, dn_dim d); // a literal if it is fixed, else a parameter
void dn_define(dn_shader *s, const char *name, int value);
void dn_define_flag(dn_shader *s, const char *name, bool value);
void dn_define_size(dn_shader *s, const char *name, dn_dim size);

// Declares a buffer as an array, unless it has been so already, and returns the N of its name bN.
int dn_declare(dn_shader *s, dn_binding binding, const char *element, bool written);

void dn_add_axis(dn_mapping *mapping, dn_variable variable, int axis);
dn_mapping dn_only(const dn_mapping *mapping, dn_variable variable); // without the other variables
dn_dim dn_extent(const dn_shape *shape, const dn_mapping *mapping, dn_variable variable);

// Gives `variable` those of `axes` that are longer than 1, in the order in which the view lies.
void dn_add_axes_in_order(dn_mapping *mapping, dn_variable variable, const dn_view *view, dn_axes axes);

// Whether each four elements along the variable are one aligned vector, whatever the sizes become.
bool dn_is_wide(const dn_view *view, const dn_mapping *mapping, dn_variable along);

// Binding with DN_NARROW as `along` gives single elements, as does a view that is not wide.
#define DN_NARROW DN_VARIABLE_COUNT
dn_shader_operand dn_bind(dn_shader *s, const dn_view *view, const dn_mapping *mapping, dn_variable along,
                          const dn_packing *packing);
dn_shader_operand dn_bind_output(dn_shader *s, const dn_view *view, const dn_mapping *mapping,
                                 dn_variable along);

// Binds a buffer as an array of another type, and returns the N of `fn unitN(at)`.
int dn_bind_units(dn_shader *s, int buffer, const char *unit, int unit_bytes);

// In terms of the variables `batch`, `row`, `column`, `tap` and `k`. It counts vectors if the access is wide.
const char *dn_emit_offset(dn_shader *s, const dn_shader_operand *access);
const char *dn_emit_read(dn_shader *s, const dn_shader_operand *access);
const char *dn_emit_store(dn_shader *s, const dn_shader_operand *output,
                          const char *value); // of one whole element

// Prints the rest of a function that gives four reals along a variable, from `start`, with zeros past
// `extent`.
void dn_print_four(dn_shader *s, const dn_shader_operand *access, const char *start, const char *variable,
                   dn_dim extent);

// Prints the rest of a function that stores `four` from the column `first`, as far as the size `extent`.
void dn_print_store_four(dn_shader *s, const dn_shader_operand *output, const char *extent);

int dn_power_of_two(int64_t at_least, int at_most);

// ---- scalars.c. Values are in the compute type of `type`.

const char *dn_wgsl_type(dn_type type);
uint32_t dn_real_bits(dn_number number); // as a float32
const char *dn_emit_number(dn_shader *s, dn_type type, dn_number number);
const char *dn_emit_from_bits(dn_shader *s, dn_type type, const char *bits);
const char *dn_emit_bits(dn_shader *s, dn_type type, const char *value);
const char *dn_emit_cast(dn_shader *s, dn_type from, dn_type to, const char *value);

// For the operations of scalar_ops.h on operands of `type`. `b` is NULL if there is only one.
const char *dn_emit_operation(dn_shader *s, dn_scalar_op op, dn_type type, const char *a, const char *b);

// The number under which a bad index is blamed on a node.
const char *dn_emit_blame(dn_shader *s, const dn_source *source);

// The position within `extent` that an index stands for.
const char *dn_emit_index(dn_shader *s, dn_type type, const char *index, dn_dim extent, bool checked,
                          const dn_source *source);

// The library's functions that a text needs.
void dn_print_library(dn_text *text);

// ---- formula.c

// Binds the operands, which `views` gives in the mapping's space.
void dn_bind_operands(dn_shader *s, const dn_view *views, const dn_mapping *mapping, dn_variable along);

// Prints `let vN = ...`.
void dn_print_instruction(dn_shader *s, int number);

// Prints some results, a bit for each, and all that they need but the rows' own.
void dn_print_elements(dn_shader *s, uint64_t results);
static inline void dn_print_element(dn_shader *s, int result) {
    dn_print_elements(s, UINT64_C(1) << result);
}

// Prints `let wN = ...` for each operand that is bound wide.
void dn_print_wide_loads(dn_shader *s);

// Of four results of a kernel's matmul, convolution or pool.
static inline const char *dn_sum_type(const dn_kernel *kernel) {
    if (kernel->has_second_product) return "mat2x4f";
    return kernel->accumulator_type == DN_INT32 && kernel->input_count ? "vec4i" : "vec4f";
}

// Prints `fn finish(batch, row, first, anchor)`, which runs the instructions on `lanes` columns from `first`
// and stores the results.
void dn_print_finish(dn_shader *s, const dn_view *operands, const dn_view *output, const dn_mapping *mapping,
                     int lanes);

// ---- taps.c

// Binds x, whose mapping has DN_DEPTH, and prints `load_a`. The result addresses the other variables.
dn_shader_operand dn_print_load_a(dn_shader *s, const dn_view *x, dn_mapping *mapping, bool may_be_outside);

// Prints `load_a` and `locate` for x [N, groups, C, spatial...]. A row is an image and an output position.
void dn_print_window(dn_shader *s, const dn_view *x);

// [N, groups * C, ...] as [N, groups, C, ...].
dn_view dn_grouped(const dn_view *view, dn_dim groups, dn_dim channels);

// ---- prologue.c

// Prints `prepare(thread)`, which a whole workgroup calls before it reads a matmul's first input. If the
// kernel has a prologue, it also prints the `load_a` that computes that input.
void dn_print_prologue(dn_shader *s);

// ---- siblings.c

// dn_shader_end for a template that has `run(group, thread)` in place of an entry point, and so can be a
// sibling.
void dn_end_run(dn_shader *s, const char *template, dn_dim groups, int threads);

// ---- phases.c

typedef struct dn_phases {
    int count, taps; // the taps and the rows are those of one phase
    dn_dim rows;
} dn_phases;

// For a product with so many rows in all. The second prints `row_at` and `tap_at`.
dn_phases dn_phases_of(const dn_kernel *kernel, dn_dim rows);
void dn_print_phases(dn_shader *s);

// ---- quants.c, for products with a `quantization`

// As float32: a scalar, and what to take off `load_b`.
const char *dn_emit_input_zero(dn_shader *s);
const char *dn_emit_weight_zeros(dn_shader *s);

// Prints `load_quants`, which gives a `unit`, `four_quants`, `scale_of` and `zero_of`. It returns the count
// of units in a column.
int dn_print_decoding(dn_shader *s, const char *unit, int unit_bytes);

// Prints `block_line(product, k, column)`, which decodes four weights along the depth, and `decoded_line`,
// which is the same for a column that must exist.
void dn_print_block_lines(dn_shader *s);

// ---- steps.c

// Writes and ends the shader of a kernel. It may add more steps.
void dn_write_kernel(dn_shader *s);

// The same with the plain variants, which WebGPU and WebGL share. webgpu/variants.c lists WebGPU's own.
void dn_write_plain(dn_shader *s);

// The kernels that work along one axis see it as the columns, and every other as the rows.
typedef struct dn_lines {
    dn_dim rows, columns;
    dn_shader_operand input;
} dn_lines;

// Prints `load(row, column)` for the last input, and `combine`.
dn_lines dn_print_line_loads(dn_shader *s, dn_mapping *mapping);

// Prints `store(row, column, value)`.
dn_shader_operand dn_print_line_stores(dn_shader *s, const dn_mapping *mapping);

// ---- heavy.c

// A matmul or convolution as `batches` products of [rows, taps * depth] by [taps * depth, columns].
typedef struct dn_gemm {
    dn_dim batches, rows, columns, depth;
} dn_gemm;

dn_gemm dn_gemm_of(const dn_kernel *kernel);

// Prints `locate` and `load_a` for a matmul.
void dn_print_matrix_rows(dn_shader *s);

// Prints all of a matmul or convolution but how it reads its weights and sums: `locate`, `load_a`, `prepare`
// and `finish`.
void dn_print_gemm_ends(dn_shader *s);

// Prints the ends, the phases, the sizes, `load_b` and `add_product`. It tells whether the weights are read
// across the columns, or else along the depth.
bool dn_print_gemm(dn_shader *s);

// A pool, or a convolution in which each filter has one channel of its own.
bool dn_is_by_channel(const dn_kernel *kernel);

// For a convolution of one group, or by channel: prints `load_filters(tap, k, column)`, which gives four.
void dn_print_filters(dn_shader *s);

// Prints `finish` for a space [N, groups * M, spatial...], and returns the count of rows.
dn_dim dn_print_channel_finish(dn_shader *s, dn_dim groups, dn_dim channels);

void dn_write_direct_gemm(dn_shader *s);
void dn_write_window(dn_shader *s);

#endif
