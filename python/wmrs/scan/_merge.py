"""One summary for the shards of a job array."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from wmrs import Error, Key
from wmrs._files import PathLike
from wmrs.scan import _report
from wmrs.scan._distinct import Hashes, is_list, listed_hashes, stored_hashes
from wmrs.scan._outputs import local_path
from wmrs.scan._resume import differences
from wmrs.scan._run import POOL_BYTES
from wmrs.scan._scorer import Scorer
from wmrs.scan._state import State
from wmrs.scan._summary import Summary, summarize
from wmrs.scan._totals import Totals


def _states(output: Path) -> list[State]:
    beside = output.with_name(f".{output.name}.scan")
    folders = sorted(output.glob(".*scan")) if output.is_dir() else [beside] * beside.exists()
    if not folders:
        raise Error(f"{output} is not the output of a scan, or has lost its hidden folder")
    return [*map(State, folders)]


def merge(
    outputs: Iterable[PathLike],
    *,
    keys: Iterable[Key] = (),
    report: PathLike | None = None,
    fdr: float = 0.01,
    pool_bytes: int = POOL_BYTES,
) -> Summary:
    """The summary that one scan of the whole corpus gives, from the outputs of all its shards.

    A pool under a lexical, SynthID or Gumbel key needs the scan's `keys`.
    """
    states = [
        state for output in dict.fromkeys(map(local_path, outputs)) for state in _states(output)
    ]
    if not states:
        raise Error("name the outputs of the shards")
    scans = [state.read() or {} for state in states]
    totals = Totals()
    for state, saved in zip(states, scans, strict=True):
        if "summary" not in saved or not saved["settings"]["shard"]:
            raise Error(f"{state.folder} is not that of a finished scan with --shard")
        changed = set(differences(saved["settings"], scans[0]["settings"])) - {"shard", "outputs"}
        if changed:
            raise Error(f"the shards differ in {' and '.join(sorted(changed))}")
        totals.add(Totals(**saved["totals"]))

    if not scans[0]["settings"]["by_file"]:
        totals.damaged_files = max(saved["totals"]["damaged_files"] for saved in scans)

    shards = sorted(saved["settings"]["shard"] for saved in scans)
    count = shards[0][1]
    if shards != [[index, count] for index in range(count)]:
        found = ", ".join(f"{index}/{count}" for index, count in shards)
        raise Error(f"every shard from 0/{count} on is needed once, and these are {found}")

    settings, by_id = scans[0]["settings"], {key.id: key for key in keys}
    ordered = [by_id[entry["id"]] for entry in settings["keys"] if entry["id"] in by_id]
    if by_id and not (ordered and Scorer(ordered)._native.keys_check() == settings["keys_check"]):
        raise Error("these are not all the keys of the scan, as they were then")

    def hashes(name: str) -> Iterator[Hashes]:
        folders = [state.work / name for state in states]
        return (
            listed_hashes(folders)
            if is_list(settings, name)
            else stored_hashes(folders, pool_bytes)
        )

    summary = summarize(settings, totals, hashes, ordered)
    if report is not None:
        _report.write(report, summary, fdr)
    return summary
