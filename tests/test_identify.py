import json
import random

import pytest
import wmrs
from corpora import write
from support import (
    GPT2,
    PARAGRAPH,
    SHARED_DATA,
    auto_tokenizer,
    engine_key,
    needs_shared,
    run,
    sampled_ids,
    word_ids,
)
from wmrs.identify import identify
from wmrs.identify._space import Point, Space


def secret_of(key):
    fields = key.to_dict(secret=True)
    if key.scheme == "sglang_gumbel":
        return " ".join(f"{int(fields[it]):x}" for it in ("secret", "secret_b") if it in fields)
    return fields.get("secrets") or fields["secret"]


@pytest.mark.parametrize(
    "fields",
    [
        {"scheme": "hf_lefthash", "vocab_size": 1024, "gamma": 0.5},
        {"scheme": "hf_selfhash", "context_width": 3, "device": "cuda", "gpu_threads": 89088},
        {"scheme": "kgw_extended", "prf": "position", "context_width": 2, "gamma": 0.1},
        {"scheme": "markllm_kgw", "f_scheme": "skip", "context_width": 2},
        {"scheme": "markllm_unigram", "gamma": 0.25},
        {"scheme": "synthid_hf", "ngram_len": 3, "device": "cuda", "gpu_threads": 40960},
        {"scheme": "synthid_deepmind"},
        {"scheme": "vllm_gumbel", "context_width": 6, "alpha": 0.5},
        {"scheme": "sglang_gumbel", "context_width": 2, "secret_b": 5, "mixing": 0.1},
        {"scheme": "greenlist", "context_width": 3},
    ],
    ids=lambda fields: fields["scheme"],
)
def test_the_settings_of_each_scheme_are_recovered(fields):
    key = engine_key(1, **{"vocab_size": 1000} | fields)
    rows = [sampled_ids(key, 250, seed) for seed in range(3)]
    found = identify(secret_of(key), rows, vocab_sizes=[1000, 1024])
    assert found.log10_p < -10
    public = {name: it for name, it in fields.items() if name != "secret_b"}
    assert public.items() <= found.key.to_dict().items()
    assert wmrs.Detector(found.key).detect(rows[0]) == wmrs.Detector(key).detect(rows[0])


def test_the_search_is_paid_for():
    space = Space("15485863", [1000, 1024], [])
    seedings = space.line(Point(0, 0, 0, 0), "seeding")
    points = seedings
    for axis in ("device", "size", "tuning"):
        points = [it for point in points for it in space.line(point, axis)]
    assert len(set(points)) == len(space) > 50_000
    assert sum(10 ** space.log10_share(it) for it in points) == pytest.approx(1)

    ids = random.Random(0).choices(range(1000), k=150)
    found = identify(77, [ids], vocab_sizes=[1000])
    assert found.key is None and found.log10_p > -2


@needs_shared
@pytest.mark.parametrize(
    "name", ["t5-selfhash", "opt-t4", "qwen-arabic", "qwen3-turkish", "markllm-synthid"]
)
def test_text_from_real_gpus_is_identified_from_its_ids_alone(name):
    cases = json.loads((SHARED_DATA / "cuda_published.json").read_text())["cases"]
    cases = [it for it in cases if it["name"].rpartition("-")[0] == name]
    truth = {"scheme": cases[0]["scheme"], **cases[0]["params"]}
    found = identify(truth.get("secret") or truth["secrets"], [it["ids"] for it in cases])
    fields = found.key.to_dict(secret=True)
    for field, value in truth.items():
        assert fields[field] == value or {field: value} in found.alternatives


def test_the_command_writes_a_key_that_finds_the_text(tmp_path):
    key = engine_key(2, "hf_lefthash", vocab_size=50304, device="cuda", gpu_threads=40960)
    choices = [*word_ids(), *range(49000, 49400)]
    texts = [auto_tokenizer(GPT2).decode(sampled_ids(key, 300, it, choices)) for it in range(3)]
    corpus = write(tmp_path / "replies.csv", [{"text": it} for it in texts])
    command = ["identify", "--tokenizer", GPT2, "--secret-file", "-", "-o", tmp_path / "k.toml"]
    out, err = run(*command, corpus, stdin=f"{secret_of(key)}\r\n".encode())
    assert "hf_lefthash" in out and "40960 (T4)" in out and secret_of(key) not in out + err
    assert (
        wmrs.Detector(wmrs.Key.load(tmp_path / "k.toml")).detect(texts[0]).status == "watermarked"
    )
    assert "never overwritten" in run(*command, corpus, status=1)[1]


def test_the_command_writes_no_key_for_unmarked_ids(tmp_path):
    corpus = write(tmp_path / "ids.jsonl", [{"text": [*range(1, 90)]}])
    options = ["--vocab-size", 100, "--json", "-o", tmp_path / "k.toml"]
    out, err = run("identify", corpus, *options, status=1)
    assert not json.loads(out)["found"] and "public default" in err
    assert not (tmp_path / "k.toml").exists()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("hunter two", [[1, 2, 31999]]), "no scheme has such a secret"),
        ((1, [PARAGRAPH]), "no tokenizer"),
        ((1, [""], GPT2), "no text"),
    ],
)
def test_what_cannot_be_searched_is_refused(arguments, cause):
    with pytest.raises(wmrs.Error, match=cause):
        identify(*arguments)
