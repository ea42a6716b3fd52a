"""Has a model answer the same prompts under each key and under none, and measures the replies."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, islice
from typing import TYPE_CHECKING, Any

from tqdm import tqdm

from wmrs import Detector, Error, Key
from wmrs._extras import extra
from wmrs.evaluate._attacks import words_of
from wmrs.evaluate._evaluation import Arm, Evaluation
from wmrs.evaluate._measures import Power, Quality

if TYPE_CHECKING:
    from wmrs.diffusion import Tilt
    from wmrs.generate import Generator

_MOST_HUMAN_WORDS = 500_000
_SHOWN_SAMPLING = (bool, int, float, str)


def evaluate(
    keys: "Sequence[Key | Tilt] | Mapping[str, Key | Tilt]",
    model: "str | Generator",
    prompts: Sequence[str],
    *,
    fpr: float = 1e-5,
    human: Iterable[str] | None = None,
    judge: str | None = None,
    seed: int = 0,
    progress: bool = False,
    **sampling: Any,
) -> Evaluation:
    """Power against quality, for each key. Needs the `torch` extra.

    Args:
        keys: By name, or else named by scheme and id. A diffusion model also takes a `Tilt`.
        model: A hub name, a folder, or a `Generator` of either kind.
        human: Texts to mix replies with, and to draw edits from; by default the unmarked replies.
        judge: The causal model that gives perplexity; by default `model` if it is one, or GPT-2.
        sampling: For the generator's `replies`, such as `temperature` and `max_new_tokens`.
    """
    with extra("torch"):
        from wmrs.evaluate._quality import DEFAULT_JUDGE, Judge
        from wmrs.generate import generator

    def key_of(mark: "Key | Tilt") -> Key:
        return mark if isinstance(mark, Key) else mark.key

    if isinstance(keys, Key | str) or isinstance(prompts, str) or not keys or not prompts:
        raise Error("expected a list of keys and a list of prompts, neither of them empty")
    if not isinstance(keys, Mapping):
        keys = {f"{at}: {key_of(it).scheme} {key_of(it).id}": it for at, it in enumerate(keys, 1)}
    detectors = {name: Detector(key_of(mark), fpr) for name, mark in keys.items()}
    # Every fault that can be seen comes up before the long work.
    for detector in detectors.values():
        detector.tokenize("")
    other = [
        *islice(chain.from_iterable(words_of(f"\n{it}") for it in human or ()), _MOST_HUMAN_WORDS)
    ]
    if human is not None and not other:
        raise Error("the human texts are empty")
    loaded = generator(next(iter(keys.values())), model) if isinstance(model, str) else model
    writers = [(name, loaded.with_mark(mark)) for name, mark in [("unmarked", None), *keys.items()]]
    own = None if judge else loaded.causal_model()
    reader = Judge(*own) if own else Judge.load(judge or DEFAULT_JUDGE)

    arms: list[Arm] = []
    for name, writer in writers:
        written = writer.replies(prompts, seed=seed, **sampling)
        replies = [*tqdm(written, name, len(prompts), unit="prompt", disable=not progress)]
        quality = Quality.of(replies, reader.log_perplexities(replies))
        if not arms:
            other = other or words_of("\n".join(replies))
            if not other:
                raise Error("the model's replies are all empty")
            arms.append(Arm(name, None, quality, None, replies))
            continue
        power = Power.of(detectors[name], replies, arms[0].replies, other, seed)
        arms.append(Arm(name, detectors[name].key.to_dict(), quality, power, replies))
    shown = {name: it for name, it in sampling.items() if isinstance(it, _SHOWN_SAMPLING)}
    mixed_with = "the unmarked replies" if human is None else "the given human text"
    return Evaluation(loaded.name, reader.name, fpr, shown | {"seed": seed}, mixed_with, arms)
