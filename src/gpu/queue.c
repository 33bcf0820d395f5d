#include "gpu/queue.h"

#include <string.h>

enum { FORGET_WORDS = 2, READ_WORDS = 4, FULL_WORDS = 1 << 16, FULL_BYTES = 1 << 26 };

static void append(dn_gpu *gpu, const dn_word *command, size_t count) {
    memcpy(gpu->words + gpu->count, command, count * sizeof *command);
    gpu->words[gpu->count] |= count << 8;
    gpu->count += count;
}

bool dn_enqueue(dn_gpu *gpu, const dn_word *command, size_t count, dn_error *error) {
    if (dn_failed(error)) return false;
    size_t needed = gpu->count + count + READ_WORDS + FORGET_WORDS * (gpu->name_count + 1);
    if (needed > gpu->capacity) {
        dn_word *larger = dn_alloc(gpu->heap, 2 * (int64_t)needed * (int64_t)sizeof *larger, error);
        if (!larger) return false;
        if (gpu->count) memcpy(larger, gpu->words, gpu->count * sizeof *larger);
        dn_free(gpu->words);
        gpu->words = larger;
        gpu->capacity = 2 * needed;
    }
    append(gpu, command, count);

    gpu->name_count += command[0] == DN_CREATE || command[0] == DN_BORROW || command[0] == DN_COMPILE;
    return true;
}

void dn_forget(dn_gpu *gpu, dn_word name) {
    append(gpu, (dn_word[]){DN_FORGET, name}, FORGET_WORDS);
    gpu->name_count--;
}

dn_gpu_list *dn_present_list(dn_gpu *gpu, dn_error *error) {
    if (!gpu->list) gpu->list = dn_alloc_zeroed(gpu->heap, sizeof *gpu->list, error);
    if (!gpu->list) return NULL;
    gpu->list->arena.heap = gpu->heap;
    gpu->list->arena.error = error;
    return gpu->list;
}

bool dn_keep(dn_gpu *gpu, dn_tensor *tensor, dn_error *error) {
    dn_gpu_list *list = dn_present_list(gpu, error);
    if (!list || !dn_tensor_pin(tensor, error)) return false;
    if (!dn_push(&list->arena, &list->kept, tensor)) {
        dn_tensor_unpin(tensor);
        return false;
    }
    list->kept_bytes += dn_tensor_bytes(dn_tensor_retain(tensor));
    return true;
}

// A copy that lasts until the list has been played, or 0.
static dn_word keep_text(dn_gpu *gpu, const char *text, dn_error *error) {
    dn_gpu_list *list = dn_present_list(gpu, error);
    return list ? (dn_word)dn_arena_string(&list->arena, text, strlen(text)) : 0;
}

bool dn_enqueue_shader(dn_gpu *gpu, const dn_dispatch *step, dn_error *error) {
    dn_word text = keep_text(gpu, step->text, error);
    return DN_ENQUEUE(gpu, error, DN_COMPILE, (dn_word)step, text, (dn_word)step->bindings.count,
                      step->written, dn_parameter_bytes(step));
}

void dn_enqueue_dispatch(dn_gpu *gpu, const dn_dispatch *step, int64_t groups, const dn_word *buffers,
                         size_t parameter_offset, dn_error *error) {
    enum { HEAD = 5 };
    dn_word command[HEAD + DN_MAX_BINDINGS + 1] = {
        DN_DISPATCH, (dn_word)step, (dn_word)DN_MIN(groups, DN_GRID_WIDTH),
        dn_divide_up((size_t)groups, DN_GRID_WIDTH), parameter_offset};
    size_t count = (size_t)step->bindings.count + (step->parameters.count > 0);
    memcpy(command + HEAD, buffers, count * sizeof *buffers);
    dn_enqueue(gpu, command, HEAD + count, error);
}

dn_word dn_fault_buffer(dn_gpu *gpu, dn_error *error) {
    dn_gpu_list *list = dn_present_list(gpu, error);
    if (list && !list->fault) {
        list->fault = dn_tensor_new(gpu->heap, DN_UINT8, 1, &(int64_t){sizeof(dn_gpu_fault)}, error);
        if (list->fault) memset(list->fault->data, 0, sizeof(dn_gpu_fault));
    }
    return list && list->fault ? dn_gpu_buffer(gpu, list->fault, error) : 0;
}

uint32_t dn_suspect(dn_gpu *gpu, const dn_source *source, dn_error *error) {
    dn_gpu_list *list = dn_present_list(gpu, error);
    return list && dn_push(&list->arena, &list->suspects, source) ? (uint32_t)list->suspects.count - 1 : 0;
}

bool dn_gpu_is_full(const dn_gpu *gpu) {
    return gpu->count > FULL_WORDS || (gpu->list && gpu->list->kept_bytes > FULL_BYTES);
}

dn_gpu_commands dn_gpu_take_commands(dn_gpu *gpu) {
    dn_gpu_list *list = gpu->list;
    const dn_resident *fault = list && list->fault ? (dn_resident *)list->fault->replicas : NULL;
    if (fault && fault->piece_count)
        append(gpu, (dn_word[]){DN_READ, (dn_word)fault, (dn_word)list->fault->data, sizeof(dn_gpu_fault)},
               READ_WORDS);
    if (list) list->work = gpu->list_work;
    dn_gpu_commands commands = {gpu->words, gpu->count, list};
    gpu->count = 0;
    gpu->list = NULL;
    gpu->list_work = gpu->submit_share = 0;
    return commands;
}

bool dn_gpu_played(dn_gpu_list *list, bool failed, dn_error *error) {
    if (!list) return true;
    const dn_gpu_fault *fault = list->fault && !failed ? list->fault->data : NULL;
    if (fault && fault->happened && fault->blame < (uint32_t)list->suspects.count)
        dn_fail_index(error, list->suspects.items[fault->blame], fault->index, fault->extent);
    for (int i = 0; failed && i < list->uploads.count; i++) dn_evict(list->uploads.items[i]);
    for (int i = 0; i < list->kept.count; i++) {
        dn_tensor_unpin(list->kept.items[i]);
        dn_tensor_release(list->kept.items[i]);
    }
    dn_tensor_release(list->fault);
    dn_arena_free(&list->arena);
    dn_free(list);
    return !dn_failed(error);
}
