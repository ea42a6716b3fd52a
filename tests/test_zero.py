"""Comparing texts: units, alignment, both methods, and training."""

import json
import random
import re
import textwrap

import numpy as np
import pytest
import wmrs
from denoisers import save_masked_lm
from encoders import BagOfWords, essay, reworded, sentences
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from support import PARAGRAPH, needs_shared, prose, run
from wmrs import _core, zero
from wmrs.cli import main
from wmrs.zero.training import Pair, read_pairs, train_encoder

BAGS = zero.Fingerprinter(BagOfWords())
REWRITE = (
    "The boat sailed from the port an hour behind time, but none of the passengers appeared to "
    "care. At the back, a woman peeled oranges for three kids, who tossed the peel to the seagulls "
    "and counted the catches. Two engineers at the railing quarrelled over a bridge they had never "
    "seen, sketching its towers on a menu. At midday the shore was only a grey line, the wind had "
    "turned north, and a steward handed out blankets as if they belonged to him."
)
OTHER = (
    "Sourdough needs little more than flour, water and patience. The starter should be fed the "
    "night before you mean to bake. Fold the dough every half hour until it holds its shape. A "
    "hot oven and a covered pot give the best crust. Let the loaf cool before you cut it."
)
FOOTER = (
    " Copyright 2019 Harbour Press, with all rights reserved. Nothing in this book may be "
    "reproduced by any means without the publisher's consent. It is supplied without warranties of "
    "any sort, whether express or implied. The publisher accepts no liability for damages that "
    "arise from its use. Sign up for our newsletter to hear about new titles."
)


def compare(a, b, **options):
    return zero.compare(a, b, encoder=BAGS, **options)


def units(text):
    return _core.sentences(text)[1]


def test_sentences():
    text = (
        "Mr. J. Holmes paid 3.5 pounds for it. Too short. “Is that all that you have?” he asked me."
    )
    assert units(f"{text} {text}") == [
        "Mr. J. Holmes paid 3.5 pounds for it.",
        "“Is that all that you have?”",
    ]
    chinese = "今天天气很好，我们去公园\n散步吧。好的！"
    chinese += "他说：“我明天一定会按时到这里来。”你觉得这样安排可以不可以？"
    assert [len(it) for it in units(chinese)] == [16, 18, 13]
    long = "; ".join(sentences(0)).replace(".", "")
    assert " ".join(units(long)) == long and max(len(it.split()) for it in units(long)) <= 48
    assert sum(map(len, units("字" * 1000 + "词" * 77))) > 100


@given(st.text("ab 字。.-—”\n"), st.integers(5, 60))
def test_reflowing_changes_no_unit(text, width):
    wrapped = textwrap.fill(" ".join(text.split()), width, break_long_words=False)
    assert _core.sentences("\ufeff" + wrapped.replace("\n", "\r\n\r\n")) == _core.sentences(text)


@needs_shared
def test_reflowing_real_text_changes_no_unit():
    for record in prose("en")[::9] + prose("zh")[::5] + prose("other")[::3]:
        wrapped = textwrap.fill(" ".join(record["text"].split()), 30, break_long_words=False)
        broken = re.sub(r"([\u4e00-\u9fff]{9})", "\\1\n", wrapped)
        assert _core.sentences(broken) == _core.sentences(record["text"])


def dense_score(a, b):
    """The specification, with Smith and Waterman's whole table."""
    bits = np.bitwise_count(a[:, None] ^ b[None]).sum(-1, dtype=int)
    others = bits.sum(1)[:, None] + bits.sum(0) - 2 * bits + 2 * 128
    distances = np.maximum(bits, (bits * 128 * (len(a) + len(b)) + others // 2) // others)
    weights, table = np.clip((72 - distances) / 8, -1, 4), np.zeros((len(a) + 1, len(b) + 1))
    for i, j in np.ndindex(weights.shape):
        gap = max(table[i, j + 1], table[i + 1, j]) - 0.5
        table[i + 1, j + 1] = max(0, table[i, j] + weights[i, j], gap)
    nearest = enumerate(distances.argmin(1))
    close = [
        weights[i, j] for i, j in nearest if distances[:, j].argmin() == i and distances[i, j] <= 51
    ]
    return max(table.max(), sum(close) * (len(close) >= max(4, min(len(a), len(b)) / 4)))


def test_alignment_equals_the_whole_table():
    rng, scores = np.random.default_rng(0), []
    for _ in range(300):
        a, b = (rng.integers(0, 256, (rng.integers(1, 40), 32), np.uint8) for _ in "ab")
        count = rng.integers(min(len(a), len(b)) + 1)
        rows, columns = (np.sort(rng.choice(len(it), count, replace=False)) for it in (a, b))
        flips = np.packbits(rng.random((count, 256)) < rng.uniform(0.05, 0.34, (count, 1)), axis=1)
        b[rng.permutation(columns) if rng.random() < 0.3 else columns] = a[rows] ^ flips
        score, _, pairs = _core.align(a.tobytes(), b.tobytes(), b"", b"")
        assert score == dense_score(a, b) == _core.align(b.tobytes(), a.tobytes(), b"", b"")[0]
        assert {(i, j) for i, j, _ in pairs} <= {(i, j) for i in rows for j in columns}
        scores.append(score)
    assert 0.2 < np.mean(np.array(scores) >= 12) < 0.8


def test_copies_match_however_they_are_arranged():
    own, other = sentences(1, 30), sentences(2, 30)
    for copy, coverage in [
        (reworded(" ".join(own)), 1),
        (" ".join(random.Random(0).sample(own, 30)), 1),
        (" ".join(own[10:15]), 1),
        (" ".join(own).lower(), 1),
        ("".join(f"- {it}\n" for it in own), 1),
        ("".join(f"— {it}\n" for it in own), 1),
        (" ".join(other[:20] + own[3:13]), 1 / 3),
    ]:
        found = compare(" ".join(own), copy)
        assert (found.status, found.coverage) == ("match", pytest.approx(coverage))
        assert found.pearson > 0.7 and found.p_value is None
    assert compare(" ".join(own), " ".join(other)).status == "no_match"
    assert (
        compare(essay(1, 60), " ".join(other + own[:1] + sentences(3) + own[20:21])).status
        == "no_match"
    )


def test_the_aligned_r_is_scipys():
    found = compare(essay(1), " ".join(reworded(it) for it in sentences(1)[::-2]))
    triangles = []
    for side, packed in enumerate(found.matrices):
        matrix = np.zeros((found.units[side],) * 2)
        matrix[np.tril_indices(len(matrix), -1)] = np.frombuffer(packed, np.uint8)
        chosen = [pair[side] for pair in found.pairs]
        triangles.append((matrix + matrix.T)[np.ix_(chosen, chosen)][np.triu_indices(10, 1)])
    assert found.pearson == pytest.approx(stats.pearsonr(*triangles)[0], abs=1e-12)


def test_a_book_is_compared_past_its_matrix():
    found = compare(essay(1, 1500), " ".join(sentences(1, 1500)[1000:1100]))
    assert len(found.pairs) == 100 and found.pearson == pytest.approx(1)
    assert b"first 24 paired units" in zero.report(found)


def test_short_texts_and_ones_own_boilerplate():
    short = essay(1, 3)
    assert compare(short, essay(1)).status == compare("", "").status == "too_short"
    assert compare(short, short.replace(" ", "\n")).status == "match"
    a, b = (f"{essay(seed)} {essay(9, 6)}" for seed in (1, 2))
    assert compare(a, b).status == "match"
    ignoring = zero.Fingerprinter(BagOfWords(), ignore=[essay(9, 6)])
    assert zero.compare(a, b, encoder=ignoring).status == "no_match"


@pytest.mark.parametrize(("paragraphs", "count"), [((5, 7), 5), ((3, 3), 12), ((2, 6), 6)])
def test_the_papers_r_is_scipys(paragraphs, count):
    parts = [[essay(10 * side + at, 4) for at in range(n)] for side, n in enumerate(paragraphs)]
    found = compare(*map("\r\n\r\n".join, parts), method="paper")
    triangles = []
    for some in parts:
        cut = some if len(some) >= 4 else units(" ".join(some))
        vectors = BagOfWords().encode(cut[:count]).astype(float)
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
        triangles.append((vectors @ vectors.T)[np.triu_indices(count, 1)])
    assert found.pearson == pytest.approx(stats.pearsonr(*triangles)[0], abs=1e-12)
    assert compare(*map("\n".join, parts), method="paper") == found
    assert compare(*map("\n".join, parts), method="paper", threshold=-1).status == "match"


@pytest.mark.parametrize("text", ["", essay(1, 2), "The same again. " * 9])
def test_a_tiny_or_constant_matrix_is_too_short(text):
    found = compare(text, essay(2), method="paper")
    assert (found.status, found.pearson) == ("too_short", None)
    assert b"too_short" in zero.report(found) and json.dumps(found.to_dict(), allow_nan=False)


def test_the_report_keeps_text_as_text():
    text = essay(1).replace(" ", " <script> ", 3)
    page = zero.report(compare(text, reworded(text)), ("<b>a", "b")).decode()
    assert "<script>" not in page and "<b>" not in page and "&lt;script&gt;" in page
    assert page.count("<svg") == 2 and page.count("<tr>") == 21


def test_a_calibration_gives_p_values_and_can_raise_the_threshold(tmp_path):
    prints = [*BAGS.all(f"{essay(seed, 8)} {essay(99, 4)}" for seed in range(50))]
    twins = [*BAGS.all([*map(essay, range(50)), f"{essay(0)} {essay(99, 1)}"])]
    assert zero.Calibration.of("bag of words", twins).threshold == 10
    (path := tmp_path / "c.json").write_text(
        json.dumps(zero.Calibration.of("bag of words", prints).to_dict())
    )
    assert zero.compare(*prints[:2]).status == "match"
    found = zero.compare(*prints[:2], calibration=path)
    assert (found.status, found.p_value) == ("no_match", 1)
    found = compare(essay(1), reworded(essay(1)), calibration=path)
    assert (found.status, found.p_value) == ("match", 1 / (1 + 50 * 49 / 2))
    for call, cause in [
        (lambda: compare("", "", calibration=zero.Calibration("other", {})), "another encoder"),
        (
            lambda: zero.compare(prints[0], zero.Fingerprinter(BagOfWords(1))("")),
            "different encoders",
        ),
        (lambda: zero.Calibration.of("x", prints[:9]), "about 50"),
        (lambda: zero.Calibration.load(__file__), "is not what"),
        (lambda: compare("", "", method="best"), "method"),
        (lambda: compare([1, 2], ""), "only text"),
    ]:
        with pytest.raises(wmrs.Error, match=cause):
            call()


def test_the_default_encoder():
    found = wmrs.zero.compare(PARAGRAPH, REWRITE)
    assert (found.status, found.coverage) == ("match", 1) and found.p_value < 1e-3
    assert zero.compare(PARAGRAPH + FOOTER, OTHER + FOOTER).status == "no_match"
    assert zero.compare(PARAGRAPH + FOOTER, REWRITE.encode("utf-16")).status == "match"
    original = "渡船晚了一个小时才离开港口，可是没有人在意。一个女人在船尾给三个孩子剥橘子吃。"
    original += "两位工程师为了一座桥争论不休。中午的时候，海岸已经变成一条灰线。"
    original += "服务员拿出毯子分给各位乘客。"
    copy = "轮渡推迟一小时才出港，但大家都无所谓。船尾有位妇女正为三个小孩剥橙子。"
    copy += "两名工程师一直在为一座桥梁争吵。到了正午，岸边只剩下一条灰色的线。"
    copy += "乘务员把毛毯发给了船上的旅客。"
    assert zero.compare(original, copy).status == "match"


def test_vectors_are_those_of_sentence_transformers():
    from sentence_transformers import SentenceTransformer
    from wmrs.zero.encoder import Encoder

    texts = ["", "Hi", *units(PARAGRAPH + FOOTER + OTHER), "今天天气很好"]
    theirs = SentenceTransformer(zero.DEFAULT_ENCODER, device="cpu").encode(
        texts, normalize_embeddings=True
    )
    assert (
        np.abs(Encoder(zero.DEFAULT_ENCODER, dtype="float32").encode(texts) - theirs).max() < 1e-5
    )


def test_the_command(tmp_path):
    (tmp_path / "a.txt").write_text(PARAGRAPH, "utf-16")
    page = tmp_path / "report.html"
    out, _ = run(
        "compare", tmp_path / "a.txt", "-", "--json", "--report", page, stdin=REWRITE.encode()
    )
    found = json.loads(out)
    assert found["status"] == "match" and found["coverage"] == 1 and -1 <= found["pearson"] <= 1
    assert found["pairs"][0]["b_text"].startswith("The boat") and "The boat" in page.read_text(
        "utf-8"
    )


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.tsv", '甲, "乙\t丙\t1\nx\ty\t0\n'),
        (
            "a.txt",
            "\ufeffMy pairs\r\nLabel\tSentence1\tSentence2\r\n\r\n"
            '1\t甲, "乙\t丙\r\n0.0\tx\ty\t\r\n',
        ),
        ("a.csv", 'a;b;label\n"甲, ""乙";丙;TRUE\nx;y;false'),
        (
            "a.jsonl",
            '{"A": "甲, \\"乙", "b": "丙", "label": true}\r\n\n'
            '{"text_a": "x", "text_b": "y", "label": "0"}',
        ),
    ],
)
def test_pairs_as_people_save_them(name, content, tmp_path):
    (tmp_path / name).write_bytes(content.encode())
    assert read_pairs(tmp_path / name) == [('甲, "乙', "丙", True), ("x", "y", False)]


def test_bad_pairs_name_their_line(tmp_path):
    path = tmp_path / "pairs.tsv"
    path.write_text("a b\tc\t1\nd\te\t3.5\n")
    assert [it.is_match for it in read_pairs(path, 3)] == [False, True]
    with pytest.raises(wmrs.Error, match=r"line 2: for a grade such as 3\.5"):
        read_pairs(path)
    path.write_text('"a\tb\t1\nc"\td\t0\n')
    assert [it.a for it in read_pairs(path)] == ['"a', 'c"']
    path.write_text("a b\tc\t1\nd\te\n")
    with pytest.raises(wmrs.Error, match="line 2: expected two texts"):
        read_pairs(path)


def test_training_teaches_an_encoder_what_matches(tmp_path, capsys):
    rng, model = random.Random(0), save_masked_lm(tmp_path / "model")
    topic = lambda it: " ".join(f"w{rng.randrange(15) * 4 + it}" for _ in range(3))  # noqa: E731
    topics = [(rng.randrange(4), rng.randrange(2)) for _ in range(600)]
    pairs = [Pair(topic(it), topic((it + (not same)) % 4), bool(same)) for it, same in topics]
    (tmp_path / "pairs.tsv").write_text("".join(f"{a}\t{b}\t{int(same)}\n" for a, b, same in pairs))
    command = [
        "train",
        "encoder",
        "--model",
        model,
        tmp_path / "pairs.tsv",
        "-o",
        tmp_path / "tuned",
    ]
    assert main([*map(str, command), "--learning-rate", "0.01", "--epochs", "6"]) == 0
    metrics = json.loads(capsys.readouterr().out)
    assert metrics["before"]["accuracy"] < 0.75 and min(metrics["after"].values()) > 0.9
    text = "W1 w2 w3 w4 w5. W6 w7 w8 w9 w10. W11 w12 w13 w14 w15."
    assert zero.compare(
        text, text, method="paper", encoder=tmp_path / "tuned"
    ).pearson == pytest.approx(1)
    with pytest.raises(wmrs.Error, match="is not replaced"):
        train_encoder(str(model), pairs, tmp_path / "tuned")
