"""`wmrs evaluate` on a chat model, for each scheme and strength of docs/choosing.md."""

import json
import random
from pathlib import Path
from typing import Any

import wmrs
from chat_replies import MODEL, PROSE_REQUESTS, SUBJECTS
from common import parser, read_records, seeded_key
from wmrs.embed.generation import Generator
from wmrs.evaluate import evaluate

KEYS: dict[str, dict[str, Any]] = {
    "greenlist, delta 2": {"delta": 2},
    "greenlist, delta 3": {"delta": 3},
    "greenlist, defaults": {},
    "greenlist, delta 6": {"delta": 6},
    "greenlist, gamma 0.5": {"gamma": 0.5},
    "greenlist, width 1": {"context_width": 1},
    "greenlist, width 4": {"context_width": 4},
    "hf_lefthash": {"scheme": "hf_lefthash"},
    "synthid_deepmind": {"scheme": "synthid_deepmind"},
    "vllm_gumbel": {"scheme": "vllm_gumbel"},
}


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--prompts", type=int, default=80)
    options.add_argument("--work", type=Path, default=Path("out/choosing"))
    given = options.parse_args()
    asks = [ask.format(subject) for subject in SUBJECTS.split(", ") for ask in PROSE_REQUESTS]
    keys: dict[str, wmrs.Key] = {
        name: seeded_key(random.Random(0), tokenizer=MODEL, vocab_size=49152, **fields)
        for name, fields in KEYS.items()
    }
    found = evaluate(
        keys,
        Generator(keys["vllm_gumbel"], MODEL, dtype="bfloat16"),
        random.Random(0).sample(asks, given.prompts),
        human=(it["text"] for it in read_records(given.corpus) if it.get("kind", "news") == "news"),
        progress=True,
        temperature=0.7,
        top_p=0.9,
        max_new_tokens=256,
        batch_size=40,
    )
    header, *rows = found.table()
    lines = (f"| {' | '.join(it)} |" for it in (header, ["---"] * len(header), *rows))
    print(found.caption(), "", *lines, sep="\n")
    found.report(given.work / "evaluation.html")
    (given.work / "evaluation.json").write_text(json.dumps(found.to_dict()))


if __name__ == "__main__":
    main()
