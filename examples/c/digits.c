// Runs the demo's digit classifier, teaches it Roman numerals, and runs the model that results.
//
//     digits examples/demo/mnist.onnx
#include <dunlin.h>
#include <stdio.h>

enum { COUNT = 4, CELLS = 7, SIDE = 28, CLASSES = 10, STEPS = 30 };

static const char *const pictures[CELLS] = {
    // clang-format off
    "......." "......." "......." ".......",
    ".#####." "..#.#.." ".#.#.#." ".#...#.",
    ".....#." "..#.#.." ".#.#.#." ".#...#.",
    "....#.." "..#.#.." ".#.#.#." "..#.#..",
    "...#..." "..#.#.." ".#.#.#." "..#.#..",
    "...#..." "..#.#.." ".#.#.#." "...#...",
    "......." "......." "......." ".......",
    // clang-format on
};
static const int64_t meanings[COUNT] = {7, 2, 3, 5};

// Writes [COUNT, 1, SIDE, SIDE], with ink as 1 and paper as 0.
static void draw(float *pixels) {
    for (int picture = 0; picture < COUNT; picture++)
        for (int y = 0; y < SIDE; y++)
            for (int x = 0; x < SIDE; x++)
                *pixels++ = pictures[y * CELLS / SIDE][picture * CELLS + x * CELLS / SIDE] == '#' ? 1 : 0;
}

static dn_status classify(dn_model *model, dn_tensor *images, dn_error *error) {
    dn_session *session = NULL;
    dn_tensor *logits = NULL;
    dn_status status = dn_session_create(model, NULL, &session, error);
    if (!status) status = dn_session_run(session, &images, &logits, error);
    if (!status) {
        const float *scores = dn_tensor_data(logits);
        printf("7 II III V are read as");
        for (int picture = 0; picture < COUNT; picture++, scores += CLASSES) {
            int best = 0;
            for (int digit = 1; digit < CLASSES; digit++)
                if (scores[digit] > scores[best]) best = digit;
            printf(" %d", best);
        }
        printf("\n");
    }
    dn_tensor_release(logits);
    dn_session_release(session);
    return status;
}

// Gives the bytes of an .onnx file with the new weights. `model` itself never changes.
static dn_status train(dn_model *model, const dn_batch *batch, dn_tensor **file, dn_error *error) {
    dn_trainer *trainer = NULL;
    dn_trainer_options options = {.loss = DN_LOSS_CROSS_ENTROPY};
    dn_status status = dn_trainer_create(model, &options, &trainer, error);
    for (int step = 0; step <= STEPS && !status; step++) {
        dn_step_report report;
        status = dn_trainer_step(trainer, batch, &report, error);
        if (!status && step % 10 == 0) printf("step %d: loss %.4f\n", step, report.loss);
    }
    if (!status) status = dn_trainer_export(trainer, file, error);
    dn_trainer_release(trainer);
    return status;
}

int main(int argc, char **argv) {
    if (argc != 2) {
        fprintf(stderr, "usage: digits mnist.onnx\n");
        return 2;
    }
    static float pixels[COUNT * SIDE * SIDE];
    draw(pixels);

    dn_engine *engine = NULL;
    dn_model *model = NULL, *trained = NULL;
    dn_tensor *images = NULL, *labels = NULL, *file = NULL;
    dn_error error;
    const int64_t shape[] = {COUNT, 1, SIDE, SIDE};

    bool failed = dn_engine_create(&(dn_engine_options){.threads = 2}, &engine, &error) ||
                  dn_model_load_file(engine, argv[1], &model, &error) ||
                  dn_tensor_create(engine, DN_FLOAT32, 4, shape, pixels, &images, &error) ||
                  dn_tensor_create(engine, DN_INT64, 1, shape, meanings, &labels, &error) ||
                  classify(model, images, &error) ||
                  train(model, &(dn_batch){.inputs = &images, .target = labels}, &file, &error) ||
                  dn_model_load(engine, dn_tensor_data(file), dn_tensor_bytes(file), &trained, &error) ||
                  classify(trained, images, &error);
    if (failed) fprintf(stderr, "%s\n", error.message);

    dn_tensor_release(file);
    dn_tensor_release(labels);
    dn_tensor_release(images);
    dn_model_release(trained);
    dn_model_release(model);
    dn_engine_release(engine);
    return failed;
}
