"""Times the native library beside onnxruntime on the workloads: in turns, and by the best round's median."""

import argparse
import ctypes as c
import statistics
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnxruntime

import onnx
from tests.cases.layout import Array, Tensors

WORKLOADS = ["mobilenet-v1", "mobilenet-v2", "resnet-50", "clip", "minilm", "unet-300", "t5-step"]
Run = Callable[[], Array]  # gives the first output


class Port(c.Structure):
    _fields_ = (("name", c.c_char_p),)


class Dunlin:
    def __init__(self, library: Path, threads: int) -> None:
        self.api = c.CDLL(str(library))
        self.api.dn_model_input.restype = c.POINTER(Port)
        self.api.dn_tensor_data.restype = c.c_void_p
        self.api.dn_tensor_bytes.restype = c.c_size_t
        self.engine = self.make("engine_create", (c.c_int * 32)(threads))

    def call(self, name: str, *arguments: object) -> None:
        error = c.create_string_buffer(2048)
        if getattr(self.api, f"dn_{name}")(*arguments, error):
            raise RuntimeError(error[4:].split(b"\0")[0].decode())

    def make(self, name: str, *arguments: object) -> c.c_void_p:
        result = c.c_void_p()
        self.call(name, *arguments, c.byref(result))
        return result

    def tensor(self, array: Array) -> c.c_void_p:
        kind = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
        dims = (c.c_int64 * array.ndim)(*array.shape)
        return self.make("tensor_create", self.engine, kind, array.ndim, dims, array.tobytes())

    def prepare(self, file: Path, feeds: Tensors) -> Run:
        model = self.make("model_load_file", self.engine, bytes(file))
        session = self.make("session_create", model, None)
        names = [self.api.dn_model_input(model, i).contents.name.decode() for i in range(len(feeds))]
        inputs = (c.c_void_p * len(names))(*(self.tensor(feeds[name]) for name in names))
        outputs = (c.c_void_p * self.api.dn_model_output_count(model))()

        def run() -> Array:
            self.call("session_run", session, inputs, outputs)
            first = c.c_void_p(outputs[0])
            data = c.string_at(self.api.dn_tensor_data(first), self.api.dn_tensor_bytes(first))
            for output in outputs:
                self.api.dn_tensor_release(c.c_void_p(output))
            return np.frombuffer(data, np.float32)

        return run


def prepare_peer(file: Path, feeds: Tensors, threads: int) -> Run:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(file, options, providers=["CPUExecutionProvider"])
    return lambda: session.run(None, dict(feeds))[0].ravel()


def one_round(run: Run) -> float:
    time.sleep(0.3)  # the other engine's threads stop spinning
    times: list[float] = []
    while len(times) < 5 or sum(times) < 0.4:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return 1000 * statistics.median(times)


def compare(case: Path, dunlin: Dunlin, threads: int) -> float:
    tensors = map(onnx.load_tensor, case.glob("test_data_set_0/input_*.pb"))
    feeds = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in tensors}
    runs = [prepare_peer(case / "model.onnx", feeds, threads), dunlin.prepare(case / "model.onnx", feeds)]
    expected, actual = (run() for run in runs)
    if not np.linalg.norm(actual - expected) < 1e-4 * np.linalg.norm(expected):
        raise RuntimeError(f"{case.name}: the outputs differ")
    peer, ours = np.min([[one_round(run) for run in runs] for _ in range(3)], axis=0)
    print(f"| {case.name} | {peer:.1f} | {ours:.1f} | {peer / ours:.2f}x |", flush=True)
    return float(peer / ours)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", type=Path, help="the shared libdunlin")
    parser.add_argument("--workloads", nargs="+", default=WORKLOADS)
    parser.add_argument("--threads", type=int, default=1)
    options = parser.parse_args()
    dunlin = Dunlin(options.library, options.threads)
    print(
        f"| Threads: {options.threads} | onnxruntime {onnxruntime.__version__}, ms | Dunlin, ms | Speed-up |"
    )
    print("|---|--:|--:|--:|")
    ratios = [compare(Path(".cache/workloads", name), dunlin, options.threads) for name in options.workloads]
    print(f"| geometric mean | | | {statistics.geometric_mean(ratios):.2f}x |")


main()
