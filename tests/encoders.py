"""A stand-in for a sentence encoder, and texts for it."""

import random
import re
import zlib
from functools import cache

import numpy as np

_WORDS = [
    a + b + c + d for a in "bdfgklmnprstv" for b in "aeiou" for c in "lmnrst" for d in "aeiou"
]


@cache
def _direction(word, seed):
    return np.random.default_rng([zlib.crc32(word.encode()), seed]).standard_normal(300)


class BagOfWords:
    """Sentences are as alike as their words."""

    name, revision = "bag of words", None

    def __init__(self, seed=0):
        self.seed = seed

    def encode(self, texts):
        words = (re.findall(r"[\u4e00-\u9fff]|\w+", text.lower()) or [""] for text in texts)
        sums = np.array([sum(_direction(word, self.seed) for word in it) for it in words]).reshape(
            -1, 300
        )
        return (sums / np.linalg.norm(sums, axis=1, keepdims=True)).astype(np.float32)


def sentences(seed, count=20):
    rng = random.Random(seed)
    return [" ".join(rng.sample(_WORDS, 12)).capitalize() + "." for _ in range(count)]


def essay(seed, count=20):
    return " ".join(sentences(seed, count))


def reworded(text, seed=0):
    """With one word of each sentence changed."""
    rng = random.Random(seed)
    return re.sub(r"\w+(?=\.)", lambda _: rng.choice(_WORDS), text)
