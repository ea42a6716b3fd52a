"""Decides whether a scan goes on, starts again or is refused."""

import stat
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from wmrs import Detector, Error
from wmrs.scan._inputs import Listing
from wmrs.scan._job import Job
from wmrs.scan._journal import was_replaced
from wmrs.scan._outputs import Outputs
from wmrs.scan._state import State

_IN_WORDS = {"keys": "the key or its threshold", "keys_check": "the key", "inputs": "the input"}


def _key_settings(detector: Detector) -> dict[str, Any]:
    key = detector.key
    settings = {"id": key.id, "gamma": getattr(key, "gamma", None), "fpr": detector.fpr}
    if detector.p_threshold != detector.fpr:
        settings["p_threshold"] = detector.p_threshold
    if lists := detector._native.public_lists():
        settings["public_lists"] = lists
    if key.scheme == "lexical":
        return settings | {"lexical": {"baseline": detector.baseline and asdict(detector.baseline)}}
    return settings | ({"has_table": True} if hasattr(key, "bands") else {})


def settings_of(job: Job, listing: Listing, outputs: Outputs) -> dict[str, Any]:
    """What must be the same for one run to go on from another."""
    scorer = job.scorer
    return {
        "keys": [*map(_key_settings, scorer.detectors)],
        "keys_check": scorer._native.keys_check(),
        "inputs": listing.fingerprint(),
        "skipped_files": len(listing.skipped),
        "outputs": [
            *map(str, outputs.paths),
            *outputs.copies,
            outputs.rows and outputs.rows.format,
        ],
        "text_field": [scorer.text_field, job.selection.text_is_ids],
        "columns": list(job.selection.carried),
        "spans": scorer.spans,
        "pool": job.pool,
        "count": scorer.options.get("count", "distinct"),
        "normalizer": scorer.options.get("normalizer"),
        "z_threshold": scorer.options.get("z_threshold"),
    }


def differences(saved: dict[str, Any], settings: dict[str, Any]) -> list[str]:
    """What a user would call each setting that differs."""
    changed = [name for name in settings if saved.get(name) != settings[name]]
    implied = {"skipped_files", *(["keys_check"] if "keys" in changed else [])}
    return [_IN_WORDS.get(name, name.replace("_", " ")) for name in changed if name not in implied]


def stamps(files: Iterable[Path]) -> dict[str, list[int]]:
    """Enough about a finished scan's files to notice that one was removed or edited."""
    return {str(path): [it.st_size, it.st_mtime_ns] for path in files for it in [path.stat()]}


def left_over(saved: dict[str, Any] | None, outputs: Outputs) -> list[Path]:
    """An earlier scan's untouched files in these outputs, such as copies of removed inputs."""
    made = (saved or {}).get("made", {})
    paths = (path for path in map(Path, made) if path.is_file() and outputs.holds(path))
    return [Path(name) for name, stamp in stamps(paths).items() if stamp == made[name]]


def starting_point(
    state: State,
    saved: dict[str, Any] | None,
    settings: dict[str, Any],
    existing: Sequence[Path],
    is_piped: bool,
    overwrite: bool,
) -> dict[str, Any]:
    """The checkpoint or finished scan to go on from, or else a start with `existing` removed."""
    obstacle = next((f"{path} exists" for path in existing if path.stat().st_size), None)
    reason = "this scan did not leave it so"
    if saved is not None:
        is_finished = "summary" in saved
        if changed := differences(saved["settings"], settings):
            reason = f"the scan that made it differs in {' and '.join(changed)}"
            if not is_finished and _is_intact(saved) and saved["sizes"]:
                obstacle = obstacle or f"{state.folder} holds unfinished results"
        elif is_finished:
            if not (overwrite or is_piped) and saved["made"] == stamps(existing):
                return saved
        elif any(
            was_replaced(path, head) for path in existing if (head := saved["heads"].get(str(path)))
        ):
            reason = "it was replaced after the scan stopped"
        elif not is_piped and _is_intact(saved):
            return saved
        else:
            # A pipe cannot be rewound, and a deleted output is a request to start again.
            overwrite = True
    if obstacle and not overwrite:
        raise Error(f"{obstacle}, and {reason}; choose another output, or pass --overwrite")
    modes = {str(it): mode for it in existing if not (mode := it.stat().st_mode) & stat.S_IROTH}
    for path in existing:
        path.unlink()
    state.clear()
    return {"settings": settings, "modes": modes}


def _is_intact(checkpoint: dict[str, Any]) -> bool:
    return all(Path(name).exists() for name in checkpoint["sizes"])
