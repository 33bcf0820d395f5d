// The GPU back end for native tests. Its lists of commands go over a socket to the process that started
// the test, which plays them on a device. tests/gpu/relay.mjs is the other end.
#ifndef TEST_SUPPORT_RELAY_H
#define TEST_SUPPORT_RELAY_H

#include "gpu/gpu.h"

// NULL unless the test was started that way. The seed picks how large the GPU claims to be, so that small
// shapes meet every arrangement of threads, and whether it uses any subgroups that it has.
dn_gpu *relay_open(dn_heap *heap, int seed, dn_error *error);

// Plays what is waiting, and brings the tensors' elements back.
void relay_play(dn_gpu *gpu, int count, dn_tensor *const *wanted, dn_error *error);

#endif
