"""Language models with SmolLM2's dimensions, for ONNX engines and for llama.cpp. A folder has:

model.onnx, model.onnx.data, genai_config.json    from onnxruntime-genai's builder
tolerance.txt                                     for the logits
model.gguf                                        the same weights as Q4_0
prompt-N.json                                     {prompt, tokens}: PyTorch's greedy tokens in float32
prompt-N.logits                                   float32 [tokens, vocabulary], which chose them
"""

import json
import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import gguf
import numpy as np
import torch
import transformers
from torch import Tensor

from bench.workloads.workload import NEAR_FLOAT32
from tests.cases.layout import write_data
from tests.generation.builder import build
from tests.generation.families import Sizes, unfilled

SMOLLM2_135M = Sizes(layers=30, hidden=576, heads=9, kv_heads=3, intermediate=1536, vocabulary=49152)
SMOLLM2_1_7B = Sizes(layers=24, hidden=2048, heads=32, kv_heads=32, intermediate=8192, vocabulary=49152)
BLOCK = 32
FIRST_CHARACTER = 0x20000  # wllama takes and gives text, so each token is a character
TOKENS = 33  # one from the prompt, and bench/timing.mjs's DECODED_TOKENS


def fill(weight: Tensor, seed: int) -> None:
    """With values that 4-bit blocks hold exactly, so that every engine runs the same network.

    Both quantisers give -8 to a block's largest magnitude, and scales of 8 bits keep the products in float16.
    """
    random = np.random.default_rng(seed)
    values = weight.detach().numpy()
    if values.ndim == 1:
        values[:] = random.normal(1, 0.1, values.shape).astype(np.float16)
        return
    blocks = values.reshape(-1, BLOCK)
    integers = random.integers(-7, 8, blocks.shape, np.int8)
    integers[np.arange(len(blocks)), random.integers(BLOCK, size=len(blocks))] = -8
    unit = 2.0 ** round(math.log2(values.shape[1] ** -0.5 / 4.5 / 192))  # keeps activations near 1
    scales = random.integers(128, 256, (len(blocks), 1)) * random.choice([-unit, unit], (len(blocks), 1))
    np.multiply(integers, scales.astype(np.float32), out=blocks)


def write_gguf(network: transformers.LlamaForCausalLM, sizes: Sizes, path: Path) -> None:
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_block_count(sizes.layers)
    writer.add_context_length(sizes.max_length)
    writer.add_embedding_length(sizes.hidden)
    writer.add_feed_forward_length(sizes.intermediate)
    writer.add_head_count(sizes.heads)
    writer.add_head_count_kv(sizes.kv_heads)
    writer.add_layer_norm_rms_eps(network.config.rms_norm_eps)
    writer.add_rope_freq_base(network.config.rope_parameters["rope_theta"])
    writer.add_tokenizer_model("llama")
    writer.add_token_list([chr(FIRST_CHARACTER + token) for token in range(sizes.vocabulary)])
    writer.add_add_space_prefix(False)
    writer.add_add_bos_token(False)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, sizes.layers)

    def convert(name: str, weight: Tensor) -> tuple[str, np.ndarray, gguf.GGMLQuantizationType]:
        values = weight.detach().numpy()
        if "q_proj" in name or "k_proj" in name:  # llama.cpp rotates neighbours, and PyTorch halves
            halves = values.reshape(-1, 2, sizes.hidden // sizes.heads // 2, sizes.hidden)
            values = halves.swapaxes(1, 2).reshape(values.shape)
        kind = gguf.GGMLQuantizationType.Q4_0 if values.ndim == 2 else gguf.GGMLQuantizationType.F32
        return names.get_name(name, try_suffixes=[".weight"]), gguf.quantize(values, kind), kind

    with ThreadPoolExecutor() as pool:
        for name, data, kind in pool.map(convert, *zip(*network.named_parameters(), strict=True)):
            writer.add_tensor(name, data, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def write_answer(network: transformers.LlamaForCausalLM, length: int, folder: Path) -> None:
    prompt = torch.randint(2, network.config.vocab_size, (1, length))
    answer = network.generate(
        prompt.to(network.device),
        max_new_tokens=TOKENS,
        min_new_tokens=TOKENS,
        output_logits=True,
        return_dict_in_generate=True,
    )
    run = {"prompt": prompt[0].tolist(), "tokens": answer.sequences[0, length:].tolist()}
    (folder / f"prompt-{length}.json").write_text(json.dumps(run) + "\n")
    torch.cat(answer.logits).cpu().numpy().tofile(folder / f"prompt-{length}.logits")


@dataclass
class Decoder:
    sizes: Sizes
    prompt_lengths: tuple[int, ...] = (512, 4096)

    def write(self, folder: Path) -> None:
        network = unfilled("llama", self.sizes, tied=True)
        weights = list(network.parameters())
        with ThreadPoolExecutor() as pool:
            list(pool.map(fill, weights, range(len(weights))))
            built = pool.submit(build, network, folder, "int4", "webgpu", prune_lm_head=True)
            write_gguf(network, self.sizes, folder / "model.gguf")
            built.result()
        write_data(folder, [], NEAR_FLOAT32)
        network.to(torch.accelerator.current_accelerator(check_available=True) or "cpu")
        for length in self.prompt_lengths:
            write_answer(network, length, folder)
