#include "plan/backend.h"

bool dn_blame(dn_error *error, const dn_source *source) {
    if (source) dn_error_prepend(error, "node \"%s\" (%s): ", source->name, source->operator_name);
    return false;
}

bool dn_fail_index(dn_error *error, const dn_source *source, int64_t index, int64_t extent) {
    dn_fail(error, DN_INVALID_ARGUMENT, "index %lld is out of range for an axis of size %lld",
            (long long)index, (long long)extent);
    return dn_blame(error, source);
}
