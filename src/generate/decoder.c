#include "generate/decoder.h"

#include <string.h>

#define PAST "past"
#define KV_PAST "past_key_values"
#define PRESENT "present"
#define CANNOT "the model cannot generate: "

static const struct {
    const char *name;
    dn_role role;
} ROLES[] = {
    {"input_ids", DN_ROLE_TOKENS},
    {"decoder_input_ids", DN_ROLE_TOKENS},
    {"inputs_embeds", DN_ROLE_EMBEDDINGS},
    {"attention_mask", DN_ROLE_MASK},
    {"decoder_attention_mask", DN_ROLE_MASK},
    {"position_ids", DN_ROLE_POSITIONS},
    {"cache_position", DN_ROLE_CACHE_POSITIONS},
    {"use_cache_branch", DN_ROLE_HAS_CACHE},
    {"num_logits_to_keep", DN_ROLE_LOGITS_WANTED},
};

static bool starts_with(const char *text, const char *start) {
    return !strncmp(text, start, strlen(start));
}

// The port whose name is the two parts joined, or -1.
static int find_port(const dn_ports *ports, const char *start, const char *rest) {
    for (int i = 0; i < ports->count; i++) {
        const char *name = ports->items[i].name;
        if (starts_with(name, start) && !strcmp(name + strlen(start), rest)) return i;
    }
    return -1;
}

// ---- States

// What a past's name shares with its present's: ".0.key" of "past_key_values.0.key", "_conv.0" of
// "past_conv.0".
static const char *state_suffix(const char *name) {
    return name + strlen(starts_with(name, KV_PAST) ? KV_PAST : PAST);
}

static bool has_fixed_size(const dn_port *port) {
    for (int i = 1; i < port->rank; i++)
        if (port->dims[i] < 0) return false;
    return !starts_with(port->name, KV_PAST);
}

static bool is_sliding_window(const dn_onnx_graph *graph, int input) {
    for (int i = 0; i < graph->nodes.count; i++) {
        const dn_onnx_node *node = graph->nodes.items[i];
        const dn_attribute *slides = dn_find_attribute(&node->attributes, "sliding_window_cache");
        for (int k = 0; slides && slides->ints.count && slides->ints.items[0] && k < node->inputs.count; k++)
            if (node->inputs.items[k] == graph->input_slots.items[input]) return true;
    }
    return false;
}

// A free size of a head is 0, since attention takes it from its queries.
dn_tensor *dn_first_state(dn_heap *heap, const dn_port *port, dn_error *error) {
    int64_t dims[DN_MAX_RANK] = {1};
    bool is_fixed = has_fixed_size(port);
    bool is_known =
        port->rank >= (is_fixed ? 1 : 3) && port->rank <= DN_MAX_RANK && dn_type_is_known(port->type);
    for (int i = 1; is_known && i < port->rank; i++) {
        dims[i] = DN_MAX(port->dims[i], 0);
        is_known = is_fixed || i == port->rank - 1 || (port->dims[i] < 0) == (i == port->rank - 2);
    }
    if (!is_known)
        dn_fail(error, DN_INVALID_ARGUMENT,
                CANNOT
                "input \"%s\" must be declared as [batch, heads, length, size], with fixed heads and a "
                "free length, or be a state whose sizes are fixed",
                port->name);
    dn_tensor *state = is_known ? dn_tensor_new(heap, port->type, port->rank, dims, error) : NULL;
    if (state) memset(state->data, 0, dn_tensor_bytes(state));
    return state;
}

// ---- Roles

// In a graph that holds its encoder too, the plain names are the encoder's.
static bool is_for_encoder(const dn_ports *inputs, const char *name) {
    bool has_ids = find_port(inputs, "input_ids", "") >= 0,
         has_decoder_ids = find_port(inputs, "decoder_input_ids", "") >= 0;
    if (!strcmp(name, "inputs_embeds")) return has_ids || has_decoder_ids;
    return (!strcmp(name, "input_ids") || !strcmp(name, "attention_mask")) && has_ids && has_decoder_ids;
}

static dn_decoder_input read_input(const dn_onnx_graph *graph, int index) {
    const dn_port *port = &graph->inputs.items[index];
    for (int i = 0; i < DN_COUNT(ROLES); i++)
        if (!strcmp(port->name, ROLES[i].name) && !is_for_encoder(&graph->inputs, port->name))
            return (dn_decoder_input){port, ROLES[i].role};
    int present =
        starts_with(port->name, PAST) ? find_port(&graph->outputs, PRESENT, state_suffix(port->name)) : -1;
    if (present < 0) return (dn_decoder_input){port, DN_ROLE_FED};
    bool is_fixed =
        has_fixed_size(port) || strstr(port->name, ".encoder.") || is_sliding_window(graph, index);
    return (dn_decoder_input){port, is_fixed ? DN_ROLE_FIXED_STATE : DN_ROLE_CACHE, present};
}

bool dn_check_feed(const dn_decoder_input *input, const dn_tensor *feed, dn_error *error) {
    const char *name = input->port->name;
    if (input->role != DN_ROLE_FED)
        return !feed || dn_fail(error, DN_INVALID_ARGUMENT,
                                "input \"%s\" cannot be fed, since generate fills it", name);
    return feed || !starts_with(name, KV_PAST) ||
           dn_fail(error, DN_INVALID_ARGUMENT, CANNOT "it has no output \"" PRESENT "%s\"",
                   state_suffix(name));
}

// A chunk could take another branch than the whole prompt. A merged decoder reads its cache one token at a
// time, and LongRoPE chooses its tables by the length.
static bool has_branch(const dn_onnx_graph *graph) {
    for (int i = 0; i < graph->nodes.count; i++)
        if (!strcmp(graph->nodes.items[i]->operator_name, "If")) return true;
    return false;
}

// A run computes only the states, and the last row of the logits.
static void make_request(dn_decoder *d, dn_arena *arena) {
    uint8_t *fetches = dn_new(arena, uint8_t, d->output_count);
    if (!fetches) return;
    memset(fetches, DN_FETCH_NOTHING, (size_t)d->output_count);
    for (int i = 0; i < d->input_count; i++)
        if (dn_is_state(&d->inputs[i])) fetches[d->inputs[i].present] = DN_FETCH_ALL;
    fetches[d->logits] = DN_FETCH_LAST_ROW;
    d->request = (dn_request){fetches, .takes_cache_views = true};
}

bool dn_decoder_read(dn_decoder *d, const dn_model *model, dn_arena *arena) {
    const dn_onnx_graph *graph = model->onnx.graph;
    *d = (dn_decoder){graph->inputs.count, graph->outputs.count,
                      dn_new(arena, dn_decoder_input, graph->inputs.count),
                      find_port(&graph->outputs, "logits", ""), .embeddings = -1};
    if (d->logits < 0) dn_fail(arena->error, DN_INVALID_ARGUMENT, CANNOT "it has no output \"logits\"");
    bool has_tokens = false;
    for (int i = 0; i < d->input_count && d->inputs; i++) {
        d->inputs[i] = read_input(graph, i);
        has_tokens |= d->inputs[i].role == DN_ROLE_TOKENS;
        if (d->inputs[i].role == DN_ROLE_EMBEDDINGS) d->embeddings = i;
        d->has_states |= dn_is_state(&d->inputs[i]);
        d->has_fixed_states |= d->inputs[i].role == DN_ROLE_FIXED_STATE;
    }
    if (!has_tokens && d->embeddings < 0)
        dn_fail(arena->error, DN_INVALID_ARGUMENT,
                CANNOT "it has no input \"input_ids\" or \"inputs_embeds\"");
    d->takes_chunks = d->has_states && !has_branch(graph);
    if (!dn_failed(arena->error)) make_request(d, arena);
    return !dn_failed(arena->error);
}
