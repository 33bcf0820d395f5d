#include "cpu/threads.h"

#include <stdatomic.h>

#if !defined(__wasm__)
#include <pthread.h>
#include <sched.h>
#endif

// The state is one word, so that a worker joins a job only while it is open, and the caller knows when the
// last one has left.
enum { JOINED = 0xff, OPEN = 0x100, NEXT_JOB = 0x200 };

// Steps follow each other within microseconds, so a worker watches for a while before it sleeps.
enum { SPINS = 1 << 18 };

typedef struct worker {
    _Alignas(DN_ALIGNMENT) atomic_size_t next; // in its stretch of the job; on a cache line of its own
    size_t end;
    atomic_bool is_awake; // serving, or asked to
    atomic_bool is_excused;
    dn_threads *threads;
#if !defined(__wasm__)
    pthread_t handle;
#endif
} worker;

struct dn_threads {
    int count;
    dn_task *task;
    const void *context;
    _Alignas(DN_ALIGNMENT) atomic_uint state;
    atomic_int sleepers;
    atomic_bool is_stopping;
    atomic_bool has_trapped; // in a worker, which will never leave its job
#if !defined(__wasm__)
    pthread_mutex_t lock;
    pthread_cond_t posted;
#endif
    worker workers[];
};

// ---- What each platform does its own way

#if defined(__wasm_atomics__)

__attribute__((import_module("dunlin"), import_name("wake"))) void dn_host_wake(int worker);
__attribute__((import_module("dunlin"), import_name("giveUp"))) void dn_host_give_up(bool has_trapped);
__attribute__((import_module("dunlin"), import_name("now"))) double dn_host_milliseconds(void);

// A worker that never returned to its event loop could not be told anything, nor its memory be freed.
static bool sleep_while(dn_threads *t, unsigned state) {
    enum { TIMED_OUT = 2, PATIENCE_NS = 20 * 1000 * 1000 };
    return __builtin_wasm_memory_atomic_wait32((int *)&t->state, (int)state, PATIENCE_NS) != TIMED_OUT;
}

static void wake_sleepers(dn_threads *t) {
    if (atomic_load(&t->sleepers)) __builtin_wasm_memory_atomic_notify((int *)&t->state, DN_MAX_THREADS);
    for (int i = 1; i < t->count; i++) {
        worker *w = &t->workers[i];
        if (!atomic_load(&w->is_awake) && !atomic_load(&w->is_excused) &&
            !atomic_exchange(&w->is_awake, true))
            dn_host_wake(i);
    }
}

void dn_threads_excuse(dn_threads *t, int thread, bool excused) {
    atomic_store(&t->workers[thread].is_excused, excused);
    if (excused && atomic_load(&t->workers[thread].is_awake))
        __builtin_wasm_memory_atomic_notify((int *)&t->state, DN_MAX_THREADS);
}

void dn_threads_report_trap(dn_threads *t) {
    atomic_store(&t->has_trapped, true);
}

void dn_threads_check(dn_threads *t, bool is_overdue) {
    bool has_trapped = atomic_load_explicit(&t->has_trapped, memory_order_relaxed);
    if (has_trapped || is_overdue) dn_host_give_up(has_trapped);
}

// Each worker has at most one task left by now, which takes far less than the limit. A leap of the clock
// counts for little, since the machine may have slept.
static void wait_for_workers(dn_threads *t) {
    enum { SPINS_A_CHECK = 1 << 20, MAX_LEAP_MS = 100, LIMIT_MS = 30 * 1000 };
    double waited = 0, last = 0;
    for (unsigned spins = 1; atomic_load(&t->state) & JOINED; spins++) {
        if (spins % SPINS_A_CHECK) continue;
        double now = dn_host_milliseconds();
        waited += now - last < MAX_LEAP_MS ? now - last : MAX_LEAP_MS;
        last = now;
        dn_threads_check(t, waited > LIMIT_MS);
    }
}

static int start_workers(dn_threads *t, int count) {
    return (void)t, count;
}
static void stop_workers(dn_threads *t) {
    (void)t;
}
static void pause_briefly(unsigned spins) {
    (void)spins;
}

#elif defined(__wasm__)

static bool sleep_while(dn_threads *t, unsigned state) {
    return (void)t, (void)state, false;
}
static void wake_sleepers(dn_threads *t) {
    (void)t;
}
static void wait_for_workers(dn_threads *t) {
    (void)t;
}
static int start_workers(dn_threads *t, int count) {
    return (void)t, (void)count, 1;
}
static void stop_workers(dn_threads *t) {
    (void)t;
}
static void pause_briefly(unsigned spins) {
    (void)spins;
}

#else

static bool sleep_while(dn_threads *t, unsigned state) {
    pthread_mutex_lock(&t->lock);
    while (atomic_load(&t->state) == state) pthread_cond_wait(&t->posted, &t->lock);
    pthread_mutex_unlock(&t->lock);
    return true;
}

static void wake_sleepers(dn_threads *t) {
    if (!atomic_load(&t->sleepers)) return;
    pthread_mutex_lock(&t->lock);
    pthread_cond_broadcast(&t->posted);
    pthread_mutex_unlock(&t->lock);
}

static void *worker_main(void *argument) {
    worker *w = argument;
    dn_threads_serve(w->threads, (int)(w - w->threads->workers));
    return NULL;
}

static int start_workers(dn_threads *t, int count) {
    t->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    t->posted = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
    int started = 1;
    for (; started < count; started++) {
        t->workers[started].threads = t;
        if (pthread_create(&t->workers[started].handle, NULL, worker_main, &t->workers[started])) break;
    }
    return started;
}

static void stop_workers(dn_threads *t) {
    atomic_store(&t->is_stopping, true);
    atomic_fetch_add(&t->state, NEXT_JOB);
    wake_sleepers(t);
    for (int i = 1; i < t->count; i++) pthread_join(t->workers[i].handle, NULL);
    pthread_cond_destroy(&t->posted);
    pthread_mutex_destroy(&t->lock);
}

static void pause_briefly(unsigned spins) {
    if (spins % 1024 == 1023) sched_yield();
}

static void wait_for_workers(dn_threads *t) {
    for (unsigned spins = 0; atomic_load(&t->state) & JOINED; spins++) pause_briefly(spins);
}

#endif

// ---- Jobs

dn_threads *dn_threads_create(dn_heap *heap, int count, dn_error *error) {
    dn_threads *t = dn_alloc_zeroed(heap, (int64_t)sizeof *t + count * (int64_t)sizeof(worker), error);
    if (t) t->count = start_workers(t, count);
    return t;
}

void dn_threads_release(dn_threads *t) {
    stop_workers(t);
    dn_free(t);
}

int dn_threads_count(const dn_threads *t) {
    return t->count;
}

static void work(dn_threads *t, int thread) {
    for (int i = 0; i < t->count; i++) {
        worker *owner = &t->workers[(thread + i) % t->count];
        for (size_t index; (index = atomic_fetch_add(&owner->next, 1)) < owner->end;)
            t->task(t->context, index, thread);
    }
}

void dn_threads_run(dn_threads *t, size_t count, dn_task *task, const void *context) {
    if (t->count == 1 || count == 1) {
        for (size_t i = 0; i < count; i++) task(context, i, 0);
        return;
    }
    t->task = task;
    t->context = context;
    for (int i = 0; i < t->count; i++) {
        atomic_store_explicit(&t->workers[i].next, i ? t->workers[i - 1].end : 0, memory_order_relaxed);
        t->workers[i].end =
            (size_t)(((uint64_t)count * (uint64_t)(i + 1) + (uint64_t)t->count - 1) / (uint64_t)t->count);
    }
    atomic_fetch_add(&t->state, NEXT_JOB + OPEN);
    wake_sleepers(t);
    work(t, 0);
    atomic_fetch_sub(&t->state, OPEN);
    wait_for_workers(t);
}

void dn_threads_serve(dn_threads *t, int thread) {
    unsigned last_job = 0;
    for (unsigned spins = 0;; spins++) {
        unsigned state = atomic_load(&t->state), job = state / NEXT_JOB;
        if (atomic_load_explicit(&t->is_stopping, memory_order_relaxed) ||
            atomic_load_explicit(&t->workers[thread].is_excused, memory_order_relaxed))
            break;
        if (state & OPEN && job != last_job) {
            if (!atomic_compare_exchange_weak(&t->state, &state, state + 1)) continue;
            work(t, thread);
            atomic_fetch_sub(&t->state, 1);
            last_job = job;
            spins = 0;
        } else if (spins < SPINS) {
            pause_briefly(spins);
        } else {
            atomic_fetch_add(&t->sleepers, 1);
            bool was_woken = sleep_while(t, state);
            atomic_fetch_sub(&t->sleepers, 1);
            if (!was_woken) break;
            spins = 0;
        }
    }
    atomic_store(&t->workers[thread].is_awake, false);
}
