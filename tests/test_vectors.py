"""Known answers from the peers, from real GPUs, and for the frozen `greenlist` scheme."""

import json

import numpy as np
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
    "markllm_kgw",
    "markllm_unigram",
]
CASES = [case for name in FILES for case in vectors(name)]


def named(cases):
    return pytest.mark.parametrize("case", cases, ids=lambda case: case["name"])


def split(case):
    cut = case.get("prompt_len", 0)
    return {"text_or_ids": case["ids"][cut:], "prompt": case["ids"][:cut] or None}


def check_counts(case):
    for count in {"all", "peer", "distinct"} & case["expect"].keys():
        expected = case["expect"][count]
        verdict = wmrs.Detector(key_of(case), count=count).detect(**split(case))
        assert verdict.scored == expected["n"]
        assert verdict.score == pytest.approx(expected["score"], rel=1e-9)
        if "z" in expected:
            assert verdict.z == pytest.approx(expected["z"], rel=1e-9, abs=1e-12)
        # vLLM's p for two keys is an approximation.
        if "gumbel" in case["scheme"] and "alpha" not in case["params"]:
            assert verdict.p_value == pytest.approx(expected["p"], rel=1e-9)


def grades(key, case):
    tokens = wmrs.Detector(key, count="all").explain(**split(case)).tokens
    first = case["first"] - case.get("prompt_len", 0)
    assert all(it.score is None for it in tokens[:first])
    return [it.score for it in tokens[first:]]


@named(vectors("synthid_hf") + vectors("synthid_deepmind"))
def test_synthid_g_values(case):
    check_counts(case)
    bits = np.array([[*map(int, mark)] for mark in case["marks"]])
    assert grades(key_of(case), case) == bits.sum(1).tolist()
    tokens = wmrs.Detector(key_of(case), count="peer").explain(case["ids"]).tokens
    assert "".join(str(int(it.counted)) for it in tokens[case["first"] :]) == case["counted"]
    if case["scheme"] == "synthid_hf":
        for layer, secret in enumerate(case["params"]["secrets"]):
            assert grades(key_of(case, secrets=[secret]), case) == bits[:, layer].tolist()
        return
    key, expected = key_of(case, statistic="weighted_mean"), case["expect"]["peer"]
    weights = np.linspace(10, 1, bits.shape[1])
    deviation = np.linalg.norm(weights) / weights.sum() / 2 / expected["n"] ** 0.5
    z = wmrs.Detector(key, count="peer").detect(case["ids"]).z
    assert 0.5 + z * deviation == pytest.approx(expected["weighted_mean"], rel=1e-6)


@named(vectors("vllm_gumbel") + vectors("sglang_gumbel"))
def test_gumbel_draws(case):
    def of_vllm(marks):
        return -np.log1p(-((np.array(marks) + 1) / (2**24 + 1)).astype("f4").astype("f8"))

    check_counts(case)
    if case["scheme"] == "vllm_gumbel":
        alpha = case["params"].get("alpha", 0)
        expected = (1 - alpha) * of_vllm(case["marks"]) + alpha * of_vllm(case.get("marks_b", 0))
    else:
        both = np.array([case["marks"], case.get("marks_b", case["marks"])])
        both = -np.log1p(-(both + 0.5) / 2**32)
        # The vectors do not say which key a token took, but their sums depend on it.
        expected = np.where(np.isclose(both[0], grades(key_of(case), case)), *both)
    assert grades(key_of(case), case) == pytest.approx(expected, rel=1e-13)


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
    assert len(cases) == 33
    for case in cases:
        check_counts(case)


@named(vectors("embed"))
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_a_marking_step_equals_the_peers(case, dtype):
    size, expected = case["params"]["vocab_size"], case["expect"]
    logits = (8 * (7919 * torch.arange(size) % size) / size).to(dtype)[None]
    marked = logits_processor(key_of(case))(torch.tensor([case["ids"]]), logits)
    if "token" in expected:
        assert marked[0].isfinite().nonzero().tolist() == [[expected["token"]]]
    elif "top_ids" in expected:
        probabilities, ids = marked[0].softmax(0).topk(5)
        assert ids.tolist() == expected["top_ids"]
        assert probabilities.tolist() == pytest.approx(expected["top_probs"], rel=1e-4)
    else:
        ids = (marked != logits)[0].nonzero().flatten().tolist()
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
