"""The test of a whole corpus as one text."""

from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import Any

from wmrs import Detector, Error, Key, Verdict, _core
from wmrs._display import format_p
from wmrs.lexical import Baseline, Evidence
from wmrs.lexical._evidence import GROUPS_SHOWN
from wmrs.scan._distinct import Hashes
from wmrs.scan._scorer import Scorer


def _verdict(
    settings: dict[str, Any],
    number: int,
    keys: Sequence[Key],
    scorer: Callable[[], Scorer],
    blocks: Iterable[Hashes],
) -> dict[str, Any]:
    entry = settings["keys"][number]
    tries, fpr, least_z = len(settings["keys"]), entry["fpr"], settings["z_threshold"]
    if entry["gamma"] is None and not keys:
        raise Error("only a green list's pool can be read without its key; give each key with -k")
    if "lexical" not in entry:
        pool = (
            _core.Pool(entry["gamma"], entry.get("has_table", False), entry.get("public_lists"))
            if entry["gamma"]
            else scorer()._native.pool(number)
        )
        for block in blocks:
            pool.add(block)
        return Verdict(*pool.verdict(tries, entry.get("p_threshold", fpr), least_z)).to_dict()
    baseline = (counted := entry["lexical"]["baseline"]) and Baseline(**counted)
    tally = _core.Tally(Detector(keys[number], fpr, z_threshold=least_z, baseline=baseline)._native)
    for block in blocks:
        tally.add_entries(block)
    return Evidence.of(tally, tries, settings.get("tau"), baseline).to_dict()


def pooled(
    settings: dict[str, Any], keys: Sequence[Key], hashes: Callable[[str], Iterable[Hashes]]
) -> dict[str, Any]:
    """The best key's verdict. `keys` are the scan's, in order; green lists can do without."""
    scorer = cache(lambda: Scorer(keys))
    verdicts = (
        _verdict(settings, number, keys, scorer, hashes(f"units-{number}")) | {"key": entry["id"]}
        for number, entry in enumerate(settings["keys"])
    )
    return min(verdicts, key=lambda it: (it["status"] != "watermarked", it["log10_p"], -it["z"]))


def findings(verdict: dict[str, Any], with_table: bool) -> list[str]:
    start = f"Pooled, under key {verdict['key']}: {verdict['status']}"
    if "groups" in verdict:
        evidence = Evidence.from_dict(verdict)
        return [f"{start}.", *evidence.findings(), *evidence.table(GROUPS_SHOWN) * with_table]
    return [
        f"{start}, p = {format_p(verdict['log10_p'])}, z = {verdict['z']:.2f}; "
        f"{verdict['scored']:,} distinct units score {verdict['score']:,.0f}."
    ]
