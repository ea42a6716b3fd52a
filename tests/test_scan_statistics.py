"""Totals, several keys, passages, pooling and calibration."""

import json
import random
import shutil

import numpy as np
import pytest
import wmrs
from corpora import column, many_records, records, write
from scipy import stats
from support import (
    CHAT_MODEL,
    GPT2,
    PARAGRAPH,
    marked_ids,
    marked_text,
    native_key,
    plain_text,
    run,
)
from wmrs.evaluate import calibrate
from wmrs.evaluate._intervals import interval
from wmrs.scan import _distinct, _journal, scan


def id_corpus(path, documents):
    return write(path, [{"text": list(map(int, ids))} for ids in documents])


def random_ids(count, length, seed=0):
    return np.random.default_rng(seed).integers(1, 1000, (count, length)).tolist()


def test_copies_count_once(key, tmp_path):
    summary = scan(key, write(tmp_path / "in.jsonl", records() * 50))
    assert (summary.documents, summary.distinct, summary.distinct_tested) == (300, 6, 5)
    assert (summary.flagged, summary.distinct_flagged) == (100, 2)
    assert summary.expected_by_chance == pytest.approx(5e-5)
    assert summary.decoys["documents"] == 5


@pytest.mark.parametrize("fdr", [0.01, 0.05, 0.3])
def test_the_cutoff_is_benjamini_and_hochbergs(scan_rows, tmp_path, fdr):
    key = native_key(vocab_size=1000)
    weak = [marked_ids(key, 12 + n % 14, n) + ids for n, ids in enumerate(random_ids(200, 60, 1))]
    rows = scan_rows(id_corpus(tmp_path / "in.jsonl", random_ids(1500, 80) + weak), key)
    p_values = np.array(column(rows, "p_value"))
    cutoff, found = scan_rows.summary.fdr_cutoff(fdr)
    assert found == np.sum(p_values <= cutoff) > 10
    # Bins are 2.3% wide, and err on the safe side.
    adjusted = stats.false_discovery_control(p_values)
    assert np.sum(adjusted <= fdr / 1.024) <= found <= np.sum(adjusted <= fdr)


def drifting_corpus(path, template):
    return id_corpus(path, [template + ids for ids in random_ids(3000, 30)])


def test_decoys_match_chance_on_varied_text_and_notice_a_template(tmp_path):
    key = native_key(vocab_size=1000)
    varied = scan(key, id_corpus(tmp_path / "a.jsonl", random_ids(3000, 200))).decoys
    exact_rate = stats.binom.sf(stats.binom.isf(0.01, 198, 0.25), 198, 0.25)
    assert varied["mean_ratio"] == pytest.approx(exact_rate / 0.01, rel=0.2)
    assert not varied["drifts"]
    templates = random_ids(4, 40, 1)
    assert any(
        scan(key, drifting_corpus(tmp_path / "b.jsonl", it)).decoys["drifts"] for it in templates
    )


def test_the_report_is_one_page_in_which_text_stays_text(key, tmp_path):
    rows = [record | {"id": "<script>alert(1)</script>"} for record in records()]
    scan(key, write(tmp_path / "<b>.jsonl", [*rows, {}]), report=tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert "&lt;script&gt;" in page
    assert "<polyline" in page
    assert not any(part in page for part in ("<script", "<b>", "://", "src=", PARAGRAPH[:20]))


def test_many_keys_name_the_best_and_pay_for_the_tries(key, scan_rows, tmp_path):
    keys = [native_key(secret="ab" * 32, tokenizer=name) for name in (GPT2, CHAT_MODEL)] + [key]
    texts = [marked_text(key), marked_text(keys[0]), PARAGRAPH]
    rows = scan_rows(write(tmp_path / "in.jsonl", [{"text": text} for text in texts]), keys)
    assert column(rows, "key")[:2] == [key.id, keys[0].id]
    for row, text in zip(rows, texts, strict=True):
        best = min(wmrs.Detector(each).detect(text).p_value for each in keys)
        assert row["p_value"] == pytest.approx(min(3 * best, 1), rel=1e-9, abs=0)
    assert scan_rows.summary.flagged_by_key == {keys[0].id: 1, keys[1].id: 0, key.id: 1}


def test_false_positives_stay_nominal_with_many_keys_and_spans(scan_rows, tmp_path):
    keys = [native_key(secret=f"{n:064x}") for n in range(4)]
    path = id_corpus(tmp_path / "in.jsonl", random_ids(3000, 300))
    rows = scan_rows(path, keys, spans=True, fpr=0.05)
    assert 20 < scan_rows.summary.flagged <= 0.05 * 3000
    assert all(row["status"] == "watermarked" for row in rows if row["spans"])


@pytest.mark.parametrize("output", ["out.jsonl", "out.parquet"])
def test_passages_are_found_at_their_characters(key, tmp_path, output):
    from corpora import read

    parts = [
        "水印\r\n" + plain_text(3000),
        marked_text(key, 50),
        plain_text(900, 1),
        marked_text(key, 40, 1),
    ]
    text = "".join(parts)
    explanation = wmrs.Detector(key).explain(text)
    assert explanation.verdict.status == "not_detected"
    ends = np.cumsum([len(part) for part in parts])
    found = [place for span in explanation.spans for place in (span.start, span.end)]
    assert found == pytest.approx(ends.tolist(), abs=50)
    assert all(span.p_value <= 1e-5 and span.score > 30 for span in explanation.spans)

    path = write(tmp_path / "in.jsonl", [{"text": text}, {"text": parts[0]}])
    scan(key, path, tmp_path / output, spans=True)
    marked, plain = read(tmp_path / output)
    assert [wmrs.Span(**span) for span in marked["spans"]] == explanation.spans
    assert (marked["status"], plain["status"], plain["spans"]) == (
        "watermarked",
        "not_detected",
        [],
    )


def test_the_pool_finds_a_mark_too_weak_for_any_text(tmp_path):
    key, other = native_key(vocab_size=1000), native_key(secret="ab" * 32)
    documents = [marked_ids(key, 7, n) + ids for n, ids in enumerate(random_ids(2000, 50))]
    path = id_corpus(tmp_path / "in.jsonl", documents + documents[:500])
    summary = scan(key, path, pool=True, pool_bytes=1 << 20)
    units = {tuple(ids[at : at + 3]) for ids in documents for at in range(len(ids) - 2)}
    green = int(wmrs.Detector(key).detect_batch(np.array(list(units))).score.sum())
    assert (summary.pooled["scored"], summary.pooled["score"]) == (len(units), green)
    assert summary.pooled["log10_p"] == pytest.approx(
        stats.binom.logsf(green - 1, len(units), 0.25) / np.log(10)
    )
    assert (summary.pooled["status"], summary.flagged) == ("watermarked", 0)
    assert scan(other, path, pool=True).pooled["status"] == "not_detected"
    assert scan([other, key], path, pool=True).pooled["key"] == key.id


@pytest.mark.parametrize("bits", [64, 10, 1])
def test_a_set_that_spills_is_exact(tmp_path, bits):
    rng, journal = np.random.default_rng(0), _journal.Journal({}, {}, {})
    blocks = [rng.integers(0, 2**bits, 700, np.uint64) for _ in range(40)]
    hashes = _distinct.DistinctSet(journal, tmp_path, 2400)
    for block in blocks * 2:
        hashes.add(block)
    assert max(map(len, hashes)) <= 100
    assert np.concatenate(list(hashes)).tolist() == np.unique(blocks).tolist()
    journal.close()


@pytest.mark.parametrize(("hits", "trials"), [(0, 50), (3, 1000), (50, 50), (400, 10**6)])
def test_intervals_equal_scipys(hits, trials):
    assert interval(hits, trials) == pytest.approx(
        stats.binomtest(hits, trials).proportion_ci(), rel=1e-6
    )


def test_calibration_restores_the_rate_of_a_key_that_drifts(tmp_path):
    key = native_key(vocab_size=1000)
    template = marked_ids(key, 9)
    path = drifting_corpus(tmp_path / "in.jsonl", template)
    unseen = [template + ids for ids in random_ids(20_000, 30, seed=5)]
    assert np.mean(wmrs.Detector(key, 0.01).detect_batch(unseen).status == "watermarked") > 0.03

    result = calibrate(key, path, 0.01)
    assert not result.is_extrapolated
    assert result.rates[0].low > 0.03
    key.save(tmp_path / "key.toml")
    for _ in range(2):
        result.store(tmp_path / "key.toml")
    stored = wmrs.Key.load(tmp_path / "key.toml")
    assert stored.to_dict(secret=True) == key.to_dict(secret=True) | {
        "fpr": 0.01,
        "p_threshold": result.p_threshold,
    }
    assert (tmp_path / "key.toml").stat().st_mode & 0o777 == 0o600
    assert (
        0.001 < np.mean(wmrs.Detector(stored).detect_batch(unseen).status == "watermarked") <= 0.01
    )
    assert calibrate(key, path, 1e-5).p_threshold < 1e-6


def test_the_calibrate_command(key_file, tmp_path):
    key_file = shutil.copytree(key_file.parent, tmp_path / "key") / "key.toml"
    rng = random.Random(0)
    path = write(
        tmp_path / "in.jsonl", [{"text": plain_text(rng.choice([50, 200]), n)} for n in range(500)]
    )
    out, _ = run(
        "calibrate", "-k", key_file, path, "--json", "--store", "--plot", tmp_path / "p.html"
    )
    result = json.loads(out)
    assert result["is_extrapolated"]
    assert {rate["lengths"] for rate in result["rates"]} == {"all", "32 to 63", "128 to 255"}
    assert wmrs.Key.load(key_file).p_threshold == result["p_threshold"] <= 1e-5
    assert (tmp_path / "p.html").read_text().count("<polyline") == 3 + 1
    assert "extrapolated" in run("calibrate", "-k", key_file, path)[0]

    for rows, cause in [(records(), "needs 300"), (many_records(), "marked text")]:
        _, err = run("calibrate", "-k", key_file, write(path, rows), status=1)
        assert cause in err
