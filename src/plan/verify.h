// Checks a plan against all that plan.h promises a back end. The builds for tests do so for every plan.
#ifndef DN_PLAN_VERIFY_H
#define DN_PLAN_VERIFY_H

#include "plan/plan.h"

// The first broken promise at the present sizes, or NULL. It sets `kernel` to where that is.
const char *dn_find_flaw(const dn_plan *plan, const dn_target *target, int *kernel);

// For an assertion. It prints any flaw.
bool dn_plan_is_sound(const dn_plan *plan, const dn_target *target);

#endif
