"""Prints the seconds that `tokenizers` 1.x alone takes: TOKENIZER CORPUS THREADS.

speed_scan.py runs it in an environment of its own, since transformers pins an older release.
"""

import json
import sys
import time
from pathlib import Path
from typing import Any

import tokenizers

# The fastest of the sizes from 64 to 4096, within the noise.
BATCH = 256


def main() -> None:
    library: Any = tokenizers
    library.set_max_threads(int(sys.argv[3]))
    tokenizer = library.Tokenizer.from_file(sys.argv[1]).compile()
    with Path(sys.argv[2]).open("rb") as lines:
        texts = [json.loads(line)["text"] for line in lines]
    started = time.perf_counter()
    for at in range(0, len(texts), BATCH):
        tokenizer.encode_batch(texts[at : at + BATCH], add_special_tokens=False)
    print(time.perf_counter() - started)


if __name__ == "__main__":
    main()
