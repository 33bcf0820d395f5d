// Dunlin: an ONNX engine. This header is the whole C API.
//
//     engine -> model -> session -> run(tensors) -> tensors
//
// An engine owns the threads and the working memory. A model holds the weights, once, for any number of
// sessions. A session holds the plans that it has made for the shapes that it has seen.
//
// - A call that can fail returns a status and, if `error` is not NULL, describes the failure there. A
//   failure leaves the engine usable, and leaves each result pointer NULL.
// - A pointer argument may be NULL only where a comment says so. No call but dn_tensor_wrap keeps a caller's
//   string, array or struct after it returns.
// - In an options struct zero means the default, and a NULL struct means all the defaults.
// - Later versions may add functions and enum values, add members to the end of dn_port, dn_call,
//   dn_model_info, dn_kernel_report and dn_initializer_report, and make new members out of `reserved`. That
//   must be zero, as it is with `{0}` or designated initialisers.
// - Objects keep alive what they were made from, so they may be released in any order. Releasing NULL does
//   nothing.
// - One thread at a time may use an engine and everything made from it, tensors included. Engines share
//   nothing.
#ifndef DUNLIN_H
#define DUNLIN_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#ifdef __GNUC__
#pragma GCC visibility push(default)
#endif

#define DN_VERSION "0.2.0"
#define DN_MAX_RANK 10
#define DN_TENSOR_PADDING 128 // bytes; see dn_tensor_wrap

// ---- Errors

typedef enum dn_status {
    DN_OK,
    DN_INVALID_ARGUMENT, // a bad call, or an input that does not fit the model
    DN_INVALID_MODEL,    // not an ONNX file, or a graph that contradicts itself or its inputs
    DN_UNSUPPORTED,      // valid, but beyond this engine or one of its limits
    DN_OUT_OF_MEMORY,
    DN_IO_ERROR,
    DN_CANCELLED,
} dn_status;

typedef struct dn_error {
    dn_status status;
    char message[2044]; // for people, and "" after a success; its wording may change
} dn_error;

// ---- Engines

typedef struct dn_engine dn_engine;

// Called only on the thread that is using the engine. `allocate` returns NULL when it has no memory, and
// aligns as malloc does. Both must work until all that was made from the engine has been released.
typedef struct dn_allocator {
    void *(*allocate)(void *user, size_t bytes);
    void (*release)(void *user, void *memory);
    void *user;
} dn_allocator;

typedef struct dn_engine_options {
    int threads;            // counting the caller's; default 1, at most 64
    dn_allocator allocator; // default malloc and free
    uint64_t reserved[8];
} dn_engine_options;

dn_status dn_engine_create(const dn_engine_options *options, dn_engine **engine, dn_error *error);
void dn_engine_release(dn_engine *engine);

// ---- Tensors

// The numbers are ONNX's, but for the last three, which are values of ONNX that are not tensors there.
typedef enum dn_type {
    DN_UNDEFINED = 0,
    DN_FLOAT32 = 1,
    DN_UINT8 = 2,
    DN_INT8 = 3,
    DN_UINT16 = 4,
    DN_INT16 = 5,
    DN_INT32 = 6,
    DN_INT64 = 7,
    DN_STRING = 8,
    DN_BOOL = 9,
    DN_FLOAT16 = 10,
    DN_FLOAT64 = 11,
    DN_UINT32 = 12,
    DN_UINT64 = 13,
    DN_BFLOAT16 = 16,
    DN_FLOAT8E4M3FN = 17,
    DN_FLOAT8E4M3FNUZ = 18,
    DN_FLOAT8E5M2 = 19,
    DN_FLOAT8E5M2FNUZ = 20,
    DN_UINT4 = 21,
    DN_INT4 = 22,
    DN_FLOAT4E2M1 = 23,
    DN_FLOAT8E8M0 = 24,
    DN_UINT2 = 25,
    DN_INT2 = 26,
    DN_FLOAT6E2M3 = 27,
    DN_FLOAT6E3M2 = 28,
    DN_SEQUENCE = 125, // a vector whose elements are tensors, as `dn_tensor *`
    DN_MAPPING = 126,  // likewise two: keys [n], and values [n]; or values [count, n] for a sequence of maps
    DN_NOTHING = 127,  // an output that is an optional with no value
} dn_type;

// "float32", "int64", ...; "undefined" for a number that is not listed above.
const char *dn_type_name(dn_type type);

// A dense row-major array. Bool and the types narrower than a byte take a whole byte an element, and the
// signed ones among them are sign-extended. A bool is 0 or 1. Only the engine that made a tensor takes it.
typedef struct dn_tensor dn_tensor;

// Copies `data`, or with NULL leaves the elements for the caller to write through dn_tensor_data. `rank` is
// from 0 to DN_MAX_RANK, and with 0 `dims` may be NULL. A size may be 0.
//
// For strings, `data` is an array of `const char *` in UTF-8, or NULL for empty ones. A sequence or a mapping
// needs its `data`, and shares those tensors.
dn_status dn_tensor_create(dn_engine *engine, dn_type type, int rank, const int64_t *dims, const void *data,
                           dn_tensor **tensor, dn_error *error);
void dn_tensor_release(dn_tensor *tensor);

// A tensor of numbers over the caller's memory, which must outlive it and is never written or freed. Kernels
// load whole vectors, so the `capacity` of `data` must be DN_TENSOR_PADDING more than the elements' bytes.
dn_status dn_tensor_wrap(dn_engine *engine, dn_type type, int rank, const int64_t *dims, void *data,
                         size_t capacity, dn_tensor **tensor, dn_error *error);

// A tensor that has a type and a shape but no data, for an input that a run reads in parts; see
// dn_run_options.
dn_status dn_tensor_declare(dn_engine *engine, dn_type type, int rank, const int64_t *dims,
                            dn_tensor **tensor, dn_error *error);

// The sizes and the data last as long as the tensor. Numbers may be written between calls.
dn_type dn_tensor_type(const dn_tensor *tensor);
int dn_tensor_rank(const dn_tensor *tensor);
const int64_t *dn_tensor_dims(const dn_tensor *tensor);
size_t dn_tensor_bytes(const dn_tensor *tensor);
void *dn_tensor_data(const dn_tensor *tensor);

// The only way to read strings. NULL for another type, or past the last element.
const char *dn_tensor_string(const dn_tensor *tensor, size_t index);

// ---- Operators of your own

// One run of one node. It lasts for the call, as its inputs do, which must not be written or released.
typedef struct dn_call {
    const char *operator_name, *node_name;
    int opset; // of the operator's domain
    int input_count, output_count;
    dn_tensor *const *inputs; // NULL where the node leaves one out
    dn_tensor **outputs;      // to set, each to a new tensor; the engine releases them, even after a failure
} dn_call;

// It is called on the thread that runs the session, and may use the engine but not that session. To fail, it
// writes the error's message and returns a status other than DN_OK.
typedef dn_status dn_operator_function(void *user, const dn_call *call, dn_error *error);

// Supplies an operator that Dunlin lacks, to the models that are loaded from now on. The name has its domain
// in front, unless that is the default: "com.example.Twice".
dn_status dn_engine_add_operator(dn_engine *engine, const char *name, dn_operator_function *function,
                                 void *user, dn_error *error);

// The node's attribute as a new tensor, of rank 0 for a number or a string and 1 for a list; NULL if absent.
dn_status dn_call_attribute(const dn_call *call, const char *name, dn_tensor **value, dn_error *error);

// ---- Models

typedef struct dn_model dn_model;

// An input or output, as the file declares it.
typedef struct dn_port {
    const char *name;
    dn_type type;                 // DN_UNDEFINED if not declared
    int rank;                     // -1 if not declared
    const int64_t *dims;          // -1 where the size is free
    const char *const *dim_names; // "" where the size has no name
    bool has_default;             // an input with an initializer, which a run may leave out
    bool is_optional;             // a run may leave such an input out too, and it then has no value
    dn_type item_type;            // of a sequence's tensors, or of a mapping's values
    dn_type key_type;             // of a mapping's keys
} dn_port;

// Both refuse a model with unsupported operators, and list them all. dn_model_load_file also reads external
// data, from the model's folder; it is absent from WebAssembly builds.
dn_status dn_model_load(dn_engine *engine, const void *bytes, size_t size, dn_model **model, dn_error *error);
dn_status dn_model_load_file(dn_engine *engine, const char *path, dn_model **model, dn_error *error);
void dn_model_release(dn_model *model);

// The ports live as long as the model. An index out of range gives NULL.
int dn_model_input_count(const dn_model *model);
int dn_model_output_count(const dn_model *model);
const dn_port *dn_model_input(const dn_model *model, int index);
const dn_port *dn_model_output(const dn_model *model, int index);

typedef struct dn_property {
    const char *key, *value;
} dn_property;

// What the file says of itself. A string that it lacks is "".
typedef struct dn_model_info {
    const char *producer_name, *producer_version, *domain, *description, *graph_name;
    int64_t version;
    int property_count;
    const dn_property *properties; // its metadata_props, in order
} dn_model_info;

// The result lives as long as the model.
dn_status dn_model_describe(dn_model *model, const dn_model_info **info, dn_error *error);

// ---- Loading a model piece by piece
//
// A loader takes files in pieces of any size and puts each weight in its place as it arrives, so no file is
// ever held whole. It starts on the .onnx file. Write all of a file, then end it; that gives the name of the
// next file wanted (the model's external data), or else the model. After a failure, only release is left.

typedef struct dn_loader dn_loader;

dn_status dn_loader_create(dn_engine *engine, dn_loader **loader, dn_error *error);
dn_status dn_loader_write(dn_loader *loader, const void *bytes, size_t size, dn_error *error);
// Sets one of `next_file` and `model`, and the other to NULL. A file's name is relative, never leaves the
// model's folder, and lasts until the next call that ends a file.
dn_status dn_loader_end_file(dn_loader *loader, const char **next_file, dn_model **model, dn_error *error);
void dn_loader_release(dn_loader *loader);

// ---- Sessions

typedef struct dn_session dn_session;

typedef enum dn_precision {
    DN_PRECISION_AUTO,  // takes shortcuts in arithmetic where the graph, the weights and the data allow them
    DN_PRECISION_EXACT, // takes none; float arithmetic still rounds
} dn_precision;

typedef struct dn_session_options {
    uint64_t seed; // for the random operators; equal seeds give equal series of runs
    dn_precision precision;
    uint64_t memory_limit; // in bytes, for all but weights, inputs and outputs; see docs/memory.md
    uint64_t reserved[6];
} dn_session_options;

dn_status dn_session_create(dn_model *model, const dn_session_options *options, dn_session **session,
                            dn_error *error);
void dn_session_release(dn_session *session);

// `inputs` and `outputs` have one entry for each of the model's ports, in order. An input with a default may
// be NULL. Inputs are never written. Each output is a new tensor for the caller to release. A session may
// be run again after a failure.
dn_status dn_session_run(dn_session *session, dn_tensor *const *inputs, dn_tensor **outputs, dn_error *error);

// A node of the model that a kernel came from.
typedef struct dn_source {
    const char *name, *operator_name;
} dn_source;

// A kernel that has just run. It lasts for the call.
typedef struct dn_kernel_report {
    const char *kind; // "conv", "matmul", "map", ...
    double seconds;
    int source_count;
    const dn_source *const *sources;
} dn_kernel_report;

// For profiling, and for cancelling within a kernel's time: false gives DN_CANCELLED.
typedef bool dn_kernel_callback(void *user, const dn_kernel_report *kernel);

// Each callback may be NULL, must not run anything on the engine, and ends the run by returning false. A
// `part` is the elements of an input or output from `start`, and lasts only for the call.
typedef struct dn_run_options {
    // After each tile, and each step of a Loop. The counts are of tiles; false gives DN_CANCELLED.
    bool (*progress)(void *user, int64_t done, int64_t total);
    bool (*read)(void *user, int input, const int64_t *start, dn_tensor *part); // for dn_tensor_declare's
    bool (*write)(void *user, int output, const int64_t *start, const dn_tensor *part); // outputs get no data
    void *user;
    const bool *wanted; // for each output; default all. The others are not computed, and are given as NULL.
    dn_kernel_callback *after_kernel;
    uint64_t reserved[2];
} dn_run_options;

dn_status dn_session_run_with(dn_session *session, dn_tensor *const *inputs, dn_tensor **outputs,
                              const dn_run_options *options, dn_error *error);

// Gives the session a LoRA adapter in place of any that it had, or with NULL none. The bytes are PEFT's
// adapter_model.safetensors. `alpha` is the lora_alpha of its adapter_config.json, and may be 0 for a file
// that Dunlin saved. Other sessions of the model never change, and a failure changes nothing.
dn_status dn_session_set_adapter(dn_session *session, const void *bytes, size_t size, double alpha,
                                 dn_error *error);

// ---- Generating
//
// For a decoder with Hugging Face's names for its inputs and outputs. See docs/generating.md for the models
// and the formulas.

// Keeps a decoder's caches from one call to the next, which reuses whatever prefix its prompt shares.
typedef struct dn_context dn_context;

dn_status dn_context_create(dn_session *session, dn_context **context, dn_error *error);
void dn_context_release(dn_context *context);

// The file is a new uint8 vector, in the form that JavaScript saves too. A failure changes nothing.
dn_status dn_context_save(dn_context *context, dn_tensor **file, dn_error *error);
dn_status dn_context_restore(dn_context *context, const void *bytes, size_t size, dn_error *error);

// No callback may use the session or the context.
typedef struct dn_generate_options {
    // Required. It gets each new token, and returns whether it wants another.
    bool (*take_token)(void *user, int32_t token);
    // May change the logits, after the penalties and before the temperature.
    void (*process_logits)(void *user, float *logits, size_t count);
    // For a model that takes inputs_embeds: a new tensor of reals [count, width], which the engine releases,
    // or NULL to fail. Negative numbers in such a prompt may stand for other rows, equal ones for equal rows.
    dn_tensor *(*embed)(void *user, const int32_t *tokens, size_t count);
    dn_kernel_callback *after_kernel;
    void *user;

    dn_context *context;     // of the same session; default none
    dn_tensor *const *feeds; // a tensor or NULL for each input: those that are the same at every step

    double temperature; // default the likeliest token, or 1 if one of the next three is set
    int top_k;
    double top_p, min_p;
    double repetition_penalty, presence_penalty, frequency_penalty;
    uint64_t seed;
    uint64_t reserved[8];
} dn_generate_options;

dn_status dn_generate(dn_session *session, const int32_t *prompt, size_t count,
                      const dn_generate_options *options, dn_error *error);

// ---- Training
//
// A trainer owns copies of the weights that it trains, so the model and its sessions never change. See
// docs/training.md for the formulas.

typedef struct dn_trainer dn_trainer;

typedef enum dn_loss {
    DN_LOSS_OUTPUT = 1, // the model's own output
    DN_LOSS_MSE,
    DN_LOSS_BCE_WITH_LOGITS,
    DN_LOSS_CROSS_ENTROPY,
    DN_LOSS_DICE,
    DN_LOSS_SOFTMAX_DICE,
} dn_loss;

// One of several losses that are added up, or one with settings.
typedef struct dn_loss_term {
    dn_loss loss;
    const char *output; // default the options'
    int class_axis;     // likewise
    double weight;      // in the sum; default 1

    // One for each class. With DN_LOSS_BCE_WITH_LOGITS they weight the positives, and one may serve for all.
    const float *class_weights;
    int class_count;

    bool has_ignore_index;
    int ignore_index; // a label that counts as masked; default -100
    double label_smoothing;
    bool is_sum; // over the places, in place of their mean
    uint64_t reserved[4];
} dn_loss_term;

// How a kind of layer acts in a step. Everywhere else it is as in inference.
typedef enum dn_layer_mode {
    DN_LAYER_AS_EXPORTED,
    DN_LAYER_TRAINING,
    DN_LAYER_INFERENCE,
} dn_layer_mode;

typedef enum dn_optimizer {
    DN_OPTIMIZER_ADAM,
    DN_OPTIMIZER_ADAMW,
    DN_OPTIMIZER_SGD,
} dn_optimizer;

// Asks for 0 in a real option whose default is something else.
#define DN_ZERO (-1.0)

// A list of names ends with NULL. A name is an initializer's or a module path, where * stands for any
// characters.
typedef struct dn_trainer_options {
    dn_loss loss;       // required, unless there are `losses`
    const char *output; // what the loss takes; default the first
    int class_axis;     // for cross-entropy; default 1. A negative one counts from the end.

    dn_optimizer optimizer;       // default Adam
    double learning_rate;         // default 0.001
    double momentum;              // for SGD
    double beta1, beta2, epsilon; // default 0.9, 0.999 and 1e-8
    double weight_decay;          // default 0.01 for AdamW
    double max_gradient_norm;     // default no clipping
    int accumulation;             // steps whose mean gradient makes one update; default 1

    const char *const *trainable;    // default every weight, or with LoRA none
    const char *const *lora_targets; // default every weight that LoRA can adapt
    int lora_rank;                   // default no LoRA
    double lora_alpha;               // default the rank

    uint64_t seed; // for LoRA's first values and the random operators
    dn_precision precision;
    uint64_t memory_limit; // as a session's; a step keeps to it by recomputing activations

    const dn_loss_term *losses; // in place of `loss`; a term with no loss ends the list
    const char *const *frozen;  // these do not train, whatever else names them
    dn_layer_mode batch_norm;   // in training it takes the batch's statistics, and updates its running ones
    dn_layer_mode dropout;
    uint64_t reserved[11];
} dn_trainer_options;

typedef struct dn_batch {
    dn_tensor *const *inputs; // as for dn_session_run
    dn_tensor *target;        // NULL for DN_LOSS_OUTPUT
    dn_tensor *mask;          // weights the places of the loss; may be NULL

    // Each may be NULL, or have a tensor or NULL for each output of the model, to take the place of those.
    dn_tensor *const *targets;
    dn_tensor *const *masks;
    uint64_t reserved[2];
} dn_batch;

// What a trainer makes of an initializer.
typedef struct dn_initializer_report {
    const dn_port *port;
    const char *path; // the name that it has in PyTorch, as far as the file tells
    const char *reason;
    bool trains;
} dn_initializer_report;

typedef struct dn_step_report {
    double loss, gradient_norm; // from before the update and any clipping
    bool skipped;               // the step failed or one of them is not finite, so no weight has changed
    size_t peak_bytes;          // the most that the engine has held during the step
    uint64_t reserved[4];
} dn_step_report;

dn_status dn_trainer_create(dn_model *model, const dn_trainer_options *options, dn_trainer **trainer,
                            dn_error *error);
void dn_trainer_release(dn_trainer *trainer);

// The weights that train. The ports live as long as the trainer. An index out of range gives NULL.
int dn_trainer_weight_count(const dn_trainer *trainer);
const dn_port *dn_trainer_weight(const dn_trainer *trainer, int index);

// Every initializer, with the copies of those that an exporter merged. An index out of range gives NULL.
int dn_trainer_initializer_count(const dn_trainer *trainer);
const dn_initializer_report *dn_trainer_initializer(const dn_trainer *trainer, int index);

// Where the trainer may not follow PyTorch, since the file cannot settle what trains. "" if there is nothing.
const char *dn_trainer_warning(const dn_trainer *trainer);

// A rate is finite and not negative. Here 0 means 0.
double dn_trainer_learning_rate(const dn_trainer *trainer);
dn_status dn_trainer_set_learning_rate(dn_trainer *trainer, double rate, dn_error *error);

// Trains on one batch. A step that is skipped for numbers that are not finite still gives DN_OK.
dn_status dn_trainer_step(dn_trainer *trainer, const dn_batch *batch, dn_step_report *report,
                          dn_error *error);

// These change no weight. The first gives a new tensor for each weight that trains, in order. The other two
// are in inference form: dn_session_run with the present weights, and the loss of its outputs.
dn_status dn_trainer_gradients(dn_trainer *trainer, const dn_batch *batch, dn_tensor **gradients,
                               dn_error *error);
dn_status dn_trainer_run(dn_trainer *trainer, dn_tensor *const *inputs, dn_tensor **outputs, dn_error *error);
dn_status dn_trainer_evaluate(dn_trainer *trainer, const dn_batch *batch, double *loss, dn_error *error);

// Each gives a file as a new uint8 vector: the .onnx file with the present weights, and a checkpoint.
dn_status dn_trainer_export(dn_trainer *trainer, dn_tensor **file, dn_error *error);
dn_status dn_trainer_save(dn_trainer *trainer, dn_tensor **file, dn_error *error);

// The same for LoRA's adapter alone, as dn_session_set_adapter takes it.
dn_status dn_trainer_save_adapter(dn_trainer *trainer, dn_tensor **file, dn_error *error);

// Takes a checkpoint of a trainer with the same model and options. A failure changes nothing. One of
// version 0.1.0 brings its own choice of weights, so ask for the weights and the initializers again
// afterwards.
dn_status dn_trainer_restore(dn_trainer *trainer, const void *bytes, size_t size, dn_error *error);

#ifdef __GNUC__
#pragma GCC visibility pop
#endif

#ifdef __cplusplus
}
#endif

#endif
