// Kernels in words, for profiles and reports of placement. js/base/profile.ts reads these.
#ifndef DN_PLAN_DESCRIBE_H
#define DN_PLAN_DESCRIBE_H

#include "base/text.h"
#include "plan/plan.h"

// ASCII's own separators, which no name is likely to hold.
#define DN_NEXT_FIELD "\x1f"
#define DN_NEXT_RECORD "\x1e"

const char *dn_kernel_kind_name(const dn_kernel *kernel);

// The fields: its kind, its present shape, then the name and the operator of each node that it came from.
void dn_describe_kernel(dn_text *text, const dn_kernel *kernel);
void dn_describe_sources(dn_text *text, const dn_kernel *kernel); // the last part of that

#endif
