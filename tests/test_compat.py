from types import SimpleNamespace

import pytest
import torch
import wmrs
from scipy import stats
from support import GPT2, PARAGRAPH, auto_tokenizer, key_of, vectors
from wmrs.compat import WatermarkDetector, WatermarkLogitsProcessor, extended


def detector_for(case, **options):
    params = case["params"]
    options |= {
        "vocab": range(params["vocab_size"]),
        "gamma": params["gamma"],
        "device": torch.device("cpu"),
        "tokenizer": SimpleNamespace(bos_token_id=params.get("bos_id")),
    }
    if case["scheme"] == "kgw_extended":
        return extended.WatermarkDetector(seeding_scheme=case["peer_name"], **options)
    first = params.get("select_green_tokens", True)
    return WatermarkDetector(hash_key=int(params["secret"]), select_green_tokens=first, **options)


@pytest.mark.parametrize(
    "case", vectors("kgw_simple") + vectors("kgw_extended"), ids=lambda case: case["name"]
)
def test_results_equal_the_originals(case):
    ids = torch.tensor(case["ids"])
    for rule, options in [("peer", {}), ("all", {"ignore_repeated_bigrams": False})]:
        result = detector_for(case, **options).detect(
            tokenized_text=ids, return_green_token_mask=True
        )
        expected = case["expect"][rule]
        assert result["num_tokens_scored"] == expected["n"]
        assert result["num_green_tokens"] == expected["score"]
        assert result["green_fraction"] == expected["score"] / expected["n"]
        assert result["p_value"] == pytest.approx(expected["p"], rel=1e-9, abs=0)
        assert result["green_token_mask"] == [mark == "1" for mark in case["marks"]]
        assert len(result["green_token"]) == case["marks"].count("1")
        assert result["prediction"] == (expected["z"] > 4) == ("confidence" in result)
        if case["scheme"] == "kgw_extended":
            assert result["z_score_at_T"][-1] == pytest.approx(expected["z"])
    tail = stats.binom.sf(expected["score"] - 1, expected["n"], case["params"]["gamma"])
    assert result["exact_p_value"] == pytest.approx(tail, rel=1e-9, abs=0)
    default = detector_for(case).detect(tokenized_text=ids)
    assert default["exact_p_value"] == wmrs.Detector(key_of(case)).detect(ids).p_value

    for window in case["expect"].get("windows", []):
        detector = detector_for(case, ignore_repeated_ngrams=window["unique"])
        result = detector.detect(tokenized_text=ids, window_size=window["sizes"])
        assert result["z_score"] == pytest.approx(window["z"], abs=1e-5)


def test_winmax_pays_for_its_search():
    detector = extended.WatermarkDetector(range(1000), device="cpu")
    torch.manual_seed(0)
    results = [
        detector.detect(tokenized_text=ids, window_size="max")
        for ids in torch.randint(1000, (50, 200))
    ]
    assert sum(result["p_value"] < 0.01 for result in results) > 40
    assert sum(result["exact_p_value"] < 0.01 for result in results) <= 2


@pytest.mark.parametrize("module", [wmrs.compat, extended])
def test_the_originals_readme_works(gpt2, module):
    tokenizer = auto_tokenizer(GPT2)
    settings = {"vocab": list(tokenizer.get_vocab().values()), "gamma": 0.25}
    torch.manual_seed(0)
    output = gpt2.generate(
        **tokenizer("The old library", return_tensors="pt"),
        logits_processor=[module.WatermarkLogitsProcessor(delta=3.0, **settings)],
        do_sample=True,
        min_new_tokens=100,
        max_new_tokens=100,
    )
    for normalizers in ([], ["unicode"], ["unicode", "homoglyphs", "truecase"]):
        options = {"device": gpt2.device, "tokenizer": tokenizer, "normalizers": normalizers}
        detector = module.WatermarkDetector(**options, **settings)
        assert detector.detect(tokenizer.decode(output[0]))["prediction"]
        assert not detector.detect(PARAGRAPH)["prediction"]
    assert detector.detect(PARAGRAPH, z_threshold=-9, return_scores=False).keys() == {
        "prediction",
        "confidence",
    }
    assert "z_score" not in detector.detect(PARAGRAPH, return_z_score=False)
    with pytest.raises(ValueError, match="no token"):
        detector.detect("")


def test_the_processor_works_in_place():
    scores = torch.zeros(1, 100)
    WatermarkLogitsProcessor(range(100))(torch.tensor([[3]]), scores)
    assert scores.sum() == 50 * 2.0


def test_text_from_a_gpu_is_checked_without_one():
    case = next(case for case in vectors("cuda_model") if case["scheme"] == "kgw_simple")
    detector = WatermarkDetector(range(128256), device="cuda:0", gpu="RTX 3090")
    result = detector.detect(tokenized_text=case["ids"])
    assert result["num_green_tokens"] == case["expect"]["all"]["score"]
