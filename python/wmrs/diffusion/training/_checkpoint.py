"""A training run's unfinished work, in a folder beside its output."""

import hashlib
import os
import secrets
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import safetensors.torch
import torch
from safetensors import SafetensorError
from torch import Tensor

from wmrs import Error
from wmrs._files import replacing, writing

Tensors = dict[str, Tensor]
_SUFFIX = ".part.safetensors"


def digest(*facts: object) -> str:
    return hashlib.sha256(repr(facts).encode()).hexdigest()


class Checkpoint:
    """Each part is named by all that it depends on, so a run finds only what it would make."""

    def __init__(self, output: str | os.PathLike[str], seed: int | None, overwrite: bool) -> None:
        self._output = Path(output)
        if self._output.is_dir() or (self._output.exists() and not overwrite):
            raise Error(f"{output} exists; choose another name, or pass --overwrite")
        self._folder = self._output.with_name(f"{self._output.name}.checkpoint")
        # A secret seed is kept with the first part, so that a later run can go on from that.
        self._secret = self.read("seed") or {"seed": torch.tensor([*secrets.token_bytes(16)])}
        self._seed = self._secret["seed"].tolist() if seed is None else seed

    def seed(self, *purpose: object) -> int:
        """128 bits for one use."""
        return int(digest(self._seed, *purpose)[:32], 16)

    def read(self, name: str) -> Tensors | None:
        with suppress(FileNotFoundError, SafetensorError):
            return safetensors.torch.load((self._folder / f"{name}{_SUFFIX}").read_bytes())
        return None

    def write(self, name: str, tensors: Tensors) -> Tensors:
        tensors = {name: tensor.cpu().contiguous() for name, tensor in tensors.items()}
        with writing(self._folder):
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        for stem, content in {"seed": self._secret, name: tensors}.items():
            with replacing(self._folder / f"{stem}{_SUFFIX}") as file:
                file.write(safetensors.torch.save(content))
        return tensors

    def part(self, name: str, make: Callable[[], Tensors]) -> Tensors:
        found = self.read(name)
        return self.write(name, make()) if found is None else found

    def finish(self, content: bytes, keep: bool) -> None:
        """Writes the output, for its owner alone."""
        with replacing(self._output, mode=0o600) as file:
            file.write(content)
        if not keep:
            for part in self._folder.glob(f"*{_SUFFIX}"):
                part.unlink()
            with suppress(OSError):
                self._folder.rmdir()
