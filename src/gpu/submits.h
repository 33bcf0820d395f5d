// Cuts a list of commands into submits that each end long before a driver's watchdog, which on phones and on
// AMD's Linux driver resets the GPU after about two seconds.
//
// A dispatch has two costs. Its work, in multiply-adds or their like, is spread over the whole GPU, so how
// much of it fits in a submit is learnt from the GPU's speed. Its latency, in loads that one thread makes one
// after another, is much the same on every GPU.
#ifndef DN_GPU_SUBMITS_H
#define DN_GPU_SUBMITS_H

#include "gpu/step.h"

// In multiply-adds.
enum { DN_LOAD_WORK = 8, DN_COMPARISON_WORK = 16 };

enum { DN_MERGED_RUNS = 16 }; // in one pass of a sort

// The work of a submit until the GPU has been timed.
int64_t dn_first_submit_work(const dn_gpu_limits *limits);

// The work of one pass, at the present sizes, without any siblings'.
double dn_step_work(const dn_dispatch *step, const dn_gpu_limits *limits);

double dn_copy_work(size_t bytes);

// Sets the step's `schedule` for the present sizes.
void dn_schedule_step(const dn_gpu *gpu, dn_dispatch *step);

// Precedes each dispatch or draw, and ends the submit first if that has no room for it.
void dn_make_room(dn_gpu *gpu, double work, double latency, dn_error *error);

#endif
