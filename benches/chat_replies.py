"""How often a marked chat reply of 300 tokens is found. Prints the table of docs/accuracy.md."""

import argparse
import html
import random
import re
import textwrap
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
import wmrs
from markdown_it import MarkdownIt
from scipy import stats
from wmrs.embed.generation import Generator
from wmrs.evaluate._quality import Judge

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
LENGTH = 300
BATCH = 40

SUBJECTS = (
    "photosynthesis, the French Revolution, buying a first home, running a marathon, volcanoes, "
    "growing tomatoes, the printing press, sleep, inflation, coral reefs, public speaking, "
    "the immune system, ancient Egypt, electric cars, playing the violin, remote work, bees, "
    "password security, a trip to Japan, the Moon landing, recycling, meditation, coffee, "
    "earthquakes, Shakespeare, machine learning, camping in winter, democracy, whales, film editing"
)
PROSE_REQUESTS = (
    "Explain {} in depth.",
    "Write a long blog post about {}.",
    "What should a beginner know about {}? Use headings and bullet points.",
    "Write a short story in which {} matters.",
    "Draft a speech for students on {}.",
    "What are the most common misconceptions about {}? Discuss each one.",
    "Write a letter to a friend describing what you learned about {}.",
    "Prepare a lesson plan on {}.",
)
PROGRAMS = (
    "a linked list, a CSV parser, merge sort, an LRU cache, a to-do list, matrix multiplication, "
    "a bank account, tic-tac-toe, a binary search tree, a word counter"
)
CODE_REQUESTS = tuple(
    f"Write {{}} in {name}, with tests." for name in ("Python", "Java", "C", "Go")
)

FORMS: dict[str, Callable[[str], str]] = {
    "Raw": lambda text: text,
    "Markdown rendered": lambda text: html.unescape(
        re.sub("<[^>]+>", "", MarkdownIt().render(text))
    ),
    "Wrapped at 72": lambda text: "\n".join(textwrap.fill(line, 72) for line in text.split("\n")),
}


def measure(prompts: list[str], fields: dict[str, Any], dtype: str) -> str:
    """One table row. Each batch of prompts gets its own key."""
    rng = random.Random(0)
    prompts = rng.sample(prompts, len(prompts))
    torch.manual_seed(0)
    found: list[list[bool]] = []
    z_scores, surprises, repeats = [], [], []
    for start in range(0, len(prompts), BATCH):
        secret = {"scheme": "greenlist", "secret": rng.randbytes(32).hex(), "tokenizer": MODEL}
        key = wmrs.Key.from_dict(secret | fields)
        generator, detector = Generator(key, MODEL, dtype=dtype), wmrs.Detector(key)
        sampling: dict[str, Any] = {"temperature": 0.7, "top_p": 0.9, "max_new_tokens": LENGTH}
        for reply in generator.replies(
            prompts[start : start + BATCH], batch_size=BATCH, **sampling
        ):
            if (length := len(detector.tokenize(reply))) >= LENGTH - 5:
                verdicts = detector.detect_batch([form(reply) for form in FORMS.values()])
                found.append([verdict.status == "watermarked" for verdict in verdicts])
                z_scores.append(verdicts[0].z)
                repeats.append(1 - verdicts[0].scored / length)
                surprises += Judge(generator.model, generator.tokenizer).log_perplexities([reply])

    def share(hits: int) -> str:
        low, high = stats.binomtest(hits, len(found)).proportion_ci()
        return f"{hits / len(found):.1%} ({low:.0%}–{high:.0%})"

    shares = " | ".join(share(int(hits)) for hits in np.sum(found, axis=0))
    quality = f"{np.exp(np.mean(surprises)):.2f} | {np.mean(repeats):.0%}"
    return f"{len(found)} | {shares} | {np.mean(z_scores):.1f} | {quality}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dtype", default="bfloat16")
    dtype = parser.parse_args().dtype
    prose = [ask.format(subject) for subject in SUBJECTS.split(", ") for ask in PROSE_REQUESTS]
    code = [ask.format(program) for program in PROGRAMS.split(", ") for ask in CODE_REQUESTS]

    print(f"| Replies | n | {' | '.join(FORMS)} | Mean z | Perplexity | Repeats |")
    print("|---" * (5 + len(FORMS)) + "|")
    for name, prompts, fields in [
        ("Prose, default key", prose, {}),
        ("Code, default key", code, {}),
        ("Prose, delta 2", prose[::3][:BATCH], {"delta": 2.0}),
        ("Prose, unmarked", prose[::3][:BATCH], {"delta": 0.0}),
    ]:
        print(f"| {name} | {measure(prompts, fields, dtype)} |", flush=True)


if __name__ == "__main__":
    main()
