"""A small network that foresees, for any model, what placing a token does to its neighbours."""

import hashlib
import json
import os
from typing import Any, NamedTuple

import safetensors.torch
import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor, nn

from wmrs import Error
from wmrs._models import revision_of
from wmrs.diffusion._canvas import REACH
from wmrs.diffusion._denoiser import Denoiser
from wmrs.diffusion._foresight import WINDOW, WINDOW_REACH, Question

MASKED, COMMITTED, PROMPT, OUTSIDE, CENTRE = range(5)
_KIND, _FORMAT = "wmrs predictor", "1"
_HEAD_WIDTH = 64
# Another dtype moves a model's states by a few percent, and another model by about their size.
_SAME_MODEL = 0.15


class Inputs(NamedTuple):
    """What the predictor sees of a question. It holds nothing of any key."""

    states: Tensor
    """(n, WINDOW, size)"""
    kinds: Tensor
    """(n, WINDOW)"""
    ids: Tensor
    chances: Tensor
    """(n, candidates)"""

    @classmethod
    def of(cls, question: Question) -> "Inputs":
        window, canvas = question.window(), question.canvas
        kinds = torch.where(question.gaps(WINDOW_REACH), MASKED, COMMITTED)
        kinds[(window < canvas.start) | (window >= canvas.end)] = PROMPT
        kinds[(window < 0) | (window >= canvas.tokens.shape[1])] = OUTSIDE
        kinds[:, WINDOW_REACH] = CENTRE
        return cls(question.window_states(), kinds, *question.candidates)


def _normalised(vectors: Tensor) -> Tensor:
    return nn.functional.layer_norm(vectors, vectors.shape[-1:])


def _digest(tensors: dict[str, Tensor]) -> str:
    return hashlib.sha256(safetensors.torch.save(tensors)).hexdigest()


class Predictor(nn.Module):
    """Adds a residual to the model's final states. It starts at no change."""

    is_estimate = True

    def __init__(self, denoiser: Denoiser, width: int, layers: int) -> None:
        super().__init__()
        if denoiser.head is None:
            raise Error(
                f"`{denoiser.name}` does not end in one linear output layer, which a predictor "
                "needs; use window foresight"
            )
        if layers < 1 or width < 1 or width % _HEAD_WIDTH:
            raise Error(f"a predictor needs a layer, and a width that {_HEAD_WIDTH} divides")
        self.denoiser, self.sizes = denoiser, {"width": width, "layers": layers}
        size = denoiser.head.in_features
        self.state = nn.Linear(size, width)
        self.position = nn.Parameter(0.1 * torch.randn(WINDOW, width))
        self.kind = nn.Embedding(CENTRE + 1, width)
        self.token = nn.Linear(denoiser.model.get_input_embeddings().weight.shape[1], width)
        self.surprise = nn.Linear(1, width)
        options: dict[str, Any] = {"activation": "gelu", "batch_first": True, "norm_first": True}
        self.blocks = nn.Sequential(
            *(
                nn.TransformerEncoderLayer(width, width // _HEAD_WIDTH, 4 * width, 0, **options)
                for _ in range(layers)
            )
        )
        # How much of the candidate each position is given from the start: half with each step away.
        distances = (torch.arange(WINDOW) - WINDOW_REACH).abs()[:, None].expand(-1, width)
        self.reach = nn.Parameter(torch.where(distances <= REACH, 0.5**distances, 0))
        self.residual, self.gates = nn.Linear(width, size), nn.Linear(width, 3)
        for parameter in (*self.residual.parameters(), *self.gates.parameters()):
            nn.init.zeros_(parameter)
        nn.init.normal_(self.kind.weight, std=0.1)
        self.to(denoiser.device)

    def predict(self, inputs: Inputs) -> Tensor:
        """(n, candidates, WINDOW, size)"""
        assert self.denoiser.head is not None
        dtype, layers = (
            self.position.dtype,
            (self.denoiser.model.get_input_embeddings(), self.denoiser.head),
        )
        as_input, as_output = (layer.weight.detach()[inputs.ids].to(dtype) for layer in layers)
        states = inputs.states.to(dtype)
        window = self.state(_normalised(states) * (inputs.kinds != OUTSIDE)[..., None])
        window = window + self.position + self.kind(inputs.kinds)
        surprise = inputs.chances.clamp(min=1e-9).log()[..., None].to(dtype) / 8
        candidates = self.token(_normalised(as_input)) + self.surprise(surprise)
        placed = window[:, None] + self.reach * candidates[:, :, None]
        mixed = _normalised(self.blocks(placed.flatten(0, 1)).view_as(placed))

        # Three changes that a narrow network cannot spell out: to be more or less sure, and to
        # move towards or away from the candidate, and from the beliefs at its position.
        own, token, centre = (self.gates(mixed) / 4).split(1, -1)
        residual = self.residual(mixed) + own * states[:, None] + token * as_output[:, :, None]
        residual = residual + centre * states[:, None, None, WINDOW_REACH]
        return torch.add(inputs.states[:, None], residual.to(inputs.states.dtype))

    def forward(self, question: Question) -> Tensor:
        return self.predict(Inputs.of(question))

    def to_bytes(self, notes: dict[str, Any]) -> bytes:
        """The predictor's file, with `notes` on its training in the metadata."""
        tensors = self.state_dict() | {"probe": self.denoiser.probe()}
        tensors = {name: tensor.float().cpu().contiguous() for name, tensor in tensors.items()}
        fields = {
            "form": "generic",
            "window": WINDOW,
            "model": self.denoiser.name,
            "revision": revision_of(self.denoiser.name),
            "shift_logits": self.denoiser.shift_logits,
        }
        metadata = as_metadata(notes | self.sizes | fields)
        metadata |= {"kind": _KIND, "format": _FORMAT, "digest": _digest(tensors)}
        return safetensors.torch.save(tensors, metadata)

    @classmethod
    def load(cls, path: str | os.PathLike[str], denoiser: Denoiser) -> "Predictor":
        """Reads what `wmrs train foresight` wrote for this model."""
        try:
            with safe_open(path, "pt") as file:
                metadata, names = file.metadata() or {}, file.keys()
                if metadata.get("kind") != _KIND:
                    raise Error(f"{path} is not a predictor; `wmrs train foresight` makes one")
                tensors = {name: file.get_tensor(name) for name in names}
        except (SafetensorError, OSError) as error:
            raise Error(f"{path}: the predictor is damaged or unreadable: {error}") from None
        if metadata.get("format") != _FORMAT:
            raise Error(f"{path} is not of format 1; a newer predictor needs a newer wmrs")
        if metadata.get("digest") != _digest(tensors):
            raise Error(f"{path}: the predictor is damaged: it does not match its digest")
        theirs, ours = tensors.pop("probe"), denoiser.probe().float().cpu()
        if theirs.shape != ours.shape or (theirs - ours).norm() > _SAME_MODEL * theirs.norm():
            raise Error(
                f"{path} was trained for another model, `{metadata.get('model')}`, and not for "
                f"`{denoiser.name}`; train one with `wmrs train foresight`"
            )
        layers = len({name.split(".")[1] for name in tensors if name.startswith("blocks.")})
        # Building the network draws its start, which must not move the caller's random numbers.
        with torch.random.fork_rng([]):
            predictor = cls(denoiser, tensors["position"].shape[1], layers)
        predictor.load_state_dict(tensors)
        assert denoiser.head is not None
        return predictor.to(denoiser.head.weight.dtype).eval()


def as_metadata(notes: dict[str, Any]) -> dict[str, str]:
    return {name: it if isinstance(it, str) else json.dumps(it) for name, it in notes.items()}
