// Tensors on the GPU.
#include <string.h>

#include "gpu/queue.h"
#include "gpu/submits.h"
#include "gpu/webgl/webgl.h"
#include "plan/memory.h"

void dn_evict(dn_resident *resident) {
    while (resident->piece_count)
        dn_forget(resident->gpu, (dn_word)resident + (dn_word)--resident->piece_count);
}

static void release_resident(dn_replica *replica) {
    dn_resident *resident = (dn_resident *)replica;
    dn_evict(resident);
    dn_gpu_release(resident->gpu);
}

// Reading back takes time, so a resident never stands in for a weight's data.
static const dn_replica_kind RESIDENT = {.release = release_resident};

// With no `gpu`, the replica only names the weight in a weight store.
static dn_resident *resident_of(dn_gpu *gpu, dn_tensor *tensor, const dn_packing *packing, dn_error *error) {
    for (dn_replica *replica = tensor->replicas; replica; replica = replica->next) {
        dn_resident *resident = (dn_resident *)replica;
        if (replica->kind == &RESIDENT && resident->gpu == gpu &&
            (packing ? !memcmp(&resident->packing, packing, sizeof *packing) : !resident->packing.rank))
            return resident;
    }
    dn_resident *resident = dn_alloc(tensor->heap, sizeof *resident, error);
    if (!resident) return NULL;
    *resident = (dn_resident){{.kind = &RESIDENT}, gpu, packing ? *packing : (dn_packing){0}};
    if (gpu) gpu->references++;
    dn_tensor_add_replica(tensor, &resident->replica, false);
    return resident;
}

// Copies the elements from `axis` inward, and returns the end of those written.
static uint8_t *pack(uint8_t *to, const uint8_t *from, size_t size, const dn_packing *packing, int axis) {
    ptrdiff_t stride = (ptrdiff_t)packing->strides[axis] * (ptrdiff_t)size;
    bool innermost = axis + 1 == packing->rank;
    for (size_t left = (size_t)packing->sizes[axis]; left; left--, from += stride) {
        if (!innermost) {
            to = pack(to, from, size, packing, axis + 1);
        } else if (size == sizeof(float)) {
            to = (uint8_t *)memcpy(to, from, sizeof(float)) + size;
        } else if (size == 1) {
            *to++ = *from;
        } else {
            to = (uint8_t *)memcpy(to, from, sizeof(uint16_t)) + size;
        }
    }
    return to;
}

static dn_tensor *packed(const dn_tensor *tensor, const dn_packing *packing, dn_error *error) {
    size_t size = dn_type_size(tensor->type);
    dn_tensor *copy = dn_tensor_new(tensor->heap, tensor->type, (int)packing->rank, packing->sizes, error);
    if (copy) pack(copy->data, (uint8_t *)tensor->data + (size_t)packing->offset * size, size, packing, 0);
    return copy;
}

// The source has been kept.
static void upload(dn_gpu *gpu, dn_resident *resident, dn_tensor *source, dn_error *error) {
    if (!dn_push(&gpu->list->arena, &gpu->list->uploads, resident)) return;
    size_t bytes = dn_round_up(dn_tensor_bytes(source), 4);
    size_t each = dn_piece_count(gpu->limits.binding_bytes, (int64_t)bytes) > 1
                      ? (size_t)dn_piece_bytes(gpu->limits.binding_bytes)
                      : bytes;
    for (size_t start = 0; start < bytes; start += each) {
        dn_word name = (dn_word)resident + (dn_word)resident->piece_count, size = DN_MIN(each, bytes - start);
        resident->piece_count += DN_ENQUEUE(gpu, error, DN_CREATE, name, size);
        DN_ENQUEUE(gpu, error, DN_WRITE, name, (dn_word)source->data + start, size);
    }
    if (dn_failed(error)) dn_evict(resident);
}

void dn_gpu_use_weight_store(dn_gpu *gpu, dn_weight_store store) {
    gpu->store = store;
}

// The store, and not the replica, knows whether it has the weight: a model may be on several GPUs.
static dn_word store_weight(dn_gpu *gpu, dn_tensor *weight, const dn_packing *packing, dn_error *error) {
    if (dn_tensor_handle(weight)) return (dn_word)dn_tensor_handle(weight);
    const dn_weight_store *store = &gpu->store;
    dn_resident *name = resident_of(NULL, weight, packing, error);
    if (name && !store->holds(store->id, name) && dn_tensor_pin(weight, error)) {
        dn_tensor *source = packing ? packed(weight, packing, error) : dn_tensor_retain(weight);
        if (source)
            store->append(store->id, name, dn_tensor_bytes(source), source->data, dn_tensor_bytes(source));
        dn_tensor_release(source);
        dn_tensor_unpin(weight);
    }
    return dn_failed(error) ? 0 : (dn_word)name;
}

dn_word dn_packed_buffer(dn_gpu *gpu, dn_tensor *tensor, const dn_packing *packing, dn_error *error) {
    if (tensor && tensor->is_weight && gpu->store.id && !dn_failed(error))
        return store_weight(gpu, tensor, packing, error);
    dn_resident *resident = dn_failed(error) ? NULL : resident_of(gpu, tensor, packing, error);
    if (resident && !resident->piece_count && dn_keep(gpu, tensor, error)) {
        dn_tensor *copy = packing ? packed(tensor, packing, error) : NULL;
        if (!packing || (copy && dn_keep(gpu, copy, error)))
            upload(gpu, resident, packing ? copy : tensor, error);
        dn_tensor_release(copy);
    }
    return dn_failed(error) ? 0 : (dn_word)resident;
}

dn_word dn_gpu_buffer(dn_gpu *gpu, dn_tensor *tensor, dn_error *error) {
    return dn_packed_buffer(gpu, tensor, NULL, error);
}

static dn_tensor *new_remote(dn_gpu *gpu, dn_type type, int rank, const int64_t *dims, bool borrowed,
                             dn_error *error) {
    dn_tensor *tensor = dn_tensor_new_shell(gpu->heap, type, rank, dims, error);
    if (!tensor) return NULL;
    dn_resident *resident = tensor->count ? resident_of(gpu, tensor, NULL, error) : NULL;
    tensor->residency = DN_ON_DEVICE;
    if (!tensor->count) dn_tensor_add_host_copy(tensor, error);
    if (resident) {
        dn_word name = (dn_word)resident, bytes = dn_round_up(dn_tensor_bytes(tensor), 4);
        resident->borrowed = borrowed;
        resident->piece_count = borrowed ? DN_ENQUEUE(gpu, error, DN_BORROW, name)
                                         : DN_ENQUEUE(gpu, error, DN_CREATE, name, bytes);
    }
    if (!dn_failed(error)) return tensor;
    dn_tensor_release(tensor);
    return NULL;
}

dn_tensor *dn_gpu_tensor(dn_gpu *gpu, dn_type type, int rank, const int64_t *dims, dn_error *error) {
    return new_remote(gpu, type, rank, dims, false, error);
}

dn_tensor *dn_gpu_borrow(dn_gpu *gpu, dn_type type, int rank, const int64_t *dims, dn_error *error) {
    return new_remote(gpu, type, rank, dims, true, error);
}

static bool prepare_copier(dn_gpu *gpu, dn_error *error) {
    if (gpu->copier.text) return true;
    dn_steps steps = {0};
    gpu->arena.error = error;
    dn_add_copy_step(&(dn_codegen){NULL, &gpu->limits, &gpu->arena, &gpu->arena, &steps});
    if (dn_failed(error)) return false;
    gpu->copier = steps.items[0];
    if (!dn_enqueue_shader(gpu, &gpu->copier, error)) gpu->copier.text = NULL;
    return !dn_failed(error);
}

bool dn_gpu_copy(dn_gpu *gpu, dn_tensor *from, dn_tensor *to, dn_error *error) {
    size_t bytes = dn_tensor_bytes(from);
    if (!bytes) return true;
    if ((int64_t)bytes > gpu->limits.binding_bytes)
        return dn_fail(error, DN_UNSUPPORTED, "a tensor of %zu bytes is larger than this GPU can bind",
                       bytes);
    dn_word buffers[] = {dn_gpu_buffer(gpu, from, error), dn_gpu_buffer(gpu, to, error)};
    if (dn_failed(error) || !prepare_copier(gpu, error)) return false;
    gpu->copier.draw.bytes = dn_fixed((int64_t)bytes);
    double work = dn_copy_work(bytes);
    if (gpu->limits.webgl) {
        gpu->limits.webgl->enqueue_draws(gpu, &gpu->copier, work, 0, buffers, NULL, error);
    } else {
        dn_make_room(gpu, work, 0, error);
        dn_enqueue_dispatch(gpu, &gpu->copier, (int64_t)dn_divide_up(bytes, 4 * DN_COPY_THREADS), buffers, 0,
                            error);
    }
    return !dn_failed(error);
}

static dn_tensor *duplicate(dn_gpu *gpu, dn_tensor *tensor, dn_error *error) {
    dn_tensor *copy = dn_gpu_tensor(gpu, tensor->type, tensor->rank, tensor->dims, error);
    if (!copy || dn_gpu_copy(gpu, tensor, copy, error)) return copy;
    dn_tensor_release(copy);
    return NULL;
}

// A new reference to the tensor, or to a copy if it is borrowed, since the host's buffer may not be readable.
static dn_tensor *readable_copy(dn_gpu *gpu, dn_tensor *tensor, dn_error *error) {
    if (tensor->is_weight) return dn_tensor_retain(tensor);
    const dn_resident *resident = resident_of(gpu, tensor, NULL, error);
    if (!resident) return NULL;
    return resident->borrowed ? duplicate(gpu, tensor, error) : dn_tensor_retain(tensor);
}

bool dn_gpu_download(dn_gpu *gpu, dn_tensor *tensor, dn_error *error) {
    dn_tensor *readable = readable_copy(gpu, tensor, error);
    if (!readable) return false;
    size_t bytes = dn_tensor_bytes(tensor);
    dn_word buffer = dn_gpu_buffer(gpu, readable, error);
    if (dn_tensor_add_host_copy(tensor, error) && dn_keep(gpu, tensor, error))
        DN_ENQUEUE(gpu, error, DN_READ, buffer, (dn_word)tensor->data, bytes);
    dn_tensor_release(readable);
    return !dn_failed(error);
}
