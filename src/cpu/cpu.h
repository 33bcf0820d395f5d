// The CPU back end. It owns the threads, and one block of working memory that all its programs share.
#ifndef DN_CPU_CPU_H
#define DN_CPU_CPU_H

#include "cpu/threads.h"
#include "plan/backend.h"

typedef struct dn_cpu dn_cpu;

dn_cpu *dn_cpu_create(dn_heap *heap, int threads, dn_error *error);
void dn_cpu_release(dn_cpu *cpu);
dn_backend *dn_cpu_backend(dn_cpu *cpu);
void dn_cpu_serve(dn_cpu *cpu, int worker); // see dn_threads_serve
dn_threads *dn_cpu_threads(dn_cpu *cpu);

// dn_threads_run, for tasks that are no part of a plan.
void dn_cpu_run_tasks(dn_cpu *cpu, size_t count, dn_task *task, const void *context);

// `surround` is called before and after each stretch in which a run touches nothing that sessions share.
typedef void dn_surround(void *user, bool starting);
void dn_cpu_surround(dn_cpu *cpu, dn_surround *surround, void *user);

#endif
