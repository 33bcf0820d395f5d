// Executors let workers run the sessions of one engine side by side. An executor is a CPU back end, with
// working memory of its own, that one worker drives. A thread holds the lock whenever it is in the core, but
// while it runs kernels: those allocate nothing, and only read the weights.
#include <stdatomic.h>

#include "session/session.h"
#include "wasm/export.h"

#ifdef __wasm_atomics__

typedef struct dn_executors {
    atomic_int is_locked;
    atomic_int waiters;
    atomic_uint progress; // changes while the lock's holders are alive
    dn_threads *pool;     // the engine's, where workers report their traps
    size_t pages;         // of the memory, as the last holder left it
    int count;
    dn_cpu *cpus[];
} dn_executors;

// A holder that shows no progress for a minute is taken for dead.
enum { WAIT_NS = 100 * 1000 * 1000, MAX_WAITS = 600 };

// For a profiled run, which keeps the lock through its kernels.
void EXPORT(dn_wasm_note_progress)(dn_executors *executors) {
    atomic_fetch_add(&executors->progress, 1);
}

// Inlined, it keeps the caller from reaching its limit in the code of Node 20's baseline compiler.
static __attribute__((noinline)) void wait_briefly(dn_executors *executors) {
    atomic_fetch_add(&executors->waiters, 1);
    __builtin_wasm_memory_atomic_wait32((int *)&executors->is_locked, true, WAIT_NS);
    atomic_fetch_sub(&executors->waiters, 1);
}

void EXPORT(dn_wasm_lock)(dn_executors *executors) {
    for (int waits = 0; atomic_exchange(&executors->is_locked, true);) {
        dn_threads_check(executors->pool, waits == MAX_WAITS);
        unsigned progress = atomic_load(&executors->progress);
        wait_briefly(executors);
        waits = progress == atomic_load(&executors->progress) ? waits + 1 : 0;
    }
    // A thread may hear late that another has grown the memory. Growing it by nothing brings the news.
    if (__builtin_wasm_memory_size(0) < executors->pages) __builtin_wasm_memory_grow(0, 0);
}

// A thread that traps keeps the lock, so that no other meets what it left half done.
void EXPORT(dn_wasm_unlock)(dn_executors *executors) {
    dn_wasm_note_progress(executors);
    executors->pages = __builtin_wasm_memory_size(0);
    atomic_store(&executors->is_locked, false);
    if (atomic_load(&executors->waiters))
        __builtin_wasm_memory_atomic_notify((int *)&executors->is_locked, 1);
}

static void around_kernels(void *executors, bool starting) {
    (starting ? dn_wasm_unlock : dn_wasm_lock)(executors);
}

// They last as long as the memory. Each has `count` threads, and thread t of executor e is worker e + t.
dn_status EXPORT(dn_wasm_executors_create)(dn_engine *engine, int count, dn_executors **result,
                                           dn_error *error) {
    dn_error_begin(error, NULL);
    dn_executors *executors = *result =
        dn_alloc_zeroed(engine->heap, (int64_t)sizeof *executors + count * (int64_t)sizeof(dn_cpu *), error);
    if (executors) executors->pool = dn_cpu_threads(engine->cpu);
    while (!dn_failed(error) && executors->count < count) {
        dn_cpu *cpu = dn_cpu_create(engine->heap, count, error);
        if (!cpu) break;
        dn_cpu_surround(cpu, around_kernels, executors);
        executors->cpus[executors->count++] = cpu;
    }
    if (executors && dn_failed(error)) {
        while (executors->count) dn_cpu_release(executors->cpus[--executors->count]);
        dn_free(executors);
    }
    return error->status;
}

// Before the session's first run.
void EXPORT(dn_wasm_use_executor)(dn_executors *executors, int number, dn_session *session) {
    session->cpu = executors->cpus[number];
    session->backend = dn_cpu_backend(session->cpu);
}

static int thread_of(const dn_executors *executors, int number, int worker) {
    return (worker + executors->count - number) % executors->count;
}

// These two need no lock. A worker with no run of its own helps another executor, until it is excused.
void EXPORT(dn_wasm_help)(dn_executors *executors, int number, int worker) {
    dn_cpu_serve(executors->cpus[number], thread_of(executors, number, worker));
}

void EXPORT(dn_wasm_excuse)(dn_executors *executors, int worker, bool excused) {
    for (int i = 0; i < executors->count; i++)
        dn_threads_excuse(dn_cpu_threads(executors->cpus[i]), thread_of(executors, i, worker), excused);
}

#endif
