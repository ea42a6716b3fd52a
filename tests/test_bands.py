"""The `bands` and `dlm_kgw` schemes, as a detector sees them."""

import json
import math
import pickle
import random
from collections import Counter, defaultdict
from fractions import Fraction

import mpmath
import numpy as np
import pytest
import torch
import wmrs
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from denoisers import bands_key, write_table
from safetensors.numpy import load_file, save_file
from scipy import stats
from support import CHAT_MODEL, GPT2, ROOT, SECRET, marked_ids, marked_text, run
from wmrs.scan import merge, scan

PAD = 2**20 - 1
SIZE = 500
BANDS = np.random.default_rng(0).integers(0, 4, SIZE)


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    return write_table(tmp_path_factory.mktemp("table") / "bands.safetensors", BANDS)


def key_with(table=None, secret=SECRET, **fields):
    return bands_key(secret, bands=table, **{"vocab_size": SIZE, "special_ids": [499], **fields})


def units_of(ids, special=499):
    padded = [PAD, PAD, *(PAD if id == special else id for id in ids)]
    return {tuple(padded[at : at + 3]) for at in range(len(ids)) if ids[at] != special}


def cipher(older, newer, value, purpose):
    block = (older << 20 | newer).to_bytes(8, "little") + value.to_bytes(4, "little")
    aes = Cipher(algorithms.AES(bytes.fromhex(SECRET)), modes.ECB()).encryptor()
    return aes.update(block + bytes([2, purpose, 0, 0]))


def law_of(units, bands=BANDS, count=4):
    """How many of the equally likely choices of green bands give each green count."""
    counts = defaultdict(lambda: [0] * count)
    for *context, token in units:
        counts[tuple(context)][bands[token]] += 1
    law = Counter({0: 1})
    for by_band in counts.values():
        wider = Counter()
        for green in by_band:
            for total, ways in law.items():
                wider[total + green] += ways
        law = wider
    return law


def assert_exact(verdict, units, bands=BANDS, count=4):
    law = law_of(units, bands, count)
    every = sum(law.values())
    tail = sum(ways for total, ways in law.items() if total >= verdict["score"])
    assert verdict["scored"] == len(units)
    assert abs(mpmath.mpf(10) ** verdict["log10_p"] * every / tail - 1) < 1e-9
    mean = Fraction(len(units), count)
    variance = sum(ways * (total - mean) ** 2 for total, ways in law.items()) / every
    assert verdict["z"] == pytest.approx((verdict["score"] - mean) / math.sqrt(variance))


def repetitive(rng, length):
    return rng.choices([*range(rng.randint(3, 30)), 499], k=length)


def test_colours_follow_the_specification(table):
    ids = repetitive(random.Random(0), 400)
    with_table = sum(cipher(a, b, 0, 2)[0] % 4 == BANDS[v] for a, b, v in units_of(ids))
    lane = lambda a, b, v: np.frombuffer(cipher(a, b, v // 8, 0), "<u2")[v % 8]  # noqa: E731
    hashed = sum(lane(*unit) < 2**14 for unit in units_of(ids))
    assert wmrs.Detector(key_with(table)).detect(ids).score == with_table
    verdict = wmrs.Detector(key_with()).detect(ids)
    assert (verdict.score, verdict.scored) == (hashed, len(units_of(ids)))
    assert verdict.p_value == pytest.approx(stats.binom.sf(hashed - 1, verdict.scored, 0.25))


@pytest.mark.parametrize("count", [2, 4, 8])
def test_p_equals_enumeration(count, tmp_path):
    rng, bands = random.Random(count), np.random.default_rng(count).integers(0, count, SIZE)
    key = key_with(write_table(tmp_path / "table", bands, count))
    texts = [repetitive(rng, rng.randint(5, 500)) for _ in range(30)]
    texts += [marked_ids(key, 900, seed, range(499)) + texts[seed] for seed in range(3)]
    for ids in texts:
        assert_exact(wmrs.Detector(key).detect(ids).to_dict(), units_of(ids), bands, count)


def test_sixty_successors_in_one_band_are_one_draw(table):
    ids = [id for token in np.flatnonzero(BANDS == 2)[:60] for id in (400, 401, int(token))]
    rng, p_values, as_binomial = random.Random(0), [], []
    for _ in range(4000):
        verdict = wmrs.Detector(key_with(table, rng.randbytes(32).hex()), threads=1).detect(ids)
        p_values.append(verdict.p_value)
        as_binomial.append(stats.binom.sf(verdict.score - 1, verdict.scored, 0.25))
    assert np.mean(np.array(as_binomial) <= 1e-4) > 0.2
    for level in (0.1, 0.01, 1e-3):
        assert stats.binom.sf(np.sum(np.array(p_values) <= level) - 1, 4000, level) > 1e-3


def test_false_positives_of_whole_texts_and_spans(table):
    rng, levels = random.Random(1), np.array([0.1, 0.01, 1e-3])
    texts = np.array([repetitive(rng, 200) for _ in range(250)])
    heavy = [id for token in np.flatnonzero(BANDS == 1)[:60] for id in (400, 401, int(token))]
    rates, spans = [], 0
    for _ in range(400):
        detector = wmrs.Detector(key_with(table, rng.randbytes(32).hex()), fpr=0.01, threads=1)
        rates.append((detector.detect_batch(texts).p_value[:, None] <= levels).mean(0))
        spans += bool(detector.explain(heavy).spans)
    assert np.all(np.mean(rates, 0) - 3.3 * stats.sem(rates) <= levels)
    assert np.mean(rates, 0)[0] > 0.05 and spans <= 8


def test_a_text_that_no_key_could_flag_is_too_short(table):
    ids = [id for token in range(100) for id in (499, 499, token)]
    verdict = wmrs.Detector(key_with(table)).detect(ids)
    assert (verdict.scored, verdict.status) == (100, "too_short")
    even = [id for band in range(4) for id in (499, 499, int(np.argmax(band == BANDS)))]
    verdict = wmrs.Detector(key_with(table)).detect(even)
    assert (verdict.score, verdict.z, verdict.p_value) == (1, 0, 1)
    assert wmrs.Detector(key_with(table)).detect([]).status == "too_short"


def test_prompts_and_padding_change_nothing(table):
    detector, ids = wmrs.Detector(key_with(table)), list(range(40))
    assert detector.detect(ids).scored == 40
    assert detector.detect(ids, prompt=[7, 8, 9]) == detector.detect(ids)
    assert detector.detect([499] * 5 + ids + [499] * 3) == detector.detect(ids)
    roles = [token.role for token in detector.explain([499, 1, 2, 3, 1, 2, 3], prompt=[5]).tokens]
    assert roles == ["special", *["counted"] * 5, "repeat"]


def test_a_marked_passage_is_found(table):
    key, rng = key_with(table), random.Random(2)
    ids = rng.choices(range(499), k=2000)
    ids[900:1000] = marked_ids(key, 100, choices=range(499))
    [span] = wmrs.Detector(key).explain(ids).spans
    assert abs(span.start_token - 900) < 12 and abs(span.end_token - 1000) < 12


def test_a_long_repetitive_text_has_a_normal_tail(table):
    ids = np.random.default_rng(0).zipf(1.3, 2_000_000) % 499
    verdict = wmrs.Detector(key_with(table)).detect(ids)
    assert verdict.p_value == pytest.approx(stats.norm.sf(verdict.z), rel=0.02)


def test_a_pooled_scan_is_exact_across_shards(table, tmp_path):
    key, rng = key_with(table), random.Random(3)
    texts = [repetitive(rng, 60) for _ in range(60)] + [marked_ids(key, 200, choices=range(30))]
    corpus = tmp_path / "corpus.jsonl"
    corpus.write_text("".join(json.dumps({"text": ids}) + "\n" for ids in texts))
    whole = scan(key, corpus, pool=True)
    assert_exact(whole.pooled, set().union(*map(units_of, texts)))
    for index in range(2):
        scan(key, corpus, f"{tmp_path}/shards/", pool=True, shard=(index, 2))
    assert merge([tmp_path / "shards"]).pooled == whole.pooled


def test_decoys_draw_once_for_each_context(table, tmp_path):
    heavy = [id for token in np.flatnonzero(BANDS == 1)[:60] for id in (499, 499, int(token))]
    rows = np.random.default_rng(0).integers(0, 499, (1500, 60))
    texts = [[id for it in heavy[2::3] for id in (*row[:2], it)] + row for row in rows.tolist()]
    corpus = tmp_path / "corpus.jsonl"
    corpus.write_text("".join(json.dumps({"text": ids}) + "\n" for ids in texts))
    assert 0.5 < scan(key_with(table), corpus).decoys["mean_ratio"] < 1.25


def test_keygen_pins_the_table(tmp_path):
    fingerprint = wmrs.Key.generate(GPT2).tokenizer_fingerprint
    bands = np.random.default_rng(0).integers(0, 4, 50257)
    table = write_table(tmp_path / "table", bands, 4, fingerprint)
    _, notes = run("keygen", "--tokenizer", GPT2, "--bands", table, "-o", tmp_path / "k.toml")
    assert "k.bands.safetensors" in notes
    key = wmrs.Key.load(tmp_path / "k.toml")
    text = marked_text(key)
    _, error = run(
        "keygen", "--tokenizer", CHAT_MODEL, "--bands", table, "-o", tmp_path / "o", status=1
    )
    assert "another tokenizer" in error

    write_table(table, bands[::-1], 4, fingerprint)
    out, _ = run("detect", "-k", tmp_path / "k.toml", "-", "--json", stdin=text.encode())
    assert json.loads(out)["status"] == "watermarked"
    copy = tmp_path / "k.bands.safetensors"
    assert copy.stat().st_mode & 0o077 == 0
    table.replace(copy)
    with pytest.raises(wmrs.Error, match="not the band table that this key was made with"):
        wmrs.Key.load(tmp_path / "k.toml")
    copy.unlink()
    with pytest.raises(wmrs.Error, match=r"band table .* is missing"):
        wmrs.Key.load(tmp_path / "k.toml")
    assert wmrs.Detector(pickle.loads(pickle.dumps(key))).detect(text).status == "watermarked"


def test_a_damaged_table_says_so(table, tmp_path):
    whole, path = table.read_bytes(), tmp_path / "damaged"
    flipped = whole[:-1] + bytes([whole[-1] ^ 1])
    for content in (b"", whole[:40], whole[:-1], whole + b"\0", flipped, whole[:-1] + b"\x09"):
        path.write_bytes(content)
        with pytest.raises(wmrs.Error, match="band table is damaged"):
            key_with(path)
    path.write_bytes(whole.replace(b'"format":"1"', b'"format":"2"'))
    with pytest.raises(wmrs.Error, match="newer wmrs"):
        key_with(path)
    save_file(load_file(table), path)
    with pytest.raises(wmrs.Error, match="not a band table"):
        key_with(path)


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"band_count": 8}, "`band_count` must be the band table's, 4"),
        ({"vocab_size": 501}, "`vocab_size` must be the band table's, 500"),
        ({"gamma": 0.5}, "`gamma` must be"),
        ({"context_width": 3}, "`context_width` must be 2"),
        ({"prf_version": 2}, "newer wmrs"),
        ({"scheme": "greenlist"}, "unknown field `bands`"),
    ],
)
def test_contradictory_fields(table, fields, cause):
    with pytest.raises(wmrs.Error, match=cause):
        key_with(table, **fields)


def test_a_pinned_key_never_falls_back_to_hash_mode(table):
    fields = key_with(table).to_dict(secret=True)
    del fields["bands"]
    with pytest.raises(wmrs.Error, match="`bands` is missing"):
        wmrs.Key.from_dict(fields)


def test_the_stored_key_and_table_of_format_1():
    formats = ROOT / "tests" / "formats"
    stored = json.loads((formats / "bands-1.json").read_text())
    verdict = wmrs.Detector(wmrs.Key.load(formats / "bands-1.toml")).detect(stored["ids"])
    assert verdict.to_dict() == pytest.approx(stored["verdict"])


def published_colours(sums, tokens, width, size, seed=42):
    """DLM-KGW's lookup, in the signed 64-bit tensors that it runs on."""
    signed = lambda value: torch.tensor(value - 2**64)  # noqa: E731
    y = sums + tokens * width * size + seed + signed(0x9E3779B97F4A7C15)
    y = (y ^ y >> 30) * signed(0xBF58476D1CE4E5B9)
    y = (y ^ y >> 27) * signed(0x94D049BB133111EB)
    return ((y ^ y >> 31) % 2**53).double() / 2**53 < 0.25


@pytest.mark.parametrize("width", [1, 2])
def test_dlm_kgw_is_bit_exact(width):
    fields = {"secret": "42", "vocab_size": 126349, "context_width": width}
    key = wmrs.Key.from_dict({"scheme": "dlm_kgw", **fields})
    ids = torch.randint(126349, (100_000,), generator=torch.Generator().manual_seed(0))
    expected = published_colours(ids.unfold(0, width, 1)[:-1].sum(1), ids[width:], width, 126349)
    tokens = wmrs.Detector(key, count="all").explain(ids).tokens[width:]
    assert [token.score for token in tokens] == expected.int().tolist()


def test_dlm_kgw_counts_contexts_of_equal_sum_once():
    fields = {"secret": "42", "vocab_size": 100, "context_width": 2, "special_ids": [0]}
    key, ids = wmrs.Key.from_dict({"scheme": "dlm_kgw", **fields}), [1, 4, 9, 2, 3, 9, 0]
    assert wmrs.Detector(key).detect(ids).scored == 3
    assert wmrs.Detector(key, count="peer").detect(ids).scored == 5
    assert wmrs.Key.generate(GPT2, scheme="dlm_kgw").vocab_size == 50257
