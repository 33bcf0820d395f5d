#include "plan/describe.h"

const char *dn_kernel_kind_name(const dn_kernel *kernel) {
    static const char *const KINDS[] = {
        [DN_KERNEL_MAP] = "map",
        [DN_KERNEL_ROW] = "row",
        [DN_KERNEL_MATMUL] = "matmul",
        [DN_KERNEL_CONV] = "conv",
        [DN_KERNEL_POOL] = "pool",
        [DN_KERNEL_SCAN] = "scan",
        [DN_KERNEL_ATTENTION] = "attention",
        [DN_KERNEL_LINEAR_ATTENTION] = "linear attention",
        [DN_KERNEL_EXPERTS] = "experts",
        [DN_KERNEL_SORT] = "sort",
        [DN_KERNEL_SCATTER] = "scatter",
        [DN_KERNEL_WEIGHT_GRADIENT] = "correlate",
        [DN_KERNEL_REPEAT] = "repeat",
        [DN_KERNEL_HOST] = "host",
    };
    return KINDS[kernel->kind];
}

void dn_describe_kernel(dn_text *text, const dn_kernel *kernel) {
    dn_print(text, "%s" DN_NEXT_FIELD "%s", dn_kernel_kind_name(kernel), dn_shape_text(&kernel->space).text);
    dn_describe_sources(text, kernel);
}

void dn_describe_sources(dn_text *text, const dn_kernel *kernel) {
    for (int i = 0; i < kernel->sources.count; i++)
        dn_print(text, DN_NEXT_FIELD "%s" DN_NEXT_FIELD "%s", kernel->sources.items[i]->name,
                 kernel->sources.items[i]->operator_name);
}
