"""How often each scheme flags human text, over many keys. Prints the table of docs/accuracy.md."""

import random
from typing import Any

import numpy as np
import wmrs
from common import GPT2, false_positive_cell, id_rows, parser, read_texts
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
    arguments = options.parse_args()
    sets = batches(id_rows(read_texts(arguments.corpus), GPT2, 256), arguments.texts)
    rng = random.Random(0)

    print(f"{arguments.keys} keys x {len(sets['loops'])} texts; rate / nominal, 99.9% interval\n")
    print("| Scheme | Texts | 1e-2 | 1e-3 | 1e-4 | Worst key at 1e-2 |\n|---|---|---|---|---|---|")
    for name, fields in SCHEMES.items():
        rates: dict[str, list[Any]] = {kind: [] for kind in sets}
        for _ in range(arguments.keys):
            native = fields["scheme"] == "greenlist"
            secret = rng.randbytes(32).hex() if native else rng.getrandbits(43) | 1
            more = {"secret": secret, "vocab_size": 50257, "special_ids": [PAD]}
            detector = wmrs.Detector(wmrs.Key.from_dict(fields | more), threads=arguments.threads)
            for kind, ids in sets.items():
                p_values = detector.detect_batch(ids).p_value
                rates[kind].append([np.mean(p_values <= level) for level in LEVELS])
        for kind, by_key in rates.items():
            columns = np.array(by_key).T
            cells = " | ".join(map(false_positive_cell, columns, LEVELS))
            print(f"| {name} | {kind} | {cells} | {columns[0].max() / LEVELS[0]:.1f} |", flush=True)


if __name__ == "__main__":
    main()
