from collections.abc import Sized
from typing import Any

from wmrs import Error, Key, peers


class WatermarkBase:
    """The settings that the original's processor and detector share."""

    _reports_running_z = False

    def __init__(
        self,
        vocab: Sized | None = None,
        gamma: float = 0.5,
        delta: float = 2.0,
        seeding_scheme: str = "simple_1",
        hash_key: int = int(peers.PUBLIC_SECRET),
        select_green_tokens: bool = True,
    ) -> None:
        if not isinstance(vocab, Sized):
            raise Error("pass `vocab`, as in vocab=list(tokenizer.get_vocab().values())")
        self.vocab, self.vocab_size = vocab, len(vocab)
        self.gamma, self.delta = gamma, delta
        self.seeding_scheme = seeding_scheme
        self.hash_key = hash_key
        self.select_green_tokens = select_green_tokens

    def _seeding_fields(self) -> dict[str, Any]:
        if self.seeding_scheme == "simple_1":
            return {"scheme": "kgw_simple"}
        return peers.seeding_scheme_fields(str(self.seeding_scheme))

    def _key(self, device: Any, gpu: str | None = None, tokenizer: Any = None) -> Key:
        fields = {
            "secret": str(self.hash_key),
            "vocab_size": self.vocab_size,
            "gamma": self.gamma,
            "delta": self.delta,
            "select_green_tokens": self.select_green_tokens,
            "bos_id": getattr(tokenizer, "bos_token_id", None),
            "special_ids": getattr(tokenizer, "all_special_ids", None),
        }
        return Key.from_dict(fields | self._seeding_fields() | _device_fields(device, gpu))


class Extended(WatermarkBase):
    """The defaults and the order of arguments of the extended classes."""

    _reports_running_z = True

    def __init__(
        self,
        vocab: Sized | None = None,
        gamma: float = 0.25,
        delta: float = 2.0,
        seeding_scheme: str | None = "selfhash",
        select_green_tokens: bool = True,
        **others: Any,
    ) -> None:
        if others.pop("store_spike_ents", False):
            raise Error("wmrs does not compute spike entropies")
        others["select_green_tokens"] = select_green_tokens
        super().__init__(vocab, gamma, delta, seeding_scheme or "selfhash", **others)

    def _seeding_fields(self) -> dict[str, Any]:
        return peers.seeding_scheme_fields(self.seeding_scheme)


def _device_fields(device: Any, gpu: str | None) -> dict[str, Any]:
    kind = str(device).partition(":")[0]
    if kind != "cuda":
        return {"device": kind}
    if gpu is not None:
        return {"device": kind, "gpu_threads": peers.gpu_threads(gpu)}
    try:
        import torch

        card = torch.cuda.get_device_properties(device)
    except (ImportError, RuntimeError, AssertionError) as error:
        raise Error('there is no GPU here; name the one that marked, as in gpu="A100"') from error
    geometry = f"{card.multi_processor_count}x{card.max_threads_per_multi_processor}"
    return _device_fields(device, geometry) | {"torch_version": str(torch.__version__)}
