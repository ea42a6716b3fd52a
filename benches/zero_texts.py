"""The pairs of texts of the zero-watermark's benchmark, and an encoder that remembers."""

import pickle
import random
import re
import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from common import read_records, source_hash
from numpy.typing import NDArray
from wmrs import _core, zero
from wmrs.zero.encoder import Encoder

Pairs = list[tuple[str, str]]
DOCUMENTS = 480
"""Of each language and half, which make over 100,000 pairs."""
_CHINESE_CHARACTERS = 600


class Remembering:
    """The benchmark puts the same sentences into many texts."""

    def __init__(self, path: Path) -> None:
        self._path, self._encoder = path, Encoder(zero.DEFAULT_ENCODER)
        self.name, self.revision = self._encoder.name, self._encoder.revision
        self._vectors = pickle.loads(path.read_bytes()) if path.exists() else {}

    def encode(self, texts: list[str]) -> NDArray[np.float32]:
        new = [it for it in dict.fromkeys(texts) if it not in self._vectors]
        self._vectors.update(zip(new, self._encoder.encode(new).astype(np.float16), strict=True))
        return (
            np.array([self._vectors[it] for it in texts], np.float32)
            if texts
            else self._encoder.encode([])
        )

    def save(self) -> None:
        self._path.write_bytes(pickle.dumps(self._vectors))


def sentences(text: str) -> list[str]:
    return _core.sentences(text)[1]


def edited(
    text: str, deleted: float, added: float, others: Sequence[str], rng: random.Random
) -> str:
    """With shares of its sentences removed, and put in from `others`. Paragraphs stay."""
    units = [
        (at, it)
        for at, part in enumerate(text.split("\n\n"))
        for it in re.split(r"(?<=[.!?]) (?=[A-Z])", part)
    ]
    gone = set(rng.sample(range(len(units)), round(deleted * len(units))))
    kept = [unit for at, unit in enumerate(units) if at not in gone]
    for other in rng.sample(others, round(added * len(units))):
        at = rng.randrange(len(kept))
        kept.insert(at, (kept[at][0], other))
    return "".join(
        (" " if at == kept[n - 1][0] else "\n\n") + it for n, (at, it) in enumerate(kept)
    ).strip()


def paraphrased(record: dict[str, Any], share: float, rng: random.Random) -> str:
    """With a share of its paragraphs taken from the rewrite."""
    parts, rewritten = (record[it].split("\n\n") for it in ("text", "paraphrase"))
    pairs = [*dict(record["alignment"]).items()]
    for at, other in rng.sample(pairs, min(round(share * len(parts)), len(pairs))):
        parts[at] = rewritten[other]
    return "\n\n".join(parts)


def reflowed(text: str, width: int) -> str:
    return textwrap.fill(" ".join(text.split()), width, break_long_words=False).replace(
        "\n", "\r\n"
    )


class Half:
    """The sources whose hash is even, for development, or odd, for the test."""

    def __init__(self, data: Path, name: str) -> None:
        self._data, self._parity, self.rng = data, ("dev", "test").index(name), random.Random(0)
        english = self._own("prose-en")
        self.licences = [it["text"] for it in english if it["source"].startswith("licence")]
        prose = [it for it in english if it["kind"] not in ("code", "boilerplate")]
        self.english = self.rng.sample(prose, DOCUMENTS)
        pieces = [
            it | {"text": piece} for it in self._own("prose-zh") for piece in _pieces(it["text"])
        ]
        self.chinese = self.rng.sample(pieces, len(pieces))
        self.rewrites = self._own("paraphrase-docs-en")
        self.news = [it for it in self.rewrites if it["kind"] == "news-elementary"]

    def _own(self, name: str) -> list[dict[str, Any]]:
        records = read_records([self._data / f"{name}.jsonl.gz"])
        return [it for it in records if source_hash(it) % 2 == self._parity]

    def foreign_sentences(self, record: dict[str, Any]) -> list[str]:
        others = (it["text"] for it in self.news if it["source"] != record["source"])
        return [unit for text in self.rng.sample([*others], 12) for unit in sentences(text)]

    def copies(self) -> dict[str, Pairs]:
        def pairs(*kinds: str) -> Pairs:
            return [(it["text"], it["paraphrase"]) for it in self.rewrites if it["kind"] in kinds]

        mangled = [
            edited(it["paraphrase"], 0.3, 0.3, self.foreign_sentences(it), self.rng)
            for it in self.news
        ]
        originals, rewrites = zip(*pairs("news-elementary"), strict=True)
        units = [*map(sentences, rewrites)]
        changed = {
            "the same, 30% deleted and 30% inserted": mangled,
            "the same, shuffled": [" ".join(self.rng.sample(it, len(it))) for it in units],
            "ten sentences of the same": [" ".join(it[5:15]) for it in units],
        }
        return {
            "news rewritten for intermediate readers": pairs("news-intermediate"),
            "news rewritten for elementary readers": pairs("news-elementary"),
            **{name: [*zip(originals, texts, strict=True)] for name, texts in changed.items()},
            "Bible chapters in two translations": pairs("kjv-web"),
            "Chinese, 15 close sentence pairs each": self._reworded_chinese(),
        }

    def _reworded_chinese(self) -> Pairs:
        records = read_records([self._data / f"stsb-zh-{('train', 'dev')[self._parity]}.jsonl.gz"])
        close = [it for it in records if it["label"] >= 4 and it["a"] != it["b"]]
        documents = [self.rng.sample(close, 15) for _ in range(100)]
        join = "".join
        return [
            (join(_closed(it["a"]) for it in some), join(_closed(it["b"]) for it in some))
            for some in documents
        ]

    def relatives(self) -> dict[str, Pairs]:
        """Pairs that have something in common, and are no copies."""

        def halves(records: Sequence[dict[str, Any]], space: str) -> Pairs:
            units = (it for record in records if len(it := sentences(record["text"])) >= 8)
            return [
                (space.join(it[: len(it) // 2]), space.join(it[len(it) // 2 :])) for it in units
            ]

        def with_licence(pair: Sequence[dict[str, Any]]) -> tuple[str, str]:
            units, count = sentences(self.rng.choice(self.licences)), self.rng.randint(5, 20)
            shared = " ".join(units[self.rng.randint(0, max(len(units) - count, 0)) :][:count])
            return f"{pair[0]['text']}\n\n{shared}", f"{pair[1]['text']}\n\n{shared}"

        return {
            "two halves of an English document": halves(self.english, " "),
            "two halves of a Chinese document": halves(self.chinese, ""),
            "news that shares 5 to 20 sentences of a licence": [
                with_licence(self.rng.sample(self.news, 2)) for _ in range(200)
            ],
        }


def _closed(sentence: str) -> str:
    return sentence if sentence[-1] in "。！？" else f"{sentence}。"


def _pieces(text: str) -> list[str]:
    pieces = [""]
    for sentence in re.split("(?<=。)", text):
        pieces += [""] * (len(pieces[-1]) > _CHINESE_CHARACTERS)
        pieces[-1] += sentence
    return pieces
