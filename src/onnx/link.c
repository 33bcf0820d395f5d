// Makes linked copies of the parsed graphs. They are copies because a function's body is linked once a call.
#include <string.h>

#include "onnx/schedule.h"
#include "onnx/stream.h"

// Functions that call functions can multiply a small file into any number of nodes.
enum { MAX_NODES = 1 << 21 };

typedef struct binding {
    const char *name;
    int slot;
} binding;

// The names of one graph, or of one call of a function.
typedef struct scope {
    dn_onnx_model *model;
    dn_arena *scratch;
    const dn_set *functions;
    const struct scope *outer;
    dn_set names;
    dn_onnx_graph *graph; // that takes the nodes
    const dn_function *function;
    const struct scope *caller;
    const dn_attributes *arguments; // of the call, as parsed
    int depth;
} scope;

static dn_error *error_of(const scope *s) {
    return s->model->arena.error;
}
static uint32_t hash_name(const char *name) {
    return dn_hash(0, name, strlen(name));
}
static bool has_name(const void *member, const void *key) {
    return !strcmp(((const binding *)member)->name, key);
}
static binding *find_here(const scope *s, const char *name) {
    return dn_set_find(&s->names, hash_name(name), has_name, name);
}

static bool bind(scope *s, const char *name, int slot) {
    if (find_here(s, name))
        return dn_fail(error_of(s), DN_INVALID_MODEL, "the value \"%s\" is defined twice", name);
    binding *b = dn_arena_copy(s->scratch, &(binding){name, slot}, 1, sizeof *b);
    return b && dn_set_add(s->scratch, &s->names, hash_name(name), b);
}

static bool new_slot(scope *s, const char *name, int *slot) {
    *slot = s->model->slots.count;
    return dn_push(&s->model->arena, &s->model->slots,
                   (dn_slot){.name = name, .graph = s->graph, .last_use = -1});
}

static bool define(scope *s, const char *name, int *slot) {
    return new_slot(s, name, slot) && bind(s, name, *slot);
}

static bool resolve(const scope *s, const char *reader, const char *name, int *slot) {
    *slot = DN_NO_SLOT;
    for (const scope *in = s; in && *name; in = in->outer) {
        const binding *b = find_here(in, name);
        if (!b) continue;
        *slot = b->slot;
        return true;
    }
    return !*name ||
           dn_fail(error_of(s), DN_INVALID_MODEL, "\"%s\" reads \"%s\", which nothing defines", reader, name);
}

static bool resolve_all(const scope *s, const char *reader, const dn_names *names, dn_slots *slots) {
    for (int i = 0, slot; i < names->count; i++)
        if (!resolve(s, reader, names->items[i], &slot) || !dn_push(&s->model->arena, slots, slot))
            return false;
    return true;
}

static int opset_of(const scope *s, const char *domain) {
    const dn_opsets *lists[] = {s->function ? &s->function->opsets : NULL, &s->model->opsets};
    for (int k = !s->function; k < 2; k++)
        for (int i = 0; i < lists[k]->count; i++)
            if (!strcmp(lists[k]->items[i].domain, domain)) return lists[k]->items[i].version;
    return s->model->opsets.count ? DN_NO_OPSET : 1;
}

static bool add_node(scope *s, dn_onnx_node draft) {
    dn_onnx_model *model = s->model;
    draft.graph = s->graph;
    draft.index = model->nodes.count;
    draft.opset = opset_of(s, draft.domain);
    dn_onnx_node *node = dn_arena_copy(&model->arena, &draft, 1, sizeof draft);
    for (int i = 0; i < draft.outputs.count; i++)
        if (draft.outputs.items[i] != DN_NO_SLOT) model->slots.items[draft.outputs.items[i]].producer = node;
    return node && dn_push(&model->arena, &model->nodes, node) &&
           dn_push(&model->arena, &s->graph->nodes, node);
}

static bool add_identity(scope *s, int from, int to) {
    dn_onnx_node node = {s->model->slots.items[to].name, "Identity", ""};
    return dn_push(&s->model->arena, &node.inputs, from) && dn_push(&s->model->arena, &node.outputs, to) &&
           add_node(s, node);
}

static dn_onnx_graph *link_graph(const scope *outer, const dn_onnx_graph *parsed, int depth);
static bool link_nodes(scope *s, const dn_onnx_graph *parsed);

static bool capture(const scope *s, dn_onnx_node *node, const dn_onnx_graph *subgraph, const dn_slots *read) {
    for (int i = 0; i < read->count; i++) {
        int slot = read->items[i];
        if (slot == DN_NO_SLOT || s->model->slots.items[slot].graph == subgraph) continue;
        if (!dn_push(&s->model->arena, &node->captures, slot)) return false;
    }
    return true;
}

// What an attribute stands for, or NULL. `home` moves to the scope in which that was written.
static const dn_attribute *dereference(const scope **home, const dn_attribute *attribute) {
    const scope *s = *home;
    if (!attribute || !attribute->reference) return attribute;
    if (!s->function) return NULL;
    *home = s->caller;
    const dn_attribute *given = dereference(home, dn_find_attribute(s->arguments, attribute->reference));
    if (given) return given;
    *home = s;
    return dn_find_attribute(&s->function->defaults, attribute->reference);
}

static bool link_attributes(const scope *s, const dn_attributes *parsed, dn_onnx_node *node) {
    for (int i = 0; i < parsed->count; i++) {
        const scope *home = s;
        const dn_attribute *given = dereference(&home, &parsed->items[i]);
        if (!given) continue;
        dn_attribute attribute = *given;
        attribute.name = parsed->items[i].name;
        if (attribute.graph) {
            const dn_onnx_graph *subgraph = attribute.graph = link_graph(home, attribute.graph, s->depth + 1);
            if (!subgraph) return false;
            for (int k = 0; k < subgraph->nodes.count; k++)
                if (!capture(s, node, subgraph, &subgraph->nodes.items[k]->inputs) ||
                    !capture(s, node, subgraph, &subgraph->nodes.items[k]->captures))
                    return false;
        }
        if (!dn_push(&s->model->arena, &node->attributes, attribute)) return false;
    }
    return true;
}

static uint32_t hash_function(const dn_function *f) {
    return dn_hash(hash_name(f->name) ^ hash_name(f->domain), f->overload, strlen(f->overload));
}

static bool is_function(const void *member, const void *key) {
    const dn_function *a = member, *b = key;
    return !strcmp(a->name, b->name) && !strcmp(a->domain, b->domain) && !strcmp(a->overload, b->overload);
}

static const dn_function *function_of(const scope *s, const dn_onnx_node *node) {
    dn_function wanted = {node->operator_name, node->domain, node->overload};
    return s->model->functions.count ? dn_set_find(s->functions, hash_function(&wanted), is_function, &wanted)
                                     : NULL;
}

static scope scope_of_call(const scope *caller, const dn_attributes *arguments, const dn_function *function) {
    return (scope){caller->model, caller->scratch, caller->functions, .graph = caller->graph,
                   function,      caller,          arguments,         caller->depth + 1};
}

static bool inline_call(scope *caller, const dn_onnx_node *call, const dn_attributes *arguments,
                        const dn_function *function) {
    scope s = scope_of_call(caller, arguments, function);
    if (call->inputs.count > function->input_names.count ||
        call->outputs.count > function->output_names.count)
        return dn_fail(error_of(&s), DN_INVALID_MODEL,
                       "node \"%s\" has more inputs or outputs than the function %s", call->name,
                       function->name);
    for (int i = 0; i < function->input_names.count; i++)
        if (!bind(&s, function->input_names.items[i],
                  i < call->inputs.count ? call->inputs.items[i] : DN_NO_SLOT))
            return false;
    if (!link_nodes(&s, &function->body)) return false;
    for (int i = 0, result; i < call->outputs.count; i++) {
        if (call->outputs.items[i] == DN_NO_SLOT) continue;
        if (!resolve(&s, function->name, function->output_names.items[i], &result) ||
            !add_identity(caller, result, call->outputs.items[i]))
            return false;
    }
    return true;
}

static bool check_depth(const scope *s) {
    return s->depth <= DN_MAX_NESTING ||
           dn_fail(error_of(s), DN_UNSUPPORTED, "graphs and functions nest more than %d deep",
                   DN_MAX_NESTING);
}

static bool link_nodes(scope *s, const dn_onnx_graph *parsed) {
    if (!check_depth(s)) return false;
    // Every result is named first, since some files list their nodes out of order.
    for (int i = 0; i < parsed->nodes.count; i++) {
        const dn_names *names = &parsed->nodes.items[i]->output_names;
        for (int k = 0, slot; k < names->count; k++)
            if (*names->items[k] && !define(s, names->items[k], &slot)) return false;
    }
    for (int i = 0; i < parsed->nodes.count; i++) {
        const dn_onnx_node *from = parsed->nodes.items[i];
        const dn_function *function = function_of(s, from);
        dn_onnx_node node = {from->name, from->operator_name, from->domain, .message = from->message};
        if (!resolve_all(s, node.name, &from->input_names, &node.inputs) ||
            !resolve_all(s, node.name, &from->output_names, &node.outputs) ||
            !(function ? inline_call(s, &node, &from->attributes, function)
                       : link_attributes(s, &from->attributes, &node) && add_node(s, node)))
            return false;
    }
    return true;
}

// From IR version 4 an initializer that is also an input is a default. Before, every weight was listed so.
static bool link_inputs(scope *s, const dn_onnx_graph *parsed) {
    dn_onnx_model *model = s->model;
    int slot;
    for (int i = 0; i < parsed->initializers.count; i++) {
        if (!define(s, parsed->initializers.items[i].name, &slot)) return false;
        model->slots.items[slot].initializer = parsed->initializers.items[i].tensor;
        parsed->initializers.items[i].tensor->is_weight = true;
    }
    for (int i = 0; i < parsed->inputs.count; i++) {
        dn_port port = parsed->inputs.items[i];
        const binding *b = find_here(s, port.name);
        port.has_default = b && model->slots.items[b->slot].initializer;
        if (port.has_default && (model->ir_version < 4 || s->depth > 1)) continue;
        if (port.has_default)
            slot = b->slot;
        else if (!define(s, port.name, &slot))
            return false;
        if (!dn_push(&model->arena, &s->graph->inputs, port) ||
            !dn_push(&model->arena, &s->graph->input_slots, slot))
            return false;
    }
    return true;
}

static bool link_outputs(scope *s, const dn_onnx_graph *parsed) {
    s->graph->outputs = parsed->outputs;
    for (int i = 0, slot; i < parsed->outputs.count; i++) {
        const char *name = parsed->outputs.items[i].name;
        if (!resolve(s, "the graph's output", name, &slot)) return false;
        if (slot == DN_NO_SLOT)
            return dn_fail(error_of(s), DN_INVALID_MODEL, "output %d of a graph has no value", i);
        dn_slot found = s->model->slots.items[slot];
        int original = slot;
        bool is_own = found.graph == s->graph && found.producer && found.last_use != INT32_MAX;
        if (!is_own && !(new_slot(s, name, &slot) && add_identity(s, original, slot))) return false;
        s->model->slots.items[slot].last_use = INT32_MAX;
        if (!dn_push(&s->model->arena, &s->graph->output_slots, slot)) return false;
    }
    return true;
}

static dn_onnx_graph *link_graph(const scope *outer, const dn_onnx_graph *parsed, int depth) {
    scope s = *outer;
    s.outer = outer;
    s.names = (dn_set){0};
    s.depth = depth;
    s.graph = dn_new(&s.model->arena, dn_onnx_graph, 1);
    bool linked = s.graph && link_inputs(&s, parsed) && link_nodes(&s, parsed) && link_outputs(&s, parsed) &&
                  dn_schedule(s.model, s.graph, s.scratch);
    return linked ? s.graph : NULL;
}

// ---- Counting the nodes that linking would make, which takes no memory

typedef struct tally {
    int nodes;           // with the calls of functions
    int64_t references;  // to a caller's attributes, which may be graphs
    int *function_sizes; // by function, once known and if it is the same for every call; else 0
} tally;

static bool count_nodes(const scope *s, const dn_onnx_graph *parsed, tally *t);

static bool count_call(const scope *caller, const dn_onnx_node *call, const dn_function *function, tally *t) {
    int *size = &t->function_sizes[function - caller->model->functions.items];
    tally before = *t;
    t->nodes += *size;
    if (*size) return true;
    scope s = scope_of_call(caller, &call->attributes, function);
    if (!count_nodes(&s, &function->body, t)) return false;
    if (t->references == before.references) *size = t->nodes - before.nodes;
    return true;
}

static bool count_subgraphs(const scope *s, const dn_onnx_node *node, tally *t) {
    for (int i = 0; i < node->attributes.count; i++) {
        const scope *home = s;
        const dn_attribute *given = dereference(&home, &node->attributes.items[i]);
        t->references += node->attributes.items[i].reference != NULL;
        if (!given || !given->graph) continue;
        scope inner = *home;
        inner.depth = s->depth + 1;
        if (!count_nodes(&inner, given->graph, t)) return false;
    }
    return true;
}

static bool count_nodes(const scope *s, const dn_onnx_graph *parsed, tally *t) {
    if (!check_depth(s)) return false;
    for (int i = 0; i < parsed->nodes.count; i++) {
        const dn_onnx_node *node = parsed->nodes.items[i];
        const dn_function *function = function_of(s, node);
        if (!(function ? count_call(s, node, function, t) : count_subgraphs(s, node, t))) return false;
        if (++t->nodes > MAX_NODES)
            return dn_fail(error_of(s), DN_UNSUPPORTED, "the model has more than %d nodes", MAX_NODES);
    }
    return true;
}

bool dn_onnx_link(dn_onnx_model *model) {
    dn_arena scratch = {.heap = model->arena.heap, .error = model->arena.error};
    dn_set functions = {0};
    for (int i = 0; i < model->functions.count; i++) {
        dn_function *f = &model->functions.items[i];
        if (dn_set_find(&functions, hash_function(f), is_function, f))
            dn_fail(scratch.error, DN_INVALID_MODEL, "the function %s is defined twice", f->name);
        (void)dn_set_add(&scratch, &functions, hash_function(f), f);
    }
    scope top = {model, &scratch, &functions, .depth = 1};
    tally t = {.function_sizes = dn_new(&scratch, int, model->functions.count)};
    bool fits = !dn_failed(scratch.error) && count_nodes(&top, model->graph, &t);
    model->graph = fits ? link_graph(&top, model->graph, 1) : NULL;
    dn_arena_free(&scratch);
    return model->graph != NULL;
}
