"""A scan from start to summary."""

import time
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import asdict
from itertools import accumulate
from typing import Any

from wmrs import Error, Key
from wmrs._files import PathLike
from wmrs._html import page_path
from wmrs.lexical._evidence import check_tau
from wmrs.scan import _report, _resume, _splits, _threads
from wmrs.scan._chunks import Selection
from wmrs.scan._copies import CopyPlan
from wmrs.scan._inputs import InputFile, Listing, list_inputs
from wmrs.scan._job import Job, Outcome
from wmrs.scan._outputs import Outputs, refuse_inputs, refuse_skipped
from wmrs.scan._reading import input_names
from wmrs.scan._scorer import Scorer
from wmrs.scan._sink import Sink
from wmrs.scan._summary import Summary, check_fdr

CHECKPOINT_SECONDS = 5.0
POOL_BYTES = 256 << 20


def scan(
    keys: Key | Iterable[Key],
    inputs: PathLike | Iterable[PathLike],
    output: PathLike | None = None,
    *,
    format: str | None = None,
    text_field: str = "text",
    id_field: str = "id",
    ids: bool = False,
    columns: Sequence[str] = (),
    output_format: str | None = None,
    only_flagged: bool = False,
    keep: PathLike | None = None,
    drop: PathLike | None = None,
    unreadable: PathLike | None = None,
    report: PathLike | None = None,
    fdr: float = 0.01,
    spans: bool = False,
    pool: bool = False,
    pool_bytes: int = POOL_BYTES,
    tau: float | None = None,
    shard: tuple[int, int] | None = None,
    overwrite: bool = False,
    engine: str = "local",
    address: str | None = None,
    progress: bool = False,
    **options: Any,
) -> Summary:
    """Scans a corpus, as `wmrs scan` does. The same call resumes one that was stopped.

    The arguments are that command's options, and `options` are those of `Detector`. Records that
    cannot be read do not raise: see the summary's `errors`.
    """
    index, count = shard or (0, 1)
    _check_options(index, count, fdr, pool_bytes, engine, address)
    check_tau(tau)
    index %= count
    tag = f"shard-{index:05}-of-{count:05}-" if shard else ""
    scorer = Scorer(keys, text_field=text_field, spans=spans, _pool=pool, **options)
    outputs = Outputs(
        output, output_format, {"keep": keep, "drop": drop, "unreadable": unreadable}, tag
    )
    names = input_names(inputs)
    page = None if report is None else page_path(report)
    if page in outputs.paths:
        raise Error(f"{report}: a report needs a file of its own")
    if only_flagged and output is None:
        raise Error("--only-flagged chooses among rows, so it needs -o")
    if shard:
        outputs.refuse_inside(names)

    with outputs.held() as state:
        saved = state.read()
        listing = _listing(names, format, outputs, saved)
        if outputs.copies:
            refuse_skipped(listing.skipped)
        # With fewer files than shards, each shard takes its share of every file's records.
        by_file = len(listing.files) >= count
        files = listing.files[index::count] if by_file else listing.files
        plans = tuple(
            CopyPlan.of(name, path, listing.files, "" if by_file else tag)
            for name, path in outputs.copies.items()
        )
        carried = (id_field, *dict.fromkeys([columns] if isinstance(columns, str) else columns))
        share = (0, 1) if by_file else (index, count)
        job = Job(scorer, Selection(text_field, ids, carried, bool(plans), share), plans, pool)
        settings = _resume.settings_of(job, listing, outputs) | {
            "format": format,
            "only_flagged": only_flagged,
            "shard": shard and [index, count],
            "by_file": by_file,
            "tau": tau,
        }
        existing = list(
            dict.fromkeys([*outputs.files(plans, files), *_resume.left_over(saved, outputs)])
        )
        refuse_inputs(existing, listing.files)
        is_piped = any(file.size is None for file in files)
        saved = _resume.starting_point(state, saved, settings, existing, is_piped, overwrite)
        if "summary" not in saved:
            sink = Sink(state, saved, files, outputs.rows, plans, pool_bytes)
            with closing(sink.journal):
                sink.checkpoint()
                splits = _splits.plan(files, sink.file, sink.offset)
                _drain(_outcomes(job, splits, engine, address), sink, files, progress)
                summary = asdict(sink.finish(scorer.keys, keep_sets=shard is not None))
            saved = {"settings": settings, "summary": summary, "totals": asdict(sink.totals)}
            state.write(saved | {"made": _resume.stamps(outputs.files(plans, files))})
            sink.journal.committed()
            if shard is None:
                state.clear_work()

    result = Summary(**saved["summary"])
    if page is not None:
        _report.write(page, result, fdr)
    return result


def _check_options(
    index: int, count: int, fdr: float, pool_bytes: int, engine: str, address: str | None
) -> None:
    if not 0 <= index <= count or count < 1:
        raise Error("a shard is i of N, with i from 0 to N - 1 or from 1 to N")
    check_fdr(fdr)
    if pool_bytes < 1 << 20:
        raise Error("the pool needs at least 1 MiB of memory")
    if engine not in ("local", "ray") or (address and engine != "ray"):
        raise Error("the engine is local or ray, and only ray takes an address")


def _listing(names: list[str], format: str | None, outputs: Outputs, saved: Any) -> Listing:
    """The corpus, without the outputs that an earlier run made among it."""
    own = [it for it in map(str, outputs.paths) if saved and it in saved["settings"]["outputs"]]
    # A shell's `*` names them one by one, which is only taken for that if all else is the same.
    listing = list_inputs(names, format, own, even_if_named=True)
    if own and listing.fingerprint() != saved["settings"]["inputs"]:
        listing = list_inputs(names, format, own, even_if_named=False)
    if not listing.files:
        example = next(iter(listing.skipped), None)
        hint = f"; to read files such as {example}, give their --format" if example else ""
        raise Error(f"there is no file to scan{hint}")
    return listing


def _outcomes(
    job: Job, splits: Iterator[_splits.Split], engine: str, address: str | None
) -> Generator[Outcome, None, None]:
    if engine == "ray":
        from wmrs.scan import _ray

        yield from _ray.outcomes(job, splits, address)
    else:
        yield from _threads.outcomes(job, splits, job.scorer.detectors[0].threads)


def _with_progress(
    outcomes: Iterator[Outcome], sink: Sink, files: Sequence[InputFile]
) -> Generator[Outcome, None, None]:
    from tqdm import tqdm

    starts = [0, *accumulate(file.size or 0 for file in files)]
    total = None if any(file.size is None for file in files) else starts[-1]
    with tqdm(
        total=total, initial=starts[sink.file], unit="B", unit_scale=True, leave=False
    ) as bar:
        for outcome in outcomes:
            yield outcome
            latest = outcome.pieces[-1]
            bar.set_postfix_str(f"{sink.totals.flagged:,} flagged", refresh=False)
            bar.update(max(starts[latest.number] + latest.stored_bytes - bar.n, 0))


def _drain(
    outcomes: Generator[Outcome, None, None], sink: Sink, files: Sequence[InputFile], progress: bool
) -> None:
    due = time.monotonic() + CHECKPOINT_SECONDS
    shown = _with_progress(outcomes, sink, files) if progress else outcomes
    with closing(outcomes), closing(shown):
        for number, outcome in enumerate(shown):
            try:
                sink.add(outcome)
            finally:
                if number == 0:
                    with suppress(Error):  # The next checkpoint reports a full disk.
                        sink.claim()
            if time.monotonic() >= due:
                sink.checkpoint()
                due = time.monotonic() + CHECKPOINT_SECONDS
    if sink.file != len(files):
        raise Error(f"the engine stopped before the end of {files[sink.file].name}")
