import itertools
import math
import random

import mpmath
import numpy as np
import pytest
import torch
import wmrs
from corpora import write
from scipy import stats
from support import GPT2, engine_key, marked_ids, native_key, needs_shared, peer_key, prose
from wmrs import _core
from wmrs.scan import scan


def exact_tail(k, n, p):
    """P(X >= k) by summing the masses away from the mean, at 40 digits."""
    p = mpmath.mpf(p)
    if 0 < k <= n * p:
        return 1 - exact_tail(n - k + 1, n, 1 - p)
    term = total = mpmath.binomial(n, k) * p**k * (1 - p) ** (n - k)
    while k < n and term > total * 1e-16:
        term *= (n - k) * p / ((k + 1) * (1 - p))
        total, k = total + term, k + 1
    return total


@pytest.mark.parametrize("n", [1, 2, 17, 18, 500, 10**4, 10**6, 10**9])
@pytest.mark.parametrize("gamma", [0.001, 0.25, 0.29, 0.5, 0.9])
def test_the_tail_equals_mpmath(n, gamma):
    deviation = math.sqrt(n * gamma * (1 - gamma))
    counts = {round(n * gamma + z * deviation) for z in (-6, 0.3, 4.3, 30, 300)} | {1, n - 1, n}
    for k in (k for k in counts if 1 <= k <= n):
        with mpmath.workdps(40):
            expected = float(mpmath.log10(exact_tail(k, n, gamma)))
        # An error of 4e-10 in log10 p is 1e-9 of p. Far below underflow, 1e-12 of log10 p applies.
        assert _core.binomial_log10_tail(k, n, gamma) == pytest.approx(
            expected, abs=4e-10, rel=1e-12
        )


def test_a_verdict_holds_scipys_tail():
    ids = random.Random(0).choices(range(1000), k=400)
    verdict = wmrs.Detector(native_key(gamma=0.3)).detect(ids)
    assert verdict.p_value == pytest.approx(stats.binom.sf(verdict.score - 1, verdict.scored, 0.3))
    assert verdict.z == pytest.approx((verdict.score - 0.3 * 398) / math.sqrt(398 * 0.21))


def test_overwhelming_evidence_keeps_its_logarithm():
    key = native_key(vocab_size=5000)
    verdict = wmrs.Detector(key).detect(marked_ids(key, 2000))
    assert verdict.p_value == 0
    assert verdict.log10_p == pytest.approx(verdict.score * math.log10(0.25), rel=0.01)


def test_too_short_means_that_no_such_text_could_pass():
    key = native_key(vocab_size=1000)
    ids = marked_ids(key, 30, start=[1, 2])
    # 0.25^8 is above 1e-5, and 0.25^9 below it.
    assert wmrs.Detector(key).detect(ids[:10]).status == "too_short"
    assert wmrs.Detector(key).detect(ids[:11]).status == "watermarked"
    # n green tokens give z = sqrt(3n), which must be strictly above the threshold.
    assert wmrs.Detector(key, z_threshold=6).detect(ids[:14]).status == "too_short"
    assert wmrs.Detector(key, z_threshold=6).detect(ids[:15]).status == "watermarked"


def test_a_loop_counts_once():
    ids = [5, 6, 7] * 200
    for key in (native_key(), peer_key(), peer_key("hf_selfhash", context_width=4)):
        assert wmrs.Detector(key).detect(ids).scored == 3
        assert wmrs.Detector(key, count="all").detect(ids).scored > 590


def test_wide_lefthash_counts_each_pair_once():
    ids = [id for filler in range(10, 60) for id in (filler, 1, 2)]
    key = peer_key(context_width=3)
    assert wmrs.Detector(key).detect(ids).scored == len(set(itertools.pairwise(ids[2:])))


@pytest.mark.parametrize("prf", ["additive", "multiplicative", "minfunc", "skipgram", "minhash"])
def test_seeds_that_ignore_the_secret_carry_no_evidence(prf):
    key = peer_key("kgw_extended", prf=prf, context_width=2)
    tokens = wmrs.Detector(key).explain([0, 0, 7]).tokens
    assert [token.role for token in tokens] == ["context", "context", "unkeyed"]


@pytest.mark.parametrize(("prf", "width"), [("multiplicative", 4), ("noncomm", 32)])
def test_seeds_that_factors_of_two_have_emptied_carry_no_evidence(prf, width):
    """Any odd secret times 2^31 is the same seed, so this text is green under nearly every key."""
    known, rng = _core.randperm(2**31, 2000)[:500].tolist(), random.Random(0)
    ids = [id for token in known[:40] for id in (256, 256, 256, 128, token)]
    ids = rng.choices(known, k=2000) if prf == "noncomm" else ids
    fields = {"prf": prf, "context_width": width, "vocab_size": 2000}
    keys = (peer_key("kgw_extended", secret=rng.getrandbits(31) | 1, **fields) for _ in range(60))
    assert sum(wmrs.Detector(key).detect(ids).p_value <= 0.01 for key in keys) <= 3


def test_an_even_secret_keeps_its_evidence():
    assert wmrs.Detector(peer_key(secret=3 << 20)).detect(list(range(1, 100))).scored == 98


def test_tokens_that_most_public_lists_hold_frame_nobody(tmp_path):
    """MarkLLM's seeds lie below the vocabulary's size, so anyone can make all its lists."""
    size, generator = 4001, torch.Generator()
    lists = [torch.randperm(size, generator=generator.manual_seed(it)) for it in range(size)]
    luckiest = torch.stack(lists)[:, : size // 2].flatten().bincount().topk(100).indices.tolist()
    ids = [token for pair in itertools.combinations(luckiest, 2) for token in pair]
    keys = [engine_key(seed, "markllm_kgw", vocab_size=size, gamma=0.5) for seed in range(40)]
    found = [wmrs.Detector(key).detect(ids) for key in keys]
    assert np.mean([it.z for it in found]) > 2.5
    assert min(it.p_value for it in found) > 0.01

    corpus = write(tmp_path / "a.jsonl", [{"text": ids}])
    assert scan(keys[0], corpus, pool=True).pooled["p_value"] == found[0].p_value


@pytest.mark.parametrize(
    ("fields", "lists"),
    [
        ({"scheme": "markllm_kgw"}, 50257),
        ({"scheme": "kgw_extended", "prf": "minhash", "context_width": 4}, 250_000),
        ({"scheme": "kgw_extended", "prf": "additive", "context_width": 4}, 2**64),
    ],
)
def test_only_a_long_text_gets_the_tail_for_public_lists(fields, lists):
    key, rng = engine_key(1, vocab_size=50257, gamma=0.25, **fields), np.random.default_rng(2)
    for length, count in itertools.product((400, 8000), ("distinct", "all")):
        found = wmrs.Detector(key, count=count).detect(rng.integers(50257, size=length))
        stray = max((2 * math.log(lists) / lists) ** 0.5 - 0.5 / found.scored**0.5, 0) * (
            count == "distinct"
        )
        tail = stats.binom.sf(found.score - 1, found.scored, 0.25 + stray * (3 / 16) ** 0.5)
        assert found.p_value == pytest.approx(tail, rel=1e-9)


SCHEMES = [
    {"scheme": "greenlist"},
    {"scheme": "kgw_simple", "device": "cpu"},
    {"scheme": "kgw_extended", "device": "cpu"},
    {"scheme": "hf_lefthash", "device": "cuda", "gpu_threads": 221184},
    {"scheme": "hf_selfhash", "device": "cpu", "context_width": 4},
    {"scheme": "markllm_kgw"},
    {"scheme": "markllm_unigram"},
    {"scheme": "synthid_hf"},
    {"scheme": "synthid_deepmind", "statistic": "weighted_mean"},
    {"scheme": "vllm_gumbel", "alpha": 0.1},
    {"scheme": "sglang_gumbel"},
]


@needs_shared
@pytest.mark.parametrize("fields", SCHEMES, ids=lambda fields: fields["scheme"])
def test_false_positives_on_prose_are_at_most_nominal(fields):
    """A short form of benches/false_positives.py, at 1e-2, with keys as the sampling unit."""
    reader = wmrs.Detector(wmrs.Key.generate(GPT2))
    texts = [reader.tokenize(row["text"][:2000])[:128] for row in prose("en")]
    rng, rates = random.Random(1), []
    for seed in range(40):
        key = engine_key(seed, vocab_size=50257, **fields)
        rates.append(
            np.mean(wmrs.Detector(key).detect_batch(rng.sample(texts, 250)).p_value <= 0.01)
        )
    assert np.mean(rates) - stats.t.ppf(0.9995, 39) * stats.sem(rates) <= 0.01
    assert np.mean(rates) > 0.001
