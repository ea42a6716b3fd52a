"""Copies found and false matches of the zero-watermark, as in docs/zero-watermark-results.md."""

import argparse
import json
import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import combinations
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from datasketch import MinHash
from wmrs import zero
from wmrs.evaluate._intervals import interval
from zero_texts import Half, Pairs, Remembering, edited, paraphrased, reflowed

SHARES = (0, 0.1, 0.2, 0.3, 0.4, 0.5)
CURVE_DOCUMENTS = 30
Measure = Callable[[str, str], tuple[float | None, bool]]
"""A similarity, and whether it is a match."""


def source_of(record: dict[str, Any]) -> str:
    return str(record["source"].partition("#")[0])


def minhash(text: str) -> Any:
    words = re.findall(r"[\u4e00-\u9fff]|\w+", text.lower())
    sketch = MinHash(256)
    sketch.update_batch([" ".join(words[at : at + 3]).encode() for at in range(len(words) - 2)])
    return sketch


def minhash_threshold(half: Half) -> float:
    """The Jaccard similarity that one unrelated pair in 10,000 passes."""
    sketches = [(source_of(it), minhash(it["text"])) for it in half.english]
    pairs = combinations(sketches, 2)
    return float(np.quantile([a.jaccard(b) for (x, a), (y, b) in pairs if x != y], 1 - 1e-4))


def rate(hits: int, trials: int) -> str:
    low, high = interval(hits, trials)
    return f"{hits / trials:.1%} ({low:.0%}–{high:.0%})"


def pair_rows(
    sets: dict[str, Pairs], measures: dict[str, Measure], fingerprinter: zero.Fingerprinter
) -> Iterator[str]:
    for name, pairs in sets.items():
        # Encoding all at once fills the encoder's memory in full batches.
        list(fingerprinter.all(text for pair in pairs for text in pair))
        found = {method: [measure(*pair) for pair in pairs] for method, measure in measures.items()}
        cells = [rate(sum(is_match for _, is_match in it), len(pairs)) for it in found.values()]
        yield f"| {name} | {len(pairs)} | {' | '.join(cells)} |"


def unrelated(
    records: Sequence[dict[str, Any]],
    fingerprinter: zero.Fingerprinter,
    calibration: zero.Calibration,
) -> str:
    prints = zip(records, fingerprinter.all(it["text"] for it in records), strict=True)
    pairs = combinations([(source_of(record), it) for record, it in prints if len(it) >= 4], 2)
    found = [
        (zero.compare(a, b, calibration=calibration), x, y) for (x, a), (y, b) in pairs if x != y
    ]
    matched = [(x, y) for it, x, y in found if it.status == "match"]
    return (
        f"{len(matched)} of {len(found):,} pairs match, a rate of {len(matched) / len(found):.1e} "
        f"(95% interval up to {interval(len(matched), len(found))[1]:.1e}): {matched}"
    )


def curves(half: Half, measures: dict[str, Measure], path: Path) -> Iterator[str]:
    news, rng = half.news[:CURVE_DOCUMENTS], half.rng
    changes: dict[str, Callable[[dict[str, Any], float], str]] = {
        "paraphrased": lambda it, share: paraphrased(it, share, rng),
        "deleted": lambda it, share: edited(it["text"], share, 0, [], rng),
        "added": lambda it, share: edited(it["text"], 0, share, half.foreign_sentences(it), rng),
    }

    def means(measure: Measure, pairs: Pairs) -> tuple[float, float]:
        values, matches = zip(*(measure(*pair) for pair in pairs), strict=True)
        return float(np.mean([it for it in values if it is not None] or np.nan)), 100 * float(
            np.mean(matches)
        )

    strangers = [(a["text"], b["text"]) for a, b in combinations(half.news, 2)]
    baselines = {name: means(measure, strangers) for name, measure in measures.items()}
    yield f"{len(strangers):,} unrelated news pairs, mean similarity and % matched: {baselines}"
    figure, panels = plt.subplots(
        2, 3, figsize=(12, 6.5), sharex=True, sharey="row", layout="constrained"
    )
    for column, (change, make) in zip(panels.T, changes.items(), strict=True):
        pairs = [[(it["text"], make(it, share)) for it in news] for share in SHARES]
        for (name, measure), marker in zip(measures.items(), "os^", strict=True):
            points = np.array([means(measure, some) for some in pairs]).T
            yield f"{change}, {name}: {points[0].round(3).tolist()}, {points[1].round().tolist()}%"
            for panel, values, baseline in zip(column, points, baselines[name], strict=True):
                [line] = panel.plot(100 * np.array(SHARES), values, f"{marker}-", label=name)
                panel.axhline(
                    baseline, color=line.get_color(), linestyle=":", label=f"{name}, unrelated"
                )
        column[1].set_xlabel(f"{change} (%)")
    panels[0, 0].set_ylabel("mean r, or Jaccard similarity")
    panels[1, 0].set_ylabel("matched (%)")
    panels[1, 0].legend(loc="center left", fontsize=9)
    figure.savefig(path, dpi=85)


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("data", type=Path, help="a folder of the corpora that the docs name")
    options.add_argument("--work", type=Path, default=Path("out/zero"))
    options.add_argument("--split", choices=["dev", "test"], default="test")
    given = options.parse_args()
    given.work.mkdir(parents=True, exist_ok=True)
    fingerprinter = zero.Fingerprinter(encoder := Remembering(given.work / "vectors.pickle"))
    dev, half = Half(given.data, "dev"), Half(given.data, given.split)

    records = [*dev.english, *dev.chinese]
    prints = [*fingerprinter.all(it["text"] for it in records)]
    calibration = zero.Calibration.of(encoder.name, prints, [*map(source_of, records)])
    (given.work / "calibration.json").write_text(json.dumps(calibration.to_dict()) + "\n")
    least_jaccard = minhash_threshold(dev)
    print(f"From the development half: score {calibration.threshold}, Jaccard {least_jaccard:.3f}")

    def ours(method: str) -> Measure:
        def measure(a: str, b: str) -> tuple[float | None, bool]:
            found = zero.compare(
                a, b, method=method, encoder=fingerprinter, calibration=calibration
            )
            return found.pearson, found.status == "match"

        return measure

    def by_minhash(a: str, b: str) -> tuple[float, bool]:
        return (similarity := hashed(a).jaccard(hashed(b))), similarity > least_jaccard

    hashed = cache(minhash)
    measures: dict[str, Measure] = {
        "aligned": ours("aligned"),
        "paper": ours("paper"),
        "MinHash": by_minhash,
    }
    try:
        for name, records in {"English": half.english, "Chinese": half.chinese}.items():
            print(f"Unrelated {name}: {unrelated(records, fingerprinter, calibration)}", flush=True)
        texts = [it["text"] for it in half.english + half.chinese]
        same = sum(fingerprinter(it) == fingerprinter(reflowed(it, 40)) for it in texts)
        print(f"Re-flowing leaves {same} of {len(texts)} fingerprints the same\n")
        print(f"| Pairs | n | {' | '.join(measures)} |\n" + "|---" * 5 + "|")
        for line in pair_rows(half.copies() | half.relatives(), measures, fingerprinter):
            print(line, flush=True)
        print("", *curves(half, measures, given.work / "zero-watermark.png"), sep="\n")
    finally:
        encoder.save()


if __name__ == "__main__":
    main()
