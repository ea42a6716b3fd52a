"""Known answers from the peers, from real GPUs, and for the frozen `greenlist` scheme."""

import json

import pytest
import torch
import wmrs
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from support import SHARED_DATA, key_of, needs_shared, vectors
from wmrs import _core
from wmrs.embed import logits_processor

FILES = [
    "greenlist",
    "kgw_simple",
    "kgw_extended",
    "tgi",
    "hf_lefthash",
    "hf_selfhash",
    "cuda_model",
]
CASES = [case for name in FILES for case in vectors(name)]


def named(cases):
    return pytest.mark.parametrize("case", cases, ids=lambda case: case["name"])


def check_counts(case):
    for count in {"all", "peer", "distinct"} & case["expect"].keys():
        expected = case["expect"][count]
        verdict = wmrs.Detector(key_of(case), count=count).detect(case["ids"])
        assert (verdict.scored, verdict.score) == (expected["n"], expected["score"])
        if "z" in expected:
            assert verdict.z == pytest.approx(expected["z"], rel=1e-9, abs=1e-12)


@named(CASES)
def test_marks_and_counts(case):
    check_counts(case)
    for cache_bytes in (0, 1 << 30):
        detector = wmrs.Detector(key_of(case), count="all", cache_bytes=cache_bytes)
        scores = [token.score for token in detector.explain(case["ids"]).tokens]
        assert scores == [None] * case["first"] + [int(mark) for mark in case["marks"]]


@needs_shared
def test_real_gpu_output():
    cases = json.loads((SHARED_DATA / "cuda_published.json").read_text())["cases"]
    cases = [case for case in cases if case["scheme"] in _core.SCHEMES]
    assert len(cases) >= 20
    for case in cases:
        check_counts(case)


@named([case for case in vectors("embed") if case["scheme"] in _core.SCHEMES])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_marking_biases_the_same_ids_as_the_peer(case, dtype):
    size = case["params"]["vocab_size"]
    logits = (8 * (7919 * torch.arange(size) % size) / size).to(dtype)[None]
    marked = logits_processor(key_of(case))(torch.tensor([case["ids"]]), logits)
    ids = (marked != logits)[0].nonzero().flatten().tolist()
    expected = case["expect"]
    assert (len(ids), sum(ids)) == (expected["count"], expected["id_sum"])
    assert ids[: len(expected["lowest"])] == expected["lowest"]


@named([case for case in vectors("primitives") if case["params"]["op"] == "perm"])
def test_permutations(case):
    entries = _core.randperm(int(case["params"]["seed"]), case["params"]["n"]).tolist()
    assert {"head": entries[:10], "tail": entries[-4:]} == case["expect"]


@named(vectors("normalizer_unicode"))
def test_the_original_unicode_normalizer(case):
    assert _core.normalize(case["text"], "unicode", None) == case["expect"]["text"]


def specified_mark(params, context, token):
    """docs/schemes.md, word for word, on OpenSSL's AES."""
    aes = Cipher(algorithms.AES(bytes.fromhex(params["secret"])), modes.ECB()).encryptor()

    def block(seed, value, purpose):
        tail = bytes([len(context), purpose, 0, 0])
        return aes.update(seed.to_bytes(8, "little") + value.to_bytes(4, "little") + tail)

    seed = 0
    for id in context[:3]:
        seed = seed * 2**21 + id
    for id in context[3:]:
        seed = int.from_bytes(block(seed, id, 1)[:8], "little")
    lane = block(seed, token // 8, 0)[2 * (token % 8) :][:2]
    return int(int.from_bytes(lane, "little") < int(params["gamma"] * 65536))


@named(vectors("greenlist"))
def test_the_frozen_vectors_follow_the_specification(case):
    ids, width = case["ids"], case["params"]["context_width"]
    marks = [
        specified_mark(case["params"], ids[i - width : i], ids[i]) for i in range(width, len(ids))
    ]
    assert "".join(map(str, marks)) == case["marks"]
