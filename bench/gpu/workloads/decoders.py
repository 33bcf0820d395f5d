"""Language models with real dimensions and random weights, for ONNX engines and for llama.cpp. A folder has:

model.onnx, model.onnx.data, genai_config.json    from onnxruntime-genai's builder
tolerance.txt                                     for the logits
model.gguf                                        for a Llama, the same weights as Q4_0
prompt-N.json                                     {prompt, tokens}: PyTorch's greedy tokens in float32
prompt-N.logits                                   float32 [tokens, vocabulary], which chose them
"""

import json
import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import gguf
import numpy as np
import torch
import transformers
from torch import Tensor

from bench.workloads.workload import NEAR_FLOAT32
from tests.cases.layout import write_data
from tests.generation.builder import build
from tests.generation.families import Network, Sizes, distribution, unfilled

SMOLLM2_135M = Sizes(layers=30, hidden=576, heads=9, kv_heads=3, intermediate=1536, vocabulary=49152)
SMOLLM2_1_7B = Sizes(layers=24, hidden=2048, heads=32, kv_heads=32, intermediate=8192, vocabulary=49152)
QWEN3_5_0_8B = Sizes(
    layers=24,
    hidden=1024,
    heads=8,
    kv_heads=2,
    head_size=256,
    intermediate=3584,
    vocabulary=248320,
    period=4,
    linear_key_heads=16,
    linear_value_heads=16,
    linear_head_size=128,
)
# gpt-oss's experts, heads and window, at about a third of its width. A token meets 0.35B of the 2.1B weights.
MIXTURE_2B = Sizes(
    layers=20,
    hidden=1024,
    heads=16,
    kv_heads=2,
    intermediate=1024,
    vocabulary=49152,
    window=128,
    experts=32,
    chosen_experts=4,
)
BLOCK = 32
INTEGERS = np.arange(-7, 8, dtype=np.int8)
FP4_INTEGERS = np.array([-6, -4, -3, -2, -1, 0, 1, 2, 3, 4, 6], np.int8)
FIRST_CHARACTER = 0x20000  # wllama takes and gives text, so each token is a character
TOKENS = 33  # one from the prompt, and bench/timing.mjs's DECODED_TOKENS


def fill_blocks(matrices: np.ndarray, random: np.random.Generator, is_mxfp4: bool) -> None:
    """With values that 4-bit blocks along the last axis hold exactly, so every engine runs the same network.

    The quantisers give -8 to a block's largest magnitude, and scales of 8 bits keep the products in float16.
    Experts reach the builder as MXFP4, which has fewer integers, and only powers of two for scales.
    """
    count = matrices.size // BLOCK
    integers = random.choice(FP4_INTEGERS if is_mxfp4 else INTEGERS, (count, BLOCK))
    integers[np.arange(count), random.integers(BLOCK, size=count)] = -8
    unit = 2.0 ** round(math.log2(matrices.shape[-1] ** -0.5 / 4.5 / 192))  # keeps activations near 1
    magnitudes = random.choice([128, 256] if is_mxfp4 else np.arange(128, 256), (count, 1))
    scales = (magnitudes * random.choice([-unit, unit], (count, 1))).astype(np.float32)
    matrices[:] = (integers * scales).reshape(matrices.shape)


def fill(network: Network, name: str, seed: int) -> None:
    weight, random = network.get_parameter(name), np.random.default_rng(seed)
    is_expert = "experts" in name and weight.ndim == 3
    values = (weight.transpose(1, 2) if is_expert else weight).detach().numpy()
    if values.ndim == 1 or name.endswith("bias") or values.shape[-1] % BLOCK:
        values[:] = random.normal(*distribution(network, name, weight), values.shape).astype(np.float16)
    else:
        fill_blocks(values, random, is_expert)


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


def write_answer(network: Network, length: int, folder: Path) -> None:
    prompt = torch.randint(2, network.config.get_text_config().vocab_size, (1, length))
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
    family: str
    sizes: Sizes
    prompt_lengths: tuple[int, ...] = (512, 4096)

    def write(self, folder: Path) -> None:
        network = unfilled(self.family, self.sizes, tied=True)
        names = [name for name, _ in network.named_parameters()]
        with ThreadPoolExecutor() as pool:
            list(pool.map(partial(fill, network), names, range(len(names))))
            built = pool.submit(build, network, folder, "int4", "webgpu", prune_lm_head=True)
            if self.family == "llama":
                write_gguf(network, self.sizes, folder / "model.gguf")
            built.result()
        write_data(folder, [], NEAR_FLOAT32)
        network.to(torch.accelerator.current_accelerator(check_available=True) or "cpu")
        for length in self.prompt_lengths:
            write_answer(network, length, folder)
