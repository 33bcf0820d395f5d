"""Exports text generators with Optimum, and records the tokens that onnxruntime makes with them.

Each folder has the ONNX files and expected.json: a list of {prompt, tokens}, with the text of both for a
trained model. The tiny models are committed; `make tiny-generators` writes them again.
"""

import argparse
import json
import shutil
import warnings
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
import transformers
from optimum.exporters.onnx import onnx_export_from_model

import onnx
from tests.cases.layout import replacing

from .reference import DECODER, ENCODER, MERGED_DECODER, greedy


def export(network: transformers.PreTrainedModel, folder: Path) -> None:
    has_encoder = network.config.is_encoder_decoder
    task = "text2text-generation-with-past" if has_encoder else "text-generation-with-past"
    with TemporaryDirectory() as scratch:
        onnx_export_from_model(network.eval(), scratch, task=task, do_validation=False)
        for name in (ENCODER, MERGED_DECODER) if has_encoder else (DECODER,):
            shutil.move(Path(scratch, name), folder / name)


def shorten_names(graph: onnx.GraphProto, names: dict[str, str]) -> None:
    """Names are most of a tiny file."""
    names |= {port.name: port.name for port in (*graph.input, *graph.output)}

    def short(name: str) -> str:
        return name and names.setdefault(name, f"{len(names):x}")

    del graph.value_info[:]
    for tensor in graph.initializer:
        tensor.name = short(tensor.name)
    for node in graph.node:
        node.name = ""
        node.input[:], node.output[:] = [*map(short, node.input)], [*map(short, node.output)]
        for attribute in node.attribute:
            if attribute.HasField("g"):
                shorten_names(attribute.g, names)


def write_tiny(network: transformers.PreTrainedModel, folder: Path) -> None:
    # The default initialisation repeats one token for ever, whatever the cache holds.
    for name, weight in network.named_parameters():
        if weight.ndim > 1:
            is_table = name.endswith(("wte.weight", "wpe.weight", "shared.weight", "bias.weight"))
            torch.nn.init.normal_(weight, std=1 if is_table else 0.3)
    export(network, folder)
    for path in folder.iterdir():
        model = onnx.load(path)
        shorten_names(model.graph, {})
        onnx.save(model, path)
    prompts = [[7, 21, 3, 40, 11, 29, 1], [5], [33, 2, 18]]
    runs = [{"prompt": prompt, "tokens": greedy(folder, prompt, 40, None)} for prompt in prompts]
    (folder / "expected.json").write_text(json.dumps(runs) + "\n")


def tiny_t5(folder: Path) -> None:
    sizes = dict(vocab_size=48, d_model=16, d_kv=8, d_ff=24, num_layers=2, num_heads=3)
    config = transformers.T5Config(**sizes, decoder_start_token_id=0, tie_word_embeddings=False)
    write_tiny(transformers.T5ForConditionalGeneration(config), folder)


def tiny_gpt2(folder: Path) -> None:
    sizes = dict(vocab_size=48, n_embd=24, n_inner=32, n_layer=2, n_head=2, n_positions=64)
    config = transformers.GPT2Config(**sizes, bos_token_id=0, eos_token_id=1, tie_word_embeddings=False)
    write_tiny(transformers.GPT2LMHeadModel(config), folder)


def write_trained(name: str, kind: type, text: str, folder: Path) -> None:
    network, tokenizer = kind.from_pretrained(name), transformers.AutoTokenizer.from_pretrained(name)
    prompt = tokenizer.encode(text)
    original = network.generate(torch.tensor([prompt]), max_new_tokens=64, do_sample=False)[0].tolist()
    export(network, folder)
    tokenizer.save_pretrained(folder)
    tokens = greedy(folder, prompt, 64, tokenizer.eos_token_id)
    if tokens != original[-len(tokens) :]:
        raise RuntimeError(f"the export of {name} makes {tokens}, and the network {original}")
    answer = tokenizer.decode(tokens, skip_special_tokens=True)
    run = {"prompt": prompt, "tokens": tokens, "text": text, "answer": answer}
    (folder / "expected.json").write_text(json.dumps([run]) + "\n")


def t5_small(folder: Path) -> None:
    text = "translate English to French: The tide is out this morning."
    write_trained("google-t5/t5-small", transformers.AutoModelForSeq2SeqLM, text, folder)


def distilgpt2(folder: Path) -> None:
    text = "The dunlin is a small wading bird that"
    write_trained("distilbert/distilgpt2", transformers.AutoModelForCausalLM, text, folder)


GENERATORS: dict[str, Callable[[Path], None]] = {
    "tiny-t5": tiny_t5,
    "tiny-gpt2": tiny_gpt2,
    "t5-small": t5_small,
    "distilgpt2": distilgpt2,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path, help=f"each ends in one of: {', '.join(GENERATORS)}")
    transformers.logging.set_verbosity_error()
    warnings.simplefilter("ignore")  # the tracer's; the tokens check what they warn of
    for folder in parser.parse_args().folders:
        torch.manual_seed(0)
        with torch.no_grad(), replacing(folder) as partial:
            GENERATORS[folder.name](partial)


main()
