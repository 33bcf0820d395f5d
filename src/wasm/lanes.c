// Lanes let workers run the sessions of one engine side by side. A lane is a CPU back end, with working
// memory of its own, that one worker drives. A thread holds the lock whenever it is in the core, but while
// it runs kernels: those allocate nothing, and only read the weights.
#include <stdatomic.h>

#include "session/session.h"
#include "wasm/export.h"

#ifdef __wasm_atomics__

typedef struct lane {
    struct dn_lanes *lanes;
    dn_cpu *cpu;
} lane;

typedef struct dn_lanes {
    atomic_int holder; // 0, or who has the lock: a lane's number plus 1, or anything else for the host
    atomic_int waiters;
    size_t pages; // of the memory, as the last holder left it
    int count;
    lane all[];
} dn_lanes;

void EXPORT(dn_wasm_lock)(dn_lanes *lanes, int holder) {
    for (int seen = 0; !atomic_compare_exchange_strong(&lanes->holder, &seen, holder); seen = 0) {
        atomic_fetch_add(&lanes->waiters, 1);
        __builtin_wasm_memory_atomic_wait32((int *)&lanes->holder, seen, -1);
        atomic_fetch_sub(&lanes->waiters, 1);
    }
    // A thread may hear late that another has grown the memory. Growing it by nothing brings the news.
    if (__builtin_wasm_memory_size(0) < lanes->pages) __builtin_wasm_memory_grow(0, 0);
}

// It does nothing unless `holder` has the lock, so it may follow a trap.
void EXPORT(dn_wasm_unlock)(dn_lanes *lanes, int holder) {
    if (atomic_load(&lanes->holder) != holder) return;
    lanes->pages = __builtin_wasm_memory_size(0);
    atomic_store(&lanes->holder, 0);
    if (atomic_load(&lanes->waiters)) __builtin_wasm_memory_atomic_notify((int *)&lanes->holder, 1);
}

static void around_kernels(void *user, bool starting) {
    const lane *l = user;
    (starting ? dn_wasm_unlock : dn_wasm_lock)(l->lanes, (int)(l - l->lanes->all) + 1);
}

// They last as long as the memory. Each lane has `count` threads, and its thread t is worker lane + t.
dn_status EXPORT(dn_wasm_lanes_create)(dn_engine *engine, int count, dn_lanes **result, dn_error *error) {
    dn_error_begin(error, NULL);
    dn_lanes *lanes = *result =
        dn_alloc_zeroed(engine->heap, (int64_t)sizeof *lanes + count * (int64_t)sizeof(lane), error);
    while (!dn_failed(error) && lanes->count < count) {
        lane *l = &lanes->all[lanes->count];
        *l = (lane){lanes, dn_cpu_create(engine->heap, count, error)};
        if (l->cpu) dn_cpu_surround(l->cpu, around_kernels, l);
        lanes->count += l->cpu != NULL;
    }
    if (lanes && dn_failed(error)) {
        while (lanes->count) dn_cpu_release(lanes->all[--lanes->count].cpu);
        dn_free(lanes);
    }
    return error->status;
}

// Before the session's first run.
void EXPORT(dn_wasm_use_lane)(dn_lanes *lanes, int number, dn_session *session) {
    session->cpu = lanes->all[number].cpu;
    session->backend = dn_cpu_backend(session->cpu);
}

static int thread_of(const dn_lanes *lanes, int number, int worker) {
    return (worker + lanes->count - number) % lanes->count;
}

// These two need no lock. A worker with no run of its own helps another lane, until it is excused.
void EXPORT(dn_wasm_help)(dn_lanes *lanes, int number, int worker) {
    dn_cpu_serve(lanes->all[number].cpu, thread_of(lanes, number, worker));
}

void EXPORT(dn_wasm_excuse)(dn_lanes *lanes, int worker, bool excused) {
    for (int i = 0; i < lanes->count; i++)
        dn_threads_excuse(dn_cpu_threads(lanes->all[i].cpu), thread_of(lanes, i, worker), excused);
}

#endif
