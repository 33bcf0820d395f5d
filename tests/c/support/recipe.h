// A list of calls to graph/primitives.h, kept as they were asked for, before any simplification. The engine
// and the naive evaluator each work from it, and their results are compared.
#ifndef TEST_SUPPORT_RECIPE_H
#define TEST_SUPPORT_RECIPE_H

#include "support/rig.h"

enum { MAX_STEPS = 512, MAX_STEP_OPERANDS = 4, MAX_OUTPUTS = 8 };

// A loop is laid out as DN_LOOP (operands: two first states and a sequence), two DN_LOOP_STATE, a
// DN_LOOP_ITEM, its body, and three DN_LOOP_RESULT (operand: each next state, and the emission).
enum { LOOP_STATES = 2, LOOP_PORTS = 3 };

// The arguments of the call, besides values. Each primitive takes a few.
typedef struct arguments {
    dn_number number;
    int64_t step;
    dn_scalar_op op;
    dn_axes axes;
    int axis, index;
    bool checked, descending;
    dn_window window;
    uint8_t order[DN_MAX_RANK];
} arguments;

typedef struct step {
    dn_primitive kind;
    int operand_count, operands[MAX_STEP_OPERANDS]; // earlier steps
    arguments settings;
    dn_type type;        // of a source or a cast
    dn_shape shape;      // of a source, a reshape or an expand, or a window's output
    dn_dim start, count; // of a slice; `count` also of an iota, and the value of a DN_DIMS
    int end;             // of a loop: its first result

    dn_value value;
    dn_tensor *tensor; // an input's or a constant's elements
} step;

// STEP(DN_MAP, (x, y), .settings.op = DN_ADD)
#define OPERANDS(...)                                                                                        \
    DN_COUNT(((int[]){__VA_ARGS__})), {                                                                      \
        __VA_ARGS__                                                                                          \
    }
#define STEP(kind, operands, ...) ((step){kind, OPERANDS operands, __VA_ARGS__})

typedef struct recipe {
    rig *rig;
    int seed;
    uint64_t random;
    bool wild; // see random_tensor
    int step_count, input_count, output_count;
    step steps[MAX_STEPS];
    int outputs[MAX_OUTPUTS];

    double relative_l2;          // if set, outputs are compared as wholes within it
    int64_t compared, undecided; // elements so far
} recipe;

// Odd seeds run on three threads.
recipe *recipe_create(int seed);
void recipe_release(recipe *r);

// These return the number of the step.
int recipe_add(recipe *r, step s);
int recipe_source(recipe *r, dn_primitive kind, dn_type type, dn_shape shape); // DN_INPUT or DN_CONSTANT
int recipe_number(recipe *r, dn_type type, double value);
int recipe_unary(recipe *r, dn_scalar_op op, int x);
int recipe_binary(recipe *r, dn_scalar_op op, int a, int b);
int recipe_cast(recipe *r, int x, dn_type type);
int recipe_reshape(recipe *r, int x, dn_shape shape);

// `body` adds the steps of one turn. It finds the states and the item in `ports`, and leaves there the next
// states and the emission. Returns the first of the results.
typedef void loop_body(void *context, int ports[LOOP_PORTS]);
int recipe_loop(recipe *r, const int firsts[LOOP_PORTS], loop_body *body, void *context);

void recipe_output(recipe *r, int x);

// No step may be added afterwards.
void recipe_compile(recipe *r);

// Compiles if need be, runs both ways on new inputs of the present sizes, and fails the test if they differ.
void recipe_check(recipe *r);

// Prints the steps.
void recipe_describe(const recipe *r);

static inline dn_shape shape_of(const recipe *r, int x) {
    return r->steps[x].value->shape;
}
static inline dn_type type_of(const recipe *r, int x) {
    return r->steps[x].value->type;
}

#endif
