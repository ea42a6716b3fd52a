"""Each stated limit, at it and just past it, and input on which work could grow too fast."""

import itertools
import string

import pytest
import wmrs
from support import ROOT, native_key
from wmrs import lexical

CPU = {"device": "cpu", "vocab_size": 100}
WET = "WARC/1.0\r\nWARC-Type: conversion\r\nContent-Length: 3\r\n\r\n1 2"


@pytest.mark.parametrize(
    ("scheme", "fields", "name", "limit"),
    [
        ("synthid_hf", CPU, "layers", 256),
        ("synthid_hf", CPU, "table_size", 1 << 20),
        ("synthid_deepmind", {}, "ngram_len", 64),
        ("vllm_gumbel", {}, "context_width", 64),
        ("sglang_gumbel", {}, "context_width", 64),
        ("markllm_kgw", CPU, "context_width", 64),
        ("markllm_unigram", {}, "vocab_size", 1 << 20),
    ],
)
def test_a_keys_fields(scheme, fields, name, limit):
    key = wmrs.Key.generate(scheme=scheme, **fields, **{name: limit})
    assert wmrs.Detector(key).detect([*range(1, 100)]).scored >= 35
    with pytest.raises(wmrs.Error, match=rf"`{name}` must be from \d to {limit}"):
        wmrs.Key.generate(scheme=scheme, **fields, **{name: limit + 1})


def test_a_key_file(tmp_path):
    stored, path = (ROOT / "tests" / "formats" / "key-1.toml").read_bytes(), tmp_path / "key.toml"
    path.write_bytes(stored.ljust(1 << 20))
    assert wmrs.Key.load(path).id == "beea4f10de67770e"
    path.write_bytes(stored.ljust((1 << 20) + 1))
    with pytest.raises(wmrs.Error, match="over the limit of 1 MiB"):
        wmrs.Key.load(path)


def key_of_words(path, groups, members, length=4):
    words = map("".join, itertools.product(string.ascii_lowercase, repeat=4))
    lines = (
        ",".join(it.ljust(length, "x") for it in itertools.islice(words, members))
        for _ in range(groups)
    )
    path.write_text("\n".join(lines))
    return wmrs.Key.generate(scheme="lexical", lexicon=str(path), language="und")


@pytest.mark.parametrize(
    ("most", "more", "cause"),
    [((65536, 2), (65537, 2), "65536 groups at most"), ((1, 256), (1, 257), "2 to 256 words")],
)
def test_a_lexicons_groups(most, more, cause, tmp_path):
    marker = lexical.Marker(key_of_words(tmp_path / "words.csv", *most))
    assert marker.mark("one aaaa here") == marker.mark("one aaab here")
    with pytest.raises(wmrs.Error, match=cause):
        key_of_words(tmp_path / "words.csv", *more)


def test_no_key_is_made_whose_lexicon_would_be_too_large_to_load(tmp_path):
    # The list fits, but not the key's copy of it, which gives each word a count.
    with pytest.raises(wmrs.Error, match="copy that the key keeps is over the limit of 16 MiB"):
        key_of_words(tmp_path / "words.csv", 675, 256, length=96)


def test_words_are_found_throughout_a_very_long_unspaced_run():
    key = lexical.generate_key(lexicon=[["ดี", "เยี่ยม"]], language="th")
    sites = wmrs.Detector(key).explain("อากาศดีอากาศเยี่ยม" * 3000).tokens
    # The run is cut twice, and a cut may fall in a word.
    assert 5998 <= len(sites) <= 6000
    assert {it.text for it in sites} == {"ดี", "เยี่ยม"}


def test_a_wet_header_ends_at_the_next_record(scan_rows, tmp_path):
    (path := tmp_path / "in.wet").write_bytes(("WARC/1.0\r\nA: b\r\n" * 3 + WET).encode())
    *broken, whole = scan_rows(path, native_key(), ids=True)
    assert [it["error"] for it in broken] == ["a WARC header that never ends"] * 3
    assert (whole["row"], whole["status"]) == (4, "too_short")


def test_cells_past_the_header_are_counted(scan_rows, tmp_path):
    padding = "," * 100_000
    (path := tmp_path / "in.csv").write_text(f"id,text\na,1 2{padding}\nb,1 2{padding}x\n")
    padded, overfull = scan_rows(path, native_key(), ids=True)
    assert (padded["id"], padded["status"]) == ("a", "too_short")
    assert overfull["error"].startswith("100002 cells under a header of 2")
