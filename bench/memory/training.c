// Times a training step of the 3-D U-Net with no limit, and then in under half of the memory that that took.
#include <dunlin.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { STEPS = 3 };

typedef struct outcome {
    double losses[STEPS], seconds, peak_bytes;
} outcome;

static dn_error error;

static void check(dn_status status) {
    if (status == DN_OK) return;
    (void)fprintf(stderr, "%s\n", error.message);
    exit(1);
}

static dn_tensor *waves(dn_engine *engine, int64_t channels, int64_t side) {
    dn_tensor *tensor;
    check(dn_tensor_create(engine, DN_FLOAT32, 5, (int64_t[]){1, channels, side, side, side}, NULL, &tensor,
                           &error));
    float *elements = dn_tensor_data(tensor);
    for (size_t i = 0; i < dn_tensor_bytes(tensor) / sizeof(float); i++)
        elements[i] = sinf((float)(i * i % 9973));
    return tensor;
}

// The time is the processor's, and the least of the steps after the first.
static outcome train(dn_model *model, const dn_batch *batch, double limit) {
    dn_trainer *trainer;
    outcome result = {.seconds = INFINITY};
    check(dn_trainer_create(model, &(dn_trainer_options){DN_LOSS_MSE, .memory_limit = (uint64_t)limit},
                            &trainer, &error));
    for (int step = 0; step < STEPS; step++) {
        dn_step_report report;
        clock_t start = clock();
        check(dn_trainer_step(trainer, batch, &report, &error));
        if (step) result.seconds = fmin(result.seconds, (double)(clock() - start) / CLOCKS_PER_SEC);
        result.losses[step] = report.loss;
        result.peak_bytes = (double)report.peak_bytes;
    }
    dn_trainer_release(trainer);
    printf("limit %6.1f MB: peak %6.1f MB, %.2f s a step, losses %.6f %.6f %.6f\n", limit / 1e6,
           result.peak_bytes / 1e6, result.seconds, result.losses[0], result.losses[1], result.losses[2]);
    return result;
}

int main(int argc, char **argv) {
    if (argc != 3) return (void)fputs("usage: bench-training MODEL SIDE\n", stderr), 1;
    dn_engine *engine;
    dn_model *model;
    check(dn_engine_create(NULL, &engine, &error));
    check(dn_model_load_file(engine, argv[1], &model, &error));
    int64_t side = strtol(argv[2], NULL, 10);
    dn_batch batch = {(dn_tensor *[]){waves(engine, 1, side)}, waves(engine, 2, side)};

    // A step's peak counts the weights, their moments and the batch too.
    outcome unlimited = train(model, &batch, 0), limited = train(model, &batch, 0.45 * unlimited.peak_bytes);
    printf("%.2f of the memory, in %.2f times the time\n", limited.peak_bytes / unlimited.peak_bytes,
           limited.seconds / unlimited.seconds);
    for (int step = 0; step < STEPS; step++)
        if (!(fabs(limited.losses[step] - unlimited.losses[step]) <= 1e-5 * unlimited.losses[step]))
            return (void)fputs("the losses differ\n", stderr), 1;
    return 0;
}
