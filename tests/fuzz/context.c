// Any bytes restore a generation context or are refused, and a refusal changes nothing. A context that is
// restored goes on, or fails with a reason.
#include "base/safetensors.h"
#include "fuzz.h"
#include "support/check.h"
#include "support/host.h"

// It has both kinds of state: caches that can be cut back, and convolutions' that cannot.
#define MODEL "tests/generation/tiny-lfm2-int4-cpu/model.onnx"

enum { SUMMARY_BYTES = 20, CHECKSUM_OFFSET = 16 };

static const int32_t PROMPT[] = {7, 21, 3, 11};

static host h;
static dn_session *session;
static dn_context *context;
static dn_tensor *good;

static bool take_none(void *user, int32_t token) {
    (void)user, (void)token;
    return false;
}

static dn_status read_prompt(size_t count) {
    return dn_generate(session, PROMPT, count, &(dn_generate_options){take_none, .context = context},
                       &h.error);
}

static dn_tensor *save(void) {
    dn_tensor *file;
    assert_int_equal(dn_context_save(context, &file, NULL), DN_OK);
    return file;
}

// Makes the checksum right, or hardly any mutant would get past it. The summary lies in the caller's bytes.
static void sign(const uint8_t *data, size_t size) {
    dn_arena arena = {good->heap, &(dn_error){DN_OK}};
    dn_safetensors file = {&arena, "context"};
    const dn_stored_tensor *summary =
        dn_safetensors_read(&file, "a context", data, size) ? dn_safetensors_find(&file, "summary") : NULL;
    if (summary && dn_stored_bytes(summary) == SUMMARY_BYTES) {
        uint32_t sum = dn_hash(0, summary->data, CHECKSUM_OFFSET);
        for (const dn_stored_tensor *t = file.tensors.items; t < dn_list_end(&file.tensors); t++) {
            uint32_t hash =
                dn_hash(dn_hash(0, t->name, strlen(t->name)), t->dims, (size_t)t->rank * sizeof *t->dims);
            if (t != summary) sum += dn_hash(hash, t->data, dn_stored_bytes(t));
        }
        memcpy((uint8_t *)summary->data + CHECKSUM_OFFSET, &sum, sizeof sum);
    }
    dn_arena_free(&arena);
}

static void set_up(void) {
    if (context) return;
    host_begin(&h);
    h.max_bytes = MEMORY_BUDGET;
    dn_model *model;
    if (dn_model_load_file(h.engine, MODEL, &model, &h.error) ||
        dn_session_create(model, NULL, &session, &h.error) ||
        dn_context_create(session, &context, &h.error) || read_prompt(2) || read_prompt(3)) {
        fail_msg("%s", h.error.message);
        return;
    }
    dn_model_release(model);
    good = save();
    sign(good->data, good->count);
    assert_same_tensors(dn_tensor_retain(good), save());
}

// It needs no corpus: a good context takes the place of any input that is too short to be one.
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed) {
    (void)seed;
    set_up();
    if (size < 8) memcpy(data, good->data, size = DN_MIN(good->count, room));
    size = LLVMFuzzerMutate(data, size, room);
    sign(data, size);
    return size;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    set_up();
    if (dn_context_restore(context, data, size, &h.error)) {
        assert_true(h.error.message[0]);
    } else {
        if (read_prompt(1 + dn_hash(0, data, size) % DN_COUNT(PROMPT))) assert_true(h.error.message[0]);
        assert_int_equal(dn_context_restore(context, good->data, good->count, NULL), DN_OK);
    }
    assert_same_tensors(dn_tensor_retain(good), save());
    return 0;
}
