"""How often each scheme flags human text, over many keys. Prints the table of docs/accuracy.md."""

import random
import re
from collections import defaultdict
from typing import Any

import numpy as np
import wmrs
from common import GPT2, false_positive_cell, id_rows, parser, read_texts, seeded_key
from numpy.typing import NDArray

LEVELS = (1e-2, 1e-3, 1e-4)
PAD = 50256
CPU: dict[str, Any] = {"device": "cpu"}
CUDA: dict[str, Any] = {"device": "cuda", "gpu_threads": 221184}
SCHEMES: dict[str, dict[str, Any]] = {
    "`greenlist`": {"scheme": "greenlist"},
    "`kgw_simple`": {"scheme": "kgw_simple", **CPU},
    "`kgw_extended` selfhash": {"scheme": "kgw_extended", **CPU},
    "`kgw_extended` minhash, CUDA": {"scheme": "kgw_extended", "prf": "minhash", **CUDA},
    "`hf_lefthash`": {"scheme": "hf_lefthash", **CPU},
    "`hf_lefthash`, CUDA": {"scheme": "hf_lefthash", **CUDA},
    "`hf_selfhash`, width 4": {"scheme": "hf_selfhash", "context_width": 4, **CPU},
    "`hf_selfhash`, width 4, CUDA": {"scheme": "hf_selfhash", "context_width": 4, **CUDA},
    "`hf_selfhash`, width 1": {"scheme": "hf_selfhash", **CUDA},
    "`bands`": {"scheme": "bands"},
    "`dlm_kgw`": {"scheme": "dlm_kgw"},
    "`markllm_kgw`": {"scheme": "markllm_kgw", **CUDA},
    "`markllm_unigram`": {"scheme": "markllm_unigram"},
    "`synthid_hf`": {"scheme": "synthid_hf"},
    "`synthid_hf` weighted, CUDA": {"scheme": "synthid_hf", "statistic": "weighted_mean", **CUDA},
    "`synthid_deepmind`": {"scheme": "synthid_deepmind"},
    "`synthid_deepmind` weighted": {"scheme": "synthid_deepmind", "statistic": "weighted_mean"},
    "`vllm_gumbel`": {"scheme": "vllm_gumbel"},
    "`vllm_gumbel`, two keys": {"scheme": "vllm_gumbel", "alpha": 0.1},
    "`sglang_gumbel`": {"scheme": "sglang_gumbel"},
}


def batches(rows: NDArray[np.int64], count: int) -> dict[str, NDArray[np.int64]]:
    rng = np.random.default_rng(0)
    rows = rows[rng.permutation(len(rows))[:count]]
    places = np.arange(rows.shape[1])
    return {
        "padded prose": np.where(places < rng.integers(64, 257, (len(rows), 1)), rows, PAD),
        "loops": np.take_along_axis(rows, places % rng.integers(8, 33, (len(rows), 1)), axis=1),
    }


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--keys", type=int, default=100)
    options.add_argument("--texts", type=int, default=10_000)
    options.add_argument("--threads", type=int)
    options.add_argument("--only", default="", help="a pattern for the schemes' names")
    arguments = options.parse_args()
    texts = read_texts(arguments.corpus)
    sets = batches(id_rows(texts, GPT2, 256), arguments.texts)
    sets["2,048 tokens"] = id_rows(texts, GPT2, 2048)

    counts = ", ".join(f"{len(rows):,} ({kind})" for kind, rows in sets.items())
    print(f"{arguments.keys} keys x texts: {counts}; rate / nominal, 99.9% interval\n")
    print("| Scheme | Texts | 1e-2 | 1e-3 | 1e-4 | Worst key at 1e-2 |\n|---|---|---|---|---|---|")
    for name in filter(re.compile(arguments.only).search, SCHEMES):
        rates, rng = defaultdict(list), random.Random(name)
        for _ in range(arguments.keys):
            key = seeded_key(rng, vocab_size=50257, special_ids=[PAD], **SCHEMES[name])
            detector = wmrs.Detector(key, LEVELS[0], threads=arguments.threads)
            # Long texts drift most under a key with one list, which has a stricter threshold.
            for kind in [*sets][: 2 + name.endswith(("unigram`", "width 1"))]:
                found = detector.detect_batch(sets[kind])
                shares = [np.mean(found.p_value <= level) for level in LEVELS]
                rates[kind].append([*shares, np.mean(found.status == "watermarked")])
        for kind, by_key in rates.items():
            *columns, flagged = np.array(by_key).T
            cells = " | ".join(map(false_positive_cell, columns, LEVELS))
            worst, by_status = (f"{it.max() / LEVELS[0]:.1f}" for it in (columns[0], flagged))
            worst += f", flagged {by_status}" * (worst != by_status)
            print(f"| {name} | {kind} | {cells} | {worst} |", flush=True)


if __name__ == "__main__":
    main()
