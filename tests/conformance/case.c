#include "case.h"

#include "sample.h"
#include "support/compiled.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MAX_PORTS = 128 };

typedef struct run {
    const char *folder;
    bool must_compile;
    tolerance limit;
    dn_engine *engine;
    dn_model *model;
    dn_session *session;
    char stage[32];
    outcome result;
} run;

// Only the first failure is kept, unless it is one that the list of known failures could excuse.
__attribute__((format(printf, 3, 4))) static bool fail(run *r, outcome_kind kind, const char *format, ...) {
    if (kind <= r->result.kind) return false;
    r->result.kind = kind;
    size_t length = (size_t)snprintf(r->result.message, sizeof r->result.message, "%s: ", r->stage);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(r->result.message + length, sizeof r->result.message - length, format, arguments);
    va_end(arguments);
    return false;
}

static bool succeeded(run *r, dn_status status, const dn_error *error) {
    return status == DN_OK || fail(r, status == DN_UNSUPPORTED ? REFUSED : BROKEN, "%s", error->message);
}

static bool read_tolerance(run *r) {
    char path[PATH_CAPACITY];
    char line[64] = "";
    snprintf(path, sizeof path, "%s/tolerance.txt", r->folder);
    FILE *file = fopen(path, "r");
    if (!file) return fail(r, BROKEN, "cannot open %s", path);
    char *numbers = fgets(line, sizeof line, file) ? strchr(line, ' ') : NULL;
    fclose(file);
    if (!numbers) return fail(r, BROKEN, "cannot read %s", path);
    r->limit.l2 = strncmp(line, "l2 ", 3) == 0;
    r->limit.relative = strtod(numbers, &numbers);
    r->limit.absolute = strtod(numbers, NULL);
    return true;
}

typedef const dn_port *port_getter(const dn_model *, int);

// Puts the samples of one role, "input" or "output", at the indices of the ports that they name.
static bool read_samples(run *r, int set, const char *role, port_getter *port_at, sample *samples) {
    for (int number = 0;; number++) {
        char path[PATH_CAPACITY];
        snprintf(path, sizeof path, "%s/test_data_set_%d/%s_%d.pb", r->folder, set, role, number);
        if (access(path, F_OK) != 0) return true;
        sample next;
        if (!sample_read(path, &next)) return fail(r, BROKEN, "cannot read %s", path);
        int index = 0;
        while (port_at(r->model, index) && strcmp(port_at(r->model, index)->name, next.name) != 0) index++;
        if (!port_at(r->model, index) || index >= MAX_PORTS || samples[index].file) {
            sample_free(&next);
            return fail(r, BROKEN, "the model has no %s for \"%s\"", role, next.name);
        }
        samples[index] = next;
    }
}

static void check_output(run *r, const char *name, const sample *expected, dn_tensor *actual) {
    char why[640];
    if (!expected->file)
        fail(r, BROKEN, "output \"%s\" has no expected value", name);
    else if (!sample_shape_matches(expected, actual, why, sizeof why))
        fail(r, BROKEN, "output \"%s\" %s", name, why);
    else if (!sample_values_match(expected, actual, r->limit, why, sizeof why))
        fail(r, VALUES_DIFFER, "output \"%s\" %s", name, why);
}

// Swaps the model for its compiled form. Where there is only one data set, its shapes are fixed too.
static bool compile(run *r, dn_tensor *const *inputs) {
    char path[PATH_CAPACITY];
    dn_error error;
    snprintf(path, sizeof path, "%s/test_data_set_1", r->folder);
    dn_model *model = compiled(r->model, inputs, access(path, F_OK) != 0, DN_AS_FLOAT32, &error);
    r->must_compile = false;
    if (!model) return succeeded(r, error.status, &error);
    dn_session_release(r->session);
    dn_model_release(r->model);
    r->model = model;
    return succeeded(r, dn_session_create(model, NULL, &r->session, &error), &error);
}

static bool run_data_set(run *r, int set) {
    sample given[MAX_PORTS] = {0};
    sample expected[MAX_PORTS] = {0};
    dn_tensor *inputs[MAX_PORTS] = {0};
    dn_tensor *outputs[MAX_PORTS] = {0};
    dn_error error;
    bool ok = read_samples(r, set, "input", dn_model_input, given) &&
              read_samples(r, set, "output", dn_model_output, expected);
    for (int i = 0; ok && i < MAX_PORTS; i++) {
        const sample *s = &given[i];
        if (!s->file) continue;
        ok = succeeded(r, sample_tensor(r->engine, s, &inputs[i], &error), &error);
    }
    if (ok && r->must_compile) ok = compile(r, inputs);
    ok = ok && succeeded(r, dn_session_run(r->session, inputs, outputs, &error), &error);
    for (int i = 0; i < MAX_PORTS; i++) {
        if (ok && i < dn_model_output_count(r->model))
            check_output(r, dn_model_output(r->model, i)->name, &expected[i], outputs[i]);
        if (inputs[i] && given[i].bytes &&
            memcmp(dn_tensor_data(inputs[i]), given[i].data, given[i].bytes) != 0)
            fail(r, BROKEN, "input \"%s\" was overwritten", given[i].name);
        dn_tensor_release(inputs[i]);
        dn_tensor_release(outputs[i]);
        sample_free(&given[i]);
        sample_free(&expected[i]);
    }
    return r->result.kind == MATCHED;
}

static void load_and_run(run *r, const dn_engine_options *options) {
    char path[PATH_CAPACITY];
    dn_error error;
    snprintf(path, sizeof path, "%s/model.onnx", r->folder);
    bool ok = read_tolerance(r) && succeeded(r, dn_engine_create(options, &r->engine, &error), &error) &&
              succeeded(r, dn_model_load_file(r->engine, path, &r->model, &error), &error) &&
              succeeded(r, dn_session_create(r->model, NULL, &r->session, &error), &error);
    if (ok && (dn_model_input_count(r->model) > MAX_PORTS || dn_model_output_count(r->model) > MAX_PORTS))
        ok = fail(r, BROKEN, "the runner takes at most %d inputs and outputs", MAX_PORTS);
    for (int set = 0; ok; set++) {
        snprintf(path, sizeof path, "%s/test_data_set_%d", r->folder, set);
        bool again = access(path, F_OK) != 0;
        snprintf(r->stage, sizeof r->stage, again ? "data set 0, run again" : "data set %d", set);
        ok = run_data_set(r, again ? 0 : set) && !again;
    }
}

// Counting blocks finds leaks at once; a sanitizer's search would take longer than most cases do.
static void *allocate(void *live_blocks, size_t bytes) {
    void *memory = malloc(bytes);
    if (memory) ++*(long *)live_blocks;
    return memory;
}

static void release(void *live_blocks, void *memory) {
    if (memory) --*(long *)live_blocks;
    free(memory);
}

outcome case_run(const char *folder, int threads, bool compiles) {
    long live_blocks = 0;
    run r = {.folder = folder, .must_compile = compiles, .stage = "loading"};
    load_and_run(&r,
                 &(dn_engine_options){.threads = threads, .allocator = {allocate, release, &live_blocks}});
    dn_session_release(r.session);
    dn_model_release(r.model);
    dn_engine_release(r.engine);
    snprintf(r.stage, sizeof r.stage, "releasing");
    if (live_blocks != 0) fail(&r, BROKEN, "%ld blocks of memory leaked", live_blocks);
    return r.result;
}
