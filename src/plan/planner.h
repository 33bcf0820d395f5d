// What the planner's passes share: fuse.c groups the nodes, layout.c decides where values lie, kernel.c turns
// a group into a kernel, and plan.c drives them.
#ifndef DN_PLAN_PLANNER_H
#define DN_PLAN_PLANNER_H

#include "plan/plan.h"

// The nodes that one kernel computes. Only the root is stored.
typedef struct dn_group {
    dn_value root;
    dn_value anchor;                      // a matmul, convolution or pool, or NULL
    dn_value widest;                      // a node whose shape is the kernel's space
    dn_axes reduced;                      // of that shape
    int operand_count, instruction_count; // upper bounds
    bool checks;                          // an index, which on a GPU takes one more buffer
} dn_group;

// What is known about one node.
typedef struct dn_note {
    int use_count;     // being an output counts
    dn_value consumer; // the last
    int output;        // the first output that it is, or -1
    bool is_factor;    // a product or attention reads it, through any views

    dn_value reduction;  // a reduce that it follows from element by element
    dn_group *wanted_by; // the last group to ask for it
    bool must_store;     // something needs it in memory
    dn_group *group;     // the one that computes it

    dn_view *view;          // where it lies; for a loop, where each result does
    const dn_kernel *found; // the last kernel to have it as an instruction, number `instruction`
    uint8_t instruction;
} dn_note;

typedef struct dn_planner {
    dn_plan *plan;
    const dn_target *target;
    dn_arena arena;
    dn_error *error;
    dn_node_list nodes;
    dn_note *notes;
    bool *written; // for each output, whether a kernel has it as its own
} dn_planner;

static inline dn_note *dn_note_of(const dn_planner *p, dn_value node) {
    return &p->notes[node->position];
}

// ---- plan.c

// A new buffer for a node that has no inputs.
dn_view dn_source_view(dn_planner *p, dn_value node, dn_buffer_kind kind);

// ---- fuse.c

bool dn_fuse(dn_planner *p);

// ---- attention.c

void dn_plan_attention(dn_planner *p, dn_value node);
void dn_plan_linear_attention(dn_planner *p, dn_value node);

// ---- experts.c

void dn_plan_expert_matmul(dn_planner *p, dn_value node);

// ---- layout.c. After a failure the views are of buffer 0, and harmless.

int dn_add_buffer(dn_planner *p, dn_buffer buffer);
dn_view dn_temporary(dn_planner *p, dn_type type, const dn_shape *shape, dn_order order);
void dn_set_view(dn_planner *p, dn_value node, const dn_view *view);

// Decides where a node is written: straight into an output or a concat if it is bound for one, in an order
// that a coming reshape can keep, or else in a new buffer in the order that suits its kernel.
dn_view dn_place(dn_planner *p, dn_value node, dn_order natural);

// The same for a map, which alone can write a narrow type into a part of an output.
dn_view dn_place_map(dn_planner *p, dn_value node, dn_order natural);

// For a matmul over `space` that a reshape cuts into heads, which are bound for places apart, as in a cache.
// If so, it places the reshape, and gives that view as [..., heads, width].
bool dn_place_in_heads(dn_planner *p, dn_value node, const dn_shape *space, dn_view *view);

// The part of a concat, an update or a scatter that an input fills.
dn_view dn_part_of(const dn_view *whole, dn_value node, int input, dn_dim start);

// Where the next input's part starts, for dn_part_of. The first starts at 0.
dn_dim dn_next_start(dn_value node, int input, dn_dim start);

// ---- merge.c

// Joins kernels that fusion left apart, as far as the target allows. It comes after dn_find_donors.
void dn_merge_kernels(dn_planner *p);

// ---- donation.c

// Finds the outputs that may take the memory of an input.
void dn_find_donors(dn_plan *plan);

// ---- kernel.c

dn_kernel *dn_new_kernel(dn_planner *p, dn_kernel_kind kind, dn_value node);
void dn_add_source(dn_planner *p, dn_kernel *kernel, const dn_source *source);
uint8_t dn_add_instruction(dn_planner *p, dn_kernel *kernel, dn_instruction instruction);
uint8_t dn_add_operand(dn_planner *p, dn_kernel *kernel, const dn_view *view, bool per_row);
dn_instruction dn_load(dn_planner *p, dn_kernel *kernel, dn_type type, const dn_view *view, bool per_row);
void dn_add_kernel(dn_planner *p, dn_kernel *kernel);
void dn_plan_group(dn_planner *p, const dn_group *group);
void dn_plan_weight_gradient(dn_planner *p, dn_value node);
dn_kernel *dn_plan_copy(dn_planner *p, dn_value node, const dn_view *from, const dn_view *to);

// The node's view, after a copy if it is not in memory.
dn_view dn_in_memory(dn_planner *p, dn_value node);

// The type in which a kernel of this kind is to read the node: as it lies if the target can, or else widened.
dn_type dn_element_type(const dn_planner *p, dn_kernel_kind kind, dn_value node);

// The node as the input of a heavy kernel: stored as `type`, with the innermost axis of `order` dense.
dn_view dn_contiguous(dn_planner *p, dn_value node, dn_type type, dn_order order);

#endif
