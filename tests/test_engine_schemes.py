"""SynthID, Gumbel-max and MarkLLM's schemes, from marking to every kind of test."""

import json
import math
import pickle
import random

import mpmath
import numpy as np
import pytest
import torch
import transformers
import wmrs
from corpora import write
from scipy import stats
from support import (
    GPT2,
    PARAGRAPH,
    auto_tokenizer,
    engine_key,
    plain_text,
    run,
    sampled_ids,
    word_ids,
)
from test_transformers import continuations
from wmrs import _core
from wmrs._engine_configs import config_fields
from wmrs.embed import logits_processor, watermarking_config
from wmrs.embed.generation import Generator
from wmrs.scan import merge, scan

GRADED = {
    "synthid_hf": {"scheme": "synthid_hf"},
    "synthid_hf weighted, CUDA": {
        "scheme": "synthid_hf",
        "statistic": "weighted_mean",
        "device": "cuda",
        "gpu_threads": 40960,
    },
    "synthid_deepmind": {"scheme": "synthid_deepmind"},
    "synthid_deepmind weighted": {"scheme": "synthid_deepmind", "statistic": "weighted_mean"},
    "vllm": {"scheme": "vllm_gumbel"},
    "vllm dual": {"scheme": "vllm_gumbel", "alpha": 0.1},
    "sglang": {"scheme": "sglang_gumbel"},
    "sglang dual": {"scheme": "sglang_gumbel", "secret_b": 987654321},
}
ALL = GRADED | {
    "markllm_kgw": {"scheme": "markllm_kgw", "delta": 4},
    "markllm_kgw self": {"scheme": "markllm_kgw", "window_scheme": "self", "delta": 4},
    "markllm_unigram": {"scheme": "markllm_unigram", "delta": 4, "gamma": 0.25},
}


def each(schemes):
    return pytest.mark.parametrize("fields", schemes.values(), ids=schemes)


def salad(key, words, seed=0):
    return auto_tokenizer(GPT2).decode(sampled_ids(key, words, seed, word_ids()))


@pytest.mark.parametrize("terms", [1, 2, 30, 500, 10**5])
def test_the_gamma_tail_equals_mpmath(terms):
    for z in (-0.9, 0, 3, 8, 60):
        x = terms + z * terms**0.5
        expected = mpmath.log10(mpmath.gammainc(terms, x, regularized=True))
        assert _core.gamma_log10_tail(x, terms, 0) == pytest.approx(float(expected), abs=4e-10)


@pytest.mark.parametrize(("terms", "alpha"), [(1, 0.1), (3, 0.3), (12, 0.1), (40, 0.9)])
def test_the_tail_for_two_keys_equals_mpmaths_integral(terms, alpha):
    for x in (0.8 * terms, terms + 2 * terms**0.5, terms + 9 * terms**0.5):

        def with_b(b, x=x):
            rest = mpmath.gammainc(terms, (x - alpha * b) / (1 - alpha), regularized=True)
            return b ** (terms - 1) * mpmath.exp(-b) / mpmath.gamma(terms) * rest

        with mpmath.workdps(20):
            tail = mpmath.quad(with_b, mpmath.linspace(0, x / alpha, 9))
            tail += mpmath.gammainc(terms, x / alpha, regularized=True)
        found = _core.gamma_log10_tail(x, terms, alpha)
        assert found == pytest.approx(float(mpmath.log10(tail)), abs=1e-8)


@each(ALL)
def test_p_values_hold_over_keys_on_a_text_with_loops(fields):
    ids = auto_tokenizer(GPT2)(PARAGRAPH + " and so on" * 30).input_ids
    ids = [id % 3000 for id in ids]
    keys = (engine_key(seed, vocab_size=3000, **fields) for seed in range(1000))
    p_values = np.array([wmrs.Detector(it, cache_bytes=0).detect(ids).p_value for it in keys])
    for level in (0.2, 0.05, 0.01):
        assert stats.binom.sf((p_values <= level).sum() - 1, 1000, level) > 1e-3
    assert (p_values <= 0.2).mean() > 0.02


def test_a_long_text_does_not_show_the_bias_of_synthids_table():
    """Seed 0 gives a table with too many ones, and three million reads of it show that."""
    ids, found = np.random.default_rng(0).integers(0, 50000, 100_000), []
    for seed in range(20):
        key = engine_key(seed, "synthid_hf", table_seed=0, table_size=4096)
        found.append(wmrs.Detector(key).detect(ids))
    assert min(it.score / it.scored / 30 - 0.5 for it in found) * 2 * 3e6**0.5 > 10
    assert min(it.p_value for it in found) > 1e-3


def test_a_text_that_suits_the_public_table_is_not_flagged():
    """Its places follow the table's strongest wave, which each secret meets at another phase."""
    coins = torch.randint(0, 2, (65536,), generator=torch.Generator().manual_seed(0)).numpy()
    wave = np.abs(np.fft.rfft(coins - coins.mean())).argmax()
    ids, multiplier, choices = [1], 6364136223846793005 % 65536, np.arange(2, 60_000)
    for some in np.array_split(choices, 15_000):
        places = (((1 + ids[-1]) * multiplier + 1 + some) * multiplier + 1) * multiplier
        ids.append(int(some[np.cos(2 * np.pi * wave * (places % 65536) / 65536).argmax()]))
    keys = (engine_key(seed, "synthid_hf", ngram_len=2) for seed in range(300))
    found = [wmrs.Detector(key).detect(ids) for key in keys]
    assert np.std([it.z for it in found]) > 1.3
    assert sum(it.p_value <= 0.01 for it in found) <= 3


def test_a_new_markllm_secret_is_prime_to_the_vocabulary_size():
    fields = {"scheme": "markllm_kgw", "device": "cpu", "vocab_size": 3 * 5 * 7 * 11 * 13}
    keys = [wmrs.Key.generate(**fields) for _ in range(30)]
    assert {math.gcd(int(it.to_dict(secret=True)["secret"]), 15015) for it in keys} == {1}
    assert wmrs.Detector(wmrs.Key.from_dict(fields | {"secret": 35})).p_threshold < 2e-7


def test_a_pool_keeps_the_stricter_threshold(tmp_path):
    key = engine_key(0, "markllm_unigram", vocab_size=1000)
    green = np.flatnonzero(wmrs.Detector(key).detect_batch(np.arange(1000)[:, None]).score)
    corpus = write(tmp_path / "a.jsonl", [{"text": green[:20].tolist()}])
    pooled = scan(key, corpus, pool=True).pooled
    assert pooled["p_value"] < 1e-6 and pooled["status"] != "watermarked"


def test_keys_with_one_list_get_a_stricter_threshold():
    thresholds = [
        wmrs.Detector(engine_key(0, scheme, vocab_size=1000), 1e-3).p_threshold
        for scheme in ("markllm_unigram", "hf_selfhash", "hf_lefthash")
    ]
    assert thresholds == pytest.approx([1e-5, 1e-5, 1e-3])


def test_transformers_own_synthid_is_found_from_its_text(gpt2, tmp_path):
    secrets = random.Random(0).sample(range(10**6), 20)
    config = transformers.SynthIDTextWatermarkingConfig(5, secrets)
    texts = continuations(gpt2, config)
    transformers.GenerationConfig(watermarking_config=config).save_pretrained(tmp_path)
    options = ["--tokenizer", GPT2, "--device", "cpu", "-o", tmp_path / "key.toml"]
    out, err = run("keygen", "--from-config", tmp_path, *options)
    key = wmrs.Key.load(tmp_path / "key.toml")
    assert set(wmrs.Detector(key).detect_batch(texts).status) == {"watermarked"}
    assert wmrs.Detector(key).detect(PARAGRAPH).status == "not_detected"
    shown = out + err + repr(key) + str(key.to_dict()) + repr(wmrs.Detector(key))
    assert not any(str(it) in shown for it in secrets[:3])


@each({name: ALL[name] for name in ALL if "weighted" not in name and "self" not in name})
def test_text_from_generate_is_found_only_with_its_key(gpt2, fields):
    key, other = (engine_key(seed, tokenizer=GPT2, vocab_size=50257, **fields) for seed in (1, 2))
    options = {"max_new_tokens": 100, "min_new_tokens": 100, "top_k": 200}
    texts = continuations(gpt2, watermarking_config(key), [PARAGRAPH[:60]], **options)
    assert pickle.loads(pickle.dumps(wmrs.Detector(key))).detect(*texts).status == "watermarked"
    if "secret_b" not in fields:
        assert wmrs.Detector(other).detect(*texts).status == "not_detected"


@each({name: GRADED[name] for name in GRADED if "weighted" not in name})
def test_over_keys_generate_keeps_the_distribution_after_temperature_and_truncation(fields):
    torch.manual_seed(0)
    sizes = {"vocab_size": 30, "n_embd": 8, "n_layer": 1, "n_head": 1, "initializer_range": 0.3}
    config = transformers.GPT2Config(**sizes, bos_token_id=0, eos_token_id=0)
    model, prompt = transformers.GPT2LMHeadModel(config).eval(), torch.tensor([[3, 1, 4, 5, 9]])
    options = {"do_sample": True, "temperature": 0.6, "top_k": 6, "top_p": 0.95}
    options |= {"max_new_tokens": 1, "output_scores": True, "return_dict_in_generate": True}

    def step(**mark):
        return model.generate(prompt, pad_token_id=0, **options, **mark)

    plain, keys = step().scores[0][0].softmax(0).double().numpy(), 400
    second = lambda seed: {"secret_b": seed} if "secret_b" in fields else {}  # noqa: E731
    configs = (watermarking_config(engine_key(it, **fields | second(it))) for it in range(keys))
    steps = [step(watermarking_config=it) for it in configs]
    counts = np.bincount([it.sequences[0, -1] for it in steps], minlength=30)
    assert counts[plain == 0].sum() == 0
    expected = keys * plain[plain > 0] / plain.sum()
    assert stats.chisquare(counts[plain > 0], expected).pvalue > 1e-3
    assert np.mean([it.scores[0][0].softmax(0).max() for it in steps]) > plain.max() + 0.25


def test_a_repeated_context_is_left_unmarked_and_greedy_decoding_is_refused():
    key, logits = engine_key(0, "vllm_gumbel", context_width=2), torch.randn(1, 50)
    assert not torch.equal(logits_processor(key)(torch.tensor([[7, 1, 2]]), logits), logits)
    assert torch.equal(logits_processor(key)(torch.tensor([[1, 2, 1, 2]]), logits), logits)
    with pytest.raises(wmrs.Error, match="plain sampling"):
        next(Generator(key, GPT2).replies(["Hello"], temperature=0))


@each(ALL)
def test_scans_spans_and_pools(fields, scan_rows, tmp_path):
    key = engine_key(3, tokenizer=GPT2, vocab_size=50257, **fields)
    detector, passage, before = wmrs.Detector(key), salad(key, 150), plain_text(1500, 1)
    texts = [passage, PARAGRAPH, before + passage + plain_text(1500, 2)]
    corpus = write(tmp_path / "a.jsonl", [{"text": it} for it in texts])
    for row, verdict in zip(scan_rows(corpus, key), map(detector.detect, texts), strict=True):
        assert verdict.to_dict().items() <= row.items()
    rows = scan_rows(corpus, key, spans=True)
    assert [it["status"] for it in rows] == ["watermarked", "not_detected", "watermarked"]
    [span] = detector.explain(texts[2]).spans
    assert abs(span.start - len(before)) + abs(span.end - len(before + passage)) < len(passage) / 3

    # Copies add nothing to a pool, and shards add up to the same one.
    copies = write(tmp_path / "b.jsonl", [{"text": passage}] * 3)
    assert scan(key, copies, pool=True).pooled["log10_p"] == pytest.approx(
        detector.detect(passage).log10_p
    )
    for index in range(2):
        scan(key, [corpus, copies], tmp_path / "shards", pool=True, shard=(index, 2))
    merged = merge([tmp_path / "shards"], keys=[key]).pooled
    together = scan(key, [corpus, copies], pool=True).pooled
    assert merged["log10_p"] == pytest.approx(together["log10_p"])


CONFIGS = [
    ({"key": 42, "context_width": 3}, {"scheme": "vllm_gumbel", "secret": "42"}),
    (
        {"watermark_config": json.dumps({"algorithm": "dual_key_gumbel", "key": 2**64 - 1})},
        {"scheme": "vllm_gumbel", "secret": str(2**64 - 1), "alpha": 0.1},
    ),
    (
        {"key": "ff", "key_b": "10", "context_window": 2},
        {"scheme": "sglang_gumbel", "secret": "255", "secret_b": "16", "context_width": 2},
    ),
    (
        {"keys": [1, 2], "ngram_len": 3, "num_candidates": 40},
        {"scheme": "synthid_deepmind", "secrets": ["1", "2"], "ngram_len": 3},
    ),
    (
        {"algorithm_name": "KGW", "hash_key": 7, "prefix_length": 2, "f_scheme": "min"},
        {"scheme": "markllm_kgw", "secret": "7", "context_width": 2, "f_scheme": "min"},
    ),
    (
        {"algorithm_name": "Unigram", "hash_key": 7, "gamma": 0.4, "z_threshold": 4},
        {"scheme": "markllm_unigram", "gamma": 0.4},
    ),
]


@pytest.mark.parametrize(("config", "expected"), CONFIGS)
def test_keygen_imports_each_engines_configuration(config, expected, tmp_path):
    (tmp_path / "c.json").write_text(json.dumps(config, indent=1), "utf-16", newline="\r\n")
    device = ["--device", "cpu"] * (expected["scheme"] == "markllm_kgw")
    options = ["--vocab-size", 1000, *device, "-o", tmp_path / "k"]
    run("keygen", "--from-config", tmp_path / "c.json", *options)
    assert expected.items() <= wmrs.Key.load(tmp_path / "k").to_dict(secret=True).items()


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ({"keys": [1, 2], "ngram_len": 3}, "both kinds of SynthID"),
        ({"key": 31337, "salt": 1}, "does not know its settings salt"),
        ({"key": "31337g"}, "hexadecimal"),
        ({"algorithm_name": "SWEET", "hash_key": 31337}, "KGW, Unigram and SynthID"),
        ({"watermarking_config": [31337]}, "malformed"),
    ],
)
def test_a_configuration_that_cannot_be_followed_is_refused(config, cause, tmp_path):
    (tmp_path / "c.json").write_text(json.dumps(config))
    with pytest.raises(wmrs.Error, match=cause) as caught:
        config_fields(tmp_path / "c.json")
    assert "31337" not in str(caught.value)
