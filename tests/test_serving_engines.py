import contextlib
import importlib
import io
import json
import os
import pickletools
import random
import runpy
import sys
import warnings
from unittest import TestCase

import pytest
import torch
import wmrs
from lexicons import lexical_key
from serving import (
    PROCESSOR,
    WIDTH,
    Sglang,
    Vllm,
    beside_engines,
    engine_process,
    histories,
    toy_logits,
)
from support import CHAT_MODEL, GPT2, SECRET, auto_tokenizer, engine_key, native_key, peer_key

both = pytest.mark.parametrize("Engine", [Vllm, Sglang])
OFF = {"wmrs": False}


@pytest.fixture(scope="module")
def engines(tmp_path_factory):
    with engine_process(tmp_path_factory.mktemp("engines")) as process:
        yield process


def serve(folder, key=None):
    key = key or native_key(vocab_size=WIDTH)
    path = folder / f"{key.id}.toml"
    key.save(path)
    os.environ["WMRS_KEY"] = str(path)
    return key


def bare_step(key, rows, logits):
    """Each row marked alone, from its whole history."""
    from wmrs.embed import logits_processor

    step = logits_processor(key)
    pairs = zip(rows, logits, strict=True)
    return torch.cat([step(torch.tensor([ids]), row[None]) for ids, row in pairs])


def tokens(count, seed=0):
    return random.Random(seed).choices(range(1, WIDTH), k=count)


def first_step(Engine, **model):
    engine = Engine(**model)
    engine.add("a", [5, 6, 7])
    return engine.process({"a": []}, torch.zeros(1, model.get("width", WIDTH)))


def changing_batch(engine):
    """Six requests through four slots, shuffled at each step, with two preemptions."""
    waiting = [
        ("short-off", 12, {"arguments": OFF}),
        ("cool", 45, {"temperature": 0.7}),
        ("greedy", 30, {"temperature": 0.0}),
        ("off", 35, {"arguments": OFF, "temperature": 0.8}),
        ("after-off", 35, {"arguments": {"wmrs": True}}),
        ("after-marked", 15, {"arguments": {"wmrs": 0}}),
    ]
    running, done, rng = {}, {}, random.Random(0)
    for step in range(100):
        while waiting and len(running) < 4:
            name, length, options = waiting.pop(0)
            options["seed"] = len(waiting)
            running[name] = prompt, _, _ = tokens(len(name), len(waiting)), length, options
            engine.add(name, prompt, **options)
        if step == 20:
            # They come back in the order that they left, and so in each other's slots.
            for name, ids in {name: engine.remove(name) for name in ("cool", "off")}.items():
                prompt, _, options = running[name]
                engine.add(name, prompt, ids[len(prompt) :], **options)
        engine.step({name: [] for name in rng.sample(list(running), len(running))})
        for name, (prompt, length, _) in list(running.items()):
            if len(engine.ids[name]) == len(prompt) + length:
                done[name] = engine.remove(name)[len(prompt) :]
                del running[name]
        if not running:
            return done


@both
@beside_engines
def test_a_changing_batch_is_detected_and_opting_out_changes_nothing(engines, Engine, tmp_path):
    detector = wmrs.Detector(serve(tmp_path))
    replies, plain = changing_batch(Engine()), changing_batch(Engine(installed=False))
    for name in ("cool", "greedy", "after-off"):
        assert detector.detect(replies[name]).status == "watermarked", name
        assert detector.detect(plain[name]).status == "not_detected", name
    for name in ("short-off", "off", "after-marked"):
        assert replies[name] == plain[name], name


@both
@pytest.mark.parametrize("scheme", ["greenlist", "hf_lefthash", "hf_selfhash", "kgw_extended"])
@beside_engines
def test_each_draft_row_is_marked_as_the_bare_step_marks_it(engines, Engine, scheme, tmp_path):
    key = serve(tmp_path, None if scheme == "greenlist" else peer_key(scheme, vocab_size=WIDTH))
    engine = Engine()
    engine.add("old", tokens(1500, 4))
    engine.remove("old")
    engine.add("one-token", [9])
    engine.add("off", tokens(6, 1), arguments=OFF)
    engine.add("long", tokens(1100, 2), tokens(30, 3))
    engine.add("loop", [3, 4, 5, 3, 4, 6, 3, 4], [7, 3, 4, 8])
    # In SGLang this leaves a token in flight.
    engine.step({"long": []})
    drafts = {"loop": [3, 4, 9], "off": [1, 2, 3], "one-token": [7, 8, 9], "long": [4, 5, 6]}
    if Engine is Vllm:
        drafts |= {"off": [], "long": [4]}
    rows = histories(engine, drafts)
    logits = toy_logits(rows)
    expected, off = bare_step(key, rows, logits), slice(4, 5 + len(drafts["off"]))
    expected[off] = logits[off]
    assert not torch.equal(expected, logits)
    assert torch.equal(engine.process(drafts, logits), expected)


@both
@beside_engines
def test_repeats_are_sought_in_the_last_1024_tokens(engines, Engine, tmp_path):
    key, engine, zeros = serve(tmp_path), Engine(), torch.zeros(2, WIDTH)
    green = int(bare_step(key, [[3, 4]], zeros[:1]).argmax())
    for name, length in (("inside", 1024), ("outside", 1025)):
        engine.add(name, [3, 4, green], [9] * (length - 5) + [3, 4])
    assert engine.process({"inside": [], "outside": []}, zeros)[:, green].tolist() == [0, key.delta]


@both
@beside_engines
def test_delta_holds_after_temperature_and_masked_tokens_stay_masked(engines, Engine, tmp_path):
    key, engine = serve(tmp_path), Engine()
    # The last is the highest that the engine admits.
    temperatures = [0.0, 0.3, 1.7, 2.0 if Engine is Vllm else 3e38]
    for number, temperature in enumerate(temperatures):
        engine.add(str(number), tokens(5, number), temperature=temperature)
    drafts = {name: [] for name in engine.ids}
    rows = histories(engine, drafts)
    logits = toy_logits(rows)
    logits[:, ::3] = -torch.inf
    cooled = logits / torch.tensor([temperature or 1 for temperature in temperatures])[:, None]
    marked = engine.process(drafts, logits)
    torch.testing.assert_close(marked[:3], bare_step(key, rows, cooled)[:3])
    assert torch.equal(marked.isfinite(), logits.isfinite())


@both
@beside_engines
def test_a_placeholder_in_the_context_leaves_its_row_unmarked(engines, Engine, tmp_path):
    serve(tmp_path)
    engine = Engine()
    engine.add("image", [5, 6, 1_000_000])
    engine.add("text", [1_000_000, 5, 6])
    marked = engine.process({"image": [-1], "text": [-1]}, torch.zeros(4, WIDTH))
    assert marked.any(dim=1).tolist() == [False, False, True, False]


@both
@beside_engines
def test_a_key_that_cannot_mark_this_model_is_refused(engines, Engine, tmp_path):
    # vLLM builds its processors at start-up, and SGLang at their first step.
    start = Vllm if Engine is Vllm else lambda **model: first_step(Sglang, **model)
    os.environ.pop("WMRS_KEY", None)
    with pytest.raises(wmrs.Error, match="set WMRS_KEY"):
        start()
    os.environ["WMRS_KEY"] = str(tmp_path / "missing.toml")
    with pytest.raises(wmrs.Error, match=r"missing\.toml"):
        start()
    for key in (lexical_key(), engine_key(0, "synthid_deepmind"), engine_key(0, "vllm_gumbel")):
        serve(tmp_path, key)
        with pytest.raises(wmrs.Error, match="engine's own watermark"):
            start()
    serve(tmp_path, native_key(tokenizer=GPT2))
    # Folders, since vLLM imports its model loader to fetch a hub name.
    for name in (GPT2, CHAT_MODEL):
        auto_tokenizer(name).save_pretrained(tmp_path / name)
    with pytest.raises(wmrs.Error, match="has 500 logits"):
        start()
    with pytest.raises(wmrs.Error, match="does not use the key's tokenizer"):
        start(width=50304, tokenizer=str(tmp_path / CHAT_MODEL))
    marked = first_step(Engine, width=50304, tokenizer=str(tmp_path / GPT2))
    assert marked[:, :50257].any() and not marked[:, 50257:].any()


@beside_engines
def test_vllm_gives_the_same_greedy_text_with_and_without_drafts(engines, tmp_path):
    serve(tmp_path)
    engine = Vllm()
    for name in ("plain", "drafted"):
        engine.add(name, [5, 6, 7], temperature=0.0)
    # vLLM takes no drafts in a request's first step.
    engine.step({"drafted": []})
    for _ in range(20):
        engine.step({"plain": []})
    target, ids = engine.ids["plain"], engine.ids["drafted"]
    for right in (3, 0, 2, 1, 3):
        before = len(ids)
        engine.step({"drafted": target[before : before + right] + [0] * (3 - right)})
        assert ids == target[: before + right + 1], (ids, target)


@beside_engines
def test_vllm_warms_up_on_slots_that_hold_no_request(engines, tmp_path):
    key, engine = serve(tmp_path), Vllm()
    from vllm.sampling_params import SamplingParams
    from vllm.v1.worker.gpu.input_batch import InputBatch, InputBuffers

    for slot in range(4):
        engine.sampler.add_request(slot, SamplingParams(temperature=0.5))
    engine.sampler.apply_staged_writes()
    batch = InputBatch.make_dummy(4, 4, InputBuffers(4, 4, torch.device("cpu")))
    logits = 20 * key.delta * torch.eye(4, WIDTH)
    assert engine.sampler(logits, batch).sampled_token_ids.tolist() == [[0], [1], [2], [3]]


@beside_engines
def test_vllm_refuses_a_bad_flag_at_admission(engines):
    from vllm.exceptions import VLLMValidationError
    from vllm.sampling_params import SamplingParams
    from vllm.v1.worker.gpu.sample import logits_processor

    # The front end needs no key.
    os.environ.pop("WMRS_KEY", None)
    validate = logits_processor.build_custom_logits_processors_params_validator([PROCESSOR])
    for arguments in (None, {"other": "x"}, OFF, {"wmrs": True}, {"wmrs": 0}, {"wmrs": 1}):
        validate(SamplingParams(extra_args=arguments))
    for value in ("false", None, 2, 0.0, [0]):
        with pytest.raises(VLLMValidationError, match="true or false"):
            validate(SamplingParams(extra_args={"wmrs": value}))


@beside_engines
def test_sglang_warns_of_a_bad_request_and_keeps_serving(engines, tmp_path):
    from wmrs.embed.sglang import request_fields

    serve(tmp_path)
    engine = Sglang()
    engine.add("no-params", [5, 6], custom_params=None)
    engine.add("bad-flag", [5, 6], arguments={"wmrs": "false"})
    engine.add("good", [5, 6], arguments=request_fields()["custom_params"])
    engine.serialised = request_fields(mark=False)["custom_logit_processor"]
    engine.add("no-processor", [5, 6])
    with TestCase().assertLogs("wmrs") as logs:
        for _ in range(2):
            marked = engine.process({name: [] for name in engine.ids}, torch.zeros(4, WIDTH))
    assert marked.any(dim=1).tolist() == [False, True, True, False]
    for message in ("UNMARKED", "true or false"):
        assert sum(message in line for line in logs.output) == 1
    with pytest.raises(wmrs.Error, match="true or false"):
        request_fields("false")


@beside_engines
def test_sglangs_check_prints_fields_that_hold_only_a_name(engines, tmp_path):
    def check(model):
        sys.argv[1:] = [model]
        with contextlib.redirect_stdout(io.StringIO()) as out, warnings.catch_warnings():
            # runpy objects that earlier tests have imported the module.
            warnings.simplefilter("ignore", RuntimeWarning)
            runpy.run_module("wmrs.embed.sglang", run_name="__main__")
        return json.loads(out.getvalue())

    serve(tmp_path, native_key(tokenizer=GPT2))
    fields = check(GPT2)
    assert fields["custom_params"] == {"wmrs": True}
    pickled = bytes.fromhex(json.loads(fields["custom_logit_processor"])["callable"])
    texts = [value for _, value, _ in pickletools.genops(pickled) if isinstance(value, str | bytes)]
    assert texts == ["wmrs.embed.sglang", "WatermarkProcessor"]
    with pytest.raises(SystemExit, match="make a key with") as refusal:
        check(CHAT_MODEL)
    assert SECRET not in str(refusal.value)


@pytest.mark.parametrize("name", ["vllm", "sglang"])
def test_a_missing_engine_is_named(name):
    with pytest.raises(wmrs.Error, match=f"(?i)this needs {name}"):
        importlib.import_module(f"wmrs.embed.{name}")
