// Making a compiler, and fixing the sizes of its model's inputs.
#include "compile/compiler.h"

#include <string.h>

dn_compiler *dn_compiler_create(dn_model *model, dn_error *error) {
    dn_compiler *c = dn_alloc(model->engine->heap, sizeof *c, error);
    if (!c) return NULL;
    model->references++;
    *c = (dn_compiler){model, {model->engine->heap, error}};
    const dn_onnx_model *onnx = &model->onnx;
    c->findings = dn_new(&c->arena, dn_finding, onnx->slots.count);
    if (!c->findings) {
        dn_compiler_release(c);
        return NULL;
    }
    for (int i = 0; i < onnx->slots.count; i++) {
        dn_tensor *initializer = onnx->slots.items[i].initializer;
        if (!initializer) continue;
        // A weight that was restored has a node too, which this makes a folded one.
        c->findings[i] = (dn_finding){.type = initializer->type,
                                      .shape = dn_dims_text(initializer->rank, initializer->dims),
                                      .constant = dn_tensor_retain(initializer),
                                      .source_bytes = (int64_t)dn_tensor_bytes(initializer)};
    }
    for (int i = 0; i < onnx->nodes.count; i++) {
        const dn_slots *inputs = &onnx->nodes.items[i]->inputs;
        for (int k = 0; k < inputs->count; k++)
            if (inputs->items[k] != DN_NO_SLOT) c->findings[inputs->items[k]].reader_count++;
    }
    return c;
}

void dn_compiler_release(dn_compiler *c) {
    if (!c) return;
    for (int i = 0; c->findings && i < c->model->onnx.slots.count; i++)
        dn_tensor_release(c->findings[i].constant);
    for (int i = 0; i < c->stored.count; i++) dn_tensor_release(c->stored.items[i].part.tensor);
    dn_arena_free(&c->arena);
    dn_model_release(c->model);
    dn_free(c);
}

// ---- Fixing sizes

static void fix_name(const dn_ports *ports, const char *name, int64_t size) {
    for (const dn_port *port = ports->items; port < dn_list_end(ports); port++)
        for (int axis = 0; axis < port->rank; axis++)
            if (port->dims[axis] < 0 && !strcmp(port->dim_names[axis], name))
                ((int64_t *)port->dims)[axis] = size;
}

static void declare_rank(dn_compiler *c, dn_port *port, int rank) {
    dn_arena *arena = &c->model->onnx.arena;
    arena->error = c->arena.error;
    int64_t *dims = dn_new(arena, int64_t, rank);
    const char **names = dn_new(arena, const char *, rank);
    arena->error = NULL;
    if (!dims || !names) return;
    for (int axis = 0; axis < rank; axis++) dims[axis] = -1, names[axis] = "";
    *port = (dn_port){port->name, port->type, rank, dims, names, port->has_default};
}

void dn_fix_shape(dn_compiler *c, int input, int rank, const int64_t *dims) {
    dn_onnx_graph *graph = c->model->onnx.graph;
    dn_port *port = &graph->inputs.items[input];
    if (port->rank < 0) declare_rank(c, port, rank);
    bool fits = port->rank == rank;
    for (int axis = 0; fits && axis < rank; axis++) {
        if (dims[axis] < 0) continue;
        if (port->dims[axis] < 0 && *port->dim_names[axis]) {
            fix_name(&graph->inputs, port->dim_names[axis], dims[axis]);
            fix_name(&graph->outputs, port->dim_names[axis], dims[axis]);
        }
        if (port->dims[axis] < 0) ((int64_t *)port->dims)[axis] = dims[axis];
        fits = port->dims[axis] == dims[axis];
    }
    if (!fits)
        dn_fail(c->arena.error, DN_INVALID_ARGUMENT, "input \"%s\" has the shape %s, which cannot become %s",
                port->name, dn_dims_text(DN_MAX(port->rank, 0), port->dims).text,
                dn_dims_text(rank, dims).text);
}
