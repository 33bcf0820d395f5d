// Lanes let workers run the sessions of one engine side by side. A lane is a CPU back end, with working
// memory of its own, that one worker drives. A thread holds the lock whenever it is in the core, but while
// it runs kernels: those allocate nothing, and only read the weights.
#include <stdatomic.h>

#include "session/session.h"
#include "wasm/export.h"

#ifdef __wasm_atomics__

typedef struct dn_lanes {
    atomic_int is_locked;
    atomic_int waiters;
    atomic_uint progress; // changes while the lock's holders are alive
    dn_threads *pool;     // the engine's, where workers report their traps
    size_t pages;         // of the memory, as the last holder left it
    int count;
    dn_cpu *cpus[];
} dn_lanes;

// A holder that shows no progress for a minute is taken for dead.
enum { WAIT_NS = 100 * 1000 * 1000, MAX_WAITS = 600 };

// For a profiled run, which keeps the lock through its kernels.
void EXPORT(dn_wasm_note_progress)(dn_lanes *lanes) {
    atomic_fetch_add(&lanes->progress, 1);
}

void EXPORT(dn_wasm_lock)(dn_lanes *lanes) {
    for (int waits = 0; atomic_exchange(&lanes->is_locked, true);) {
        dn_threads_check(lanes->pool, waits == MAX_WAITS);
        unsigned progress = atomic_load(&lanes->progress);
        atomic_fetch_add(&lanes->waiters, 1);
        __builtin_wasm_memory_atomic_wait32((int *)&lanes->is_locked, true, WAIT_NS);
        atomic_fetch_sub(&lanes->waiters, 1);
        waits = progress == atomic_load(&lanes->progress) ? waits + 1 : 0;
    }
    // A thread may hear late that another has grown the memory. Growing it by nothing brings the news.
    if (__builtin_wasm_memory_size(0) < lanes->pages) __builtin_wasm_memory_grow(0, 0);
}

// A thread that traps keeps the lock, so that no other meets what it left half done.
void EXPORT(dn_wasm_unlock)(dn_lanes *lanes) {
    dn_wasm_note_progress(lanes);
    lanes->pages = __builtin_wasm_memory_size(0);
    atomic_store(&lanes->is_locked, false);
    if (atomic_load(&lanes->waiters)) __builtin_wasm_memory_atomic_notify((int *)&lanes->is_locked, 1);
}

static void around_kernels(void *lanes, bool starting) {
    (starting ? dn_wasm_unlock : dn_wasm_lock)(lanes);
}

// They last as long as the memory. Each lane has `count` threads, and its thread t is worker lane + t.
dn_status EXPORT(dn_wasm_lanes_create)(dn_engine *engine, int count, dn_lanes **result, dn_error *error) {
    dn_error_begin(error, NULL);
    dn_lanes *lanes = *result =
        dn_alloc_zeroed(engine->heap, (int64_t)sizeof *lanes + count * (int64_t)sizeof(dn_cpu *), error);
    if (lanes) lanes->pool = dn_cpu_threads(engine->cpu);
    while (!dn_failed(error) && lanes->count < count) {
        dn_cpu *cpu = dn_cpu_create(engine->heap, count, error);
        if (!cpu) break;
        dn_cpu_surround(cpu, around_kernels, lanes);
        lanes->cpus[lanes->count++] = cpu;
    }
    if (lanes && dn_failed(error)) {
        while (lanes->count) dn_cpu_release(lanes->cpus[--lanes->count]);
        dn_free(lanes);
    }
    return error->status;
}

// Before the session's first run.
void EXPORT(dn_wasm_use_lane)(dn_lanes *lanes, int number, dn_session *session) {
    session->cpu = lanes->cpus[number];
    session->backend = dn_cpu_backend(session->cpu);
}

static int thread_of(const dn_lanes *lanes, int number, int worker) {
    return (worker + lanes->count - number) % lanes->count;
}

// These two need no lock. A worker with no run of its own helps another lane, until it is excused.
void EXPORT(dn_wasm_help)(dn_lanes *lanes, int number, int worker) {
    dn_cpu_serve(lanes->cpus[number], thread_of(lanes, number, worker));
}

void EXPORT(dn_wasm_excuse)(dn_lanes *lanes, int worker, bool excused) {
    for (int i = 0; i < lanes->count; i++)
        dn_threads_excuse(dn_cpu_threads(lanes->cpus[i]), thread_of(lanes, i, worker), excused);
}

#endif
