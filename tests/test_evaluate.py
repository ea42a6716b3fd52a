import json
import random

import pytest
import torch
import wmrs
from scipy import stats
from support import (
    GPT2,
    PARAGRAPH,
    SECRET,
    auto_tokenizer,
    engine_key,
    marked_text,
    native_key,
    plain_text,
    run,
)
from wmrs.evaluate import _attacks, evaluate
from wmrs.evaluate._measures import Power, Quality


def test_attacks_lose_the_stated_share():
    rng, words = random.Random(0), _attacks.words_of(" ".join(f"w{it}" for it in range(100)))
    assert _attacks.words_of("水印 a-b\nc") == ["水", "印", " a-b", "\nc"]
    kept = _attacks.truncated(words, 0.75, [], rng)
    assert len(kept.split()) == 25 and kept in "".join(words)
    edited = _attacks.edited(words, 0.3, [" x"], rng).split()
    assert 10 < edited.count("x") <= 30 and 70 <= len({*edited} - {"x"}) < 95
    mixed = _attacks.mixed(words, 0.9, [" x", " y"], rng)
    assert "".join(words) in mixed and len(mixed.split()) == 1000


def test_the_figures_of_replies_in_which_every_token_is_green(key):
    replies, unmarked = (
        [make(seed=it) for it in range(8)]
        for make in (lambda seed: marked_text(key, 70, seed), plain_text)
    )
    power = Power.of(wmrs.Detector(key), replies, unmarked, _attacks.words_of(PARAGRAPH), 0)
    assert (power.found.rate, power.false_positives.rate) == (1, 0)
    assert power.found.low == pytest.approx(stats.binomtest(8, 8).proportion_ci().low)
    # Four tokens are random, and nine green ones are the fewest that pass.
    assert power.tokens_needed == 16 and [*power.by_length] == [16, 32, 48, 64]
    assert power.survival["mixing"][0.9].rate == 1 > power.survival["word_edits"][0.4].rate
    quality = Quality.of(["a b c d a b c d a", "e f g h"], [1, 3])
    assert (quality.repetition, quality.perplexity) == pytest.approx((2 / 7, 7.389056))


def test_the_command_reports_each_key_as_json_and_as_a_page(gpt2, key_file, tmp_path):
    names = {
        "<b>weak": native_key(tokenizer=GPT2, delta=0),
        "gumbel": engine_key(0, "vllm_gumbel", tokenizer=GPT2),
    }
    for name, key in names.items():
        key.save(tmp_path / f"{name}.toml")
    (tmp_path / "prompts.txt").write_text("The sea\nLong ago, in\nShe said that\nMy first job\n")
    (tmp_path / "human.txt").write_text(PARAGRAPH)
    options = [part for name in names for part in ("-k", tmp_path / f"{name}.toml")]
    options += [
        "--model",
        GPT2,
        "--prompts",
        tmp_path / "prompts.txt",
        "--human",
        tmp_path / "human.txt",
    ]
    options += ["--min-new-tokens", 80, "--max-new-tokens", 80, "--report", tmp_path / "page.html"]
    out, err = run("evaluate", "-k", key_file, *options, "--json")
    plain, strong, weak, gumbel = json.loads(out)["arms"]
    assert [it["power"]["found"]["rate"] for it in (strong, weak, gumbel)] == [1, 0, 1]
    assert plain["replies"] == weak["replies"] != strong["replies"]
    rows = (auto_tokenizer(GPT2)(it, return_tensors="pt").input_ids for it in plain["replies"])
    loss = torch.stack([gpt2(it, labels=it).loss for it in rows]).mean()
    assert plain["quality"]["perplexity"] == pytest.approx(loss.exp().item(), rel=1e-3)
    page = (tmp_path / "page.html").read_text("utf-8")
    assert page.count("<svg") == 5 and "&lt;b&gt;weak" in page and "<b>" not in page
    assert SECRET not in out + err + page


def test_a_diffusion_model_goes_through_the_same_code():
    model = "distilbert/distilroberta-base"
    key = native_key(scheme="bands", tokenizer=model)
    words = PARAGRAPH.split()[:70]
    prompt = " ".join("<mask>" if at % 3 else word for at, word in enumerate(words))
    marks = {"bands": wmrs.diffusion.Tilt(key, strength=12)}
    found = evaluate(marks, model, [prompt] * 2, fpr=1e-3, judge=GPT2, tokens_per_step=4)
    assert (found.arms[1].power.found.rate, found.arms[1].power.false_positives.rate) == (1, 0)


def test_keys_that_mark_no_model_are_refused_before_any_work():
    with pytest.raises(wmrs.Error, match="lexical"):
        evaluate([wmrs.lexical.generate_key()], "no/model", ["Hello"])
    with pytest.raises(wmrs.Error, match="no tokenizer"):
        evaluate([native_key()], "no/model", ["Hello"])
