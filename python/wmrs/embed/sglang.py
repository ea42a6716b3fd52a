"""Marks what SGLang generates.

`python -m wmrs.embed.sglang MODEL` checks the key in WMRS_KEY before the server starts, and prints
the two fields that a gateway adds to each request.
"""

import argparse
import json
import sys
from functools import cache
from typing import Any, TypeGuard

import numpy as np
import torch
from numpy.typing import NDArray
from transformers import AutoConfig, AutoTokenizer

from wmrs import Error
from wmrs._models import loading
from wmrs.embed import _serving
from wmrs.embed._serving import FLAG, NO_TOKEN, TAIL

with _serving.engine("SGLang", "1.0.1"):
    from sglang.srt.sampling.custom_logit_processor import (
        UNCOMMITTED_OUTPUT_IDS_KEY,
        CustomLogitProcessor,
    )

__all__ = ["WatermarkProcessor", "request_fields"]

_ENGINES_OWN = "--enable-watermark"
# By key path. SGLang makes a new processor at every step, so the key cannot live in one.
_steps: dict[str, _serving.ServingStep] = {}


class WatermarkProcessor(CustomLogitProcessor):  # type: ignore[misc]
    """Marks the requests that name it. It is serialised by name, and holds no key."""

    supports_uncommitted_output_ids = True

    def __call__(
        self, logits: torch.Tensor, custom_param_list: list[dict[str, Any] | None] | None = None
    ) -> torch.Tensor:
        marked = {
            row: params
            for row, params in enumerate(custom_param_list or [None])
            if _is_marked(params)
        }
        if not marked:
            return logits
        requests = [params["__req__"] for params in marked.values()]
        step = _checked_step(logits.shape[1], requests[0].tokenizer)
        tails = np.stack([_tail(params) for params in marked.values()])
        biases = [step.bias(request.sampling_params.temperature) for request in requests]
        step.mark(logits, np.array(list(marked)), tails, np.array(biases, np.float32))
        return logits


def request_fields(mark: bool = True) -> dict[str, Any]:
    """The fields to add to a request. It needs no key, so a gateway may call it."""
    _serving.check_flag(mark)
    return {
        # Without a processor, SGLang has no reason to wait for this request's tokens.
        "custom_logit_processor": WatermarkProcessor.to_str() if mark else None,
        "custom_params": {FLAG: bool(mark)},
    }


def _is_marked(params: dict[str, Any] | None) -> TypeGuard[dict[str, Any]]:
    # SGLang has no hook that refuses one request, and an error here would stop the server.
    if params is None or "__req__" not in params:
        _warn_once("a request without `custom_params` hides its tokens, and goes UNMARKED")
        return False
    try:
        _serving.check_flag(params.get(FLAG, True))
    except _serving.BadFlag as error:
        _warn_once(f"{error}; a request with another value is marked")
    return not _serving.opts_out(params)


@cache
def _warn_once(message: str) -> None:
    _serving.log.warning("wmrs: %s", message)


def _checked_step(width: int, tokenizer: Any) -> _serving.ServingStep:
    path = _serving.key_path()
    if path not in _steps:
        step = _serving.ServingStep(path, _ENGINES_OWN)
        step.check_model(getattr(tokenizer, "name_or_path", "the model"), width, tokenizer)
        _steps[path] = step
    return _steps[path]


def _tail(params: dict[str, Any]) -> NDArray[np.int64]:
    """The last tokens that a row follows, with those that are in flight or drafted."""
    request = params["__req__"]
    uncommitted = params.get(UNCOMMITTED_OUTPUT_IDS_KEY) or ()
    tail, room = np.full(TAIL, NO_TOKEN, np.int64), TAIL
    for part in (uncommitted, request.output_ids, request.origin_input_ids):
        taken = min(room, len(part))
        tail[room - taken : room] = part[len(part) - taken :]
        room -= taken
    return tail


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m wmrs.embed.sglang", description=__doc__)
    parser.add_argument("model", help="a hub name or a folder")
    parser.add_argument("--trust-remote-code", action="store_true", help="as for the server")
    given = parser.parse_args(arguments)
    options = {"trust_remote_code": given.trust_remote_code}
    try:
        step = _serving.ServingStep(_serving.key_path(), _ENGINES_OWN)
        with loading(given.model):
            width = AutoConfig.from_pretrained(given.model, **options).get_text_config().vocab_size
            tokenizer = AutoTokenizer.from_pretrained(given.model, **options)
        step.check_model(given.model, width, tokenizer)
    except Error as error:
        sys.exit(f"wmrs: {error}")
    print(json.dumps(request_fields()))


if __name__ == "__main__":
    # A class of `__main__` would be serialised as code, and not by name.
    from wmrs.embed import sglang

    sglang.main()
