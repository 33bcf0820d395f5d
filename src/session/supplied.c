// The operators that a C program supplies.
#include <string.h>

#include "session/session.h"

typedef struct dn_supplied {
    struct dn_supplied *older;
    dn_operator_function *function;
    void *user;
    char name[];
} supplied;

dn_status dn_engine_add_operator(dn_engine *engine, const char *name, dn_operator_function *function,
                                 void *user, dn_error *error) {
    dn_error spare;
    error = dn_error_begin(error, &spare);
    size_t size = strlen(name) + 1;
    supplied *added = dn_alloc(engine->heap, (int64_t)(sizeof *added + size), error);
    if (!added) return error->status;
    *added = (supplied){engine->operators, function, user};
    memcpy(added->name, name, size);
    engine->operators = added;
    return DN_OK;
}

void dn_release_operators(dn_engine *engine) {
    for (supplied *each = engine->operators, *older; each; each = older) {
        older = each->older;
        dn_free(each);
    }
}

static const supplied *find(const dn_engine *engine, const char *name) {
    const supplied *each = engine->operators;
    while (each && strcmp(each->name, name) != 0) each = each->older;
    return each;
}

bool dn_has_operator(const dn_engine *engine, const char *name) {
    return find(engine, name);
}

// The function gets an error of its own, since it may leave anything there.
void dn_call_operator(const dn_engine *engine, const dn_call *call, dn_error *error) {
    const supplied *found = find(engine, call->operator_name);
    if (!found) {
        dn_fail(error, DN_UNSUPPORTED, "it needs a session, which can call JavaScript");
        return;
    }
    dn_error own = {DN_OK};
    dn_status status = found->function(found->user, call, &own);
    own.message[sizeof own.message - 1] = 0;
    if (status != DN_OK)
        dn_fail(error, (unsigned)status > DN_IO_ERROR ? DN_INVALID_ARGUMENT : status, "%s",
                *own.message ? own.message : "its function failed");
}

static dn_status copy_tensor(dn_engine *engine, dn_tensor *tensor, dn_tensor **copy, dn_error *error) {
    *copy = dn_tensor_new(engine->heap, tensor->type, tensor->rank, tensor->dims, error);
    if (*copy) memcpy((*copy)->data, tensor->data, dn_tensor_bytes(tensor));
    if (*copy && tensor->strings) (*copy)->strings = dn_strings_retain(tensor->strings);
    return error->status;
}

dn_status dn_call_attribute(const dn_call *call, const char *name, dn_tensor **value, dn_error *error) {
    dn_error spare;
    error = dn_error_begin(error, &spare);
    const dn_session *session = (const dn_session *)((const char *)call - offsetof(dn_session, step.call));
    dn_engine *engine = session->model->engine;
    const dn_attribute *a = dn_find_attribute(&session->step.order.node->attributes, name);
    *value = NULL;
    if (!a || a->graph) return DN_OK;
    if (a->tensor) return copy_tensor(engine, a->tensor, value, error);
    int64_t count = DN_MAX(a->strings.count, DN_MAX(a->floats.count, a->ints.count));
    int rank = a->is_list || count != 1;
    if (count && count == a->strings.count)
        return dn_tensor_create(engine, DN_STRING, rank, &count, (const void *)a->strings.items, value,
                                error);
    if (count && count == a->floats.count)
        return dn_tensor_create(engine, DN_FLOAT32, rank, &count, a->floats.items, value, error);
    return dn_tensor_create(engine, DN_INT64, rank, &count, a->ints.items, value, error);
}
