#include "cpu/kernels/bfloat16.h"

enum {
    MIN_BYTES = 128 * 1024, // smaller weights stay in the cache anyway
    BAND = 16,              // depths that are converted at a time
    BLOCK_PANELS = 16,
};

static size_t bfloat16_panel_size(const dn_weight_layout *layout) {
    return dn_panel_size(layout) / 2;
}

// Goes between the data and the bfloat16 panels, by way of a small block of ordinary ones.
static void convert(dn_packed *packed, float *data, bool restores) {
    const dn_weight_layout *whole = &packed->layout;
    dn_span depth = whole->depth[DN_DEPTH_AXES - 1];
    size_t columns = (size_t)whole->columns.size;
    float block[BLOCK_PANELS * BAND * DN_PANEL];
    for (size_t column = 0; column < columns; column += BLOCK_PANELS * DN_PANEL) {
        for (ptrdiff_t k = 0; k < depth.size; k += BAND) {
            dn_weight_layout band = *whole;
            size_t rows = (size_t)(band.depth[DN_DEPTH_AXES - 1].size = DN_MIN(BAND, depth.size - k));
            size_t width = DN_MIN(BLOCK_PANELS * DN_PANEL, columns - column);
            float *first =
                data + whole->offset + k * depth.stride + (ptrdiff_t)column * whole->columns.stride;
            if (!restores) dn_pack(&band, DN_FLOAT32, first, width, block);
            for (size_t i = 0; i < dn_divide_up(width, DN_PANEL); i++) {
                float *wide = block + i * rows * DN_PANEL;
                float *bfloat16 =
                    packed->panels + (column / DN_PANEL + i) * bfloat16_panel_size(whole) + k * DN_LANES;
                if (restores)
                    dn_widen_panels(wide, bfloat16, rows);
                else
                    dn_bfloat16_panels(bfloat16, wide, rows);
            }
            if (restores) dn_unpack(&band, DN_FLOAT32, first, width, block);
        }
    }
}

static void restore(const dn_replica *replica, void *data) {
    convert((dn_packed *)replica, data, true);
}

static const dn_replica_kind BFLOAT16_PANELS = {restore};

static bool has_only_high_halves(const dn_tensor *tensor) {
    const uint32_t *words = tensor->data;
    for (size_t i = 0; i < tensor->count; i++)
        if (words[i] & UINT16_MAX) return false;
    return true;
}

const float *dn_bfloat16_weights(dn_tensor *tensor, const dn_weight_layout *layout, dn_error *error) {
    dn_packed *packed = dn_find_packed(tensor, &BFLOAT16_PANELS, layout);
    if (packed) return packed->panels;
    dn_span depth = layout->depth[DN_DEPTH_AXES - 1], columns = layout->columns;
    bool is_whole =
        depth.stride && columns.stride && (int64_t)depth.size * columns.size == (int64_t)tensor->count;
    if (tensor->type != DN_FLOAT32 || !is_whole || dn_tensor_bytes(tensor) < MIN_BYTES || !tensor->data ||
        !has_only_high_halves(tensor))
        return NULL;

    int64_t panels = (int64_t)dn_divide_up((size_t)columns.size, DN_PANEL);
    packed =
        dn_new_packed(tensor, &BFLOAT16_PANELS, layout, panels * (int64_t)bfloat16_panel_size(layout), error);
    if (!packed) return NULL;
    convert(packed, tensor->data, false);
    dn_tensor_add_replica(tensor, &packed->replica, true);
    return packed->panels;
}
