"""A predictor's lessons: what `exact` foresight answers during marked sampling."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from wmrs.diffusion import _drafts
from wmrs.diffusion._drafts import Draft
from wmrs.diffusion._foresight import WINDOW_REACH, Question, exact
from wmrs.diffusion._predictor import Inputs
from wmrs.diffusion._sampler import Sampler
from wmrs.diffusion._tilt import Tilt
from wmrs.diffusion.training._checkpoint import Tensors
from wmrs.diffusion.training._fidelity import throwaway_key

TEACHER_GUESSES = 32
_STRENGTHS = (2.0, 3.0, 4.0, 5.0)


def examples(sampler: Sampler, batch_size: int, drafts: Sequence[Draft], seed: int) -> Tensors:
    """The fields of `Inputs`, and the teacher's beliefs (n, candidates, WINDOW, guesses)."""
    found: list[Tensors] = []

    def teacher(question: Question) -> Tensor:
        answer, inputs = exact(question), Inputs.of(question)
        ids, chances = question.beliefs(answer, WINDOW_REACH, TEACHER_GUESSES)
        inputs = inputs._replace(states=inputs.states.bfloat16())
        lesson = {"teacher_ids": ids.clamp(min=0).int(), "teacher_chances": chances.half()}
        found.append({name: it.cpu() for name, it in (inputs._asdict() | lesson).items()})
        return answer

    tilt = Tilt(throwaway_key(sampler.denoiser, seed), strength=_STRENGTHS[seed % len(_STRENGTHS)])
    for _ in _drafts.fill(replace(sampler, foresight=teacher), tilt, drafts, batch_size, seed):
        pass
    return {name: torch.cat([it[name] for it in found]) for name in (found[0] if found else ())}
