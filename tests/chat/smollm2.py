"""Trained SmolLM2-135M-Instruct in 4 bits, in the folder that onnxruntime-genai's builder writes.

python -m tests.chat.smollm2 FOLDER
"""

import subprocess
import sys
from importlib.metadata import distribution
from pathlib import Path
from tempfile import TemporaryDirectory

from huggingface_hub import snapshot_download

from tests.cases.layout import replacing

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"


def main() -> None:
    source = snapshot_download(
        REPOSITORY, allow_patterns=["*.json", "model.safetensors"], ignore_patterns="*/*"
    )
    script = distribution("onnxruntime-genai").locate_file("onnxruntime_genai/models/builder.py")
    with replacing(Path(sys.argv[1])) as folder, TemporaryDirectory() as scratch:
        places = ["-i", source, "-o", folder, "-c", scratch]
        options = ["-p", "int4", "-e", "cpu", "--extra_options", "hf_token=false"]
        command = list(map(str, [sys.executable, script, *places, *options]))
        result = subprocess.run(command, capture_output=True, text=True, check=False)
        if result.returncode:
            raise RuntimeError(f"the builder failed:\n{result.stderr}")


if __name__ == "__main__":
    main()
