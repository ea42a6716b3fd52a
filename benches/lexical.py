"""False positives, power and quality of the lexical mark, as in docs/lexical-results.md."""

import json
import random
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import wmrs
from common import log_perplexity, parser, read_records, source_hash
from scipy import stats
from wmrs import lexical

LEVELS = (0.05, 0.01, 0.001)
SIZES = (1_000, 10_000, 100_000, 1_000_000)
KEYS = 2000
SETTINGS: dict[str, dict[str, Any]] = {
    "default": {},
    "with spellings": {"spellings": True},
    "context mode with spellings": {"spellings": True, "mode": "context"},
}
TRIALS = [
    ("default", 1.0, 2_000, None),
    ("default", 1.0, 10_000, 95),
    ("default", 0.3, 50_000, 70),
    ("default", 0.1, 300_000, None),
    ("context mode with spellings", 1.0, 10_000, None),
    ("context mode with spellings", 0.3, 50_000, None),
    ("context mode with spellings", 0.1, 300_000, 90),
]
CHINESE = "非常,十分 可能,也许 但是,不过 因此,所以 如果,假如 马上,立刻 大约,大概 常常,经常"
Records = Sequence[dict[str, Any]]


def random_key(rng: random.Random, lexicon: Any = None, **fields: Any) -> wmrs.Key:
    return lexical.generate_key(lexicon, secret=rng.randbytes(32).hex(), **fields)


def first_words(texts: Sequence[str], count: int) -> list[str]:
    """Whole paragraphs from the start, up to `count` words."""
    taken = []
    for paragraph in (it for text in texts for it in text.split("\n\n")):
        if (count := count - len(paragraph.split())) < 0:
            break
        taken.append(paragraph)
    return taken


def in_one_spelling(texts: Sequence[str], member: int) -> list[str]:
    """With every spelling family in its US (0) or UK (1) form."""
    key = lexical.generate_key(spellings=True, synonyms=False)
    rows = (line.split("\t") for line in key._native.attachment().decode().splitlines())
    families = [[it.partition(":")[0].split("/") for it in row] for row in rows if len(row) == 2]
    table = {
        old: new for it in families for old, new in zip(it[1 - member], it[member], strict=True)
    }
    return [" ".join(table.get(word, word) for word in text.split(" ")) for text in texts]


def kind_of(record: dict[str, Any]) -> str:
    is_english = record.get("lang", "en") == "en" and record["text"].count("的") <= 2
    return str(record.get("kind", "prose")) if is_english else "not English"


def kinds_of_text(records: Records) -> dict[str, list[str]]:
    kinds = defaultdict(list)
    for record in records:
        kinds[kind_of(record)].append(record["text"])
    everything = [text for kind, texts in kinds.items() if kind != "not English" for text in texts]
    everything = random.Random(0).sample(everything, len(everything))
    spelt = {
        "all American": in_one_spelling(everything, 0),
        "all British": in_one_spelling(everything, 1),
    }
    return {**kinds, "mixed": everything, **spelt}


def rate_cells(p_values: Any) -> str:
    """Each rate, marked if any one text's is significantly above nominal, over all texts tried."""
    hits = (np.asarray(p_values)[..., None] <= LEVELS).sum(0)
    is_above = stats.binom.sf(hits - 1, len(p_values), LEVELS).min(0) < 0.001 / len(hits)
    rates = hits.mean(0) / len(p_values) / LEVELS
    return " | ".join(
        f"{it:.2f}{' **above**' * int(above)}" for it, above in zip(rates, is_above, strict=True)
    )


def false_positives(records: Records) -> Iterator[str]:
    """The sites do not depend on the key, so they are counted once and tested under each."""
    samples, rng = [], random.Random(0)
    for kind, texts in kinds_of_text(records).items():
        available = sum(len(text.split()) for text in texts)
        sizes = dict.fromkeys(min(size, available) for size in SIZES)
        samples += [(kind, size, first_words(texts, size)) for size in sizes]
    chinese = [it.split(",") for it in CHINESE.split()]
    yield f"{KEYS:,} keys; rate / nominal, averaged over the sizes\n"
    yield "| Key | Text | Words | " + " | ".join(map(str, LEVELS)) + " | The paper's p < 1e-6 |"
    yield "|---" * 7 + "|"
    arms = [*SETTINGS.items(), ("Chinese, context mode", {"lexicon": chinese, "mode": "context"})]
    for name, fields in arms:
        chosen = [it for it in samples if (it[0] == "not English") == ("lexicon" in fields)]
        counter = wmrs._core.Scanner(
            [wmrs.Detector(random_key(rng, **fields))._native], False, True
        )
        sites = [
            counter.scan(wmrs._core.Documents.separate([*it[2]]), 0)["units"][0] for it in chosen
        ]
        keys = KEYS // (4 if fields.get("mode") == "context" else 1)
        p_values, papers = np.empty((2, keys, len(chosen)))
        for row in range(keys):
            detector = wmrs.Detector(random_key(rng, **fields))
            for column, entries in enumerate(sites):
                (tally := wmrs._core.Tally(detector._native)).add_entries(entries)
                found = lexical.Evidence.of(tally)
                p_values[row, column] = found.verdict.p_value
                papers[row, column] = found.paper["binomial_log10_p"] < -6
        for kind in dict.fromkeys(it[0] for it in chosen):
            columns = [at for at, it in enumerate(chosen) if it[0] == kind]
            cells = f"to {chosen[columns[-1]][1]:,} | {rate_cells(p_values[:, columns])}"
            yield f"| {name}, {keys:,} keys | {kind} | {cells} | {papers[:, columns].mean():.0%} |"


def unseen_prose(records: Records, remainders: Sequence[int] = (1, 3)) -> list[str]:
    """The lexicon was written and counted on the sources whose hash is even."""
    prose = (it for it in records if kind_of(it) not in ("code", "boilerplate", "not English"))
    return [it["text"] for it in prose if source_hash(it) % 4 in remainders]


def power(records: Records, trials: int = 200) -> Iterator[str]:
    texts, rng = unseen_prose(records), random.Random(1)
    yield "| Key | Marked | Words | p < 1e-6 | Median log10 p | Target |\n" + "|---" * 6 + "|"
    for name, share, words, target in TRIALS:
        log10_p = []
        for _ in range(trials):
            key = random_key(rng, **SETTINGS[name])
            marker, paragraphs = (
                lexical.Marker(key),
                first_words(rng.sample(texts, len(texts)), words),
            )
            mixed = [marker.mark(it) if rng.random() < share else it for it in paragraphs]
            log10_p.append(lexical.evidence(key, mixed).verdict.log10_p)
        found = 100 * np.mean(np.array(log10_p) < -6)
        goal = "" if target is None else f"{target}%{' **missed**' * int(found < target)}"
        figures = f"{found:.1f}% | {np.median(log10_p):.1f}"
        yield f"| {name} | {share:.0%} | {words:,} | {figures} | {goal} |"


def quality(texts: Sequence[str], edits_file: Path) -> Iterator[str]:
    """Writes 300 random edits to label, and measures perplexity. Each text has its own key."""
    rng, edits, pairs = random.Random(2), [], []
    for text in texts:
        marker = lexical.Marker(random_key(rng))
        for start, end, old, new in marker.edits(text):
            if old.lower() not in ("a", "an"):
                left, right = text[max(start - 150, 0) : start], text[end : end + 150]
                edits.append({"before": left, "old": old, "new": new, "after": right})
        pairs += [(it, marker.mark(it)) for it in text.split("\n\n") if 40 < len(it.split()) < 150]
    edits_file.parent.mkdir(parents=True, exist_ok=True)
    edits_file.write_text("".join(json.dumps(it) + "\n" for it in rng.sample(edits, 300)))
    words = sum(len(text.split()) for text in texts)
    yield f"{1000 * len(edits) / words:.1f} edits in 1,000 words; 300 of them are in {edits_file}"
    changed = [pair for pair in pairs if pair[0] != pair[1]]
    before, after = (
        np.array(log_perplexity(it)) for it in zip(*rng.sample(changed, 300), strict=True)
    )
    rise, share = after - before, len(changed) / len(pairs)
    yield (
        f"GPT-2 perplexity of 300 changed paragraphs: {np.exp(before.mean()):.2f} to "
        f"{np.exp(after.mean()):.2f}, +{np.expm1(rise.mean()):.1%} ± {1.96 * stats.sem(rise):.1%}; "
        f"{share:.0%} of paragraphs change, so +{np.expm1(share * rise.mean()):.1%} over all"
    )


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--only", choices=["false-positives", "power", "quality"])
    options.add_argument("--edits", type=Path, default=Path("out/edits.jsonl"))
    given = options.parse_args()
    records = read_records(given.corpus)
    parts = {
        "false-positives": false_positives(records),
        "power": power(records),
        "quality": quality(unseen_prose(records, [3]), given.edits),
    }
    for name in [given.only] if given.only else parts:
        for line in (*parts[name], ""):
            print(line, flush=True)


if __name__ == "__main__":
    main()
