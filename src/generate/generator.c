#include "generate/generator.h"

#include <string.h>

#define PAST_NAME "past_key_values"
#define PRESENT_NAME "present"

// A longer prompt is fed in chunks of this many tokens, so that its temporaries fit any GPU's buffers.
enum { CHUNK_TOKENS = 1024 };

typedef enum role { FED, TOKENS, MASK, POSITIONS, CACHE_POSITIONS, HAS_CACHE, LOGITS_WANTED, PAST } role;

static const struct {
    const char *name;
    role role;
} ROLES[] = {
    {"input_ids", TOKENS},           {"decoder_input_ids", TOKENS},
    {"attention_mask", MASK},        {"decoder_attention_mask", MASK},
    {"position_ids", POSITIONS},     {"cache_position", CACHE_POSITIONS},
    {"use_cache_branch", HAS_CACHE}, {"num_logits_to_keep", LOGITS_WANTED},
};

typedef struct input {
    role role;
    int present; // for a past, the output that replaces it
} input;

struct dn_generator {
    dn_session *session;
    dn_arena arena;
    input *inputs;
    dn_tensor **feeds, **outputs; // by port
    int logits;
    bool has_caches, takes_chunks;
    dn_request request;

    dn_bytes tokens; // int32: the prompt, then those chosen
    int64_t cached;  // how many of them the caches hold
    int64_t end;     // of those that the present run is fed
    dn_chooser chooser;
    enum { BETWEEN_STEPS, IN_MODEL, IN_CHOICE } phase;
};

static const dn_onnx_graph *graph_of(const dn_generator *g) {
    return g->session->model->onnx.graph;
}

// ---- Starting

static bool has_input(const dn_generator *g, const char *name) {
    const dn_ports *ports = &graph_of(g)->inputs;
    for (int i = 0; i < ports->count; i++)
        if (!strcmp(ports->items[i].name, name)) return true;
    return false;
}

static role role_of(const dn_generator *g, const dn_port *port) {
    // In a graph that holds its encoder too, these two are the encoder's.
    if ((!strcmp(port->name, "input_ids") || !strcmp(port->name, "attention_mask")) &&
        has_input(g, "input_ids") && has_input(g, "decoder_input_ids"))
        return FED;
    for (int i = 0; i < DN_COUNT(ROLES); i++)
        if (!strcmp(port->name, ROLES[i].name)) return ROLES[i].role;
    return strncmp(port->name, PAST_NAME, strlen(PAST_NAME)) ? FED : PAST;
}

static int find_output(const dn_generator *g, const char *start, const char *rest, dn_error *error) {
    const dn_ports *ports = &graph_of(g)->outputs;
    for (int i = 0; i < ports->count; i++) {
        const char *name = ports->items[i].name;
        if (!strncmp(name, start, strlen(start)) && !strcmp(name + strlen(start), rest)) return i;
    }
    return dn_fail(error, DN_INVALID_ARGUMENT, "the model cannot generate: it has no output \"%s%s\"", start,
                   rest);
}

// [1, heads, 0, size]. A size that the port leaves free is 0, which GroupQueryAttention accepts.
static dn_tensor *empty_past(const dn_generator *g, const dn_port *port, dn_error *error) {
    int64_t dims[DN_MAX_RANK] = {1};
    bool is_known = port->rank >= 3 && port->rank <= DN_MAX_RANK && dn_type_is_known(port->type);
    for (int i = 1; is_known && i < port->rank; i++) {
        dims[i] = DN_MAX(port->dims[i], 0);
        is_known = i == port->rank - 1 || (port->dims[i] < 0) == (i == port->rank - 2);
    }
    if (is_known) return dn_tensor_new(g->session->heap, port->type, port->rank, dims, error);
    dn_fail(error, DN_INVALID_ARGUMENT,
            "the model cannot generate: input \"%s\" must be declared as [batch, heads, length, size], with "
            "fixed heads and a free length",
            port->name);
    return NULL;
}

static void take_inputs(dn_generator *g, dn_tensor *const *feeds, dn_error *error) {
    const dn_ports *ports = &graph_of(g)->inputs;
    bool has_tokens = false;
    for (int i = 0; i < ports->count && !dn_failed(error); i++) {
        const dn_port *port = &ports->items[i];
        role role = g->inputs[i].role = role_of(g, port);
        has_tokens |= role == TOKENS;
        if (feeds[i] && role != FED) {
            dn_fail(error, DN_INVALID_ARGUMENT, "input \"%s\" cannot be fed, since generate fills it",
                    port->name);
        } else if (feeds[i]) {
            g->feeds[i] = dn_tensor_retain(feeds[i]);
        } else if (role == PAST) {
            g->inputs[i].present = find_output(g, PRESENT_NAME, port->name + strlen(PAST_NAME), error);
            g->feeds[i] = empty_past(g, port, error);
            g->has_caches = true;
        }
    }
    if (!has_tokens)
        dn_fail(error, DN_INVALID_ARGUMENT, "the model cannot generate: it has no input \"input_ids\"");
}

// A chunk could take another branch than the whole prompt. A merged decoder reads its cache one token at a
// time, and LongRoPE chooses its tables by the length.
static bool has_branch(const dn_onnx_graph *graph) {
    for (int i = 0; i < graph->nodes.count; i++)
        if (!strcmp(graph->nodes.items[i]->operator_name, "If")) return true;
    return false;
}

// The run computes only the caches, and the last row of the logits.
static void make_request(dn_generator *g) {
    int count = graph_of(g)->outputs.count;
    uint8_t *fetches = dn_new(&g->arena, uint8_t, count);
    if (!fetches) return;
    memset(fetches, DN_FETCH_NOTHING, (size_t)count);
    for (int i = 0; i < graph_of(g)->inputs.count; i++)
        if (g->inputs[i].role == PAST) fetches[g->inputs[i].present] = DN_FETCH_ALL;
    fetches[g->logits] = DN_FETCH_LAST_ROW;
    g->request = (dn_request){fetches, .takes_cache_views = true};
    g->takes_chunks = g->has_caches && !has_branch(graph_of(g));
}

dn_generator *dn_generator_create(dn_session *session, dn_tensor *const *feeds, const dn_tensor *prompt,
                                  dn_sampling sampling, dn_error *error) {
    dn_generator *g = dn_alloc(session->heap, sizeof *g, error);
    if (!g) return NULL;
    *g = (dn_generator){session, {session->heap, error}, .chooser = {session, sampling}};
    g->inputs = dn_new(&g->arena, input, graph_of(g)->inputs.count);
    g->feeds = dn_new(&g->arena, dn_tensor *, graph_of(g)->inputs.count);
    g->outputs = dn_new(&g->arena, dn_tensor *, graph_of(g)->outputs.count);
    g->logits = find_output(g, "logits", "", error);
    take_inputs(g, feeds, error);
    if (!dn_failed(error)) make_request(g);
    if (!dn_failed(error) &&
        dn_bytes_append(session->heap, &g->tokens, prompt->data, dn_tensor_bytes(prompt), error))
        return g;
    dn_generator_release(g);
    return NULL;
}

void dn_generator_release(dn_generator *g) {
    if (!g) return;
    for (int i = 0; g->feeds && i < graph_of(g)->inputs.count; i++) dn_tensor_release(g->feeds[i]);
    dn_chooser_free(&g->chooser);
    dn_free(g->tokens.data);
    dn_arena_free(&g->arena);
    dn_free(g);
}

// ---- A step

static int64_t token_count(const dn_generator *g) {
    return (int64_t)(g->tokens.size / sizeof(int32_t));
}

// The input for the tokens that the caches do not hold yet.
static dn_tensor *new_feed(const dn_generator *g, const dn_port *port, role role, dn_error *error) {
    int64_t dims[] = {1, g->end - (role == MASK ? 0 : g->cached)};
    int rank = role == CACHE_POSITIONS ? 1 : 2;
    if (role == HAS_CACHE || role == LOGITS_WANTED) {
        rank = port->rank > 0;
        dims[1] = 1;
    }
    dn_type type = dn_type_is_known(port->type) ? port->type : role == HAS_CACHE ? DN_BOOL : DN_INT64;
    dn_tensor *feed = dn_tensor_new(g->session->heap, type, rank, dims + 2 - rank, error);
    for (size_t i = 0; feed && i < feed->count; i++) {
        int64_t position = g->cached + (int64_t)i, value = 1;
        if (role == TOKENS) value = ((const int32_t *)g->tokens.data)[position];
        if (role == POSITIONS || role == CACHE_POSITIONS) value = position;
        if (role == HAS_CACHE) value = g->cached > 0;
        dn_write_element(type, feed->data, i,
                         dn_is_float(type) ? (dn_number){.real = (double)value}
                                           : (dn_number){.integer = value});
    }
    return feed;
}

static void set_feed(dn_generator *g, int index, dn_tensor *tensor) {
    dn_tensor_release(g->feeds[index]);
    g->feeds[index] = tensor;
}

static dn_status start_model(dn_generator *g, dn_error *error) {
    const dn_ports *ports = &graph_of(g)->inputs;
    g->end = g->takes_chunks ? DN_MIN(token_count(g), g->cached + CHUNK_TOKENS) : token_count(g);
    for (int i = 0; i < ports->count; i++) {
        role role = g->inputs[i].role;
        if (role != FED && role != PAST) set_feed(g, i, new_feed(g, &ports->items[i], role, error));
    }
    return dn_failed(error) ? error->status
                            : dn_session_start(g->session, g->feeds, g->outputs, &g->request, error);
}

static void take_outputs(dn_generator *g, dn_error *error) {
    // A merged decoder gives the caches of its source at the first step, and empty ones after.
    for (int i = 0; i < graph_of(g)->inputs.count; i++) {
        dn_tensor *present = g->outputs[g->inputs[i].present];
        if (g->inputs[i].role == PAST && present->count) set_feed(g, i, dn_tensor_retain(present));
    }
    if (g->has_caches) g->cached = g->end;
    if (g->end == token_count(g)) dn_choice_begin(&g->chooser, g->outputs[g->logits], error);
    for (int i = 0; i < graph_of(g)->outputs.count; i++) dn_tensor_release(g->outputs[i]);
}

dn_status dn_generator_next(dn_generator *g, int32_t *token, dn_error *error) {
    dn_error_begin(error, NULL);
    if (g->phase != IN_CHOICE) {
        dn_status status =
            g->phase == IN_MODEL ? dn_session_resume(g->session, g->outputs, error) : start_model(g, error);
        g->phase = IN_MODEL;
        if (status != DN_OK) return status;
        take_outputs(g, error);
        if (dn_failed(error)) return error->status;
        g->phase = g->end == token_count(g) ? IN_CHOICE : BETWEEN_STEPS;
        if (dn_is_device(g->session->backend)) return error->status = DN_PENDING;
        if (g->phase == BETWEEN_STEPS) return error->status = DN_PAUSED;
    }
    g->phase = BETWEEN_STEPS;
    *token = dn_choice_end(&g->chooser, error);
    if (!dn_failed(error)) dn_bytes_append(g->session->heap, &g->tokens, token, sizeof *token, error);
    return error->status;
}
