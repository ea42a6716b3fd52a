"""Trains a predictor to give the answers of `exact` foresight."""

import math
import os
from collections.abc import Iterable
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor
from tqdm import tqdm

from wmrs import Error
from wmrs.diffusion._foresight import WINDOW_REACH, Foresight, window
from wmrs.diffusion._predictor import MASKED, Inputs, Predictor
from wmrs.diffusion._sampler import Sampler
from wmrs.diffusion._tilt import Tilt
from wmrs.diffusion.training._checkpoint import Checkpoint, Tensors, digest
from wmrs.diffusion.training._examples import examples
from wmrs.diffusion.training._fidelity import fidelity, throwaway_key
from wmrs.diffusion.training._prompts import collect, prompts_of

_EXAMPLES_A_STEP = 16
_WARM_UP_SHARE = 0.03
_FIDELITY_PROMPTS = 64
_FAR_WEIGHT = 0.3


class _Schedule(NamedTuple):
    epochs: int
    learning_rate: float
    temperature: float
    seed: int


def _loss(predictor: Predictor, lessons: Tensors, chosen: Tensor, temperature: float) -> Tensor:
    """Cross-entropy over the teacher's likeliest tokens, and all the others as one class."""
    head, device = predictor.denoiser.head, predictor.denoiser.device
    assert head is not None
    batch = {name: tensor[chosen].to(device) for name, tensor in lessons.items()}
    inputs = Inputs(batch["states"].float(), *(batch[name] for name in Inputs._fields[1:]))
    which, slots = (inputs.kinds == MASKED).nonzero(as_tuple=True)
    # Only the tokens that the teacher names anywhere in the batch compete, at a tenth of the cost.
    tokens, columns = batch["teacher_ids"][which, :, slots].unique(return_inverse=True)
    weight = head.weight.detach()[tokens].float()
    bias = None if head.bias is None else head.bias.detach()[tokens].float()
    with torch.autocast(device.type, torch.bfloat16, head.weight.dtype == torch.bfloat16):
        logits = torch.nn.functional.linear(
            predictor.predict(inputs)[which, :, slots], weight, bias
        )
    log_p = (logits.float() / temperature).log_softmax(-1).gather(-1, columns)
    teacher = batch["teacher_chances"][which, :, slots].float()
    log_rest = (1 - log_p.exp().sum(-1)).clamp(min=1e-6).log()
    entropy = -(teacher * log_p).sum(-1) - (1 - teacher.sum(-1)).clamp(min=0) * log_rest
    offsets = slots - WINDOW_REACH
    weights = torch.where((offsets >= -1) & (offsets <= 2), 1, _FAR_WEIGHT)
    return (weights * entropy.mean(1)).sum() / weights.sum()


@torch.no_grad()
def _held_out_loss(predictor: Predictor, lessons: Tensors, temperature: float) -> Tensor:
    batches = torch.arange(len(lessons["ids"])).split(_EXAMPLES_A_STEP)
    return torch.stack([_loss(predictor, lessons, it, temperature) for it in batches]).mean().cpu()


def _prefixed(prefix: str, tensors: Tensors) -> Tensors:
    return {f"{prefix}/{name}": tensor.detach().clone() for name, tensor in tensors.items()}


def _section(prefix: str, saved: Tensors) -> Tensors:
    start = f"{prefix}/"
    return {name.removeprefix(start): it for name, it in saved.items() if name.startswith(start)}


def fit(
    predictor: Predictor,
    training: Tensors,
    held_out: Tensors,
    schedule: _Schedule,
    checkpoint: Checkpoint,
    progress: bool,
) -> list[float]:
    """Leaves `predictor` at its best epoch, and returns the held-out loss before and after each."""
    epochs, learning_rate, temperature, seed = schedule
    name = digest(schedule, predictor.sizes, training["chances"].tolist())[:32]
    saved = checkpoint.read(name) or {
        "losses": _held_out_loss(predictor, held_out, temperature)[None],
        **_prefixed("latest", predictor.state_dict()),
        **_prefixed("best", predictor.state_dict()),
    }
    predictor.load_state_dict(_section("latest", saved))
    optimizer = torch.optim.AdamW(predictor.parameters(), weight_decay=0.1, fused=True)
    moments = {at: _section(f"adam-{at}", saved) for at, _ in enumerate(predictor.parameters())}
    known = {at: state for at, state in moments.items() if state}
    optimizer.load_state_dict(optimizer.state_dict() | {"state": known})

    steps = math.ceil(len(training["ids"]) / _EXAMPLES_A_STEP)
    done = len(saved["losses"]) - 1
    bar = tqdm(desc="training", total=epochs * steps, initial=done * steps, disable=not progress)
    with bar:
        for epoch in range(done, epochs):
            shuffler = torch.Generator().manual_seed((seed + epoch) % 2**64)
            order = torch.randperm(len(training["ids"]), generator=shuffler)
            for step, chosen in enumerate(order.split(_EXAMPLES_A_STEP), epoch * steps):
                share = (step + 0.5) / (epochs * steps)
                rate = learning_rate * min(share / _WARM_UP_SHARE, 1 - share)
                optimizer.param_groups[0]["lr"] = rate
                optimizer.zero_grad()
                _loss(predictor, training, chosen, temperature).backward()
                torch.nn.utils.clip_grad_norm_(predictor.parameters(), 1)
                optimizer.step()
                bar.update()
            loss = _held_out_loss(predictor, held_out, temperature)
            bar.set_postfix(held_out_loss=loss.item())
            if loss < saved["losses"].min():
                saved |= _prefixed("best", predictor.state_dict())
            saved |= _prefixed("latest", predictor.state_dict())
            saved["losses"] = torch.cat([saved["losses"], loss[None]])
            for at, state in optimizer.state_dict()["state"].items():
                saved |= _prefixed(f"adam-{at}", state)
            checkpoint.write(name, saved)
    predictor.load_state_dict(_section("best", saved))
    losses: list[float] = saved["losses"].tolist()
    return losses


def train_foresight(
    sampler: Sampler,
    texts: Iterable[str],
    output: str | os.PathLike[str],
    *,
    width: int | None = None,
    layers: int | None = None,
    epochs: int = 6,
    learning_rate: float | None = None,
    task: str | None = None,
    length: int = 32,
    prompts: int = 2000,
    batch_size: int = 8,
    seed: int | None = None,
    overwrite: bool = False,
    keep_checkpoint: bool = False,
    progress: bool = False,
) -> dict[str, Any]:
    """Writes a predictor, as `wmrs train foresight` does, and returns its held-out metrics.

    The same call resumes one that was stopped. By default the network has 2 layers of width 256
    on the CPU, and otherwise 4 of 1024.
    """
    denoiser, on_cpu = sampler.denoiser, sampler.denoiser.device.type == "cpu"
    width, layers = width or (256 if on_cpu else 1024), layers or (2 if on_cpu else 4)
    learning_rate = learning_rate or (1e-3 if width <= 256 else 3e-4)
    if epochs < 1 or not 0 < learning_rate < 1:
        raise Error("training needs an epoch, and a learning rate between 0 and 1")
    checkpoint = Checkpoint(output, seed, overwrite)
    with torch.random.fork_rng([]):
        torch.default_generator.manual_seed(checkpoint.seed("start") % 2**64)
        predictor = Predictor(denoiser, width, layers)
    drafts = prompts_of(denoiser, texts, task, length, prompts, checkpoint.seed("prompts"))
    record = partial(examples, sampler, batch_size)
    held_out = collect(sampler, drafts.held_out, record, checkpoint, "held out", progress)
    training = collect(sampler, drafts.training, record, checkpoint, "examples", progress)
    schedule = _Schedule(epochs, learning_rate, sampler.temperature, checkpoint.seed("order"))
    losses = fit(predictor, training, held_out, schedule, checkpoint, progress)

    tilt = Tilt(throwaway_key(denoiser, checkpoint.seed("fidelity")))
    sources: dict[str, Foresight] = {"window": window, "predictor": predictor.eval()}
    squares = fidelity(sampler, tilt, drafts.held_out[:_FIDELITY_PROMPTS], sources, batch_size)
    total = squares.pop("exact").sum()
    metrics = {
        "training_examples": len(training["ids"]),
        "held_out_loss": losses,
        "held_out_r2": {
            name: 1 - (errors.sum() / total).item() if total else None
            for name, errors in squares.items()
        },
    }
    notes = metrics | {"temperature": sampler.temperature}
    checkpoint.finish(predictor.to_bytes(notes), keep_checkpoint)
    return metrics
