"""Trained models from several exporters, with real inputs and onnxruntime's outputs.

Beside the usual files a case has meaning.json, with any of:
    feedback    {output: input} to carry from each run to the next
    output      the output that the rest is about
    classes     the names of its elements, with `answers`, the right one for each data set
    speech      [frame, whether someone speaks in it] pairs
"""

import json
import shutil
from collections.abc import Sequence
from importlib.metadata import distribution
from pathlib import Path

import numpy as np
import timm
import torch
from huggingface_hub import hf_hub_download
from PIL import Image
from tokenizers import Tokenizer

from .layout import WHOLE_MODEL, Array, DataSet, Reference, Tensors, write_data

MINILM = "Xenova/all-MiniLM-L6-v2"
VOICES = "rhasspy/piper-voices"
VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"


def packaged(package: str, path: str) -> Path:
    return Path(str(distribution(package).locate_file(path)))


def adopt(case: Path, model: Path | str) -> Reference:
    case.mkdir()
    shutil.copyfile(model, case / "model.onnx")
    return Reference(case / "model.onnx")


def finish(case: Path, data_sets: Sequence[DataSet], **meaning: object) -> None:
    write_data(case, data_sets, WHOLE_MODEL)
    (case / "meaning.json").write_text(json.dumps(meaning))


def answered(reference: Reference, inputs: Sequence[Tensors]) -> list[DataSet]:
    return [(tensors, reference(tensors)) for tensors in inputs]


def resnet18(case: Path) -> None:
    network = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
    prepare = timm.data.create_transform(**timm.data.resolve_model_data_config(network))
    image = prepare(Image.open(packaged("scikit-image", "skimage/data/coffee.png")))[None]
    case.mkdir()
    model = case / "model.onnx"
    torch.onnx.export(
        network,
        (image,),
        model,
        input_names=["image"],
        output_names=["logits"],
        external_data=False,
        verbose=False,
    )
    imagenet = timm.data.ImageNetInfo()
    classes = [imagenet.index_to_description(index) for index in range(1000)]
    data_sets = answered(Reference(model), [{"image": image.numpy()}])
    finish(case, data_sets, output="logits", classes=classes, answers=["espresso"])


def minilm(case: Path) -> None:
    tokenizer = Tokenizer.from_file(hf_hub_download(MINILM, "tokenizer.json"))
    tokenizer.enable_padding()  # to the longest of a batch
    batches = [
        ["Birds."],
        ["The dunlin is a small wader."],
        ["It breeds in the Arctic and spends the winter on mudflats, in flocks that turn as one. " * 5],
        ["A short one.", "A longer one, which the other two are padded to match.", "And a third sentence."],
    ]
    fields = {"input_ids": "ids", "attention_mask": "attention_mask", "token_type_ids": "type_ids"}
    inputs = [
        {name: np.array([getattr(row, field) for row in rows], np.int64) for name, field in fields.items()}
        for rows in map(tokenizer.encode_batch, batches)
    ]
    finish(case, answered(adopt(case, hf_hub_download(MINILM, "onnx/model.onnx")), inputs))


def utterance(phonemes: str) -> Tensors:
    ids = json.loads(Path(hf_hub_download(VOICES, VOICE + ".json")).read_text())["phoneme_id_map"]
    symbols = "_".join(f"^{phonemes}$")
    return {
        "input": np.array([[ids[symbol][0] for symbol in symbols]], np.int64),
        "input_lengths": np.array([len(symbols)], np.int64),
        "scales": np.array([0, 1, 0], np.float32),  # noise, length, noise in the durations
    }


GREETING = "həlˈoʊ wˈɜːld."
SENTENCE = "ðə bˈɜːdz flˈaɪ ˌoʊvɚ ðə wˈɔːɾɚ."


def piper(case: Path) -> None:
    reference = adopt(case, hf_hub_download(VOICES, VOICE))
    finish(case, answered(reference, [utterance(GREETING), utterance(SENTENCE)]))


def speech_at_16_khz() -> Array:
    audio = Reference(Path(hf_hub_download(VOICES, VOICE)))(utterance(SENTENCE))["output"].ravel()
    return np.interp(np.arange(0, len(audio), 22050 / 16000), np.arange(len(audio)), audio)


def silero_vad(case: Path) -> None:
    reference = adopt(case, packaged("silero-vad", "silero_vad/data/silero_vad.onnx"))
    frame, context, pause = 512, 64, 16
    silence = np.zeros(pause * frame)
    audio = np.concatenate([silence, speech_at_16_khz(), silence])
    audio = (audio + np.random.default_rng(0).normal(0, 1e-3, len(audio))).astype(np.float32)
    state = np.zeros((2, 1, 128), np.float32)
    data_sets = []
    for start in range(context, len(audio) - frame, frame):
        inputs = {
            "input": audio[None, start - context : start + frame],
            "state": state,
            "sr": np.array(16000),
        }
        outputs = reference(inputs)
        data_sets.append((inputs, outputs))
        state = outputs["stateN"]
    count = len(data_sets)
    speech = [(pause // 2, False), (count // 2, True), (count - 1, False)]
    finish(case, data_sets, feedback={"stateN": "state"}, output="output", speech=speech)


def magika(case: Path) -> None:
    folder = packaged("magika", "magika/models/standard_v3_3")
    config = json.loads((folder / "config.min.json").read_text())
    files = {
        "python": packaged("magika", "magika/magika.py"),
        "jpeg": packaged("scikit-image", "skimage/data/rocket.jpg"),
        "json": packaged("magika", "magika/config/content_types_kb.min.json"),
    }
    contents = [path.read_bytes().strip() for path in files.values()]
    inputs = [
        {"bytes": np.array([[*content[: config["beg_size"]], *content[-config["end_size"] :]]], np.int32)}
        for content in contents
    ]
    data_sets = answered(adopt(case, folder / "model.onnx"), inputs)
    finish(case, data_sets, output="target_label", classes=config["target_labels_space"], answers=list(files))


def write(folder: Path) -> None:
    for model in (resnet18, minilm, silero_vad, magika, piper):
        model(folder / model.__name__.replace("_", "-"))
