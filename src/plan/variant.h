// A back end may have several ways to run a kernel. It lists them in a table, and takes the cheapest that
// suits.
#ifndef DN_PLAN_VARIANT_H
#define DN_PLAN_VARIANT_H

#include "plan/plan.h"

// The functions see sizes only through guarded questions, dn_dim_bucket among them. So a plan is made again
// when another variant would be better, and speed does not depend on which size came first.
typedef struct dn_variant {
    uint32_t kinds; // a DN_KIND for each kind of kernel that it runs
    const void *implementation;
    bool (*supports)(const dn_kernel *kernel, const void *device); // NULL for all of those kinds
    // Its time, where that of the plain variant, which has no such function, is 1.
    double (*cost)(const dn_kernel *kernel, const void *device);
} dn_variant;

#define DN_KIND(name) (1U << DN_KERNEL_##name)

// The implementation of the cheapest, or of the first among equals. One must support the kernel.
const void *dn_choose_variant(const dn_variant *table, int count, const dn_kernel *kernel,
                              const void *device);

#endif
