"""Marking and detection against live transformers."""

import copy
import json
import pickle
import random

import pytest
import torch
import transformers
import wmrs
from hypothesis import given, settings
from hypothesis import strategies as st
from support import GPT2, SECRET, auto_tokenizer, native_key, peer_key
from transformers import GenerationConfig, WatermarkDetector, WatermarkingConfig
from wmrs.embed import logits_processor, watermarking_config

configs = st.builds(
    WatermarkingConfig,
    greenlist_ratio=st.floats(0.25, 0.9),
    hashing_key=st.integers(-(2**63), 2**63 - 1).filter(bool),
    seeding_scheme=st.sampled_from(["lefthash", "selfhash"]),
    context_width=st.integers(1, 5),
)


def key_for(config, **fields):
    return peer_key(
        f"hf_{config.seeding_scheme}",
        secret=config.hashing_key,
        gamma=config.greenlist_ratio,
        context_width=config.context_width,
        **fields,
    )


@settings(max_examples=30)
@given(configs, st.integers(50, 9000), st.booleans(), st.integers(0, 99))
def test_counts_equal_transformers(config, size, ignore_repeats, seed):
    rng = random.Random(seed)
    ids = rng.choices([0, 1, *rng.sample(range(size), 6)], k=60)
    model_config = transformers.GPT2Config(vocab_size=size, bos_token_id=1, eos_token_id=1)
    peer = WatermarkDetector(model_config, "cpu", config, ignore_repeated_ngrams=ignore_repeats)
    expected = peer(torch.tensor([ids]), return_dict=True)
    key = key_for(config, vocab_size=size, bos_id=1)
    verdict = wmrs.Detector(key, count="peer" if ignore_repeats else "all").detect(ids)
    assert (verdict.scored, verdict.score) == (
        expected.num_tokens_scored,
        expected.num_green_tokens,
    )


@settings(max_examples=30)
@given(configs, st.integers(50, 9000), st.integers(0, 40), st.integers(1, 6), st.integers(0, 99))
def test_a_step_equals_transformers(config, size, padding, length, seed):
    torch.manual_seed(seed)
    ids, logits = torch.randint(size, (3, length)), torch.randn(3, size + padding)
    expected = config.construct_processor(size, "cpu")(ids, logits)
    assert torch.equal(logits_processor(key_for(config, vocab_size=size))(ids, logits), expected)


def continuations(model, config, prompts=("The history of the city", "In"), **options):
    tokenizer = copy.copy(auto_tokenizer(GPT2))
    tokenizer.pad_token = tokenizer.eos_token
    inputs = tokenizer(list(prompts), return_tensors="pt", padding=True, padding_side="left")
    torch.manual_seed(0)
    options = {"do_sample": True, "max_new_tokens": 120, "min_new_tokens": 120} | options
    output = model.generate(**inputs, watermarking_config=config, pad_token_id=50256, **options)
    return tokenizer.batch_decode(output[:, inputs.input_ids.shape[1] :], skip_special_tokens=True)


@pytest.mark.parametrize(("scheme", "width"), [("lefthash", 1), ("selfhash", 4)])
def test_text_marked_by_either_is_found_by_the_other(gpt2, scheme, width):
    config = WatermarkingConfig(seeding_scheme=scheme, context_width=width, hashing_key=987654321)
    key = key_for(config, vocab_size=50257, tokenizer=GPT2)
    theirs = continuations(gpt2, config)
    assert set(wmrs.Detector(key).detect_batch(theirs).status) == {"watermarked"}

    ours = continuations(gpt2, watermarking_config(key))
    assert ours == theirs
    peer = WatermarkDetector(gpt2.config, "cpu", config)
    for text in ours:
        assert peer(auto_tokenizer(GPT2)(text, return_tensors="pt").input_ids, z_threshold=4)


@pytest.mark.parametrize("options", [{}, {"do_sample": False, "num_beams": 3}, {"top_p": 0.9}])
def test_greenlist_text_is_found_only_with_its_key(gpt2, key, options):
    texts = continuations(gpt2, watermarking_config(key), **options)
    assert set(wmrs.Detector(key).detect_batch(texts).status) == {"watermarked"}
    other = native_key(secret="ab" * 32, tokenizer=GPT2)
    assert set(wmrs.Detector(other).detect_batch(texts).status) == {"not_detected"}


def test_left_padding_changes_nothing(gpt2, key):
    options = {"do_sample": False, "max_new_tokens": 25, "min_new_tokens": 25}
    config = watermarking_config(key)
    assert (
        continuations(gpt2, config, **options)[1]
        == continuations(gpt2, config, ["In"], **options)[0]
    )


def test_a_pipeline_marks(gpt2, key):
    pipeline = transformers.pipeline("text-generation", gpt2, tokenizer=auto_tokenizer(GPT2))
    torch.manual_seed(0)
    options = {"max_new_tokens": 80, "min_new_tokens": 80, "return_full_text": False}
    [reply] = pipeline("Once upon a time", watermarking_config=watermarking_config(key), **options)
    assert wmrs.Detector(key).detect(reply["generated_text"]).status == "watermarked"


DEVICES = ["cpu", *(["cuda"] if torch.cuda.is_available() else [])]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16, torch.float64])
def test_a_step_biases_what_the_detector_counts(dtype, device):
    key = native_key(vocab_size=1001)
    logits = torch.zeros(1024, 2, dtype=dtype, device=device).T
    logits[:, 3] = -torch.inf
    ids = torch.tensor([[9, 5, 6], [9, 7, 8]], device=device)
    marked = logits_processor(key)(ids, logits)
    assert (marked.dtype, marked.device, logits.max()) == (dtype, logits.device, 0)
    for row, context in enumerate([[5, 6], [7, 8]]):
        green = wmrs.Detector(key).detect_batch([[*context, t] for t in range(1001)]).score
        expected = torch.tensor([*green, *[0] * 23], device=device) * key.delta
        assert torch.equal(marked[row], logits[row] + expected.to(dtype))


def test_greenlist_does_not_reward_a_repeat():
    processor, logits = logits_processor(native_key()), torch.zeros(1, 500)
    green = processor(torch.tensor([[1, 2]]), logits)[0].nonzero().flatten().tolist()
    again = (
        processor(torch.tensor([[1, 2, green[0], 1, 2]]), logits)[0].nonzero().flatten().tolist()
    )
    assert again == green[1:]


def test_selfhash_survives_a_step_with_no_green_candidate():
    processor = logits_processor(peer_key("hf_selfhash", gamma=0.001))
    logits = torch.arange(1000.0)[None]
    assert torch.equal(processor(torch.tensor([[4]]), logits), logits)


@pytest.mark.parametrize("scheme", ["hf_lefthash", "hf_selfhash"])
def test_another_models_logits_are_refused(scheme):
    with pytest.raises(wmrs.Error, match="900 logits"):
        logits_processor(peer_key(scheme))(torch.tensor([[4]]), torch.zeros(1, 900))


def test_transformers_never_sees_the_secret(key, tmp_path):
    config = GenerationConfig(watermarking_config=watermarking_config(key), do_sample=True)
    config.save_pretrained(tmp_path)
    saved = (tmp_path / "generation_config.json").read_text()
    shown = [saved, repr(config), repr(config.to_dict()), repr(config.watermarking_config)]
    assert not any(SECRET[:12] in text for text in shown)
    assert key.id in json.loads(saved)["watermarking_config"].values()
    with pytest.raises(TypeError, match="pass_watermarking_config_again"):
        GenerationConfig.from_pretrained(tmp_path)


def test_a_config_survives_pickling(key):
    processor = pickle.loads(pickle.dumps(watermarking_config(key))).construct_processor(
        50257, "cpu"
    )
    step = torch.tensor([[1, 2]]), torch.zeros(1, 50257)
    assert torch.equal(processor(*step), logits_processor(key)(*step))
