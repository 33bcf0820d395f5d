"""Writes choices.json: the log-probabilities that transformers' logits processors leave.

The logits are 3 sin(i²) for token i, whatever came before. Presence and frequency penalties are not in
transformers, so the checks have their formula.
"""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
import transformers

VOCABULARY, LISTED = 2100, 6  # more tokens than one block of the draw
LOGITS = (3 * torch.sin(torch.arange(VOCABULARY, dtype=torch.float64) ** 2)).float()[None]
BEST = LOGITS[0].argsort(descending=True).tolist()
PROMPT = [BEST[0], BEST[2], BEST[-1], BEST[0]]
BIAS = {BEST[1]: -100.0, BEST[-1]: 6.5, BEST[700]: 1.6}
SETTINGS: list[dict[str, Any]] = [
    {},
    {"repetitionPenalty": 1.3},
    {"repetitionPenalty": 0.7, "logitBias": BIAS},
    {"temperature": 0.6},
    {"temperature": 0.8, "minP": 0.4, "logitBias": BIAS},
    {"temperature": 1.5, "topK": 40},
    {"temperature": 1, "topP": 0.2},
    {"temperature": 2, "topP": 0.9},  # more than the CPU's first candidates
    {"temperature": 0.7, "topK": 300, "topP": 0.6, "minP": 0.1, "repetitionPenalty": 1.1, "logitBias": BIAS},
    {"temperature": 1, "topK": 300, "minP": 0.6, "logitBias": BIAS},
]


def processors(settings: dict[str, Any]) -> Iterator[transformers.LogitsProcessor]:
    """In the order of GenerationMixin."""
    if "logitBias" in settings:
        yield transformers.SequenceBiasLogitsProcessor({(token,): bias for token, bias in BIAS.items()})
    for name, kind in (
        ("repetitionPenalty", transformers.RepetitionPenaltyLogitsProcessor),
        ("temperature", lambda value: transformers.TemperatureLogitsWarper(float(value))),
        ("topK", transformers.TopKLogitsWarper),
        ("topP", transformers.TopPLogitsWarper),
        ("minP", transformers.MinPLogitsWarper),
    ):
        if name in settings:
            yield kind(settings[name])


def case(settings: dict[str, Any]) -> dict[str, Any]:
    scores = transformers.LogitsProcessorList(processors(settings))(torch.tensor([PROMPT]), LOGITS.clone())[0]
    log_probs, tokens = scores.double().log_softmax(0).sort(descending=True, stable=True)
    kept = int(log_probs.isfinite().sum())
    likeliest = [[int(tokens[i]), round(float(log_probs[i]), 6)] for i in range(min(kept, LISTED))]
    return {"settings": settings, "likeliest": likeliest, "least": round(float(log_probs[kept - 1]), 6)}


if __name__ == "__main__":
    cases = {"vocabulary": VOCABULARY, "prompt": PROMPT, "cases": [*map(case, SETTINGS)]}
    Path(__file__).with_suffix(".json").write_text(json.dumps(cases) + "\n")
