// Checkpoints, in the safetensors format: the size of a JSON header in eight bytes, the header, then the
// tensors. The header gives each tensor's type, shape and place, and a map of strings.
#include <math.h>
#include <string.h>

#include "base/text.h"
#include "grad/optimizers.h"
#include "train/trainer.h"

#define FORMAT "dunlin-checkpoint"
#define VERSION "1"

enum { PREFIX_BYTES = 8, UPDATES = 0, ACCUMULATED, RANDOM_STATE, COUNTER_COUNT };

static const char *const OPTIMIZERS[] = {
    [DN_OPTIMIZER_ADAM] = "adam", [DN_OPTIMIZER_ADAMW] = "adamw", [DN_OPTIMIZER_SGD] = "sgd"};

// The tensors of a checkpoint: the counters, the learning rate, then the state. The wide types come first, so
// that all are aligned.
enum { COUNTERS, LEARNING_RATE, FIRST_STATE };

typedef struct entry {
    const char *role, *name, *type;
    int rank;
    const int64_t *dims;
    size_t bytes;
    int part; // of a weight's state
    bool is_squares;
} entry;

static entry entry_at(const dn_trainer *t, int index) {
    static const int64_t COUNTER_SHAPE[] = {COUNTER_COUNT};
    static const char *const ROLES[] = {"weights/", "first_moments/", "second_moments/"};
    if (index == COUNTERS)
        return (entry){"counters", "", "I64", 1, COUNTER_SHAPE, sizeof(int64_t[COUNTER_COUNT])};
    if (index == LEARNING_RATE) return (entry){"learning_rate", "", "F64", 0, NULL, sizeof(double)};
    const dn_tensor *tensor = t->state[index - FIRST_STATE];
    int part = (index - FIRST_STATE) % t->width;
    return (entry){part > dn_moment_count(&t->options) ? "gradient_sums/" : ROLES[part],
                   t->weights.items[(index - FIRST_STATE) / t->width].port.name,
                   "F32",
                   tensor->rank,
                   tensor->dims,
                   dn_tensor_bytes(tensor),
                   part,
                   part == 2 && part <= dn_moment_count(&t->options)};
}

// ---- Saving

static void print_key(dn_text *text, entry e) {
    static const char DIGITS[] = "0123456789abcdef";
    dn_print(text, "\"%s", e.role);
    for (const char *c = e.name; *c; c++) {
        if ((uint8_t)*c < ' ') {
            dn_print(text, "\\u00%s", (char[]){DIGITS[*c >> 4], DIGITS[*c & 15], 0});
        } else {
            dn_print(text, "%s%s", *c == '"' || *c == '\\' ? "\\" : "", (char[]){*c, 0});
        }
    }
    dn_print(text, "\"");
}

dn_status dn_trainer_save(dn_trainer *t, dn_tensor **file, dn_error *error) {
    dn_error spare;
    error = dn_error_begin(error, &spare);
    dn_arena arena = {t->arena.heap, error};
    dn_text header = {&arena};
    dn_print(&header,
             "{\"__metadata__\":{\"format\":\"" FORMAT "\",\"version\":\"" VERSION "\",\"optimizer\":\"%s\"}",
             OPTIMIZERS[t->options.optimizer]);
    int count = FIRST_STATE + dn_state_count(t);
    long long size = 0;
    for (int i = 0; i < count; i++) {
        entry e = entry_at(t, i);
        dn_print(&header, ",");
        print_key(&header, e);
        dn_print(&header, ":{\"dtype\":\"%s\",\"shape\":%s,\"data_offsets\":[%lld,%lld]}", e.type,
                 dn_dims_text(e.rank, e.dims).text, size, size + (long long)e.bytes);
        size += (long long)e.bytes;
    }
    dn_print(&header, "}%s", &"       "[header.length % PREFIX_BYTES]);

    uint64_t length = header.length;
    int64_t total = PREFIX_BYTES + (int64_t)length + size;
    *file = dn_failed(error) ? NULL : dn_tensor_new(arena.heap, DN_UINT8, 1, &total, error);
    if (*file) {
        int64_t counters[] = {t->updates, t->accumulated, (int64_t)t->session->random_state};
        const void *scalars[] = {counters, &t->options.learning_rate};
        uint8_t *at = (uint8_t *)memcpy((*file)->data, &length, PREFIX_BYTES) + PREFIX_BYTES;
        at = (uint8_t *)memcpy(at, header.characters, header.length) + header.length;
        for (int i = 0; i < count; at += entry_at(t, i++).bytes)
            memcpy(at, i < FIRST_STATE ? scalars[i] : t->state[i - FIRST_STATE]->data, entry_at(t, i).bytes);
    }
    dn_arena_free(&arena);
    return error->status;
}

// ---- Restoring. Values are compared as text, which needs only enough of JSON to find an object's members.

typedef struct span {
    const char *at, *end;
} span;

// A copy without the spaces between tokens.
static span compact(dn_arena *arena, const char *json, size_t size) {
    char *copy = dn_arena_string(arena, json, size), *to = copy;
    bool quoted = false, escaped = false;
    for (size_t i = 0; copy && i < size; i++) {
        if (quoted || (uint8_t)json[i] > ' ') *to++ = json[i];
        quoted ^= json[i] == '"' && !escaped;
        escaped = json[i] == '\\' && !escaped;
    }
    return (span){copy, to};
}

// Takes the next key or value of an object, or item of a list, whose bracket or separator is at the start.
static span next_item(span *rest) {
    span item = {rest->at + (rest->at < rest->end)};
    bool quoted = false;
    int depth = 0;
    for (item.end = item.at; item.end < rest->end; item.end++) {
        char c = *item.end;
        if (quoted) item.end += c == '\\' && item.end + 1 < rest->end;
        quoted ^= c == '"';
        if (quoted) continue;
        depth += (c == '{' || c == '[') - (c == '}' || c == ']');
        if (depth < 0 || (!depth && (c == ',' || c == ':'))) break;
    }
    rest->at = item.end;
    return item;
}

static bool spells(span s, const char *text) {
    return (size_t)(s.end - s.at) == strlen(text) && !memcmp(s.at, text, strlen(text));
}

// Empty if there is none. `key` has its quotes.
static span member(span object, const char *key) {
    while (object.at < object.end) {
        span name = next_item(&object), value = next_item(&object);
        if (spells(name, key)) return value;
    }
    return object;
}

static bool has_string(span object, const char *key, const char *text) {
    span value = member(object, key);
    return value.end - value.at >= 2 && spells((span){value.at + 1, value.end - 1}, text);
}

// Huge unless it is all digits.
static uint64_t next_number(span *list) {
    span item = next_item(list);
    uint64_t value = 0;
    for (; item.at < item.end && *item.at >= '0' && *item.at <= '9' && value < UINT64_C(1) << 56; item.at++)
        value = 10 * value + (uint64_t)(*item.at - '0');
    return item.at < item.end ? UINT64_C(1) << 62 : value;
}

static bool check_header(const dn_trainer *t, span header, dn_error *error) {
    span metadata = member(header, "\"__metadata__\"");
    if (!has_string(metadata, "\"format\"", FORMAT))
        return dn_fail(error, DN_INVALID_ARGUMENT, "this is not a Dunlin checkpoint");
    if (!has_string(metadata, "\"version\"", VERSION))
        return dn_fail(error, DN_UNSUPPORTED,
                       "the checkpoint is not of version " VERSION ", which this Dunlin reads");
    if (!has_string(metadata, "\"optimizer\"", OPTIMIZERS[t->options.optimizer]))
        return dn_fail(error, DN_INVALID_ARGUMENT, "the checkpoint was made with another optimizer than %s",
                       OPTIMIZERS[t->options.optimizer]);
    return true;
}

// With any other moments, the next update would turn the weights into NaN and report nothing.
static bool is_possible(entry e, const char *data) {
    for (size_t at = 0; e.part && at < e.bytes; at += sizeof(float)) {
        float value;
        memcpy(&value, data + at, sizeof value);
        if (isnan(value) || (e.is_squares && value < 0)) return false;
    }
    return true;
}

static const void *find_tensor(dn_arena *arena, span header, span body, entry e) {
    dn_text key = {arena};
    print_key(&key, e);
    span found = member(header, dn_string(&key)), offsets = member(found, "\"data_offsets\"");
    uint64_t start = next_number(&offsets), end = next_number(&offsets);
    if (found.at == found.end)
        dn_fail(arena->error, DN_INVALID_ARGUMENT, "the checkpoint lacks %s", dn_string(&key));
    if (!has_string(found, "\"dtype\"", e.type) ||
        !spells(member(found, "\"shape\""), dn_dims_text(e.rank, e.dims).text))
        dn_fail(arena->error, DN_INVALID_ARGUMENT, "the checkpoint's %s is not %s %s", dn_string(&key),
                e.type, dn_dims_text(e.rank, e.dims).text);
    if (end != start + e.bytes || end > (uint64_t)(body.end - body.at) || !is_possible(e, body.at + start))
        dn_fail(arena->error, DN_INVALID_ARGUMENT, "the checkpoint is cut off or damaged at %s",
                dn_string(&key));
    return dn_failed(arena->error) ? NULL : body.at + start;
}

// Nothing changes until everything has been read.
static void restore(dn_trainer *t, dn_arena *arena, span header, span body) {
    dn_error *error = arena->error;
    int64_t counters[COUNTER_COUNT] = {0};
    double rate = 0;
    int count = dn_state_count(t), members = 0;
    dn_tensor **state = dn_new(arena, dn_tensor *, count);
    if (!state || !check_header(t, header, error)) return;
    for (int i = 0; i < FIRST_STATE + count && !dn_failed(error); i++) {
        entry e = entry_at(t, i);
        const void *data = find_tensor(arena, header, body, e);
        if (data && i < FIRST_STATE) memcpy(i == COUNTERS ? (void *)counters : &rate, data, e.bytes);
        if (data && i >= FIRST_STATE)
            dn_tensor_create(t->model->engine, DN_FLOAT32, e.rank, e.dims, data, &state[i - FIRST_STATE],
                             error);
    }
    for (span rest = header; rest.at + 1 < rest.end; members++) next_item(&rest), next_item(&rest);
    if (members != 1 + FIRST_STATE + count)
        dn_fail(error, DN_INVALID_ARGUMENT, "the checkpoint has tensors that this trainer does not");
    if ((uint64_t)counters[UPDATES] >> 53 ||
        (uint64_t)counters[ACCUMULATED] >= (uint64_t)t->options.accumulation)
        dn_fail(error, DN_INVALID_ARGUMENT, "the checkpoint's counts of steps do not fit this trainer");

    if (!dn_failed(error) && dn_trainer_set_learning_rate(t, rate, error) == DN_OK) {
        t->updates = counters[UPDATES];
        t->accumulated = counters[ACCUMULATED];
        t->session->random_state = (uint64_t)counters[RANDOM_STATE];
        for (int i = 0; i < count; i++) {
            dn_tensor_release(t->state[i]);
            t->state[i] = dn_tensor_retain(state[i]);
        }
    }
    for (int i = 0; i < count; i++) dn_tensor_release(state[i]);
}

dn_status dn_trainer_restore(dn_trainer *t, const void *bytes, size_t size, dn_error *error) {
    dn_error spare;
    error = dn_error_begin(error, &spare);
    uint64_t length = 0;
    if (size > PREFIX_BYTES) memcpy(&length, bytes, PREFIX_BYTES);
    if (!length || length > size - PREFIX_BYTES) {
        dn_fail(error, DN_INVALID_ARGUMENT, "this is not a Dunlin checkpoint, or it is cut off");
        return error->status;
    }
    dn_arena arena = {t->arena.heap, error};
    const char *json = (const char *)bytes + PREFIX_BYTES;
    span header = compact(&arena, json, (size_t)length);
    if (header.at) restore(t, &arena, header, (span){json + length, (const char *)bytes + size});
    dn_arena_free(&arena);
    return error->status;
}
