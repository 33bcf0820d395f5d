// The thread pool. The caller's thread works too, and takes over the share of any thread that is late, so a
// run never waits for a worker to start.
#ifndef DN_CPU_THREADS_H
#define DN_CPU_THREADS_H

#include "base/heap.h"

#define DN_MAX_THREADS 64

typedef struct dn_threads dn_threads;

// `count` includes the caller's. A build with no threads, or a system that refuses them, gives fewer.
dn_threads *dn_threads_create(dn_heap *heap, int count, dn_error *error);
void dn_threads_release(dn_threads *threads);
int dn_threads_count(const dn_threads *threads);

// Calls `task` once for each index below `count`. Each thread starts on its own stretch of the indices, so
// one job's neighbours in memory tend to stay on one core for the next.
typedef void dn_task(const void *context, size_t index, int thread);
void dn_threads_run(dn_threads *threads, size_t count, dn_task *task, const void *context);

// A worker's life. In WebAssembly it returns when idle, and the host calls it again when asked to wake it.
void dn_threads_serve(dn_threads *threads, int worker);

// Only in WebAssembly with threads. An excused worker returns after the job in hand, and is not woken.
void dn_threads_excuse(dn_threads *threads, int worker, bool excused);

// Likewise. A thread that waits for a worker hears no events, so a worker that traps says so here, and the
// waiting thread checks. One that is killed says nothing, and can only be overdue. In either case the check
// throws through the core, and the host never enters this memory again.
void dn_threads_report_trap(dn_threads *threads);
void dn_threads_check(dn_threads *threads, bool is_overdue);

#endif
