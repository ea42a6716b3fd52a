"""The sampler, its foresight and the adapters, on a model whose conditionals are exact."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
import wmrs
from denoisers import END, MASK, SIZE, START, WORDS, Markov, bands_key, word_tokenizer
from scipy import stats
from support import native_key
from wmrs.diffusion import (
    Denoiser,
    Predictor,
    Sampler,
    Tilt,
    TiltedModel,
    dream_generate,
    llada_generate,
)
from wmrs.diffusion._drafts import Draft
from wmrs.diffusion._foresight import window
from wmrs.diffusion._sampler import ORDERS
from wmrs.diffusion.training import fidelity

KEY = bands_key()
MODEL = Markov()
DENOISER = Denoiser(MODEL, mask_id=MASK)


def blank(rows=8, length=48):
    return torch.full((rows, length), MASK)


def mean_z(tokens, key=KEY):
    return wmrs.Detector(key).detect_batch(tokens).z.mean()


class Watched(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.canvases = []

    def forward(self, ids):
        self.canvases.append(ids.clone())
        return MODEL(ids)


@pytest.mark.parametrize("order", ["random", "left-to-right"])
def test_unmarked_samples_follow_the_chain(order):
    sampler = Sampler(DENOISER, temperature=1, top_k=0, order=order)
    canvas = torch.tensor([[5, MASK, MASK, 9]]).expand(60_000, -1)
    tokens = sampler.sample(canvas, None, banned=[START, END], seed=0).tokens
    steps = MODEL.steps.double()
    joint = (steps[5, :, None] * steps * steps[None, :, 9]).flatten().numpy()
    expected = 60_000 * joint / joint.sum()
    seen, is_common = (
        np.bincount(tokens[:, 1] * WORDS + tokens[:, 2], minlength=WORDS**2),
        expected > 5,
    )
    lumped = ([*it[is_common], it[~is_common].sum()] for it in (seen, expected))
    assert stats.chisquare(*lumped).pvalue > 1e-3


def test_a_commit_follows_the_tilted_belief():
    canvas, tilt = torch.tensor([[5, 6, MASK, 9, 2]]), Tilt(KEY, strength=2)
    sample = Sampler(DENOISER, temperature=1, top_k=0).sample(
        canvas.expand(40_000, -1), tilt, seed=1
    )
    logits = MODEL(canvas).detach()
    marked = tilt.bias(canvas, logits, (0, None), mask_id=MASK, temperature=1)
    p, q = (it[0, 2, :WORDS].double().softmax(-1).numpy() for it in (logits, marked))
    assert (
        stats.chisquare(np.bincount(sample.tokens[:, 2], minlength=WORDS), 40_000 * q).pvalue > 1e-3
    )
    assert sample.kl[0, 0] == pytest.approx(stats.entropy(q, p), abs=1e-5)


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("foresight", ["current", "exact"])
def test_every_order_marks_and_no_strength_changes_nothing(order, foresight):
    sampler = Sampler(
        DENOISER, order=order, block_length=16, tokens_per_step=3, foresight=foresight
    )
    plain, weightless, marked = (
        sampler.sample(blank(4), tilt, seed=3) for tilt in (None, Tilt(KEY, strength=0), Tilt(KEY))
    )
    assert torch.equal(plain.tokens, weightless.tokens) and not weightless.kl.any()
    assert mean_z(marked.tokens) > 4 and abs(mean_z(plain.tokens)) < 2


def test_blocks_finish_in_turn_and_given_tokens_stay():
    canvas, model = blank(3, 40), Watched()
    canvas[:, :4], canvas[:, 10::3] = 7, 8
    sampler = Sampler(Denoiser(model, mask_id=MASK), block_length=8, tokens_per_step=3)
    model.canvases.clear()
    tokens = sampler.sample(canvas, Tilt(KEY), (4, 38), seed=0).tokens
    assert torch.equal(tokens[canvas != MASK], canvas[canvas != MASK])
    assert (tokens[:, :38] != MASK).all() and (tokens[:, 38:] == canvas[:, 38:]).all()
    slots = (canvas[0, :38] == MASK).nonzero()[:, 0]
    filled = [
        (seen[:, slots] != MASK).view(3, 3, 8).sum(2).unique(dim=0) for seen in model.canvases
    ]
    expected = [
        [8] * block + [done] + [0] * (2 - block) for block in range(3) for done in (0, 3, 6)
    ]
    assert [it.tolist() for it in filled] == [[it] for it in expected]


def test_entropy_order_takes_the_surest_position():
    canvas, model = blank(1, 12), Watched()
    canvas[0, 1::3] = torch.tensor([3, 14, 15, 9])
    Sampler(Denoiser(model, mask_id=MASK), order="entropy", top_k=0).sample(canvas, None, seed=0)
    entropy = torch.special.entr((MODEL(canvas)[0] / 0.5).softmax(-1)).sum(-1)
    surest = entropy.masked_fill(canvas[0] != MASK, 99).argmin()
    assert (model.canvases[2] != canvas).nonzero()[:, 1].tolist() == [surest]


def test_truncation_bounds_what_a_mark_can_choose():
    canvas = torch.tensor([[5, 6, MASK, 9]]).expand(500, -1)
    chances, ids = (MODEL(canvas[:1])[0, 2] / 0.5).softmax(-1).sort(descending=True)
    for options, kept in [({"top_k": 3}, 3), ({"top_p": 0.8}, (chances.cumsum(0) < 0.8).sum() + 1)]:
        tokens = Sampler(DENOISER, **options).sample(canvas, Tilt(KEY, strength=1), seed=0).tokens
        assert set(tokens[:, 2].tolist()) == set(ids[:kept].tolist())
    assert Sampler(DENOISER, top_k=1, foresight="exact").sample(blank(), Tilt(KEY)).kl.max() < 1e-5


def test_looking_ahead_and_foresight_each_add_evidence():
    def z(key=KEY, foresight="current", **options):
        sampler = Sampler(
            Denoiser(Markov(spread=2), mask_id=MASK), order="random", foresight=foresight
        )
        return mean_z(sampler.sample(blank(48, 32), Tilt(key, **options), seed=0).tokens, key)

    assert z(neighbour_weight=0) + 1 < z() < z(foresight="exact") - 0.3
    baseline = wmrs.Key.from_dict({"scheme": "dlm_kgw", "secret": "42", "vocab_size": SIZE})
    assert 0.5 < z(native_key(vocab_size=SIZE, context_width=1)) < z(baseline)


def test_a_budget_bounds_every_commit():
    sample = Sampler(DENOISER, foresight="window").sample(
        blank(4), Tilt(KEY, kl_budget=0.3), seed=0
    )
    assert sample.kl.max() < 0.3001 and sample.kl.median() > 0.299 and mean_z(sample.tokens) > 3


def test_unit_awareness_breaks_loops():
    def repeats(aware):
        sampler = Sampler(Denoiser(Markov(spread=1.5), mask_id=MASK), order="left-to-right")
        tokens = sampler.sample(
            blank(24, 96), Tilt(KEY, strength=6, unit_aware=aware), seed=0
        ).tokens
        return 1 - wmrs.Detector(KEY).detect_batch(tokens).scored.mean() / 96

    assert repeats(True) < 0.5 * repeats(False)


def test_window_is_nearly_exact_and_an_untrained_predictor_is_current(tmp_path):
    denoiser = Denoiser(MODEL, word_tokenizer(tmp_path))
    sources = {"window": window, "predictor": Predictor(denoiser, 64, 1)}
    sources["predictor"].is_estimate = False
    drafts = [Draft([START, *[MASK] * 40, END], 1, 41, True)] * 4
    squares = fidelity(Sampler(denoiser, order="random"), Tilt(KEY), drafts, sources)
    assert squares["window"].sum() < 1e-3 * squares["exact"].sum() < 1e-2 * squares["current"].sum()
    assert torch.allclose(squares["predictor"], squares["current"], atol=1e-5)


class Shifted(Markov):
    """As Dream, it predicts the next position."""

    config = SimpleNamespace(model_type="Dream", mask_token_id=MASK)
    generation_config = config

    def forward(self, ids):
        return SimpleNamespace(logits=self.head(MODEL(ids).roll(-1, 1)))

    def diffusion_generate(self, ids, max_new_tokens, temperature, generation_logits_hook_func):
        """Dream's published order of work: shift, call the hook, then sample."""
        canvas = torch.nn.functional.pad(ids, (0, max_new_tokens), value=MASK)
        for step in range(max_new_tokens):
            logits = self(canvas).logits
            logits = torch.cat([logits[:, :1], logits[:, :-1]], 1)
            commit_surest(canvas, generation_logits_hook_func(step, canvas, logits), temperature)
        return canvas


class Scaled(Markov):
    def forward(self, ids):
        return 2 * self.head(MODEL(ids) / 2)


@pytest.mark.parametrize("model", [Shifted(), Scaled()])
def test_other_kinds_of_model_give_the_same_text(model):
    canvas = torch.nn.functional.pad(blank(2, 20), (1, 0), value=3)
    samples = (
        Sampler(denoiser, foresight="exact").sample(canvas, Tilt(KEY), (1, None), seed=0).tokens
        for denoiser in (DENOISER, Denoiser(model, mask_id=MASK))
    )
    assert torch.equal(*samples)


def commit_surest(canvas, logits, temperature):
    drawn = torch.distributions.Categorical(logits=logits / temperature).sample()
    confidence = logits.softmax(-1).gather(-1, drawn[..., None])[..., 0]
    best = confidence.masked_fill(canvas != MASK, -1).argmax(1, keepdim=True)
    canvas.scatter_(1, best, drawn.gather(1, best))


def llada_loop(model, prompt, gen_length, temperature=0.0, cfg_scale=0.0, mask_id=126336):
    """What LLaDA's published loop asks of its model."""
    canvas = torch.nn.functional.pad(prompt, (0, gen_length), value=mask_id).to(model.device)
    for _ in range(gen_length):
        unconditional = canvas.index_fill(1, torch.arange(prompt.shape[1]), mask_id)
        logits = model(torch.cat([canvas, unconditional]) if cfg_scale else canvas).logits
        commit_surest(canvas, logits, temperature)
    return canvas


class Llada(Markov):
    device = "cpu"

    def forward(self, ids):
        return SimpleNamespace(logits=MODEL(ids))


def test_the_published_loops_are_marked():
    torch.manual_seed(0)
    prompt = torch.tensor([[1, 2, 3]] * 4)
    outputs = [
        llada_generate(llada_loop, Llada(), prompt, KEY, mask_id=MASK, gen_length=48),
        dream_generate(Shifted(), prompt, Tilt(KEY), max_new_tokens=48),
    ]
    for tokens in outputs:
        assert torch.equal(tokens[:, :3], prompt) and mean_z(tokens[:, 3:]) > 5


def test_guidance_and_greedy_loops_are_refused():
    prompt = torch.tensor([[1, 2, 3]])
    with pytest.raises(wmrs.Error, match="guidance"):
        llada_generate(llada_loop, Llada(), prompt, KEY, gen_length=4, cfg_scale=1)
    tilted = TiltedModel(Llada(), KEY, prompt_length=3, mask_id=MASK, temperature=0.5)
    with pytest.raises(wmrs.Error, match="guidance"):
        llada_loop(tilted, prompt, 4, 0.5, cfg_scale=1, mask_id=MASK)
    with pytest.raises(wmrs.Error, match="temperature"):
        dream_generate(Shifted(), prompt, KEY, temperature=0)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: Denoiser(MODEL), "has no mask token"),
        (lambda: Denoiser(Markov(), mask_id=999), "not a token"),
        (lambda: Sampler(DENOISER, order="best"), "order must be"),
        (lambda: Sampler(DENOISER, foresight="windw"), "foresight is one of"),
        (lambda: Sampler(DENOISER).sample(torch.tensor([[1, 2]]), None), "needs masks"),
        (lambda: Sampler(DENOISER).sample([[1, MASK], [MASK, MASK]], None), "as many"),
        (lambda: Sampler(DENOISER).sample(blank(), Tilt(bands_key(vocab_size=99))), "logits"),
        (lambda: Sampler(DENOISER, foresight="exact").sample(blank(), Tilt(native_key())), "bands"),
        (lambda: Predictor(Denoiser(Scaled(), mask_id=MASK), 64, 1), "window foresight"),
    ],
)
def test_bad_arguments(call, cause):
    with pytest.raises(wmrs.Error, match=cause):
        call()


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("foresight", ["current", "window"])
def test_a_gpu_marks_too(foresight):
    sampler = Sampler(Denoiser(Markov().cuda(), mask_id=MASK), foresight=foresight)
    tokens = sampler.sample(blank(), Tilt(KEY), seed=0).tokens
    assert tokens.is_cuda and mean_z(tokens.cpu()) > 4
