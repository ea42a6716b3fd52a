"""Data and builders that the tests share."""

import gzip
import json
import random
import subprocess
import sys
from functools import cache
from pathlib import Path

import pytest
import wmrs
from wmrs import _core, peers

ROOT = Path(__file__).parent.parent
SHARED_DATA = ROOT.parent / "shared" / "data"
GPT2 = "distilbert/distilgpt2"
CHAT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
SECRET = "5ec2e7" * 10 + "beef"

needs_shared = pytest.mark.skipif(not SHARED_DATA.exists(), reason="needs ../shared/data")

PARAGRAPH = (
    "The ferry left the harbour an hour late, and nobody on board seemed to mind very much. "
    "A woman near the stern was peeling oranges for three children, who threw the rind to the "
    "gulls and counted how many of them caught it. Further along the rail two engineers argued "
    "about a bridge that neither of them had seen, drawing its towers on the back of a menu. "
    "By noon the coast had sunk to a grey line, the wind had gone round to the north, and the "
    "steward came out with blankets, which he handed over as though they were his own."
)


def vectors(name):
    return json.loads((ROOT / "tests" / "vectors" / f"{name}.json").read_text("utf-8"))["cases"]


def key_of(case, **fields):
    return wmrs.Key.from_dict({"scheme": case["scheme"], **case["params"], **fields})


def peer_key(scheme="hf_lefthash", **fields):
    defaults = {"secret": "15485863", "vocab_size": 1000, "device": "cpu"}
    return wmrs.Key.from_dict({"scheme": scheme, **defaults, **fields})


def native_key(**fields):
    return wmrs.Key.from_dict({"scheme": "greenlist", "secret": SECRET, **fields})


def engine_key(seed, scheme, **fields):
    """A key of any token scheme, with a secret that `seed` decides."""
    rng = random.Random(seed)
    secrets = {"secret": rng.getrandbits(43) | 1}
    if scheme.startswith("synthid"):
        secrets = {"secrets": [rng.getrandbits(63) for _ in range(30)]}
    elif scheme in ("greenlist", "bands"):
        secrets = {"secret": rng.randbytes(32).hex()}
    device = {"device": "cpu"} if peers.uses_torch_generator(scheme) else {}
    return wmrs.Key.from_dict({"scheme": scheme} | secrets | device | fields)


def sampled_ids(key, length, seed=0, choices=None):
    """What a model writes under any key, if it hesitates among 30 of `choices` at every step."""
    import numpy as np

    marker, rng = _core.Marker(key._native), np.random.default_rng(seed)
    choices = np.arange(1, key.vocab_size) if choices is None else np.asarray(choices)
    ids = rng.choice(choices, 4).tolist()
    while len(ids) < length:
        logits, marked = np.full((2, 1, key.vocab_size), -np.inf, np.float32)
        candidates = rng.choice(choices, 30, replace=False)
        logits[0, candidates] = 0
        marker.bias(np.array([ids]), logits, marked)
        ids.append(int(candidates[np.argmax(marked[0, candidates] + rng.gumbel(size=30))]))
    return ids


@cache
def prose(language):
    with gzip.open(SHARED_DATA / f"prose-{language}.jsonl.gz") as lines:
        return [json.loads(line) for line in lines]


def marked_ids(key, length, seed=0, choices=None, start=None):
    """A sequence in which every token after the first few is green."""
    import numpy as np

    marker, rng = _core.Marker(key._native), random.Random(seed)
    choices = np.arange(1, key.vocab_size) if choices is None else np.asarray(choices)
    ids = list(start or (int(rng.choice(choices)) for _ in range(4)))
    while len(ids) < length:
        mask = marker.masks(np.array([ids]), key.vocab_size)[0]
        green = np.unpackbits(mask, bitorder="little")[choices] == 1
        ids.append(int(rng.choice(choices[green])))
    return ids


@cache
def auto_tokenizer(name):
    from transformers import AutoTokenizer

    return AutoTokenizer.from_pretrained(name)


@cache
def word_ids():
    vocabulary = auto_tokenizer(GPT2).get_vocab().items()
    is_word = lambda token: token[0] == "Ġ" and token[1:].isascii() and token[1:].isalpha()  # noqa: E731
    return sorted(id for token, id in vocabulary if is_word(token) and token[1:].islower())[:4000]


def marked_text(key, words=60, seed=0):
    """Marked word salad for a key with the GPT-2 tokenizer. It needs no model."""
    return auto_tokenizer(GPT2).decode(marked_ids(key, words, seed, word_ids()))


def plain_text(words=60, seed=0):
    return auto_tokenizer(GPT2).decode(random.Random(seed).choices(word_ids(), k=words))


def run(*arguments, stdin=b"", status=0, **options):
    """Runs the command, checks its exit status, and returns its stdout and stderr."""
    command = [sys.executable, "-m", "wmrs", *map(str, arguments)]
    done = subprocess.run(command, input=stdin, capture_output=True, **options)
    out, err = done.stdout.decode(), done.stderr.decode()
    assert done.returncode == status, err
    assert "Traceback" not in err
    return out, err
