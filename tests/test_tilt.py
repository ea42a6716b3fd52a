"""The tilt against brute force, on canvases whose beliefs are made up."""

import itertools
import random
from functools import cache

import numpy as np
import pytest
import torch
import wmrs
from denoisers import bands_key, write_table
from support import native_key, peer_key
from wmrs.diffusion import Tilt
from wmrs.diffusion._canvas import Beliefs, Canvas
from wmrs.diffusion._scores import Foreseen

SIZE, SPECIAL, MASK, START, END = 12, 10, 11, 2, 26
VOCABULARY = {"vocab_size": SIZE, "special_ids": [SPECIAL, MASK]}
SETTINGS = {"mask_id": MASK, "temperature": 0.5}


def make_canvas(seed):
    """Few distinct tokens, so that units recur. The logits have a padding column."""
    rng = random.Random(seed)
    tokens = [0, 1, 0, 1, 2, SPECIAL, MASK, MASK, MASK, MASK]
    canvas = torch.tensor([rng.choices(tokens, k=END + 1) for _ in range(3)])
    canvas[:, :START], canvas[:, END:] = 3, 4
    logits = torch.randn(3, END + 1, SIZE + 1, generator=torch.Generator().manual_seed(seed))
    logits[..., :3] += 1
    return canvas, logits


def likeliest(chances, count, renormalise=True):
    best = sorted(enumerate(chances), key=lambda it: -it[1])[:count]
    total = sum(chance for _, chance in best) if renormalise else 1
    return [(token, chance / total) for token, chance in best]


def colouring(key):
    detector = wmrs.Detector(key, count="all")
    return cache(lambda *ids: detector.explain(list(ids)).tokens[-1].score)


def brute_force(key, row, at, beliefs, after, weight=0.5, trust=1.0, aware=True):
    """The design's formula. `after(v)` gives the beliefs once v is placed."""
    green = colouring(key)
    known = lambda id: SPECIAL if id >= SPECIAL else id  # noqa: E731
    text = [SPECIAL, SPECIAL, *row[START:END]]
    whole = (text[i : i + 3] for i in range(END - START))
    written = {(known(a), known(b), w) for a, b, w in whole if MASK not in (a, b, w)}

    def reward(a, b, w):
        if w >= SPECIAL or (aware and (known(a), known(b), w) in written):
            return 0
        return green(known(a), known(b), w) - 0.25

    def term(last, v, source):
        def slot(position):
            if position == at or position < START or row[position] != MASK:
                return [
                    (v if position == at else SPECIAL if position < START else row[position], 1)
                ]
            guesses = likeliest(source[position], 8 if position == last else 4)
            return [(token, trust * chance) for token, chance in guesses]

        if last >= END:
            return 0
        units = itertools.product(*map(slot, range(last - 2, last + 1)))
        return sum(p * q * r * reward(a, b, w) for (a, p), (b, q), (w, r) in units)

    def score(v):
        if v >= SPECIAL:
            return -0.25
        if v not in dict(likeliest(beliefs[at], 8)):
            return term(at, v, beliefs)
        return term(at, v, after(v)) + weight * (
            term(at + 1, v, after(v)) + term(at + 2, v, after(v))
        )

    return [score(v) for v in range(SIZE + 1)]


def gaps(canvas):
    return (canvas == MASK).nonzero().tolist()


def scores_of(tilt, canvas, logits):
    return (tilt.bias(canvas, logits, (START, END), **SETTINGS) - logits) / 0.5 / tilt.strength


@pytest.fixture(params=["hash", "table"])
def key(request, tmp_path):
    table = write_table(tmp_path / "table", np.arange(SIZE) % 4)
    return bands_key(bands=table if request.param == "table" else None, **VOCABULARY)


@pytest.mark.parametrize(
    ("weight", "trust", "aware"), [(0.5, 1, True), (0, 1, True), (1, 0.4, True), (0.5, 1, False)]
)
def test_the_tilt_equals_brute_force(key, weight, trust, aware):
    canvas, logits = make_canvas(int(10 * weight))
    tilt = Tilt(key, neighbour_weight=weight, trust=trust, unit_aware=aware)
    scores, beliefs = scores_of(tilt, canvas, logits), (logits / 0.5).softmax(-1).tolist()
    for row, at in gaps(canvas):
        now = beliefs[row]
        expected = brute_force(
            key, canvas[row].tolist(), at, now, lambda _, now=now: now, weight, trust, aware
        )
        assert scores[row, at].tolist() == pytest.approx(expected, abs=2e-6)
    assert not scores[canvas != MASK].any()


def test_foreseen_beliefs_replace_the_current_ones(key):
    tokens, logits = make_canvas(7)
    chances, ids = (logits / 0.5).softmax(-1).sort(descending=True)
    canvas, (rows, positions) = Canvas(tokens, MASK, (START, END)), (tokens == MASK).nonzero().T
    canvas.believe(rows, positions, Beliefs(ids, chances).at(rows, positions))
    torch.manual_seed(0)
    foreseen = (2 * torch.randn(len(rows), 8, 5, SIZE + 1)).softmax(-1)
    ordered = Beliefs(*foreseen.sort(descending=True)[::-1])
    scores = Tilt(key).scores(canvas, rows, positions, ids[rows, positions], Foreseen(ordered))
    for n, (row, at) in enumerate(gaps(tokens)):
        order, now = ids[row, at].tolist(), (logits[row] / 0.5).softmax(-1).tolist()
        after = lambda v: dict(enumerate(foreseen[n, order.index(v)].tolist(), at - 2))  # noqa: B023, E731
        expected = brute_force(key, tokens[row].tolist(), at, now, after)
        assert scores[n].tolist() == pytest.approx([expected[v] for v in order], abs=2e-6)


def test_unit_awareness_takes_away_the_reward_of_a_repeat(key):
    green = colouring(key)
    a, b, v = next(unit for unit in itertools.permutations(range(8), 3) if green(*unit))
    canvas, logits = torch.tensor([[a, b, v, a, b, MASK]]), torch.zeros(1, 6, SIZE)
    for aware, boost in [(True, 0), (False, 0.5 * 4 * 0.75)]:
        assert (
            Tilt(key, unit_aware=aware).bias(canvas, logits, (0, 6), **SETTINGS)[0, 5, v] == boost
        )


def test_the_dlm_kgw_tilt_is_as_published():
    key = wmrs.Key.from_dict({"scheme": "dlm_kgw", "secret": "42", **VOCABULARY})
    (canvas, logits), green = make_canvas(1), colouring(key)
    logits = logits[..., :SIZE]
    scores, beliefs = scores_of(Tilt(key), canvas, logits), (logits / 0.5).softmax(-1)
    beliefs[canvas != MASK] = torch.eye(SIZE)[canvas[canvas != MASK]]
    colours = torch.tensor([[float(green(a, v)) for v in range(SIZE)] for a in range(SIZE)])
    for row, at in gaps(canvas):
        expected = beliefs[row, at - 1] @ colours + (at + 1 < END) * colours @ beliefs[row, at + 1]
        assert torch.allclose(scores[row, at], expected, atol=2e-6)


def test_the_naive_tilt_waits_for_the_context():
    key = native_key(context_width=1, **VOCABULARY)
    (canvas, logits), green = make_canvas(2), colouring(key)
    scores = scores_of(Tilt(key, unit_aware=False), canvas, logits)
    for row, at in gaps(canvas):
        before = int(canvas[row, at - 1])
        expected = [green(before, v) - 0.25 if before < SPECIAL else 0 for v in range(SPECIAL)]
        assert scores[row, at].tolist() == pytest.approx([*expected, 0, 0, 0], abs=2e-6)


@pytest.mark.parametrize("options", [{"strength": 0}, {"kl_budget": 0}])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_no_strength_changes_nothing(key, options, dtype):
    canvas, logits = make_canvas(3)
    given = logits.to(dtype)
    assert torch.equal(
        Tilt(key, **options).bias(canvas, given, (START, END), **SETTINGS), given.float()
    )
    assert Tilt(key).bias(canvas, given, (START, END), **SETTINGS).dtype == torch.float32
    assert torch.equal(given, make_canvas(3)[1].to(dtype))


def test_a_budget_is_spent_over_the_whole_vocabulary():
    key, canvas = bands_key(vocab_size=400, special_ids=[MASK]), make_canvas(4)[0]
    logits = torch.randn(3, END + 1, 400, generator=torch.Generator().manual_seed(0))
    marked = Tilt(key, kl_budget=0.2).bias(canvas, logits, (START, END), **SETTINGS)
    log_p, log_q = ((it[canvas == MASK].double() / 0.5).log_softmax(-1) for it in (logits, marked))
    spent = (log_q.exp() * (log_q - log_p)).sum(-1)
    assert spent.max() < 0.2001 and spent.median() > 0.1999


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda key, *_: Tilt(key, strength=-1), "`strength` must be"),
        (lambda key, *_: Tilt(key, strength=float("nan")), "`strength` must be"),
        (lambda key, *_: Tilt(key, strength=1, kl_budget=1), "not both"),
        (lambda *_: Tilt(peer_key()), "cannot mark a diffusion model"),
        (lambda key, x, y: Tilt(key).bias(x, y, (0, 99), **SETTINGS), "span"),
        (lambda key, x, y: Tilt(key).bias(x, y[:, 1:], (0, 9), **SETTINGS), "shape"),
        (lambda key, x, y: Tilt(key).bias(x, y[..., :5], (0, 9), **SETTINGS), "has 5 logits"),
        (lambda key, x, y: Tilt(key).bias(x, y, (0, 9), mask_id=MASK, temperature=0), "above 0"),
    ],
)
def test_bad_arguments(call, cause):
    with pytest.raises(wmrs.Error, match=cause):
        call(bands_key(**VOCABULARY), *make_canvas(0))
