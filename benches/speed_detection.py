"""Detection and marking beside transformers, on one thread each."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
import wmrs
from common import GPT2, Row, id_rows, seconds
from numpy.typing import NDArray
from transformers import GPT2Config, WatermarkDetector, WatermarkingConfig
from wmrs.embed import logits_processor

Ids = NDArray[np.int64]
DEVICES: dict[str, dict[str, Any]] = {
    "CPU": {"device": "cpu"},
    "CUDA": {"device": "cuda", "gpu_threads": 221184},
}
LEFTHASH: Any = WatermarkingConfig()
SELFHASH: Any = WatermarkingConfig(seeding_scheme="selfhash", context_width=4)


def peer_key(config: Any, size: int, device: str) -> wmrs.Key:
    fields = {"secret": config.hashing_key, "context_width": config.context_width}
    scheme = f"hf_{config.seeding_scheme}"
    return wmrs.Key.from_dict({"scheme": scheme, "vocab_size": size, **fields, **DEVICES[device]})


def peer_rate(config: Any, size: int, ids: Ids) -> float:
    detector = WatermarkDetector(GPT2Config(vocab_size=size), "cpu", config)
    sample: Any = torch.from_numpy(ids[:: len(ids) // 4][:4])
    return float(sample.numel() / seconds(lambda: detector(sample), 3))


def rate_row(work: str, rate: float, baseline: float, target: float | None = None) -> Row:
    ours = f"{rate / 1e6:.3g} M tokens/s"
    return Row(work, ours, f"{baseline:,.0f} tokens/s", rate / baseline, target)


def batch_rate(detector: wmrs.Detector, ids: Ids, repeats: int) -> float:
    return ids.size / seconds(lambda: detector.detect_batch(ids), repeats)


def first_detection(key: wmrs.Key, ids: Ids) -> None:
    wmrs.Detector(key, threads=1).detect(ids)


def detection(size: int, ids: Ids) -> Iterator[Row]:
    peer = peer_rate(LEFTHASH, size, ids)
    keys = {"`greenlist`": (wmrs.Key.generate(vocab_size=size), 20_000)}
    keys["lefthash, CPU generator"] = peer_key(LEFTHASH, size, "CPU"), 20_000
    keys["lefthash, CUDA generator"] = peer_key(LEFTHASH, size, "CUDA"), 10_000
    for name, (key, target) in keys.items():
        detector = wmrs.Detector(key, threads=1)
        yield rate_row(f"{name}, first pass", batch_rate(detector, ids, 1), peer)
        yield rate_row(f"{name}, warm", batch_rate(detector, ids, 11), peer, target)
        once = np.median([seconds(partial(first_detection, key, row), 1) for row in ids[::97]])
        yield rate_row(f"{name}, one text, new detector", ids.shape[1] / once, peer, 40)

    for megabytes in (256, 64, 16):
        key = peer_key(LEFTHASH, size, "CPU")
        detector = wmrs.Detector(key, threads=1, cache_bytes=megabytes << 20)
        detector.detect_batch(ids[::2])
        name = f"lefthash, CPU generator, unseen texts, {megabytes} MiB cache"
        yield rate_row(name, batch_rate(detector, ids[1::2], 1), peer)

    peer = peer_rate(SELFHASH, size, ids)
    for device, target in [("CPU", 50), ("CUDA", 150)]:
        detector = wmrs.Detector(peer_key(SELFHASH, size, device), threads=1, cache_bytes=0)
        rate = batch_rate(detector, ids[::40], 3)
        yield rate_row(f"selfhash, {device} generator, no cache", rate, peer, target)


def marking(size: int, ids: Ids) -> Iterator[Row]:
    logits = torch.randn(8, size)
    steps = [torch.from_numpy(ids[:: len(ids) // 8][:8, :end].copy()) for end in range(200, 260)]

    def step_time(processor: Any, count: int) -> float:
        return float(
            np.median([seconds(partial(processor, ids, logits), 1) for ids in steps[:count]])
        )

    for name, key, config, target in [
        ("`greenlist`", wmrs.Key.generate(vocab_size=size), LEFTHASH, 10),
        ("lefthash", peer_key(LEFTHASH, size, "CPU"), LEFTHASH, 10),
        ("selfhash", peer_key(SELFHASH, size, "CPU"), SELFHASH, 30),
    ]:
        peer = step_time(config.construct_processor(size, "cpu"), 9 if config is SELFHASH else 60)
        ours = step_time(logits_processor(key), 60)
        work = f"marking step, batch 8, {name}"
        yield Row(work, f"{ours * 1e3:.3g} ms", f"{peer * 1e3:.3g} ms", peer / ours, target)


def interfaces(texts: Sequence[str], ids: Ids) -> Iterator[Row]:
    """`greenlist` through each kind of call, against a 2-D array of the same ids on one thread."""
    key = wmrs.Key.generate(GPT2)
    one, two = (wmrs.Detector(key, threads=threads) for threads in (1, 2))
    lists, tokens = ids.tolist(), sum(len(one.tokenize(text)) for text in texts)
    array_rate, text_rate = (
        batch_rate(one, ids, 11),
        tokens / seconds(lambda: one.detect_batch(texts)),
    )

    def row(work: str, rate: float, baseline: float, target: float | None = None) -> Row:
        ours, other = (f"{each / 1e6:.3g} M tokens/s" for each in (rate, baseline))
        return Row(work, ours, other, rate / baseline, target)

    yield row("ids, the corpus once, two threads against one", batch_rate(two, ids, 31), array_rate)
    large, many = np.tile(ids, (20, 1)), [*texts] * 20
    rates = [batch_rate(detector, large, 5) for detector in (two, one)]
    yield row("ids, the corpus 20 times, two threads against one", rates[0], rates[1], 1.8)
    rates = [20 * tokens / seconds(partial(detector.detect_batch, many)) for detector in (two, one)]
    yield row("texts, the corpus 20 times, two threads against one", rates[0], rates[1], 1.8)
    yield row(
        "lists of ids, against an array",
        ids.size / seconds(lambda: one.detect_batch(lists)),
        array_rate,
    )
    for name, call in [("`detect`", one.detect), ("`explain`", one.explain)]:
        rate = tokens / seconds(lambda call=call: [None for text in texts if call(text)], 3)  # type: ignore[misc]
        yield row(f"{name} on each text, against a batch", rate, text_rate)


def whole_process(text: str) -> Row:
    def run(*command: str | Path) -> float:
        return seconds(lambda: subprocess.run(command, check=True, capture_output=True))

    with tempfile.TemporaryDirectory() as name:
        key, file = Path(name, "key.toml"), Path(name, "text.txt")
        wmrs.Key.generate(GPT2).save(key)
        file.write_text(text, "utf-8")
        ours = run(Path(sys.executable).with_name("wmrs"), "detect", "-k", key, file)
    peer = run(sys.executable, "-c", "from transformers import WatermarkDetector")
    work = "`wmrs detect` as a process, against importing the peer"
    return Row(work, f"{ours:.3f} s", f"{peer:.2f} s", peer / ours, 10)


def rows(texts: Sequence[str]) -> Iterator[Row]:
    torch.set_num_threads(1)
    # A multilingual vocabulary, folded, stands in for one of Qwen's size.
    for size, tokenizer in [(50257, GPT2), (151936, "FacebookAI/xlm-roberta-base")]:
        ids = id_rows(texts, tokenizer, 500) % size
        for measure in (detection, marking):
            for row in measure(size, ids):
                row.work = f"V = {size}: {row.work}"
                yield row
    yield from interfaces(texts, id_rows(texts, GPT2, 500))
    yield whole_process(texts[0])
