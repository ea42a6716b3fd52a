"""Marks text inside the sampling loops that diffusion models are published with."""

from collections.abc import Callable
from typing import Any

from torch import Tensor

from wmrs import Error, Key
from wmrs.diffusion._tilt import Tilt, check_temperature

LLADA_MASK_ID = 126336
DREAM_MASK_ID = 151666
_NO_GUIDANCE = "classifier-free guidance would scale the mark; set cfg_scale to 0"


def _tilt(mark: Key | Tilt) -> Tilt:
    return mark if isinstance(mark, Tilt) else Tilt(mark)


class TiltedModel:
    """`model` with marked `.logits`, for a loop that has no hook and does not shift them.

    The loop must sample at `temperature`, and the response starts at `prompt_length`.
    """

    def __init__(
        self, model: Any, mark: Key | Tilt, *, prompt_length: int, mask_id: int, temperature: float
    ) -> None:
        check_temperature(temperature)
        self._model, self._tilt, self._prompt_length = model, _tilt(mark), prompt_length
        self._settings: dict[str, Any] = {"mask_id": mask_id, "temperature": temperature}

    def __call__(self, input_ids: Tensor, *arguments: Any, **options: Any) -> Any:
        prompts = input_ids[:, : self._prompt_length]
        if prompts.numel() and (prompts == self._settings["mask_id"]).all(1).any():
            raise Error(_NO_GUIDANCE)
        output = self._model(input_ids, *arguments, **options)
        span = (self._prompt_length, None)
        output.logits = self._tilt.bias(input_ids, output.logits, span, **self._settings)
        return output

    def __getattr__(self, name: str) -> Any:
        return getattr(self.__dict__.get("_model"), name)


def llada_generate(
    generate: Callable[..., Any],
    model: Any,
    prompt: Tensor,
    mark: Key | Tilt,
    *,
    temperature: float = 0.5,
    mask_id: int = LLADA_MASK_ID,
    **options: Any,
) -> Any:
    """Calls LLaDA's own `generate(model, prompt, ...)`, and marks what it writes."""
    if options.get("cfg_scale"):
        raise Error(_NO_GUIDANCE)
    shared: dict[str, Any] = {"mask_id": mask_id, "temperature": temperature}
    tilted = TiltedModel(model, mark, prompt_length=prompt.shape[1], **shared)
    return generate(tilted, prompt, **shared, **options)


def dream_generate(
    model: Any, input_ids: Tensor, mark: Key | Tilt, *, temperature: float = 0.5, **options: Any
) -> Any:
    """Calls Dream's own `model.diffusion_generate(input_ids, ...)`, and marks what it writes."""
    check_temperature(temperature)
    tilt, span = _tilt(mark), (input_ids.shape[1], None)
    own_hook = options.pop("generation_logits_hook_func", lambda step, canvas, logits: logits)
    configs = (options.get("generation_config"), getattr(model, "generation_config", None))
    known = (options.get("mask_token_id"), *(getattr(it, "mask_token_id", None) for it in configs))
    mask_id = next((id for id in known if id is not None), DREAM_MASK_ID)

    def hook(step: int, canvas: Tensor, logits: Tensor) -> Tensor:
        # Dream has already moved the logits one place to the right.
        logits = own_hook(step, canvas, logits)
        return tilt.bias(canvas, logits, span, mask_id=mask_id, temperature=temperature)

    return model.diffusion_generate(
        input_ids, temperature=temperature, generation_logits_hook_func=hook, **options
    )
