"""How well a marked passage is found inside human text. Prints the figures of docs/accuracy.md."""

import random
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import pyarrow as pa
import torch
import wmrs
from common import false_positive_cell, parser, read_texts
from false_positives import LEVELS
from wmrs.embed.generation import Generator
from wmrs.scan import Scorer

MODEL = "distilbert/distilgpt2"
HUMAN_TOKENS, MARKED_TOKENS = 10_000, 200
FPR = 1e-4
KEYS, PASSAGES_PER_KEY = 8, 25


def key_for(seed: int, **fields: Any) -> wmrs.Key:
    secret = random.Random(seed).randbytes(32).hex()
    return wmrs.Key.from_dict({"scheme": "greenlist", "secret": secret, "delta": 2.0, **fields})


def overlap(spans: Sequence[wmrs.Span], start: int, end: int) -> float:
    found = {at for span in spans for at in range(span.start or 0, span.end or 0)}
    return len(found & set(range(start, end))) / len(found | set(range(start, end)))


def power(hosts: list[list[int]]) -> None:
    torch.manual_seed(0)
    rng, overlaps = random.Random(0), []
    for seed in range(KEYS):
        key = key_for(seed, tokenizer=MODEL)
        generator, detector = Generator(key, MODEL), wmrs.Detector(key, FPR)
        decode = generator.tokenizer.decode
        places = [
            (rng.choice(hosts), rng.randrange(50, HUMAN_TOKENS)) for _ in range(PASSAGES_PER_KEY)
        ]
        prompts = [decode(host[at - 50 : at]) for host, at in places]
        length: dict[str, Any] = {"min_new_tokens": MARKED_TOKENS, "max_new_tokens": MARKED_TOKENS}
        passages = generator.replies(prompts, batch_size=25, temperature=1.0, top_k=0, **length)
        for (host, at), passage in zip(places, passages, strict=True):
            before = decode(host[:at])
            spans = detector.explain(before + passage + decode(host[at:])).spans
            overlaps.append(overlap(spans, len(before), len(before) + len(passage)))
    found = np.mean(np.array(overlaps) > 0)
    print(f"{len(overlaps)} passages: {found:.1%} found, median IoU {np.median(overlaps):.2f}")


def false_positives(hosts: list[list[int]], pairs: int) -> None:
    column = pa.array(hosts, pa.list_(pa.uint32()))

    def rates(seed: int) -> list[float]:
        rows = Scorer(key_for(seed), spans=True, fpr=max(LEVELS)).score(column).to_pylist()
        whole = np.array([row["p_value"] for row in rows])
        spans = np.array([min((it["p_value"] for it in row["spans"]), default=1) for row in rows])
        return [
            float(np.mean(p_values <= level)) for p_values in (spans, whole) for level in LEVELS
        ]

    with ThreadPoolExecutor() as pool:
        by_key = np.array(list(pool.map(rates, range(-(-pairs // len(hosts))))))
    print(f"{len(by_key)} keys x {len(hosts)} human texts; rate / nominal at {LEVELS}")
    for name, columns in [("any span", by_key.T[:3]), ("status with spans", by_key.T[3:])]:
        print(f"| {name} | {' | '.join(map(false_positive_cell, columns, LEVELS))} |")


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--pairs", type=int, default=10**6)
    arguments = options.parse_args()
    reader = wmrs.Detector(wmrs.Key.generate(MODEL))
    ids = reader.tokenize("\n\n".join(read_texts(arguments.corpus)))
    hosts = [ids[end - HUMAN_TOKENS : end] for end in range(HUMAN_TOKENS, len(ids), HUMAN_TOKENS)]
    power(hosts)
    false_positives(hosts, arguments.pairs)


if __name__ == "__main__":
    main()
