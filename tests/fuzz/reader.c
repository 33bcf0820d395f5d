// Any bytes load or are refused with a reason, and it makes no difference how they are cut into pieces.
#include "fuzz.h"
#include "support/check.h"
#include "support/host.h"

// The same bytes stand for each external file.
static dn_status load(const uint8_t *data, size_t size, size_t piece) {
    host h;
    host_begin(&h);
    h.max_bytes = MEMORY_BUDGET;
    dn_loader *loader;
    dn_model *model = NULL;
    dn_status status = dn_loader_create(h.engine, &loader, &h.error);
    while (!status && !model) {
        for (size_t at = 0; at < size && !status; at += piece)
            status = dn_loader_write(loader, data + at, DN_MIN(piece, size - at), &h.error);
        const char *next = NULL;
        if (!status) status = dn_loader_end_file(loader, &next, &model, &h.error);
        if (next) assert_true(*next != '/' && strncmp(next, "../", 3) != 0 && !strstr(next, "/../"));
    }
    assert_true(status == DN_OK || h.error.message[0]);
    dn_loader_release(loader);
    dn_model_release(model);
    host_end(&h);
    return status;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    dn_status whole = load(data, size, size), in_pieces = load(data, size, 1 + size % 37);
    assert_int_equal(whole == DN_OK, in_pieces == DN_OK);
    return 0;
}
