"""Prints the operators that onnxruntime-web registers, one a line, for the list in docs/operators.md.

Its WebAssembly build has onnxruntime's CPU kernels, which only the Python package lists. A long name that the
binary lacks is newer than that release; a short one may have been inlined. Its WebGPU kernels are in a table
of its documentation.
"""

import re
from pathlib import Path

from onnxruntime.capi._pybind_state import get_all_opkernel_def

PEER = Path("node_modules/onnxruntime-web")
# Its optimiser puts these into a graph that it has loaded, for one machine, so no portable file has them.
INTERNAL = re.compile(r"Memcpy|com\.microsoft\.nchwc\.|com\.ms\.internal")
LONGEST_INLINED = 10


def full_name(domain: str, operator: str) -> str:
    return operator if domain in ("", "ai.onnx") else f"{domain}.{operator}"


def main() -> None:
    binary = (PEER / "dist/ort-wasm-simd-threaded.wasm").read_bytes()
    kernels = {(k.domain, k.op_name) for k in get_all_opkernel_def() if k.provider == "CPUExecutionProvider"}
    names = {
        full_name(domain, name)
        for domain, name in kernels
        if len(name) <= LONGEST_INLINED or name.encode() in binary
    }
    for name, opsets in re.findall(
        r"^\| (\w+) \| (.*?) \|", (PEER / "docs/webgpu-operators.md").read_text(), re.M
    ):
        names |= {full_name(domain, name) for domain in re.findall(r"([\w.]+)\(", opsets)}
    print("\n".join(sorted(name for name in names if not INTERNAL.match(name))))


main()
