"""Stored files that every release must open, and files as people save them.

The other files of `formats` are opened by the tests of their own features.
"""

import json

import pytest
import wmrs
from lexicons import lexical_key
from support import ROOT
from wmrs import _core, lexical, zero
from wmrs.cli._generation import read_prompts
from wmrs.scan import mark_corpus, read_texts
from wmrs.zero._pairs import read_pairs

FORMATS = ROOT / "tests" / "formats"
# What each scheme's stored text gives: the tokens scored, the score and log10 p.
VERDICTS = {
    "kgw_simple": (55, 54, -14.8085),
    "kgw_extended": (40, 39, -21.9996),
    "hf_lefthash": (53, 50, -26.0996),
    "hf_selfhash": (41, 39, -20.8092),
    "dlm_kgw": (54, 51, -26.6770),
    "markllm_kgw": (50, 48, -7.3727),
    "markllm_unigram": (33, 32, -8.4025),
    "synthid_hf": (52, 230, -14.2232),
    "synthid_deepmind": (52, 234, -13.9177),
    "vllm_gumbel": (56, 182.1941, -40.1643),
    "sglang_gumbel": (52, 259.3723, -55.6299),
}


@pytest.mark.parametrize("scheme", sorted({*_core.SCHEMES} - {"greenlist", "bands", "lexical"}))
def test_a_key_of_format_1_finds_its_text(scheme):
    path = FORMATS / "schemes-1" / f"{scheme}.toml"
    found = wmrs.Detector(wmrs.Key.load(path)).detect(path.with_suffix(".txt").read_bytes())
    assert found.status == "watermarked"
    assert (found.scored, found.score, found.log10_p) == pytest.approx(VERDICTS[scheme], abs=1e-3)


def test_a_calibrated_key_of_format_1():
    detector = wmrs.Detector(wmrs.Key.load(FORMATS / "calibrated-1.toml"))
    assert (detector.fpr, detector.p_threshold) == (1e-3, 2.5e-4)
    assert detector.detect((FORMATS / "marked-1.txt").read_bytes()).score == 38


def test_an_encoders_calibration_of_format_1():
    calibration = zero.Calibration.load(FORMATS / "calibration-1.json")
    assert (calibration.encoder, calibration.threshold) == ("bag of words", 11.25)
    assert calibration.p_value(2.5, is_cjk=False) == 101 / 1001
    assert calibration.p_value(2.5, is_cjk=True) is None


def test_grades_may_have_a_decimal_comma(tmp_path):
    (path := tmp_path / "pairs.csv").write_text("a;b;score\nw;x;4,5\ny;z;0,25\n")
    assert read_pairs(path, 3) == [("w", "x", True), ("y", "z", False)]


@pytest.mark.parametrize("header", ["a,b,label", "first,second,gold"])
@pytest.mark.parametrize("row", ["w,x,NA", "w,x,", "Total,,1"])
def test_a_bad_first_pair_is_not_taken_for_a_title(header, row, tmp_path):
    (path := tmp_path / "pairs.csv").write_text(f"My pairs,,\n{header}\n{row}\ny,z,0\n")
    with pytest.raises(wmrs.Error, match="line 3: expected two texts and a number"):
        read_pairs(path)


@pytest.mark.parametrize("name", ["prompts.jsonl", "PROMPTS.JSON"])
def test_prompts_as_windows_saves_them(name, tmp_path):
    text = '{"Prompt": "Café?"}\r\n\r\n{"id": "b", "prompt": "Tea?"}\r\n\x1a'
    (tmp_path / name).write_bytes(text.encode("utf-16"))
    assert read_prompts(str(tmp_path / name)) == [(1, "Café?"), ("b", "Tea?")]


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("prompts.csv", "id,prompt\n1,Tea?\n", "named as csv"),
        ("prompts.json", '[\n"Tea?"\n]', "line 1: expected"),
        ("prompts.jsonl", '{"prompt": "\\ud83d"}', "line 1: expected"),
        pytest.param("prompts.jsonl", "[" * 100_000, "line 1: expected", id="deep"),
    ],
)
def test_other_files_are_not_taken_for_prompts(name, text, cause, tmp_path):
    (tmp_path / name).write_text(text)
    with pytest.raises(wmrs.Error, match=cause):
        read_prompts(str(tmp_path / name))


def test_json_text_with_a_bare_tab_is_marked(tmp_path):
    key, text = lexical_key(), "a huge\tand an enormous\x01 one"
    (tmp_path / "in.jsonl").write_text(f'{{"id": 1,\t"text": "{text}"}}\n')
    mark_corpus(key, tmp_path / "in.jsonl", tmp_path / "out.jsonl")
    marked = json.loads((tmp_path / "out.jsonl").read_text(), strict=False)["text"]
    assert marked == lexical.mark(key, text) != text


def test_tabs_under_an_unnamed_column_are_separators(tmp_path):
    (path := tmp_path / "in.csv").write_text("\ttext\n0\tTea, or not\n")
    assert [*read_texts(path)] == ["Tea, or not"]
