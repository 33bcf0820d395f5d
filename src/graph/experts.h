// The product of a mixture of experts: each token meets a few of many matrices, which are chosen at run time.
// A kernel reads those alone, and leaves them quantised.
#ifndef DN_GRAPH_EXPERTS_H
#define DN_GRAPH_EXPERTS_H

#include "graph/quants.h"

// The columns of all the experts, one expert after another.
typedef struct dn_experts {
    dn_dim count;
    dn_value reals;   // [count * columns, depth], or NULL
    dn_blocks blocks; // otherwise
} dn_experts;

// The primitive's inputs. The weights follow as those of a matmul do, and are dense.
enum {
    DN_EXPERT_ROWS,    // [tokens, choices, depth]
    DN_EXPERT_CHOICES, // int32 [tokens, choices]
    // Of that shape: the numbers of the rows, sorted by expert, so that a kernel can read each expert once.
    // With few rows it is the choices again, and the rows are taken one by one.
    DN_EXPERT_ORDER,
    DN_EXPERT_WEIGHTS
};

// y[t, c] = x[t, c] by the expert choices[t, c], which must exist. x is [tokens, choices or 1, depth].
// Where the graph's back end has no kernel, every row meets every expert, and the chosen results are picked.
dn_value dn_expert_matmul(dn_value x, dn_value choices, const dn_experts *experts);

#endif
