"""The test of a whole corpus as one text."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from wmrs import Detector, Error, Key, Verdict, _core
from wmrs._display import format_p
from wmrs.lexical import Baseline, Evidence
from wmrs.lexical._evidence import GROUPS_SHOWN
from wmrs.scan._distinct import Hashes


def _verdict(
    settings: dict[str, Any], entry: dict[str, Any], key: Key | None, blocks: Iterable[Hashes]
) -> dict[str, Any]:
    tries, fpr, least_z = len(settings["keys"]), entry["fpr"], settings["z_threshold"]
    if "lexical" not in entry:
        pool = _core.Pool(entry["gamma"], entry.get("has_table", False))
        for block in blocks:
            pool.add(block)
        return Verdict(*pool.verdict(tries, fpr, least_z)).to_dict()
    if key is None:
        raise Error("a lexical pool keeps nothing of its key on the disk; give each key with -k")
    baseline = (counted := entry["lexical"]["baseline"]) and Baseline(**counted)
    tally = _core.Tally(Detector(key, fpr, z_threshold=least_z, baseline=baseline)._native)
    for block in blocks:
        tally.add_entries(block)
    return Evidence.of(tally, tries, settings.get("tau"), baseline).to_dict()


def pooled(
    settings: dict[str, Any], keys: Sequence[Key], hashes: Callable[[str], Iterable[Hashes]]
) -> dict[str, Any]:
    """The best key's verdict. Only the lexical ones among the scan's `keys` are needed."""
    by_id = {key.id: key for key in keys}
    verdicts = (
        _verdict(settings, entry, by_id.get(entry["id"]), hashes(f"units-{number}"))
        | {"key": entry["id"]}
        for number, entry in enumerate(settings["keys"])
    )
    return min(verdicts, key=lambda verdict: (verdict["log10_p"], -verdict["z"]))


def findings(verdict: dict[str, Any], with_table: bool) -> list[str]:
    start = f"Pooled, under key {verdict['key']}: {verdict['status']}"
    if "groups" in verdict:
        evidence = Evidence.from_dict(verdict)
        return [f"{start}.", *evidence.findings(), *evidence.table(GROUPS_SHOWN) * with_table]
    return [
        f"{start}, p = {format_p(verdict['log10_p'])}, z = {verdict['z']:.2f}; "
        f"{verdict['score']:,} of {verdict['scored']:,} distinct units are green."
    ]
