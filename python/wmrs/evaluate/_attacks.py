"""What happens to a text before it is tested. Each function takes the share that is lost."""

import random
import re
from collections.abc import Sequence

# Scripts that are written without spaces are edited a character at a time.
_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"\s*(?:[{_UNSPACED}]|[^\s{_UNSPACED}]+)")


def words_of(text: str) -> list[str]:
    """Each with the space before it."""
    return _WORD.findall(text)


def truncated(words: Sequence[str], lost: float, _: Sequence[str], rng: random.Random) -> str:
    kept = round(len(words) * (1 - lost))
    start = rng.randint(0, len(words) - kept)
    return "".join(words[start : start + kept])


def edited(words: Sequence[str], lost: float, other: Sequence[str], rng: random.Random) -> str:
    """An edit replaces a word, deletes it, or inserts another before it."""
    result = [*words]
    for at in rng.sample(range(len(words)), round(len(words) * lost)):
        new = rng.choice(other)
        result[at] = rng.choice([new, "", new + words[at]])
    return "".join(result)


def mixed(words: Sequence[str], lost: float, other: Sequence[str], rng: random.Random) -> str:
    """The text stays whole, inside a run of `other` that makes up the share `lost`."""
    count, start = round(len(words) * lost / (1 - lost)), rng.randrange(len(other))
    around, cut = [other[(start + at) % len(other)] for at in range(count)], rng.randint(0, count)
    parts = ("".join(it).strip() for it in (around[:cut], words, around[cut:]))
    return "\n\n".join(filter(None, parts))


ATTACKS = {
    "truncation": (truncated, (0.25, 0.5, 0.75)),
    "word_edits": (edited, (0.1, 0.2, 0.3, 0.4)),
    "mixing": (mixed, (0.5, 0.75, 0.9)),
}
