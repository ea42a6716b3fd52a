"""Writes corpus.jsonl: a chat model's replies, every other one marked with key.toml."""

import json
from pathlib import Path

import torch
import wmrs
from wmrs.embed.generation import Generator

HERE = Path(__file__).parent
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PROMPTS = [
    "Describe a morning in a fishing village.",
    "Why do leaves change colour in autumn?",
    "Give advice to someone who is learning to cook.",
    "Tell a story about a clockmaker.",
    "What makes a city pleasant to live in?",
    "Explain how a library could attract more visitors.",
    "Write a review of an imaginary novel.",
    "How should I prepare for a long bicycle trip?",
]


def main() -> None:
    torch.manual_seed(0)
    key = wmrs.Key.load(HERE / "key.toml")
    no_mark = wmrs.Key.from_dict(key.to_dict(secret=True) | {"delta": 0})
    replies = {
        name: list(Generator(each, MODEL).replies(PROMPTS, temperature=0.7, top_p=0.9))
        for name, each in [("marked", key), ("unmarked", no_mark)]
    }
    with (HERE / "corpus.jsonl").open("w", encoding="utf-8") as corpus:
        for number in range(len(PROMPTS)):
            for name, texts in replies.items():
                print(json.dumps({"id": f"{name}-{number}", "text": texts[number]}), file=corpus)


if __name__ == "__main__":
    main()
