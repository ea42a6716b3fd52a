"""Times every scheme from text to verdict, through each interface, beside its fastest peer.

It prints the table of docs/performance.md, and leaves every cell and a chart in --work.
"""

import csv
import random
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from functools import cache, partial
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import torch
import transformers
import wmrs
from common import GPT2, parser, read_records, seconds, seeded_key
from matrix_report import Cell, chart, table
from peer_detectors import count_words, lexical_pattern, peer
from server import COMMAND, post, serving
from wmrs import _core

TOKENIZERS = {"50k": (GPT2, 50257), "250k": ("FacebookAI/xlm-roberta-base", 250002)}
BYTES = {"sentence": 120, "page": 3000, "book": 500_000}
PEER_TOKENS = 300
"""A peer's time is linear in tokens, so for a longer text it is scaled from this many."""


class Text(NamedTuple):
    language: str
    size: str
    content: str


def texts_of(records: Sequence[dict[str, Any]]) -> Iterator[Text]:
    """No two overlap, so that none warms a cache for another."""
    sources = {
        "English": [it for it in records if it.get("kind") == "book" and "的" not in it["text"]],
        "Chinese": [it for it in records if it["text"].count("的") > 2],
        "code": [it for it in records if it.get("kind") == "code"],
    }
    for language, chosen in sources.items():
        rest = "\n\n".join(it["text"] for it in chosen).encode()[2000:]
        for size, count in BYTES.items() if chosen else ():
            yield Text(language, size, rest[:count].decode(errors="ignore"))
            rest = rest[count:]


def once(work: Callable[[], object]) -> float:
    return seconds(work, 1)


def warm(work: Callable[[], object]) -> float:
    return seconds(work, 3 if once(work) > 0.005 else 15)


def run(*command: str | Path) -> float:
    return once(partial(subprocess.run, command, check=True, capture_output=True))


class PeerTimes(NamedTuple):
    importing: float
    loading: float
    detecting: float


@cache
def import_time(module: str) -> float:
    return min(run(sys.executable, "-c", module) for _ in range(2))


@cache
def tokenizer_of(name: str) -> tuple[Any, float]:
    load: Any = partial(transformers.AutoTokenizer.from_pretrained, name)
    return load(), once(partial(load, local_files_only=True))


@cache
def peer_times(family: str, vocabulary: str, text: str) -> PeerTimes:
    """Importing transformers stands for an engine's import too, which takes longer."""
    if family == "lexical":
        re.purge()
        loading, pattern = once(lexical_pattern), lexical_pattern()
        scale = len(text) / len(part := text[:20_000])
        counting = scale * warm(partial(count_words, pattern, part))
        return PeerTimes(import_time("import re"), loading, counting)
    name, size = TOKENIZERS[vocabulary]
    (tokenizer, loading), detect = tokenizer_of(name), peer(family, size)
    encode = partial(tokenizer.encode, text, add_special_tokens=False, verbose=False)
    part = (ids := encode())[: PEER_TOKENS if family.startswith("hf") else 4000]
    detecting = warm(encode) + warm(partial(detect, part)) * len(ids) / len(part)
    loading += once(partial(peer, family, size))
    return PeerTimes(import_time("from transformers import WatermarkDetector"), loading, detecting)


def family_of(scheme: str) -> str:
    if scheme.startswith("synthid"):
        return "synthid_hf"
    if scheme in ("lexical", "vllm_gumbel", "sglang_gumbel"):
        return scheme
    return "hf_selfhash" if scheme in ("hf_selfhash", "kgw_extended") else "hf_lefthash"


def cells(scheme: str, vocabulary: str, texts: Sequence[Text], folder: Path) -> Iterator[Cell]:
    name, size = TOKENIZERS[vocabulary]
    fields = {} if scheme == "lexical" else {"tokenizer": name, "vocab_size": size}
    path, file = folder / f"{scheme}-{vocabulary}.toml", folder / "text.txt"
    seeded_key(random.Random(0), scheme, **fields).save(path)
    with serving(folder / "log", *COMMAND, "-k", path) as server:
        for text in texts:
            theirs = peer_times(family_of(scheme), vocabulary, text.content)
            cell = partial(Cell, scheme, vocabulary, text.language, text.size)

            started = time.perf_counter()
            (detector := wmrs.Detector(wmrs.Key.load(path))).detect(text.content)
            yield cell("Python, cold", time.perf_counter() - started, sum(theirs[1:]))
            ours = warm(partial(detector.detect, text.content))
            yield cell("Python, warm", ours, theirs.detecting)

            file.write_text(text.content, "utf-8")
            ours = run(Path(sys.executable).with_name("wmrs"), "detect", "-k", path, file)
            yield cell("CLI", ours, sum(theirs))

            with closing(server.connect()) as connection:
                # A peer behind a server would pay at least for a request that is refused.
                trip = warm(
                    partial(post, connection, "/v1/detect", {"ids": 0, "text": text.content})
                )
                ask = partial(post, connection, "/v1/detect", {"text": text.content})
                yield cell("HTTP, cold", once(ask), theirs.detecting + trip)
                yield cell("HTTP, warm", warm(ask), theirs.detecting + trip)
                assert ask()[1]["z"] == detector.detect(text.content).z
            # Otherwise the next key would share its tokenizer, and not be cold.
            del detector


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--work", type=Path, default=Path("out/matrix"))
    options.add_argument("--only", default="", help="a pattern for the schemes' names")
    given = options.parse_args()
    given.work.mkdir(parents=True, exist_ok=True)
    torch.set_num_threads(1)
    texts, found = [*texts_of(read_records(given.corpus))], list[Cell]()
    for scheme, vocabulary in product(
        filter(re.compile(given.only).search, _core.SCHEMES), TOKENIZERS
    ):
        if (scheme, vocabulary) != ("lexical", "250k"):
            with tempfile.TemporaryDirectory() as folder:
                found += cells(scheme, vocabulary, texts, Path(folder))
    with (given.work / "matrix.csv").open("w", newline="") as file:
        csv.writer(file).writerows([Cell._fields, *found])
    print(*table(found), sep="\n")
    chart(found, given.work / "performance.png")


if __name__ == "__main__":
    main()
