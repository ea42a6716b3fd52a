"""Fine-tunes students on marked text and tests what they write, as in docs/lexical-results.md.

It keeps each student's samples in --work, so the same command goes on where one stopped.
"""

import hashlib
import json
import multiprocessing
import random
from argparse import Namespace
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib.pyplot as plt
import torch
import transformers
import wmrs
from common import parser, read_records, source_hash
from wmrs import lexical

STUDENT = "distilbert/distilgpt2"
TRAINING_KINDS, OTHER_KIND = ("speech", "wiki", "news"), "book"
LENGTH, ROWS_A_STEP, LEARNING_RATE = 128, 8, 3e-4
PROMPT_TOKENS, SAMPLE_TOKENS, SAMPLES_A_BATCH = 12, 84, 128
WORDNET_GROUPS = 24
SECRET = hashlib.sha256(b"extraction").hexdigest()


class Student(NamedTuple):
    share: float
    synonyms: int | None = None
    """The paper's M for a WordNet lexicon, or None for the built-in one."""


STUDENTS = [*map(Student, (1.0, 0.0, 0.5, 0.1)), *(Student(1.0, m) for m in (1, 2, 4))]


def paragraphs(given: Namespace, kinds: Sequence[str], is_held_out: bool) -> list[str]:
    records = (it for it in read_records(given.corpus) if it.get("kind", "news") in kinds)
    chosen = (
        it for it in records if OTHER_KIND in kinds or (source_hash(it) % 5 == 0) == is_held_out
    )
    found = [part for it in chosen for part in it["text"].split("\n\n") if len(part.split()) > 20]
    return random.Random(0).sample(found, len(found))


def key_of(given: Namespace, student: Student) -> wmrs.Key:
    """With the word counts of the owner's unmarked text. Every M has the same adjectives."""
    texts, groups = paragraphs(given, TRAINING_KINDS, False), None
    if student.synonyms:
        widest = lexical.wordnet_groups(texts, given.wordnet, WORDNET_GROUPS, 4)
        groups = [[group[0], *group[-student.synonyms :]] for group in widest]
    return lexical.generate_key(groups, corpus=texts, secret=SECRET, language="en")


def fine_tune(model: Any, ids: torch.Tensor) -> None:
    batches = ids[: len(ids) // LENGTH * LENGTH].view(-1, LENGTH).split(ROWS_A_STEP)
    optimizer = torch.optim.AdamW(model.parameters(), LEARNING_RATE, fused=True)
    schedule = transformers.get_linear_schedule_with_warmup(optimizer, 5, len(batches))
    for batch in batches:
        with torch.autocast("cpu", torch.bfloat16):
            model(batch, labels=batch).loss.backward()
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()


@torch.no_grad()
def continuations(model: Any, prompts: torch.Tensor) -> torch.Tensor:
    """Top-50 sampling at temperature 1."""
    cache, latest, written = transformers.DynamicCache(), prompts, []
    for _ in range(SAMPLE_TOKENS):
        best, ids = model(latest, past_key_values=cache, logits_to_keep=1).logits[:, -1].topk(50)
        latest = ids.gather(1, best.float().softmax(-1).multinomial(1))
        written.append(latest)
    return torch.cat(written, 1)


def samples_of(given: Namespace, student: Student) -> dict[str, list[str]]:
    """What the student writes after unmarked prompts of its own domain, and of another."""
    # The most frequent adjectives take far less text to learn, and to see.
    tokens, samples = (it // (4 if student.synonyms else 1) for it in (given.tokens, given.samples))
    path = given.work / f"{tokens}-{samples}-{student.share}-{student.synonyms}.json"
    if not path.exists():
        torch.set_num_threads(1)
        torch.manual_seed(0)
        transformers.logging.set_verbosity_error()
        tokenizer: Any = transformers.AutoTokenizer.from_pretrained(STUDENT)
        model: Any = transformers.AutoModelForCausalLM.from_pretrained(STUDENT)
        marker, rng = lexical.Marker(key_of(given, student)), random.Random(1)
        texts = paragraphs(given, TRAINING_KINDS, False)
        mixed = "\n".join(marker.mark(it) if rng.random() < student.share else it for it in texts)
        fine_tune(model, torch.tensor(tokenizer(mixed).input_ids[:tokens]))
        model, found = model.bfloat16(), {}
        for domain, kinds in {"same domain": TRAINING_KINDS, "fiction": [OTHER_KIND]}.items():
            starts = tokenizer(rng.choices(paragraphs(given, kinds, True), k=samples)).input_ids
            batches = torch.tensor([it[:PROMPT_TOKENS] for it in starts]).split(SAMPLES_A_BATCH)
            written = torch.cat([continuations(model, batch) for batch in batches])
            found[domain] = tokenizer.batch_decode(written, skip_special_tokens=True)
        path.write_text(json.dumps(found))
    return dict(json.loads(path.read_text()))


def plot(results: dict[Student, dict[str, lexical.Evidence]], path: Path) -> None:
    figure, panels = plt.subplots(1, 2, figsize=(10, 4), sharey=True, layout="constrained")
    by_mix = {100 * it.share: it for it in sorted(it for it in STUDENTS if not it.synonyms)}
    by_size = {float(it.synonyms): it for it in STUDENTS if it.synonyms}
    labels = "marked share of the training text (%)", f"M, with {WORDNET_GROUPS} WordNet groups"
    for panel, students, label in zip(panels, (by_mix, by_size), labels, strict=True):
        for domain, style in {"same domain": "o-", "fiction": "s--"}.items():
            evidence = [-results[it][domain].verdict.log10_p for it in students.values()]
            panel.plot([*students], evidence, style, label=f"prompts: {domain}")
        panel.axhline(6, color="grey", linestyle=":", label="p = 1e-6")
        panel.set(xlabel=label, xticks=[*students])
    panels[0].set_ylabel("evidence, -log10 p")
    panels[0].legend()
    figure.savefig(path, dpi=90)


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--wordnet", type=Path, default=Path("/usr/share/wordnet"))
    options.add_argument("--work", type=Path, default=Path("out/extraction"))
    options.add_argument("--tokens", type=int, default=160_000, help="to train each student on")
    options.add_argument("--samples", type=int, default=1024, help="for each student and domain")
    given = options.parse_args()
    given.work.mkdir(parents=True, exist_ok=True)
    with multiprocessing.get_context("spawn").Pool() as pool:
        samples = dict(
            zip(STUDENTS, pool.map(partial(samples_of, given), STUDENTS, 1), strict=True)
        )

    print("| Lexicon | Marked | Prompts | Words | Groups seen | Hit rate | log10 p | Floor |")
    print("|---" * 8 + "|")
    results: dict[Student, dict[str, lexical.Evidence]] = {}
    for student in sorted(STUDENTS, key=lambda it: (it.synonyms or 0, it.share)):
        name = f"WordNet, M = {student.synonyms}" if student.synonyms else "built-in"
        for domain, texts in samples[student].items():
            found = results.setdefault(student, {})[domain] = lexical.evidence(
                key_of(given, student), texts
            )
            words = sum(len(it.split()) for it in texts)
            print(
                f"| {name} | {student.share:.0%} | {domain} | {words:,} "
                f"| {len(found.groups)} | {found.paper['hit_rate']:.2f} "
                f"| {found.verdict.log10_p:.1f} | {found.log10_floor:.1f} |"
            )
    plot(results, given.work / "extraction.png")


if __name__ == "__main__":
    main()
