"""Finds a model's small files, in a folder or on the Hugging Face hub."""

import json
import os
from pathlib import Path
from typing import Any

from wmrs import _core
from wmrs._core import Error

Source = str | os.PathLike[str]


def is_hub_name(source: Source) -> bool:
    name = os.fspath(source)
    return not (os.path.exists(name) or name.endswith(".json") or name.startswith((".", "/")))  # noqa: PTH110


def find(source: Source, filename: str) -> Path | None:
    """`filename` of the model named by a hub name, a folder or a file in that folder."""
    if not is_hub_name(source):
        path = (
            Path(source) / filename if Path(source).is_dir() else Path(source).with_name(filename)
        )
        return path if path.exists() else None

    # Imported late: it takes longer to load than a detection takes to run.
    from huggingface_hub import errors, hf_hub_download

    try:
        return Path(hf_hub_download(os.fspath(source), filename))
    except errors.LocalEntryNotFoundError as error:
        raise Error(f"`{source}` is not a local path, and the hub cannot be reached") from error
    except errors.EntryNotFoundError:
        return None
    except (OSError, ValueError) as error:
        reason = str(error).strip().splitlines()[0]
        raise Error(f"`{source}` is not a local path or an open hub model: {reason}") from error


def locate(source: Source, filename: str) -> Path:
    """As `find`, but a file stands for itself, whatever its name, and absence is an error."""
    path = (
        Path(source)
        if not is_hub_name(source) and Path(source).is_file()
        else find(source, filename)
    )
    if path is None or (os.fspath(source).endswith(".json") and not Path(source).exists()):
        raise Error(f"there is no {filename} at `{source}`; `save_pretrained` writes one")
    return path


def read_json(path: Path | None) -> dict[str, Any]:
    """A JSON object, which is empty if there is no file."""
    if path is None:
        return {}
    try:
        content = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise Error(f"{path}: cannot read it as JSON: {error}") from None
    if not isinstance(content, dict):
        raise Error(f"{path}: expected a JSON object")
    return content


def tokenizer_file(source: Source) -> _core.TokenizerFile:
    return _core.TokenizerFile.read(locate(source, "tokenizer.json"))
