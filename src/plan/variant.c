#include "plan/variant.h"

const void *dn_choose_variant(const dn_variant *table, int count, const dn_kernel *kernel,
                              const void *device) {
    const void *best = NULL;
    double lowest = 0;
    for (const dn_variant *variant = table; variant < table + count; variant++) {
        if (!(variant->kinds >> kernel->kind & 1) ||
            (variant->supports && !variant->supports(kernel, device)))
            continue;
        double cost = variant->cost ? variant->cost(kernel, device) : 1;
        if (best && cost >= lowest) continue;
        best = variant->implementation;
        lowest = cost;
    }
    assert(best);
    return best;
}
