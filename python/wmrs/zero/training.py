"""Siamese fine-tuning of an encoder, as the paper does it. Needs the `torch` extra."""

import json
import math
import os
import random
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tqdm import tqdm

from wmrs import Error
from wmrs.zero._pairs import Pair, read_pairs
from wmrs.zero.encoder import Encoder, _quickest_dtype

# isort: split
import torch
from transformers import get_linear_schedule_with_warmup

__all__ = ["Pair", "read_pairs", "train_encoder"]

_HELD_OUT_SHARE = 0.1
_FEWEST_PAIRS = 20
_HEAD_PAIRS = 1000


class _Siamese:
    """The cosine of two mean-pooled texts, then a softmax over match and no match."""

    def __init__(self, encoder: Encoder, max_length: int) -> None:
        self.encoder, self._max_length, device = encoder, max_length, encoder.model.device
        # The two classes' logits differ by `scale` times the cosine's excess over `centre`.
        self.centre, self.scale = (torch.zeros((), device=device, requires_grad=True) for _ in "cs")
        self._precision = device.type, torch.bfloat16, _quickest_dtype(str(device)) == "bfloat16"

    def cosines(self, pairs: Sequence[Pair]) -> torch.Tensor:
        texts = [it.a for it in pairs] + [it.b for it in pairs]
        with torch.autocast(*self._precision):
            vectors = self.encoder.pooled(self.encoder.tokenize(texts, self._max_length))
        return torch.cosine_similarity(vectors[: len(pairs)].float(), vectors[len(pairs) :].float())

    def _labels(self, pairs: Sequence[Pair]) -> torch.Tensor:
        return self.scale.new_tensor([it.is_match for it in pairs])

    def loss(self, cosines: torch.Tensor, pairs: Sequence[Pair]) -> torch.Tensor:
        logits = self.scale * (cosines - self.centre)
        return torch.nn.functional.binary_cross_entropy_with_logits(logits, self._labels(pairs))

    def fit_head(self, pairs: Sequence[Pair]) -> None:
        """At the encoder's learning rate, a head that started at random would never arrive."""
        with torch.no_grad():
            cosines = self.cosines(pairs)
            self.centre.copy_(cosines.mean())
            self.scale.copy_(1 / cosines.std().clamp(min=1e-3))
        solver = torch.optim.LBFGS(
            [self.centre, self.scale], max_iter=100, line_search_fn="strong_wolfe"
        )

        def step() -> torch.Tensor:
            solver.zero_grad()
            (loss := self.loss(cosines, pairs)).backward()
            return loss

        solver.step(step)

    @torch.no_grad()
    def metrics(self, pairs: Sequence[Pair]) -> dict[str, float]:
        said, truth = self.scale * (self.cosines(pairs) - self.centre) > 0, self._labels(pairs) > 0
        f1 = 2 * (said & truth).sum() / (said.sum() + truth.sum()).clamp(min=1)
        return {"accuracy": (said == truth).sum().item() / len(pairs), "f1": f1.item()}


def train_encoder(
    model: str,
    pairs: Sequence[Pair],
    output: str | os.PathLike[str],
    *,
    held_out: Sequence[Pair] | None = None,
    epochs: int = 3,
    batch_size: int = 64,
    learning_rate: float = 2e-5,
    max_length: int = 512,
    device: str | None = None,
    seed: int = 0,
    progress: bool = False,
) -> dict[str, Any]:
    """Writes the tuned encoder to the new folder `output`, and returns held-out metrics.

    By default a tenth of the pairs is held out. The metrics before training are those of the best
    threshold on the cosine, so that the gain is the encoder's own.
    """
    folder, rng = Path(output), random.Random(seed)
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise Error(f"{output} exists, and is not replaced: a registry may need that encoder")
    if min(epochs, batch_size, max_length) < 1 or not 0 < learning_rate < 1:
        raise Error("sizes must be at least 1, and the learning rate between 0 and 1")
    training = rng.sample(pairs, len(pairs))
    if held_out is None:
        held = round(_HELD_OUT_SHARE * len(pairs))
        held_out, training = training[:held], training[held:]
    if len(pairs) < _FEWEST_PAIRS or not held_out or len({it.is_match for it in training}) < 2:
        raise Error(
            f"training needs {_FEWEST_PAIRS} pairs, with matches and others, and some to test"
        )
    folder.parent.mkdir(parents=True, exist_ok=True)

    siamese = _Siamese(encoder := Encoder(model, device=device, dtype="float32"), max_length)
    siamese.fit_head(training[:_HEAD_PAIRS])
    metrics: dict[str, Any] = {"pairs": len(training), "held_out_pairs": len(held_out)}
    metrics["before"] = siamese.metrics(held_out)
    steps = epochs * math.ceil(len(training) / batch_size)
    parameters = [*encoder.model.train().parameters(), siamese.centre, siamese.scale]
    optimizer = torch.optim.AdamW(parameters, learning_rate, fused=True)
    schedule = get_linear_schedule_with_warmup(optimizer, steps // 10, steps)
    with torch.random.fork_rng([]), tqdm(total=steps, unit="step", disable=not progress) as bar:
        torch.manual_seed(seed % 2**64)
        for _ in range(epochs):
            rng.shuffle(training)
            for first in range(0, len(training), batch_size):
                batch = training[first : first + batch_size]
                siamese.loss(siamese.cosines(batch), batch).backward()
                torch.nn.utils.clip_grad_norm_(parameters, 1)
                optimizer.step()
                schedule.step()
                optimizer.zero_grad()
                bar.update()
    encoder.model.eval()
    # Dropout lowers cosines, so the head that was trained with it is a little off without.
    siamese.fit_head(training[:_HEAD_PAIRS])
    metrics |= {"after": siamese.metrics(held_out), "match_above": siamese.centre.item()}

    with tempfile.TemporaryDirectory(prefix=".wmrs-", dir=folder.parent) as drafts:
        draft = Path(drafts, "encoder")
        encoder.model.save_pretrained(draft)
        encoder.tokenizer.save_pretrained(draft)
        (draft / "training.json").write_text(json.dumps({"format": 1, "model": model, **metrics}))
        draft.replace(folder)
    return metrics
