// An ONNX file as a list of its fields, each message followed by what is inside it.
#ifndef TEST_FUZZ_TREE_H
#define TEST_FUZZ_TREE_H

#include "onnx/protobuf.h"

typedef enum role {
    // Messages.
    MODEL,
    OPSET,
    FUNCTION,
    GRAPH,
    NODE,
    ATTRIBUTE,
    TENSOR,
    SPARSE_TENSOR,
    PORT,
    TYPE,
    TENSOR_TYPE,
    SHAPE,
    DIMENSION,
    // Leaves.
    OPERATOR,
    READ_NAME,
    DEFINED_NAME,
    WORD,
    SIZE,
    ELEMENT_TYPE,
    ELEMENTS,
    NUMBER,
    OTHER,
} role;

// A leaf's bytes are borrowed.
typedef struct twig {
    role role;
    int depth;
    uint32_t number;
    dn_wire wire;
    uint64_t value;
    const uint8_t *bytes;
    size_t size;
} twig;

enum { MAX_TWIGS = 8192 };

typedef struct tree {
    int count;
    twig twigs[MAX_TWIGS];
} tree;

bool tree_read(tree *t, const uint8_t *file, size_t size);
size_t tree_write(const tree *t, uint8_t *file, size_t room); // 0 if there is too little

// The place after a twig and all that is inside it.
int tree_end(const tree *t, int at);

void tree_remove(tree *t, int at);

// Copies a twig of `from`, which may be `t` itself, with all that is inside it.
void tree_insert(tree *t, int at, int depth, const tree *from, int source);

#endif
