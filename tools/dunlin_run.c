// dunlin-run: loads a model, runs it on seeded inputs, and prints its outputs and the time that it took.
#define _POSIX_C_SOURCE 200809L // for clock_gettime

#include "dunlin.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "base/error.h"

static const char usage[] =
    "usage: dunlin-run [options] model.onnx\n"
    "  --dim NAME=SIZE       the size of a named free dimension (default 1); may be repeated\n"
    "  --shape INPUT=A,B,C   the whole shape of an input; may be repeated\n"
    "  --threads N           threads to use (default 1)\n"
    "  --precision P         auto, or exact for no shortcuts in arithmetic (default auto)\n"
    "  --runs N              timed runs after the first (default 10)\n"
    "  --seed N              seed of the inputs (default 0)\n"
    "Floats are drawn from [-1, 1); integers and booleans are 0 or 1.\n";

enum { MAX_SETTINGS = 64, MAX_RUNS = 10000000, MAX_NAME_SHOWN = 4096 };

// A --dim or a --shape.
typedef struct setting {
    const char *name;
    bool is_shape, used;
    int rank;
    int64_t dims[DN_MAX_RANK];
} setting;

typedef struct options {
    const char *path;
    int64_t threads, runs, seed;
    dn_precision precision;
    int setting_count;
    setting settings[MAX_SETTINGS];
} options;

// ---- Arguments

// Returns the text after the number, or NULL if there is no number there that is at least 0.
static const char *parse_size(const char *text, int64_t *size) {
    char *end;
    errno = 0;
    *size = strtoll(text, &end, 10);
    return end == text || errno || *size < 0 ? NULL : end;
}

static bool parse_number(const char *text, int64_t min, int64_t max, int64_t *number) {
    const char *end = parse_size(text, number);
    return end && !*end && *number >= min && *number <= max;
}

static bool parse_setting(char *text, bool is_shape, options *o) {
    char *equals = strrchr(text, '=');
    if (!equals || o->setting_count == MAX_SETTINGS) return false;
    setting s = {.name = text, .is_shape = is_shape};
    for (const char *rest = equals + 1; *rest; s.rank++) {
        if (s.rank == DN_MAX_RANK || (s.rank > 0 && *rest++ != ',')) return false;
        rest = parse_size(rest, &s.dims[s.rank]);
        if (!rest) return false;
    }
    if (!is_shape && s.rank != 1) return false;
    *equals = '\0';
    o->settings[o->setting_count++] = s;
    return true;
}

static bool parse_precision(const char *text, dn_precision *precision) {
    *precision = strcmp(text, "exact") == 0 ? DN_PRECISION_EXACT : DN_PRECISION_AUTO;
    return *precision == DN_PRECISION_EXACT || strcmp(text, "auto") == 0;
}

static bool parse_option(const char *flag, char *value, options *o) {
    if (strcmp(flag, "--dim") == 0) return parse_setting(value, false, o);
    if (strcmp(flag, "--shape") == 0) return parse_setting(value, true, o);
    if (strcmp(flag, "--threads") == 0) return parse_number(value, 1, 64, &o->threads);
    if (strcmp(flag, "--precision") == 0) return parse_precision(value, &o->precision);
    if (strcmp(flag, "--runs") == 0) return parse_number(value, 0, MAX_RUNS, &o->runs);
    if (strcmp(flag, "--seed") == 0) return parse_number(value, 0, INT64_MAX, &o->seed);
    return false;
}

static bool parse_arguments(int argc, char **argv, options *o, dn_error *error) {
    for (int i = 1; i < argc; i++) {
        const char *value = i + 1 < argc ? argv[i + 1] : "";
        if (argv[i][0] != '-' && !o->path) {
            o->path = argv[i];
        } else if (argv[i][0] == '-' && *value && parse_option(argv[i], argv[i + 1], o)) {
            i++;
        } else {
            return dn_fail(error, DN_INVALID_ARGUMENT, "cannot understand: %s %s", argv[i], value);
        }
    }
    return o->path != NULL;
}

static const setting *use_setting(options *o, const char *name, bool is_shape) {
    for (setting *s = o->settings; s < o->settings + o->setting_count; s++) {
        if (s->is_shape != is_shape || strcmp(s->name, name) != 0) continue;
        s->used = true;
        return s;
    }
    return NULL;
}

// ---- Inputs

static uint32_t next_random(uint64_t *state) {
    *state = *state * 6364136223846793005u + 1442695040888963407u;
    return (uint32_t)(*state >> 32);
}

static size_t element_count(const dn_tensor *tensor) {
    size_t count = 1;
    for (int axis = 0; axis < dn_tensor_rank(tensor); axis++) count *= (size_t)dn_tensor_dims(tensor)[axis];
    return count;
}

static void fill(dn_tensor *tensor, uint64_t *state) {
    void *data = dn_tensor_data(tensor);
    size_t count = element_count(tensor), bytes = dn_tensor_bytes(tensor);
    if (count) memset(data, 0, bytes);
    for (size_t i = 0; i < count; i++) {
        uint32_t bits = next_random(state);
        float real = (float)(bits >> 8) / (1 << 23) - 1;
        switch (dn_tensor_type(tensor)) {
        case DN_FLOAT32: ((float *)data)[i] = real; break;
        case DN_FLOAT64: ((double *)data)[i] = real; break;
        // A random sign and fraction, with an exponent that keeps the value under 1.
        case DN_FLOAT16: ((uint16_t *)data)[i] = (uint16_t)((bits >> 16 & 0x8fff) | 0x3000) & 0xbbff; break;
        case DN_BFLOAT16: ((uint16_t *)data)[i] = (uint16_t)((bits >> 16 & 0x817f) | 0x3e00); break;
        default: ((uint8_t *)data)[i * (bytes / count)] = (uint8_t)(bits >> 31); // the low byte
        }
    }
}

static bool fail(dn_error *error, const char *problem, const char *name) {
    return dn_fail(error, DN_INVALID_ARGUMENT, "%s \"%s\"", problem, name);
}

static bool make_input(dn_engine *engine, const dn_port *port, options *o, dn_tensor **tensor,
                       dn_error *error) {
    const setting *given = use_setting(o, port->name, true);
    if (!given && port->has_default) return true;
    if (!given && port->rank < 0) return fail(error, "give a --shape for the input", port->name);
    setting shape = given ? *given : (setting){.rank = port->rank};
    for (int axis = 0; !given && axis < port->rank; axis++) {
        const setting *dim = use_setting(o, port->dim_names[axis], false);
        shape.dims[axis] = port->dims[axis] >= 0 ? port->dims[axis] : dim ? dim->dims[0] : 1;
    }
    return dn_tensor_create(engine, port->type, shape.rank, shape.dims, NULL, tensor, error) == DN_OK;
}

// ---- Running

// What main releases at the end.
typedef struct job {
    dn_engine *engine;
    dn_model *model;
    dn_session *session;
    int input_count, output_count;
    dn_tensor **inputs, **outputs;
    double *times;
} job;

static double now_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

static int compare_times(const void *a, const void *b) {
    double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

static void print_tensor(const char *role, const char *name, dn_tensor *tensor) {
    char escaped[MAX_NAME_SHOWN];
    dn_escape(escaped, sizeof escaped, name);
    printf("%-7s %s: %s [", role, escaped, dn_type_name(dn_tensor_type(tensor)));
    for (int axis = 0; axis < dn_tensor_rank(tensor); axis++)
        printf("%s%" PRId64, axis ? "," : "", dn_tensor_dims(tensor)[axis]);
    printf("]");
    size_t count = dn_tensor_type(tensor) == DN_FLOAT32 ? element_count(tensor) : 0;
    for (size_t i = 0; i < count && i < 4; i++) printf(" %g", ((const float *)dn_tensor_data(tensor))[i]);
    puts(count > 4 ? " ..." : "");
}

static void release_all(dn_tensor **tensors, int count) {
    for (int i = 0; tensors && i < count; i++) {
        dn_tensor_release(tensors[i]);
        tensors[i] = NULL;
    }
}

static bool load(job *j, const options *o, dn_error *error) {
    double start = now_ms();
    if (dn_engine_create(&(dn_engine_options){.threads = (int)o->threads}, &j->engine, error) ||
        dn_model_load_file(j->engine, o->path, &j->model, error) ||
        dn_session_create(j->model,
                          &(dn_session_options){.seed = (uint64_t)o->seed, .precision = o->precision},
                          &j->session, error))
        return false;
    printf("load    %.3f ms\n", now_ms() - start);
    j->input_count = dn_model_input_count(j->model);
    j->output_count = dn_model_output_count(j->model);
    j->inputs = calloc((size_t)j->input_count + 1, sizeof(dn_tensor *));
    j->outputs = calloc((size_t)j->output_count + 1, sizeof(dn_tensor *));
    j->times = calloc((size_t)o->runs + 1, sizeof(double));
    return (j->inputs && j->outputs && j->times) || fail(error, "out of memory for", o->path);
}

static bool make_inputs(job *j, options *o, dn_error *error) {
    uint64_t state = (uint64_t)o->seed;
    for (int i = 0; i < j->input_count; i++) {
        const dn_port *port = dn_model_input(j->model, i);
        if (!make_input(j->engine, port, o, &j->inputs[i], error)) return false;
        if (!j->inputs[i]) continue;
        fill(j->inputs[i], &state);
        print_tensor("input", port->name, j->inputs[i]);
    }
    for (const setting *s = o->settings; s < o->settings + o->setting_count; s++)
        if (!s->used)
            return fail(error, s->is_shape ? "there is no input" : "no input has a dimension", s->name);
    return true;
}

static bool time_runs(job *j, const options *o, dn_error *error) {
    for (int64_t run = 0; run <= o->runs; run++) {
        release_all(j->outputs, j->output_count);
        double start = now_ms();
        if (dn_session_run(j->session, j->inputs, j->outputs, error)) return false;
        j->times[run] = now_ms() - start;
    }
    for (int i = 0; i < j->output_count; i++)
        print_tensor("output", dn_model_output(j->model, i)->name, j->outputs[i]);
    printf("first   %.3f ms, with planning\n", j->times[0]);
    if (o->runs == 0) return true;
    double *warm = j->times + 1;
    qsort(warm, (size_t)o->runs, sizeof *warm, compare_times);
    printf("median  %.3f ms, best %.3f ms (runs: %" PRId64 ", threads: %" PRId64 ")\n", warm[o->runs / 2],
           warm[0], o->runs, o->threads);
    return true;
}

int main(int argc, char **argv) {
    if (argc == 2 && strcmp(argv[1], "--help") == 0) return fputs(usage, stdout) < 0;
    options o = {.threads = 1, .runs = 10};
    dn_error error = {0};
    if (!parse_arguments(argc, argv, &o, &error)) {
        if (dn_failed(&error)) fprintf(stderr, "dunlin-run: %s\n", error.message);
        fputs(usage, stderr);
        return 2;
    }

    job j = {0};
    bool ok = load(&j, &o, &error) && make_inputs(&j, &o, &error) && time_runs(&j, &o, &error);
    if (!ok) fprintf(stderr, "dunlin-run: %s\n", error.message);

    release_all(j.inputs, j.input_count);
    release_all(j.outputs, j.output_count);
    free(j.inputs);
    free(j.outputs);
    free(j.times);
    dn_session_release(j.session);
    dn_model_release(j.model);
    dn_engine_release(j.engine);
    return !ok;
}
