#include "cpu/kernels/packing.h"

#include <string.h>

#include "cpu/microkernels/strips.h"

// Smaller constants keep their data, which lowering reads without holding it.
enum { SMALLEST_TO_REPLACE = 16 * 1024 };

// Depths taken together across all the panels, so that neither side of the copy strides through memory.
enum { BAND = 16 };

ptrdiff_t dn_line_offset(const dn_weight_layout *layout, ptrdiff_t line) {
    ptrdiff_t offset = 0;
    for (int i = DN_DEPTH_AXES - 2; line; line /= layout->depth[i--].size)
        offset += line % layout->depth[i].size * layout->depth[i].stride;
    return offset;
}

typedef void mover(dn_type type, float *panel, uint8_t *elements, dn_block block);

static void move_all(mover *move, const dn_weight_layout *layout, dn_type type, uint8_t *first,
                     size_t columns, float *panels) {
    dn_span inner = layout->depth[DN_DEPTH_AXES - 1];
    size_t panel_size = dn_panel_size(layout), line_size = (size_t)inner.size * DN_PANEL;
    ptrdiff_t element_size = (ptrdiff_t)dn_type_size(type), stride = layout->columns.stride;
    // Where the columns are dense, a band goes across all the panels; otherwise each panel is done whole.
    size_t across = stride == 1 ? columns : DN_PANEL, band = stride == 1 ? BAND : (size_t)inner.size;
    for (size_t start = 0; start < columns; start += across) {
        for (size_t line = 0; line < panel_size / line_size; line++) {
            ptrdiff_t offset = dn_line_offset(layout, (ptrdiff_t)line);
            for (size_t k = 0; k < (size_t)inner.size; k += band) {
                for (size_t c = start; c < DN_MIN(start + across, columns); c += DN_PANEL) {
                    dn_block block = {DN_MIN(band, (size_t)inner.size - k), DN_MIN(DN_PANEL, columns - c),
                                      inner.stride, stride};
                    move(type, panels + c / DN_PANEL * panel_size + line * line_size + k * DN_PANEL,
                         first +
                             (offset + (ptrdiff_t)k * inner.stride + (ptrdiff_t)c * stride) * element_size,
                         block);
                }
            }
        }
    }
}

static void into_panel(dn_type type, float *panel, uint8_t *elements, dn_block block) {
    if (block.columns == DN_PANEL) {
        dn_load_block(type, panel, elements, block);
        return;
    }
    memset(panel, 0, block.rows * DN_PANEL * sizeof(float));
    for (size_t row = 0; row < block.rows; row++)
        dn_load_block(type, panel + row * DN_PANEL,
                      elements + (ptrdiff_t)row * block.row_stride * (ptrdiff_t)dn_type_size(type),
                      (dn_block){1, block.columns, 0, block.column_stride});
}

static void out_of_panel(dn_type type, float *panel, uint8_t *elements, dn_block block) {
    for (size_t row = 0; row < block.rows; row++)
        dn_store_block(type, elements + (ptrdiff_t)row * block.row_stride * (ptrdiff_t)dn_type_size(type),
                       panel + row * DN_PANEL, (dn_block){1, block.columns, 0, block.column_stride});
}

void dn_pack(const dn_weight_layout *layout, dn_type type, const void *first, size_t columns, float *panels) {
    move_all(into_panel, layout, type, (uint8_t *)first, columns, panels);
}

void dn_unpack(const dn_weight_layout *layout, dn_type type, void *first, size_t columns, float *panels) {
    move_all(out_of_panel, layout, type, first, columns, panels);
}

static void move_groups(mover *move, const dn_packed *packed, uint8_t *data) {
    const dn_weight_layout *layout = &packed->layout;
    size_t columns = (size_t)layout->columns.size,
           group_size = dn_divide_up(columns, DN_PANEL) * dn_panel_size(layout);
    for (ptrdiff_t g = 0; g < layout->groups.size; g++)
        move_all(move, layout, packed->type,
                 data + (layout->offset + g * layout->groups.stride) * (ptrdiff_t)dn_type_size(packed->type),
                 columns, (float *)packed->panels + (size_t)g * group_size);
}

static void restore(const dn_replica *replica, void *data) {
    move_groups(out_of_panel, (const dn_packed *)replica, data);
}

static const dn_replica_kind PACKED = {restore};

// Views never reach an element twice but by a stride of 0.
static int64_t distinct(dn_span span) {
    return span.stride ? span.size : 1;
}

dn_packed *dn_find_packed(const dn_tensor *tensor, const dn_replica_kind *kind,
                          const dn_weight_layout *layout) {
    for (dn_replica *replica = tensor->replicas; replica; replica = replica->next)
        if (replica->kind == kind && !memcmp(&((dn_packed *)replica)->layout, layout, sizeof *layout))
            return (dn_packed *)replica;
    return NULL;
}

dn_packed *dn_new_packed(const dn_tensor *tensor, const dn_replica_kind *kind, const dn_weight_layout *layout,
                         int64_t count, dn_error *error) {
    int64_t bytes = DN_MIN(count, DN_MAX_BYTES) * (int64_t)sizeof(float);
    dn_packed *packed = dn_alloc(tensor->heap, (int64_t)sizeof *packed + bytes, error);
    if (packed) *packed = (dn_packed){{.kind = kind}, tensor->type, *layout};
    return packed;
}

const void *dn_new_packed_weights(dn_tensor *tensor, const dn_replica_kind *kind,
                                  const dn_weight_layout *layout, int64_t count,
                                  void (*fill)(dn_packed *packed, void *data), dn_error *error) {
    dn_packed *packed = dn_find_packed(tensor, kind, layout);
    if (packed) return packed->panels;

    int64_t held = distinct(layout->groups) * distinct(layout->columns);
    for (int i = 0; i < DN_DEPTH_AXES; i++) held *= distinct(layout->depth[i]);
    if (!dn_tensor_pin(tensor, error)) return NULL;
    packed = dn_new_packed(tensor, kind, layout, count, error);
    if (packed) {
        fill(packed, tensor->data);
        dn_tensor_add_replica(tensor, &packed->replica,
                              held == (int64_t)tensor->count &&
                                  dn_tensor_bytes(tensor) >= SMALLEST_TO_REPLACE);
    }
    dn_tensor_unpin(tensor);
    return packed ? packed->panels : NULL;
}

static void fill(dn_packed *packed, void *data) {
    move_groups(into_panel, packed, data);
}

const float *dn_packed_weights(dn_tensor *tensor, const dn_weight_layout *layout, dn_error *error) {
    int64_t count =
        dn_size_product(layout->groups.size, (int64_t)dn_round_up((size_t)layout->columns.size, DN_PANEL));
    for (int i = 0; i < DN_DEPTH_AXES; i++) count = dn_size_product(count, layout->depth[i].size);
    return dn_new_packed_weights(tensor, &PACKED, layout, count, fill, error);
}
