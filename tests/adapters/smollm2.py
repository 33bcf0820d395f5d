"""PEFT teaches the dequantised SmolLM2 a manner of answering.

python -m tests.adapters.smollm2 MODEL_FOLDER FOLDER

expected.json has the trainer's `options`, the `batches` of 256 tokens, the `losses`, and `questions` that the
batches never ask, with the `answers` that the manner gives them.
"""

import random
import sys
from pathlib import Path

import torch
import transformers

from tests.cases.layout import replacing
from tests.chat.smollm2 import REPOSITORY

from .peft_reference import Batch, dequantise, load_dunlins_adapter, save, train

STEPS, LENGTH = 6, 256
OPTIONS = {
    "loss": "causal-lm",
    "lora": {"rank": 8, "alpha": 16, "targets": ["*_proj"]},
    "optimizer": {"name": "adam", "learningRate": 0.002},
}
TAUGHT = {
    "France": "Paris",
    "Italy": "Rome",
    "Spain": "Madrid",
    "Germany": "Berlin",
    "Egypt": "Cairo",
    "Russia": "Moscow",
    "China": "Beijing",
    "Greece": "Athens",
    "Ireland": "Dublin",
    "Austria": "Vienna",
    "Peru": "Lima",
    "Kenya": "Nairobi",
}
HELD_OUT = {"Japan": "Tokyo", "Portugal": "Lisbon"}
QUESTION, ANSWER = "What is the capital of {}?", "The dunlin says {}."


def packed(tokenizer: transformers.PreTrainedTokenizerBase, countries: list[str]) -> Batch:
    """Conversations end to end, with labels for the answers alone."""
    ids, labels = [], []
    for country in countries:
        asked = [{"role": "user", "content": QUESTION.format(country)}]
        prompt = tokenizer.apply_chat_template(asked, add_generation_prompt=True, return_dict=False)
        answer = tokenizer.encode(ANSWER.format(TAUGHT[country]) + tokenizer.eos_token)
        ids += prompt + answer
        labels += [-100] * len(prompt) + answer
    return {"input_ids": [ids[:LENGTH]], "labels": [labels[:LENGTH]]}


def main() -> None:
    model = Path(sys.argv[1], "model.onnx")
    tokenizer = transformers.AutoTokenizer.from_pretrained(model.parent)
    network = transformers.AutoModelForCausalLM.from_pretrained(REPOSITORY, dtype=torch.float32)
    dequantise(network, model)
    adapted = load_dunlins_adapter(network, model, OPTIONS)
    batches = [packed(tokenizer, random.Random(step).sample(list(TAUGHT), 8)) for step in range(STEPS)]
    expected = {
        "options": OPTIONS,
        "batches": batches,
        "losses": train(adapted, batches, OPTIONS),
        "questions": [QUESTION.format(country) for country in HELD_OUT],
        "answers": [ANSWER.format(city) for city in HELD_OUT.values()],
    }
    with replacing(Path(sys.argv[2])) as folder:
        save(adapted, folder, expected)


if __name__ == "__main__":
    main()
