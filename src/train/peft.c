// Adapters in the layout of Hugging Face's PEFT: "base_model.model.MODULE.lora_A.weight", and the same with
// B. PEFT keeps alpha in a second file. Ours also have it in their metadata, so that one file is enough.
#include <string.h>

#include "base/text.h"
#include "session/session.h"
#include "train/lora.h"

#define PREFIX "base_model.model."
#define ALPHA_KEY "lora_alpha"

enum { BILLION = 1000 * 1000 * 1000 };

// ---- Writing

static const char *decimal(dn_arena *arena, double value) {
    long long billionths = (long long)(DN_MIN(value, BILLION) * BILLION + 0.5);
    char fraction[16];
    dn_format(fraction, sizeof fraction, "%lld", BILLION + billionths % BILLION);
    dn_text text = {arena};
    dn_print(&text, billionths % BILLION ? "%lld.%s" : "%lld", billionths / BILLION, fraction + 1);
    return dn_string(&text);
}

// A convolution's B has the rank of its A.
static dn_stored_tensor as_saved(dn_arena *arena, const dn_module *module, dn_stored_tensor factor,
                                 const char *letter) {
    dn_text key = {arena};
    dn_print(&key, PREFIX "%s.lora_%s.weight", module->path, letter);
    factor.name = dn_string(&key);
    while (factor.rank < module->layer.rank) factor.dims[factor.rank++] = 1;
    return factor;
}

dn_tensor *dn_write_peft(dn_arena *arena, const dn_factor_list *factors, double alpha) {
    DN_LIST(dn_stored_tensor) tensors = {0};
    for (const dn_factors *f = factors->items; f < dn_list_end(factors); f++) {
        (void)dn_push(arena, &tensors, as_saved(arena, f->module, f->a, "A"));
        (void)dn_push(arena, &tensors, as_saved(arena, f->module, f->b, "B"));
    }
    const char *metadata[] = {"format", "pt", ALPHA_KEY, decimal(arena, alpha), NULL};
    return dn_safetensors_write(arena, metadata, tensors.count, tensors.items);
}

// ---- Reading

typedef struct reader {
    dn_arena *arena;
    dn_safetensors file;
    dn_modules modules;
    dn_factor_list factors;
    double alpha;
} reader;

static double stored_alpha(const dn_safetensors *file) {
    const char *text = dn_safetensors_metadata(file, ALPHA_KEY), *point = strchr(text, '.'), *c = text;
    double digits = 0, divisor = 1;
    for (; (*c >= '0' && *c <= '9') || c == point; c++) {
        if (c != point) digits = 10 * digits + (*c - '0');
        if (point && c > point) divisor *= 10;
    }
    if (*c || c == text)
        dn_fail(file->arena->error, DN_INVALID_ARGUMENT,
                "the adapter does not hold its " ALPHA_KEY ": give its adapter_config.json too");
    return digits / divisor;
}

static bool ends_with_path(const char *path, const char *end) {
    size_t length = strlen(path), end_length = strlen(end);
    return length > end_length && path[length - end_length - 1] == '.' &&
           !strcmp(path + length - end_length, end);
}

// The model may have been exported from a module inside the adapter's, or around it. NULL unless one fits.
static const char *path_in_model(const reader *r, const char *wanted) {
    const char *found = NULL;
    bool is_ambiguous = false;
    for (int i = 0; i < r->modules.count; i++) {
        const char *path = r->modules.items[i].path;
        if (!strcmp(path, wanted)) return path;
        if (!ends_with_path(path, wanted) && !ends_with_path(wanted, path)) continue;
        is_ambiguous |= found && strcmp(found, path) != 0;
        found = path;
    }
    return is_ambiguous ? NULL : found;
}

static bool fits(const dn_factors *f) {
    const dn_layer *layer = &f->module->layer;
    return f->a.rank == layer->rank && f->module->outputs <= f->b.dims[0] &&
           !memcmp(f->a.dims + 1, layer->dims + 1, (size_t)(layer->rank - 1) * sizeof *layer->dims);
}

static void refuse_shape(const reader *r, const dn_factors *f) {
    dn_fail(r->arena->error, DN_INVALID_ARGUMENT,
            "the adapter is for another model: \"%s\" is %s and its B is %s, but the layer's weights are %s",
            f->a.name, dn_dims_text(f->a.rank, f->a.dims).text, dn_dims_text(f->b.rank, f->b.dims).text,
            dn_dims_text(f->module->layer.rank, f->module->layer.dims).text);
}

static void add_factors(reader *r, const dn_factors *f) {
    if (!fits(f)) refuse_shape(r, f);
    for (int i = 0; i < r->factors.count; i++)
        if (r->factors.items[i].module == f->module)
            dn_fail(r->arena->error, DN_INVALID_ARGUMENT, "the adapter's \"%s\" and \"%s\" are for one layer",
                    r->factors.items[i].a.name, f->a.name);
    (void)dn_push(r->arena, &r->factors, *f);
}

// Gives the first rows of B to each layer that has the path, and leaves the other rows in `f`.
static bool attach(reader *r, const char *wanted, dn_factors *f) {
    const char *path = path_in_model(r, wanted);
    for (int i = 0; path && i < r->modules.count; i++) {
        if (strcmp(r->modules.items[i].path, path) != 0) continue;
        f->module = &r->modules.items[i];
        add_factors(r, f);
    }
    if (!path || dn_failed(r->arena->error)) return false;
    f->b.data =
        (const char *)f->b.data + (size_t)(f->module->outputs * f->b.dims[1]) * dn_type_size(f->b.type);
    f->b.dims[0] -= f->module->outputs;
    return true;
}

// PyTorch's module may be a fusion that the exporter has taken apart.
static bool attach_in_parts(reader *r, const char *path, dn_factors *f) {
    static const char *const FUSIONS[][5] = {{".qkv_proj", ".q_proj", ".k_proj", ".v_proj"},
                                             {".gate_up_proj", ".gate_proj", ".up_proj"}};
    const char *const *names = FUSIONS[!strstr(path, FUSIONS[0][0])];
    bool found = strstr(path, names[0]);
    for (int i = 1; found && names[i]; i++)
        found = attach(r, dn_replace_text(r->arena, path, names[0], names[i]), f);
    return found;
}

static bool are_factors(const dn_stored_tensor *a, const dn_stored_tensor *b) {
    bool is_pointwise = true;
    for (int i = 2; i < b->rank; i++) is_pointwise &= b->dims[i] == 1;
    return a->type && b->type && dn_is_float(a->type) && dn_is_float(b->type) && a->rank >= 2 &&
           b->rank >= 2 && a->dims[0] > 0 && a->dims[0] == b->dims[1] && is_pointwise;
}

static const dn_stored_tensor *partner_of(const reader *r, const char *name, const char *own,
                                          const char *other) {
    name = dn_replace_text(r->arena, name, own, other);
    const dn_stored_tensor *partner = dn_safetensors_find(&r->file, name);
    if (!partner) dn_fail(r->arena->error, DN_INVALID_ARGUMENT, "the adapter lacks \"%s\"", name);
    return partner;
}

static void read_pair(reader *r, const dn_stored_tensor *a) {
    const dn_stored_tensor *b = partner_of(r, a->name, ".lora_A.", ".lora_B.");
    if (!b || !(are_factors(a, b) || dn_safetensors_reject(&r->file, a->name))) return;
    const char *path = dn_replace_text(r->arena, a->name, strstr(a->name, ".lora_A."), "");
    path = dn_replace_text(r->arena, path, PREFIX, "");
    path = dn_replace_text(r->arena, path, "model.language_model.", "model.");
    dn_factors rest = {NULL, *a, *b, r->alpha / (double)a->dims[0]};
    if (!attach(r, path, &rest) && !attach_in_parts(r, path, &rest))
        dn_fail(r->arena->error, DN_INVALID_ARGUMENT,
                "the adapter is for another model: this one has no layer \"%s\" that LoRA can adapt", path);
    else if (rest.b.dims[0])
        refuse_shape(r, &(dn_factors){rest.module, *a, *b});
}

// With an adapted head, PEFT also saves the head's own weights, which have not changed.
static void read_tensor(reader *r, const dn_stored_tensor *tensor) {
    if (strstr(tensor->name, ".lora_A."))
        read_pair(r, tensor);
    else if (strstr(tensor->name, ".lora_B.") && !strstr(tensor->name, ".bias"))
        partner_of(r, tensor->name, ".lora_B.", ".lora_A.");
    else if (!strstr(tensor->name, ".base_layer.weight"))
        dn_fail(r->arena->error, DN_UNSUPPORTED,
                "the adapter has \"%s\", and only LoRA's factors for linear layers and convolutions are "
                "supported",
                tensor->name);
}

static void read_factors(reader *r, const void *bytes, size_t size) {
    dn_error *error = r->arena->error;
    if (!dn_safetensors_read(&r->file, "a safetensors file", bytes, size)) return;
    if (!strcmp(dn_safetensors_metadata(&r->file, "format"), "dunlin-checkpoint"))
        dn_fail(error, DN_INVALID_ARGUMENT, "this is a trainer's checkpoint, not its adapter");
    if (r->alpha == 0) r->alpha = stored_alpha(&r->file);
    for (int i = 0; i < r->file.tensors.count && !dn_failed(error); i++)
        read_tensor(r, &r->file.tensors.items[i]);
    if (!r->factors.count) dn_fail(error, DN_INVALID_ARGUMENT, "the adapter has no factors");
}

static void adapt(dn_adaptation *adaptation, reader *r) {
    dn_joined_list joined = dn_join_factors(r->arena, &r->factors);
    for (int i = 0; i < joined.count && !dn_failed(r->arena->error); i++) {
        const dn_joined_factors *f = &joined.items[i];
        dn_adapt_layer(adaptation, f->layer->end,
                       (dn_side_path){NULL, f->layer->product, f->layer->input, {f->a}, {f->b}, .scale = 1});
    }
    dn_release_factors(&joined);
}

dn_status dn_session_set_adapter(dn_session *session, const void *bytes, size_t size, double alpha,
                                 dn_error *error) {
    dn_error spare;
    error = dn_error_begin(error, &spare);
    dn_arena arena = {session->heap, error};
    dn_adaptation adaptation = {arena, session->model->catalog};
    if (!(alpha >= 0 && alpha <= BILLION))
        dn_fail(error, DN_INVALID_ARGUMENT, "LoRA's alpha must be from 0 to 1e9");
    if (bytes) {
        reader r = {
            &arena, {&arena, "adapter"}, dn_list_modules(&arena, &session->model->onnx), .alpha = alpha};
        read_factors(&r, bytes, size);
        adapt(&adaptation, &r);
    }
    if (!dn_failed(error)) dn_swap_adaptation(session, &adaptation);
    dn_adaptation_free(&adaptation);
    dn_arena_free(&arena);
    return error->status;
}
