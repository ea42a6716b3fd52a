"""The lexical test, against enumeration over keys, and through every interface."""

import itertools
import json
import pickle
import random
from collections import Counter

import numpy as np
import pytest
import wmrs
from lexicons import GROUPS, english_groups, lexical_key, sentences
from scipy import stats
from support import PARAGRAPH, ROOT, native_key, needs_shared, peer_key, prose, run
from wmrs import commitment, lexical
from wmrs.scan import merge, scan

KEY = lexical_key(lexicon=None)
NAMES = [[member.partition("/")[0] for member in group] for group in GROUPS]


def human(words=150, seed=0):
    """A writer who prefers each group's first member."""
    rng = random.Random(seed)
    groups = rng.choices(english_groups("synonyms"), k=words)
    verbs = ("was", "is", "seemed", "looked")
    return " ".join(f"It {rng.choice(verbs)} {it[rng.random() < 0.1][0]} so." for it in groups)


def every_key(text, draws, **fields):
    """One key's evidence for each way that the `draws` can fall."""
    found = {}
    for number in itertools.count():
        key = lexical_key(f"{number:064x}", **fields)
        found.setdefault(lexical.mark(key, text), lexical.evidence(key, text))
        if len(found) == draws:
            return list(found.values())


@pytest.mark.parametrize(
    ("text", "draws", "mode"),
    [
        (sentences(random.Random(0).choices(sum(NAMES, []), k=40)), 48, "group"),  # noqa: RUF017
        (
            "so huge, so huge, too enormous, too huge, as often, as often, we frequently",
            36,
            "context",
        ),
    ],
)
def test_p_is_the_share_of_keys_that_do_as_well(text, draws, mode):
    results = every_key(text, draws, mode=mode)
    z = np.array([it.verdict.z for it in results])
    assert z.mean() == pytest.approx(0, abs=1e-12) and z.std() == pytest.approx(1)
    for it in results:
        assert it.verdict.p_value == pytest.approx(np.mean(z >= it.verdict.z - 1e-12), rel=1e-12)
        assert it.log10_floor == pytest.approx(min(other.verdict.log10_p for other in results))
        assert sum(group.z for group in it.groups) == pytest.approx(it.verdict.z)


def test_scores_follow_the_dirichlet_likelihood():
    counts = {"huge": 30, "enormous": 9, "immense": 1, "often": 5, "frequently": 4}
    text = sentences(Counter(counts).elements())
    corpus = sentences(["huge"] * 50 + ["enormous"] * 3 + ["often"] * 8 + ["frequently"] * 2)
    key = lexical_key(corpus=corpus)

    def likelihoods(words, baseline):
        shares, seen = (np.array(baseline) + 0.5), [counts[word] for word in words]
        shares, mixes = shares / shares.sum(), (0.05, 0.1, 0.2, 0.35, 0.6, 0.9)
        weights = [[20 * ((1 - r) * shares + r * it) for r in mixes] for it in np.eye(len(words))]
        return stats.dirichlet_multinomial.pmf(seen, weights, sum(seen))

    # The joint chance of each pair of targets, summed over the mix.
    joint = likelihoods(NAMES[0], [50, 3, 0]) @ likelihoods(NAMES[1], [8, 2]).T
    expected = [
        dict(zip(words, np.log(0.05 / len(words) + 0.95 * chances / joint.sum()), strict=True))
        for words, chances in [(NAMES[0], joint.sum(1)), (NAMES[1], joint.sum(0))]
    ]
    deviation = np.sqrt(sum(np.var([*it.values()]) for it in expected))
    for group in lexical.evidence(key, text).groups:
        [of_group] = (it for it in expected if group.target in it)
        excess = of_group[group.target] - np.mean([*of_group.values()])
        assert group.z == pytest.approx(excess / deviation, abs=0.03)


@pytest.mark.parametrize("mode", ["group", "context"])
def test_innocent_text_is_not_convicted_as_the_paper_would(mode):
    rng, text, p_values, papers = random.Random(0), human(3000), [], []
    groups = [["/".join(member) for member in group] for group in english_groups("synonyms")[:40]]
    for _ in range(600):
        found = lexical.evidence(lexical_key(rng.randbytes(32).hex(), groups, mode=mode), text)
        p_values.append(found.verdict.p_value)
        papers.append(found.paper["binomial_log10_p"])
    assert stats.kstest(p_values, "uniform").pvalue > 1e-3
    assert np.mean(np.array(papers) < -2) > 0.05


def test_marked_text_is_found_through_every_reader():
    text = lexical.mark(KEY, human())
    detector, found = wmrs.Detector(KEY), lexical.evidence(KEY, text)
    assert found.verdict.status == "watermarked" and found.verdict.score == found.verdict.scored
    assert found.log10_floor <= found.verdict.log10_p < -20
    assert found.verdict == detector.detect(text) == detector.detect(text.encode("utf-16"))
    assert found.verdict == pickle.loads(pickle.dumps(detector)).detect_batch([human(), text])[1]
    assert found.verdict == detector.detect(text.replace("e", "e\u200b").replace(". ", ".\r\n"))
    assert detector.detect(human()).status == "not_detected"
    tokens = detector.explain("\u200bé it often is, `often`").tokens
    assert [(token.start, token.text) for token in tokens] == [(6, "often")]

    hits, sites = found.verdict.score, found.verdict.scored
    chance = sum(sum(it.counts) / len(it.words) for it in found.groups) / sites
    paper = np.log10(2 * stats.binom.sf(hits - 1, sites, chance))
    assert found.paper == pytest.approx(
        {"hit_rate": 1, "tau": (1 + chance) / 2, "suspect": True, "binomial_log10_p": paper}
    )


def test_too_few_groups_are_too_short_however_often_they_occur():
    key = lexical_key()
    found = lexical.evidence(key, lexical.mark(key, sentences([it[0] for it in NAMES] * 1000)))
    assert found.verdict.status == "too_short"
    assert found.verdict.p_value == pytest.approx(1 / 48) == 10**found.log10_floor
    for text in ("", "No such words here."):
        assert wmrs.Detector(KEY).detect(text) == wmrs.Verdict("too_short", 1, 0, 0, 0, 0)


def test_a_baseline_finds_what_other_frequencies_hide():
    groups = [[group[0][0], group[1][0]] for group in english_groups("synonyms")[:120]]
    key, own = lexical_key(lexicon=groups), human(20_000, 1)
    mixed = [human(9000, 2), lexical.mark(key, human(3000, 3))]
    detector = wmrs.Detector(key, baseline=lexical.baseline(key, own))
    with_baseline = lexical.evidence(pickle.loads(pickle.dumps(detector)), mixed).verdict
    assert with_baseline.log10_p < lexical.evidence(key, mixed).verdict.log10_p - 5
    assert lexical.evidence(lexical_key(lexicon=groups, corpus=own), mixed).verdict == with_baseline
    others = sentences(
        word for group in groups for word in group if lexical.mark(key, word) != word
    )
    promised = commitment.commit(key, lexical.baseline(key, own))
    assert promised["settings"]["baseline_sha256"] == lexical.evidence(detector, "").baseline_sha256
    for call, cause in [
        (lambda: lexical.baseline(key, [others] * 9), "avoids this key's choices"),
        (
            lambda: commitment.verify(key, promised, lexical.baseline(key, human())),
            "baseline_sha256",
        ),
        (lambda: lexical.baseline(key, lexical.mark(key, own)), "carries this key's mark"),
        (lambda: lexical.baseline(key, "nothing"), "no word of the lexicon"),
        (lambda: wmrs.Detector(KEY, baseline=lexical.baseline(key, own)), "for this lexicon"),
        (lambda: wmrs.Detector(KEY).detect([1, 2, 3]), "reads text"),
        (lambda: lexical.evidence(native_key(), "text"), "--scheme lexical"),
    ]:
        with pytest.raises(wmrs.Error, match=cause):
            call()


@needs_shared
def test_chinese_text_is_marked_and_found():
    groups = (
        "非常,十分 已经,业已 可能,也许 但是,不过 因此,所以 如果,假如 马上,立刻 大约,大概 常常,经常"
    )
    groups += (
        " 忽然,突然 似乎,好像 仍然,依然 认为,以为 开始,起始 主要,首要 以后,之后 以前,之前 虽然,尽管"
    )
    key = lexical_key(
        lexicon=[it.split(",") for it in groups.split()], mode="context", language="zh"
    )
    texts, marker = [it["text"] for it in prose("zh")], lexical.Marker(key)
    marked = [*map(marker.mark, texts)]
    assert [*map(marker.mark, marked)] == marked
    assert lexical.evidence(key, marked).verdict.log10_p < -50
    assert lexical.evidence(key, texts).verdict.status == "not_detected"


@pytest.mark.parametrize("mode", ["group", "context"])
def test_a_pooled_scan_equals_one_test_of_all(mode, tmp_path):
    key = lexical_key(lexicon=None, mode=mode)
    words = [it[0][0] for it in english_groups("synonyms")[:30]]
    texts = [
        lexical.mark(key, f"We {before} {word}.")
        for before in ("do", "go", "may", "can")
        for word in words
    ]
    corpus = tmp_path / "corpus.jsonl"
    corpus.write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
    summary = scan(key, corpus, pool=True, report=tmp_path / "report.html")
    assert summary.flagged == 0 and summary.pooled["status"] == "watermarked"
    assert summary.pooled == lexical.evidence(key, texts).to_dict() | {"key": key.id}
    assert "Evidence by word group" in (tmp_path / "report.html").read_text()
    assert (tmp_path / "report.html").stat().st_mode & 0o077 == 0

    for index in range(2):
        scan(key, corpus, f"{tmp_path}/shards/", pool=True, shard=(index, 2))
    assert merge([tmp_path / "shards"], keys=[key]).pooled == summary.pooled
    with pytest.raises(wmrs.Error, match="give each key"):
        merge([tmp_path / "shards"])
    with pytest.raises(wmrs.Error, match="not all the keys"):
        merge([tmp_path / "shards"], keys=[lexical_key("1" * 64, None, mode=mode, id=key.id)])


def test_rows_and_decoys_beside_a_green_list_key(key, scan_rows, tmp_path):
    texts = [lexical.mark(KEY, human()), *(human(60, seed) for seed in range(1500)), PARAGRAPH]
    corpus = tmp_path / "corpus.jsonl"
    corpus.write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
    rows = scan_rows(corpus, [KEY, key], pool=True)
    assert rows[0]["key"] == KEY.id and rows[-1]["key"] == key.id
    assert rows[0]["p_value"] == pytest.approx(2 * wmrs.Detector(KEY).detect(texts[0]).p_value)
    assert scan_rows.summary.decoys["documents"] > 1400
    with pytest.raises(wmrs.Error, match="passages"):
        scan(KEY, corpus, spans=True)


def test_the_commands(tmp_path):
    key, own, suspect = tmp_path / "key.toml", tmp_path / "own.txt", tmp_path / "suspect.txt"
    run("keygen", "--scheme", "lexical", "-o", key)
    own.write_text(human(2000))
    suspect.write_text(run("mark", "-k", key, "-", stdin=human(200, 1).encode())[0])
    out, _ = run("detect", "-k", key, suspect, "--tau", 0.9)
    assert out.startswith("watermarked") and "allow p down to" in out and "tau 0.90" in out
    assert "Key's choice" in out and "more groups" in out
    painted, _ = run("detect", "-k", key, suspect, "--explain")
    assert painted.replace("[", "").replace("]", "").startswith(suspect.read_text())
    alone = json.loads(run("detect", "-k", key, suspect, "--json", "--baseline", own)[0])
    pooled = json.loads(run("scan", "-k", key, suspect, "--pool", "--json", "--baseline", own)[0])
    assert pooled["pooled"].items() >= alone.items() and alone["log10_floor"] < -20


def test_a_commitment_opens_with_its_key_alone(tmp_path):
    KEY.save(tmp_path / "key.toml")
    published, _ = run("commit", "-k", tmp_path / "key.toml")
    assert KEY.to_dict(secret=True)["secret"] not in published
    (tmp_path / "c.json").write_text(published, "utf-16")
    assert "opens" in run("commit", "-k", tmp_path / "key.toml", "--open", tmp_path / "c.json")[0]
    commitment.verify(lexical_key(lexicon=None, id="renamed"), json.loads(published))
    for other, cause in [
        (lexical_key("2" * 64, None), "its secret is another"),
        (lexical_key(lexicon=None, mode="context"), "differs in mode"),
        (lexical_key(lexicon=None, corpus=human()), "differs in lexicon_sha256"),
    ]:
        with pytest.raises(wmrs.Error, match=cause):
            commitment.verify(other, json.loads(published))
    edited = json.loads(published.replace('"group"', '"context"'))
    with pytest.raises(wmrs.Error, match="does not open"):
        commitment.verify(lexical_key(lexicon=None, mode="context"), edited)
    with pytest.raises(wmrs.Error, match="short enough"):
        commitment.commit(peer_key())


def test_the_stored_key_text_and_commitment_of_format_1():
    formats = ROOT / "tests" / "formats"
    key, stored = (
        wmrs.Key.load(formats / "lexical-1.toml"),
        json.loads((formats / "lexical-1.json").read_text()),
    )
    commitment.verify(key, stored["commitment"])
    assert lexical.mark(key, stored["text"]) == stored["marked"]
    assert wmrs.Detector(key).detect(stored["marked"]).to_dict() == pytest.approx(stored["verdict"])
