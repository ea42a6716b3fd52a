"""Trains, marks and detects with a masked LM, and prints the figures of docs/diffusion-results.md.

It keeps each finished step in --work, so the same command goes on where one stopped.
"""

import json
import multiprocessing
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
import wmrs
from common import false_positive_cell, parser
from diffusion_report import BASELINE, Result, plot, shown, table
from diffusion_trials import BANDS, BATCH, PREDICTOR, Arm, Bench, run_arm
from safetensors.numpy import load_file
from scipy import stats
from wmrs.diffusion import Predictor, Tilt, _drafts, training
from wmrs.diffusion._canvas import Beliefs
from wmrs.diffusion._foresight import Foresight, window
from wmrs.diffusion.training._prompts import passages

TUNED = {"current": 0.5, "predictor": 0.85, "window": 0.85, "exact": 1.0}
"""The trust for each foresight at a neighbour weight of 1, chosen with `--split dev`."""
IN_ORDER = {"order": "left-to-right", "temperature": 1.0}
"""Where the stand-in leaves the mark some choice in continuation, chosen in the same way."""
BLIND = {"unit_aware": False}


def tuned(foresight: str, *strengths: float) -> list[Arm]:
    tilt = {"neighbour_weight": 1, "trust": TUNED[foresight]}
    return [Arm(f"tuned, {foresight}", "table", it, tilt, foresight) for it in strengths]


PILOT = [
    Arm("unmarked", "table", 0),
    *(Arm("naive green list", "greenlist", it, BLIND) for it in (2, 4, 7)),
    *(Arm(BASELINE, "dlm_kgw", it) for it in (1.3, 1.7, 2.1, 2.8, 4)),
    *(Arm("hash mode", "hash", it) for it in (2, 4)),
    *(Arm("learned bands", "table", it) for it in (2, 3, 4)),
    Arm("no neighbours", "table", 4, {"neighbour_weight": 0}),
    Arm("not unit-aware", "table", 4, BLIND),
    *tuned("current", 1.8, 2.3),
    *tuned("predictor", 1.9),
    *tuned("window", 1.8),
    *tuned("exact", 1.9),
]
LONGER = Arm("learned bands", "table", 4, length=128)
CONTINUATIONS = [
    Arm("unmarked", "table", 0, task="continue"),
    Arm("not unit-aware", "table", 4, BLIND, task="continue"),
    Arm("learned bands", "table", 4, task="continue"),
    Arm("in order, not unit-aware", "table", 4, BLIND, task="continue", sampling=IN_ORDER),
    Arm("in order", "table", 4, task="continue", sampling=IN_ORDER),
]
LEVELS = (1e-2, 1e-3, 1e-4)


def train(bench: Bench) -> None:
    texts, options = bench.texts("train"), dict[str, Any](seed=0, progress=True)
    if not (path := bench.work / BANDS).exists():
        training.train_bands(bench.sampler(tokens_per_step=8), texts, path, prompts=4000, **options)
    if not (path := bench.work / PREDICTOR).exists():
        training.train_foresight(
            bench.sampler(block_length=32), texts, path, prompts=2400, **options
        )


def learned_parts(bench: Bench) -> list[str]:
    drafts, bands = bench.drafts("infill", 64, 160), load_file(bench.work / BANDS)["band"]
    samples = (it.beliefs for _, it in _drafts.fill(bench.sampler(), None, drafts, BATCH, 0))
    commits = Beliefs(*map(torch.cat, zip(*samples, strict=True)))
    lines = []
    for name, table_ in {
        "Learned": bands,
        "Random": np.random.default_rng(0).permutation(bands),
    }.items():
        lines.append(
            "{} bands: the top two share one in {shared_band_rate:.1%} of {commits:,} contested "
            "commits; green gain {green_gain:.3f}".format(
                name, **training.band_metrics(table_, 4, commits)
            )
        )
    sources: dict[str, Foresight] = {
        "window": window,
        "predictor": Predictor.load(bench.work / PREDICTOR, bench.denoiser),
    }
    squares = training.fidelity(bench.sampler(), Tilt(bench.key("table", 0)), drafts[:80], sources)
    total = squares.pop("exact").numpy()
    choices = np.random.default_rng(0).integers(0, len(total), (2001, len(total)))
    choices[0] = np.arange(len(total))
    for name, errors in squares.items():
        r2 = 1 - errors.numpy()[choices].sum(1) / total[choices].sum(1)
        lines.append(f"R² of {name} against exact, at {len(total):,} commits: {shown(r2, 2)}")
    return lines


def false_positives(bench: Bench) -> list[str]:
    ids = np.array(
        [it for it in passages(bench.denoiser, bench.texts(bench.split), 64) if len(it) == 64]
    )
    lines, keys = [], 1_000_000 // len(ids) + 1
    for kind in ("table", "hash", "dlm_kgw"):
        detectors = (wmrs.Detector(bench.key(kind, it), threads=1) for it in range(keys))
        rates = np.array(
            [(it.detect_batch(ids).p_value[:, None] <= LEVELS).mean(0) for it in detectors]
        )
        cells = ", ".join(map(false_positive_cell, rates.T, LEVELS))
        lines.append(
            f"{kind}, {keys:,} keys x {len(ids)} texts; rate / nominal at {LEVELS}: {cells}"
        )
    successors = np.flatnonzero(load_file(bench.work / BANDS)["band"] == 0)[100:160]
    text = [id for token in successors.tolist() for id in (9, 5, token)]
    found = [wmrs.Detector(bench.key("table", it), threads=1).detect(text) for it in range(100_000)]
    ours = np.array([it.p_value for it in found])
    naive = stats.binom.sf([it.score - 1 for it in found], found[0].scored, 0.25)
    for name, p_values in {"exact": ours, "as a binomial": naive}.items():
        rates = (p_values[:, None] <= LEVELS).mean(0).tolist()
        lines.append(f"60 same-band successors, {len(found):,} keys, {name}: {rates} at {LEVELS}")
    return lines


def kept(bench: Bench, job: tuple[str, Callable[[Bench], Any]]) -> Any:
    path = bench.work / f"{bench.split}-{bench.samples}" / f"{job[0]}.json"
    if not path.exists():
        path.parent.mkdir(exist_ok=True)
        path.write_text(json.dumps(job[1](bench)))
        print("finished", job[0], file=sys.stderr)
    return json.loads(path.read_text())


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--model", default="distilbert/distilroberta-base")
    options.add_argument("--work", type=Path, default=Path("out/diffusion"))
    options.add_argument("--split", choices=["dev", "test"], default="test")
    options.add_argument("--samples", type=int, default=240)
    given = options.parse_args()
    given.work.mkdir(parents=True, exist_ok=True)
    bench = Bench(tuple(given.corpus), given.work, given.model, given.split, given.samples)

    print("Enumeration, brute force and strength 0:", flush=True)
    tests = (Path(__file__).parent.parent / "tests" / f"test_{it}.py" for it in ("bands", "tilt"))
    subprocess.run([sys.executable, "-m", "pytest", "-q", *tests], check=True)
    train(bench)
    arms = [*PILOT, LONGER, *CONTINUATIONS]
    jobs: list[tuple[str, Callable[[Bench], Any]]] = [
        *((it.__name__, it) for it in (learned_parts, false_positives)),
        *((arm.name, partial(run_arm, arm=arm)) for arm in arms),
    ]
    with multiprocessing.get_context("spawn").Pool() as pool:
        learned, errors, *columns = pool.map(partial(kept, bench), jobs, 1)
    results = [*map(Result, arms, columns)]
    pilot, (longer, *continued) = results[: len(PILOT)], results[len(PILOT) :]

    print(f"\n{pilot[0].samples} samples an arm, ± half a 95% interval\n\n{table(pilot)}\n")
    plot(pilot, bench.work / "diffusion.png")
    at_four = {it.arm.family: it.mean("z") for it in pilot if it.arm.strength == 4}
    gains = {it: at_four["learned bands"] - at_four[it] for it in ("no neighbours", "hash mode")}
    pairs = zip(continued[1::2], continued[2::2], strict=True)
    fewer_loops = {b.arm.family: 100 * (a.mean("loop") - b.mean("loop")) for a, b in pairs}
    print(
        f"Unmarked log-perplexity: {pilot[0].mean('log_ppl')[0]:.2f}",
        f"TPR at 128 tokens, {longer.samples} samples: {shown(longer.tpr(), 1)}",
        *(f"z at strength 4, over {name}: {shown(gain, 2)}" for name, gain in gains.items()),
        *(
            f"Continuation, {it.arm.family}: {shown(100 * it.mean('loop'), 1)}% loops, "
            f"z {shown(it.mean('z'), 2)}"
            for it in continued
        ),
        *(f"Points of loops saved, {name}: {shown(it, 1)}" for name, it in fewer_loops.items()),
        *learned,
        *errors,
        sep="\n",
    )


if __name__ == "__main__":
    main()
