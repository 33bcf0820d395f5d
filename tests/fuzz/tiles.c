// Under any memory limit a model answers as it does whole, or is refused with a reason.
#include "model_target.h"

void exercise(host *h, dn_model *model, uint32_t choice) {
    (void)h;
    dn_tensor *inputs[MAX_PORTS];
    int64_t size = pick_size(model, choice);
    make_inputs(model, size, size * (1 + (choice >> 8) % 40), inputs);
    result whole = run_once(model, inputs, 0);
    bool fits = !dn_failed(&whole.error);
    for (uint64_t limit = (1 << 16) + (choice >> 16); fits && limit; limit /= 2) {
        result tiled = run_once(model, inputs, limit);
        assert_alike(&whole, &tiled);
        release_all(tiled.outputs);
        fits = !dn_failed(&tiled.error);
    }
    release_all(whole.outputs);
    release_all(inputs);
}
