#include "ops/table.h"

#include <string.h>

#include "ops/families/families.h"
#include "ops/host_step.h"

// A longer chain of constant nodes is computed at run time, which bounds the recursion in lowering it.
enum { MAX_CONSTANT_DEPTH = 32 };

#define X(name) dn_##name##_operators,
static const dn_operator *const FAMILIES[] = {DN_FAMILIES(X)};
#undef X

const dn_operator *dn_operator_at(int index) {
    for (int family = 0; family < DN_COUNT(FAMILIES); family++)
        for (const dn_operator *row = FAMILIES[family]; row->name; row++)
            if (index-- == 0) return row;
    return NULL;
}

// An operator as the model names it.
typedef struct usage {
    char name[160];
    const dn_operator *row;
    const char *supplied_name;
} usage;

static bool has_name(const void *member, const void *key) {
    return !strcmp(((const usage *)member)->name, key);
}

const dn_operator *dn_find_operator(const char *name) {
    for (int family = 0; family < DN_COUNT(FAMILIES); family++)
        for (const dn_operator *row = FAMILIES[family]; row->name; row++)
            if (!strcmp(row->name, name)) return row;
    return NULL;
}

static void refuse(dn_error *error, const char *name) {
    if (dn_failed(error))
        dn_error_append(error, ", %s", name);
    else
        dn_fail(error, DN_UNSUPPORTED, "the model uses operators that are not supported: %s", name);
}

#ifdef __wasm__
#define WAY_TO_SUPPLY "The session option `operators`"
#else
#define WAY_TO_SUPPLY "dn_engine_add_operator"
#endif

static bool check_supplied(const dn_names *names, dn_supplier supplier, dn_error *error) {
    for (int i = 0; i < names->count; i++)
        if (!supplier.supplies(supplier.user, names->items[i])) refuse(error, names->items[i]);
    if (dn_failed(error)) dn_error_append(error, ". " WAY_TO_SUPPLY " can supply them");
    return !dn_failed(error);
}

static void find_row(dn_catalog *catalog, dn_arena *arena, usage *wanted) {
    wanted->row = dn_find_operator(wanted->name);
    if (wanted->row) return;
    wanted->row = &dn_supplied_operator;
    wanted->supplied_name = dn_arena_string(arena, wanted->name, strlen(wanted->name));
    (void)dn_push(arena, &catalog->supplied, wanted->supplied_name);
}

static bool find_rows(dn_catalog *catalog, dn_arena *arena, dn_arena *scratch) {
    dn_set usages = {0};
    for (int i = 0; i < catalog->model->nodes.count; i++) {
        dn_onnx_node *node = catalog->model->nodes.items[i];
        usage wanted = {0};
        dn_format(wanted.name, sizeof wanted.name, "%s%s%s", node->domain, *node->domain ? "." : "",
                  node->operator_name);
        uint32_t hash = dn_hash(0, wanted.name, strlen(wanted.name));
        usage *known = dn_set_find(&usages, hash, has_name, wanted.name);
        if (!known) {
            find_row(catalog, arena, &wanted);
            known = dn_arena_copy(scratch, &wanted, 1, sizeof wanted);
            if (!known || !dn_set_add(scratch, &usages, hash, known)) return false;
        }
        catalog->nodes[i] = (dn_catalog_entry){known->row, {node->name, node->operator_name}};
        node->prepared = known->supplied_name;
    }
    return !dn_failed(scratch->error);
}

static bool check_opsets(const dn_onnx_model *model) {
    for (int i = 0; i < model->nodes.count; i++) {
        const dn_onnx_node *node = model->nodes.items[i];
        if (!*node->domain && node->opset > DN_NEWEST_OPSET)
            return dn_fail(model->arena.error, DN_UNSUPPORTED,
                           "the model uses opset %d, and the newest supported is %d", node->opset,
                           DN_NEWEST_OPSET);
    }
    return true;
}

static bool check_ports(const dn_ports *ports, const char *what, dn_error *error) {
    for (int i = 0; i < ports->count; i++) {
        const dn_port *port = &ports->items[i];
        dn_type type = dn_has_items(port->type) ? port->item_type : port->type;
        if (type != DN_UNDEFINED && !dn_is_element_type(type))
            return dn_fail(error, DN_UNSUPPORTED, "%s \"%s\": its type, %s, is not supported", what,
                           port->name, dn_onnx_type_name(type));
        if (port->rank > DN_MAX_RANK)
            return dn_fail(error, DN_UNSUPPORTED, "%s \"%s\" has %d axes, and at most %d are supported", what,
                           port->name, port->rank, DN_MAX_RANK);
    }
    return true;
}

// No string is a constant in this sense, since a Cast from one would need a host step.
static bool makes_strings(const dn_attribute *a) {
    if (!strcmp(a->name, "to")) return a->ints.count && a->ints.items[0] == DN_STRING;
    return (a->tensor && a->tensor->type == DN_STRING) || !strncmp(a->name, "value_string", 12);
}

static void find_constants(dn_catalog *catalog, const dn_onnx_graph *graph) {
    for (int i = 0; i < graph->nodes.count; i++) {
        const dn_onnx_node *node = graph->nodes.items[i];
        dn_catalog_entry *entry = &catalog->nodes[node->index];
        int depth =
            entry->row->flags & (DN_RANDOM | DN_STEPS_ON_HOST) || entry->side_paths ? MAX_CONSTANT_DEPTH : 0;
        catalog->is_random |= (entry->row->flags & DN_RANDOM) != 0;
        for (int k = 0; k < node->attributes.count; k++) {
            if (makes_strings(&node->attributes.items[k])) depth = MAX_CONSTANT_DEPTH;
            if (!node->attributes.items[k].graph) continue;
            find_constants(catalog, node->attributes.items[k].graph);
            depth = MAX_CONSTANT_DEPTH;
        }
        for (int k = 0; k < node->inputs.count; k++) {
            if (node->inputs.items[k] == DN_NO_SLOT) continue;
            const dn_slot *slot = &catalog->model->slots.items[node->inputs.items[k]];
            const dn_catalog_entry *input = slot->producer ? &catalog->nodes[slot->producer->index] : NULL;
            entry->overridable |= input ? input->overridable : catalog->default_bits[node->inputs.items[k]];
            if (input && input->constant_depth)
                depth = DN_MAX(depth, input->constant_depth);
            else if (!slot->initializer || slot->initializer->type == DN_STRING)
                depth = MAX_CONSTANT_DEPTH;
        }
        entry->constant_depth = depth < MAX_CONSTANT_DEPTH ? (uint8_t)(depth + 1) : 0;
    }
}

void dn_catalog_find_constants(dn_catalog *catalog) {
    const dn_onnx_graph *graph = catalog->model->graph;
    for (int i = 0; i < graph->inputs.count; i++)
        catalog->default_bits[graph->input_slots.items[i]] = (uint64_t)graph->inputs.items[i].has_default
                                                             << i % 64;
    find_constants(catalog, graph);
}

void dn_check_node(dn_op *op, const dn_operator *row) {
    dn_expect(op, row->max_inputs == DN_ANY || op->input_count <= row->max_inputs,
              "it has %d inputs, and takes at most %d", op->input_count, row->max_inputs);
    if (row->check) row->check(op);
}

void dn_blame_node(dn_error *error, const dn_onnx_node *node) {
    dn_error_prepend(error, "node \"%s\" (%s): ", node->name, node->operator_name);
}

static bool is_wanted(const dn_onnx_node *node, const bool *is_read, const dn_onnx_model *model) {
    for (int i = 0; i < node->outputs.count; i++) {
        int slot = node->outputs.items[i];
        if (slot != DN_NO_SLOT && (is_read[slot] || model->slots.items[slot].last_use == INT32_MAX))
            return true;
    }
    return false;
}

// Checks the nodes that every run lowers. The others, in a branch, in a loop or in an unused constant, may
// never be reached, and are checked if they are. `blank` has only an error and an arena.
static bool check_nodes(const dn_catalog *catalog, const dn_onnx_graph *graph, bool *is_read,
                        dn_graph *blank) {
    for (int n = graph->nodes.count - 1; n >= 0; n--) {
        const dn_onnx_node *node = graph->nodes.items[n];
        const dn_catalog_entry *entry = &catalog->nodes[node->index];
        if (entry->constant_depth && !is_wanted(node, is_read, catalog->model)) continue;
        for (int i = 0; i < node->inputs.count; i++)
            if (node->inputs.items[i] != DN_NO_SLOT) is_read[node->inputs.items[i]] = true;
        dn_op op = {
            blank, node, dn_opset_of(node), entry->row->variant, node->inputs.count, node->outputs.count};
        dn_check_node(&op, entry->row);
        const dn_attribute *body = strcmp(entry->row->name, "Scan") ? NULL : dn_attr(&op, "body");
        if (body && body->graph && !dn_op_failed(&op)) check_nodes(catalog, body->graph, is_read, blank);
        if (!dn_op_failed(&op)) continue;
        dn_blame_node(blank->error, node);
        return false;
    }
    return true;
}

void dn_prepare_nodes(const dn_catalog *catalog, dn_onnx_model *model, dn_error *error) {
    model->arena.error = error;
    for (int i = 0; i < model->nodes.count && !dn_failed(error); i++) {
        dn_onnx_node *node = model->nodes.items[i];
        const dn_operator *row = catalog->nodes[i].row;
        if (!row->prepare) continue;
        dn_graph blank = {.arena = {model->arena.heap, error}, .error = error};
        node->prepared = row->prepare(&(dn_op){&blank, node, dn_opset_of(node), row->variant}, &model->arena);
        if (dn_failed(error)) dn_blame_node(error, node);
        dn_arena_free(&blank.arena);
    }
    model->arena.error = NULL;
}

bool dn_catalog_make(dn_catalog *catalog, dn_onnx_model *model, dn_supplier supplier) {
    dn_error *error = model->arena.error;
    dn_graph blank = {.arena = {.heap = model->arena.heap, .error = error}, .error = error};
    bool *is_read = dn_new(&blank.arena, bool, model->slots.count);
    const dn_onnx_graph *graph = model->graph;
    *catalog = (dn_catalog){model, dn_new(&model->arena, dn_catalog_entry, model->nodes.count),
                            dn_new(&model->arena, uint64_t, model->slots.count)};
    bool supported = !dn_failed(error) && find_rows(catalog, &model->arena, &blank.arena) &&
                     check_supplied(&catalog->supplied, supplier, error) && check_opsets(model) &&
                     check_ports(&graph->inputs, "input", error) &&
                     check_ports(&graph->outputs, "output", error);
    if (supported) dn_catalog_find_constants(catalog);
    supported = supported && check_nodes(catalog, graph, is_read, &blank);
    dn_arena_free(&blank.arena);
    return supported;
}
