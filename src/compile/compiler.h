// Prepares a model for a static site: a small .onnx file, and its weights in shards of external data. Only
// the `dunlin` command has this code. The calls go in the order below, and js/cli/compiler.ts makes them.
#ifndef DN_COMPILE_COMPILER_H
#define DN_COMPILE_COMPILER_H

#include "onnx/protobuf.h"
#include "session/session.h"

typedef enum dn_weight_format { DN_AS_FLOAT32, DN_AS_FLOAT16, DN_AS_INT8, DN_AS_INT4 } dn_weight_format;

// What is known of one of the model's values.
typedef struct dn_finding {
    int reader_count;
    dn_type type; // undefined if the sample run did not reach it
    dn_label shape;
    dn_tensor *constant;  // if it is worth storing
    int64_t source_bytes; // of the stored values that nothing else would need

    dn_message node; // in the outline, the node of the main graph that gives it
    bool is_folded, is_needed;
    bool is_encoded; // shrunk or split, so that nodes give it in the new file
} dn_finding;

// An initializer of the new file.
typedef struct dn_stored {
    const char *name;
    dn_tensor_part part;
    bool is_split; // the part is a vector, cut from a larger tensor
    int shard;     // -1 if it lies in the .onnx file
    int64_t offset;
} dn_stored;

// The Concat and Reshape that put a tensor together. Its shape is stored after its parts.
typedef struct dn_split_tensor {
    const char *flat, *output;
    int first_part, part_count; // among the stored
} dn_split_tensor;

// A node that helps to restore a weight. It has at most one attribute, an integer.
typedef struct dn_decoder {
    const char *operator_name, *inputs[2], *output;
    const char *attribute;
    int value;
    bool is_marked; // for dn_restore_weights
} dn_decoder;

// What a run would take. All but the first are of its tiles, and 0 if it has none.
typedef struct dn_memory_use {
    int64_t whole_bytes, peak_bytes, tiles, stages, percent_of_work;
} dn_memory_use;

typedef struct dn_compiler {
    dn_model *model;
    dn_arena arena;       // its error takes every failure
    dn_finding *findings; // by slot
    dn_set names;         // the slots of the main graph
    dn_memory_use memory_use;

    const char *prefix; // of new names; no name of the model starts with it
    const char *nibble_table;
    int64_t marked_bytes;
    size_t shard_bytes;
    DN_LIST(dn_stored) stored;
    DN_LIST(dn_split_tensor) joins;
    DN_LIST(dn_decoder) decoders;
} dn_compiler;

// `error` must last as long as the compiler.
dn_compiler *dn_compiler_create(dn_model *model, dn_error *error);
void dn_compiler_release(dn_compiler *c);

// Declares an input's shape anew, in the model itself. A size of -1 stays free. Where an axis had a name, all
// inputs and outputs get its size.
void dn_fix_shape(dn_compiler *c, int input, int rank, const int64_t *dims);

// Goes through a run, but computes only what a later size or branch depends on. An input that nothing of that
// kind reads may be from dn_tensor_declare.
void dn_dry_run(dn_compiler *c, dn_session *session, dn_tensor *const *inputs);

// Finds the model's shapes and constants.
void dn_trace(dn_compiler *c, dn_tensor *const *inputs);

// A record for each node: its name, its operator, then the type and shape of each result that was reached.
const char *dn_describe_nodes(dn_compiler *c);

// Makes the plans that a session would need for these inputs. It needs no GPU, since the CPU does any
// running. Gives a dn_memory_use, as a list.
const char *dn_plan_for(dn_compiler *c, dn_session *session, dn_tensor *const *inputs);

// Whether the inputs' shapes suit the model, as far as any size that depends on data.
bool dn_accepts(dn_compiler *c, dn_tensor *const *inputs);

// A record for each input: its name, and dn_find_halo's list. There are none if a size depends on data.
const char *dn_describe_halos(dn_compiler *c, dn_tensor *const *inputs);

// Chooses what is folded, dropped and shrunk, and the shard of each weight. Gives the number of shards.
// `shard_bytes` is a multiple of 16, and no shard has more than three times that.
int dn_arrange(dn_compiler *c, dn_weight_format format, int32_t shard_bytes);

// Each gives a file as a new uint8 vector, or NULL. The names must sort as the shards are numbered.
dn_tensor *dn_write_shard(const dn_compiler *c, int shard);
dn_tensor *dn_write_graph(const dn_compiler *c, const char *const *shard_names);

// ---- Between the compiler's files

// Whether a NodeProto of the main graph stays in the file.
bool dn_keeps_node(const dn_compiler *c, dn_message node);

// Adds an initializer. It takes over the reference, which may be NULL after a failure.
void dn_store(dn_compiler *c, const char *name, dn_tensor *tensor);

bool dn_is_split(const dn_compiler *c, const dn_tensor *tensor);

// Splits what is too large for a file, gives each initializer its place, and counts the shards.
int dn_choose_shards(dn_compiler *c);

// Stores a weight in a smaller form, with the nodes that restore it. False if it is better left alone.
bool dn_shrink(dn_compiler *c, int slot, dn_tensor *weight, dn_weight_format format);

#endif
